/* Making an editor of a resolved graph. */
#include "file/patterns.h"
#include "formats/onnx/onnx_file.h"
#include "formats/onnx/reader.h"
#include "graph/mentions.h"
#include "passes/editor/internal.h"

#define NONE TSLT_GRAPH_NONE

static tslt_edit_value *value_at(const tslt_editor *editor, uint32_t index) {
    return index == NONE ? NULL : &editor->values[index];
}

static tslt_edit_scope *scope_at(const tslt_editor *editor, uint32_t index) {
    return index == NONE ? NULL : &editor->scopes[index];
}

static void open_value(tslt_editor *editor, uint32_t index, tslt_edit_node *nodes) {
    const tslt_graph_value *from = &editor->graph->values[index];
    tslt_edit_value *value = &editor->values[index];
    *value = (tslt_edit_value){.name = from->name,
                               .scope = &editor->scopes[from->scope],
                               .producer = from->producer == NONE ? NULL : &nodes[from->producer],
                               .index = index,
                               .is_input = from->is_input};
    if (from->tensor == NONE)
        return;
    value->tensor = editor->file->tensors.items[from->tensor];
    value->stored = editor->graph->tensors[from->tensor].message;
    value->is_input &= tslt_onnx_model_ir_version(editor->model) >= TSLT_ONNX_FREE_INITIALIZER_IR;
    if (!value->producer)
        TSLT_EDIT_NEED(editor, TSLT_PUSH(editor->scratch, value->scope->initializers, value));
}

static void open_node(tslt_editor *editor, const tslt_graph_node *from, tslt_edit_node *node) {
    tslt_edit_scope *scope = &editor->scopes[from->scope];
    *node = (tslt_edit_node){
        .message = from->message,
        .op = tslt_onnx_node_op_type(from->message),
        .inputs = TSLT_NEW_ARRAY(editor->scratch, tslt_edit_use, from->input_count),
        .outputs = TSLT_NEW_ARRAY(editor->scratch, tslt_edit_value *, from->output_count),
        .input_count = from->input_count,
        .output_count = from->output_count,
        .first_body = scope_at(editor, from->first_body),
        .callee = scope_at(editor, tslt_graph_callee(editor->graph, from->message)),
        .is_standard = tslt_onnx_is_default_domain(tslt_onnx_node_domain(from->message))};
    if (!TSLT_EDIT_NEED(editor, node->inputs && node->outputs))
        return;
    tslt_edit_insert(node, &scope->end);
    for (uint32_t i = 0; i < node->input_count; i++) {
        node->inputs[i].node = node;
        tslt_edit_link(&node->inputs[i], value_at(editor, from->inputs[i]));
    }
    for (uint32_t i = 0; i < node->output_count; i++)
        node->outputs[i] = value_at(editor, tslt_graph_outputs(from)[i]);
    if (tslt_edit_is(node, "Constant") && tslt_edit_result(node, 0) && !node->outputs[0]->tensor)
        node->outputs[0]->tensor = tslt_edit_tensor_of_numbers(editor, node);
}

static void open_ends(tslt_editor *editor, const tslt_graph_scope *from, tslt_edit_scope *scope) {
    const tslt_onnx_graph *graph = scope->function == scope ? NULL : scope->place->message;
    for (uint32_t i = 0; i < from->input_count; i++) {
        tslt_edit_value *value = value_at(editor, from->inputs[i]);
        if (!value) {
            tslt_edit_refuse(editor, "an input has no name");
            return;
        }
        value->declaration = graph ? tslt_onnx_graph_input(graph, i) : NULL;
        TSLT_EDIT_NEED(editor, TSLT_PUSH(editor->scratch, scope->inputs, value));
    }
    for (uint32_t i = 0; i < from->output_count; i++) {
        if (from->outputs[i] == NONE)
            tslt_edit_refuse(editor, "an output has no name");
        tslt_edit_add_scope_output(editor, scope, value_at(editor, from->outputs[i]),
                                   graph ? tslt_onnx_graph_output(graph, i) : NULL);
    }
}

static void pin(void *values, uint32_t index) {
    ((tslt_edit_value *)values)[index].is_pinned = true;
}

static void open_descriptions(tslt_editor *editor, uint32_t index) {
    tslt_edit_scope *scope = &editor->scopes[index];
    const void *message = scope->place->message;
    uint32_t field = tslt_onnx_value_info_field(scope->place);
    for (size_t i = 0, count = tslt_pb_count(message, field); i < count; i++) {
        const void *described = tslt_pb_get(message, field, i).message;
        tslt_edit_value *value = value_at(
            editor, tslt_graph_find(editor->graph, index, tslt_onnx_value_info_name(described)));
        if (value && value->scope == scope)
            value->description = described;
    }
}

/* A value that has the name of one further out would hide it from any use that a pass adds. */
static void rename_hiding_values(tslt_editor *editor, const tslt_graph_scope *scope) {
    for (uint32_t i = 0; scope->outer != NONE && i < scope->value_count; i++) {
        tslt_edit_value *value = &editor->values[scope->first_value + i];
        if (tslt_graph_find(editor->graph, scope->outer, value->name) != NONE)
            value->name = tslt_edit_fresh_name(editor, value->name, "");
    }
}

static void open_graph(tslt_editor *editor, const tslt_edit_job *job) {
    const tslt_resolved_graph *graph = editor->graph;
    tslt_edit_node *nodes = tslt_arena_allocate(editor->scratch, graph->node_count * sizeof *nodes);
    editor->values =
        tslt_arena_allocate(editor->scratch, graph->value_count * sizeof *editor->values);
    editor->scopes = TSLT_NEW_ARRAY(editor->scratch, tslt_edit_scope, graph->scope_count);
    if (!TSLT_EDIT_NEED(editor, nodes && editor->values && editor->scopes))
        return;
    for (uint32_t i = 0; i < graph->scope_count; i++) {
        const tslt_graph_scope *from = &graph->scopes[i];
        tslt_edit_scope *scope = &editor->scopes[i];
        *scope = (tslt_edit_scope){.place = from->place,
                                   .end = {.scope = scope,
                                           .previous = &scope->end,
                                           .next = &scope->end,
                                           .is_removed = true},
                                   .holder = from->holder == NONE ? NULL : &nodes[from->holder],
                                   .next_body = scope_at(editor, from->next_body),
                                   .function = scope_at(editor, from->function),
                                   .opset = tslt_graph_opset(graph, i, TSLT_LITERAL(""))};
    }
    for (uint32_t i = 0; i < graph->value_count; i++)
        open_value(editor, i, nodes);
    for (uint32_t i = 0; i < graph->node_count && editor->status == TSLT_OK; i++)
        open_node(editor, &graph->nodes[i], &nodes[i]);
    for (uint32_t i = 0; i < graph->scope_count && editor->status == TSLT_OK; i++) {
        open_ends(editor, &graph->scopes[i], &editor->scopes[i]);
        open_descriptions(editor, i);
        rename_hiding_values(editor, &graph->scopes[i]);
    }
    tslt_graph_each_annotated(graph, pin, editor->values);
    tslt_graph_each_trained(graph, pin, editor->values);
    editor->is_changed = false;
    if (job->needs_types)
        tslt_edit_infer(editor, nodes, job);
}

/* Leaves `editor->graph` NULL if the job is to be skipped. */
static tslt_status open_editor(tslt_editor *editor, const tslt_edit_job *job, tslt_error *error) {
    const tslt_onnx_model *model = tslt_onnx_root_of(editor->file).message;
    TSLT_NEED(editor->scratch = tslt_arena_new(), error);
    TSLT_NEED(editor->arena = tslt_arena_new(), error);
    TSLT_NEED((editor->tensor_arena = tslt_arena_new()) &&
                  tslt_arena_adopt(editor->arena, editor->tensor_arena),
              error);
    TSLT_NEED(editor->model = (void *)tslt_pb_overlay(editor->arena, TSLT_PB(model)), error);
    tslt_resolved_graph *graph;
    TSLT_TRY(tslt_graph_resolve(editor->scratch, model, &graph, error));
    if (!graph->is_sound && job->skips_broken)
        return TSLT_OK;
    if (!graph->is_sound)
        return tslt_fail_refused(error, "the graph is missing, or has a value that is not defined "
                                        "once and before its use; verify tells more");
    editor->graph = graph;
    open_graph(editor, job);
    return editor->status;
}

tslt_status tslt_edit_model(const tslt_file *file, const tslt_options *options, tslt_edit_job job,
                            tslt_file **out, tslt_error *error) {
    tslt_editor editor = {.file = file, .options = options, .error = error};
    *out = NULL;
    if (tslt_edit_try(&editor, open_editor(&editor, &job, error)) && editor.graph)
        job.edit(&editor, job.user);
    if (editor.status == TSLT_OK && editor.is_changed)
        tslt_edit_write(&editor);
    tslt_arena_release(editor.scratch);
    if (editor.is_changed)
        TSLT_EDIT(&editor, tslt_onnx_file_derive(file, editor.arena, editor.model, out, error));
    tslt_arena_release(editor.arena);
    return editor.status;
}

const bool *tslt_edit_kept(tslt_editor *editor) {
    const tslt_resolved_graph *graph = editor->graph;
    bool *values = TSLT_NEW_ARRAY(editor->scratch, bool, graph->value_count);
    bool *tensors = TSLT_NEW_ARRAY(editor->scratch, bool, graph->tensor_count);
    if (!TSLT_EDIT_NEED(editor, values && tensors) ||
        !TSLT_EDIT(editor, tslt_patterns_match(editor->file, "keep", &editor->options->keep,
                                               tensors, editor->error)))
        return NULL;
    for (uint32_t i = 0; i < graph->tensor_count; i++)
        if (graph->tensors[i].value != NONE)
            values[graph->tensors[i].value] = tensors[i];
    return values;
}
