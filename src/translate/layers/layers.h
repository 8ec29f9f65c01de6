/* The layers of a network as ONNX nodes, computed as ND4J computes them. SameDiff's rules and
 * DL4J's layers both build on these. Images are [batch, channels, spatial...]. */
#ifndef TSLT_TRANSLATE_LAYERS_LAYERS_H
#define TSLT_TRANSLATE_LAYERS_LAYERS_H

#include "translate/ir/ir.h"

/* ---- activation.c, and formulas of `a` for TSLT_FORMULA ---- */

/* Constants with many digits are float32 numbers, which ND4J uses for float64 too. */
#define TSLT_CUBE "Mul(Mul(a, a), a)"
#define TSLT_HARD_TANH "Clip(a, -1, 1)"
#define TSLT_RECTIFIED_TANH "Relu(Tanh(a))"
#define TSLT_RATIONAL_TANH                                                                         \
    "b = Div(Abs(a), 1.5); c = Mul(b, b); "                                                        \
    "d = Add(Add(Add(b, 1), c), Mul(Mul(c, c), 1.416450023651123)); "                              \
    "Mul(Mul(Sign(a), 1.71589994430542), Sub(1, Reciprocal(d)))"
#define TSLT_SWISH "Mul(a, Sigmoid(a))"
/* Neither of these is ONNX's Gelu. */
#define TSLT_GELU "Mul(a, Sigmoid(Mul(a, 1.7020000219345093)))"
#define TSLT_PRECISE_GELU                                                                          \
    "b = Add(a, Pow(Mul(a, 0.044715), 3)); "                                                       \
    "Mul(Mul(a, 0.5), Add(Tanh(Mul(b, 0.7978845608028654)), 1))"

tslt_val *tslt_layer_leaky_relu(tslt_ir *ir, tslt_val *x, tslt_val *slope);
tslt_val *tslt_layer_elu(tslt_ir *ir, tslt_val *x, double alpha);
/* `type` is Softmax or LogSoftmax. */
tslt_val *tslt_layer_softmax(tslt_ir *ir, const char *type, tslt_val *x, int64_t axis);

/* ---- window.c ---- */

#define TSLT_MAX_WINDOW_SETTING (1 << 24)

enum {
    TSLT_PADS_GIVEN,
    TSLT_PADS_SAME,
    TSLT_PADS_CAUSAL
};

/* How a kernel slides over an image. Each list has an entry for each spatial axis. */
typedef struct tslt_sliding {
    size_t axes;
    tslt_ints kernel, strides, pads, dilations;
    int64_t mode;
    bool channels_last; /* as the model has the image; these functions take it channels first */
} tslt_sliding;

/* Gives back a kernel, strides, pads or dilations, unless one is below `least` or absurd. */
tslt_ints tslt_sliding_sizes(tslt_ir *ir, tslt_ints list, int64_t least);

/* A bias may be NULL. The filters are [out, in, kernel...] for the first two, [in, multiplier,
 * kernel...] for the third, and [in, out, kernel...] for the last. */
tslt_val *tslt_layer_convolve(tslt_ir *ir, const tslt_sliding *w, tslt_val *x, tslt_val *filters,
                              tslt_val *bias);
extern const tslt_sliding tslt_pointwise;
tslt_val *tslt_layer_convolve_each_channel(tslt_ir *ir, const tslt_sliding *w, tslt_val *x,
                                           tslt_val *filters, tslt_val *bias);
tslt_val *tslt_layer_deconvolve(tslt_ir *ir, const tslt_sliding *w, tslt_val *x, tslt_val *filters,
                                tslt_val *bias);

tslt_val *tslt_layer_max_pool(tslt_ir *ir, const tslt_sliding *w, tslt_val *x);
tslt_val *tslt_layer_average_pool(tslt_ir *ir, const tslt_sliding *w, tslt_val *x,
                                  bool counts_pads);
tslt_val *tslt_layer_norm_pool(tslt_ir *ir, const tslt_sliding *w, tslt_val *x, int64_t power);

/* ---- resolution.c ---- */

/* Repeats each element along the axes from `first` on. */
tslt_val *tslt_layer_upsample(tslt_ir *ir, tslt_val *x, size_t first, tslt_ints factors);
/* `type` is SpaceToDepth or DepthToSpace. */
tslt_val *tslt_layer_move_blocks(tslt_ir *ir, const char *type, tslt_val *x, int64_t block);

/* ---- normalization.c ---- */

typedef struct tslt_batch_statistics {
    tslt_val *scale, *offset, *mean, *variance;
} tslt_batch_statistics;

/* With one axis the statistics are vectors. With more, they already broadcast. */
tslt_val *tslt_layer_batch_norm(tslt_ir *ir, tslt_val *x, tslt_batch_statistics s, tslt_ints axes,
                                double epsilon);
tslt_val *tslt_layer_standardize(tslt_ir *ir, tslt_val *x, tslt_ints axes);

/* x / (bias + alpha * sum of x^2)^beta, summed over the channels up to `radius` away. */
typedef struct tslt_local_norm {
    int64_t radius;
    double bias, alpha, beta;
} tslt_local_norm;

tslt_val *tslt_layer_local_norm(tslt_ir *ir, tslt_val *x, tslt_local_norm norm);

/* ---- recurrent.c ---- */

typedef struct tslt_recurrence {
    int64_t directions;
    int64_t width;
    tslt_ints gates; /* for each of ONNX's gates, its place among those stored */
    tslt_dtype dtype;
} tslt_recurrence;

/* Puts the gates of [direction, gate * width, ...] in the order `gates`. */
tslt_val *tslt_layer_order_gates(tslt_ir *ir, const tslt_recurrence *l, tslt_val *x,
                                 tslt_ints gates);
/* Adds zeros to [direction, gate * width] for ONNX's second bias, of the recurrent product. */
tslt_val *tslt_layer_two_biases(tslt_ir *ir, tslt_val *bias);
/* Starts an RNN, GRU or LSTM. Its first output is [time, direction, batch, width], and the others
 * are last states. */
tslt_ir_node *tslt_layer_recurrent(tslt_ir *ir, const char *type, const tslt_recurrence *l,
                                   tslt_vals inputs, size_t outputs);
/* Gives it these activations in each direction. */
void tslt_layer_set_activations(tslt_ir *ir, const tslt_recurrence *l, const tslt_ir_node *layer,
                                const char *const *names, size_t count);

#endif
