/* Ops that read or change a shape, and that join, split and pad. */
#include "translate/samediff/rules/rules.h"

static tslt_val *shape_of(tslt_ir *ir) {
    return tslt_ir_shape(ir, tslt_arg_data(ir, 0));
}

static tslt_val *size(tslt_ir *ir) {
    tslt_val *x = tslt_arg_data(ir, 0);
    return tslt_ir_squeeze(ir, tslt_ir_extent(ir, x, tslt_ints_run(0, x->rank)), TSLT_INTS(0));
}

static tslt_val *size_at(tslt_ir *ir) {
    tslt_val *x = tslt_arg_data(ir, 0);
    int64_t axis = tslt_ir_axis(ir, tslt_arg_int(ir, 0), x->rank);
    return tslt_ir_gather(ir, tslt_ir_shape(ir, x), tslt_ir_int(ir, axis), 0);
}

static tslt_val *rank(tslt_ir *ir) {
    return tslt_ir_int(ir, tslt_arg_data(ir, 0)->rank);
}

static tslt_val *reverse_axes(tslt_ir *ir, tslt_val *x) {
    tslt_ints order = {x->rank};
    for (size_t i = 0; i < x->rank; i++)
        order.at[i] = (int64_t)(x->rank - 1 - i);
    return tslt_ir_transpose(ir, x, order);
}

/* Newer files put an order, negated, before the sizes. It says only how the result is stored: ND4J
 * takes the elements row by row in either. */
static tslt_val *reshape(tslt_ir *ir) {
    int64_t order = tslt_arg_int_or(ir, 0, 0);
    tslt_val *x = tslt_arg_data(ir, 0);
    return tslt_ir_reshape(ir, x, tslt_arg_list(ir, 1, order == -'c' || order == -'f'));
}

static tslt_val *flatten(tslt_ir *ir) {
    bool by_column = tslt_arg_int(ir, 0) == 'f';
    tslt_vals parts = tslt_arg_promoted(ir, tslt_max(tslt_arg_count(ir), 1));
    for (size_t i = 0; i < parts.count; i++) {
        tslt_val *part = by_column ? reverse_axes(ir, parts.at[i]) : parts.at[i];
        parts.at[i] = tslt_ir_merge_axes(ir, part, 0, part->rank);
    }
    return tslt_ir_concat(ir, parts, 0);
}

static tslt_val *flatten_2d(tslt_ir *ir) {
    tslt_val *x = tslt_arg_data(ir, 0);
    int64_t axis = tslt_arg_int(ir, 0);
    axis = axis == x->rank ? axis : tslt_ir_axis(ir, axis, x->rank);
    return tslt_ir_merge_axes(ir, tslt_ir_merge_axes(ir, x, (size_t)axis, x->rank), 0,
                              (size_t)axis);
}

static tslt_val *permute(tslt_ir *ir) {
    tslt_val *x = tslt_arg_data(ir, 0);
    tslt_ints order = tslt_arg_fixed_list(ir, 1, 0);
    for (size_t i = 0; i < order.count; i++)
        TSLT_REQUIRE(ir, order.at[i] >= 0, "ND4J ignores an order with a negative axis");
    return order.count ? tslt_ir_transpose(ir, x, tslt_ir_axes(ir, order, x->rank))
                       : reverse_axes(ir, x);
}

static tslt_val *expand_dims(tslt_ir *ir) {
    tslt_val *x = tslt_arg_data(ir, 0);
    int64_t axis = tslt_ir_axis(ir, tslt_arg_fixed_int(ir, 1, 0, 0), x->rank + 1);
    return tslt_ir_unsqueeze(ir, x, TSLT_INTS(axis));
}

static tslt_val *squeeze(tslt_ir *ir) {
    tslt_val *x = tslt_arg_data(ir, 0);
    tslt_ints named = tslt_ir_axes(ir, tslt_arg_fixed_list(ir, 1, 0), x->rank);
    tslt_ints axes = {0};
    for (int64_t axis = 0; axis < x->rank; axis++) {
        TSLT_REQUIRE(ir, named.count || tslt_known(x->shape[axis]),
                     "its rank depends on the size of the input");
        if ((!named.count || tslt_ints_have(&named, axis)) && !tslt_clash(x->shape[axis], 1))
            tslt_ints_push(ir, &axes, axis);
    }
    return tslt_ir_squeeze(ir, x, axes);
}

static tslt_val *concat(tslt_ir *ir) {
    size_t count = tslt_max(tslt_arg_count(ir), 1);
    bool axis_is_input = tslt_arg_flag(ir, 0, false) && count > 1;
    count -= axis_is_input;
    int64_t axis = axis_is_input ? tslt_arg_fixed_int(ir, count, 0, 0) : tslt_arg_int(ir, 0);
    tslt_vals parts = tslt_arg_promoted(ir, count);
    parts.count = 0;
    for (size_t i = 0; i < count; i++) {
        tslt_val *part = parts.at[i];
        bool is_needed = tslt_val_count(part) != 0 || (i + 1 == count && !parts.count);
        if (is_needed)
            parts.at[parts.count++] = part->rank ? part : tslt_ir_unsqueeze(ir, part, TSLT_INTS(0));
    }
    return tslt_ir_concat(ir, parts, tslt_ir_axis(ir, axis, parts.at[0]->rank));
}

static tslt_val *stack(tslt_ir *ir) {
    tslt_vals parts = tslt_arg_promoted(ir, tslt_max(tslt_arg_count(ir), 1));
    int64_t axis = tslt_arg_int_or(ir, 0, 0);
    for (size_t i = 0; i < parts.count; i++)
        parts.at[i] = tslt_ir_unsqueeze(ir, parts.at[i],
                                        TSLT_INTS(tslt_ir_axis(ir, axis, parts.at[i]->rank + 1)));
    return tslt_ir_concat(ir, parts, tslt_ir_axis(ir, axis, parts.at[0]->rank));
}

static tslt_val *unstack(tslt_ir *ir) {
    tslt_val *x = tslt_arg_data(ir, 0);
    int64_t axis = tslt_ir_axis(ir, tslt_arg_int(ir, 0), x->rank);
    size_t count = tslt_step_result_count(ir);
    TSLT_REQUIRE(ir, !tslt_clash(x->shape[axis], (int64_t)count),
                 "it has %zu results for an axis of %" PRId64, count, x->shape[axis]);
    for (size_t i = 1; i < count; i++)
        tslt_step_result(ir, i, tslt_ir_gather(ir, x, tslt_ir_int(ir, (int64_t)i), axis));
    return tslt_ir_gather(ir, x, tslt_ir_int(ir, 0), axis);
}

/* `sizes` may be NULL for equal parts. */
static tslt_val *split_into(tslt_ir *ir, tslt_val *x, int64_t axis, tslt_val *sizes) {
    size_t count = tslt_step_result_count(ir);
    int64_t whole = x->shape[axis];
    TSLT_REQUIRE(ir, sizes || !tslt_known(whole) || whole % (int64_t)count == 0,
                 "an axis of %" PRId64 " does not divide into %zu", whole, count);
    tslt_ir_node *node = tslt_ir_add_node(ir, "Split", TSLT_VALS(x, sizes), count);
    tslt_ir_set_int(ir, node, "axis", axis);
    if (!sizes)
        tslt_ir_set_int(ir, node, "num_outputs", (int64_t)count);
    tslt_val *first = tslt_ir_finish(ir, node);
    for (size_t i = 1; i < count; i++)
        tslt_step_result(ir, i, node->outputs.at[i]);
    return first;
}

/* An axis that is given as an input may come first or second. */
static tslt_val *split(tslt_ir *ir) {
    TSLT_REQUIRE(ir, tslt_arg_int(ir, 0) == (int64_t)tslt_step_result_count(ir),
                 "it does not have a result for each part");
    size_t data = tslt_arg_count(ir) > 1 && tslt_arg_input(ir, 0)->rank == 0;
    tslt_val *x = tslt_arg_data(ir, data);
    return split_into(ir, x, tslt_ir_axis(ir, tslt_arg_fixed_int(ir, 1 - data, 1, 0), x->rank),
                      NULL);
}

static tslt_val *split_sized(tslt_ir *ir) {
    tslt_val *x = tslt_arg_data(ir, 0);
    TSLT_REQUIRE(ir, tslt_arg_count(ir) > 1, "it has no sizes");
    tslt_val *sizes = tslt_arg_list(ir, 1, 0);
    TSLT_REQUIRE(ir, !tslt_clash(sizes->shape[0], (int64_t)tslt_step_result_count(ir)),
                 "it does not have a result for each part");
    return split_into(ir, x, tslt_ir_axis(ir, tslt_arg_fixed_int(ir, 2, 0, 0), x->rank), sizes);
}

static tslt_val *tile(tslt_ir *ir) {
    tslt_val *x = tslt_arg_data(ir, 0);
    return tslt_ir_apply(ir, "Tile", TSLT_VALS(x, tslt_arg_list(ir, 1, 0)));
}

static tslt_val *broadcast_to(tslt_ir *ir) {
    TSLT_REQUIRE(ir, tslt_arg_count(ir) > 1, "it has no shape");
    tslt_val *x = tslt_arg_data(ir, 0);
    return tslt_ir_expand(ir, x, tslt_arg_list(ir, 1, 0));
}

/* ONNX has no mode that repeats the edge in its mirror image. */
static tslt_val *pad_symmetrically(tslt_ir *ir, tslt_val *x) {
    tslt_ints pads = tslt_arg_fixed_list(ir, 1, SIZE_MAX);
    for (int64_t axis = 0; axis < x->rank; axis++) {
        int64_t before = pads.at[2 * axis];
        int64_t after = pads.at[2 * axis + 1];
        TSLT_REQUIRE(ir, before >= 0 && after >= 0, "it has a negative pad");
        if (!before && !after)
            continue;
        tslt_val *head = tslt_ir_reverse(ir, tslt_ir_cut(ir, x, axis, 0, before), axis);
        tslt_val *tail = tslt_ir_cut(ir, tslt_ir_reverse(ir, x, axis), axis, 0, after);
        x = tslt_ir_concat(ir, before ? TSLT_VALS(head, x, tail) : TSLT_VALS(x, tail), axis);
    }
    return x;
}

enum {
    PAD_CONSTANT,
    PAD_REFLECT,
    PAD_SYMMETRIC
};

static tslt_val *pad_in_mode(tslt_ir *ir, int64_t mode) {
    tslt_val *x = tslt_arg_data(ir, 0);
    tslt_val *pairs = tslt_arg_list(ir, 1, SIZE_MAX);
    tslt_val *fill = tslt_arg_scalar(ir, 2, 0, 0, x->dtype);
    TSLT_REQUIRE(ir, !tslt_clash(pairs->shape[0], 2 * (int64_t)x->rank),
                 "it does not have two pads for each axis");
    if (mode == PAD_SYMMETRIC)
        return pad_symmetrically(ir, x);
    tslt_ints order = {2 * (size_t)x->rank};
    for (size_t i = 0; i < order.count; i++)
        order.at[i] = (int64_t)(i % x->rank * 2 + i / x->rank);
    tslt_val *pads = tslt_ir_gather(ir, pairs, tslt_ir_ints(ir, order), 0);
    return tslt_ir_pad(ir, x, pads, mode == PAD_CONSTANT ? fill : NULL);
}

static tslt_val *pad(tslt_ir *ir) {
    return pad_in_mode(ir, tslt_arg_choice(ir, 0, PAD_SYMMETRIC, "mode"));
}

static tslt_val *mirror_pad(tslt_ir *ir) {
    return pad_in_mode(ir, PAD_REFLECT + tslt_arg_choice(ir, 0, 1, "mode"));
}

const tslt_sd_rule tslt_sd_shape_rules[] = {
    {"shape_of", TSLT_ANY, shape_of},
    {"size", TSLT_ANY, size},
    {"size_at", TSLT_ANY, size_at},
    {"rank", TSLT_ANY, rank},
    {"reshape", TSLT_ANY, reshape},
    {"flatten", TSLT_ANY, flatten},
    {"flatten_2d", TSLT_ANY, flatten_2d},
    {"permute", TSLT_ANY, permute},
    {"transpose", TSLT_ANY, permute},
    {"expand_dims", TSLT_ANY, expand_dims},
    {"squeeze", TSLT_ANY, squeeze},
    {"concat", TSLT_ANY, concat},
    {"stack", TSLT_ANY, stack},
    {"unstack", TSLT_ANY, unstack},
    {"split", TSLT_ANY, split},
    {"split_v", TSLT_ANY, split_sized},
    {"tile", TSLT_ANY, tile},
    {"broadcast_to", TSLT_ANY, broadcast_to},
    {"pad", TSLT_ANY, pad},
    {"mirror_pad", TSLT_ANY, mirror_pad},
    {0},
};
