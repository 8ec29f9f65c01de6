/* A graph in the DOT language. Weights and constants are named inside the nodes that use them. */
#include "base/text.h"
#include "jobs/report/report.h"

#define MAX_BOXES 2000
#define MAX_ARROWS 6000
#define MAX_LABEL 48  /* bytes of a name */
#define MAX_WEIGHTS 4 /* listed in a box */

typedef struct drawing {
    tslt_arena *arena;
    const tslt_file *file;
    tslt_map makers; /* from a value to the box that makes it */
    tslt_buffer dot;
    size_t boxes, arrows;
} drawing;

/* Graphviz reads entities and backslashes in a label, so both are escaped. */
static void put_label(drawing *self, tslt_string text) {
    char escaped[6 * MAX_LABEL + 1];
    size_t size = tslt_min(text.size, MAX_LABEL);
    while (size && size < text.size && (text.data[size] & 0xC0) == 0x80)
        size--;
    tslt_escape((tslt_string){text.data, size}, TSLT_ESCAPE_HTML, escaped, sizeof escaped);
    for (const char *at = escaped; *at; at++)
        tslt_buffer_fill(&self->dot, *at, *at == '\\' ? 2 : 1);
    tslt_buffer_text(&self->dot, size < text.size ? "..." : "");
}

static const tslt_tensor *tensor_named(const drawing *self, tslt_string name) {
    size_t index = tslt_map_get(&self->file->tensor_names, name);
    return index == TSLT_ABSENT ? NULL : self->file->tensors.items[index];
}

static bool is_constant(const drawing *self, const tslt_node *node) {
    return !node->input_count && node->output_count == 1 && tensor_named(self, node->outputs[0]);
}

static bool set_maker(drawing *self, tslt_string value, size_t box) {
    size_t *maker = tslt_map_at(&self->makers, self->arena, value);
    if (maker)
        *maker = value.size ? box : TSLT_ABSENT;
    return maker;
}

static bool set_outputs(drawing *self, const tslt_node *node, size_t box) {
    bool done = true;
    for (size_t i = 0; done && i < node->output_count && !is_constant(self, node); i++)
        done = set_maker(self, node->outputs[i], box);
    return done;
}

static void put_arrow(drawing *self, tslt_string value, size_t box) {
    size_t maker = tslt_map_get(&self->makers, value);
    if (maker != TSLT_ABSENT && ++self->arrows <= MAX_ARROWS)
        tslt_buffer_printf(&self->dot, "n%zu->n%zu\n", maker, box);
}

static void put_end(drawing *self, tslt_pair end, size_t box) {
    self->boxes++;
    tslt_buffer_printf(&self->dot, "n%zu[class=end label=\"", box);
    put_label(self, end.key);
    tslt_buffer_text(&self->dot, "\\n");
    put_label(self, end.value);
    tslt_buffer_text(&self->dot, "\"]\n");
}

static void put_node(drawing *self, const tslt_node *node, size_t box) {
    size_t weights = 0;
    self->boxes++;
    tslt_buffer_printf(&self->dot, "n%zu[label=\"", box);
    put_label(self, node->op);
    for (size_t i = 0; i < node->input_count && weights < MAX_WEIGHTS; i++) {
        const tslt_tensor *tensor = tensor_named(self, node->inputs[i]);
        if (!tensor || tensor->role != TSLT_ROLE_WEIGHT)
            continue;
        weights++;
        tslt_buffer_text(&self->dot, "\\n");
        put_label(self, tensor->name);
        tslt_buffer_printf(&self->dot, " %s", tslt_shape_text(tensor->shape, tensor->rank).text);
    }
    tslt_buffer_printf(&self->dot, "\" class=%s]\n", weights ? "weighted" : "plain");
    for (size_t i = 0; i < node->input_count; i++)
        put_arrow(self, node->inputs[i], box);
}

static bool is_too_large(const drawing *self) {
    return self->boxes > MAX_BOXES || self->arrows > MAX_ARROWS;
}

/* Boxes are numbered: nodes, then inputs, then outputs. False if memory runs out. */
static bool put_graph(drawing *self, const tslt_graph *graph) {
    const tslt_pairs *inputs = &self->file->inputs, *outputs = &self->file->outputs;
    bool done = true;
    tslt_buffer_text(&self->dot, "digraph {\nbgcolor=none ranksep=0.25 nodesep=0.2 nslimit=4 "
                                 "mclimit=0.5 splines=polyline\nedge[arrowsize=0.5]\n"
                                 "node[shape=box style=rounded fontname=Helvetica fontsize=10 "
                                 "height=0.3 width=0.5 margin=\"0.12,0.05\"]\n");
    for (size_t i = 0; done && i < inputs->count && !is_too_large(self); i++)
        if (!tensor_named(self, inputs->items[i].key)) {
            put_end(self, inputs->items[i], graph->node_count + i);
            done = set_maker(self, inputs->items[i].key, graph->node_count + i);
        }
    for (size_t i = 0; done && i < graph->node_count; i++)
        done = set_outputs(self, &graph->nodes[i], i);
    /* Subgraphs may use one name for different values, and then the latest is meant. */
    for (size_t i = 0; done && i < graph->node_count && !is_too_large(self); i++)
        if (!is_constant(self, &graph->nodes[i])) {
            put_node(self, &graph->nodes[i], i);
            done = set_outputs(self, &graph->nodes[i], i);
        }
    for (size_t i = 0; i < outputs->count && !is_too_large(self); i++) {
        put_end(self, outputs->items[i], graph->node_count + inputs->count + i);
        put_arrow(self, outputs->items[i].key, graph->node_count + inputs->count + i);
    }
    tslt_buffer_text(&self->dot, "}\n");
    return done && !self->dot.failed;
}

static tslt_status draw(drawing *self, const tslt_graph *graph, tslt_buffer *html,
                        tslt_error *error) {
    TSLT_NEED(self->arena && put_graph(self, graph), error);
    const char *excuse = "The graph is too large to draw.";
    if (!is_too_large(self))
        TSLT_TRY(tslt_graphviz_draw((tslt_string){self->dot.data, self->dot.size}, html, &excuse,
                                    error));
    if (excuse)
        tslt_buffer_printf(html, "<p>%s</p>", excuse);
    return TSLT_OK;
}

tslt_status tslt_report_drawing(const tslt_file *file, const tslt_graph *graph, tslt_buffer *html,
                                tslt_error *error) {
    drawing self = {tslt_arena_new(), file};
    tslt_status status = draw(&self, graph, html, error);
    tslt_buffer_free(&self.dot);
    tslt_arena_release(self.arena);
    return status;
}
