/* Matrix products, and the layers that are made of them. */
#include "translate/samediff/rules/rules.h"

static tslt_val *flipped(tslt_ir *ir, tslt_val *x, bool flip) {
    return flip && x->rank > 1 ? tslt_ir_move_axis(ir, x, x->rank - 1, x->rank - 2) : x;
}

/* The second real setting scales what the output held before, which in a graph is nothing. */
static tslt_val *matmul(tslt_ir *ir) {
    TSLT_REQUIRE(ir, tslt_arg_real_or(ir, 1, 0) == 0, "its beta adds memory that was never set");
    tslt_arg_expect_rank(ir, 0, 2);
    tslt_arg_expect_rank(ir, 1, 2);
    tslt_vals pair = tslt_arg_promoted(ir, 2);
    tslt_val *a = flipped(ir, pair.at[0], tslt_arg_int_or(ir, 0, 0));
    tslt_val *b = flipped(ir, pair.at[1], tslt_arg_int_or(ir, 1, 0));
    tslt_val *y = flipped(ir, tslt_ir_matmul(ir, a, b), tslt_arg_int_or(ir, 2, 0));
    double alpha = tslt_arg_real_or(ir, 0, 1);
    return alpha == 1 ? y : TSLT_FORMULA(ir, "Mul(a, b)", y, tslt_ir_number(ir, y->dtype, alpha));
}

static tslt_val *linear(tslt_ir *ir) {
    tslt_arg_expect_rank(ir, 0, 2);
    tslt_val *x = tslt_arg_data(ir, 0);
    tslt_val *weights = flipped(ir, tslt_arg_like(ir, 1, x), tslt_arg_int_or(ir, 0, 0) == 1);
    return TSLT_FORMULA(ir, tslt_step_text(ir, x->dtype), x, weights, tslt_arg_like(ir, 2, x));
}

static tslt_val *add_bias(tslt_ir *ir) {
    tslt_val *x = tslt_arg_data(ir, 0);
    int64_t axis = tslt_ir_axis(ir, tslt_arg_flag(ir, 0, false) ? 1 : -1, x->rank);
    return TSLT_FORMULA(ir, "Add(a, b)", x,
                        tslt_ir_along(ir, tslt_arg_like(ir, 1, x), (size_t)axis, x->rank));
}

/* The settings are a count and that many axes, for each operand. */
static tslt_val *tensor_dot(tslt_ir *ir) {
    size_t count = (size_t)tslt_arg_choice(ir, 0, TSLT_IR_MAX_RANK, "count of axes");
    TSLT_REQUIRE(ir,
                 tslt_arg_int_count(ir) == 2 * count + 2 &&
                     tslt_arg_int(ir, count + 1) == (int64_t)count,
                 "its lists of axes are incomplete");
    tslt_vals pair = tslt_arg_promoted(ir, 2);
    tslt_val *a = pair.at[0];
    tslt_val *b = pair.at[1];
    tslt_ints summed_a = tslt_ir_axes(ir, tslt_arg_ints(ir, 1, count), a->rank);
    tslt_ints summed_b = tslt_ir_axes(ir, tslt_arg_ints(ir, count + 2, count), b->rank);
    tslt_ints kept_a = tslt_ints_others(&summed_a, a->rank);
    tslt_ints kept_b = tslt_ints_others(&summed_b, b->rank);
    tslt_vals sizes = TSLT_VALS(tslt_ir_sizes(ir, a, kept_a), tslt_ir_sizes(ir, b, kept_b));

    a = tslt_ir_transpose(ir, a, tslt_ints_join(ir, kept_a, summed_a));
    a = tslt_ir_merge_axes(ir, a, kept_a.count, a->rank);
    b = tslt_ir_transpose(ir, b, tslt_ints_join(ir, summed_b, kept_b));
    b = tslt_ir_merge_axes(ir, tslt_ir_merge_axes(ir, b, count, b->rank), 0, count);
    return tslt_ir_reshape(ir, tslt_ir_matmul(ir, a, b), tslt_ir_concat(ir, sizes, 0));
}

/* Each operand is [batch, (head,) feature, time]. The mask, if any, is the input `mask_index`. */
static tslt_val *attend(tslt_ir *ir, tslt_val *const operands[3], size_t mask_index) {
    tslt_val *keys = operands[1];
    int64_t axis = keys->rank - 2;
    tslt_val *features = tslt_ir_sizes(ir, keys, TSLT_INTS(axis));
    tslt_val *scores = tslt_ir_matmul(ir, flipped(ir, keys, true), operands[0]);
    if (tslt_arg_int(ir, 0))
        scores = TSLT_FORMULA(ir, "Div(a, Sqrt(Number(b)))", scores, features);
    if (tslt_arg_count(ir) > mask_index) {
        tslt_val *mask = tslt_ir_cast(ir, tslt_arg_input(ir, mask_index), scores->dtype);
        TSLT_REQUIRE(ir, mask->rank == 2, "its mask is not a matrix");
        mask = tslt_ir_unsqueeze(ir, mask, keys->rank == 4 ? TSLT_INTS(1, 3) : TSLT_INTS(2));
        scores = TSLT_FORMULA(ir, "Add(a, Mul(Sub(b, 1), 1e9))", scores, mask);
    }
    tslt_val *weights = tslt_layer_softmax(ir, "Softmax", scores, axis);
    tslt_step_result(ir, 1, weights);
    return tslt_ir_matmul(ir, operands[2], weights);
}

static tslt_val *attention(tslt_ir *ir) {
    for (size_t i = 0; i < 3; i++)
        tslt_arg_expect_rank(ir, i, 3);
    tslt_vals operands = tslt_arg_promoted(ir, 3);
    unsigned rank = operands.at[0]->rank;
    TSLT_REQUIRE(ir,
                 (rank == 3 || rank == 4) && operands.at[1]->rank == rank &&
                     operands.at[2]->rank == rank,
                 "its queries, keys and values must all have rank 3, or all rank 4");
    return attend(ir, operands.at, 3);
}

static tslt_val *multi_head_attention(tslt_ir *ir) {
    tslt_dtype dtype = tslt_arg_ranked(ir, 0, 3)->dtype;
    tslt_val *heads[3];
    for (size_t i = 0; i < 3; i++) {
        tslt_val *x = tslt_ir_cast(ir, tslt_arg_ranked(ir, i, 3), dtype);
        tslt_val *projection = tslt_ir_cast(ir, tslt_arg_ranked(ir, 3 + i, 3), dtype);
        heads[i] = tslt_ir_matmul(ir, projection, tslt_ir_unsqueeze(ir, x, TSLT_INTS(1)));
    }
    tslt_val *joined = tslt_ir_merge_axes(ir, attend(ir, heads, 7), 1, 3);
    return tslt_ir_matmul(ir, flipped(ir, tslt_arg_like(ir, 6, joined), true), joined);
}

const tslt_sd_rule tslt_sd_product_rules[] = {
    {"matmul", TSLT_WIDE, matmul},
    {"mmul", TSLT_WIDE, matmul},
    {"xw_plus_b", TSLT_FLOATS, linear, "Add(MatMul(a, b), c)"},
    {"relu_layer", TSLT_FLOATS, linear, "Relu(Add(MatMul(a, b), c))"},
    {"biasadd", TSLT_NUMBERS, add_bias},
    {"tensordot", TSLT_WIDE, tensor_dot},
    {"dot_product_attention", TSLT_FLOATS, attention},
    {"multi_head_dot_product_attention", TSLT_FLOATS, multi_head_attention},
    {0},
};
