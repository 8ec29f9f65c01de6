#include "translate/layers/layers.h"

tslt_val *tslt_layer_batch_norm(tslt_ir *ir, tslt_val *x, tslt_batch_statistics s, tslt_ints axes,
                                double epsilon) {
    tslt_vals inputs = TSLT_VALS(x, s.scale, s.offset, s.mean, s.variance, NULL);
    bool is_standard = axes.count == 1 && axes.at[0] == 1 && x->dtype == TSLT_FLOAT32;
    for (size_t i = 1; i < 5 && axes.count == 1; i++)
        inputs.at[i] =
            tslt_ir_along(ir, inputs.at[i], (size_t)axes.at[0], is_standard ? 2 : x->rank);
    if (is_standard)
        return tslt_ir_apply_float(ir, "BatchNormalization", inputs, "epsilon", epsilon);
    inputs.at[5] = tslt_ir_number(ir, x->dtype, epsilon);
    return tslt_ir_reduce_formula(ir, "Add(Mul(Sub(a, d), Div(b, Sqrt(Add(e, f)))), c)", inputs,
                                  NULL, false);
}

/* ND4J has no epsilon here, and turns 0 / 0 into 0. */
tslt_val *tslt_layer_standardize(tslt_ir *ir, tslt_val *x, tslt_ints axes) {
    TSLT_REQUIRE(ir, axes.count, "it has no axes");
    axes = tslt_ir_axes(ir, axes, x->rank);
    return tslt_ir_reduce_formula(ir,
                                  "b = Sub(a, ReduceMean(a)); "
                                  "c = Div(b, Sqrt(ReduceMean(Mul(b, b)))); Where(IsNaN(c), 0, c)",
                                  TSLT_VALS(x), &axes, true);
}

/* ONNX divides alpha by the size. */
tslt_val *tslt_layer_local_norm(tslt_ir *ir, tslt_val *x, tslt_local_norm norm) {
    int64_t size = 2 * norm.radius + 1;
    tslt_ir_node *node = tslt_ir_add_node(ir, "LRN", TSLT_VALS(x), 1);
    tslt_ir_set_int(ir, node, "size", size);
    tslt_ir_set_float(ir, node, "bias", norm.bias);
    tslt_ir_set_float(ir, node, "alpha", norm.alpha * (double)size);
    tslt_ir_set_float(ir, node, "beta", norm.beta);
    return tslt_ir_finish(ir, node);
}
