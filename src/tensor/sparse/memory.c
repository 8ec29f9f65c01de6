#include "base/memory.h"
#include "tensor/sparse/kernels.h"

#include <stdlib.h>

void *tslt_scratch_reserve(tslt_scratch *scratch, size_t size) {
    if (size > scratch->size || !scratch->data) {
        free(scratch->data);
        scratch->size = size + size / 4;
        scratch->data = tslt_allocate(scratch->size);
    }
    return scratch->data;
}

void tslt_scratch_free_all(tslt_scratch *all, size_t count) {
    for (size_t i = 0; all && i < count; i++)
        free(all[i].data);
    free(all);
}

tslt_status tslt_array_allocate(void **out, uint64_t count, size_t width, tslt_error *error) {
    uint64_t size;
    if (!tslt_multiply(count, width, &size))
        size = UINT64_MAX;
    TSLT_TRY(tslt_memory_admit(size, "an array of the sparse tensor", error));
    *out = tslt_allocate(size);
    TSLT_NEED(*out, error);
    return TSLT_OK;
}

tslt_status tslt_sparse_allocate(tslt_arena *arena, uint64_t count, size_t width, void **out,
                                 tslt_error *error) {
    TSLT_TRY(tslt_array_allocate(out, count, width, error));
    TSLT_NEED(tslt_arena_own(arena, free, *out), error);
    return TSLT_OK;
}

void tslt_array_look_ahead(void *array, uint64_t size, uint64_t start, uint64_t end) {
    uint64_t next = tslt_round_up(end, TSLT_HUGE_PAGE);
    if (next > tslt_round_up(start, TSLT_HUGE_PAGE) && next + TSLT_HUGE_PAGE <= size)
        tslt_memory_populate((char *)array + next, TSLT_HUGE_PAGE);
}
