/* Nodes are paired by their first output, and those left over by their name. Their order does not
 * matter. */
#include "base/text.h"
#include "jobs/diff/diff.h"

/* The keys that are tried in turn. The second finds a subgraph whose node has another output. */
typedef enum key_kind {
    CONTEXT_AND_OUTPUT,
    SCOPE_AND_OUTPUT,
    SCOPE_AND_NAME
} key_kind;

typedef struct job {
    tslt_diff *diff;
    tslt_arena *arena;
    const tslt_graph *graphs[2];
    key_kind key;
    tslt_buffer texts[2];
} job;

static tslt_string first_output(const tslt_node *node) {
    for (size_t i = 0; i < node->output_count; i++)
        if (node->outputs[i].size)
            return node->outputs[i];
    return node->op;
}

static tslt_string label_of(const tslt_node *node) {
    return node->name.size ? node->name : first_output(node);
}

static tslt_string finish(job *self, tslt_buffer *text) {
    tslt_string result = tslt_buffer_string(text);
    self->diff->failed |= text->failed;
    text->size = 0;
    return result;
}

/* Node numbers are left out, or adding a node would move every subgraph after it. */
static void append_scope(tslt_buffer *key, tslt_string scope) {
    for (size_t at = 0, start = 0; at < scope.size; at++) {
        if (scope.data[at] < '0' || scope.data[at] > '9')
            start = at + 1;
        else if (tslt_string_ends((tslt_string){scope.data, start}, "node["))
            continue;
        tslt_buffer_append(key, &scope.data[at], 1);
    }
}

static tslt_string key_of_node(void *user, size_t side, size_t index) {
    job *self = user;
    const tslt_node *node = &self->graphs[side]->nodes[index];
    tslt_string key = self->key == SCOPE_AND_NAME ? node->name : first_output(node);
    if (!key.size)
        return (tslt_string){0};
    if (!node->scope.size)
        return key;
    if (self->key == CONTEXT_AND_OUTPUT)
        tslt_buffer_append(&self->texts[0], &node->context, sizeof node->context);
    else
        append_scope(&self->texts[0], node->scope);
    tslt_buffer_fill(&self->texts[0], '\0', 1);
    tslt_buffer_append(&self->texts[0], key.data, key.size);
    key = tslt_arena_string(self->arena, finish(self, &self->texts[0]));
    self->diff->failed |= !key.data;
    return key;
}

static tslt_status pair_nodes(job *self, tslt_pairing *pairing, tslt_error *error) {
    const tslt_graph *a = self->graphs[0], *b = self->graphs[1];
    TSLT_TRY(tslt_pairing_init(pairing, self->arena, a->node_count, b->node_count, error));
    /* Most nodes have not moved, and need no hashing. */
    for (size_t i = 0; i < tslt_min(a->node_count, b->node_count); i++)
        if (tslt_string_equal(first_output(&a->nodes[i]), first_output(&b->nodes[i])) &&
            a->nodes[i].context == b->nodes[i].context)
            tslt_pairing_join(pairing, i, i);
    for (self->key = CONTEXT_AND_OUTPUT; self->key <= SCOPE_AND_NAME; self->key++)
        TSLT_TRY(tslt_pairing_match(pairing, self->arena, key_of_node, self, error));
    return TSLT_OK;
}

static void append_list(tslt_buffer *text, const tslt_string *items, size_t count) {
    for (size_t i = 0; i < count; i++) {
        tslt_buffer_text(text, i ? ", " : "");
        tslt_buffer_append(text, items[i].data, items[i].size);
    }
}

static void add_single(job *self, size_t side, const tslt_node *node) {
    tslt_buffer *text = &self->texts[side];
    append_list(text, node->outputs, node->output_count);
    tslt_buffer_text(text, " = ");
    tslt_buffer_append(text, node->op.data, node->op.size);
    tslt_buffer_text(text, "(");
    append_list(text, node->inputs, node->input_count);
    tslt_buffer_text(text, ")");
    tslt_difference single = {TSLT_DIFFERENCE_GRAPH, label_of(node), TSLT_LITERAL("node")};
    *(side ? &single.after : &single.before) = finish(self, text);
    tslt_diff_add(self->diff, single);
}

static void compare_lists(job *self, tslt_difference model, const tslt_string *a, size_t a_count,
                          const tslt_string *b, size_t b_count) {
    bool same = a_count == b_count;
    for (size_t i = 0; same && i < a_count; i++)
        same = tslt_string_equal(a[i], b[i]);
    if (same)
        return;
    append_list(&self->texts[0], a, a_count);
    append_list(&self->texts[1], b, b_count);
    model.before = finish(self, &self->texts[0]);
    model.after = finish(self, &self->texts[1]);
    tslt_diff_add(self->diff, model);
}

static tslt_status compare_nodes(job *self, const tslt_node *a, const tslt_node *b,
                                 tslt_error *error) {
    tslt_difference model = {TSLT_DIFFERENCE_GRAPH, label_of(a), TSLT_LITERAL("name")};
    compare_lists(self, model, &a->name, 1, &b->name, 1);
    model.part = TSLT_LITERAL("op");
    compare_lists(self, model, &a->op, 1, &b->op, 1);
    model.part = TSLT_LITERAL("inputs");
    compare_lists(self, model, a->inputs, a->input_count, b->inputs, b->input_count);
    model.part = TSLT_LITERAL("outputs");
    compare_lists(self, model, a->outputs, a->output_count, b->outputs, b->output_count);
    model.part = TSLT_LITERAL("attribute");
    tslt_pair_list attributes[2] = {{a->attributes, a->attribute_count},
                                    {b->attributes, b->attribute_count}};
    return tslt_diff_pairs(self->diff, self->arena, attributes, model, error);
}

static tslt_status compare_graphs(job *self, tslt_error *error) {
    tslt_pairing pairing;
    TSLT_TRY(pair_nodes(self, &pairing, error));
    const tslt_node *first = self->graphs[0]->nodes, *second = self->graphs[1]->nodes;
    for (size_t i = 0; i < pairing.counts[0]; i++)
        if (pairing.partners[0][i] == TSLT_ABSENT)
            add_single(self, 0, &first[i]);
        else
            TSLT_TRY(compare_nodes(self, &first[i], &second[pairing.partners[0][i]], error));
    for (size_t i = 0; i < pairing.counts[1]; i++)
        if (pairing.partners[1][i] == TSLT_ABSENT)
            add_single(self, 1, &second[i]);
    return TSLT_OK;
}

static void append_keys(tslt_buffer *text, const tslt_pairs *pairs) {
    for (size_t i = 0; i < pairs->count; i++) {
        tslt_buffer_text(text, i ? ", " : "");
        tslt_buffer_add(text, pairs->items[i].key);
    }
}

/* Callers pass inputs and take outputs by position too, so their order counts. */
static tslt_status compare_ends(job *self, const tslt_pairs *a, const tslt_pairs *b,
                                const char *part, tslt_error *error) {
    tslt_pair_list lists[2] = {{a->items, a->count}, {b->items, b->count}};
    tslt_difference model = {TSLT_DIFFERENCE_GRAPH, .part = tslt_string_of(part)};
    size_t known = self->diff->list.count;
    TSLT_TRY(tslt_diff_pairs(self->diff, self->arena, lists, model, error));
    if (self->diff->list.count > known)
        return TSLT_OK;
    append_keys(&self->texts[0], a);
    append_keys(&self->texts[1], b);
    model.name = TSLT_LITERAL("order");
    model.before = finish(self, &self->texts[0]);
    model.after = finish(self, &self->texts[1]);
    tslt_diff_add_unequal(self->diff, model);
    return TSLT_OK;
}

static tslt_status compare_all(job *self, const tslt_file *const files[2], tslt_error *error) {
    const tslt_graph *a = self->graphs[0], *b = self->graphs[1];
    TSLT_TRY(compare_ends(self, &files[0]->inputs, &files[1]->inputs, "graph input", error));
    TSLT_TRY(compare_ends(self, &files[0]->outputs, &files[1]->outputs, "graph output", error));
    tslt_pair_list functions[2] = {{a->functions, a->function_count},
                                   {b->functions, b->function_count}};
    tslt_difference model = {.kind = TSLT_DIFFERENCE_GRAPH, .part = TSLT_LITERAL("function")};
    TSLT_TRY(tslt_diff_pairs(self->diff, self->arena, functions, model, error));
    return compare_graphs(self, error);
}

tslt_status tslt_diff_graphs(tslt_diff *diff, tslt_arena *arena, const tslt_file *const files[2],
                             const tslt_graph *const graphs[2], tslt_error *error) {
    static const tslt_graph empty;
    job self = {diff, arena, {graphs[0] ? graphs[0] : &empty, graphs[1] ? graphs[1] : &empty}};
    tslt_status status = compare_all(&self, files, error);
    tslt_buffer_free(&self.texts[0]);
    tslt_buffer_free(&self.texts[1]);
    return status;
}
