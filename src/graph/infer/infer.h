/* Inference: the type and shape of each value of a graph, the elements of its small tensors, and
 * the faults that are certain. It reads no weights.
 *
 * Each length of a tensor that it gives is a number or an expression. One that only a run can tell
 * is an unnamed symbol, so that equal ones are still seen to be equal. TSLT_UNKNOWN_LENGTH is left
 * only where a length varies: in a sequence, and in a function that has several calls. */
#ifndef TSLT_GRAPH_INFER_INFER_H
#define TSLT_GRAPH_INFER_INFER_H

#include "graph/graph.h"
#include "graph/infer/type.h"
#include "graph/operators/operators.h"

/* Whom a fault stops. With neither bit, it is only a warning. */
enum {
    TSLT_BREAKS_STANDARD = 1, /* the model is not valid ONNX */
    TSLT_BREAKS_RUNTIME = 2,  /* ONNX Runtime's CPU provider refuses it, or fails on it */
    TSLT_BREAKS_BOTH = 3
};

typedef struct tslt_graph_fault {
    const char *code;
    const char *message;
    unsigned breaks;
    const tslt_onnx_place *place; /* the node, or else a declaration or the model */
    tslt_string name;             /* of the node, or else of the value */
    uint32_t node;                /* or none */
} tslt_graph_fault;

typedef struct tslt_infer_options {
    /* Gets each fault, which lives for the call only. If it is NULL, faults are only counted. */
    void (*report)(void *user, const tslt_graph_fault *fault);
    void *user;
    /* Also compares results with value_info and the outputs' declarations. Otherwise those count
     * only for the outputs of an operator that has no rule. */
    bool checks_declarations;
    bool ignores_declarations; /* even for those outputs */
    bool checks_kernels;
    /* Takes an initializer that is also an input as a constant. Up to IR version 3 it is one. */
    bool uses_defaults;
    /* Ignores the names of the inputs' axes, since exporters often give unequal axes one name. */
    bool separates_inputs;
    /* Works out no more than the checker of the onnx package does. */
    bool is_as_checker;
} tslt_infer_options;

typedef struct tslt_inference {
    tslt_lengths *lengths;
    /* For each value of the graph, and never NULL. In a function, it is what all calls agree on. A
     * faulty node's outputs are unknown. */
    const tslt_value_type **types;
    /* For each node. NULL for a call of a function and for an unknown operator. */
    const tslt_operator **operators;
    size_t fault_count;      /* of those that break both the standard and the runtime */
    const char *first_fault; /* the message of the first of these, which names its node */
} tslt_inference;

/* The result lives in `arena`. A faulty graph is no failure. `options` may be NULL. */
tslt_status tslt_graph_infer(tslt_arena *arena, const tslt_resolved_graph *graph,
                             const tslt_infer_options *options, tslt_inference **out,
                             tslt_error *error);

/* The type of a value, or the unknown type for TSLT_GRAPH_NONE. */
static inline const tslt_value_type *tslt_inferred(const tslt_inference *inference,
                                                   uint32_t value) {
    return value == TSLT_GRAPH_NONE ? &tslt_unknown_type : inference->types[value];
}

/* ---- One node at a time, for code that builds a graph ---- */

typedef struct tslt_engine tslt_engine;

/* It allocates in `arena`. NULL if memory runs out. */
tslt_engine *tslt_engine_new(tslt_arena *arena, tslt_lengths *lengths);

/* `inputs` has a type for each input of the node, NULL for an omitted one, and `outputs` gets one
 * for each output. `opset` is that of the node's domain. Names of values serve only in messages,
 * and subgraphs are not entered. A fault is TSLT_ERROR_INVALID, with the code that `verify` gives.
 */
tslt_status tslt_engine_infer_node(tslt_engine *engine, const tslt_onnx_node *node, int64_t opset,
                                   const tslt_value_type *const *inputs,
                                   const tslt_value_type **outputs, tslt_error *error);

#endif
