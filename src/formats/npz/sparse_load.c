/* From the members of a sparse array to COO, CSR or CSC. */
#include "base/chunks.h"
#include "base/text.h"
#include "formats/npz/sparse.h"
#include "tensor/sparse/cells.h"

/* The large members in memory. */
typedef tslt_index arrays[TSLT_NPZ_ARRAY_COUNT];

/* Deflated members are decoded side by side, and stored ones stay where they are. */
static tslt_status hold_arrays(tslt_arena *arena, const tslt_npz_sparse *found, arrays out,
                               tslt_error *error) {
    tslt_blob blobs[TSLT_NPZ_ARRAY_COUNT];
    void *copies[TSLT_NPZ_ARRAY_COUNT];
    size_t count = 0;
    for (size_t part = 0; part < TSLT_NPZ_ARRAY_COUNT; part++) {
        const tslt_tensor *member = found->parts[part];
        out[part] = tslt_index_of(NULL, TSLT_INT64, 0);
        if (!member || member->fault || !member->count || member->dtype == TSLT_STRING)
            continue;
        TSLT_TRY(tslt_tensor_check(member, error));
        out[part] = tslt_index_of(member->bytes.data, member->dtype, member->count);
        if (!member->bytes.data) {
            TSLT_TRY(tslt_sparse_allocate(arena, member->bytes.size, 1, &copies[count], error));
            out[part].data = copies[count];
            blobs[count++] = member->bytes;
        }
    }
    return tslt_blobs_copy(blobs, copies, count, error);
}

static tslt_status set_coo(tslt_tensor *tensor, const tslt_index *indices, const void *values,
                           uint64_t count, tslt_error *error) {
    tslt_sparse sparse = {TSLT_COO, count, values, tslt_dtype_size(tensor->dtype, count), indices};
    return tslt_tensor_set_sparse(tensor, &sparse, error);
}

static tslt_status load_coordinates(tslt_tensor *tensor, const tslt_npz_sparse *found,
                                    const arrays held, tslt_error *error) {
    tslt_index indices[TSLT_MAX_RANK] = {held[TSLT_NPZ_ROW], held[TSLT_NPZ_COL]};
    for (size_t axis = 0; found->parts[TSLT_NPZ_COORDS] && axis < tensor->rank; axis++) {
        indices[axis] = held[TSLT_NPZ_COORDS];
        indices[axis].count /= tensor->rank;
        if (indices[axis].count)
            indices[axis].data = tslt_index_address(&indices[axis], axis * indices[axis].count);
    }
    return set_coo(tensor, indices, held[TSLT_NPZ_DATA].data, held[TSLT_NPZ_DATA].count, error);
}

/* A checked CSR matrix of `count` entries, of which only the places matter. */
static tslt_status check_rows(tslt_arena *arena, const int64_t *shape, const arrays held,
                              uint64_t count, tslt_tensor **out, tslt_error *error) {
    tslt_tensor *matrix = *out = tslt_tensor_new(arena, NULL);
    TSLT_NEED(matrix, error);
    matrix->layout = TSLT_CSR;
    TSLT_TRY(tslt_tensor_set_shape(matrix, TSLT_UINT8, 2, shape, error));
    tslt_sparse sparse = {TSLT_CSR,
                          count,
                          held[TSLT_NPZ_DATA].data,
                          count,
                          &held[TSLT_NPZ_INDICES],
                          &held[TSLT_NPZ_INDPTR]};
    return tslt_tensor_set_sparse(matrix, &sparse, error);
}

static tslt_status load_folded(tslt_tensor *tensor, const tslt_npz_sparse *found, const arrays held,
                               tslt_error *error) {
    tslt_arena *arena = tensor->arena;
    int64_t folded[2] = {1, 1}, shape[TSLT_MAX_RANK];
    for (size_t level = 0; level < tensor->rank; level++) {
        int64_t *length = &folded[level >= found->row_axes];
        shape[level] = tensor->shape[found->axes[level]];
        if (!tslt_multiply(*length, shape[level], length))
            return tslt_fail_invalid(error, "bad_dims", "the shape is too large to compress");
    }
    uint64_t count = held[TSLT_NPZ_DATA].count;
    tslt_tensor *matrix;
    tslt_blob blob;
    const uint8_t *bytes;
    TSLT_TRY(check_rows(arena, folded, held, count, &matrix, error));
    TSLT_TRY(tslt_sparse_positions_blob(arena, matrix, &blob, error));
    TSLT_TRY(tslt_blob_hold(arena, &blob, &bytes, error));
    tslt_tensor reordered = {arena, .rank = tensor->rank, .shape = shape, .count = tensor->count};
    tslt_index positions = tslt_index_of(bytes, TSLT_INT64, count);
    tslt_index by_level[TSLT_MAX_RANK], by_axis[TSLT_MAX_RANK];
    TSLT_TRY(tslt_sparse_unravel(&reordered, &positions, by_level, error));
    for (size_t level = 0; level < tensor->rank; level++)
        by_axis[found->axes[level]] = by_level[level];
    return set_coo(tensor, by_axis, held[TSLT_NPZ_DATA].data, count, error);
}

/* Room for the coordinates of a matrix's entries, which add_place fills. */
static tslt_status reserve_places(tslt_tensor *tensor, uint64_t count, tslt_index indices[2],
                                  tslt_error *error) {
    tslt_dtype dtype = tslt_index_dtype_of(tensor, count);
    for (size_t axis = 0; axis < 2; axis++) {
        void *memory;
        TSLT_TRY(
            tslt_sparse_allocate(tensor->arena, count, tslt_dtype_width(dtype), &memory, error));
        indices[axis] = tslt_index_of(memory, dtype, 0);
    }
    return TSLT_OK;
}

static void add_place(tslt_index indices[2], uint64_t row, uint64_t column) {
    for (size_t axis = 0; axis < 2; axis++)
        tslt_store_unsigned((void *)tslt_index_address(&indices[axis], indices[axis].count++),
                            (size_t)indices[axis].stride, axis ? column : row);
}

static tslt_status load_blocks(tslt_tensor *tensor, const tslt_tensor *data, const arrays held,
                               tslt_error *error) {
    int64_t height = data->shape[1], width = data->shape[2];
    if (!height || !width || tensor->shape[0] % height || tensor->shape[1] % width)
        return tslt_fail_invalid(error, "sparse_shape", "blocks of %s do not tile the shape %s",
                                 tslt_shape_text(data->shape + 1, 2).text,
                                 tslt_shape_text(tensor->shape, 2).text);
    tslt_tensor *grid;
    tslt_index indices[2];
    TSLT_TRY(check_rows(tensor->arena,
                        (int64_t[]){tensor->shape[0] / height, tensor->shape[1] / width}, held,
                        (uint64_t)data->shape[0], &grid, error));
    TSLT_TRY(reserve_places(tensor, data->count, indices, error));
    for (uint64_t block = 0, row = 0; block < grid->sparse->nnz; block++) {
        while (tslt_index_at(&held[TSLT_NPZ_INDPTR], row + 1) <= block)
            row++;
        uint64_t column = tslt_index_at(&held[TSLT_NPZ_INDICES], block);
        for (int64_t i = 0; i < height; i++)
            for (int64_t k = 0; k < width; k++)
                add_place(indices, row * height + i, column * width + k);
    }
    return set_coo(tensor, indices, held[TSLT_NPZ_DATA].data, data->count, error);
}

/* Zeros are only the padding of a diagonal, and SciPy drops them too. */
static tslt_status load_diagonals(tslt_tensor *tensor, const tslt_tensor *data, const arrays held,
                                  tslt_error *error) {
    size_t width = tslt_dtype_width(data->dtype);
    uint64_t value_bits = tslt_cell_value_bits(data->dtype);
    tslt_index indices[2];
    void *values;
    TSLT_TRY(reserve_places(tensor, data->count, indices, error));
    TSLT_TRY(tslt_sparse_allocate(tensor->arena, data->count, width, &values, error));
    for (uint64_t i = 0; i < held[TSLT_NPZ_OFFSETS].count; i++) {
        int64_t offset = (int64_t)tslt_index_at(&held[TSLT_NPZ_OFFSETS], i), column, end;
        for (tslt_npz_diagonal_span(tensor, data, offset, &column, &end); column < end; column++) {
            const uint8_t *value =
                tslt_index_address(&held[TSLT_NPZ_DATA], i * data->shape[1] + column);
            if (tslt_cell_is_zero(value, width, value_bits))
                continue;
            memcpy((char *)values + indices->count * width, value, width);
            add_place(indices, (uint64_t)(column - offset), (uint64_t)column);
        }
    }
    return set_coo(tensor, indices, values, indices->count, error);
}

tslt_status tslt_npz_load_sparse(tslt_tensor *tensor, tslt_error *error) {
    const tslt_npz_sparse *found = tensor->state;
    const tslt_tensor *data = found->parts[TSLT_NPZ_DATA];
    arrays held;
    TSLT_TRY(hold_arrays(tensor->arena, found, held, error));
    const void *values = held[TSLT_NPZ_DATA].data;
    if (found->scheme == TSLT_NPZ_COO)
        return load_coordinates(tensor, found, held, error);
    if (found->scheme == TSLT_NPZ_BSR)
        return load_blocks(tensor, data, held, error);
    if (found->scheme == TSLT_NPZ_DIA)
        return load_diagonals(tensor, data, held, error);
    /* A vector of pydata/sparse has no indptr. */
    if (found->scheme == TSLT_NPZ_GCXS && tensor->rank == 1)
        return set_coo(tensor, &held[TSLT_NPZ_INDICES], values, data->count, error);
    if (tensor->layout == TSLT_COO)
        return load_folded(tensor, found, held, error);
    tslt_sparse sparse = {tensor->layout,          data->count,           values, data->bytes.size,
                          &held[TSLT_NPZ_INDICES], &held[TSLT_NPZ_INDPTR]};
    return tslt_tensor_set_sparse(tensor, &sparse, error);
}
