/* Opening the model of a folder, or each model of a diffusers tree. */
#include "base/path.h"
#include "file/collection/collection.h"
#include "file/collection/names.h"
#include "file/folder/config.h"
#include "file/folder/folder.h"
#include "os/os.h"
#include "wire/json.h"

#define MOST_DEPTH 32

static bool has_file(const tslt_folder *folder, const char *name) {
    const tslt_store_entry *entry = tslt_folder_find(&folder->entries, name);
    return entry && !entry->is_folder;
}

static tslt_status enter_file(const tslt_file *file, const char *name, tslt_input *out,
                              tslt_error *error) {
    TSLT_TRY(
        tslt_store_enter(file->folder->input.store, file->arena, tslt_string_of(name), out, error));
    return out->source ? TSLT_OK
                       : tslt_fail_invalid(error, "not_a_file", "%s is a folder, not a file",
                                           tslt_quote(tslt_string_of(name)).text);
}

/* ---- Listing ---- */

static tslt_status find_snapshot(const tslt_file *file, tslt_input *out, tslt_error *error) {
    tslt_input branch;
    TSLT_TRY(enter_file(file, "refs/main", &branch, error));
    tslt_string head = branch.source->head;
    size_t size = 0;
    while (size < head.size && head.data[size] && strchr("0123456789abcdef", head.data[size]))
        size++;
    if (!size)
        return tslt_fail_invalid(error, "bad_header", "its refs/main names no snapshot");
    tslt_string location = tslt_arena_printf(file->arena, "snapshots/%.*s/", (int)size, head.data);
    TSLT_NEED(location.data, error);
    return tslt_store_enter(file->folder->input.store, file->arena, location, out, error);
}

static tslt_status list(tslt_file *file, const tslt_input *input, tslt_error *error) {
    tslt_folder *folder = file->folder = TSLT_NEW(file->arena, tslt_folder);
    TSLT_NEED(folder, error);
    folder->input = *input;
    file->name = input->path;
    file->store = input->store;
    if (!input->store->is_remote)
        TSLT_NEED(folder->anchor = tslt_path_absolute(file->arena, input->path), error);
    return tslt_store_list(input->store, file->arena, &folder->entries, error);
}

tslt_status tslt_folder_list(tslt_file *file, const tslt_input *input, tslt_error *error) {
    TSLT_TRY(list(file, input, error));
    const tslt_store_entries *entries = &file->folder->entries;
    if (input->store->is_remote || !tslt_folder_find(entries, "blobs") ||
        !tslt_folder_find(entries, "refs") || !tslt_folder_find(entries, "snapshots"))
        return TSLT_OK;
    tslt_input snapshot;
    TSLT_TRY(find_snapshot(file, &snapshot, error));
    return list(file, &snapshot, error);
}

tslt_status tslt_folder_visit(tslt_arena *arena, tslt_map *visited, const tslt_input *folder,
                              size_t depth, bool *is_first, tslt_error *error) {
    if (depth > MOST_DEPTH)
        return tslt_in_file(tslt_fail_limit(error, "it lies more than %d folders deep", MOST_DEPTH),
                            folder->path, error);
    char resolved[TSLT_OS_PATH_SIZE];
    *is_first = folder->store->is_remote || tslt_os_resolve(folder->path, resolved);
    if (*is_first)
        return TSLT_OK;
    tslt_string key = tslt_arena_string(arena, tslt_string_of(resolved));
    size_t *seen = key.data ? tslt_map_at(visited, arena, key) : NULL;
    TSLT_NEED(seen, error);
    *is_first = *seen == TSLT_ABSENT;
    *seen = 0;
    return TSLT_OK;
}

/* ---- One model ---- */

static tslt_status take_main_file(tslt_file *file, const char *name, tslt_error *error) {
    tslt_input input;
    TSLT_TRY(enter_file(file, name, &input, error));
    file->folder->main_name = name;
    if (file->folder->anchor)
        TSLT_NEED(file->folder->anchor = tslt_path_absolute(file->arena, input.path), error);
    return tslt_file_take_input(file, &input, error);
}

/* Only an index could say what a shard holds, so without one every shard must open. */
static tslt_status read_shards(tslt_file *file, const char *name, tslt_error *error) {
    tslt_locations locations = {0};
    TSLT_TRY(tslt_folder_list_set(file->arena, &file->folder->entries, name, &locations, error));
    TSLT_TRY(take_main_file(file, name, error));
    file->name = file->folder->input.path;
    TSLT_TRY(tslt_collection_start(file, error));
    TSLT_TRY(tslt_collection_add_shards(file, locations.items, locations.count, error));
    for (size_t i = 0; i < file->companions.count; i++)
        if (!file->companions.items[i]->part)
            return tslt_fault_raise(&file->companions.items[i]->fault, error);
    return tslt_collection_add_unlisted(file, error);
}

/* Two saves with different counts of shards may have left a set each. */
static bool has_rival_set(const tslt_texts *candidates, const char *name) {
    for (size_t i = 0; i < candidates->count; i++)
        if (candidates->items[i] != name && tslt_is_shard_of(candidates->items[i], name) &&
            tslt_format_of_path(candidates->items[i]) == tslt_format_of_path(name))
            return true;
    return false;
}

static tslt_status read_entry(tslt_file *file, const char *name, const tslt_texts *candidates,
                              tslt_error *error) {
    if (tslt_is_shard_of_index(name))
        return has_rival_set(candidates, name) ? tslt_folder_fail_choice(candidates, NULL, error)
                                               : read_shards(file, name, error);
    TSLT_TRY(take_main_file(file, name, error));
    return tslt_file_read(file, error);
}

/* Sets `*name` if config.json names the weights. */
static tslt_status consult_config(const tslt_file *file, const char **name, tslt_error *error) {
    const tslt_store_entry *entry = tslt_folder_find(&file->folder->entries, TSLT_CONFIG_NAME);
    if (!entry || !entry->size)
        return TSLT_OK;
    tslt_input config;
    tslt_string text;
    TSLT_TRY(enter_file(file, TSLT_CONFIG_NAME, &config, error));
    TSLT_TRY(tslt_config_hold(file->arena, config.source, &text, error));
    tslt_string named = tslt_config_text(text, TSLT_WEIGHTS_KEY);
    for (size_t i = 0; i < file->folder->entries.count; i++)
        if (tslt_string_equal(file->folder->entries.items[i].name, named))
            *name = file->folder->entries.items[i].name.data;
    return TSLT_OK;
}

static tslt_status read_model(tslt_file *file, const char *variant, tslt_error *error) {
    const tslt_store_entries *entries = &file->folder->entries;
    tslt_texts candidates;
    TSLT_TRY(tslt_folder_candidates(file->arena, entries, file->format, &candidates, error));
    const char *name = tslt_folder_choose_usual(entries, file->format, variant);
    if (!variant && candidates.count > 1)
        TSLT_TRY(consult_config(file, &name, error));
    const tslt_format *claimant = name ? NULL : tslt_folder_claimant(entries, file->format);
    if (claimant) {
        file->format = claimant;
        file->folder->variant = variant;
        TSLT_TRY(claimant->open_folder(file, entries, error));
        return variant && !file->table ? tslt_folder_fail_choice(&candidates, variant, error)
                                       : TSLT_OK;
    }
    if (!name && !variant && candidates.count == 1)
        name = candidates.items[0];
    return name ? read_entry(file, name, &candidates, error)
                : tslt_folder_fail_choice(&candidates, variant, error);
}

/* ---- A diffusers tree ---- */

static tslt_string prefixed(tslt_arena *arena, const char *prefix, char separator,
                            tslt_string text) {
    tslt_buffer joined = {0};
    tslt_buffer_printf(&joined, "%s%c", prefix, separator);
    tslt_buffer_add(&joined, text);
    return tslt_buffer_finish(&joined, arena);
}

static tslt_status list_data_file(tslt_file *tree, const char *subfolder, tslt_companion companion,
                                  tslt_error *error) {
    companion.about.location = prefixed(tree->arena, subfolder, '/', companion.about.location);
    tslt_companion *listed = tslt_arena_copy(tree->arena, &companion, sizeof companion);
    TSLT_NEED(companion.about.location.data && listed &&
                  TSLT_PUSH(tree->arena, tree->companions, listed),
              error);
    return TSLT_OK;
}

static tslt_status list_tensor(tslt_file *tree, const char *component, const tslt_tensor *own,
                               tslt_error *error) {
    tslt_tensor *tensor = tslt_arena_copy(tree->arena, own, sizeof *own);
    TSLT_NEED(tensor, error);
    tensor->loaded = NULL;
    tensor->name = tensor->path = prefixed(tree->arena, component, '.', own->name);
    TSLT_NEED(tensor->name.data, error);
    return tslt_file_add_named(tree, tensor, error);
}

static tslt_status join_component(tslt_file *tree, const char *name, const tslt_file *model,
                                  tslt_error *error) {
    tslt_component component = {.name = name, .file = model, .first = tree->tensors.count};
    TSLT_NEED(TSLT_PUSH(tree->arena, tree->folder->components, component), error);
    tslt_companion main_file = {.about = {.location = tslt_string_of(model->folder->main_name),
                                          .size = model->source->size},
                                .source = model->source,
                                .part = model};
    TSLT_TRY(list_data_file(tree, name, main_file, error));
    for (size_t i = 0; i < model->companions.count; i++) {
        tslt_companion data = *model->companions.items[i];
        data.part = NULL;
        if (!tslt_string_equal(data.about.location, main_file.about.location))
            TSLT_TRY(list_data_file(tree, name, data, error));
    }
    for (size_t i = 0; i < model->tensors.count; i++)
        TSLT_TRY(list_tensor(tree, name, model->tensors.items[i], error));
    return tslt_collection_take_description(tree, model, error);
}

/* A subfolder without weights, such as a tokenizer's, is no component. As in diffusers, one that
 * lacks the variant does without. */
static tslt_status read_component(tslt_file *tree, const char *name, const char *variant,
                                  bool *has_variant, tslt_error *error) {
    tslt_file *model = TSLT_NEW(tree->arena, tslt_file);
    TSLT_NEED(model, error);
    *model = (tslt_file){.arena = tree->arena,
                         .format = tree->format,
                         .source_flags = tree->source_flags,
                         .notes_losses = tree->notes_losses};
    tslt_input input;
    tslt_texts candidates;
    TSLT_TRY(tslt_store_enter(tree->folder->input.store, tree->arena, tslt_string_of(name), &input,
                              error));
    TSLT_TRY(list(model, &input, error));
    const tslt_store_entries *entries = &model->folder->entries;
    TSLT_TRY(tslt_folder_candidates(tree->arena, entries, NULL, &candidates, error));
    const char *chosen = variant ? tslt_folder_choose_usual(entries, tree->format, variant) : NULL;
    *has_variant |= chosen != NULL;
    chosen = chosen ? chosen : tslt_folder_choose_usual(entries, tree->format, NULL);
    if (!candidates.count)
        return TSLT_OK;
    chosen = !chosen && candidates.count == 1 ? candidates.items[0] : chosen;
    tslt_status status = chosen ? read_entry(model, chosen, &candidates, error)
                                : tslt_folder_fail_choice(&candidates, NULL, error);
    TSLT_TRY(tslt_in_file(status, model->name, error));
    /* A graph, say, cannot be joined with others as plain weights can. */
    if (!model->source || !model->format->has_index)
        return tslt_fail_argument(error, "its component %s is %s; name one component's folder",
                                  tslt_quote(tslt_string_of(name)).text, model->format->name);
    return join_component(tree, name, model, error);
}

static tslt_status read_components(tslt_file *tree, const json_t *pipeline, const char *variant,
                                   tslt_error *error) {
    const tslt_folder *folder = tree->folder;
    bool has_variant = false;
    for (size_t i = 0; i < folder->entries.count; i++) {
        const tslt_store_entry *entry = &folder->entries.items[i];
        /* An entry is [library, class], or [null, null] for a component that is switched off. */
        if (entry->is_folder &&
            json_is_string(json_array_get(json_object_get(pipeline, entry->name.data), 0)))
            TSLT_TRY(read_component(tree, entry->name.data, variant, &has_variant, error));
    }
    if (!folder->components.count || (variant && !has_variant))
        return tslt_folder_fail_choice(&(tslt_texts){0}, variant, error);
    tree->format = folder->components.items[0].file->format;
    return TSLT_OK;
}

static tslt_status read_tree(tslt_file *tree, const char *variant, tslt_error *error) {
    json_t *pipeline;
    TSLT_TRY(take_main_file(tree, TSLT_PIPELINE_NAME, error));
    TSLT_TRY(tslt_collection_start(tree, error));
    TSLT_TRY(tslt_json_load(tree->source, &pipeline, error));
    tree->name = tree->folder->input.path;
    tslt_status status = read_components(tree, pipeline, variant, error);
    json_decref(pipeline);
    return status;
}

tslt_status tslt_folder_read(tslt_file *file, const char *variant, tslt_error *error) {
    const tslt_folder *folder = file->folder;
    bool has_subfolder = false;
    for (size_t i = 0; i < folder->entries.count; i++)
        has_subfolder |=
            folder->entries.items[i].is_folder && folder->entries.items[i].name.data[0] != '.';
    return has_subfolder && has_file(folder, TSLT_PIPELINE_NAME) ? read_tree(file, variant, error)
                                                                 : read_model(file, variant, error);
}
