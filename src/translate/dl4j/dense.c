/* Dense layers, embeddings, outputs, and layers that work element by element. */
#include "translate/dl4j/rules.h"

static tslt_val *add_bias(const tslt_dl4j_step *s, tslt_val *y) {
    tslt_val *bias = tslt_dl4j_parameter_if_any(s, "b");
    return bias ? TSLT_FORMULA(s->ir, "Add(a, b)", y, bias) : y;
}

/* The weights are stored column by column, so as their transpose they need no rearranging. */
static tslt_val *dense(const tslt_dl4j_step *s, tslt_val *x) {
    tslt_ir *ir = s->ir;
    tslt_val *weights = tslt_dl4j_parameter(s, "W");
    TSLT_REQUIRE(ir, weights->rank == 2, "its weights are not a matrix");
    weights = tslt_ir_store_transposed(ir, weights, TSLT_INTS(1, 0));
    tslt_val *gain = tslt_dl4j_parameter_if_any(s, "g");
    tslt_val *bias = gain ? NULL : tslt_dl4j_parameter_if_any(s, "b");
    tslt_val *y = tslt_ir_apply_int(ir, "Gemm", TSLT_VALS(x, weights, bias), "transB", 1);
    if (!gain)
        return y;
    y = tslt_layer_standardize(ir, y, TSLT_INTS(1));
    return add_bias(s, TSLT_FORMULA(ir, "Mul(a, b)", y, gain));
}

static tslt_val *dense_at_each_step(const tslt_dl4j_step *s, tslt_val *x) {
    x = tslt_ir_matmul(s->ir, tslt_ir_move_axis(s->ir, x, 1, 2), tslt_dl4j_parameter(s, "W"));
    return tslt_ir_move_axis(s->ir, add_bias(s, x), 2, 1);
}

/* The indices come as floats. */
static tslt_val *look_up(const tslt_dl4j_step *s, tslt_val *indices) {
    indices = tslt_ir_cast(s->ir, indices, TSLT_INT64);
    return add_bias(s, tslt_ir_gather(s->ir, tslt_dl4j_parameter(s, "W"), indices, 0));
}

static tslt_val *embed(const tslt_dl4j_step *s, tslt_val *x) {
    return look_up(s, tslt_ir_squeeze(s->ir, x, TSLT_INTS(1)));
}

static tslt_val *embed_sequence(const tslt_dl4j_step *s, tslt_val *x) {
    TSLT_REQUIRE(s->ir, x->rank == 2 || x->rank == 3, "its input has rank %u, not 2", x->rank);
    tslt_val *y = look_up(s, x->rank == 3 ? tslt_ir_squeeze(s->ir, x, TSLT_INTS(1)) : x);
    return tslt_dl4j_is_channels_last(s->object, "outputFormat")
               ? y
               : tslt_ir_move_axis(s->ir, y, 2, 1);
}

static tslt_val *unchanged(const tslt_dl4j_step *s, tslt_val *x) {
    (void)s;
    return x;
}

static tslt_val *multiply_each(const tslt_dl4j_step *s, tslt_val *x) {
    return add_bias(s, TSLT_FORMULA(s->ir, "Mul(a, b)", x, tslt_dl4j_parameter(s, "W")));
}

static tslt_val *prelu(const tslt_dl4j_step *s, tslt_val *x) {
    tslt_val *slopes = tslt_dl4j_parameter(s, "W");
    TSLT_REQUIRE(s->ir, x->rank == slopes->rank + 1, "its input has rank %u, not %u", x->rank,
                 slopes->rank + 1);
    return TSLT_FORMULA(s->ir, "PRelu(a, b)", x, slopes);
}

static tslt_val *batch_norm(const tslt_dl4j_step *s, tslt_val *x) {
    tslt_ir *ir = s->ir;
    bool takes_sequences = tslt_dl4j_is_channels_last(s->object, s->rule->format);
    TSLT_REQUIRE(ir, x->rank == 2 || x->rank == 4 || (x->rank == 3 && takes_sequences),
                 "its input has rank %u, which DL4J does not take", x->rank);
    tslt_batch_statistics stats = {.scale = tslt_dl4j_parameter_if_any(s, "gamma"),
                                   .offset = tslt_dl4j_parameter_if_any(s, "beta"),
                                   .mean = tslt_dl4j_parameter(s, "mean"),
                                   .variance = tslt_dl4j_parameter_if_any(s, "var")};
    TSLT_REQUIRE(ir, !tslt_clash(x->shape[1], stats.mean->shape[0]),
                 "its input has %" PRId64 " channels, and it takes %" PRId64, x->shape[1],
                 stats.mean->shape[0]);
    if (!stats.variance)
        stats.variance = TSLT_FORMULA(ir, "Pow(100, a)", tslt_dl4j_parameter(s, "log10stdev"));
    if (!stats.scale) {
        double gamma = tslt_dl4j_real(s, "gamma", 1), beta = tslt_dl4j_real(s, "beta", 0);
        /* DL4J leaves out both unless both differ from their defaults. */
        bool applies = gamma != 1 && beta != 0;
        stats.scale = tslt_ir_filled_like(ir, stats.mean, applies ? gamma : 1);
        stats.offset = tslt_ir_filled_like(ir, stats.mean, applies ? beta : 0);
    }
    return tslt_layer_batch_norm(ir, x, stats, TSLT_INTS(1), tslt_dl4j_real(s, "eps", 1e-5));
}

const tslt_dl4j_rule tslt_dl4j_dense_rules[] = {
    {"DenseLayer", dense, 2, TSLT_DL4J_LAYER},
    {"OutputLayer", dense, 2, TSLT_DL4J_LAYER},
    {"CenterLossOutputLayer", dense, 2, TSLT_DL4J_LAYER},
    {"AutoEncoder", dense, 2, TSLT_DL4J_LAYER},
    {"RnnOutputLayer", dense_at_each_step, 3, TSLT_DL4J_HAS_NIN | TSLT_DL4J_ACTIVATES_FEATURES,
     "rnnDataFormat"},
    {"EmbeddingLayer", embed, 2, TSLT_DL4J_ACTIVATES},
    {"EmbeddingSequenceLayer", embed_sequence, 0, TSLT_DL4J_ACTIVATES},
    {"ElementWiseMultiplicationLayer", multiply_each, 2, TSLT_DL4J_LAYER},
    {"PReLULayer", prelu},
    {"BatchNormalization", batch_norm, 0, TSLT_DL4J_KEEPS_SHAPE, "cnn2DFormat"},
    {"ActivationLayer", unchanged, 0, TSLT_DL4J_KEEPS_SHAPE | TSLT_DL4J_ACTIVATES},
    {"LossLayer", unchanged, 0, TSLT_DL4J_KEEPS_SHAPE | TSLT_DL4J_ACTIVATES},
    {"RnnLossLayer", unchanged, 3, TSLT_DL4J_ACTIVATES_FEATURES, "rnnDataFormat"},
    {"CnnLossLayer", unchanged, 4, TSLT_DL4J_ACTIVATES_FEATURES, "format"},
    {"Cnn3DLossLayer", unchanged, 5, TSLT_DL4J_ACTIVATES_FEATURES, "dataFormat"},
    {"DropoutLayer", unchanged, 0, TSLT_DL4J_KEEPS_SHAPE},
    {"MaskLayer", unchanged, 0, TSLT_DL4J_KEEPS_SHAPE},
    {"FrozenLayer", tslt_dl4j_apply_wrapped, .wrapped = "layer"},
    {"FrozenLayerWithBackprop", tslt_dl4j_apply_wrapped, .wrapped = "underlying"},
    {0},
};
