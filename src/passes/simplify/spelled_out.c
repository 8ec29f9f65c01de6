/* Operators that exporters spell out in simpler ones, where the opset has them whole. */
#include "passes/simplify/simplify.h"

#include <math.h>

static bool read_scalar(tslt_editor *editor, const tslt_edit_value *value, double *out) {
    const double *elements = tslt_edit_read(editor, value, TSLT_FLOAT64, 1);
    if (!value || !elements || !value->tensor->count || value->tensor->rank > 1)
        return false;
    *out = *elements;
    return true;
}

/* Whether it is a scalar that is this number, to the precision of float32. */
static bool is_about(tslt_editor *editor, const tslt_edit_value *value, double wanted) {
    double number;
    return read_scalar(editor, value, &number) && !value->tensor->rank &&
           fabs(number / wanted - 1) < 1e-6;
}

/* The x of `value = op(x, number)`, or of `op(number, x)` for Add and Mul. Otherwise NULL. */
static tslt_edit_value *beside(tslt_editor *editor, const tslt_edit_value *value, const char *op,
                               double number) {
    const tslt_edit_node *node = tslt_simplify_producer(value, op);
    size_t sides = !node ? 0 : tslt_edit_is(node, "Add") || tslt_edit_is(node, "Mul") ? 2 : 1;
    for (size_t side = 0; side < sides; side++)
        if (is_about(editor, tslt_edit_input(node, 1 - side), number))
            return tslt_edit_input(node, side);
    return NULL;
}

/* The x of `value = op(x)`, or NULL. */
static tslt_edit_value *inside(const tslt_edit_value *value, const char *op) {
    return tslt_edit_input(tslt_simplify_producer(value, op), 0);
}

/* ---- LayerNormalization ---- */

/* The x of a mean over the last axis that keeps that axis, or NULL. */
static tslt_edit_value *averaged(tslt_editor *editor, const tslt_edit_value *value) {
    const tslt_edit_node *node = tslt_simplify_producer(value, "ReduceMean");
    const int64_t *axes;
    size_t count;
    if (!node || !tslt_edit_int(node, "keepdims", 1) ||
        !tslt_simplify_ints(editor, node, "axes", 1, &axes, &count) || count != 1)
        return NULL;
    return *axes == -1 || (*axes >= 0 && *axes == value->type->rank - 1) ? tslt_edit_input(node, 0)
                                                                         : NULL;
}

static tslt_edit_value *squared(tslt_editor *editor, const tslt_edit_value *value) {
    const tslt_edit_node *product = tslt_simplify_producer(value, "Mul");
    if (product && tslt_edit_input(product, 0) == tslt_edit_input(product, 1))
        return tslt_edit_input(product, 0);
    return beside(editor, value, "Pow", 2);
}

/* The x of (x - mean) / sqrt(variance + epsilon), or NULL. */
static tslt_edit_value *normalized(tslt_editor *editor, const tslt_edit_value *value,
                                   double *epsilon) {
    const tslt_edit_node *quotient = tslt_simplify_own_producer(value, "Div");
    const tslt_edit_value *centred = tslt_edit_input(quotient, 0);
    const tslt_edit_node *difference = tslt_simplify_producer(centred, "Sub");
    const tslt_edit_node *sum =
        tslt_simplify_producer(inside(tslt_edit_input(quotient, 1), "Sqrt"), "Add");
    if (!difference || !sum)
        return NULL;
    tslt_edit_value *x = tslt_edit_input(difference, 0);
    size_t side = tslt_edit_constant(tslt_edit_input(sum, 0)) != NULL;
    bool matches = averaged(editor, tslt_edit_input(difference, 1)) == x &&
                   read_scalar(editor, tslt_edit_input(sum, 1 - side), epsilon) &&
                   squared(editor, averaged(editor, tslt_edit_input(sum, side))) == centred;
    return matches ? x : NULL;
}

/* Whether it is a constant with an element for each position on the last axis of `x`. */
static bool spans_last_axis(const tslt_edit_value *value, const tslt_edit_value *x) {
    const tslt_tensor *tensor = tslt_edit_constant(value);
    const tslt_value_type *type = tslt_edit_type(x);
    return tensor && tensor->rank == 1 && type->rank > 0 &&
           type->shape[type->rank - 1] == tensor->shape[0];
}

bool tslt_fuse_layer_norm(tslt_editor *editor, tslt_edit_node *node) {
    /* The operator would take its statistics in float32. */
    if (node->scope->opset < 17 || node->outputs[0]->type->dtype == TSLT_FLOAT64)
        return false;
    size_t side = tslt_edit_constant(tslt_edit_input(node, 0)) != NULL;
    double epsilon = 0;
    tslt_edit_value *x = normalized(editor, tslt_edit_input(node, side), &epsilon),
                    *scale = tslt_edit_input(node, 1 - side);
    if (!x || !spans_last_axis(scale, x) ||
        tslt_dtype_kind(scale->tensor->dtype) != TSLT_KIND_FLOAT)
        return false;
    tslt_edit_set_op(editor, node, "LayerNormalization");
    tslt_edit_set_inputs(editor, node, TSLT_INPUTS(x, scale));
    tslt_edit_set_float(editor, node, "epsilon", (float)epsilon);
    return true;
}

bool tslt_fuse_layer_norm_bias(tslt_editor *editor, tslt_edit_node *node) {
    size_t side = tslt_edit_constant(tslt_edit_input(node, 0)) != NULL;
    tslt_edit_value *result = tslt_edit_input(node, side), *bias = tslt_edit_input(node, 1 - side);
    tslt_edit_node *norm = tslt_simplify_own_producer(result, "LayerNormalization");
    /* A Constant in a function may come after the node. */
    if (!norm || tslt_edit_input(norm, 2) || tslt_edit_int(norm, "axis", -1) != -1 ||
        !spans_last_axis(bias, result) || !spans_last_axis(tslt_edit_input(norm, 1), result) ||
        bias->producer)
        return false;
    tslt_edit_set_input(editor, norm, 2, bias);
    return tslt_simplify_bypass(editor, node, result);
}

/* ---- Gelu ---- */

/* Whether the value is 1 + erf(x / sqrt(2)). */
static bool is_exact_gate(tslt_editor *editor, const tslt_edit_value *value,
                          const tslt_edit_value *x) {
    const tslt_edit_value *argument = inside(beside(editor, value, "Add", 1), "Erf");
    return beside(editor, argument, "Div", M_SQRT2) == x ||
           beside(editor, argument, "Mul", M_SQRT1_2) == x;
}

/* Whether it is 1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)). */
static bool is_tanh_gate(tslt_editor *editor, const tslt_edit_value *value,
                         const tslt_edit_value *x) {
    const tslt_edit_value *argument = inside(beside(editor, value, "Add", 1), "Tanh");
    const tslt_edit_node *sum =
        tslt_simplify_producer(beside(editor, argument, "Mul", sqrt(M_2_PI)), "Add");
    size_t side = tslt_edit_input(sum, 0) != x;
    const tslt_edit_value *cube = beside(editor, tslt_edit_input(sum, 1 - side), "Mul", 0.044715);
    return tslt_edit_input(sum, side) == x && beside(editor, cube, "Pow", 3) == x;
}

/* The product of x, a half and the gate, in any order. */
bool tslt_fuse_gelu(tslt_editor *editor, tslt_edit_node *node) {
    if (node->scope->opset < 20 || node->outputs[0]->type->dtype != TSLT_FLOAT32)
        return false;
    for (size_t side = 0; side < 2; side++) {
        const tslt_edit_node *inner =
            tslt_simplify_own_producer(tslt_edit_input(node, side), "Mul");
        tslt_edit_value *factors[] = {tslt_edit_input(node, 1 - side), tslt_edit_input(inner, 0),
                                      tslt_edit_input(inner, 1)};
        for (size_t order = 0; inner && order < 6; order++) {
            size_t half = order / 2, first = (half + 1 + order % 2) % 3;
            tslt_edit_value *x = factors[first], *gate = factors[3 - half - first];
            if (!x || !is_about(editor, factors[half], 0.5))
                continue;
            bool is_tanh = is_tanh_gate(editor, gate, x);
            if (!is_tanh && !is_exact_gate(editor, gate, x))
                continue;
            tslt_edit_set_op(editor, node, "Gelu");
            tslt_edit_set_inputs(editor, node, TSLT_INPUTS(x));
            if (is_tanh)
                tslt_edit_set_text(editor, node, "approximate", "tanh");
            return true;
        }
    }
    return false;
}
