/* Convolutions and pools. */
#include "translate/layers/layers.h"

#include <stdlib.h>

const tslt_sliding tslt_pointwise = {.axes = 2,
                                     .kernel = {2, {1, 1}},
                                     .strides = {2, {1, 1}},
                                     .pads = {2},
                                     .dilations = {2, {1, 1}}};

tslt_ints tslt_sliding_sizes(tslt_ir *ir, tslt_ints list, int64_t least) {
    for (size_t i = 0; i < list.count; i++)
        TSLT_REQUIRE(ir, list.at[i] >= least && list.at[i] <= TSLT_MAX_WINDOW_SETTING,
                     "%" PRId64 " is no size for its kernel, stride, pad or dilation", list.at[i]);
    return list;
}

static int64_t reach(const tslt_sliding *w, size_t axis) {
    return (w->kernel.at[axis] - 1) * w->dilations.at[axis] + 1;
}

static tslt_ir_node *start_window(tslt_ir *ir, const char *type, tslt_vals inputs,
                                  const tslt_sliding *w) {
    tslt_ir_node *node = tslt_ir_add_node(ir, type, inputs, 1);
    tslt_ir_set_ints(ir, node, "kernel_shape", w->kernel);
    tslt_ir_set_ints(ir, node, "strides", w->strides);
    tslt_ir_set_ints(ir, node, "dilations", w->dilations);
    return node;
}

/* The pads of the spatial axes: all beginnings, then all ends. Unlike TensorFlow's, ND4J's SAME
 * padding goes negative at the beginning when the stride leaves gaps. */
static tslt_val *find_pads(tslt_ir *ir, const tslt_sliding *w, tslt_val *x) {
    tslt_vals pads = tslt_ir_vals(ir, 2 * w->axes);
    for (size_t i = 0; i < w->axes; i++) {
        int64_t stride = w->strides.at[i];
        tslt_val **begin = &pads.at[i];
        tslt_val **end = &pads.at[w->axes + i];
        if (w->mode != TSLT_PADS_SAME) {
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

static padding how_to_pad(const tslt_sliding *w, const tslt_val *pads, bool is_pool) {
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

/* Starts a node on `inputs`, of which the first is padded with `fill`. */
static tslt_ir_node *slide(tslt_ir *ir, const char *type, const tslt_sliding *w, tslt_vals inputs,
                           double fill) {
    tslt_val *pads = find_pads(ir, w, inputs.at[0]);
    padding way = how_to_pad(w, pads, inputs.count == 1);
    if (way == BY_OWN_NODE)
        inputs.at[0] = pad_spatially(ir, inputs.at[0], pads, fill);
    tslt_ir_node *node = start_window(ir, type, inputs, w);
    if (way == BY_LIST)
        tslt_ir_set_ints(ir, node, "pads", tslt_ir_elements(ir, pads));
    else if (way == BY_SAME)
        tslt_ir_set_text(ir, node, "auto_pad", "SAME_UPPER");
    return node;
}

static tslt_val *finish_with(tslt_ir *ir, tslt_ir_node *node, const char *name, int64_t number) {
    tslt_ir_set_int(ir, node, name, number);
    return tslt_ir_finish(ir, node);
}

tslt_val *tslt_layer_convolve(tslt_ir *ir, const tslt_sliding *w, tslt_val *x, tslt_val *filters,
                              tslt_val *bias) {
    return tslt_ir_finish(ir, slide(ir, "Conv", w, TSLT_VALS(x, filters, bias), 0));
}

tslt_val *tslt_layer_convolve_each_channel(tslt_ir *ir, const tslt_sliding *w, tslt_val *x,
                                           tslt_val *filters, tslt_val *bias) {
    int64_t groups = filters->shape[0];
    TSLT_REQUIRE(ir, groups > 0, "its number of channels is not fixed");
    filters = tslt_ir_unsqueeze(ir, tslt_ir_merge_axes(ir, filters, 0, 2), TSLT_INTS(1));
    return finish_with(ir, slide(ir, "Conv", w, TSLT_VALS(x, filters, bias), 0), "group", groups);
}

/* ND4J's pads are negative where SAME has a stride beyond the kernel; the output then grows. */
tslt_val *tslt_layer_deconvolve(tslt_ir *ir, const tslt_sliding *w, tslt_val *x, tslt_val *filters,
                                tslt_val *bias) {
    tslt_ints cropped = {2 * w->axes};
    tslt_ints grown = {2 * w->axes};
    bool grows = false;
    for (size_t i = 0; i < w->axes; i++) {
        int64_t gap = reach(w, i) - w->strides.at[i];
        int64_t total = w->mode == TSLT_PADS_SAME ? gap : 2 * w->pads.at[i];
        tslt_ints *pads = total < 0 ? &grown : &cropped;
        grows |= total < 0;
        pads->at[i] = llabs(total) / 2;
        pads->at[w->axes + i] = llabs(total) - pads->at[i];
    }
    tslt_ir_node *node =
        start_window(ir, "ConvTranspose", TSLT_VALS(x, filters, grows ? NULL : bias), w);
    tslt_ir_set_ints(ir, node, "pads", cropped);
    tslt_val *y = tslt_ir_finish(ir, node);
    if (grows)
        y = pad_spatially(ir, y, tslt_ir_ints(ir, grown), 0);
    if (grows && bias)
        y = TSLT_FORMULA(ir, "Add(a, b)", y, tslt_ir_along(ir, bias, 1, y->rank));
    return y;
}

/* ND4J gives the lowest number for a window that covers only padding. */
tslt_val *tslt_layer_max_pool(tslt_ir *ir, const tslt_sliding *w, tslt_val *x) {
    return tslt_ir_finish(ir,
                          slide(ir, "MaxPool", w, TSLT_VALS(x), -tslt_largest_number(x->dtype)));
}

tslt_val *tslt_layer_norm_pool(tslt_ir *ir, const tslt_sliding *w, tslt_val *x, int64_t power) {
    return finish_with(ir, slide(ir, "LpPool", w, TSLT_VALS(x), 0), "p", power);
}

static tslt_val *average(tslt_ir *ir, const tslt_sliding *w, tslt_val *x, bool counts_pads) {
    return finish_with(ir, slide(ir, "AveragePool", w, TSLT_VALS(x), 0), "count_include_pad",
                       counts_pads);
}

tslt_val *tslt_layer_average_pool(tslt_ir *ir, const tslt_sliding *w, tslt_val *x,
                                  bool counts_pads) {
    tslt_val *y = average(ir, w, x, counts_pads);
    if (counts_pads || how_to_pad(w, find_pads(ir, w, x), true) != BY_OWN_NODE)
        return y;
    return TSLT_FORMULA(ir, "Div(a, b)", y, average(ir, w, tslt_ir_filled_like(ir, x, 1), false));
}
