/* Parallel tasks that each do one step in order, such as claiming their place in the output. */
#ifndef TSLT_BASE_TURNS_H
#define TSLT_BASE_TURNS_H

#include "base/parallel.h"

typedef struct tslt_turn {
    struct tslt_turns *all;
    size_t index;
    size_t worker; /* as in tslt_task */
    bool over;
} tslt_turn;

typedef tslt_status (*tslt_turn_task)(void *user, tslt_turn *turn, tslt_error *error);

/* As tslt_parallel_for. A task's turn ends when it returns, if not before. */
tslt_status tslt_parallel_in_turns(size_t count, size_t threads, tslt_turn_task task, void *user,
                                   tslt_error *error);

/* Waits for the turns of all earlier tasks to end. Fails if one of them has failed. */
tslt_status tslt_turn_begin(tslt_turn *turn, tslt_error *error);
void tslt_turn_end(tslt_turn *turn);

#endif
