/* Where each input of a node comes from, across subgraphs. */
#include "formats/onnx/links.h"

typedef struct linker {
    const tslt_resolved_graph *resolved;
    const size_t *listed;
    tslt_graph_builder *graph;
} linker;

static size_t listed_node(const linker *self, uint32_t node) {
    return node == TSLT_GRAPH_NONE ? TSLT_ABSENT : self->listed[node];
}

static tslt_link link_to(const linker *self, uint32_t index, tslt_string name) {
    tslt_link link = {.name = name, .node = TSLT_ABSENT, .tensor = TSLT_ABSENT};
    if (index == TSLT_GRAPH_NONE)
        return link;
    const tslt_graph_value *value = &self->resolved->values[index];
    const tslt_graph_scope *scope = &self->resolved->scopes[value->scope];
    link.node = listed_node(self, value->is_input ? scope->holder : value->producer);
    if (value->tensor != TSLT_GRAPH_NONE)
        link.tensor = value->tensor;
    if (value->is_input && scope->holder != TSLT_GRAPH_NONE)
        link.kind = TSLT_LINK_BODY_INPUT;
    else if (value->is_input && tslt_onnx_is_main_graph(scope->place))
        link.kind = TSLT_LINK_MODEL_INPUT;
    return link;
}

static bool link_inputs(const linker *self, uint32_t index, const tslt_body *body) {
    const tslt_graph_node *node = &self->resolved->nodes[index];
    tslt_node_links *links = &self->graph->links[self->listed[index]];
    links->body = body;
    for (size_t i = 0; i < node->input_count; i++) {
        tslt_link link = link_to(self, node->inputs[i], tslt_onnx_node_input(node->message, i));
        if (!TSLT_PUSH(self->graph->arena, links->inputs, link))
            return false;
    }
    return true;
}

static bool link_results(const linker *self, const tslt_graph_scope *scope) {
    tslt_node_links *links = &self->graph->links[self->listed[scope->holder]];
    for (size_t i = 0; i < scope->output_count; i++) {
        uint32_t value = scope->outputs[i];
        if (value == TSLT_GRAPH_NONE)
            continue;
        tslt_link link = link_to(self, value, self->resolved->values[value].name);
        if (link.kind != TSLT_LINK_MODEL_INPUT)
            link.kind = TSLT_LINK_BODY_OUTPUT;
        if (!TSLT_PUSH(self->graph->arena, links->inputs, link))
            return false;
    }
    return true;
}

static tslt_string label_of(const tslt_onnx_place *place) {
    if (place->part == TSLT_ONNX_PART_FUNCTION)
        return tslt_onnx_function_name(place->message);
    return place->parent && place->parent->part == TSLT_ONNX_PART_ATTRIBUTE
               ? tslt_onnx_attribute_name(place->parent->message)
               : TSLT_LITERAL("training");
}

tslt_status tslt_onnx_link_nodes(const tslt_resolved_graph *resolved, const size_t *listed,
                                 tslt_graph_builder *graph, tslt_error *error) {
    linker self = {.resolved = resolved, .listed = listed, .graph = graph};
    tslt_body *bodies = TSLT_NEW_ARRAY(graph->arena, tslt_body, resolved->scope_count);
    TSLT_NEED(bodies, error);
    /* A scope comes after that of its holder, whose own inputs are therefore linked already. */
    for (size_t i = 0; i < resolved->scope_count; i++) {
        const tslt_graph_scope *scope = &resolved->scopes[i];
        size_t holder = listed_node(&self, scope->holder);
        bodies[i] = (tslt_body){.number = i,
                                .label = label_of(scope->place),
                                .holder = holder,
                                .outer = holder == TSLT_ABSENT ? NULL : graph->links[holder].body};
        const tslt_body *body = tslt_onnx_is_main_graph(scope->place) ? NULL : &bodies[i];
        for (uint32_t node = 0; node < scope->node_count; node++)
            TSLT_NEED(link_inputs(&self, scope->first_node + node, body), error);
        TSLT_NEED(holder == TSLT_ABSENT || link_results(&self, scope), error);
    }
    return TSLT_OK;
}
