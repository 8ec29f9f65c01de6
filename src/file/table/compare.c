#include "file/table/compare.h"

#include "file/table/table.h"

/* Any other fault shows again when the tensor is compared, unless it is left out. */
static tslt_status find_unread(tslt_arena *arena, const tslt_tensor **tensor, tslt_error *error) {
    tslt_error caught;
    tslt_status status = (*tensor)->fault ? TSLT_OK : tslt_table_probe(*tensor, &caught);
    if (status != TSLT_ERROR_UNSUPPORTED)
        return tslt_is_content_fault(status) ? TSLT_OK : tslt_pass(status, &caught, error);
    tslt_tensor *copy = tslt_tensor_copy_in(arena, *tensor);
    TSLT_NEED(copy, error);
    *tensor = copy;
    return tslt_table_catch(copy, status, &caught, error);
}

tslt_status tslt_table_find_unread(tslt_arena *arena, const tslt_file *file, const tslt_file **out,
                                   tslt_error *error) {
    *out = file;
    if (!file->table || !file->tensors.count)
        return TSLT_OK;
    tslt_file *copy = tslt_arena_copy(arena, file, sizeof *file);
    const tslt_tensor **tensors =
        tslt_arena_copy(arena, file->tensors.items, file->tensors.count * sizeof(void *));
    TSLT_NEED(copy && tensors, error);
    copy->tensors.items = tensors;
    *out = copy;
    for (size_t i = 0; i < file->tensors.count; i++)
        TSLT_TRY(find_unread(arena, &tensors[i], error));
    return TSLT_OK;
}

static void append_metadata(tslt_buffer *text, const tslt_column *column) {
    for (size_t i = 0; i < column->metadata_count; i++) {
        if (tslt_column_key_is_read(column, column->metadata[i].key))
            continue;
        tslt_buffer_text(text, text->size ? ", " : "");
        if (column->parent) {
            tslt_buffer_json_string(text, column->name);
            tslt_buffer_text(text, ".");
        }
        tslt_buffer_json_string(text, column->metadata[i].key);
        tslt_buffer_text(text, ": ");
        tslt_buffer_json_string(text, column->metadata[i].value);
    }
    for (size_t i = 0; i < column->child_count; i++)
        append_metadata(text, &column->children[i]);
}

tslt_status tslt_table_list_facts(const tslt_file *file, tslt_facts *facts, tslt_error *error) {
    (void)error;
    for (size_t i = 0; i < file->table->column_count; i++) {
        append_metadata(&facts->text, &file->table->columns[i]);
        if (facts->text.size || facts->text.failed)
            tslt_facts_add(facts, (tslt_fact){.kind = TSLT_DIFFERENCE_METADATA,
                                              .name = file->table->columns[i].name,
                                              .part = "field metadata"});
    }
    return TSLT_OK;
}
