/* Building tensors and finding their content. */
#include "tensor/tensor.h"

#include "base/text.h"
#include "tensor/sparse/sparse.h"

tslt_tensor *tslt_tensor_new(tslt_arena *arena, const char *file) {
    tslt_tensor *tensor = tslt_arena_allocate(arena, sizeof *tensor);
    if (tensor)
        *tensor = (tslt_tensor){arena, file, .offset = TSLT_NO_OFFSET, .nnz = -1};
    return tensor;
}

tslt_status tslt_tensor_new_owning(tslt_release_fn release, void *owner, tslt_tensor **out,
                                   tslt_error *error) {
    tslt_arena *arena = tslt_arena_new();
    if (!arena) {
        if (release)
            release(owner);
        return tslt_fail_memory(error);
    }
    /* A new arena has room for both. */
    *out = tslt_tensor_new(arena, NULL);
    tslt_arena_own(arena, release, owner);
    return TSLT_OK;
}

tslt_tensor *tslt_tensor_retain(const tslt_tensor *tensor) {
    tslt_arena_retain(tensor->arena);
    return (tslt_tensor *)tensor;
}

void tslt_tensor_release(tslt_tensor *tensor) {
    if (tensor)
        tslt_arena_release(tensor->arena);
}

/* Everything but `loaded` is copied, since another thread may be setting that. */
tslt_tensor *tslt_tensor_copy_in(tslt_arena *arena, const tslt_tensor *parent) {
    tslt_tensor *copy = tslt_tensor_new(arena, NULL);
    if (!copy)
        return NULL;
    memcpy(copy, parent, offsetof(tslt_tensor, loaded));
    memcpy(&copy->bytes, &parent->bytes, sizeof *copy - offsetof(tslt_tensor, bytes));
    copy->arena = arena;
    copy->loads_own_arrays = false;
    return copy;
}

static tslt_tensor *copy_to_new_arena(const tslt_tensor *tensor) {
    tslt_arena *arena = tslt_arena_new();
    /* A new arena has room for this. */
    return arena ? tslt_tensor_copy_in(arena, tensor) : NULL;
}

tslt_status tslt_tensor_derive(const tslt_tensor *parent, bool lazily, tslt_tensor **out,
                               tslt_error *error) {
    const tslt_tensor *model = parent;
    if (!lazily || parent->loaded)
        TSLT_TRY(tslt_tensor_resolve(parent, &model, error));
    tslt_tensor *tensor = copy_to_new_arena(model);
    TSLT_NEED(tensor, error);
    if (!tslt_arena_hold(tensor->arena, parent->arena)) {
        tslt_tensor_release(tensor);
        return tslt_fail_memory(error);
    }
    *out = tensor;
    return TSLT_OK;
}

tslt_status tslt_tensor_deliver(tslt_tensor *tensor, tslt_status status, tslt_tensor **out,
                                tslt_error *error) {
    *out = status == TSLT_OK ? tensor : NULL;
    if (status != TSLT_OK) {
        tslt_in_tensor(status, tensor, error);
        tslt_tensor_release(tensor);
    }
    return status;
}

tslt_status tslt_tensor_keep(tslt_arena *arena, tslt_tensor *tensor, tslt_error *error) {
    bool held = tslt_arena_hold(arena, tensor->arena);
    tslt_tensor_release(tensor);
    TSLT_NEED(held, error);
    return TSLT_OK;
}

tslt_status tslt_tensor_set_shape(tslt_tensor *tensor, tslt_dtype dtype, size_t rank,
                                  const int64_t *shape, tslt_error *error) {
    tensor->dtype = dtype;
    if (rank > TSLT_MAX_RANK)
        return tslt_fail_limit(error, "rank %zu is past the limit of %d", rank, TSLT_MAX_RANK);
    const int64_t *copy = shape && shape == tensor->shape
                              ? shape
                              : tslt_arena_copy(tensor->arena, shape, rank * sizeof *shape);
    TSLT_NEED(copy, error);
    tensor->shape = copy;
    tensor->rank = (unsigned)rank;
    tensor->count = 0;
    /* Axes of length 0 are left out, so that strides cannot overflow in an empty tensor either. */
    uint64_t product = 1;
    bool empty = false;
    for (size_t axis = 0; axis < rank; axis++) {
        if (copy[axis] < 0)
            return tslt_fail_invalid(error, "bad_dims", "the shape %s has a negative length",
                                     tslt_shape_text(copy, rank).text);
        empty |= copy[axis] == 0;
        if (copy[axis] && !tslt_multiply(product, copy[axis], &product))
            product = UINT64_MAX;
    }
    if (tslt_dtype_kind(dtype) == TSLT_KIND_UNKNOWN)
        return tslt_fail_invalid(error, "bad_dtype", "the element type is not known");
    if (tensor->layout == TSLT_DENSE &&
        (product > INT64_MAX / 8 || tslt_dtype_size(dtype, product) == UINT64_MAX))
        return tslt_fail_invalid(error, "bad_dims", "the shape %s is too large for any file",
                                 tslt_shape_text(copy, rank).text);
    tensor->count = empty ? 0 : product;
    return TSLT_OK;
}

typedef struct masked {
    tslt_producer producer;
    tslt_blob packed;
    uint8_t last_mask;
} masked;

static tslt_status read_masked(const tslt_producer *self, uint64_t offset, size_t size, void *out,
                               tslt_error *error) {
    const masked *bytes = (const masked *)self;
    TSLT_TRY(tslt_blob_read(&bytes->packed, offset, size, out, error));
    if (offset + size == self->size)
        ((uint8_t *)out)[size - 1] &= bytes->last_mask;
    return TSLT_OK;
}

tslt_status tslt_tensor_set_bytes(tslt_tensor *tensor, tslt_blob bytes, tslt_error *error) {
    uint64_t needed = tslt_dtype_size(tensor->dtype, tensor->count);
    if (tensor->dtype != TSLT_STRING && bytes.size != needed)
        return tslt_fail_invalid(
            error, "size_mismatch", "%s%s takes %" PRIu64 " bytes, and the data has %" PRIu64,
            tslt_dtype_name(tensor->dtype), tslt_shape_text(tensor->shape, tensor->rank).text,
            needed, bytes.size);
    unsigned last_bits = tensor->count % 8 * tslt_dtype_bits(tensor->dtype) % 8;
    if (last_bits) {
        masked *clean = TSLT_NEW(tensor->arena, masked);
        TSLT_NEED(clean, error);
        *clean = (masked){{read_masked, bytes.size, .sequential = tslt_blob_is_sequential(&bytes)},
                          bytes,
                          (uint8_t)((1u << last_bits) - 1)};
        bytes = tslt_blob_of_producer(&clean->producer);
    }
    tensor->bytes = bytes;
    tensor->stored = NULL;
    return TSLT_OK;
}

tslt_status tslt_fault_catch(tslt_arena *arena, tslt_fault *fault, tslt_status status,
                             const tslt_error *caught, tslt_error *error) {
    if (!tslt_is_content_fault(status))
        return tslt_pass(status, caught, error);
    *fault =
        (tslt_fault){status, tslt_arena_string(arena, tslt_string_of(caught->code)).data,
                     caught->offset, tslt_arena_string(arena, tslt_string_of(caught->cause)).data};
    TSLT_NEED(fault->code && fault->cause, error);
    return TSLT_OK;
}

tslt_status tslt_fault_raise(const tslt_fault *fault, tslt_error *error) {
    tslt_error_set(error, fault->status, fault->code, fault->offset, "%s", fault->cause);
    return fault->status;
}

tslt_status tslt_tensor_catch(tslt_tensor *tensor, tslt_status status, const tslt_error *caught,
                              tslt_error *error) {
    if (status == TSLT_OK)
        return TSLT_OK;
    tslt_fault *fault = TSLT_NEW(tensor->arena, tslt_fault);
    TSLT_NEED(fault, error);
    TSLT_TRY(tslt_fault_catch(tensor->arena, fault, status, caught, error));
    tensor->fault = fault;
    return TSLT_OK;
}

tslt_status tslt_tensor_set_unread(tslt_tensor *tensor, const tslt_error *why, tslt_blob stored,
                                   tslt_error *error) {
    tslt_fault *fault = TSLT_NEW(tensor->arena, tslt_fault);
    TSLT_NEED(fault, error);
    TSLT_TRY(tslt_fault_catch(tensor->arena, fault, why->status, why, error));
    TSLT_NEED(fault->stored = tslt_arena_copy(tensor->arena, &stored, sizeof stored), error);
    tensor->fault = fault;
    return TSLT_OK;
}

tslt_status tslt_in_tensor(tslt_status status, const tslt_tensor *tensor, tslt_error *error) {
    /* A failure to write, or of the machine, is none of the tensor's doing. */
    if (status == TSLT_OK || status == TSLT_ERROR_SYSTEM || status == TSLT_ERROR_CANCELLED)
        return status;
    tslt_string path = tensor->path.size ? tensor->path : tensor->name;
    if (error && !error->path[0] && !tslt_string_equal(path, tensor->name))
        tslt_escape(tensor->name, TSLT_ESCAPE_TERMINAL, error->name, sizeof error->name);
    tslt_error_locate(error, tensor->file, path,
                      tslt_is_content_fault(status) ? tensor->offset : TSLT_NO_OFFSET);
    return status;
}

/* Threads may race to load; the first to finish wins. No lock is held, so a fork is safe. */
tslt_status tslt_tensor_load_once(const tslt_tensor *tensor,
                                  tslt_status (*load)(tslt_tensor *, tslt_error *),
                                  const tslt_tensor **out, tslt_error *error) {
    if ((*out = tensor->loaded))
        return TSLT_OK;
    tslt_tensor *loaded = copy_to_new_arena(tensor);
    TSLT_NEED(loaded, error);
    loaded->load = NULL;
    TSLT_TRY(tslt_tensor_deliver(loaded, load(loaded, error), &loaded, error));
    TSLT_NEED(tslt_arena_adopt(tensor->arena, loaded->arena), error);
    /* From here a reference to either tensor is a reference to both. */
    loaded->arena = tensor->arena;
    if (atomic_compare_exchange_strong(&((tslt_tensor *)tensor)->loaded, out, loaded))
        *out = loaded;
    return TSLT_OK;
}

tslt_status tslt_tensor_resolve(const tslt_tensor *tensor, const tslt_tensor **out,
                                tslt_error *error) {
    *out = tensor;
    if (tensor->fault)
        return tslt_in_tensor(tslt_fault_raise(tensor->fault, error), tensor, error);
    return tensor->load ? tslt_tensor_load_once(tensor, tensor->load, out, error) : TSLT_OK;
}

tslt_status tslt_tensor_bytes(const tslt_tensor *tensor, tslt_blob *out, tslt_error *error) {
    TSLT_TRY(tslt_tensor_resolve(tensor, &tensor, error));
    *out = tensor->bytes;
    if (out->size != UINT64_MAX)
        return tslt_sparse_prepare_bytes(tensor, error);
    return tslt_in_tensor(tslt_fail_limit(error, "dense, %s%s would take over 8 EiB",
                                          tslt_dtype_name(tensor->dtype),
                                          tslt_shape_text(tensor->shape, tensor->rank).text),
                          tensor, error);
}
