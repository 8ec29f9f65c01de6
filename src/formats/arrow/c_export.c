/* A tensor as an ArrowSchema and an ArrowArray. A consumer may move a child out and release it
 * last, so each struct has its own reference to the arena. */
#include "base/buffer.h"
#include "base/chunks.h"
#include "formats/arrow/c_data.h"

const tslt_leaf_format tslt_leaf_formats[] = {
    {"b", TSLT_COLUMN_VALUES, TSLT_BOOL},
    {"c", TSLT_COLUMN_VALUES, TSLT_INT8},
    {"C", TSLT_COLUMN_VALUES, TSLT_UINT8},
    {"s", TSLT_COLUMN_VALUES, TSLT_INT16},
    {"S", TSLT_COLUMN_VALUES, TSLT_UINT16},
    {"i", TSLT_COLUMN_VALUES, TSLT_INT32},
    {"I", TSLT_COLUMN_VALUES, TSLT_UINT32},
    {"l", TSLT_COLUMN_VALUES, TSLT_INT64},
    {"L", TSLT_COLUMN_VALUES, TSLT_UINT64},
    {"e", TSLT_COLUMN_VALUES, TSLT_FLOAT16},
    {"f", TSLT_COLUMN_VALUES, TSLT_FLOAT32},
    {"g", TSLT_COLUMN_VALUES, TSLT_FLOAT64},
    {"u", TSLT_COLUMN_TEXT, TSLT_INT32},
    {"U", TSLT_COLUMN_TEXT, TSLT_INT64},
    {"z", TSLT_COLUMN_BINARY, TSLT_INT32},
    {"Z", TSLT_COLUMN_BINARY, TSLT_INT64},
    {0},
};

/* The leaf, and the fixed-size list around it if there is one. */
typedef struct exported {
    struct ArrowSchema schema, item_schema, *schema_children[1];
    struct ArrowArray array, item_array, *array_children[1];
    const void *buffers[TSLT_BUFFER_COUNT];
} exported;

static void release_schema(struct ArrowSchema *schema) {
    if (schema->n_children && schema->children[0]->release)
        release_schema(schema->children[0]);
    schema->release = NULL;
    tslt_arena_release(schema->private_data);
}

static void release_array(struct ArrowArray *array) {
    if (array->n_children && array->children[0]->release)
        release_array(array->children[0]);
    array->release = NULL;
    tslt_arena_release(array->private_data);
}

static void append_text(tslt_buffer *encoded, tslt_string text) {
    tslt_buffer_append(encoded, &(int32_t){(int32_t)text.size}, sizeof(int32_t));
    tslt_buffer_append(encoded, text.data, text.size);
}

static const char *encode_metadata(tslt_arena *arena, const tslt_column *column) {
    tslt_buffer encoded = {0};
    tslt_buffer_append(&encoded, &(int32_t){(int32_t)column->metadata_count}, sizeof(int32_t));
    for (size_t i = 0; i < column->metadata_count; i++) {
        append_text(&encoded, column->metadata[i].key);
        append_text(&encoded, column->metadata[i].value);
    }
    return tslt_buffer_finish(&encoded, arena).data;
}

static const char *format_of(tslt_arena *arena, const tslt_column *column) {
    for (const tslt_leaf_format *row = tslt_leaf_formats; row->format; row++)
        if (row->kind == column->kind && row->dtype == column->dtype)
            return row->format;
    return tslt_arena_printf(arena, "+w:%" PRId64, column->list_size).data;
}

static tslt_status describe(tslt_arena *arena, const tslt_column *column, struct ArrowSchema *out,
                            tslt_error *error) {
    *out = (struct ArrowSchema){.format = format_of(arena, column),
                                .name = tslt_arena_string(arena, column->name).data,
                                .flags = ARROW_FLAG_NULLABLE,
                                .release = release_schema,
                                .private_data = arena};
    TSLT_NEED(out->format && out->name, error);
    if (column->metadata_count) {
        out->metadata = encode_metadata(arena, column);
        TSLT_NEED(out->metadata, error);
    }
    return TSLT_OK;
}

static tslt_status hold_buffers(tslt_arena *arena, const tslt_tensor *tensor,
                                const tslt_column_plan *plan, exported *out, tslt_error *error) {
    static const uint64_t nothing;
    for (size_t i = 0; i < plan->buffer_count; i++) {
        const uint8_t *data = (const uint8_t *)&nothing;
        if (plan->buffers[i].size)
            TSLT_TRY(tslt_blob_hold(arena, &plan->buffers[i], &data, error));
        out->buffers[TSLT_BUFFER_VALUES + i] = data;
    }
    bool is_view = out->buffers[TSLT_BUFFER_VALUES] == tensor->bytes.data;
    return is_view ? TSLT_OK : tslt_tensor_check(tensor, error);
}

static tslt_status build(tslt_arena *arena, const tslt_tensor *tensor, exported *out,
                         tslt_error *error) {
    if (tensor->layout != TSLT_DENSE)
        return tslt_fail_refused(
            error, "Arrow has no sparse arrays; change the layout from %s to dense first",
            tslt_layout_name(tensor->layout));
    if (!(TSLT_BIT(tensor->dtype) & TSLT_COLUMN_DTYPES))
        return tslt_fail_refused(error, "Arrow has no %s type; cast the tensor first",
                                 tslt_dtype_name(tensor->dtype));
    TSLT_NEED(tslt_arena_hold(arena, tensor->arena), error);
    tslt_column_plan plan;
    TSLT_TRY(tslt_column_from_tensor(arena, tensor, !tensor->rank, &plan, error));
    TSLT_TRY(hold_buffers(arena, tensor, &plan, out, error));
    TSLT_TRY(describe(arena, &plan.column, &out->schema, error));
    out->array = (struct ArrowArray){.length = plan.count,
                                     .n_buffers = 1 + (int64_t)plan.buffer_count,
                                     .buffers = out->buffers,
                                     .release = release_array,
                                     .private_data = arena};
    if (!plan.column.child_count)
        return TSLT_OK;
    out->item_array = out->array;
    out->array.length = plan.rows;
    out->array.n_buffers = out->array.n_children = out->schema.n_children = 1;
    out->array_children[0] = &out->item_array;
    out->array.children = out->array_children;
    out->schema_children[0] = &out->item_schema;
    out->schema.children = out->schema_children;
    return describe(arena, plan.column.children, &out->item_schema, error);
}

tslt_status tslt_tensor_export_arrow(const tslt_tensor *tensor, struct ArrowSchema *schema,
                                     struct ArrowArray *array, tslt_error *error) {
    schema->release = NULL;
    array->release = NULL;
    TSLT_TRY(tslt_tensor_resolve(tensor, &tensor, error));
    tslt_arena *arena = tslt_arena_new();
    TSLT_NEED(arena, error);
    exported *made = TSLT_NEW(arena, exported);
    tslt_status status = made ? build(arena, tensor, made, error) : tslt_fail_memory(error);
    if (status == TSLT_OK) {
        *schema = made->schema;
        *array = made->array;
        for (int64_t structs = 2 * (1 + array->n_children); structs; structs--)
            tslt_arena_retain(arena);
    }
    tslt_arena_release(arena);
    return tslt_in_tensor(status, tensor, error);
}
