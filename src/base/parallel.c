#include "base/parallel.h"

#include "base/context.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#define POLL_NANOSECONDS 50000000

typedef struct loop {
    tslt_task task;
    void *user;
    size_t count;
    const tslt_meter *meter;
    tslt_context caller;
    atomic_size_t next;
    atomic_bool cancelled;
    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t finished;
    size_t finished_count;
    size_t failed_index;
    tslt_status status;
    tslt_error *error;
} loop;

typedef struct worker {
    loop *loop;
    size_t number;
    pthread_t thread;
} worker;

/* Only the caller's thread may run its callback; the others learn the answer from the flag. */
static bool relay_progress(void *user, uint64_t done, uint64_t total) {
    const worker *self = user;
    loop *shared = self->loop;
    const tslt_context *caller = &shared->caller;
    if (shared->meter) {
        done = shared->meter->done;
        total = shared->meter->total;
    } else if (shared->count > 1) {
        done = tslt_min(shared->next, shared->count) - 1;
        total = shared->count;
    }
    if (self->number == 0 && !shared->cancelled && caller->progress &&
        !caller->progress(caller->user, done, total))
        shared->cancelled = true;
    return !shared->cancelled;
}

static void record_failure(loop *shared, size_t index, tslt_status status,
                           const tslt_error *error) {
    shared->next = shared->count;
    pthread_mutex_lock(&shared->lock);
    if (index < shared->failed_index) {
        shared->failed_index = index;
        shared->status = tslt_pass(status, error, shared->error);
    }
    pthread_mutex_unlock(&shared->lock);
}

static void *run_tasks(void *user) {
    worker *self = user;
    loop *shared = self->loop;
    tslt_context inside = {sizeof inside, .threads = 1, .progress = relay_progress, .user = self};
    const tslt_context *outside = tslt_context_use(&inside);
    for (size_t index; (index = shared->next++) < shared->count;) {
        tslt_error error;
        tslt_status status = tslt_progress(0, 1, &error);
        if (status == TSLT_OK)
            status = shared->task(shared->user, index, self->number, &error);
        if (status != TSLT_OK)
            record_failure(shared, index, status, &error);
    }
    tslt_context_use(outside);
    pthread_mutex_lock(&shared->lock);
    shared->finished_count++;
    pthread_mutex_unlock(&shared->lock);
    pthread_cond_signal(&shared->finished);
    return NULL;
}

/* False if some are still at work after a short wait. */
static bool wait_for_workers(loop *shared, size_t count) {
    struct timespec deadline;
    timespec_get(&deadline, TIME_UTC);
    deadline.tv_nsec += POLL_NANOSECONDS;
    deadline.tv_sec += deadline.tv_nsec / 1000000000;
    deadline.tv_nsec %= 1000000000;
    pthread_mutex_lock(&shared->lock);
    while (shared->finished_count < count &&
           pthread_cond_timedwait(&shared->finished, &shared->lock, &deadline) == 0) {
    }
    bool all = shared->finished_count == count;
    pthread_mutex_unlock(&shared->lock);
    return all;
}

tslt_status tslt_parallel_for(size_t count, size_t threads, tslt_task task, void *user,
                              tslt_error *error) {
    return tslt_parallel_for_metered(count, threads, task, user, NULL, error);
}

tslt_status tslt_parallel_for_metered(size_t count, size_t threads, tslt_task task, void *user,
                                      const tslt_meter *meter, tslt_error *error) {
    if (count <= 1)
        return count ? task(user, 0, 0, error) : TSLT_OK;
    loop shared = {.task = task,
                   .user = user,
                   .count = count,
                   .meter = meter,
                   .lock = PTHREAD_MUTEX_INITIALIZER,
                   .finished = PTHREAD_COND_INITIALIZER,
                   .caller = tslt_context_now(),
                   .failed_index = SIZE_MAX,
                   .error = error};
    threads = tslt_max(tslt_min(threads, count), 1);
    worker *workers = malloc(threads * sizeof *workers);
    TSLT_NEED(workers, error);
    workers[0] = (worker){.loop = &shared};
    /* If the system refuses a thread, those already running do its share. */
    size_t started = 1;
    for (; started < threads; started++) {
        workers[started] = (worker){.loop = &shared, .number = started};
        if (pthread_create(&workers[started].thread, NULL, run_tasks, &workers[started]))
            break;
    }
    run_tasks(&workers[0]);
    /* Keeps asking the caller, so that one long last task can still be cancelled. */
    while (!wait_for_workers(&shared, started))
        relay_progress(&workers[0], 0, 1);
    for (size_t i = 1; i < started; i++)
        pthread_join(workers[i].thread, NULL);
    free(workers);
    if (shared.status == TSLT_OK && shared.cancelled)
        return tslt_fail_cancelled(error);
    return shared.status;
}
