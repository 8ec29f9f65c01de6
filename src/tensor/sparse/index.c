/* Arrays of integers of any type and stride. */
#include "tensor/sparse/kernels.h"

TSLT_INLINE void convert_as(const uint8_t *from, int64_t stride, size_t from_width, size_t count,
                            size_t to_width, uint8_t *restrict to) {
    for (size_t i = 0; i < count; i++)
        tslt_store_unsigned(to + i * to_width, to_width,
                            tslt_load_unsigned(from + (int64_t)i * stride, from_width));
}

TSLT_INLINE void convert_body(const uint8_t *from, int64_t stride, size_t from_width, size_t count,
                              size_t to_width, uint8_t *to) {
    /* Callers go through several arrays by turns, a block at a time. */
    for (size_t at = 0; stride == (int64_t)from_width && at < count * from_width; at += 64)
        __builtin_prefetch(from + count * from_width + at);
    if (from_width == 4 && stride == 4 && to_width == 8)
        convert_as(from, 4, 4, count, 8, to);
    else if (from_width == 8 && stride == 8 && to_width == 4)
        convert_as(from, 8, 8, count, 4, to);
    else
        convert_as(from, stride, from_width, count, to_width, to);
}

TSLT_VOID_KERNEL(convert,
                 (const uint8_t *from, int64_t stride, size_t from_width, size_t count,
                  size_t to_width, uint8_t *to),
                 (from, stride, from_width, count, to_width, to))

void tslt_index_copy(const tslt_index *index, uint64_t first, size_t count, size_t width,
                     void *out) {
    size_t from_width = tslt_dtype_width(index->dtype);
    if (!count)
        return;
    if (from_width == width && index->stride == (int64_t)width)
        memcpy(out, tslt_index_address(index, first), count * width);
    else
        convert(tslt_index_address(index, first), index->stride, from_width, count, width, out);
}

/* With this bit s, (x ^ s) - s extends the sign. */
static uint64_t sign_bit(tslt_dtype dtype) {
    bool is_signed = tslt_dtype_kind(dtype) == TSLT_KIND_SIGNED;
    return is_signed ? (uint64_t)1 << (tslt_dtype_bits(dtype) - 1) : 0;
}

void tslt_index_load(const tslt_index *index, uint64_t first, size_t count, uint64_t *out) {
    tslt_index_copy(index, first, count, sizeof *out, out);
    uint64_t sign = sign_bit(index->dtype);
    for (size_t i = 0; i < count; i++)
        out[i] = (out[i] ^ sign) - sign;
}

uint64_t tslt_index_at(const tslt_index *index, uint64_t at) {
    uint64_t sign = sign_bit(index->dtype);
    uint64_t value =
        tslt_load_unsigned(tslt_index_address(index, at), tslt_dtype_width(index->dtype));
    return (value ^ sign) - sign;
}

tslt_dtype tslt_index_dtype_of(const tslt_tensor *tensor, uint64_t nnz) {
    uint64_t largest = nnz;
    for (size_t axis = 0; axis < tensor->rank; axis++)
        largest = tslt_max(largest, (uint64_t)tensor->shape[axis]);
    return tslt_index_dtype_for(largest);
}

typedef struct interleaved {
    tslt_producer producer;
    const tslt_index *indices;
    size_t count;
    size_t width;
} interleaved;

/* Fills elements `first` to `end` of the [length, count] array that belong to one column. */
static void write_column(const interleaved *array, size_t column, uint64_t first, uint64_t end,
                         uint8_t *out) {
    size_t count = array->count, width = array->width;
    uint64_t end_row = (end + count - 1 - column) / count, block[TSLT_BLOCK];
    for (uint64_t row = (first + count - 1 - column) / count; row < end_row; row += TSLT_BLOCK) {
        size_t rows = tslt_min(TSLT_BLOCK, end_row - row);
        uint8_t *to = out + (row * count + column - first) * width;
        tslt_index_copy(&array->indices[column], row, rows, sizeof *block, block);
        for (size_t i = 0; i < rows; i++)
            tslt_store_unsigned(to + i * count * width, width, block[i]);
    }
}

static tslt_status read_interleaved(const tslt_producer *self, uint64_t offset, size_t size,
                                    void *out, tslt_error *error) {
    (void)error;
    const interleaved *array = (const interleaved *)self;
    uint64_t first = offset / array->width, count = size / array->width;
    if (array->count == 1)
        tslt_index_copy(array->indices, first, count, array->width, out);
    else
        for (size_t column = 0; column < array->count; column++)
            write_column(array, column, first, first + count, out);
    return TSLT_OK;
}

static bool is_interleaved(const tslt_index *indices, size_t count, size_t width) {
    for (size_t i = 0; i < count; i++)
        if (tslt_dtype_width(indices[i].dtype) != width ||
            indices[i].stride != (int64_t)(count * width) ||
            (uintptr_t)indices[i].data != (uintptr_t)indices[0].data + i * width)
            return false;
    return true;
}

tslt_status tslt_index_blob(tslt_arena *arena, const tslt_index *indices, size_t count,
                            tslt_dtype dtype, tslt_blob *out, tslt_error *error) {
    size_t width = tslt_dtype_width(dtype);
    uint64_t size = count ? indices[0].count * count * width : 0;
    if (!size || is_interleaved(indices, count, width)) {
        *out = tslt_blob_of_memory(size ? indices[0].data : NULL, size);
        return TSLT_OK;
    }
    interleaved *array = TSLT_NEW(arena, interleaved);
    const tslt_index *copies = tslt_arena_copy(arena, indices, count * sizeof *indices);
    TSLT_NEED(array && copies, error);
    *array = (interleaved){{read_interleaved, size, (unsigned)width}, copies, count, width};
    *out = tslt_blob_of_producer(&array->producer);
    return TSLT_OK;
}
