#include "translate/ir/ir.h"

tslt_val *tslt_ir_cast(tslt_ir *ir, tslt_val *x, tslt_dtype dtype) {
    if (x->dtype == dtype)
        return x;
    return tslt_ir_apply_int(ir, "Cast", TSLT_VALS(x), "to", tslt_onnx_element_of(dtype)->code);
}

tslt_val *tslt_ir_reduce(tslt_ir *ir, const char *type, tslt_val *x, tslt_ints axes, bool keep) {
    if (!axes.count)
        return x;
    return tslt_ir_apply_int(ir, type, TSLT_VALS(x, tslt_ir_ints(ir, axes)), "keepdims", keep);
}

tslt_val *tslt_ir_iota(tslt_ir *ir, tslt_val *count) {
    count = tslt_ir_reshape_to(ir, tslt_ir_cast(ir, count, TSLT_INT64), TSLT_NO_INTS);
    return tslt_ir_apply(ir, "Range", TSLT_VALS(tslt_ir_int(ir, 0), count, tslt_ir_int(ir, 1)));
}
