/* Large allocations. Both kinds are freed with free(). */
#ifndef TSLT_BASE_MEMORY_H
#define TSLT_BASE_MEMORY_H

#include "base/error.h"

#define TSLT_HUGE_PAGE ((size_t)2 << 20)

/* Aligned to 64 bytes. Large blocks get huge pages, which fault ten times faster. */
void *tslt_allocate(uint64_t size);
/* Aligned as malloc aligns. Untouched pages cost nothing. */
void *tslt_allocate_zeroed(uint64_t size);

/* Refuses at once a result larger than the machine's memory. `what` reads "the dense tensor". */
tslt_status tslt_memory_admit(uint64_t size, const char *what, tslt_error *error);

#endif
