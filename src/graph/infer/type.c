/* Comparing, joining and printing types, and taking them to and from declarations. */
#include "graph/infer/marks.h"
#include "graph/names.h"

#define F(name) TSLT_ONNX_##name##_FIELD

const tslt_value_type tslt_unknown_type = {.rank = TSLT_UNKNOWN_RANK};

static bool are_numbers(const tslt_length *lengths, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!tslt_length_is_number(lengths[i]))
            return false;
    return true;
}

bool tslt_type_is_static(const tslt_value_type *type) {
    return type->rank >= 0 && are_numbers(type->shape, type->rank);
}

bool tslt_type_is_constant(const tslt_value_type *type) {
    return type->elements && are_numbers(type->elements, type->count);
}

bool tslt_type_same_shape(const tslt_value_type *a, const tslt_value_type *b) {
    if (a->rank < 0 || a->rank != b->rank)
        return false;
    for (int i = 0; i < a->rank; i++)
        if (a->shape[i] != b->shape[i] || a->shape[i] == TSLT_UNKNOWN_LENGTH)
            return false;
    return true;
}

/* `a` itself if the two agree. */
static const tslt_length *common_lengths(tslt_arena *arena, const tslt_length *a,
                                         const tslt_length *b, size_t count) {
    size_t same = 0;
    while (same < count && (a[same] == b[same] || a[same] == TSLT_UNKNOWN_LENGTH))
        same++;
    if (same == count)
        return a;
    tslt_length *common = tslt_arena_allocate(arena, count * sizeof *common);
    for (size_t i = 0; common && i < count; i++)
        common[i] = a[i] == b[i] ? a[i] : TSLT_UNKNOWN_LENGTH;
    return common;
}

const tslt_value_type *tslt_type_either(tslt_arena *arena, const tslt_value_type *a,
                                        const tslt_value_type *b) {
    if (a == b || b->marks & TSLT_MARK_ABSENT)
        return a;
    if (a->marks & TSLT_MARK_ABSENT)
        return b;
    if (a->kind != b->kind)
        return &tslt_unknown_type;
    tslt_value_type both = {.kind = a->kind,
                            .dtype = a->dtype == b->dtype ? a->dtype : TSLT_DTYPE_UNKNOWN,
                            .rank = a->rank == b->rank ? a->rank : TSLT_UNKNOWN_RANK,
                            .marks = (a->marks | b->marks) & TSLT_MARK_AFTER_FAULT};
    if (both.rank > 0 && !(both.shape = common_lengths(arena, a->shape, b->shape, both.rank)))
        return NULL;
    if (a->inner && !(both.inner = tslt_type_either(arena, a->inner, b->inner)))
        return NULL;
    if (a->elements && b->elements && both.dtype && tslt_type_same_shape(a, b)) {
        both.count = a->count;
        both.marks |= TSLT_MARK_COMPUTED;
        if (!(both.elements = common_lengths(arena, a->elements, b->elements, a->count)))
            return NULL;
    }
    bool is_unchanged = both.dtype == a->dtype && both.rank == a->rank &&
                        (both.rank <= 0 || both.shape == a->shape) && both.inner == a->inner &&
                        both.elements == a->elements;
    return is_unchanged ? a : tslt_arena_copy(arena, &both, sizeof both);
}

/* ---- Declarations ---- */

static tslt_length declared_length(tslt_lengths *lengths, const tslt_pb_message *dimension) {
    const tslt_pb_slot *number = tslt_pb_slot_of(dimension, F(TENSOR_SHAPE_DIMENSION_DIM_VALUE));
    if (number)
        return (int64_t)number->bits < 0 ? TSLT_UNKNOWN_LENGTH : (int64_t)number->bits;
    tslt_string name = tslt_graph_text(dimension, F(TENSOR_SHAPE_DIMENSION_DIM_PARAM));
    /* Exporters write these for lengths that have nothing in common. */
    if (!name.size || tslt_string_is(name, "?") || tslt_string_is(name, "None") ||
        tslt_string_is(name, "-1"))
        return TSLT_UNKNOWN_LENGTH;
    return tslt_length_symbol(lengths, name);
}

/* A sparse tensor's type has the field numbers of a dense one's. */
static bool read_tensor_type(tslt_arena *arena, tslt_lengths *lengths,
                             const tslt_pb_message *declared, tslt_value_type *type) {
    type->dtype = tslt_onnx_dtype_of(tslt_pb_get(declared, F(TYPE_TENSOR_ELEM_TYPE), 0).i32);
    const tslt_pb_slot *shape = tslt_pb_slot_of(declared, F(TYPE_TENSOR_SHAPE));
    size_t rank = 0;
    void *const *axes = shape ? tslt_pb_children(shape->data, F(TENSOR_SHAPE_DIM), &rank) : NULL;
    if (!shape || rank > TSLT_MAX_RANK)
        return true;
    tslt_length *read = tslt_arena_allocate(arena, rank * sizeof *read);
    for (size_t i = 0; read && i < rank; i++)
        read[i] = declared_length(lengths, axes[i]);
    type->rank = (int)rank;
    type->shape = read;
    return read;
}

static const struct {
    uint32_t field, inner_field;
} declared_kinds[] = {
    [TSLT_VALUE_TENSOR] = {F(TYPE_TENSOR_TYPE)},
    [TSLT_VALUE_SPARSE] = {F(TYPE_SPARSE_TENSOR_TYPE)},
    [TSLT_VALUE_SEQUENCE] = {F(TYPE_SEQUENCE_TYPE), F(TYPE_SEQUENCE_ELEM_TYPE)},
    [TSLT_VALUE_OPTIONAL] = {F(TYPE_OPTIONAL_TYPE), F(TYPE_OPTIONAL_ELEM_TYPE)},
    [TSLT_VALUE_MAP] = {F(TYPE_MAP_TYPE), F(TYPE_MAP_VALUE_TYPE)},
    [TSLT_VALUE_OPAQUE] = {F(TYPE_OPAQUE_TYPE)},
};

const tslt_value_type *tslt_type_of_declared(tslt_arena *arena, tslt_lengths *lengths,
                                             const tslt_onnx_type *declared) {
    tslt_value_type type = {.kind = TSLT_VALUE_TENSOR, .rank = TSLT_UNKNOWN_RANK};
    const tslt_pb_slot *held;
    while (!(held = tslt_pb_slot_of(TSLT_PB(declared), declared_kinds[type.kind].field)))
        if (type.kind++ == TSLT_VALUE_OPAQUE)
            return &tslt_unknown_type;
    uint32_t inner = declared_kinds[type.kind].inner_field;
    if (type.kind == TSLT_VALUE_MAP)
        type.dtype = tslt_onnx_dtype_of(tslt_onnx_type_map_key_type(held->data));
    if (inner && !(type.inner = tslt_type_of_declared(
                       arena, lengths, (const void *)tslt_pb_get(held->data, inner, 0).message)))
        return NULL;
    if (type.kind <= TSLT_VALUE_SPARSE && !read_tensor_type(arena, lengths, held->data, &type))
        return NULL;
    return tslt_arena_copy(arena, &type, sizeof type);
}

tslt_status tslt_length_declare(const tslt_lengths *lengths, tslt_length length,
                                tslt_onnx_tensor_shape_dimension *axis, tslt_error *error) {
    if (tslt_length_is_number(length))
        return tslt_onnx_tensor_shape_dimension_set_dim_value(axis, length, error);
    if (!tslt_length_is_resolved(lengths, length))
        return TSLT_OK;
    tslt_buffer text = {0};
    tslt_length_append(&text, lengths, length);
    tslt_string name = tslt_buffer_string(&text);
    tslt_status status = name.data
                             ? tslt_onnx_tensor_shape_dimension_set_dim_param(axis, name, error)
                             : tslt_fail_memory(error);
    tslt_buffer_free(&text);
    return status;
}

tslt_status tslt_type_declare(const tslt_lengths *lengths, const tslt_value_type *type,
                              tslt_onnx_type *out, tslt_error *error) {
    if (!type->kind)
        return TSLT_OK;
    tslt_pb_message *held, *part;
    TSLT_TRY(
        tslt_pb_mutable(TSLT_PB_MUTABLE(out), declared_kinds[type->kind].field, 0, &held, error));
    /* A map's key_type has the number of a tensor's elem_type. */
    if (type->dtype)
        TSLT_TRY(tslt_pb_set(held, F(TYPE_TENSOR_ELEM_TYPE), 0,
                             &tslt_onnx_element_of(type->dtype)->code, error));
    if (type->inner) {
        TSLT_TRY(tslt_pb_mutable(held, declared_kinds[type->kind].inner_field, 0, &part, error));
        return tslt_type_declare(lengths, type->inner, (tslt_onnx_type *)part, error);
    }
    if (type->rank >= 0)
        TSLT_TRY(tslt_pb_mutable(held, F(TYPE_TENSOR_SHAPE), 0, &part, error));
    for (int i = 0; i < type->rank; i++) {
        tslt_onnx_tensor_shape_dimension *axis;
        TSLT_TRY(tslt_onnx_tensor_shape_add_dim((tslt_onnx_tensor_shape *)part, &axis, error));
        TSLT_TRY(tslt_length_declare(lengths, type->shape[i], axis, error));
    }
    return TSLT_OK;
}

void tslt_shape_append(tslt_buffer *text, const tslt_lengths *lengths, const tslt_length *shape,
                       size_t rank) {
    tslt_buffer_text(text, "[");
    for (size_t i = 0; i < rank; i++) {
        tslt_buffer_text(text, i ? ", " : "");
        tslt_length_append(text, lengths, shape[i]);
    }
    tslt_buffer_text(text, "]");
}

void tslt_type_append(tslt_buffer *text, const tslt_lengths *lengths, const tslt_value_type *type) {
    static const char *const starts[] = {"?",         "",     "sparse ", "sequence<",
                                         "optional<", "map<", "opaque"};
    tslt_buffer_text(text, starts[type->kind]);
    if (type->kind == TSLT_VALUE_TENSOR || type->kind == TSLT_VALUE_SPARSE ||
        type->kind == TSLT_VALUE_MAP)
        tslt_buffer_text(text, type->dtype ? tslt_dtype_name(type->dtype) : "?");
    if (type->rank >= 0 && lengths)
        tslt_shape_append(text, lengths, type->shape, type->rank);
    if (type->inner) {
        tslt_buffer_text(text, type->kind == TSLT_VALUE_MAP ? ", " : "");
        tslt_type_append(text, lengths, type->inner);
        tslt_buffer_text(text, ">");
    }
}
