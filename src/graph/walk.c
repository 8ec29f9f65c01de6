#include "graph/walk.h"

#include "wire/protobuf/layout.h"

#define LOOK_AHEAD 8

typedef struct step {
    uint32_t field;
    tslt_onnx_part part;
} step;

#define STEP(field, part)                                                                          \
    { TSLT_ONNX_##field##_FIELD, TSLT_ONNX_PART_##part }

/* The fields to follow from each part. A zero ends them. */
static const step steps[TSLT_ONNX_PART_COUNT][7] = {
    [TSLT_ONNX_PART_SEQUENCE] = {STEP(SEQUENCE_TENSOR_VALUES, TENSOR),
                                 STEP(SEQUENCE_SPARSE_TENSOR_VALUES, SPARSE),
                                 STEP(SEQUENCE_SEQUENCE_VALUES, SEQUENCE),
                                 STEP(SEQUENCE_MAP_VALUES, MAP),
                                 STEP(SEQUENCE_OPTIONAL_VALUES, OPTIONAL)},
    [TSLT_ONNX_PART_MAP] = {STEP(MAP_VALUES, SEQUENCE)},
    [TSLT_ONNX_PART_OPTIONAL] = {STEP(OPTIONAL_TENSOR_VALUE, TENSOR),
                                 STEP(OPTIONAL_SPARSE_TENSOR_VALUE, SPARSE),
                                 STEP(OPTIONAL_SEQUENCE_VALUE, SEQUENCE),
                                 STEP(OPTIONAL_MAP_VALUE, MAP),
                                 STEP(OPTIONAL_OPTIONAL_VALUE, OPTIONAL)},
    [TSLT_ONNX_PART_MODEL] = {STEP(MODEL_GRAPH, GRAPH), STEP(MODEL_TRAINING_INFO, TRAINING),
                              STEP(MODEL_FUNCTIONS, FUNCTION)},
    [TSLT_ONNX_PART_TRAINING] = {STEP(TRAINING_INFO_INITIALIZATION, GRAPH),
                                 STEP(TRAINING_INFO_ALGORITHM, GRAPH)},
    [TSLT_ONNX_PART_FUNCTION] = {STEP(FUNCTION_NODE, NODE),
                                 STEP(FUNCTION_ATTRIBUTE_PROTO, ATTRIBUTE)},
    [TSLT_ONNX_PART_GRAPH] = {STEP(GRAPH_INITIALIZER, TENSOR),
                              STEP(GRAPH_SPARSE_INITIALIZER, SPARSE), STEP(GRAPH_NODE, NODE)},
    [TSLT_ONNX_PART_NODE] = {STEP(NODE_ATTRIBUTE, ATTRIBUTE)},
    [TSLT_ONNX_PART_ATTRIBUTE] = {STEP(ATTRIBUTE_T, TENSOR), STEP(ATTRIBUTE_TENSORS, TENSOR),
                                  STEP(ATTRIBUTE_SPARSE_TENSOR, SPARSE),
                                  STEP(ATTRIBUTE_SPARSE_TENSORS, SPARSE), STEP(ATTRIBUTE_G, GRAPH),
                                  STEP(ATTRIBUTE_GRAPHS, GRAPH)},
};

/* The fields of a part that lead on, as a mask. */
static uint32_t fields_to_follow(tslt_onnx_part part) {
    uint32_t mask = 0;
    for (const step *next = steps[part]; next->field; next++)
        mask |= TSLT_PB_BIT(next->field);
    return mask;
}

typedef struct walker {
    const tslt_onnx_visitor *visitor;
    void *user;
    tslt_error *error;
    uint32_t followed[TSLT_ONNX_PART_COUNT];
} walker;

static tslt_status visit_children(const walker *self, tslt_onnx_place *parent);

TSLT_INLINE tslt_status visit(const walker *self, tslt_onnx_place *place) {
    tslt_onnx_visit enter = self->visitor->enter[place->part],
                    leave = self->visitor->leave[place->part];
    if (enter)
        TSLT_TRY(enter(self->user, place, self->error));
    if (((const tslt_pb_message *)place->message)->present & self->followed[place->part])
        TSLT_TRY(visit_children(self, place));
    return leave ? leave(self->user, place, self->error) : TSLT_OK;
}

static tslt_status visit_children(const walker *self, tslt_onnx_place *parent) {
    for (const step *next = steps[parent->part]; next->field; next++) {
        size_t count;
        void *const *children = tslt_pb_children(parent->message, next->field, &count);
        for (size_t i = 0; i < count; i++) {
            if (i + LOOK_AHEAD < count)
                tslt_onnx_prefetch_node(children[i + LOOK_AHEAD]);
            TSLT_TRY(
                visit(self, &(tslt_onnx_place){children[i], next->part, next->field, i, parent}));
        }
    }
    return TSLT_OK;
}

tslt_status tslt_onnx_walk(tslt_onnx_place *root, const tslt_onnx_visitor *visitor, void *user,
                           tslt_error *error) {
    walker self = {visitor, user, error};
    /* A lone tensor has nothing to follow, and is opened in well under a microsecond. */
    for (tslt_onnx_part part = 0;
         root->part != TSLT_ONNX_PART_TENSOR && part < TSLT_ONNX_PART_COUNT; part++)
        self.followed[part] = fields_to_follow(part);
    return visit(&self, root);
}

tslt_onnx_place *tslt_onnx_place_keep(tslt_arena *arena, tslt_onnx_place *place) {
    if (place->kept)
        return place->kept;
    tslt_onnx_place *copy = tslt_arena_copy(arena, place, sizeof *place);
    if (!copy || (place->parent && !(copy->parent = tslt_onnx_place_keep(arena, place->parent))))
        return NULL;
    return place->kept = copy->kept = copy;
}

static void append_path(tslt_buffer *path, const tslt_onnx_place *place) {
    if (!place->parent)
        return;
    append_path(path, place->parent);
    const tslt_pb_field *field =
        tslt_pb_field_numbered(tslt_pb_type_of(place->parent->message), place->field);
    if (path->size)
        tslt_buffer_text(path, ".");
    tslt_buffer_text(path, field->name);
    if (field->repeated) {
        tslt_buffer_text(path, "[");
        tslt_buffer_integer(path, (int64_t)place->index);
        tslt_buffer_text(path, "]");
    }
}

tslt_string tslt_onnx_place_path(tslt_arena *arena, const tslt_onnx_place *place) {
    if (!place->parent)
        return TSLT_LITERAL("");
    tslt_buffer path = {0};
    append_path(&path, place);
    return tslt_buffer_finish(&path, arena);
}

tslt_status tslt_onnx_place_mutable(const tslt_onnx_place *place, tslt_pb_message *overlay,
                                    void **out, tslt_error *error) {
    *out = overlay;
    if (!place->parent)
        return TSLT_OK;
    TSLT_TRY(tslt_onnx_place_mutable(place->parent, overlay, out, error));
    tslt_pb_message *child;
    TSLT_TRY(tslt_pb_mutable(*out, place->field, place->index, &child, error));
    *out = child;
    return TSLT_OK;
}

const tslt_onnx_place *tslt_onnx_place_within(const tslt_onnx_place *place, tslt_onnx_part part) {
    while (place && place->part != part)
        place = place->parent;
    return place;
}

const tslt_onnx_tensor *tslt_onnx_place_values(const tslt_onnx_place *tensor) {
    return tensor->part == TSLT_ONNX_PART_SPARSE ? tslt_onnx_sparse_tensor_values(tensor->message)
                                                 : tensor->message;
}

tslt_string tslt_onnx_place_value_name(const tslt_onnx_place *tensor) {
    if (tslt_onnx_is_initializer(tensor))
        return tslt_onnx_tensor_name(tslt_onnx_place_values(tensor));
    const tslt_onnx_place *node = tensor->parent ? tensor->parent->parent : NULL;
    if (node && node->part == TSLT_ONNX_PART_NODE &&
        tslt_string_is(tslt_onnx_node_op_type(node->message), "Constant") &&
        tslt_onnx_is_default_domain(tslt_onnx_node_domain(node->message)))
        return tslt_onnx_node_output(node->message, 0);
    return TSLT_LITERAL("");
}

static const uint8_t field_of_type[] = {
#define HOLDS(type, field) [TSLT_ONNX_ATTRIBUTE_##type] = TSLT_ONNX_ATTRIBUTE_##field##_FIELD
    HOLDS(FLOAT, F),
    HOLDS(INT, I),
    HOLDS(STRING, S),
    HOLDS(TENSOR, T),
    HOLDS(GRAPH, G),
    HOLDS(FLOATS, FLOATS),
    HOLDS(INTS, INTS),
    HOLDS(STRINGS, STRINGS),
    HOLDS(TENSORS, TENSORS),
    HOLDS(GRAPHS, GRAPHS),
    HOLDS(SPARSE_TENSOR, SPARSE_TENSOR),
    HOLDS(SPARSE_TENSORS, SPARSE_TENSORS),
    HOLDS(TYPE_PROTO, TP),
    HOLDS(TYPE_PROTOS, TYPE_PROTOS)};

uint32_t tslt_onnx_attribute_field(int32_t type) {
    return (uint32_t)type < TSLT_COUNT(field_of_type) ? field_of_type[type] : 0;
}
