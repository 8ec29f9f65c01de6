#include "tensor/element.h"

#include "base/bytes.h"
#include "base/number.h"
#include "tensor/cast/cast.h"
#include "tensor/sparse/entries.h"

#include <math.h>

static char *format_real(char *out, tslt_dtype dtype, double value) {
    if (isnan(value))
        return stpcpy(out, "nan");
    if (dtype == TSLT_FLOAT64)
        return tslt_format_f64(out, value);
    if (dtype == TSLT_FLOAT32)
        return tslt_format_f32(out, (float)value);
    return tslt_format_rounded(out, value, 6);
}

tslt_phrase tslt_element_text(tslt_dtype dtype, const void *elements, size_t index) {
    /* Four packed elements start on a byte. */
    size_t lead = tslt_dtype_bits(dtype) < 8 ? index % 4 : 0;
    const char *bytes = (const char *)elements + tslt_dtype_size(dtype, index - lead);
    double values[4];
    tslt_to_doubles(dtype, bytes, lead + 1, values);
    tslt_phrase phrase;
    char *end = phrase.text;
    if (dtype == TSLT_BOOL)
        end = stpcpy(end, values[0] != 0 ? "True" : "False");
    else if (dtype == TSLT_UINT64)
        end = tslt_format_u64(end, tslt_load_u64(bytes));
    else if (dtype == TSLT_INT64)
        end = tslt_format_i64(end, (int64_t)tslt_load_u64(bytes));
    else if (tslt_dtype_is_integer(dtype))
        end = tslt_format_i64(end, (int64_t)values[lead]);
    else
        end = format_real(end, tslt_dtype_part(dtype), values[lead]);
    if (tslt_dtype_kind(dtype) == TSLT_KIND_COMPLEX) {
        *end++ = signbit(values[1]) && !isnan(values[1]) ? '-' : '+';
        end = stpcpy(format_real(end, tslt_dtype_part(dtype), fabs(values[1])), "j");
    }
    *end = '\0';
    return phrase;
}

void tslt_element_place(const tslt_tensor *tensor, uint64_t index, int64_t *coordinates) {
    for (size_t axis = tensor->rank; axis-- > 0; index /= (uint64_t)tensor->shape[axis])
        coordinates[axis] = (int64_t)(index % (uint64_t)tensor->shape[axis]);
}

void tslt_stored_place(const tslt_tensor *tensor, uint64_t index, int64_t *coordinates) {
    const tslt_sparse *sparse = tensor->sparse;
    if (!sparse) {
        tslt_element_place(tensor, index, coordinates);
    } else if (sparse->layout == TSLT_CSR || sparse->layout == TSLT_CSC) {
        coordinates[sparse->layout == TSLT_CSR] = (int64_t)tslt_index_at(sparse->indices, index);
        coordinates[sparse->layout == TSLT_CSC] =
            (int64_t)tslt_node_of_entry(sparse->indptr, index);
    } else {
        bool is_tree = sparse->layout == TSLT_CSF;
        for (size_t level = tensor->rank; level-- > 0;) {
            size_t axis = is_tree && sparse->axis_order ? sparse->axis_order[level] : level;
            coordinates[axis] = (int64_t)tslt_index_at(&sparse->indices[level], index);
            if (is_tree && level)
                index = tslt_node_of_entry(&sparse->indptr[level - 1], index);
        }
    }
}

tslt_status tslt_tensor_merged(tslt_arena *arena, const tslt_tensor *tensor,
                               const tslt_tensor **out, tslt_error *error) {
    TSLT_TRY(tslt_tensor_resolve(tensor, out, error));
    const tslt_sparse *sparse = (*out)->sparse;
    if (!sparse || sparse->canonical)
        return TSLT_OK;
    tslt_tensor *merged;
    TSLT_TRY(tslt_tensor_to_layout(tensor, sparse->layout, sparse->axis_order, &merged, error));
    TSLT_TRY(tslt_tensor_keep(arena, merged, error));
    return tslt_tensor_resolve(merged, out, error);
}
