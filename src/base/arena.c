#include "base/arena.h"

#include "base/bytes.h"
#include "base/memory.h"

#include <sanitizer/asan_interface.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* Small enough for malloc's per-thread cache, as a derived tensor has an arena of its own. */
#define FIRST_BLOCK 1008
#define WORTH_FREEING 65536
#define LARGEST_BLOCK (2 * TSLT_HUGE_PAGE)

typedef struct tslt_arena_block {
    struct tslt_arena_block *previous;
    bool alone; /* it holds one allocation */
} block;

typedef struct tslt_arena_cleanup {
    struct tslt_arena_cleanup *previous;
    tslt_release_fn release;
    void *owner;
} cleanup;

tslt_arena *tslt_arena_new(void) {
    tslt_arena *arena = malloc(FIRST_BLOCK);
    if (arena)
        *arena = (tslt_arena){.next = (char *)(arena + 1),
                              .end = (char *)arena + FIRST_BLOCK,
                              .block_size = 4096,
                              .references = 1};
    return arena;
}

tslt_arena *tslt_arena_retain(tslt_arena *arena) {
    atomic_fetch_add_explicit(&arena->references, 1, memory_order_relaxed);
    return arena;
}

void tslt_arena_release(tslt_arena *arena) {
    if (!arena || atomic_fetch_sub_explicit(&arena->references, 1, memory_order_acq_rel) != 1)
        return;
    for (cleanup *step = arena->cleanups, *previous; step; step = previous) {
        previous = step->previous;
        step->release(step->owner);
    }
    for (block *current = arena->blocks, *previous; current; current = previous) {
        previous = current->previous;
        free(current);
    }
    free(arena);
}

void *tslt_arena_allocate_slow(tslt_arena *arena, size_t size) {
    if (size > SIZE_MAX / 2)
        return NULL;
    size_t needed = sizeof(block) + tslt_round_up(size, 8);
    bool alone = needed > arena->block_size / 2 || needed > TSLT_HUGE_PAGE / 4;
    size_t block_size = alone ? needed : arena->block_size;
    block *added = block_size < TSLT_HUGE_PAGE ? malloc(block_size) : tslt_allocate(block_size);
    if (!added)
        return NULL;
    *added = (block){.previous = arena->blocks, .alone = alone};
    arena->blocks = added;
    if (!alone) {
        arena->next = (char *)added + needed;
        arena->end = (char *)added + block_size;
        arena->block_size = tslt_min(block_size * 4, LARGEST_BLOCK);
    }
    return added + 1;
}

void tslt_arena_discard(tslt_arena *arena, void *memory, size_t size) {
    for (block **link = &arena->blocks; size >= WORTH_FREEING && *link; link = &(*link)->previous) {
        block *found = *link;
        if (found->alone && found + 1 == memory) {
            *link = found->previous;
            free(found);
            return;
        }
    }
    /* So that a stale pointer shows in tests on small files too. */
    ASAN_POISON_MEMORY_REGION(memory, size);
}

void *tslt_arena_zeroed(tslt_arena *arena, size_t count, size_t size) {
    if (!tslt_multiply(count, size, &size))
        return NULL;
    void *memory = tslt_arena_allocate(arena, size);
    return memory ? memset(memory, 0, size) : NULL;
}

void *tslt_arena_copy(tslt_arena *arena, const void *data, size_t size) {
    void *copy = tslt_arena_allocate(arena, size);
    if (copy)
        tslt_copy(copy, data, size);
    return copy;
}

tslt_string tslt_arena_string(tslt_arena *arena, tslt_string text) {
    char *copy = tslt_arena_allocate(arena, text.size + 1);
    if (!copy)
        return (tslt_string){0};
    tslt_copy(copy, text.data, text.size);
    copy[text.size] = '\0';
    return (tslt_string){copy, text.size};
}

tslt_string tslt_arena_printf(tslt_arena *arena, const char *format, ...) {
    char first[256];
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(first, sizeof first, format, arguments);
    va_end(arguments);
    if (size < 0)
        return (tslt_string){0};
    if ((size_t)size < sizeof first)
        return tslt_arena_string(arena, (tslt_string){first, (size_t)size});
    char *text = tslt_arena_allocate(arena, (size_t)size + 1);
    if (!text)
        return (tslt_string){0};
    va_start(arguments, format);
    vsnprintf(text, (size_t)size + 1, format, arguments);
    va_end(arguments);
    return (tslt_string){text, (size_t)size};
}

static bool add_cleanup(tslt_arena *arena, tslt_arena *storage, tslt_release_fn release,
                        void *owner) {
    cleanup *step = tslt_arena_allocate(storage, sizeof *step);
    if (!step) {
        release(owner);
        return false;
    }
    *step = (cleanup){arena->cleanups, release, owner};
    while (!atomic_compare_exchange_weak(&arena->cleanups, &step->previous, step))
        ;
    return true;
}

static void release_arena(void *arena) {
    tslt_arena_release(arena);
}

bool tslt_arena_own(tslt_arena *arena, tslt_release_fn release, void *owner) {
    return !release || add_cleanup(arena, arena, release, owner);
}

bool tslt_arena_hold(tslt_arena *arena, tslt_arena *other) {
    return arena == other || add_cleanup(arena, arena, release_arena, tslt_arena_retain(other));
}

bool tslt_arena_adopt(tslt_arena *arena, tslt_arena *child) {
    return add_cleanup(arena, child, release_arena, child);
}

void *tslt_arena_grow(tslt_arena *arena, void *items, size_t *capacity, size_t item_size) {
    size_t grown = *capacity ? *capacity * 2 : 4;
    void *larger = tslt_arena_allocate(arena, grown * item_size);
    if (!larger)
        return items;
    tslt_copy(larger, items, *capacity * item_size);
    tslt_arena_discard(arena, items, *capacity * item_size);
    *capacity = grown;
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the block that was freed is that of `items` */
    return larger;
}
