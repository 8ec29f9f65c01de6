#include "command.h"
#include "console.h"
#include "print.h"

#include <inttypes.h>
#include <string.h>

static const char *severity_name(const tslt_finding *finding) {
    return finding->severity == TSLT_SEVERITY_ERROR ? "error" : "warning";
}

static bool is_path(tslt_string name, const char *path) {
    return name.size == strlen(path) && memcmp(name.data, path, name.size) == 0;
}

static void print_lines(const char *path, const tslt_findings *findings) {
    const tslt_finding *finding;
    bool is_all_read = true;
    for (size_t i = 0; (finding = tslt_findings_at(findings, i)); i++) {
        is_all_read &=
            strcmp(finding->code, "unsupported") != 0 && strcmp(finding->code, "pickle") != 0;
        print_text(stdout, tslt_string_of(path));
        printf(": %s: ", severity_name(finding));
        if (finding->name.data && !is_path(finding->name, finding->path)) {
            putchar('\'');
            print_text(stdout, finding->name);
            fputs(*finding->path ? "' in " : "': ", stdout);
        }
        fputs(finding->path, stdout);
        if (finding->offset >= 0)
            printf("%sbyte %" PRId64, *finding->path ? " at " : "", finding->offset);
        fputs(*finding->path || finding->offset >= 0 ? ": " : "", stdout);
        print_text(stdout, tslt_string_of(finding->message));
        printf(" [%s]\n", finding->code);
    }
    const char *runtime = tslt_findings_runtime(findings);
    if (!tslt_findings_ok(findings) && !runtime)
        return;
    print_text(stdout, tslt_string_of(path));
    fputs(tslt_findings_ok(findings) ? ": ok" : ": not ok", stdout);
    if (runtime)
        printf(" for %s on the CPU", runtime);
    puts(is_all_read ? "" : ", as far as tenslate reads it");
}

int run_verify(const invocation *call) {
    int worst = EXIT_DONE;
    for (size_t i = 0; i < call->operand_count; i++) {
        tslt_findings *findings;
        tslt_error error;
        if (tslt_verify(call->operands[i], call->options, &findings, &error) != TSLT_OK) {
            worst = console_fail(&error);
            continue;
        }
        console_clear();
        tslt_hide_secrets(call->operands[i]);
        char *json;
        if (!(call->flags & FLAG_JSON))
            print_lines(call->operands[i], findings);
        else if (print_json(tslt_findings_json(findings, call->operands[i], &json, &error), &json))
            worst = console_fail(&error);
        if (worst == EXIT_DONE && !tslt_findings_ok(findings))
            worst = EXIT_FOUND;
        tslt_findings_free(findings);
    }
    return worst;
}
