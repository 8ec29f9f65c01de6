/* Reading fields. */
#include "base/float_mode.h"
#include "base/map.h"
#include "base/text.h"
#include "wire/protobuf/layout.h"
#include "wire/protobuf/varint_kernels.h"
#include "wire/protobuf/wire.h"

static size_t run_count(tslt_pb_slot run, tslt_pb_kind kind) {
    return tslt_pb_is_varint(kind) ? tslt_varints_tally(run.data, run.size, &(unsigned){0})
                                   : run.size / tslt_pb_item_size(kind);
}

size_t tslt_pb_runs_count(tslt_pb_runs *runs, tslt_pb_kind kind) {
    size_t count = runs->count;
    if (count)
        return count;
    for (size_t i = 0; i < runs->list.size; i++)
        count += run_count(tslt_pb_item(&runs->list, TSLT_PB_BYTES, i), kind);
    runs->count = count;
    return count;
}

/* A run of floats may be held, and then reading it can fail. */
static bool copy_floats(tslt_pb_slot run, uint64_t offset, size_t size, void *out) {
    tslt_blob bytes = run.form == TSLT_PB_HELD ? ((const tslt_pb_held *)run.data)->blob
                                               : tslt_blob_of_memory(run.data, run.size);
    return tslt_blob_read(&bytes, offset, size, out, NULL) == TSLT_OK;
}

static bool decode_runs(const tslt_pb_runs *runs, tslt_pb_kind kind, uint8_t *out, size_t count) {
    unsigned width = (unsigned)tslt_pb_item_size(kind);
    tslt_varint_target target = {width, width == 4, INT64_MIN, INT64_MAX};
    for (size_t i = 0, done = 0; i < runs->list.size; i++) {
        tslt_pb_slot run = tslt_pb_item(&runs->list, TSLT_PB_BYTES, i);
        tslt_varint_cursor cursor = {run.data, (const uint8_t *)run.data + run.size};
        if (tslt_pb_is_varint(kind)) {
            done += tslt_varints_decode(&cursor, &target, out + done * width, count - done);
        } else {
            if (!copy_floats(run, 0, run.size, out + done * width))
                return false;
            done += run.size / width;
        }
    }
    return true;
}

/* Readers may race here. Each decodes into an arena of its own, and the first to finish wins. */
void *tslt_pb_runs_decode(tslt_pb_runs *runs, tslt_pb_kind kind) {
    void *first = runs->decoded;
    if (first)
        return first;
    size_t count = tslt_pb_runs_count(runs, kind);
    tslt_arena *arena = tslt_arena_new();
    void *values = arena ? tslt_arena_zeroed(arena, count, tslt_pb_item_size(kind)) : NULL;
    if (!values || !decode_runs(runs, kind, values, count)) {
        tslt_arena_release(arena);
        return NULL;
    }
    if (!tslt_arena_adopt(runs->arena, arena))
        return NULL;
    return atomic_compare_exchange_strong(&runs->decoded, &first, values) ? values : first;
}

/* Finds a value without decoding the others. */
static uint64_t seek_in_runs(const tslt_pb_runs *runs, tslt_pb_kind kind, size_t index) {
    uint64_t bits = 0;
    for (size_t i = 0; i < runs->list.size; i++) {
        tslt_pb_slot run = tslt_pb_item(&runs->list, TSLT_PB_BYTES, i);
        size_t count = run_count(run, kind);
        if (index < count) {
            size_t width = tslt_pb_item_size(kind);
            if (tslt_pb_is_varint(kind)) {
                const uint8_t *start = run.data, *end = start + run.size;
                tslt_pb_read_varint(tslt_varints_skip(start, end, index), end, &bits);
            } else {
                copy_floats(run, index * width, width, &bits);
            }
            break;
        }
        index -= count;
    }
    return tslt_pb_item_size(kind) == 4 ? (uint32_t)bits : bits;
}

static tslt_pb_slot item_in_runs(tslt_pb_runs *runs, tslt_pb_kind kind, size_t index) {
    bool lies_in_place = !tslt_pb_is_varint(kind) && runs->list.size == 1;
    tslt_pb_slot list = {.data = lies_in_place ? NULL : tslt_pb_runs_decode(runs, kind)};
    return list.data ? tslt_pb_item(&list, kind, index)
                     : (tslt_pb_slot){.bits = seek_in_runs(runs, kind, index)};
}

TSLT_INLINE size_t count_of(const tslt_pb_field *field, const tslt_pb_slot *slot) {
    if (!slot || !field->repeated)
        return slot != NULL;
    return slot->form == TSLT_PB_RUNS ? tslt_pb_runs_count(slot->data, field->kind) : slot->size;
}

TSLT_INLINE tslt_pb_slot value_at(const tslt_pb_field *field, const tslt_pb_slot *slot,
                                  size_t index) {
    if (!field->repeated)
        return *slot;
    return slot->form == TSLT_PB_RUNS ? item_in_runs(slot->data, field->kind, index)
                                      : tslt_pb_item(slot, field->kind, index);
}

bool tslt_pb_has(const tslt_pb_message *message, uint32_t number) {
    return number < TSLT_PB_NUMBERS && message->present & TSLT_PB_BIT(number);
}

uint32_t tslt_pb_present(const tslt_pb_message *message) {
    return message->present;
}

int64_t tslt_pb_offset(const tslt_pb_message *message) {
    return message->offset;
}

size_t tslt_pb_count(const tslt_pb_message *message, uint32_t number) {
    const tslt_pb_slot *slot = tslt_pb_slot_of(message, number);
    return slot ? count_of(message->type->fields[number], slot) : 0;
}

tslt_pb_value tslt_pb_get(const tslt_pb_message *message, uint32_t number, size_t index) {
    const tslt_pb_field *field = number < TSLT_PB_NUMBERS ? message->type->fields[number] : NULL;
    if (!field)
        return (tslt_pb_value){0};
    const tslt_pb_slot *slot = tslt_pb_slot_of(message, number);
    bool is_bytes = tslt_pb_is_bytes(field->kind);
    if (index < count_of(field, slot)) {
        tslt_pb_slot value = value_at(field, slot, index);
        return (tslt_pb_value){is_bytes ? tslt_pb_slot_text(value) : (tslt_string){value.data}};
    }
    if (field->message)
        return (tslt_pb_value){.message = &field->message->empty};
    return (tslt_pb_value){{is_bytes ? "" : NULL}};
}

const void *tslt_pb_view(const tslt_pb_message *message, uint32_t number) {
    const tslt_pb_slot *slot = tslt_pb_slot_of(message, number);
    const tslt_pb_field *field = slot ? message->type->fields[number] : NULL;
    if (!field || !field->repeated || !tslt_pb_is_number(field->kind))
        return NULL;
    return slot->form == TSLT_PB_RUNS ? tslt_pb_runs_decode(slot->data, field->kind) : slot->data;
}

uint32_t tslt_pb_which(const tslt_pb_message *message, uint32_t member) {
    const tslt_pb_field *field = tslt_pb_field_numbered(message->type, member);
    uint32_t present = field ? message->present & field->oneof_members : 0;
    return present ? (uint32_t)__builtin_ctz(present) : 0;
}

tslt_blob tslt_pb_blob(const tslt_pb_message *message, uint32_t number, size_t index) {
    if (index >= tslt_pb_count(message, number))
        return tslt_blob_of_memory("", 0);
    const tslt_pb_slot *slot = tslt_pb_slot_of(message, number);
    return tslt_pb_slot_blob(message, value_at(message->type->fields[number], slot, index));
}

tslt_status tslt_pb_packed(tslt_arena *arena, const tslt_pb_message *message, uint32_t number,
                           tslt_blob *out, tslt_error *error) {
    const tslt_pb_slot *slot = tslt_pb_slot_of(message, number);
    *out = tslt_blob_of_memory("", 0);
    if (!slot)
        return TSLT_OK;
    if (slot->form != TSLT_PB_RUNS)
        return tslt_fail_argument(error, "%s is no longer as it was parsed",
                                  message->type->fields[number]->name);
    const tslt_pb_slot *list = &((const tslt_pb_runs *)slot->data)->list;
    tslt_blob *parts = list->size == 1 ? out : TSLT_NEW_ARRAY(arena, tslt_blob, list->size);
    TSLT_NEED(parts, error);
    for (size_t i = 0; i < list->size; i++)
        parts[i] = tslt_pb_slot_blob(message, tslt_pb_item(list, TSLT_PB_BYTES, i));
    return tslt_blob_join(arena, parts, list->size, out, error);
}

bool tslt_pb_equal(const tslt_pb_message *a, const tslt_pb_message *b) {
    TSLT_DEFAULT_FLOAT_MODE;
    if (a->type != b->type || a->present != b->present)
        return false;
    TSLT_PB_EACH (number, a->present) {
        tslt_pb_kind kind = a->type->fields[number]->kind;
        size_t count = tslt_pb_count(a, number);
        if (count != tslt_pb_count(b, number))
            return false;
        for (size_t i = 0; i < count; i++) {
            tslt_pb_value x = tslt_pb_get(a, number, i), y = tslt_pb_get(b, number, i);
            if (!(kind == TSLT_PB_MESSAGE  ? tslt_pb_equal(x.message, y.message)
                  : tslt_pb_is_bytes(kind) ? tslt_string_equal(x.string, y.string)
                                           : x.u64 == y.u64))
                return false;
        }
    }
    return true;
}

uint64_t tslt_pb_hash(const tslt_pb_message *message) {
    uint64_t hash = tslt_hash(message->type->name, strlen(message->type->name), message->present);
    TSLT_PB_EACH (number, message->present) {
        tslt_pb_kind kind = message->type->fields[number]->kind;
        size_t count = tslt_pb_count(message, number);
        hash += count;
        for (size_t i = 0; i < count; i++) {
            tslt_pb_value value = tslt_pb_get(message, number, i);
            if (kind == TSLT_PB_MESSAGE)
                value.u64 = tslt_pb_hash(value.message);
            hash = tslt_pb_is_bytes(kind) ? tslt_hash(value.string.data, value.string.size, hash)
                                          : tslt_hash(&value.u64, sizeof value.u64, hash);
        }
    }
    return hash;
}
