/* Bytes that grow on the heap. A zeroed buffer is empty. Once memory runs out, appends do nothing
 * and `failed` stays set, so one check at the end is enough. */
#ifndef TSLT_BASE_BUFFER_H
#define TSLT_BASE_BUFFER_H

#include "base/arena.h"
#include "base/bytes.h"

#include <stdarg.h>

typedef struct tslt_buffer {
    char *data;
    size_t size;
    size_t capacity;
    bool failed;
} tslt_buffer;

void tslt_buffer_free(tslt_buffer *buffer);
char *tslt_buffer_grow(tslt_buffer *buffer, size_t size);

/* Room for `size` more bytes and a terminator, or NULL. Add what you write to buffer->size. */
static inline char *tslt_buffer_reserve(tslt_buffer *buffer, size_t size) {
    return size < buffer->capacity - buffer->size ? buffer->data + buffer->size
                                                  : tslt_buffer_grow(buffer, size);
}

static inline void tslt_buffer_append(tslt_buffer *buffer, const void *data, size_t size) {
    char *room = tslt_buffer_reserve(buffer, size);
    if (room) {
        tslt_copy(room, data, size);
        buffer->size += size;
    }
}

static inline void tslt_buffer_add(tslt_buffer *buffer, tslt_string text) {
    tslt_buffer_append(buffer, text.data, text.size);
}

static inline void tslt_buffer_text(tslt_buffer *buffer, const char *text) {
    tslt_buffer_append(buffer, text, strlen(text));
}

void tslt_buffer_fill(tslt_buffer *buffer, char byte, size_t count);
void tslt_buffer_integer(tslt_buffer *buffer, int64_t value);
void tslt_buffer_printf(tslt_buffer *buffer, const char *format, ...) TSLT_PRINTF(2);
void tslt_buffer_vprintf(tslt_buffer *buffer, const char *format, va_list arguments);
void tslt_buffer_escape(tslt_buffer *buffer, tslt_string text, tslt_escaping escaping);
void tslt_buffer_json_string(tslt_buffer *buffer, tslt_string text); /* with its quotes */

/* The contents, terminated; `data` is NULL if memory ran out. */
tslt_string tslt_buffer_string(tslt_buffer *buffer);
/* The same, moved into an arena. The buffer is freed. */
tslt_string tslt_buffer_finish(tslt_buffer *buffer, tslt_arena *arena);

#endif
