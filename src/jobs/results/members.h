/* What the JSON of all results shares. Each `put` writes one member of an object. */
#ifndef TSLT_JOBS_RESULTS_MEMBERS_H
#define TSLT_JOBS_RESULTS_MEMBERS_H

#include "wire/json.h"

/* Text with no `data`, and a NULL word, are null. */
void tslt_put_text(tslt_json_writer *json, const char *key, tslt_string text);
void tslt_put_word(tslt_json_writer *json, const char *key, const char *word);
void tslt_put_bool(tslt_json_writer *json, const char *key, bool value);
void tslt_put_count(tslt_json_writer *json, const char *key, uint64_t count);
void tslt_put_known(tslt_json_writer *json, const char *key, int64_t count); /* null if negative */
void tslt_put_real(tslt_json_writer *json, const char *key, double value); /* null unless finite */
void tslt_put_integers(tslt_json_writer *json, const char *key, const int64_t *items, size_t count);
void tslt_put_texts(tslt_json_writer *json, const char *key, const tslt_string *items,
                    size_t count);
void tslt_put_pairs(tslt_json_writer *json, const char *key, const tslt_pair *pairs, size_t count);

/* Text that is there, though it may be empty. */
static inline tslt_string tslt_or_empty(tslt_string text) {
    return text.data ? text : TSLT_LITERAL("");
}

/* Gives the object whose members `write` puts, as text for tslt_free. */
tslt_status tslt_result_json(void (*write)(tslt_json_writer *json, const void *result),
                             const void *result, char **out, tslt_error *error);

#endif
