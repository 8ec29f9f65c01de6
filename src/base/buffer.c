#include "base/buffer.h"

#include "base/number.h"

#include <stdio.h>
#include <stdlib.h>

void tslt_buffer_free(tslt_buffer *buffer) {
    free(buffer->data);
    *buffer = (tslt_buffer){0};
}

char *tslt_buffer_grow(tslt_buffer *buffer, size_t size) {
    char *larger = NULL;
    size_t capacity = 0;
    if (!buffer->failed && size < SIZE_MAX / 4) {
        capacity = tslt_max(buffer->size + size + 1, tslt_max(buffer->capacity * 2, 256));
        larger = realloc(buffer->data, capacity);
    }
    if (!larger) {
        buffer->failed = true;
        buffer->capacity = buffer->size;
        return NULL;
    }
    buffer->data = larger;
    buffer->capacity = capacity;
    return larger + buffer->size;
}

void tslt_buffer_fill(tslt_buffer *buffer, char byte, size_t count) {
    char *room = tslt_buffer_reserve(buffer, count);
    if (room) {
        memset(room, byte, count);
        buffer->size += count;
    }
}

void tslt_buffer_integer(tslt_buffer *buffer, int64_t value) {
    char *room = tslt_buffer_reserve(buffer, TSLT_NUMBER_SIZE);
    if (room)
        buffer->size += (size_t)(tslt_format_i64(room, value) - room);
}

void tslt_buffer_vprintf(tslt_buffer *buffer, const char *format, va_list arguments) {
    for (size_t wanted = 64;;) {
        char *room = tslt_buffer_reserve(buffer, wanted);
        if (!room)
            return;
        va_list copy;
        va_copy(copy, arguments);
        wanted = (size_t)vsnprintf(room, buffer->capacity - buffer->size, format, copy);
        va_end(copy);
        if (wanted < buffer->capacity - buffer->size) {
            buffer->size += wanted;
            return;
        }
    }
}

void tslt_buffer_printf(tslt_buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    tslt_buffer_vprintf(buffer, format, arguments);
    va_end(arguments);
}

void tslt_buffer_escape(tslt_buffer *buffer, tslt_string text, tslt_escaping escaping) {
    for (size_t wanted = text.size;;) {
        char *room = tslt_buffer_reserve(buffer, wanted);
        if (!room)
            return;
        wanted = tslt_escape(text, escaping, room, buffer->capacity - buffer->size);
        if (wanted < buffer->capacity - buffer->size) {
            buffer->size += wanted;
            return;
        }
    }
}

void tslt_buffer_json_string(tslt_buffer *buffer, tslt_string text) {
    tslt_buffer_text(buffer, "\"");
    tslt_buffer_escape(buffer, text, TSLT_ESCAPE_JSON);
    tslt_buffer_text(buffer, "\"");
}

tslt_string tslt_buffer_string(tslt_buffer *buffer) {
    char *end = tslt_buffer_reserve(buffer, 0);
    if (!end)
        return (tslt_string){0};
    *end = '\0';
    return (tslt_string){buffer->data, buffer->size};
}

tslt_string tslt_buffer_finish(tslt_buffer *buffer, tslt_arena *arena) {
    tslt_string text = tslt_buffer_string(buffer);
    if (text.data)
        text = tslt_arena_string(arena, text);
    tslt_buffer_free(buffer);
    return text;
}
