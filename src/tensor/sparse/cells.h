/* Values as cells of 1, 2, 4, 8 or 16 bytes, which the kernels move without knowing their type. A
 * type under 8 bits has a byte. A string has a pointer to its length, or NULL if it is empty. */
#ifndef TSLT_TENSOR_SPARSE_CELLS_H
#define TSLT_TENSOR_SPARSE_CELLS_H

#include "tensor/sparse/kernels.h"

static inline size_t tslt_cell_width(tslt_dtype dtype) {
    return dtype == TSLT_STRING ? sizeof(void *) : tslt_max(tslt_dtype_width(dtype), 1);
}

static inline bool tslt_dtype_has_zero(tslt_dtype dtype) {
    return dtype != TSLT_FLOAT8_E8M0FNU;
}

/* A cell is zero if none of these bits is set in it, or in either half of a wide one. */
uint64_t tslt_cell_value_bits(tslt_dtype dtype);

TSLT_INLINE bool tslt_cell_is_zero(const uint8_t *cell, size_t width, uint64_t value_bits) {
    uint64_t upper_half = width == 16 ? tslt_load_u64(cell + 8) : 0;
    return !((tslt_load_unsigned(cell, tslt_min(width, 8)) | upper_half) & value_bits);
}

/* Checks that `size` bytes are the canonical bytes of `count` values. */
tslt_status tslt_values_check(tslt_dtype dtype, const void *values, uint64_t size, uint64_t count,
                              tslt_error *error);

/* Replaces a blob of canonical bytes with one of cells. */
tslt_status tslt_cells_of_values(tslt_arena *arena, tslt_dtype dtype, uint64_t count,
                                 tslt_blob *blob, tslt_error *error);

/* Sets the values of `sparse` from its `nnz` cells, which it may borrow. */
tslt_status tslt_cells_to_values(tslt_arena *arena, tslt_dtype dtype, void *cells,
                                 tslt_sparse *sparse, tslt_error *error);

/* Adds cells in order, into the first. False if the type cannot hold the sum. */
bool tslt_cells_sum(tslt_dtype dtype, void *cells, size_t count);

/* One element of a type under 8 bits. Setting needs its bits to be clear. */
static inline uint8_t tslt_packed_get(const uint8_t *packed, unsigned bits, uint64_t at) {
    uint64_t byte = at * bits / 8;
    unsigned shift = at * bits % 8, next = shift + bits > 8 ? packed[byte + 1] : 0;
    return (uint8_t)((packed[byte] | next << 8) >> shift & ((1u << bits) - 1));
}

static inline void tslt_packed_set(uint8_t *packed, unsigned bits, uint64_t at, uint8_t value) {
    uint64_t byte = at * bits / 8;
    unsigned shift = at * bits % 8;
    packed[byte] |= (uint8_t)(value << shift);
    if (shift + bits > 8)
        packed[byte + 1] |= (uint8_t)(value >> (8 - shift));
}

#endif
