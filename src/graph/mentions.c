#include "graph/mentions.h"

#define F(name) TSLT_ONNX_##name##_FIELD

/* `field` is a list of entries, and `side` is their key or their value: the one that is a name. */
static void visit_entries(const tslt_resolved_graph *graph, uint32_t scope, const void *holder,
                          uint32_t field, uint32_t side, tslt_graph_value_visit *visit,
                          void *user) {
    for (size_t i = 0; i < tslt_pb_count(holder, field); i++) {
        tslt_string name = tslt_pb_get(tslt_pb_get(holder, field, i).message, side, 0).string;
        uint32_t value = tslt_graph_find(graph, scope, name);
        if (value != TSLT_GRAPH_NONE)
            visit(user, value);
    }
}

void tslt_graph_each_annotated(const tslt_resolved_graph *graph, tslt_graph_value_visit *visit,
                               void *user) {
    for (uint32_t scope = 0; scope < graph->scope_count; scope++) {
        const tslt_onnx_place *place = graph->scopes[scope].place;
        if (place->part != TSLT_ONNX_PART_GRAPH)
            continue;
        for (size_t i = 0; i < tslt_onnx_graph_count_quantization_annotation(place->message); i++)
            visit_entries(graph, scope, tslt_onnx_graph_quantization_annotation(place->message, i),
                          F(TENSOR_ANNOTATION_QUANT_PARAMETER_TENSOR_NAMES),
                          F(STRING_STRING_ENTRY_VALUE), visit, user);
    }
}

void tslt_graph_each_trained(const tslt_resolved_graph *graph, tslt_graph_value_visit *visit,
                             void *user) {
    static const uint32_t bindings[] = {F(TRAINING_INFO_INITIALIZATION_BINDING),
                                        F(TRAINING_INFO_UPDATE_BINDING)};
    for (uint32_t scope = 0; scope < graph->scope_count; scope++) {
        const tslt_onnx_place *place = graph->scopes[scope].place;
        if (place->parent->part != TSLT_ONNX_PART_TRAINING)
            continue;
        /* A binding names an initializer of the algorithm, or of the main graph. */
        uint32_t sees = place->field == F(TRAINING_INFO_ALGORITHM) ? scope : TSLT_GRAPH_MAIN;
        for (size_t i = 0; i < TSLT_COUNT(bindings); i++)
            visit_entries(graph, sees, place->parent->message, bindings[i],
                          F(STRING_STRING_ENTRY_KEY), visit, user);
    }
}
