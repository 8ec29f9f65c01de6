/* Threads that are joined before the call returns, so that a forked child keeps working. */
#ifndef TSLT_BASE_PARALLEL_H
#define TSLT_BASE_PARALLEL_H

#include "base/context.h"

/* `worker` is below the loop's `threads`, and no two tasks with one `worker` run at once. */
typedef tslt_status (*tslt_task)(void *user, size_t index, size_t worker, tslt_error *error);

/* Runs tasks 0 to count - 1, begun in order, on at most `threads` threads, the caller's among them.
 * Pass tslt_thread_limit() or less. A thread costs about 50 microseconds. The failure with the
 * lowest index is returned. Progress is reported, and cancelling works, between tasks and wherever
 * a task calls tslt_progress. */
tslt_status tslt_parallel_for(size_t count, size_t threads, tslt_task task, void *user,
                              tslt_error *error);

/* How far a loop of a few long tasks has come. The tasks add to `done`. */
typedef struct tslt_meter {
    _Atomic uint64_t done;
    uint64_t total;
} tslt_meter;

/* The same, with progress read from `meter` unless that is NULL. */
tslt_status tslt_parallel_for_metered(size_t count, size_t threads, tslt_task task, void *user,
                                      const tslt_meter *meter, tslt_error *error);

#endif
