/* Operators that arrange a tensor's elements in another shape. */
#include "graph/rules/call.h"

/* ---- Reshape ---- */

/* Takes out the lengths that both shapes have, which keeps the products small. */
static void cancel(tslt_length *from, int from_rank, tslt_length *to, int to_rank) {
    for (int i = 0; i < to_rank; i++)
        for (int j = 0; j < from_rank && !is_number(to[i]) && to[i] != UNKNOWN; j++)
            if (from[j] == to[i])
                from[j] = to[i] = 1;
}

static void balance(tslt_call *call, tslt_length *shape, int rank, int free_axis) {
    const tslt_value_type *data = input(call, 0);
    tslt_length from[TSLT_MAX_RANK] = {0}, to[TSLT_MAX_RANK] = {0};
    tslt_copy(from, data->shape, data->rank * sizeof *from);
    tslt_copy(to, shape, rank * sizeof *to);
    if (free_axis >= 0)
        to[free_axis] = 1;
    cancel(from, data->rank, to, rank);
    tslt_length given = tslt_length_product(call->lengths, from, data->rank),
                taken = tslt_length_product(call->lengths, to, rank);
    if (free_axis < 0) {
        if (differs(call, given, taken))
            shape_fault(
                call, "the input has %s elements, and the new shape %s has room for %s",
                tslt_call_length_text(call, count_of(call, 0)).text,
                tslt_type_text(call->lengths, call->outputs).text,
                tslt_call_length_text(call, tslt_length_product(call->lengths, shape, rank)).text);
    } else if (taken) {
        shape[free_axis] = tslt_call_divide(call, given, taken, "the number of elements");
    }
}

static void infer_reshape(tslt_call *call) {
    tslt_numbers wanted = tslt_call_numbers(call, "shape", 1);
    bool keeps_zero = tslt_call_integer(call, "allowzero", 0), has_zero = false;
    tslt_call_rank(call, 1, 1, 1);
    if (!wanted.is_given || wanted.count < 0 || wanted.count > TSLT_MAX_RANK)
        return;
    tslt_length *shape = tslt_call_shape(call, 0, wanted.count, wanted.items);
    int rank = (int)wanted.count, negatives = 0, unknowns = 0, free_axis = -1;
    for (int i = 0; i < rank; i++) {
        if (shape[i] == 0 && !keeps_zero) {
            if (rank_of(call, 0) >= 0 && i >= rank_of(call, 0))
                value_fault(call, "the 0 at %d of the shape copies an axis that the input lacks",
                            i);
            shape[i] = length_of(call, 0, i);
        } else if (shape[i] == -1) {
            shape[i] = UNKNOWN;
            negatives++;
        } else if (is_below(call, shape[i], -1)) {
            value_fault(call, "the shape has the length %s",
                        tslt_call_length_text(call, shape[i]).text);
        }
        has_zero |= shape[i] == 0;
        unknowns += shape[i] == UNKNOWN;
        free_axis = shape[i] == UNKNOWN ? i : free_axis;
    }
    if (negatives > 1)
        value_fault(call, "the shape may have one -1, and has %d", negatives);
    if (negatives && has_zero)
        value_fault(call, "a shape with a length of 0 leaves -1 undefined");
    if (unknowns <= 1 && rank_of(call, 0) >= 0)
        balance(call, shape, rank, free_axis);
    tslt_call_keep_elements(call);
}

static void infer_flatten(tslt_call *call) {
    const tslt_value_type *x = input(call, 0);
    int64_t given = tslt_call_integer(call, "axis", 1);
    int axis = given == x->rank ? x->rank : tslt_call_axis(call, given, x->rank);
    if (given < 0 && call->op->since < 11)
        tslt_call_fault(call, TSLT_BREAKS_BOTH, "bad_value",
                        "axis may be negative only from opset 11");
    tslt_length *shape = tslt_call_shape(call, 0, 2, NULL);
    if (axis < 0)
        return;
    shape[0] = tslt_length_product(call->lengths, x->shape, axis);
    shape[1] =
        axis < x->rank ? tslt_length_product(call->lengths, x->shape + axis, x->rank - axis) : 1;
    tslt_call_keep_elements(call);
}

static void infer_squeeze(tslt_call *call) {
    const tslt_value_type *x = input(call, 0);
    tslt_numbers axes = tslt_call_numbers(call, "axes", 1);
    uint64_t mask = 0;
    if (x->rank < 0)
        return;
    /* Readers disagree on whether an empty list means no axis or all. */
    for (int i = 0; !axes.count && i < x->rank; i++) {
        if (differs(call, x->shape[i], 1))
            continue;
        if (x->shape[i] != 1 || axes.is_given)
            return;
        mask |= (uint64_t)1 << i;
    }
    if (axes.count && !tslt_call_axes(call, axes, x->rank, true, NULL, &mask)) {
        if (axes.count > 0 && axes.count <= x->rank)
            tslt_call_shape(call, 0, x->rank - axes.count, NULL);
        return;
    }
    tslt_length *shape = tslt_call_shape(call, 0, x->rank - __builtin_popcountll(mask), NULL);
    for (int i = 0; i < x->rank; i++)
        if (mask >> i & 1)
            tslt_call_expect(call, 0, i, 1);
        else
            *shape++ = x->shape[i];
    tslt_call_keep_elements(call);
}

static void infer_unsqueeze(tslt_call *call) {
    const tslt_value_type *x = input(call, 0);
    tslt_numbers axes = tslt_call_numbers(call, "axes", 1);
    if (x->rank < 0 || axes.count < 0 || axes.count > TSLT_MAX_RANK - x->rank)
        return;
    int rank = x->rank + (int)axes.count;
    uint64_t mask;
    tslt_length *shape = tslt_call_shape(call, 0, rank, NULL);
    if (!tslt_call_axes(call, axes, rank, false, NULL, &mask))
        return;
    for (int i = 0, next = 0; i < rank; i++)
        shape[i] = mask >> i & 1 ? 1 : x->shape[next++];
    tslt_call_keep_elements(call);
}

static void infer_transpose(tslt_call *call) {
    const tslt_value_type *x = input(call, 0);
    tslt_numbers order = tslt_call_numbers(call, "perm", TSLT_NO_INPUT);
    int rank =
        x->rank < 0 && order.is_given && order.count <= TSLT_MAX_RANK ? (int)order.count : x->rank;
    int axes[TSLT_MAX_RANK];
    uint64_t mask;
    for (int64_t i = 0; order.items && i < order.count; i++)
        if (order.items[i] < 0)
            attribute_fault(call, "perm has the negative axis %" PRId64, order.items[i]);
    if (rank < 0 || !tslt_call_expect_count(call, order, "perm", rank) ||
        (order.is_given && !tslt_call_axes(call, order, rank, false, axes, &mask)))
        return;
    tslt_length *shape = tslt_call_shape(call, 0, rank, NULL);
    int64_t strides[TSLT_MAX_RANK], permuted[TSLT_MAX_RANK];
    if (x->elements)
        tslt_type_strides(x, rank, strides);
    for (int i = 0; i < rank; i++) {
        int axis = order.is_given ? axes[i] : rank - 1 - i;
        shape[i] = length_in(x, axis);
        permuted[i] = x->elements ? strides[axis] : 0;
    }
    tslt_call_gather(call, 0, x, 0, permuted);
}

static void infer_expand(tslt_call *call) {
    const tslt_value_type *x = input(call, 0);
    tslt_numbers wanted = tslt_call_numbers(call, NULL, 1);
    tslt_call_rank(call, 1, 0, 1);
    if (x->rank < 0 || wanted.count < 0 || wanted.count > TSLT_MAX_RANK)
        return;
    int rank = x->rank > wanted.count ? x->rank : (int)wanted.count;
    tslt_length *shape = tslt_call_shape(call, 0, rank, NULL);
    for (int i = 0; i < rank; i++) {
        shape[i] = i < rank - wanted.count ? 1 : item(wanted, i - (rank - wanted.count));
        if (is_below(call, shape[i], 0))
            value_fault(call, "the shape has the length %s",
                        tslt_call_length_text(call, shape[i]).text);
    }
    tslt_call_broadcast(call, shape, rank, x->shape, x->rank);
    int64_t strides[TSLT_MAX_RANK];
    if (x->elements) {
        tslt_type_strides(x, rank, strides);
        tslt_call_gather(call, 0, x, 0, strides);
    }
}

static void infer_tile(tslt_call *call) {
    const tslt_value_type *x = input(call, 0);
    /* Version 1 repeats along one axis, which an input names. */
    if (call->op->since == 1) {
        tslt_call_shape(call, 0, x->rank, NULL);
        return;
    }
    tslt_numbers repeats = tslt_call_numbers(call, NULL, 1);
    tslt_call_rank(call, 1, 1, 1);
    tslt_call_expect_count(call, repeats, "repeats", x->rank);
    tslt_length *shape = copy_shape(call, 0, 0);
    for (int i = 0; i < x->rank; i++) {
        if (is_below(call, item(repeats, i), 0))
            value_fault(call, "repeats has a negative entry");
        shape[i] = shape[i] ? times(call, shape[i], item(repeats, i)) : 0;
    }
    tslt_length *out = x->count && x->rank == 1 ? tslt_call_elements(call, 0) : NULL;
    for (size_t i = 0; out && i < call->outputs->count; i++)
        out[i] = x->elements[i % x->count];
}

/* The variant is true if depth becomes space. */
static void infer_blocks(tslt_call *call) {
    tslt_length block = tslt_call_positive(call, "blocksize"), area = times(call, block, block);
    tslt_call_choice(call, "mode", "DCR CRD");
    tslt_call_rank(call, 0, 4, 4);
    tslt_length *shape = tslt_call_shape(call, 0, 4, NULL);
    shape[0] = length_of(call, 0, 0);
    for (int i = 1; i < 4; i++) {
        tslt_length length = length_of(call, 0, i), factor = i == 1 ? area : block;
        shape[i] = (i == 1) != call->variant
                       ? times(call, length, factor)
                       : tslt_call_divide(call, length, factor, i == 1 ? "the depth" : "each side");
    }
}

const tslt_rule tslt_layout_rules[] = {
    {"Reshape", infer_reshape},
    {"Flatten", infer_flatten},
    {"Squeeze", infer_squeeze},
    {"Unsqueeze", infer_unsqueeze},
    {"Transpose", infer_transpose},
    {"Expand", infer_expand},
    {"Tile", infer_tile},
    {"DepthToSpace", infer_blocks, true},
    {"SpaceToDepth", infer_blocks, false},
    {"ExpandDims", infer_unsqueeze, .domain = TSLT_DOMAIN_MICROSOFT},
    {0},
};
