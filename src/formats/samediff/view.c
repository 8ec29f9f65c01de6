/* The neutral view of a graph. */
#include "base/number.h"
#include "base/text.h"
#include "file/graph.h"
#include "formats/samediff/parts.h"
#include "wire/flatbuffers/schema.h"

typedef struct viewer {
    const tslt_file *file;
    tslt_graph_builder *graph;
    tslt_arena *arena;
    tslt_samediff_values values;
    tslt_buffer text;
} viewer;

/* The fields of a node that bear on what it computes. */
static const uint8_t argument_slots[] = {
    TSLT_SAMEDIFF_NODE_SLOT_EXTRA_INTEGER,    TSLT_SAMEDIFF_NODE_SLOT_EXTRA_PARAMS,
    TSLT_SAMEDIFF_NODE_SLOT_EXTRA_BOOLS,      TSLT_SAMEDIFF_NODE_SLOT_EXTRA_TYPES,
    TSLT_SAMEDIFF_NODE_SLOT_EXTRA_STRINGS,    TSLT_SAMEDIFF_NODE_SLOT_DIMENSIONS,
    TSLT_SAMEDIFF_NODE_SLOT_SCALAR,           TSLT_SAMEDIFF_NODE_SLOT_CONTROL_DEPS,
    TSLT_SAMEDIFF_NODE_SLOT_VAR_CONTROL_DEPS,
};

static void print_value(tslt_buffer *text, const tslt_file *file, const tslt_flat_field *field,
                        const char *place) {
    char number[TSLT_NUMBER_SIZE];
    if (field->kind == TSLT_FLAT_STRING) {
        tslt_buffer_json_string(text, tslt_flat_bytes(place, 1));
    } else if (field->kind == TSLT_FLAT_TABLE) {
        tslt_string name = tslt_samediff_file_tensor(file, tslt_flat_follow(place))->name;
        tslt_buffer_append(text, name.data, name.size);
    } else if (field->kind == TSLT_FLAT_DOUBLE) {
        char *end = tslt_format_f64(number, tslt_flat_double(place, 0));
        tslt_buffer_append(text, number, (size_t)(end - number));
    } else if (field->kind == TSLT_FLAT_BOOL) {
        tslt_buffer_text(text, *place ? "true" : "false");
    } else {
        int64_t value = tslt_flat_integer(field, place);
        const char *name = field->names ? tslt_flat_enum_name(field->names, value) : NULL;
        if (name)
            tslt_buffer_text(text, name);
        else
            tslt_buffer_integer(text, value);
    }
}

void tslt_samediff_append_field(tslt_buffer *text, const tslt_file *file,
                                const tslt_flat_type *type, const void *table, size_t slot) {
    const tslt_flat_field *field = &type->fields[slot];
    const char *place = tslt_flat_place(table, slot);
    size_t count = field->is_vector ? tslt_flat_count(place) : place != NULL;
    for (size_t i = 0; i < count; i++) {
        tslt_buffer_text(text, i ? ", " : "");
        print_value(text, file, field,
                    field->is_vector ? tslt_flat_item(place, i, field->size) : place);
    }
}

static void print_field(viewer *v, const tslt_flat_type *type, const void *table, size_t slot) {
    tslt_samediff_append_field(&v->text, v->file, type, table, slot);
}

/* Takes what has been printed, if anything, as an attribute. */
static bool add_attribute(viewer *v, tslt_pairs *attributes, tslt_string name) {
    if (!v->text.size || v->text.failed)
        return !v->text.failed;
    tslt_pair pair = {tslt_arena_string(v->arena, name),
                      tslt_arena_string(v->arena, tslt_buffer_string(&v->text))};
    v->text.size = 0;
    return pair.key.data && pair.value.data && TSLT_PUSH(v->arena, *attributes, pair);
}

static bool view_attributes(viewer *v, const tslt_samediff_node *node, tslt_node *out) {
    const tslt_flat_type *type = &tslt_samediff_node_descriptor;
    tslt_pairs attributes = {0};
    for (size_t i = 0; i < TSLT_COUNT(argument_slots); i++) {
        print_field(v, type, node, argument_slots[i]);
        if (!add_attribute(v, &attributes, tslt_string_of(type->fields[argument_slots[i]].name)))
            return false;
    }
    for (size_t i = 0; i < tslt_samediff_node_properties_count(node); i++) {
        const tslt_samediff_properties *property = tslt_samediff_node_properties(node, i);
        for (size_t slot = TSLT_SAMEDIFF_PROPERTIES_SLOT_I; slot <= TSLT_SAMEDIFF_PROPERTIES_SLOT_S;
             slot++)
            print_field(v, &tslt_samediff_properties_descriptor, property, slot);
        if (!add_attribute(v, &attributes, tslt_samediff_properties_name(property)))
            return false;
    }
    out->attributes = attributes.items;
    out->attribute_count = attributes.count;
    return true;
}

static tslt_string op_of(tslt_arena *arena, const tslt_samediff_node *node) {
    if (tslt_samediff_node_op_name(node).size)
        return tslt_arena_string(arena, tslt_samediff_node_op_name(node));
    return tslt_arena_printf(arena, "%d:%" PRId64, tslt_samediff_node_op_type(node),
                             tslt_samediff_node_op_num(node));
}

static bool view_node(viewer *v, const tslt_samediff_node *node, tslt_node *out) {
    *out = (tslt_node){.name = tslt_arena_string(v->arena, tslt_samediff_node_name(node)),
                       .op = op_of(v->arena, node),
                       .input_count = tslt_samediff_node_input_paired_count(node),
                       .output_count = tslt_samediff_node_output_names_count(node)};
    tslt_string *names =
        TSLT_NEW_ARRAY(v->arena, tslt_string, out->input_count + out->output_count);
    if (!names || !out->name.data || !out->op.data)
        return false;
    out->inputs = names;
    for (size_t i = 0; i < out->input_count; i++) {
        size_t found =
            tslt_samediff_value_find(&v->values, tslt_samediff_node_input_paired(node, i));
        *names++ = found == TSLT_ABSENT ? TSLT_LITERAL("") : v->values.list.items[found]->name;
    }
    out->outputs = names;
    for (size_t i = 0; i < out->output_count; i++) {
        names[i] = tslt_arena_string(v->arena, tslt_samediff_node_output_names(node, i));
        if (!names[i].data)
            return false;
    }
    return !(v->graph->parts & TSLT_GRAPH_ATTRIBUTES) || view_attributes(v, node, out);
}

static bool add_node(viewer *v, const tslt_samediff_node *node) {
    tslt_node viewed;
    if (!view_node(v, node, &viewed) ||
        tslt_graph_count_node(v->graph, &viewed.op, NULL) != TSLT_OK)
        return false;
    tslt_node *kept = tslt_graph_last_node(v->graph);
    if (!kept)
        return false;
    *kept = viewed;
    for (size_t i = 0; i < kept->input_count; i++) {
        size_t tensor = tslt_map_get(&v->file->tensor_names, kept->inputs[i]);
        if (tensor != TSLT_ABSENT && kept->inputs[i].size && !v->graph->uses[tensor].count++)
            v->graph->uses[tensor] = (tslt_use){.node = kept, .input = i, .count = 1};
    }
    return true;
}

tslt_status tslt_samediff_view(const tslt_file *file, tslt_graph_builder *graph,
                               tslt_error *error) {
    const tslt_samediff_graph *root = tslt_samediff_file_graph(file);
    viewer v = {.file = file, .graph = graph, .arena = graph->arena};
    TSLT_TRY(tslt_graph_reserve(graph, tslt_samediff_graph_nodes_count(root), error));
    TSLT_TRY(tslt_samediff_values_of(file, v.arena, &v.values, error));
    tslt_resident resident;
    tslt_resident_start_scattered(&resident, file->source);
    bool ok = true;
    for (size_t i = 0; ok && i < tslt_samediff_graph_nodes_count(root); i++) {
        const tslt_samediff_node *node = tslt_samediff_graph_nodes(root, i);
        tslt_resident_touch_place(&resident, node);
        ok = add_node(&v, node);
    }
    tslt_resident_close(&resident);
    tslt_buffer_free(&v.text);
    TSLT_NEED(ok, error);
    return TSLT_OK;
}
