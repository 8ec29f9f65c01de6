#include "jobs/results/members.h"

#include "base/number.h"

#include <math.h>

void tslt_put_text(tslt_json_writer *json, const char *key, tslt_string text) {
    tslt_json_key(json, key);
    if (text.data)
        tslt_json_shown(json, text);
    else
        tslt_json_word(json, "null");
}

void tslt_put_word(tslt_json_writer *json, const char *key, const char *word) {
    tslt_put_text(json, key, tslt_string_of(word));
}

void tslt_put_bool(tslt_json_writer *json, const char *key, bool value) {
    tslt_json_key(json, key);
    tslt_json_bool(json, value);
}

void tslt_put_count(tslt_json_writer *json, const char *key, uint64_t count) {
    char digits[TSLT_NUMBER_SIZE + 1];
    *tslt_format_u64(digits, count) = '\0';
    tslt_json_key(json, key);
    tslt_json_word(json, digits);
}

void tslt_put_known(tslt_json_writer *json, const char *key, int64_t count) {
    if (count < 0)
        tslt_put_word(json, key, NULL);
    else
        tslt_put_count(json, key, (uint64_t)count);
}

void tslt_put_real(tslt_json_writer *json, const char *key, double value) {
    char digits[TSLT_NUMBER_SIZE + 1] = "null";
    if (isfinite(value))
        *tslt_format_f64(digits, value) = '\0';
    tslt_json_key(json, key);
    tslt_json_word(json, digits);
}

void tslt_put_integers(tslt_json_writer *json, const char *key, const int64_t *items,
                       size_t count) {
    tslt_json_key(json, key);
    tslt_json_begin_array(json, true);
    for (size_t i = 0; i < count; i++)
        tslt_json_integer(json, items[i]);
    tslt_json_end_array(json);
}

void tslt_put_texts(tslt_json_writer *json, const char *key, const tslt_string *items,
                    size_t count) {
    tslt_json_key(json, key);
    tslt_json_begin_array(json, true);
    for (size_t i = 0; i < count; i++)
        tslt_json_shown(json, items[i]);
    tslt_json_end_array(json);
}

void tslt_put_pairs(tslt_json_writer *json, const char *key, const tslt_pair *pairs, size_t count) {
    tslt_json_key(json, key);
    tslt_json_begin_object(json);
    for (size_t i = 0; i < count; i++) {
        tslt_json_shown_key(json, pairs[i].key);
        tslt_json_shown(json, pairs[i].value);
    }
    tslt_json_end_object(json);
}

tslt_status tslt_result_json(void (*write)(tslt_json_writer *json, const void *result),
                             const void *result, char **out, tslt_error *error) {
    *out = NULL;
    tslt_sink sink = tslt_sink_of_memory();
    tslt_json_writer json = tslt_json_start_brief(&sink, error);
    tslt_json_begin_object(&json);
    write(&json, result);
    tslt_json_end_object(&json);
    tslt_status status = tslt_json_finish(&json);
    if (status == TSLT_OK && !tslt_buffer_string(&sink.buffer).data)
        status = tslt_fail_memory(error);
    if (status == TSLT_OK) {
        *out = sink.buffer.data;
        sink.buffer = (tslt_buffer){0};
    }
    tslt_sink_free(&sink);
    return status;
}
