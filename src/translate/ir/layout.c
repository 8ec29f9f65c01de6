#include "translate/ir/ir.h"

tslt_val *tslt_ir_moved(const tslt_val *weight, tslt_val *rearranged) {
    rearranged->name = weight->name;
    rearranged->movable = true;
    return rearranged;
}

/* `y` has the elements of `x` in their order, so a movable weight can be stored in its shape. */
static tslt_val *reshaped(tslt_ir *ir, const tslt_val *x, tslt_val *y) {
    if (!x->movable || !tslt_known(tslt_val_count(y)))
        return y;
    return tslt_ir_moved(x, tslt_ir_bytes(ir, x->dtype, tslt_val_shape(y), x->tensor->bytes));
}

tslt_val *tslt_ir_shape(tslt_ir *ir, tslt_val *x) {
    return tslt_ir_apply(ir, "Shape", TSLT_VALS(x));
}

tslt_val *tslt_ir_sizes(tslt_ir *ir, tslt_val *x, tslt_ints axes) {
    return tslt_ir_gather(ir, tslt_ir_shape(ir, x), tslt_ir_ints(ir, axes), 0);
}

tslt_val *tslt_ir_extent(tslt_ir *ir, tslt_val *x, tslt_ints axes) {
    tslt_val *sizes = tslt_ir_sizes(ir, x, axes);
    if (!axes.count)
        return tslt_ir_ints(ir, TSLT_INTS(1));
    return axes.count == 1 ? sizes : tslt_ir_reduce(ir, "ReduceProd", sizes, TSLT_INTS(0), true);
}

tslt_ints tslt_ir_elements(tslt_ir *ir, const tslt_val *vector) {
    int64_t count = tslt_val_count(vector);
    TSLT_REQUIRE(ir, tslt_known(count), "its rank is known only when the model runs");
    tslt_ints elements = {0};
    for (int64_t i = 0; i < count; i++)
        tslt_ints_push(ir, &elements, vector->content ? vector->content[i] : TSLT_OPEN);
    return elements;
}

tslt_val *tslt_ir_reshape(tslt_ir *ir, tslt_val *x, tslt_val *shape) {
    tslt_val *y = tslt_ir_apply_int(ir, "Reshape", TSLT_VALS(x, shape), "allowzero", 1);
    return tslt_type_same_shape(x->type, y->type) ? x : reshaped(ir, x, y);
}

tslt_val *tslt_ir_reshape_to(tslt_ir *ir, tslt_val *x, tslt_ints shape) {
    return tslt_ir_reshape(ir, x, tslt_ir_ints(ir, shape));
}

tslt_val *tslt_ir_merge_axes(tslt_ir *ir, tslt_val *x, size_t first, size_t end) {
    if (end == first + 1)
        return x;
    tslt_val *before = tslt_ir_sizes(ir, x, tslt_ints_run(0, first));
    tslt_val *merged = tslt_ir_extent(ir, x, tslt_ints_run(first, end));
    tslt_val *after = tslt_ir_sizes(ir, x, tslt_ints_run(end, x->rank));
    return tslt_ir_reshape(ir, x, tslt_ir_concat(ir, TSLT_VALS(before, merged, after), 0));
}

tslt_val *tslt_ir_unsqueeze(tslt_ir *ir, tslt_val *x, tslt_ints axes) {
    if (!axes.count)
        return x;
    return reshaped(ir, x, tslt_ir_apply(ir, "Unsqueeze", TSLT_VALS(x, tslt_ir_ints(ir, axes))));
}

tslt_val *tslt_ir_squeeze(tslt_ir *ir, tslt_val *x, tslt_ints axes) {
    if (!axes.count)
        return x;
    return reshaped(ir, x, tslt_ir_apply(ir, "Squeeze", TSLT_VALS(x, tslt_ir_ints(ir, axes))));
}

tslt_val *tslt_ir_along(tslt_ir *ir, tslt_val *vector, size_t axis, size_t rank) {
    vector = tslt_ir_merge_axes(ir, vector, 0, vector->rank);
    return tslt_ir_unsqueeze(ir, vector, tslt_ints_run(1, rank - axis));
}

tslt_val *tslt_ir_store_transposed(tslt_ir *ir, tslt_val *weight, tslt_ints order) {
    size_t axes[TSLT_IR_MAX_RANK];
    for (size_t i = 0; i < order.count; i++)
        axes[i] = (size_t)order.at[i];
    tslt_tensor *transposed;
    tslt_ir_check(ir, tslt_tensor_transpose(weight->tensor, axes, &transposed, ir->error));
    tslt_ir_check(ir, tslt_tensor_keep(ir->arena, transposed, ir->error));
    tslt_val *stored = tslt_ir_moved(weight, tslt_ir_tensor(ir, transposed));
    if (memcmp(stored->shape, weight->shape, weight->rank * sizeof(int64_t)) == 0) {
        stored->name = tslt_arena_printf(ir->arena, "%s_transposed", weight->name.data);
        TSLT_IR_NEED(ir, stored->name.data);
    }
    return stored;
}

tslt_val *tslt_ir_transpose(tslt_ir *ir, tslt_val *x, tslt_ints order) {
    TSLT_REQUIRE(ir, order.count == x->rank, "it orders %zu axes at rank %u", order.count, x->rank);
    if (memcmp(order.at, tslt_ints_run(0, x->rank).at, x->rank * sizeof(int64_t)) == 0)
        return x;
    tslt_ir_node *node = tslt_ir_add_node(ir, "Transpose", TSLT_VALS(x), 1);
    tslt_ir_set_ints(ir, node, "perm", order);
    tslt_val *y = tslt_ir_finish(ir, node);
    /* A weight that kept both its name and its shape would pass for the original. */
    return x->movable && !tslt_type_same_shape(x->type, y->type)
               ? tslt_ir_store_transposed(ir, x, order)
               : y;
}

tslt_val *tslt_ir_move_axis(tslt_ir *ir, tslt_val *x, size_t from, size_t to) {
    tslt_ints others = tslt_ints_others(&TSLT_INTS((int64_t)from), x->rank);
    tslt_ints order = {x->rank};
    for (size_t i = 0; i < x->rank; i++)
        order.at[i] = i == to ? (int64_t)from : others.at[i - (i > to)];
    return tslt_ir_transpose(ir, x, order);
}

tslt_val *tslt_ir_expand(tslt_ir *ir, tslt_val *x, tslt_val *shape) {
    return tslt_ir_apply(ir, "Expand", TSLT_VALS(x, shape));
}

tslt_val *tslt_ir_filled_like(tslt_ir *ir, tslt_val *like, double number) {
    return tslt_ir_expand(ir, tslt_ir_number(ir, like->dtype, number), tslt_ir_shape(ir, like));
}

tslt_val *tslt_ir_concat(tslt_ir *ir, tslt_vals parts, int64_t axis) {
    return parts.count == 1 ? parts.at[0] : tslt_ir_apply_int(ir, "Concat", parts, "axis", axis);
}

tslt_val *tslt_ir_gather(tslt_ir *ir, tslt_val *x, tslt_val *indices, int64_t axis) {
    return tslt_ir_apply_int(ir, "Gather", TSLT_VALS(x, indices), "axis", axis);
}

tslt_val *tslt_ir_slice(tslt_ir *ir, tslt_val *x, int64_t axis, tslt_val *start, tslt_val *end,
                        int64_t step) {
    TSLT_REQUIRE(ir, step != 0 && step > -TSLT_FAR && step < TSLT_FAR, "its step is %" PRId64,
                 step);
    if (step == 1 && tslt_ir_elements(ir, start).at[0] == 0 &&
        tslt_ir_elements(ir, end).at[0] == TSLT_FAR)
        return x;
    tslt_val *axes = tslt_ir_ints(ir, TSLT_INTS(axis));
    return tslt_ir_apply(ir, "Slice",
                         TSLT_VALS(x, start, end, axes, tslt_ir_ints(ir, TSLT_INTS(step))));
}

tslt_val *tslt_ir_cut(tslt_ir *ir, tslt_val *x, int64_t axis, int64_t start, int64_t end) {
    return tslt_ir_slice(ir, x, axis, tslt_ir_ints(ir, TSLT_INTS(start)),
                         tslt_ir_ints(ir, TSLT_INTS(end)), 1);
}

tslt_val *tslt_ir_reverse(tslt_ir *ir, tslt_val *x, int64_t axis) {
    return tslt_ir_slice(ir, x, axis, tslt_ir_ints(ir, TSLT_INTS(-1)),
                         tslt_ir_ints(ir, TSLT_INTS(-TSLT_FAR)), -1);
}

tslt_val *tslt_ir_pad(tslt_ir *ir, tslt_val *x, tslt_val *pads, tslt_val *fill) {
    return tslt_ir_apply_text(ir, "Pad", TSLT_VALS(x, pads, fill), "mode",
                              fill ? "constant" : "reflect");
}
