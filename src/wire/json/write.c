#include "base/context.h"
#include "base/number.h"
#include "wire/json/base64.h"
#include "wire/json/spelling.h"

#include <math.h>

#define DRAIN_SIZE ((size_t)256 << 10)
#define ROW_LENGTH 16
#define SMALL_PAYLOAD 4096
#define INDENT 2

tslt_json_writer tslt_json_start(tslt_sink *sink, tslt_error *error) {
    return (tslt_json_writer){.sink = sink, .error = error, .depth = 1, .follows_key = true};
}

tslt_json_writer tslt_json_start_brief(tslt_sink *sink, tslt_error *error) {
    return (tslt_json_writer){.sink = sink, .error = error, .follows_key = true, .is_brief = true};
}

void tslt_json_break(tslt_json_writer *writer) {
    writer->breaks_next = true;
}

static void drain(tslt_json_writer *writer) {
    if (writer->status == TSLT_OK && writer->text.failed)
        writer->status = tslt_fail_memory(writer->error);
    if (writer->status == TSLT_OK)
        writer->status = tslt_progress(writer->sink->position, 0, writer->error);
    if (writer->status == TSLT_OK)
        writer->status =
            tslt_sink_write(writer->sink, writer->text.data, writer->text.size, writer->error);
    writer->text.size = 0;
}

tslt_status tslt_json_finish(tslt_json_writer *writer) {
    drain(writer);
    tslt_buffer_free(&writer->text);
    tslt_window_close(&writer->window);
    return writer->status;
}

static char *start_line(const tslt_json_writer *writer, char *at) {
    *at++ = '\n';
    memset(at, ' ', INDENT * writer->depth);
    return at + INDENT * writer->depth;
}

/* Room for a line's start and `size` bytes, or NULL. Pass the end of what you write to `advance`.
 */
static char *reserve(tslt_json_writer *writer, size_t size) {
    if (writer->text.size >= DRAIN_SIZE)
        drain(writer);
    return tslt_buffer_reserve(&writer->text, 2 + INDENT * writer->depth + size);
}

static void advance(tslt_json_writer *writer, const char *end) {
    writer->text.size = (size_t)(end - writer->text.data);
}

/* The same, after the comma and the space that go before a key or a value. */
static char *begin_item(tslt_json_writer *writer, size_t size) {
    char *at = reserve(writer, size);
    if (at && !writer->follows_key) {
        if (!writer->is_first)
            *at++ = ',';
        bool is_row_full = !writer->is_first && writer->row_length % ROW_LENGTH == 0;
        if (writer->is_brief ? writer->breaks_next : !writer->in_row || is_row_full)
            at = start_line(writer, at);
        else if (!writer->is_first)
            *at++ = ' ';
        writer->row_length++;
    }
    writer->is_first = writer->follows_key = writer->breaks_next = false;
    return at;
}

void tslt_json_word(tslt_json_writer *writer, const char *word) {
    char *at = begin_item(writer, strlen(word));
    if (at)
        advance(writer, stpcpy(at, word));
}

static void begin_group(tslt_json_writer *writer, const char *bracket, bool is_row) {
    tslt_json_word(writer, bracket);
    writer->depth++;
    writer->is_first = true;
    writer->in_row = is_row;
    writer->row_length = 0;
}

static void end_group(tslt_json_writer *writer, char bracket) {
    writer->depth--;
    char *at = reserve(writer, 1);
    if (at) {
        at = writer->is_first || writer->in_row || writer->is_brief ? at : start_line(writer, at);
        *at = bracket;
        advance(writer, at + 1);
    }
    writer->is_first = writer->in_row = false;
}

void tslt_json_begin_object(tslt_json_writer *writer) {
    begin_group(writer, "{", false);
}

void tslt_json_end_object(tslt_json_writer *writer) {
    end_group(writer, '}');
}

void tslt_json_begin_array(tslt_json_writer *writer, bool is_row) {
    begin_group(writer, "[", is_row);
}

void tslt_json_end_array(tslt_json_writer *writer) {
    end_group(writer, ']');
}

static void write_quoted(tslt_json_writer *writer, const char *text, size_t size) {
    char *at = begin_item(writer, size + 2);
    if (!at)
        return;
    at[0] = at[size + 1] = '"';
    tslt_copy(at + 1, text, size);
    advance(writer, at + size + 2);
}

void tslt_json_key(tslt_json_writer *writer, const char *name) {
    write_quoted(writer, name, strlen(name));
    tslt_buffer_text(&writer->text, ": ");
    writer->follows_key = true;
}

void tslt_json_shown(tslt_json_writer *writer, tslt_string text) {
    tslt_json_word(writer, "");
    tslt_buffer_json_string(&writer->text, text);
}

void tslt_json_shown_key(tslt_json_writer *writer, tslt_string name) {
    tslt_json_shown(writer, name);
    tslt_buffer_text(&writer->text, ": ");
    writer->follows_key = true;
}

void tslt_json_bool(tslt_json_writer *writer, bool value) {
    tslt_json_word(writer, value ? "true" : "false");
}

void tslt_json_integer(tslt_json_writer *writer, int64_t value) {
    char *at = begin_item(writer, TSLT_NUMBER_SIZE);
    if (at)
        advance(writer, tslt_format_i64(at, value));
}

void tslt_json_i64(tslt_json_writer *writer, int64_t value) {
    char digits[TSLT_NUMBER_SIZE];
    write_quoted(writer, digits, (size_t)(tslt_format_i64(digits, value) - digits));
}

void tslt_json_u64(tslt_json_writer *writer, uint64_t value) {
    char digits[TSLT_NUMBER_SIZE];
    write_quoted(writer, digits, (size_t)(tslt_format_u64(digits, value) - digits));
}

static void write_nan(tslt_json_writer *writer, uint64_t bits, uint64_t usual_bits) {
    char word[32] = "\"NaN\"";
    if (bits != usual_bits)
        snprintf(word, sizeof word, "\"" TSLT_JSON_NAN_PREFIX "%" PRIx64 "\"", bits);
    tslt_json_word(writer, word);
}

/* A whole number gets ".0", or a reader would lose the sign of zero and refuse a large one. */
static void write_real(tslt_json_writer *writer, double value, bool is_single) {
    if (isinf(value)) {
        tslt_json_word(writer, value < 0 ? "\"-Infinity\"" : "\"Infinity\"");
        return;
    }
    char *at = begin_item(writer, TSLT_NUMBER_SIZE + 2);
    if (!at)
        return;
    char *end = is_single ? tslt_format_f32(at, (float)value) : tslt_format_f64(at, value);
    while (at < end && *at != '.' && *at != 'e')
        at++;
    advance(writer, at == end ? stpcpy(end, ".0") : end);
}

/* JSON readers round to a double first, which misreads the shortest digits of this one float. */
#define ROUNDS_TWICE UINT32_C(0x15AE43FD)

void tslt_json_f32(tslt_json_writer *writer, uint32_t bits) {
    float value = tslt_load_f32(&bits);
    if (isnan(value))
        write_nan(writer, bits, TSLT_JSON_NAN32);
    else
        write_real(writer, value, (bits & INT32_MAX) != ROUNDS_TWICE);
}

void tslt_json_f64(tslt_json_writer *writer, uint64_t bits) {
    double value = tslt_load_f64(&bits);
    if (isnan(value))
        write_nan(writer, bits, TSLT_JSON_NAN64);
    else
        write_real(writer, value, false);
}

static bool needs_no_escape(tslt_string text) {
    bool is_plain = true;
    for (size_t i = 0; i < text.size; i++) {
        uint8_t c = (uint8_t)text.data[i];
        is_plain &= (c >= ' ') & (c <= '~') & (c != '"') & (c != '\\');
    }
    return is_plain;
}

void tslt_json_text(tslt_json_writer *writer, tslt_string text) {
    if (needs_no_escape(text)) {
        write_quoted(writer, text.data, text.size);
    } else if (tslt_utf8_valid(text)) {
        tslt_json_shown(writer, text);
    } else {
        tslt_json_word(writer, "{\"" TSLT_JSON_RAW_TEXT "\": ");
        writer->follows_key = true;
        tslt_json_bytes(writer, tslt_blob_of_memory(text.data, text.size));
        tslt_buffer_text(&writer->text, "}");
    }
}

static void stream_bytes(tslt_json_writer *writer, tslt_blob blob) {
    tslt_base64_stream stream;
    drain(writer);
    if (writer->status == TSLT_OK)
        writer->status =
            tslt_sink_write_blob(writer->sink, tslt_base64_encoding(&stream, blob), writer->error);
    /* A sink that has queued the stream must be done with it before it goes. */
    if (writer->status == TSLT_OK && writer->sink->queued_blobs.size)
        writer->status = tslt_sink_flush(writer->sink, writer->error);
}

void tslt_json_bytes(tslt_json_writer *writer, tslt_blob blob) {
    tslt_json_word(writer, "\"");
    if (!blob.producer && blob.size <= SMALL_PAYLOAD) {
        if (writer->status == TSLT_OK && blob.size)
            writer->status = tslt_window_move(&writer->window, &blob, 0, blob.size, writer->error);
        size_t size = tslt_base64_encoded_size(blob.size);
        char *at = tslt_buffer_reserve(&writer->text, size);
        if (at && writer->status == TSLT_OK) {
            tslt_base64_encode(writer->window.data, blob.size, (uint8_t *)at);
            advance(writer, at + size);
        }
    } else {
        stream_bytes(writer, blob);
    }
    tslt_buffer_text(&writer->text, "\"");
}
