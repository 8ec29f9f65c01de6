/* A cast as a lazy tensor. */
#include "base/chunks.h"
#include "base/context.h"
#include "base/float_mode.h"
#include "tenslate/core/values.h"
#include "tensor/cast/cast.h"
#include "tensor/element.h"
#include "tensor/encodings/encoding.h"
#include "tensor/sparse/sparse.h"

/* Produced input is taken in pieces that stay in the second-level cache. */
#define PIECE ((size_t)96 << 10)

/* A job may hold one for each of millions of tensors, so it repeats nothing of `parent`. */
typedef struct cast {
    tslt_producer producer;
    tslt_check check;
    const tslt_tensor *parent;
    tslt_dtype to;
    bool saturate;
    atomic_bool kept_nonzero; /* some read has given a value that is not zero */
} cast;

static tslt_status refuse_element(const cast *self, const uint8_t *piece, uint64_t first,
                                  size_t index, tslt_error *error) {
    int64_t place[TSLT_MAX_RANK];
    tslt_stored_place(self->parent, first + index, place);
    /* What comes before it in its group of eight fits, so this shows whether clamping would do. */
    char clamped[8 * 16];
    size_t lead = index % 8;
    bool can_clamp = tslt_cast_elements(self->parent->dtype,
                                        piece + tslt_dtype_size(self->parent->dtype, index - lead),
                                        self->to, clamped, lead + 1, true) > lead;
    return tslt_in_tensor(
        tslt_fail_refused(
            error,
            "element %s of %s is %s, which %s cannot hold; use %s--keep to leave "
            "this tensor as it is",
            tslt_shape_text(place, self->parent->rank).text, tslt_quote(self->parent->name).text,
            tslt_element_text(self->parent->dtype, piece, index).text, tslt_dtype_name(self->to),
            can_clamp ? "--saturate to clamp such values, or " : ""),
        self->parent, error);
}

/* Leaves the input in the window. `first` starts on a byte. */
static tslt_status convert(cast *self, tslt_window *window, uint64_t first, size_t count, void *out,
                           tslt_error *error) {
    tslt_blob source = tslt_stored_values(self->parent);
    TSLT_TRY(tslt_window_move(window, &source, tslt_dtype_size(self->parent->dtype, first),
                              tslt_dtype_size(self->parent->dtype, count), error));
    size_t done =
        tslt_cast_elements(self->parent->dtype, window->data, self->to, out, count, self->saturate);
    if (done < count)
        return refuse_element(self, window->data, first, done, error);
    if (!self->kept_nonzero && tslt_any_nonzero(self->to, out, count))
        self->kept_nonzero = true;
    return TSLT_OK;
}

static size_t elements_in_piece(const cast *self) {
    tslt_blob values = tslt_stored_values(self->parent);
    size_t size = tslt_blob_is_safe_in_place(&values) ? 2 * TSLT_CHUNK
                  : !values.producer                  ? 4 * PIECE
                  : values.producer->chunk            ? values.producer->chunk
                                                      : PIECE;
    return tslt_max(size / tslt_dtype_bits(self->parent->dtype), 1) * 8;
}

static tslt_status read_cast(const tslt_producer *producer, uint64_t offset, size_t size, void *out,
                             tslt_error *error) {
    cast *self = (cast *)producer;
    unsigned bits = tslt_dtype_bits(self->to);
    uint64_t start = offset / producer->grain * (producer->grain * 8 / bits);
    uint64_t end = tslt_min(start + size * 8 / bits, tslt_stored_count(self->parent));
    size_t step = elements_in_piece(self);
    tslt_window window = {0};
    tslt_status status = TSLT_OK;
    for (uint64_t at = start; at < end && status == TSLT_OK; at += step)
        status = convert(self, &window, at, tslt_min(step, end - at),
                         (char *)out + tslt_dtype_size(self->to, at - start), error);
    tslt_window_close(&window);
    return status;
}

/* Reads until a value survives, which in nearly every tensor is at once. */
static tslt_status find_survivor(cast *self, tslt_window *window, tslt_error *error) {
    char out[TSLT_BLOCK * 32];
    size_t step = sizeof out / tslt_dtype_bits(self->to) * 8;
    bool had_nonzero = false;
    uint64_t total = tslt_stored_count(self->parent);
    for (uint64_t at = 0; at < total && !self->kept_nonzero; at += step) {
        size_t count = tslt_min(step, total - at);
        TSLT_TRY(tslt_progress(at, total, error));
        TSLT_TRY(convert(self, window, at, count, out, error));
        had_nonzero = had_nonzero || tslt_any_nonzero(self->parent->dtype, window->data, count);
    }
    if (self->kept_nonzero || !had_nonzero)
        return TSLT_OK;
    return tslt_fail_refused(error,
                             "every value of %s would become zero in %s; use --keep to leave this "
                             "tensor as it is",
                             tslt_quote(self->parent->name).text, tslt_dtype_name(self->to));
}

static tslt_status check_cast(const tslt_check *check, tslt_error *error) {
    cast *self = (cast *)((const char *)check - offsetof(cast, check));
    TSLT_TRY(tslt_tensor_check(self->parent, error));
    tslt_window window = {0};
    tslt_status status = find_survivor(self, &window, error);
    tslt_window_close(&window);
    return status;
}

/* The least run of output bytes that is whole bytes of the input too. */
static unsigned grain_of(tslt_dtype from, tslt_dtype to) {
    unsigned from_bits = tslt_dtype_bits(from), to_bits = tslt_dtype_bits(to);
    return (from_bits < 8 || to_bits < 8 ? 4 : 1) * to_bits / 8;
}

/* Casts the values that `parent` stores. */
static cast *cast_new(tslt_arena *arena, const tslt_tensor *parent, tslt_dtype to, bool saturate) {
    cast *self = TSLT_NEW(arena, cast);
    if (!self)
        return NULL;
    tslt_blob source = tslt_stored_values(parent);
    uint64_t count = tslt_stored_count(parent);
    size_t suited = source.producer ? source.producer->chunk : 0;
    size_t chunk = tslt_min(suited / tslt_dtype_bits(parent->dtype) * tslt_dtype_bits(to), suited);
    tslt_producer producer = {read_cast, tslt_dtype_size(to, count), grain_of(parent->dtype, to),
                              tslt_blob_is_sequential(&source), chunk};
    producer.input = parent->sparse ? NULL : &parent->bytes;
    *self = (cast){.producer = producer,
                   .check = {check_cast},
                   .parent = parent,
                   .to = to,
                   .saturate = saturate};
    return self;
}

/* Sparse tensors are held whole, so their values are cast at once. */
static tslt_status set_sparse_values(tslt_tensor *tensor, tslt_blob values, tslt_error *error) {
    tslt_sparse sparse = *tensor->sparse;
    if (tensor->dtype == TSLT_FLOAT8_E8M0FNU)
        return tslt_fail_refused(error,
                                 "%s is sparse, and float8_e8m0fnu has no zero; use --keep to "
                                 "leave this tensor as it is",
                                 tslt_quote(tensor->name).text);
    const uint8_t *held;
    TSLT_TRY(tslt_blob_hold(tensor->arena, &values, &held, error));
    sparse.values = held;
    sparse.values_size = values.size;
    return tslt_tensor_set_sparse(tensor, &sparse, error);
}

/* `tensor` starts as a copy of `parent`. */
static tslt_status become_cast(tslt_tensor *tensor, const tslt_tensor *parent, tslt_dtype dtype,
                               bool saturate, tslt_error *error) {
    if (dtype == parent->dtype)
        return tslt_tensor_drop_encoding(tensor, error);
    if (!tslt_dtype_bits(dtype) || !tslt_dtype_bits(parent->dtype))
        return tslt_fail_argument(error, "cannot cast %s to %s", tslt_dtype_name(parent->dtype),
                                  tslt_dtype_name(dtype));
    TSLT_TRY(tslt_tensor_merged(tensor->arena, parent, &parent, error));
    TSLT_TRY(tslt_tensor_set_shape(tensor, dtype, tensor->rank, tensor->shape, error));
    cast *self = cast_new(tensor->arena, parent, dtype, saturate);
    TSLT_NEED(self, error);
    tensor->check = &self->check;
    tensor->bytes = tslt_blob_of_producer(&self->producer);
    tensor->stored = NULL;
    tensor->sparse = parent->sparse;
    return tensor->sparse ? set_sparse_values(tensor, tensor->bytes, error) : TSLT_OK;
}

static bool is_plain(const tslt_tensor *tensor, tslt_dtype dtype) {
    return dtype == tensor->dtype && !tslt_tensor_encoded(tensor);
}

tslt_status tslt_tensor_cast_in(tslt_arena *arena, const tslt_tensor *tensor, tslt_dtype dtype,
                                bool saturate, const tslt_tensor **out, tslt_error *error) {
    TSLT_TRY(tslt_tensor_resolve(tensor, &tensor, error));
    *out = tensor;
    if (is_plain(tensor, dtype))
        return TSLT_OK;
    tslt_tensor *result = tslt_tensor_copy_in(arena, tensor);
    TSLT_NEED(result, error);
    *out = result;
    return tslt_in_tensor(become_cast(result, tensor, dtype, saturate, error), tensor, error);
}

tslt_status tslt_tensor_cast(const tslt_tensor *tensor, tslt_dtype dtype, bool saturate,
                             tslt_tensor **out, tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    *out = NULL;
    TSLT_TRY(tslt_tensor_resolve(tensor, &tensor, error));
    if (is_plain(tensor, dtype)) {
        *out = tslt_tensor_retain(tensor);
        return TSLT_OK;
    }
    tslt_tensor *result;
    TSLT_TRY(tslt_tensor_derive(tensor, false, &result, error));
    return tslt_tensor_deliver(result, become_cast(result, tensor, dtype, saturate, error), out,
                               error);
}

const tslt_tensor *tslt_tensor_cast_from(const tslt_tensor *tensor) {
    const tslt_producer *producer = tensor->bytes.producer;
    return producer && producer->read == read_cast && tensor->bytes.size == producer->size
               ? ((const cast *)producer)->parent
               : NULL;
}

tslt_status tslt_tensor_doubles(tslt_arena *arena, const tslt_tensor *tensor, double **out,
                                tslt_error *error) {
    tslt_blob bytes;
    const uint8_t *held;
    TSLT_TRY(tslt_tensor_bytes(tensor, &bytes, error));
    TSLT_TRY(tslt_blob_hold(arena, &bytes, &held, error));
    TSLT_NEED(*out = TSLT_NEW_ARRAY(arena, double, tensor->count), error);
    if (tensor->count)
        tslt_to_doubles(tensor->dtype, held, tensor->count, *out);
    return tslt_tensor_check(tensor, error);
}
