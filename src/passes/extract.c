/* --inputs and --outputs: the part of the main graph between some of its values. */
#include "base/context.h"
#include "passes/editor.h"
#include "passes/passes.h"

/* The marks of the values that the options name. */
enum {
    INPUT = 1,
    OUTPUT = 2
};

static tslt_edit_value *find(tslt_editor *editor, uint32_t mark, const char *text) {
    const tslt_resolved_graph *graph = editor->graph;
    tslt_string name = tslt_string_of(text);
    uint32_t index = tslt_graph_find(graph, TSLT_GRAPH_MAIN, name);
    if (index != TSLT_GRAPH_NONE && !(editor->values[index].mark & mark)) {
        editor->values[index].mark |= mark;
        return &editor->values[index];
    }
    const char *problem = index == TSLT_GRAPH_NONE ? "is no value of the graph" : "is given twice";
    for (uint32_t i = 0; index == TSLT_GRAPH_NONE && i < graph->node_count; i++)
        if (tslt_string_equal(tslt_onnx_node_name(graph->nodes[i].message), name))
            problem = "is a node; name one of its values, which ls --nodes lists";
    for (uint32_t i = 0; index == TSLT_GRAPH_NONE && i < graph->value_count; i++)
        if (tslt_string_equal(graph->values[i].name, name))
            problem = "lies inside a subgraph or a function, which cannot be cut";
    TSLT_EDIT(editor,
              tslt_fail_argument(editor->error, "--%s %s %s", mark == INPUT ? "inputs" : "outputs",
                                 tslt_quote(name).text, problem));
    return NULL;
}

/* The declaration of a value that becomes an input or an output. */
static const tslt_onnx_value_info *declaration_of(tslt_editor *editor, tslt_edit_value *value) {
    const tslt_edit_scope *main = editor->scopes;
    for (size_t i = 0; i < main->outputs.count && tslt_edit_is_exposed(value); i++)
        if (main->outputs.items[i]->use.value == value)
            return main->outputs.items[i]->declaration;
    const tslt_onnx_value_info *declaration =
        value->declaration ? value->declaration : value->description;
    value->description = NULL;
    tslt_edit_declare(editor, &declaration, value->type);
    if (!declaration)
        tslt_edit_refuse(
            editor,
            "the graph cannot be cut at %s, whose type is not known; declare it in value_info",
            tslt_quote(value->name).text);
    else if (tslt_onnx_type_has_tensor_type(tslt_onnx_value_info_type(declaration)) &&
             !tslt_onnx_type_tensor_has_shape(
                 tslt_onnx_type_tensor_type(tslt_onnx_value_info_type(declaration))))
        tslt_note("the rank of %s is not known, which ONNX Runtime takes and onnx.checker does not",
                  tslt_quote(value->name).text);
    return declaration;
}

static void choose_outputs(tslt_editor *editor, const tslt_texts *names) {
    tslt_edit_scope *main = editor->scopes;
    size_t old_count = main->outputs.count;
    for (size_t i = 0; i < names->count; i++) {
        tslt_edit_value *value = find(editor, OUTPUT, names->items[i]);
        if (!value)
            return;
        tslt_edit_add_scope_output(editor, main, value, declaration_of(editor, value));
    }
    if (editor->status != TSLT_OK)
        return;
    for (size_t i = 0; i < old_count; i++)
        tslt_edit_link(&main->outputs.items[i]->use, NULL);
    main->outputs.count -= old_count;
    memmove((void *)main->outputs.items, (void *)(main->outputs.items + old_count),
            main->outputs.count * sizeof(void *));
}

static void make_input(tslt_editor *editor, tslt_edit_value *value) {
    if (!value->is_input) {
        value->declaration = declaration_of(editor, value);
        tslt_edit_detach(editor, value);
    }
    value->tensor = NULL;
    value->is_input = editor->is_changed = true;
    TSLT_EDIT_NEED(editor, TSLT_PUSH(editor->scratch, editor->scopes->inputs, value));
}

static void note_inputs(const char *what, const tslt_edit_value *first, size_t count) {
    if (!first)
        return;
    if (count == 1)
        tslt_note("%s: %s", what, tslt_quote(first->name).text);
    else
        tslt_note("%s: %s and %zu more", what, tslt_quote(first->name).text, count - 1);
}

/* The named inputs come first, and then those of the `old` ones that are still needed. */
static void keep_old_inputs(tslt_editor *editor, tslt_edit_value *const *old, size_t count) {
    const tslt_edit_value *first[2] = {NULL};
    size_t counts[2] = {0};
    for (size_t i = 0; i < count; i++) {
        tslt_edit_value *value = old[i];
        if (value->mark & INPUT)
            continue;
        bool is_needed = value->uses || value->is_pinned;
        value->is_removed |= !is_needed;
        if (is_needed)
            TSLT_EDIT_NEED(editor, TSLT_PUSH(editor->scratch, editor->scopes->inputs, value));
        if (!value->tensor && !counts[is_needed]++)
            first[is_needed] = value;
    }
    note_inputs("an input that the outputs do not need is gone", first[false], counts[false]);
    if (editor->options->inputs.count)
        note_inputs("an input that --inputs does not name is needed too, and stays", first[true],
                    counts[true]);
}

static void extract(tslt_editor *editor, void *user) {
    (void)user;
    const tslt_texts *names = &editor->options->inputs;
    tslt_edit_scope *main = editor->scopes;
    tslt_edit_refuse_training(editor, "--inputs and --outputs");
    if (editor->options->outputs.count)
        choose_outputs(editor, &editor->options->outputs);
    tslt_edit_value *const *old = main->inputs.items;
    size_t old_count = main->inputs.count;
    memset(&main->inputs, 0, sizeof main->inputs);
    for (size_t i = 0; i < names->count; i++) {
        tslt_edit_value *value = find(editor, INPUT, names->items[i]);
        if (value)
            make_input(editor, value);
    }
    tslt_edit_prune(editor);
    for (size_t i = 0; i < main->inputs.count; i++)
        if (!main->inputs.items[i]->uses)
            TSLT_EDIT(editor, tslt_fail_argument(editor->error, "--inputs %s: no output needs it",
                                                 tslt_quote(main->inputs.items[i]->name).text));
    if (editor->status == TSLT_OK)
        keep_old_inputs(editor, old, old_count);
}

tslt_status tslt_pass_extract(const tslt_file *file, const tslt_options *options, tslt_file **out,
                              tslt_error *error) {
    return tslt_edit_model(file, options, (tslt_edit_job){.edit = extract, .needs_types = true},
                           out, error);
}
