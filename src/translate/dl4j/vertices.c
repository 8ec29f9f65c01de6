/* The vertices of a ComputationGraph that are not layers. */
#include "translate/dl4j/rules.h"

static tslt_val *merge(const tslt_dl4j_step *s, tslt_val *x) {
    return tslt_ir_concat(s->ir, s->inputs,
                          tslt_ir_axis(s->ir, tslt_dl4j_int(s, "mergeAxis", 1), x->rank));
}

static tslt_val *stack(const tslt_dl4j_step *s, tslt_val *x) {
    (void)x;
    return tslt_ir_concat(s->ir, s->inputs, 0);
}

static tslt_val *unstack(const tslt_dl4j_step *s, tslt_val *x) {
    tslt_ir *ir = s->ir;
    int64_t part = tslt_dl4j_int(s, "from", 0), count = tslt_dl4j_int(s, "stackSize", 0);
    TSLT_REQUIRE(ir, part >= 0 && part < count, "it takes part %" PRId64 " of %" PRId64, part,
                 count);
    tslt_val *size =
        TSLT_FORMULA(ir, "Div(a, b)", tslt_ir_sizes(ir, x, TSLT_INTS(0)), tslt_ir_int(ir, count));
    tslt_val *start = TSLT_FORMULA(ir, "Mul(a, b)", size, tslt_ir_int(ir, part));
    return tslt_ir_slice(ir, x, 0, start, TSLT_FORMULA(ir, "Add(a, b)", start, size), 1);
}

static tslt_val *combine(const tslt_dl4j_step *s, tslt_val *x) {
    static const char *const ops[] = {"Add", "Add", "Sub", "Mul", "Max"};
    size_t op = TSLT_DL4J_CHOICE(s, "op", "Add", "Average", "Subtract", "Product", "Max");
    TSLT_REQUIRE(s->ir, op != 2 || s->inputs.count <= 2, "it subtracts more than one input");
    for (size_t i = 1; i < s->inputs.count; i++)
        x = tslt_ir_apply(s->ir, ops[op], TSLT_VALS(x, s->inputs.at[i]));
    if (op != 1)
        return x;
    return TSLT_FORMULA(s->ir, "Div(a, b)", x,
                        tslt_ir_number(s->ir, x->dtype, (double)s->inputs.count));
}

/* `to` is inclusive. */
static tslt_val *subset(const tslt_dl4j_step *s, tslt_val *x) {
    int64_t first = tslt_dl4j_int(s, "from", 0), last = tslt_dl4j_int(s, "to", 0);
    int64_t size = x->shape[tslt_ir_axis(s->ir, 1, x->rank)];
    TSLT_REQUIRE(s->ir, first >= 0 && first <= last && (!tslt_known(size) || last < size),
                 "its input has no features %" PRId64 " to %" PRId64, first, last);
    return tslt_ir_cut(s->ir, x, 1, first, last + 1);
}

static tslt_val *scale(const tslt_dl4j_step *s, tslt_val *x) {
    return TSLT_FORMULA(s->ir, "Mul(a, b)", x,
                        tslt_ir_number(s->ir, x->dtype, tslt_dl4j_real(s, "scaleFactor", 0)));
}

static tslt_val *shift(const tslt_dl4j_step *s, tslt_val *x) {
    return TSLT_FORMULA(s->ir, "Add(a, b)", x,
                        tslt_ir_number(s->ir, x->dtype, tslt_dl4j_real(s, "shiftFactor", 0)));
}

static tslt_val *to_unit_length(const tslt_dl4j_step *s, tslt_val *x) {
    tslt_ints axes = tslt_ir_axes(s->ir, tslt_dl4j_ints(s, "dimension"), x->rank);
    TSLT_REQUIRE(s->ir, !axes.count || (axes.count + 1 == x->rank && !tslt_ints_have(&axes, 0)),
                 "DL4J can take the norm only of a whole example");
    axes = tslt_ints_run(1, x->rank);
    tslt_val *least = tslt_ir_number(s->ir, x->dtype, tslt_dl4j_real(s, "eps", 1e-8));
    return tslt_ir_reduce_formula(s->ir, "Div(a, Max(Sqrt(ReduceSum(Mul(a, a))), b))",
                                  TSLT_VALS(x, least), &axes, true);
}

static tslt_val *distance(const tslt_dl4j_step *s, tslt_val *x) {
    TSLT_REQUIRE(s->ir, s->inputs.count == 2 && s->inputs.at[1]->rank == x->rank,
                 "it needs two inputs of one shape");
    tslt_ints axes = tslt_ints_run(1, x->rank);
    x = tslt_ir_reduce_formula(s->ir, "c = Sub(a, b); Sqrt(ReduceSum(Mul(c, c)))", s->inputs, &axes,
                               false);
    return tslt_ir_unsqueeze(s->ir, x, TSLT_INTS(1));
}

static tslt_val *last_step(const tslt_dl4j_step *s, tslt_val *x) {
    return tslt_ir_gather(s->ir, x, tslt_ir_int(s->ir, -1), 2);
}

static tslt_val *reverse(const tslt_dl4j_step *s, tslt_val *x) {
    return tslt_ir_reverse(s->ir, x, 2);
}

static tslt_val *repeat_for_each_step(const tslt_dl4j_step *s, tslt_val *x) {
    const tslt_dl4j_model *model = s->file->state;
    size_t input = tslt_dl4j_timing_input(&model->network, s->object);
    tslt_val *sequence = input == TSLT_ABSENT ? NULL : s->results[input];
    TSLT_REQUIRE(s->ir, sequence && sequence->rank == 3, "its inputName is not an input sequence");
    return tslt_ir_expand(s->ir, tslt_ir_unsqueeze(s->ir, x, TSLT_INTS(2)),
                          tslt_ir_sizes(s->ir, sequence, TSLT_INTS(2)));
}

static tslt_val *without_first_row_and_column(const tslt_dl4j_step *s, tslt_val *x) {
    return tslt_ir_cut(s->ir, tslt_ir_cut(s->ir, x, 2, 1, TSLT_FAR), 3, 1, TSLT_FAR);
}

static tslt_val *reshape(const tslt_dl4j_step *s, tslt_val *x) {
    TSLT_DL4J_CHOICE(s, "reshapeOrder", "c");
    return tslt_ir_reshape_to(s->ir, x, tslt_dl4j_ints(s, "newShape"));
}

const tslt_dl4j_rule tslt_dl4j_vertex_rules[] = {
    {"MergeVertex", merge, 0, TSLT_DL4J_KEEPS_RANK},
    {"StackVertex", stack, 0, TSLT_DL4J_KEEPS_SHAPE},
    {"UnstackVertex", unstack, 0, TSLT_DL4J_KEEPS_SHAPE},
    {"ElementWiseVertex", combine, 0, TSLT_DL4J_KEEPS_RANK},
    {"SubsetVertex", subset, 0, TSLT_DL4J_KEEPS_RANK},
    {"ScaleVertex", scale, 0, TSLT_DL4J_KEEPS_SHAPE},
    {"ShiftVertex", shift, 0, TSLT_DL4J_KEEPS_SHAPE},
    {"L2NormalizeVertex", to_unit_length, 0, TSLT_DL4J_KEEPS_SHAPE},
    {"L2Vertex", distance},
    {"LastTimeStepVertex", last_step, 3, TSLT_DL4J_KEEPS_CHANNELS},
    {"ReverseTimeSeriesVertex", reverse, 3, TSLT_DL4J_KEEPS_CHANNELS},
    {"DuplicateToTimeSeriesVertex", repeat_for_each_step, 2, TSLT_DL4J_KEEPS_CHANNELS},
    {"PoolHelperVertex", without_first_row_and_column, 4, TSLT_DL4J_KEEPS_CHANNELS},
    {"ReshapeVertex", reshape},
    {"PreprocessorVertex", tslt_dl4j_apply_wrapped, .wrapped = "preProcessor"},
    {0},
};
