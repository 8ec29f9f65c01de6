/* Operators whose result has the shape of their first input, normalisations among them. */
#include "graph/rules/call.h"

void tslt_rule_same_shape(tslt_call *call) {
    share_shape(call, 0, input(call, 0));
}

static void infer_identity(tslt_call *call) {
    *call->outputs = *input(call, 0);
    call->outputs->marks = TSLT_MARK_COMPUTED * (input(call, 0)->elements != NULL);
}

static void infer_gelu(tslt_call *call) {
    tslt_call_choice(call, "approximate", "none tanh");
    tslt_rule_same_shape(call);
}

static void infer_prelu(tslt_call *call) {
    tslt_length shape[TSLT_MAX_RANK];
    const tslt_value_type *x = input(call, 0);
    tslt_rule_same_shape(call);
    if (call->op->since < 7 || x->rank < rank_of(call, 1) || x->rank < 0)
        return;
    tslt_copy(shape, x->shape, x->rank * sizeof *shape);
    tslt_call_broadcast(call, shape, x->rank, input(call, 1)->shape, rank_of(call, 1));
}

static void infer_along_axis(tslt_call *call) {
    /* Version 1 of Softmax and its kin may flatten at the very end. */
    int64_t axis = tslt_call_integer(call, "axis", -1);
    if (!call->variant || call->op->since > 1 || axis != rank_of(call, 0))
        tslt_call_axis(call, axis, rank_of(call, 0));
    tslt_rule_same_shape(call);
}

static void infer_cumulative(tslt_call *call) {
    tslt_call_expect_single(call, 1);
    if (input(call, 1)->count)
        tslt_call_axis(call, *input(call, 1)->elements, rank_of(call, 0));
    tslt_rule_same_shape(call);
}

static void infer_dropout(tslt_call *call) {
    tslt_call_rank(call, 1, 0, 0);
    tslt_call_rank(call, 2, 0, 0);
    tslt_rule_same_shape(call);
    share_shape(call, 1, input(call, 0));
}

static void infer_trilu(tslt_call *call) {
    tslt_call_rank(call, 0, 2, TSLT_MAX_RANK);
    tslt_call_expect_single(call, 1);
    tslt_rule_same_shape(call);
}

static void infer_reverse_sequence(tslt_call *call) {
    int64_t batch = tslt_call_integer(call, "batch_axis", 1);
    if ((batch != 0 && batch != 1) || tslt_call_integer(call, "time_axis", 0) != 1 - batch)
        attribute_fault(call, "one of batch_axis and time_axis must be 0, and the other 1");
    tslt_call_rank(call, 0, 2, TSLT_MAX_RANK);
    tslt_call_expect_shape(call, 1, SHAPE(length_of(call, 0, batch)));
    tslt_rule_same_shape(call);
}

static void infer_bit_cast(tslt_call *call) {
    tslt_dtype from = input(call, 0)->dtype, to = tslt_call_dtype(call, "to", 0);
    if (!to || (from && tslt_dtype_bits(from) != tslt_dtype_bits(to)))
        type_fault(call, "to must name a type with as many bits as %s",
                   tslt_call_name(call, 0).text);
    call->outputs->dtype = to;
    tslt_rule_same_shape(call);
}

/* Bernoulli, and the Random operators that take a tensor for its shape. */
static void infer_random_like(tslt_call *call) {
    call->outputs->dtype = tslt_call_dtype(call, "dtype", input(call, 0)->dtype);
    tslt_rule_same_shape(call);
}

/* ---- Quantisation ---- */

static void check_scale(tslt_call *call) {
    const tslt_value_type *scale = input(call, 1);
    int64_t block = tslt_call_integer(call, "block_size", 0);
    if (block < 0)
        attribute_fault(call, "block_size is negative");
    if (scale->rank < 1 || !differs(call, count_of(call, 1), 1))
        return;
    int axis = tslt_call_axis(call, tslt_call_integer(call, "axis", UNKNOWN), rank_of(call, 0));
    if (axis >= 0 && block <= 0)
        tslt_call_expect_shape(call, 1, SHAPE(length_of(call, 0, axis)));
    else if (axis >= 0 && tslt_call_rank(call, 1, rank_of(call, 0), rank_of(call, 0)))
        for (int i = 0; i < scale->rank; i++)
            tslt_call_expect(call, 1, i,
                             divided_up(call, length_of(call, 0, i), i == axis ? block : 1));
    tslt_call_expect_shape(call, 2, scale->rank, scale->shape);
}

static void infer_quantize(tslt_call *call) {
    tslt_dtype otherwise = has_input(call, 2) ? input(call, 2)->dtype : TSLT_UINT8;
    call->outputs->dtype = tslt_call_dtype(call, "output_dtype", otherwise);
    check_scale(call);
    tslt_rule_same_shape(call);
}

static void infer_dequantize(tslt_call *call) {
    tslt_value_type *y = call->outputs;
    y->dtype = tslt_call_dtype(call, "output_dtype", y->dtype ? y->dtype : input(call, 1)->dtype);
    check_scale(call);
    tslt_rule_same_shape(call);
}

static void infer_dynamic_quantize(tslt_call *call) {
    tslt_rule_same_shape(call);
    tslt_call_shape(call, 1, 0, NULL);
    tslt_call_shape(call, 2, 0, NULL);
}

/* ---- Normalisation ---- */

static void infer_batch_normalization(tslt_call *call) {
    tslt_length channels = rank_of(call, 0) == 1 ? 1 : length_of(call, 0, 1);
    tslt_rule_same_shape(call);
    if (call->op->since < 9 && !tslt_call_integer(call, "spatial", 1))
        return;
    tslt_call_rank(call, 0, 1, TSLT_MAX_RANK);
    for (size_t i = 1; i < 5; i++)
        if (tslt_call_rank(call, i, 1, 1))
            channels = tslt_call_expect(call, i, 0, channels);
    size_t needed = tslt_call_integer(call, "training_mode", 0) ? 3 : 1;
    if (call->op->since >= 14 && call->output_count != needed)
        count_fault(call,
                    "with this training_mode the operator has %zu output%s, and the node has %zu",
                    needed, needed == 1 ? "" : "s", call->output_count);
    for (size_t i = 1; i < call->output_count; i++)
        tslt_call_shape(call, i, SHAPE(channels));
}

static void infer_instance_normalization(tslt_call *call) {
    tslt_call_rank(call, 0, 2, TSLT_MAX_RANK);
    for (size_t i = 1; i < 3; i++)
        tslt_call_expect_shape(call, i, SHAPE(length_of(call, 0, 1)));
    tslt_rule_same_shape(call);
}

static void infer_group_normalization(tslt_call *call) {
    tslt_length groups = tslt_call_positive(call, "num_groups"), channels = length_of(call, 0, 1);
    tslt_call_rank(call, 0, 2, TSLT_MAX_RANK);
    tslt_call_divide(call, channels, groups, "the number of channels");
    for (size_t i = 1; i < 3; i++)
        if (differs(call, count_of(call, i), 1))
            tslt_call_agree(call, count_of(call, i), call->op->since < 21 ? groups : channels,
                            call->op->since < 21 ? "the numbers of scales, biases and groups"
                                                 : "the numbers of scales, biases and channels");
    tslt_rule_same_shape(call);
}

static void infer_layer_normalization(tslt_call *call) {
    const tslt_value_type *x = input(call, 0);
    int axis = tslt_call_axis(call, tslt_call_integer(call, "axis", -1), x->rank);
    for (size_t i = 1; i < call->input_count; i++)
        tslt_call_expect_broadcast(call, i, x->rank, x->shape);
    tslt_rule_same_shape(call);
    for (size_t i = 1; i < call->output_count; i++) {
        call->outputs[i].dtype = tslt_call_positive(call, "stash_type") == UNKNOWN
                                     ? TSLT_DTYPE_UNKNOWN
                                     : tslt_call_dtype(call, "stash_type", TSLT_FLOAT32);
        tslt_length *shape = copy_shape(call, i, 0);
        for (int a = axis; a >= 0 && a < x->rank; a++)
            shape[a] = 1;
    }
}

static void infer_lrn(tslt_call *call) {
    tslt_call_positive(call, "size");
    tslt_call_rank(call, 0, 2, TSLT_MAX_RANK);
    tslt_rule_same_shape(call);
}

static void infer_mean_variance(tslt_call *call) {
    uint64_t mask;
    tslt_call_axes(call, tslt_call_numbers(call, "axes", TSLT_NO_INPUT), rank_of(call, 0), true,
                   NULL, &mask);
    tslt_rule_same_shape(call);
}

const tslt_rule tslt_elementwise_rules[] = {
    {"Acos Acosh Asin Asinh Atan Atanh Cos Cosh Sin Sinh Tan Tanh Erf Exp Log Round Sign IsInf "
     "IsNaN BitwiseNot RegexFullMatch Celu Elu HardSigmoid HardSwish LeakyRelu Mish Selu Shrink "
     "Sigmoid Softplus Softsign Swish ThresholdedRelu Affine ImageScaler ParametricSoftplus Scale "
     "ScaledTanh MemcpyFromHost MemcpyToHost",
     tslt_rule_same_shape},
    {"Identity", infer_identity},
    {"Gelu", infer_gelu},
    {"PRelu", infer_prelu},
    {"Softmax LogSoftmax Hardmax", infer_along_axis, true},
    {"LpNormalization", infer_along_axis},
    {"CumSum CumProd", infer_cumulative},
    {"Dropout", infer_dropout},
    {"Trilu", infer_trilu},
    {"ReverseSequence", infer_reverse_sequence},
    {"BitCast", infer_bit_cast},
    {"Bernoulli RandomNormalLike RandomUniformLike", infer_random_like},
    {"QuantizeLinear", infer_quantize},
    {"DequantizeLinear", infer_dequantize},
    {"DynamicQuantizeLinear", infer_dynamic_quantize},
    {"BatchNormalization", infer_batch_normalization},
    {"InstanceNormalization", infer_instance_normalization},
    {"GroupNormalization", infer_group_normalization},
    {"LayerNormalization SimplifiedLayerNormalization RMSNormalization", infer_layer_normalization},
    {"LRN", infer_lrn},
    {"MeanVarianceNormalization", infer_mean_variance},
    {"QuantizeLinear", infer_quantize, .domain = TSLT_DOMAIN_MICROSOFT},
    {"DequantizeLinear", infer_dequantize, .domain = TSLT_DOMAIN_MICROSOFT},
    {"Trilu", infer_trilu, .domain = TSLT_DOMAIN_MICROSOFT},
    {0},
};
