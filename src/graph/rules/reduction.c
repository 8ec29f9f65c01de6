/* Operators that reduce axes. */
#include "graph/rules/call.h"

typedef tslt_length combine_fn(const tslt_call *call, tslt_length a, tslt_length b);

enum {
    NOT_EVALUATED,
    SUM,
    PRODUCT,
    LEAST,
    MOST
};

static void reduce(tslt_call *call, uint64_t mask) {
    const tslt_value_type *x = input(call, 0);
    bool keeps = tslt_call_integer(call, "keepdims", 1) == 1;
    tslt_length shape[TSLT_MAX_RANK];
    int rank = 0;
    for (int i = 0; i < x->rank; i++)
        if (keeps || !(mask >> i & 1))
            shape[rank++] = mask >> i & 1 ? 1 : x->shape[i];
    tslt_call_shape(call, 0, rank, shape);
}

/* Shapes are multiplied out, and the like. */
static void evaluate_whole(tslt_call *call) {
    static combine_fn *const combine[] = {
        [SUM] = plus, [PRODUCT] = times, [LEAST] = least_of, [MOST] = most_of};
    const tslt_value_type *x = input(call, 0);
    if (!call->variant || !x->count || x->dtype != TSLT_INT64 ||
        tslt_length_product(call->lengths, call->outputs->shape, call->outputs->rank) != 1)
        return;
    tslt_length *out = tslt_call_elements(call, 0);
    for (size_t i = 0; out && i < x->count; i++)
        *out = i ? combine[call->variant](call, *out, x->elements[i]) : x->elements[0];
}

static void infer_reduce(tslt_call *call) {
    tslt_numbers axes = tslt_call_numbers(call, "axes", 1);
    int rank = rank_of(call, 0);
    uint64_t mask = UINT64_MAX;
    tslt_call_rank(call, 1, 0, 1);
    if (rank < 0)
        return;
    if (!axes.count && tslt_call_integer(call, "noop_with_empty_axes", 0)) {
        tslt_rule_same_shape(call);
    } else if (!axes.count || tslt_call_axes(call, axes, rank, true, NULL, &mask)) {
        reduce(call, mask);
        evaluate_whole(call);
    } else if (tslt_call_integer(call, "keepdims", 1) == 1) {
        tslt_length *shape = copy_shape(call, 0, 0);
        for (int i = 0; i < rank; i++)
            shape[i] = shape[i] == 1 ? 1 : UNKNOWN;
    } else if (axes.count == 1 && rank) {
        tslt_call_shape(call, 0, rank - 1, NULL);
    }
}

static void infer_arg(tslt_call *call) {
    int axis = tslt_call_axis(call, tslt_call_integer(call, "axis", 0), rank_of(call, 0));
    if (axis >= 0)
        reduce(call, (uint64_t)1 << axis);
}

static void infer_global_pool(tslt_call *call) {
    if (tslt_call_rank(call, 0, 2, TSLT_MAX_RANK))
        reduce(call, tslt_call_integer(call, "channels_last", 0)
                         ? ~((uint64_t)1 << (rank_of(call, 0) - 1) | 1)
                         : ~(uint64_t)3);
}

static void infer_det(tslt_call *call) {
    if (!tslt_call_rank(call, 0, 2, TSLT_MAX_RANK))
        return;
    tslt_call_agree(call, length_of(call, 0, -2), length_of(call, 0, -1), "the last two lengths");
    tslt_call_shape(call, 0, rank_of(call, 0) - 2, input(call, 0)->shape);
}

static void infer_loss(tslt_call *call) {
    const tslt_value_type *scores = input(call, 0);
    bool keeps = tslt_string_is(tslt_call_text(call, "reduction"), "none");
    if (!keeps)
        tslt_call_shape(call, 0, 0, NULL);
    share_shape(call, 1, scores);
    if (!tslt_call_rank(call, 0, 2, TSLT_MAX_RANK))
        return;
    tslt_length shape[TSLT_MAX_RANK];
    for (int i = 0; i < scores->rank - 1; i++)
        shape[i] = scores->shape[i + (i > 0)];
    tslt_call_expect_shape(call, 1, scores->rank - 1, shape);
    tslt_call_rank(call, 2, 1, 1);
    if (keeps)
        tslt_call_shape(call, 0, scores->rank - 1, shape);
}

const tslt_rule tslt_reduction_rules[] = {
    {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMean ReduceSumSquare", infer_reduce},
    {"ReduceSum", infer_reduce, SUM},
    {"ReduceProd", infer_reduce, PRODUCT},
    {"ReduceMin", infer_reduce, LEAST},
    {"ReduceMax", infer_reduce, MOST},
    {"ArgMax ArgMin", infer_arg},
    {"GlobalAveragePool GlobalLpPool GlobalMaxPool", infer_global_pool},
    {"Det", infer_det},
    {"NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", infer_loss},
    {"QLinearGlobalAveragePool", infer_global_pool, .domain = TSLT_DOMAIN_MICROSOFT},
    {0},
};
