/* A graph in the DOT language. Weights are named inside the nodes that use them. */
#include "base/text.h"
#include "jobs/report/report.h"

#define MAX_BOXES 2000
#define MAX_ARROWS 6000
#define MAX_LABEL 48  /* bytes of a name */
#define MAX_WEIGHTS 4 /* listed in a box */

/* Graphviz reads entities and backslashes in a label, so both are escaped. */
static void put_label(tslt_buffer *dot, const char *before, tslt_string text) {
    char escaped[6 * MAX_LABEL + 1];
    tslt_buffer_text(dot, before);
    tslt_escape(tslt_report_start(text, MAX_LABEL), TSLT_ESCAPE_HTML, escaped, sizeof escaped);
    for (const char *at = escaped; *at; at++)
        tslt_buffer_fill(dot, *at, *at == '\\' ? 2 : 1);
    tslt_buffer_text(dot, text.size > MAX_LABEL ? "..." : "");
}

/* Returns how many weights the box takes. */
static size_t put_weights(tslt_buffer *dot, const tslt_file *file, const tslt_box *box) {
    size_t count = 0;
    for (size_t i = 0; i < box->links.inputs.count; i++) {
        size_t index = box->links.inputs.items[i].tensor;
        const tslt_tensor *tensor = index == TSLT_ABSENT ? NULL : file->tensors.items[index];
        if (!tensor || tensor->role != TSLT_ROLE_WEIGHT || ++count > MAX_WEIGHTS)
            continue;
        put_label(dot, "\\n", box->links.inputs.items[i].name);
        tslt_buffer_printf(dot, " %s", tslt_shape_text(tensor->shape, tensor->rank).text);
    }
    if (count > MAX_WEIGHTS)
        tslt_buffer_printf(dot, "\\nand %zu more", count - MAX_WEIGHTS);
    return count;
}

static void put_first_type(tslt_buffer *dot, const tslt_graph *graph, size_t node) {
    tslt_buffer type = {0};
    tslt_report_type(&type, tslt_graph_output_type(graph, node, 0));
    if (type.size)
        put_label(dot, "\\n&#8594; ", (tslt_string){type.data, type.size});
    dot->failed |= type.failed;
    tslt_buffer_free(&type);
}

/* Returns how many braces it leaves open. A cluster that is opened again is the same cluster. */
static size_t open_clusters(tslt_buffer *dot, const tslt_body *body) {
    if (!body)
        return 0;
    size_t depth = open_clusters(dot, body->outer);
    tslt_buffer_printf(dot, "subgraph cluster%zu{", body->number);
    put_label(dot, "label=\"", body->label);
    tslt_buffer_text(dot, "\" ");
    return depth + 1;
}

static void put_box(tslt_buffer *dot, const tslt_boxes *boxes, size_t index) {
    const tslt_box *box = &boxes->items[index];
    size_t depth = open_clusters(dot, box->links.body);
    const char *kind = "end";
    tslt_buffer_printf(dot, "n%zu[id=box%zu ", index, index);
    put_label(dot, "label=\"", box->node ? box->node->op : box->end.key);
    if (box->node) {
        kind = put_weights(dot, boxes->file, box) ? "weighted" : "plain";
        put_first_type(dot, boxes->graph, index);
    } else {
        put_label(dot, "\\n", box->end.value);
    }
    tslt_buffer_printf(dot, "\" class=%s]", kind);
    tslt_buffer_fill(dot, '}', depth);
    tslt_buffer_text(dot, "\n");
}

/* Returns how many it draws. A body lies above its holder, so what is passed in points up. */
static size_t put_arrows(tslt_buffer *dot, const tslt_boxes *boxes, size_t to) {
    const tslt_node_links *links = &boxes->items[to].links;
    size_t count = 0;
    for (size_t i = 0; i < links->inputs.count; i++) {
        const tslt_link *link = &links->inputs.items[i];
        if (link->node == TSLT_ABSENT || link->node == to || boxes->items[link->node].is_hidden)
            continue;
        count++;
        if (link->kind == TSLT_LINK_BODY_INPUT)
            tslt_buffer_printf(dot, "n%zu->n%zu[dir=back style=dashed]\n", to, link->node);
        else
            tslt_buffer_printf(dot, "n%zu->n%zu%s\n", link->node, to,
                               link->kind == TSLT_LINK_BODY_OUTPUT ? "[style=dashed]" : "");
    }
    return count;
}

/* False if it is too large to draw. */
static bool put_graph(tslt_buffer *dot, const tslt_boxes *boxes) {
    tslt_buffer_text(dot, "digraph {\nbgcolor=none ranksep=0.25 nodesep=0.2 nslimit=4 mclimit=0.5 "
                          "splines=polyline fontname=Helvetica fontsize=10 labeljust=l\n"
                          "edge[arrowsize=0.5]\n"
                          "node[shape=box style=rounded fontname=Helvetica fontsize=10 "
                          "height=0.3 width=0.5 margin=\"0.12,0.05\"]\n");
    size_t drawn = 0, arrows = 0;
    for (size_t i = 0; i < boxes->count && drawn <= MAX_BOXES; i++)
        if (!boxes->items[i].is_hidden) {
            put_box(dot, boxes, i);
            drawn++;
        }
    for (size_t i = 0; i < boxes->count && arrows <= MAX_ARROWS; i++)
        arrows += put_arrows(dot, boxes, i);
    tslt_buffer_text(dot, "}\n");
    return boxes->count && drawn <= MAX_BOXES && arrows <= MAX_ARROWS;
}

static tslt_status draw(tslt_buffer *dot, const tslt_boxes *boxes, tslt_buffer *html,
                        tslt_error *error) {
    bool fits = put_graph(dot, boxes);
    TSLT_NEED(!dot->failed, error);
    const char *excuse = "The graph is too large to draw.";
    if (fits)
        TSLT_TRY(tslt_graphviz_draw((tslt_string){dot->data, dot->size}, html, &excuse, error));
    if (excuse)
        tslt_buffer_printf(html, "<p>%s</p>", excuse);
    return TSLT_OK;
}

tslt_status tslt_report_drawing(const tslt_boxes *boxes, tslt_buffer *html, tslt_error *error) {
    tslt_buffer dot = {0};
    tslt_status status = draw(&dot, boxes, html, error);
    tslt_buffer_free(&dot);
    return status;
}
