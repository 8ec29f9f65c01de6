/* What ND4J's loader takes on trust. */
#include "base/text.h"
#include "formats/samediff/parts.h"

#include <stdio.h>

typedef struct checker {
    const tslt_file *file;
    const tslt_samediff_graph *graph;
    tslt_findings *findings;
    tslt_arena *arena;
    tslt_samediff_values values;
    tslt_map node_names, node_ids;
    tslt_resident resident;
    /* The item under test. */
    const char *list;
    size_t index;
    const void *table;
    tslt_string name;
} checker;

static void visit(checker *c, const char *list, size_t index, const void *table, tslt_string name) {
    c->list = list;
    c->index = index;
    c->table = table;
    c->name = name;
    tslt_resident_touch_place(&c->resident, table);
}

static tslt_phrase path_of(const checker *c) {
    tslt_phrase path;
    snprintf(path.text, sizeof path.text, "%s[%zu]", c->list, c->index);
    return path;
}

#define REPORT(c, severity, code, ...)                                                             \
    tslt_findings_add_named((c)->findings, (c)->name, severity, code,                              \
                            tslt_string_of(path_of(c).text),                                       \
                            tslt_samediff_offset((c)->file, (c)->table), __VA_ARGS__)
#define FAULT(c, code, ...) REPORT(c, TSLT_SEVERITY_ERROR, code, __VA_ARGS__)
#define WARN(c, code, ...) REPORT(c, TSLT_SEVERITY_WARNING, code, __VA_ARGS__)

/* NULL if no variable has the name. */
static const tslt_samediff_variable *variable_named(const checker *c, tslt_string name) {
    return tslt_samediff_graph_variables(c->graph, tslt_map_get(&c->values.names, name));
}

static void check_array(checker *c, const tslt_tensor *tensor) {
    bool is_copied_raw = TSLT_BIT(tensor->dtype) & TSLT_ND4J_COPIED_RAW;
    if (tensor->fault || !tensor->count)
        return;
    if (!(TSLT_SAMEDIFF_DTYPES & TSLT_BIT(tensor->dtype)))
        tslt_findings_add(c->findings, TSLT_SEVERITY_WARNING, "nd4j_cannot_load", tensor->path,
                          tensor->offset, "ND4J 1.0.0-M2.1 cannot load an array of %s",
                          tslt_dtype_name(tensor->dtype));
    else if (is_copied_raw && tensor->stored)
        tslt_findings_add(c->findings, TSLT_SEVERITY_WARNING, "nd4j_misreads", tensor->path,
                          tensor->offset,
                          "ND4J 1.0.0-M2.1 loads wrong values, as it takes every array of %s for "
                          "little-endian and row-major",
                          tslt_dtype_name(tensor->dtype));
}

static void check_identity(checker *c, const tslt_samediff_variable *variable) {
    const tslt_samediff_value *value = c->values.list.items[c->index];
    size_t same_name = tslt_map_get(&c->values.names, value->name);
    size_t same_id = tslt_samediff_value_find(&c->values, tslt_samediff_variable_id(variable));
    if (!value->name.size)
        FAULT(c, "missing_field", "the variable has no name");
    else if (same_name != c->index)
        FAULT(c, "duplicate_name", "variables[%zu] is also called %s", same_name,
              tslt_quote(value->name).text);
    if (!tslt_samediff_variable_has_id(variable))
        FAULT(c, "missing_field", "variable %s has no id", tslt_quote(value->name).text);
    else if (same_id != c->index)
        FAULT(c, "duplicate_id", "variables[%zu] also has the id (%d, %d)", same_id, value->id[0],
              value->id[1]);
}

static void check_variable(checker *c, const tslt_samediff_variable *variable) {
    check_identity(c, variable);
    tslt_string name = tslt_samediff_variable_name(variable);
    int8_t code = tslt_samediff_variable_dtype(variable);
    int8_t type = tslt_samediff_variable_variabletype(variable);
    const tslt_tensor *tensor =
        tslt_samediff_file_tensor(c->file, tslt_samediff_variable_ndarray(variable));
    if (!tslt_samediff_dtype(code))
        FAULT(c, "bad_dtype", "variable %s has the type %d, which ND4J rejects",
              tslt_quote(name).text, code);
    else if (tensor && tensor->dtype && tensor->dtype != tslt_samediff_dtype(code))
        WARN(c, "dtype_mismatch", "variable %s is %s, but its array is %s", tslt_quote(name).text,
             tslt_dtype_name(tslt_samediff_dtype(code)), tslt_dtype_name(tensor->dtype));
    if (!tslt_samediff_var_type_name(type))
        FAULT(c, "bad_enum", "%d is not a variabletype", type);
    else if (!tensor && type <= TSLT_SAMEDIFF_VAR_TYPE_CONSTANT)
        WARN(c, "no_data", "%s is a weight or a constant, but has no array", tslt_quote(name).text);
}

static void check_op(checker *c, const tslt_samediff_node *node) {
    int8_t type = tslt_samediff_node_op_type(node);
    tslt_string op = tslt_samediff_node_op_name(node);
    if (!tslt_samediff_op_type_name(type))
        FAULT(c, "bad_enum", "%d is not an opType", type);
    if (!op.size && (type == TSLT_SAMEDIFF_OP_TYPE_CUSTOM || type == TSLT_SAMEDIFF_OP_TYPE_LOGIC))
        FAULT(c, "missing_field", "the node has no opName");
    if (tslt_string_is(op, "lstmLayer") || tslt_string_is(op, "mish"))
        WARN(c, "nd4j_cannot_load", "ND4J 1.0.0-M2.1 cannot load a graph with %s",
             tslt_quote(op).text);
    for (size_t i = 0; i < tslt_samediff_node_properties_count(node); i++)
        if (!tslt_samediff_properties_has_name(tslt_samediff_node_properties(node, i)))
            FAULT(c, "missing_field", "properties[%zu] has no name", i);
}

static void check_edges(checker *c, const tslt_samediff_node *node) {
    for (size_t i = 0; i < tslt_samediff_node_input_paired_count(node); i++) {
        const tslt_samediff_int_pair *id = tslt_samediff_node_input_paired(node, i);
        if (tslt_samediff_value_find(&c->values, id) == TSLT_ABSENT)
            FAULT(c, "unresolved_input", "input %zu is (%d, %d), and no variable has that id", i,
                  tslt_samediff_int_pair_first(id), tslt_samediff_int_pair_second(id));
    }
    size_t count = tslt_samediff_node_output_names_count(node);
    if (tslt_samediff_node_output_count(node) != count)
        FAULT(c, "output_mismatch", "the node has %zu outputs and %zu outputNames",
              tslt_samediff_node_output_count(node), count);
    for (size_t i = 0; i < count; i++) {
        tslt_string output = tslt_samediff_node_output_names(node, i);
        if (!variable_named(c, output))
            FAULT(c, "unresolved_name", "the output %s has no variable", tslt_quote(output).text);
    }
    tslt_string name = tslt_samediff_node_name(node);
    if (name.size && variable_named(c, name) && !tslt_samediff_produces(node, name))
        FAULT(c, "duplicate_name",
              "the node shares the name %s with a variable, which ND4J would take for its output",
              tslt_quote(name).text);
}

/* Gives the first node that has this key. */
static tslt_status first_with(checker *c, tslt_map *map, tslt_string key, size_t *out,
                              tslt_error *error) {
    key = tslt_arena_string(c->arena, key);
    size_t *first = key.data ? tslt_map_at(map, c->arena, key) : NULL;
    TSLT_NEED(first, error);
    *out = *first = tslt_min(*first, c->index);
    return TSLT_OK;
}

static tslt_status check_node(checker *c, const tslt_samediff_node *node, tslt_error *error) {
    tslt_string name = tslt_samediff_node_name(node);
    int32_t id = tslt_samediff_node_id(node);
    size_t same_name, same_id;
    TSLT_TRY(first_with(c, &c->node_names, name, &same_name, error));
    TSLT_TRY(first_with(c, &c->node_ids, (tslt_string){(char *)&id, sizeof id}, &same_id, error));
    if (!name.size)
        FAULT(c, "missing_field", "the node has no name");
    else if (same_name != c->index)
        FAULT(c, "duplicate_name", "nodes[%zu] is also called %s", same_name,
              tslt_quote(name).text);
    if (same_id != c->index)
        FAULT(c, "duplicate_id", "nodes[%zu] also has the id %d", same_id, id);
    check_op(c, node);
    check_edges(c, node);
    return TSLT_OK;
}

static void check_state(checker *c, const tslt_samediff_updater_state *state) {
    tslt_string name = tslt_samediff_updater_state_param_name(state);
    size_t keys = tslt_samediff_updater_state_updater_state_keys_count(state);
    size_t values = tslt_samediff_updater_state_updater_state_values_count(state);
    if (c->index == 0 && !tslt_samediff_graph_has_training_config(c->graph))
        FAULT(c, "missing_field", "there is updater state, but no trainingConfig");
    if (keys != values)
        FAULT(c, "size_mismatch", "there are %zu keys and %zu arrays", keys, values);
    if (!variable_named(c, name))
        FAULT(c, "unresolved_name", "%s is not a variable", tslt_quote(name).text);
}

static tslt_status check_graph(checker *c, tslt_error *error) {
    const tslt_samediff_graph *graph = c->graph;
    TSLT_TRY(tslt_samediff_values_of(c->file, c->arena, &c->values, error));
    for (size_t i = 0; i < tslt_samediff_graph_variables_count(graph); i++) {
        const tslt_samediff_variable *variable = tslt_samediff_graph_variables(graph, i);
        visit(c, "variables", i, variable, tslt_samediff_variable_name(variable));
        check_variable(c, variable);
    }
    for (size_t i = 0; i < tslt_samediff_graph_nodes_count(graph); i++) {
        const tslt_samediff_node *node = tslt_samediff_graph_nodes(graph, i);
        visit(c, "nodes", i, node, tslt_samediff_node_name(node));
        TSLT_TRY(check_node(c, node, error));
    }
    for (size_t i = 0; i < tslt_samediff_graph_loss_variables_count(graph); i++) {
        tslt_string name = tslt_samediff_graph_loss_variables(graph, i);
        visit(c, "lossVariables", i, name.data, name);
        if (!variable_named(c, name))
            FAULT(c, "unresolved_name", "%s is not a variable", tslt_quote(name).text);
    }
    for (size_t i = 0; i < tslt_samediff_graph_updater_state_count(graph); i++) {
        const tslt_samediff_updater_state *state = tslt_samediff_graph_updater_state(graph, i);
        visit(c, "updaterState", i, state, tslt_samediff_updater_state_param_name(state));
        check_state(c, state);
    }
    for (size_t i = 0; i < c->file->tensors.count; i++)
        check_array(c, c->file->tensors.items[i]);
    return TSLT_OK;
}

tslt_status tslt_samediff_verify(const tslt_file *file, tslt_findings *findings,
                                 tslt_error *error) {
    checker c = {file, tslt_samediff_file_graph(file), findings, tslt_arena_new()};
    TSLT_NEED(c.arena, error);
    tslt_resident_start_scattered(&c.resident, file->source);
    tslt_status status = check_graph(&c, error);
    tslt_resident_close(&c.resident);
    tslt_arena_release(c.arena);
    return status;
}
