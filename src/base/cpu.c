#include "base/cpu.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static tslt_cpu detect(void) {
#if TSLT_X86
    const char *limit = getenv("TENSLATE_CPU");
    if ((limit && strcmp(limit, "portable") == 0) || !__builtin_cpu_supports("avx2") ||
        !__builtin_cpu_supports("bmi2"))
        return TSLT_CPU_PORTABLE;
    if ((limit && strcmp(limit, "avx2") == 0) || !__builtin_cpu_supports("avx512bw") ||
        !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl"))
        return TSLT_CPU_AVX2;
    return TSLT_CPU_AVX512;
#else
    return TSLT_CPU_PORTABLE;
#endif
}

tslt_cpu tslt_cpu_level(void) {
    static atomic_int known = -1;
    int level = atomic_load_explicit(&known, memory_order_relaxed);
    if (level < 0) {
        level = (int)detect();
        atomic_store_explicit(&known, level, memory_order_relaxed);
    }
    return (tslt_cpu)level;
}
