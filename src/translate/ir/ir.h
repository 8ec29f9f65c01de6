/* An ONNX graph in the making. Each value has a known type and rank. The inference engine gives its
 * shape and, for a short list of integers, its content. What is fully known is folded.
 *
 * No call returns a failure. All memory is in the arena, so a failure leaves by longjmp: to
 * `refused` if the node at hand cannot be translated, and to `failed` if the job cannot go on. */
#ifndef TSLT_TRANSLATE_IR_IR_H
#define TSLT_TRANSLATE_IR_IR_H

#include "base/context.h"
#include "base/map.h"
#include "base/text.h"
#include "file/options.h"
#include "graph/infer/infer.h"
#include "tenslate/onnx.h"
#include "tensor/tensor.h"
#include "translate/ir/guards.h"

#include <setjmp.h>

#define TSLT_IR_OPSET 20
#define TSLT_IR_MAX_RANK 32 /* as in ND4J */
#define TSLT_IR_MAX_INTS 64

/* ---- Sizes, and short lists of them or of axes ---- */

/* A size is a tslt_length. This one says nothing at all. */
#define TSLT_OPEN TSLT_UNKNOWN_LENGTH
/* As the end of a slice, past any axis. */
#define TSLT_FAR ((int64_t)1 << 60)

static inline bool tslt_known(int64_t size) {
    return tslt_length_is_number(size);
}

/* Whether two sizes are known to differ. */
static inline bool tslt_clash(int64_t a, int64_t b) {
    return tslt_known(a) && tslt_known(b) && a != b;
}

typedef struct tslt_ints {
    size_t count;
    int64_t at[TSLT_IR_MAX_INTS];
} tslt_ints;

#define TSLT_INTS(...) ((tslt_ints){TSLT_COUNT(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})
#define TSLT_NO_INTS ((tslt_ints){0})

/* ---- The graph ---- */

typedef struct tslt_val {
    const tslt_value_type *type; /* the next four follow from it */
    tslt_dtype dtype;
    unsigned rank;
    const int64_t *shape;
    const int64_t *content; /* of at most TSLT_IR_MAX_INTS integers, or NULL */
    struct tslt_ir_node *producer;
    const tslt_tensor *tensor; /* of a constant */
    bool movable;              /* a weight with one use, which may be stored rearranged */
    tslt_string name;          /* the user's, if it has one */
    tslt_string written_name;
} tslt_val;

typedef struct tslt_vals {
    tslt_val **at;
    size_t count;
} tslt_vals;

#define TSLT_VALS(...)                                                                             \
    ((tslt_vals){(tslt_val *[]){__VA_ARGS__}, TSLT_COUNT(((tslt_val *[]){__VA_ARGS__}))})

/* A graph inside an If or a Loop: the nodes with its guard that its outputs need. */
typedef struct tslt_ir_body {
    const char *attribute;
    tslt_guard guard;
    tslt_vals inputs, outputs;
} tslt_ir_body;

typedef struct tslt_ir_node {
    tslt_onnx_node *message; /* its type and attributes */
    tslt_vals inputs;        /* NULL leaves one out */
    tslt_vals outputs;
    tslt_ir_body *bodies;
    size_t body_count;
    tslt_guards guards;
    tslt_string origin; /* the name of the node that it translates */
    size_t index;
    size_t written_in;
} tslt_ir_node;

typedef struct tslt_ir {
    tslt_arena *arena;
    tslt_arena *tensor_arena; /* apart, since `arena` keeps views that hold their tensor's arena */
    const tslt_options *options;
    tslt_error *error;
    tslt_status status; /* after a jump to `failed` */
    jmp_buf failed;
    jmp_buf *refused;
    char reason[640];       /* after a jump to `refused` */
    tslt_problems problems; /* a line for each node that was refused */

    tslt_guards guards; /* these two go to each new node */
    tslt_string origin;
    struct tslt_step *step; /* the SameDiff node at hand */

    size_t node_count;
    bool has_float64; /* some node computes in it */
    tslt_lengths *lengths;
    tslt_engine *engine;
    tslt_map constant_index;
    TSLT_LIST(tslt_val *) constants;
} tslt_ir;

/* ---- ir.c: failures, lists, values and constants ---- */

_Noreturn void tslt_ir_refuse(tslt_ir *ir, const char *format, ...) TSLT_PRINTF(2);
_Noreturn void tslt_ir_fail(tslt_ir *ir, tslt_status status);

/* Runs `work`, and gives false if that was refused. Attempts may nest. */
bool tslt_ir_attempt(tslt_ir *ir, void (*work)(void *user), void *user);

#define TSLT_REQUIRE(ir, condition, ...) ((condition) ? (void)0 : tslt_ir_refuse(ir, __VA_ARGS__))
#define TSLT_IR_NEED(ir, allocated)                                                                \
    ((allocated) ? (void)0 : tslt_ir_fail(ir, tslt_fail_memory((ir)->error)))

static inline void tslt_ir_check(tslt_ir *ir, tslt_status status) {
    if (status != TSLT_OK)
        tslt_ir_fail(ir, status);
}

void *tslt_ir_allocate(tslt_ir *ir, size_t count, size_t size); /* zeroed */
tslt_vals tslt_ir_vals(tslt_ir *ir, size_t count);

void tslt_ints_push(tslt_ir *ir, tslt_ints *list, int64_t value);
bool tslt_ints_have(const tslt_ints *list, int64_t value);
tslt_ints tslt_ints_run(size_t first, size_t end); /* first, ..., end - 1 */
/* The axes below `rank` that `axes` lacks. */
tslt_ints tslt_ints_others(const tslt_ints *axes, size_t rank);
tslt_ints tslt_ints_join(tslt_ir *ir, tslt_ints first, tslt_ints second);

/* These count negative axes from the end, and refuse one that is out of range or repeated. */
int64_t tslt_ir_axis(tslt_ir *ir, int64_t axis, size_t rank);
tslt_ints tslt_ir_axes(tslt_ir *ir, tslt_ints axes, size_t rank);

tslt_ints tslt_val_shape(const tslt_val *value);
/* TSLT_OPEN unless all sizes are numbers. */
int64_t tslt_val_count(const tslt_val *value);
/* False unless all its elements are known integers. */
bool tslt_val_ints(const tslt_val *value, tslt_ints *out);
/* False unless it is a constant of one element. */
bool tslt_val_number(tslt_ir *ir, const tslt_val *value, double *out);

/* A value that no node makes: an input of the model or of a loop's body. */
tslt_val *tslt_ir_value(tslt_ir *ir, tslt_dtype dtype, tslt_ints shape);
tslt_val *tslt_ir_typed_value(tslt_ir *ir, const tslt_value_type *type);
/* The unknown size of this name. */
int64_t tslt_ir_symbol(tslt_ir *ir, tslt_string name);
/* The shape that --shape gives an input. */
tslt_ints tslt_ir_given_shape(tslt_ir *ir, const tslt_input_shape *given);

tslt_val *tslt_ir_tensor(tslt_ir *ir, const tslt_tensor *tensor);
tslt_val *tslt_ir_bytes(tslt_ir *ir, tslt_dtype dtype, tslt_ints shape, tslt_blob bytes);
/* Of int32 or an IEEE type. */
double tslt_largest_number(tslt_dtype dtype);
tslt_val *tslt_ir_number(tslt_ir *ir, tslt_dtype dtype, double number); /* a scalar */
tslt_val *tslt_ir_int(tslt_ir *ir, int64_t number);                     /* an int64 scalar */
tslt_val *tslt_ir_ints(tslt_ir *ir, tslt_ints list);                    /* an int64 vector */
/* The constant that an integer value is, if all its elements are known; else the value. */
tslt_val *tslt_ir_fold(tslt_ir *ir, tslt_val *value);

/* ---- node.c ---- */

/* Starts a node. Set its attributes, and then finish it. */
tslt_ir_node *tslt_ir_add_node(tslt_ir *ir, const char *type, tslt_vals inputs, size_t outputs);

tslt_onnx_attribute *tslt_ir_attribute(tslt_ir *ir, tslt_onnx_node *node, const char *name,
                                       int32_t type);
void tslt_ir_set_int(tslt_ir *ir, tslt_ir_node *node, const char *name, int64_t number);
void tslt_ir_set_float(tslt_ir *ir, tslt_ir_node *node, const char *name, double number);
void tslt_ir_set_text(tslt_ir *ir, tslt_ir_node *node, const char *name, const char *text);
void tslt_ir_set_ints(tslt_ir *ir, tslt_ir_node *node, const char *name, tslt_ints list);

/* Infers its outputs, or refuses with the fault that `verify` would find. Gives the first, which
 * may have been folded to a constant. */
tslt_val *tslt_ir_finish(tslt_ir *ir, tslt_ir_node *node);
/* For a node with bodies, in place of that: `value` becomes its output `index`. */
tslt_val *tslt_ir_output(tslt_ir_node *node, size_t index, tslt_val *value);

/* A finished node of one output, with no attribute or with one. */
tslt_val *tslt_ir_apply(tslt_ir *ir, const char *type, tslt_vals inputs);
tslt_val *tslt_ir_apply_int(tslt_ir *ir, const char *type, tslt_vals inputs, const char *name,
                            int64_t number);
tslt_val *tslt_ir_apply_float(tslt_ir *ir, const char *type, tslt_vals inputs, const char *name,
                              double number);
tslt_val *tslt_ir_apply_text(tslt_ir *ir, const char *type, tslt_vals inputs, const char *name,
                             const char *text);

/* ---- layout.c: ops that move elements. Axes are in range and not negative. ---- */

/* Lets a constant stand for a movable weight, under its name. */
tslt_val *tslt_ir_moved(const tslt_val *weight, tslt_val *rearranged);

tslt_val *tslt_ir_shape(tslt_ir *ir, tslt_val *x);
/* The sizes of some axes, and their product, each as an int64 vector. */
tslt_val *tslt_ir_sizes(tslt_ir *ir, tslt_val *x, tslt_ints axes);
tslt_val *tslt_ir_extent(tslt_ir *ir, tslt_val *x, tslt_ints axes);
/* The elements of an integer vector, unknown ones too. Its length must be known. */
tslt_ints tslt_ir_elements(tslt_ir *ir, const tslt_val *vector);

tslt_val *tslt_ir_reshape(tslt_ir *ir, tslt_val *x, tslt_val *shape);
tslt_val *tslt_ir_reshape_to(tslt_ir *ir, tslt_val *x, tslt_ints shape);
/* Makes one axis of those from `first` to just before `end`. */
tslt_val *tslt_ir_merge_axes(tslt_ir *ir, tslt_val *x, size_t first, size_t end);
tslt_val *tslt_ir_unsqueeze(tslt_ir *ir, tslt_val *x, tslt_ints axes);
tslt_val *tslt_ir_squeeze(tslt_ir *ir, tslt_val *x, tslt_ints axes);
/* A vector, shaped so that it broadcasts along one axis of `rank`. */
tslt_val *tslt_ir_along(tslt_ir *ir, tslt_val *vector, size_t axis, size_t rank);
tslt_val *tslt_ir_transpose(tslt_ir *ir, tslt_val *x, tslt_ints order);
/* Stores a movable weight transposed. If its shape would not show that, its name does. */
tslt_val *tslt_ir_store_transposed(tslt_ir *ir, tslt_val *weight, tslt_ints order);
tslt_val *tslt_ir_move_axis(tslt_ir *ir, tslt_val *x, size_t from, size_t to);
tslt_val *tslt_ir_expand(tslt_ir *ir, tslt_val *x, tslt_val *shape);
tslt_val *tslt_ir_filled_like(tslt_ir *ir, tslt_val *like, double number);
tslt_val *tslt_ir_concat(tslt_ir *ir, tslt_vals parts, int64_t axis);
tslt_val *tslt_ir_gather(tslt_ir *ir, tslt_val *x, tslt_val *indices, int64_t axis);
/* `start` and `end` are int64 vectors of one element. */
tslt_val *tslt_ir_slice(tslt_ir *ir, tslt_val *x, int64_t axis, tslt_val *start, tslt_val *end,
                        int64_t step);
tslt_val *tslt_ir_cut(tslt_ir *ir, tslt_val *x, int64_t axis, int64_t start, int64_t end);
tslt_val *tslt_ir_reverse(tslt_ir *ir, tslt_val *x, int64_t axis);
/* `pads` has all beginnings, then all ends. A NULL `fill` reflects. */
tslt_val *tslt_ir_pad(tslt_ir *ir, tslt_val *x, tslt_val *pads, tslt_val *fill);

/* ---- arithmetic.c ---- */

tslt_val *tslt_ir_cast(tslt_ir *ir, tslt_val *x, tslt_dtype dtype);
static inline tslt_val *tslt_ir_matmul(tslt_ir *ir, tslt_val *a, tslt_val *b) {
    return tslt_ir_apply(ir, "MatMul", TSLT_VALS(a, b));
}
/* No axes means no reduction. */
tslt_val *tslt_ir_reduce(tslt_ir *ir, const char *type, tslt_val *x, tslt_ints axes, bool keep);
/* 0, 1, ... up to an integer of one element. */
tslt_val *tslt_ir_iota(tslt_ir *ir, tslt_val *count);

/* ---- scan.c ---- */

/* Replaces `states` with those after one item of a sequence. */
typedef void tslt_ir_step_fn(const void *user, tslt_val **states, tslt_val *item);

/* Goes along the first axis of `sequence`, and gives the first state after each item. The states
 * keep their shapes. */
tslt_val *tslt_ir_scan(tslt_ir *ir, tslt_vals states, tslt_val *sequence, tslt_ir_step_fn *step,
                       const void *user);

/* ---- formula.c ---- */

/* Builds ONNX ops from text such as "c = Sub(a, b); Mul(c, Sigmoid(Mul(c, 1.5)))". The letters
 * stand for `values`, and numbers take the type of the first. `Mod[fmod]` sets an attribute to 1,
 * and `Number` casts to that same type. Reductions run over `axes`, and keep them if `keep`. */
tslt_val *tslt_ir_reduce_formula(tslt_ir *ir, const char *text, tslt_vals values,
                                 const tslt_ints *axes, bool keep);
#define TSLT_FORMULA(ir, text, ...)                                                                \
    tslt_ir_reduce_formula(ir, text, TSLT_VALS(__VA_ARGS__), NULL, false)

/* ---- model.c ---- */

/* The model with all that `outputs` need. No value is given one of `user_names` but its own. */
tslt_onnx_model *tslt_ir_model(tslt_ir *ir, tslt_string name, tslt_vals inputs, tslt_vals outputs,
                               const tslt_map *user_names);

#endif
