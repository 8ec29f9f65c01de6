/* A diff as JSON. */
#include "base/float_mode.h"
#include "base/number.h"
#include "jobs/diff/diff.h"

#include <math.h>

static void put_text(tslt_buffer *json, const char *key, tslt_string text) {
    tslt_buffer_printf(json, ", \"%s\": ", key);
    if (text.data)
        tslt_buffer_json_string(json, text);
    else
        tslt_buffer_text(json, "null");
}

/* JSON has no infinity. */
static void put_error(tslt_buffer *json, const char *key, double value) {
    char digits[TSLT_NUMBER_SIZE + 1] = "null";
    if (isfinite(value))
        *tslt_format_f64(digits, value) = '\0';
    tslt_buffer_printf(json, ", \"%s\": %s", key, digits);
}

static void put_values(tslt_buffer *json, const tslt_difference *difference) {
    tslt_buffer_printf(json, ", \"count\": %" PRIu64 ", \"total\": %" PRIu64, difference->count,
                       difference->total);
    put_error(json, "max_abs", difference->max_abs);
    put_error(json, "max_rel", difference->max_rel);
    put_error(json, "rmse", difference->rmse);
    tslt_buffer_text(json, ", \"index\": [");
    for (size_t axis = 0; axis < difference->rank; axis++)
        tslt_buffer_printf(json, "%s%" PRId64, axis ? ", " : "", difference->index[axis]);
    tslt_buffer_text(json, "]");
}

tslt_status tslt_diff_json(const tslt_diff *diff, char **out, tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    tslt_buffer json = {0};
    tslt_buffer_printf(&json, "{\"equal\": %s, \"differences\": [",
                       diff->list.count ? "false" : "true");
    for (size_t i = 0; i < diff->list.count; i++) {
        const tslt_difference *difference = &diff->list.items[i];
        tslt_buffer_printf(&json, "%s{\"kind\": \"%s\"", i ? ", " : "",
                           tslt_difference_kind_name(difference->kind));
        put_text(&json, "name", difference->name);
        if (difference->part.size)
            put_text(&json, "part", difference->part);
        if (difference->count)
            put_values(&json, difference);
        put_text(&json, "before", difference->before);
        put_text(&json, "after", difference->after);
        tslt_buffer_text(&json, "}");
    }
    tslt_buffer_text(&json, "]}");
    if (!tslt_buffer_string(&json).data)
        tslt_buffer_free(&json);
    *out = json.data;
    TSLT_NEED(*out, error);
    return TSLT_OK;
}
