/* Choosing tensors by name and role. */
#include "base/text.h"
#include "jobs/plan.h"

#include <fnmatch.h>

typedef enum effect {
    TAKE,
    LEAVE_OUT,
    KEEP
} effect;

static void apply(tslt_plan_entry *entry, effect what) {
    if (what == KEEP)
        entry->kept = true;
    else
        entry->left_out = what == LEAVE_OUT;
}

/* A pattern that is a name or a path means just that tensor, as both may hold brackets. */
static tslt_status apply_pattern(tslt_plan *plan, const char *pattern, effect what, bool *matched,
                                 tslt_error *error) {
    size_t exact = tslt_file_index_of(plan->file, tslt_string_of(pattern));
    *matched = exact != TSLT_ABSENT;
    if (*matched) {
        apply(&plan->entries[exact], what);
        return TSLT_OK;
    }
    tslt_buffer name = {0};
    for (tslt_plan_entry *entry = plan->entries; entry < plan->entries + plan->count; entry++) {
        name.size = 0;
        tslt_buffer_append(&name, entry->name.data, entry->name.size);
        if (!tslt_buffer_string(&name).data)
            break;
        /* No pattern can spell a NUL, and it must not end the name early. */
        for (char *nul; (nul = memchr(name.data, '\0', name.size));)
            *nul = '\1';
        if (fnmatch(pattern, name.data, 0) == 0) {
            apply(entry, what);
            *matched = true;
        }
    }
    bool failed = name.failed;
    tslt_buffer_free(&name);
    return failed ? tslt_fail_memory(error) : TSLT_OK;
}

static tslt_status apply_patterns(tslt_plan *plan, const char *option, const tslt_texts *patterns,
                                  effect what, tslt_error *error) {
    for (size_t i = 0; i < patterns->count; i++) {
        bool matched;
        TSLT_TRY(apply_pattern(plan, patterns->items[i], what, &matched, error));
        if (!matched)
            return tslt_fail_argument(error, "--%s %s matches no tensor", option,
                                      tslt_quote(tslt_string_of(patterns->items[i])).text);
    }
    return TSLT_OK;
}

static tslt_status apply_roles(tslt_plan *plan, uint32_t roles, tslt_error *error) {
    uint32_t present = 0;
    for (tslt_plan_entry *entry = plan->entries; entry < plan->entries + plan->count; entry++) {
        present |= TSLT_BIT(entry->tensor->role);
        entry->left_out |= !(roles & TSLT_BIT(entry->tensor->role));
    }
    if (roles & ~present)
        return tslt_fail_argument(error, "--role %s matches no tensor",
                                  tslt_role_name((tslt_role)__builtin_ctz(roles & ~present)));
    return TSLT_OK;
}

tslt_status tslt_plan_select(tslt_plan *plan, tslt_error *error) {
    const tslt_options *options = plan->options;
    if (options->saturate && !options->dtype)
        return tslt_fail_argument(error, "--saturate means nothing without --dtype");
    if (options->keep.count && !options->dtype && !options->has_layout)
        return tslt_fail_argument(error, "--keep means nothing without --dtype or --layout");
    for (size_t i = 0; options->only.count && i < plan->count; i++)
        plan->entries[i].left_out = true;
    TSLT_TRY(apply_patterns(plan, "only", &options->only, TAKE, error));
    TSLT_TRY(apply_patterns(plan, "exclude", &options->exclude, LEAVE_OUT, error));
    TSLT_TRY(apply_patterns(plan, "keep", &options->keep, KEEP, error));
    if (options->roles)
        TSLT_TRY(apply_roles(plan, options->roles, error));
    for (size_t i = 0; i < plan->count; i++)
        if (!plan->entries[i].left_out)
            return TSLT_OK;
    return plan->count ? tslt_fail_argument(error, "--only, --exclude and --role leave no tensor")
                       : TSLT_OK;
}
