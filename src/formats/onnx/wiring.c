/* Verifying graphs, functions and nodes: each value is defined once, and before it is used. */
#include "base/limits.h"
#include "formats/onnx/verify.h"
#include "graph/names.h"

#define F(name) TSLT_ONNX_##name##_FIELD

#define NONE TSLT_GRAPH_NONE

/* A use of a value that is not defined, or not yet. It is reported when `scope` ends. */
typedef struct loose_use {
    tslt_string name;
    const tslt_onnx_place *place;
    uint32_t scope;
    bool is_defined;
} loose_use;

typedef struct wiring {
    const tslt_onnx_verifier *verifier;
    const tslt_resolved_graph *graph;
    tslt_arena *arena;
    uint32_t scope, next_scope, next_tensor;
    TSLT_LIST(loose_use) loose;
    size_t first_loose[TSLT_MAX_DEPTH + 1], depth; /* of each scope around the place */
    tslt_map domains; /* those that the model or the current function imports */
    bool checks_domains, imports_default;
    tslt_map attributes; /* from a name to the last node that had it */
} wiring;

/* ---- Values ---- */

static void verify_definition(const wiring *self, const tslt_onnx_place *place, uint32_t index) {
    if (index == NONE || !self->graph->values[index].is_duplicate)
        return;
    const tslt_graph_value *value = &self->graph->values[index];
    /* Of two initializers, ONNX Runtime takes the later. */
    bool is_initializer = value->producer == NONE && !value->is_input;
    tslt_onnx_add_finding(self->verifier, is_initializer ? TSLT_BREAKS_STANDARD : TSLT_BREAKS_BOTH,
                          place, "duplicate_name", "%s is defined twice",
                          tslt_quote(value->name).text);
}

/* `node` is none for an output of the scope. */
static tslt_status verify_use(wiring *self, tslt_onnx_place *place, uint32_t node, uint32_t value,
                              tslt_string name, tslt_error *error) {
    const tslt_resolved_graph *graph = self->graph;
    if (!name.size || (value != NONE && tslt_graph_is_ready(graph, value, self->scope, node)))
        return TSLT_OK;
    loose_use loose = {.name = name,
                       .place = tslt_onnx_place_keep(self->arena, place),
                       .scope = value == NONE ? self->scope : graph->values[value].scope,
                       .is_defined = value != NONE};
    while (value == NONE &&
           graph->scopes[loose.scope].place->parent->part == TSLT_ONNX_PART_ATTRIBUTE)
        loose.scope = graph->scopes[loose.scope].outer;
    TSLT_NEED(loose.place && TSLT_PUSH(self->arena, self->loose, loose), error);
    return TSLT_OK;
}

/* ONNX Runtime sorts the main graph's nodes itself, unless they form a cycle. */
static tslt_status can_be_sorted(const wiring *self, bool *out, tslt_error *error) {
    const tslt_resolved_graph *graph = self->graph;
    uint32_t count = graph->scopes[TSLT_GRAPH_MAIN].node_count, sorted = 0;
    uint32_t *waits = TSLT_NEW_ARRAY(self->arena, uint32_t, count),
             *order = TSLT_NEW_ARRAY(self->arena, uint32_t, count);
    TSLT_NEED(waits && order, error);
    for (uint32_t node = 0; node < count; node++) {
        for (uint32_t i = 0; i < graph->nodes[node].input_count; i++) {
            uint32_t value = graph->nodes[node].inputs[i];
            waits[node] += value != NONE && graph->values[value].producer != NONE;
        }
        if (!waits[node])
            order[sorted++] = node;
    }
    for (uint32_t done = 0; done < sorted; done++) {
        const tslt_graph_node *node = &graph->nodes[order[done]];
        for (uint32_t i = 0; i < node->output_count; i++) {
            uint32_t value = tslt_graph_output(node, i);
            for (uint32_t u = 0; value != NONE && u < graph->values[value].use_count; u++) {
                uint32_t user = graph->uses[graph->values[value].first_use + u].node;
                if (user < count && !--waits[user])
                    order[sorted++] = user;
            }
        }
    }
    *out = sorted == count;
    return TSLT_OK;
}

static tslt_status report_loose_uses(wiring *self, tslt_error *error) {
    bool is_tolerated = false;
    if (self->loose.count && self->scope == TSLT_GRAPH_MAIN)
        TSLT_TRY(can_be_sorted(self, &is_tolerated, error));
    /* Only the uses inside this scope can be its own, and they come last. */
    size_t first = self->first_loose[self->depth], kept = first;
    for (size_t i = first; i < self->loose.count; i++) {
        loose_use loose = self->loose.items[i];
        if (loose.scope != self->scope)
            self->loose.items[kept++] = loose;
        else if (loose.is_defined)
            tslt_onnx_add_finding(self->verifier,
                                  is_tolerated && tslt_onnx_is_main_graph(loose.place->parent)
                                      ? TSLT_BREAKS_STANDARD
                                      : TSLT_BREAKS_BOTH,
                                  loose.place, "not_topological",
                                  "%s is used before the node that makes it: the nodes are not in "
                                  "topological order",
                                  tslt_quote(loose.name).text);
        else
            tslt_onnx_report(self->verifier, loose.place, "undefined_value",
                             "%s is undefined: it is no input, initializer or output of a node",
                             tslt_quote(loose.name).text);
    }
    self->loose.count = kept;
    return TSLT_OK;
}

static const tslt_graph_scope *open_scope(wiring *self) {
    self->scope = self->next_scope++;
    self->first_loose[++self->depth] = self->loose.count;
    return &self->graph->scopes[self->scope];
}

static tslt_status close_scope(wiring *self, tslt_error *error) {
    TSLT_TRY(report_loose_uses(self, error));
    self->scope = self->graph->scopes[self->scope].outer;
    self->depth--;
    return TSLT_OK;
}

/* ---- Nodes ---- */

static uint32_t node_at(const wiring *self, const tslt_onnx_place *node) {
    return self->graph->scopes[self->scope].first_node + (uint32_t)node->index;
}

static tslt_status import_domains(wiring *self, const void *importer, uint32_t field,
                                  tslt_error *error) {
    self->domains = (tslt_map){0};
    self->imports_default = false;
    for (size_t i = 0; i < tslt_pb_count(importer, field); i++) {
        tslt_string domain =
            tslt_onnx_operator_set_id_domain((const void *)tslt_pb_get(importer, field, i).message);
        size_t *index = tslt_map_at(&self->domains, self->arena, domain);
        TSLT_NEED(index, error);
        *index = i;
        self->imports_default |= tslt_onnx_is_default_domain(domain);
    }
    return TSLT_OK;
}

static tslt_status verify_domain(wiring *self, const tslt_onnx_place *node, tslt_error *error) {
    tslt_string domain = tslt_graph_text(node->message, F(NODE_DOMAIN));
    if (!self->checks_domains || (self->imports_default && tslt_onnx_is_default_domain(domain)))
        return TSLT_OK;
    size_t *index = tslt_map_at(&self->domains, self->arena, domain);
    TSLT_NEED(index, error);
    if (*index == TSLT_ABSENT)
        /* ONNX Runtime supplies the import of a domain that it has. */
        tslt_onnx_add_finding(
            self->verifier,
            tslt_domain_of(domain) == TSLT_DOMAIN_OTHER ? TSLT_BREAKS_BOTH : TSLT_BREAKS_STANDARD,
            node, "missing_opset", "no opset_import has the domain %s", tslt_quote(domain).text);
    *index = 0;
    return TSLT_OK;
}

static tslt_status verify_attribute_names(wiring *self, const tslt_onnx_place *node,
                                          tslt_error *error) {
    size_t count;
    void *const *attributes = tslt_pb_children(node->message, F(NODE_ATTRIBUTE), &count);
    uint32_t number = node_at(self, node);
    /* A few names that differ in their length or their first letter need no table. */
    uint64_t seen = 0;
    for (size_t i = 0; i < count; i++) {
        tslt_string name = tslt_graph_text(attributes[i], F(ATTRIBUTE_NAME));
        seen |= (uint64_t)1 << (name.size ? (name.size * 7 + (uint8_t)*name.data) % 64 : 0);
    }
    for (size_t i = 0; (size_t)__builtin_popcountll(seen) < count && i < count; i++) {
        tslt_string name = tslt_graph_text(attributes[i], F(ATTRIBUTE_NAME));
        size_t *last = tslt_map_at(&self->attributes, self->arena, name);
        TSLT_NEED(last, error);
        if (*last == number)
            tslt_onnx_report(self->verifier, node, "duplicate_name",
                             "the attribute %s is given twice", tslt_quote(name).text);
        *last = number;
    }
    return TSLT_OK;
}

static tslt_status enter_node(void *user, tslt_onnx_place *place, tslt_error *error) {
    wiring *self = user;
    uint32_t index = node_at(self, place);
    const tslt_graph_node *node = &self->graph->nodes[index];
    tslt_string name = tslt_graph_text(node->message, F(NODE_NAME));
    self->verifier->name_hashes[index] = name.size ? tslt_graph_hash(name) | 1 : 0;
    bool has_op = tslt_graph_text(node->message, F(NODE_OP_TYPE)).size;
    if (!has_op)
        tslt_onnx_report(self->verifier, place, "bad_node", "the node has no op_type");
    if (!node->input_count && !node->output_count)
        tslt_onnx_report(self->verifier, place, "bad_node", "the node has no input and no output");
    self->verifier->is_malformed[index] = !has_op || (!node->input_count && !node->output_count);
    for (size_t i = 0; !self->graph->is_sound && i < node->input_count; i++)
        TSLT_TRY(verify_use(self, place, index, node->inputs[i],
                            tslt_onnx_node_input(node->message, i), error));
    TSLT_TRY(verify_domain(self, place, error));
    return verify_attribute_names(self, place, error);
}

static tslt_status leave_node(void *user, tslt_onnx_place *place, tslt_error *error) {
    (void)error;
    const wiring *self = user;
    const tslt_graph_node *node = &self->graph->nodes[node_at(self, place)];
    for (size_t i = 0; !self->graph->is_sound && i < node->output_count; i++)
        verify_definition(self, place, tslt_graph_output(node, i));
    return TSLT_OK;
}

static tslt_status enter_attribute(void *user, tslt_onnx_place *place, tslt_error *error) {
    (void)error;
    const wiring *self = user;
    const tslt_onnx_verifier *verifier = self->verifier;
    tslt_string name = tslt_graph_text(place->message, F(ATTRIBUTE_NAME));
    int32_t type = tslt_onnx_attribute_type(place->message);
    uint32_t values = tslt_pb_present(place->message) & TSLT_ONNX_ATTRIBUTE_VALUES;
    if (!name.size)
        tslt_onnx_report(verifier, place, "bad_attribute", "the attribute has no name");
    /* Attributes have had a type since IR version 2. */
    else if (!type && verifier->ir > 1)
        tslt_onnx_report(verifier, place, "bad_attribute", "the attribute %s has no type",
                         tslt_quote(name).text);
    else if (type && values & ~TSLT_BIT(tslt_onnx_attribute_field(type)))
        tslt_onnx_report(verifier, place, "bad_attribute",
                         "the attribute %s is of type %s, and holds a value of another",
                         tslt_quote(name).text, tslt_onnx_attribute_type_name(type));
    else
        return TSLT_OK;
    if (place->parent->part == TSLT_ONNX_PART_NODE)
        verifier->is_malformed[node_at(self, place->parent)] = true;
    return TSLT_OK;
}

/* ---- Graphs and functions ---- */

static void verify_type(const wiring *self, const tslt_onnx_place *declared) {
    const tslt_onnx_type *type = tslt_onnx_value_info_type(declared->message);
    uint32_t kind = tslt_pb_which(TSLT_PB(type), F(TYPE_TENSOR_TYPE));
    const char *lacking = kind ? NULL : "type";
    /* The runtime infers the type of an output. */
    bool is_tolerated = !kind && declared->field == F(GRAPH_OUTPUT);
    /* A sparse tensor's type has the field numbers of a dense one's. */
    if (kind == F(TYPE_TENSOR_TYPE) || kind == F(TYPE_SPARSE_TENSOR_TYPE)) {
        const tslt_pb_message *tensor = tslt_pb_get(TSLT_PB(type), kind, 0).message;
        tslt_dtype dtype = tslt_onnx_dtype_of(tslt_pb_get(tensor, F(TYPE_TENSOR_ELEM_TYPE), 0).i32);
        tslt_onnx_verify_ir(self->verifier, declared, tslt_dtype_name(dtype),
                            tslt_onnx_element_of(dtype)->ir);
        is_tolerated = dtype != TSLT_DTYPE_UNKNOWN;
        if (dtype == TSLT_DTYPE_UNKNOWN)
            lacking = "valid element type";
        else if (!tslt_pb_has(tensor, F(TYPE_TENSOR_SHAPE)))
            lacking = "shape; ONNX Runtime tolerates that";
    }
    if (lacking)
        tslt_onnx_add_finding(
            self->verifier, is_tolerated ? TSLT_BREAKS_STANDARD : TSLT_BREAKS_BOTH, declared,
            "missing_type", "%s has no %s",
            tslt_quote(tslt_onnx_value_info_name(declared->message)).text, lacking);
}

/* A graph's inputs or its outputs. */
static tslt_status verify_declared(wiring *self, tslt_onnx_place *graph, uint32_t field,
                                   tslt_error *error) {
    const tslt_graph_scope *scope = &self->graph->scopes[self->scope];
    for (size_t i = 0; i < tslt_pb_count(graph->message, field); i++) {
        tslt_onnx_place place = {.message = tslt_pb_get(graph->message, field, i).message,
                                 .part = TSLT_ONNX_PART_COUNT,
                                 .field = field,
                                 .index = i,
                                 .parent = graph};
        tslt_string name = tslt_onnx_value_info_name(place.message);
        if (tslt_onnx_is_main_graph(graph))
            verify_type(self, &place);
        if (!name.size)
            tslt_onnx_report(self->verifier, &place, "missing_name", "the value has no name");
        else if (field == F(GRAPH_INPUT))
            verify_definition(self, &place, scope->inputs[i]);
        else
            TSLT_TRY(verify_use(self, &place, NONE, scope->outputs[i], name, error));
    }
    return TSLT_OK;
}

static tslt_status enter_tensor(void *user, tslt_onnx_place *place, tslt_error *error) {
    (void)error;
    wiring *self = user;
    uint32_t index = self->graph->tensors[self->next_tensor++].value;
    if (!tslt_onnx_is_initializer(place))
        return TSLT_OK;
    const tslt_graph_value *value = index == NONE ? NULL : &self->graph->values[index];
    if (!value)
        tslt_onnx_report(self->verifier, place, "missing_name", "the initializer has no name");
    else if (value->is_duplicate && !value->is_input)
        verify_definition(self, place, index);
    else if (!value->is_input && self->verifier->ir < TSLT_ONNX_FREE_INITIALIZER_IR)
        tslt_onnx_report_tolerated(self->verifier, place, "initializer_not_input",
                                   "up to IR version 3 the initializer %s must also be an input",
                                   tslt_quote(value->name).text);
    return TSLT_OK;
}

static tslt_status enter_graph(void *user, tslt_onnx_place *graph, tslt_error *error) {
    wiring *self = user;
    if (!tslt_onnx_graph_name(graph->message).size)
        tslt_onnx_add_finding(
            self->verifier,
            tslt_onnx_is_main_graph(graph) ? TSLT_BREAKS_STANDARD : TSLT_BREAKS_BOTH, graph,
            "missing_name", "the graph has no name%s",
            tslt_onnx_is_main_graph(graph) ? "; ONNX Runtime tolerates that" : "");
    open_scope(self);
    return verify_declared(self, graph, F(GRAPH_INPUT), error);
}

static tslt_status leave_graph(void *user, tslt_onnx_place *graph, tslt_error *error) {
    TSLT_TRY(verify_declared(user, graph, F(GRAPH_OUTPUT), error));
    return close_scope(user, error);
}

static tslt_status enter_function(void *user, tslt_onnx_place *function, tslt_error *error) {
    wiring *self = user;
    if (!tslt_onnx_function_name(function->message).size)
        tslt_onnx_report(self->verifier, function, "missing_name", "the function has no name");
    self->checks_domains = true;
    const tslt_graph_scope *scope = open_scope(self);
    for (size_t i = 0; i < scope->input_count; i++)
        verify_definition(self, function, scope->inputs[i]);
    return import_domains(self, function->message, F(FUNCTION_OPSET_IMPORT), error);
}

static tslt_status leave_function(void *user, tslt_onnx_place *function, tslt_error *error) {
    wiring *self = user;
    const tslt_graph_scope *scope = &self->graph->scopes[self->scope];
    for (size_t i = 0; i < scope->output_count; i++)
        TSLT_TRY(verify_use(self, function, NONE, scope->outputs[i],
                            tslt_onnx_function_output(function->message, i), error));
    return close_scope(self, error);
}

tslt_status tslt_onnx_verify_wiring(const tslt_onnx_verifier *verifier, tslt_error *error) {
    static const tslt_onnx_visitor visitor = {
        .enter = {[TSLT_ONNX_PART_TENSOR] = enter_tensor,
                  [TSLT_ONNX_PART_SPARSE] = enter_tensor,
                  [TSLT_ONNX_PART_FUNCTION] = enter_function,
                  [TSLT_ONNX_PART_GRAPH] = enter_graph,
                  [TSLT_ONNX_PART_NODE] = enter_node,
                  [TSLT_ONNX_PART_ATTRIBUTE] = enter_attribute},
        .leave = {[TSLT_ONNX_PART_FUNCTION] = leave_function,
                  [TSLT_ONNX_PART_GRAPH] = leave_graph,
                  [TSLT_ONNX_PART_NODE] = leave_node}};
    tslt_onnx_place root = tslt_onnx_root_of(verifier->file);
    wiring self = {.verifier = verifier,
                   .graph = verifier->graph,
                   .arena = verifier->arena,
                   .checks_domains = tslt_onnx_model_count_opset_import(root.message)};
    TSLT_TRY(import_domains(&self, root.message, F(MODEL_OPSET_IMPORT), error));
    return tslt_onnx_walk(&root, &visitor, &self, error);
}
