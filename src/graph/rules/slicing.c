/* Operators that cut tensors, join them or pad them. */
#include "graph/rules/call.h"

/* The axes that a list names, or else the first `count`. False if they are unknown. */
static bool axes_or_first(tslt_call *call, tslt_numbers axes, int64_t count, int *out) {
    int rank = rank_of(call, 0);
    uint64_t mask;
    if (axes.is_given)
        return tslt_call_axes(call, axes, rank, false, out, &mask);
    if (count > rank)
        value_fault(call, "axis %d is out of range for rank %d", rank, rank);
    for (int i = 0; i < count && i < rank; i++)
        out[i] = i;
    return count >= 0 && count <= rank;
}

/* ---- Slice ---- */

/* A start or an end as a place from `low` to `high`. Exporters write the limits of 32 or 64 bits
 * for "as far as it goes". */
static tslt_length place_of(const tslt_call *call, tslt_length given, tslt_length length,
                            tslt_length low, tslt_length high) {
    if (is_number(given) && !is_number(length) && (given >= INT32_MAX || given <= -INT32_MAX))
        return given > 0 ? high : least_of(call, low, high);
    if (is_below(call, given, 0))
        return least_of(call, most_of(call, plus(call, given, length), low), high);
    if (tslt_length_at_most(call->lengths, 0, given))
        return least_of(call, given, high);
    /* With an expression such as n - 1, a start or end of -1 is for the empty tensor alone. */
    return tslt_length_at_most(call->lengths, -1, given) &&
                   tslt_length_at_most(call->lengths, length,
                                       times(call, plus(call, given, 1), INT32_MAX))
               ? most_of(call, least_of(call, given, high), low)
               : UNKNOWN;
}

typedef struct cut {
    tslt_length first, count;
} cut;

static cut cut_axis(const tslt_call *call, tslt_length length, tslt_length start, tslt_length end,
                    tslt_length step) {
    if (!length)
        return (cut){0};
    if (!is_number(step) || !step)
        return (cut){.first = UNKNOWN, .count = UNKNOWN};
    tslt_length last = step > 0 ? length : minus(call, length, 1);
    tslt_length from = place_of(call, start, length, 0, last),
                to = place_of(call, end, length, step > 0 ? 0 : -1, last);
    /* Going backward, ONNX Runtime takes the largest end as "to the start", and the standard does
     * not. */
    if (step < 0 && (end == INT64_MAX || end == INT32_MAX))
        to = UNKNOWN;
    tslt_length span = most_of(call, step > 0 ? minus(call, to, from) : minus(call, from, to), 0);
    /* The last k elements are min(k, length), which the general form hides. */
    if (step > 0 && to == length && is_below(call, start, 0) && from != 0)
        span = least_of(call, minus(call, 0, start), length);
    tslt_length stride = step > 0 ? step : minus(call, 0, step);
    return (cut){.first = from,
                 .count = is_number(span) && is_number(stride) && span
                              ? (span - 1) / stride + 1
                              : divided_up(call, span, stride)};
}

static void infer_slice(tslt_call *call) {
    const tslt_value_type *x = input(call, 0);
    tslt_numbers starts = tslt_call_numbers(call, "starts", 1),
                 ends = tslt_call_numbers(call, "ends", 2),
                 axes = tslt_call_numbers(call, "axes", 3),
                 steps = tslt_call_numbers(call, NULL, 4);
    for (size_t i = 1; i < call->input_count; i++)
        tslt_call_rank(call, i, 1, 1);
    tslt_call_expect_count(call, ends, "ends, like starts,", starts.count);
    tslt_call_expect_count(call, axes, "axes, like starts,", starts.count);
    tslt_call_expect_count(call, steps, "steps, like starts,", starts.count);
    int which[TSLT_MAX_RANK];
    int64_t count = axes.is_given ? axes.count : starts.count;
    if (x->rank < 0 || !axes_or_first(call, axes, count, which)) {
        tslt_call_shape(call, 0, x->rank, NULL);
        return;
    }
    tslt_length *shape = copy_shape(call, 0, 0);
    int64_t strides[TSLT_MAX_RANK], first = 0;
    bool has_elements = x->count;
    if (has_elements)
        tslt_type_strides(x, x->rank, strides);
    for (int i = 0; i < count; i++) {
        tslt_length step = item_or(steps, i, 1);
        if (!step)
            value_fault(call, "a step is 0");
        cut part = cut_axis(call, x->shape[which[i]], item(starts, i), item(ends, i), step);
        shape[which[i]] = part.count;
        has_elements &= is_number(part.first) && is_number(part.count);
        if (has_elements) {
            first += part.first * strides[which[i]];
            strides[which[i]] *= part.count > 1 ? step : 0;
        }
    }
    if (has_elements)
        tslt_call_gather(call, 0, x, first, strides);
}

/* ---- Concat and Split ---- */

static void join_elements(tslt_call *call, int axis) {
    bool has_any = false;
    for (size_t i = 0; i < call->input_count; i++) {
        has_any |= input(call, i)->elements != NULL;
        if (!tslt_type_is_static(input(call, i)))
            return;
    }
    tslt_length *out = has_any ? tslt_call_elements(call, 0) : NULL;
    if (!out || !call->outputs->count)
        return;
    int64_t rows = tslt_length_product(call->lengths, call->outputs->shape, axis);
    for (int64_t row = 0; row < rows; row++)
        for (size_t i = 0; i < call->input_count; i++) {
            const tslt_value_type *part = input(call, i);
            int64_t width = count_of(call, i) / rows;
            for (int64_t at = 0; at < width; at++)
                *out++ = part->elements ? part->elements[row * width + at] : UNKNOWN;
        }
}

static void infer_concat(tslt_call *call) {
    size_t first = 0;
    while (first < call->input_count && rank_of(call, first) < 0)
        first++;
    int rank = rank_of(call, first);
    int axis = tslt_call_axis(call, tslt_call_integer(call, "axis", 1), rank);
    if (axis < 0)
        return;
    tslt_length *shape = copy_shape(call, 0, first);
    shape[axis] = 0;
    for (size_t i = 0; i < call->input_count; i++) {
        tslt_call_rank(call, i, rank, rank);
        for (int a = 0; a < rank; a++)
            shape[a] = a == axis ? plus(call, shape[a], length_of(call, i, a))
                                 : tslt_call_expect(call, i, a, shape[a]);
    }
    join_elements(call, axis);
}

static void check_sizes(tslt_call *call, tslt_numbers sizes, tslt_length length) {
    tslt_length total = 0;
    tslt_call_expect_count(call, sizes, "split, for this many outputs,",
                           (int64_t)call->output_count);
    for (size_t i = 0; i < call->output_count; i++) {
        if (is_below(call, item(sizes, (int64_t)i), 0))
            value_fault(call, "split has a negative entry");
        total = plus(call, total, item(sizes, (int64_t)i));
    }
    tslt_call_agree(call, total, length, "the sum of the parts and the length of the axis");
}

static void infer_split(tslt_call *call) {
    const tslt_value_type *x = input(call, 0);
    tslt_numbers sizes = tslt_call_numbers(call, "split", 1);
    int64_t parts = (int64_t)call->output_count, first = 0, strides[TSLT_MAX_RANK];
    bool is_counted = tslt_call_attribute(call, "num_outputs");
    if (call->op->since >= 18 && is_counted == sizes.is_given)
        attribute_fault(call,
                        "from opset 18 the operator needs either the input split or the "
                        "attribute num_outputs, and has %s",
                        is_counted ? "both" : "neither");
    if (is_counted && tslt_call_integer(call, "num_outputs", 0) != parts)
        count_fault(call, "num_outputs is %" PRId64 ", and the node has %" PRId64,
                    tslt_call_integer(call, "num_outputs", 0), parts);
    int axis = tslt_call_axis(call, tslt_call_integer(call, "axis", 0), x->rank);
    if (axis < 0 || (call->op->since == 1 && has_input(call, 1)))
        return;
    tslt_length length = x->shape[axis], each = UNKNOWN;
    if (sizes.is_given)
        check_sizes(call, sizes, length);
    else
        each = is_counted ? divided_up(call, length, parts)
                          : tslt_call_divide(call, length, parts, "the length of the axis");
    if (x->count)
        tslt_type_strides(x, x->rank, strides);
    for (int64_t i = 0; i < parts && !call->has_fault; i++) {
        tslt_length size = item_or(sizes, i, each);
        if (is_counted && i == parts - 1)
            size = minus(call, length, times(call, each, i));
        if (is_below(call, size, 0))
            shape_fault(call, "the axis is too short for %" PRId64 " parts", parts);
        copy_shape(call, i, 0)[axis] = size;
        first = is_number(size) && size >= 0 && size <= x->count ? first : -1;
        if (x->count && first >= 0) {
            tslt_call_gather(call, i, x, first, strides);
            first += size * strides[axis];
        }
    }
}

/* ---- Padding and cropping ---- */

static void infer_pad(tslt_call *call) {
    int rank = rank_of(call, 0), which[TSLT_MAX_RANK];
    tslt_numbers pads = tslt_call_numbers(call, call->op->since == 1 ? "paddings" : "pads", 1),
                 axes = tslt_call_numbers(call, NULL, 3);
    tslt_call_choice(call, "mode", "constant reflect edge wrap");
    tslt_call_expect_single(call, 2);
    int64_t count = axes.is_given ? axes.count : rank;
    if (rank < 0 || !axes_or_first(call, axes, count, which)) {
        tslt_call_shape(call, 0, rank, NULL);
        return;
    }
    tslt_call_expect_count(call, pads, "pads, with two for each axis,", 2 * count);
    tslt_length *shape = copy_shape(call, 0, 0);
    for (int i = 0; i < count; i++) {
        tslt_length *length = &shape[which[i]];
        *length = plus(call, *length, plus(call, item(pads, i), item(pads, i + count)));
        if (is_below(call, *length, 0))
            shape_fault(call, "pads take more from axis %d than it has", which[i]);
    }
}

static void infer_center_crop(tslt_call *call) {
    int rank = rank_of(call, 0), which[TSLT_MAX_RANK] = {0};
    tslt_numbers wanted = tslt_call_numbers(call, NULL, 1),
                 axes = tslt_call_numbers(call, "axes", TSLT_NO_INPUT);
    int64_t count = axes.is_given ? axes.count : rank;
    tslt_call_rank(call, 1, 1, 1);
    if (rank < 0 || !axes_or_first(call, axes, count, which) ||
        !tslt_call_expect_count(call, wanted, "shape", count))
        return;
    tslt_length *shape = copy_shape(call, 0, 0);
    for (int i = 0; i < count; i++)
        shape[which[i]] = item(wanted, i);
}

const tslt_rule tslt_slicing_rules[] = {
    {"Slice DynamicSlice", infer_slice},
    {"Concat", infer_concat},
    {"Split", infer_split},
    {"Pad", infer_pad},
    {"CenterCropPad", infer_center_crop},
    {0},
};
