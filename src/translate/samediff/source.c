#include "translate/samediff/source.h"

#include "base/text.h"
#include "formats/samediff/parts.h"

/* ONNX repeats a name at each use, where SameDiff has a number. */
#define MAX_NAME_SIZE 1024

typedef struct reader {
    tslt_sd_graph *graph;
    tslt_samediff_values values;
    tslt_resident resident;
    tslt_error *error;
} reader;

static const struct {
    const char *op;
    tslt_sd_role role;
    size_t inputs; /* 0 for any number */
} roles[] = {
    {"Assert", TSLT_SD_EFFECT, 0},  {"noop", TSLT_SD_EFFECT, 0},
    {"switch", TSLT_SD_SWITCH, 2},  {"merge", TSLT_SD_MERGE, 2},
    {"enter", TSLT_SD_ENTER, 1},    {"exit", TSLT_SD_EXIT, 1},
    {"loop_cond", TSLT_SD_PASS, 1}, {"next_iteration", TSLT_SD_NEXT, 1},
};

tslt_sd_variable *tslt_sd_find(const tslt_sd_graph *graph, tslt_string name) {
    size_t index = tslt_map_get(&graph->names, name);
    return index == TSLT_ABSENT ? NULL : &graph->variables[index];
}

static tslt_status read_variable(reader *r, const tslt_samediff_variable *stored, size_t index) {
    tslt_sd_variable *variable = &r->graph->variables[index];
    tslt_string name = r->values.list.items[index]->name;
    if (name.size > MAX_NAME_SIZE)
        return tslt_fail_limit(r->error, "the name %s is longer than %d bytes",
                               tslt_quote(name).text, MAX_NAME_SIZE);
    if (tslt_map_get(&r->graph->names, name) != index)
        return tslt_fail_invalid(r->error, "duplicate_name", "two variables are called %s",
                                 tslt_quote(name).text);
    *variable = (tslt_sd_variable){.name = name, .kind = TSLT_SAMEDIFF_VAR_TYPE_ARRAY};
    if (!stored)
        return TSLT_OK;
    tslt_resident_touch_place(&r->resident, stored);
    variable->stored = stored;
    variable->kind = tslt_samediff_variable_variabletype(stored);
    variable->dtype = tslt_samediff_dtype(tslt_samediff_variable_dtype(stored));
    variable->tensor =
        tslt_samediff_file_tensor(r->graph->file, tslt_samediff_variable_ndarray(stored));
    return TSLT_OK;
}

static bool read_inputs(reader *r, tslt_sd_node *node) {
    size_t count = tslt_samediff_node_input_paired_count(node->stored);
    /* A merge may be given its condition as one more. */
    node->inputs.at = TSLT_NEW_ARRAY(r->graph->arena, tslt_sd_variable *, count + 1);
    for (size_t i = 0; node->inputs.at && i < count; i++) {
        size_t index =
            tslt_samediff_value_find(&r->values, tslt_samediff_node_input_paired(node->stored, i));
        if (index == TSLT_ABSENT)
            node->fault = "one of its inputs is not in the graph";
        else
            node->inputs.at[node->inputs.count++] = &r->graph->variables[index];
    }
    return node->inputs.at;
}

/* Takes off the numbers that ND4J appends to tell names apart: "add_2:1" gives "add". */
static tslt_string without_numbers(tslt_string name) {
    for (size_t end = name.size; end--;) {
        char letter = name.data[end];
        if ((letter == '_' || letter == ':') && end + 1 < name.size)
            name.size = end;
        else if (letter < '0' || letter > '9')
            break;
    }
    return name;
}

static bool is_default_name(tslt_string name, const tslt_sd_node *node) {
    return tslt_string_equal(without_numbers(name), without_numbers(node->name));
}

static bool read_outputs(reader *r, tslt_sd_node *node) {
    TSLT_LIST(tslt_sd_variable *) outputs = {0};
    for (int32_t id = tslt_samediff_node_id(node->stored);;) {
        size_t index = tslt_samediff_value_with_id(&r->values, id, (int32_t)outputs.count);
        if (index == TSLT_ABSENT)
            break;
        tslt_sd_variable *output = &r->graph->variables[index];
        if (output->producer)
            output->producer->fault = "another node has its id";
        if (output->producer || output->kind != TSLT_SAMEDIFF_VAR_TYPE_ARRAY)
            break;
        output->producer = node;
        output->has_default_name = is_default_name(output->name, node);
        if (!TSLT_PUSH(r->graph->arena, outputs, output))
            return false;
    }
    node->outputs = (tslt_sd_variables){outputs.items, outputs.count};
    return true;
}

static tslt_string copy_name(reader *r, tslt_string name) {
    name.size = tslt_min(name.size, MAX_NAME_SIZE);
    return tslt_arena_string(r->graph->arena, name);
}

static tslt_status read_node(reader *r, const tslt_samediff_node *stored) {
    tslt_resident_touch_place(&r->resident, stored);
    tslt_sd_node *node = TSLT_NEW(r->graph->arena, tslt_sd_node);
    TSLT_NEED(node && TSLT_PUSH(r->graph->arena, r->graph->nodes, node), r->error);
    node->stored = stored;
    node->name = copy_name(r, tslt_samediff_node_name(stored));
    node->op = copy_name(r, tslt_samediff_node_op_name(stored));
    TSLT_NEED(node->name.data && node->op.data && read_inputs(r, node) && read_outputs(r, node),
              r->error);
    for (size_t i = 0; i < TSLT_COUNT(roles); i++) {
        if (!tslt_string_is(node->op, roles[i].op))
            continue;
        if (roles[i].inputs && (node->inputs.count != roles[i].inputs || !node->outputs.count))
            node->fault = "it has the wrong number of inputs or results";
        else
            node->role = roles[i].role;
    }
    return TSLT_OK;
}

static tslt_status read_graph(reader *r, const tslt_samediff_graph *stored) {
    for (size_t i = 0; i < r->graph->variable_count; i++)
        TSLT_TRY(read_variable(r, tslt_samediff_graph_variables(stored, i), i));
    for (size_t i = 0; i < tslt_samediff_graph_nodes_count(stored); i++)
        TSLT_TRY(read_node(r, tslt_samediff_graph_nodes(stored, i)));
    return TSLT_OK;
}

tslt_status tslt_sd_read(tslt_arena *arena, const tslt_file *file, tslt_sd_graph *out,
                         tslt_error *error) {
    reader r = {.graph = out, .error = error};
    TSLT_TRY(tslt_samediff_values_of(file, arena, &r.values, error));
    size_t count = r.values.list.count;
    *out = (tslt_sd_graph){arena, file, TSLT_NEW_ARRAY(arena, tslt_sd_variable, count + 1), count,
                           r.values.names};
    TSLT_NEED(out->variables, error);
    tslt_resident_start_scattered(&r.resident, file->source);
    tslt_status status = read_graph(&r, tslt_samediff_file_graph(file));
    tslt_resident_close(&r.resident);
    return status;
}
