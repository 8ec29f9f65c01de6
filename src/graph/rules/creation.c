/* Operators that make a tensor from attributes, from a shape, or from a few numbers. */
#include "graph/rules/call.h"

#include <math.h>

/* ---- Constant ---- */

static void from_list(tslt_call *call, const tslt_onnx_attribute *list, const char *name) {
    call->outputs->dtype =
        tslt_onnx_attribute_type(list) == TSLT_ONNX_ATTRIBUTE_FLOATS ? TSLT_FLOAT32 : TSLT_INT64;
    tslt_length count = (tslt_length)(tslt_onnx_attribute_count_ints(list) +
                                      tslt_onnx_attribute_count_floats(list));
    tslt_call_shape(call, 0, SHAPE(count));
    tslt_length *out = tslt_call_elements(call, 0);
    tslt_numbers numbers = out ? tslt_call_numbers(call, name, TSLT_NO_INPUT) : (tslt_numbers){0};
    for (int64_t i = 0; out && i < count; i++)
        out[i] = item(numbers, i);
}

static void from_scalar(tslt_call *call, tslt_dtype dtype, tslt_length value) {
    call->outputs->dtype = dtype;
    tslt_call_shape(call, 0, 0, NULL);
    tslt_length *out = dtype == TSLT_STRING ? NULL : tslt_call_elements(call, 0);
    if (out)
        *out = value;
}

static void from_sparse(tslt_call *call, const tslt_onnx_sparse_tensor *sparse) {
    size_t rank = tslt_onnx_sparse_tensor_count_dims(sparse);
    call->outputs->dtype =
        tslt_onnx_dtype_of(tslt_onnx_tensor_data_type(tslt_onnx_sparse_tensor_values(sparse)));
    tslt_length *shape = tslt_call_shape(call, 0, (int64_t)rank, NULL);
    for (size_t i = 0; i < rank && i < TSLT_MAX_RANK; i++)
        shape[i] = tslt_length_of(tslt_onnx_sparse_tensor_dims(sparse, i));
}

static void infer_constant(tslt_call *call) {
    const tslt_onnx_attribute *given;
    if (__builtin_popcountll(call->given) != 1) {
        attribute_fault(call, "the operator needs exactly one attribute with a value, and has %d",
                        __builtin_popcountll(call->given));
    } else if ((given = tslt_call_attribute(call, "value"))) {
        if (!tslt_onnx_attribute_has_t(given))
            attribute_fault(call, "the attribute 'value' holds no tensor");
        *call->outputs = *tslt_call_tensor(call, tslt_onnx_attribute_t(given));
    } else if ((given = tslt_call_attribute(call, "value_int"))) {
        from_scalar(call, TSLT_INT64, tslt_length_of(tslt_onnx_attribute_i(given)));
    } else if ((given = tslt_call_attribute(call, "value_float"))) {
        from_scalar(call, TSLT_FLOAT32,
                    tslt_length_of_real(call->lengths, tslt_onnx_attribute_f(given)));
    } else if (tslt_call_attribute(call, "value_string")) {
        from_scalar(call, TSLT_STRING, UNKNOWN);
    } else if ((given = tslt_call_attribute(call, "value_ints"))) {
        from_list(call, given, "value_ints");
    } else if ((given = tslt_call_attribute(call, "value_floats"))) {
        from_list(call, given, "value_floats");
    } else if ((given = tslt_call_attribute(call, "value_strings"))) {
        call->outputs->dtype = TSLT_STRING;
        tslt_call_shape(call, 0, SHAPE((tslt_length)tslt_onnx_attribute_count_strings(given)));
    } else {
        from_sparse(call,
                    tslt_onnx_attribute_sparse_tensor(tslt_call_attribute(call, "sparse_value")));
    }
    call->outputs->marks &= ~TSLT_MARK_COMPUTED;
}

/* ---- From shapes ---- */

static void take_shape(tslt_call *call, tslt_numbers wanted) {
    tslt_call_shape(call, 0, wanted.count, wanted.items);
    for (int64_t i = 0; wanted.items && i < wanted.count; i++)
        if (is_below(call, wanted.items[i], 0))
            value_fault(call, "the shape has the length %s",
                        tslt_call_length_text(call, wanted.items[i]).text);
}

static void infer_constant_of_shape(tslt_call *call) {
    const tslt_onnx_attribute *given = tslt_call_attribute(call, "value");
    tslt_length fill = 0;
    call->outputs->dtype = TSLT_FLOAT32;
    if (given) {
        const tslt_value_type *value = tslt_call_tensor(call, tslt_onnx_attribute_t(given));
        if (value->rank > 0 && tslt_length_product(call->lengths, value->shape, value->rank) != 1)
            attribute_fault(call, "value must have one element");
        call->outputs->dtype = value->dtype;
        fill = value->count ? *value->elements : UNKNOWN;
    }
    tslt_call_rank(call, 0, 0, 1);
    take_shape(call, tslt_call_numbers(call, NULL, 0));
    tslt_length *out = fill != UNKNOWN ? tslt_call_elements(call, 0) : NULL;
    for (size_t i = 0; out && i < call->outputs->count; i++)
        out[i] = fill;
}

static int clamp_axis(int64_t axis, int rank) {
    axis += axis < 0 ? rank : 0;
    return axis < 0 ? 0 : axis > rank ? rank : (int)axis;
}

static void infer_shape(tslt_call *call) {
    const tslt_value_type *x = input(call, 0);
    if (x->rank < 0) {
        tslt_call_shape(call, 0, 1, NULL);
        return;
    }
    int start = clamp_axis(tslt_call_integer(call, "start", 0), x->rank),
        end = clamp_axis(tslt_call_integer(call, "end", x->rank), x->rank);
    tslt_call_shape(call, 0, SHAPE(end > start ? end - start : 0));
    tslt_length *out = tslt_call_elements(call, 0);
    for (int i = start; out && i < end; i++)
        out[i - start] = x->shape[i];
}

static void infer_size(tslt_call *call) {
    from_scalar(call, TSLT_INT64, count_of(call, 0));
}

static void infer_random(tslt_call *call) {
    call->outputs->dtype = tslt_call_dtype(call, "dtype", TSLT_FLOAT32);
    take_shape(call, tslt_call_numbers(call, "shape", TSLT_NO_INPUT));
}

static void infer_eye(tslt_call *call) {
    call->outputs->dtype = tslt_call_dtype(call, "dtype", input(call, 0)->dtype);
    tslt_call_rank(call, 0, 2, 2);
    tslt_rule_same_shape(call);
}

static void infer_multinomial(tslt_call *call) {
    call->outputs->dtype = tslt_call_dtype(call, "dtype", TSLT_INT32);
    tslt_call_rank(call, 0, 2, 2);
    tslt_call_shape(call, 0, SHAPE(length_of(call, 0, 0), tslt_call_positive(call, "sample_size")));
}

/* ---- Range ---- */

/* Unknown where the rounding of float32 would decide. */
static tslt_length real_count(const tslt_call *call, const tslt_length *numbers) {
    double start, limit, step;
    if (!tslt_length_to_real(call->lengths, numbers[0], &start) ||
        !tslt_length_to_real(call->lengths, numbers[1], &limit) ||
        !tslt_length_to_real(call->lengths, numbers[2], &step))
        return UNKNOWN;
    double count = ceil((limit - start) / step);
    if (!(count < 0x1p53) || (call->outputs->dtype != TSLT_FLOAT64 &&
                              (count != ceil((float)(limit - start) / step) ||
                               count != ceilf((float)(limit - start) / (float)step))))
        return UNKNOWN;
    return count > 0 ? (int64_t)count : 0;
}

static void infer_range(tslt_call *call) {
    tslt_length numbers[3];
    for (size_t i = 0; i < 3; i++) {
        /* ONNX Runtime takes one element of rank 1, unless it can work out the result. */
        if (tslt_type_is_constant(input(call, 0)) && tslt_type_is_constant(input(call, 1)) &&
            tslt_type_is_constant(input(call, 2)) &&
            !((input(call, 0)->marks | input(call, 1)->marks | input(call, 2)->marks) &
              TSLT_MARK_COMPUTED))
            tslt_call_rank(call, i, 0, 0);
        numbers[i] = tslt_call_scalar(call, i, 1);
    }
    tslt_length start = numbers[0], step = numbers[2], span = minus(call, numbers[1], start);
    if (!step)
        value_fault(call, "delta is 0");
    tslt_length count = UNKNOWN;
    if (is_below(call, 0, step))
        count = most_of(call, divided_up(call, span, step), 0);
    else if (is_below(call, step, 0))
        count = most_of(call, divided_up(call, minus(call, 0, span), minus(call, 0, step)), 0);
    bool is_integer = tslt_dtype_is_integer(call->outputs->dtype);
    tslt_call_shape(call, 0,
                    SHAPE(count != UNKNOWN || is_integer ? count : real_count(call, numbers)));
    tslt_length *out = is_integer ? tslt_call_elements(call, 0) : NULL;
    for (int64_t i = 0; out && i < call->outputs->count; i++)
        out[i] = plus(call, start, times(call, step, i));
}

const tslt_rule tslt_creation_rules[] = {
    {"Constant", infer_constant},
    {"ConstantOfShape", infer_constant_of_shape},
    {"Shape", infer_shape},
    {"Size", infer_size},
    {"RandomNormal RandomUniform", infer_random},
    {"EyeLike", infer_eye},
    {"Multinomial", infer_multinomial},
    {"Range", infer_range},
    {"Range", infer_range, .domain = TSLT_DOMAIN_MICROSOFT},
    {0},
};
