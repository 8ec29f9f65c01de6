/* Convolutions and pools. A rule's text is its number of spatial axes.
 *
 * Their settings start alike: the kernel, strides, pads and dilations, each for every spatial
 * axis, and then the padding mode. */
#include "translate/samediff/rules/rules.h"

static tslt_ints read_list(tslt_ir *ir, const tslt_sliding *w, size_t which, int64_t least) {
    return tslt_sliding_sizes(ir, tslt_arg_ints(ir, which * w->axes, w->axes), least);
}

/* `layout` is how far the layout comes after the mode. */
static tslt_sliding read_window(tslt_ir *ir, size_t layout) {
    tslt_sliding w = {.axes = (size_t)(tslt_step_text(ir, TSLT_FLOAT32)[0] - '0')};
    w.kernel = read_list(ir, &w, 0, -1);
    w.strides = read_list(ir, &w, 1, 1);
    w.pads = read_list(ir, &w, 2, 0);
    w.dilations = read_list(ir, &w, 3, 1);
    w.mode = tslt_arg_choice(ir, 4 * w.axes, w.axes == 1 ? TSLT_PADS_CAUSAL : TSLT_PADS_SAME,
                             "padding mode");
    w.channels_last = tslt_arg_choice(ir, 4 * w.axes + layout, 1, "layout");
    return w;
}

static tslt_val *read_image(tslt_ir *ir, const tslt_sliding *w, size_t index) {
    tslt_val *x = tslt_arg_ranked(ir, index, (unsigned)w->axes + 2);
    return w->channels_last ? tslt_ir_move_axis(ir, x, w->axes + 1, 1) : x;
}

static tslt_val *restore_layout(tslt_ir *ir, const tslt_sliding *w, tslt_val *y) {
    return w->channels_last ? tslt_ir_move_axis(ir, y, 1, w->axes + 1) : y;
}

typedef struct filter_axes {
    int64_t out, in, kernel; /* the first of the kernel's */
} filter_axes;

/* Gives [out, in, kernel...], or with `swapped` [in, out, kernel...], and notes the kernel. */
static tslt_val *read_filters(tslt_ir *ir, tslt_sliding *w, size_t index, const tslt_val *x,
                              bool swapped) {
    int64_t n = (int64_t)w->axes;
    const filter_axes formats[] = {{n + 1, n, 0}, {0, 1, 2}, {0, n + 1, 1}};
    int64_t format = tslt_arg_choice(ir, 4 * w->axes + 2, 2, "weight format");
    tslt_ints order = swapped ? TSLT_INTS(formats[format].in, formats[format].out)
                              : TSLT_INTS(formats[format].out, formats[format].in);
    tslt_val *filters = tslt_arg_ranked(ir, index, (unsigned)n + 2);
    for (int64_t i = 0; i < n; i++) {
        int64_t size = filters->shape[formats[format].kernel + i];
        int64_t *kernel = &w->kernel.at[i];
        *kernel = *kernel > 0 ? *kernel : size;
        TSLT_REQUIRE(
            ir, *kernel > 0 && *kernel <= TSLT_MAX_WINDOW_SETTING && !tslt_clash(*kernel, size),
            "its kernel size does not match its weights");
        tslt_ints_push(ir, &order, formats[format].kernel + i);
    }
    return tslt_ir_cast(ir, tslt_ir_transpose(ir, filters, order), x->dtype);
}

static tslt_val *read_bias(tslt_ir *ir, size_t index, const tslt_val *x) {
    return tslt_arg_count(ir) > index ? tslt_ir_along(ir, tslt_arg_like(ir, index, x), 0, 1) : NULL;
}

static tslt_val *convolve(tslt_ir *ir, tslt_sliding *w, tslt_val *x, size_t index) {
    tslt_val *filters = read_filters(ir, w, index, x, false);
    return tslt_layer_convolve(ir, w, x, filters, read_bias(ir, index + 1, x));
}

static tslt_val *convolution(tslt_ir *ir) {
    tslt_sliding w = read_window(ir, 1);
    return restore_layout(ir, &w, convolve(ir, &w, read_image(ir, &w, 0), 1));
}

static tslt_val *convolve_each_channel(tslt_ir *ir, tslt_sliding *w, tslt_val *x, tslt_val *bias) {
    tslt_val *filters = read_filters(ir, w, 1, x, true);
    return tslt_layer_convolve_each_channel(ir, w, x, filters, bias);
}

static tslt_val *depthwise(tslt_ir *ir) {
    tslt_sliding w = read_window(ir, 1);
    tslt_val *x = read_image(ir, &w, 0);
    return restore_layout(ir, &w, convolve_each_channel(ir, &w, x, read_bias(ir, 2, x)));
}

static tslt_val *separable(tslt_ir *ir) {
    if (tslt_arg_count(ir) < 3 || tslt_arg_input(ir, 2)->rank != 4)
        return depthwise(ir);
    tslt_sliding w = read_window(ir, 1);
    tslt_val *x = convolve_each_channel(ir, &w, read_image(ir, &w, 0), NULL);
    tslt_sliding point = tslt_pointwise;
    return restore_layout(ir, &w, convolve(ir, &point, x, 2));
}

static tslt_val *spread_out(tslt_ir *ir, tslt_sliding *w, tslt_val *x, tslt_val *bias) {
    tslt_val *filters = read_filters(ir, w, 1, x, false);
    return restore_layout(ir, w, tslt_layer_deconvolve(ir, w, x, filters, bias));
}

static tslt_val *deconvolution(tslt_ir *ir) {
    tslt_sliding w = read_window(ir, 1);
    tslt_val *x = read_image(ir, &w, 0);
    return spread_out(ir, &w, x, read_bias(ir, 2, x));
}

/* ND4J takes only the output shape that follows from the settings. */
static tslt_val *shaped_deconvolution(tslt_ir *ir) {
    tslt_sliding w = read_window(ir, 1);
    tslt_val *y = spread_out(ir, &w, read_image(ir, &w, 2), NULL);
    tslt_ints asked = tslt_ir_elements(ir, tslt_arg_list(ir, 0, 0));
    for (size_t axis = 0; axis < y->rank; axis++)
        TSLT_REQUIRE(ir, asked.count == y->rank && !tslt_clash(asked.at[axis], y->shape[axis]),
                     "its output shape does not follow from its settings");
    return y;
}

static tslt_sliding read_pool(tslt_ir *ir) {
    tslt_sliding w = read_window(ir, 2);
    w.kernel = read_list(ir, &w, 0, 1);
    return w;
}

static tslt_val *max_pool(tslt_ir *ir) {
    tslt_sliding w = read_pool(ir);
    tslt_val *x = read_image(ir, &w, 0);
    tslt_val *y = tslt_layer_max_pool(ir, &w, x);
    return restore_layout(ir, &w, y);
}

static tslt_val *average_pool(tslt_ir *ir) {
    tslt_sliding w = read_pool(ir);
    bool counts_pads = tslt_arg_choice(ir, 4 * w.axes + 1, 1, "divisor");
    tslt_val *x = read_image(ir, &w, 0);
    tslt_val *y = tslt_layer_average_pool(ir, &w, x, counts_pads);
    return restore_layout(ir, &w, y);
}

const tslt_sd_rule tslt_sd_window_rules[] = {
    {"conv1d", TSLT_FLOATS, convolution, "1"},
    {"conv2d", TSLT_FLOATS, convolution, "2"},
    {"conv3dnew", TSLT_FLOATS, convolution, "3"},
    {"depthwise_conv2d", TSLT_FLOATS, depthwise, "2"},
    {"sconv2d", TSLT_FLOATS, separable, "2"},
    {"deconv2d", TSLT_FLOATS, deconvolution, "2"},
    {"deconv2d_tf", TSLT_FLOATS, shaped_deconvolution, "2"},
    {"deconv3d", TSLT_FLOATS, deconvolution, "3"},
    {"maxpool2d", TSLT_FLOATS, max_pool, "2"},
    {"maxpool3dnew", TSLT_FLOATS, max_pool, "3"},
    {"avgpool2d", TSLT_FLOATS, average_pool, "2"},
    {"avgpool3dnew", TSLT_FLOATS, average_pool, "3"},
    {0},
};
