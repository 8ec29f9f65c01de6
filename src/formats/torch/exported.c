/* The .pt2 archive of torch.export: raw storages, and JSON that describes the views of them. */
#include "file/extras.h"
#include "formats/torch/torch.h"
#include "wire/json.h"

#define STRIDED_LAYOUT 7

typedef struct section {
    const char *folder, *suffix; /* of its storages, and of the name of its JSON */
    tslt_role role;
} section;

static const section sections[] = {
    {.folder = "data/weights/", .suffix = "_weights_config.json", .role = TSLT_ROLE_WEIGHT},
    {.folder = "data/constants/", .suffix = "_constants_config.json", .role = TSLT_ROLE_CONSTANT}};

static tslt_status open_member(const tslt_torch_container *archive, const tslt_zip_member *member,
                               const tslt_source **out, tslt_error *error) {
    tslt_file *file = archive->file;
    tslt_blob bytes;
    const tslt_check *check;
    TSLT_TRY(tslt_torch_member_bytes(file->arena, archive, member, &bytes, &check, error));
    return tslt_source_of_blob(file->arena, bytes, file->name, out, error);
}

/* A number is {"as_int": n}. */
static tslt_status read_number(const tslt_json_node *node, int64_t *out, tslt_error *error) {
    tslt_json_node number = tslt_json_member(node, "as_int");
    return tslt_json_read_signed(&number, 0, INT64_MAX, out, error);
}

static tslt_status read_numbers(const tslt_json_node *about, const char *key, size_t count,
                                int64_t *out, tslt_error *error) {
    tslt_json_node list = tslt_json_member(about, key);
    if (count > TSLT_MAX_RANK || !json_is_array(list.value) || json_array_size(list.value) != count)
        return tslt_json_fail_expected(&list, error, "one number for each axis");
    for (size_t i = 0; i < count; i++) {
        tslt_json_node item = tslt_json_element(&list, i);
        TSLT_TRY(read_number(&item, &out[i], error));
    }
    return TSLT_OK;
}

static tslt_status describe(tslt_torch_container *archive, const char *folder, tslt_string stored,
                            const tslt_json_node *entry, tslt_tensor *tensor, tslt_error *error) {
    tslt_json_node about = tslt_json_member(entry, "tensor_meta");
    tslt_json_node first = tslt_json_member(&about, "storage_offset");
    tslt_torch_view view = {.rank = json_array_size(json_object_get(about.value, "sizes"))};
    TSLT_TRY(read_numbers(&about, "sizes", view.rank, view.shape, error));
    TSLT_TRY(read_numbers(&about, "strides", view.rank, view.strides, error));
    TSLT_TRY(read_number(&first, &view.first, error));
    view.stored.type =
        tslt_torch_type_of_code(json_integer_value(json_object_get(about.value, "dtype")));
    TSLT_TRY(tslt_torch_set_shape(tensor, view.stored.type, TSLT_LITERAL("of that number"),
                                  view.rank, view.shape, error));
    const json_t *layout = json_object_get(about.value, "layout");
    if (layout && json_integer_value(layout) != STRIDED_LAYOUT)
        return tslt_fail_unsupported(error, "an exported tensor is read only if it is dense");
    TSLT_TRY(tslt_torch_member_storage(archive, folder, stored, &view.stored.storage, error));
    view.stored.size = view.stored.storage->size;
    if (tensor->count && !view.stored.size)
        return tslt_fail(error, TSLT_ERROR_UNSUPPORTED, "no_values",
                         "the tensor has no values: it was exported without them");
    return tslt_torch_set_view(archive->file, tensor, &view, error);
}

static tslt_status read_entry(tslt_torch_container *archive, const section *part, tslt_string name,
                              const tslt_json_node *entry, bool *is_read, tslt_error *error) {
    const json_t *path = json_object_get(entry->value, "path_name");
    tslt_string stored = {.data = json_string_value(path), .size = json_string_length(path)};
    const tslt_zip_member *member = tslt_torch_member(archive, part->folder, stored);
    bool *member_is_read = member ? &is_read[member - archive->zip.members.items] : NULL;
    const tslt_source *inner = NULL;
    /* A subclass is a whole file of torch.save. Each is read once, which bounds the work. */
    if (member && !*member_is_read && json_is_true(json_object_get(entry->value, "use_pickle")))
        TSLT_TRY(open_member(archive, member, &inner, error));
    if (member)
        *member_is_read = true;
    if (inner && tslt_zip_has_magic(inner))
        return tslt_torch_read_archive(archive->file, inner, name, false, error);
    tslt_tensor *tensor;
    tslt_error caught;
    TSLT_TRY(tslt_torch_add_tensor(archive->file, name, part->role, (tslt_torch_place){0}, &tensor,
                                   error));
    tslt_status status =
        json_is_true(json_object_get(entry->value, "use_pickle"))
            ? tslt_fail_unsupported(&caught, "this is a pickled object, which is not read")
            : describe(archive, part->folder, stored, entry, tensor, &caught);
    return tslt_tensor_catch(tensor, status, &caught, error);
}

static void release_json(void *root) {
    json_decref(root);
}

static tslt_status read_section(tslt_torch_container *archive, const section *part,
                                const tslt_zip_member *member, bool *is_read, tslt_error *error) {
    const tslt_source *source;
    json_t *root, *entry;
    TSLT_TRY(open_member(archive, member, &source, error));
    TSLT_TRY(tslt_json_load(source, &root, error));
    TSLT_NEED(tslt_arena_own(archive->file->arena, release_json, root), error);
    tslt_json_node entries = {.value = json_object_get(root, "config"), .key = "config"};
    TSLT_TRY(tslt_json_expect(&entries, JSON_OBJECT, error));
    tslt_string name;
    json_object_keylen_foreach((json_t *)entries.value, name.data, name.size, entry) {
        tslt_json_node node = {.value = entry, .parent = &entries, .key = name.data};
        TSLT_TRY(read_entry(archive, part, name, &node, is_read, error));
    }
    return TSLT_OK;
}

/* Sample inputs are files of torch.save, and before PyTorch 2.9 so were all weights. */
static tslt_status read_saved(tslt_torch_container *archive, const tslt_zip_member *member,
                              bool imports_only, tslt_error *error) {
    const tslt_source *inner;
    TSLT_TRY(open_member(archive, member, &inner, error));
    return tslt_torch_read_archive(archive->file, inner, TSLT_LITERAL(""), imports_only, error);
}

tslt_status tslt_torch_read_exported(tslt_torch_container *archive, tslt_error *error) {
    tslt_file *file = archive->file;
    bool *is_read = TSLT_NEW_ARRAY(file->arena, bool, archive->zip.members.count);
    TSLT_NEED(is_read, error);
    TSLT_TRY(tslt_file_add_extra(file, error, "the exported program"));
    for (size_t i = 0; i < archive->zip.members.count; i++) {
        const tslt_zip_member *member = &archive->zip.members.items[i];
        if (member->name.size < archive->root.size || !member->size)
            continue;
        tslt_string name = {.data = member->name.data + archive->root.size,
                            .size = member->name.size - archive->root.size};
        for (const section *part = sections; part < sections + TSLT_COUNT(sections); part++)
            if (tslt_string_starts(name, part->folder) && tslt_string_ends(name, part->suffix))
                TSLT_TRY(read_section(archive, part, member, is_read, error));
        if (tslt_string_starts(name, "data/") && tslt_string_ends(name, ".pt"))
            TSLT_TRY(read_saved(archive, member, tslt_string_starts(name, "data/sample_inputs/"),
                                error));
    }
    return TSLT_OK;
}
