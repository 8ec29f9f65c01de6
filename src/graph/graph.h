/* An ONNX model with its names resolved: which value each name means, what makes it, and what uses
 * it. This is an index over the messages, which it borrows and never changes; edits go to overlays.
 *
 * Any model resolves, a broken one too. Jobs that change a graph should refuse unless `is_sound`.
 */
#ifndef TSLT_GRAPH_GRAPH_H
#define TSLT_GRAPH_GRAPH_H

#include "base/map.h"
#include "graph/walk.h"

/* No value, node, scope or tensor. */
#define TSLT_GRAPH_NONE UINT32_MAX

/* The main graph, if the model has one, is the first scope. */
#define TSLT_GRAPH_MAIN 0

typedef struct tslt_graph_value {
    tslt_string name;
    uint32_t scope;
    uint32_t producer; /* a node; none for an input or an initializer */
    /* Its initializer, or the tensor that its Constant holds, as an index into `tensors`. */
    uint32_t tensor;
    uint32_t first_use, use_count; /* a range of `uses`, in the order of the file */
    bool is_input;                 /* with a `tensor` too, that is only its default */
    bool is_output;                /* of any scope */
    bool is_duplicate;             /* its name was defined already */
} tslt_graph_value;

typedef struct tslt_graph_use {
    uint32_t node;  /* none if the value is an output of a scope */
    uint32_t index; /* which input of the node, or else which scope */
} tslt_graph_use;

typedef struct tslt_graph_node {
    const tslt_onnx_node *message;
    /* Values: the inputs and then the outputs. One that is omitted or undefined is none. */
    const uint32_t *inputs;
    uint32_t input_count, output_count;
    uint32_t scope;
    uint32_t first_body; /* the first scope in its attributes; `next_body` leads to the others */
} tslt_graph_node;

/* A graph or a function. */
typedef struct tslt_graph_scope {
    tslt_onnx_place *place;
    const uint32_t *inputs, *outputs; /* values, as in a node */
    uint32_t input_count, output_count;
    uint32_t first_node, node_count;   /* its own, in the order of the message */
    uint32_t first_value, value_count; /* inputs, then other initializers, then outputs of nodes */
    uint32_t outer;                    /* the scope whose values it can see */
    uint32_t holder;                   /* the node that has it as an attribute */
    uint32_t next_body;                /* the holder's next scope */
    uint32_t function;                 /* the function that it is or lies in */
    struct tslt_graph_slot *slots;     /* for tslt_graph_find */
    uint32_t slot_count;
} tslt_graph_scope;

/* Tensors are numbered as tslt_onnx_walk meets them, which is also how a file lists them. */
typedef struct tslt_graph_tensor {
    const void *message; /* a TensorProto, or a SparseTensorProto */
    uint32_t value;      /* none unless it is an initializer or held by a Constant */
    bool is_sparse;
} tslt_graph_tensor;

typedef struct tslt_resolved_graph {
    const tslt_onnx_model *model;
    tslt_graph_scope *scopes; /* in the order of the file: each comes before those inside it */
    tslt_graph_node *nodes;
    tslt_graph_value *values;
    tslt_graph_use *uses;
    tslt_graph_tensor *tensors;
    uint32_t scope_count, node_count, value_count, tensor_count;
    /* There is a main graph, and each value is defined once and before it is used. */
    bool is_sound;
    tslt_map functions; /* for tslt_graph_callee */
} tslt_resolved_graph;

/* The result lives in `arena`, and the model must outlive it. */
tslt_status tslt_graph_resolve(tslt_arena *arena, const tslt_onnx_model *model,
                               tslt_resolved_graph **out, tslt_error *error);

/* Enough for tslt_graph_find to find tensors, with no memory for each node. It has no `nodes` and
 * no `uses`, and the outputs of nodes other than Constant count as undefined. */
tslt_status tslt_graph_resolve_stored(tslt_arena *arena, const tslt_onnx_model *model,
                                      tslt_resolved_graph **out, tslt_error *error);

/* The value that a name means in a scope: its own, or else that of the nearest scope around it. */
uint32_t tslt_graph_find(const tslt_resolved_graph *graph, uint32_t scope, tslt_string name);

/* Whether a value is made before `node` of `scope` runs. With no node, before the scope ends. */
bool tslt_graph_is_ready(const tslt_resolved_graph *graph, uint32_t value, uint32_t scope,
                         uint32_t node);

/* The scope of the model's own function that a node calls, or none. */
uint32_t tslt_graph_callee(const tslt_resolved_graph *graph, const tslt_onnx_node *node);

/* The scope that is this attribute of a node, or none. */
uint32_t tslt_graph_body(const tslt_resolved_graph *graph, uint32_t node, const char *attribute);

/* For paths, and for tslt_onnx_place_mutable. */
tslt_onnx_place tslt_graph_node_place(const tslt_resolved_graph *graph, uint32_t node);

/* The version of a domain that holds in a scope, or 0 if the domain is not imported. */
int64_t tslt_graph_opset(const tslt_resolved_graph *graph, uint32_t scope, tslt_string domain);

static inline const uint32_t *tslt_graph_outputs(const tslt_graph_node *node) {
    return node->inputs + node->input_count;
}

/* These two give none past the end. */
static inline uint32_t tslt_graph_input(const tslt_graph_node *node, size_t index) {
    return index < node->input_count ? node->inputs[index] : TSLT_GRAPH_NONE;
}

static inline uint32_t tslt_graph_output(const tslt_graph_node *node, size_t index) {
    return index < node->output_count ? tslt_graph_outputs(node)[index] : TSLT_GRAPH_NONE;
}

/* Whether a node is this operator of the default domain. */
static inline bool tslt_graph_node_is(const tslt_graph_node *node, const char *op) {
    return tslt_string_is(tslt_onnx_node_op_type(node->message), op) &&
           tslt_onnx_is_default_domain(tslt_onnx_node_domain(node->message));
}

/* NULL if the node has none of that name. */
const tslt_onnx_attribute *tslt_onnx_find_attribute(const tslt_onnx_node *node, const char *name);
int64_t tslt_onnx_find_int(const tslt_onnx_node *node, const char *name, int64_t otherwise);

/* Adds an attribute that has no value yet. */
tslt_status tslt_onnx_start_attribute(tslt_onnx_node *node, const char *name, int32_t type,
                                      tslt_onnx_attribute **out, tslt_error *error);

/* Of a graph or a function. */
static inline uint32_t tslt_onnx_value_info_field(const tslt_onnx_place *scope) {
    return scope->part == TSLT_ONNX_PART_GRAPH ? TSLT_ONNX_GRAPH_VALUE_INFO_FIELD
                                               : TSLT_ONNX_FUNCTION_VALUE_INFO_FIELD;
}

#endif
