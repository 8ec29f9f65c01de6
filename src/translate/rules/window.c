/* Convolutions and pools. A rule's text is its number of spatial axes.
 *
 * Their settings start alike: the kernel, strides, pads and dilations, each for every spatial
 * axis, and then the padding mode. */
#include "translate/rules/rules.h"

#include <float.h>
#include <stdlib.h>

#define MAX_SETTING (1 << 24)

enum {
    EXPLICIT,
    SAME,
    CAUSAL
};

typedef struct window {
    size_t axes;
    tslt_ints kernel, strides, pads, dilations;
    int64_t mode;
    bool channels_last;
} window;

static tslt_ints read_list(tslt_ir *ir, const window *w, size_t which, int64_t least) {
    tslt_ints list = tslt_arg_ints(ir, which * w->axes, w->axes);
    for (size_t i = 0; i < list.count; i++)
        TSLT_REQUIRE(ir, list.at[i] >= least && list.at[i] <= MAX_SETTING,
                     "%" PRId64 " is no size for its kernel, stride, pad or dilation", list.at[i]);
    return list;
}

/* `layout` is how far the layout comes after the mode. */
static window read_window(tslt_ir *ir, size_t layout) {
    window w = {.axes = (size_t)(tslt_step_text(ir, TSLT_FLOAT32)[0] - '0')};
    w.kernel = read_list(ir, &w, 0, -1);
    w.strides = read_list(ir, &w, 1, 1);
    w.pads = read_list(ir, &w, 2, 0);
    w.dilations = read_list(ir, &w, 3, 1);
    w.mode = tslt_arg_choice(ir, 4 * w.axes, w.axes == 1 ? CAUSAL : SAME, "padding mode");
    w.channels_last = tslt_arg_choice(ir, 4 * w.axes + layout, 1, "layout");
    return w;
}

static int64_t reach(const window *w, size_t axis) {
    return (w->kernel.at[axis] - 1) * w->dilations.at[axis] + 1;
}

static tslt_val *read_image(tslt_ir *ir, const window *w, size_t index) {
    tslt_val *x = tslt_arg_ranked(ir, index, (unsigned)w->axes + 2);
    return w->channels_last ? tslt_ir_move_axis(ir, x, w->axes + 1, 1) : x;
}

static tslt_val *restore_layout(tslt_ir *ir, const window *w, tslt_val *y) {
    return w->channels_last ? tslt_ir_move_axis(ir, y, 1, w->axes + 1) : y;
}

typedef struct filter_axes {
    int64_t out, in, kernel; /* the first of the kernel's */
} filter_axes;

/* Gives [out, in, kernel...], or with `swapped` [in, out, kernel...], and notes the kernel. */
static tslt_val *read_filters(tslt_ir *ir, window *w, size_t index, const tslt_val *x,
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
        TSLT_REQUIRE(ir, *kernel > 0 && *kernel <= MAX_SETTING && !tslt_clash(*kernel, size),
                     "its kernel size does not match its weights");
        tslt_ints_push(ir, &order, formats[format].kernel + i);
    }
    return tslt_ir_cast(ir, tslt_ir_transpose(ir, filters, order), x->dtype);
}

static tslt_val *read_bias(tslt_ir *ir, size_t index, const tslt_val *x) {
    return tslt_arg_count(ir) > index ? tslt_ir_along(ir, tslt_arg_like(ir, index, x), 0, 1) : NULL;
}

static void set_window(tslt_ir *ir, tslt_val *y, const window *w) {
    tslt_ir_set_ints(ir, y, "kernel_shape", w->kernel);
    tslt_ir_set_ints(ir, y, "strides", w->strides);
    tslt_ir_set_ints(ir, y, "dilations", w->dilations);
}

/* The pads of the spatial axes: all beginnings, then all ends. Unlike TensorFlow's, ND4J's SAME
 * padding goes negative at the beginning when the stride leaves gaps. */
static tslt_val *find_pads(tslt_ir *ir, const window *w, tslt_val *x) {
    tslt_vals pads = tslt_ir_vals(ir, 2 * w->axes);
    for (size_t i = 0; i < w->axes; i++) {
        int64_t stride = w->strides.at[i];
        tslt_val **begin = &pads.at[i];
        tslt_val **end = &pads.at[w->axes + i];
        if (w->mode != SAME) {
            *begin = tslt_ir_ints(ir, TSLT_INTS(w->mode ? reach(w, i) - 1 : w->pads.at[i]));
            *end = w->mode ? tslt_ir_ints(ir, TSLT_INTS(0)) : *begin;
            continue;
        }
        tslt_val *total = tslt_ir_ints(ir, TSLT_INTS(reach(w, i) - 1));
        if (stride > 1)
            total = TSLT_FORMULA(ir, "d = Sub(b, 1); Sub(a, Sub(d, Mul(Div(d, c), c)))", total,
                                 tslt_ir_sizes(ir, x, TSLT_INTS((int64_t)i + 2)),
                                 tslt_ir_int(ir, stride));
        *begin = TSLT_FORMULA(ir, "Div(a, 2)", total);
        *end = TSLT_FORMULA(ir, "Max(Sub(a, b), 0)", total, *begin);
    }
    return tslt_ir_concat(ir, pads, 0);
}

static tslt_val *pad_spatially(tslt_ir *ir, tslt_val *x, tslt_val *pads, double fill) {
    int64_t axes = x->rank - 2;
    tslt_val *none = tslt_ir_ints(ir, TSLT_INTS(0, 0));
    tslt_vals parts = TSLT_VALS(none, tslt_ir_cut(ir, pads, 0, 0, axes), none,
                                tslt_ir_cut(ir, pads, 0, axes, TSLT_FAR));
    return tslt_ir_pad(ir, x, tslt_ir_concat(ir, parts, 0), tslt_ir_number(ir, x->dtype, fill));
}

/* How the op itself can pad. Runtimes take no dilation with SAME, and no pool's pad that is as wide
 * as its kernel. */
typedef enum padding {
    BY_LIST,
    BY_SAME,
    BY_OWN_NODE
} padding;

static padding how_to_pad(const window *w, const tslt_val *pads, bool is_pool) {
    tslt_ints list;
    bool is_known = tslt_val_ints(pads, &list);
    for (size_t i = 0; i < 2 * w->axes; i++) {
        size_t axis = i % w->axes;
        bool fits = is_known
                        ? list.at[i] >= 0 && (!is_pool || list.at[i] < w->kernel.at[axis])
                        : w->dilations.at[axis] == 1 && w->kernel.at[axis] >= w->strides.at[axis];
        if (!fits)
            return BY_OWN_NODE;
    }
    return is_known ? BY_LIST : BY_SAME;
}

/* Emits `type` on `inputs`, of which the first is padded with `fill`. */
static tslt_val *slide(tslt_ir *ir, const char *type, const window *w, tslt_vals inputs,
                       int64_t channels, double fill) {
    tslt_val *x = inputs.at[0];
    tslt_val *pads = find_pads(ir, w, x);
    tslt_ints list = tslt_ir_elements(ir, pads);
    tslt_ints shape = TSLT_INTS(x->shape[0], channels);
    for (size_t i = 0; i < w->axes; i++) {
        int64_t added = tslt_size_sum(list.at[i], list.at[w->axes + i]);
        int64_t room = tslt_size_sum(x->shape[i + 2], tslt_size_sum(added, -reach(w, i)));
        TSLT_REQUIRE(ir, room >= 0 || !tslt_known(room), "its kernel is larger than its input");
        tslt_ints_push(ir, &shape, tslt_known(room) ? room / w->strides.at[i] + 1 : TSLT_OPEN);
    }
    padding way = how_to_pad(w, pads, inputs.count == 1);
    if (way == BY_OWN_NODE)
        inputs.at[0] = pad_spatially(ir, x, pads, fill);
    tslt_val *y = tslt_ir_emit(ir, type, inputs, x->dtype, shape);
    set_window(ir, y, w);
    if (way == BY_LIST)
        tslt_ir_set_ints(ir, y, "pads", list);
    else if (way == BY_SAME)
        tslt_ir_set_text(ir, y, "auto_pad", "SAME_UPPER");
    return y;
}

static void check_channels(tslt_ir *ir, const tslt_val *x, int64_t expected) {
    TSLT_REQUIRE(ir, !tslt_clash(x->shape[1], expected),
                 "its input has %" PRId64 " channels, and its weights %" PRId64, x->shape[1],
                 expected);
}

static tslt_val *convolve(tslt_ir *ir, window *w, tslt_val *x, size_t index) {
    tslt_val *filters = read_filters(ir, w, index, x, false);
    check_channels(ir, x, filters->shape[1]);
    return slide(ir, "Conv", w, TSLT_VALS(x, filters, read_bias(ir, index + 1, x)),
                 filters->shape[0], 0);
}

static tslt_val *convolution(tslt_ir *ir) {
    window w = read_window(ir, 1);
    return restore_layout(ir, &w, convolve(ir, &w, read_image(ir, &w, 0), 1));
}

static tslt_val *convolve_each_channel(tslt_ir *ir, window *w, tslt_val *x, tslt_val *bias) {
    tslt_val *filters = read_filters(ir, w, 1, x, true);
    int64_t groups = filters->shape[0];
    TSLT_REQUIRE(ir, groups > 0, "its number of channels is not fixed");
    check_channels(ir, x, groups);
    filters = tslt_ir_unsqueeze(ir, tslt_ir_merge_axes(ir, filters, 0, 2), TSLT_INTS(1));
    tslt_val *y = slide(ir, "Conv", w, TSLT_VALS(x, filters, bias), filters->shape[0], 0);
    tslt_ir_set_int(ir, y, "group", groups);
    return y;
}

static tslt_val *depthwise(tslt_ir *ir) {
    window w = read_window(ir, 1);
    tslt_val *x = read_image(ir, &w, 0);
    return restore_layout(ir, &w, convolve_each_channel(ir, &w, x, read_bias(ir, 2, x)));
}

static tslt_val *separable(tslt_ir *ir) {
    if (tslt_arg_count(ir) < 3 || tslt_arg_input(ir, 2)->rank != 4)
        return depthwise(ir);
    window w = read_window(ir, 1);
    tslt_val *x = convolve_each_channel(ir, &w, read_image(ir, &w, 0), NULL);
    window point = {2, TSLT_INTS(1, 1), TSLT_INTS(1, 1), TSLT_INTS(0, 0), TSLT_INTS(1, 1)};
    return restore_layout(ir, &w, convolve(ir, &point, x, 2));
}

/* ND4J's pads are negative where SAME has a stride beyond the kernel; the output then grows. */
static tslt_val *spread_out(tslt_ir *ir, window *w, tslt_val *x, tslt_val *bias) {
    tslt_val *filters = read_filters(ir, w, 1, x, false);
    check_channels(ir, x, filters->shape[0]);
    tslt_ints shape = TSLT_INTS(x->shape[0], filters->shape[1]);
    tslt_ints cropped = {2 * w->axes};
    tslt_ints grown = {2 * w->axes};
    bool grows = false;
    for (size_t i = 0; i < w->axes; i++) {
        int64_t gap = reach(w, i) - w->strides.at[i];
        int64_t total = w->mode == SAME ? gap : 2 * w->pads.at[i];
        tslt_ints *pads = total < 0 ? &grown : &cropped;
        grows |= total < 0;
        pads->at[i] = llabs(total) / 2;
        pads->at[w->axes + i] = llabs(total) - pads->at[i];
        int64_t size = tslt_size_product(x->shape[i + 2], w->strides.at[i]);
        tslt_ints_push(ir, &shape, tslt_size_sum(size, total < 0 ? gap : gap - total));
    }
    tslt_val *y = tslt_ir_emit(ir, "ConvTranspose", TSLT_VALS(x, filters, grows ? NULL : bias),
                               x->dtype, shape);
    set_window(ir, y, w);
    tslt_ir_set_ints(ir, y, "pads", cropped);
    if (grows)
        y = pad_spatially(ir, y, tslt_ir_ints(ir, grown), 0);
    if (grows && bias)
        y = TSLT_FORMULA(ir, "Add(a, b)", y, tslt_ir_along(ir, bias, 1, y->rank));
    return restore_layout(ir, w, y);
}

static tslt_val *deconvolution(tslt_ir *ir) {
    window w = read_window(ir, 1);
    tslt_val *x = read_image(ir, &w, 0);
    return spread_out(ir, &w, x, read_bias(ir, 2, x));
}

/* ND4J takes only the output shape that follows from the settings. */
static tslt_val *shaped_deconvolution(tslt_ir *ir) {
    window w = read_window(ir, 1);
    tslt_val *y = spread_out(ir, &w, read_image(ir, &w, 2), NULL);
    tslt_ints asked = tslt_ir_elements(ir, tslt_arg_list(ir, 0, 0));
    for (size_t axis = 0; axis < y->rank; axis++)
        TSLT_REQUIRE(ir, asked.count == y->rank && !tslt_clash(asked.at[axis], y->shape[axis]),
                     "its output shape does not follow from its settings");
    return y;
}

static window read_pool(tslt_ir *ir) {
    window w = read_window(ir, 2);
    w.kernel = read_list(ir, &w, 0, 1);
    return w;
}

/* What ND4J gives for a window that covers only padding. */
static double lowest(tslt_dtype dtype) {
    if (dtype == TSLT_FLOAT16)
        return -65504;
    return dtype == TSLT_FLOAT32 ? -FLT_MAX : -DBL_MAX;
}

static tslt_val *max_pool(tslt_ir *ir) {
    window w = read_pool(ir);
    tslt_val *x = read_image(ir, &w, 0);
    tslt_val *y = slide(ir, "MaxPool", &w, TSLT_VALS(x), x->shape[1], lowest(x->dtype));
    return restore_layout(ir, &w, y);
}

static tslt_val *average(tslt_ir *ir, const window *w, tslt_val *x, bool counts_pads) {
    tslt_val *y = slide(ir, "AveragePool", w, TSLT_VALS(x), x->shape[1], 0);
    tslt_ir_set_int(ir, y, "count_include_pad", counts_pads);
    return y;
}

static tslt_val *average_pool(tslt_ir *ir) {
    window w = read_pool(ir);
    bool counts_pads = tslt_arg_choice(ir, 4 * w.axes + 1, 1, "divisor");
    tslt_val *x = read_image(ir, &w, 0);
    tslt_val *y = average(ir, &w, x, counts_pads);
    if (!counts_pads && how_to_pad(&w, find_pads(ir, &w, x), true) == BY_OWN_NODE) {
        tslt_val *ones = tslt_ir_expand(ir, tslt_ir_number(ir, x->dtype, 1), tslt_ir_shape(ir, x));
        y = TSLT_FORMULA(ir, "Div(a, b)", y, average(ir, &w, ones, false));
    }
    return restore_layout(ir, &w, y);
}

const tslt_rule tslt_window_rules[] = {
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
