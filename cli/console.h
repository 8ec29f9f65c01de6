/* Standard error: errors, notes and progress; and the signals that end a job. */
#ifndef TSLT_CLI_CONSOLE_H
#define TSLT_CLI_CONSOLE_H

#include "tenslate/tenslate.h"

/* Sets up the library's context. A job that `writes` files is cancelled, not killed, by Ctrl-C. */
void console_start(int threads, bool writes);

/* Flushes standard output and gives the exit status, or dies of the signal that came. */
int console_finish(int status);

/* Removes the progress line, before anything else is printed. */
void console_clear(void);

void console_note(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* These print the failure and return EXIT_FAILED. */
int console_fail(const tslt_error *error);
int console_usage(const char *topic, const char *problem, const char *argument);

/* EXIT_DONE, or the failure. */
int console_outcome(tslt_status status, const tslt_error *error);

/* Ends the process if `memory` is NULL. */
void *console_need(void *memory);

#endif
