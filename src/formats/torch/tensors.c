/* What each of PyTorch's functions for rebuilding a tensor would make. */
#include "base/chunks.h"
#include "formats/torch/quantised.h"
#include "formats/torch/torch.h"
#include "tensor/sparse/sparse.h"

#define REBUILD "torch._utils._rebuild_"

typedef tslt_pickle_value value;

typedef struct call {
    tslt_file *file;
    tslt_torch_pickle *pickle;
    const value *arguments;
    tslt_error *error;
} call;

static const value *argument(const call *self, size_t index) {
    return tslt_pickle_item(self->arguments, index);
}

static tslt_status fail_arguments(tslt_error *error) {
    return tslt_fail_invalid(error, "bad_pickle",
                             "the tensor is not described as PyTorch describes one");
}

tslt_status tslt_torch_read_lengths(const value *list, int64_t *out, size_t *count,
                                    tslt_error *error) {
    if (tslt_string_is(tslt_pickle_callable(list), "torch.Size"))
        list = tslt_pickle_argument(list, 0);
    if (!tslt_pickle_is_sequence(list))
        return fail_arguments(error);
    *count = list->list.count;
    if (*count > TSLT_MAX_RANK)
        return tslt_fail_limit(error, "rank %zu is past the limit of %d", *count, TSLT_MAX_RANK);
    for (size_t i = 0; i < *count; i++) {
        if (list->list.items[i]->kind != TSLT_PICKLE_INTEGER)
            return fail_arguments(error);
        out[i] = list->list.items[i]->integer;
    }
    return TSLT_OK;
}

/* The first four arguments: storage, offset, shape and strides. A tensor whose storage has a
 * fault still gets its type and shape. */
static tslt_status read_view(const call *self, tslt_tensor *tensor, tslt_torch_view *view) {
    size_t stride_count;
    view->stored.type = NULL;
    view->conjugated = view->negated = false;
    TSLT_TRY(tslt_torch_read_lengths(argument(self, 2), view->shape, &view->rank, self->error));
    TSLT_TRY(tslt_torch_read_lengths(argument(self, 3), view->strides, &stride_count, self->error));
    if (stride_count != view->rank || !tslt_pickle_is(argument(self, 1), TSLT_PICKLE_INTEGER))
        return fail_arguments(self->error);
    view->first = argument(self, 1)->integer;
    tslt_status status = tslt_torch_find_storage(self->file, self->pickle, argument(self, 0),
                                                 &view->stored, self->error);
    if (status != TSLT_OK &&
        tslt_torch_set_shape(tensor, view->stored.type, TSLT_LITERAL(""), view->rank, view->shape,
                             NULL) == TSLT_ERROR_MEMORY)
        return tslt_fail_memory(self->error);
    return status;
}

static bool has_flag(const value *flags, const char *name) {
    const value *flag = tslt_pickle_find(flags, name);
    return tslt_pickle_is(flag, TSLT_PICKLE_BOOL) && flag->integer;
}

static tslt_status set_real_view(const call *self, tslt_tensor *tensor, tslt_torch_view *view,
                                 const value *flags) {
    view->conjugated = has_flag(flags, "conj");
    view->negated = has_flag(flags, "neg");
    TSLT_TRY(tslt_torch_set_view(self->file, tensor, view, self->error));
    return view->stored.type->is_quantised
               ? tslt_fail_unsupported(self->error, "these are quantised integers with no scale")
               : TSLT_OK;
}

static tslt_status describe_typed(const call *self, tslt_tensor *tensor) {
    tslt_torch_view view;
    TSLT_TRY(read_view(self, tensor, &view));
    return set_real_view(self, tensor, &view, argument(self, 6));
}

static tslt_status describe_untyped(const call *self, tslt_tensor *tensor) {
    tslt_torch_view view;
    TSLT_TRY(read_view(self, tensor, &view));
    tslt_string name = tslt_pickle_global(argument(self, 6));
    if (!(view.stored.type = tslt_torch_type_named(name)))
        return tslt_torch_set_shape(tensor, NULL, name, view.rank, view.shape, self->error);
    return set_real_view(self, tensor, &view, argument(self, 7));
}

/* A dense tensor that is a part of another, and is not listed. */
static tslt_status describe_part(const call *self, const value *record, const tslt_tensor **out) {
    tslt_string function = tslt_pickle_callable(record);
    if (!tslt_string_starts(function, REBUILD "tensor"))
        return fail_arguments(self->error);
    tslt_tensor *part = tslt_tensor_new(self->file->arena, self->file->name);
    TSLT_NEED(*out = part, self->error);
    return tslt_torch_describe(self->file, self->pickle, function, record->object->arguments, part,
                               self->error);
}

/* A number, a list of numbers or a tensor, as a tensor. */
static tslt_status describe_numbers(const call *self, const value *numbers,
                                    const tslt_tensor **out) {
    if (tslt_pickle_is(numbers, TSLT_PICKLE_OBJECT))
        return describe_part(self, numbers, out);
    if (!numbers || !tslt_torch_is_plain(numbers))
        return fail_arguments(self->error);
    TSLT_TRY(tslt_torch_plain_value(self->file->arena, numbers, out, self->error));
    return *out ? tslt_torch_count_view(self->file, (*out)->count * sizeof(double), self->error)
                : fail_arguments(self->error);
}

static bool is_affine(tslt_string scheme, bool is_per_channel) {
    return tslt_string_among(
        scheme, is_per_channel ? " torch.per_channel_affine torch.per_channel_affine_float_qparams "
                               : " torch.per_tensor_affine ");
}

static tslt_status describe_quantised(const call *self, tslt_tensor *tensor) {
    tslt_torch_view view;
    TSLT_TRY(read_view(self, tensor, &view));
    TSLT_TRY(tslt_tensor_set_shape(tensor, TSLT_FLOAT32, view.rank, view.shape, self->error));
    tslt_tensor *codes = tslt_tensor_new(self->file->arena, self->file->name);
    TSLT_NEED(codes, self->error);
    TSLT_TRY(tslt_torch_set_view(self->file, codes, &view, self->error));
    tensor->offset = codes->offset;
    const value *scheme = argument(self, 4), *axis = tslt_pickle_item(scheme, 3);
    if (!view.stored.type->is_quantised || (axis && axis->kind != TSLT_PICKLE_INTEGER))
        return fail_arguments(self->error);
    tslt_string name = tslt_pickle_global(tslt_pickle_item(scheme, 0));
    if (!is_affine(name, axis))
        return tslt_fail_unsupported(self->error,
                                     "the tensor is quantised by the scheme %s, which is not read",
                                     tslt_quote(name).text);
    tslt_torch_quantised parts = {
        .codes = codes, .is_per_channel = axis != NULL, .axis = axis ? axis->integer : 0};
    TSLT_TRY(describe_numbers(self, tslt_pickle_item(scheme, 1), &parts.scales));
    TSLT_TRY(describe_numbers(self, tslt_pickle_item(scheme, 2), &parts.zero_points));
    return tslt_torch_set_quantised(tensor, &parts, self->error);
}

typedef struct sparse_parts {
    const tslt_tensor *pointers, *indices, *values; /* COO has no pointers */
} sparse_parts;

static tslt_status hold_part(tslt_arena *arena, const tslt_tensor *part, const uint8_t **out,
                             tslt_error *error) {
    tslt_blob bytes;
    TSLT_TRY(tslt_tensor_bytes(part, &bytes, error));
    TSLT_TRY(tslt_tensor_check(part, error));
    return tslt_blob_hold(arena, &bytes, out, error);
}

static tslt_status load_sparse(tslt_tensor *tensor, tslt_error *error) {
    const sparse_parts *parts = tensor->state;
    const uint8_t *values, *indices, *pointers;
    uint64_t nnz = parts->values->count;
    tslt_index axes[TSLT_MAX_RANK], indptr = {0};
    TSLT_TRY(hold_part(tensor->arena, parts->values, &values, error));
    TSLT_TRY(hold_part(tensor->arena, parts->indices, &indices, error));
    tslt_dtype type = parts->indices->dtype;
    for (size_t i = 0; i < tslt_sparse_indices_count(tensor->layout, tensor->rank); i++)
        axes[i] =
            tslt_index_of(nnz ? indices + i * tslt_dtype_size(type, nnz) : indices, type, nnz);
    if (parts->pointers) {
        TSLT_TRY(hold_part(tensor->arena, parts->pointers, &pointers, error));
        indptr = tslt_index_of(pointers, parts->pointers->dtype, parts->pointers->count);
    }
    return tslt_tensor_set_sparse(tensor,
                                  &(tslt_sparse){.layout = tensor->layout,
                                                 .nnz = nnz,
                                                 .values = values,
                                                 .values_size = tslt_dtype_size(tensor->dtype, nnz),
                                                 .indices = axes,
                                                 .indptr = &indptr,
                                                 .duplicates = TSLT_DUPLICATES_SUM},
                                  error);
}

/* The layout, and then (indices, values, shape), or (pointers, indices, values, shape). */
static tslt_status describe_sparse(const call *self, tslt_tensor *tensor) {
    tslt_string layout = tslt_pickle_text(tslt_pickle_argument(argument(self, 0), 0));
    const value *data = argument(self, 1);
    bool is_coo = tslt_string_is(layout, "torch.sparse_coo");
    tensor->layout = is_coo ? TSLT_COO : tslt_string_ends(layout, "c") ? TSLT_CSC : TSLT_CSR;
    sparse_parts *parts = TSLT_NEW(self->file->arena, sparse_parts);
    TSLT_NEED(parts, self->error);
    size_t first = !is_coo, rank;
    int64_t shape[TSLT_MAX_RANK];
    TSLT_TRY(tslt_torch_read_lengths(tslt_pickle_item(data, first + 2), shape, &rank, self->error));
    /* A tensor whose values have a fault is still listed with its shape. */
    tslt_status status = describe_part(self, tslt_pickle_item(data, first + 1), &parts->values);
    if (parts->values && parts->values->dtype)
        TSLT_TRY(tslt_tensor_set_shape(tensor, parts->values->dtype, rank, shape, self->error));
    TSLT_TRY(status);
    TSLT_TRY(describe_part(self, tslt_pickle_item(data, first), &parts->indices));
    if (!is_coo)
        TSLT_TRY(describe_part(self, tslt_pickle_item(data, 0), &parts->pointers));
    tensor->offset = parts->values->offset;
    tensor->nnz = parts->values->rank ? parts->values->shape[0] : 0;
    if (parts->values->rank != 1 || !tslt_layout_suits(tensor->layout, rank))
        return tslt_fail_unsupported(
            self->error, "the tensor is %s with blocks, batches or dense axes, which are not read",
            tslt_quote(layout).text);
    if (!tslt_string_among(layout, " torch.sparse_coo torch.sparse_csr torch.sparse_csc "))
        return tslt_fail_unsupported(self->error, "the tensor has the layout %s, which is not read",
                                     tslt_quote(layout).text);
    uint64_t needed;
    if (!tslt_multiply(tslt_sparse_indices_count(tensor->layout, rank), tensor->nnz, &needed) ||
        parts->indices->count != needed)
        return tslt_fail_invalid(self->error, "sparse_count",
                                 "%" PRId64 " values have indices of the shape %s", tensor->nnz,
                                 tslt_shape_text(parts->indices->shape, parts->indices->rank).text);
    tensor->load = load_sparse;
    tensor->state = parts;
    return TSLT_OK;
}

/* The type and the shape are the arguments from `first` on. */
static tslt_status describe_without_values(const call *self, tslt_tensor *tensor, size_t first,
                                           const char *why) {
    tslt_string name = tslt_pickle_global(argument(self, first));
    int64_t shape[TSLT_MAX_RANK];
    size_t rank;
    TSLT_TRY(tslt_torch_read_lengths(argument(self, first + 1), shape, &rank, self->error));
    TSLT_TRY(
        tslt_torch_set_shape(tensor, tslt_torch_type_named(name), name, rank, shape, self->error));
    return tslt_fail(self->error, TSLT_ERROR_UNSUPPORTED, "no_values",
                     "the tensor has no values: %s", why);
}

tslt_status tslt_torch_describe(tslt_file *file, tslt_torch_pickle *pickle, tslt_string function,
                                const value *arguments, tslt_tensor *tensor, tslt_error *error) {
    call self = {.file = file, .pickle = pickle, .arguments = arguments, .error = error};
    if (tslt_string_is(function, REBUILD "tensor_v2") || tslt_string_is(function, REBUILD "tensor"))
        return describe_typed(&self, tensor);
    if (tslt_string_is(function, REBUILD "tensor_v3"))
        return describe_untyped(&self, tensor);
    if (tslt_string_is(function, REBUILD "qtensor"))
        return describe_quantised(&self, tensor);
    if (tslt_string_is(function, REBUILD "sparse_tensor") ||
        tslt_string_is(function, REBUILD "sparse_csr_tensor"))
        return describe_sparse(&self, tensor);
    if (tslt_string_is(function, REBUILD "meta_tensor_no_storage"))
        return describe_without_values(&self, tensor, 0, "it was saved from the meta device");
    if (tslt_string_is(function, REBUILD "wrapper_subclass"))
        return describe_without_values(&self, tensor, 1, "its class would compute them");
    return tslt_fail_unsupported(error,
                                 "the tensor is of the kind that %s makes, which is not read",
                                 tslt_quote(function).text);
}

tslt_status tslt_torch_describe_storage(tslt_file *file, tslt_torch_pickle *pickle,
                                        const value *storage, tslt_tensor *tensor,
                                        tslt_error *error) {
    tslt_torch_view view = {.rank = 1, .strides = {1}};
    TSLT_TRY(tslt_torch_find_storage(file, pickle, storage, &view.stored, error));
    view.shape[0] = (int64_t)(view.stored.size / view.stored.type->width);
    return set_real_view(&(call){.file = file, .error = error}, tensor, &view, NULL);
}
