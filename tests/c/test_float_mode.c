/* The caller's floating-point modes change no result, and are left as they were. */
#include "tenslate/tenslate.h"

#include <fenv.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

/* Enough for several threads. */
#define COUNT (1 << 20)

static void flush_to_zero(void) {
#ifdef __x86_64__
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#else
    uint64_t control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    __asm__ volatile("msr fpcr, %0" : : "r"(control | 1 << 24));
#endif
}

static bool flushes(void) {
    volatile float tiny = 1e-40f;
    return tiny * 2 == 0;
}

typedef struct results {
    float narrowed[COUNT];
    tslt_statistics statistics;
} results;

static void compute(const tslt_tensor *tensor, results *out) {
    tslt_tensor *narrow;
    assert_int_equal(tslt_tensor_cast(tensor, TSLT_FLOAT32, false, &narrow, NULL), TSLT_OK);
    assert_int_equal(tslt_tensor_read(narrow, 0, sizeof out->narrowed, out->narrowed, NULL),
                     TSLT_OK);
    assert_int_equal(
        tslt_tensor_statistics((const tslt_tensor *[]){narrow}, 1, &out->statistics, NULL),
        TSLT_OK);
    tslt_tensor_release(narrow);
}

static void casts_and_statistics_ignore_the_modes(void **state) {
    (void)state;
    static double values[COUNT];
    static results expected, found;
    for (size_t i = 0; i < COUNT; i++)
        values[i] = i % 2 ? 1e-40 : 0.1 * (double)i;
    tslt_array array = {.dtype = TSLT_FLOAT64,
                        .rank = 1,
                        .shape = (int64_t[]){COUNT},
                        .data = values,
                        .size = sizeof values};
    tslt_tensor *tensor;
    assert_int_equal(tslt_tensor_wrap(&array, NULL, NULL, &tensor, NULL), TSLT_OK);
    compute(tensor, &expected);
    assert_true(expected.narrowed[COUNT - 1] > 0);
    static const int roundings[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    for (size_t i = 0; i < sizeof roundings / sizeof *roundings; i++) {
        fesetround(roundings[i]);
        flush_to_zero();
        compute(tensor, &found);
        bool kept = flushes() && fegetround() == roundings[i];
        fesetenv(FE_DFL_ENV);
        assert_true(kept);
        assert_memory_equal(&found, &expected, sizeof found);
    }
    tslt_tensor_release(tensor);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(casts_and_statistics_ignore_the_modes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
