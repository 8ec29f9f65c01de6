#include "base/output_folder.h"

#include "base/context.h"
#include "base/io.h"
#include "base/mirror.h"
#include "base/path.h"
#include "base/text.h"

#include <stdio.h>

#define USUAL_PERMISSIONS 0777

static tslt_status make_folder(tslt_output_folder *folder, const char *path, tslt_error *error) {
    TSLT_NEED(path && TSLT_PUSH(folder->arena, folder->made, path), error);
    int failure = tslt_os_make_folder(path, USUAL_PERMISSIONS);
    folder->made.count -= failure != 0;
    return failure && failure != EEXIST
               ? tslt_fail_system(error, failure, folder->path, "cannot create")
               : TSLT_OK;
}

static tslt_status make_subfolders(tslt_output_folder *folder, const char *top,
                                   const char *subfolder, tslt_error *error) {
    for (const char *end = subfolder; *end; end += *end == '/') {
        end += strcspn(end, "/");
        const char *path =
            tslt_arena_printf(folder->arena, "%s/%.*s", top, (int)(end - subfolder), subfolder)
                .data;
        TSLT_TRY(make_folder(folder, path, error));
    }
    return TSLT_OK;
}

static tslt_status check_is_folder(const tslt_output_folder *folder, tslt_error *error) {
    tslt_os_facts facts;
    int failure = tslt_os_facts_at(folder->place, &facts);
    return facts.kind == TSLT_OS_FOLDER
               ? TSLT_OK
               : tslt_fail_system(error, failure ? failure : ENOTDIR, folder->path, "cannot write");
}

tslt_status tslt_output_folder_open(tslt_output_folder *folder, tslt_arena *arena, const char *path,
                                    bool force, tslt_error *error) {
    *folder = (tslt_output_folder){.arena = arena, .path = path, .force = force};
    TSLT_TRY(tslt_output_refuse_url(path, error));
    char *place = (char *)tslt_path_absolute(arena, path);
    TSLT_NEED(folder->place = place, error);
    for (size_t size = strlen(place); size > 1 && place[size - 1] == '/'; size--)
        place[size - 1] = '\0';
    if (tslt_os_kind_at(place))
        return check_is_folder(folder, error);
    const char *parent = tslt_path_folder(arena, place);
    TSLT_NEED(parent, error);
    return make_folder(folder, folder->hidden = tslt_staged_path(arena, parent), error);
}

static const char *subfolder_of(tslt_arena *arena, const char *location) {
    return strchr(location, '/') ? tslt_path_folder(arena, location) : "";
}

tslt_status tslt_output_folder_prepare(tslt_output_folder *folder, const char *location,
                                       const char **out, tslt_error *error) {
    const char *subfolder = subfolder_of(folder->arena, location);
    *out = tslt_path_join(folder->arena, folder->hidden ? folder->hidden : folder->path, location);
    TSLT_NEED(subfolder && *out, error);
    TSLT_TRY(
        make_subfolders(folder, folder->hidden ? folder->hidden : folder->place, subfolder, error));
    return tslt_output_is_stream(*out) ? tslt_fail_system(error, EEXIST, *out, "cannot write")
                                       : TSLT_OK;
}

tslt_status tslt_output_folder_add(tslt_output_folder *folder, const char *location,
                                   tslt_output *output, tslt_error *error) {
    tslt_folder_member member = {.output = output,
                                 .subfolder = subfolder_of(folder->arena, location)};
    const char *spelling = tslt_path_join(output->arena, folder->path, location);
    if (!member.subfolder || !spelling || !TSLT_PUSH(folder->arena, folder->members, member)) {
        tslt_output_close(output);
        return tslt_fail_memory(error);
    }
    output->path = output->sink->name = spelling;
    /* Any number of files must fit the limit on descriptors. */
    size_t count = folder->members.count;
    return count > 1 && tslt_io_is_scarce(output->sink->fd)
               ? tslt_staged_set_aside(folder->members.items[count - 2].output->main, error)
               : TSLT_OK;
}

/* ---- Committing ---- */

static tslt_status aim_at(const tslt_output_folder *folder, const char *top, bool has_moved,
                          tslt_error *error) {
    for (size_t i = 0; i < folder->members.count; i++) {
        const tslt_folder_member *member = &folder->members.items[i];
        TSLT_TRY(tslt_output_move(member->output,
                                  tslt_path_join(folder->arena, top, member->subfolder), has_moved,
                                  error));
    }
    return TSLT_OK;
}

static tslt_status commit_members(const tslt_output_folder *folder, size_t *done,
                                  tslt_error *error) {
    for (; *done < folder->members.count; ++*done)
        TSLT_TRY(tslt_output_commit(folder->members.items[*done].output, error));
    return TSLT_OK;
}

static tslt_status commit_new(tslt_output_folder *folder, tslt_error *error) {
    TSLT_TRY(commit_members(folder, &(size_t){0}, error));
    int failure = tslt_os_rename(folder->hidden, folder->place);
    if (failure)
        return tslt_fail_system(error, failure, folder->path, "cannot create");
    folder->made.count = 0;
    return TSLT_OK;
}

static void close_members(tslt_output_folder *folder) {
    while (folder->members.count)
        tslt_output_close(folder->members.items[--folder->members.count].output);
}

static tslt_status commit_in_existing(tslt_output_folder *folder, tslt_error *error) {
    for (size_t i = 0; i < folder->members.count; i++)
        TSLT_TRY(tslt_output_make_durable(folder->members.items[i].output, error));
    tslt_mirror *mirror = NULL;
    const char *hidden;
    if (folder->members.count > 1)
        TSLT_TRY(tslt_mirror_begin(folder->arena, folder->place, &mirror, &hidden, error));
    /* What has begun is finished, even after Ctrl-C. */
    for (size_t i = 1; i < folder->members.count; i++)
        folder->members.items[i].output->must_finish = true;
    size_t done = 0;
    tslt_status status = mirror ? aim_at(folder, hidden, true, error) : TSLT_OK;
    if (status == TSLT_OK)
        status = commit_members(folder, &done, error);
    bool is_mixed = status != TSLT_OK && (done || folder->members.items[0].output->has_switched);
    if (is_mixed && !mirror)
        tslt_note("%s now holds files of both the old model and the new",
                  tslt_quote(tslt_string_of(folder->path)).text);
    if (!mirror)
        return status;
    /* What is left must go while its paths still lead to it. */
    close_members(folder);
    tslt_status ended =
        is_mixed ? status : tslt_mirror_end(mirror, status == TSLT_OK ? error : NULL);
    if (ended != TSLT_OK)
        tslt_note("%s still holds the old model; %s can be deleted",
                  tslt_quote(tslt_string_of(folder->path)).text,
                  tslt_quote(tslt_string_of(hidden)).text);
    return status == TSLT_OK ? ended : status;
}

tslt_status tslt_output_folder_commit(tslt_output_folder *folder, tslt_error *error) {
    if (!folder->hidden)
        return commit_in_existing(folder, error);
    if (!folder->force || !tslt_os_kind_at(folder->place))
        return commit_new(folder, error);
    /* The folder has appeared during the job. */
    TSLT_TRY(check_is_folder(folder, error));
    for (size_t i = 0; i < folder->members.count; i++)
        TSLT_TRY(make_subfolders(folder, folder->place, folder->members.items[i].subfolder, error));
    TSLT_TRY(aim_at(folder, folder->place, false, error));
    return commit_in_existing(folder, error);
}

/* ---- Closing ---- */

static bool remove_entry(void *parent, const char *name) {
    char path[TSLT_OS_PATH_SIZE];
    if (snprintf(path, sizeof path, "%s/%s", (const char *)parent, name) < (int)sizeof path)
        tslt_os_remove(path);
    return true;
}

void tslt_output_folder_close(tslt_output_folder *folder) {
    close_members(folder);
    /* In a folder that existed, a subfolder that has been filled is not removed. */
    for (size_t i = folder->made.count; i-- > 0;) {
        const char *path = folder->made.items[i];
        if (folder->hidden && tslt_string_starts(tslt_string_of(path), folder->hidden))
            tslt_os_list(path, remove_entry, (void *)path);
        tslt_os_remove_folder(path);
    }
}
