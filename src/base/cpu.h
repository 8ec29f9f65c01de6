/* Run-time choice among copies of a kernel compiled for different CPUs. */
#ifndef TSLT_BASE_CPU_H
#define TSLT_BASE_CPU_H

typedef enum tslt_cpu {
    TSLT_CPU_PORTABLE,
    TSLT_CPU_AVX2,
    TSLT_CPU_AVX512
} tslt_cpu;

/* The best that the machine has, or less if TENSLATE_CPU says "portable" or "avx2". */
tslt_cpu tslt_cpu_level(void);

#define TSLT_INLINE static inline __attribute__((always_inline))

/* TSLT_KERNEL(int, sum, (const int *values, size_t count), (values, count)) defines the static
 * function `sum`, which runs `TSLT_INLINE int sum_body(...)` as compiled for this CPU. Use
 * TSLT_VOID_KERNEL, without the type, for one that returns nothing. */
#define TSLT_KERNEL(type, name, parameters, arguments)                                             \
    TSLT_DEFINE_KERNEL(type, return, name, parameters, arguments)
#define TSLT_VOID_KERNEL(name, parameters, arguments)                                              \
    TSLT_DEFINE_KERNEL(void, , name, parameters, arguments)

#ifdef __x86_64__
#define TSLT_X86 1
#define TSLT_AVX2 __attribute__((target("avx2,bmi,bmi2,f16c,lzcnt,popcnt")))
#define TSLT_AVX512                                                                                \
    __attribute__((target("avx2,bmi,bmi2,f16c,lzcnt,popcnt,avx512f,avx512bw,avx512dq,avx512vl")))
#define TSLT_DEFINE_KERNEL(type, give, name, parameters, arguments)                                \
    static type name##_portable parameters {                                                       \
        give name##_body arguments;                                                                \
    }                                                                                              \
    TSLT_AVX2 static type name##_avx2 parameters {                                                 \
        give name##_body arguments;                                                                \
    }                                                                                              \
    TSLT_AVX512 static type name##_avx512 parameters {                                             \
        give name##_body arguments;                                                                \
    }                                                                                              \
    static type name parameters {                                                                  \
        static type(*const variants[]) parameters = {name##_portable, name##_avx2, name##_avx512}; \
        give variants[tslt_cpu_level()] arguments;                                                 \
    }
#else
#define TSLT_X86 0
/* It stays a function of its own, so that a test can see that it was vectorised. */
#define TSLT_DEFINE_KERNEL(type, give, name, parameters, arguments)                                \
    __attribute__((noinline)) static type name##_portable parameters {                             \
        give name##_body arguments;                                                                \
    }                                                                                              \
    static type name parameters {                                                                  \
        give name##_portable arguments;                                                            \
    }
#endif

#endif
