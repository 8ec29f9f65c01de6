/* One sparse tensor as the members that scipy.sparse.save_npz writes, or as those of the array of
 * pydata/sparse that it replaces. */
#include "base/text.h"
#include "formats/npz/sparse.h"
#include "tensor/element.h"
#include "tensor/string_values.h"

typedef struct members {
    tslt_arena *arena;
    const tslt_npz_sparse *old; /* the input's array; zeroed if there is none to follow */
    bool is_pydata;
    tslt_npz_member list[TSLT_NPZ_PART_COUNT];
    size_t count;
} members;

static tslt_status add(members *all, tslt_npz_part part, tslt_dtype dtype, size_t rank,
                       const int64_t *shape, tslt_blob bytes, tslt_error *error) {
    tslt_tensor *member = tslt_tensor_new(all->arena, NULL);
    TSLT_NEED(member, error);
    member->name = tslt_string_of(tslt_npz_part_names[part]);
    all->list[all->count++] =
        (tslt_npz_member){.tensor = member, .replaced = all->old->parts[part]};
    TSLT_TRY(tslt_tensor_set_shape(member, dtype, rank, shape, error));
    return tslt_tensor_set_bytes(member, bytes, error);
}

static tslt_status add_index(members *all, tslt_npz_part part, const tslt_index *index,
                             tslt_dtype dtype, tslt_error *error) {
    tslt_blob bytes;
    TSLT_TRY(tslt_index_blob(all->arena, index, 1, dtype, &bytes, error));
    return add(all, part, dtype, 1, &(int64_t){(int64_t)index->count}, bytes, error);
}

static tslt_status add_indices(members *all, const tslt_tensor *tensor, tslt_dtype dtype,
                               tslt_error *error) {
    const tslt_sparse *sparse = tensor->sparse;
    if (sparse->layout != TSLT_COO) {
        TSLT_TRY(add_index(all, TSLT_NPZ_INDICES, sparse->indices, dtype, error));
        return add_index(all, TSLT_NPZ_INDPTR, sparse->indptr, dtype, error);
    }
    if (tensor->rank == 2 && !all->is_pydata) {
        TSLT_TRY(add_index(all, TSLT_NPZ_ROW, &sparse->indices[0], dtype, error));
        return add_index(all, TSLT_NPZ_COL, &sparse->indices[1], dtype, error);
    }
    tslt_blob axes[TSLT_MAX_RANK], joined;
    for (size_t axis = 0; axis < tensor->rank; axis++)
        TSLT_TRY(tslt_index_blob(all->arena, &sparse->indices[axis], 1, dtype, &axes[axis], error));
    TSLT_TRY(tslt_blob_join(all->arena, axes, tensor->rank, &joined, error));
    return add(all, TSLT_NPZ_COORDS, dtype, 2, (int64_t[]){tensor->rank, tensor->nnz}, joined,
               error);
}

static tslt_status add_scheme(members *all, tslt_npz_scheme scheme, tslt_error *error) {
    tslt_buffer text = {0};
    tslt_strings_append(&text, tslt_string_of(tslt_npz_scheme_names[scheme]));
    tslt_string bytes = tslt_buffer_finish(&text, all->arena);
    TSLT_NEED(bytes.data, error);
    return add(all, TSLT_NPZ_FORMAT, TSLT_STRING, 0, NULL,
               tslt_blob_of_memory(bytes.data, bytes.size), error);
}

/* The members that tell a reader which class to make. */
static tslt_status add_marks(members *all, const tslt_tensor *tensor, tslt_error *error) {
    static const int64_t zero[2], one = 1;
    const tslt_tensor *const *old = all->old->parts;
    if (!all->is_pydata) {
        bool was_matrix =
            old[TSLT_NPZ_DATA] && !old[TSLT_NPZ_IS_ARRAY] && !old[TSLT_NPZ_FILL_VALUE];
        return was_matrix && tensor->rank == 2 ? TSLT_OK
                                               : add(all, TSLT_NPZ_IS_ARRAY, TSLT_BOOL, 0, NULL,
                                                     tslt_blob_of_memory(&one, 1), error);
    }
    if (tensor->layout != TSLT_COO)
        TSLT_TRY(add(all, TSLT_NPZ_COMPRESSED_AXES, TSLT_INT64, 1, &one,
                     tslt_blob_of_memory(tensor->layout == TSLT_CSC ? &one : zero, sizeof one),
                     error));
    return add(all, TSLT_NPZ_FILL_VALUE, tensor->dtype, 0, NULL,
               tslt_blob_of_memory(zero, tslt_dtype_width(tensor->dtype)), error);
}

static tslt_npz_scheme scheme_for(const members *all, tslt_layout layout) {
    return layout == TSLT_COO   ? TSLT_NPZ_COO
           : all->is_pydata     ? TSLT_NPZ_GCXS
           : layout == TSLT_CSR ? TSLT_NPZ_CSR
                                : TSLT_NPZ_CSC;
}

static tslt_status check_form_stays(const members *all, const tslt_contents *contents,
                                    const tslt_options *options, tslt_error *error) {
    const tslt_tensor *tensor = contents->tensors[0];
    const tslt_tensor *old = contents->input->tensors.items[contents->provenance->index];
    if (!tslt_string_equal(tensor->name, old->name))
        return tslt_fail_refused(error,
                                 "npz stores no name for a sparse array: rename the file instead");
    if (all->old->parts[TSLT_NPZ_DATA] && !options->has_layout &&
        scheme_for(all, tensor->layout) != all->old->scheme)
        return tslt_fail_refused(error,
                                 "tenslate does not write this kind of %s array, so it would "
                                 "become coo; convert with --layout if you want that",
                                 tslt_npz_scheme_names[all->old->scheme]);
    return TSLT_OK;
}

static bool has_wide_indices(const tslt_npz_sparse *array) {
    for (tslt_npz_part part = TSLT_NPZ_COORDS; part <= TSLT_NPZ_INDPTR; part++)
        if (array->parts[part] && array->parts[part]->dtype == TSLT_INT64)
            return true;
    return false;
}

tslt_status tslt_npz_write_sparse(const tslt_contents *contents, const tslt_options *options,
                                  tslt_output *output, tslt_error *error) {
    static const tslt_npz_sparse none;
    const tslt_tensor *tensor = contents->tensors[0];
    const tslt_npz_archive *input = contents->input ? contents->input->state : NULL;
    members all = {.arena = output->arena, .old = input && input->sparse ? input->sparse : &none};
    all.is_pydata = contents->keeps_form && all.old->parts[TSLT_NPZ_FILL_VALUE];
    if (!tensor->rank && !all.is_pydata)
        return tslt_fail_refused(error,
                                 "SciPy cannot load the sparse scalar %s; --layout dense would "
                                 "convert it",
                                 tslt_quote(tensor->name).text);
    if (input && contents->keeps_form)
        TSLT_TRY(check_form_stays(&all, contents, options, error));
    /* pydata/sparse takes the entries for sorted and distinct. */
    if (all.is_pydata || tensor->sparse->duplicates != TSLT_DUPLICATES_SUM)
        TSLT_TRY(tslt_tensor_merged(output->arena, tensor, &tensor, error));
    TSLT_TRY(tslt_tensor_check_sums(tensor, error));
    const tslt_sparse *sparse = tensor->sparse;
    TSLT_TRY(add_indices(&all, tensor,
                         contents->keeps_form && has_wide_indices(all.old)
                             ? TSLT_INT64
                             : tslt_index_dtype_of(tensor, sparse->nnz),
                         error));
    TSLT_TRY(add_scheme(&all, scheme_for(&all, sparse->layout), error));
    TSLT_TRY(add(&all, TSLT_NPZ_SHAPE, TSLT_INT64, 1, &(int64_t){tensor->rank},
                 tslt_blob_of_memory(tensor->shape, tensor->rank * sizeof(int64_t)), error));
    TSLT_TRY(add(&all, TSLT_NPZ_DATA, tensor->dtype, 1, &tensor->nnz,
                 tslt_blob_of_memory(sparse->values, sparse->values_size), error));
    TSLT_TRY(add_marks(&all, tensor, error));
    return tslt_npz_write_members(contents, all.list, all.count, output, error);
}
