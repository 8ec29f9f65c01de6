/* A dense tensor as a view of a storage. */
#include "base/bytes.h"
#include "base/limits.h"
#include "formats/torch/torch.h"
#include "tensor/cast/cast.h"
#include "tensor/strided.h"

typedef struct placed {
    const tslt_torch_storage *storage;
    uint64_t first;
    bool conjugated, negated;
    int64_t strides[]; /* in bytes */
} placed;

typedef struct flipped {
    tslt_producer producer;
    tslt_blob input;
    size_t width, part; /* of an element, and of each half of a complex one */
    bool is_integer;
    bool negates[2]; /* the real and the imaginary part */
} flipped;

static void negate_integer(uint8_t *element, size_t width) {
    uint64_t bits = 0;
    memcpy(&bits, element, width);
    bits = -bits;
    memcpy(element, &bits, width);
}

static tslt_status read_flipped(const tslt_producer *producer, uint64_t offset, size_t size,
                                void *out, tslt_error *error) {
    const flipped *self = (const flipped *)producer;
    TSLT_TRY(tslt_blob_read(&self->input, offset, size, out, error));
    for (size_t half = 0; half < self->width / self->part; half++)
        for (size_t at = half * self->part; self->negates[half] && at < size; at += self->width)
            if (self->is_integer)
                negate_integer((uint8_t *)out + at, self->width);
            else
                ((uint8_t *)out)[at + self->part - 1] ^= 0x80;
    return TSLT_OK;
}

static tslt_status flip_signs(tslt_tensor *tensor, const placed *view, tslt_error *error) {
    flipped *self = TSLT_NEW(tensor->arena, flipped);
    TSLT_NEED(self, error);
    size_t width = tslt_dtype_width(tensor->dtype);
    *self = (flipped){.producer = {.read = read_flipped,
                                   .size = tensor->bytes.size,
                                   .grain = (unsigned)width,
                                   .sequential = tslt_blob_is_sequential(&tensor->bytes)},
                      .input = tensor->bytes,
                      .width = width,
                      .part = tslt_dtype_width(tslt_dtype_part(tensor->dtype)),
                      .is_integer = tslt_dtype_is_integer(tensor->dtype),
                      .negates = {view->negated, view->negated != view->conjugated}};
    return tslt_tensor_set_bytes(tensor, tslt_blob_of_producer(&self->producer), error);
}

/* Strides count pairs of 4-bit elements, so these are arranged as bytes. */
static tslt_status set_pairs(tslt_tensor *tensor, const tslt_strided *stored, tslt_error *error) {
    int64_t shape[TSLT_MAX_RANK];
    tslt_copy(shape, tensor->shape, tensor->rank * sizeof *shape);
    shape[tensor->rank - 1] /= 2;
    tslt_tensor pairs = {.arena = tensor->arena};
    TSLT_TRY(tslt_tensor_set_shape(&pairs, TSLT_UINT8, tensor->rank, shape, error));
    TSLT_TRY(tslt_tensor_set_strided(&pairs, stored, error));
    return tslt_tensor_set_bytes(tensor, pairs.bytes, error);
}

static tslt_status load_view(tslt_tensor *tensor, tslt_error *error) {
    const placed *view = tensor->state;
    const tslt_tensor *content;
    TSLT_TRY(tslt_tensor_resolve(view->storage->content, &content, error));
    tslt_strided stored = {.blob = content->bytes,
                           .first = view->first,
                           .strides = view->strides,
                           .big_endian = view->storage->big_endian};
    tensor->check = content->check;
    if (tensor->dtype == TSLT_FLOAT4_E2M1FN)
        return set_pairs(tensor, &stored, error);
    TSLT_TRY(tslt_tensor_set_strided(tensor, &stored, error));
    return view->conjugated || view->negated ? flip_signs(tensor, view, error) : TSLT_OK;
}

tslt_status tslt_torch_set_shape(tslt_tensor *tensor, const tslt_torch_type *type, tslt_string name,
                                 size_t rank, const int64_t *shape, tslt_error *error) {
    if (!type || !type->dtype) {
        TSLT_TRY(tslt_tensor_set_shape(tensor, TSLT_UINT8, rank, shape, error));
        tensor->dtype = TSLT_DTYPE_UNKNOWN;
        return tslt_fail_unsupported(error, "the element type %s is not one of tenslate's",
                                     tslt_quote(type ? tslt_string_of(type->name) : name).text);
    }
    if (type->dtype != TSLT_FLOAT4_E2M1FN)
        return tslt_tensor_set_shape(tensor, type->dtype, rank, shape, error);
    int64_t doubled[TSLT_MAX_RANK] = {1};
    tslt_copy(doubled, shape, rank * sizeof *shape);
    rank = tslt_max(rank, 1);
    if (!tslt_multiply(doubled[rank - 1], 2, &doubled[rank - 1]))
        doubled[rank - 1] = INT64_MAX;
    return tslt_tensor_set_shape(tensor, type->dtype, rank, doubled, error);
}

tslt_status tslt_torch_count_view(tslt_file *file, uint64_t size, tslt_error *error) {
    tslt_torch_file *state = file->state;
    uint64_t total = state->viewed_bytes + size;
    if (total > TSLT_MAX_EXPANSION &&
        (total - TSLT_MAX_EXPANSION) / TSLT_MAX_REPEATS > state->stored_bytes)
        return tslt_fail_limit(error,
                               "with this one, the tensors repeat the %s of their storages more "
                               "than %d times, which is the limit",
                               tslt_size_text(state->stored_bytes).text, TSLT_MAX_REPEATS);
    state->viewed_bytes = total;
    return TSLT_OK;
}

/* Sets the byte strides. `*reach` is where the last element ends in what the view refers to. */
static bool find_reach(const tslt_torch_view *view, int64_t *strides, int64_t *reach) {
    int64_t width = view->stored.type->width, first, below;
    for (size_t axis = 0; axis < view->rank; axis++)
        if (view->strides[axis] < 0 ||
            !tslt_multiply(view->shape[axis] > 1 ? view->strides[axis] : 0, width, &strides[axis]))
            return false;
    return view->first >= 0 && tslt_multiply(view->first, width, &first) &&
           tslt_strides_reach(view->shape, strides, view->rank, (size_t)width, &below, reach) &&
           tslt_add(*reach, first, reach);
}

static tslt_status check_view(tslt_file *file, const tslt_tensor *tensor,
                              const tslt_torch_view *view, int64_t *strides, tslt_error *error) {
    uint64_t size = tslt_dtype_size(tensor->dtype, tensor->count), stored = view->stored.size;
    int64_t reach;
    if (!find_reach(view, strides, &reach) || (uint64_t)reach > stored)
        return tslt_fail_invalid(error, "size_mismatch",
                                 "%s%s from element %" PRId64 " with strides %s reaches outside "
                                 "its storage of %" PRIu64 " bytes",
                                 tslt_dtype_name(tensor->dtype),
                                 tslt_shape_text(view->shape, view->rank).text, view->first,
                                 tslt_shape_text(view->strides, view->rank).text, stored);
    if (size > stored + TSLT_MAX_EXPANSION)
        return tslt_fail_limit(error,
                               "the tensor expands a storage of %s to %s, and the limit is %s more",
                               tslt_size_text(stored).text, tslt_size_text(size).text,
                               tslt_size_text(TSLT_MAX_EXPANSION).text);
    if (view->negated && (tensor->dtype == TSLT_BOOL || (tslt_dtype_bits(tensor->dtype) <= 8 &&
                                                         !tslt_dtype_is_integer(tensor->dtype))))
        return tslt_fail_unsupported(error, "the tensor is a negated view, which %s cannot be",
                                     tslt_dtype_name(tensor->dtype));
    view->stored.storage->has_parts |=
        size != view->stored.storage->size || (uint64_t)reach != size;
    return tslt_torch_count_view(file, size, error);
}

tslt_status tslt_torch_set_view(tslt_file *file, tslt_tensor *tensor, const tslt_torch_view *view,
                                tslt_error *error) {
    const tslt_tensor *content = view->stored.storage->content;
    tensor->offset = content->offset;
    TSLT_TRY(tslt_torch_set_shape(tensor, view->stored.type, TSLT_LITERAL(""), view->rank,
                                  view->shape, error));
    if (content->fault)
        return tslt_fault_raise(content->fault, error);
    if (!tensor->count)
        return tslt_tensor_set_bytes(tensor, (tslt_blob){0}, error);
    placed *kept = tslt_arena_zeroed(file->arena, 1, sizeof *kept + tensor->rank * sizeof(int64_t));
    TSLT_NEED(kept, error);
    TSLT_TRY(check_view(file, tensor, view, kept->strides, error));
    kept->storage = view->stored.storage;
    kept->first = view->stored.first + (uint64_t)view->first * view->stored.type->width;
    kept->conjugated = view->conjugated && tslt_dtype_kind(tensor->dtype) == TSLT_KIND_COMPLEX;
    kept->negated = view->negated;
    tensor->load = load_view;
    tensor->state = kept;
    return TSLT_OK;
}
