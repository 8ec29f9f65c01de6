/* One sparse tensor as the members that scipy.sparse.save_npz writes. */
#include "base/text.h"
#include "formats/npz/npz.h"
#include "tensor/sparse/sparse.h"

typedef struct members {
    tslt_arena *arena;
    const tslt_tensor *list[6];
    size_t count;
} members;

static tslt_status add(members *all, const char *name, tslt_dtype dtype, size_t rank,
                       const int64_t *shape, tslt_blob bytes, tslt_error *error) {
    tslt_tensor *member = tslt_tensor_new(all->arena, NULL);
    TSLT_NEED(member, error);
    member->name = tslt_string_of(name);
    all->list[all->count++] = member;
    TSLT_TRY(tslt_tensor_set_shape(member, dtype, rank, shape, error));
    return tslt_tensor_set_bytes(member, bytes, error);
}

static tslt_status add_index(members *all, const char *name, const tslt_index *index,
                             tslt_dtype dtype, tslt_error *error) {
    tslt_blob bytes;
    TSLT_TRY(tslt_index_blob(all->arena, index, 1, dtype, &bytes, error));
    return add(all, name, dtype, 1, &(int64_t){(int64_t)index->count}, bytes, error);
}

static tslt_status add_indices(members *all, const tslt_tensor *tensor, tslt_error *error) {
    const tslt_sparse *sparse = tensor->sparse;
    tslt_dtype dtype = tslt_index_dtype_of(tensor, sparse->nnz);
    if (tensor->rank == 2) {
        bool coo = sparse->layout == TSLT_COO;
        TSLT_TRY(add_index(all, coo ? "row" : "indices", sparse->indices, dtype, error));
        return add_index(all, coo ? "col" : "indptr", coo ? &sparse->indices[1] : sparse->indptr,
                         dtype, error);
    }
    tslt_blob axes[TSLT_MAX_RANK], joined;
    for (size_t axis = 0; axis < tensor->rank; axis++)
        TSLT_TRY(tslt_index_blob(all->arena, &sparse->indices[axis], 1, dtype, &axes[axis], error));
    TSLT_TRY(tslt_blob_join(all->arena, axes, tensor->rank, &joined, error));
    return add(all, "coords", dtype, 2, (int64_t[]){tensor->rank, tensor->nnz}, joined, error);
}

tslt_status tslt_npz_write_sparse(const tslt_tensor *tensor, tslt_output *output,
                                  tslt_error *error) {
    static const char formats[][12] = {[TSLT_COO] = "\3\0\0\0\0\0\0\0coo",
                                       [TSLT_CSR] = "\3\0\0\0\0\0\0\0csr",
                                       [TSLT_CSC] = "\3\0\0\0\0\0\0\0csc"};
    if (!tensor->rank)
        return tslt_fail_refused(error,
                                 "SciPy cannot load the sparse scalar %s; --layout dense would "
                                 "convert it",
                                 tslt_quote(tensor->name).text);
    if (tensor->sparse->duplicates != TSLT_DUPLICATES_SUM)
        TSLT_TRY(tslt_tensor_make_canonical(output->arena, &tensor, error));
    TSLT_TRY(tslt_tensor_check_sums(tensor, error));
    const tslt_sparse *sparse = tensor->sparse;
    members all = {output->arena};
    TSLT_TRY(add_indices(&all, tensor, error));
    TSLT_TRY(add(&all, "format", TSLT_STRING, 0, NULL,
                 tslt_blob_of_memory(formats[sparse->layout], sizeof *formats - 1), error));
    TSLT_TRY(add(&all, "shape", TSLT_INT64, 1, &(int64_t){tensor->rank},
                 tslt_blob_of_memory(tensor->shape, tensor->rank * sizeof(int64_t)), error));
    TSLT_TRY(add(&all, "data", tensor->dtype, 1, &tensor->nnz,
                 tslt_blob_of_memory(sparse->values, sparse->values_size), error));
    TSLT_TRY(add(&all, "_is_array", TSLT_BOOL, 0, NULL, tslt_blob_of_memory("\1", 1), error));
    return tslt_npz_write_arrays(all.list, all.count, output, error);
}
