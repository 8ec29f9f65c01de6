/* Ops that reduce the rows that share an id. A rule's text is the reduction of ONNX's ScatterND. */
#include "translate/samediff/rules/rules.h"

typedef struct segments {
    tslt_val *rows;
    tslt_val *ids;   /* [rows, 1] */
    tslt_val *count; /* a vector of one element */
    bool is_sorted;
} segments;

/* An unsorted op is given the count. A sorted one goes up to the last id. */
static segments read_segments(tslt_ir *ir) {
    segments s = {.rows = tslt_arg_data(ir, 0)};
    tslt_val *ids = tslt_ir_cast(ir, tslt_arg_input(ir, 1), TSLT_INT64);
    TSLT_REQUIRE(ir, s.rows->rank && ids->rank == 1, "it needs rows, and a vector of their ids");
    s.ids = tslt_ir_unsqueeze(ir, ids, TSLT_INTS(1));
    s.is_sorted = tslt_arg_count(ir) < 3 && !tslt_arg_int_count(ir);
    s.count = s.is_sorted ? TSLT_FORMULA(ir, "Add(a, 1)",
                                         tslt_ir_reduce(ir, "ReduceMax", ids, TSLT_INTS(0), true))
                          : tslt_ir_cut(ir, tslt_arg_list(ir, 2, 0), 0, 0, 1);
    return s;
}

static tslt_val *scatter(tslt_ir *ir, const segments *s, tslt_val *rows, const char *reduction,
                         double start) {
    tslt_vals shape = TSLT_VALS(s->count, tslt_ir_sizes(ir, rows, tslt_ints_run(1, rows->rank)));
    tslt_val *all =
        tslt_ir_expand(ir, tslt_ir_number(ir, rows->dtype, start), tslt_ir_concat(ir, shape, 0));
    return tslt_ir_apply_text(ir, "ScatterND", TSLT_VALS(all, s->ids, rows), "reduction",
                              reduction);
}

/* How many rows each has, shaped to broadcast against the result. */
static tslt_val *sizes_of(tslt_ir *ir, const segments *s) {
    tslt_val *ones = tslt_ir_expand(ir, tslt_ir_number(ir, TSLT_INT64, 1),
                                    tslt_ir_sizes(ir, s->ids, TSLT_INTS(0)));
    return tslt_ir_along(ir, scatter(ir, s, ones, "add", 0), 0, s->rows->rank);
}

static tslt_val *sum_or_product(tslt_ir *ir) {
    segments s = read_segments(ir);
    const char *reduction = tslt_step_text(ir, s.rows->dtype);
    return scatter(ir, &s, s.rows, reduction, strcmp(reduction, "mul") == 0);
}

/* An empty segment gives 0 in a sorted op, and the far end of the type in an unsorted one. */
static tslt_val *extreme(tslt_ir *ir) {
    segments s = read_segments(ir);
    const char *reduction = tslt_step_text(ir, s.rows->dtype);
    double largest = tslt_largest_number(s.rows->dtype);
    tslt_val *y =
        scatter(ir, &s, s.rows, reduction, strcmp(reduction, "max") == 0 ? -largest : largest);
    if (!s.is_sorted)
        return y;
    return TSLT_FORMULA(ir, "Where(b, a, 0)", y, tslt_ir_cast(ir, sizes_of(ir, &s), TSLT_BOOL));
}

/* The text is a formula of the sums and the sizes. */
static tslt_val *divided_sum(tslt_ir *ir) {
    segments s = read_segments(ir);
    return TSLT_FORMULA(ir, tslt_step_text(ir, s.rows->dtype), scatter(ir, &s, s.rows, "add", 0),
                        sizes_of(ir, &s));
}

#define MEAN "Div(a, Max(Number(b), 1))"

const tslt_sd_rule tslt_sd_segment_rules[] = {
    {"segment_sum", TSLT_WIDE, sum_or_product, "add"},
    {"segment_prod", TSLT_WIDE, sum_or_product, "mul"},
    {"segment_max", TSLT_FLOATS | TSLT_BIT(TSLT_INT32), extreme, "max"},
    {"segment_min", TSLT_FLOATS | TSLT_BIT(TSLT_INT32), extreme, "min"},
    {"segment_mean", TSLT_FLOATS, divided_sum, MEAN},
    {"unsorted_segment_sum", TSLT_WIDE, sum_or_product, "add"},
    {"unsorted_segment_prod", TSLT_WIDE, sum_or_product, "mul"},
    {"unsorted_segment_max", TSLT_FLOATS | TSLT_BIT(TSLT_INT32), extreme, "max"},
    {"unsorted_segment_min", TSLT_FLOATS | TSLT_BIT(TSLT_INT32), extreme, "min"},
    {"unsorted_segment_mean", TSLT_FLOATS, divided_sum, MEAN},
    {"unsorted_segment_sqrt_n", TSLT_FLOATS, divided_sum, "Div(a, Sqrt(Max(Number(b), 1)))"},
    {0},
};
