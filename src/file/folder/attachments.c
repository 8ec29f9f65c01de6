#include "file/folder/attachments.h"

#include "base/context.h"
#include "base/path.h"
#include "base/text.h"
#include "file/collection/names.h"

typedef struct walk {
    tslt_arena *arena;
    const tslt_file *file;
    tslt_input top; /* its store keeps attachments inside */
    const char *destination;
    tslt_map own; /* the locations of the model's files */
    tslt_map visited;
    tslt_attachments *found;
} walk;

static bool is_listed(tslt_string text, const char *const *list) {
    while (*list && !tslt_string_is(text, *list))
        list++;
    return *list != NULL;
}

static bool has_listed_extension(const char *name, const char *const *list) {
    while (*list && !tslt_path_has_extension(name, *list))
        list++;
    return *list != NULL;
}

/* Those of version control, of download tools, and our own. */
static bool is_private(const tslt_store_entry *entry) {
    return entry->name.data[0] == '.' && (entry->is_folder || tslt_string_is(entry->name, ".git") ||
                                          tslt_string_starts(entry->name, TSLT_STAGED_PREFIX) ||
                                          tslt_string_starts(entry->name, TSLT_INTERIM_PREFIX));
}

/* Other tensor files stay, since a model may need them: an optimizer's state, a head, voices. */
static bool holds_old_weights(const tslt_store_entry *entry, const tslt_file *model) {
    static const char *const folders[] = {"onnx", "openvino", "coreml", "original", NULL};
    static const char *const exports[] = {".onnx",   ".onnx_data", ".onnx.data", ".gguf",
                                          ".tflite", ".ckpt",      ".mlmodel",   NULL};
    static const char *const stems[] = {"model",      "pytorch_model",  "diffusion_pytorch_model",
                                        "tf_model",   "flax_model",     "diffusion_flax_model",
                                        "rust_model", "openvino_model", "consolidated",
                                        NULL};
    static const char *const extensions[] = {".safetensors", ".bin", ".pt",  ".pth", ".h5",
                                             ".msgpack",     ".ot",  ".xml", NULL};
    const char *name = entry->name.data, *main_name = model->folder->main_name;
    if (entry->is_folder)
        return is_listed(entry->name, folders) || tslt_string_starts(entry->name, "checkpoint-");
    tslt_usual_name usual, own;
    bool is_adapter =
        main_name && tslt_usual_name_of(main_name, &own) && own.loader == TSLT_LOADER_PEFT;
    if (tslt_usual_name_of(name, &usual))
        return is_adapter == (usual.loader == TSLT_LOADER_PEFT);
    if (has_listed_extension(name, exports))
        return true;
    /* At the top of a tree, weights are the whole pipeline in one file. */
    return (tslt_is_index_name(name) || has_listed_extension(name, extensions)) &&
           (model->folder->components.count ||
            is_listed((tslt_string){name, strcspn(name, ".-")}, stems));
}

static const tslt_file *component_at(const tslt_file *file, const char *location) {
    for (size_t i = 0; i < file->folder->components.count; i++)
        if (strcmp(file->folder->components.items[i].name, location) == 0)
            return file->folder->components.items[i].file;
    return NULL;
}

static tslt_status add_file(walk *self, const char *location, tslt_error *error) {
    tslt_input input = {0};
    TSLT_TRY(self->destination ? tslt_store_open(self->top.store, self->arena,
                                                 tslt_string_of(location), &input.source, error)
                               : tslt_store_enter(self->top.store, self->arena,
                                                  tslt_string_of(location), &input, error));
    tslt_attachment attachment = {.location = location, .source = input.source};
    TSLT_NEED(!input.source || TSLT_PUSH(self->arena, self->found->files, attachment), error);
    return tslt_progress(self->found->files.count, 0, error);
}

static tslt_status add_entries(walk *self, const char *parent, const tslt_store_entries *entries,
                               const tslt_file *model, size_t depth, tslt_error *error);

static tslt_status add_subfolder(walk *self, const char *location, size_t depth,
                                 tslt_error *error) {
    const tslt_file *model = component_at(self->file, location);
    if (model)
        return add_entries(self, location, &model->folder->entries, model, depth, error);
    tslt_input input;
    tslt_store_entries entries;
    TSLT_TRY(
        tslt_store_enter(self->top.store, self->arena, tslt_string_of(location), &input, error));
    if (self->destination && !input.store->is_remote &&
        tslt_path_is_same(input.path, self->destination))
        return TSLT_OK;
    bool is_first;
    TSLT_TRY(tslt_folder_visit(self->arena, &self->visited, &input, depth, &is_first, error));
    if (!is_first)
        return tslt_fail_refused(
            error, "%s leads, through a link, to a folder that is among the attachments already",
            tslt_quote(tslt_string_of(location)).text);
    TSLT_TRY(tslt_store_list(input.store, self->arena, &entries, error));
    return add_entries(self, location, &entries, NULL, depth, error);
}

/* `model` is the one whose folder this is, or NULL. */
static tslt_status add_entries(walk *self, const char *parent, const tslt_store_entries *entries,
                               const tslt_file *model, size_t depth, tslt_error *error) {
    for (size_t i = 0; i < entries->count; i++) {
        const tslt_store_entry *entry = &entries->items[i];
        const char *location = tslt_path_join(self->arena, parent, entry->name.data);
        TSLT_NEED(location, error);
        if (is_private(entry) || tslt_map_get(&self->own, tslt_string_of(location)) != TSLT_ABSENT)
            continue;
        if (model && !component_at(self->file, location) && holds_old_weights(entry, model))
            TSLT_NEED(TSLT_PUSH(self->arena, self->found->stale, location), error);
        else if (entry->is_folder)
            TSLT_TRY(add_subfolder(self, location, depth + 1, error));
        else
            TSLT_TRY(add_file(self, location, error));
    }
    return TSLT_OK;
}

static tslt_status mark_own(walk *self, tslt_string location, tslt_error *error) {
    size_t *slot = tslt_map_at(&self->own, self->arena, location);
    TSLT_NEED(slot, error);
    *slot = 0;
    return TSLT_OK;
}

tslt_status tslt_attachments_open(tslt_arena *arena, const tslt_file *file, const char *destination,
                                  tslt_attachments *out, tslt_error *error) {
    const tslt_folder *folder = file->folder;
    *out = (tslt_attachments){0};
    walk self = {.arena = arena,
                 .file = file,
                 .top = folder->input,
                 .destination = destination,
                 .found = out};
    /* In the Hub's cache, "inside" includes the folder of blobs that the main file leads to. */
    if (folder->anchor)
        TSLT_TRY(tslt_input_open(arena, folder->anchor, TSLT_SOURCE_REGULAR, &self.top, error));
    TSLT_TRY(tslt_folder_visit(arena, &self.visited, &folder->input, 0, &(bool){false}, error));
    if (folder->main_name && !folder->components.count)
        TSLT_TRY(mark_own(&self, tslt_string_of(folder->main_name), error));
    for (size_t i = 0; i < file->companions.count; i++)
        TSLT_TRY(mark_own(&self, file->companions.items[i]->about.location, error));
    return add_entries(&self, "", &folder->entries, file, 0, error);
}
