/* Layers that change an image's resolution. */
#include "translate/layers/layers.h"

tslt_val *tslt_layer_upsample(tslt_ir *ir, tslt_val *x, size_t first, tslt_ints factors) {
    tslt_ints scales = TSLT_INTS(1, 1, 1, 1, 1);
    scales.count = x->rank;
    for (size_t i = 0; i < factors.count; i++) {
        TSLT_REQUIRE(ir, factors.at[i] > 0, "its factor is %" PRId64, factors.at[i]);
        scales.at[first + i] = factors.at[i];
    }
    tslt_val *scale = tslt_ir_cast(ir, tslt_ir_ints(ir, scales), TSLT_FLOAT32);
    tslt_ir_node *node = tslt_ir_add_node(ir, "Resize", TSLT_VALS(x, NULL, scale), 1);
    tslt_ir_set_text(ir, node, "coordinate_transformation_mode", "asymmetric");
    tslt_ir_set_text(ir, node, "nearest_mode", "floor");
    return tslt_ir_finish(ir, node);
}

tslt_val *tslt_layer_move_blocks(tslt_ir *ir, const char *type, tslt_val *x, int64_t block) {
    TSLT_REQUIRE(ir, block > 0 && block <= INT32_MAX, "its block size is %" PRId64, block);
    return tslt_ir_apply_int(ir, type, TSLT_VALS(x), "blocksize", block);
}
