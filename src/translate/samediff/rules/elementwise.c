/* Ops that work element by element. In a formula, a and b are the operands. */
#include "translate/samediff/rules/rules.h"

static tslt_val *compute(tslt_ir *ir, tslt_vals operands) {
    const char *text = tslt_step_text(ir, operands.at[0]->dtype);
    return tslt_ir_reduce_formula(ir, text, operands, NULL, false);
}

static tslt_val *unary(tslt_ir *ir) {
    return compute(ir, TSLT_VALS(tslt_arg_data(ir, 0)));
}

static tslt_val *binary(tslt_ir *ir) {
    return compute(ir, tslt_arg_promoted(ir, 2));
}

static bool broadcasts(const tslt_val *a, const tslt_val *b) {
    bool does = a->rank != b->rank;
    for (size_t axis = 0; !does && axis < a->rank; axis++)
        does = (a->shape[axis] == 1) != (b->shape[axis] == 1);
    return does;
}

/* A legacy op pairs the elements in their order, and leaves the rest of its result unwritten. */
static tslt_val *paired(tslt_ir *ir) {
    tslt_vals pair = tslt_arg_promoted(ir, 2);
    if (broadcasts(pair.at[0], pair.at[1]))
        tslt_note("%s has operands of different shapes, which ND4J does not broadcast for this op; "
                  "the model does",
                  tslt_step_name(ir).text);
    return compute(ir, pair);
}

static tslt_val *scalar(tslt_ir *ir) {
    tslt_val *x = tslt_arg_data(ir, 0);
    return compute(ir, TSLT_VALS(x, tslt_arg_operand(ir, x)));
}

static tslt_val *copy(tslt_ir *ir) {
    return tslt_arg_data(ir, 0);
}

static tslt_val *copy_each(tslt_ir *ir) {
    for (size_t i = 1; i < tslt_arg_count(ir); i++)
        tslt_step_result(ir, i, tslt_arg_data(ir, i));
    return tslt_arg_data(ir, 0);
}

static tslt_val *assign(tslt_ir *ir) {
    (void)tslt_arg_input(ir, 0);
    return tslt_arg_data(ir, 1);
}

static tslt_val *set_all(tslt_ir *ir) {
    tslt_val *x = tslt_arg_data(ir, 0);
    return tslt_ir_expand(ir, tslt_arg_operand(ir, x), tslt_ir_shape(ir, x));
}

static tslt_val *combine(tslt_ir *ir) {
    tslt_vals parts = tslt_arg_promoted(ir, tslt_max(tslt_arg_count(ir), 1));
    for (size_t i = 1; i < parts.count; i++)
        parts.at[0] = compute(ir, TSLT_VALS(parts.at[0], parts.at[i]));
    return parts.at[0];
}

/* ND4J's factor is a float32 in any type. */
static tslt_val *average(tslt_ir *ir) {
    tslt_val *sum = combine(ir);
    float factor = 1 / (float)tslt_arg_count(ir);
    return TSLT_FORMULA(ir, "Mul(a, b)", sum, tslt_ir_number(ir, sum->dtype, factor));
}

static tslt_val *relu(tslt_ir *ir) {
    tslt_val *x = tslt_arg_data(ir, 0);
    tslt_val *floor = tslt_arg_operand(ir, x);
    double number;
    bool is_plain =
        !tslt_dtype_is_integer(x->dtype) && tslt_val_number(ir, floor, &number) && number == 0;
    return TSLT_FORMULA(ir, is_plain ? "Relu(a)" : "Max(a, b)", x, floor);
}

static tslt_val *leaky_relu(tslt_ir *ir) {
    tslt_val *x = tslt_arg_data(ir, 0);
    return tslt_layer_leaky_relu(ir, x, tslt_arg_operand(ir, x));
}

static tslt_val *elu(tslt_ir *ir) {
    return tslt_layer_elu(ir, tslt_arg_data(ir, 0), tslt_arg_real_or(ir, 0, 1));
}

/* The slopes fill the shape of one example, less the axes that share them. */
static tslt_val *prelu(tslt_ir *ir) {
    tslt_val *x = tslt_arg_data(ir, 0);
    tslt_ints shared = tslt_ir_axes(ir, tslt_arg_ints_from(ir, 0), x->rank);
    TSLT_REQUIRE(ir, x->rank > 1 && !tslt_ints_have(&shared, 0), "it needs a batch axis");
    tslt_ints own = tslt_ints_others(&shared, x->rank);
    tslt_val *sizes = tslt_ir_cut(ir, tslt_ir_sizes(ir, x, own), 0, 1, TSLT_FAR);
    tslt_val *slopes = tslt_ir_reshape(ir, tslt_arg_like(ir, 1, x), sizes);
    tslt_ints_push(ir, &shared, 0);
    return TSLT_FORMULA(ir, "PRelu(a, b)", x, tslt_ir_unsqueeze(ir, slopes, shared));
}

static tslt_val *concatenated_relu(tslt_ir *ir) {
    tslt_val *x = tslt_arg_data(ir, 0);
    tslt_vals halves = TSLT_VALS(x, TSLT_FORMULA(ir, "Neg(a)", x));
    return TSLT_FORMULA(ir, "Relu(a)", tslt_ir_concat(ir, halves, tslt_ir_axis(ir, -1, x->rank)));
}

static tslt_val *clip(tslt_ir *ir) {
    TSLT_REQUIRE(ir, tslt_arg_count(ir) == 3 || tslt_arg_real_count(ir) >= 2, "it has no bounds");
    tslt_val *x = tslt_arg_data(ir, 0);
    tslt_val *low = tslt_arg_scalar(ir, 1, 0, 0, x->dtype);
    return TSLT_FORMULA(ir, "Clip(a, b, c)", x, low, tslt_arg_scalar(ir, 2, 1, 0, x->dtype));
}

/* ND4J has no switch for training: it drops elements whenever the graph runs. A model for
 * inference gives the mean of that.*/
static tslt_val *dropout(tslt_ir *ir) {
    double keep = tslt_arg_real(ir, 0);
    TSLT_REQUIRE(ir, !tslt_step_is_custom(ir), "only the legacy op of this name is known");
    tslt_val *x = tslt_arg_data(ir, 0);
    if (keep == 1)
        return x;
    tslt_note(
        "%s is a dropout, which ND4J applies at random on every run; the model gives its mean",
        tslt_step_name(ir).text);
    return compute(ir, TSLT_VALS(x, tslt_ir_number(ir, x->dtype, keep)));
}

static tslt_val *choose(tslt_ir *ir) {
    tslt_val *condition = tslt_ir_cast(ir, tslt_arg_input(ir, 0), TSLT_BOOL);
    tslt_val *x = tslt_arg_data(ir, 1);
    if (condition->rank == 1 && x->rank > 1)
        condition = tslt_ir_along(ir, condition, 0, x->rank);
    tslt_val *y = tslt_arg_like(ir, 2, x);
    /* Runtimes seldom have a Where for booleans. */
    return TSLT_FORMULA(ir,
                        x->dtype == TSLT_BOOL ? "Or(And(c, a), And(Not(c), b))" : "Where(c, a, b)",
                        x, y, condition);
}

static tslt_val *where(tslt_ir *ir) {
    if (tslt_arg_count(ir) > 1)
        return choose(ir);
    tslt_val *x = tslt_ir_cast(ir, tslt_arg_input(ir, 0), TSLT_BOOL);
    TSLT_REQUIRE(ir, x->rank, "a scalar has no coordinates");
    return tslt_ir_move_axis(ir, TSLT_FORMULA(ir, "NonZero(a)", x), 0, 1);
}

#define FLOOR_MOD                                                                                  \
    "c = Mod[fmod](a, b); Where(Xor(Less(a, 0), Less(b, 0)), Mod[fmod](Add(c, b), b), c)"

const tslt_sd_rule tslt_sd_elementwise_rules[] = {
    {"identity", TSLT_ANY, copy},
    {"stop_gradient", TSLT_ANY, copy},
    {"identity_n", TSLT_ANY, copy_each},
    {"cast", TSLT_ANY, copy},
    {"assign", TSLT_ANY, assign},
    {"set_scalar", TSLT_ANY, set_all},

    {"abs", TSLT_NUMBERS, unary, "Abs(a)"},
    {"sign", TSLT_NUMBERS, unary, "Sign(a)"},
    {"neg", TSLT_NUMBERS, unary, "Neg(a)", "Sub(0, a)"},
    {"Reciprocal", TSLT_FLOATS, unary, "Reciprocal(a)"},
    {"square", TSLT_NUMBERS, unary, "Mul(a, a)"},
    {"cube", TSLT_NUMBERS, unary, TSLT_CUBE},
    {"ceil", TSLT_NUMBERS, unary, "Ceil(a)", "a"},
    {"floor", TSLT_NUMBERS, unary, "Floor(a)", "a"},
    {"rint", TSLT_FLOATS, unary, "Round(a)"},
    {"round", TSLT_NUMBERS, unary, /* halves go away from zero */
     "b = Abs(a); c = Floor(b); Mul(Sign(a), Add(c, Number(GreaterOrEqual(Sub(b, c), 0.5))))", "a"},
    {"sqrt", TSLT_FLOATS, unary, "Sqrt(a)"},
    {"rsqrt", TSLT_FLOATS, unary, "Reciprocal(Sqrt(a))"},
    {"exp", TSLT_FLOATS, unary, "Exp(a)"},
    {"expm1", TSLT_FLOATS, unary, "Sub(Exp(a), 1)"},
    {"log", TSLT_FLOATS, unary, "Log(a)"},
    {"log1p", TSLT_FLOATS, unary, "Log(Add(a, 1))"},
    {"log_x", TSLT_FLOATS, scalar, "Div(Log(a), Log(b))"},
    {"erf", TSLT_FLOATS, unary, "Erf(a)"},
    {"erfc", TSLT_FLOATS, unary, "Sub(1, Erf(a))"},
    {"sin", TSLT_FLOATS, unary, "Sin(a)"},
    {"cos", TSLT_FLOATS, unary, "Cos(a)"},
    {"tan", TSLT_FLOATS, unary, "Tan(a)"},
    {"asin", TSLT_FLOATS, unary, "Asin(a)"},
    {"acos", TSLT_FLOATS, unary, "Acos(a)"},
    {"atan", TSLT_FLOATS, unary, "Atan(a)"},
    {"sinh", TSLT_FLOATS, unary, "Sinh(a)"},
    {"cosh", TSLT_FLOATS, unary, "Cosh(a)"},
    {"tanh", TSLT_FLOATS, unary, "Tanh(a)"},
    {"asinh", TSLT_FLOATS, unary, "Asinh(a)"},
    {"acosh", TSLT_FLOATS, unary, "Acosh(a)"},
    {"atanh", TSLT_FLOATS, unary, "Atanh(a)"},
    {"isnan", TSLT_FLOATS, unary, "IsNaN(a)"},
    {"isinf", TSLT_FLOATS, unary, "IsInf(a)"},
    {"isfinite", TSLT_FLOATS, unary, "Not(Or(IsNaN(a), IsInf(a)))"},

    {"relu", TSLT_NUMBERS, relu},
    {"relu6", TSLT_NUMBERS, scalar, "Clip(a, b, 6)"},
    {"leakyrelu", TSLT_FLOATS, leaky_relu},
    {"elu", TSLT_FLOATS, elu},
    {"prelu", TSLT_FLOATS, prelu},
    {"crelu", TSLT_FLOATS, concatenated_relu},
    {"selu", TSLT_FLOATS, unary, "Selu(a)"},
    {"sigmoid", TSLT_FLOATS, unary, "Sigmoid(a)"},
    {"logsigmoid", TSLT_FLOATS, unary, "Neg(Softplus(Neg(a)))"},
    {"hard_sigmoid", TSLT_FLOATS, unary, "HardSigmoid(a)"},
    {"hardtanh", TSLT_FLOATS, unary, TSLT_HARD_TANH},
    {"rectified_tanh", TSLT_FLOATS, unary, TSLT_RECTIFIED_TANH},
    {"rational_tanh", TSLT_FLOATS, unary, TSLT_RATIONAL_TANH},
    {"softplus", TSLT_FLOATS, unary, "Softplus(a)"},
    {"softsign", TSLT_FLOATS, unary, "Softsign(a)"},
    {"swish", TSLT_FLOATS, unary, TSLT_SWISH},
    {"mish", TSLT_FLOATS, unary, "Mish(a)"},
    {"gelu", TSLT_FLOATS, unary, TSLT_GELU},
    {"precise_gelu", TSLT_FLOATS, unary, TSLT_PRECISE_GELU},
    {"step", TSLT_NUMBERS, scalar, "Number(Greater(a, b))"},
    {"ClipByValue", TSLT_NUMBERS, clip},
    {"dropout", TSLT_FLOATS, dropout, "Mul(a, b)"},
    {"dropout_inverted", TSLT_FLOATS, dropout, "a"},

    {"add", TSLT_NUMBERS, binary, "Add(a, b)"},
    {"subtract", TSLT_NUMBERS, binary, "Sub(a, b)"},
    {"multiply", TSLT_NUMBERS, binary, "Mul(a, b)"},
    {"divide", TSLT_NUMBERS, binary, "Div(a, b)"},
    {"realdiv", TSLT_NUMBERS, binary, "Div(a, b)"},
    {"reversesubtract", TSLT_NUMBERS, binary, "Sub(b, a)"},
    {"reversedivide", TSLT_NUMBERS, binary, "Div(b, a)"},
    {"squaredsubtract", TSLT_NUMBERS, binary, "c = Sub(a, b); Mul(c, c)"},
    {"maximum", TSLT_NUMBERS, binary, "Max(a, b)"},
    {"minimum", TSLT_NUMBERS, binary, "Min(a, b)"},
    {"Pow", TSLT_WIDE, binary, "Pow(a, b)"},
    {"floordiv", TSLT_NUMBERS, binary, "Floor(Div(a, b))", "Div(a, b)"},
    {"floormod", TSLT_NUMBERS, binary, FLOOR_MOD, "Mod(a, b)"},
    {"mod", TSLT_NUMBERS, binary, "Sub(a, Mul(Floor(Div(a, b)), b))", "Mod[fmod](a, b)"},
    {"tf_atan2", TSLT_FLOATS, binary,
     "c = Where(Equal(a, 0), 0, Atan(Div(a, b))); "
     "Where(Less(b, 0), Add(c, Where(Less(a, 0), -3.141592653589793, 3.141592653589793)), c)"},
    {"mergeadd", TSLT_NUMBERS, combine, "Add(a, b)"},
    {"mergemax", TSLT_NUMBERS, combine, "Max(a, b)"},
    {"mergeavg", TSLT_FLOATS, average, "Add(a, b)"},
    {"add_scalar", TSLT_NUMBERS, scalar, "Add(a, b)"},
    {"sub_scalar", TSLT_NUMBERS, scalar, "Sub(a, b)"},
    {"mul_scalar", TSLT_NUMBERS, scalar, "Mul(a, b)"},
    {"div_scalar", TSLT_NUMBERS, scalar, "Div(a, b)"},
    {"rsub_scalar", TSLT_NUMBERS, scalar, "Sub(b, a)"},
    {"rdiv_scalar", TSLT_NUMBERS, scalar, "Div(b, a)"},
    {"max_scalar", TSLT_NUMBERS, scalar, "Max(a, b)"},
    {"scalar_min", TSLT_NUMBERS, scalar, "Min(a, b)"},
    {"fmod_scalar", TSLT_NUMBERS, scalar, "Mod[fmod](a, b)"},
    {"pow", TSLT_WIDE, scalar, "Pow(a, b)"},

    {"equals", TSLT_NUMBERS | TSLT_BOOLS, binary, "Equal(a, b)"},
    {"not_equals", TSLT_NUMBERS | TSLT_BOOLS, binary, "Not(Equal(a, b))"},
    {"less", TSLT_NUMBERS, binary, "Less(a, b)"},
    {"less_equal", TSLT_NUMBERS, binary, "LessOrEqual(a, b)"},
    {"greater", TSLT_NUMBERS, binary, "Greater(a, b)"},
    {"greater_equal", TSLT_NUMBERS, binary, "GreaterOrEqual(a, b)"},
    {"equals_scalar", TSLT_NUMBERS | TSLT_BOOLS, scalar, "Equal(a, b)"},
    {"notequals_scalar", TSLT_NUMBERS | TSLT_BOOLS, scalar, "Not(Equal(a, b))"},
    {"lessthan_scalar", TSLT_NUMBERS, scalar, "Less(a, b)"},
    {"lessthanorequal_scalar", TSLT_NUMBERS, scalar, "LessOrEqual(a, b)"},
    {"greaterthan_scalar", TSLT_NUMBERS, scalar, "Greater(a, b)"},
    {"greaterthanorequal_scalar", TSLT_NUMBERS, scalar, "GreaterOrEqual(a, b)"},
    {"and", TSLT_BOOLS, paired, "And(a, b)"},
    {"or", TSLT_BOOLS, paired, "Or(a, b)"},
    {"xor", TSLT_BOOLS, paired, "Xor(a, b)"},
    {"bool_not", TSLT_BOOLS, unary, "Not(a)"},
    {"boolean_and", TSLT_BOOLS, binary, "And(a, b)"},
    {"boolean_or", TSLT_BOOLS, binary, "Or(a, b)"},
    {"boolean_xor", TSLT_BOOLS, binary, "Xor(a, b)"},
    {"boolean_not", TSLT_BOOLS, unary, "Not(a)"},
    {"bitwise_and", TSLT_INTEGER_DTYPES, binary, "BitwiseAnd(a, b)"},
    {"bitwise_or", TSLT_INTEGER_DTYPES, binary, "BitwiseOr(a, b)"},
    {"bitwise_xor", TSLT_INTEGER_DTYPES, binary, "BitwiseXor(a, b)"},
    {"select", TSLT_ANY, choose},
    {"Where", TSLT_ANY, where},
    {0},
};
