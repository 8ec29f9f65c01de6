/* The rules that translate DL4J's layers, vertices and preprocessors, and how they read settings.
 * They follow what release 1.0.0-M2.1 computes in `output()`, without masks. */
#ifndef TSLT_TRANSLATE_DL4J_RULES_H
#define TSLT_TRANSLATE_DL4J_RULES_H

#include "formats/dl4j/network.h"
#include "translate/layers/layers.h"

/* What a rule is given. */
typedef struct tslt_dl4j_step {
    tslt_ir *ir;
    const tslt_file *file;
    const tslt_dl4j_vertex *vertex;
    tslt_dl4j_object object; /* the vertex's, its preprocessor, or a layer inside it */
    const struct tslt_dl4j_rule *rule;
    const char *prefix; /* of its parameters' keys: "f" or "b" inside a Bidirectional */
    tslt_vals inputs;
    tslt_val *first_input; /* of the network, which gives the batch size */
    tslt_val **results;    /* of each vertex so far */
} tslt_dl4j_step;

enum {
    /* Its activation follows. Softmax runs along the last axis, or else along the features. */
    TSLT_DL4J_ACTIVATES = 1,
    TSLT_DL4J_ACTIVATES_FEATURES = 2,
    TSLT_DL4J_ACTIVATES_ITSELF = 4,
    /* What the shape of its input follows from, where that is an input of the network. */
    TSLT_DL4J_HAS_NIN = 8,
    TSLT_DL4J_KEEPS_RANK = 16,
    TSLT_DL4J_KEEPS_CHANNELS = 32,

    TSLT_DL4J_LAYER = TSLT_DL4J_HAS_NIN | TSLT_DL4J_ACTIVATES,
    TSLT_DL4J_KEEPS_SHAPE = TSLT_DL4J_KEEPS_RANK | TSLT_DL4J_KEEPS_CHANNELS
};

typedef struct tslt_dl4j_rule {
    const char *name; /* of the class */
    /* `x` is the first input, with its channels on axis 1. */
    tslt_val *(*build)(const tslt_dl4j_step *s, tslt_val *x);
    unsigned rank; /* of that input; 0 if it takes several */
    unsigned traits;
    const char *format;  /* the field that may say that the channels come last */
    const char *wrapped; /* the field that holds another layer */
} tslt_dl4j_rule;

/* One table for each family. A row with no name ends it. */
extern const tslt_dl4j_rule tslt_dl4j_dense_rules[], tslt_dl4j_image_rules[],
    tslt_dl4j_recurrent_rules[], tslt_dl4j_vertex_rules[], tslt_dl4j_preprocessor_rules[];

/* ---- rules.c ---- */

/* NULL if the class has none. */
const tslt_dl4j_rule *tslt_dl4j_rule_of(tslt_dl4j_object object);
/* Refuses what can be told without the input: an unknown class or activation. */
void tslt_dl4j_check(const tslt_dl4j_step *s, tslt_dl4j_object object);
/* Translates `object`, which is part of the vertex at hand. */
tslt_val *tslt_dl4j_apply(const tslt_dl4j_step *s, tslt_dl4j_object object, tslt_val *x);
/* Translates the layer in the rule's `wrapped` field. */
tslt_val *tslt_dl4j_apply_wrapped(const tslt_dl4j_step *s, tslt_val *x);

/* A setting that is a positive 32-bit integer, or else 0. */
int64_t tslt_dl4j_size(tslt_dl4j_object object, const char *key);
/* `key` may be NULL. */
bool tslt_dl4j_is_channels_last(tslt_dl4j_object object, const char *key);

/* NULL if the layer has no such parameter. */
tslt_val *tslt_dl4j_parameter_if_any(const tslt_dl4j_step *s, const char *key);
tslt_val *tslt_dl4j_parameter(const tslt_dl4j_step *s, const char *key);

/* A setting that is absent or null gives `otherwise`, and one of another type is refused. */
double tslt_dl4j_real(const tslt_dl4j_step *s, const char *key, double otherwise);
int64_t tslt_dl4j_int(const tslt_dl4j_step *s, const char *key, int64_t otherwise);
/* One number counts as a list of it. */
tslt_ints tslt_dl4j_ints(const tslt_dl4j_step *s, const char *key);
/* The place of its text among `names`, which a NULL ends. An absent one is the first. */
size_t tslt_dl4j_choice(const tslt_dl4j_step *s, const char *key, const char *const *names);
#define TSLT_DL4J_CHOICE(s, key, ...)                                                              \
    tslt_dl4j_choice(s, key, (const char *const[]){__VA_ARGS__, NULL})

/* ---- activations.c. `key` is "activation" or "gateActivation". ---- */

tslt_val *tslt_dl4j_activate(const tslt_dl4j_step *s, const char *key, tslt_val *x,
                             int64_t softmax_axis);
/* Its name inside ONNX's LSTM, or NULL if it has none there. Refuses one with no translation. */
const char *tslt_dl4j_activation_name(const tslt_dl4j_step *s, const char *key);

/* ---- preprocessors.c ---- */

/* The shape of one example that it stores, for images of this rank. A missing size is open. */
tslt_ints tslt_dl4j_image_shape(tslt_dl4j_object preprocessor, unsigned rank);

/* ---- inputs.c ---- */

/* What the layers after a value tell of its shape. A zeroed one tells nothing. */
typedef struct tslt_dl4j_demand {
    unsigned rank;
    bool channels_last;
    bool is_indices; /* it is [batch, time] */
    int64_t channels;
    int64_t spatial[3];
} tslt_dl4j_demand;

/* One for each vertex, from its users among those that are needed. */
tslt_dl4j_demand *tslt_dl4j_demands(tslt_ir *ir, const tslt_dl4j_network *network,
                                    const bool *needed);

/* The input whose length a DuplicateToTimeSeriesVertex takes; else TSLT_ABSENT. */
size_t tslt_dl4j_timing_input(const tslt_dl4j_network *network, tslt_dl4j_object object);

/* The network's input `index`, with the shape from --shape or else from `demand`. */
tslt_val *tslt_dl4j_input(tslt_ir *ir, const tslt_file *file, const tslt_options *options,
                          size_t index, tslt_dl4j_demand demand);

/* Applies the normalizer to input `index`. */
tslt_val *tslt_dl4j_normalize(tslt_ir *ir, const tslt_dl4j_normalizer *normalizer, size_t index,
                              tslt_val *x);

#endif
