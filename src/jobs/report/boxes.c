/* The graph as the page knows it: boxes, and what each takes from others and from the tensors. */
#include "base/text.h"
#include "jobs/report/report.h"

/* In bytes. A file may store a text once that many nodes show. */
#define MAX_NAME 1024
#define MAX_VALUE 200

typedef struct maker {
    tslt_arena *arena;
    tslt_boxes *boxes;
    tslt_map made_by; /* from a value of the top graph to its box */
} maker;

static size_t tensor_named(const maker *self, tslt_string name) {
    return name.size ? tslt_map_get(&self->boxes->file->tensor_names, name) : TSLT_ABSENT;
}

static bool note_value(maker *self, tslt_string name, size_t box) {
    size_t *slot = tslt_map_at(&self->made_by, self->arena, name);
    if (slot && name.size)
        *slot = box;
    return slot;
}

static bool link_by_name(maker *self, tslt_box *box, tslt_string name) {
    tslt_link link = {.name = name,
                      .node = tslt_map_get(&self->made_by, name),
                      .tensor = tensor_named(self, name)};
    return TSLT_PUSH(self->arena, box->links.inputs, link);
}

static bool add_nodes(maker *self, const tslt_node_links *links) {
    tslt_boxes *boxes = self->boxes;
    for (size_t i = 0; i < boxes->graph->node_count; i++) {
        const tslt_node *node = &boxes->graph->nodes[i];
        boxes->items[boxes->count++].node = node;
        if (links)
            boxes->items[i].links = links[i];
        for (size_t output = 0; !node->scope.size && output < node->output_count; output++)
            if (!note_value(self, node->outputs[output], i))
                return false;
    }
    return true;
}

static bool add_ends(maker *self) {
    tslt_boxes *boxes = self->boxes;
    const tslt_pairs *inputs = &boxes->file->inputs, *outputs = &boxes->file->outputs;
    for (size_t i = 0; i < inputs->count; i++) {
        tslt_pair end = inputs->items[i];
        if (!note_value(self, end.key, boxes->count))
            return false;
        boxes->items[boxes->count++] =
            (tslt_box){.end = end, .is_hidden = tensor_named(self, end.key) != TSLT_ABSENT};
    }
    for (size_t i = 0; i < outputs->count; i++) {
        tslt_box *box = &boxes->items[boxes->count++];
        *box = (tslt_box){.end = outputs->items[i], .is_output = true};
        if (!link_by_name(self, box, box->end.key))
            return false;
    }
    return true;
}

static bool link_node(maker *self, tslt_box *box, bool has_links) {
    for (size_t i = 0; !has_links && i < box->node->input_count; i++)
        if (!link_by_name(self, box, box->node->inputs[i]))
            return false;
    for (size_t i = 0; i < box->links.inputs.count; i++) {
        tslt_link *link = &box->links.inputs.items[i];
        if (link->kind == TSLT_LINK_MODEL_INPUT)
            link->node = tslt_map_get(&self->made_by, link->name);
    }
    return true;
}

/* Hides the constants that are operands, or else shows those that are results. */
static void hide_constants(tslt_boxes *boxes, bool of_operands) {
    for (size_t i = 0; i < boxes->count; i++)
        for (size_t input = 0; input < boxes->items[i].links.inputs.count; input++) {
            const tslt_link *link = &boxes->items[i].links.inputs.items[input];
            bool is_result = boxes->items[i].is_output || link->kind == TSLT_LINK_BODY_OUTPUT;
            if (link->tensor != TSLT_ABSENT && link->node < boxes->graph->node_count &&
                !boxes->items[link->node].links.inputs.count && is_result != of_operands)
                boxes->items[link->node].is_hidden = of_operands;
        }
}

tslt_status tslt_boxes_make(tslt_arena *arena, const tslt_file *file, const tslt_graph *graph,
                            tslt_boxes *out, tslt_error *error) {
    size_t count = graph->node_count + file->inputs.count + file->outputs.count;
    *out =
        (tslt_boxes){.file = file, .graph = graph, .items = TSLT_NEW_ARRAY(arena, tslt_box, count)};
    maker self = {.arena = arena, .boxes = out};
    const tslt_node_links *links = tslt_graph_links(graph);
    TSLT_NEED(out->items && add_nodes(&self, links) && add_ends(&self), error);
    for (size_t i = 0; i < graph->node_count; i++)
        TSLT_NEED(link_node(&self, &out->items[i], links), error);
    hide_constants(out, true);
    hide_constants(out, false);
    return TSLT_OK;
}

void tslt_report_type(tslt_buffer *text, const tslt_output_type *type) {
    tslt_buffer_add(text, tslt_report_start(tslt_string_of(type->name), MAX_NAME));
    if (type->rank < 0)
        return;
    tslt_buffer_text(text, "[");
    for (int axis = 0; axis < type->rank; axis++) {
        const tslt_axis_length *length = &type->shape[axis];
        tslt_buffer_text(text, axis ? ", " : "");
        if (length->expression.data)
            tslt_buffer_add(text, tslt_report_start(length->expression, MAX_NAME));
        else if (length->number >= 0)
            tslt_buffer_integer(text, length->number);
        else
            tslt_buffer_text(text, "?");
    }
    tslt_buffer_text(text, "]");
}

/* `before` is JSON, and the text follows it as a string. */
static void put_text(tslt_buffer *json, const char *before, tslt_string text, size_t most) {
    tslt_buffer_text(json, before);
    tslt_report_text(json, tslt_report_start(text, most));
    if (text.size > most && !json->failed) {
        json->size--; /* the closing quote */
        tslt_buffer_text(json, "...\"");
    }
}

static void put_index(tslt_buffer *json, const char *key, size_t index) {
    if (index != TSLT_ABSENT)
        tslt_buffer_printf(json, ",\"%s\":%zu", key, index);
}

static void put_links(tslt_buffer *json, const tslt_box *box) {
    put_text(json, ",\"path\":", box->links.path, MAX_NAME);
    if (box->links.body) {
        put_text(json, ",\"body\":", box->links.body->label, MAX_NAME);
        put_index(json, "holder", box->links.body->holder);
    }
    tslt_buffer_text(json, ",\"inputs\":[");
    for (size_t i = 0; i < box->links.inputs.count; i++) {
        const tslt_link *link = &box->links.inputs.items[i];
        put_text(json, i ? ",{\"name\":" : "{\"name\":", link->name, MAX_NAME);
        put_index(json, "box", link->node);
        put_index(json, "tensor", link->tensor);
        tslt_buffer_text(json, box->node && i >= box->node->input_count ? ",\"result\":1}" : "}");
    }
    tslt_buffer_text(json, "]");
}

static void put_node(tslt_buffer *json, const tslt_graph *graph, size_t index) {
    const tslt_node *node = &graph->nodes[index];
    put_text(json, "{\"name\":", node->name, MAX_NAME);
    put_text(json, ",\"op\":", node->op, MAX_NAME);
    tslt_buffer_text(json, ",\"outputs\":[");
    tslt_buffer type = {0};
    for (size_t i = 0; i < node->output_count; i++) {
        type.size = 0;
        tslt_report_type(&type, tslt_graph_output_type(graph, index, i));
        put_text(json, i ? ",[" : "[", node->outputs[i], MAX_NAME);
        put_text(json, ",", (tslt_string){type.data, type.size}, MAX_NAME);
        tslt_buffer_text(json, "]");
    }
    json->failed |= type.failed;
    tslt_buffer_free(&type);
    tslt_buffer_text(json, "],\"attributes\":[");
    for (size_t i = 0; i < node->attribute_count; i++) {
        put_text(json, i ? ",[" : "[", node->attributes[i].key, MAX_NAME);
        put_text(json, ",", node->attributes[i].value, MAX_VALUE);
        tslt_buffer_text(json, "]");
    }
    tslt_buffer_text(json, "]");
}

static void put_end(tslt_buffer *json, const tslt_box *box) {
    put_text(json, "{\"name\":", box->end.key, MAX_NAME);
    put_text(json, ",\"declared\":", box->end.value, MAX_NAME);
    tslt_buffer_printf(json, ",\"op\":\"%s\",\"outputs\":[],\"attributes\":[]",
                       box->is_output ? "Model output" : "Model input");
}

void tslt_report_boxes(const tslt_boxes *boxes, tslt_buffer *json) {
    for (size_t i = 0; i < boxes->count; i++) {
        tslt_buffer_text(json, i ? ",\n" : "\n");
        if (boxes->items[i].node)
            put_node(json, boxes->graph, i);
        else
            put_end(json, &boxes->items[i]);
        put_links(json, &boxes->items[i]);
        tslt_buffer_text(json, "}");
    }
}
