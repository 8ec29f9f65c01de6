/* The limits that docs/safety.md states, beside TSLT_MAX_RANK. */
#ifndef TSLT_BASE_LIMITS_H
#define TSLT_BASE_LIMITS_H

#include <stdint.h>

#define TSLT_KIB ((uint64_t)1 << 10)
#define TSLT_MIB ((uint64_t)1 << 20)
#define TSLT_GIB ((uint64_t)1 << 30)

#define TSLT_MAX_DEPTH 100                        /* nested messages, as in protobuf itself */
#define TSLT_MAX_HEADER_SIZE UINT64_C(100000000)  /* a JSON or text header, as in safetensors */
#define TSLT_MAX_TENSORS UINT64_C(20000000)       /* in one file */
#define TSLT_MAX_MESSAGES UINT64_C(20000000)      /* in one protobuf file */
#define TSLT_MAX_FINDINGS UINT64_C(100000)        /* listed for one file; the rest are counted */
#define TSLT_MAX_FLAT_OBJECTS UINT64_C(100000000) /* tables, vectors and strings */

#define TSLT_MAX_PICKLE_OPCODES 50000000
#define TSLT_MAX_PICKLE_IMPORTS 1000000
#define TSLT_MAX_PICKLE_DEPTH 256
/* A view may be this much larger than its storage, and all of a file's views together this much
 * larger than TSLT_MAX_REPEATS times all its storages. */
#define TSLT_MAX_EXPANSION TSLT_GIB
#define TSLT_MAX_REPEATS 256

#endif
