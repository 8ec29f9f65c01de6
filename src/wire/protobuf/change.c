/* Making messages and changing their fields. */
#include "wire/protobuf/layout.h"

tslt_pb_home *tslt_pb_home_new(tslt_arena *arena, const tslt_source *source) {
    tslt_pb_home *home = tslt_arena_allocate(arena, sizeof *home);
    if (home)
        *home = (tslt_pb_home){arena, source};
    return home;
}

tslt_pb_message *tslt_pb_create_at(const tslt_pb_home *home, const tslt_pb_type *type) {
    tslt_pb_message *message = home ? tslt_arena_allocate(home->arena, sizeof *message) : NULL;
    if (message)
        *message = (tslt_pb_message){.type = type, .home = home, .offset = TSLT_NO_OFFSET};
    return message;
}

tslt_pb_message *tslt_pb_create(tslt_arena *arena, const tslt_pb_type *type) {
    return tslt_pb_create_at(tslt_pb_home_new(arena, NULL), type);
}

tslt_status tslt_pb_deliver(tslt_arena *arena, tslt_pb_message *message, tslt_status status,
                            tslt_pb_message **out) {
    *out = status == TSLT_OK ? message : NULL;
    if (*out)
        message->is_root = true;
    else
        tslt_arena_release(arena);
    return status;
}

tslt_status tslt_pb_new(const tslt_pb_type *type, tslt_pb_message **out, tslt_error *error) {
    tslt_arena *arena = tslt_arena_new();
    tslt_pb_message *message = arena ? tslt_pb_create(arena, type) : NULL;
    return tslt_pb_deliver(arena, message, message ? TSLT_OK : tslt_fail_memory(error), out);
}

void tslt_pb_free(tslt_pb_message *message) {
    if (message && message->is_root)
        tslt_arena_release(message->home->arena);
}

/* ---- Slots and lists ---- */

static bool move_slots(tslt_pb_message *message, const tslt_pb_slot *from, unsigned capacity) {
    tslt_pb_slot *slots = tslt_arena_allocate(message->home->arena, capacity * sizeof *slots);
    if (!slots)
        return false;
    tslt_copy(slots, from, tslt_pb_bit_count(message->present) * sizeof *slots);
    message->slots = slots;
    message->capacity = (uint8_t)capacity;
    return true;
}

static tslt_pb_message *overlay_at(const tslt_pb_home *home, const tslt_pb_message *original) {
    tslt_pb_message *message = tslt_pb_create_at(home, original->type);
    if (!message)
        return NULL;
    message->offset = original->offset;
    message->present = original->present;
    if (!move_slots(message, original->slots, tslt_pb_bit_count(original->present) + 1))
        return NULL;
    tslt_pb_slot *slot = message->slots;
    TSLT_PB_EACH (number, message->present) {
        if (message->type->fields[number]->repeated && slot->form == TSLT_PB_PLAIN)
            slot->form = TSLT_PB_SHARED;
        slot++;
    }
    return message;
}

tslt_pb_message *tslt_pb_overlay(tslt_arena *arena, const tslt_pb_message *original) {
    const tslt_source *source = original->home ? original->home->source : NULL;
    return overlay_at(tslt_pb_home_new(arena, source), original);
}

void tslt_pb_clear(tslt_pb_message *message) {
    message->present = 0;
}

void tslt_pb_clear_field(tslt_pb_message *message, uint32_t number) {
    tslt_pb_slot *slot = tslt_pb_slot_of(message, number);
    if (!slot)
        return;
    memmove(slot, slot + 1, (tslt_pb_bit_count(message->present >> number) - 1) * sizeof *slot);
    message->present &= ~TSLT_PB_BIT(number);
}

/* Makes the field present with this slot, in place of any other member of its oneof. */
static tslt_status put_slot(tslt_pb_message *message, const tslt_pb_field *field,
                            tslt_pb_slot value, tslt_error *error) {
    uint32_t bit = TSLT_PB_BIT(field->number);
    if (!(message->present & bit)) {
        TSLT_PB_EACH (rival, message->present & field->oneof_members) {
            tslt_pb_clear_field(message, rival);
        }
        unsigned count = tslt_pb_bit_count(message->present);
        unsigned before = tslt_pb_bit_count(message->present & (bit - 1));
        if (count == message->capacity)
            TSLT_NEED(move_slots(message, message->slots, count + 4), error);
        memmove(message->slots + before + 1, message->slots + before,
                (count - before) * sizeof value);
        message->present |= bit;
    }
    message->slots[tslt_pb_bit_count(message->present & (bit - 1))] = value;
    return TSLT_OK;
}

static size_t list_room(size_t used) {
    return used <= TSLT_PB_LEAST_LIST ? TSLT_PB_LEAST_LIST
                                      : (size_t)2 << (63 - __builtin_clzll(used - 1));
}

bool tslt_pb_list_reserve(tslt_arena *arena, tslt_pb_slot *list, size_t item_size, size_t more) {
    if (more > ((size_t)1 << 48))
        return false;
    size_t used = list->size * item_size, needed = used + more * item_size;
    if (used && list->form == TSLT_PB_PLAIN && needed <= list_room(used))
        return true;
    void *items = tslt_arena_allocate(arena, list_room(needed));
    if (!items)
        return false;
    tslt_copy(items, list->data, used);
    *list = (tslt_pb_slot){.data = items, .size = list->size};
    return true;
}

/* A repeated field as a list that may be changed, with room for `more`. Put it back afterwards. */
static tslt_status open_list(tslt_pb_message *message, const tslt_pb_field *field, size_t more,
                             tslt_pb_slot *list, tslt_error *error) {
    const tslt_pb_slot *slot = tslt_pb_slot_of(message, field->number);
    *list = slot ? *slot : (tslt_pb_slot){0};
    if (slot && slot->form == TSLT_PB_RUNS) {
        *list = (tslt_pb_slot){.data = tslt_pb_runs_decode(slot->data, field->kind),
                               .size = tslt_pb_runs_count(slot->data, field->kind),
                               .form = TSLT_PB_SHARED};
        TSLT_NEED(list->data, error);
    }
    TSLT_NEED(
        tslt_pb_list_reserve(message->home->arena, list, tslt_pb_item_size(field->kind), more),
        error);
    return TSLT_OK;
}

static tslt_status append_items(tslt_pb_message *message, const tslt_pb_field *field,
                                const void *items, size_t count, tslt_error *error) {
    size_t item_size = tslt_pb_item_size(field->kind);
    tslt_pb_slot list;
    if (!count)
        return TSLT_OK;
    TSLT_TRY(open_list(message, field, count, &list, error));
    memcpy((char *)list.data + list.size * item_size, items, count * item_size);
    list.size += count;
    return put_slot(message, field, list, error);
}

tslt_status tslt_pb_store(tslt_pb_message *message, const tslt_pb_field *field, size_t index,
                          tslt_pb_slot value, tslt_error *error) {
    if (!field->repeated)
        return put_slot(message, field, value, error);
    if (index == TSLT_PB_END)
        return append_items(message, field, &value, 1, error);
    size_t item_size = tslt_pb_item_size(field->kind);
    tslt_pb_slot list;
    TSLT_TRY(open_list(message, field, 0, &list, error));
    memcpy((char *)list.data + index * item_size, &value, item_size);
    return put_slot(message, field, list, error);
}

/* ---- What callers ask for ---- */

static tslt_status fail_index(const tslt_pb_message *message, const tslt_pb_field *field,
                              size_t index, tslt_error *error) {
    return tslt_fail_argument(error, "%s.%s has %zu values, so none at index %zu",
                              message->type->name, field->name,
                              tslt_pb_count(message, field->number), index);
}

tslt_status tslt_pb_locate(const tslt_pb_message *message, uint32_t number, uint32_t kinds,
                           size_t *index, const tslt_pb_field **out, tslt_error *error) {
    const tslt_pb_field *field = *out = tslt_pb_field_numbered(message->type, number);
    if (!message->home)
        return tslt_fail_argument(error, "a default instance cannot be changed");
    if (!field)
        return tslt_fail_argument(error, "%s has no field %" PRIu32, message->type->name, number);
    if (!(kinds & TSLT_PB_BIT(field->kind)))
        return tslt_fail_argument(error, "%s.%s is of another kind", message->type->name,
                                  field->name);
    if (field->repeated && *index == TSLT_PB_END)
        return TSLT_OK;
    size_t last = field->repeated ? tslt_pb_count(message, number) : 0;
    if (*index > last)
        return fail_index(message, field, *index, error);
    if (field->repeated && *index == last)
        *index = TSLT_PB_END;
    return TSLT_OK;
}

tslt_status tslt_pb_expect(const tslt_pb_type *type, const tslt_pb_message *message,
                           tslt_error *error) {
    if (message && message->type == type)
        return TSLT_OK;
    return tslt_fail_argument(error, "a message of type %s is needed, not %s", type->name,
                              message ? message->type->name : "NULL");
}

static tslt_status copy_value(const tslt_pb_home *home, const tslt_pb_field *field,
                              const void *value, tslt_pb_slot *out, tslt_error *error) {
    *out = (tslt_pb_slot){0};
    if (field->message) {
        const tslt_pb_message *original;
        tslt_pb_message *copy;
        memcpy(&original, value, sizeof original);
        TSLT_TRY(tslt_pb_expect(field->message, original, error));
        TSLT_TRY(tslt_pb_clone(home, original, &copy, error));
        out->data = copy;
    } else if (tslt_pb_is_bytes(field->kind)) {
        const tslt_string *text = value;
        char *copy = tslt_pb_allocate_bytes(home->arena, text->size, out);
        TSLT_NEED(copy, error);
        tslt_copy(copy, text->data, text->size);
    } else {
        out->bits =
            tslt_pb_item_size(field->kind) == 4 ? tslt_load_u32(value) : tslt_load_u64(value);
        if (field->enumeration && !tslt_pb_enum_name(field->enumeration, (int32_t)out->bits))
            return tslt_fail_argument(error, "%" PRId32 " is no value of %s", (int32_t)out->bits,
                                      field->enumeration->name);
    }
    return TSLT_OK;
}

tslt_status tslt_pb_set(tslt_pb_message *message, uint32_t number, size_t index, const void *value,
                        tslt_error *error) {
    const tslt_pb_field *field;
    size_t place = index;
    tslt_pb_slot copy;
    TSLT_TRY(tslt_pb_locate(message, number, TSLT_PB_ANY_KIND, &place, &field, error));
    if (place == TSLT_PB_END)
        return fail_index(message, field, index, error);
    TSLT_TRY(copy_value(message->home, field, value, &copy, error));
    return tslt_pb_store(message, field, index, copy, error);
}

tslt_status tslt_pb_append(tslt_pb_message *message, uint32_t number, const void *values,
                           size_t count, tslt_error *error) {
    const tslt_pb_field *field;
    TSLT_TRY(
        tslt_pb_locate(message, number, TSLT_PB_ANY_KIND, &(size_t){TSLT_PB_END}, &field, error));
    if (tslt_pb_is_number(field->kind))
        return append_items(message, field, values, count, error);
    size_t stride = field->message ? sizeof(tslt_pb_message *) : sizeof(tslt_string);
    for (size_t i = 0; i < count; i++) {
        tslt_pb_slot copy;
        TSLT_TRY(copy_value(message->home, field, (const char *)values + i * stride, &copy, error));
        TSLT_TRY(append_items(message, field, &copy, 1, error));
    }
    return TSLT_OK;
}

tslt_status tslt_pb_remove(tslt_pb_message *message, uint32_t number, size_t index,
                           tslt_error *error) {
    const tslt_pb_field *field;
    TSLT_TRY(tslt_pb_locate(message, number, TSLT_PB_ANY_KIND, &(size_t){0}, &field, error));
    size_t count = tslt_pb_count(message, number), item_size = tslt_pb_item_size(field->kind);
    if (index >= count)
        return fail_index(message, field, index, error);
    if (count == 1) {
        tslt_pb_clear_field(message, number);
        return TSLT_OK;
    }
    tslt_pb_slot list;
    TSLT_TRY(open_list(message, field, 0, &list, error));
    char *item = (char *)list.data + index * item_size;
    memmove(item, item + item_size, (count - index - 1) * item_size);
    list.size--;
    return put_slot(message, field, list, error);
}

/* ---- Children ---- */

#define MESSAGE_KIND TSLT_PB_BIT(TSLT_PB_MESSAGE)

tslt_status tslt_pb_mutable(tslt_pb_message *message, uint32_t number, size_t index,
                            tslt_pb_message **out, tslt_error *error) {
    const tslt_pb_field *field;
    *out = NULL;
    TSLT_TRY(tslt_pb_locate(message, number, MESSAGE_KIND, &index, &field, error));
    tslt_pb_message *child = (tslt_pb_message *)tslt_pb_get(message, number, index).message;
    if (child->home != message->home) {
        child = child->home ? overlay_at(message->home, child)
                            : tslt_pb_create_at(message->home, field->message);
        TSLT_NEED(child, error);
        TSLT_TRY(tslt_pb_store(message, field, index, (tslt_pb_slot){.data = child}, error));
    }
    *out = child;
    return TSLT_OK;
}

tslt_status tslt_pb_share(tslt_pb_message *message, uint32_t number, size_t index,
                          const tslt_pb_message *child, tslt_error *error) {
    const tslt_pb_field *field;
    TSLT_TRY(tslt_pb_locate(message, number, MESSAGE_KIND, &index, &field, error));
    TSLT_TRY(tslt_pb_expect(field->message, child, error));
    return tslt_pb_store(message, field, index, (tslt_pb_slot){.data = (void *)child}, error);
}

tslt_status tslt_pb_give(tslt_pb_message *message, uint32_t number, size_t index,
                         tslt_pb_message *root, tslt_error *error) {
    if (!root || !root->is_root || root->home == message->home)
        return tslt_fail_argument(error, "only the root of another message can be given");
    if (!message->home) {
        tslt_pb_free(root);
        return tslt_fail_argument(error, "a default instance cannot be changed");
    }
    root->is_root = false;
    TSLT_NEED(tslt_arena_adopt(message->home->arena, root->home->arena), error);
    return tslt_pb_share(message, number, index, root, error);
}

tslt_status tslt_pb_take(tslt_pb_message *message, uint32_t number, tslt_pb_message **out,
                         tslt_error *error) {
    const tslt_pb_field *field;
    *out = NULL;
    TSLT_TRY(tslt_pb_locate(message, number, MESSAGE_KIND, &(size_t){0}, &field, error));
    if (field->repeated)
        return tslt_fail_argument(error, "%s is repeated", field->name);
    if (tslt_pb_has(message, number))
        TSLT_TRY(tslt_pb_copy(tslt_pb_get(message, number, 0).message, out, error));
    tslt_pb_clear_field(message, number);
    return TSLT_OK;
}
