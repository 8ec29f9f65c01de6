/* The state of inference, as its parts share it. */
#ifndef TSLT_GRAPH_INFER_ENGINE_H
#define TSLT_GRAPH_INFER_ENGINE_H

#include "graph/names.h"
#include "graph/rules/call.h"

#define NONE TSLT_GRAPH_NONE

/* A call of one of the model's functions that is being inferred. */
typedef struct tslt_frame {
    const struct tslt_frame *outer;
    const tslt_onnx_node *caller; /* NULL for a function that nothing calls */
    uint32_t scope;
} tslt_frame;

/* Where in the graph inference stands. Each body gets a changed copy. */
typedef struct tslt_setting {
    const tslt_frame *frame;
    unsigned depth;
    bool is_conditional; /* some runs may not come here */
    bool is_dead;        /* with these shapes, no run comes here */
    bool is_trial;       /* the body will be inferred again, so its faults are not reported yet */
} tslt_setting;

typedef struct tslt_known_operator {
    tslt_string name;
    int64_t opset;
    tslt_domain domain;
    const tslt_operator *op;
} tslt_known_operator;

struct tslt_engine {
    tslt_arena *arena;
    tslt_lengths *lengths;
    tslt_infer_options options;
    tslt_status status; /* the first failure, which ends the job */
    tslt_error error;
    tslt_known_operator recent[256]; /* by a hash of the name */
    const tslt_rule **rules;         /* for each operator, once it has been met */
    tslt_value_type spare_type;
    tslt_length spare_shape[TSLT_MAX_RANK];

    /* The rest serves a whole graph. */
    const tslt_resolved_graph *graph;
    tslt_inference *result;
    tslt_setting setting;
    /* For each value. In a function these are of the current call, and NULL if it omits them. */
    const tslt_value_type **types;
    const tslt_value_type **stored; /* for each tensor, once it has been read */
    uint32_t *declarations;         /* for each value; see declared.c */
    uint8_t *reported;              /* for each node, a bit for each kind of `breaks` */
    uint8_t *is_inferred;           /* for each scope */
    tslt_map topics;                /* of the faults that are reported once for the model */
    tslt_map function_domains;
    tslt_inference *checker; /* once it has been needed */
    uint64_t visits_left;
    size_t certain_faults; /* outside branches, reported or not */
};

/* ---- faults.c ---- */

/* Records that memory ran out, unless `allocated`. */
bool tslt_engine_need(tslt_engine *engine, bool allocated);

/* Sets the fault's message. */
void tslt_engine_report(tslt_engine *engine, tslt_graph_fault fault, const char *format, ...)
    TSLT_PRINTF(3);

/* True the first time that a topic comes up. */
bool tslt_engine_is_new(tslt_engine *engine, const char *code, const void *key, size_t size);

/* ---- node.c ---- */

const tslt_operator *tslt_engine_operator(tslt_engine *engine, tslt_domain domain, tslt_string name,
                                          int64_t opset);

/* Reports why there is no such operator, or that the one found has been removed. */
void tslt_call_unknown(tslt_call *call, tslt_domain domain, int64_t opset);

/* Checks the node against `call->op` and runs its rule. False if there is no rule. */
bool tslt_call_run(tslt_call *call);

/* The type that an output is to keep. */
const tslt_value_type *tslt_call_result(tslt_call *call, size_t output);

/* ---- signature.c ---- */

/* Both set `variables`, which has the type of each type variable or NULL. */
void tslt_check_signature(tslt_call *call, const tslt_value_type **variables);
void tslt_check_outputs(tslt_call *call, const tslt_value_type **variables);

/* ---- infer.c ---- */

/* Infers a scope's nodes. `inputs` has `count` types; a graph's other inputs are as declared. */
void tslt_infer_scope(tslt_engine *engine, uint32_t scope, tslt_setting setting,
                      const tslt_value_type *const *inputs, size_t count);

/* The type of an output of a scope that has just been inferred. */
const tslt_value_type *tslt_scope_output(const tslt_engine *engine, uint32_t scope, size_t index);

/* ---- functions.c ---- */

void tslt_call_function(tslt_call *call, uint32_t callee);
void tslt_infer_uncalled(tslt_engine *engine, uint32_t function);

/* What an attribute stands for in the current call. NULL if the call leaves it out, and the
 * attribute itself, still a reference, if there is no call. */
const tslt_onnx_attribute *tslt_resolve_attribute(const tslt_engine *engine,
                                                  const tslt_onnx_attribute *attribute);

/* ---- runtime.c ---- */

void tslt_check_kernel(tslt_call *call, const tslt_value_type *const *variables);

/* ---- checker.c ---- */

/* Takes from a node's outputs what the checker would not know. */
void tslt_limit_to_checker(tslt_call *call);

/* The whole graph, as the checker sees it. NULL after a failure. */
const tslt_inference *tslt_checker_inference(tslt_engine *engine);

/* ---- declared.c ---- */

void tslt_index_declarations(tslt_engine *engine);

/* The declared type of a graph's input. */
const tslt_value_type *tslt_declared_input(tslt_engine *engine, uint32_t scope, size_t index);

/* Checks output `index` against its declaration, and fills in what only that knows. */
void tslt_apply_declaration(tslt_call *call, size_t index, uint32_t value, bool has_rule);

/* Checks an initializer against the input or value_info of its name. */
void tslt_check_initializer(tslt_engine *engine, uint32_t value, const tslt_value_type *declared,
                            const tslt_value_type *stored);
const tslt_value_type *tslt_declared_value(tslt_engine *engine, uint32_t value);

/* Whether two types certainly differ in a rank or a length. */
bool tslt_shapes_conflict(tslt_lengths *lengths, const tslt_value_type *a,
                          const tslt_value_type *b);

#endif
