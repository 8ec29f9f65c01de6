/* Layers that change an image's resolution. */
#include "translate/layers/layers.h"

tslt_val *tslt_layer_upsample(tslt_ir *ir, tslt_val *x, size_t first, tslt_ints factors) {
    tslt_ints scales = TSLT_INTS(1, 1, 1, 1, 1);
    scales.count = x->rank;
    tslt_ints shape = tslt_val_shape(x);
    for (size_t i = 0; i < factors.count; i++) {
        TSLT_REQUIRE(ir, factors.at[i] > 0, "its factor is %" PRId64, factors.at[i]);
        scales.at[first + i] = factors.at[i];
        shape.at[first + i] = tslt_size_product(shape.at[first + i], factors.at[i]);
    }
    tslt_val *scale = tslt_ir_cast(ir, tslt_ir_ints(ir, scales), TSLT_FLOAT32);
    tslt_val *y = tslt_ir_emit(ir, "Resize", TSLT_VALS(x, NULL, scale), x->dtype, shape);
    tslt_ir_set_text(ir, y, "coordinate_transformation_mode", "asymmetric");
    tslt_ir_set_text(ir, y, "nearest_mode", "floor");
    return y;
}

static int64_t divided(tslt_ir *ir, int64_t size, int64_t divisor) {
    TSLT_REQUIRE(ir, !tslt_known(size) || size % divisor == 0,
                 "an axis of %" PRId64 " does not divide by %" PRId64, size, divisor);
    return tslt_known(size) ? size / divisor : TSLT_OPEN;
}

tslt_val *tslt_layer_move_blocks(tslt_ir *ir, const char *type, tslt_val *x, int64_t block) {
    TSLT_REQUIRE(ir, block > 0 && block <= INT32_MAX, "its block size is %" PRId64, block);
    bool to_depth = strcmp(type, "SpaceToDepth") == 0;
    tslt_ints shape = tslt_val_shape(x);
    for (size_t axis = 1; axis < 4; axis++) {
        int64_t factor = axis == 1 ? block * block : block;
        shape.at[axis] = to_depth == (axis == 1) ? tslt_size_product(shape.at[axis], factor)
                                                 : divided(ir, shape.at[axis], factor);
    }
    tslt_val *y = tslt_ir_emit(ir, type, TSLT_VALS(x), x->dtype, shape);
    tslt_ir_set_int(ir, y, "blocksize", block);
    return y;
}
