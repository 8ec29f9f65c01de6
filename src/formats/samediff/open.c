/* Lists each array of a graph as a tensor, in the order of the schema's slots. */
#include "base/text.h"
#include "file/extras.h"
#include "file/tensor_limit.h"
#include "formats/samediff/parts.h"

typedef struct model {
    const tslt_samediff_graph *graph;
    tslt_map arrays; /* from a tensor's offset to its index */
} model;

typedef struct reader {
    tslt_file *file;
    model *model;
    tslt_resident resident;
    bool has_variables; /* other than constants */
    tslt_error *error;
} reader;

static tslt_string key_of(const int64_t *offset) {
    return (tslt_string){(const char *)offset, sizeof *offset};
}

const tslt_samediff_graph *tslt_samediff_file_graph(const tslt_file *file) {
    return ((const model *)file->state)->graph;
}

const tslt_tensor *tslt_samediff_file_tensor(const tslt_file *file,
                                             const tslt_samediff_array *array) {
    if (!array)
        return NULL;
    int64_t offset = tslt_samediff_offset(file, array);
    return file->tensors
        .items[tslt_map_get(&((const model *)file->state)->arrays, key_of(&offset))];
}

/* `name` and `path` are in the file's arena, or have NULL `data` if memory ran out. */
static tslt_status add_array(reader *r, const tslt_samediff_array *array,
                             const tslt_samediff_variable *owner, tslt_role role, tslt_string name,
                             tslt_string path) {
    TSLT_NEED(name.data && path.data, r->error);
    /* A real array takes over 32 bytes; a mere reference takes 4, and as much memory to list. */
    if (r->file->tensors.count > 1024 + r->file->source->size / 32)
        return tslt_fail_limit(r->error, "the graph lists more arrays than it has room for");
    tslt_resident_touch_place(&r->resident, array);
    /* The buffer's length lies with its values, which may be far from the table. */
    if (tslt_samediff_array_has_buffer(array))
        tslt_resident_touch_place(&r->resident, tslt_samediff_array_buffer_bytes(array).data);
    tslt_tensor *tensor;
    TSLT_TRY(tslt_file_add_tensor(r->file, name, path, &tensor, r->error));
    tensor->role = role;
    tensor->offset = tslt_samediff_offset(r->file, array);
    size_t *index = tslt_map_at(&r->model->arrays, r->file->arena, key_of(&tensor->offset));
    TSLT_NEED(index, r->error);
    *index = r->file->tensors.count - 1;
    tslt_error caught;
    tslt_status status = tslt_samediff_array_read(tensor, r->file->source, array, owner, &caught);
    return tslt_tensor_catch(tensor, status, &caught, r->error);
}

static tslt_status add_placeholder(reader *r, const tslt_samediff_variable *variable) {
    tslt_buffer type = {0};
    tslt_dtype dtype = tslt_samediff_dtype(tslt_samediff_variable_dtype(variable));
    tslt_buffer_text(&type, dtype ? tslt_dtype_name(dtype) : "?");
    if (tslt_samediff_variable_has_shape(variable)) {
        tslt_buffer_text(&type, "[");
        for (size_t i = 0; i < tslt_samediff_variable_shape_count(variable); i++) {
            int64_t size = tslt_samediff_variable_shape(variable, i);
            tslt_buffer_text(&type, i ? ", " : "");
            if (size < 0)
                tslt_buffer_text(&type, "?");
            else
                tslt_buffer_integer(&type, size);
        }
        tslt_buffer_text(&type, "]");
    }
    tslt_pair input = {tslt_samediff_variable_name(variable),
                       tslt_buffer_finish(&type, r->file->arena)};
    TSLT_NEED(input.value.data, r->error);
    return tslt_file_add_pair(r->file, &r->file->inputs, input, r->error);
}

static tslt_status read_variable(reader *r, const tslt_samediff_variable *variable, size_t index) {
    tslt_arena *arena = r->file->arena;
    tslt_resident_touch_place(&r->resident, variable);
    int8_t type = tslt_samediff_variable_variabletype(variable);
    r->has_variables |= type != TSLT_SAMEDIFF_VAR_TYPE_CONSTANT;
    if (type == TSLT_SAMEDIFF_VAR_TYPE_PLACEHOLDER)
        TSLT_TRY(add_placeholder(r, variable));
    if (!tslt_samediff_variable_has_ndarray(variable))
        return TSLT_OK;
    return add_array(r, tslt_samediff_variable_ndarray(variable), variable, TSLT_ROLE_WEIGHT,
                     tslt_arena_string(arena, tslt_samediff_variable_name(variable)),
                     tslt_arena_printf(arena, "variables[%zu].ndarray", index));
}

static tslt_status read_node(reader *r, const tslt_samediff_node *node, size_t index) {
    tslt_arena *arena = r->file->arena;
    tslt_resident_touch_place(&r->resident, node);
    for (size_t i = 0; i < tslt_samediff_node_properties_count(node); i++) {
        const tslt_samediff_properties *property = tslt_samediff_node_properties(node, i);
        for (size_t k = 0; k < tslt_samediff_properties_a_count(property); k++)
            TSLT_TRY(add_array(
                r, tslt_samediff_properties_a(property, k), NULL, TSLT_ROLE_CONSTANT,
                TSLT_LITERAL(""),
                tslt_arena_printf(arena, "nodes[%zu].properties[%zu].a[%zu]", index, i, k)));
    }
    if (!tslt_samediff_node_has_scalar(node))
        return TSLT_OK;
    return add_array(r, tslt_samediff_node_scalar(node), NULL, TSLT_ROLE_CONSTANT, TSLT_LITERAL(""),
                     tslt_arena_printf(arena, "nodes[%zu].scalar", index));
}

static tslt_string join_names(tslt_arena *arena, tslt_string owner, tslt_string key) {
    tslt_buffer name = {0};
    tslt_buffer_append(&name, owner.data, owner.size);
    tslt_buffer_text(&name, "#");
    tslt_buffer_append(&name, key.data, key.size);
    return tslt_buffer_finish(&name, arena);
}

static tslt_status read_state(reader *r, const tslt_samediff_updater_state *state, size_t index) {
    tslt_arena *arena = r->file->arena;
    tslt_resident_touch_place(&r->resident, state);
    tslt_string owner = tslt_samediff_updater_state_param_name(state);
    for (size_t i = 0; i < tslt_samediff_updater_state_updater_state_values_count(state); i++) {
        tslt_string key = tslt_samediff_updater_state_updater_state_keys(state, i);
        /* Each array repeats the name, so a long one would cost more than the file holds. */
        bool is_named = key.size && owner.size <= 1024;
        TSLT_TRY(add_array(
            r, tslt_samediff_updater_state_updater_state_values(state, i), NULL, TSLT_ROLE_STATE,
            is_named ? join_names(arena, owner, key) : TSLT_LITERAL(""),
            tslt_arena_printf(arena, "updaterState[%zu].updaterStateValues[%zu]", index, i)));
    }
    return TSLT_OK;
}

static tslt_status read_sequence(reader *r, const tslt_samediff_sequence_item *item, size_t index) {
    for (size_t i = 0; i < tslt_samediff_sequence_item_associated_variable_count(item); i++)
        TSLT_TRY(
            add_array(r, tslt_samediff_sequence_item_associated_variable(item, i), NULL,
                      TSLT_ROLE_WEIGHT, TSLT_LITERAL(""),
                      tslt_arena_printf(r->file->arena,
                                        "sequenceItems[%zu].associatedVariable[%zu]", index, i)));
    return TSLT_OK;
}

static tslt_status describe(reader *r, const tslt_samediff_graph *graph) {
    tslt_file *file = r->file;
    tslt_buffer losses = {0};
    for (size_t i = 0; i < tslt_samediff_graph_loss_variables_count(graph); i++) {
        tslt_string name = tslt_samediff_graph_loss_variables(graph, i);
        tslt_buffer_text(&losses, i ? ", " : "");
        tslt_buffer_append(&losses, name.data, name.size);
    }
    tslt_pair property = {TSLT_LITERAL("loss_variables"), tslt_buffer_finish(&losses, file->arena)};
    TSLT_NEED(property.value.data, r->error);
    if (property.value.size)
        TSLT_TRY(tslt_file_add_pair(file, &file->properties, property, r->error));
    file->has_graph = tslt_samediff_graph_nodes_count(graph) > 0;
    if (file->has_graph || r->has_variables)
        TSLT_TRY(tslt_file_add_extra(file, r->error, "%s",
                                     file->has_graph ? "the graph" : "the kind of each variable"));
    if (tslt_samediff_graph_has_training_config(graph))
        TSLT_TRY(tslt_file_add_extra(file, r->error, "the training configuration"));
    return TSLT_OK;
}

static uint64_t count_arrays(reader *r, const tslt_samediff_graph *graph) {
    uint64_t count = 0;
    for (size_t i = 0; i < tslt_samediff_graph_variables_count(graph); i++) {
        const tslt_samediff_variable *variable = tslt_samediff_graph_variables(graph, i);
        tslt_resident_touch_place(&r->resident, variable);
        count += tslt_samediff_variable_has_ndarray(variable);
    }
    for (size_t i = 0; i < tslt_samediff_graph_nodes_count(graph); i++) {
        const tslt_samediff_node *node = tslt_samediff_graph_nodes(graph, i);
        tslt_resident_touch_place(&r->resident, node);
        count += tslt_samediff_node_has_scalar(node);
        for (size_t k = 0; k < tslt_samediff_node_properties_count(node); k++)
            count += tslt_samediff_properties_a_count(tslt_samediff_node_properties(node, k));
    }
    for (size_t i = 0; i < tslt_samediff_graph_updater_state_count(graph); i++)
        count += tslt_samediff_updater_state_updater_state_values_count(
            tslt_samediff_graph_updater_state(graph, i));
    for (size_t i = 0; i < tslt_samediff_graph_sequence_items_count(graph); i++)
        count += tslt_samediff_sequence_item_associated_variable_count(
            tslt_samediff_graph_sequence_items(graph, i));
    return count;
}

static tslt_status read_graph(reader *r, const tslt_samediff_graph *graph) {
    /* A reference to an array takes four bytes. */
    if (r->file->source->size / 4 > TSLT_MAX_TENSORS)
        TSLT_TRY(tslt_admit_tensors(count_arrays(r, graph), r->error));
    for (size_t i = 0; i < tslt_samediff_graph_variables_count(graph); i++)
        TSLT_TRY(read_variable(r, tslt_samediff_graph_variables(graph, i), i));
    for (size_t i = 0; i < tslt_samediff_graph_nodes_count(graph); i++)
        TSLT_TRY(read_node(r, tslt_samediff_graph_nodes(graph, i), i));
    for (size_t i = 0; i < tslt_samediff_graph_updater_state_count(graph); i++)
        TSLT_TRY(read_state(r, tslt_samediff_graph_updater_state(graph, i), i));
    for (size_t i = 0; i < tslt_samediff_graph_sequence_items_count(graph); i++)
        TSLT_TRY(read_sequence(r, tslt_samediff_graph_sequence_items(graph, i), i));
    return describe(r, graph);
}

tslt_status tslt_samediff_open(tslt_file *file, tslt_error *error) {
    reader r = {.file = file, .model = TSLT_NEW(file->arena, model), .error = error};
    TSLT_NEED(r.model, error);
    file->state = r.model;
    file->message = "FlatGraph";
    TSLT_TRY(tslt_source_in_place(file->arena, file->source, &file->source, error));
    TSLT_TRY(tslt_samediff_recognise(file->source, 0, &r.model->graph, error));
    tslt_resident_start_scattered(&r.resident, file->source);
    tslt_status status = read_graph(&r, r.model->graph);
    tslt_resident_close(&r.resident);
    return status;
}
