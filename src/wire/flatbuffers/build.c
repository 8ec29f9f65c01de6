#include "wire/flatbuffers/build.h"

static tslt_status fail_memory(tslt_flat_builder *builder, tslt_error *error) {
    if (builder)
        builder->failed = true;
    return tslt_fail_memory(error);
}

tslt_status tslt_flat_builder_new(tslt_flat_builder **out, tslt_error *error) {
    tslt_arena *arena = tslt_arena_new();
    *out = arena ? TSLT_NEW(arena, tslt_flat_builder) : NULL;
    if (!*out) {
        tslt_arena_release(arena);
        return tslt_fail_memory(error);
    }
    (*out)->arena = arena;
    return TSLT_OK;
}

void tslt_flat_builder_free(tslt_flat_builder *builder) {
    if (builder)
        tslt_arena_release(builder->arena);
}

tslt_status tslt_flat_new(tslt_flat_builder *builder, const tslt_flat_type *type,
                          const void *original, void *out, tslt_error *error) {
    tslt_flat_draft *draft = builder ? tslt_arena_allocate(builder->arena, sizeof *draft) : NULL;
    memcpy(out, &draft, sizeof draft);
    if (!draft)
        return fail_memory(builder, error);
    *draft = (tslt_flat_draft){builder, type, original, NULL};
    return TSLT_OK;
}

/* NULL if memory runs out, now or when the draft was to be made. */
static tslt_flat_value *value_of(tslt_flat_draft *draft, size_t slot) {
    if (!draft)
        return NULL;
    if (!draft->values)
        draft->values =
            TSLT_NEW_ARRAY(draft->builder->arena, tslt_flat_value, draft->type->field_count);
    draft->builder->failed |= !draft->values;
    return draft->values ? &draft->values[slot] : NULL;
}

/* False if memory runs out. */
static bool copy_value(tslt_arena *arena, const tslt_flat_field *field, char *to,
                       const char *from) {
    if (field->kind == TSLT_FLAT_STRING) {
        tslt_string copy = tslt_arena_string(arena, *(const tslt_string *)from);
        memcpy(to, &copy, sizeof copy);
        return copy.data;
    }
    if (field->kind != TSLT_FLAT_STRUCT) {
        memcpy(to, from, tslt_flat_value_size(field));
        return true;
    }
    /* The caller's padding could hold anything. */
    memset(to, 0, field->size);
    for (size_t i = 0; i < field->type->field_count; i++) {
        const tslt_flat_field *part = &field->type->fields[i];
        memcpy(to + part->member, from + part->member, part->size);
    }
    return true;
}

void tslt_flat_clear(void *draft, size_t slot) {
    tslt_flat_value *value = value_of(draft, slot);
    if (value)
        *value = (tslt_flat_value){.state = TSLT_FLAT_CLEARED};
    if (value && ((tslt_flat_draft *)draft)->type->fields[slot].kind == TSLT_FLAT_UNION)
        tslt_flat_clear(draft, slot - 1);
}

void tslt_flat_set(void *target, size_t slot, const void *given) {
    tslt_flat_draft *draft = target;
    tslt_flat_value *value = value_of(draft, slot);
    if (!value)
        return;
    const tslt_flat_field *field = &draft->type->fields[slot];
    draft->builder->failed |= !copy_value(draft->builder->arena, field, value->bytes, given);
    value->state = TSLT_FLAT_SET;
    if (field->kind > TSLT_FLAT_STRING && !value->table)
        tslt_flat_clear(draft, slot);
}

void tslt_flat_set_member(void *draft, size_t slot, uint8_t tag, const void *member) {
    tslt_flat_set(draft, slot - 1, &tag);
    tslt_flat_set(draft, slot, &member);
}

static tslt_status status_of(const tslt_flat_draft *draft, tslt_error *error) {
    return draft && !draft->builder->failed ? TSLT_OK : tslt_fail_memory(error);
}

tslt_status tslt_flat_set_string(void *draft, size_t slot, tslt_string value, tslt_error *error) {
    tslt_flat_set(draft, slot, &value);
    return status_of(draft, error);
}

static tslt_status append(tslt_flat_draft *draft, size_t slot, const char *items, size_t count,
                          tslt_error *error) {
    const tslt_flat_field *field = &draft->type->fields[slot];
    tslt_flat_value *value = &draft->values[slot];
    tslt_arena *arena = draft->builder->arena;
    size_t size = tslt_flat_value_size(field), used = value->vector.count * size;
    if (count > value->vector.capacity - value->vector.count) {
        size_t capacity = value->vector.count + tslt_max(count, value->vector.count), bytes;
        char *grown = capacity >= count && tslt_multiply(capacity, size, &bytes)
                          ? tslt_arena_allocate(arena, bytes)
                          : NULL;
        if (!grown)
            return fail_memory(draft->builder, error);
        tslt_copy(grown, value->vector.items, used);
        value->vector.items = grown;
        value->vector.capacity = capacity;
    }
    if (count && field->kind < TSLT_FLAT_STRUCT)
        memcpy(value->vector.items + used, items, count * size);
    else
        for (size_t i = 0; i < count; i++)
            if (!copy_value(arena, field, value->vector.items + used + i * size, items + i * size))
                return fail_memory(draft->builder, error);
    value->vector.count += count;
    return TSLT_OK;
}

tslt_status tslt_flat_set_vector(void *draft, size_t slot, const void *values, size_t count,
                                 tslt_error *error) {
    tslt_flat_value *value = value_of(draft, slot);
    TSLT_NEED(value, error);
    *value = (tslt_flat_value){.state = TSLT_FLAT_SET};
    return append(draft, slot, values, count, error);
}

/* Takes a vector of the original into the draft, so that it can grow. */
static tslt_status adopt_vector(tslt_flat_draft *draft, size_t slot, tslt_error *error) {
    const tslt_flat_field *field = &draft->type->fields[slot];
    const char *place = tslt_flat_place(draft->original, slot);
    size_t count = tslt_flat_count(place);
    if (field->kind < TSLT_FLAT_STRING)
        return tslt_flat_set_vector(draft, slot, tslt_flat_bytes(place, 1).data, count, error);
    for (size_t i = 0; i < count; i++) {
        const char *item = tslt_flat_item(place, i, sizeof(uint32_t));
        tslt_flat_value value;
        if (field->type)
            TSLT_TRY(tslt_flat_new(draft->builder, field->type, tslt_flat_follow(item),
                                   &value.table, error));
        else
            value.string = tslt_flat_bytes(item, 1);
        TSLT_TRY(append(draft, slot, value.bytes, 1, error));
    }
    return TSLT_OK;
}

static tslt_status open_vector(tslt_flat_draft *draft, size_t slot, tslt_error *error) {
    tslt_flat_value *value = value_of(draft, slot);
    TSLT_NEED(value, error);
    if (value->state == TSLT_FLAT_STREAMED)
        return tslt_fail_argument(error, "a vector that streams from a tensor cannot grow");
    if (value->state == TSLT_FLAT_UNSET)
        TSLT_TRY(adopt_vector(draft, slot, error));
    value->state = TSLT_FLAT_SET;
    return TSLT_OK;
}

tslt_status tslt_flat_add(void *draft, size_t slot, const void *item, tslt_error *error) {
    TSLT_TRY(open_vector(draft, slot, error));
    return append(draft, slot, item, 1, error);
}

tslt_status tslt_flat_set_item(void *target, size_t slot, size_t index, const void *item,
                               tslt_error *error) {
    tslt_flat_draft *draft = target;
    TSLT_TRY(open_vector(draft, slot, error));
    const tslt_flat_field *field = &draft->type->fields[slot];
    char *place = draft->values[slot].vector.items + index * tslt_flat_value_size(field);
    return copy_value(draft->builder->arena, field, place, item)
               ? TSLT_OK
               : fail_memory(draft->builder, error);
}

tslt_status tslt_flat_set_blob(void *target, size_t slot, tslt_blob blob, tslt_error *error) {
    tslt_flat_draft *draft = target;
    tslt_flat_value *value = value_of(draft, slot);
    TSLT_NEED(value, error);
    const tslt_blob *copy = tslt_arena_copy(draft->builder->arena, &blob, sizeof blob);
    if (!copy)
        return fail_memory(draft->builder, error);
    *value = (tslt_flat_value){.state = TSLT_FLAT_STREAMED, .blob = copy};
    return TSLT_OK;
}

/* A member that starts with a pointer is absent if that is NULL. A vector's count follows it. */
static tslt_status set_from_member(tslt_flat_draft *draft, size_t slot, const char *member,
                                   tslt_error *error) {
    const tslt_flat_field *field = &draft->type->fields[slot];
    if (!field->is_vector && field->kind < TSLT_FLAT_STRUCT) {
        if (tslt_flat_integer(field, member) != field->otherwise)
            tslt_flat_set(draft, slot, member);
        return TSLT_OK;
    }
    const void *pointer;
    memcpy(&pointer, member, sizeof pointer);
    if (pointer && field->is_vector)
        return tslt_flat_set_vector(draft, slot, pointer, tslt_load_u64(member + sizeof pointer),
                                    error);
    if (pointer)
        tslt_flat_set(draft, slot, field->kind == TSLT_FLAT_STRUCT ? pointer : member);
    return TSLT_OK;
}

tslt_status tslt_flat_create(tslt_flat_builder *builder, const tslt_flat_type *type,
                             const void *init, void *out, tslt_error *error) {
    tslt_flat_draft *draft;
    tslt_status status = tslt_flat_new(builder, type, NULL, &draft, error);
    for (size_t slot = 0; status == TSLT_OK && slot < type->field_count; slot++)
        status =
            set_from_member(draft, slot, (const char *)init + type->fields[slot].member, error);
    if (status == TSLT_OK)
        status = status_of(draft, error);
    draft = status == TSLT_OK ? draft : NULL;
    memcpy(out, &draft, sizeof draft);
    return status;
}
