/* The conditions under which a value exists: one guard for each branch and loop around it. */
#ifndef TSLT_TRANSLATE_IR_GUARDS_H
#define TSLT_TRANSLATE_IR_GUARDS_H

#include "base/arena.h"

#define TSLT_MAX_GUARDS 24

typedef enum tslt_guard_kind {
    TSLT_GUARD_FALSE,
    TSLT_GUARD_TRUE,
    TSLT_GUARD_LOOP
} tslt_guard_kind;

typedef struct tslt_guard {
    const void *subject; /* the condition or the loop */
    tslt_guard_kind kind;
} tslt_guard;

typedef struct tslt_guards {
    const tslt_guard *at;
    size_t count;
} tslt_guards;

bool tslt_guards_have(tslt_guards guards, tslt_guard guard);

/* Sets are shared, so these replace `*guards` and never change it. False if memory runs out. */
bool tslt_guards_add(tslt_arena *arena, tslt_guards *guards, tslt_guard guard);
bool tslt_guards_join(tslt_arena *arena, tslt_guards *guards, tslt_guards more);
bool tslt_guards_drop(tslt_arena *arena, tslt_guards *guards, const void *subject);

#endif
