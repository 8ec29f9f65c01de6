/* Ops that run along axes. */
#include "translate/samediff/rules/rules.h"

typedef struct reduction {
    tslt_ints axes;
    bool keep;
} reduction;

static bool means_all(tslt_ints axes) {
    return !axes.count || (axes.count == 1 && axes.at[0] == INT32_MAX);
}

static tslt_ints all_if_none(tslt_ir *ir, tslt_ints axes, const tslt_val *x) {
    return means_all(axes) ? tslt_ints_run(0, x->rank) : tslt_ir_axes(ir, axes, x->rank);
}

/* The axes are the input `index` if there is one. Legacy ops take an empty input for no axes. */
static reduction read_reduction(tslt_ir *ir, const tslt_val *x, size_t index) {
    if (tslt_step_is_custom(ir))
        return (reduction){all_if_none(ir, tslt_arg_fixed_list(ir, index, 0), x),
                           tslt_arg_flag(ir, 0, tslt_arg_real_or(ir, 0, 0) != 0)};
    bool has_input = tslt_arg_count(ir) > index;
    tslt_ints axes = has_input ? tslt_arg_fixed_list(ir, index, 0) : tslt_arg_dimensions(ir);
    return (reduction){has_input && !axes.count ? axes : all_if_none(ir, axes, x),
                       tslt_arg_flag(ir, 0, tslt_arg_property(ir, "keepDims", false))};
}

/* A legacy op that keeps its axes needs them rising from 0, or ND4J may leave results unwritten. */
static void note_unwritten_results(tslt_ir *ir, const tslt_val *x, const reduction *over) {
    if (!over->keep || tslt_step_is_custom(ir) || tslt_arg_count(ir) > 1 ||
        over->axes.count == x->rank || (x->rank == 2 && over->axes.at[0] == 1))
        return;
    tslt_ints axes = tslt_arg_dimensions(ir);
    bool rises = axes.at[0] >= 0;
    for (size_t i = 1; i < axes.count; i++)
        rises &= axes.at[i] > axes.at[i - 1];
    if (!rises)
        tslt_note("%s keeps negative or unsorted axes, for which ND4J 1.0.0-M2.1 may leave results "
                  "unwritten; the model computes them all",
                  tslt_quote(ir->origin).text);
}

static tslt_val *compute(tslt_ir *ir, tslt_vals operands, const reduction *over) {
    const char *text = tslt_step_text(ir, operands.at[0]->dtype);
    return tslt_ir_reduce_formula(ir, text, operands, &over->axes, over->keep);
}

static void check_room_to_sum(tslt_ir *ir) {
    tslt_dtype dtype = tslt_arg_input(ir, 0)->dtype;
    TSLT_REQUIRE(ir, !tslt_dtype_is_integer(dtype) || tslt_dtype_bits(dtype) >= 32,
                 "ND4J reduces %s in that type, which ONNX cannot; cast it first",
                 tslt_dtype_name(dtype));
}

static tslt_val *reduce(tslt_ir *ir) {
    check_room_to_sum(ir);
    tslt_val *x = tslt_arg_data(ir, 0);
    reduction over = read_reduction(ir, x, 1);
    note_unwritten_results(ir, x, &over);
    return compute(ir, TSLT_VALS(x), &over);
}

static tslt_val *reduce_pair(tslt_ir *ir) {
    check_room_to_sum(ir);
    tslt_vals pair = tslt_arg_promoted(ir, 2);
    reduction over = read_reduction(ir, pair.at[0], 2);
    /* The second may have only the reduced axes, as a vector has against the rows of a matrix. */
    if (pair.at[1]->rank == over.axes.count)
        pair.at[1] =
            tslt_ir_unsqueeze(ir, pair.at[1], tslt_ints_others(&over.axes, pair.at[0]->rank));
    TSLT_REQUIRE(ir, pair.at[0]->rank == pair.at[1]->rank, "its operands differ in rank");
    return compute(ir, pair, &over);
}

/* The formula sees 1 for each element that is not zero, and 0 for the others. */
static tslt_val *reduce_truth(tslt_ir *ir) {
    tslt_val *x = tslt_ir_cast(ir, tslt_arg_data(ir, 0), TSLT_BOOL);
    reduction over = read_reduction(ir, x, 1);
    note_unwritten_results(ir, x, &over);
    return compute(ir, TSLT_VALS(tslt_ir_cast(ir, x, TSLT_INT64)), &over);
}

static tslt_val *deviations(tslt_ir *ir, tslt_val *x, const reduction *over) {
    return tslt_ir_reduce_formula(ir, "Sub(a, ReduceMean(a))", TSLT_VALS(x), &over->axes, true);
}

/* The formula sees the deviations from the mean, and the number to divide by. */
static tslt_val *spread(tslt_ir *ir) {
    TSLT_REQUIRE(ir, !tslt_dtype_is_integer(tslt_arg_input(ir, 0)->dtype),
                 "ND4J gives zeros for integers; cast them first");
    tslt_val *x = tslt_arg_data(ir, 0);
    reduction over = read_reduction(ir, x, 1);
    tslt_val *count = tslt_ir_squeeze(ir, tslt_ir_extent(ir, x, over.axes), TSLT_INTS(0));
    if (tslt_arg_property(ir, "biasCorrected", true))
        count = TSLT_FORMULA(ir, "Max(Sub(a, 1), 1)", count);
    return compute(ir, TSLT_VALS(deviations(ir, x, &over), tslt_ir_cast(ir, count, x->dtype)),
                   &over);
}

static tslt_val *moments(tslt_ir *ir) {
    tslt_val *x = tslt_arg_data(ir, 0);
    reduction over = read_reduction(ir, x, 1);
    tslt_step_result(ir, 1, compute(ir, TSLT_VALS(deviations(ir, x, &over)), &over));
    return tslt_ir_reduce(ir, "ReduceMean", x, over.axes, over.keep);
}

static tslt_val *clip_norm(tslt_ir *ir) {
    double limit = tslt_arg_real(ir, 0);
    tslt_val *x = tslt_arg_data(ir, 0);
    reduction over = {all_if_none(ir, tslt_arg_ints_from(ir, 0), x), true};
    return compute(ir, TSLT_VALS(x, tslt_ir_number(ir, x->dtype, limit)), &over);
}

/* ONNX runs these ops along one axis, so several go last, in their order, to be merged. */
static tslt_ints order_with_last(tslt_ir *ir, const tslt_ints *axes, size_t rank) {
    tslt_ints others = tslt_ints_others(axes, rank);
    return tslt_ints_join(ir, others, tslt_ints_others(&others, rank));
}

static tslt_val *extreme_index(tslt_ir *ir) {
    tslt_val *x = tslt_arg_data(ir, 0);
    reduction over = read_reduction(ir, x, 1);
    tslt_ints axis = over.axes;
    if (axis.count != 1) {
        axis = TSLT_INTS((int64_t)(x->rank - axis.count));
        x = tslt_ir_transpose(ir, x, order_with_last(ir, &over.axes, x->rank));
        x = tslt_ir_merge_axes(ir, x, (size_t)axis.at[0], x->rank);
    }
    tslt_ir_node *node = tslt_ir_add_node(ir, tslt_step_text(ir, x->dtype), TSLT_VALS(x), 1);
    tslt_ir_set_int(ir, node, "axis", axis.at[0]);
    tslt_ir_set_int(ir, node, "keepdims", 0);
    tslt_val *y = tslt_ir_finish(ir, node);
    /* The custom op gives a scalar if it names no axes, even when asked to keep them. */
    bool is_scalar = tslt_step_is_custom(ir) && means_all(tslt_arg_fixed_list(ir, 1, 0));
    return over.keep && !is_scalar ? tslt_ir_unsqueeze(ir, y, over.axes) : y;
}

static tslt_val *sum_along(tslt_ir *ir, tslt_val *x, int64_t axis) {
    tslt_ir_node *node = tslt_ir_add_node(ir, "CumSum", TSLT_VALS(x, tslt_ir_int(ir, axis)), 1);
    tslt_ir_set_int(ir, node, "exclusive", tslt_arg_choice(ir, 0, 1, "exclusive flag"));
    tslt_ir_set_int(ir, node, "reverse", tslt_arg_choice(ir, 1, 1, "reverse flag"));
    return tslt_ir_finish(ir, node);
}

static void multiply_in(const void *user, tslt_val **product, tslt_val *factor) {
    *product = TSLT_FORMULA((tslt_ir *)user, "Mul(a, b)", *product, factor);
}

static tslt_val *multiply_along(tslt_ir *ir, tslt_val *x, int64_t axis) {
    bool is_exclusive = tslt_arg_choice(ir, 0, 1, "exclusive flag");
    bool goes_back = tslt_arg_choice(ir, 1, 1, "reverse flag");
    axis = tslt_ir_axis(ir, axis, x->rank);
    x = tslt_ir_move_axis(ir, goes_back ? tslt_ir_reverse(ir, x, axis) : x, (size_t)axis, 0);
    tslt_val *ones = tslt_ir_expand(ir, tslt_ir_number(ir, x->dtype, 1),
                                    tslt_ir_sizes(ir, x, tslt_ints_run(1, x->rank)));
    if (is_exclusive)
        x = tslt_ir_cut(
            ir, tslt_ir_concat(ir, TSLT_VALS(tslt_ir_unsqueeze(ir, ones, TSLT_INTS(0)), x), 0), 0,
            0, -1);
    x = tslt_ir_move_axis(ir, tslt_ir_scan(ir, TSLT_VALS(ones), x, multiply_in, ir), 0,
                          (size_t)axis);
    return goes_back ? tslt_ir_reverse(ir, x, axis) : x;
}

static tslt_val *accumulate(tslt_ir *ir, tslt_val *(*along)(tslt_ir *, tslt_val *, int64_t)) {
    tslt_val *x = tslt_arg_data(ir, 0);
    tslt_ints listed = tslt_arg_fixed_list(ir, 1, 2);
    tslt_ints axes = {0}; /* Java lists them twice */
    for (size_t i = 0; i < listed.count; i++)
        if (!tslt_ints_have(&axes, listed.at[i]))
            tslt_ints_push(ir, &axes, listed.at[i]);
    axes = all_if_none(ir, axes, x);
    if (axes.count == 1)
        return along(ir, x, axes.at[0]);

    tslt_ints order = order_with_last(ir, &axes, x->rank);
    tslt_ints back = {order.count};
    for (size_t i = 0; i < order.count; i++)
        back.at[order.at[i]] = (int64_t)i;
    x = tslt_ir_transpose(ir, x, order);
    tslt_val *sums = along(ir, tslt_ir_merge_axes(ir, x, x->rank - axes.count, x->rank), -1);
    return tslt_ir_transpose(ir, tslt_ir_reshape(ir, sums, tslt_ir_shape(ir, x)), back);
}

static tslt_val *running_sum(tslt_ir *ir) {
    return accumulate(ir, sum_along);
}

static tslt_val *running_product(tslt_ir *ir) {
    return accumulate(ir, multiply_along);
}

static tslt_val *count_matches(tslt_ir *ir) {
    tslt_val *x = tslt_arg_matches(ir, tslt_arg_data(ir, 0), 1);
    reduction over = read_reduction(ir, x, 1);
    return tslt_ir_reduce(ir, "ReduceSum", tslt_ir_cast(ir, x, TSLT_INT64), over.axes, over.keep);
}

static tslt_val *softmax(tslt_ir *ir) {
    tslt_arg_expect_rank(ir, 0, 2);
    tslt_val *x = tslt_arg_data(ir, 0);
    return tslt_layer_softmax(ir, tslt_step_text(ir, x->dtype), x, tslt_arg_int_or(ir, 0, -1));
}

/* Java writes `sorted` and then k, but the op reads the first as k. The op is what runs. */
static tslt_val *top_k(tslt_ir *ir) {
    TSLT_REQUIRE(ir, tslt_arg_flag(ir, 0, true), "ONNX leaves the order of unsorted results open");
    tslt_val *x = tslt_arg_data(ir, 0);
    tslt_val *k = tslt_ir_cut(ir, tslt_arg_list(ir, 1, 0), 0, 0, 1);
    TSLT_REQUIRE(ir, tslt_ir_elements(ir, k).at[0] != 0, "its k is 0");
    tslt_ir_node *node = tslt_ir_add_node(ir, "TopK", TSLT_VALS(x, k), 2);
    tslt_val *values = tslt_ir_finish(ir, node);
    tslt_step_result(ir, 1, node->outputs.at[1]);
    return values;
}

#define COSINE                                                                                     \
    "Div(ReduceSum(Mul(a, b)), Mul(Sqrt(ReduceSum(Mul(a, a))), Sqrt(ReduceSum(Mul(b, b)))))"

const tslt_sd_rule tslt_sd_reduction_rules[] = {
    {"reduce_sum", TSLT_WIDE, reduce, "ReduceSum(a)"},
    {"reduce_max", TSLT_WIDE, reduce, "ReduceMax(a)"},
    {"reduce_min", TSLT_WIDE, reduce, "ReduceMin(a)"},
    {"reduce_prod", TSLT_WIDE, reduce, "ReduceProd(a)"},
    {"reduce_mean", TSLT_FLOATS, reduce, "ReduceMean(a)"},
    {"reduce_norm1", TSLT_FLOATS, reduce, "ReduceSum(Abs(a))"},
    {"reduce_norm2", TSLT_FLOATS, reduce, "Sqrt(ReduceSum(Mul(a, a)))"},
    {"reduce_normmax", TSLT_FLOATS, reduce, "ReduceMax(Abs(a))"},
    {"reduce_sqnorm", TSLT_FLOATS, reduce, "ReduceSum(Mul(a, a))"},
    {"reduce_logsumexp", TSLT_FLOATS, reduce, "ReduceLogSumExp(a)"},
    {"asum", TSLT_WIDE, reduce, "ReduceSum(Abs(a))"},
    {"amax", TSLT_WIDE, reduce, "ReduceMax(Abs(a))"},
    {"amin", TSLT_WIDE, reduce, "ReduceMin(Abs(a))"},
    {"amean", TSLT_FLOATS, reduce, "ReduceMean(Abs(a))"},
    {"any", TSLT_ANY, reduce_truth, "Greater(ReduceSum(a), 0)"},
    {"all", TSLT_ANY, reduce_truth, "Equal(ReduceSum(Sub(1, a)), 0)"},
    {"countNonZero", TSLT_ANY, reduce_truth, "ReduceSum(a)"},
    {"countZero", TSLT_ANY, reduce_truth, "ReduceSum(Sub(1, a))"},
    {"var", TSLT_FLOATS, spread, "Div(ReduceSum(Mul(a, a)), b)"},
    {"std", TSLT_FLOATS, spread, "Sqrt(Div(ReduceSum(Mul(a, a)), b))"},
    {"moments", TSLT_FLOATS, moments, "ReduceMean(Mul(a, a))"},
    {"dot", TSLT_FLOATS, reduce_pair, "ReduceSum(Mul(a, b))"},
    {"cosinesimilarity", TSLT_FLOATS, reduce_pair, COSINE},
    {"cosinedistance", TSLT_FLOATS, reduce_pair, "Sub(1, " COSINE ")"},
    {"euclidean", TSLT_FLOATS, reduce_pair, "c = Sub(a, b); Sqrt(ReduceSum(Mul(c, c)))"},
    {"manhattan", TSLT_FLOATS, reduce_pair, "ReduceSum(Abs(Sub(a, b)))"},
    {"clipbynorm", TSLT_FLOATS, clip_norm,
     "c = Sqrt(ReduceSum(Mul(a, a))); Mul(a, Where(Greater(c, b), Div(b, c), 1))"},
    {"argmax", TSLT_NUMBERS, extreme_index, "ArgMax"},
    {"argmin", TSLT_NUMBERS, extreme_index, "ArgMin"},
    {"imax", TSLT_NUMBERS, extreme_index, "ArgMax"},
    {"imin", TSLT_NUMBERS, extreme_index, "ArgMin"},
    {"cumsum", TSLT_WIDE, running_sum},
    {"cumprod", TSLT_WIDE, running_product},
    {"match_condition", TSLT_NUMBERS, count_matches},
    {"softmax", TSLT_FLOATS, softmax, "Softmax"},
    {"log_softmax", TSLT_FLOATS, softmax, "LogSoftmax"},
    {"top_k", TSLT_NUMBERS, top_k},
    {0},
};
