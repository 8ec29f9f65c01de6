#include "formats/onnx/revise.h"

#include "base/context.h"
#include "graph/graph.h"

/* The fields that lead from a part to the name of a value. A zero ends them. */
typedef struct mention {
    tslt_onnx_part part;
    bool is_use; /* and does not define or describe the value */
    uint32_t route[4];
    uint32_t scope; /* in a TrainingInfoProto, the graph in which the name holds */
} mention;

#define F(name) TSLT_ONNX_##name##_FIELD
#define KEY F(STRING_STRING_ENTRY_KEY)
#define VALUE F(STRING_STRING_ENTRY_VALUE)
#define ALGORITHM F(TRAINING_INFO_ALGORITHM)

static const mention mentions[] = {
    {TSLT_ONNX_PART_NODE, true, {F(NODE_INPUT)}},
    {TSLT_ONNX_PART_NODE, false, {F(NODE_OUTPUT)}},
    {TSLT_ONNX_PART_NODE,
     true,
     {F(NODE_DEVICE_CONFIGURATIONS), F(NODE_DEVICE_CONFIGURATION_SHARDING_SPEC),
      F(SHARDING_SPEC_TENSOR_NAME)}},
    {TSLT_ONNX_PART_GRAPH, false, {F(GRAPH_INPUT), F(VALUE_INFO_NAME)}},
    {TSLT_ONNX_PART_GRAPH, false, {F(GRAPH_INITIALIZER), F(TENSOR_NAME)}},
    {TSLT_ONNX_PART_GRAPH,
     false,
     {F(GRAPH_SPARSE_INITIALIZER), F(SPARSE_TENSOR_VALUES), F(TENSOR_NAME)}},
    {TSLT_ONNX_PART_GRAPH, true, {F(GRAPH_OUTPUT), F(VALUE_INFO_NAME)}},
    {TSLT_ONNX_PART_GRAPH, false, {F(GRAPH_VALUE_INFO), F(VALUE_INFO_NAME)}},
    {TSLT_ONNX_PART_GRAPH,
     true,
     {F(GRAPH_QUANTIZATION_ANNOTATION), F(TENSOR_ANNOTATION_TENSOR_NAME)}},
    {TSLT_ONNX_PART_GRAPH,
     true,
     {F(GRAPH_QUANTIZATION_ANNOTATION), F(TENSOR_ANNOTATION_QUANT_PARAMETER_TENSOR_NAMES), VALUE}},
    {TSLT_ONNX_PART_FUNCTION, false, {F(FUNCTION_INPUT)}},
    {TSLT_ONNX_PART_FUNCTION, true, {F(FUNCTION_OUTPUT)}},
    {TSLT_ONNX_PART_FUNCTION, false, {F(FUNCTION_VALUE_INFO), F(VALUE_INFO_NAME)}},
    {TSLT_ONNX_PART_TRAINING, false, {F(TRAINING_INFO_INITIALIZATION_BINDING), KEY}, ALGORITHM},
    {TSLT_ONNX_PART_TRAINING,
     true,
     {F(TRAINING_INFO_INITIALIZATION_BINDING), VALUE},
     F(TRAINING_INFO_INITIALIZATION)},
    {TSLT_ONNX_PART_TRAINING, false, {F(TRAINING_INFO_UPDATE_BINDING), KEY}, ALGORITHM},
    {TSLT_ONNX_PART_TRAINING, true, {F(TRAINING_INFO_UPDATE_BINDING), VALUE}, ALGORITHM},
};

#define NONE TSLT_GRAPH_NONE
/* In a table of names, one that belongs to a value that keeps it. */
#define UNREVISED (TSLT_ABSENT - 1)

typedef struct reviser {
    tslt_arena *arena;
    tslt_arena *result_arena; /* for the names of the Casts */
    tslt_pb_message *overlay;
    tslt_onnx_revision *revisions;
    tslt_resolved_graph *graph;
    uint32_t *revision_of; /* for each value, or none */
    tslt_map names[2];     /* those that are taken, outside and inside functions */
    bool *is_found, *in_function;
    uint32_t scope, next_scope;
    uint32_t initialization, algorithm; /* the scopes of the current TrainingInfoProto */
} reviser;

static bool renames(const tslt_onnx_revision *revision) {
    return !tslt_string_equal(revision->name, revision->new_name);
}

/* ---- Which values are revised, and which names are free ---- */

static tslt_status assign_revisions(reviser *self, size_t count, tslt_error *error) {
    const tslt_resolved_graph *graph = self->graph;
    tslt_map by_name = {0};
    for (uint32_t i = 0; i < count; i++) {
        const tslt_onnx_revision *revision = &self->revisions[i];
        if (revision->is_of_tensor) {
            uint32_t scope = graph->values[graph->tensors[revision->tensor].value].scope;
            self->revision_of[tslt_graph_find(graph, scope, revision->name)] = i;
            continue;
        }
        size_t *index = tslt_map_at(&by_name, self->arena, revision->name);
        TSLT_NEED(index, error);
        if (*index != TSLT_ABSENT)
            return tslt_fail_refused(error, "%s is renamed twice", tslt_quote(revision->name).text);
        *index = i;
    }
    for (uint32_t i = 0; by_name.entries.count && i < graph->value_count; i++)
        if (self->revision_of[i] == NONE && graph->scopes[graph->values[i].scope].function == NONE)
            self->revision_of[i] = (uint32_t)tslt_map_get(&by_name, graph->values[i].name);
    return TSLT_OK;
}

static tslt_status note_taken_names(reviser *self, tslt_error *error) {
    for (uint32_t i = 0; i < self->graph->value_count; i++) {
        const tslt_graph_value *value = &self->graph->values[i];
        bool in_function = self->graph->scopes[value->scope].function != NONE;
        uint32_t index = self->revision_of[i];
        if (index != NONE) {
            self->is_found[index] = true;
            self->in_function[index] = in_function;
            if (renames(&self->revisions[index]))
                continue;
        }
        size_t *taken = tslt_map_at(&self->names[in_function], self->arena, value->name);
        TSLT_NEED(taken, error);
        *taken = UNREVISED;
    }
    return TSLT_OK;
}

static tslt_status claim_new_name(reviser *self, size_t index, tslt_problems *problems,
                                  tslt_error *error) {
    const tslt_onnx_revision *revision = &self->revisions[index];
    if (!revision->is_of_tensor && !self->is_found[index]) {
        tslt_problems_add(problems, "the model has nothing called %s",
                          tslt_quote(revision->name).text);
        return TSLT_OK;
    }
    if (!renames(revision))
        return TSLT_OK;
    size_t *owner =
        tslt_map_at(&self->names[self->in_function[index]], self->arena, revision->new_name);
    TSLT_NEED(owner, error);
    if (*owner == TSLT_ABSENT && revision->new_name.size)
        *owner = index;
    /* Values that shared a name may go on sharing one. */
    else if (*owner >= UNREVISED ||
             !tslt_string_equal(self->revisions[*owner].name, revision->name))
        tslt_problems_add(problems, "%s cannot become %s: that name is %s",
                          tslt_quote(revision->name).text, tslt_quote(revision->new_name).text,
                          revision->new_name.size ? "taken" : "empty");
    return TSLT_OK;
}

static tslt_status claim_new_names(reviser *self, size_t count, tslt_error *error) {
    tslt_problems problems = {0};
    tslt_status status = TSLT_OK;
    for (size_t i = 0; status == TSLT_OK && i < count; i++)
        status = claim_new_name(self, i, &problems, error);
    tslt_status refusal =
        tslt_problems_finish(&problems, "the renames cannot be made", status ? NULL : error);
    return status == TSLT_OK ? refusal : status;
}

static tslt_status claim_cast_name(reviser *self, size_t index, tslt_error *error) {
    tslt_onnx_revision *revision = &self->revisions[index];
    for (size_t number = 0;; number = number ? number + 1 : index + 1) {
        tslt_buffer text = {0};
        tslt_buffer_append(&text, revision->new_name.data, revision->new_name.size);
        tslt_buffer_text(&text, "_cast");
        if (number)
            tslt_buffer_printf(&text, "_%zu", number);
        revision->cast_name = tslt_buffer_finish(&text, self->result_arena);
        TSLT_NEED(revision->cast_name.data, error);
        size_t *owner = tslt_map_at(&self->names[false], self->arena, revision->cast_name);
        TSLT_NEED(owner, error);
        if (*owner == TSLT_ABSENT) {
            *owner = index;
            return TSLT_OK;
        }
    }
}

/* ---- The changes ---- */

/* A sparse tensor's type has the field numbers of a dense one's. */
static tslt_status redeclare(tslt_onnx_value_info *declared, const tslt_onnx_revision *revision,
                             tslt_error *error) {
    uint32_t kind =
        tslt_pb_which(TSLT_PB(tslt_onnx_value_info_type(declared)), F(TYPE_TENSOR_TYPE));
    if (kind != F(TYPE_TENSOR_TYPE) && kind != F(TYPE_SPARSE_TENSOR_TYPE))
        return TSLT_OK;
    tslt_onnx_type *type;
    TSLT_TRY(tslt_onnx_value_info_mutable_type(declared, &type, error));
    const tslt_pb_message *old = tslt_pb_get(TSLT_PB(type), kind, 0).message;
    tslt_pb_message *new;
    TSLT_TRY(tslt_pb_mutable(TSLT_PB_MUTABLE(type),
                             revision->densified ? F(TYPE_TENSOR_TYPE) : kind, 0, &new, error));
    if (tslt_pb_has(old, F(TYPE_TENSOR_SHAPE)))
        TSLT_TRY(tslt_pb_share(new, F(TYPE_TENSOR_SHAPE), 0,
                               tslt_pb_get(old, F(TYPE_TENSOR_SHAPE), 0).message, error));
    return tslt_pb_set(new, F(TYPE_TENSOR_ELEM_TYPE), 0,
                       &tslt_onnx_element_of(revision->dtype)->code, error);
}

static tslt_status apply(reviser *self, const tslt_onnx_revision *revision, bool is_use,
                         const tslt_onnx_place *place, uint32_t field, size_t index,
                         tslt_error *error) {
    bool sees_cast = revision->behind_cast && is_use;
    void *holder;
    TSLT_TRY(tslt_onnx_place_mutable(place, self->overlay, &holder, error));
    TSLT_TRY(tslt_pb_set(holder, field, index,
                         sees_cast ? &revision->cast_name : &revision->new_name, error));
    bool is_declaration = tslt_pb_type_of(holder) == tslt_onnx_value_info_descriptor();
    if (sees_cast || !is_declaration || revision->dtype == TSLT_DTYPE_UNKNOWN)
        return TSLT_OK;
    return redeclare(holder, revision, error);
}

/* Revises each name that `route` leads to from `holder`. */
static tslt_status follow(reviser *self, bool is_use, uint32_t scope, tslt_onnx_place *holder,
                          const uint32_t *route, tslt_error *error) {
    for (size_t i = 0, count = tslt_pb_count(holder->message, *route); i < count; i++) {
        tslt_pb_value found = tslt_pb_get(holder->message, *route, i);
        if (route[1]) {
            tslt_onnx_place inner = {.message = found.message,
                                     .part = TSLT_ONNX_PART_COUNT,
                                     .field = *route,
                                     .index = i,
                                     .parent = holder};
            TSLT_TRY(follow(self, is_use, scope, &inner, route + 1, error));
            continue;
        }
        uint32_t value = tslt_graph_find(self->graph, scope, found.string);
        if (value != NONE && self->revision_of[value] != NONE)
            TSLT_TRY(apply(self, &self->revisions[self->revision_of[value]], is_use, holder, *route,
                           i, error));
    }
    return TSLT_OK;
}

static tslt_status revise_part(void *user, tslt_onnx_place *place, tslt_error *error) {
    reviser *self = user;
    for (const mention *next = mentions; next < mentions + TSLT_COUNT(mentions); next++) {
        uint32_t scope = !next->scope               ? self->scope
                         : next->scope == ALGORITHM ? self->algorithm
                                                    : self->initialization;
        if (next->part == place->part)
            TSLT_TRY(follow(self, next->is_use, scope, place, next->route, error));
    }
    if (place->part == TSLT_ONNX_PART_TRAINING)
        self->initialization = self->algorithm = TSLT_GRAPH_MAIN;
    return TSLT_OK;
}

static tslt_status enter_scope(void *user, tslt_onnx_place *place, tslt_error *error) {
    reviser *self = user;
    self->scope = self->next_scope++;
    if (place->parent->part == TSLT_ONNX_PART_TRAINING)
        *(place->field == ALGORITHM ? &self->algorithm : &self->initialization) = self->scope;
    return revise_part(self, place, error);
}

static tslt_status leave_scope(void *user, tslt_onnx_place *place, tslt_error *error) {
    (void)place, (void)error;
    reviser *self = user;
    self->scope = self->graph->scopes[self->scope].outer;
    return TSLT_OK;
}

static tslt_status revise(tslt_arena *arena, tslt_arena *result_arena, const tslt_file *file,
                          tslt_pb_message *overlay, tslt_onnx_revision *revisions, size_t count,
                          tslt_error *error) {
    static const tslt_onnx_visitor visitor = {.enter = {[TSLT_ONNX_PART_FUNCTION] = enter_scope,
                                                        [TSLT_ONNX_PART_GRAPH] = enter_scope,
                                                        [TSLT_ONNX_PART_NODE] = revise_part},
                                              .leave = {[TSLT_ONNX_PART_TRAINING] = revise_part,
                                                        [TSLT_ONNX_PART_FUNCTION] = leave_scope,
                                                        [TSLT_ONNX_PART_GRAPH] = leave_scope}};
    tslt_onnx_place root = tslt_onnx_root_of(file);
    reviser self = {
        .arena = arena, .result_arena = result_arena, .overlay = overlay, .revisions = revisions};
    /* A file that holds one value has no graph, and so nothing to rename. */
    const void *model = root.part == TSLT_ONNX_PART_MODEL
                            ? root.message
                            : tslt_pb_default(tslt_onnx_model_descriptor());
    TSLT_TRY(tslt_graph_resolve(arena, model, &self.graph, error));
    self.revision_of = TSLT_NEW_ARRAY(arena, uint32_t, self.graph->value_count);
    self.is_found = TSLT_NEW_ARRAY(arena, bool, count);
    self.in_function = TSLT_NEW_ARRAY(arena, bool, count);
    TSLT_NEED(self.revision_of && self.is_found && self.in_function, error);
    memset(self.revision_of, 0xFF, self.graph->value_count * sizeof *self.revision_of);
    TSLT_TRY(assign_revisions(&self, count, error));
    TSLT_TRY(note_taken_names(&self, error));
    TSLT_TRY(claim_new_names(&self, count, error));
    for (size_t i = 0; i < count; i++)
        if (revisions[i].behind_cast)
            TSLT_TRY(claim_cast_name(&self, i, error));
    return tslt_onnx_walk(&root, &visitor, &self, error);
}

tslt_status tslt_onnx_revise(tslt_arena *arena, const tslt_file *file, tslt_pb_message *overlay,
                             tslt_onnx_revision *revisions, size_t count, tslt_error *error) {
    if (!count)
        return TSLT_OK;
    tslt_arena *scratch = tslt_arena_new();
    TSLT_NEED(scratch, error);
    tslt_status status = revise(scratch, arena, file, overlay, revisions, count, error);
    tslt_arena_release(scratch);
    return status;
}
