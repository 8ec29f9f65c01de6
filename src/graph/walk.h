/* Visiting every part of an ONNX message that is, or can hold, a tensor or a node. */
#ifndef TSLT_GRAPH_WALK_H
#define TSLT_GRAPH_WALK_H

#include "base/text.h"
#include "tenslate/onnx.h"
#include "wire/protobuf/message.h"

typedef enum tslt_onnx_part {
    /* These five are in the order of the onnx-tensor format's variants. */
    TSLT_ONNX_PART_TENSOR,
    TSLT_ONNX_PART_SPARSE,
    TSLT_ONNX_PART_SEQUENCE,
    TSLT_ONNX_PART_MAP,
    TSLT_ONNX_PART_OPTIONAL,
    TSLT_ONNX_PART_MODEL,
    TSLT_ONNX_PART_TRAINING,
    TSLT_ONNX_PART_FUNCTION,
    TSLT_ONNX_PART_GRAPH,
    TSLT_ONNX_PART_NODE,
    TSLT_ONNX_PART_ATTRIBUTE,
    TSLT_ONNX_PART_COUNT
} tslt_onnx_part;

/* A message, and the way to it from the root. */
typedef struct tslt_onnx_place tslt_onnx_place;
struct tslt_onnx_place {
    const void *message; /* of the type that `part` says */
    tslt_onnx_part part;
    uint32_t field; /* its number in the parent */
    size_t index;
    tslt_onnx_place *parent; /* NULL at the root */
    tslt_onnx_place *kept;
};

typedef tslt_status (*tslt_onnx_visit)(void *user, tslt_onnx_place *place, tslt_error *error);

/* What to call before and after the parts inside each kind of part. Any may be NULL. */
typedef struct tslt_onnx_visitor {
    tslt_onnx_visit enter[TSLT_ONNX_PART_COUNT];
    tslt_onnx_visit leave[TSLT_ONNX_PART_COUNT];
} tslt_onnx_visitor;

/* A graph's dense and sparse initializers come side by side, before its nodes. */
tslt_status tslt_onnx_walk(tslt_onnx_place *root, const tslt_onnx_visitor *visitor, void *user,
                           tslt_error *error);

/* The parser lays a node's parts right after it, and a large graph does not fit the cache. */
static inline void tslt_onnx_prefetch_node(const void *message) {
    for (size_t at = 0; at < 512; at += 64)
        __builtin_prefetch((const char *)message + at);
}

/* A copy that outlives the visit. Keep the places of one walk in one arena. NULL if memory runs
 * out. */
tslt_onnx_place *tslt_onnx_place_keep(tslt_arena *arena, tslt_onnx_place *place);

/* "graph.node[3].attribute[0].t". On failure `data` is NULL. */
tslt_string tslt_onnx_place_path(tslt_arena *arena, const tslt_onnx_place *place);

/* The message at the same place under `overlay`, an overlay of the root, to change. */
tslt_status tslt_onnx_place_mutable(const tslt_onnx_place *place, tslt_pb_message *overlay,
                                    void **out, tslt_error *error);

/* The place itself or the nearest one around it that is such a part, or NULL. */
const tslt_onnx_place *tslt_onnx_place_within(const tslt_onnx_place *place, tslt_onnx_part part);

static inline bool tslt_onnx_is_main_graph(const tslt_onnx_place *place) {
    return place->part == TSLT_ONNX_PART_GRAPH && place->parent->part == TSLT_ONNX_PART_MODEL;
}

static inline bool tslt_onnx_is_initializer(const tslt_onnx_place *tensor) {
    return tensor->parent && tensor->parent->part == TSLT_ONNX_PART_GRAPH;
}

static inline bool tslt_onnx_is_default_domain(tslt_string domain) {
    return !domain.size || tslt_string_is(domain, "ai.onnx");
}

/* The TensorProto at a tensor's place that has its name and values. */
const tslt_onnx_tensor *tslt_onnx_place_values(const tslt_onnx_place *tensor);

/* The name by which nodes take the tensor as input: an initializer's own, or the output of the
 * Constant that holds it. Empty for any other tensor. */
tslt_string tslt_onnx_place_value_name(const tslt_onnx_place *tensor);

/* The number of the field that holds an attribute of this type, or 0. */
uint32_t tslt_onnx_attribute_field(int32_t type);

#endif
