/* What is known of a value of a graph before it runs. */
#ifndef TSLT_GRAPH_INFER_TYPE_H
#define TSLT_GRAPH_INFER_TYPE_H

#include "graph/elements.h"
#include "graph/lengths/lengths.h"

#define TSLT_UNKNOWN_RANK (-1)

typedef enum tslt_value_kind {
    TSLT_VALUE_UNKNOWN,
    TSLT_VALUE_TENSOR,
    TSLT_VALUE_SPARSE,
    TSLT_VALUE_SEQUENCE,
    TSLT_VALUE_OPTIONAL,
    TSLT_VALUE_MAP,
    TSLT_VALUE_OPAQUE
} tslt_value_kind;

typedef struct tslt_value_type tslt_value_type;
struct tslt_value_type {
    tslt_value_kind kind;
    tslt_dtype dtype; /* of a tensor, or of a map's keys; may be TSLT_DTYPE_UNKNOWN */
    int rank;         /* of a tensor; TSLT_UNKNOWN_RANK for all else */
    uint16_t count;   /* of `elements` */
    uint8_t marks;    /* the engine's own */
    const tslt_length *shape;
    /* NULL, or the elements of a small tensor in row-major order, of which any may be unknown. A
     * bool is 0 or 1. Read floats with tslt_length_to_real. */
    const tslt_length *elements;
    const tslt_value_type *inner; /* what a sequence, an optional or a map holds */
};

extern const tslt_value_type tslt_unknown_type;

/* Whether every length of a tensor is a number, and whether every element is too. */
bool tslt_type_is_static(const tslt_value_type *type);
bool tslt_type_is_constant(const tslt_value_type *type);

/* Whether two tensors certainly have one shape. */
bool tslt_type_same_shape(const tslt_value_type *a, const tslt_value_type *b);

/* What holds of a value that has one of two types. NULL if memory runs out, here and below. */
const tslt_value_type *tslt_type_either(tslt_arena *arena, const tslt_value_type *a,
                                        const tslt_value_type *b);

/* The type that a declaration states. */
const tslt_value_type *tslt_type_of_declared(tslt_arena *arena, tslt_lengths *lengths,
                                             const tslt_onnx_type *declared);

/* The type of a TensorProto, with its elements if they are few and lie in the message. */
tslt_status tslt_type_of_tensor(tslt_arena *arena, tslt_lengths *lengths,
                                const tslt_onnx_tensor *tensor, const tslt_value_type **out,
                                tslt_error *error);

/* An expression becomes a dim_param, and a length that is not resolved leaves `axis` as it is. */
tslt_status tslt_length_declare(const tslt_lengths *lengths, tslt_length length,
                                tslt_onnx_tensor_shape_dimension *axis, tslt_error *error);

/* Fills in an empty TypeProto. */
tslt_status tslt_type_declare(const tslt_lengths *lengths, const tslt_value_type *type,
                              tslt_onnx_type *out, tslt_error *error);

/* Writes "float32[batch, 4]", "sequence<int64>" or "?". Without `lengths` it leaves shapes out. */
void tslt_type_append(tslt_buffer *text, const tslt_lengths *lengths, const tslt_value_type *type);

#endif
