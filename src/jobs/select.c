/* Choosing tensors by name and role. */
#include "file/patterns.h"
#include "jobs/plan.h"

static tslt_status apply_patterns(tslt_plan *plan, tslt_error *error) {
    const tslt_options *options = plan->options;
    tslt_choice *choices;
    bool *kept = TSLT_NEW_ARRAY(plan->arena, bool, plan->count);
    TSLT_NEED(kept, error);
    TSLT_TRY(tslt_patterns_choose(plan->arena, plan->file, options, &choices, error));
    TSLT_TRY(tslt_patterns_match(plan->file, "keep", &options->keep, kept, error));
    for (size_t i = 0; i < plan->count; i++) {
        plan->entries[i].left_out = choices[i].is_excluded || !choices[i].is_wanted;
        plan->entries[i].kept = kept[i];
    }
    return TSLT_OK;
}

tslt_status tslt_plan_select(tslt_plan *plan, tslt_error *error) {
    const tslt_options *options = plan->options;
    if (options->saturate && !options->dtype)
        return tslt_fail_argument(error, "--saturate means nothing without --dtype");
    if (options->keep.count && !options->dtype && !options->has_layout && !options->quantize &&
        !options->dequantize && !options->compute)
        return tslt_fail_argument(
            error, "--keep means nothing without --dtype or --layout (or --quantize or --compute)");
    TSLT_TRY(apply_patterns(plan, error));
    for (size_t i = 0; i < plan->count; i++)
        if (!plan->entries[i].left_out)
            return tslt_plan_dequantize(plan, error);
    return plan->count ? tslt_fail_argument(error, "--only, --exclude and --role leave no tensor")
                       : tslt_plan_dequantize(plan, error);
}
