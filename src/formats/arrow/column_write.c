/* A tensor as a column. */
#include "base/buffer.h"
#include "base/text.h"
#include "formats/arrow/bitmap.h"
#include "formats/arrow/column.h"

#define MAX_PAIRS 4

/* Only the two keys that Arrow C++ and arrow-rs spell alike. */
static tslt_string parameters_of(tslt_arena *arena, const tslt_tensor *tensor, size_t first) {
    tslt_buffer json = {0};
    bool named = false;
    tslt_buffer_text(&json, "{\"shape\":[");
    for (size_t axis = first; axis < tensor->rank; axis++) {
        tslt_buffer_text(&json, axis > first ? "," : "");
        tslt_buffer_integer(&json, tensor->shape[axis]);
        named |= tensor->dim_names && tensor->dim_names[axis].size;
    }
    for (size_t axis = first; named && axis < tensor->rank; axis++) {
        tslt_buffer_text(&json, axis > first ? "," : "],\"dim_names\":[");
        tslt_buffer_json_string(&json, tensor->dim_names[axis]);
    }
    tslt_buffer_text(&json, "]}");
    return tslt_buffer_finish(&json, arena);
}

static tslt_status add_metadata(tslt_arena *arena, const tslt_tensor *tensor, bool as_cell,
                                tslt_column *column, tslt_error *error) {
    tslt_pair *pairs = TSLT_NEW_ARRAY(arena, tslt_pair, MAX_PAIRS), *next = pairs;
    TSLT_NEED(pairs, error);
    if (column->kind == TSLT_COLUMN_FIXED_LIST) {
        tslt_string parameters = parameters_of(arena, tensor, !as_cell);
        TSLT_NEED(parameters.data, error);
        *next++ = (tslt_pair){TSLT_LITERAL(TSLT_KEY_EXTENSION), TSLT_LITERAL(TSLT_FIXED_SHAPE)};
        *next++ = (tslt_pair){TSLT_LITERAL(TSLT_KEY_PARAMETERS), parameters};
    }
    if (as_cell || tensor->dtype == TSLT_STRING)
        *next++ =
            (tslt_pair){TSLT_LITERAL(TSLT_KEY_TENSOR), tslt_string_of(as_cell ? "cell" : "rows")};
    if (!as_cell && tensor->dim_names && tensor->dim_names[0].size)
        *next++ = (tslt_pair){TSLT_LITERAL(TSLT_KEY_ROW_NAME), tensor->dim_names[0]};
    column->metadata = pairs;
    column->metadata_count = (size_t)(next - pairs);
    return TSLT_OK;
}

static tslt_status plan_leaf(tslt_arena *arena, const tslt_tensor *tensor, tslt_column_plan *plan,
                             tslt_error *error) {
    plan->column =
        (tslt_column){TSLT_LITERAL("item"), .kind = TSLT_COLUMN_VALUES, .dtype = tensor->dtype};
    plan->buffer_count = tensor->dtype == TSLT_STRING ? 2 : 1;
    plan->buffers[0] = tensor->bytes;
    if (tensor->dtype == TSLT_STRING)
        return tslt_column_split_strings(arena, tensor, &plan->column, plan->buffers, error);
    if (tensor->dtype == TSLT_BOOL)
        return tslt_bitmap_pack(arena, tensor->bytes, &plan->buffers[0], error);
    return TSLT_OK;
}

tslt_status tslt_column_from_tensor(tslt_arena *arena, const tslt_tensor *tensor, bool as_cell,
                                    tslt_column_plan *out, tslt_error *error) {
    *out =
        (tslt_column_plan){.rows = as_cell ? 1 : tensor->shape[0], .count = (int64_t)tensor->count};
    int64_t row_size = 1;
    for (size_t axis = !as_cell; axis < tensor->rank; axis++)
        row_size *= tensor->shape[axis];
    if (row_size > INT32_MAX)
        return tslt_fail_refused(
            error,
            "one row would have %" PRId64 " values, and Arrow allows 2^31 - 1; use %s--to "
            "arrow-tensor",
            row_size, as_cell ? "--only to write this tensor by itself, or " : "");
    TSLT_TRY(plan_leaf(arena, tensor, out, error));
    if (as_cell || tensor->rank > 1) {
        const tslt_column *item = tslt_arena_copy(arena, &out->column, sizeof *item);
        TSLT_NEED(item, error);
        out->column = (tslt_column){.kind = TSLT_COLUMN_FIXED_LIST,
                                    .list_size = row_size,
                                    .children = item,
                                    .child_count = 1};
    }
    out->column.name = tensor->name;
    return add_metadata(arena, tensor, as_cell, &out->column, error);
}
