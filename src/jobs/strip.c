/* --strip-prefix. */
#include "base/text.h"
#include "jobs/plan.h"

/* A name that --map or --rename has given is final. */
static bool strip(tslt_plan *plan, const char *prefix) {
    bool matched = false;
    size_t size = strlen(prefix);
    for (size_t i = 0; i < plan->count; i++) {
        tslt_plan_entry *entry = &plan->entries[i];
        tslt_string own = plan->file->tensors.items[i]->name;
        bool is_own = entry->name.data + entry->name.size == own.data + own.size;
        if (entry->left_out || !is_own || entry->name.size <= size ||
            !tslt_string_starts(entry->name, prefix))
            continue;
        entry->name = (tslt_string){entry->name.data + size, entry->name.size - size};
        matched = true;
    }
    return matched;
}

tslt_status tslt_plan_strip(tslt_plan *plan, tslt_error *error) {
    const tslt_texts *prefixes = &plan->options->strip_prefix;
    for (size_t i = 0; i < prefixes->count; i++)
        if (!*prefixes->items[i] || !strip(plan, prefixes->items[i]))
            return tslt_fail_argument(error, "--strip-prefix %s matches no tensor",
                                      tslt_quote(tslt_string_of(prefixes->items[i])).text);
    return TSLT_OK;
}
