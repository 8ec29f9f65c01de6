/* Reporting failures. Every `error` may be NULL. */
#ifndef TSLT_BASE_ERROR_H
#define TSLT_BASE_ERROR_H

#include "tenslate/core/base.h"

#include <inttypes.h>

#define TSLT_PRINTF(format_at) __attribute__((format(printf, format_at, format_at + 1)))
#define TSLT_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Tells the analyser what the code guarantees. UBSan checks it. */
#define TSLT_INVARIANT(holds) ((holds) ? (void)0 : __builtin_unreachable())

#define TSLT_TRY(call)                                                                             \
    do {                                                                                           \
        tslt_status tried_ = (call);                                                               \
        if (__builtin_expect(tried_ != TSLT_OK, 0))                                                \
            return tried_;                                                                         \
    } while (0)

/* These are macros so that the compiler and the analyser see the status. `code` is the kind of
 * fault, as `verify` reports it. Text from a file goes through tslt_quote. */
#define tslt_fail(error, status, code, ...)                                                        \
    (tslt_error_set(error, status, code, TSLT_NO_OFFSET, __VA_ARGS__), (tslt_status)(status))
#define tslt_fail_at(error, code, offset, ...)                                                     \
    (tslt_error_set(error, TSLT_ERROR_INVALID, code, (int64_t)(offset), __VA_ARGS__),              \
     TSLT_ERROR_INVALID)
#define tslt_fail_invalid(error, code, ...) tslt_fail(error, TSLT_ERROR_INVALID, code, __VA_ARGS__)
#define tslt_fail_argument(error, ...)                                                             \
    tslt_fail(error, TSLT_ERROR_ARGUMENT, "argument", __VA_ARGS__)
#define tslt_fail_refused(error, ...) tslt_fail(error, TSLT_ERROR_REFUSED, "refused", __VA_ARGS__)
#define tslt_fail_unsupported(error, ...)                                                          \
    tslt_fail(error, TSLT_ERROR_UNSUPPORTED, "unsupported", __VA_ARGS__)
#define tslt_fail_limit(error, ...) tslt_fail(error, TSLT_ERROR_LIMIT, "limit", __VA_ARGS__)
#define tslt_fail_cancelled(error) tslt_fail(error, TSLT_ERROR_CANCELLED, "cancelled", "cancelled")
#define tslt_fail_memory(error) tslt_fail(error, TSLT_ERROR_MEMORY, "memory", "out of memory")
/* Reads "file: action: strerror". */
#define tslt_fail_system(error, os_error, file, action)                                            \
    (tslt_error_set_system(error, os_error, file, action), TSLT_ERROR_SYSTEM)

/* Returns from the caller if an allocation failed. */
#define TSLT_NEED(allocated, error)                                                                \
    do {                                                                                           \
        if (!(allocated))                                                                          \
            return tslt_fail_memory(error);                                                        \
    } while (0)

__attribute__((cold)) void tslt_error_set(tslt_error *error, tslt_status status, const char *code,
                                          int64_t offset, const char *format, ...) TSLT_PRINTF(5);
__attribute__((cold)) void tslt_error_set_system(tslt_error *error, int os_error, const char *file,
                                                 const char *action);

/* Fills in whichever of file, path and offset the error still lacks. Pass NULL, an empty path or
 * TSLT_NO_OFFSET for what you do not know. */
void tslt_error_locate(tslt_error *error, const char *file, tslt_string path, int64_t offset);

/* Passes on `status`, naming `file` in a failure that names none. */
static inline tslt_status tslt_in_file(tslt_status status, const char *file, tslt_error *error) {
    if (status != TSLT_OK)
        tslt_error_locate(error, file, (tslt_string){0}, TSLT_NO_OFFSET);
    return status;
}

/* Passes on a failure that was caught in an error of your own. */
static inline tslt_status tslt_pass(tslt_status status, const tslt_error *caught,
                                    tslt_error *error) {
    if (status != TSLT_OK && error)
        *error = *caught;
    return status;
}

/* True if the input is at fault, as opposed to the machine or the caller. */
static inline bool tslt_is_content_fault(tslt_status status) {
    return status == TSLT_ERROR_INVALID || status == TSLT_ERROR_UNSUPPORTED ||
           status == TSLT_ERROR_LIMIT;
}

#endif
