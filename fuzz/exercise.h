/* Every job on one input, for the fuzzers and the sweeps. A job may fail; what ends the process is
 * a broken promise, such as a conversion that changes a value. */
#ifndef TSLT_FUZZ_EXERCISE_H
#define TSLT_FUZZ_EXERCISE_H

#include "tenslate/tenslate.h"

typedef struct exercise {
    const char *from;   /* the format, or NULL to recognise it */
    const char *to;     /* the format to convert to, or NULL for one that the input chooses */
    bool scarce_memory; /* allocations may fail, so that any job may */
} exercise;

/* True if the input opened and passed `verify`. */
bool exercise_input(const exercise *how, const uint8_t *data, size_t size);
bool exercise_path(const exercise *how, const char *path);

/* Packs JSON, and exercises the result. */
bool exercise_pack(const exercise *how, const uint8_t *data, size_t size);

/* The target that FUZZ_TARGET names. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

_Noreturn void broken_promise(const char *promise, const char *detail);

#endif
