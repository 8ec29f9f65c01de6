/* Nodes are paired by their first output, and those left over by their name. Their order does not
 * matter. */
#include "base/text.h"
#include "jobs/diff/diff.h"

typedef struct job {
    tslt_diff *diff;
    tslt_arena *arena;
    const tslt_graph *graphs[2];
    bool by_name;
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
    tslt_string key = self->by_name ? node->name : first_output(node);
    if (!key.size)
        return (tslt_string){0};
    if (!node->scope.size)
        return key;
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
            tslt_string_equal(a->nodes[i].scope, b->nodes[i].scope))
            tslt_pairing_join(pairing, i, i);
    TSLT_TRY(tslt_pairing_match(pairing, self->arena, key_of_node, self, error));
    self->by_name = true;
    return tslt_pairing_match(pairing, self->arena, key_of_node, self, error);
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

static tslt_status compare_listed(job *self, const tslt_pairs *a, const tslt_pairs *b,
                                  const char *part, tslt_error *error) {
    tslt_pair_list lists[2] = {{a->items, a->count}, {b->items, b->count}};
    return tslt_diff_pairs(self->diff, self->arena, lists,
                           (tslt_difference){TSLT_DIFFERENCE_GRAPH, .part = tslt_string_of(part)},
                           error);
}

/* Of a file's properties, only the versions of its operators change what the graph means. */
static tslt_status compare_opsets(job *self, const tslt_file *const files[2], tslt_error *error) {
    tslt_pairs opsets[2] = {0};
    for (size_t side = 0; side < 2; side++)
        for (size_t i = 0; i < files[side]->properties.count; i++) {
            tslt_pair property = files[side]->properties.items[i];
            if (tslt_string_starts(property.key, "opset"))
                TSLT_NEED(TSLT_PUSH(self->arena, opsets[side], property), error);
        }
    return compare_listed(self, &opsets[0], &opsets[1], "property", error);
}

static void close_graph(void *graph) {
    tslt_graph_close(graph);
}

tslt_status tslt_diff_graphs(tslt_diff *diff, tslt_arena *arena, const tslt_file *const files[2],
                             tslt_error *error) {
    static const tslt_graph empty;
    job self = {diff, arena};
    for (size_t side = 0; side < 2; side++) {
        tslt_graph *graph;
        TSLT_TRY(tslt_graph_open(files[side], &graph, error));
        TSLT_NEED(tslt_arena_own(arena, close_graph, graph), error);
        self.graphs[side] = graph ? graph : &empty;
    }
    TSLT_TRY(compare_opsets(&self, files, error));
    TSLT_TRY(compare_listed(&self, &files[0]->inputs, &files[1]->inputs, "graph input", error));
    TSLT_TRY(compare_listed(&self, &files[0]->outputs, &files[1]->outputs, "graph output", error));
    tslt_status status = compare_graphs(&self, error);
    tslt_buffer_free(&self.texts[0]);
    tslt_buffer_free(&self.texts[1]);
    return status;
}
