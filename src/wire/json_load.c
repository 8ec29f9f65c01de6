#include "wire/json_load.h"

#include "base/text.h"

tslt_status tslt_json_load(const tslt_source *source, json_t **out, tslt_error *error) {
    tslt_string text = {(const char *)source->data, source->size};
    size_t mark = tslt_string_starts(text, "\xEF\xBB\xBF") ? 3 : 0;
    json_error_t problem;
    *out = json_loadb(text.data + mark, text.size - mark, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL,
                      &problem);
    if (*out)
        return TSLT_OK;
    if (!problem.text[0] || json_error_code(&problem) == json_error_out_of_memory)
        return tslt_fail_memory(error);
    if (tslt_string_starts(text, "\xFF\xFE") || tslt_string_starts(text, "\xFE\xFF"))
        return tslt_fail_at(error, "bad_json", 0, "the file is UTF-16, and JSON must be UTF-8");
    bool is_cut = json_error_code(&problem) == json_error_premature_end_of_input;
    char reason[2 * sizeof problem.text];
    tslt_escape(tslt_string_of(problem.text), TSLT_ESCAPE_TERMINAL, reason, sizeof reason);
    return tslt_fail_at(error, is_cut ? "truncated" : "bad_json", (unsigned)problem.position + mark,
                        "the JSON is %s at line %d, column %d: %s",
                        is_cut ? "truncated" : "not valid", problem.line, problem.column, reason);
}
