/* Editing an ONNX graph. A pass changes nodes and values through these calls, and the result is an
 * overlay of the model: all that is not changed is shared, unknown fields too, and no weight is
 * read.
 *
 * Failures are sticky. After one, calls do nothing and give NULL, and all take NULL for a node or a
 * value. So a pass need not test each step, only before it looks inside a new node or value. */
#ifndef TSLT_PASSES_EDITOR_H
#define TSLT_PASSES_EDITOR_H

#include "file/format.h"
#include "graph/infer/infer.h"

typedef struct tslt_edit_node tslt_edit_node;
typedef struct tslt_edit_scope tslt_edit_scope;
typedef struct tslt_edit_value tslt_edit_value;

/* An input of a node, or an output of a scope. */
typedef struct tslt_edit_use {
    tslt_edit_value *value; /* NULL for an omitted input */
    tslt_edit_node *node;   /* NULL for an output */
    struct tslt_edit_use *next, **link;
} tslt_edit_use;

struct tslt_edit_value {
    tslt_string name;
    tslt_edit_scope *scope;
    tslt_edit_node *producer; /* NULL for an input or an initializer */
    tslt_edit_use *uses;
    const tslt_value_type *type; /* NULL for a new value, or if the job needs no types */
    const tslt_tensor *tensor;   /* of an initializer or a Constant; see tslt_edit_constant */
    const void *stored;          /* the TensorProto or SparseTensorProto that has `tensor` */
    /* Its entries among the inputs and in value_info. A pass may replace or drop them. */
    const tslt_onnx_value_info *declaration, *description;
    tslt_edit_value *successor; /* what has replaced it, for annotations to follow */
    uint32_t output_uses;       /* how many of `uses` are outputs of scopes */
    uint32_t index;             /* in the resolved graph; TSLT_GRAPH_NONE for a new value */
    bool is_input;              /* it can be fed, so a `tensor` is only its default */
    bool is_pinned; /* training or an annotation names it, so it must stay, and may vary */
    bool is_removed;
    uint32_t mark; /* the pass's own */
};

struct tslt_edit_node {
    const tslt_onnx_node *message; /* read attributes here; its names of values may be stale */
    tslt_onnx_node *own;           /* the same, once it may be changed */
    tslt_string op;
    const tslt_operator *schema; /* NULL if it is not known, or if the job needs no types */
    tslt_edit_use *inputs;
    tslt_edit_value **outputs; /* NULL where omitted */
    uint32_t input_count, output_count;
    tslt_edit_scope *scope, *first_body, *callee;
    tslt_edit_node *previous, *next; /* removed nodes stay in this list */
    bool is_standard;                /* of the default domain */
    bool is_new, is_removed;
    uint32_t mark; /* the pass's own */
};

typedef struct tslt_edit_output {
    tslt_edit_use use;
    const tslt_onnx_value_info *declaration; /* NULL in a function */
} tslt_edit_output;

/* A graph or a function. */
struct tslt_edit_scope {
    const tslt_onnx_place *place;
    tslt_edit_node end; /* no node: its `next` is the first and its `previous` the last */
    TSLT_LIST(tslt_edit_value *) inputs, initializers;
    TSLT_LIST(tslt_edit_output *) outputs;
    tslt_edit_node *holder;
    tslt_edit_scope *next_body;
    tslt_edit_scope *function; /* the one that it is or lies in, or NULL */
    int64_t opset;             /* of the default domain; 0 if that is not imported */
    bool is_removed;
};

typedef struct tslt_editor {
    const tslt_file *file;
    const tslt_options *options;
    const tslt_resolved_graph *graph; /* as it was before the pass */
    const tslt_inference *inference;  /* likewise, if the job needs types */
    tslt_onnx_model *model;           /* an overlay, for versions and the like */
    tslt_edit_scope *scopes;          /* numbered as in `graph`: the main graph is the first */
    tslt_edit_value *values;          /* likewise; new ones are not among them */
    tslt_arena *scratch;              /* goes when the pass ends */
    tslt_arena *arena;                /* lives as long as the result */
    tslt_arena *tensor_arena;         /* likewise, for tensors that others are derived from */
    tslt_status status;
    tslt_error *error;
    bool is_changed;
    /* The editor's own: the names that are taken, and the types that have been written. */
    tslt_map names, type_places[TSLT_DTYPE_COUNT];
    TSLT_LIST(const tslt_onnx_type *) types;
} tslt_editor;

/* ---- open.c and write.c ---- */

typedef struct tslt_edit_job {
    void (*edit)(tslt_editor *editor, void *user);
    void *user;
    bool skips_broken;   /* a graph that is wrongly wired is left as it is, and not refused */
    bool needs_types;    /* they are inferred afresh, and any value_info that differs is dropped */
    bool doubts_symbols; /* two axes of the inputs may differ though they have one name */
} tslt_edit_job;

/* Lets the job change the model of an ONNX file. `*out` is NULL if it changed nothing. */
tslt_status tslt_edit_model(const tslt_file *file, const tslt_options *options, tslt_edit_job job,
                            tslt_file **out, tslt_error *error);

/* For each of `editor->values`, whether --keep names its tensor. */
const bool *tslt_edit_kept(tslt_editor *editor);

/* Records the first failure. True while there is none. */
static inline bool tslt_edit_try(tslt_editor *editor, tslt_status status) {
    if (editor->status == TSLT_OK)
        editor->status = status;
    return status == TSLT_OK && editor->status == TSLT_OK;
}

/* Makes a call, which reports to `editor->error`, unless something has failed already. */
#define TSLT_EDIT(editor, call) tslt_edit_try(editor, (editor)->status ? (editor)->status : (call))
#define TSLT_EDIT_NEED(editor, allocated)                                                          \
    TSLT_EDIT(editor, (allocated) ? TSLT_OK : tslt_fail_memory((editor)->error))
#define tslt_edit_refuse(editor, ...)                                                              \
    ((void)TSLT_EDIT(editor, tslt_fail_refused((editor)->error, __VA_ARGS__)))

/* ---- nodes.c ---- */

/* Runs over the nodes of one scope. The loop may remove any, and add some before or after. */
#define TSLT_EACH_NODE(node, scope)                                                                \
    for (tslt_edit_node *node = (scope)->end.next; node != &(scope)->end; node = node->next)       \
        if (!node->is_removed)

/* Calls `visit` for each node of the model in order, after the nodes of its bodies. */
void tslt_edit_visit(tslt_editor *editor, void (*visit)(tslt_editor *, tslt_edit_node *, void *),
                     void *user);

#define TSLT_INPUTS(...)                                                                           \
    (tslt_edit_value *[]){__VA_ARGS__},                                                            \
        sizeof((tslt_edit_value *[]){__VA_ARGS__}) / sizeof(tslt_edit_value *)

/* A node of the default domain with one output, whose name starts with `stem`:
 * tslt_edit_add(editor, before, "Add", stem, TSLT_INPUTS(a, b)). */
tslt_edit_node *tslt_edit_add(tslt_editor *editor, tslt_edit_node *before, const char *op,
                              tslt_string stem, tslt_edit_value *const *inputs, size_t count);
tslt_edit_value *tslt_edit_add_output(tslt_editor *editor, tslt_edit_node *node, tslt_string stem);
/* A Cast, and its output. */
tslt_edit_value *tslt_edit_add_cast(tslt_editor *editor, tslt_edit_node *before,
                                    tslt_edit_value *value, tslt_dtype dtype);

/* Moves a node before another, in any scope. */
void tslt_edit_insert(tslt_edit_node *node, tslt_edit_node *before);

/* Its outputs must have no uses, or have been given to other nodes. */
void tslt_edit_remove(tslt_editor *editor, tslt_edit_node *node);

void tslt_edit_remove_if_unused(tslt_editor *editor, tslt_edit_node *node);

/* Removes the nodes, initializers and functions that no output needs. */
void tslt_edit_prune(tslt_editor *editor);

/* The node's message, to change in ways that the calls here do not cover. */
tslt_onnx_node *tslt_edit_message(tslt_editor *editor, tslt_edit_node *node);

void tslt_edit_set_op(tslt_editor *editor, tslt_edit_node *node, const char *op);
/* Also imports the domain at this version, unless it is imported already. */
void tslt_edit_set_domain(tslt_editor *editor, tslt_edit_node *node, const char *domain,
                          int64_t version);

/* An index past the end adds inputs, and a NULL value omits one. */
void tslt_edit_set_input(tslt_editor *editor, tslt_edit_node *node, size_t index,
                         tslt_edit_value *value);
void tslt_edit_set_inputs(tslt_editor *editor, tslt_edit_node *node, tslt_edit_value *const *inputs,
                          size_t count);

/* Makes `value`, with its name and uses, an output of the node. Its old producer, if it had one,
 * gets a fresh value in its place, which is returned. */
tslt_edit_value *tslt_edit_set_output(tslt_editor *editor, tslt_edit_node *node, size_t index,
                                      tslt_edit_value *value);

/* Takes a value from the node that makes it, which goes if that was its only output. */
void tslt_edit_detach(tslt_editor *editor, tslt_edit_value *value);

/* Drops all but the first outputs. The others must have no uses. */
void tslt_edit_keep_outputs(tslt_editor *editor, tslt_edit_node *node, size_t count);

static inline bool tslt_edit_is(const tslt_edit_node *node, const char *op) {
    return node && node->is_standard && tslt_string_is(node->op, op);
}

/* These two give NULL past the end. */
static inline tslt_edit_value *tslt_edit_input(const tslt_edit_node *node, size_t index) {
    return node && index < node->input_count ? node->inputs[index].value : NULL;
}

static inline tslt_edit_value *tslt_edit_result(const tslt_edit_node *node, size_t index) {
    return node && index < node->output_count ? node->outputs[index] : NULL;
}

/* The earliest place for a node that takes the value: add it before this one. */
static inline tslt_edit_node *tslt_edit_after(const tslt_edit_value *value) {
    return !value ? NULL : value->producer ? value->producer->next : value->scope->end.next;
}

/* "the node 'name' (Op)", for messages. */
tslt_phrase tslt_edit_node_text(const tslt_edit_node *node);

/* ---- attributes.c ---- */

int64_t tslt_edit_int(const tslt_edit_node *node, const char *name, int64_t otherwise);
float tslt_edit_float(const tslt_edit_node *node, const char *name, float otherwise);
tslt_string tslt_edit_text(const tslt_edit_node *node, const char *name, const char *otherwise);
/* NULL, with a count of 0, if there are none. */
const int64_t *tslt_edit_ints(tslt_editor *editor, const tslt_edit_node *node, const char *name,
                              size_t *count);
/* True if an attribute takes its value from the call of the function around it. */
bool tslt_edit_has_reference(const tslt_edit_node *node);

/* An empty attribute of this name and type, in place of any other. */
tslt_onnx_attribute *tslt_edit_set_attribute(tslt_editor *editor, tslt_edit_node *node,
                                             const char *name, int32_t type);
void tslt_edit_set_int(tslt_editor *editor, tslt_edit_node *node, const char *name, int64_t value);
void tslt_edit_set_float(tslt_editor *editor, tslt_edit_node *node, const char *name, float value);
void tslt_edit_set_text(tslt_editor *editor, tslt_edit_node *node, const char *name,
                        const char *value);
void tslt_edit_set_ints(tslt_editor *editor, tslt_edit_node *node, const char *name,
                        const int64_t *values, size_t count);
/* A NULL name clears them all. */
void tslt_edit_clear_attribute(tslt_editor *editor, tslt_edit_node *node, const char *name);

/* ---- values.c ---- */

/* `stem` and `suffix`, and a number too if the model has that name. */
tslt_string tslt_edit_fresh_name(tslt_editor *editor, tslt_string stem, const char *suffix);

/* A value with a fresh name, which nothing makes yet. */
tslt_edit_value *tslt_edit_new_value(tslt_editor *editor, tslt_edit_scope *scope, tslt_string stem,
                                     const char *suffix);

/* Points a use at another value, or at none. */
void tslt_edit_link(tslt_edit_use *use, tslt_edit_value *value);

void tslt_edit_add_scope_output(tslt_editor *editor, tslt_edit_scope *scope, tslt_edit_value *value,
                                const tslt_onnx_value_info *declaration);

/* Makes each node that takes `from` take `to`, but for the one that makes `to`. Outputs of scopes
 * stay as they are. */
void tslt_edit_redirect(tslt_editor *editor, tslt_edit_value *from, tslt_edit_value *to);

/* Puts `to`, which is made earlier and has the same type, in the place of an output of a node. If
 * that is an output of the model, `to` takes its name, or else an Identity gives it. */
void tslt_edit_replace(tslt_editor *editor, tslt_edit_value *from, tslt_edit_value *to);

/* Whether the value's name and type must stay: it is pinned, or an output of a scope. */
bool tslt_edit_is_exposed(const tslt_edit_value *value);

/* The node that has the value's only use, or NULL. */
tslt_edit_node *tslt_edit_only_user(const tslt_edit_value *value);

/* ---- types.c ---- */

static inline const tslt_value_type *tslt_edit_type(const tslt_edit_value *value) {
    return value && value->type ? value->type : &tslt_unknown_type;
}

/* These refuse the job if inference has found a fault, and if the model has training graphs. */
void tslt_edit_refuse_faults(tslt_editor *editor);
void tslt_edit_refuse_training(tslt_editor *editor, const char *option);

/* Rows that each start with a list of operators, as for tslt_string_among. */
typedef struct tslt_op_table {
    const void *rows;
    size_t count, row_size;
    uint8_t *found;
} tslt_op_table;

#define TSLT_OP_TABLE(array)                                                                       \
    { .rows = (array), .count = TSLT_COUNT(array), .row_size = sizeof *(array) }

/* The first row that has the node's operator, or NULL. Each operator is searched for once. */
const void *tslt_op_table_find(tslt_editor *editor, tslt_op_table *table,
                               const tslt_edit_node *node);

/* ---- declarations.c ---- */

/* Brings a declaration, or a new one, in line with an inferred type, as far as that is known. */
void tslt_edit_declare(tslt_editor *editor, const tslt_onnx_value_info **declaration,
                       const tslt_value_type *type);

/* A copy of a declaration, or a new one, to change. The name is filled in later. */
tslt_onnx_value_info *tslt_edit_redeclare(tslt_editor *editor,
                                          const tslt_onnx_value_info **declaration);
/* The same, but gives the tensor type in it. */
tslt_onnx_type_tensor *tslt_edit_redeclare_tensor(tslt_editor *editor,
                                                  const tslt_onnx_value_info **declaration);
/* Gives a tensor's declaration, if there is one, another element type. */
void tslt_edit_retype(tslt_editor *editor, const tslt_onnx_value_info **declaration,
                      tslt_dtype dtype);

/* ---- constants.c ---- */

/* The value's dense tensor, unless it has none or can vary. */
static inline const tslt_tensor *tslt_edit_constant(const tslt_edit_value *value) {
    bool is_fixed = value && value->tensor && !value->is_input && !value->is_pinned;
    return is_fixed && value->tensor->layout == TSLT_DENSE ? value->tensor : NULL;
}

/* Keeps a tensor that a call such as tslt_tensor_cast has made, and takes over the reference. */
const tslt_tensor *tslt_edit_keep(tslt_editor *editor, tslt_tensor *tensor);

/* A tensor of any blob, such as a producer in `editor->arena`, which is read only when the result
 * is written. Messages about it use `name`. */
tslt_tensor *tslt_edit_new_tensor(tslt_editor *editor, tslt_string name, tslt_dtype dtype,
                                  size_t rank, const int64_t *shape, tslt_blob bytes);

/* Makes the value an initializer with this dense tensor, which is the file's, or is from one of
 * the two calls above. A node that made the value loses that output, and goes if it had no other.
 */
void tslt_edit_set_tensor(tslt_editor *editor, tslt_edit_value *value, const tslt_tensor *tensor);

/* A new initializer. In a function it is written as a Constant. */
tslt_edit_value *tslt_edit_add_tensor(tslt_editor *editor, tslt_edit_scope *scope, tslt_string stem,
                                      const char *suffix, const tslt_tensor *tensor);

/* New initializers: lists, and scalars of any real type, rounded and clamped to it. */
tslt_edit_value *tslt_edit_add_list(tslt_editor *editor, tslt_edit_scope *scope, tslt_string stem,
                                    tslt_dtype dtype, const void *values, size_t count);
tslt_edit_value *tslt_edit_add_ints(tslt_editor *editor, tslt_edit_scope *scope, tslt_string stem,
                                    const int64_t *values, size_t count);
tslt_edit_value *tslt_edit_add_scalar(tslt_editor *editor, tslt_edit_scope *scope, tslt_string stem,
                                      tslt_dtype dtype, double value);

/* The elements of a real constant as int64 or float64, in the scratch arena. NULL if the value is
 * no such constant, has over `most` elements, or has one that the type cannot hold. */
const void *tslt_edit_read(tslt_editor *editor, const tslt_edit_value *value, tslt_dtype dtype,
                           uint64_t most);

/* Puts a dense tensor in a TensorProto, and keeps the message's other fields. */
void tslt_edit_fill_tensor(tslt_editor *editor, tslt_onnx_tensor *message,
                           const tslt_tensor *tensor);

#endif
