/* Names, uses and declarations of values. */
#include "base/buffer.h"
#include "passes/editor/internal.h"

/* Few passes make names, so the model's own are gathered on first need. */
static bool gather_names(tslt_editor *editor) {
    const tslt_resolved_graph *graph = editor->graph;
    if (editor->names.entries.count)
        return true;
    if (!tslt_map_reserve(&editor->names, editor->scratch, graph->value_count))
        return false;
    for (uint32_t i = 0; i < graph->value_count; i++) {
        size_t *tries = tslt_map_at(&editor->names, editor->scratch, graph->values[i].name);
        if (!tries)
            return false;
        *tries = 0;
    }
    return true;
}

static tslt_string join(tslt_arena *arena, tslt_string stem, const char *suffix, size_t number) {
    tslt_buffer text = {0};
    tslt_buffer_add(&text, stem);
    tslt_buffer_text(&text, suffix);
    if (number) {
        tslt_buffer_text(&text, "_");
        tslt_buffer_integer(&text, (int64_t)number);
    }
    return tslt_buffer_finish(&text, arena);
}

tslt_string tslt_edit_fresh_name(tslt_editor *editor, tslt_string stem, const char *suffix) {
    tslt_string plain = join(editor->scratch, stem, suffix, 0), name = plain;
    while (TSLT_EDIT_NEED(editor, name.data && gather_names(editor))) {
        size_t *tries = tslt_map_at(&editor->names, editor->scratch, name);
        if (!TSLT_EDIT_NEED(editor, tries))
            break;
        if (*tries == TSLT_ABSENT) {
            *tries = 0;
            return name;
        }
        /* The plain name keeps count, so that many of one stem do not cost their square. */
        tries = tslt_map_at(&editor->names, editor->scratch, plain);
        name = tries ? join(editor->scratch, stem, suffix, ++*tries) : (tslt_string){0};
    }
    return TSLT_LITERAL("");
}

tslt_edit_value *tslt_edit_new_value(tslt_editor *editor, tslt_edit_scope *scope, tslt_string stem,
                                     const char *suffix) {
    tslt_string name = tslt_edit_fresh_name(editor, stem, suffix);
    tslt_edit_value *value = TSLT_NEW(editor->scratch, tslt_edit_value);
    if (!TSLT_EDIT_NEED(editor, value))
        return NULL;
    *value = (tslt_edit_value){.name = name, .scope = scope, .index = TSLT_GRAPH_NONE};
    return value;
}

void tslt_edit_link(tslt_edit_use *use, tslt_edit_value *value) {
    if (use->value) {
        use->value->output_uses -= !use->node;
        *use->link = use->next;
        if (use->next)
            use->next->link = use->link;
    }
    use->value = value;
    if (!value)
        return;
    value->output_uses += !use->node;
    use->next = value->uses;
    use->link = &value->uses;
    if (use->next)
        use->next->link = &use->next;
    value->uses = use;
}

void tslt_edit_add_scope_output(tslt_editor *editor, tslt_edit_scope *scope, tslt_edit_value *value,
                                const tslt_onnx_value_info *declaration) {
    tslt_edit_output *output = TSLT_NEW(editor->scratch, tslt_edit_output);
    if (!TSLT_EDIT_NEED(editor, output && TSLT_PUSH(editor->scratch, scope->outputs, output)))
        return;
    output->declaration = declaration;
    tslt_edit_link(&output->use, value);
    editor->is_changed = true;
}

void tslt_edit_redirect(tslt_editor *editor, tslt_edit_value *from, tslt_edit_value *to) {
    if (editor->status != TSLT_OK || from == to)
        return;
    for (tslt_edit_use *use = from->uses, *next; use; use = next) {
        next = use->next;
        if (use->node && use->node != to->producer) {
            tslt_edit_link(use, to);
            editor->is_changed = true;
        }
    }
}

bool tslt_edit_is_exposed(const tslt_edit_value *value) {
    return value->output_uses || value->is_pinned;
}

tslt_edit_node *tslt_edit_only_user(const tslt_edit_value *value) {
    return value && value->uses && !value->uses->next && !value->is_pinned ? value->uses->node
                                                                           : NULL;
}

/* The outputs of a subgraph go by position, so any value of its own can be one, once. */
static bool can_be_output_instead(const tslt_edit_value *to, const tslt_edit_value *from) {
    return from->scope->holder && to->scope == from->scope && !to->is_input && !from->is_pinned &&
           !tslt_edit_is_exposed(to);
}

void tslt_edit_replace(tslt_editor *editor, tslt_edit_value *from, tslt_edit_value *to) {
    if (editor->status != TSLT_OK)
        return;
    tslt_edit_node *maker = to->producer, *old = from->producer;
    if (!tslt_edit_is_exposed(from) || can_be_output_instead(to, from)) {
        while (from->uses)
            tslt_edit_link(from->uses, to);
        from->successor = to;
        editor->is_changed = true;
    } else if (maker && to->scope == from->scope && !to->tensor && !tslt_edit_is_exposed(to)) {
        size_t index = 0;
        while (maker->outputs[index] != to)
            index++;
        tslt_edit_set_output(editor, maker, index, from);
        tslt_edit_redirect(editor, to, from);
        to->successor = from;
    } else if (!tslt_edit_is(old, "Identity") || tslt_edit_input(old, 0) != to) {
        tslt_edit_node *copy = tslt_edit_add(editor, old, "Identity", from->name, TSLT_INPUTS(to));
        tslt_edit_set_output(editor, copy, 0, from);
    }
}
