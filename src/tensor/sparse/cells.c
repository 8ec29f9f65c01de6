#include "tensor/sparse/cells.h"

#include "base/chunks.h"
#include "tenslate/core/values.h"
#include "tensor/packed.h"
#include "tensor/string_values.h"

uint64_t tslt_cell_value_bits(tslt_dtype dtype) {
    unsigned bits = tslt_dtype_bits(dtype);
    if (dtype == TSLT_COMPLEX64)
        return 0x7fffffff7fffffff;
    if (dtype == TSLT_COMPLEX128)
        return INT64_MAX;
    /* In the "fnuz" types the pattern of -0.0 is NaN. */
    if (tslt_dtype_kind(dtype) != TSLT_KIND_FLOAT || dtype == TSLT_FLOAT8_E4M3FNUZ ||
        dtype == TSLT_FLOAT8_E5M2FNUZ)
        return UINT64_MAX;
    return ((uint64_t)1 << (bits - 1)) - 1;
}

tslt_status tslt_values_check(tslt_dtype dtype, const void *values, uint64_t size, uint64_t count,
                              tslt_error *error) {
    if (size && !values)
        return tslt_fail_argument(error, "the values are missing");
    if (dtype == TSLT_STRING)
        return tslt_strings_check(values, size, count, error);
    uint64_t needed = tslt_dtype_size(dtype, count);
    if (size != needed || needed == UINT64_MAX)
        return tslt_fail_invalid(error, "size_mismatch",
                                 "%" PRIu64 " values of %s take %" PRIu64
                                 " bytes, and the data has %" PRIu64,
                                 count, tslt_dtype_name(dtype), needed, size);
    return TSLT_OK;
}

static tslt_status point_to_strings(tslt_arena *arena, uint64_t count, tslt_blob *blob,
                                    tslt_error *error) {
    const uint8_t *at, **cells;
    void *memory;
    TSLT_TRY(tslt_blob_hold(arena, blob, &at, error));
    TSLT_TRY(tslt_sparse_allocate(arena, count, sizeof *cells, &memory, error));
    cells = memory;
    for (uint64_t i = 0; i < count; i++) {
        const uint8_t *start = at;
        cells[i] = tslt_strings_next(&at).size ? start : NULL;
    }
    *blob = tslt_blob_of_memory(cells, count * sizeof *cells);
    return TSLT_OK;
}

tslt_status tslt_cells_of_values(tslt_arena *arena, tslt_dtype dtype, uint64_t count,
                                 tslt_blob *blob, tslt_error *error) {
    if (dtype == TSLT_STRING)
        return point_to_strings(arena, count, blob, error);
    if (tslt_dtype_width(dtype))
        return TSLT_OK;
    return tslt_blob_unpack(arena, tslt_dtype_bits(dtype), count, blob, error);
}

static tslt_status join_strings(tslt_arena *arena, const uint8_t *const *cells, tslt_sparse *sparse,
                                tslt_error *error) {
    tslt_buffer joined = {0};
    for (uint64_t i = 0; i < sparse->nnz; i++) {
        const uint8_t *at = cells[i];
        tslt_strings_append(&joined, at ? tslt_strings_next(&at) : (tslt_string){0});
    }
    tslt_string values = tslt_buffer_finish(&joined, arena);
    TSLT_NEED(values.data, error);
    sparse->values = values.data;
    sparse->values_size = values.size;
    return TSLT_OK;
}

tslt_status tslt_cells_to_values(tslt_arena *arena, tslt_dtype dtype, void *cells,
                                 tslt_sparse *sparse, tslt_error *error) {
    if (dtype == TSLT_STRING)
        return join_strings(arena, cells, sparse, error);
    void *values = cells;
    sparse->values_size = tslt_dtype_size(dtype, sparse->nnz);
    if (!tslt_dtype_width(dtype)) {
        TSLT_TRY(tslt_sparse_allocate(arena, sparse->values_size, 1, &values, error));
        tslt_bits_pack(cells, sparse->nnz, tslt_dtype_bits(dtype), values);
    }
    sparse->values = values;
    return TSLT_OK;
}

/* Only the whole sum must fit. */
static bool sum_integers(tslt_dtype dtype, uint8_t *cells, size_t count) {
    size_t width = tslt_cell_width(dtype);
    __int128 range = (__int128)1 << tslt_dtype_bits(dtype), sum = 0;
    __int128 sign = tslt_dtype_kind(dtype) == TSLT_KIND_SIGNED ? range / 2 : 0;
    for (size_t i = 0; i < count; i++)
        sum += (tslt_load_unsigned(cells + i * width, width) ^ sign) - sign;
    tslt_store_unsigned(cells, width, (uint64_t)(sum & (range - 1)));
    return sum >= -sign && sum < range - sign;
}

static bool sum_small_floats(tslt_dtype dtype, uint8_t *cells, size_t count) {
    for (size_t i = 1; i < count; i++) {
        double sum, next;
        tslt_to_doubles(dtype, cells, 1, &sum);
        tslt_to_doubles(dtype, cells + i * tslt_cell_width(dtype), 1, &next);
        sum += next;
        if (!tslt_from_doubles(dtype, &sum, 1, cells))
            return false;
    }
    return true;
}

bool tslt_cells_sum(tslt_dtype dtype, void *cells, size_t count) {
    uint8_t *bytes = cells;
    size_t parts = tslt_dtype_part_count(dtype);
    switch (tslt_dtype_part(dtype)) {
    case TSLT_FLOAT32:
        for (size_t i = parts; i < count * parts; i++) {
            uint8_t *sum = bytes + (i & (parts - 1)) * 4;
            tslt_store_f32(sum, tslt_load_f32(sum) + tslt_load_f32(bytes + i * 4));
        }
        return true;
    case TSLT_FLOAT64:
        for (size_t i = parts; i < count * parts; i++) {
            uint8_t *sum = bytes + (i & (parts - 1)) * 8;
            tslt_store_f64(sum, tslt_load_f64(sum) + tslt_load_f64(bytes + i * 8));
        }
        return true;
    case TSLT_BOOL:
        for (size_t i = 1; i < count; i++)
            bytes[0] = bytes[0] || bytes[i];
        return true;
    case TSLT_STRING:
        return false;
    default:
        return tslt_dtype_is_integer(dtype) ? sum_integers(dtype, bytes, count)
                                            : sum_small_floats(dtype, bytes, count);
    }
}
