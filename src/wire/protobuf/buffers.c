/* Who owns the bytes of a value. A large one has an arena of its own, which holds no message, so it
 * can pass from message to message and no two ever keep each other alive. */
#include "wire/protobuf/layout.h"

#include <stdlib.h>

#define LARGEST_SHORT_VALUE 4096

static void release_keeper(void *keeper) {
    tslt_arena_release(keeper);
}

/* Takes over `keeper`, which may be NULL. */
static bool hold(tslt_arena *arena, tslt_blob blob, tslt_arena *keeper, tslt_pb_slot *out) {
    if (keeper && !tslt_arena_own(arena, release_keeper, keeper))
        return false;
    tslt_pb_held *held = tslt_arena_allocate(arena, sizeof *held);
    if (held)
        *held = (tslt_pb_held){blob, keeper};
    *out = (tslt_pb_slot){.data = held, .form = TSLT_PB_HELD};
    return held;
}

char *tslt_pb_allocate_bytes(tslt_arena *arena, size_t size, tslt_pb_slot *out) {
    char *bytes;
    if (size <= LARGEST_SHORT_VALUE) {
        bytes = tslt_arena_allocate(arena, size + 1);
        *out = (tslt_pb_slot){.data = bytes, .size = size};
    } else {
        tslt_arena *keeper = size < SIZE_MAX ? tslt_arena_new() : NULL;
        bytes = keeper ? tslt_arena_allocate(keeper, size + 1) : NULL;
        if (!hold(arena, tslt_blob_of_memory(bytes, size), keeper, out))
            return NULL;
    }
    if (bytes)
        bytes[size] = '\0';
    return bytes;
}

tslt_status tslt_pb_set_blob(tslt_pb_message *message, uint32_t number, size_t index,
                             tslt_blob blob, tslt_error *error) {
    const tslt_pb_field *field;
    tslt_pb_slot value;
    TSLT_TRY(tslt_pb_locate(message, number, TSLT_PB_BYTES_KINDS, &index, &field, error));
    TSLT_NEED(hold(message->home->arena, blob, NULL, &value), error);
    return tslt_pb_store(message, field, index, value, error);
}

tslt_status tslt_pb_mutable_bytes(tslt_pb_message *message, uint32_t number, size_t index,
                                  size_t size, char **out, tslt_error *error) {
    const tslt_pb_field *field;
    tslt_pb_slot value;
    TSLT_TRY(tslt_pb_locate(message, number, TSLT_PB_BYTES_KINDS, &index, &field, error));
    tslt_blob old = tslt_pb_blob(message, number, index);
    size_t kept = tslt_min(old.size, size);
    TSLT_NEED(*out = tslt_pb_allocate_bytes(message->home->arena, size, &value), error);
    TSLT_TRY(tslt_blob_read(&old, 0, kept, *out, error));
    memset(*out + kept, 0, size - kept);
    return tslt_pb_store(message, field, index, value, error);
}

/* An arena that releases the buffer; NULL, with the buffer released, if memory runs out. */
static tslt_arena *keeper_of(tslt_pb_buffer buffer) {
    tslt_arena *keeper = tslt_arena_new();
    if (!keeper)
        buffer.release(buffer.owner);
    else if (tslt_arena_own(keeper, buffer.release, buffer.owner))
        return keeper;
    tslt_arena_release(keeper);
    return NULL;
}

tslt_status tslt_pb_give_bytes(tslt_pb_message *message, uint32_t number, size_t index,
                               tslt_pb_buffer buffer, tslt_error *error) {
    const tslt_pb_field *field;
    tslt_pb_slot value;
    tslt_arena *keeper = NULL;
    if (buffer.release)
        TSLT_NEED(keeper = keeper_of(buffer), error);
    tslt_status status =
        tslt_pb_locate(message, number, TSLT_PB_BYTES_KINDS, &index, &field, error);
    if (status == TSLT_OK) {
        tslt_arena *arena = message->home->arena;
        status = hold(arena, tslt_blob_of_memory(buffer.data, buffer.size), NULL, &value)
                     ? tslt_pb_store(message, field, index, value, error)
                     : tslt_fail_memory(error);
        if (status == TSLT_OK && keeper) {
            /* A new arena has room for the link, so this cannot fail. */
            ((tslt_pb_held *)value.data)->keeper = keeper;
            TSLT_NEED(tslt_arena_adopt(arena, keeper), error);
            return TSLT_OK;
        }
    }
    tslt_arena_release(keeper);
    return status;
}

tslt_status tslt_pb_take_bytes(tslt_pb_message *message, uint32_t number, tslt_pb_buffer *out,
                               tslt_error *error) {
    const tslt_pb_field *field;
    TSLT_TRY(tslt_pb_locate(message, number, TSLT_PB_BYTES_KINDS, &(size_t){0}, &field, error));
    if (field->repeated)
        return tslt_fail_argument(error, "%s is repeated", field->name);
    const tslt_pb_slot *slot = tslt_pb_slot_of(message, number);
    tslt_blob blob = tslt_pb_blob(message, number, 0);
    bool is_held = slot && slot->form == TSLT_PB_HELD;
    if (!slot || is_held || blob.source) {
        tslt_arena *keeper = is_held ? ((const tslt_pb_held *)slot->data)->keeper
                             : slot  ? message->home->keeper
                                     : NULL;
        *out = (tslt_pb_buffer){blob.data, blob.size, keeper ? release_keeper : NULL,
                                keeper ? tslt_arena_retain(keeper) : NULL};
    } else {
        char *copy = calloc(blob.size + 1, 1);
        TSLT_NEED(copy, error);
        tslt_copy(copy, blob.data, blob.size);
        *out = (tslt_pb_buffer){copy, blob.size, free, copy};
    }
    tslt_pb_clear_field(message, number);
    return TSLT_OK;
}

tslt_status tslt_pb_move_values(tslt_pb_message *message,
                                bool (*move)(void *user, tslt_blob *value), void *user,
                                tslt_error *error) {
    TSLT_PB_EACH (number, message->present) {
        const tslt_pb_field *field = message->type->fields[number];
        tslt_pb_slot *values = tslt_pb_slot_of(message, number);
        size_t count = field->kind == TSLT_PB_BYTES && !field->repeated;
        if (values->form == TSLT_PB_RUNS && !tslt_pb_is_varint(field->kind)) {
            const tslt_pb_runs *runs = values->data;
            values = runs->list.data;
            count = runs->list.size;
        }
        for (size_t i = 0; i < count; i++) {
            tslt_pb_held held = {.blob = tslt_pb_slot_blob(message, values[i])};
            if (!move(user, &held.blob))
                continue;
            void *kept = tslt_arena_copy(message->home->arena, &held, sizeof held);
            TSLT_NEED(kept, error);
            values[i] = (tslt_pb_slot){.data = kept, .size = held.blob.size, .form = TSLT_PB_HELD};
        }
    }
    return TSLT_OK;
}
