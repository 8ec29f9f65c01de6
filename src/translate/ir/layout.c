#include "translate/ir/ir.h"

tslt_val *tslt_ir_moved(const tslt_val *weight, tslt_val *rearranged) {
    rearranged->name = weight->name;
    rearranged->movable = true;
    return rearranged;
}

/* An op that leaves the elements in their order. */
static tslt_val *reshaped(tslt_ir *ir, const char *type, tslt_val *x, tslt_val *argument,
                          tslt_ints shape) {
    tslt_val *y = tslt_ir_emit(ir, type, TSLT_VALS(x, argument), x->dtype, shape);
    int64_t count = tslt_val_count(y);
    TSLT_REQUIRE(ir, !tslt_clash(count, tslt_val_count(x)),
                 "%" PRId64 " elements do not fit a shape of %" PRId64, tslt_val_count(x), count);
    if (!tslt_known(count))
        return y;
    if (x->movable)
        return tslt_ir_moved(x, tslt_ir_bytes(ir, x->dtype, shape, x->tensor->bytes));
    return tslt_ir_fold(ir, y, x->content);
}

tslt_val *tslt_ir_shape(tslt_ir *ir, tslt_val *x) {
    tslt_val *shape = tslt_ir_emit(ir, "Shape", TSLT_VALS(x), TSLT_INT64, TSLT_INTS(x->rank));
    return tslt_ir_fold(ir, shape, x->shape);
}

tslt_val *tslt_ir_sizes(tslt_ir *ir, tslt_val *x, tslt_ints axes) {
    return tslt_ir_gather(ir, tslt_ir_shape(ir, x), tslt_ir_ints(ir, axes), 0);
}

tslt_val *tslt_ir_extent(tslt_ir *ir, tslt_val *x, tslt_ints axes) {
    tslt_val *sizes = tslt_ir_sizes(ir, x, axes);
    if (axes.count == 1)
        return sizes;
    int64_t product = 1;
    for (size_t i = 0; i < axes.count; i++)
        product = tslt_size_product(product, x->shape[axes.at[i]]);
    return tslt_ir_fold(ir, tslt_ir_reduce(ir, "ReduceProd", sizes, TSLT_INTS(0), true), &product);
}

tslt_ints tslt_ir_elements(tslt_ir *ir, const tslt_val *vector) {
    int64_t count = tslt_val_count(vector);
    TSLT_REQUIRE(ir, tslt_known(count), "its rank is known only when the model runs");
    tslt_ints elements = {0};
    for (int64_t i = 0; i < count; i++)
        tslt_ints_push(ir, &elements, vector->content ? vector->content[i] : TSLT_OPEN);
    return elements;
}

/* What -1 stands for in `shape`. An open size on both sides cancels out. */
static int64_t remaining_size(const tslt_val *x, const tslt_ints *shape) {
    tslt_ints had = tslt_val_shape(x);
    int64_t taken = 1;
    for (size_t i = 0; i < shape->count; i++) {
        size_t twin = 0;
        while (twin < had.count && had.at[twin] != shape->at[i])
            twin++;
        if (twin < had.count && shape->at[i] != TSLT_OPEN)
            had.at[twin] = 1;
        else if (shape->at[i] != -1)
            taken = tslt_size_product(taken, shape->at[i]);
    }
    int64_t symbol = 1;
    int64_t left = 1;
    for (size_t i = 0; i < had.count; i++) {
        int64_t *factor = tslt_known(had.at[i]) ? &left : &symbol;
        *factor = tslt_size_product(*factor, had.at[i]);
    }
    if (taken <= 0 || left < 0 || (symbol != 1 && left % taken != 0))
        return TSLT_OPEN;
    return tslt_size_product(symbol, left / taken);
}

tslt_val *tslt_ir_reshape(tslt_ir *ir, tslt_val *x, tslt_val *shape) {
    tslt_ints sizes = tslt_ir_elements(ir, shape);
    for (size_t i = 0; i < sizes.count; i++)
        if (sizes.at[i] == -1) {
            sizes.at[i] = remaining_size(x, &sizes);
            break;
        }
    if (sizes.count == x->rank && !tslt_ints_have(&sizes, TSLT_OPEN) &&
        memcmp(sizes.at, x->shape, x->rank * sizeof(int64_t)) == 0)
        return x;
    tslt_val *y = reshaped(ir, "Reshape", x, shape, sizes);
    if (y->producer)
        tslt_ir_set_int(ir, y, "allowzero", 1);
    return y;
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
    tslt_ints shape = {0};
    for (size_t axis = 0, from = 0; axis < x->rank + axes.count; axis++)
        tslt_ints_push(ir, &shape, tslt_ints_have(&axes, (int64_t)axis) ? 1 : x->shape[from++]);
    return reshaped(ir, "Unsqueeze", x, tslt_ir_ints(ir, axes), shape);
}

tslt_val *tslt_ir_squeeze(tslt_ir *ir, tslt_val *x, tslt_ints axes) {
    if (!axes.count)
        return x;
    for (size_t i = 0; i < axes.count; i++)
        TSLT_REQUIRE(ir, !tslt_clash(x->shape[axes.at[i]], 1), "axis %" PRId64 " is not of size 1",
                     axes.at[i]);
    return reshaped(ir, "Squeeze", x, tslt_ir_ints(ir, axes),
                    tslt_ir_reduced_shape(x, &axes, false));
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
    tslt_ints shape = {x->rank};
    bool moves = false;
    for (size_t i = 0; i < x->rank; i++) {
        shape.at[i] = x->shape[order.at[i]];
        moves |= order.at[i] != (int64_t)i;
    }
    if (!moves)
        return x;
    /* A weight that kept both its name and its shape would pass for the original. */
    if (x->movable && memcmp(shape.at, x->shape, x->rank * sizeof(int64_t)) != 0)
        return tslt_ir_store_transposed(ir, x, order);
    tslt_val *y = tslt_ir_emit(ir, "Transpose", TSLT_VALS(x), x->dtype, shape);
    tslt_ir_set_ints(ir, y, "perm", order);
    return y;
}

tslt_val *tslt_ir_move_axis(tslt_ir *ir, tslt_val *x, size_t from, size_t to) {
    tslt_ints others = tslt_ints_others(&TSLT_INTS((int64_t)from), x->rank);
    tslt_ints order = {x->rank};
    for (size_t i = 0; i < x->rank; i++)
        order.at[i] = i == to ? (int64_t)from : others.at[i - (i > to)];
    return tslt_ir_transpose(ir, x, order);
}

tslt_val *tslt_ir_expand(tslt_ir *ir, tslt_val *x, tslt_val *shape) {
    tslt_ints sizes = tslt_ir_broadcast(ir, tslt_val_shape(x), tslt_ir_elements(ir, shape));
    return tslt_ir_emit(ir, "Expand", TSLT_VALS(x, shape), x->dtype, sizes);
}

tslt_val *tslt_ir_filled_like(tslt_ir *ir, tslt_val *like, double number) {
    return tslt_ir_expand(ir, tslt_ir_number(ir, like->dtype, number), tslt_ir_shape(ir, like));
}

static tslt_ints joined_shape(tslt_ir *ir, tslt_vals parts, int64_t axis) {
    tslt_ints shape = tslt_val_shape(parts.at[0]);
    for (size_t i = 1; i < parts.count; i++) {
        const tslt_val *part = parts.at[i];
        TSLT_REQUIRE(ir, part->rank == shape.count && part->dtype == parts.at[0]->dtype,
                     "it joins values of different ranks or types");
        for (int64_t k = 0; k < part->rank; k++) {
            TSLT_REQUIRE(ir, k == axis || !tslt_clash(shape.at[k], part->shape[k]),
                         "it joins values that differ in axis %" PRId64, k);
            if (k == axis)
                shape.at[k] = tslt_size_sum(shape.at[k], part->shape[k]);
            else if (tslt_known(part->shape[k]))
                shape.at[k] = part->shape[k];
        }
    }
    return shape;
}

tslt_val *tslt_ir_concat(tslt_ir *ir, tslt_vals parts, int64_t axis) {
    if (parts.count == 1)
        return parts.at[0];
    tslt_val *y =
        tslt_ir_emit(ir, "Concat", parts, parts.at[0]->dtype, joined_shape(ir, parts, axis));
    tslt_ir_set_int(ir, y, "axis", axis);
    if (y->rank != 1 || (uint64_t)y->shape[0] > TSLT_IR_MAX_INTS)
        return y;
    tslt_ints content = {0};
    for (size_t i = 0; i < parts.count; i++)
        content = tslt_ints_join(ir, content, tslt_ir_elements(ir, parts.at[i]));
    return tslt_ir_fold(ir, y, content.at);
}

tslt_val *tslt_ir_gather(tslt_ir *ir, tslt_val *x, tslt_val *indices, int64_t axis) {
    tslt_ints shape = tslt_val_shape(x);
    shape.count = (size_t)axis;
    shape = tslt_ints_join(ir, shape, tslt_val_shape(indices));
    for (int64_t k = axis + 1; k < x->rank; k++)
        tslt_ints_push(ir, &shape, x->shape[k]);
    tslt_val *y = tslt_ir_emit(ir, "Gather", TSLT_VALS(x, indices), x->dtype, shape);
    tslt_ir_set_int(ir, y, "axis", axis);

    tslt_ints picked;
    if (x->rank != 1 || !x->content || !tslt_val_ints(indices, &picked))
        return y;
    for (size_t i = 0; i < picked.count; i++) {
        int64_t index = picked.at[i] + (picked.at[i] < 0 ? x->shape[0] : 0);
        TSLT_REQUIRE(ir, index >= 0 && index < x->shape[0], "index %" PRId64 " is out of range",
                     picked.at[i]);
        picked.at[i] = x->content[index];
    }
    return tslt_ir_fold(ir, y, picked.at);
}

/* An end of a slice as a position, from -1 or 0 up to `last`. */
static int64_t clamped(int64_t position, int64_t size, int64_t first, int64_t last) {
    position += position < 0 ? size : 0;
    if (position > last)
        return last;
    return position < first ? first : position;
}

tslt_val *tslt_ir_slice(tslt_ir *ir, tslt_val *x, int64_t axis, tslt_val *start, tslt_val *end,
                        int64_t step) {
    TSLT_REQUIRE(ir, step != 0 && step > -TSLT_FAR && step < TSLT_FAR, "its step is %" PRId64,
                 step);
    int64_t size = x->shape[axis];
    int64_t first = tslt_ir_elements(ir, start).at[0];
    int64_t last = tslt_ir_elements(ir, end).at[0];
    if (first == 0 && last == TSLT_FAR && step == 1)
        return x;
    tslt_ints shape = tslt_val_shape(x);
    bool is_known = tslt_known(size) && tslt_known(first) && tslt_known(last);
    shape.at[axis] = first == -1 && last == -TSLT_FAR && step == -1 ? size : TSLT_OPEN;
    if (is_known) {
        first = clamped(first, size, 0, size - (step < 0));
        last = clamped(last, size, step < 0 ? -1 : 0, size - (step < 0));
        int64_t count = (last - first + step + (step < 0 ? 1 : -1)) / step;
        shape.at[axis] = count < 0 ? 0 : count;
    }
    tslt_val *axes = tslt_ir_ints(ir, TSLT_INTS(axis));
    tslt_val *steps = tslt_ir_ints(ir, TSLT_INTS(step));
    tslt_val *y = tslt_ir_emit(ir, "Slice", TSLT_VALS(x, start, end, axes, steps), x->dtype, shape);
    if (!is_known || x->rank != 1 || !x->content)
        return y;
    int64_t content[TSLT_IR_MAX_INTS];
    for (int64_t i = 0; i < shape.at[0]; i++)
        content[i] = x->content[first + i * step];
    return tslt_ir_fold(ir, y, content);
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
    tslt_ints amounts = tslt_ir_elements(ir, pads);
    TSLT_REQUIRE(ir, amounts.count == 2 * (size_t)x->rank, "it has %zu pads at rank %u",
                 amounts.count, x->rank);
    tslt_ints shape = tslt_val_shape(x);
    for (size_t axis = 0; axis < x->rank; axis++) {
        int64_t added = tslt_size_sum(amounts.at[axis], amounts.at[axis + x->rank]);
        shape.at[axis] = added ? tslt_size_sum(shape.at[axis], added) : shape.at[axis];
    }
    tslt_val *y = tslt_ir_emit(ir, "Pad", TSLT_VALS(x, pads, fill), x->dtype, shape);
    tslt_ir_set_text(ir, y, "mode", fill ? "constant" : "reflect");
    return y;
}
