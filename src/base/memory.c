#include "base/memory.h"

#include "base/text.h"
#include "os/os.h"

#include <stdlib.h>

/* More than any machine has, and refused here so that sanitizers do not abort on it. */
#define IMPOSSIBLE_SIZE ((uint64_t)1 << 46)

static void *prefer_huge_pages(void *memory, size_t size) {
    if (memory && size >= TSLT_HUGE_PAGE) {
        size_t lead = -(uintptr_t)memory % TSLT_HUGE_PAGE;
        tslt_os_prefer_huge_pages((char *)memory + lead, size - lead);
    }
    return memory;
}

void *tslt_allocate(uint64_t size) {
    void *memory;
    if (size >= IMPOSSIBLE_SIZE ||
        posix_memalign(&memory, size >= TSLT_HUGE_PAGE ? TSLT_HUGE_PAGE : 64, size ? size : 1))
        return NULL;
    return prefer_huge_pages(memory, size);
}

void *tslt_allocate_zeroed(uint64_t size) {
    return size >= IMPOSSIBLE_SIZE ? NULL : prefer_huge_pages(calloc(size ? size : 1, 1), size);
}

void tslt_memory_populate(void *memory, size_t size) {
    size_t page = tslt_os_page_size(), lead = -(uintptr_t)memory % page;
    if (size >= lead + page)
        tslt_os_prepare_pages((char *)memory + lead, (size - lead) / page * page);
}

void tslt_memory_give_back(void *memory, size_t size) {
    size_t lead = -(uintptr_t)memory % TSLT_HUGE_PAGE;
    if (size >= lead + TSLT_HUGE_PAGE)
        tslt_os_drop_pages((char *)memory + lead, (size - lead) / TSLT_HUGE_PAGE * TSLT_HUGE_PAGE);
}

tslt_status tslt_memory_admit(uint64_t size, const char *what, tslt_error *error) {
    if (size < 64 * TSLT_HUGE_PAGE)
        return TSLT_OK;
    uint64_t installed = tslt_os_memory_size();
    if (size <= installed)
        return TSLT_OK;
    return tslt_fail_limit(error, "%s would take %s%s, and this machine has %s of memory", what,
                           size == UINT64_MAX ? "over " : "", tslt_size_text(size).text,
                           tslt_size_text(installed).text);
}

void tslt_free(void *memory) {
    free(memory);
}
