/* Fourier transforms and their windows, and operators on text. */
#include "graph/rules/call.h"

static tslt_length one_side(const tslt_call *call, tslt_length length) {
    return plus(call, divided(call, length, 2), 1);
}

static tslt_length positive_scalar(tslt_call *call, size_t index, tslt_length otherwise) {
    tslt_length value = tslt_call_scalar(call, index, otherwise);
    if (has_input(call, index) && is_below(call, value, 1))
        value_fault(call, "%s must be 1 or more", tslt_call_name(call, index).text);
    return value;
}

static void infer_dft(tslt_call *call) {
    int rank = rank_of(call, 0);
    bool is_one_sided = tslt_call_integer(call, "onesided", 0),
         is_inverse = tslt_call_integer(call, "inverse", 0);
    if (!tslt_call_rank(call, 0, 2, TSLT_MAX_RANK))
        return;
    tslt_call_rank(call, 1, 0, 0);
    if (is_one_sided)
        tslt_call_expect(call, 0, -1, is_inverse ? 2 : 1);
    else if (is_below(call, 2, length_of(call, 0, -1)))
        shape_fault(call, "the last axis must have length 1 or 2");
    int axis =
        tslt_call_axis(call, tslt_call_scalar(call, 2, tslt_call_integer(call, "axis", -2)), rank);
    if (axis == rank - 1)
        value_fault(call, "axis must not be the last, which holds the real and imaginary parts");
    tslt_length *shape = axis >= 0 || !(is_one_sided || has_input(call, 1))
                             ? copy_shape(call, 0, 0)
                             : tslt_call_shape(call, 0, rank, NULL);
    shape[rank - 1] = is_one_sided && is_inverse ? 1 : 2;
    if (axis < 0 || call->has_fault)
        return;
    if (is_one_sided && is_inverse)
        shape[axis] = times(call, minus(call, shape[axis], 1), 2);
    shape[axis] = positive_scalar(call, 1, shape[axis]);
    if (is_one_sided && !is_inverse)
        shape[axis] = one_side(call, shape[axis]);
}

static void infer_stft(tslt_call *call) {
    tslt_call_rank(call, 0, 2, 3);
    /* ONNX Runtime tolerates a window of another rank, unless it can work out the result. */
    if (input(call, 1)->elements)
        tslt_call_rank(call, 2, 1, 1);
    tslt_length signal = length_of(call, 0, 1), step = positive_scalar(call, 1, UNKNOWN);
    tslt_length frame = positive_scalar(call, 3, has_input(call, 2) ? UNKNOWN : signal);
    frame = tslt_call_expect(call, 2, 0, frame);
    tslt_call_shape(
        call, 0,
        SHAPE(length_of(call, 0, 0), plus(call, divided(call, minus(call, signal, frame), step), 1),
              tslt_call_integer(call, "onesided", 1) ? one_side(call, frame) : frame, 2));
    /* The onnx package takes the default of onesided to be 0, against its own text. */
    call->is_beyond_checker = !tslt_call_attribute(call, "onesided");
}

static void infer_window(tslt_call *call) {
    call->outputs->dtype = tslt_call_dtype(call, "output_datatype", TSLT_FLOAT32);
    tslt_call_shape(call, 0, SHAPE(positive_scalar(call, 0, UNKNOWN)));
}

static void infer_mel_matrix(tslt_call *call) {
    call->outputs->dtype = tslt_call_dtype(call, "output_datatype", TSLT_FLOAT32);
    tslt_call_shape(call, 0,
                    SHAPE(one_side(call, positive_scalar(call, 1, UNKNOWN)),
                          positive_scalar(call, 0, UNKNOWN)));
}

/* ---- Text ---- */

static void infer_string_normalizer(tslt_call *call) {
    tslt_call_choice(call, "case_change_action", "NONE LOWER UPPER");
    if (!tslt_call_rank(call, 0, 1, 2))
        return;
    tslt_length *shape = tslt_call_shape(call, 0, rank_of(call, 0), NULL);
    if (rank_of(call, 0) == 2)
        shape[0] = tslt_call_expect(call, 0, 0, 1);
}

static void infer_string_split(tslt_call *call) {
    const tslt_value_type *x = input(call, 0);
    share_shape(call, 1, x);
    if (x->rank >= 0 && x->rank < TSLT_MAX_RANK)
        tslt_copy(tslt_call_shape(call, 0, x->rank + 1, NULL), x->shape,
                  x->rank * sizeof *x->shape);
}

static void infer_tf_idf(tslt_call *call) {
    tslt_numbers places = tslt_call_numbers(call, "ngram_indexes", TSLT_NO_INPUT);
    tslt_length last = 0;
    tslt_call_choice(call, "mode", "TF IDF TFIDF");
    if (!places.count)
        attribute_fault(call, "ngram_indexes is empty");
    for (int64_t i = 0; i < places.count; i++) {
        if (is_below(call, item(places, i), 0))
            attribute_fault(call, "ngram_indexes has a negative entry");
        last = most_of(call, last, item(places, i));
    }
    if (tslt_call_rank(call, 0, 1, 2))
        copy_shape(call, 0, 0)[rank_of(call, 0) - 1] = plus(call, last, 1);
}

const tslt_rule tslt_signal_rules[] = {
    {"DFT", infer_dft},
    {"STFT", infer_stft},
    {"BlackmanWindow HammingWindow HannWindow", infer_window},
    {"MelWeightMatrix", infer_mel_matrix},
    {"StringNormalizer", infer_string_normalizer},
    {"StringSplit", infer_string_split},
    {"TfIdfVectorizer", infer_tf_idf},
    {0},
};
