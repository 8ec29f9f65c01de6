#include "jobs/verify_folder.h"

#include "base/path.h"
#include "base/text.h"
#include "file/collection/names.h"
#include "file/folder/folder.h"
#include "file/wrong_content.h"
#include "os/os.h"

typedef struct walk {
    tslt_arena *arena;
    const tslt_options *options;
    const tslt_file *top;
    tslt_findings *findings;
    tslt_map covered; /* locations that were verified as the data files of another */
    tslt_map visited;
    size_t model_count;
} walk;

typedef tslt_status (*entry_reader)(tslt_file *file, const char *name, tslt_error *error);

static tslt_status cover(walk *self, const char *parent, const char *name, tslt_error *error) {
    const char *location = name ? tslt_path_join(self->arena, parent, name) : NULL;
    size_t *slot =
        location ? tslt_map_at(&self->covered, self->arena, tslt_string_of(location)) : NULL;
    TSLT_NEED(slot, error);
    *slot = 0;
    return TSLT_OK;
}

static tslt_status take_findings(walk *self, const char *location, tslt_findings *found,
                                 tslt_error *error) {
    tslt_findings *all = self->findings;
    all->has_error |= found->has_error;
    all->unlisted += found->unlisted;
    all->runtime = found->runtime ? found->runtime : all->runtime;
    tslt_phrase place = tslt_quote(tslt_string_of(location));
    for (size_t i = 0; i < found->list.count; i++) {
        const tslt_finding *finding = &found->list.items[i];
        size_t index = all->list.count;
        tslt_findings_add_named(all, finding->name, finding->severity, finding->code,
                                (tslt_string){0}, finding->offset, "in %s: %s", place.text,
                                finding->message);
        /* The path has been escaped already. */
        if (index < all->list.count)
            all->list.items[index].path = finding->path;
    }
    TSLT_NEED(tslt_arena_adopt(all->arena, found->arena), error);
    return TSLT_OK;
}

static tslt_status examine(walk *self, tslt_file *file, const char *parent, const char *name,
                           entry_reader read, tslt_error *error) {
    const char *location = *name || *parent ? tslt_path_join(self->arena, parent, name) : ".";
    TSLT_NEED(location, error);
    tslt_error caught;
    tslt_status status = read(file, name, &caught);
    if (status == TSLT_OK && !file->format)
        return TSLT_OK;
    self->model_count++;
    for (size_t i = 0; i < file->companions.count; i++)
        TSLT_TRY(cover(self, parent, file->companions.items[i]->about.location.data, error));
    if (status == TSLT_ERROR_SYSTEM && caught.os_error == ENOENT)
        status = tslt_fail_invalid(&caught, "external_missing", "this link leads to no file");
    if (tslt_is_content_fault(status)) {
        tslt_findings_add(self->findings, tslt_severity_of(status), caught.code,
                          tslt_string_of(caught.path), caught.offset, "in %s: %s",
                          tslt_quote(tslt_string_of(location)).text, caught.cause);
        return TSLT_OK;
    }
    TSLT_TRY(tslt_pass(status, &caught, error));
    tslt_findings *found;
    tslt_options options = *self->options;
    options.is_in_folder = true;
    TSLT_TRY(tslt_file_verify_with(file, &options, &found, error));
    return take_findings(self, location, found, error);
}

/* One model at a time is open, in an arena of its own. */
static tslt_status verify_entry(walk *self, const tslt_folder *folder, const char *parent,
                                const char *name, entry_reader read, tslt_error *error) {
    tslt_file *file = tslt_file_new(NULL, NULL);
    TSLT_NEED(file, error);
    tslt_folder own = *folder;
    file->folder = &own;
    file->name = folder->input.path;
    file->store = folder->input.store;
    file->source_flags = self->top->source_flags;
    tslt_status status = examine(self, file, parent, name, read, error);
    tslt_file_close(file);
    return status;
}

/* ---- The ways to read one. Each leaves the file without a format if it is no model. ---- */

static tslt_status read_claimed(tslt_file *file, const char *name, tslt_error *error) {
    (void)name;
    file->format = tslt_folder_claimant(&file->folder->entries, NULL);
    tslt_status status =
        file->format ? file->format->open_folder(file, &file->folder->entries, error) : TSLT_OK;
    /* Where the user would have to choose among several, each file is verified by itself. */
    if (status != TSLT_ERROR_ARGUMENT)
        return status;
    file->format = NULL;
    return TSLT_OK;
}

/* All kinds of programs use these extensions. */
static bool may_be_no_model(const char *name) {
    return !tslt_usual_name_of(name, &(tslt_usual_name){0}) &&
           (tslt_path_has_extension(name, ".bin") || tslt_path_has_extension(name, ".zip") ||
            tslt_path_has_extension(name, ".pb") || tslt_path_has_extension(name, ".ckpt"));
}

static tslt_status read_file(tslt_file *file, const char *name, tslt_error *error) {
    tslt_input input;
    TSLT_TRY(tslt_store_enter(file->store, file->arena, tslt_string_of(name), &input, error));
    if (!input.source)
        return TSLT_OK;
    TSLT_TRY(tslt_file_take_input(file, &input, error));
    bool is_model = !may_be_no_model(name) || !input.source->size ||
                    tslt_refuse_failed_download(input.source, NULL) != TSLT_OK;
    const tslt_format *format;
    for (size_t i = 0; !is_model && (format = tslt_format_at(i)); i++)
        is_model =
            tslt_format_claims(format, name) && format->probe(input.source) >= TSLT_MATCH_LIKELY;
    return is_model ? tslt_file_read(file, error) : TSLT_OK;
}

/* ---- The walk ---- */

static tslt_status verify_file(walk *self, const tslt_folder *folder, const char *parent,
                               const char *name, tslt_error *error) {
    const char *location = tslt_path_join(self->arena, parent, name);
    TSLT_NEED(location, error);
    if (tslt_map_get(&self->covered, tslt_string_of(location)) != TSLT_ABSENT)
        return TSLT_OK;
    TSLT_TRY(cover(self, parent, name, error));
    return verify_entry(self, folder, parent, name, read_file, error);
}

/* Each shard is verified by itself, so this only finds what is absent. */
static tslt_status check_set_without_index(walk *self, const tslt_folder *folder,
                                           const char *parent, const char *name,
                                           tslt_error *error) {
    const char *location = tslt_path_join(self->arena, parent, name);
    TSLT_NEED(location, error);
    if (!tslt_is_shard_of_index(name) ||
        tslt_map_get(&self->covered, tslt_string_of(location)) != TSLT_ABSENT)
        return TSLT_OK;
    tslt_phrase place = tslt_quote(tslt_string_of(location));
    tslt_findings_add(
        self->findings, TSLT_SEVERITY_WARNING, "missing_index", (tslt_string){0}, TSLT_NO_OFFSET,
        "in %s: no index names this set of shards, and transformers needs one", place.text);
    tslt_error caught;
    tslt_status status =
        tslt_folder_list_set(self->arena, &folder->entries, name, &(tslt_locations){0}, &caught);
    if (!tslt_is_content_fault(status))
        return tslt_pass(status, &caught, error);
    tslt_findings_add(self->findings, TSLT_SEVERITY_ERROR, caught.code, (tslt_string){0},
                      TSLT_NO_OFFSET, "in %s: %s", place.text, caught.cause);
    return TSLT_OK;
}

static tslt_status verify_entries(walk *self, const tslt_folder *folder, const char *parent,
                                  size_t depth, tslt_error *error);

static tslt_status verify_subfolder(walk *self, const tslt_folder *folder, const char *parent,
                                    const char *name, size_t depth, tslt_error *error) {
    const char *location = tslt_path_join(self->arena, parent, name);
    TSLT_NEED(location, error);
    tslt_folder inner = {0};
    TSLT_TRY(tslt_store_enter(folder->input.store, self->arena, tslt_string_of(name), &inner.input,
                              error));
    bool is_first;
    TSLT_TRY(tslt_folder_visit(self->arena, &self->visited, &inner.input, depth, &is_first, error));
    if (!is_first)
        return TSLT_OK;
    TSLT_TRY(tslt_store_list(inner.input.store, self->arena, &inner.entries, error));
    return verify_entries(self, &inner, location, depth, error);
}

static tslt_status verify_entries(walk *self, const tslt_folder *folder, const char *parent,
                                  size_t depth, tslt_error *error) {
    tslt_texts candidates;
    TSLT_TRY(tslt_folder_candidates(self->arena, &folder->entries, NULL, &candidates, error));
    TSLT_TRY(verify_entry(self, folder, parent, "", read_claimed, error));
    for (size_t i = 0; i < candidates.count; i++)
        if (tslt_is_index_name(candidates.items[i]))
            TSLT_TRY(verify_file(self, folder, parent, candidates.items[i], error));
    for (size_t i = 0; i < candidates.count; i++)
        TSLT_TRY(check_set_without_index(self, folder, parent, candidates.items[i], error));
    for (size_t i = 0; i < folder->entries.count; i++) {
        const tslt_store_entry *entry = &folder->entries.items[i];
        if (entry->name.data[0] == '.')
            continue;
        if (entry->is_folder)
            TSLT_TRY(verify_subfolder(self, folder, parent, entry->name.data, depth + 1, error));
        else if (tslt_format_of_path(entry->name.data))
            TSLT_TRY(verify_file(self, folder, parent, entry->name.data, error));
    }
    return TSLT_OK;
}

tslt_status tslt_verify_folder(const tslt_file *folder, const tslt_options *options,
                               tslt_findings *findings, tslt_error *error) {
    walk self = {.arena = folder->arena, .options = options, .top = folder, .findings = findings};
    TSLT_TRY(tslt_folder_visit(self.arena, &self.visited, &folder->folder->input, 0, &(bool){false},
                               error));
    TSLT_TRY(verify_entries(&self, folder->folder, "", 0, error));
    return self.model_count ? TSLT_OK : tslt_folder_fail_choice(&(tslt_texts){0}, NULL, error);
}
