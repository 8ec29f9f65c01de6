/* Writing the edited nodes and values into the overlay of the model. */
#include "formats/onnx/reader.h"
#include "passes/editor/internal.h"
#include "wire/protobuf/layout.h"

#define F(name) TSLT_ONNX_##name##_FIELD

static void write_scope(tslt_editor *editor, tslt_edit_scope *scope, tslt_pb_message *message);

static void add_child(tslt_editor *editor, void *parent, uint32_t field, const void *child) {
    TSLT_EDIT(editor, tslt_pb_share(parent, field, TSLT_PB_END, child, editor->error));
}

static void add_text(tslt_editor *editor, void *parent, uint32_t field, tslt_string text) {
    TSLT_EDIT(editor, tslt_pb_append(parent, field, &text, 1, editor->error));
}

static tslt_pb_message *mutable_child(tslt_editor *editor, void *parent, uint32_t field,
                                      size_t index) {
    tslt_pb_message *child = NULL;
    TSLT_EDIT(editor, tslt_pb_mutable(parent, field, index, &child, editor->error));
    return child;
}

/* The message itself if it has this name, or else a copy that has. */
static const void *named(tslt_editor *editor, const void *message, uint32_t field,
                         tslt_string name) {
    if (editor->status != TSLT_OK || tslt_string_equal(tslt_pb_get(message, field, 0).string, name))
        return message;
    tslt_pb_message *copy = tslt_pb_overlay(editor->arena, message);
    if (TSLT_EDIT_NEED(editor, copy))
        TSLT_EDIT(editor, tslt_pb_set(copy, field, 0, &name, editor->error));
    return copy;
}

/* ---- Nodes ---- */

static tslt_string name_at(const tslt_edit_node *node, uint32_t field, size_t index) {
    const tslt_edit_value *value =
        field == F(NODE_INPUT) ? tslt_edit_input(node, index) : tslt_edit_result(node, index);
    return value ? value->name : TSLT_LITERAL("");
}

/* A sharding spec names one of the node's inputs or outputs. */
static void rename_shards(tslt_editor *editor, const tslt_edit_node *node, uint32_t field) {
    const tslt_pb_message *old = TSLT_PB(node->message);
    for (size_t i = 0; i < tslt_pb_count(old, F(NODE_DEVICE_CONFIGURATIONS)); i++) {
        void *devices = mutable_child(editor, node->own, F(NODE_DEVICE_CONFIGURATIONS), i);
        uint32_t specs = F(NODE_DEVICE_CONFIGURATION_SHARDING_SPEC);
        for (size_t k = 0; devices && k < tslt_pb_count(devices, specs); k++) {
            void *spec = mutable_child(editor, devices, specs, k);
            size_t at = 0, count = spec ? tslt_pb_count(old, field) : 0;
            while (at < count && !tslt_string_equal(tslt_pb_get(old, field, at).string,
                                                    tslt_onnx_sharding_spec_tensor_name(spec)))
                at++;
            if (at < count)
                TSLT_EDIT(editor, tslt_onnx_sharding_spec_set_tensor_name(
                                      spec, name_at(node, field, at), editor->error));
        }
    }
}

static void write_names(tslt_editor *editor, tslt_edit_node *node, uint32_t field, size_t count) {
    size_t old_count, same = 0;
    const tslt_pb_slot *old = tslt_pb_texts(TSLT_PB(node->message), field, &old_count);
    while (same < tslt_min(count, old_count) &&
           tslt_string_equal(tslt_pb_slot_text(old[same]), name_at(node, field, same)))
        same++;
    if ((same == count && same == old_count) || !tslt_edit_message(editor, node))
        return;
    rename_shards(editor, node, field);
    tslt_pb_clear_field(TSLT_PB_MUTABLE(node->own), field);
    for (size_t i = 0; i < count; i++)
        add_text(editor, node->own, field, name_at(node, field, i));
}

static void write_body(tslt_editor *editor, tslt_edit_node *node, tslt_edit_scope *body) {
    tslt_onnx_node *message = tslt_edit_message(editor, node);
    tslt_string name = tslt_onnx_attribute_name(body->place->parent->message);
    size_t index = 0;
    while (message && index + 1 < tslt_onnx_node_count_attribute(message) &&
           !tslt_string_equal(tslt_onnx_attribute_name(tslt_onnx_node_attribute(message, index)),
                              name))
        index++;
    void *attribute = mutable_child(editor, message, F(NODE_ATTRIBUTE), index);
    write_scope(editor, body,
                mutable_child(editor, attribute, body->place->field, body->place->index));
}

static void write_description(tslt_editor *editor, const tslt_edit_value *value, void *message) {
    if (value && value->description)
        add_child(editor, message, tslt_onnx_value_info_field(value->scope->place),
                  named(editor, value->description, F(VALUE_INFO_NAME), value->name));
}

static void write_nodes(tslt_editor *editor, tslt_edit_scope *scope, void *message,
                        uint32_t field) {
    TSLT_EACH_NODE (node, scope) {
        write_names(editor, node, F(NODE_INPUT), node->input_count);
        write_names(editor, node, F(NODE_OUTPUT), node->output_count);
        for (tslt_edit_scope *body = node->first_body; body; body = body->next_body)
            write_body(editor, node, body);
        add_child(editor, message, field, node->message);
        for (uint32_t i = 0; i < node->output_count; i++)
            write_description(editor, node->outputs[i], message);
    }
}

/* ---- Scopes ---- */

static bool is_initializer_of(const tslt_edit_value *value, const tslt_edit_scope *scope) {
    return !value->is_removed && !value->producer && value->tensor && value->scope == scope;
}

static void write_initializer(tslt_editor *editor, const tslt_edit_value *value, void *graph) {
    if (tslt_pb_type_of(value->stored) == tslt_onnx_tensor_descriptor()) {
        add_child(editor, graph, F(GRAPH_INITIALIZER),
                  named(editor, value->stored, F(TENSOR_NAME), value->name));
        return;
    }
    add_child(editor, graph, F(GRAPH_SPARSE_INITIALIZER), value->stored);
    size_t last = tslt_onnx_graph_count_sparse_initializer(graph) - 1;
    void *sparse = mutable_child(editor, graph, F(GRAPH_SPARSE_INITIALIZER), last);
    void *values = mutable_child(editor, sparse, F(SPARSE_TENSOR_VALUES), 0);
    TSLT_EDIT(editor, tslt_onnx_tensor_set_name(values, value->name, editor->error));
}

static void write_input(tslt_editor *editor, const tslt_edit_value *value, void *graph) {
    add_child(editor, graph, F(GRAPH_INPUT),
              named(editor, value->declaration, F(VALUE_INFO_NAME), value->name));
}

/* Up to IR version 3 each initializer must be listed as an input. Later, one that is listed can be
 * overridden, so the constants leave the list. */
static void write_inputs(tslt_editor *editor, tslt_edit_scope *scope, void *graph) {
    bool lists_all = tslt_onnx_model_ir_version(editor->model) < TSLT_ONNX_FREE_INITIALIZER_IR;
    for (size_t i = 0; i < scope->inputs.count; i++) {
        const tslt_edit_value *value = scope->inputs.items[i];
        if (!value->is_removed &&
            (value->is_input || (lists_all && is_initializer_of(value, scope))))
            write_input(editor, value, graph);
        if (!value->is_removed && !value->tensor)
            write_description(editor, value, graph);
    }
    for (size_t i = 0; lists_all && i < scope->initializers.count; i++) {
        tslt_edit_value *value = scope->initializers.items[i];
        if (is_initializer_of(value, scope) && !value->declaration) {
            tslt_edit_declare_tensor(editor, &value->declaration, value->tensor);
            write_input(editor, value, graph);
        }
    }
}

/* An annotation goes with its tensor. */
static void write_annotations(tslt_editor *editor, const tslt_edit_scope *scope, void *graph) {
    const tslt_onnx_graph *old = scope->place->message;
    tslt_onnx_graph_clear_quantization_annotation(graph);
    for (size_t i = 0; i < tslt_onnx_graph_count_quantization_annotation(old); i++) {
        const void *note = tslt_onnx_graph_quantization_annotation(old, i);
        uint32_t index = tslt_graph_find(editor->graph, (uint32_t)(scope - editor->scopes),
                                         tslt_onnx_tensor_annotation_tensor_name(note));
        const tslt_edit_value *value = index == TSLT_GRAPH_NONE ? NULL : &editor->values[index];
        while (value && value->is_removed)
            value = value->successor;
        if (value)
            add_child(editor, graph, F(GRAPH_QUANTIZATION_ANNOTATION),
                      named(editor, note, F(TENSOR_ANNOTATION_TENSOR_NAME), value->name));
    }
}

static void write_graph(tslt_editor *editor, tslt_edit_scope *scope, tslt_pb_message *graph) {
    static const uint32_t lists[] = {
        F(GRAPH_NODE),  F(GRAPH_INITIALIZER), F(GRAPH_SPARSE_INITIALIZER),
        F(GRAPH_INPUT), F(GRAPH_OUTPUT),      F(GRAPH_VALUE_INFO)};
    for (size_t i = 0; i < TSLT_COUNT(lists); i++)
        tslt_pb_clear_field(graph, lists[i]);
    write_inputs(editor, scope, graph);
    for (size_t i = 0; i < scope->initializers.count; i++)
        if (is_initializer_of(scope->initializers.items[i], scope)) {
            write_initializer(editor, scope->initializers.items[i], graph);
            write_description(editor, scope->initializers.items[i], graph);
        }
    write_nodes(editor, scope, graph, F(GRAPH_NODE));
    for (size_t i = 0; i < scope->outputs.count; i++) {
        const tslt_edit_output *output = scope->outputs.items[i];
        add_child(editor, graph, F(GRAPH_OUTPUT),
                  named(editor, output->declaration, F(VALUE_INFO_NAME), output->use.value->name));
    }
    write_annotations(editor, scope, graph);
}

static void write_function(tslt_editor *editor, tslt_edit_scope *scope, tslt_pb_message *function) {
    /* A function has no initializers. */
    for (size_t i = 0; i < scope->initializers.count; i++) {
        tslt_edit_value *value = scope->initializers.items[i];
        if (!is_initializer_of(value, scope))
            continue;
        tslt_edit_node *node =
            tslt_edit_add(editor, scope->end.next, "Constant", value->name, NULL, 0);
        void *attribute =
            tslt_edit_set_attribute(editor, node, "value", TSLT_ONNX_ATTRIBUTE_TENSOR);
        TSLT_EDIT(editor,
                  tslt_pb_share(attribute, F(ATTRIBUTE_T), 0, value->stored, editor->error));
        tslt_edit_set_output(editor, node, 0, value);
    }
    tslt_pb_clear_field(function, F(FUNCTION_NODE));
    tslt_pb_clear_field(function, F(FUNCTION_VALUE_INFO));
    tslt_pb_clear_field(function, F(FUNCTION_OUTPUT));
    for (size_t i = 0; i < scope->inputs.count; i++)
        write_description(editor, scope->inputs.items[i], function);
    write_nodes(editor, scope, function, F(FUNCTION_NODE));
    for (size_t i = 0; i < scope->outputs.count; i++)
        add_text(editor, function, F(FUNCTION_OUTPUT), scope->outputs.items[i]->use.value->name);
}

static void write_scope(tslt_editor *editor, tslt_edit_scope *scope, tslt_pb_message *message) {
    if (editor->status != TSLT_OK)
        return;
    if (scope->function == scope)
        write_function(editor, scope, message);
    else
        write_graph(editor, scope, message);
}

void tslt_edit_write(tslt_editor *editor) {
    tslt_pb_message *model = TSLT_PB_MUTABLE(editor->model);
    size_t count = editor->graph->scope_count;
    for (tslt_edit_scope *scope = editor->scopes; scope < editor->scopes + count; scope++) {
        void *message;
        if (!scope->holder && !scope->is_removed &&
            TSLT_EDIT(editor,
                      tslt_onnx_place_mutable(scope->place, model, &message, editor->error)))
            write_scope(editor, scope, message);
    }
    /* From the last, since each removal moves the functions after it. */
    while (count--) {
        const tslt_edit_scope *scope = &editor->scopes[count];
        if (scope->is_removed && scope->function == scope)
            TSLT_EDIT(editor, tslt_pb_remove(model, F(MODEL_FUNCTIONS), scope->place->index,
                                             editor->error));
    }
}
