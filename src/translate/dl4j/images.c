/* Convolutions, pools, and layers that pad, crop or resize, in one to three spatial axes. */
#include "translate/dl4j/rules.h"

/* A 1D layer stores two entries, and uses the first. */
static tslt_ints sizes(const tslt_dl4j_step *s, const char *key, size_t axes, int64_t least) {
    tslt_ints list = tslt_dl4j_ints(s, key);
    if (!list.count)
        list = TSLT_INTS(least, least, least);
    TSLT_REQUIRE(s->ir, list.count >= axes, "its %s has too few entries", key);
    list.count = axes;
    return tslt_sliding_sizes(s->ir, list, least);
}

static tslt_sliding read_window(const tslt_dl4j_step *s) {
    static const int64_t modes[] = {TSLT_PADS_GIVEN, TSLT_PADS_GIVEN, TSLT_PADS_SAME,
                                    TSLT_PADS_CAUSAL};
    tslt_sliding w = {.axes = s->rule->rank - 2};
    w.kernel = sizes(s, "kernelSize", w.axes, 1);
    w.strides = sizes(s, "stride", w.axes, 1);
    w.pads = sizes(s, "padding", w.axes, 0);
    w.dilations = sizes(s, "dilation", w.axes, 1);
    w.mode = modes[TSLT_DL4J_CHOICE(s, "convolutionMode", "Truncate", "Strict", "Same", "Causal")];
    TSLT_REQUIRE(s->ir,
                 w.mode != TSLT_PADS_CAUSAL || (w.axes == 1 && s->rule->traits & TSLT_DL4J_HAS_NIN),
                 "only a 1D convolution can be causal");
    return w;
}

static tslt_val *filters_of(const tslt_dl4j_step *s, unsigned rank) {
    tslt_val *filters = tslt_dl4j_parameter(s, "W");
    TSLT_REQUIRE(s->ir, filters->rank == rank, "its kernel has the wrong number of axes");
    return filters;
}

static tslt_val *bias_of(const tslt_dl4j_step *s) {
    return tslt_dl4j_parameter_if_any(s, "b");
}

static tslt_val *convolve(const tslt_dl4j_step *s, tslt_val *x) {
    tslt_sliding w = read_window(s);
    return tslt_layer_convolve(s->ir, &w, x, filters_of(s, x->rank), bias_of(s));
}

/* The weights are reported as [out, in, kernel, 1]. Up to 1.0.0-beta7 they were that, but from
 * 1.0.0-M1 DL4J computes with the same numbers as [kernel, in, out]. The field rnnDataFormat came
 * with beta7, and a row of rank 1 with M2.1. */
static tslt_val *convolve_1d(const tslt_dl4j_step *s, tslt_val *x) {
    const tslt_dl4j_model *model = s->file->state;
    tslt_sliding w = read_window(s);
    tslt_val *filters = filters_of(s, 4);
    if (!json_object_get(s->object.fields, "rnnDataFormat"))
        return tslt_layer_convolve(s->ir, &w, x, tslt_ir_squeeze(s->ir, filters, TSLT_INTS(3)),
                                   bias_of(s));
    if (model->row->rank > 1)
        tslt_note("layer %s is a 1D convolution, and the file does not say which release saved it: "
                  "the model is right for 1.0.0-M1 on, and not for 1.0.0-beta7",
                  tslt_quote(s->vertex->name).text);
    const int64_t *reported = filters->shape;
    filters = tslt_ir_reshape_to(s->ir, filters, TSLT_INTS(reported[2], reported[1], reported[0]));
    filters = tslt_ir_transpose(s->ir, filters, TSLT_INTS(2, 1, 0));
    return tslt_layer_convolve(s->ir, &w, x, filters, bias_of(s));
}

static tslt_val *depthwise(const tslt_dl4j_step *s, tslt_val *x) {
    tslt_sliding w = read_window(s);
    tslt_val *filters = tslt_ir_transpose(s->ir, filters_of(s, 4), TSLT_INTS(2, 3, 0, 1));
    return tslt_layer_convolve_each_channel(s->ir, &w, x, filters, bias_of(s));
}

static tslt_val *separable(const tslt_dl4j_step *s, tslt_val *x) {
    tslt_sliding w = read_window(s);
    tslt_val *filters = tslt_ir_move_axis(s->ir, filters_of(s, 4), 1, 0);
    x = tslt_layer_convolve_each_channel(s->ir, &w, x, filters, NULL);
    return tslt_layer_convolve(s->ir, &tslt_pointwise, x, tslt_dl4j_parameter(s, "pW"), bias_of(s));
}

static tslt_val *deconvolve(const tslt_dl4j_step *s, tslt_val *x) {
    tslt_sliding w = read_window(s);
    tslt_val *filters = filters_of(s, x->rank);
    if (w.axes == 3)
        filters = tslt_ir_transpose(s->ir, filters, TSLT_INTS(4, 3, 0, 1, 2));
    return tslt_layer_deconvolve(s->ir, &w, x, filters, bias_of(s));
}

enum {
    MAX,
    AVERAGE,
    NORM,
    SUM
};

static int64_t power_of_norm(const tslt_dl4j_step *s) {
    int64_t power = tslt_dl4j_int(s, "pnorm", 0);
    TSLT_REQUIRE(s->ir, power > 0, "its pnorm is %" PRId64, power);
    return power;
}

/* In three axes DL4J takes every kind but MAX for a mean, which never counts the padding. */
static tslt_val *pool(const tslt_dl4j_step *s, tslt_val *x) {
    tslt_sliding w = read_window(s);
    size_t kind = TSLT_DL4J_CHOICE(s, "poolingType", "MAX", "AVG", "PNORM");
    if (kind == MAX)
        return tslt_layer_max_pool(s->ir, &w, x);
    if (kind == NORM && w.axes < 3)
        return tslt_layer_norm_pool(s->ir, &w, x, power_of_norm(s));
    bool counts_pads = w.axes < 3 && tslt_dl4j_flag(s->object, "avgPoolIncludePadInDivisor", true);
    return tslt_layer_average_pool(s->ir, &w, x, counts_pads);
}

static tslt_val *pool_globally(const tslt_dl4j_step *s, tslt_val *x) {
    static const char *const formulas[] = {
        [MAX] = "ReduceMax(a)",
        [AVERAGE] = "ReduceMean(a)",
        [NORM] = "Pow(ReduceSum(Pow(Abs(a), b)), Reciprocal(b))",
        [SUM] = "ReduceSum(a)",
    };
    tslt_ir *ir = s->ir;
    TSLT_REQUIRE(ir, x->rank > 2, "its input has rank %u, and so nothing to pool", x->rank);
    size_t kind = TSLT_DL4J_CHOICE(s, "poolingType", "MAX", "AVG", "PNORM", "SUM");
    tslt_ints axes = tslt_ir_axes(ir, tslt_dl4j_ints(s, "poolingDimensions"), x->rank);
    axes = axes.count ? axes : tslt_ints_run(2, x->rank);
    tslt_val *power = tslt_ir_number(ir, x->dtype, kind == NORM ? (double)power_of_norm(s) : 1);
    tslt_val *y = tslt_ir_reduce_formula(ir, formulas[kind], TSLT_VALS(x, power), &axes, false);
    if (tslt_dl4j_flag(s->object, "collapseDimensions", true))
        return y;
    TSLT_REQUIRE(ir, y->rank == 2, "it keeps its axes, but does not pool all after the features");
    return tslt_ir_unsqueeze(ir, y, tslt_ints_run(2, x->rank));
}

static tslt_val *local_norm(const tslt_dl4j_step *s, tslt_val *x) {
    double count = tslt_dl4j_real(s, "n", 5);
    TSLT_REQUIRE(s->ir, count >= 0 && count <= TSLT_MAX_WINDOW_SETTING, "its n is %g", count);
    return tslt_layer_local_norm(s->ir, x,
                                 (tslt_local_norm){.radius = (int64_t)count / 2,
                                                   .bias = tslt_dl4j_real(s, "k", 2),
                                                   .alpha = tslt_dl4j_real(s, "alpha", 1e-4),
                                                   .beta = tslt_dl4j_real(s, "beta", 0.75)});
}

/* Here and in cropping, each axis has an amount before and one after. */
static tslt_val *pad(const tslt_dl4j_step *s, tslt_val *x) {
    TSLT_REQUIRE(s->ir, tslt_dl4j_ints(s, "padding").count, "it has no padding");
    tslt_ints amounts = sizes(s, "padding", 2 * (size_t)(x->rank - 2), 0);
    tslt_ints pads = {.count = 2 * (size_t)x->rank};
    for (size_t i = 0; i < amounts.count; i++)
        pads.at[i % 2 * x->rank + 2 + i / 2] = amounts.at[i];
    return tslt_ir_pad(s->ir, x, tslt_ir_ints(s->ir, pads), tslt_ir_number(s->ir, x->dtype, 0));
}

static tslt_val *crop(const tslt_dl4j_step *s, tslt_val *x) {
    TSLT_REQUIRE(s->ir, tslt_dl4j_ints(s, "cropping").count, "it has no cropping");
    tslt_ints amounts = sizes(s, "cropping", 2 * (size_t)(x->rank - 2), 0);
    for (size_t i = 0; i < amounts.count; i += 2)
        x = tslt_ir_cut(s->ir, x, 2 + (int64_t)i / 2, amounts.at[i],
                        amounts.at[i + 1] ? -amounts.at[i + 1] : TSLT_FAR);
    return x;
}

/* Release 1.0.0-alpha stores one factor for all axes. */
static tslt_val *upsample(const tslt_dl4j_step *s, tslt_val *x) {
    tslt_ints factors = tslt_dl4j_ints(s, "size");
    if (factors.count == 1)
        factors = TSLT_INTS(factors.at[0], factors.at[0], factors.at[0]);
    TSLT_REQUIRE(s->ir, factors.count + 2 >= x->rank, "its size has too few entries");
    factors.count = x->rank - 2;
    return tslt_layer_upsample(s->ir, x, 2, factors);
}

static tslt_val *space_to_depth(const tslt_dl4j_step *s, tslt_val *x) {
    return tslt_layer_move_blocks(s->ir, "SpaceToDepth", x, tslt_dl4j_int(s, "blockSize", 0));
}

#define SAME_CHANNELS TSLT_DL4J_KEEPS_CHANNELS

const tslt_dl4j_rule tslt_dl4j_image_rules[] = {
    {"Convolution1DLayer", convolve_1d, 3, TSLT_DL4J_LAYER, "rnnDataFormat"},
    {"Convolution1D", convolve_1d, 3, TSLT_DL4J_LAYER, "rnnDataFormat"},
    {"ConvolutionLayer", convolve, 4, TSLT_DL4J_LAYER, "cnn2dDataFormat"},
    {"Convolution2D", convolve, 4, TSLT_DL4J_LAYER, "cnn2dDataFormat"},
    {"Convolution3D", convolve, 5, TSLT_DL4J_LAYER, "dataFormat"},
    {"DepthwiseConvolution2D", depthwise, 4, TSLT_DL4J_LAYER, "cnn2dDataFormat"},
    {"SeparableConvolution2D", separable, 4, TSLT_DL4J_LAYER, "cnn2dDataFormat"},
    {"Deconvolution2D", deconvolve, 4, TSLT_DL4J_LAYER, "cnn2dDataFormat"},
    {"Deconvolution3D", deconvolve, 5, TSLT_DL4J_LAYER, "dataFormat"},
    {"Subsampling1DLayer", pool, 3, SAME_CHANNELS, "cnn2dDataFormat"},
    {"Pooling1D", pool, 3, SAME_CHANNELS, "cnn2dDataFormat"},
    {"SubsamplingLayer", pool, 4, SAME_CHANNELS, "cnn2dDataFormat"},
    {"Pooling2D", pool, 4, SAME_CHANNELS, "cnn2dDataFormat"},
    {"Subsampling3DLayer", pool, 5, SAME_CHANNELS, "dataFormat"},
    {"GlobalPoolingLayer", pool_globally},
    {"LocalResponseNormalization", local_norm, 4, SAME_CHANNELS, "dataFormat"},
    {"ZeroPadding1DLayer", pad, 3, SAME_CHANNELS},
    {"ZeroPaddingLayer", pad, 4, SAME_CHANNELS, "dataFormat"},
    {"ZeroPadding3DLayer", pad, 5, SAME_CHANNELS},
    {"Cropping1D", crop, 3, SAME_CHANNELS},
    {"Cropping2D", crop, 4, SAME_CHANNELS, "dataFormat"},
    {"Cropping3D", crop, 5, SAME_CHANNELS},
    {"Upsampling1D", upsample, 3, SAME_CHANNELS},
    {"Upsampling2D", upsample, 4, SAME_CHANNELS, "format"},
    {"Upsampling3D", upsample, 5, SAME_CHANNELS, "dataFormat"},
    {"SpaceToDepthLayer", space_to_depth, 4, 0, "dataFormat"},
    {0},
};
