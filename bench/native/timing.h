/* Each program here prints the seconds of one job, for harness.native. */
#ifndef TSLT_BENCH_TIMING_H
#define TSLT_BENCH_TIMING_H

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static inline double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* Prints the least time of one call, over 5 to 15 runs of `loops` calls that fill half a second.
 * `prepare`, which may be NULL, comes before each run and is not timed. */
static inline void print_best_after(void (*prepare)(void *), void (*work)(void *), void *user,
                                    int loops) {
    double least = 1e9, began = seconds_now();
    for (int run = 0; run < 5 || (run < 15 && seconds_now() - began < 0.5); run++) {
        if (prepare)
            prepare(user);
        double start = seconds_now();
        for (int i = 0; i < loops; i++)
            work(user);
        double taken = seconds_now() - start;
        least = taken < least ? taken : least;
    }
    printf("%.9g\n", least / loops);
}

static inline void print_best(void (*work)(void *), void *user, int loops) {
    print_best_after(NULL, work, user, loops);
}

/* Expects a `tslt_error error` in scope. */
#define MUST(call)                                                                                 \
    do {                                                                                           \
        if ((call) != TSLT_OK) {                                                                   \
            fprintf(stderr, "%s\n", error.message);                                                \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

#endif
