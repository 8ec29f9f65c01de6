/* What `diff` compares of a SameDiff graph besides its tensors and the neutral view of its nodes.
 */
#include "base/text.h"
#include "formats/samediff/parts.h"
#include "wire/flatbuffers/schema.h"

#define SLOT(name) TSLT_BIT(TSLT_SAMEDIFF_##name)

typedef struct lister {
    const tslt_file *file;
    tslt_facts *facts;
    tslt_samediff_values values;
} lister;

/* Appends "name: values; " for each of these slots that does not have its default. */
static void append_fields(const lister *self, const tslt_flat_type *type, const void *table,
                          uint32_t slots) {
    tslt_buffer *text = &self->facts->text;
    for (; table && slots; slots &= slots - 1) {
        size_t slot = (size_t)__builtin_ctz(slots);
        const tslt_flat_field *field = &type->fields[slot];
        const char *place = tslt_flat_place(table, slot);
        if (!place || (field->is_vector ? !tslt_flat_count(place)
                                        : !tslt_flat_is_offset(field) &&
                                              tslt_flat_integer(field, place) == field->otherwise))
            continue;
        tslt_buffer_printf(text, "%s%s: ", text->size ? "; " : "", field->name);
        tslt_samediff_append_field(text, self->file, type, table, slot);
    }
}

static void add(const lister *self, tslt_fact_scope scope, tslt_string name, const char *part) {
    tslt_facts_add(
        self->facts,
        (tslt_fact){.kind = TSLT_DIFFERENCE_GRAPH, .scope = scope, .name = name, .part = part});
}

static void add_property(const lister *self, const char *name) {
    if (self->facts->text.size)
        add(self, TSLT_FACT_IN_FORMAT, tslt_string_of(name), "property");
}

static void add_variable(const lister *self, const tslt_samediff_variable *variable) {
    const tslt_tensor *array =
        tslt_samediff_file_tensor(self->file, tslt_samediff_variable_ndarray(variable));
    bool is_input =
        tslt_samediff_variable_variabletype(variable) == TSLT_SAMEDIFF_VAR_TYPE_PLACEHOLDER;
    /* Arrays and inputs are compared with their own types and shapes. */
    bool has_own_type =
        array ? array->dtype != tslt_samediff_dtype(tslt_samediff_variable_dtype(variable))
              : !is_input;
    append_fields(self, &tslt_samediff_variable_descriptor, variable,
                  (has_own_type ? SLOT(VARIABLE_SLOT_DTYPE) : 0) |
                      (array || is_input ? 0 : SLOT(VARIABLE_SLOT_SHAPE)) |
                      SLOT(VARIABLE_SLOT_VARIABLETYPE) | SLOT(VARIABLE_SLOT_CONTROL_DEPS) |
                      SLOT(VARIABLE_SLOT_CONTROL_DEP_FOR_OP) |
                      SLOT(VARIABLE_SLOT_CONTROL_DEPS_FOR_VAR));
    add(self, array || is_input ? TSLT_FACT_IN_BOTH : TSLT_FACT_IN_FORMAT,
        tslt_samediff_variable_name(variable), "variable");
}

static void add_node(const lister *self, const tslt_samediff_node *node) {
    tslt_buffer *text = &self->facts->text;
    append_fields(self, &tslt_samediff_node_descriptor, node,
                  SLOT(NODE_SLOT_OP_TYPE) | SLOT(NODE_SLOT_OP_NUM) | SLOT(NODE_SLOT_INPUT) |
                      SLOT(NODE_SLOT_SCOPE_ID) | SLOT(NODE_SLOT_SCOPE_NAME) |
                      SLOT(NODE_SLOT_OUTPUT_TYPES) | SLOT(NODE_SLOT_CONTROL_DEP_FOR));
    /* The view has a property's values, but not their type and shape. */
    for (size_t i = 0; i < tslt_samediff_node_properties_count(node); i++) {
        const tslt_samediff_properties *property = tslt_samediff_node_properties(node, i);
        const tslt_flat_type *type = &tslt_samediff_properties_descriptor;
        tslt_buffer_text(text, "; ");
        tslt_buffer_add(text, tslt_samediff_properties_name(property));
        for (size_t slot = TSLT_SAMEDIFF_PROPERTIES_SLOT_I; slot <= TSLT_SAMEDIFF_PROPERTIES_SLOT_S;
             slot++)
            if (tslt_flat_count(tslt_flat_place(property, slot)))
                tslt_buffer_printf(text, " in %s", type->fields[slot].name);
        append_fields(self, type, property, SLOT(PROPERTIES_SLOT_SHAPE));
    }
    add(self, TSLT_FACT_IN_BOTH, tslt_samediff_node_name(node), "fields");
}

static void add_outputs(const lister *self, const tslt_samediff_graph *graph) {
    tslt_buffer *text = &self->facts->text;
    for (size_t i = 0; i < tslt_samediff_graph_outputs_count(graph); i++) {
        const tslt_samediff_int_pair *id = tslt_samediff_graph_outputs(graph, i);
        size_t found = tslt_samediff_value_find(&self->values, id);
        tslt_buffer_text(text, i ? ", " : "");
        if (found == TSLT_ABSENT)
            tslt_buffer_printf(text, "(%d, %d)", tslt_samediff_int_pair_first(id),
                               tslt_samediff_int_pair_second(id));
        else
            tslt_buffer_json_string(text, self->values.list.items[found]->name);
    }
    add_property(self, "outputs");
}

static void add_whole(const lister *self, const tslt_samediff_graph *graph) {
    static const uint8_t slots[] = {TSLT_SAMEDIFF_GRAPH_SLOT_PLACEHOLDERS,
                                    TSLT_SAMEDIFF_GRAPH_SLOT_LOSS_VARIABLES,
                                    TSLT_SAMEDIFF_GRAPH_SLOT_TRAINING_CONFIG};
    const tslt_flat_type *type = &tslt_samediff_graph_descriptor;
    for (size_t i = 0; i < TSLT_COUNT(slots); i++) {
        tslt_samediff_append_field(&self->facts->text, self->file, type, graph, slots[i]);
        add_property(self, type->fields[slots[i]].name);
    }
    add_outputs(self, graph);
    append_fields(
        self, &tslt_samediff_configuration_descriptor, tslt_samediff_graph_configuration(graph),
        SLOT(CONFIGURATION_SLOT_EXECUTION_MODE) | SLOT(CONFIGURATION_SLOT_PROFILING_MODE) |
            SLOT(CONFIGURATION_SLOT_OUTPUT_MODE) | SLOT(CONFIGURATION_SLOT_DIRECTION));
    add_property(self, "configuration");
}

tslt_status tslt_samediff_list_facts(const tslt_file *file, tslt_facts *facts, tslt_error *error) {
    const tslt_samediff_graph *graph;
    /* A field that the schema lacks has no known size, so it cannot be compared even as stored. */
    TSLT_TRY(tslt_samediff_recognise(file->source, TSLT_FLAT_KNOWN_ONLY, &graph, error));
    lister self = {.file = file, .facts = facts};
    TSLT_TRY(tslt_samediff_values_of(file, facts->arena, &self.values, error));
    add_whole(&self, graph);
    for (size_t i = 0; i < tslt_samediff_graph_variables_count(graph); i++)
        add_variable(&self, tslt_samediff_graph_variables(graph, i));
    for (size_t i = 0; i < tslt_samediff_graph_nodes_count(graph); i++)
        add_node(&self, tslt_samediff_graph_nodes(graph, i));
    for (size_t i = 0; i < tslt_samediff_graph_updater_state_count(graph); i++) {
        const tslt_samediff_updater_state *state = tslt_samediff_graph_updater_state(graph, i);
        append_fields(&self, &tslt_samediff_updater_state_descriptor, state,
                      SLOT(UPDATER_STATE_SLOT_UPDATER_STATE_KEYS));
        add(&self, TSLT_FACT_IN_FORMAT, tslt_samediff_updater_state_param_name(state),
            "updaterState");
    }
    for (size_t i = 0; i < tslt_samediff_graph_sequence_items_count(graph); i++) {
        const tslt_samediff_sequence_item *item = tslt_samediff_graph_sequence_items(graph, i);
        tslt_buffer_printf(&facts->text, "number %zu", i);
        add(&self, TSLT_FACT_IN_FORMAT, tslt_samediff_sequence_item_name(item), "sequence");
    }
    return TSLT_OK;
}
