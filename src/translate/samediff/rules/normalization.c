/* Normalization layers. */
#include "translate/samediff/rules/rules.h"

#include <math.h>

static tslt_val *batch_norm(tslt_ir *ir) {
    bool has_scale = tslt_arg_int(ir, 0);
    bool has_offset = tslt_arg_int(ir, 1);
    double epsilon = tslt_arg_real(ir, 0);
    tslt_ints axes = tslt_arg_ints_from(ir, 2);
    tslt_val *x = tslt_arg_data(ir, 0);
    tslt_batch_statistics s = {.mean = tslt_arg_like(ir, 1, x)};
    s.variance = tslt_arg_like(ir, 2, x);
    s.scale = has_scale ? tslt_arg_like(ir, 3, x) : tslt_ir_filled_like(ir, s.mean, 1);
    s.offset =
        has_offset ? tslt_arg_like(ir, 3 + has_scale, x) : tslt_ir_filled_like(ir, s.mean, 0);
    return tslt_layer_batch_norm(
        ir, x, s, tslt_ir_axes(ir, axes.count ? axes : TSLT_INTS(-1), x->rank), epsilon);
}

/* In training it measures the batch and reports that; otherwise it reports zeros. */
static tslt_val *fused_batch_norm(tslt_ir *ir) {
    tslt_ints channels = TSLT_INTS(tslt_arg_int(ir, 0) ? 1 : 3);
    tslt_ints others = tslt_ints_others(&channels, 4);
    tslt_val *x = tslt_arg_ranked(ir, 0, 4);
    tslt_batch_statistics s = {.scale = tslt_arg_like(ir, 1, x)};
    s.offset = tslt_arg_like(ir, 2, x);
    if (tslt_arg_count(ir) > 3 || !tslt_arg_int(ir, 1)) {
        s.mean = tslt_arg_like(ir, 3, x);
        s.variance = tslt_arg_like(ir, 4, x);
    }
    if (tslt_arg_int(ir, 1)) {
        s.mean = tslt_ir_reduce(ir, "ReduceMean", x, others, false);
        tslt_val *centre = tslt_ir_along(ir, s.mean, (size_t)channels.at[0], 4);
        s.variance = tslt_ir_reduce_formula(ir, "c = Sub(a, b); ReduceMean(Mul(c, c))",
                                            TSLT_VALS(x, centre), &others, false);
        tslt_step_result(ir, 1, s.mean);
        tslt_step_result(ir, 2,
                         TSLT_FORMULA(ir, "c = Number(b); Mul(a, Div(c, Max(Sub(c, 1), 1)))",
                                      s.variance, tslt_ir_extent(ir, x, others)));
    } else {
        tslt_step_result(ir, 1, tslt_ir_filled_like(ir, s.scale, 0));
        tslt_step_result(ir, 2, tslt_ir_filled_like(ir, s.scale, 0));
    }
    return tslt_layer_batch_norm(ir, x, s, channels, fmax(tslt_arg_real_or(ir, 0, 1e-3), 1.001e-5));
}

static tslt_val *standardize(tslt_ir *ir) {
    tslt_val *x = tslt_arg_data(ir, 0);
    return tslt_layer_standardize(ir, x, tslt_arg_fixed_list(ir, 1, 0));
}

static tslt_val *layer_norm(tslt_ir *ir) {
    tslt_val *x = tslt_arg_data(ir, 0);
    size_t axis = (size_t)tslt_ir_axis(ir, tslt_arg_flag(ir, 0, true) ? 1 : -1, x->rank);
    tslt_val *y = tslt_layer_standardize(ir, x, tslt_arg_ints_from(ir, 0));
    y = TSLT_FORMULA(ir, "Mul(a, b)", y, tslt_ir_along(ir, tslt_arg_like(ir, 1, x), axis, x->rank));
    if (tslt_arg_count(ir) < 3)
        return y;
    return TSLT_FORMULA(ir, "Add(a, b)", y,
                        tslt_ir_along(ir, tslt_arg_like(ir, 2, x), axis, x->rank));
}

/* ND4J sums along the last axis. */
static tslt_val *local_response_norm(tslt_ir *ir) {
    int64_t radius = tslt_arg_choice(ir, 0, INT32_MAX, "radius");
    tslt_local_norm norm = {radius, tslt_arg_real(ir, 0), tslt_arg_real(ir, 1),
                            tslt_arg_real(ir, 2)};
    tslt_val *x = tslt_ir_move_axis(ir, tslt_arg_ranked(ir, 0, 4), 3, 1);
    return tslt_ir_move_axis(ir, tslt_layer_local_norm(ir, x, norm), 1, 3);
}

const tslt_sd_rule tslt_sd_normalization_rules[] = {
    /* By stored statistics. */
    {"batchnorm", TSLT_FLOATS, batch_norm},
    {"fused_batch_norm", TSLT_FLOATS, fused_batch_norm},
    /* By the input's own. */
    {"standardize", TSLT_FLOATS, standardize},
    {"layer_norm", TSLT_FLOATS, layer_norm},
    {"lrn", TSLT_FLOATS, local_response_norm},
    {0},
};
