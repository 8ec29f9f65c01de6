#include "formats/nd4j/array.h"

#include "base/bytes.h"
#include "base/text.h"
#include "tenslate/samediff.h"

enum {
    FLAG_SPARSE = 2,
    FLAG_COMPRESSED = 4,
    FLAG_EMPTY = 8,
    FLAG_UNSIGNED = 1 << 23,
    TYPE_FLAGS = (1 << 25) - (1 << 11)
};

static const tslt_nd4j_type types[] = {
    {TSLT_FLOAT32, "FLOAT", TSLT_SAMEDIFF_DTYPE_FLOAT, 1 << 13},
    {TSLT_FLOAT64, "DOUBLE", TSLT_SAMEDIFF_DTYPE_DOUBLE, 1 << 14},
    {TSLT_FLOAT16, "HALF", TSLT_SAMEDIFF_DTYPE_HALF, 1 << 12},
    {TSLT_BFLOAT16, "BFLOAT16", TSLT_SAMEDIFF_DTYPE_BFLOAT16, 1 << 11},
    {TSLT_INT8, "BYTE", TSLT_SAMEDIFF_DTYPE_INT8, 1 << 15},
    {TSLT_INT16, "SHORT", TSLT_SAMEDIFF_DTYPE_INT16, 1 << 16},
    {TSLT_INT32, "INT", TSLT_SAMEDIFF_DTYPE_INT32, 1 << 17},
    {TSLT_INT64, "LONG", TSLT_SAMEDIFF_DTYPE_INT64, 1 << 18},
    {TSLT_UINT8, "UBYTE", TSLT_SAMEDIFF_DTYPE_UINT8, 1 << 15 | FLAG_UNSIGNED},
    {TSLT_UINT16, "UINT16", TSLT_SAMEDIFF_DTYPE_UINT16, 1 << 16 | FLAG_UNSIGNED},
    {TSLT_UINT32, "UINT32", TSLT_SAMEDIFF_DTYPE_UINT32, 1 << 17 | FLAG_UNSIGNED},
    {TSLT_UINT64, "UINT64", TSLT_SAMEDIFF_DTYPE_UINT64, 1 << 18 | FLAG_UNSIGNED},
    {TSLT_BOOL, "BOOL", TSLT_SAMEDIFF_DTYPE_BOOL, 1 << 19},
    {TSLT_STRING, "UTF8", TSLT_SAMEDIFF_DTYPE_UTF8, 1 << 20},
};

#define RETURN_TYPE_WHERE(condition)                                                               \
    for (const tslt_nd4j_type *type = types; type < types + TSLT_COUNT(types); type++)             \
        if (condition)                                                                             \
            return type;                                                                           \
    return NULL

const tslt_nd4j_type *tslt_nd4j_type_of(tslt_dtype dtype) {
    RETURN_TYPE_WHERE(type->dtype == dtype);
}

const tslt_nd4j_type *tslt_nd4j_type_named(tslt_string name) {
    RETURN_TYPE_WHERE(tslt_string_is(name, type->name));
}

const tslt_nd4j_type *tslt_nd4j_type_coded(int64_t code) {
    RETURN_TYPE_WHERE(type->code == code);
}

const tslt_nd4j_type *tslt_nd4j_type_flagged(int64_t flags) {
    RETURN_TYPE_WHERE(type->flags == (flags & TYPE_FLAGS));
}

tslt_status tslt_shape_info_admit(uint64_t count, tslt_error *error) {
    if (count < 4 || count % 2)
        return tslt_fail_invalid(error, "bad_shape",
                                 "the shape info has %" PRIu64 " entries, which fits no rank",
                                 count);
    if (count > TSLT_ND4J_MAX_INFO)
        return tslt_fail_limit(error, "the shape info has %" PRIu64 " entries, for a rank over %d",
                               count, TSLT_MAX_RANK);
    return TSLT_OK;
}

bool tslt_shape_info_is_empty(const tslt_shape_info *info) {
    return tslt_shape_info_flags(info) & FLAG_EMPTY;
}

static tslt_status describe_row_major(const tslt_tensor *tensor, tslt_shape_info *out,
                                      tslt_error *error) {
    size_t rank = tensor->rank;
    uint64_t largest = tensor->count, stride = 1;
    for (size_t axis = rank; axis--;) {
        largest = tslt_max(largest, (uint64_t)tensor->shape[axis]);
        out->values[1 + axis] = tensor->shape[axis];
        out->values[1 + rank + axis] = tensor->count ? (int64_t)stride : 0;
        stride *= (uint64_t)tensor->shape[axis];
    }
    if (rank > 32 || largest > INT32_MAX)
        return tslt_fail_refused(error,
                                 "tensor %s has shape %s, and ND4J reads at most 32 axes and "
                                 "2^31 - 1 elements",
                                 tslt_quote(tensor->name).text,
                                 tslt_shape_text(tensor->shape, rank).text);
    out->count = 2 * rank + 4;
    out->values[0] = (int64_t)rank;
    out->values[out->count - 3] =
        tslt_nd4j_type_of(tensor->dtype)->flags | (tensor->count ? 0 : FLAG_EMPTY);
    out->values[out->count - 2] = 1;
    out->values[out->count - 1] = 'c';
    return TSLT_OK;
}

tslt_status tslt_nd4j_set_shape(tslt_tensor *tensor, tslt_dtype dtype, const tslt_shape_info *info,
                                tslt_error *error) {
    int64_t rank = info->values[0], order = info->values[info->count - 1];
    /* After 1.0.0-M2.1 a scalar takes as many entries as a vector. */
    if (rank != (int64_t)info->count / 2 - 2 && !(rank == 0 && info->count == 6))
        return tslt_fail_invalid(error, "bad_shape",
                                 "the shape info has %zu entries, which do not fit its rank of "
                                 "%" PRId64,
                                 info->count, rank);
    if (order != 'c' && order != 'f')
        return tslt_fail_invalid(
            error, "bad_shape", "the shape info ends in %" PRId64 ", and not in 'c' or 'f'", order);
    bool is_empty = tslt_shape_info_is_empty(info);
    if (is_empty && rank == 0)
        return tslt_tensor_set_shape(tensor, dtype, 1, (int64_t[]){0}, error);
    TSLT_TRY(tslt_tensor_set_shape(tensor, dtype, (size_t)rank, info->values + 1, error));
    if (tslt_shape_info_flags(info) & (FLAG_SPARSE | FLAG_COMPRESSED))
        return tslt_fail_unsupported(error, "ND4J's sparse and compressed arrays are not read");
    if (is_empty && tensor->count)
        return tslt_fail_invalid(error, "bad_shape", "the array is marked empty, but has shape %s",
                                 tslt_shape_text(tensor->shape, tensor->rank).text);
    return TSLT_OK;
}

/* An axis of one element may have any stride. */
bool tslt_nd4j_is_row_major(const tslt_tensor *tensor, const tslt_shape_info *info) {
    int64_t expected = 1;
    for (size_t axis = tensor->count ? tensor->rank : 0; axis--; expected *= tensor->shape[axis])
        if (tensor->shape[axis] > 1 && info->values[1 + tensor->rank + axis] != expected)
            return false;
    return true;
}

/* ND4J copies a view before saving it, so the strides must only reorder the axes: each is the
 * product of the sizes of those with smaller ones. */
static bool is_permuted(const tslt_tensor *tensor, const int64_t *strides) {
    for (size_t axis = 0; axis < tensor->rank; axis++) {
        int64_t expected = 1;
        for (size_t other = 0; other < tensor->rank; other++)
            if (strides[other] < strides[axis] || (strides[other] == strides[axis] && other < axis))
                expected *= tensor->shape[other];
        if (tensor->shape[axis] > 1 && strides[axis] != expected)
            return false;
    }
    return true;
}

static bool has_shape_of(const tslt_shape_info *info, const tslt_tensor *tensor) {
    return info->count == 2 * (size_t)tensor->rank + 4 &&
           memcmp(info->values + 1, tensor->shape, tensor->rank * sizeof(int64_t)) == 0;
}

tslt_status tslt_nd4j_arrange(tslt_arena *arena, const tslt_tensor *tensor,
                              const tslt_shape_info *replaced, tslt_shape_info *info,
                              tslt_blob *bytes, tslt_error *error) {
    TSLT_TRY(describe_row_major(tensor, info, error));
    *bytes = tensor->bytes;
    const int64_t *strides = replaced ? replaced->values + 1 + tensor->rank : NULL;
    if (!strides || !tensor->count || tensor->dtype == TSLT_STRING ||
        !has_shape_of(replaced, tensor) || !is_permuted(tensor, strides))
        return TSLT_OK;
    int64_t flags = tslt_shape_info_flags(info);
    *info = *replaced;
    info->values[info->count - 3] = flags;
    if (tslt_nd4j_is_row_major(tensor, info))
        return TSLT_OK;

    size_t widest_first[TSLT_MAX_RANK];
    for (size_t axis = 0; axis < tensor->rank; axis++) {
        size_t place = axis;
        for (; place && strides[widest_first[place - 1]] < strides[axis]; place--)
            widest_first[place] = widest_first[place - 1];
        widest_first[place] = axis;
    }
    tslt_tensor *stored;
    TSLT_TRY(tslt_tensor_transpose(tensor, widest_first, &stored, error));
    TSLT_TRY(tslt_tensor_keep(arena, stored, error));
    return tslt_tensor_bytes(stored, bytes, error);
}

tslt_status tslt_nd4j_set_numbers(tslt_tensor *tensor, const tslt_shape_info *info, tslt_blob blob,
                                  bool big_endian, tslt_error *error) {
    if (!tensor->count || blob.size != tslt_dtype_size(tensor->dtype, tensor->count))
        return tslt_tensor_set_bytes(tensor, blob, error);
    const int64_t *given = info->values + 1 + tensor->rank;
    if (!is_permuted(tensor, given))
        return tslt_fail_invalid(error, "bad_strides", "the strides %s do not fit the shape %s",
                                 tslt_shape_text(given, tensor->rank).text,
                                 tslt_shape_text(tensor->shape, tensor->rank).text);
    int64_t strides[TSLT_MAX_RANK], width = (int64_t)tslt_dtype_width(tensor->dtype);
    for (size_t axis = 0; axis < tensor->rank; axis++)
        strides[axis] = tensor->shape[axis] > 1 ? given[axis] * width : 0;
    tslt_strided stored = {.blob = blob, .big_endian = big_endian};
    stored.strides = tslt_nd4j_is_row_major(tensor, info) ? NULL : strides;
    return tslt_tensor_set_strided(tensor, &stored, error);
}
