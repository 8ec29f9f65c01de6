/* Adding, changing and removing nodes. */
#include "formats/onnx/reader.h"
#include "passes/editor/internal.h"

#include <stdio.h>

typedef void node_visitor(tslt_editor *editor, tslt_edit_node *node, void *user);

static void visit_scope(tslt_editor *editor, tslt_edit_scope *scope, node_visitor *visit,
                        void *user) {
    TSLT_EACH_NODE (node, scope) {
        for (tslt_edit_scope *body = node->first_body; body; body = body->next_body)
            visit_scope(editor, body, visit, user);
        if (editor->status != TSLT_OK)
            return;
        visit(editor, node, user);
    }
}

void tslt_edit_visit(tslt_editor *editor, node_visitor *visit, void *user) {
    for (uint32_t i = 0; i < editor->graph->scope_count; i++)
        if (!editor->scopes[i].holder && !editor->scopes[i].is_removed)
            visit_scope(editor, &editor->scopes[i], visit, user);
}

void tslt_edit_insert(tslt_edit_node *node, tslt_edit_node *before) {
    if (node->next) {
        node->next->previous = node->previous;
        node->previous->next = node->next;
    }
    node->scope = before->scope;
    node->previous = before->previous;
    node->next = before;
    node->previous->next = before->previous = node;
}

tslt_edit_node *tslt_edit_add(tslt_editor *editor, tslt_edit_node *before, const char *op,
                              tslt_string stem, tslt_edit_value *const *inputs, size_t count) {
    tslt_edit_node *node = TSLT_NEW(editor->scratch, tslt_edit_node);
    void *message = tslt_pb_create(editor->arena, tslt_onnx_node_descriptor());
    if (!TSLT_EDIT_NEED(editor, node && message))
        return NULL;
    *node =
        (tslt_edit_node){.message = message, .own = message, .is_standard = true, .is_new = true};
    tslt_edit_insert(node, before);
    tslt_edit_set_op(editor, node, op);
    tslt_edit_set_inputs(editor, node, inputs, count);
    return tslt_edit_add_output(editor, node, stem) ? node : NULL;
}

/* Makes room for `count` outputs. */
static bool extend_outputs(tslt_editor *editor, tslt_edit_node *node, size_t count) {
    if (editor->status != TSLT_OK || count <= node->output_count)
        return editor->status == TSLT_OK;
    tslt_edit_value **outputs = TSLT_NEW_ARRAY(editor->scratch, tslt_edit_value *, count);
    if (!TSLT_EDIT_NEED(editor, outputs))
        return false;
    tslt_copy((void *)outputs, (void *)node->outputs, node->output_count * sizeof(void *));
    node->outputs = outputs;
    node->output_count = (uint32_t)count;
    return true;
}

tslt_edit_value *tslt_edit_add_output(tslt_editor *editor, tslt_edit_node *node, tslt_string stem) {
    if (editor->status != TSLT_OK)
        return NULL;
    char suffix[64];
    snprintf(suffix, sizeof suffix, "_%.*s", (int)node->op.size, node->op.data);
    tslt_edit_value *value = tslt_edit_new_value(editor, node->scope, stem, suffix);
    tslt_edit_set_output(editor, node, node->output_count, value);
    return editor->status == TSLT_OK ? value : NULL;
}

tslt_edit_value *tslt_edit_add_cast(tslt_editor *editor, tslt_edit_node *before,
                                    tslt_edit_value *value, tslt_dtype dtype) {
    if (editor->status != TSLT_OK)
        return NULL;
    tslt_edit_node *cast = tslt_edit_add(editor, before, "Cast", value->name, TSLT_INPUTS(value));
    tslt_edit_set_int(editor, cast, "to", tslt_onnx_element_of(dtype)->code);
    return tslt_edit_result(cast, 0);
}

tslt_edit_value *tslt_edit_set_output(tslt_editor *editor, tslt_edit_node *node, size_t index,
                                      tslt_edit_value *value) {
    if (!extend_outputs(editor, node, index + 1))
        return NULL;
    tslt_edit_node *old = value->producer;
    tslt_edit_value *stand_in =
        old ? tslt_edit_new_value(editor, old->scope, value->name, "") : NULL;
    for (uint32_t i = 0; stand_in && i < old->output_count; i++)
        if (old->outputs[i] == value) {
            old->outputs[i] = stand_in;
            stand_in->producer = old;
            stand_in->tensor = value->tensor;
            stand_in->stored = value->stored;
        }
    if (node->outputs[index]) {
        node->outputs[index]->producer = NULL;
        node->outputs[index]->is_removed = true;
    }
    node->outputs[index] = value;
    value->producer = node;
    value->scope = node->scope;
    value->tensor = NULL;
    value->stored = NULL;
    editor->is_changed = true;
    return stand_in;
}

void tslt_edit_detach(tslt_editor *editor, tslt_edit_value *value) {
    tslt_edit_node *maker = editor->status ? NULL : value->producer;
    if (!maker)
        return;
    bool is_alone = maker->output_count == 1;
    tslt_edit_value *stand_in =
        is_alone ? NULL : tslt_edit_new_value(editor, value->scope, value->name, "");
    for (uint32_t i = 0; i < maker->output_count; i++)
        if (maker->outputs[i] == value)
            maker->outputs[i] = stand_in;
    value->producer = NULL;
    editor->is_changed = true;
    if (stand_in) {
        stand_in->producer = maker;
        stand_in->type = value->type;
    }
    if (is_alone)
        tslt_edit_remove(editor, maker);
}

void tslt_edit_keep_outputs(tslt_editor *editor, tslt_edit_node *node, size_t count) {
    while (editor->status == TSLT_OK && node->output_count > count) {
        if (node->outputs[--node->output_count])
            node->outputs[node->output_count]->is_removed = true;
        editor->is_changed = true;
    }
}

void tslt_edit_set_input(tslt_editor *editor, tslt_edit_node *node, size_t index,
                         tslt_edit_value *value) {
    if (editor->status != TSLT_OK || tslt_edit_input(node, index) == value)
        return;
    if (index >= node->input_count) {
        tslt_edit_use *inputs = TSLT_NEW_ARRAY(editor->scratch, tslt_edit_use, index + 1);
        if (!TSLT_EDIT_NEED(editor, inputs))
            return;
        for (size_t i = 0; i <= index; i++) {
            inputs[i].node = node;
            tslt_edit_link(&inputs[i], tslt_edit_input(node, i));
            if (i < node->input_count)
                tslt_edit_link(&node->inputs[i], NULL);
        }
        node->inputs = inputs;
        node->input_count = (uint32_t)index + 1;
    }
    tslt_edit_link(&node->inputs[index], value);
    while (!value && node->input_count && !node->inputs[node->input_count - 1].value)
        node->input_count--;
    editor->is_changed = true;
}

void tslt_edit_set_inputs(tslt_editor *editor, tslt_edit_node *node, tslt_edit_value *const *inputs,
                          size_t count) {
    if (editor->status != TSLT_OK)
        return;
    /* From the last, so that the list grows only once. */
    for (size_t i = tslt_max(count, node->input_count); i--;)
        tslt_edit_set_input(editor, node, i, i < count ? inputs[i] : NULL);
}

tslt_onnx_node *tslt_edit_message(tslt_editor *editor, tslt_edit_node *node) {
    if (editor->status != TSLT_OK)
        return NULL;
    if (!node->own && !TSLT_EDIT_NEED(editor, node->own = (void *)tslt_pb_overlay(
                                                  editor->arena, TSLT_PB(node->message))))
        return NULL;
    editor->is_changed = true;
    node->message = node->own;
    return node->own;
}

void tslt_edit_set_op(tslt_editor *editor, tslt_edit_node *node, const char *op) {
    tslt_onnx_node *message = tslt_edit_message(editor, node);
    if (!TSLT_EDIT(editor, tslt_onnx_node_set_op_type(message, tslt_string_of(op), editor->error)))
        return;
    node->op = tslt_onnx_node_op_type(message);
    node->schema =
        node->schema ? tslt_operator_find(TSLT_DOMAIN_DEFAULT, node->op, node->scope->opset) : NULL;
}

static tslt_status import(void *importer, uint32_t field, tslt_string domain, int64_t version,
                          tslt_error *error) {
    for (size_t i = 0; i < tslt_pb_count(importer, field); i++) {
        const void *opset = tslt_pb_get(importer, field, i).message;
        if (tslt_string_equal(tslt_onnx_operator_set_id_domain(opset), domain))
            return TSLT_OK;
    }
    tslt_pb_message *opset;
    TSLT_TRY(tslt_pb_mutable(importer, field, TSLT_PB_END, &opset, error));
    TSLT_TRY(tslt_onnx_operator_set_id_set_domain((void *)opset, domain, error));
    return tslt_onnx_operator_set_id_set_version((void *)opset, version, error);
}

void tslt_edit_set_domain(tslt_editor *editor, tslt_edit_node *node, const char *domain,
                          int64_t version) {
    tslt_onnx_node *message = tslt_edit_message(editor, node);
    tslt_string name = tslt_string_of(domain);
    tslt_error *error = editor->error;
    if (!TSLT_EDIT(editor, tslt_onnx_node_set_domain(message, name, error)))
        return;
    node->is_standard = false;
    node->schema = NULL;
    TSLT_EDIT(editor,
              import(editor->model, TSLT_ONNX_MODEL_OPSET_IMPORT_FIELD, name, version, error));
    void *function;
    if (node->scope->function &&
        TSLT_EDIT(editor,
                  tslt_onnx_place_mutable(node->scope->function->place,
                                          TSLT_PB_MUTABLE(editor->model), &function, error)))
        TSLT_EDIT(editor,
                  import(function, TSLT_ONNX_FUNCTION_OPSET_IMPORT_FIELD, name, version, error));
}

tslt_phrase tslt_edit_node_text(const tslt_edit_node *node) {
    tslt_string name = tslt_onnx_node_name(node->message);
    const tslt_edit_value *output = tslt_edit_result(node, 0);
    bool by_output = !name.size && output;
    tslt_phrase text;
    snprintf(text.text, sizeof text.text, "the node %s%.150s (%.60s)",
             by_output ? "that makes " : "", tslt_quote(by_output ? output->name : name).text,
             tslt_quote(node->op).text);
    return text;
}

/* ---- Removing ---- */

static void remove_scope(tslt_editor *editor, tslt_edit_scope *scope) {
    scope->is_removed = true;
    for (size_t i = 0; i < scope->outputs.count; i++)
        tslt_edit_link(&scope->outputs.items[i]->use, NULL);
    TSLT_EACH_NODE (node, scope)
        tslt_edit_remove(editor, node);
}

void tslt_edit_remove(tslt_editor *editor, tslt_edit_node *node) {
    if (editor->status != TSLT_OK || node->is_removed)
        return;
    node->is_removed = editor->is_changed = true;
    for (uint32_t i = 0; i < node->input_count; i++)
        tslt_edit_link(&node->inputs[i], NULL);
    for (uint32_t i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            node->outputs[i]->is_removed = true;
    for (tslt_edit_scope *body = node->first_body; body; body = body->next_body)
        remove_scope(editor, body);
}

static bool is_needed(const tslt_edit_value *value) {
    return value && (value->uses || value->is_pinned || value->is_input);
}

/* A private operator with no output can only be there for its effects. */
static bool is_dead(const tslt_edit_node *node) {
    for (uint32_t i = 0; i < node->output_count; i++)
        if (is_needed(node->outputs[i]))
            return false;
    return node->output_count || node->is_standard;
}

void tslt_edit_remove_if_unused(tslt_editor *editor, tslt_edit_node *node) {
    if (editor->status == TSLT_OK && !node->is_removed && is_dead(node))
        tslt_edit_remove(editor, node);
}

static void prune_scope(tslt_editor *editor, tslt_edit_scope *scope) {
    for (tslt_edit_node *node = scope->end.previous; node != &scope->end; node = node->previous) {
        tslt_edit_remove_if_unused(editor, node);
        for (tslt_edit_scope *body = node->first_body; body && !node->is_removed;
             body = body->next_body)
            prune_scope(editor, body);
    }
    for (size_t i = 0; i < scope->initializers.count; i++) {
        tslt_edit_value *value = scope->initializers.items[i];
        if (!value->is_removed && !value->producer && !is_needed(value))
            value->is_removed = editor->is_changed = true;
    }
}

/* Flags the functions that a scope calls, and lists those that were not flagged yet. */
static void find_calls(const tslt_editor *editor, const tslt_edit_scope *scope, bool *is_called,
                       const tslt_edit_scope **pending, size_t *count) {
    TSLT_EACH_NODE (node, scope) {
        for (const tslt_edit_scope *body = node->first_body; body; body = body->next_body)
            find_calls(editor, body, is_called, pending, count);
        if (node->callee && !is_called[node->callee - editor->scopes]) {
            is_called[node->callee - editor->scopes] = true;
            pending[(*count)++] = node->callee;
        }
    }
}

static void prune_functions(tslt_editor *editor) {
    size_t total = editor->graph->scope_count, count = 0;
    bool *is_called = TSLT_NEW_ARRAY(editor->scratch, bool, total);
    const tslt_edit_scope **pending =
        TSLT_NEW_ARRAY(editor->scratch, const tslt_edit_scope *, total);
    if (!TSLT_EDIT_NEED(editor, is_called && pending))
        return;
    for (const tslt_edit_scope *scope = editor->scopes; scope < editor->scopes + total; scope++)
        if (!scope->holder && scope->function != scope)
            pending[count++] = scope;
    while (count) {
        const tslt_edit_scope *next = pending[--count];
        find_calls(editor, next, is_called, pending, &count);
    }
    for (tslt_edit_scope *scope = editor->scopes; scope < editor->scopes + total; scope++)
        if (scope->function == scope && !scope->is_removed && !is_called[scope - editor->scopes]) {
            remove_scope(editor, scope);
            editor->is_changed = true;
        }
}

void tslt_edit_prune(tslt_editor *editor) {
    /* Later scopes may use values of earlier ones. */
    for (size_t i = editor->graph->scope_count; i-- && editor->status == TSLT_OK;)
        if (!editor->scopes[i].holder && !editor->scopes[i].is_removed)
            prune_scope(editor, &editor->scopes[i]);
    if (tslt_onnx_model_count_functions(editor->model))
        prune_functions(editor);
}
