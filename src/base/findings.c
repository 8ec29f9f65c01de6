#include "base/findings.h"

#include "base/buffer.h"
#include "base/limits.h"

tslt_findings *tslt_findings_new(void) {
    tslt_arena *arena = tslt_arena_new();
    if (!arena)
        return NULL;
    /* A new arena has room for this. */
    tslt_findings *findings = TSLT_NEW(arena, tslt_findings);
    findings->arena = arena;
    return findings;
}

static void append(tslt_findings *findings, tslt_finding finding) {
    if (!finding.code || !finding.path || !finding.message ||
        !TSLT_PUSH(findings->arena, findings->list, finding))
        findings->failed = true;
}

void tslt_findings_add_named(tslt_findings *findings, tslt_string name, tslt_severity severity,
                             const char *code, tslt_string path, int64_t offset, const char *format,
                             ...) {
    if (findings->is_strict)
        severity = TSLT_SEVERITY_ERROR;
    findings->has_error |= severity == TSLT_SEVERITY_ERROR;
    if (findings->list.count >= TSLT_MAX_FINDINGS) {
        findings->unlisted++;
        return;
    }
    tslt_buffer place = {0}, message = {0};
    tslt_buffer_escape(&place, path, TSLT_ESCAPE_TERMINAL);
    va_list arguments;
    va_start(arguments, format);
    tslt_buffer_vprintf(&message, format, arguments);
    va_end(arguments);
    tslt_arena *arena = findings->arena;
    tslt_finding finding = {.severity = severity,
                            .code = tslt_arena_string(arena, tslt_string_of(code)).data,
                            .path = tslt_buffer_finish(&place, arena).data,
                            .offset = offset,
                            .message = tslt_buffer_finish(&message, arena).data};
    if (name.size) {
        finding.name = tslt_arena_string(arena, name);
        findings->failed |= !finding.name.data;
    }
    append(findings, finding);
}

tslt_status tslt_findings_catch(tslt_findings *findings, tslt_status status,
                                const tslt_error *caught, tslt_error *error) {
    if (!tslt_is_content_fault(status))
        return tslt_pass(status, caught, error);
    tslt_findings_add(findings, tslt_severity_of(status), caught->code,
                      tslt_string_of(caught->path), caught->offset, "%s", caught->cause);
    return TSLT_OK;
}

tslt_status tslt_findings_finish(tslt_findings *findings, tslt_error *error) {
    if (findings->unlisted)
        append(findings,
               (tslt_finding){TSLT_SEVERITY_WARNING, "limit", "", TSLT_NO_OFFSET,
                              tslt_arena_printf(findings->arena,
                                                "%" PRIu64 " more findings are not listed",
                                                findings->unlisted)
                                  .data});
    TSLT_NEED(!findings->failed, error);
    return TSLT_OK;
}

const char *tslt_findings_runtime(const tslt_findings *findings) {
    return findings->runtime;
}

bool tslt_findings_ok(const tslt_findings *findings) {
    return !findings->has_error;
}

size_t tslt_findings_count(const tslt_findings *findings) {
    return findings->list.count;
}

const tslt_finding *tslt_findings_at(const tslt_findings *findings, size_t index) {
    return index < findings->list.count ? &findings->list.items[index] : NULL;
}

void tslt_findings_free(tslt_findings *findings) {
    if (findings)
        tslt_arena_release(findings->arena);
}
