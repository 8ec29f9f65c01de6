/* Speaking to the caller through its tslt_context. */
#ifndef TSLT_BASE_CONTEXT_H
#define TSLT_BASE_CONTEXT_H

#include "base/buffer.h"

/* This thread's context, with zero for each field that the caller's release did not have. */
tslt_context tslt_context_now(void);

/* How many threads this thread's calls may use: 1 inside a parallel loop. */
size_t tslt_thread_limit(void);

/* The same for work that waits on a network: `most`, unless the caller has set a lower limit. */
size_t tslt_connection_limit(size_t most);

/* Reports progress, and fails if the caller cancels. Call it every few milliseconds of work. */
tslt_status tslt_progress(uint64_t done, uint64_t total, tslt_error *error);

void tslt_note(const char *format, ...) TSLT_PRINTF(1);

/* Problems gathered so that one error can list them all. A zeroed list is empty. */
typedef struct tslt_problems {
    tslt_buffer lines;
    size_t count;
} tslt_problems;

void tslt_problems_add(tslt_problems *problems, const char *format, ...) TSLT_PRINTF(2);

/* Frees the list. If it had problems, refuses the job with `heading`, then one on each line. */
tslt_status tslt_problems_finish(tslt_problems *problems, const char *heading, tslt_error *error);

#endif
