/* Gathering what `verify` finds. If memory runs out the list remembers it, and the job fails. */
#ifndef TSLT_BASE_FINDINGS_H
#define TSLT_BASE_FINDINGS_H

#include "base/arena.h"
#include "tenslate/core/jobs.h"

struct tslt_findings {
    tslt_arena *arena;
    TSLT_LIST(tslt_finding) list;
    uint64_t unlisted; /* past TSLT_MAX_FINDINGS */
    bool is_strict;    /* warnings become errors */
    /* Errors are to be what ONNX Runtime refuses. The format that it reads then names the release.
     */
    bool is_for_runtime;
    const char *runtime;
    bool has_error;
    bool failed;
};

tslt_findings *tslt_findings_new(void);

/* `name` is that of the node or other part at fault, or has no `data`. A finding at the path of a
 * tensor needs none: the job gives it the tensor's name. */
void tslt_findings_add_named(tslt_findings *findings, tslt_string name, tslt_severity severity,
                             const char *code, tslt_string path, int64_t offset, const char *format,
                             ...) TSLT_PRINTF(7);
#define tslt_findings_add(findings, ...)                                                           \
    tslt_findings_add_named(findings, (tslt_string){0}, __VA_ARGS__)

/* What tenslate does not read is legal, and so no error. */
static inline tslt_severity tslt_severity_of(tslt_status fault) {
    return fault == TSLT_ERROR_UNSUPPORTED ? TSLT_SEVERITY_WARNING : TSLT_SEVERITY_ERROR;
}

/* Turns a fault of the content into a finding, and passes on any other failure. */
tslt_status tslt_findings_catch(tslt_findings *findings, tslt_status status,
                                const tslt_error *caught, tslt_error *error);

/* Adds the count of unlisted findings, and fails if memory ran out. */
tslt_status tslt_findings_finish(tslt_findings *findings, tslt_error *error);

#endif
