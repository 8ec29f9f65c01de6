/* Walks the graph by its schema, and makes a draft of each table that changes. The rest is copied
 * from the file as it is written. */
#include "base/text.h"
#include "formats/samediff/renames.h"
#include "wire/flatbuffers/build.h"

#define SLOT(name) TSLT_BIT(TSLT_SAMEDIFF_##name)

/* The strings that name a variable, or a node, which is renamed with the variable of its name. */
static const struct {
    const tslt_flat_type *type;
    uint32_t slots;
} naming[] = {
    {&tslt_samediff_variable_descriptor,
     SLOT(VARIABLE_SLOT_NAME) | SLOT(VARIABLE_SLOT_CONTROL_DEPS) |
         SLOT(VARIABLE_SLOT_CONTROL_DEP_FOR_OP) | SLOT(VARIABLE_SLOT_CONTROL_DEPS_FOR_VAR)},
    {&tslt_samediff_node_descriptor,
     SLOT(NODE_SLOT_NAME) | SLOT(NODE_SLOT_OUTPUT_NAMES) | SLOT(NODE_SLOT_CONTROL_DEPS) |
         SLOT(NODE_SLOT_VAR_CONTROL_DEPS) | SLOT(NODE_SLOT_CONTROL_DEP_FOR)},
    {&tslt_samediff_properties_descriptor, SLOT(PROPERTIES_SLOT_S)},
    {&tslt_samediff_graph_descriptor,
     SLOT(GRAPH_SLOT_PLACEHOLDERS) | SLOT(GRAPH_SLOT_LOSS_VARIABLES)},
    {&tslt_samediff_updater_state_descriptor, SLOT(UPDATER_STATE_SLOT_PARAM_NAME)},
    {&tslt_samediff_sequence_item_descriptor, SLOT(SEQUENCE_ITEM_SLOT_NAME)},
};

typedef struct editor {
    tslt_flat_builder *builder;
    const tslt_change *next; /* arrays come in the order of the file's tensors */
    tslt_samediff_renames renames;
    size_t *users; /* for each value, the number of the last node that has it */
    size_t node_number;
    tslt_resident resident;
    tslt_error *error;
} editor;

static bool holds_names(const editor *e, const tslt_flat_type *type, size_t slot) {
    for (size_t i = 0; e->renames.names && i < TSLT_COUNT(naming); i++)
        if (naming[i].type == type)
            return naming[i].slots & TSLT_BIT(slot);
    return false;
}

static void enter_node(editor *e, const tslt_samediff_node *node) {
    const tslt_samediff_values *values = &e->renames.values;
    size_t inputs = tslt_samediff_node_input_paired_count(node);
    e->node_number++;
    for (size_t i = 0; i < inputs + tslt_samediff_node_output_names_count(node); i++) {
        size_t index =
            i < inputs
                ? tslt_samediff_value_find(values, tslt_samediff_node_input_paired(node, i))
                : tslt_map_get(&values->names, tslt_samediff_node_output_names(node, i - inputs));
        if (index != TSLT_ABSENT)
            e->users[index] = e->node_number;
    }
}

/* A property holds a variable as its name, like any other text. It is taken for one if the node
 * has that variable, or if the property's own name says so. */
static bool means_variable(const editor *e, const tslt_samediff_properties *property,
                           tslt_string text) {
    tslt_string name = tslt_samediff_properties_name(property);
    if (tslt_string_is(name, "frameName"))
        return false;
    return e->users[tslt_map_get(&e->renames.values.names, text)] == e->node_number ||
           tslt_string_ends(name, "Variable") || tslt_string_ends(name, "VariableName");
}

static tslt_status edit_table(editor *e, const tslt_flat_type *type, const void *table,
                              tslt_flat_draft **out);

/* A string or a draft. */
typedef union item {
    tslt_string name;
    tslt_flat_draft *table;
} item;

/* Sets `*changed` and `*out` if the string or table at `place` changes. */
static tslt_status edit_item(editor *e, const tslt_flat_draft *owner, const tslt_flat_field *field,
                             const char *place, item *out, bool *changed) {
    if (field->type) {
        TSLT_TRY(edit_table(e, field->type, tslt_flat_follow(place), &out->table));
        *changed = out->table;
        return TSLT_OK;
    }
    tslt_string text = tslt_flat_bytes(place, 1);
    out->name = tslt_samediff_new_name(&e->renames, text);
    *changed = out->name.data && (owner->type != &tslt_samediff_properties_descriptor ||
                                  means_variable(e, owner->original, text));
    return TSLT_OK;
}

static tslt_status edit_field(editor *e, tslt_flat_draft *draft, size_t slot, const char *place) {
    const tslt_flat_field *field = &draft->type->fields[slot];
    for (size_t i = 0, count = field->is_vector ? tslt_flat_count(place) : 1; i < count; i++) {
        item value;
        bool changed;
        TSLT_TRY(edit_item(e, draft, field,
                           field->is_vector ? tslt_flat_item(place, i, field->size) : place, &value,
                           &changed));
        if (changed && field->is_vector)
            TSLT_TRY(tslt_flat_set_item(draft, slot, i, &value, e->error));
        else if (changed)
            tslt_flat_set(draft, slot, &value);
    }
    return TSLT_OK;
}

/* `*out` is NULL if nothing in the table changes. */
static tslt_status edit_table(editor *e, const tslt_flat_type *type, const void *table,
                              tslt_flat_draft **out) {
    *out = NULL;
    if (type == &tslt_samediff_array_descriptor) {
        const tslt_tensor *tensor = e->next++->tensor;
        tslt_samediff_array_draft *array = NULL;
        if (tensor && tensor->count)
            TSLT_TRY(tslt_samediff_array_draft_of(e->builder, tensor, table, &array, e->error));
        *out = (tslt_flat_draft *)array;
        return TSLT_OK;
    }
    tslt_resident_touch_place(&e->resident, table);
    if (type == &tslt_samediff_node_descriptor && e->renames.names)
        enter_node(e, table);
    tslt_flat_draft draft = {e->builder, type, table};
    for (size_t slot = 0; slot < type->field_count; slot++) {
        const char *place = tslt_flat_place(table, slot);
        if (place && (type->fields[slot].type || holds_names(e, type, slot)))
            TSLT_TRY(edit_field(e, &draft, slot, place));
    }
    if (draft.values || type == &tslt_samediff_graph_descriptor) {
        *out = tslt_arena_copy(e->builder->arena, &draft, sizeof draft);
        TSLT_NEED(*out, e->error);
    }
    return TSLT_OK;
}

static tslt_status admit(const tslt_file *file, const tslt_changes *changes, tslt_error *error) {
    if (changes->metadata_count)
        return tslt_fail_refused(error, "a SameDiff graph has no place for metadata (--set-meta)");
    for (size_t i = 0; i < file->tensors.count; i++)
        if (changes->tensors[i].tensor && !changes->is_edit)
            return tslt_fail_refused(error,
                                     "a SameDiff graph's weights keep their types and layouts, "
                                     "since its ops and variables record them; for --dtype or "
                                     "--layout, convert to ONNX or to a plain tensor file");
    return TSLT_OK;
}

/* ND4J resumes training with the state of every weight or of none. */
static tslt_status leave_out_state(const tslt_file *file, const tslt_changes *changes,
                                   tslt_flat_draft *root, tslt_error *error) {
    size_t all = 0, left_out = 0;
    for (size_t i = 0; i < file->tensors.count; i++) {
        all += file->tensors.items[i]->role == TSLT_ROLE_STATE;
        left_out += changes->tensors[i].is_left_out;
    }
    if (left_out && left_out < all)
        return tslt_fail_refused(
            error, "the updater state can be left out only as a whole; --exclude '*#*' does so");
    if (left_out)
        tslt_flat_clear(root, TSLT_SAMEDIFF_GRAPH_SLOT_UPDATER_STATE);
    return TSLT_OK;
}

static tslt_status edit_graph(editor *e, const tslt_samediff_graph *graph, tslt_flat_draft **out) {
    tslt_arena *arena = e->builder->arena;
    e->users = TSLT_NEW_ARRAY(arena, size_t, e->renames.values.list.count);
    TSLT_NEED(e->users, e->error);
    TSLT_TRY(edit_table(e, &tslt_samediff_graph_descriptor, graph, out));
    tslt_string config = tslt_samediff_graph_training_config(graph), renamed = {0};
    if (e->renames.names && config.size)
        TSLT_TRY(tslt_samediff_rename_config(&e->renames, config, arena, &renamed, e->error));
    if (renamed.data)
        tslt_flat_set(*out, TSLT_SAMEDIFF_GRAPH_SLOT_TRAINING_CONFIG, &renamed);
    return TSLT_OK;
}

tslt_status tslt_samediff_rewrite(const tslt_file *file, const tslt_changes *changes,
                                  const tslt_options *options, tslt_output *output,
                                  tslt_error *error) {
    (void)options;
    TSLT_TRY(admit(file, changes, error));
    const tslt_samediff_graph *graph;
    TSLT_TRY(
        tslt_in_file(tslt_samediff_recognise(file->source, TSLT_FLAT_KNOWN_ONLY, &graph, error),
                     file->name, error));
    tslt_flat_builder builder = {.arena = output->arena, .source = file->source};
    editor e = {.builder = &builder, .next = changes->tensors, .error = error};
    TSLT_TRY(tslt_samediff_renames_of(file, changes, output->arena, &e.renames, error));
    for (size_t i = 0; i < file->tensors.count; i++)
        if (!changes->tensors[i].tensor && !changes->tensors[i].is_left_out)
            TSLT_TRY(tslt_tensor_check(file->tensors.items[i], error));
    tslt_flat_draft *root;
    tslt_resident_start_scattered(&e.resident, file->source);
    TSLT_TRY(edit_graph(&e, graph, &root));
    TSLT_TRY(leave_out_state(file, changes, root, error));
    TSLT_TRY(tslt_flat_write(root, 0, output->sink, error));
    TSLT_TRY(tslt_sink_flush(output->sink, error));
    for (size_t i = 0; i < file->tensors.count; i++)
        if (changes->tensors[i].tensor)
            TSLT_TRY(tslt_tensor_check(changes->tensors[i].tensor, error));
    return TSLT_OK;
}
