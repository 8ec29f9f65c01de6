/* What `diff` found, as JSON. */
#include "base/float_mode.h"
#include "jobs/results/members.h"
#include "tenslate/core/diff.h"

static void write_difference(tslt_json_writer *json, const tslt_difference *difference) {
    tslt_json_begin_object(json);
    tslt_put_word(json, "kind", tslt_difference_kind_name(difference->kind));
    tslt_put_text(json, "name", difference->name);
    if (difference->part.size)
        tslt_put_text(json, "part", difference->part);
    if (difference->count) {
        tslt_put_count(json, "count", difference->count);
        tslt_put_count(json, "total", difference->total);
        tslt_put_real(json, "max_abs", difference->max_abs);
        tslt_put_real(json, "max_rel", difference->max_rel);
        tslt_put_real(json, "rmse", difference->rmse);
        tslt_put_integers(json, "index", difference->index, difference->rank);
    }
    tslt_put_text(json, "before", difference->before);
    tslt_put_text(json, "after", difference->after);
    tslt_json_end_object(json);
}

static void write_diff(tslt_json_writer *json, const void *diff) {
    tslt_put_bool(json, "equal", !tslt_diff_count(diff));
    tslt_json_key(json, "differences");
    tslt_json_begin_array(json, false);
    for (size_t i = 0; i < tslt_diff_count(diff); i++)
        write_difference(json, tslt_diff_at(diff, i));
    tslt_json_end_array(json);
}

tslt_status tslt_diff_json(const tslt_diff *diff, char **out, tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    return tslt_result_json(write_diff, diff, out, error);
}
