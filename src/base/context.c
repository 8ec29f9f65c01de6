#include "base/context.h"

#include "os/os.h"

#include <stdlib.h>

#define MAX_THREADS 256

static _Thread_local const tslt_context *current;

const tslt_context *tslt_context_use(const tslt_context *context) {
    const tslt_context *previous = current;
    current = context;
    return previous;
}

tslt_context tslt_context_now(void) {
    tslt_context known = {0};
    if (current)
        memcpy(&known, current,
               current->size ? tslt_min(current->size, sizeof known) : sizeof known);
    return known;
}

const char *tslt_version(void) {
    return TSLT_VERSION;
}

/* 0 if the caller has set none. */
static size_t chosen_threads(void) {
    long threads = tslt_context_now().threads;
    const char *setting = threads > 0 ? NULL : getenv("TENSLATE_THREADS");
    if (setting)
        threads = strtol(setting, NULL, 10);
    return threads > 0 ? (size_t)threads : 0;
}

size_t tslt_thread_limit(void) {
    size_t chosen = chosen_threads();
    return tslt_min(chosen ? chosen : tslt_os_cpu_count(), MAX_THREADS);
}

size_t tslt_connection_limit(size_t most) {
    size_t chosen = chosen_threads();
    return chosen ? tslt_min(chosen, most) : most;
}

tslt_status tslt_progress(uint64_t done, uint64_t total, tslt_error *error) {
    tslt_context context = tslt_context_now();
    if (!context.progress || context.progress(context.user, done, total))
        return TSLT_OK;
    return tslt_fail_cancelled(error);
}

void tslt_note(const char *format, ...) {
    tslt_context context = tslt_context_now();
    if (!context.note)
        return;
    tslt_buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    tslt_buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    context.note(context.user, text.failed ? "out of memory for a note" : text.data);
    tslt_buffer_free(&text);
}

/* Each line ends in a NUL. */
void tslt_problems_add(tslt_problems *problems, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    tslt_buffer_vprintf(&problems->lines, format, arguments);
    va_end(arguments);
    tslt_buffer_fill(&problems->lines, '\0', 1);
    problems->count++;
}

static tslt_status list_problems(const tslt_problems *problems, tslt_buffer *cause,
                                 tslt_error *error) {
    TSLT_NEED(!problems->lines.failed, error);
    const char *line = problems->lines.data;
    size_t listed = 0;
    for (; listed < problems->count && cause->size + strlen(line) < sizeof error->cause - 64;
         listed++, line += strlen(line) + 1)
        tslt_buffer_printf(cause, problems->count > 1 ? "\n  %s" : " %s", line);
    if (listed < problems->count)
        tslt_buffer_printf(cause, "\n  and %zu more", problems->count - listed);
    tslt_context context = tslt_context_now();
    for (; listed < problems->count && context.detail; listed++, line += strlen(line) + 1)
        context.detail(context.user, line);
    TSLT_NEED(!cause->failed, error);
    return tslt_fail_refused(error, "%s", cause->data);
}

tslt_status tslt_problems_finish(tslt_problems *problems, const char *heading, tslt_error *error) {
    if (!problems->count)
        return TSLT_OK;
    tslt_buffer cause = {0};
    tslt_buffer_printf(&cause, "%s:", heading);
    tslt_status status = list_problems(problems, &cause, error);
    tslt_buffer_free(&cause);
    tslt_buffer_free(&problems->lines);
    problems->count = 0;
    return status;
}
