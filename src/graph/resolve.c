/* Building a resolved graph. One walk counts the parts. In a second, each scope defines all its
 * values as it is entered, and its nodes then look up their inputs. */
#include "graph/names.h"

#define F(name) TSLT_ONNX_##name##_FIELD
#define NONE TSLT_GRAPH_NONE
/* How far to fetch ahead, since a large graph and its table of names do not fit the cache. */
#define LOOK_AHEAD 8

/* ---- Counting ---- */

typedef struct census {
    size_t scopes, nodes, values, links, tensors;
    bool keeps_nodes;
} census;

static bool is_function(const tslt_onnx_place *body) {
    return body->part == TSLT_ONNX_PART_FUNCTION;
}

static uint32_t input_field(const tslt_onnx_place *body) {
    return is_function(body) ? F(FUNCTION_INPUT) : F(GRAPH_INPUT);
}

static uint32_t output_field(const tslt_onnx_place *body) {
    return is_function(body) ? F(FUNCTION_OUTPUT) : F(GRAPH_OUTPUT);
}

TSLT_INLINE size_t list_size(const void *message, uint32_t field) {
    const tslt_pb_slot *list = tslt_pb_slot_of(message, field);
    return list ? list->size : 0;
}

static bool is_constant(const void *node) {
    return tslt_string_equal(tslt_graph_text(node, F(NODE_OP_TYPE)), TSLT_LITERAL("Constant"));
}

static tslt_status count_part(void *user, tslt_onnx_place *place, tslt_error *error) {
    (void)error;
    census *counts = user;
    if (place->part == TSLT_ONNX_PART_NODE) {
        size_t outputs = list_size(place->message, F(NODE_OUTPUT));
        counts->nodes++;
        if (counts->keeps_nodes || is_constant(place->message))
            counts->values += outputs;
        if (counts->keeps_nodes)
            counts->links += outputs + list_size(place->message, F(NODE_INPUT));
    } else if (place->part == TSLT_ONNX_PART_GRAPH || is_function(place)) {
        size_t inputs = list_size(place->message, input_field(place));
        counts->scopes++;
        counts->values += inputs;
        counts->links += inputs + list_size(place->message, output_field(place));
    } else {
        counts->tensors++;
        counts->values += tslt_onnx_is_initializer(place);
    }
    return TSLT_OK;
}

/* ---- Defining ---- */

typedef struct resolver {
    tslt_arena *arena;
    tslt_resolved_graph *graph;
    uint32_t *next_link;
    uint32_t scope;     /* the one that the walk is in */
    uint32_t last_body; /* the one that it left last */
    size_t use_count, most_values;
    bool keeps_nodes; /* and uses, and the values that are neither inputs nor tensors */
} resolver;

/* What a name means to a node: the nearest value that is made by then, or else the nearest. */
static uint32_t look_up(const tslt_resolved_graph *graph, uint32_t scope, uint32_t node,
                        tslt_string name, bool *is_ready) {
    uint32_t hash = tslt_graph_hash(name), too_late = NONE;
    while (scope != NONE) {
        const tslt_graph_scope *in = &graph->scopes[scope];
        uint32_t value = tslt_graph_slot_of(graph, in, name, hash)->value;
        *is_ready = value != NONE &&
                    (graph->values[value].producer == NONE || graph->values[value].producer < node);
        if (*is_ready)
            return value;
        too_late = too_late == NONE ? value : too_late;
        node = in->holder;
        scope = in->outer;
    }
    *is_ready = false;
    return too_late;
}

static uint32_t add_value(resolver *self, tslt_string name, uint32_t producer) {
    tslt_resolved_graph *graph = self->graph;
    graph->values[graph->value_count] = (tslt_graph_value){
        .name = name, .scope = self->scope, .producer = producer, .tensor = NONE};
    return graph->value_count++;
}

/* Enters a value in its scope's table. A name that is taken keeps its meaning. */
static tslt_graph_slot *enter_name(resolver *self, uint32_t index, uint32_t hash) {
    tslt_resolved_graph *graph = self->graph;
    tslt_graph_value *value = &graph->values[index];
    const tslt_graph_scope *scope = &graph->scopes[self->scope];
    tslt_graph_slot *slot = tslt_graph_slot_of(graph, scope, value->name, hash);
    if (slot->value == NONE)
        *slot = (tslt_graph_slot){.hash = hash, .value = index};
    else
        value->is_duplicate = true;
    /* Inputs and initializers may hide a value of an outer graph, and outputs of nodes may not. */
    if (!value->is_duplicate && value->producer != NONE && scope->outer != NONE)
        look_up(graph, scope->outer, scope->holder, value->name, &value->is_duplicate);
    graph->is_sound &= !value->is_duplicate;
    return slot;
}

/* A function lists names, and a graph declarations. */
static tslt_string listed_name(const tslt_onnx_place *body, uint32_t field, size_t index) {
    tslt_pb_value listed = tslt_pb_get(body->message, field, index);
    return is_function(body) ? listed.string : tslt_graph_text(listed.message, F(VALUE_INFO_NAME));
}

static uint32_t *take_links(resolver *self, size_t count) {
    self->next_link += count;
    return self->next_link - count;
}

static void define_inputs(resolver *self, tslt_graph_scope *scope) {
    uint32_t field = input_field(scope->place);
    scope->input_count = (uint32_t)list_size(scope->place->message, field);
    uint32_t *inputs = take_links(self, scope->input_count);
    scope->inputs = inputs;
    for (size_t i = 0; i < scope->input_count; i++) {
        tslt_string name = listed_name(scope->place, field, i);
        inputs[i] = name.size ? add_value(self, name, NONE) : NONE;
        if (name.size) {
            self->graph->values[inputs[i]].is_input = true;
            enter_name(self, inputs[i], tslt_graph_hash(name));
        }
    }
}

static void define_initializer(resolver *self, tslt_string name, uint32_t tensor) {
    tslt_resolved_graph *graph = self->graph;
    graph->tensors[tensor].value = NONE;
    if (!name.size)
        return;
    uint32_t hash = tslt_graph_hash(name);
    uint32_t value = tslt_graph_slot_of(graph, &graph->scopes[self->scope], name, hash)->value;
    if (value == NONE || graph->values[value].tensor != NONE) {
        value = add_value(self, name, NONE);
        /* Of two initializers with one name, ONNX Runtime takes the later. */
        enter_name(self, value, hash)->value = value;
    }
    graph->values[value].tensor = tensor;
    graph->tensors[tensor].value = value;
}

/* The walk meets these tensors next, so their numbers are known. */
static void define_initializers(resolver *self, const tslt_onnx_graph *body) {
    uint32_t tensor = self->graph->tensor_count;
    for (size_t i = 0, count = tslt_onnx_graph_count_initializer(body); i < count; i++)
        define_initializer(self, tslt_onnx_tensor_name(tslt_onnx_graph_initializer(body, i)),
                           tensor++);
    for (size_t i = 0, count = tslt_onnx_graph_count_sparse_initializer(body); i < count; i++)
        define_initializer(self,
                           tslt_onnx_tensor_name(tslt_onnx_sparse_tensor_values(
                               tslt_onnx_graph_sparse_initializer(body, i))),
                           tensor++);
}

/* Until its name is entered, the value's `first_use` has the hash. */
static uint32_t add_output(resolver *self, tslt_string name, uint32_t node) {
    if (!name.size)
        return NONE;
    uint32_t value = add_value(self, name, node);
    self->graph->values[value].first_use = tslt_graph_hash(name);
    return value;
}

static void define_node(resolver *self, const tslt_onnx_node *message) {
    tslt_resolved_graph *graph = self->graph;
    size_t input_count = list_size(message, F(NODE_INPUT)), output_count;
    const tslt_pb_slot *names = tslt_pb_texts(TSLT_PB(message), F(NODE_OUTPUT), &output_count);
    uint32_t *links = take_links(self, input_count + output_count), index = graph->node_count++;
    graph->nodes[index] = (tslt_graph_node){.message = message,
                                            .inputs = links,
                                            .input_count = (uint32_t)input_count,
                                            .output_count = (uint32_t)output_count,
                                            .scope = self->scope,
                                            .first_body = NONE};
    for (size_t i = 0; i < output_count; i++) {
        tslt_string name = tslt_pb_slot_text(names[i]);
        links[input_count + i] = add_output(self, name, index);
    }
}

static void define_nodes(resolver *self, const tslt_graph_scope *scope, void *const *nodes,
                         size_t count) {
    tslt_resolved_graph *graph = self->graph;
    uint32_t first = graph->value_count;
    for (size_t i = 0; i < count; i++) {
        if (i + LOOK_AHEAD < count)
            tslt_onnx_prefetch_node(nodes[i + LOOK_AHEAD]);
        if (self->keeps_nodes) {
            define_node(self, nodes[i]);
            continue;
        }
        if (is_constant(nodes[i]))
            add_output(self, tslt_graph_text(nodes[i], F(NODE_OUTPUT)), graph->node_count);
        graph->node_count++;
    }
    for (uint32_t i = first; i < graph->value_count; i++) {
        if (i + LOOK_AHEAD < graph->value_count)
            __builtin_prefetch(
                tslt_graph_first_slot(scope, graph->values[i + LOOK_AHEAD].first_use));
        enter_name(self, i, graph->values[i].first_use);
    }
}

static tslt_status define_values(resolver *self, tslt_graph_scope *scope, tslt_error *error) {
    const tslt_onnx_place *place = scope->place;
    size_t count;
    void *const *nodes = tslt_pb_children(
        place->message, is_function(place) ? F(FUNCTION_NODE) : F(GRAPH_NODE), &count);
    size_t names = list_size(place->message, input_field(place));
    if (!is_function(place))
        names += list_size(place->message, F(GRAPH_INITIALIZER)) +
                 list_size(place->message, F(GRAPH_SPARSE_INITIALIZER));
    /* The main graph has most of the values, so its own need not be counted. */
    bool is_main = scope == self->graph->scopes;
    for (size_t i = 0; !is_main && i < count; i++)
        names += list_size(nodes[i], F(NODE_OUTPUT));
    names = is_main ? self->most_values : names;
    scope->slot_count = (uint32_t)(names * 2 + 1);
    scope->slots = tslt_arena_allocate(self->arena, scope->slot_count * sizeof *scope->slots);
    TSLT_NEED(scope->slots, error);
    memset(scope->slots, 0xFF, scope->slot_count * sizeof *scope->slots);
    define_inputs(self, scope);
    if (!is_function(place))
        define_initializers(self, place->message);
    define_nodes(self, scope, nodes, count);
    scope->node_count = (uint32_t)count;
    scope->value_count = self->graph->value_count - scope->first_value;
    return TSLT_OK;
}

/* ---- The second walk ---- */

static uint32_t node_at(const resolver *self, const tslt_onnx_place *node) {
    return self->graph->scopes[self->scope].first_node + (uint32_t)node->index;
}

static tslt_status index_function(resolver *self, const tslt_onnx_function *function,
                                  tslt_error *error) {
    uint64_t key = tslt_graph_function_key(tslt_graph_name_of_function(function));
    tslt_string kept = {tslt_arena_copy(self->arena, &key, sizeof key), sizeof key};
    size_t *scope = kept.data ? tslt_map_at(&self->graph->functions, self->arena, kept) : NULL;
    TSLT_NEED(scope, error);
    if (*scope == TSLT_ABSENT)
        *scope = self->scope;
    return TSLT_OK;
}

static void attach_to_outer(resolver *self, tslt_graph_scope *scope, uint32_t index) {
    tslt_resolved_graph *graph = self->graph;
    const tslt_onnx_place *around = scope->place->parent;
    /* The training algorithm comes later, and sees the main graph's values. */
    if (around->part == TSLT_ONNX_PART_TRAINING &&
        scope->place->field == F(TRAINING_INFO_ALGORITHM) &&
        tslt_onnx_model_has_graph(graph->model))
        scope->outer = TSLT_GRAPH_MAIN;
    if (around->part != TSLT_ONNX_PART_ATTRIBUTE)
        return;
    scope->outer = self->scope;
    scope->function = graph->scopes[self->scope].function;
    if (around->parent->part != TSLT_ONNX_PART_NODE)
        return;
    scope->holder = node_at(self, around->parent);
    if (!self->keeps_nodes)
        return;
    if (graph->nodes[scope->holder].first_body == NONE)
        graph->nodes[scope->holder].first_body = index;
    else
        graph->scopes[self->last_body].next_body = index;
}

static tslt_status enter_scope(void *user, tslt_onnx_place *place, tslt_error *error) {
    resolver *self = user;
    tslt_resolved_graph *graph = self->graph;
    uint32_t index = graph->scope_count++;
    tslt_graph_scope *scope = &graph->scopes[index];
    *scope = (tslt_graph_scope){.place = tslt_onnx_place_keep(self->arena, place),
                                .first_node = graph->node_count,
                                .first_value = graph->value_count,
                                .outer = NONE,
                                .holder = NONE,
                                .next_body = NONE,
                                .function = is_function(place) ? index : NONE};
    TSLT_NEED(scope->place, error);
    attach_to_outer(self, scope, index);
    self->scope = index;
    if (is_function(place))
        TSLT_TRY(index_function(self, place->message, error));
    return define_values(self, scope, error);
}

static uint32_t use_name(resolver *self, uint32_t node, tslt_string name) {
    const tslt_resolved_graph *graph = self->graph;
    /* Most nodes take the result of the one before. */
    bool follows = node != NONE && node > graph->scopes[self->scope].first_node;
    uint32_t value = follows ? tslt_graph_output(&graph->nodes[node - 1], 0) : NONE;
    bool is_ready = value != NONE && !graph->values[value].is_duplicate &&
                    tslt_string_equal(graph->values[value].name, name);
    if (!is_ready)
        value = look_up(graph, self->scope, node, name, &is_ready);
    self->graph->is_sound &= is_ready;
    if (value != NONE) {
        self->graph->values[value].use_count++;
        self->use_count++;
    }
    return value;
}

static tslt_status leave_scope(void *user, tslt_onnx_place *place, tslt_error *error) {
    (void)error;
    resolver *self = user;
    tslt_graph_scope *scope = &self->graph->scopes[self->scope];
    scope->output_count = (uint32_t)list_size(place->message, output_field(place));
    uint32_t *outputs = take_links(self, scope->output_count);
    scope->outputs = outputs;
    for (size_t i = 0; i < scope->output_count; i++) {
        outputs[i] = use_name(self, NONE, listed_name(place, output_field(place), i));
        if (outputs[i] != NONE)
            self->graph->values[outputs[i]].is_output = true;
    }
    self->last_body = self->scope;
    self->scope = scope->outer;
    return TSLT_OK;
}

static tslt_status enter_node(void *user, tslt_onnx_place *place, tslt_error *error) {
    (void)error;
    resolver *self = user;
    if (!self->keeps_nodes)
        return TSLT_OK;
    uint32_t node = node_at(self, place), *inputs = (uint32_t *)self->graph->nodes[node].inputs;
    size_t count;
    const tslt_pb_slot *names = tslt_pb_texts(place->message, F(NODE_INPUT), &count);
    for (size_t i = 0; i < count; i++) {
        tslt_string name = tslt_pb_slot_text(names[i]);
        inputs[i] = name.size ? use_name(self, node, name) : NONE;
    }
    return TSLT_OK;
}

static tslt_status enter_tensor(void *user, tslt_onnx_place *place, tslt_error *error) {
    (void)error;
    resolver *self = user;
    tslt_resolved_graph *graph = self->graph;
    uint32_t index = graph->tensor_count++;
    tslt_graph_tensor *tensor = &graph->tensors[index];
    tensor->message = place->message;
    tensor->is_sparse = place->part == TSLT_ONNX_PART_SPARSE;
    if (tslt_onnx_is_initializer(place))
        return TSLT_OK;
    tensor->value = NONE;
    tslt_string name = tslt_onnx_place_value_name(place);
    if (name.size) {
        tensor->value =
            self->keeps_nodes
                ? tslt_graph_output(&graph->nodes[node_at(self, place->parent->parent)], 0)
                : tslt_graph_find(graph, self->scope, name);
        graph->values[tensor->value].tensor = index;
    }
    return TSLT_OK;
}

/* ---- The whole ---- */

#define ALLOCATE(arena, array, count)                                                              \
    ((array) = tslt_arena_allocate(arena, (count) * sizeof *(array)))

static tslt_status resolve(tslt_arena *arena, const tslt_onnx_model *model, bool keeps_nodes,
                           tslt_resolved_graph **out, tslt_error *error) {
    static const tslt_onnx_visitor counter = {.enter = {[TSLT_ONNX_PART_TENSOR] = count_part,
                                                        [TSLT_ONNX_PART_SPARSE] = count_part,
                                                        [TSLT_ONNX_PART_FUNCTION] = count_part,
                                                        [TSLT_ONNX_PART_GRAPH] = count_part,
                                                        [TSLT_ONNX_PART_NODE] = count_part}};
    static const tslt_onnx_visitor builder = {
        .enter = {[TSLT_ONNX_PART_TENSOR] = enter_tensor,
                  [TSLT_ONNX_PART_SPARSE] = enter_tensor,
                  [TSLT_ONNX_PART_FUNCTION] = enter_scope,
                  [TSLT_ONNX_PART_GRAPH] = enter_scope,
                  [TSLT_ONNX_PART_NODE] = enter_node},
        .leave = {[TSLT_ONNX_PART_FUNCTION] = leave_scope, [TSLT_ONNX_PART_GRAPH] = leave_scope}};
    tslt_onnx_place root = {.message = model, .part = TSLT_ONNX_PART_MODEL};
    census counts = {.keeps_nodes = keeps_nodes};
    TSLT_TRY(tslt_onnx_walk(&root, &counter, &counts, error));
    if (counts.nodes + counts.links + counts.tensors + counts.scopes >= NONE / 2)
        return tslt_fail_limit(error, "the graph has more than 2^31 nodes, inputs and outputs");
    tslt_resolved_graph *graph = TSLT_NEW(arena, tslt_resolved_graph);
    resolver self = {.arena = arena,
                     .graph = graph,
                     .scope = NONE,
                     .most_values = counts.values,
                     .keeps_nodes = keeps_nodes};
    TSLT_NEED(graph && ALLOCATE(arena, graph->scopes, counts.scopes) &&
                  ALLOCATE(arena, graph->nodes, keeps_nodes ? counts.nodes : 0) &&
                  ALLOCATE(arena, graph->values, counts.values) &&
                  ALLOCATE(arena, graph->tensors, counts.tensors) &&
                  ALLOCATE(arena, self.next_link, counts.links),
              error);
    graph->model = model;
    graph->is_sound = tslt_onnx_model_has_graph(model);
    TSLT_TRY(tslt_onnx_walk(&root, &builder, &self, error));
    TSLT_NEED(ALLOCATE(arena, graph->uses, self.use_count), error);
    if (keeps_nodes)
        tslt_graph_list_uses(graph);
    *out = graph;
    return TSLT_OK;
}

tslt_status tslt_graph_resolve(tslt_arena *arena, const tslt_onnx_model *model,
                               tslt_resolved_graph **out, tslt_error *error) {
    return resolve(arena, model, true, out, error);
}

tslt_status tslt_graph_resolve_stored(tslt_arena *arena, const tslt_onnx_model *model,
                                      tslt_resolved_graph **out, tslt_error *error) {
    return resolve(arena, model, false, out, error);
}
