/* What a rule sees of one node, and how it gives its results.
 *
 * A rule runs after the node's signature has been checked, with each output preset to the element
 * type that the signature implies and to no shape. Any rank, length or element may be unknown. A
 * rule reports only what is certain, and may carry on after a fault: only the first one counts. */
#ifndef TSLT_GRAPH_RULES_CALL_H
#define TSLT_GRAPH_RULES_CALL_H

#include "graph/infer/infer.h"
#include "graph/infer/marks.h"

#define UNKNOWN TSLT_UNKNOWN_LENGTH
#define TSLT_MAX_ATTRIBUTES 64

typedef struct tslt_call {
    tslt_engine *engine;
    tslt_lengths *lengths;
    const tslt_onnx_node *message;
    uint32_t node;           /* none outside a graph */
    const tslt_operator *op; /* NULL for a function or an unknown operator */
    int64_t opset;
    int variant;                          /* from the rule's row */
    const tslt_value_type *const *inputs; /* NULL for an omitted one */
    tslt_value_type *outputs;
    size_t input_count, output_count;
    uint8_t marks;  /* for all outputs */
    bool has_fault; /* so its outputs are unknown */
    bool has_unknown_attribute;
    bool lacks_numbers;     /* the rule asked for the elements of an input, and they are unknown */
    bool is_beyond_checker; /* the checker of the onnx package gives this node no shapes */
    uint64_t given;         /* a bit for each of the operator's attributes that `attributes` has */
    const tslt_onnx_attribute **attributes;
} tslt_call;

typedef struct tslt_rule {
    const char *operators; /* their names, with spaces between */
    void (*infer)(tslt_call *call);
    int variant;
    tslt_domain domain;
} tslt_rule;

/* Each family's rules. A zeroed row ends them. */
extern const tslt_rule tslt_elementwise_rules[], tslt_arithmetic_rules[], tslt_reduction_rules[],
    tslt_window_rules[], tslt_product_rules[], tslt_layout_rules[], tslt_slicing_rules[],
    tslt_indexing_rules[], tslt_creation_rules[], tslt_image_rules[], tslt_signal_rules[],
    tslt_stateful_rules[], tslt_container_rules[], tslt_ml_rules[], tslt_microsoft_rules[],
    tslt_control_rules[];

/* ---- Inputs ---- */

static inline bool has_input(const tslt_call *call, size_t index) {
    return index < call->input_count && call->inputs[index];
}

static inline const tslt_value_type *input(const tslt_call *call, size_t index) {
    return has_input(call, index) ? call->inputs[index] : &tslt_unknown_type;
}

static inline int rank_of(const tslt_call *call, size_t index) {
    return input(call, index)->rank;
}

/* A negative axis counts from the end. Unknown if there is no such axis. */
static inline tslt_length length_in(const tslt_value_type *type, int64_t axis) {
    axis += axis < 0 ? type->rank : 0;
    return axis >= 0 && axis < type->rank ? type->shape[axis] : UNKNOWN;
}

static inline tslt_length length_of(const tslt_call *call, size_t index, int64_t axis) {
    return length_in(input(call, index), axis);
}

static inline tslt_length count_of(const tslt_call *call, size_t index) {
    const tslt_value_type *type = input(call, index);
    return type->rank < 0 ? UNKNOWN : tslt_length_product(call->lengths, type->shape, type->rank);
}

/* Numbers that an attribute or an input gives. */
typedef struct tslt_numbers {
    bool is_given;
    int64_t count;            /* negative if unknown; 0 if not given */
    const tslt_length *items; /* NULL if unknown */
} tslt_numbers;

static inline tslt_length item(tslt_numbers numbers, int64_t index) {
    return numbers.items && index < numbers.count ? numbers.items[index] : UNKNOWN;
}

static inline tslt_length item_or(tslt_numbers numbers, int64_t index, tslt_length otherwise) {
    return numbers.is_given ? item(numbers, index) : otherwise;
}

#define TSLT_NO_INPUT SIZE_MAX

/* From the attribute, if this version of the operator has it, and otherwise from the input. */
tslt_numbers tslt_call_numbers(tslt_call *call, const char *attribute, size_t input);

/* The one element of an input, or `otherwise` if the input is omitted. */
tslt_length tslt_call_scalar(tslt_call *call, size_t input, tslt_length otherwise);

/* ---- Attributes. An absent one has the operator's default, if there is one. ---- */

const tslt_onnx_attribute *tslt_call_attribute(const tslt_call *call, const char *name);
int64_t tslt_call_integer(const tslt_call *call, const char *name, int64_t otherwise);
tslt_string tslt_call_text(const tslt_call *call, const char *name);

/* The place of a string among `choices`, which have spaces between them. Any other is a fault. */
int tslt_call_choice(tslt_call *call, const char *name, const char *choices);

/* An element type, by its code. An absent attribute, or 0, gives `otherwise`. */
tslt_dtype tslt_call_dtype(tslt_call *call, const char *name, tslt_dtype otherwise);

/* An integer that must be 1 or more. Unknown if it is absent or is not. */
tslt_length tslt_call_positive(tslt_call *call, const char *name);

/* ---- Checks ---- */

/* The message goes on to name the node's inputs and their types. */
__attribute__((cold)) void tslt_call_fault(tslt_call *call, unsigned breaks, const char *code,
                                           const char *format, ...) TSLT_PRINTF(4);
#define shape_fault(call, ...)                                                                     \
    tslt_call_fault(call, TSLT_BREAKS_BOTH, "shape_mismatch", __VA_ARGS__)
#define value_fault(call, ...) tslt_call_fault(call, TSLT_BREAKS_BOTH, "bad_value", __VA_ARGS__)
#define type_fault(call, ...) tslt_call_fault(call, TSLT_BREAKS_BOTH, "type_mismatch", __VA_ARGS__)
#define count_fault(call, ...) tslt_call_fault(call, TSLT_BREAKS_BOTH, "wrong_count", __VA_ARGS__)
#define attribute_fault(call, ...)                                                                 \
    tslt_call_fault(call, TSLT_BREAKS_BOTH, "bad_attribute", __VA_ARGS__)

/* For messages: the quoted name of an input, a length, and a type. */
tslt_phrase tslt_call_name(const tslt_call *call, size_t input);
tslt_phrase tslt_call_length_text(const tslt_call *call, tslt_length length);
tslt_phrase tslt_type_text(const tslt_lengths *lengths, const tslt_value_type *type);

/* True if the input's rank is known and lies in the range. Outside it, that is a fault. */
bool tslt_call_rank(tslt_call *call, size_t input, int least, int most);

/* Two lengths that must be equal, as `what` says in the plural. Gives the plainer. */
tslt_length tslt_call_agree(tslt_call *call, tslt_length a, tslt_length b, const char *what);

/* The same for an axis of an input, and for a whole shape. An omitted input passes. */
tslt_length tslt_call_expect(tslt_call *call, size_t input, int64_t axis, tslt_length expected);
void tslt_call_expect_shape(tslt_call *call, size_t input, int rank, const tslt_length *expected);
#define SHAPE(...)                                                                                 \
    (int)(sizeof((tslt_length[]){__VA_ARGS__}) / sizeof(tslt_length)), (tslt_length[]) {           \
        __VA_ARGS__                                                                                \
    }

/* An input that must have one element. */
void tslt_call_expect_single(tslt_call *call, size_t input);

/* An input that must broadcast to a shape, which stays as it is. */
void tslt_call_expect_broadcast(tslt_call *call, size_t input, int rank, const tslt_length *shape);

/* A list that must have so many entries, if it is given. False after a fault. */
bool tslt_call_expect_count(tslt_call *call, tslt_numbers numbers, const char *what, int64_t count);

/* An axis counted from the start. Negative if it or the rank is unknown, and after a fault. */
int tslt_call_axis(tslt_call *call, tslt_length axis, int rank);

/* The same for a list, of at most TSLT_MAX_RANK axes. `out` gets them in order, and may be NULL.
 * `mask` gets a bit for each. False if any is unknown, and after a fault. */
bool tslt_call_axes(tslt_call *call, tslt_numbers axes, int rank, bool may_repeat, int *out,
                    uint64_t *mask);

/* Broadcasts `rank` lengths into the end of `shape`, which has `whole` of them. */
void tslt_call_broadcast(tslt_call *call, tslt_length *shape, int whole, const tslt_length *other,
                         int rank);

/* a/b, which must leave no remainder. `what` names `a`. */
tslt_length tslt_call_divide(tslt_call *call, tslt_length a, tslt_length b, const char *what);

/* ---- Outputs. One that the node lacks can be set like any other. ---- */

tslt_value_type *tslt_call_output(tslt_call *call, size_t index);

/* Gives an output a rank, and its lengths to fill in: those of `from`, or else all unknown. A rank
 * below 0 or above TSLT_MAX_RANK leaves it without, and gives TSLT_MAX_RANK spare lengths. */
tslt_length *tslt_call_shape(tslt_call *call, size_t output, int64_t rank, const tslt_length *from);

static inline tslt_length *copy_shape(tslt_call *call, size_t output, size_t from) {
    return tslt_call_shape(call, output, rank_of(call, from), input(call, from)->shape);
}

static inline void share_shape(tslt_call *call, size_t output, const tslt_value_type *from) {
    tslt_value_type *type = tslt_call_output(call, output);
    type->rank = from->rank;
    type->shape = from->shape;
}

/* The elements of an output to fill in, if its shape is small and static. Otherwise NULL. */
tslt_length *tslt_call_elements(tslt_call *call, size_t output);

/* Gives an output the elements of `from` that start at `first` and lie `strides` apart. */
void tslt_call_gather(tslt_call *call, size_t output, const tslt_value_type *from, int64_t first,
                      const int64_t *strides);

/* Gives output 0 all the elements of input 0, if the two have as many. */
void tslt_call_keep_elements(tslt_call *call);

/* The strides of a tensor that has elements, as seen from a shape of `rank` axes that it is
 * broadcast to. */
void tslt_type_strides(const tslt_value_type *type, int rank, int64_t *strides);

/* Where element `index` of a static tensor lies, by such strides. */
int64_t tslt_type_offset(const tslt_value_type *type, int64_t index, const int64_t *strides);

/* A copy that lasts. The unknown type if memory runs out, which fails the job. */
const tslt_value_type *tslt_call_keep(tslt_call *call, const tslt_value_type *type);
const tslt_value_type *tslt_call_either(tslt_call *call, const tslt_value_type *a,
                                        const tslt_value_type *b);
const tslt_value_type *tslt_call_tensor(tslt_call *call, const tslt_onnx_tensor *tensor);
const tslt_value_type *tslt_call_declared(tslt_call *call, const tslt_onnx_type *declared);

/* Whether two types certainly differ in more than their shapes. */
bool tslt_types_conflict(const tslt_value_type *a, const tslt_value_type *b);

/* ---- Arithmetic ---- */

static inline bool is_number(tslt_length length) {
    return tslt_length_is_number(length);
}

static inline tslt_length plus(const tslt_call *call, tslt_length a, tslt_length b) {
    return tslt_length_add(call->lengths, a, b);
}

static inline tslt_length minus(const tslt_call *call, tslt_length a, tslt_length b) {
    return tslt_length_subtract(call->lengths, a, b);
}

static inline tslt_length times(const tslt_call *call, tslt_length a, tslt_length b) {
    return tslt_length_multiply(call->lengths, a, b);
}

static inline tslt_length divided(const tslt_call *call, tslt_length a, tslt_length b) {
    return tslt_length_divide(call->lengths, a, b);
}

static inline tslt_length divided_up(const tslt_call *call, tslt_length a, tslt_length b) {
    return divided(call, plus(call, a, minus(call, b, 1)), b);
}

static inline tslt_length least_of(const tslt_call *call, tslt_length a, tslt_length b) {
    return tslt_length_min(call->lengths, a, b);
}

static inline tslt_length most_of(const tslt_call *call, tslt_length a, tslt_length b) {
    return tslt_length_max(call->lengths, a, b);
}

static inline bool is_below(const tslt_call *call, tslt_length a, tslt_length b) {
    return tslt_length_below(call->lengths, a, b);
}

static inline bool differs(const tslt_call *call, tslt_length a, tslt_length b) {
    return a != b && tslt_length_differs(call->lengths, a, b);
}

/* ---- Rules that several families use ---- */

void tslt_rule_same_shape(tslt_call *call);

/* Output 0 gets the shape of the matrix product of two tensors. */
void tslt_rule_matmul_of(tslt_call *call, const tslt_value_type *a, const tslt_value_type *b);

#endif
