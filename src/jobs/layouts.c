/* The stage of a plan for --layout. */
#include "base/text.h"
#include "jobs/plan.h"
#include "tensor/sparse/sparse.h"

/* `wanted`, or another sparse layout if the target lacks that one; dense if none will do. */
static tslt_layout held_layout(const tslt_format *target, tslt_layout wanted, size_t rank) {
    uint32_t held = target->holds.layouts;
    if (wanted == TSLT_DENSE || held & TSLT_BIT(wanted))
        return wanted;
    for (tslt_layout layout = TSLT_COO; layout < TSLT_LAYOUT_COUNT; layout++)
        if (held & TSLT_BIT(layout) && tslt_layout_suits(layout, rank))
            return layout;
    return TSLT_DENSE;
}

static tslt_status lay_out(tslt_plan *plan, tslt_plan_entry *entry, const tslt_format *target,
                           tslt_error *error) {
    const tslt_tensor *tensor = entry->tensor;
    bool asked = plan->options->has_layout && !entry->kept && !entry->exempt.from_layout;
    tslt_layout wanted = asked ? plan->options->layout : tensor->layout;
    tslt_layout layout = held_layout(target, wanted, tensor->rank);
    /* Values never turn dense unasked; the target's refusal follows. */
    if (layout == TSLT_DENSE && wanted != TSLT_DENSE)
        layout = wanted;
    if (layout == tensor->layout)
        return TSLT_OK;
    if (!tslt_layout_suits(layout, tensor->rank))
        return tslt_fail_refused(
            error, "%s has rank %u, which %s cannot have; --keep would exempt it",
            tslt_quote(tensor->name).text, tensor->rank, tslt_layout_name(layout));
    tslt_tensor *changed;
    TSLT_TRY(tslt_tensor_to_layout(tensor, layout, NULL, &changed, error));
    return tslt_plan_replace(plan, entry, changed, error);
}

tslt_status tslt_plan_layout(tslt_plan *plan, const tslt_format *target, tslt_error *error) {
    for (tslt_plan_entry *entry = plan->entries; entry < plan->entries + plan->count; entry++)
        if (!entry->left_out)
            TSLT_TRY(lay_out(plan, entry, target, error));
    return TSLT_OK;
}
