/* A model's weights, with what its nodes say about where each came from, in terms that hold for any
 * format. For ONNX that is what PyTorch's two exporters leave behind; a file of another format has
 * only names. */
#ifndef TSLT_PASSES_WEIGHTS_H
#define TSLT_PASSES_WEIGHTS_H

#include "file/format.h"

/* What a node does with a weight. */
typedef enum tslt_weight_job {
    TSLT_WEIGHT_OTHER,
    TSLT_WEIGHT_ELEMENTWISE, /* added or multiplied, which any constant may be too */
    TSLT_WEIGHT_TABLE,       /* rows are looked up in it */
    /* The rest are parameters of a layer. */
    TSLT_WEIGHT_PARAMETER,
    TSLT_WEIGHT_MATRIX, /* on the right of a product, where a Linear's weight is transposed */
    TSLT_WEIGHT_KERNEL, /* of a convolution or a Gemm, which a BatchNorm may be folded into */
    TSLT_WEIGHT_KERNEL_BIAS,
    TSLT_WEIGHT_RECURRENT_INPUT,
    TSLT_WEIGHT_RECURRENT_HIDDEN,
    TSLT_WEIGHT_RECURRENT_BIAS
} tslt_weight_job;

/* One input of one node, past any copies and casts. A weight that no node takes has one too. */
typedef struct tslt_weight_use {
    size_t weight;
    tslt_weight_job job;
    tslt_string name;   /* the weight's, or that of the copy which stands for an equal parameter */
    tslt_string module; /* that the node was exported from; no `data` if that is not known */
    const char *leaf;   /* what the module would call this parameter, or NULL */
    /* The uses of the same node's first weight and of its bias, or TSLT_ABSENT. */
    size_t first, bias;
    unsigned channel_axis; /* of a kernel's outputs */
    bool is_folded;        /* the exporter says that it folded a BatchNorm into the node */
    bool is_normalised;    /* a BatchNorm node takes the node's output */
    bool is_traced;        /* `module` is from the node's name, where a second call adds a number */
    bool is_alias;         /* `name` is that of a copy */
    /* For each gate of a recurrent node, its place among PyTorch's. */
    unsigned gate_count;
    const uint8_t *gates;

    uint32_t node, input, copy; /* in the resolved graph; `copy` is a value */
    tslt_dtype dtype;           /* that the node gets */
} tslt_weight_use;

typedef TSLT_LIST(tslt_string) tslt_name_list;

typedef struct tslt_weight {
    const tslt_tensor *tensor;
    size_t first_use, use_count;
    bool is_nameless; /* the exporter made up its name */
    /* The exporter computed it from these values, or if there are none, from some parameters. */
    bool is_computed;
    tslt_name_list origins;
    bool is_formula;  /* the origins show more than one tensor transposed */
    bool is_narrowed; /* --dtype has put it behind a Cast */
    bool is_quantised;
    uint32_t value;
} tslt_weight;

typedef struct tslt_weights {
    const tslt_file *file;
    tslt_weight *items; /* one for each tensor of the file */
    size_t count;
    TSLT_LIST(tslt_weight_use) uses; /* those of each weight together */
} tslt_weights;

/* The result lives in the arena. */
tslt_status tslt_weights_list(tslt_arena *arena, const tslt_file *file, tslt_weights *out,
                              tslt_error *error);

/* New values for one use, of the weight's type and shape. */
typedef struct tslt_weight_change {
    const tslt_tensor *tensor; /* NULL keeps the old */
    tslt_string name;          /* for a weight of its own, if it needs one */
} tslt_weight_change;

/* Makes one change for each use. If the uses of each weight agree, `*parted` is NULL and `tensors`
 * gets each weight's new values or NULL. Otherwise `*parted` is a model with all the changes, in
 * which uses that differ have weights of their own. The tensors must outlive it. */
tslt_status tslt_weights_change(const tslt_weights *weights, tslt_weight_change *changes,
                                const tslt_tensor **tensors, tslt_file **parted, tslt_error *error);

#endif
