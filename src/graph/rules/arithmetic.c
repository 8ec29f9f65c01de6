/* Operators that broadcast their inputs, and the unary ones whose results shapes may depend on. */
#include "graph/rules/call.h"

#include <math.h>

typedef enum operation {
    NOT_EVALUATED,
    ADD,
    SUBTRACT,
    MULTIPLY,
    DIVIDE,
    MODULO,
    POWER,
    LEAST,
    MOST,
    EQUAL,
    LESS,
    GREATER,
    AT_MOST,
    AT_LEAST,
    AND,
    OR,
    XOR,
    WHERE,
    NEGATE,
    ABSOLUTE,
    NOT,
    RECTIFY,
    FLOOR,
    CEILING,
    ROOT,
    RECIPROCAL
} operation;

/* ---- Elements ---- */

static bool is_float(tslt_dtype dtype) {
    return tslt_dtype_kind(dtype) == TSLT_KIND_FLOAT;
}

/* An integer as a type holds it. An expression is taken to fit in 32 bits. */
static tslt_length as_integer(const tslt_call *call, tslt_dtype dtype, tslt_length value) {
    unsigned bits = tslt_dtype_bits(dtype);
    bool is_signed = tslt_dtype_kind(dtype) == TSLT_KIND_SIGNED;
    if (!is_signed && !tslt_length_at_most(call->lengths, 0, value))
        return UNKNOWN;
    if (!is_number(value))
        return bits >= 32 ? value : UNKNOWN;
    int64_t high = bits < 64 ? value >> (bits - is_signed) : 0;
    return high == 0 || high == -1 ? value : UNKNOWN;
}

/* Narrower floats round too soon to be followed. */
static tslt_length as_float(const tslt_call *call, tslt_dtype dtype, double real) {
    if (dtype != TSLT_FLOAT32 && dtype != TSLT_FLOAT64)
        return UNKNOWN;
    return tslt_length_of_real(call->lengths, dtype == TSLT_FLOAT32 ? (float)real : real);
}

static tslt_length decided(bool is_true, bool is_false) {
    return is_true ? 1 : is_false ? 0 : UNKNOWN;
}

static tslt_length less(const tslt_call *call, tslt_length a, tslt_length b) {
    return decided(is_below(call, a, b), tslt_length_at_most(call->lengths, b, a));
}

static tslt_length negation(tslt_length truth) {
    return decided(truth == 0, truth == 1);
}

/* Div rounds toward zero. */
static tslt_length truncated(const tslt_call *call, tslt_length a, tslt_length b) {
    if (is_number(a) && is_number(b))
        return b && b != -1 ? tslt_length_of(a / b) : divided(call, a, b);
    if (!tslt_length_at_most(call->lengths, 0, b))
        return UNKNOWN;
    tslt_length floor = divided(call, a, b);
    if (tslt_length_at_most(call->lengths, 0, a) || times(call, floor, b) == a)
        return floor;
    return minus(call, divided(call, most_of(call, a, 0), b),
                 divided(call, most_of(call, minus(call, 0, a), 0), b));
}

static tslt_length integer_power(const tslt_call *call, tslt_length base, tslt_length exponent) {
    if (exponent < 0 || exponent > 8)
        return UNKNOWN;
    tslt_length power = 1;
    while (exponent--)
        power = times(call, power, base);
    return power;
}

static tslt_length on_integers(const tslt_call *call, tslt_length a, tslt_length b) {
    switch ((operation)call->variant) {
    case ADD:
        return plus(call, a, b);
    case SUBTRACT:
        return minus(call, a, b);
    case MULTIPLY:
        return times(call, a, b);
    case DIVIDE:
        return truncated(call, a, b);
    case MODULO:
        return minus(call, a,
                     times(call, b,
                           tslt_call_integer(call, "fmod", 0) ? truncated(call, a, b)
                                                              : divided(call, a, b)));
    case POWER:
        return integer_power(call, a, b);
    case LEAST:
        return least_of(call, a, b);
    case MOST:
        return most_of(call, a, b);
    case EQUAL:
        return decided(a == b && a != UNKNOWN, differs(call, a, b));
    case LESS:
        return less(call, a, b);
    case GREATER:
        return less(call, b, a);
    case AT_MOST:
        return negation(less(call, b, a));
    case AT_LEAST:
        return negation(less(call, a, b));
    case AND:
        return decided(a == 1 && b == 1, a == 0 || b == 0);
    case OR:
        return decided(a == 1 || b == 1, a == 0 && b == 0);
    case XOR:
        return is_number(a) && is_number(b) ? a != b : UNKNOWN;
    case NEGATE:
        return minus(call, 0, a);
    case ABSOLUTE:
        return most_of(call, a, minus(call, 0, a));
    case NOT:
        return negation(a);
    case RECTIFY:
        return most_of(call, a, 0);
    case FLOOR:
    case CEILING:
        return a;
    default:
        return UNKNOWN;
    }
}

static tslt_length on_floats(const tslt_call *call, tslt_dtype dtype, double a, double b) {
    switch ((operation)call->variant) {
    case ADD:
        return as_float(call, dtype, a + b);
    case SUBTRACT:
        return as_float(call, dtype, a - b);
    case MULTIPLY:
        return as_float(call, dtype, a * b);
    case DIVIDE:
        return as_float(call, dtype, a / b);
    case LEAST:
        return a == b || isunordered(a, b) ? UNKNOWN : as_float(call, dtype, a < b ? a : b);
    case MOST:
        return a == b || isunordered(a, b) ? UNKNOWN : as_float(call, dtype, a > b ? a : b);
    case EQUAL:
        return a == b;
    case LESS:
        return a < b;
    case GREATER:
        return a > b;
    case AT_MOST:
        return a <= b;
    case AT_LEAST:
        return a >= b;
    case NEGATE:
        return as_float(call, dtype, -a);
    case ABSOLUTE:
        return as_float(call, dtype, fabs(a));
    case FLOOR:
        return as_float(call, dtype, floor(a));
    case CEILING:
        return as_float(call, dtype, ceil(a));
    case ROOT:
        return as_float(call, dtype, sqrt(a));
    case RECIPROCAL:
        return as_float(call, dtype, 1 / a);
    default:
        return UNKNOWN;
    }
}

/* A float that is an expression is a length, and stays one under these. */
static bool keeps_whole(operation which) {
    return which == ADD || which == SUBTRACT || which == MULTIPLY || which == FLOOR ||
           which == CEILING;
}

static tslt_length evaluate(const tslt_call *call, tslt_length a, tslt_length b) {
    tslt_dtype from = input(call, 0)->dtype, to = call->outputs->dtype;
    double x, y;
    if (!is_float(from)) {
        tslt_length result = on_integers(call, a, b);
        return to == TSLT_BOOL ? result : as_integer(call, to, result);
    }
    if (tslt_length_to_real(call->lengths, a, &x) && tslt_length_to_real(call->lengths, b, &y))
        return on_floats(call, from, x, y);
    return keeps_whole(call->variant) ? on_integers(call, a, b) : UNKNOWN;
}

static tslt_length element_of(const tslt_call *call, size_t from, int64_t index) {
    const tslt_value_type *type = input(call, from);
    if (!type->elements)
        return UNKNOWN;
    int64_t strides[TSLT_MAX_RANK];
    tslt_type_strides(type, call->outputs->rank, strides);
    int64_t offset = tslt_type_offset(call->outputs, index, strides);
    return offset < type->count ? type->elements[offset] : UNKNOWN;
}

static void evaluate_all(tslt_call *call) {
    for (size_t i = 0; i < call->input_count; i++)
        if (!input(call, i)->elements && (call->variant != WHERE || !i))
            return;
    tslt_length *out = call->variant ? tslt_call_elements(call, 0) : NULL;
    for (int64_t at = 0; out && at < call->outputs->count; at++) {
        out[at] = element_of(call, 0, at);
        if (call->variant == WHERE) {
            tslt_length a = element_of(call, 1, at), b = element_of(call, 2, at);
            out[at] = out[at] == 1 || a == b ? a : out[at] == 0 ? b : UNKNOWN;
        } else if (call->variant > WHERE) {
            out[at] = evaluate(call, out[at], 0);
        }
        for (size_t i = 1; call->variant < WHERE && i < call->input_count; i++)
            out[at] = evaluate(call, out[at], element_of(call, i, at));
    }
}

/* ---- Rules ---- */

static void infer_unary(tslt_call *call) {
    share_shape(call, 0, input(call, 0));
    evaluate_all(call);
}

/* Before opset 7, or 8 for the operators with many inputs, the result is like the first input. */
static bool is_before_broadcasting(const tslt_call *call) {
    return call->op->since < (call->op->max_inputs == TSLT_ANY_COUNT ? 8 : 7) &&
           call->op->domain == TSLT_DOMAIN_DEFAULT;
}

static void infer_broadcast(tslt_call *call) {
    if (is_before_broadcasting(call)) {
        for (size_t i = 1; call->op->max_inputs == TSLT_ANY_COUNT && i < call->input_count; i++)
            tslt_call_expect_shape(call, i, rank_of(call, 0), input(call, 0)->shape);
        share_shape(call, 0, input(call, 0));
        return;
    }
    const tslt_value_type *widest = input(call, 0);
    bool is_ranked = true;
    for (size_t i = 0; i < call->input_count; i++) {
        is_ranked &= rank_of(call, i) >= 0;
        widest = rank_of(call, i) > widest->rank ? input(call, i) : widest;
    }
    if (widest->rank < 0)
        return;
    tslt_length shape[TSLT_MAX_RANK];
    tslt_copy(shape, widest->shape, widest->rank * sizeof *shape);
    for (size_t i = 0; i < call->input_count; i++)
        if (input(call, i) != widest)
            tslt_call_broadcast(call, shape, widest->rank, input(call, i)->shape, rank_of(call, i));
    if (!is_ranked)
        return;
    if (!widest->rank || memcmp(shape, widest->shape, widest->rank * sizeof *shape) == 0)
        share_shape(call, 0, widest);
    else
        tslt_call_shape(call, 0, widest->rank, shape);
    evaluate_all(call);
}

static void infer_bit_shift(tslt_call *call) {
    tslt_call_choice(call, "direction", "LEFT RIGHT");
    infer_broadcast(call);
}

static tslt_length cast_element(const tslt_call *call, tslt_length value) {
    tslt_dtype from = input(call, 0)->dtype, to = call->outputs->dtype;
    double real;
    if (from == to)
        return value;
    if (!tslt_length_to_real(call->lengths, value, &real)) {
        if (to == TSLT_BOOL)
            return decided(differs(call, value, 0), false);
        if (is_float(to))
            return tslt_dtype_bits(to) >= 32 ? value : UNKNOWN;
    } else if (to == TSLT_BOOL) {
        return real != 0;
    } else if (is_float(to)) {
        return fabs(real) < 0x1p53 ? as_float(call, to, real) : UNKNOWN;
    } else if (is_float(from)) {
        value = fabs(real) < 0x1p53 ? (int64_t)real : UNKNOWN;
    }
    return tslt_dtype_is_integer(to) && tslt_dtype_width(to) ? as_integer(call, to, value)
                                                             : UNKNOWN;
}

static void infer_cast(tslt_call *call) {
    /* Version 1 names the type in a string. */
    if (call->input_count == 2)
        call->outputs->dtype = input(call, 1)->dtype;
    else if (call->op->since > 1 && !(call->outputs->dtype = tslt_call_dtype(call, "to", 0)))
        attribute_fault(call, "to is 0, which is no element type");
    share_shape(call, 0, input(call, 0));
    const tslt_value_type *from = input(call, 0);
    tslt_length *out = from->elements ? tslt_call_elements(call, 0) : NULL;
    for (size_t i = 0; out && i < from->count; i++)
        out[i] = cast_element(call, from->elements[i]);
}

static void infer_clip(tslt_call *call) {
    tslt_call_expect_single(call, 1);
    tslt_call_expect_single(call, 2);
    share_shape(call, 0, input(call, 0));
    const tslt_value_type *from = input(call, 0);
    tslt_length *out = from->elements && tslt_dtype_is_integer(from->dtype) && call->op->since >= 11
                           ? tslt_call_elements(call, 0)
                           : NULL;
    for (size_t i = 0; out && i < from->count; i++) {
        out[i] = from->elements[i];
        if (has_input(call, 1))
            out[i] =
                most_of(call, out[i], input(call, 1)->count ? *input(call, 1)->elements : UNKNOWN);
        if (has_input(call, 2))
            out[i] =
                least_of(call, out[i], input(call, 2)->count ? *input(call, 2)->elements : UNKNOWN);
    }
}

const tslt_rule tslt_arithmetic_rules[] = {
    {"Add Sum", infer_broadcast, ADD},
    {"Sub", infer_broadcast, SUBTRACT},
    {"Mul", infer_broadcast, MULTIPLY},
    {"Div", infer_broadcast, DIVIDE},
    {"Mod", infer_broadcast, MODULO},
    {"Pow", infer_broadcast, POWER},
    {"Min", infer_broadcast, LEAST},
    {"Max", infer_broadcast, MOST},
    {"Equal", infer_broadcast, EQUAL},
    {"Less", infer_broadcast, LESS},
    {"Greater", infer_broadcast, GREATER},
    {"LessOrEqual", infer_broadcast, AT_MOST},
    {"GreaterOrEqual", infer_broadcast, AT_LEAST},
    {"And", infer_broadcast, AND},
    {"Or", infer_broadcast, OR},
    {"Xor", infer_broadcast, XOR},
    {"Where", infer_broadcast, WHERE},
    {"Mean BitwiseAnd BitwiseOr BitwiseXor StringConcat", infer_broadcast},
    {"BitShift", infer_bit_shift},
    {"Neg", infer_unary, NEGATE},
    {"Abs", infer_unary, ABSOLUTE},
    {"Not", infer_unary, NOT},
    {"Relu", infer_unary, RECTIFY},
    {"Floor", infer_unary, FLOOR},
    {"Ceil", infer_unary, CEILING},
    {"Sqrt", infer_unary, ROOT},
    {"Reciprocal", infer_unary, RECIPROCAL},
    {"Cast CastLike", infer_cast},
    {"Clip", infer_clip},
    {0},
};
