#include "jobs/weights.h"

#include "jobs/columns.h"
#include "jobs/match/placing.h"

tslt_status tslt_open_checkpoint(const tslt_file *model, const char *path,
                                 const tslt_options *options, tslt_file **out, tslt_error *error) {
    /* --from speaks of the model alone, and so does --variant if the model is a folder. */
    tslt_options own = {.no_map = options->no_map,
                        .variant = model->folder ? NULL : options->variant};
    return tslt_file_open(path, &own, out, error);
}

/* New values take on the place, the layout and the axis names of the old. */
static tslt_status replace_values(tslt_plan *plan, tslt_plan_entry *entry,
                                  const tslt_tensor *values, tslt_error *error) {
    const tslt_tensor *old = entry->tensor;
    tslt_tensor *made;
    if (values->layout != old->layout) {
        TSLT_TRY(tslt_tensor_to_layout(values, old->layout, NULL, &made, error));
        TSLT_TRY(tslt_plan_replace(plan, entry, made, error));
        values = made;
    }
    TSLT_TRY(tslt_tensor_derive(values, false, &made, error));
    made->name = old->name;
    made->role = old->role;
    made->dim_names = old->dim_names;
    return tslt_plan_replace(plan, entry, made, error);
}

/* Each stage has an arena of its own, since what it derives holds the stage before. */
static tslt_status add_arena(const tslt_plan *plan, tslt_arena **out, tslt_error *error) {
    TSLT_NEED((*out = tslt_arena_new()) && tslt_arena_adopt(plan->arena, *out), error);
    return TSLT_OK;
}

static tslt_status plan_given(const tslt_plan *plan, const tslt_file *file, tslt_plan *out,
                              tslt_error *error) {
    tslt_arena *arena;
    TSLT_TRY(add_arena(plan, &arena, error));
    if (!file->tensors.count)
        return tslt_fail_argument(error, "--weights matches nothing: the file has no tensor");
    TSLT_TRY(tslt_plan_choose(arena, file, plan->options, NULL, out, error));
    TSLT_TRY(tslt_plan_columns_as_weights(out, plan->file, error));
    out->is_for_graph = plan->file->has_graph;
    return tslt_plan_cast(out, error);
}

static tslt_status place(tslt_placing *placing, const tslt_file *base) {
    tslt_status status = base ? tslt_place_by_base(placing, base) : tslt_place_by_names(placing);
    if (status != TSLT_OK) {
        tslt_buffer_free(&placing->problems.lines);
        return status;
    }
    return tslt_in_file(tslt_problems_finish(&placing->problems,
                                             "these weights do not fit the model", placing->error),
                        placing->given->file->name, placing->error);
}

tslt_status tslt_plan_weights(tslt_plan *plan, tslt_new_weights *weights, tslt_error *error) {
    tslt_plan given;
    tslt_placing placing = {.model = plan->file, .given = &given, .error = error};
    TSLT_TRY(
        tslt_in_file(plan_given(plan, weights->file, &given, error), weights->file->name, error));
    TSLT_TRY(add_arena(plan, &placing.arena, error));
    TSLT_TRY(place(&placing, weights->base));
    weights->left_count = plan->file->has_graph ? placing.left_count : 0;
    const tslt_tensor **tensors = TSLT_NEW_ARRAY(plan->arena, const tslt_tensor *, plan->count);
    tslt_file *parted;
    TSLT_NEED(tensors, error);
    TSLT_TRY(tslt_weights_change(&placing.weights, placing.changes, tensors, &parted, error));
    if (parted) {
        tslt_status status = tslt_plan_start(plan->arena, parted, plan->options, plan, error);
        tslt_file_close(parted);
        return status;
    }
    for (size_t i = 0; i < plan->count; i++)
        if (tensors[i])
            TSLT_TRY(replace_values(plan, &plan->entries[i], tensors[i], error));
    return TSLT_OK;
}
