/* What `verify` found, as JSON. */
#include "base/float_mode.h"
#include "jobs/results/members.h"
#include "tenslate/core/jobs.h"

typedef struct result {
    const char *file;
    const tslt_findings *findings;
} result;

static void write_result(tslt_json_writer *json, const void *user) {
    const result *self = user;
    tslt_put_word(json, "file", self->file);
    tslt_put_bool(json, "ok", tslt_findings_ok(self->findings));
    if (tslt_findings_runtime(self->findings))
        tslt_put_word(json, "for", tslt_findings_runtime(self->findings));
    tslt_json_key(json, "findings");
    tslt_json_begin_array(json, false);
    const tslt_finding *finding;
    for (size_t i = 0; (finding = tslt_findings_at(self->findings, i)); i++) {
        tslt_json_begin_object(json);
        tslt_put_word(json, "severity",
                      finding->severity == TSLT_SEVERITY_ERROR ? "error" : "warning");
        tslt_put_word(json, "code", finding->code);
        tslt_put_word(json, "path", finding->path);
        tslt_put_text(json, "name", finding->name);
        tslt_put_known(json, "offset", finding->offset);
        tslt_put_word(json, "message", finding->message);
        tslt_json_end_object(json);
    }
    tslt_json_end_array(json);
}

tslt_status tslt_findings_json(const tslt_findings *findings, const char *file, char **out,
                               tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    return tslt_result_json(write_result, &(result){.file = file, .findings = findings}, out,
                            error);
}
