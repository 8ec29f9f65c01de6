/* Starting a plan, and what it changes. */
#include "jobs/plan.h"

#include "base/context.h"
#include "base/text.h"

tslt_status tslt_plan_start(tslt_arena *arena, const tslt_file *file, const tslt_options *options,
                            tslt_plan *out, tslt_error *error) {
    size_t count = file->tensors.count;
    *out = (tslt_plan){arena, file, options, TSLT_NEW_ARRAY(arena, tslt_plan_entry, count), count};
    TSLT_NEED(out->entries && tslt_arena_hold(arena, file->arena), error);
    for (size_t i = 0; i < count; i++)
        out->entries[i] = (tslt_plan_entry){file->tensors.items[i], file->tensors.items[i]->name};
    return TSLT_OK;
}

tslt_status tslt_plan_choose(tslt_arena *arena, const tslt_file *file, const tslt_options *options,
                             const tslt_capacity *holds, tslt_plan *out, tslt_error *error) {
    TSLT_TRY(tslt_plan_start(arena, file, options, out, error));
    TSLT_TRY(tslt_plan_select(out, error));
    if (holds)
        TSLT_TRY(tslt_plan_columns(out, holds, error));
    return tslt_plan_map(out, error);
}

tslt_status tslt_plan_replace(const tslt_plan *plan, tslt_plan_entry *entry, tslt_tensor *tensor,
                              tslt_error *error) {
    entry->tensor = tensor;
    return tslt_tensor_keep(plan->arena, tensor, error);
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
