/* What `match` found, as JSON. */
#include "base/float_mode.h"
#include "jobs/results/members.h"
#include "tenslate/core/match.h"

static void write_pair(tslt_json_writer *json, const tslt_match_pair *pair) {
    tslt_json_begin_object(json);
    tslt_put_text(json, "name", pair->name);
    tslt_put_texts(json, "from", pair->from, pair->from_count);
    tslt_put_word(json, "how", pair->how);
    if (pair->why) {
        tslt_put_word(json, "why", pair->why);
    } else if (!pair->is_matched) {
        tslt_put_count(json, "count", pair->count);
        tslt_put_count(json, "total", pair->total);
        tslt_put_real(json, "max_abs", pair->max_abs);
    }
    tslt_json_end_object(json);
}

static void write_name(tslt_json_writer *json, const tslt_match_pair *pair) {
    tslt_json_shown(json, pair->name);
}

static void put_pairs(tslt_json_writer *json, const char *key, const tslt_matching *matching,
                      bool are_matched,
                      void (*write)(tslt_json_writer *, const tslt_match_pair *)) {
    size_t count;
    const tslt_match_pair *pairs = tslt_matching_pairs(matching, &count);
    tslt_json_key(json, key);
    tslt_json_begin_array(json, false);
    for (size_t i = 0; i < count; i++)
        if (pairs[i].is_matched == are_matched)
            write(json, &pairs[i]);
    tslt_json_end_array(json);
}

static void write_matching(tslt_json_writer *json, const void *matching) {
    size_t count;
    const tslt_string *unused = tslt_matching_unused(matching, &count);
    tslt_put_bool(json, "ok", tslt_matching_ok(matching));
    put_pairs(json, "pairs", matching, true, write_pair);
    put_pairs(json, "unmatched", matching, false, write_name);
    put_pairs(json, "nearest", matching, false, write_pair);
    tslt_put_texts(json, "unused", unused, count);
}

tslt_status tslt_matching_json(const tslt_matching *matching, char **out, tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    return tslt_result_json(write_matching, matching, out, error);
}
