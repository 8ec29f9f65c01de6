/* Giving the files of an output their names. Renaming the main file is what switches from the old
 * model to the new. Where new data takes the names of old data, there are two switches:
 *
 *   1. The new data gets interim names too, and a main file that refers to those replaces the old.
 *   2. The data replaces the old files, which no main file refers to any more.
 *   3. The real main file replaces the interim one, and the interim names go.
 *
 * All that needs room on the disk is done before the first switch. */
#include "base/context.h"
#include "base/output.h"
#include "base/path.h"
#include "base/text.h"
#include "os/os.h"

#define LOCK_PATIENCE_MS 10000
#define LOCK_POLL_MS 5
#define CHEAP_COPY ((uint64_t)16 << 20)

/* Where one added file goes. */
typedef struct move {
    tslt_staged *file;
    const char *path;
    const char *interim_path; /* NULL unless an old file is at `path` */
    tslt_staged *interim;
} move;

typedef struct commit {
    tslt_output *output;
    const char *main_path;
    bool main_is_taken;
    bool replaces; /* some old file goes, so the new ones must be on disk before it does */
    const char *old_main, *old_data; /* whose access the new files take on; NULL if none */
    tslt_map leaving;                /* names of old files that go, and that no new file takes */
    move *moves;
    const char **names, **interim_names; /* of the added files */
    bool has_fresh_names, has_interim_names;
    tslt_staged *main, *interim_main;
    int lock;
} commit;

static const char *quoted(const tslt_output *output, const char *name, tslt_phrase *room) {
    const char *spelling = tslt_output_spelling_of(output, name);
    *room = tslt_quote(tslt_string_of(spelling ? spelling : name));
    return room->text;
}

static tslt_status allow_cancelling(const commit *self, tslt_error *error) {
    return self->output->must_finish ? TSLT_OK : tslt_progress(1, 1, error);
}

/* ---- Choosing names ---- */

static tslt_status list_old_files(commit *self, tslt_error *error) {
    tslt_output *output = self->output;
    self->replaces = self->main_is_taken;
    self->old_main = self->main_is_taken ? self->main_path : NULL;
    for (size_t i = 0; i < output->old_files.count; i++) {
        const tslt_old_file *old = &output->old_files.items[i];
        const char **first = old->is_twin ? &self->old_main : &self->old_data;
        if (!*first)
            TSLT_NEED(*first = tslt_output_path_of(output, old->name), error);
        if (old->why_kept)
            continue;
        size_t *slot = tslt_map_at(&self->leaving, output->arena, tslt_string_of(old->name));
        TSLT_NEED(slot, error);
        *slot = i;
        self->replaces = true;
    }
    return TSLT_OK;
}

static bool is_leaving(const commit *self, const char *name) {
    return tslt_map_get(&self->leaving, tslt_string_of(name)) != TSLT_ABSENT;
}

/* "m.onnx.data" becomes "m.onnx.1.data". */
static const char *numbered(tslt_arena *arena, const char *name, unsigned number) {
    const char *dot = strrchr(name, '.'), *extension = dot ? dot : name + strlen(name);
    return tslt_arena_printf(arena, "%.*s.%u%s", (int)(extension - name), name, number, extension)
        .data;
}

static tslt_status choose_interim_name(commit *self, size_t index, tslt_error *error) {
    move *step = &self->moves[index];
    for (unsigned number = 1; !step->interim_path || tslt_os_kind_at(step->interim_path);
         number++) {
        const char *name = tslt_arena_printf(self->output->arena, TSLT_INTERIM_PREFIX "%u-%s",
                                             number, self->names[index])
                               .data;
        TSLT_NEED(name && (step->interim_path = tslt_output_path_of(self->output, name)), error);
        self->interim_names[index] = name;
    }
    self->has_interim_names = true;
    return TSLT_OK;
}

static tslt_status choose_name(commit *self, size_t index, tslt_error *error) {
    tslt_output *output = self->output;
    const tslt_added_file *added = &output->added.items[index];
    move *step = &self->moves[index];
    step->file = added->file;
    const char *name = added->usual_name;
    for (unsigned number = 1;; number++) {
        TSLT_NEED(name && (step->path = tslt_output_path_of(output, name)), error);
        self->names[index] = self->interim_names[index] = name;
        if (!tslt_os_kind_at(step->path))
            return TSLT_OK;
        if (output->write_main && is_leaving(self, name))
            break;
        if (!output->write_main || output->needs_usual_names)
            return tslt_fail_system(error, EEXIST, added->file->sink.name,
                                    "the output needs this name; move the file away");
        name = numbered(output->arena, added->usual_name, number);
        self->has_fresh_names = true;
    }
    size_t *slot = tslt_map_at(&self->leaving, output->arena, tslt_string_of(name));
    TSLT_NEED(slot, error);
    *slot = TSLT_ABSENT;
    return choose_interim_name(self, index, error);
}

/* ---- Before the first switch ---- */

static tslt_status make_ready(const commit *self, tslt_staged *file, const char *older,
                              tslt_error *error) {
    if (older)
        TSLT_TRY(tslt_staged_inherit(file, older, error));
    return self->replaces ? tslt_staged_sync(file, error) : TSLT_OK;
}

static tslt_status write_main_again(const commit *self, const char *const *names, tslt_staged **out,
                                    tslt_error *error) {
    tslt_output *output = self->output;
    TSLT_NEED(*out = tslt_staged_new(output->arena, output->folder, output->path), error);
    TSLT_TRY(tslt_staged_create(*out, output->is_private, error));
    TSLT_TRY(output->write_main(output->write_main_user, names, &(*out)->sink, error));
    return tslt_staged_complete(*out, error);
}

static tslt_status prepare_files(commit *self, tslt_error *error) {
    if (self->has_fresh_names)
        TSLT_TRY(write_main_again(self, self->names, &self->main, error));
    if (self->has_interim_names) {
        TSLT_TRY(write_main_again(self, self->interim_names, &self->interim_main, error));
        TSLT_TRY(make_ready(self, self->interim_main, self->old_main, error));
    }
    for (move *step = self->moves; step < self->moves + self->output->added.count; step++) {
        const char *older = step->interim_path ? step->path : self->old_data;
        TSLT_TRY(make_ready(self, step->file,
                            older && tslt_path_is_file(older) ? older : self->old_main, error));
    }
    return make_ready(self, self->main, self->old_main, error);
}

/* Some file systems cannot sync a folder; the files in it are synced all the same. */
static void sync_folder(const commit *self) {
    if (self->replaces)
        tslt_os_sync_folder(self->output->folder);
}

static bool may_link(const commit *self, const move *step) {
    return !self->output->avoids_links || step->file->sink.position > CHEAP_COPY;
}

static tslt_status name_data(commit *self, tslt_error *error) {
    size_t count = self->output->added.count;
    if (self->interim_main)
        TSLT_TRY(tslt_staged_hide(self->main, error));
    for (move *step = self->moves; step < self->moves + count; step++)
        TSLT_TRY(step->interim_path
                     ? tslt_staged_duplicate(step->file, step->interim_path, may_link(self, step),
                                             &step->interim, error)
                     : tslt_staged_place(step->file, step->path, false, error));
    if (count)
        sync_folder(self);
    return TSLT_OK;
}

/* ---- Switching ---- */

static tslt_status switch_to(const commit *self, tslt_staged *main, bool replace,
                             tslt_error *error) {
    TSLT_TRY(tslt_staged_place(main, self->main_path, replace, error));
    tslt_staged_keep(main);
    sync_folder(self);
    return TSLT_OK;
}

static tslt_status remove_file(const commit *self, const char *name, tslt_error *error) {
    const char *path = tslt_output_path_of(self->output, name);
    const char *spelling = tslt_output_spelling_of(self->output, name);
    TSLT_NEED(path && spelling, error);
    int failure = tslt_os_remove(path);
    return failure && failure != ENOENT
               ? tslt_fail_system(error, failure, spelling, "cannot remove")
               : TSLT_OK;
}

/* Twins come first, so that no main file outlives its data. */
static tslt_status remove_old_files(const commit *self, tslt_error *error) {
    const tslt_output *output = self->output;
    for (size_t i = 0; i < output->old_files.count; i++) {
        const tslt_old_file *old = &output->old_files.items[i];
        if (!is_leaving(self, old->name))
            continue;
        TSLT_TRY(remove_file(self, old->name, error));
        if (old->is_twin)
            sync_folder(self);
    }
    return TSLT_OK;
}

static tslt_status switch_to_usual_names(const commit *self, tslt_error *error) {
    size_t count = self->output->added.count;
    for (move *step = self->moves; step < self->moves + count; step++) {
        if (!step->interim)
            continue;
        TSLT_TRY(tslt_staged_place(step->file, step->path, true, error));
        tslt_staged_keep(step->file);
    }
    sync_folder(self);
    TSLT_TRY(switch_to(self, self->main, true, error));
    for (size_t i = 0; i < count; i++)
        if (self->moves[i].interim)
            TSLT_TRY(remove_file(self, self->interim_names[i], error));
    return TSLT_OK;
}

static void note_what_stays(const commit *self) {
    const tslt_output *output = self->output;
    tslt_phrase first, second;
    for (size_t i = 0; i < output->old_files.count; i++) {
        const tslt_old_file *old = &output->old_files.items[i];
        if (old->why_kept && !old->is_used)
            tslt_note("%s is kept, as %s", quoted(output, old->name, &first), old->why_kept);
    }
    for (size_t i = 0; i < output->added.count; i++) {
        const char *usual_name = output->added.items[i].usual_name;
        if (self->names[i] != usual_name)
            tslt_note("%s is taken, so the new data is in %s", quoted(output, usual_name, &first),
                      quoted(output, self->names[i], &second));
    }
}

static tslt_status switch_models(commit *self, tslt_error *error) {
    /* Data that has its name by now cannot start again, so a late comer at the main file's is
     * replaced. */
    bool replace = self->main_is_taken || (self->output->force && self->output->added.count);
    TSLT_TRY(switch_to(self, self->interim_main ? self->interim_main : self->main, replace, error));
    self->output->has_switched = true;
    for (move *step = self->moves; step < self->moves + self->output->added.count; step++)
        tslt_staged_keep(step->interim ? step->interim : step->file);
    tslt_status status = remove_old_files(self, error);
    if (status == TSLT_OK && self->interim_main)
        status = switch_to_usual_names(self, error);
    if (status == TSLT_OK)
        note_what_stays(self);
    else if (!self->output->is_behind_mirror)
        tslt_note("%s is the new model, and whole, but its folder could not be tidied",
                  tslt_quote(tslt_string_of(self->output->path)).text);
    return status;
}

/* ---- The whole ---- */

/* Jobs that replace one model at the same time take turns, or one's main file could end up with
 * the other's data. The wait ends, since the holder may be the script that started this job. */
static tslt_status lock_folder(commit *self, tslt_error *error) {
    int64_t deadline = tslt_os_milliseconds() + LOCK_PATIENCE_MS;
    while (tslt_os_lock_folder(self->output->folder, &self->lock) == EWOULDBLOCK &&
           tslt_os_milliseconds() < deadline) {
        TSLT_TRY(allow_cancelling(self, error));
        tslt_os_sleep(LOCK_POLL_MS);
    }
    return TSLT_OK;
}

static tslt_status find_old_files(tslt_output *output, tslt_error *error) {
    output->old_files.count = 0;
    return output->find_old_files ? output->find_old_files(output, error) : TSLT_OK;
}

static tslt_status run_commit(commit *self, tslt_error *error) {
    tslt_output *output = self->output;
    size_t count = output->added.count;
    self->main_path = tslt_output_path_of(output, tslt_path_base(output->path));
    self->moves = TSLT_NEW_ARRAY(output->arena, move, count);
    self->names = TSLT_NEW_ARRAY(output->arena, const char *, count);
    self->interim_names = TSLT_NEW_ARRAY(output->arena, const char *, count);
    TSLT_NEED(self->main_path && self->moves && self->names && self->interim_names, error);
    if (!count)
        TSLT_TRY(find_old_files(output, error));
    if (count || output->old_files.count) {
        TSLT_TRY(lock_folder(self, error));
        output->replaces |= output->force && tslt_os_kind_at(self->main_path);
        TSLT_TRY(find_old_files(output, error));
    }
    self->main_is_taken = output->force && output->replaces && tslt_os_kind_at(self->main_path);
    TSLT_TRY(list_old_files(self, error));
    for (size_t i = 0; i < count; i++)
        TSLT_TRY(choose_name(self, i, error));
    TSLT_TRY(prepare_files(self, error));
    TSLT_TRY(allow_cancelling(self, error));
    TSLT_TRY(name_data(self, error));
    return switch_models(self, error);
}

static tslt_status try_commit(tslt_output *output, tslt_error *error) {
    commit self = {.output = output, .main = output->main, .lock = -1};
    tslt_status status = run_commit(&self, error);
    tslt_os_unlock_folder(self.lock);
    return status;
}

tslt_status tslt_output_commit(tslt_output *output, tslt_error *error) {
    for (size_t i = output->added.count; i-- > 0;) {
        TSLT_TRY(tslt_staged_complete(output->added.items[i].file, error));
        /* This is the slow part of a replacement, so it comes before the lock. */
        if (output->replaces)
            TSLT_TRY(tslt_staged_sync(output->added.items[i].file, error));
    }
    TSLT_TRY(tslt_staged_complete(output->main, error));
    if (output->is_stream)
        return TSLT_OK;
    /* One new file is the common case, so its name is taken to be free until that proves wrong. */
    tslt_error caught;
    tslt_status status = try_commit(output, &caught);
    if (status != TSLT_ERROR_SYSTEM || caught.os_error != EEXIST || !output->force ||
        output->added.count || output->has_switched)
        return tslt_pass(status, &caught, error);
    output->replaces = true;
    return try_commit(output, error);
}
