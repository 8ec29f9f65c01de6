/* Listing the uses of each value. */
#include "graph/names.h"

#define NONE TSLT_GRAPH_NONE

static void add_use(tslt_resolved_graph *graph, uint32_t value, tslt_graph_use use) {
    if (value != NONE)
        graph->uses[graph->values[value].first_use + graph->values[value].use_count++] = use;
}

static void add_uses(tslt_resolved_graph *graph, uint32_t index) {
    const tslt_graph_scope *scope = &graph->scopes[index];
    for (uint32_t n = scope->first_node; n < scope->first_node + scope->node_count; n++) {
        const tslt_graph_node *node = &graph->nodes[n];
        for (uint32_t i = 0; i < node->input_count; i++)
            add_use(graph, node->inputs[i], (tslt_graph_use){.node = n, .index = i});
        for (uint32_t body = node->first_body; body != NONE; body = graph->scopes[body].next_body)
            add_uses(graph, body);
    }
    for (uint32_t i = 0; i < scope->output_count; i++)
        add_use(graph, scope->outputs[i], (tslt_graph_use){.node = NONE, .index = index});
}

void tslt_graph_list_uses(tslt_resolved_graph *graph) {
    uint32_t next = 0;
    for (uint32_t i = 0; i < graph->value_count; i++) {
        graph->values[i].first_use = next;
        next += graph->values[i].use_count;
        graph->values[i].use_count = 0;
    }
    for (uint32_t scope = 0; scope < graph->scope_count; scope++)
        if (graph->scopes[scope].holder == NONE)
            add_uses(graph, scope);
}
