/* Recognising a sparse array among an archive's members, and describing it. */
#include "base/chunks.h"
#include "base/text.h"
#include "formats/npz/sparse.h"
#include "tensor/string_values.h"

#define MAX_FORMAT_SIZE 32

const char *const tslt_npz_scheme_names[TSLT_NPZ_SCHEME_COUNT] = {"coo", "csr", "csc",
                                                                  "bsr", "dia", "gcxs"};
const char *const tslt_npz_part_names[TSLT_NPZ_PART_COUNT] = {
    "data",    "coords", "row",   "col",        "indices",         "indptr",
    "offsets", "format", "shape", "fill_value", "compressed_axes", "_is_array"};

/* TSLT_NPZ_SCHEME_COUNT if the members are just arrays. */
static tslt_status find_scheme(tslt_npz_sparse *found, tslt_error *error) {
    const tslt_tensor *const *parts = found->parts, *format = parts[TSLT_NPZ_FORMAT];
    found->scheme = TSLT_NPZ_SCHEME_COUNT;
    if (!parts[TSLT_NPZ_DATA] || !parts[TSLT_NPZ_SHAPE])
        return TSLT_OK;
    /* Older releases of pydata/sparse do not name the format. */
    if (!format && parts[TSLT_NPZ_FILL_VALUE])
        found->scheme = parts[TSLT_NPZ_COORDS]            ? TSLT_NPZ_COO
                        : parts[TSLT_NPZ_COMPRESSED_AXES] ? TSLT_NPZ_GCXS
                                                          : TSLT_NPZ_SCHEME_COUNT;
    if (!format || format->fault || format->dtype != TSLT_STRING || format->count != 1)
        return TSLT_OK;
    uint8_t bytes[MAX_FORMAT_SIZE];
    uint64_t size;
    TSLT_TRY(tslt_tensor_byte_size(format, &size, error));
    if (size > sizeof bytes)
        return TSLT_OK;
    TSLT_TRY(tslt_tensor_read(format, 0, size, bytes, error));
    tslt_string name = tslt_strings_next(&(const uint8_t *){bytes});
    for (tslt_npz_scheme scheme = 0; scheme < TSLT_NPZ_SCHEME_COUNT; scheme++)
        if (tslt_string_is(name, tslt_npz_scheme_names[scheme]))
            found->scheme = scheme;
    return TSLT_OK;
}

static tslt_status need(const tslt_npz_sparse *found, tslt_npz_part part, unsigned rank,
                        tslt_error *error) {
    const tslt_tensor *member = found->parts[part];
    if (!member)
        return tslt_fail_invalid(error, "missing_member", "a sparse %s array needs the member '%s'",
                                 tslt_npz_scheme_names[found->scheme], tslt_npz_part_names[part]);
    if (member->fault)
        return tslt_fail(error, member->fault->status, member->fault->code, "the member '%s': %s",
                         tslt_npz_part_names[part], member->fault->cause);
    /* NumPy gives an empty tuple the type float64. */
    bool suits = part == TSLT_NPZ_DATA || part == TSLT_NPZ_FILL_VALUE
                     ? member->dtype != TSLT_STRING
                     : tslt_dtype_is_integer(member->dtype) || !member->count;
    if (member->rank != rank || !suits)
        return tslt_fail_invalid(
            error, "sparse_shape", "the member '%s' of a sparse %s array cannot be %s%s",
            tslt_npz_part_names[part], tslt_npz_scheme_names[found->scheme],
            tslt_dtype_name(member->dtype), tslt_shape_text(member->shape, member->rank).text);
    return TSLT_OK;
}

/* A vector with at most one element for each axis. */
static tslt_status read_sizes(const tslt_npz_sparse *found, tslt_npz_part part, uint64_t *out,
                              size_t *count, tslt_error *error) {
    TSLT_TRY(need(found, part, 1, error));
    const tslt_tensor *member = found->parts[part];
    uint64_t bytes[TSLT_MAX_RANK];
    *count = member->count;
    if (*count > TSLT_MAX_RANK)
        return tslt_fail_limit(error, "rank %zu is past the limit of %d", *count, TSLT_MAX_RANK);
    TSLT_TRY(tslt_tensor_read(member, 0, tslt_dtype_size(member->dtype, *count), bytes, error));
    tslt_index index = tslt_index_of(bytes, member->dtype, *count);
    for (size_t i = 0; i < *count; i++)
        out[i] = tslt_index_at(&index, i);
    return TSLT_OK;
}

static tslt_status check_fill_value(const tslt_npz_sparse *found, tslt_error *error) {
    const tslt_tensor *fill = found->parts[TSLT_NPZ_FILL_VALUE];
    if (!fill)
        return TSLT_OK;
    uint8_t value[16];
    TSLT_TRY(need(found, TSLT_NPZ_FILL_VALUE, 0, error));
    TSLT_TRY(tslt_tensor_read(fill, 0, tslt_dtype_width(fill->dtype), value, error));
    if (tslt_any_nonzero(fill->dtype, value, 1))
        return tslt_fail_unsupported(error,
                                     "the fill value is not zero, which no sparse layout "
                                     "holds; --from npz:arrays reads the members as they are");
    return TSLT_OK;
}

static tslt_status describe_rows(tslt_tensor *tensor, tslt_npz_sparse *found, tslt_error *error) {
    size_t rank = tensor->rank;
    found->row_axes = rank == 2;
    found->axes[0] = found->scheme == TSLT_NPZ_CSC;
    if (found->scheme == TSLT_NPZ_GCXS && rank >= 2)
        TSLT_TRY(read_sizes(found, TSLT_NPZ_COMPRESSED_AXES, found->axes, &found->row_axes, error));
    size_t level = found->row_axes;
    for (size_t axis = 0; axis < rank && level < rank; axis++) {
        size_t i = 0;
        while (i < found->row_axes && found->axes[i] != axis)
            i++;
        if (i == found->row_axes)
            found->axes[level++] = axis;
    }
    if (found->row_axes > rank || !tslt_is_axis_order(found->axes, rank))
        return tslt_fail_invalid(error, "sparse_axis_order",
                                 "the compressed axes are not distinct axes of the shape");
    if (rank == 2 && found->row_axes == 1 && found->scheme != TSLT_NPZ_BSR)
        tensor->layout = found->axes[0] ? TSLT_CSC : TSLT_CSR;
    TSLT_TRY(need(found, TSLT_NPZ_INDICES, 1, error));
    return need(found, TSLT_NPZ_INDPTR, 1, error);
}

void tslt_npz_diagonal_span(const tslt_tensor *matrix, const tslt_tensor *data, int64_t offset,
                            int64_t *first, int64_t *end) {
    int64_t stored = (int64_t)tslt_min((uint64_t)matrix->shape[1], (uint64_t)data->shape[1]);
    if (!tslt_add(matrix->shape[0], offset, end) || *end > stored)
        *end = stored;
    *first = offset < 0 ? 0 : offset;
    *end = *end < *first ? *first : *end;
}

static tslt_status describe_diagonals(tslt_tensor *tensor, const tslt_npz_sparse *found,
                                      tslt_error *error) {
    TSLT_TRY(need(found, TSLT_NPZ_OFFSETS, 1, error));
    const tslt_tensor *data = found->parts[TSLT_NPZ_DATA], *member = found->parts[TSLT_NPZ_OFFSETS];
    if (member->shape[0] != data->shape[0])
        return tslt_fail_invalid(error, "sparse_count",
                                 "there are %" PRId64 " offsets for %" PRId64 " diagonals",
                                 member->shape[0], data->shape[0]);
    const uint8_t *bytes;
    TSLT_TRY(tslt_blob_hold(tensor->arena, &member->bytes, &bytes, error));
    tslt_index offsets = tslt_index_of(bytes, member->dtype, member->count);
    tensor->nnz = 0;
    for (uint64_t i = 0; i < offsets.count; i++) {
        int64_t first, end;
        tslt_npz_diagonal_span(tensor, data, (int64_t)tslt_index_at(&offsets, i), &first, &end);
        tensor->nnz += end - first;
    }
    return TSLT_OK;
}

static tslt_status describe_coordinates(const tslt_tensor *tensor, const tslt_npz_sparse *found,
                                        tslt_error *error) {
    const tslt_tensor *coords = found->parts[TSLT_NPZ_COORDS];
    if (!coords && tensor->rank == 2) {
        TSLT_TRY(need(found, TSLT_NPZ_ROW, 1, error));
        return need(found, TSLT_NPZ_COL, 1, error);
    }
    TSLT_TRY(need(found, TSLT_NPZ_COORDS, 2, error));
    if (coords && coords->shape[0] != tensor->rank)
        return tslt_fail_invalid(error, "sparse_shape",
                                 "there are coordinates for %" PRId64 " axes, and the shape has %u",
                                 coords->shape[0], tensor->rank);
    return TSLT_OK;
}

static tslt_status describe(tslt_tensor *tensor, tslt_npz_sparse *found, tslt_error *error) {
    tslt_npz_scheme scheme = found->scheme;
    uint64_t shape[TSLT_MAX_RANK];
    size_t rank;
    tensor->layout = TSLT_COO;
    TSLT_TRY(need(found, TSLT_NPZ_DATA,
                  scheme == TSLT_NPZ_BSR   ? 3
                  : scheme == TSLT_NPZ_DIA ? 2
                                           : 1,
                  error));
    const tslt_tensor *data = found->parts[TSLT_NPZ_DATA];
    tensor->nnz = (int64_t)data->count;
    TSLT_TRY(read_sizes(found, TSLT_NPZ_SHAPE, shape, &rank, error));
    TSLT_TRY(tslt_tensor_set_shape(tensor, data->dtype, rank, (const int64_t *)shape, error));
    TSLT_TRY(check_fill_value(found, error));
    if (scheme == TSLT_NPZ_COO)
        return describe_coordinates(tensor, found, error);
    if (rank != 2 && !(scheme == TSLT_NPZ_CSR && rank == 1) && !(scheme == TSLT_NPZ_GCXS && rank))
        return tslt_fail_invalid(error, "sparse_shape", "%s cannot have the shape %s",
                                 tslt_npz_scheme_names[scheme],
                                 tslt_shape_text(tensor->shape, rank).text);
    return scheme == TSLT_NPZ_DIA ? describe_diagonals(tensor, found, error)
                                  : describe_rows(tensor, found, error);
}

/* Lists anew the tensors that are not parts. */
static tslt_status unlist_parts(tslt_file *file, const tslt_npz_sparse *found, tslt_error *error) {
    size_t count = file->tensors.count;
    file->tensors.count = 0;
    file->tensor_names = (tslt_map){0};
    for (size_t i = 0; i < count; i++) {
        const tslt_tensor *member = file->tensors.items[i];
        size_t part = 0;
        while (part < TSLT_NPZ_PART_COUNT && found->parts[part] != member)
            part++;
        if (part == TSLT_NPZ_PART_COUNT)
            TSLT_TRY(tslt_file_add_named(file, member, error));
    }
    return TSLT_OK;
}

tslt_status tslt_npz_join_sparse(tslt_file *file, tslt_error *error) {
    tslt_npz_sparse *found = TSLT_NEW(file->arena, tslt_npz_sparse);
    TSLT_NEED(found, error);
    for (size_t part = 0; part < TSLT_NPZ_PART_COUNT; part++)
        found->parts[part] = tslt_file_tensor_at(
            file, tslt_map_get(&file->tensor_names, tslt_string_of(tslt_npz_part_names[part])));
    TSLT_TRY(find_scheme(found, error));
    if (found->scheme == TSLT_NPZ_SCHEME_COUNT)
        return TSLT_OK;
    ((tslt_npz_archive *)file->state)->sparse = found;
    TSLT_TRY(unlist_parts(file, found, error));
    tslt_tensor *tensor;
    TSLT_TRY(tslt_file_add_tensor(file, file->stem, file->stem, &tensor, error));
    tensor->load = tslt_npz_load_sparse;
    tensor->state = found;
    tensor->loads_own_arrays = true;
    for (size_t part = 0; part < TSLT_NPZ_ARRAY_COUNT; part++)
        tensor->loads_own_arrays &= !found->parts[part] || !found->parts[part]->bytes.data;
    tslt_error caught;
    return tslt_tensor_catch(tensor, describe(tensor, found, &caught), &caught, error);
}
