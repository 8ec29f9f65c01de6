/* What the engine notes in a type for itself. */
#ifndef TSLT_GRAPH_INFER_MARKS_H
#define TSLT_GRAPH_INFER_MARKS_H

#include "graph/infer/type.h"

enum {
    /* A stored tensor whose elements lie in a data file. */
    TSLT_MARK_EXTERNAL = 1,
    /* The elements were worked out, and are not stored. */
    TSLT_MARK_COMPUTED = 2,
    /* The value follows a fault that has been reported, so declarations may differ from it. It
     * passes from inputs to outputs. */
    TSLT_MARK_AFTER_FAULT = 4,
    /* What an empty sequence holds: it has a type, and gives way to any shape. */
    TSLT_MARK_ABSENT = 8
};

/* Rules take a `count` above 0 to mean that there are `elements`. */
static inline void tslt_type_forget_elements(tslt_value_type *type) {
    type->elements = NULL;
    type->count = 0;
}

/* A tensor type whose lengths are a field of a message. NULL if memory runs out. */
const tslt_value_type *tslt_type_of_dims(tslt_arena *arena, tslt_dtype dtype,
                                         const tslt_pb_message *message, uint32_t field);

/* Writes "[batch, 4]". */
void tslt_shape_append(tslt_buffer *text, const tslt_lengths *lengths, const tslt_length *shape,
                       size_t rank);

#endif
