#include "formats/onnx/revise.h"

#include "base/context.h"

typedef enum sense {
    DEFINES,
    DESCRIBES,
    USES
} sense;

/* The fields that lead from a part to the name of a value. A zero ends them. */
typedef struct mention {
    tslt_onnx_part part;
    sense sense;
    uint32_t route[4];
    uint32_t scope; /* in a TrainingInfoProto, the graph in which the name holds */
} mention;

#define F(name) TSLT_ONNX_##name##_FIELD
#define KEY F(STRING_STRING_ENTRY_KEY)
#define VALUE F(STRING_STRING_ENTRY_VALUE)
#define ALGORITHM F(TRAINING_INFO_ALGORITHM)

static const mention mentions[] = {
    {TSLT_ONNX_PART_NODE, USES, {F(NODE_INPUT)}},
    {TSLT_ONNX_PART_NODE, DEFINES, {F(NODE_OUTPUT)}},
    {TSLT_ONNX_PART_NODE,
     USES,
     {F(NODE_DEVICE_CONFIGURATIONS), F(NODE_DEVICE_CONFIGURATION_SHARDING_SPEC),
      F(SHARDING_SPEC_TENSOR_NAME)}},
    {TSLT_ONNX_PART_GRAPH, DEFINES, {F(GRAPH_INPUT), F(VALUE_INFO_NAME)}},
    {TSLT_ONNX_PART_GRAPH, DEFINES, {F(GRAPH_INITIALIZER), F(TENSOR_NAME)}},
    {TSLT_ONNX_PART_GRAPH,
     DEFINES,
     {F(GRAPH_SPARSE_INITIALIZER), F(SPARSE_TENSOR_VALUES), F(TENSOR_NAME)}},
    {TSLT_ONNX_PART_GRAPH, USES, {F(GRAPH_OUTPUT), F(VALUE_INFO_NAME)}},
    {TSLT_ONNX_PART_GRAPH, DESCRIBES, {F(GRAPH_VALUE_INFO), F(VALUE_INFO_NAME)}},
    {TSLT_ONNX_PART_GRAPH,
     USES,
     {F(GRAPH_QUANTIZATION_ANNOTATION), F(TENSOR_ANNOTATION_TENSOR_NAME)}},
    {TSLT_ONNX_PART_GRAPH,
     USES,
     {F(GRAPH_QUANTIZATION_ANNOTATION), F(TENSOR_ANNOTATION_QUANT_PARAMETER_TENSOR_NAMES), VALUE}},
    {TSLT_ONNX_PART_FUNCTION, DEFINES, {F(FUNCTION_INPUT)}},
    {TSLT_ONNX_PART_FUNCTION, USES, {F(FUNCTION_OUTPUT)}},
    {TSLT_ONNX_PART_FUNCTION, DESCRIBES, {F(FUNCTION_VALUE_INFO), F(VALUE_INFO_NAME)}},
    {TSLT_ONNX_PART_TRAINING, DESCRIBES, {F(TRAINING_INFO_INITIALIZATION_BINDING), KEY}, ALGORITHM},
    {TSLT_ONNX_PART_TRAINING,
     USES,
     {F(TRAINING_INFO_INITIALIZATION_BINDING), VALUE},
     F(TRAINING_INFO_INITIALIZATION)},
    {TSLT_ONNX_PART_TRAINING, DESCRIBES, {F(TRAINING_INFO_UPDATE_BINDING), KEY}, ALGORITHM},
    {TSLT_ONNX_PART_TRAINING, USES, {F(TRAINING_INFO_UPDATE_BINDING), VALUE}, ALGORITHM},
};

/* A value that hides a revised one of the same name. */
#define UNREVISED (TSLT_ABSENT - 1)

typedef struct reviser reviser;

/* One name, at `index` in the `field` of `holder`. */
typedef struct occurrence {
    tslt_string name;
    sense sense;
    const tslt_onnx_place *scope;
    tslt_onnx_place *holder;
    uint32_t field;
    size_t index;
} occurrence;

struct reviser {
    tslt_arena *arena;
    tslt_pb_message *overlay;
    tslt_onnx_revision *revisions;
    tslt_status (*handle)(reviser *self, const occurrence *found, tslt_error *error);
    tslt_map old_names; /* to a revision with no body, or UNREVISED */
    tslt_map values;    /* from a body and one of the old names to a revision, or UNREVISED */
    tslt_map names[2];  /* those that are taken, outside and inside functions */
    bool *is_found, *in_function;
    tslt_buffer key;
};

/* ---- Finding the names ---- */

static tslt_status follow(reviser *self, occurrence found, const uint32_t *route,
                          tslt_error *error) {
    tslt_onnx_place *holder = found.holder;
    found.field = *route;
    size_t count = tslt_pb_count(holder->message, *route);
    for (found.index = 0; found.index < count; found.index++) {
        tslt_pb_value value = tslt_pb_get(holder->message, *route, found.index);
        if (route[1]) {
            occurrence inner = found;
            inner.holder = &(tslt_onnx_place){value.message, TSLT_ONNX_PART_COUNT, *route,
                                              found.index, holder};
            TSLT_TRY(follow(self, inner, route + 1, error));
        } else if (value.string.size) {
            found.name = value.string;
            TSLT_TRY(self->handle(self, &found, error));
        }
    }
    return TSLT_OK;
}

static tslt_status visit(void *user, tslt_onnx_place *place, tslt_error *error) {
    for (const mention *next = mentions; next < mentions + TSLT_COUNT(mentions); next++) {
        if (next->part != place->part)
            continue;
        tslt_onnx_place bound = {.part = TSLT_ONNX_PART_GRAPH, .parent = place};
        if (next->scope)
            bound.message = tslt_pb_get(place->message, next->scope, 0).message;
        occurrence found = {.sense = next->sense,
                            .scope = next->scope ? &bound : tslt_onnx_place_body(place),
                            .holder = place};
        TSLT_TRY(follow(user, found, next->route, error));
    }
    return TSLT_OK;
}

static tslt_status visit_all(reviser *self, const tslt_file *file, tslt_error *error) {
    static const tslt_onnx_visitor visitor = {.enter = {[TSLT_ONNX_PART_TRAINING] = visit,
                                                        [TSLT_ONNX_PART_FUNCTION] = visit,
                                                        [TSLT_ONNX_PART_GRAPH] = visit,
                                                        [TSLT_ONNX_PART_NODE] = visit}};
    tslt_onnx_place root = tslt_onnx_root_of(file);
    return tslt_onnx_walk(&root, &visitor, self, error);
}

/* Valid until the next call. On failure `data` is NULL. */
static tslt_string key_of(reviser *self, const void *body, tslt_string name) {
    self->key.size = 0;
    tslt_buffer_append(&self->key, &body, sizeof body);
    tslt_buffer_append(&self->key, name.data, name.size);
    return tslt_buffer_string(&self->key);
}

static size_t *value_at(reviser *self, const void *body, tslt_string name) {
    tslt_string key = key_of(self, body, name);
    if (key.data)
        key = tslt_arena_string(self->arena, key);
    return key.data ? tslt_map_at(&self->values, self->arena, key) : NULL;
}

static bool renames(const tslt_onnx_revision *revision) {
    return !tslt_string_equal(revision->name, revision->new_name);
}

/* ---- The first pass: what is defined where, and which names are free ---- */

static tslt_status index_revision(reviser *self, size_t index, tslt_error *error) {
    const tslt_onnx_revision *revision = &self->revisions[index];
    size_t *anywhere = tslt_map_at(&self->old_names, self->arena, revision->name);
    TSLT_NEED(anywhere, error);
    if (*anywhere == TSLT_ABSENT)
        *anywhere = UNREVISED;
    size_t *slot = revision->body ? value_at(self, revision->body, revision->name) : anywhere;
    TSLT_NEED(slot, error);
    if (!revision->body && *slot != UNREVISED)
        return tslt_fail_refused(error, "%s is renamed twice", tslt_quote(revision->name).text);
    *slot = index;
    return TSLT_OK;
}

static tslt_status note_definition(reviser *self, const occurrence *found, tslt_error *error) {
    if (found->sense != DEFINES)
        return TSLT_OK;
    bool in_function = tslt_onnx_place_within(found->scope, TSLT_ONNX_PART_FUNCTION);
    size_t index = tslt_map_get(&self->old_names, found->name);
    if (index != TSLT_ABSENT) {
        size_t *slot = value_at(self, found->scope->message, found->name);
        TSLT_NEED(slot, error);
        if (*slot == TSLT_ABSENT)
            *slot = in_function ? UNREVISED : index;
        index = *slot;
    }
    if (index < UNREVISED) {
        self->is_found[index] = true;
        self->in_function[index] = in_function;
        if (renames(&self->revisions[index]))
            return TSLT_OK;
    }
    size_t *taken = tslt_map_at(&self->names[in_function], self->arena, found->name);
    TSLT_NEED(taken, error);
    *taken = UNREVISED;
    return TSLT_OK;
}

static tslt_status claim_new_name(reviser *self, size_t index, tslt_problems *problems,
                                  tslt_error *error) {
    const tslt_onnx_revision *revision = &self->revisions[index];
    if (!revision->body && !self->is_found[index]) {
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
        revision->cast_name = tslt_buffer_finish(&text, self->arena);
        TSLT_NEED(revision->cast_name.data, error);
        size_t *owner = tslt_map_at(&self->names[false], self->arena, revision->cast_name);
        TSLT_NEED(owner, error);
        if (*owner == TSLT_ABSENT) {
            *owner = index;
            return TSLT_OK;
        }
    }
}

/* ---- The second pass: the changes ---- */

static tslt_status look_up(reviser *self, const tslt_onnx_place *scope, tslt_string name,
                           size_t *index, tslt_error *error) {
    tslt_string key = key_of(self, scope->message, name);
    TSLT_NEED(key.data, error);
    *index = tslt_map_get(&self->values, key);
    const tslt_onnx_place *around = scope->parent;
    if (*index != TSLT_ABSENT || around->part == TSLT_ONNX_PART_MODEL)
        return TSLT_OK;
    if (around->part != TSLT_ONNX_PART_TRAINING)
        return look_up(self, tslt_onnx_place_body(around), name, index, error);
    tslt_onnx_place main = {tslt_onnx_model_graph(around->parent->message),
                            .parent = around->parent};
    return look_up(self, &main, name, index, error);
}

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

static tslt_status apply(reviser *self, const occurrence *found, tslt_error *error) {
    size_t index = tslt_map_get(&self->old_names, found->name);
    if (index != TSLT_ABSENT)
        TSLT_TRY(look_up(self, found->scope, found->name, &index, error));
    if (index >= UNREVISED)
        return TSLT_OK;
    const tslt_onnx_revision *revision = &self->revisions[index];
    bool sees_cast = revision->behind_cast && found->sense == USES;
    void *holder;
    TSLT_TRY(tslt_onnx_place_mutable(found->holder, self->overlay, &holder, error));
    TSLT_TRY(tslt_pb_set(holder, found->field, found->index,
                         sees_cast ? &revision->cast_name : &revision->new_name, error));
    bool is_declaration = tslt_pb_type_of(holder) == tslt_onnx_value_info_descriptor();
    if (sees_cast || !is_declaration || revision->dtype == TSLT_DTYPE_UNKNOWN)
        return TSLT_OK;
    return redeclare(holder, revision, error);
}

static tslt_status revise(reviser *self, const tslt_file *file, size_t count, tslt_error *error) {
    self->is_found = TSLT_NEW_ARRAY(self->arena, bool, count);
    self->in_function = TSLT_NEW_ARRAY(self->arena, bool, count);
    TSLT_NEED(self->is_found && self->in_function, error);
    for (size_t i = 0; i < count; i++)
        TSLT_TRY(index_revision(self, i, error));
    self->handle = note_definition;
    TSLT_TRY(visit_all(self, file, error));
    TSLT_TRY(claim_new_names(self, count, error));
    for (size_t i = 0; i < count; i++)
        if (self->revisions[i].behind_cast)
            TSLT_TRY(claim_cast_name(self, i, error));
    self->handle = apply;
    return visit_all(self, file, error);
}

tslt_status tslt_onnx_revise(tslt_arena *arena, const tslt_file *file, tslt_pb_message *overlay,
                             tslt_onnx_revision *revisions, size_t count, tslt_error *error) {
    reviser self = {arena, overlay, revisions};
    tslt_status status = count ? revise(&self, file, count, error) : TSLT_OK;
    tslt_buffer_free(&self.key);
    return status;
}
