/* Large allocations, beside the public tslt_allocate. All are freed with free(). */
#ifndef TSLT_BASE_MEMORY_H
#define TSLT_BASE_MEMORY_H

#include "base/error.h"

#define TSLT_HUGE_PAGE ((size_t)2 << 20)

/* Aligned as malloc aligns. Untouched pages cost nothing. */
void *tslt_allocate_zeroed(uint64_t size);

/* Faults in the whole pages of a writable range, and leaves its contents as they are. */
void tslt_memory_populate(void *memory, size_t size);

/* Gives back the whole huge pages in a part of a block from tslt_allocate. Their bytes are lost. */
void tslt_memory_give_back(void *memory, size_t size);

#endif
