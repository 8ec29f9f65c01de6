/* Verifying graphs, functions and nodes: each value is defined once, and before it is used. */
#include "formats/onnx/verify.h"
#include "wire/protobuf/layout.h"

#define F(name) TSLT_ONNX_##name##_FIELD

typedef struct definition {
    tslt_string name;
    size_t hidden; /* the definition that the name had before, or TSLT_ABSENT */
    bool is_input; /* and has no initializer yet */
} definition;

/* A use of a value that is not defined, or not yet. */
typedef struct loose_use {
    tslt_string name;
    const tslt_onnx_place *place;
} loose_use;

/* A graph or function that is being visited. */
typedef struct scope {
    struct scope *outer;
    size_t first;   /* its first definition */
    size_t visible; /* the first definition that it can see */
    size_t first_loose;
} scope;

typedef struct wiring {
    const tslt_onnx_verifier *verifier;
    tslt_arena *arena;
    tslt_map names; /* to the latest definition */
    TSLT_LIST(definition) definitions;
    TSLT_LIST(loose_use) loose;
    scope *scope;
    tslt_map domains; /* those that the model or the current function imports */
    bool checks_domains, imports_default;
    tslt_map attributes; /* from a name to the last node that had it */
    size_t node_number;
} wiring;

/* ---- Values ---- */

static bool is_visible(const wiring *self, size_t index) {
    return index != TSLT_ABSENT && index >= self->scope->visible;
}

typedef enum definer {
    INPUT,
    INITIALIZER,
    NODE
} definer;

static tslt_status define(wiring *self, const tslt_onnx_place *place, tslt_string name, definer by,
                          tslt_error *error) {
    size_t *index = tslt_map_at(&self->names, self->arena, name);
    TSLT_NEED(index, error);
    bool is_local = *index != TSLT_ABSENT && *index >= self->scope->first;
    if (is_local && by == INITIALIZER && self->definitions.items[*index].is_input) {
        self->definitions.items[*index].is_input = false;
        return TSLT_OK;
    }
    /* Inputs and initializers may hide a value of an outer graph. */
    if (is_local || (by == NODE && is_visible(self, *index))) {
        tslt_onnx_report(self->verifier, place, "duplicate_name", "%s is defined twice",
                         tslt_quote(name).text);
        return TSLT_OK;
    }
    if (by == INITIALIZER && self->verifier->ir < TSLT_ONNX_FREE_INITIALIZER_IR)
        tslt_onnx_report(self->verifier, place, "initializer_not_input",
                         "up to IR version 3 the initializer %s must also be an input",
                         tslt_quote(name).text);
    TSLT_NEED(TSLT_PUSH(self->arena, self->definitions, (definition){name, *index, by == INPUT}),
              error);
    *index = self->definitions.count - 1;
    return TSLT_OK;
}

static tslt_status use(wiring *self, tslt_onnx_place *place, tslt_string name, tslt_error *error) {
    if (is_visible(self, tslt_map_get(&self->names, name)))
        return TSLT_OK;
    loose_use loose = {name, tslt_onnx_place_keep(self->arena, place)};
    TSLT_NEED(loose.place && TSLT_PUSH(self->arena, self->loose, loose), error);
    return TSLT_OK;
}

/* Once a body's values are all known, reports its loose uses or leaves them to the body around. */
static void settle_loose_uses(wiring *self, bool is_outermost) {
    size_t kept = self->scope->first_loose;
    for (size_t i = kept; i < self->loose.count; i++) {
        loose_use loose = self->loose.items[i];
        if (is_visible(self, tslt_map_get(&self->names, loose.name)))
            tslt_onnx_report(self->verifier, loose.place, "not_topological",
                             "%s is used before the node that makes it: the nodes are not in "
                             "topological order",
                             tslt_quote(loose.name).text);
        else if (is_outermost)
            tslt_onnx_report(self->verifier, loose.place, "undefined_value",
                             "%s is undefined: it is no input, initializer or output of a node",
                             tslt_quote(loose.name).text);
        else
            self->loose.items[kept++] = loose;
    }
    self->loose.count = kept;
}

static tslt_status open_scope(wiring *self, bool sees_outer, tslt_error *error) {
    scope *inner = TSLT_NEW(self->arena, scope);
    TSLT_NEED(inner, error);
    size_t first = self->definitions.count;
    *inner = (scope){self->scope, first, sees_outer && self->scope ? self->scope->visible : first,
                     self->loose.count};
    self->scope = inner;
    return TSLT_OK;
}

static tslt_status close_scope(wiring *self, tslt_error *error) {
    while (self->definitions.count > self->scope->first) {
        const definition *last = &self->definitions.items[--self->definitions.count];
        size_t *index = tslt_map_at(&self->names, self->arena, last->name);
        TSLT_NEED(index, error);
        *index = last->hidden;
    }
    self->scope = self->scope->outer;
    return TSLT_OK;
}

/* ---- Nodes ---- */

/* The first value of a text field. There may be millions of nodes, so this makes no call. */
TSLT_INLINE tslt_string text_in(const void *message, uint32_t field) {
    size_t count;
    const tslt_pb_slot *texts = tslt_pb_texts(message, field, &count);
    return count ? tslt_pb_slot_text(*texts) : TSLT_LITERAL("");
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
    tslt_string domain = text_in(node->message, F(NODE_DOMAIN));
    if (!self->checks_domains || (self->imports_default && tslt_onnx_is_default_domain(domain)))
        return TSLT_OK;
    size_t *index = tslt_map_at(&self->domains, self->arena, domain);
    TSLT_NEED(index, error);
    if (*index == TSLT_ABSENT)
        tslt_onnx_report(self->verifier, node, "missing_opset", "no opset_import has the domain %s",
                         tslt_quote(domain).text);
    *index = 0;
    return TSLT_OK;
}

static tslt_status verify_attribute_names(wiring *self, const tslt_onnx_place *node,
                                          tslt_error *error) {
    size_t count;
    void *const *attributes = tslt_pb_children(node->message, F(NODE_ATTRIBUTE), &count);
    self->node_number++;
    for (size_t i = 0; count > 1 && i < count; i++) {
        tslt_string name = text_in(attributes[i], F(ATTRIBUTE_NAME));
        size_t *last = tslt_map_at(&self->attributes, self->arena, name);
        TSLT_NEED(last, error);
        if (*last == self->node_number)
            tslt_onnx_report(self->verifier, node, "duplicate_name",
                             "the attribute %s is given twice", tslt_quote(name).text);
        *last = self->node_number;
    }
    return TSLT_OK;
}

static tslt_status enter_node(void *user, tslt_onnx_place *node, tslt_error *error) {
    wiring *self = user;
    tslt_map_prefetch(&self->names, text_in(node->message, F(NODE_OUTPUT)));
    size_t count;
    const tslt_pb_slot *inputs = tslt_pb_texts(node->message, F(NODE_INPUT), &count);
    if (!text_in(node->message, F(NODE_OP_TYPE)).size)
        tslt_onnx_report(self->verifier, node, "bad_node", "the node has no op_type");
    if (!count && !tslt_onnx_node_count_output(node->message))
        tslt_onnx_report(self->verifier, node, "bad_node", "the node has no input and no output");
    for (size_t i = 0; i < count; i++) {
        tslt_string name = tslt_pb_slot_text(inputs[i]);
        if (name.size)
            TSLT_TRY(use(self, node, name, error));
    }
    TSLT_TRY(verify_domain(self, node, error));
    return verify_attribute_names(self, node, error);
}

static tslt_status leave_node(void *user, tslt_onnx_place *node, tslt_error *error) {
    size_t count;
    const tslt_pb_slot *outputs = tslt_pb_texts(node->message, F(NODE_OUTPUT), &count);
    for (size_t i = 0; i < count; i++) {
        tslt_string name = tslt_pb_slot_text(outputs[i]);
        if (name.size)
            TSLT_TRY(define(user, node, name, NODE, error));
    }
    return TSLT_OK;
}

static tslt_status enter_attribute(void *user, tslt_onnx_place *place, tslt_error *error) {
    (void)error;
    /* The field for the value, by the attribute's type. */
    static const uint8_t fields[] = {0,
                                     F(ATTRIBUTE_F),
                                     F(ATTRIBUTE_I),
                                     F(ATTRIBUTE_S),
                                     F(ATTRIBUTE_T),
                                     F(ATTRIBUTE_G),
                                     F(ATTRIBUTE_FLOATS),
                                     F(ATTRIBUTE_INTS),
                                     F(ATTRIBUTE_STRINGS),
                                     F(ATTRIBUTE_TENSORS),
                                     F(ATTRIBUTE_GRAPHS),
                                     F(ATTRIBUTE_SPARSE_TENSOR),
                                     F(ATTRIBUTE_SPARSE_TENSORS),
                                     F(ATTRIBUTE_TP),
                                     F(ATTRIBUTE_TYPE_PROTOS)};
    const tslt_onnx_verifier *verifier = ((wiring *)user)->verifier;
    tslt_string name = text_in(place->message, F(ATTRIBUTE_NAME));
    int32_t type = tslt_onnx_attribute_type(place->message);
    uint32_t values = tslt_pb_present(place->message) & TSLT_ONNX_ATTRIBUTE_VALUES;
    if (!name.size)
        tslt_onnx_report(verifier, place, "bad_attribute", "the attribute has no name");
    /* Attributes have had a type since IR version 2. */
    else if (!type && verifier->ir > 1)
        tslt_onnx_report(verifier, place, "bad_attribute", "the attribute %s has no type",
                         tslt_quote(name).text);
    else if (type && values & ~TSLT_BIT(fields[type]))
        tslt_onnx_report(verifier, place, "bad_attribute",
                         "the attribute %s is of type %s, and holds a value of another",
                         tslt_quote(name).text, tslt_onnx_attribute_type_name(type));
    return TSLT_OK;
}

/* ---- Graphs and functions ---- */

static void verify_type(const wiring *self, const tslt_onnx_place *declared) {
    const tslt_onnx_type *type = tslt_onnx_value_info_type(declared->message);
    uint32_t kind = tslt_pb_which(TSLT_PB(type), F(TYPE_TENSOR_TYPE));
    const char *lacking = kind ? NULL : "type";
    /* A sparse tensor's type has the field numbers of a dense one's. */
    if (kind == F(TYPE_TENSOR_TYPE) || kind == F(TYPE_SPARSE_TENSOR_TYPE)) {
        const tslt_pb_message *tensor = tslt_pb_get(TSLT_PB(type), kind, 0).message;
        tslt_dtype dtype = tslt_onnx_dtype_of(tslt_pb_get(tensor, F(TYPE_TENSOR_ELEM_TYPE), 0).i32);
        tslt_onnx_verify_ir(self->verifier, declared, tslt_dtype_name(dtype),
                            tslt_onnx_element_of(dtype)->ir);
        if (dtype == TSLT_DTYPE_UNKNOWN)
            lacking = "valid element type";
        else if (!tslt_pb_has(tensor, F(TYPE_TENSOR_SHAPE)))
            lacking = "shape; ONNX Runtime tolerates that";
    }
    if (lacking)
        tslt_onnx_report(self->verifier, declared, "missing_type", "%s has no %s",
                         tslt_quote(tslt_onnx_value_info_name(declared->message)).text, lacking);
}

/* Defines a graph's inputs, or uses its outputs. */
static tslt_status verify_declared(wiring *self, tslt_onnx_place *graph, uint32_t field,
                                   tslt_error *error) {
    for (size_t i = 0; i < tslt_pb_count(graph->message, field); i++) {
        tslt_onnx_place place = {tslt_pb_get(graph->message, field, i).message,
                                 TSLT_ONNX_PART_COUNT, field, i, graph};
        tslt_string name = tslt_onnx_value_info_name(place.message);
        if (tslt_onnx_is_main_graph(graph))
            verify_type(self, &place);
        if (!name.size)
            tslt_onnx_report(self->verifier, &place, "missing_name", "the value has no name");
        else
            TSLT_TRY(field == F(GRAPH_INPUT) ? define(self, &place, name, INPUT, error)
                                             : use(self, &place, name, error));
    }
    return TSLT_OK;
}

static tslt_status enter_tensor(void *user, tslt_onnx_place *place, tslt_error *error) {
    wiring *self = user;
    if (!tslt_onnx_is_initializer(place))
        return TSLT_OK;
    tslt_string name = tslt_onnx_place_value_name(place);
    if (name.size)
        return define(self, place, name, INITIALIZER, error);
    tslt_onnx_report(self->verifier, place, "missing_name", "the initializer has no name");
    return TSLT_OK;
}

static tslt_status enter_graph(void *user, tslt_onnx_place *graph, tslt_error *error) {
    wiring *self = user;
    bool initializes = graph->parent->part == TSLT_ONNX_PART_TRAINING &&
                       graph->field == F(TRAINING_INFO_INITIALIZATION);
    if (!tslt_onnx_graph_name(graph->message).size)
        tslt_onnx_report(self->verifier, graph, "missing_name",
                         "the graph has no name; ONNX Runtime tolerates that");
    TSLT_TRY(open_scope(self, !initializes, error));
    return verify_declared(self, graph, F(GRAPH_INPUT), error);
}

static tslt_status leave_graph(void *user, tslt_onnx_place *graph, tslt_error *error) {
    TSLT_TRY(verify_declared(user, graph, F(GRAPH_OUTPUT), error));
    settle_loose_uses(user, graph->parent->part != TSLT_ONNX_PART_ATTRIBUTE);
    /* The training algorithm comes later, and sees the main graph's values. */
    return tslt_onnx_is_main_graph(graph) ? TSLT_OK : close_scope(user, error);
}

static tslt_status enter_function(void *user, tslt_onnx_place *function, tslt_error *error) {
    wiring *self = user;
    if (!tslt_onnx_function_name(function->message).size)
        tslt_onnx_report(self->verifier, function, "missing_name", "the function has no name");
    self->checks_domains = true;
    TSLT_TRY(import_domains(self, function->message, F(FUNCTION_OPSET_IMPORT), error));
    TSLT_TRY(open_scope(self, false, error));
    for (size_t i = 0; i < tslt_onnx_function_count_input(function->message); i++)
        TSLT_TRY(
            define(self, function, tslt_onnx_function_input(function->message, i), INPUT, error));
    return TSLT_OK;
}

static tslt_status leave_function(void *user, tslt_onnx_place *function, tslt_error *error) {
    for (size_t i = 0; i < tslt_onnx_function_count_output(function->message); i++)
        TSLT_TRY(use(user, function, tslt_onnx_function_output(function->message, i), error));
    settle_loose_uses(user, true);
    return close_scope(user, error);
}

tslt_status tslt_onnx_verify_graphs(const tslt_onnx_verifier *verifier, tslt_error *error) {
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
    const tslt_onnx_graph *graph = tslt_onnx_model_graph(root.message);
    wiring self = {verifier, verifier->arena,
                   .checks_domains = tslt_onnx_model_count_opset_import(root.message)};
    /* Most nodes have one output, and regrowing costs more than the checks. */
    size_t expected = tslt_onnx_graph_count_node(graph) * 9 / 8 +
                      tslt_onnx_graph_count_input(graph) + verifier->file->tensors.count;
    self.definitions.items = tslt_arena_allocate(self.arena, expected * sizeof(definition));
    self.definitions.capacity = expected;
    TSLT_NEED(self.definitions.items && tslt_map_reserve(&self.names, self.arena, expected), error);
    TSLT_TRY(import_domains(&self, root.message, F(MODEL_OPSET_IMPORT), error));
    return tslt_onnx_walk(&root, &visitor, &self, error);
}
