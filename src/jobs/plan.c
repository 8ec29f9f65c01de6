/* Starting a plan, its stage for --layout, and what it changes. */
#include "jobs/plan.h"

#include "base/context.h"
#include "base/text.h"
#include "tensor/sparse/sparse.h"

tslt_status tslt_plan_start(tslt_arena *arena, const tslt_file *file, const tslt_options *options,
                            tslt_plan *out, tslt_error *error) {
    size_t count = file->tensors.count;
    *out = (tslt_plan){arena, file, options, TSLT_NEW_ARRAY(arena, tslt_plan_entry, count), count};
    TSLT_NEED(out->entries && tslt_arena_hold(arena, file->arena), error);
    for (size_t i = 0; i < count; i++)
        out->entries[i] = (tslt_plan_entry){file->tensors.items[i], file->tensors.items[i]->name};
    return TSLT_OK;
}

tslt_status tslt_plan_replace(const tslt_plan *plan, tslt_plan_entry *entry, tslt_tensor *tensor,
                              tslt_error *error) {
    entry->tensor = tensor;
    return tslt_tensor_keep(plan->arena, tensor, error);
}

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

static bool is_renamed(const tslt_plan *plan, size_t index) {
    return !tslt_string_equal(plan->entries[index].name, plan->file->tensors.items[index]->name);
}

tslt_status tslt_plan_check_names(const tslt_plan *plan, tslt_error *error) {
    tslt_map given = {0};
    tslt_problems problems = {0};
    for (size_t i = 0; i < plan->count; i++) {
        const tslt_plan_entry *entry = &plan->entries[i];
        if (entry->left_out || !is_renamed(plan, i))
            continue;
        size_t *first = tslt_map_at(&given, plan->arena, entry->name);
        if (!first) {
            tslt_buffer_free(&problems.lines);
            return tslt_fail_memory(error);
        }
        size_t holder = tslt_map_get(&plan->file->tensor_names, entry->name);
        if (*first != TSLT_ABSENT ||
            (holder != TSLT_ABSENT && !plan->entries[holder].left_out && !is_renamed(plan, holder)))
            tslt_problems_add(&problems, "%s cannot become %s, which is taken",
                              tslt_quote(plan->file->tensors.items[i]->name).text,
                              tslt_quote(entry->name).text);
        *first = i;
    }
    return tslt_problems_finish(&problems, "two tensors would have one name", error);
}

tslt_status tslt_plan_changes(const tslt_plan *plan, const tslt_change **out, tslt_error *error) {
    tslt_change *changes = TSLT_NEW_ARRAY(plan->arena, tslt_change, plan->count);
    TSLT_NEED(changes, error);
    for (size_t i = 0; i < plan->count; i++) {
        const tslt_plan_entry *entry = &plan->entries[i];
        if (entry->tensor != plan->file->tensors.items[i])
            TSLT_TRY(tslt_tensor_resolve(entry->tensor, &changes[i].tensor, error));
        if (is_renamed(plan, i))
            changes[i].name = entry->name;
        changes[i].is_left_out = entry->left_out;
    }
    *out = changes;
    return TSLT_OK;
}
