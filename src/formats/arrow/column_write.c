/* A tensor as a column. */
#include "formats/arrow/column_write.h"

#include "base/buffer.h"
#include "base/text.h"

#define MAX_PAIRS 4

static bool has_axis_names(const tslt_tensor *tensor, size_t first) {
    for (size_t axis = first; tensor->dim_names && axis < tensor->rank; axis++)
        if (tensor->dim_names[axis].size)
            return true;
    return false;
}

/* Only the two keys that Arrow C++ and arrow-rs spell alike. */
static tslt_string parameters_of(tslt_arena *arena, const tslt_tensor *tensor, size_t first) {
    tslt_buffer json = {0};
    tslt_buffer_text(&json, "{\"shape\":[");
    for (size_t axis = first; axis < tensor->rank; axis++) {
        tslt_buffer_text(&json, axis > first ? "," : "");
        tslt_buffer_integer(&json, tensor->shape[axis]);
    }
    for (size_t axis = first; has_axis_names(tensor, first) && axis < tensor->rank; axis++) {
        tslt_buffer_text(&json, axis > first ? "," : "],\"dim_names\":[");
        tslt_buffer_json_string(&json, tensor->dim_names[axis]);
    }
    tslt_buffer_text(&json, "]}");
    return tslt_buffer_finish(&json, arena);
}

static tslt_status add_metadata(tslt_arena *arena, const tslt_tensor *tensor, bool as_cell,
                                bool as_extension, tslt_column *column, tslt_error *error) {
    tslt_pair *pairs = TSLT_NEW_ARRAY(arena, tslt_pair, MAX_PAIRS), *next = pairs;
    TSLT_NEED(pairs, error);
    if (as_extension)
        *next++ = (tslt_pair){TSLT_LITERAL(TSLT_KEY_EXTENSION), TSLT_LITERAL(TSLT_FIXED_SHAPE)};
    if (as_extension || has_axis_names(tensor, !as_cell)) {
        *next = (tslt_pair){tslt_string_of(as_extension ? TSLT_KEY_PARAMETERS : TSLT_KEY_AXES),
                            parameters_of(arena, tensor, !as_cell)};
        TSLT_NEED(next++->value.data, error);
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

static tslt_status wrap_in_list(tslt_arena *arena, int64_t size, bool as_cell, tslt_column *column,
                                tslt_error *error) {
    if (size > INT32_MAX)
        return tslt_fail_refused(error,
                                 "one row would have %" PRId64
                                 " values, and Arrow allows 2^31 - 1; use %s--to "
                                 "arrow-tensor",
                                 size, as_cell ? "--only to write this tensor by itself, or " : "");
    column->name = TSLT_LITERAL("item");
    tslt_column *item = tslt_arena_copy(arena, column, sizeof *item);
    TSLT_NEED(item, error);
    *column = (tslt_column){
        .kind = TSLT_COLUMN_FIXED_LIST, .size = size, .children = item, .child_count = 1};
    return TSLT_OK;
}

tslt_status tslt_column_from_tensor(tslt_arena *arena, const tslt_tensor *tensor, bool as_cell,
                                    tslt_column_form form, tslt_column_plan *out,
                                    tslt_error *error) {
    size_t first = !as_cell;
    bool as_extension = form == TSLT_FORM_FITTING
                            ? tensor->rank > 2 || has_axis_names(tensor, first)
                            : form == TSLT_FORM_EXTENSION && (as_cell || tensor->rank > 1);
    out->rows = as_cell ? 1 : tensor->shape[0];
    TSLT_TRY(tslt_leaf_buffers_make(arena, tensor->dtype, tensor->bytes, tensor->count, TSLT_INT32,
                                    &out->leaf, error));
    out->column = out->leaf.column;
    int64_t row_size = 1;
    for (size_t axis = tensor->rank; axis-- > first;) {
        row_size *= tensor->shape[axis];
        if (!as_extension)
            TSLT_TRY(wrap_in_list(arena, tensor->shape[axis], as_cell, &out->column, error));
    }
    if (as_extension || row_size > INT32_MAX)
        TSLT_TRY(wrap_in_list(arena, row_size, as_cell, &out->column, error));
    out->column.name = tensor->name;
    return add_metadata(arena, tensor, as_cell, as_extension, &out->column, error);
}
