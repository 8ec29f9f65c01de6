/* DL4J's activations. */
#include "translate/dl4j/rules.h"

#include <math.h>
#include <stdio.h>
#include <strings.h>

typedef struct activation {
    const char *name; /* of the class, without "Activation"; old releases vary its case */
    const char *formula;
    const char *in_lstm; /* its name among those that ONNX's LSTM takes */
    tslt_val *(*build)(const tslt_dl4j_step *own, tslt_val *x); /* for one with settings */
} activation;

static bool is_plain_relu(const tslt_dl4j_step *own) {
    return isinf(tslt_dl4j_real(own, "max", INFINITY)) && !tslt_dl4j_real(own, "threshold", 0) &&
           !tslt_dl4j_real(own, "negativeSlope", 0);
}

static tslt_val *relu(const tslt_dl4j_step *own, tslt_val *x) {
    tslt_ir *ir = own->ir;
    double threshold = tslt_dl4j_real(own, "threshold", 0);
    double slope = tslt_dl4j_real(own, "negativeSlope", 0);
    double most = tslt_dl4j_real(own, "max", INFINITY);
    if (threshold || slope)
        x = TSLT_FORMULA(ir, "Where(Less(a, b), Mul(Sub(a, b), c), a)", x,
                         tslt_ir_number(ir, x->dtype, threshold),
                         tslt_ir_number(ir, x->dtype, slope));
    else
        x = TSLT_FORMULA(ir, "Relu(a)", x);
    return isinf(most) ? x : TSLT_FORMULA(ir, "Min(a, b)", x, tslt_ir_number(ir, x->dtype, most));
}

static tslt_val *leaky_relu(const tslt_dl4j_step *own, tslt_val *x) {
    double slope = tslt_dl4j_real(own, "alpha", 0.01);
    return tslt_layer_leaky_relu(own->ir, x, tslt_ir_number(own->ir, x->dtype, slope));
}

static tslt_val *elu(const tslt_dl4j_step *own, tslt_val *x) {
    return tslt_layer_elu(own->ir, x, tslt_dl4j_real(own, "alpha", 1));
}

static tslt_val *gelu(const tslt_dl4j_step *own, tslt_val *x) {
    bool is_precise = tslt_dl4j_flag(own->object, "precise", false);
    return TSLT_FORMULA(own->ir, is_precise ? TSLT_PRECISE_GELU : TSLT_GELU, x);
}

static tslt_val *thresholded_relu(const tslt_dl4j_step *own, tslt_val *x) {
    return TSLT_FORMULA(own->ir, "Where(Greater(a, b), a, 0)", x,
                        tslt_ir_number(own->ir, x->dtype, tslt_dl4j_real(own, "theta", 1)));
}

/* RReLU is left out: release 1.0.0-M2.1 turns each negative input into one constant. */
static const activation activations[] = {
    {"Softmax"},
    {"Identity", "a"},
    {"TanH", "Tanh(a)", "Tanh"},
    {"Sigmoid", "Sigmoid(a)", "Sigmoid"},
    {"HardSigmoid", "HardSigmoid(a)", "HardSigmoid"},
    {"SoftSign", "Softsign(a)", "Softsign"},
    {"SoftPlus", "Softplus(a)", "Softplus"},
    {"ReLU6", "Clip(a, 0, 6)"},
    {"SELU", "Selu(a)"},
    {"Mish", "Mish(a)"},
    {"Swish", TSLT_SWISH},
    {"Cube", TSLT_CUBE},
    {"HardTanH", TSLT_HARD_TANH},
    {"RationalTanh", TSLT_RATIONAL_TANH},
    {"RectifiedTanh", TSLT_RECTIFIED_TANH},
    {"ReLU", .in_lstm = "Relu", .build = relu},
    {"LReLU", .build = leaky_relu},
    {"leakyrelu", .build = leaky_relu},
    {"ELU", .build = elu},
    {"GELU", .build = gelu},
    {"ThresholdedReLU", .build = thresholded_relu},
};

/* Makes `own` the step of the activation itself. Up to release 0.7 that is a bare name. */
static const activation *find(const tslt_dl4j_step *s, const char *key, tslt_dl4j_step *own) {
    char field[32];
    (void)snprintf(field, sizeof field, "%sFn", key);
    *own = *s;
    own->object = tslt_dl4j_member(s->object, field);
    const char *name = own->object.kind.data;
    if (!own->object.fields) {
        (void)snprintf(field, sizeof field, "%sFunction", key);
        name = json_string_value(json_object_get(s->object.fields, field));
        name = name ? name : "Sigmoid";
    }
    if (tslt_string_starts(tslt_string_of(name), "Activation"))
        name += strlen("Activation");
    for (size_t i = 0; i < TSLT_COUNT(activations); i++)
        if (strcasecmp(name, activations[i].name) == 0)
            return &activations[i];
    tslt_ir_refuse(s->ir, "its activation %s is not translated",
                   tslt_quote(tslt_string_of(name)).text);
}

tslt_val *tslt_dl4j_activate(const tslt_dl4j_step *s, const char *key, tslt_val *x,
                             int64_t softmax_axis) {
    tslt_dl4j_step own;
    const activation *found = find(s, key, &own);
    if (found->build)
        return found->build(&own, x);
    return found->formula ? TSLT_FORMULA(s->ir, found->formula, x)
                          : tslt_layer_softmax(s->ir, "Softmax", x, softmax_axis);
}

const char *tslt_dl4j_activation_name(const tslt_dl4j_step *s, const char *key) {
    tslt_dl4j_step own;
    const activation *found = find(s, key, &own);
    return found->build == relu && !is_plain_relu(&own) ? NULL : found->in_lstm;
}
