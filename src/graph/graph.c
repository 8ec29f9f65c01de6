/* Questions about a resolved graph, and the attributes of its nodes. */
#include "graph/names.h"

#define NONE TSLT_GRAPH_NONE

uint32_t tslt_graph_find(const tslt_resolved_graph *graph, uint32_t scope, tslt_string name) {
    uint32_t hash = tslt_graph_hash(name), value = NONE;
    for (; value == NONE && scope < graph->scope_count; scope = graph->scopes[scope].outer)
        value = tslt_graph_slot_of(graph, &graph->scopes[scope], name, hash)->value;
    return value;
}

bool tslt_graph_is_ready(const tslt_resolved_graph *graph, uint32_t value, uint32_t scope,
                         uint32_t node) {
    const tslt_graph_value *made = &graph->values[value];
    for (; scope != made->scope; scope = graph->scopes[scope].outer) {
        if (scope == NONE)
            return false;
        node = graph->scopes[scope].holder;
    }
    return made->producer == NONE || made->producer < node;
}

static tslt_string plain_domain(tslt_string domain) {
    return tslt_onnx_is_default_domain(domain) ? TSLT_LITERAL("") : domain;
}

tslt_graph_function_name tslt_graph_name_of_function(const tslt_onnx_function *function) {
    return (tslt_graph_function_name){.domain = plain_domain(tslt_onnx_function_domain(function)),
                                      .name = tslt_onnx_function_name(function),
                                      .overload = tslt_onnx_function_overload(function)};
}

uint64_t tslt_graph_function_key(tslt_graph_function_name name) {
    uint64_t key = tslt_hash(name.domain.data, name.domain.size, (uintptr_t)&tslt_hash);
    key = tslt_hash(name.name.data, name.name.size, key);
    return tslt_hash(name.overload.data, name.overload.size, key);
}

uint32_t tslt_graph_callee(const tslt_resolved_graph *graph, const tslt_onnx_node *node) {
    if (!graph->functions.entries.count)
        return NONE;
    tslt_graph_function_name called = {.domain = plain_domain(tslt_onnx_node_domain(node)),
                                       .name = tslt_onnx_node_op_type(node),
                                       .overload = tslt_onnx_node_overload(node)};
    uint64_t key = tslt_graph_function_key(called);
    size_t scope = tslt_map_get(&graph->functions, (tslt_string){(const char *)&key, sizeof key});
    if (scope == TSLT_ABSENT)
        return NONE;
    tslt_graph_function_name found =
        tslt_graph_name_of_function(graph->scopes[scope].place->message);
    bool is_same = tslt_string_equal(found.name, called.name) &&
                   tslt_string_equal(found.domain, called.domain) &&
                   tslt_string_equal(found.overload, called.overload);
    return is_same ? (uint32_t)scope : NONE;
}

uint32_t tslt_graph_body(const tslt_resolved_graph *graph, uint32_t node, const char *attribute) {
    uint32_t body = graph->nodes[node].first_body;
    while (body != NONE &&
           !tslt_string_is(tslt_onnx_attribute_name(graph->scopes[body].place->parent->message),
                           attribute))
        body = graph->scopes[body].next_body;
    return body;
}

tslt_onnx_place tslt_graph_node_place(const tslt_resolved_graph *graph, uint32_t node) {
    const tslt_graph_scope *scope = &graph->scopes[graph->nodes[node].scope];
    return (tslt_onnx_place){.message = graph->nodes[node].message,
                             .part = TSLT_ONNX_PART_NODE,
                             .field = scope->place->part == TSLT_ONNX_PART_GRAPH
                                          ? TSLT_ONNX_GRAPH_NODE_FIELD
                                          : TSLT_ONNX_FUNCTION_NODE_FIELD,
                             .index = node - scope->first_node,
                             .parent = scope->place};
}

int64_t tslt_graph_opset(const tslt_resolved_graph *graph, uint32_t scope, tslt_string domain) {
    uint32_t function = scope < graph->scope_count ? graph->scopes[scope].function : NONE;
    size_t count;
    void *const *imports =
        function == NONE
            ? tslt_pb_children(TSLT_PB(graph->model), TSLT_ONNX_MODEL_OPSET_IMPORT_FIELD, &count)
            : tslt_pb_children(graph->scopes[function].place->message,
                               TSLT_ONNX_FUNCTION_OPSET_IMPORT_FIELD, &count);
    domain = plain_domain(domain);
    /* Of two imports of one domain, readers take the later. */
    while (count--)
        if (tslt_string_equal(plain_domain(tslt_onnx_operator_set_id_domain(imports[count])),
                              domain))
            return tslt_onnx_operator_set_id_version(imports[count]);
    return 0;
}

const tslt_onnx_attribute *tslt_onnx_find_attribute(const tslt_onnx_node *node, const char *name) {
    size_t count;
    void *const *attributes =
        tslt_pb_children(TSLT_PB(node), TSLT_ONNX_NODE_ATTRIBUTE_FIELD, &count);
    tslt_string wanted = tslt_string_of(name);
    for (size_t i = 0; i < count; i++)
        if (tslt_string_equal(tslt_graph_text(attributes[i], TSLT_ONNX_ATTRIBUTE_NAME_FIELD),
                              wanted))
            return attributes[i];
    return NULL;
}

int64_t tslt_onnx_find_int(const tslt_onnx_node *node, const char *name, int64_t otherwise) {
    const tslt_onnx_attribute *found = tslt_onnx_find_attribute(node, name);
    return found ? tslt_onnx_attribute_i(found) : otherwise;
}

tslt_status tslt_onnx_start_attribute(tslt_onnx_node *node, const char *name, int32_t type,
                                      tslt_onnx_attribute **out, tslt_error *error) {
    TSLT_TRY(tslt_onnx_node_add_attribute(node, out, error));
    TSLT_TRY(tslt_onnx_attribute_set_name(*out, tslt_string_of(name), error));
    return tslt_onnx_attribute_set_type(*out, type, error);
}
