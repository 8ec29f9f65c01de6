/* Parsing a root message from memory or from a descriptor. */
#include "wire/protobuf/layout.h"
#include "wire/protobuf/wire.h"

#include "base/context.h"
#include "base/io.h"

#include <stdlib.h>

#define INPUT_NAME "the input"
/* A size in a stream is only a claim, so memory is taken as the bytes arrive. */
#define STREAM_STEP ((size_t)1 << 20)

/* Parses from `start` to the end of `source`, which is NULL if memory ran out. Takes over both
 * arenas; `keeper` may be NULL. */
static tslt_status parse_root(const tslt_pb_type *type, tslt_arena *arena, tslt_arena *keeper,
                              const tslt_source *source, uint64_t start, tslt_pb_message **out,
                              tslt_error *error) {
    tslt_pb_home *home = arena && source ? tslt_pb_home_new(arena, source) : NULL;
    bool ready = home && (!keeper || tslt_arena_hold(arena, keeper));
    tslt_arena_release(keeper);
    tslt_pb_message *message = NULL;
    if (ready)
        home->keeper = keeper;
    tslt_status status = ready ? tslt_pb_parse_range(home, type, start, true, &message, error)
                               : tslt_fail_memory(error);
    return tslt_pb_deliver(arena, message, status, out);
}

static tslt_status parse_memory(const tslt_pb_type *type, const void *data, size_t start,
                                size_t end, tslt_pb_message **out, tslt_error *error) {
    tslt_arena *arena = tslt_arena_new();
    const tslt_source *source = arena ? tslt_source_of_memory(arena, data, end, NULL) : NULL;
    return parse_root(type, arena, NULL, source, start, out, error);
}

tslt_status tslt_pb_parse(const tslt_pb_type *type, const void *data, size_t size,
                          tslt_pb_message **out, tslt_error *error) {
    return parse_memory(type, data, 0, size, out, error);
}

/* Reads the size in front of a message, and says how many bytes that took. */
static tslt_status read_prefix(const uint8_t *data, size_t available, size_t *prefix_size,
                               uint64_t *size, tslt_error *error) {
    const uint8_t *end = available ? tslt_pb_read_varint(data, data + available, size) : NULL;
    if (!end && available >= TSLT_PB_MAX_VARINT)
        return tslt_fail_at(error, "malformed", 0, "the message's size has more than ten bytes");
    if (!end)
        return tslt_fail_at(error, "truncated", 0,
                            "the input is truncated inside a message's size");
    *prefix_size = (size_t)(end - data);
    return TSLT_OK;
}

static tslt_status fail_truncated(uint64_t size, uint64_t available, tslt_error *error) {
    return tslt_fail_invalid(error, "truncated",
                             "the input is truncated: the message has %" PRIu64
                             " bytes, but only %" PRIu64 " are left",
                             size, available);
}

tslt_status tslt_pb_parse_delimited(const tslt_pb_type *type, const void *data, size_t size,
                                    size_t *used, tslt_pb_message **out, tslt_error *error) {
    size_t start;
    uint64_t message_size;
    *out = NULL;
    TSLT_TRY(read_prefix(data, size, &start, &message_size, error));
    if (message_size > size - start)
        return fail_truncated(message_size, size - start, error);
    *used = start + message_size;
    return parse_memory(type, data, start, *used, out, error);
}

tslt_status tslt_pb_parse_fd(const tslt_pb_type *type, int fd, tslt_pb_message **out,
                             tslt_error *error) {
    *out = NULL;
    int64_t position = tslt_os_position(fd);
    int own, failure = tslt_os_duplicate(fd, &own);
    if (failure)
        return tslt_fail_system(error, failure, INPUT_NAME, "cannot read");
    tslt_arena *keeper = tslt_arena_new();
    if (!keeper) {
        tslt_os_close(own);
        return tslt_fail_memory(error);
    }
    const tslt_source *source;
    tslt_status status = tslt_source_of_fd(keeper, own, INPUT_NAME, 0, &source, error);
    if (status == TSLT_OK)
        status = tslt_source_in_place(keeper, source, &source, error);
    if (status != TSLT_OK)
        return tslt_pb_deliver(keeper, NULL, status, out);
    tslt_os_move_to_end(fd);
    uint64_t start = position > 0 ? tslt_min((uint64_t)position, source->size) : 0;
    return parse_root(type, tslt_arena_new(), keeper, source, start, out, error);
}

/* Appends until `bytes` has `size` of them, or the stream ends. */
static tslt_status read_up_to(int fd, uint64_t size, tslt_buffer *bytes, tslt_error *error) {
    while (bytes->size < size) {
        size_t wanted = tslt_min(size - bytes->size, STREAM_STEP);
        char *room = tslt_buffer_reserve(bytes, wanted);
        TSLT_NEED(room, error);
        size_t got;
        TSLT_TRY(tslt_io_read_some(fd, room, wanted, &got, INPUT_NAME, error));
        if (!got)
            break;
        bytes->size += got;
    }
    return TSLT_OK;
}

/* Leaves `bytes` empty at the end of the stream. */
static tslt_status read_delimited(int fd, tslt_buffer *bytes, size_t *start, tslt_error *error) {
    for (size_t wanted = 1; wanted <= TSLT_PB_MAX_VARINT; wanted++) {
        TSLT_TRY(read_up_to(fd, wanted, bytes, error));
        if (bytes->size < wanted || !(bytes->data[wanted - 1] & 0x80))
            break;
    }
    if (!bytes->size)
        return TSLT_OK;
    uint64_t size;
    TSLT_TRY(read_prefix((const uint8_t *)bytes->data, bytes->size, start, &size, error));
    TSLT_TRY(read_up_to(fd, *start + tslt_min(size, INT64_MAX), bytes, error));
    return bytes->size - *start < size ? fail_truncated(size, bytes->size - *start, error)
                                       : TSLT_OK;
}

tslt_status tslt_pb_parse_delimited_fd(const tslt_pb_type *type, int fd, tslt_pb_message **out,
                                       tslt_error *error) {
    tslt_buffer bytes = {0};
    size_t start = 0;
    *out = NULL;
    tslt_status status = read_delimited(fd, &bytes, &start, error);
    tslt_arena *keeper = status == TSLT_OK && bytes.size ? tslt_arena_new() : NULL;
    if (!keeper) {
        bool is_done = status != TSLT_OK || !bytes.size;
        tslt_buffer_free(&bytes);
        return is_done ? status : tslt_fail_memory(error);
    }
    const tslt_source *source =
        tslt_arena_own(keeper, free, bytes.data)
            ? tslt_source_of_memory(keeper, bytes.data, bytes.size, INPUT_NAME)
            : NULL;
    return parse_root(type, tslt_arena_new(), keeper, source, start, out, error);
}

tslt_status tslt_pb_merge_bytes(tslt_pb_message *message, const void *data, size_t size,
                                tslt_error *error) {
    tslt_pb_message *parsed;
    TSLT_TRY(tslt_pb_parse(message->type, data, size, &parsed, error));
    tslt_status status = tslt_pb_merge(message, parsed, error);
    tslt_pb_free(parsed);
    return status;
}
