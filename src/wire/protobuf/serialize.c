/* The serializer. One pass measures each child and packed list, and a second writes front to back,
 * so that payloads can stream. Fields come by ascending number, as from the reference. */
#include "base/chunks.h"
#include "base/limits.h"
#include "base/memory.h"
#include "base/text.h"
#include "wire/protobuf/layout.h"
#include "wire/protobuf/wire.h"

#include <stdlib.h>

#define SMALL_PAYLOAD 4096
#define STAGE_SIZE 16384
/* Of a tag and a number or a size. */
#define LONGEST_HEAD 16

/* Calls an inline function with the kind last, as a constant for those that graphs are made of. */
#define BY_KIND(kind, function, ...)                                                               \
    ((kind) == TSLT_PB_STRING    ? function(__VA_ARGS__, TSLT_PB_STRING)                           \
     : (kind) == TSLT_PB_MESSAGE ? function(__VA_ARGS__, TSLT_PB_MESSAGE)                          \
     : (kind) == TSLT_PB_INT64   ? function(__VA_ARGS__, TSLT_PB_INT64)                            \
     : (kind) == TSLT_PB_ENUM    ? function(__VA_ARGS__, TSLT_PB_ENUM)                             \
                                 : function(__VA_ARGS__, kind))

typedef struct plan {
    bool records;
    bool is_too_deep;
    tslt_buffer sizes; /* a uint32_t for each child and packed list, in the order of writing */
} plan;

TSLT_INLINE uint64_t wire_value(tslt_pb_kind kind, uint64_t bits) {
    return kind == TSLT_PB_INT32 ? (uint64_t)(int64_t)(int32_t)bits : bits;
}

TSLT_INLINE uint64_t bytes_size(tslt_pb_slot bytes) {
    return bytes.form == TSLT_PB_HELD ? ((const tslt_pb_held *)bytes.data)->blob.size : bytes.size;
}

/* Messages lie in an arena in the order of writing, but their parts are visited too unevenly for
 * the CPU to see that. */
TSLT_INLINE void look_ahead(const tslt_pb_message *message) {
    for (uintptr_t line = 0; line < 4; line++)
        __builtin_prefetch((const char *)message + 4096 + 64 * line);
}

/* ---- Measuring ---- */

/* Sums saturate here, far above what can be written and far below an overflow. */
#define HUGE_SIZE ((uint64_t)1 << 62)

static uint64_t measure(plan *p, const tslt_pb_message *message, unsigned depth);

TSLT_INLINE size_t reserve_size(plan *p) {
    size_t place = p->sizes.size;
    if (p->records && tslt_buffer_reserve(&p->sizes, sizeof(uint32_t)))
        p->sizes.size += sizeof(uint32_t);
    return place;
}

/* Returns the size with its prefix. */
TSLT_INLINE uint64_t record_size(plan *p, size_t place, uint64_t size) {
    if (place < p->sizes.size)
        tslt_store_u32(p->sizes.data + place, (uint32_t)size);
    return tslt_pb_varint_size(size) + size;
}

TSLT_INLINE uint64_t measure_number(tslt_pb_kind kind, uint64_t bits) {
    return tslt_pb_is_varint(kind) ? tslt_pb_varint_size(wire_value(kind, bits))
                                   : tslt_pb_item_size(kind);
}

TSLT_INLINE uint64_t measure_value(plan *p, tslt_pb_kind kind, tslt_pb_slot value, unsigned depth) {
    if (tslt_pb_is_bytes(kind) && value.form == TSLT_PB_PLAIN && value.size < 0x80)
        return 1 + value.size;
    if (tslt_pb_is_bytes(kind)) {
        uint64_t size = tslt_min(bytes_size(value), HUGE_SIZE);
        return tslt_pb_varint_size(size) + size;
    }
    if (kind != TSLT_PB_MESSAGE)
        return measure_number(kind, value.bits);
    size_t place = reserve_size(p);
    return record_size(p, place, measure(p, value.data, depth + 1));
}

static uint64_t measure_packed(plan *p, tslt_pb_kind kind, const tslt_pb_slot *slot) {
    uint64_t size = 0;
    if (slot->form == TSLT_PB_RUNS) {
        const tslt_pb_slot *runs = &((const tslt_pb_runs *)slot->data)->list;
        for (size_t i = 0; i < runs->size; i++)
            size += tslt_pb_item(runs, TSLT_PB_BYTES, i).size;
    } else if (tslt_pb_is_varint(kind)) {
        for (size_t i = 0; i < slot->size; i++)
            size += measure_number(kind, tslt_pb_item(slot, kind, i).bits);
    } else {
        size = slot->size * tslt_pb_item_size(kind);
    }
    return record_size(p, reserve_size(p), size);
}

TSLT_INLINE uint64_t measure_field(plan *p, const tslt_pb_field *field, const tslt_pb_slot *slot,
                                   unsigned depth, tslt_pb_kind kind) {
    size_t tag_size = 1 + (field->number >= 16);
    if (!field->repeated)
        return tag_size + measure_value(p, kind, *slot, depth);
    if (tslt_pb_is_number(kind) && field->packed)
        return tag_size + measure_packed(p, kind, slot);
    bool is_unknown = kind == TSLT_PB_BYTES && field->number == TSLT_PB_UNKNOWN;
    uint64_t total = 0;
    for (size_t i = 0, count = slot->size; i < count && total < HUGE_SIZE; i++) {
        tslt_pb_slot item = tslt_pb_item(slot, kind, i);
        total += is_unknown ? bytes_size(item) : tag_size + measure_value(p, kind, item, depth);
    }
    return total;
}

static uint64_t measure(plan *p, const tslt_pb_message *message, unsigned depth) {
    const tslt_pb_field *const *fields = message->type->fields;
    const tslt_pb_slot *slot = message->slots;
    uint64_t total = 0;
    look_ahead(message);
    if (depth > TSLT_MAX_DEPTH)
        p->is_too_deep = true;
    TSLT_PB_EACH (number, message->present) {
        total += BY_KIND(fields[number]->kind, measure_field, p, fields[number], slot, depth);
        total = tslt_min(total, HUGE_SIZE);
        slot++;
    }
    return total;
}

uint64_t tslt_pb_byte_size(const tslt_pb_message *message) {
    return measure(&(plan){0}, message, 0);
}

/* ---- Writing ---- */

/* It writes either into memory of the exact size, or through a stage into a sink. After a failure
 * it goes on harmlessly, so that the hot path checks nothing. */
typedef struct writer {
    const uint32_t *sizes;
    uintptr_t full; /* past this, the stage lacks room for a head and a small value */
    uint8_t *stage;
    tslt_sink *sink;
    tslt_window window; /* on small payloads */
    tslt_status status;
    tslt_error *error;
} writer;

static uint8_t *drain(writer *w, uint8_t *at) {
    if (w->status == TSLT_OK)
        w->status = tslt_sink_write(w->sink, w->stage, (size_t)(at - w->stage), w->error);
    return w->stage;
}

TSLT_INLINE uint8_t *make_room(writer *w, uint8_t *at) {
    return __builtin_expect((uintptr_t)at > w->full, 0) ? drain(w, at) : at;
}

static uint8_t *write_blob(writer *w, uint8_t *at, tslt_blob blob) {
    if (!blob.producer && blob.size <= SMALL_PAYLOAD) {
        if (!tslt_blob_is_mapped(&blob))
            tslt_pb_copy_text(at, blob.data, blob.size);
        else if (w->status == TSLT_OK &&
                 (w->status = tslt_window_move(&w->window, &blob, 0, blob.size, w->error)) ==
                     TSLT_OK)
            tslt_pb_copy_text(at, w->window.data, blob.size);
        return at + blob.size;
    }
    if (!w->sink) {
        if (w->status == TSLT_OK)
            w->status = tslt_blobs_copy(&blob, (void *[]){at}, 1, w->error);
        return at + blob.size;
    }
    at = drain(w, at);
    if (w->status == TSLT_OK)
        w->status = tslt_sink_write_blob(w->sink, blob, w->error);
    return at;
}

TSLT_INLINE uint8_t *write_number(uint8_t *at, tslt_pb_kind kind, uint64_t bits) {
    if (tslt_pb_is_varint(kind))
        return tslt_pb_write_varint(at, wire_value(kind, bits));
    if (kind == TSLT_PB_FLOAT)
        tslt_store_u32(at, (uint32_t)bits);
    else
        tslt_store_u64(at, bits);
    return at + tslt_pb_item_size(kind);
}

static uint8_t *write_message(writer *w, uint8_t *at, const tslt_pb_message *message);

TSLT_INLINE uint8_t *write_value(writer *w, uint8_t *at, const tslt_pb_message *message,
                                 uint32_t number, tslt_pb_kind kind, tslt_pb_slot value) {
    at = tslt_pb_write_varint(make_room(w, at), number << 3 | tslt_pb_wire_of(kind));
    if (kind == TSLT_PB_STRING && value.form == TSLT_PB_PLAIN && value.size <= SMALL_PAYLOAD) {
        at = tslt_pb_write_varint(at, value.size);
        tslt_pb_copy_text(at, value.data, value.size);
        return at + value.size;
    }
    if (kind == TSLT_PB_MESSAGE)
        return write_message(w, tslt_pb_write_varint(at, *w->sizes++), value.data);
    if (tslt_pb_is_number(kind))
        return write_number(at, kind, value.bits);
    tslt_blob blob = tslt_pb_slot_blob(message, value);
    return write_blob(w, tslt_pb_write_varint(at, blob.size), blob);
}

/* Runs of packed numbers, or unknown fields. */
static uint8_t *write_verbatim(writer *w, uint8_t *at, const tslt_pb_message *message,
                               const tslt_pb_slot *list) {
    for (size_t i = 0; i < list->size; i++)
        at = write_blob(w, make_room(w, at),
                        tslt_pb_slot_blob(message, tslt_pb_item(list, TSLT_PB_BYTES, i)));
    return at;
}

static uint8_t *write_packed(writer *w, uint8_t *at, const tslt_pb_message *message,
                             const tslt_pb_field *field, const tslt_pb_slot *slot) {
    uint32_t size = *w->sizes++;
    at = tslt_pb_write_varint(make_room(w, at), field->number << 3 | TSLT_PB_WIRE_SIZED);
    at = tslt_pb_write_varint(at, size);
    if (slot->form == TSLT_PB_RUNS)
        return write_verbatim(w, at, message, &((const tslt_pb_runs *)slot->data)->list);
    if (!tslt_pb_is_varint(field->kind))
        return write_blob(w, at, tslt_blob_of_memory(slot->data, size));
    for (size_t i = 0; i < slot->size; i++)
        at = write_number(make_room(w, at), field->kind, tslt_pb_item(slot, field->kind, i).bits);
    return at;
}

TSLT_INLINE uint8_t *write_field(writer *w, uint8_t *at, const tslt_pb_message *message,
                                 const tslt_pb_field *field, const tslt_pb_slot *slot,
                                 tslt_pb_kind kind) {
    uint32_t number = field->number;
    if (!field->repeated)
        return write_value(w, at, message, number, kind, *slot);
    if (tslt_pb_is_number(kind) && field->packed)
        return write_packed(w, at, message, field, slot);
    if (kind == TSLT_PB_BYTES && number == TSLT_PB_UNKNOWN)
        return write_verbatim(w, at, message, slot);
    const tslt_pb_slot list = *slot;
    for (size_t i = 0; i < list.size; i++)
        at = write_value(w, at, message, number, kind, tslt_pb_item(&list, kind, i));
    return at;
}

static uint8_t *write_message(writer *w, uint8_t *at, const tslt_pb_message *message) {
    const tslt_pb_field *const *fields = message->type->fields;
    const tslt_pb_slot *slot = message->slots;
    look_ahead(message);
    TSLT_PB_EACH (number, message->present) {
        at = BY_KIND(fields[number]->kind, write_field, w, at, message, fields[number], slot);
        slot++;
    }
    return at;
}

/* ---- Whole messages ---- */

/* Where the bytes go: to `sink`, or else to `data`, which is allocated if `allocates`. */
typedef struct destination {
    bool delimited;
    tslt_sink *sink;
    bool allocates;
    void *data;
    size_t capacity;
    size_t size; /* the result */
} destination;

static tslt_status write_planned(const tslt_pb_message *message, const plan *p, uint64_t size,
                                 const destination *to, tslt_error *error) {
    uint8_t stage[STAGE_SIZE + LONGEST_HEAD + SMALL_PAYLOAD];
    writer w = {.sizes = (const uint32_t *)p->sizes.data,
                .full = to->sink ? (uintptr_t)stage + STAGE_SIZE : UINTPTR_MAX,
                .stage = stage,
                .sink = to->sink,
                .error = error};
    uint8_t *at = to->sink ? stage : to->data;
    at = write_message(&w, to->delimited ? tslt_pb_write_varint(at, size) : at, message);
    if (to->sink)
        drain(&w, at);
    tslt_window_close(&w.window);
    return w.status;
}

static tslt_status prepare(const plan *p, uint64_t size, destination *to, tslt_error *error) {
    TSLT_NEED(!p->sizes.failed, error);
    if (p->is_too_deep)
        return tslt_fail_limit(error, "messages are nested more than %d deep", TSLT_MAX_DEPTH);
    if (size > TSLT_PB_MAX_SIZE)
        return tslt_fail_limit(error,
                               "the message would take %s, and no other protobuf reader opens one "
                               "of 2 GiB or more: keep its tensors in external data",
                               tslt_size_text(size).text);
    to->size = size + (to->delimited ? tslt_pb_varint_size(size) : 0);
    if (to->allocates)
        TSLT_NEED(to->data = size < TSLT_HUGE_PAGE ? malloc(to->size + 1) : tslt_allocate(to->size),
                  error);
    else if (!to->sink && to->size > to->capacity)
        return tslt_fail_argument(error, "the message has %zu bytes, but the buffer only %zu",
                                  to->size, to->capacity);
    return TSLT_OK;
}

static tslt_status serialize(const tslt_pb_message *message, destination *to, tslt_error *error) {
    plan p = {.records = true};
    uint64_t size = measure(&p, message, 0);
    tslt_status status = prepare(&p, size, to, error);
    if (status == TSLT_OK)
        status = write_planned(message, &p, size, to, error);
    tslt_buffer_free(&p.sizes);
    return status;
}

tslt_status tslt_pb_write(const tslt_pb_message *message, tslt_sink *sink, tslt_error *error) {
    return serialize(message, &(destination){.sink = sink}, error);
}

static tslt_status to_new_memory(const tslt_pb_message *message, bool delimited, void **data,
                                 size_t *size, tslt_error *error) {
    destination to = {delimited, .allocates = true};
    tslt_status status = serialize(message, &to, error);
    if (status != TSLT_OK)
        free(to.data);
    *data = status == TSLT_OK ? to.data : NULL;
    *size = status == TSLT_OK ? to.size : 0;
    return status;
}

tslt_status tslt_pb_serialize(const tslt_pb_message *message, void **data, size_t *size,
                              tslt_error *error) {
    return to_new_memory(message, false, data, size, error);
}

tslt_status tslt_pb_serialize_delimited(const tslt_pb_message *message, void **data, size_t *size,
                                        tslt_error *error) {
    return to_new_memory(message, true, data, size, error);
}

tslt_status tslt_pb_serialize_into(const tslt_pb_message *message, void *data, size_t capacity,
                                   size_t *size, tslt_error *error) {
    destination to = {.data = data, .capacity = capacity};
    tslt_status status = serialize(message, &to, error);
    *size = to.size;
    return status;
}

static tslt_status to_fd(const tslt_pb_message *message, bool delimited, int fd,
                         tslt_error *error) {
    if (fd < 0)
        return tslt_fail_argument(error, "%d is not a file descriptor", fd);
    tslt_sink sink = tslt_sink_of_fd(fd, false, "the output");
    tslt_status status = serialize(message, &(destination){delimited, &sink}, error);
    if (status == TSLT_OK)
        status = tslt_sink_flush(&sink, error);
    tslt_sink_free(&sink);
    return status;
}

tslt_status tslt_pb_serialize_fd(const tslt_pb_message *message, int fd, tslt_error *error) {
    return to_fd(message, false, fd, error);
}

tslt_status tslt_pb_serialize_delimited_fd(const tslt_pb_message *message, int fd,
                                           tslt_error *error) {
    return to_fd(message, true, fd, error);
}
