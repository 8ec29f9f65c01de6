/* Operators that slide a window: convolutions and pools. */
#include "graph/rules/call.h"

enum {
    EXPLICIT,
    VALID,
    SAME_UPPER,
    SAME_LOWER
};

typedef struct window {
    int axes; /* how many are spatial */
    int padding;
    tslt_numbers strides, dilations, pads;
    tslt_length kernel[TSLT_MAX_RANK];
} window;

static tslt_numbers read_list(tslt_call *call, const char *name, int64_t count, int64_t least) {
    tslt_numbers list = tslt_call_numbers(call, name, TSLT_NO_INPUT);
    if (list.is_given && list.count != count)
        attribute_fault(
            call, "%s must have %" PRId64 " entries for an input of rank %d, and has %" PRId64,
            name, count, rank_of(call, 0), list.count);
    for (int64_t i = 0; list.items && i < list.count; i++)
        if (list.items[i] < least)
            attribute_fault(call, "each of %s must be %" PRId64 " or more, and one is %" PRId64,
                            name, least, list.items[i]);
    return list;
}

/* `weights` is the input whose shape gives the kernel's, if there is one. */
static bool read_window(tslt_call *call, size_t weights, window *out) {
    out->padding = tslt_call_choice(call, "auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER");
    int rank = rank_of(call, 0) >= 0 ? rank_of(call, 0) : rank_of(call, weights);
    tslt_call_rank(call, 0, 3, TSLT_MAX_RANK);
    if (rank < 3 || call->has_fault)
        return false;
    tslt_call_rank(call, weights, rank, rank);
    out->axes = rank - 2;
    out->strides = read_list(call, "strides", out->axes, 1);
    out->dilations = read_list(call, "dilations", out->axes, 1);
    out->pads = read_list(call, "pads", 2 * out->axes, 0);
    tslt_numbers kernel = read_list(call, "kernel_shape", out->axes, 1);
    for (int i = 0; i < out->axes; i++)
        out->kernel[i] = tslt_call_expect(call, weights, i + 2, item(kernel, i));
    return !call->has_fault;
}

static tslt_length span_of(const tslt_call *call, const window *it, int axis) {
    return plus(call,
                times(call, minus(call, it->kernel[axis], 1), item_or(it->dilations, axis, 1)), 1);
}

static tslt_length pads_of(const tslt_call *call, const window *it, int axis) {
    return plus(call, item_or(it->pads, axis, 0), item_or(it->pads, axis + it->axes, 0));
}

/* Readers differ on a window that does not fit, unless it is a whole stride too large. */
static tslt_length length_without_room(tslt_call *call, tslt_length room, tslt_length stride) {
    if (!is_number(room) || !is_number(stride) || room / stride == 0)
        return UNKNOWN;
    if (call->variant || room / stride < -1)
        shape_fault(call, "the window is larger than the padded input");
    return 0;
}

static tslt_length slid_length(tslt_call *call, const window *it, int axis, tslt_length length) {
    tslt_length stride = item_or(it->strides, axis, 1), span = span_of(call, it, axis);
    /* Readers disagree on which of auto_pad and pads counts. */
    if (it->padding != EXPLICIT && pads_of(call, it, axis) != 0)
        return UNKNOWN;
    if (it->padding >= SAME_UPPER)
        return divided_up(call, length, stride);
    tslt_length room = minus(call, plus(call, length, pads_of(call, it, axis)), span);
    if (is_below(call, room, 0))
        return length_without_room(call, room, stride);
    if (!tslt_call_integer(call, "ceil_mode", 0))
        return plus(call, divided(call, room, stride), 1);
    /* No window may start in the padding at the end. The standard says so from opset 22, and ONNX
     * Runtime has always done so. */
    tslt_length whole = plus(call, divided_up(call, room, stride), 1);
    tslt_length kept = least_of(
        call, whole, divided_up(call, plus(call, length, item_or(it->pads, axis, 0)), stride));
    return kept == whole || call->op->since >= 22 || !is_number(kept) ? kept : UNKNOWN;
}

static void slide(tslt_call *call, const window *it, tslt_length channels) {
    bool is_last = tslt_call_integer(call, "channels_last", !strcmp(call->op->name, "NhwcMaxPool"));
    tslt_length *shape = tslt_call_shape(call, 0, it->axes + 2, NULL);
    shape[0] = length_of(call, 0, 0);
    shape[is_last ? it->axes + 1 : 1] =
        channels != UNKNOWN || call->variant ? channels : length_of(call, 0, is_last ? -1 : 1);
    for (int i = 0; i < it->axes; i++)
        shape[i + 2 - is_last] = slid_length(call, it, i, length_of(call, 0, i + 2 - is_last));
}

static void infer_pool(tslt_call *call) {
    window it;
    if (!read_window(call, TSLT_NO_INPUT, &it))
        return;
    slide(call, &it, UNKNOWN);
    share_shape(call, 1, call->outputs);
}

/* The variant is the input that has the weights. */
static void infer_convolution(tslt_call *call) {
    size_t weights = call->variant;
    window it;
    tslt_length groups = tslt_call_positive(call, "group"), filters = length_of(call, weights, 0);
    if (!read_window(call, weights, &it))
        return;
    tslt_call_agree(call, length_of(call, 0, tslt_call_integer(call, "channels_last", 0) ? -1 : 1),
                    times(call, length_of(call, weights, 1), groups),
                    "the input's channels and those that the weights take");
    tslt_call_divide(call, filters, groups, "the number of filters");
    for (size_t i = 2; i < call->input_count; i++)
        if (tslt_string_is(tslt_string_of(tslt_operator_input(call->op, i)->name), "B"))
            tslt_call_agree(call, count_of(call, i), filters,
                            "the numbers of biases and of filters");
    slide(call, &it, filters);
}

static void infer_deform_convolution(tslt_call *call) {
    infer_convolution(call);
    const tslt_value_type *y = call->outputs;
    for (int i = 0; i < y->rank && tslt_call_rank(call, 2, y->rank, y->rank); i++)
        if (i != 1)
            tslt_call_expect(call, 2, i, y->shape[i]);
}

static tslt_length spread_length(const tslt_call *call, const window *it, int axis,
                                 tslt_length extra) {
    tslt_length stride = item_or(it->strides, axis, 1), length = length_of(call, 0, axis + 2);
    tslt_length whole = plus(call, times(call, stride, minus(call, length, 1)),
                             plus(call, span_of(call, it, axis), extra));
    if (it->padding < SAME_UPPER)
        return minus(call, whole, pads_of(call, it, axis));
    /* Readers disagree on whether output_padding adds to a length that auto_pad sets. */
    return extra ? UNKNOWN : least_of(call, whole, times(call, length, stride));
}

static void infer_transposed_convolution(tslt_call *call) {
    window it;
    tslt_length filters = times(call, length_of(call, 1, 1), tslt_call_positive(call, "group"));
    if (!read_window(call, 1, &it))
        return;
    if (it.padding != EXPLICIT && it.pads.is_given)
        attribute_fault(call, "auto_pad and pads cannot both be given");
    tslt_call_agree(call, length_of(call, 0, 1), length_of(call, 1, 0),
                    "the input's channels and those that the weights take");
    tslt_call_agree(call, count_of(call, 2), filters, "the numbers of biases and of filters");
    tslt_numbers extra = read_list(call, "output_padding", it.axes, 0),
                 wanted = tslt_call_numbers(call, "output_shape", TSLT_NO_INPUT);
    /* ONNX Runtime also takes the whole shape. */
    if (wanted.count != it.axes + 2)
        wanted = read_list(call, "output_shape", it.axes, 0);
    tslt_length *shape = tslt_call_shape(call, 0, it.axes + 2, NULL);
    shape[0] = length_of(call, 0, 0);
    shape[1] = filters;
    for (int i = 0; i < it.axes && !call->has_fault; i++)
        shape[i + 2] = wanted.is_given ? item(wanted, wanted.count - it.axes + i)
                                       : spread_length(call, &it, i, item_or(extra, i, 0));
}

static void infer_unpool(tslt_call *call) {
    window it;
    if (!read_window(call, TSLT_NO_INPUT, &it))
        return;
    tslt_numbers wanted = tslt_call_numbers(call, NULL, 2);
    tslt_call_rank(call, 2, 1, 1);
    tslt_call_expect_count(call, wanted, "output_shape", it.axes + 2);
    tslt_call_expect_shape(call, 1, rank_of(call, 0), input(call, 0)->shape);
    tslt_length *shape = copy_shape(call, 0, 0);
    for (int i = 0; i < it.axes; i++)
        shape[i + 2] = item_or(wanted, i + 2, spread_length(call, &it, i, 0));
}

static void infer_columns_to_image(tslt_call *call) {
    tslt_numbers image = tslt_call_numbers(call, NULL, 1), block = tslt_call_numbers(call, NULL, 2);
    tslt_call_rank(call, 0, 3, 3);
    tslt_call_rank(call, 1, 1, 1);
    tslt_call_rank(call, 2, 1, 1);
    int64_t axes = image.count >= 0 ? image.count : block.count;
    if (axes < 0 || axes > TSLT_MAX_RANK - 2 ||
        !tslt_call_expect_count(call, block, "block_shape", axes))
        return;
    read_list(call, "strides", axes, 1);
    read_list(call, "dilations", axes, 1);
    read_list(call, "pads", 2 * axes, 0);
    tslt_length *shape = tslt_call_shape(call, 0, axes + 2, NULL), size = 1;
    for (int i = 0; i < axes; i++) {
        shape[i + 2] = item(image, i);
        size = times(call, size, item(block, i));
    }
    shape[0] = length_of(call, 0, 0);
    shape[1] = tslt_call_divide(call, length_of(call, 0, 1), size, "the length of axis 1");
}

const tslt_rule tslt_window_rules[] = {
    {"AveragePool LpPool MaxPool", infer_pool},
    {"Conv ConvInteger", infer_convolution, 1},
    {"QLinearConv", infer_convolution, 3},
    {"DeformConv", infer_deform_convolution, 1},
    {"ConvTranspose", infer_transposed_convolution},
    {"MaxUnpool", infer_unpool},
    {"Col2Im", infer_columns_to_image},
    {"NhwcMaxPool QLinearAveragePool", infer_pool, .domain = TSLT_DOMAIN_MICROSOFT},
    {"FusedConv", infer_convolution, 1, TSLT_DOMAIN_MICROSOFT},
    {"QLinearConv", infer_convolution, 3, TSLT_DOMAIN_MICROSOFT},
    {0},
};
