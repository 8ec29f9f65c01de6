/* Writes the nodes that the outputs need, each in the innermost open body whose guard it has. */
#include "translate/ir/ir.h"

#include "graph/elements.h"
#include "wire/protobuf/message.h"

#include <stdlib.h>

#define IR_VERSION 9
/* A node that several merges need is written in the If of each. */
#define MAX_COPIES 16

typedef struct placement {
    const tslt_ir_node *node;
    tslt_onnx_node *message;
} placement;

typedef struct scope {
    struct scope *outer;
    const tslt_ir_body *body;
    size_t id;
    size_t depth;
    TSLT_LIST(placement) nodes;
} scope;

typedef struct writer {
    tslt_ir *ir;
    tslt_onnx_graph *main;
    const tslt_map *user_names;
    tslt_map claimed;
    size_t made_names;
    size_t scope_count;
    size_t nodes_left;
} writer;

#define CHECKED(w, call, ...) tslt_ir_check((w)->ir, call(__VA_ARGS__, (w)->ir->error))

static void *new_message(writer *w, const tslt_pb_type *type) {
    tslt_pb_message *message = tslt_pb_create(w->ir->arena, type);
    TSLT_IR_NEED(w->ir, message);
    return message;
}

static tslt_string fresh_name(writer *w, tslt_string stem) {
    for (;;) {
        tslt_string name = tslt_arena_printf(w->ir->arena, "%.*s__%zu", (int)stem.size,
                                             stem.size ? stem.data : "", w->made_names++);
        TSLT_IR_NEED(w->ir, name.data);
        if (tslt_map_get(w->user_names, name) == TSLT_ABSENT)
            return name;
    }
}

static bool claim(writer *w, tslt_string name) {
    size_t *slot = tslt_map_at(&w->claimed, w->ir->arena, name);
    TSLT_IR_NEED(w->ir, slot);
    bool is_free = *slot == TSLT_ABSENT;
    *slot = 0;
    return is_free;
}

static void write_initializer(writer *w, const tslt_val *value) {
    tslt_onnx_tensor *tensor;
    CHECKED(w, tslt_onnx_graph_add_initializer, w->main, &tensor);
    CHECKED(w, tslt_onnx_tensor_set_name, tensor, value->written_name);
    CHECKED(w, tslt_onnx_tensor_set_data_type, tensor, tslt_onnx_element_of(value->dtype)->code);
    CHECKED(w, tslt_onnx_tensor_append_dims, tensor, value->shape, value->rank);
    CHECKED(w, tslt_pb_set_blob, TSLT_PB_MUTABLE(tensor), TSLT_ONNX_TENSOR_RAW_DATA_FIELD, 0,
            value->tensor->bytes);
}

/* The first mention of a constant also writes it. */
static tslt_string name_of(writer *w, tslt_val *value) {
    if (!value)
        return TSLT_LITERAL("");
    if (value->written_name.data)
        return value->written_name;
    if (value->name.size)
        value->written_name = claim(w, value->name) ? value->name : fresh_name(w, value->name);
    else if (value->producer)
        value->written_name = fresh_name(w, value->producer->origin);
    else
        value->written_name = fresh_name(w, tslt_string_of(value->tensor ? "constant" : "state"));
    if (value->tensor)
        write_initializer(w, value);
    return value->written_name;
}

static void describe(writer *w, tslt_onnx_value_info *info, tslt_val *value) {
    tslt_onnx_type *type;
    CHECKED(w, tslt_onnx_value_info_set_name, info, name_of(w, value));
    CHECKED(w, tslt_onnx_value_info_mutable_type, info, &type);
    CHECKED(w, tslt_type_declare, w->ir->lengths, value->type, type);
}

static scope *home_of(writer *w, scope *innermost, const tslt_ir_node *node) {
    scope *home = NULL;
    size_t open = 0;
    scope *s = innermost;
    for (; s->outer; s = s->outer)
        if (tslt_guards_have(node->guards, s->body->guard)) {
            home = home ? home : s;
            open++;
        }
    TSLT_REQUIRE(w->ir, open == node->guards.count,
                 "%s is used outside its branch or loop, or inside a second one on its condition",
                 tslt_quote(node->origin).text);
    return home ? home : s;
}

static void place_producers(writer *w, scope *s, tslt_vals values) {
    for (size_t i = 0; i < values.count; i++) {
        tslt_ir_node *node = values.at[i] ? values.at[i]->producer : NULL;
        scope *home = node ? home_of(w, s, node) : NULL;
        if (!node || node->written_in == home->id)
            continue;
        TSLT_REQUIRE(w->ir, w->nodes_left--, "its branches share too many nodes");
        node->written_in = home->id;
        TSLT_IR_NEED(w->ir, TSLT_PUSH(w->ir->arena, home->nodes, (placement){node}));
    }
}

static void write_graph(writer *w, scope *outer, const tslt_ir_body *body, tslt_onnx_graph *graph);

static tslt_onnx_node *write_node(writer *w, scope *s, const tslt_ir_node *node) {
    tslt_onnx_node *message =
        (tslt_onnx_node *)tslt_pb_overlay(w->ir->arena, TSLT_PB(node->message));
    TSLT_IR_NEED(w->ir, message);
    place_producers(w, s, node->inputs);
    for (size_t i = 0; i < node->body_count; i++) {
        const tslt_ir_body *body = &node->bodies[i];
        tslt_onnx_graph *graph;
        CHECKED(w, tslt_onnx_attribute_mutable_g,
                tslt_ir_attribute(w->ir, message, body->attribute, TSLT_ONNX_ATTRIBUTE_GRAPH),
                &graph);
        CHECKED(w, tslt_onnx_graph_set_name, graph, tslt_string_of(body->attribute));
        write_graph(w, s, body, graph);
    }
    return message;
}

static void connect(writer *w, tslt_onnx_graph *graph, placement placed) {
    const tslt_ir_node *node = placed.node;
    for (size_t i = 0; i < node->inputs.count; i++)
        CHECKED(w, tslt_onnx_node_set_input, placed.message, i, name_of(w, node->inputs.at[i]));
    for (size_t i = 0; i < node->outputs.count; i++)
        CHECKED(w, tslt_onnx_node_set_output, placed.message, i, name_of(w, node->outputs.at[i]));
    CHECKED(w, tslt_onnx_node_set_name, placed.message, name_of(w, node->outputs.at[0]));
    CHECKED(w, tslt_pb_share, TSLT_PB_MUTABLE(graph), TSLT_ONNX_GRAPH_NODE_FIELD, TSLT_PB_END,
            TSLT_PB(placed.message));
}

static int by_creation(const void *a, const void *b) {
    size_t first = ((const placement *)a)->node->index;
    size_t second = ((const placement *)b)->node->index;
    return (first > second) - (first < second);
}

static void write_graph(writer *w, scope *outer, const tslt_ir_body *body, tslt_onnx_graph *graph) {
    scope s = {outer, body, ++w->scope_count, outer ? outer->depth + 1 : 0};
    TSLT_REQUIRE(w->ir, s.depth <= TSLT_MAX_GUARDS, "its branches and loops nest too deeply");
    tslt_onnx_value_info *info;
    for (size_t i = 0; i < body->inputs.count; i++) {
        CHECKED(w, tslt_onnx_graph_add_input, graph, &info);
        describe(w, info, body->inputs.at[i]);
    }
    for (size_t i = 0; i < body->outputs.count; i++) {
        CHECKED(w, tslt_onnx_graph_add_output, graph, &info);
        describe(w, info, body->outputs.at[i]);
    }
    place_producers(w, &s, body->outputs);
    for (size_t i = 0; i < s.nodes.count; i++) {
        tslt_onnx_node *message = write_node(w, &s, s.nodes.items[i].node);
        s.nodes.items[i].message = message;
    }
    if (s.nodes.count)
        qsort(s.nodes.items, s.nodes.count, sizeof *s.nodes.items, by_creation);
    for (size_t i = 0; i < s.nodes.count; i++)
        connect(w, graph, s.nodes.items[i]);
}

tslt_onnx_model *tslt_ir_model(tslt_ir *ir, tslt_string name, tslt_vals inputs, tslt_vals outputs,
                               const tslt_map *user_names) {
    writer w = {.ir = ir, .user_names = user_names, .nodes_left = MAX_COPIES * ir->node_count};
    tslt_onnx_model *model = new_message(&w, tslt_onnx_model_descriptor());
    tslt_onnx_operator_set_id *opset;
    CHECKED(&w, tslt_onnx_model_set_ir_version, model, IR_VERSION);
    CHECKED(&w, tslt_onnx_model_set_producer_name, model, TSLT_LITERAL("tenslate"));
    CHECKED(&w, tslt_onnx_model_set_producer_version, model, TSLT_LITERAL(TSLT_VERSION));
    CHECKED(&w, tslt_onnx_model_add_opset_import, model, &opset);
    CHECKED(&w, tslt_onnx_operator_set_id_set_version, opset, TSLT_IR_OPSET);
    CHECKED(&w, tslt_onnx_model_mutable_graph, model, &w.main);
    CHECKED(&w, tslt_onnx_graph_set_name, w.main,
            name.size && tslt_utf8_valid(name) ? name : TSLT_LITERAL("main"));
    write_graph(&w, NULL, &(tslt_ir_body){.inputs = inputs, .outputs = outputs}, w.main);
    return model;
}
