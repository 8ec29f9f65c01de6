#include "base/error.h"

#include "os/os.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void compose_message(tslt_error *error) {
    char offset[32] = "";
    if (error->offset >= 0)
        snprintf(offset, sizeof offset, "%sbyte %" PRId64, error->path[0] ? " at " : "",
                 error->offset);
    bool has_name = error->name[0];
    snprintf(error->message, sizeof error->message, "%s%s%s%s%s%s%s%s%s", error->file,
             error->file[0] ? ": " : "", has_name ? "'" : "", error->name, has_name ? "' in " : "",
             error->path, offset, error->path[0] || offset[0] ? ": " : "", error->cause);
}

void tslt_error_set(tslt_error *error, tslt_status status, const char *code, int64_t offset,
                    const char *format, ...) {
    if (!error)
        return;
    /* An argument may point into the error that is being replaced. */
    char cause[sizeof error->cause];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    memcpy(error->cause, cause, strlen(cause) + 1);
    if (code != error->code)
        snprintf(error->code, sizeof error->code, "%s", code);
    error->status = status;
    error->os_error = 0;
    error->offset = offset;
    error->file[0] = error->name[0] = error->path[0] = '\0';
    compose_message(error);
}

void tslt_error_set_system(tslt_error *error, int os_error, const char *file, const char *action) {
    if (!error)
        return;
    char reason[128];
    tslt_error_set(error, TSLT_ERROR_SYSTEM, "system", TSLT_NO_OFFSET, "%s: %s", action,
                   tslt_os_error_text(os_error, reason, sizeof reason));
    error->os_error = os_error;
    tslt_error_locate(error, file, (tslt_string){0}, TSLT_NO_OFFSET);
}

void tslt_error_locate(tslt_error *error, const char *file, tslt_string path, int64_t offset) {
    if (!error)
        return;
    if (!error->file[0]) {
        tslt_escape(tslt_string_of(file), TSLT_ESCAPE_TERMINAL, error->file, sizeof error->file);
        tslt_hide_secrets(error->file);
    }
    if (!error->path[0])
        tslt_escape(path, TSLT_ESCAPE_TERMINAL, error->path, sizeof error->path);
    if (error->offset < 0)
        error->offset = offset;
    compose_message(error);
}
