#include "translate/ir/guards.h"

#include "base/bytes.h"

bool tslt_guards_have(tslt_guards guards, tslt_guard guard) {
    for (size_t i = 0; i < guards.count; i++)
        if (guards.at[i].subject == guard.subject && guards.at[i].kind == guard.kind)
            return true;
    return false;
}

bool tslt_guards_add(tslt_arena *arena, tslt_guards *guards, tslt_guard guard) {
    if (tslt_guards_have(*guards, guard))
        return true;
    tslt_guard *longer = TSLT_NEW_ARRAY(arena, tslt_guard, guards->count + 1);
    if (!longer)
        return false;
    tslt_copy(longer, guards->at, guards->count * sizeof guard);
    longer[guards->count] = guard;
    *guards = (tslt_guards){longer, guards->count + 1};
    return true;
}

bool tslt_guards_join(tslt_arena *arena, tslt_guards *guards, tslt_guards more) {
    tslt_guards fewer = more;
    if (more.count > guards->count) {
        fewer = *guards;
        *guards = more;
    }
    for (size_t i = 0; i < fewer.count; i++)
        if (!tslt_guards_add(arena, guards, fewer.at[i]))
            return false;
    return true;
}

bool tslt_guards_drop(tslt_arena *arena, tslt_guards *guards, const void *subject) {
    tslt_guard *kept = TSLT_NEW_ARRAY(arena, tslt_guard, guards->count + 1);
    if (!kept)
        return false;
    size_t count = 0;
    for (size_t i = 0; i < guards->count; i++)
        if (guards->at[i].subject != subject)
            kept[count++] = guards->at[i];
    *guards = (tslt_guards){kept, count};
    return true;
}
