/* Choosing tensors by name and role. */
#include "file/patterns.h"
#include "jobs/plan.h"

static tslt_status apply_patterns(tslt_plan *plan, tslt_error *error) {
    const tslt_options *options = plan->options;
    bool *taken = TSLT_NEW_ARRAY(plan->arena, bool, 3 * plan->count);
    TSLT_NEED(taken, error);
    bool *excluded = taken + plan->count, *kept = excluded + plan->count;
    TSLT_TRY(tslt_patterns_match(plan->file, "only", &options->only, taken, error));
    TSLT_TRY(tslt_patterns_match(plan->file, "exclude", &options->exclude, excluded, error));
    TSLT_TRY(tslt_patterns_match(plan->file, "keep", &options->keep, kept, error));
    for (size_t i = 0; i < plan->count; i++) {
        plan->entries[i].left_out = excluded[i] || (options->only.count && !taken[i]);
        plan->entries[i].kept = kept[i];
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
    TSLT_TRY(apply_patterns(plan, error));
    if (options->roles)
        TSLT_TRY(apply_roles(plan, options->roles, error));
    for (size_t i = 0; i < plan->count; i++)
        if (!plan->entries[i].left_out)
            return TSLT_OK;
    return plan->count ? tslt_fail_argument(error, "--only, --exclude and --role leave no tensor")
                       : TSLT_OK;
}
