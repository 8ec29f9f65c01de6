/* The fields of a schema as columns, and back. */
#include "base/text.h"
#include "formats/arrow/ipc.h"
#include "wire/flatbuffers/build.h"

/* The types other than numbers that tensors are stored in. */
static const struct storage {
    uint8_t tag;
    tslt_column_kind kind;
    tslt_dtype dtype;
    const tslt_flat_type *table;
} storages[] = {
    {TSLT_ARROW_TYPE_BOOL, TSLT_COLUMN_VALUES, TSLT_BOOL, &tslt_arrow_bool_descriptor},
    {TSLT_ARROW_TYPE_UTF8, TSLT_COLUMN_TEXT, TSLT_INT32, &tslt_arrow_utf8_descriptor},
    {TSLT_ARROW_TYPE_LARGE_UTF8, TSLT_COLUMN_TEXT, TSLT_INT64, &tslt_arrow_large_utf8_descriptor},
    {TSLT_ARROW_TYPE_BINARY, TSLT_COLUMN_BINARY, TSLT_INT32, &tslt_arrow_binary_descriptor},
    {TSLT_ARROW_TYPE_LARGE_BINARY, TSLT_COLUMN_BINARY, TSLT_INT64,
     &tslt_arrow_large_binary_descriptor},
    {TSLT_ARROW_TYPE_LIST, TSLT_COLUMN_LIST, TSLT_INT32, &tslt_arrow_list_descriptor},
    {TSLT_ARROW_TYPE_LARGE_LIST, TSLT_COLUMN_LIST, TSLT_INT64, &tslt_arrow_large_list_descriptor},
    {TSLT_ARROW_TYPE_STRUCT, TSLT_COLUMN_STRUCT, TSLT_DTYPE_UNKNOWN, &tslt_arrow_struct_descriptor},
    {TSLT_ARROW_TYPE_FIXED_SIZE_LIST, TSLT_COLUMN_FIXED_LIST, TSLT_DTYPE_UNKNOWN,
     &tslt_arrow_fixed_size_list_descriptor},
};

static tslt_status read_type(const tslt_arrow_field *field, tslt_column *out, tslt_error *error) {
    uint8_t tag = tslt_arrow_field_type_type(field);
    if (!tslt_arrow_field_type(field))
        return tslt_fail_unsupported(error, "the field %s is of the unknown type %u",
                                     tslt_quote(out->name).text, tag);
    /* Its type is that of the dictionary, and its buffers hold indices. */
    if (tslt_arrow_field_dictionary(field))
        return TSLT_OK;
    out->dtype = tslt_arrow_number_dtype(tag, tslt_arrow_field_type(field));
    out->kind = out->dtype ? TSLT_COLUMN_VALUES : TSLT_COLUMN_OTHER;
    for (size_t i = 0; i < TSLT_COUNT(storages); i++)
        if (storages[i].tag == tag) {
            out->kind = storages[i].kind;
            out->dtype = storages[i].dtype;
        }
    out->list_size =
        tslt_arrow_fixed_size_list_list_size(tslt_arrow_field_type_as_fixed_size_list(field));
    out->child_count = tslt_arrow_field_children_count(field);
    bool is_list = out->kind == TSLT_COLUMN_LIST || out->kind == TSLT_COLUMN_FIXED_LIST;
    bool is_free = out->kind == TSLT_COLUMN_STRUCT || out->kind == TSLT_COLUMN_OTHER;
    if (!is_free && out->child_count != is_list)
        return tslt_fail_invalid(error, "bad_schema", "the field %s is a %s with %zu children",
                                 tslt_quote(out->name).text, tslt_arrow_type_name(tag),
                                 out->child_count);
    if (out->list_size < 0)
        return tslt_fail_invalid(error, "bad_schema", "the field %s has lists of negative size",
                                 tslt_quote(out->name).text);
    return TSLT_OK;
}

tslt_status tslt_ipc_read_field(tslt_arena *arena, const tslt_arrow_field *field, tslt_column *out,
                                tslt_error *error) {
    *out = (tslt_column){tslt_arrow_field_name(field),
                         .metadata_count = tslt_arrow_field_custom_metadata_count(field)};
    TSLT_TRY(read_type(field, out, error));
    tslt_pair *metadata = TSLT_NEW_ARRAY(arena, tslt_pair, out->metadata_count);
    tslt_column *children = TSLT_NEW_ARRAY(arena, tslt_column, out->child_count);
    TSLT_NEED(metadata && children, error);
    out->metadata = metadata;
    out->children = children;
    for (size_t i = 0; i < out->metadata_count; i++)
        metadata[i] = tslt_arrow_pair(tslt_arrow_field_custom_metadata(field, i));
    for (size_t i = 0; i < out->child_count; i++)
        TSLT_TRY(
            tslt_ipc_read_field(arena, tslt_arrow_field_children(field, i), &children[i], error));
    return TSLT_OK;
}

static tslt_status make_type(tslt_flat_builder *builder, const tslt_column *column,
                             tslt_arrow_field_init *field, tslt_error *error) {
    for (size_t i = 0; i < TSLT_COUNT(storages); i++) {
        if (storages[i].kind != column->kind || storages[i].dtype != column->dtype)
            continue;
        field->type_type = storages[i].tag;
        TSLT_TRY(tslt_flat_new(builder, storages[i].table, NULL, &field->type, error));
        if (column->kind == TSLT_COLUMN_FIXED_LIST)
            tslt_arrow_fixed_size_list_set_list_size(field->type, (int32_t)column->list_size);
        return TSLT_OK;
    }
    return tslt_arrow_number_type(builder, column->dtype, &field->type_type, &field->type, error);
}

tslt_status tslt_ipc_make_field(tslt_flat_builder *builder, const tslt_column *column,
                                tslt_arrow_field_draft **out, tslt_error *error) {
    tslt_arrow_field_draft *item = NULL;
    if (column->child_count)
        TSLT_TRY(tslt_ipc_make_field(builder, column->children, &item, error));
    /* Nullable, as other writers' are, so that tables from both have equal types. */
    tslt_arrow_field_init field = {
        .name = column->name, .nullable = true, .children = &item, .children_count = item != NULL};
    TSLT_TRY(make_type(builder, column, &field, error));
    TSLT_TRY(tslt_arrow_field_create(builder, &field, out, error));
    return tslt_arrow_add_pairs(builder, *out, TSLT_ARROW_FIELD_SLOT_CUSTOM_METADATA,
                                column->metadata, column->metadata_count, error);
}
