/* Operators that take or place elements by index, and those that find indices. */
#include "graph/rules/call.h"

static void check_indices(tslt_call *call, tslt_length length) {
    const tslt_value_type *indices = input(call, 1);
    for (size_t i = 0; i < indices->count && length != UNKNOWN; i++) {
        tslt_length index = indices->elements[i];
        if (tslt_length_at_most(call->lengths, length, index) ||
            is_below(call, index, minus(call, 0, length)))
            value_fault(call, "the index %s is out of range for an axis of length %s",
                        tslt_call_length_text(call, index).text,
                        tslt_call_length_text(call, length).text);
    }
}

static void gather_elements(tslt_call *call, int axis) {
    const tslt_value_type *data = input(call, 0), *indices = input(call, 1);
    tslt_length *out = data->count && indices->count ? tslt_call_elements(call, 0) : NULL;
    if (!out)
        return;
    int64_t length = data->shape[axis];
    int64_t width =
        tslt_length_product(call->lengths, data->shape + axis + 1, data->rank - axis - 1);
    for (int64_t i = 0; i < call->outputs->count; i++) {
        int64_t index = indices->elements[i / width % indices->count],
                row = i / width / indices->count;
        out[i] =
            is_number(index)
                ? data->elements[(row * length + (index < 0 ? index + length : index)) * width +
                                 i % width]
                : UNKNOWN;
    }
}

static void infer_gather(tslt_call *call) {
    const tslt_value_type *data = input(call, 0), *indices = input(call, 1);
    int axis = tslt_call_axis(
        call, tslt_call_integer(call, call->variant ? "gather_axis" : "axis", 0), data->rank);
    if (axis < 0 || indices->rank < 0 || data->rank - 1 + indices->rank > TSLT_MAX_RANK)
        return;
    check_indices(call, data->shape[axis]);
    tslt_length *shape = tslt_call_shape(call, 0, data->rank - 1 + indices->rank, NULL);
    for (int i = 0; i < data->rank - 1 + indices->rank; i++)
        shape[i] = i < axis                   ? data->shape[i]
                   : i < axis + indices->rank ? indices->shape[i - axis]
                                              : data->shape[i + 1 - indices->rank];
    if (!call->variant)
        gather_elements(call, axis);
    /* Bytes of quantised data hold several elements of the last axis each. */
    else if (data->dtype == TSLT_UINT8 && call->outputs->rank)
        shape[call->outputs->rank - 1] = times(call, shape[call->outputs->rank - 1],
                                               divided(call, 8, tslt_call_positive(call, "bits")));
}

static void check_element_indices(tslt_call *call) {
    int rank = rank_of(call, 0),
        axis = tslt_call_axis(call, tslt_call_integer(call, "axis", 0), rank);
    if (axis < 0 || !tslt_call_rank(call, 1, rank, rank))
        return;
    check_indices(call, length_of(call, 0, axis));
    for (int i = 0; i < rank; i++)
        if (i != axis && is_below(call, length_of(call, 0, i), length_of(call, 1, i)))
            shape_fault(call, "on axis %d the indices must be no longer than the data", i);
}

static void infer_gather_elements(tslt_call *call) {
    check_element_indices(call);
    share_shape(call, 0, input(call, 1));
}

static void infer_scatter_elements(tslt_call *call) {
    tslt_call_choice(call, "reduction", "none add mul max min");
    check_element_indices(call);
    tslt_call_expect_shape(call, 2, rank_of(call, 1), input(call, 1)->shape);
    tslt_rule_same_shape(call);
}

/* The shape of what tuples of indices select. Gives its rank, which is negative if unknown. */
static int selected_shape(tslt_call *call, int64_t batch, tslt_length *shape) {
    const tslt_value_type *data = input(call, 0), *indices = input(call, 1);
    tslt_length depth = length_in(indices, -1);
    if (!tslt_call_rank(call, 1, 1, TSLT_MAX_RANK) || !tslt_call_rank(call, 0, 1, TSLT_MAX_RANK))
        return -1;
    if (batch < 0 || batch >= data->rank || batch >= indices->rank)
        attribute_fault(call, "batch_dims is %" PRId64 ", and must be below both ranks", batch);
    else if (is_number(depth) && depth > data->rank - batch)
        shape_fault(call, "each index has %" PRId64 " coordinates, for %" PRId64 " axes", depth,
                    data->rank - batch);
    if (call->has_fault || !is_number(depth) ||
        indices->rank - 1 + data->rank - batch - depth > TSLT_MAX_RANK)
        return -1;
    int rank = 0;
    for (; rank < indices->rank - 1; rank++)
        shape[rank] = indices->shape[rank];
    for (int64_t i = batch + depth; i < data->rank; i++)
        shape[rank++] = data->shape[i];
    return rank;
}

static void infer_gather_nd(tslt_call *call) {
    tslt_length shape[TSLT_MAX_RANK];
    int rank = selected_shape(call, tslt_call_integer(call, "batch_dims", 0), shape);
    tslt_call_shape(call, 0, rank, shape);
}

static void infer_scatter_nd(tslt_call *call) {
    tslt_length shape[TSLT_MAX_RANK];
    tslt_call_choice(call, "reduction", "none add mul max min");
    int rank = selected_shape(call, 0, shape);
    tslt_call_expect_shape(call, 2, rank, shape);
    tslt_rule_same_shape(call);
}

static void infer_tensor_scatter(tslt_call *call) {
    int rank = rank_of(call, 0),
        axis = tslt_call_axis(call, tslt_call_integer(call, "axis", -2), rank);
    tslt_call_choice(call, "mode", "linear circular");
    if (!axis)
        value_fault(call, "axis must not be the batch axis");
    for (int i = 0; axis > 0 && i < rank && tslt_call_rank(call, 1, rank, rank); i++)
        if (i != axis)
            tslt_call_expect(call, 1, i, length_of(call, 0, i));
    tslt_call_expect_shape(call, 2, SHAPE(length_of(call, 0, 0)));
    tslt_rule_same_shape(call);
}

static void infer_top_k(tslt_call *call) {
    int axis = tslt_call_axis(call, tslt_call_integer(call, "axis", -1), rank_of(call, 0));
    tslt_call_rank(call, 1, 1, 1);
    tslt_length k = tslt_call_scalar(call, 1, tslt_call_integer(call, "k", UNKNOWN));
    if (axis < 0)
        return;
    if (is_below(call, k, 0) || is_below(call, length_of(call, 0, axis), k))
        value_fault(call, "k is %s, and must lie between 0 and the length of axis %d",
                    tslt_call_length_text(call, k).text, axis);
    copy_shape(call, 0, 0)[axis] = k == UNKNOWN ? tslt_length_unnamed(call->lengths) : k;
    share_shape(call, 1, call->outputs);
}

static void infer_one_hot(tslt_call *call) {
    const tslt_value_type *indices = input(call, 0);
    tslt_length depth = tslt_call_scalar(call, 1, UNKNOWN);
    double real;
    if (!is_number(depth) && tslt_length_to_real(call->lengths, depth, &real))
        depth = real >= 0 && real < 0x1p53 ? (int64_t)real : UNKNOWN;
    if (is_below(call, depth, 1))
        value_fault(call, "depth must be 1 or more");
    tslt_call_rank(call, 1, 0, 1);
    tslt_call_expect_shape(call, 2, SHAPE(2));
    if (indices->rank < 0 || indices->rank == TSLT_MAX_RANK)
        return;
    int axis = tslt_call_axis(call, tslt_call_integer(call, "axis", -1), indices->rank + 1);
    tslt_length *shape = tslt_call_shape(call, 0, indices->rank + 1, NULL);
    for (int i = 0; axis >= 0 && i <= indices->rank; i++)
        shape[i] = i == axis ? depth : indices->shape[i - (i > axis)];
}

/* ---- Lengths that only a run can tell ---- */

static void infer_non_zero(tslt_call *call) {
    /* Readers disagree on a scalar. */
    tslt_call_shape(call, 0, SHAPE(rank_of(call, 0) > 0 ? rank_of(call, 0) : UNKNOWN, UNKNOWN));
}

/* Without an axis, the input is flattened. */
static void select_along_axis(tslt_call *call, tslt_length count) {
    if (!tslt_call_attribute(call, "axis")) {
        tslt_call_shape(call, 0, SHAPE(count));
        return;
    }
    int axis = tslt_call_axis(call, tslt_call_integer(call, "axis", 0), rank_of(call, 0));
    if (axis >= 0)
        copy_shape(call, 0, 0)[axis] = count;
}

static void infer_compress(tslt_call *call) {
    tslt_call_rank(call, 0, 1, TSLT_MAX_RANK);
    select_along_axis(call, UNKNOWN);
}

static void infer_unique(tslt_call *call) {
    tslt_length count = tslt_length_unnamed(call->lengths);
    select_along_axis(call, count);
    tslt_call_shape(call, 1, SHAPE(count));
    tslt_call_shape(call, 2,
                    SHAPE(tslt_call_attribute(call, "axis")
                              ? length_of(call, 0, tslt_call_integer(call, "axis", 0))
                              : count_of(call, 0)));
    tslt_call_shape(call, 3, SHAPE(count));
}

const tslt_rule tslt_indexing_rules[] = {
    {"Gather", infer_gather},
    {"GatherElements", infer_gather_elements},
    {"GatherND", infer_gather_nd},
    {"Scatter ScatterElements", infer_scatter_elements},
    {"ScatterND", infer_scatter_nd},
    {"TensorScatter", infer_tensor_scatter},
    {"TopK", infer_top_k},
    {"OneHot", infer_one_hot},
    {"NonZero", infer_non_zero},
    {"Compress", infer_compress},
    {"Unique", infer_unique},
    {"GatherND", infer_gather_nd, .domain = TSLT_DOMAIN_MICROSOFT},
    {"GatherBlockQuantized", infer_gather, true, TSLT_DOMAIN_MICROSOFT},
    {0},
};
