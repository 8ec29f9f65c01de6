/* A reference-counted arena: the one owner of a file's, a message's or a tensor's parts.
 * Only one thread may allocate at a time; retain, release and adopt are safe from any. */
#ifndef TSLT_BASE_ARENA_H
#define TSLT_BASE_ARENA_H

#include "base/error.h"

#include <stdatomic.h>

typedef struct tslt_arena {
    char *next;
    char *end;
    struct tslt_arena_block *blocks;
    size_t block_size;
    _Atomic(struct tslt_arena_cleanup *) cleanups;
    atomic_size_t references;
} tslt_arena;

/* Calls that return a pointer or a bool give NULL or false when memory runs out. */
/* A new one has 900 bytes free, and allocations within those cannot fail. */
tslt_arena *tslt_arena_new(void);
tslt_arena *tslt_arena_retain(tslt_arena *arena);
void tslt_arena_release(tslt_arena *arena); /* NULL is fine */

void *tslt_arena_allocate_slow(tslt_arena *arena, size_t size);

/* Not cleared, and aligned to 8 bytes. */
static inline void *tslt_arena_allocate(tslt_arena *arena, size_t size) {
    if (__builtin_expect(size > (size_t)(arena->end - arena->next), 0))
        return tslt_arena_allocate_slow(arena, size);
    void *memory = arena->next;
    arena->next += (size + 7) & ~(size_t)7;
    return memory;
}

void *tslt_arena_zeroed(tslt_arena *arena, size_t count, size_t size);
#define TSLT_NEW(arena, type) ((type *)tslt_arena_zeroed(arena, 1, sizeof(type)))
#define TSLT_NEW_ARRAY(arena, type, count) ((type *)tslt_arena_zeroed(arena, count, sizeof(type)))

void *tslt_arena_copy(tslt_arena *arena, const void *data, size_t size);
/* These two terminate the text. On failure `data` is NULL. */
tslt_string tslt_arena_string(tslt_arena *arena, tslt_string text);
tslt_string tslt_arena_printf(tslt_arena *arena, const char *format, ...) TSLT_PRINTF(2);

/* Calls `release(owner)` when the arena goes, last first; or at once, if this fails. */
bool tslt_arena_own(tslt_arena *arena, tslt_release_fn release, void *owner);
/* Keeps `other` alive as long as `arena`. */
bool tslt_arena_hold(tslt_arena *arena, tslt_arena *other);
/* Takes over the caller's reference to `child`, which no other thread may be using. */
bool tslt_arena_adopt(tslt_arena *arena, tslt_arena *child);

/* Ends the life of one allocation early. A large one goes back to the system. */
void tslt_arena_discard(tslt_arena *arena, void *memory, size_t size);

/* A growing array in an arena. A zeroed one is empty. As with realloc, a push may move the items:
 * a pointer to one, or a copy of the list, is good only until then. */
#define TSLT_LIST(type)                                                                            \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count;                                                                              \
        size_t capacity;                                                                           \
    }

void *tslt_arena_grow(tslt_arena *arena, void *items, size_t *capacity, size_t item_size);

/* Appends a value and gives true, or gives false. */
#define TSLT_PUSH(arena, list, ...)                                                                \
    (((list).count < (list).capacity ||                                                            \
      ((list).items =                                                                              \
           tslt_arena_grow(arena, (list).items, &(list).capacity, sizeof *(list).items),           \
       (list).count < (list).capacity)) &&                                                         \
     ((list).items[(list).count] = (__VA_ARGS__), ++(list).count))

#endif
