/* The table of names that each scope has, and quick access to the text of messages. */
#ifndef TSLT_GRAPH_NAMES_H
#define TSLT_GRAPH_NAMES_H

#include "graph/graph.h"
#include "wire/protobuf/layout.h"

typedef struct tslt_graph_slot {
    uint32_t hash;
    uint32_t value; /* none in a free slot */
} tslt_graph_slot;

/* The first value of a text field. There may be millions of nodes, so this makes no call. */
TSLT_INLINE tslt_string tslt_graph_text(const void *message, uint32_t field) {
    size_t count;
    const tslt_pb_slot *texts = tslt_pb_texts(message, field, &count);
    return count ? tslt_pb_slot_text(*texts) : TSLT_LITERAL("");
}

/* Seeded by the library's random load address, so that a file cannot bring colliding names. */
static inline uint32_t tslt_graph_hash(tslt_string name) {
    return (uint32_t)tslt_hash(name.data, name.size, (uintptr_t)&tslt_hash);
}

static inline tslt_graph_slot *tslt_graph_first_slot(const tslt_graph_scope *scope, uint32_t hash) {
    return scope->slots + ((uint64_t)hash * scope->slot_count >> 32);
}

/* The slot that has the name, or the free one where it belongs. */
static inline tslt_graph_slot *tslt_graph_slot_of(const tslt_resolved_graph *graph,
                                                  const tslt_graph_scope *scope, tslt_string name,
                                                  uint32_t hash) {
    tslt_graph_slot *slot = tslt_graph_first_slot(scope, hash);
    while (slot->value != TSLT_GRAPH_NONE &&
           (slot->hash != hash || !tslt_string_equal(graph->values[slot->value].name, name)))
        if (++slot == scope->slots + scope->slot_count)
            slot = scope->slots;
    return slot;
}

/* Fills in `uses`, once each value has its `use_count`. */
void tslt_graph_list_uses(tslt_resolved_graph *graph);

/* What tells one of the model's functions from the others. */
typedef struct tslt_graph_function_name {
    tslt_string domain, name, overload;
} tslt_graph_function_name;

uint64_t tslt_graph_function_key(tslt_graph_function_name name);
tslt_graph_function_name tslt_graph_name_of_function(const tslt_onnx_function *function);

#endif
