/* Activations that take a setting. ONNX's attributes are float32, which is too coarse for a float64
 * model, so that gets a formula. */
#include "translate/layers/layers.h"

tslt_val *tslt_layer_leaky_relu(tslt_ir *ir, tslt_val *x, tslt_val *slope) {
    double number;
    if (x->dtype == TSLT_FLOAT64 || !tslt_val_number(ir, slope, &number))
        return TSLT_FORMULA(ir, "Where(Less(a, 0), Mul(a, b), a)", x, slope);
    return tslt_ir_apply_float(ir, "LeakyRelu", TSLT_VALS(x), "alpha", number);
}

tslt_val *tslt_layer_elu(tslt_ir *ir, tslt_val *x, double alpha) {
    if (x->dtype == TSLT_FLOAT64)
        return TSLT_FORMULA(ir, "Where(Less(a, 0), Mul(Sub(Exp(a), 1), b), a)", x,
                            tslt_ir_number(ir, x->dtype, alpha));
    return tslt_ir_apply_float(ir, "Elu", TSLT_VALS(x), "alpha", alpha);
}

tslt_val *tslt_layer_softmax(tslt_ir *ir, const char *type, tslt_val *x, int64_t axis) {
    return tslt_ir_apply_int(ir, type, TSLT_VALS(x), "axis", tslt_ir_axis(ir, axis, x->rank));
}
