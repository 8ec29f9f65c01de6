/* Results must not depend on the caller's rounding, flush-to-zero or trapping modes. */
#ifndef TSLT_BASE_FLOAT_MODE_H
#define TSLT_BASE_FLOAT_MODE_H

#include <fenv.h>

static inline femode_t tslt_float_mode_reset(void) {
    femode_t callers;
    fegetmode(&callers);
    fesetmode(FE_DFL_MODE);
    return callers;
}

static inline void tslt_float_mode_restore(const femode_t *callers) {
    fesetmode(callers);
}

/* Begins each public function that may compute with floats. The default modes hold until it
 * returns, in the threads that it starts too. */
#define TSLT_DEFAULT_FLOAT_MODE                                                                    \
    __attribute__((cleanup(tslt_float_mode_restore), unused)) femode_t callers_mode_ =             \
        tslt_float_mode_reset()

#endif
