/* Results must not depend on the caller's rounding, flush-to-zero or trapping modes. */
#ifndef TSLT_BASE_FLOAT_MODE_H
#define TSLT_BASE_FLOAT_MODE_H

#include <fenv.h>
#include <stdbool.h>

typedef struct tslt_float_mode {
    bool was_other; /* than the default */
    femode_t callers;
} tslt_float_mode;

/* Setting the modes takes a tenth of the time of a tiny job, and on x86 a look is cheap. */
static inline bool tslt_float_mode_is_default(void) {
#ifdef __x86_64__
    unsigned short x87;
    __asm__ volatile("fnstcw %0" : "=m"(x87));
    /* The low six bits are flags, not modes. */
    return x87 == 0x37F && __builtin_ia32_stmxcsr() >> 6 == 0x1F80 >> 6;
#else
    return false;
#endif
}

static inline tslt_float_mode tslt_float_mode_reset(void) {
    tslt_float_mode mode = {.was_other = !tslt_float_mode_is_default()};
    if (mode.was_other) {
        fegetmode(&mode.callers);
        fesetmode(FE_DFL_MODE);
    }
    return mode;
}

static inline void tslt_float_mode_restore(const tslt_float_mode *mode) {
    if (mode->was_other)
        fesetmode(&mode->callers);
}

/* Begins each public function that may compute with floats. The default modes hold until it
 * returns, in the threads that it starts too. */
#define TSLT_DEFAULT_FLOAT_MODE                                                                    \
    __attribute__((cleanup(tslt_float_mode_restore), unused)) tslt_float_mode callers_mode_ =      \
        tslt_float_mode_reset()

#endif
