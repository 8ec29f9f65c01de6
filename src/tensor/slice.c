/* Slices and transposes, which both only choose strides over a dense parent's elements. */
#include "base/chunks.h"
#include "base/float_mode.h"
#include "tenslate/core/values.h"
#include "tensor/packed.h"
#include "tensor/seekable.h"
#include "tensor/sparse/select.h"
#include "tensor/strided.h"
#include "tensor/string_values.h"

/* Gives `tensor`, of elements that are whole bytes, the chosen ones of `stored`. */
static tslt_status choose(tslt_tensor *tensor, const tslt_tensor *parent, tslt_strided stored,
                          const tslt_axis_walk *walks, tslt_error *error) {
    int64_t row_major[TSLT_MAX_RANK], strides[TSLT_MAX_RANK];
    tslt_strides_row_major(parent->shape, parent->rank, tslt_dtype_width(tensor->dtype), row_major);
    const int64_t *parent_strides = stored.strides ? stored.strides : row_major;
    for (size_t i = 0, axis = 0; i < parent->rank && tensor->count; i++) {
        tslt_range range = walks[i].range;
        int64_t stride = parent_strides[walks[i].parent_axis];
        stored.first += (uint64_t)(range.start * stride);
        if (!range.drop)
            strides[axis++] = range.count > 1 ? range.step * stride : 0;
    }
    stored.strides = strides;
    return tslt_tensor_set_strided(tensor, &stored, error);
}

/* The same for stand-ins of type `dtype`, one for each of the parent's elements. */
static tslt_status choose_stand_ins(const tslt_tensor *tensor, const tslt_tensor *parent,
                                    tslt_dtype dtype, const tslt_axis_walk *walks, tslt_blob *blob,
                                    tslt_error *error) {
    tslt_tensor chosen = {tensor->arena};
    TSLT_TRY(tslt_tensor_set_shape(&chosen, dtype, tensor->rank, tensor->shape, error));
    TSLT_TRY(choose(&chosen, parent, (tslt_strided){*blob}, walks, error));
    *blob = chosen.bytes;
    return TSLT_OK;
}

static tslt_status choose_packed(tslt_tensor *tensor, const tslt_tensor *parent, tslt_blob blob,
                                 const tslt_axis_walk *walks, tslt_error *error) {
    unsigned bits = tslt_dtype_bits(tensor->dtype);
    TSLT_TRY(tslt_blob_unpack(tensor->arena, bits, parent->count, &blob, error));
    TSLT_TRY(choose_stand_ins(tensor, parent, TSLT_UINT8, walks, &blob, error));
    TSLT_TRY(tslt_blob_pack(tensor->arena, bits, &blob, error));
    return tslt_tensor_set_bytes(tensor, blob, error);
}

static tslt_status choose_strings(tslt_tensor *tensor, const tslt_tensor *parent,
                                  const tslt_axis_walk *walks, tslt_error *error) {
    _Static_assert(sizeof(tslt_string) == 16, "a complex128 stands in for a tslt_string");
    const tslt_string *strings;
    const uint8_t *chosen;
    TSLT_TRY(tensor->count < parent->count
                 ? tslt_tensor_kept_strings(parent, &strings, error)
                 : tslt_tensor_strings(tensor->arena, parent, &strings, error));
    tslt_blob blob = tslt_blob_of_memory(strings, parent->count * sizeof *strings);
    TSLT_TRY(choose_stand_ins(tensor, parent, TSLT_COMPLEX128, walks, &blob, error));
    TSLT_TRY(tslt_blob_hold(tensor->arena, &blob, &chosen, error));
    tslt_buffer canonical = {0};
    for (uint64_t i = 0; i < tensor->count; i++)
        tslt_strings_append(&canonical, ((const tslt_string *)chosen)[i]);
    return tslt_tensor_set_strings(tensor, &canonical, error);
}

static tslt_strided stored_form(const tslt_tensor *tensor) {
    return tensor->stored ? *tensor->stored : (tslt_strided){.blob = tensor->bytes};
}

static tslt_status choose_elements(tslt_tensor *tensor, const tslt_tensor *parent,
                                   const tslt_axis_walk *walks, tslt_error *error) {
    TSLT_TRY(choose(tensor, parent, stored_form(parent), walks, error));
    /* Rows of a compressed column-major array lie all over it, and each slice would decode it all.
     */
    bool is_scattered = tensor->stored && tensor->stored->blob.size / 2 > tensor->bytes.size;
    if (!is_scattered || !tslt_blob_is_sequential(&tensor->bytes))
        return TSLT_OK;
    TSLT_TRY(tslt_tensor_seekable(parent, &parent, error));
    return choose(tensor, parent, stored_form(parent), walks, error);
}

static tslt_status rearrange(tslt_tensor *tensor, const tslt_tensor *parent,
                             const tslt_axis_walk *walks, tslt_error *error) {
    TSLT_TRY(tslt_tensor_resolve(parent, &parent, error));
    int64_t shape[TSLT_MAX_RANK];
    tslt_string *names = TSLT_NEW_ARRAY(tensor->arena, tslt_string, parent->rank);
    TSLT_NEED(names, error);
    size_t rank = 0;
    for (size_t i = 0; i < parent->rank; i++) {
        if (walks[i].range.drop)
            continue;
        if (parent->dim_names)
            names[rank] = parent->dim_names[walks[i].parent_axis];
        shape[rank++] = walks[i].range.count;
    }
    tensor->dim_names = parent->dim_names && rank ? names : NULL;
    TSLT_TRY(tslt_tensor_set_shape(tensor, tensor->dtype, rank, shape, error));
    /* A part is not worth a check of the whole. */
    if (tensor->count < parent->count)
        tensor->check = NULL;
    if (parent->sparse)
        return tslt_sparse_select(tensor, parent, walks, error);
    tslt_blob bytes;
    TSLT_TRY(tslt_tensor_bytes(parent, &bytes, error));
    if (tensor->dtype == TSLT_STRING)
        return choose_strings(tensor, parent, walks, error);
    if (!tslt_dtype_width(tensor->dtype))
        return choose_packed(tensor, parent, bytes, walks, error);
    return choose_elements(tensor, parent, walks, error);
}

static tslt_status derive_rearranged(const tslt_tensor *parent, const tslt_axis_walk *walks,
                                     tslt_tensor **out, tslt_error *error) {
    tslt_tensor *tensor;
    TSLT_TRY(tslt_tensor_derive(parent, false, &tensor, error));
    return tslt_tensor_deliver(tensor, rearrange(tensor, parent, walks, error), out, error);
}

static bool range_fits(tslt_range range, int64_t length) {
    int64_t last;
    if (range.drop ? range.count != 1 : range.count <= 0)
        return !range.drop && range.count == 0;
    return range.start >= 0 && range.start < length && (range.step || range.count == 1) &&
           tslt_multiply(range.count - 1, range.step, &last) &&
           tslt_add(last, range.start, &last) && last >= 0 && last < length;
}

tslt_status tslt_tensor_slice(const tslt_tensor *tensor, const tslt_range *ranges,
                              tslt_tensor **out, tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    tslt_axis_walk walks[TSLT_MAX_RANK] = {{0}};
    for (size_t axis = 0; axis < tensor->rank; axis++) {
        walks[axis] = (tslt_axis_walk){axis, ranges[axis]};
        if (!range_fits(ranges[axis], tensor->shape[axis]))
            return tslt_in_tensor(
                tslt_fail_argument(error, "the slice leaves axis %zu, of length %" PRId64, axis,
                                   tensor->shape[axis]),
                tensor, error);
    }
    return derive_rearranged(tensor, walks, out, error);
}

tslt_status tslt_tensor_transpose(const tslt_tensor *tensor, const size_t *axes, tslt_tensor **out,
                                  tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    tslt_axis_walk walks[TSLT_MAX_RANK] = {{0}};
    uint64_t seen = 0;
    for (size_t i = 0; i < tensor->rank; i++) {
        size_t axis = axes ? axes[i] : tensor->rank - 1 - i;
        if (axis >= tensor->rank || seen >> axis & 1)
            return tslt_in_tensor(
                tslt_fail_argument(error, "a transpose must name each of the %u axes once",
                                   tensor->rank),
                tensor, error);
        seen |= (uint64_t)1 << axis;
        walks[i] = (tslt_axis_walk){axis, {0, tensor->shape[axis], 1, false}};
    }
    return derive_rearranged(tensor, walks, out, error);
}
