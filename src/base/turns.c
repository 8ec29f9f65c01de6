#include "base/turns.h"

#include "os/os.h"

#include <pthread.h>

/* Most waits are shorter than going to sleep and waking. */
#define YIELDS_BEFORE_SLEEP 200

typedef struct tslt_turns {
    tslt_turn_task task;
    void *user;
    /* Indices are drawn here, so that a task that was cancelled before it began holds none. */
    atomic_size_t drawn;
    atomic_size_t current;
    atomic_size_t failed_index;
    pthread_mutex_t lock;
    pthread_cond_t moved;
    tslt_status status;
    tslt_error failure;
} turns;

static void wait_for(turns *all, size_t index) {
    for (int i = 0; i < YIELDS_BEFORE_SLEEP && all->current != index; i++)
        tslt_os_yield();
    if (all->current == index)
        return;
    pthread_mutex_lock(&all->lock);
    while (all->current != index)
        pthread_cond_wait(&all->moved, &all->lock);
    pthread_mutex_unlock(&all->lock);
}

tslt_status tslt_turn_begin(tslt_turn *turn, tslt_error *error) {
    wait_for(turn->all, turn->index);
    if (turn->all->failed_index < turn->index)
        return tslt_fail(error, TSLT_ERROR_CANCELLED, "cancelled", "an earlier task failed");
    return TSLT_OK;
}

void tslt_turn_end(tslt_turn *turn) {
    turns *all = turn->all;
    if (turn->over)
        return;
    wait_for(all, turn->index);
    turn->over = true;
    pthread_mutex_lock(&all->lock);
    all->current++;
    pthread_cond_broadcast(&all->moved);
    pthread_mutex_unlock(&all->lock);
}

static tslt_status run_turn(void *user, size_t index, size_t worker, tslt_error *error) {
    (void)index;
    turns *all = user;
    tslt_turn turn = {all, all->drawn++, worker};
    tslt_status status = all->task(all->user, &turn, error);
    if (status != TSLT_OK) {
        pthread_mutex_lock(&all->lock);
        if (turn.index < all->failed_index) {
            all->failed_index = turn.index;
            all->status = tslt_pass(status, error, &all->failure);
        }
        pthread_mutex_unlock(&all->lock);
    }
    tslt_turn_end(&turn);
    return status;
}

tslt_status tslt_parallel_in_turns(size_t count, size_t threads, tslt_turn_task task, void *user,
                                   tslt_error *error) {
    turns all = {task, user, .failed_index = SIZE_MAX, .lock = PTHREAD_MUTEX_INITIALIZER,
                 .moved = PTHREAD_COND_INITIALIZER};
    tslt_error caught;
    tslt_status status = tslt_parallel_for(count, threads, run_turn, &all, &caught);
    return all.status != TSLT_OK ? tslt_pass(all.status, &all.failure, error)
                                 : tslt_pass(status, &caught, error);
}
