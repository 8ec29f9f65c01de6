/* A file that lists the parts of one stored array also answers to the name of that array. */
#include "jobs/plan.h"

/* Whether they can be applied, and choose a tensor that `other` lacks, if that is given. */
static bool options_fit(const tslt_file *file, const tslt_options *options,
                        const tslt_file *other) {
    tslt_arena *arena = tslt_arena_new();
    tslt_plan plan;
    bool fit = arena && tslt_plan_choose(arena, file, options, NULL, &plan, NULL) == TSLT_OK;
    bool has_own = !other;
    for (size_t i = 0; fit && !has_own && i < plan.count; i++)
        has_own = !plan.entries[i].left_out &&
                  tslt_file_index_of(other, file->tensors.items[i]->name) == TSLT_ABSENT;
    tslt_arena_release(arena);
    return fit && has_own;
}

const tslt_file *tslt_plan_input(const tslt_file *file, const tslt_options *options,
                                 bool takes_many) {
    if (!file->uncut)
        return file;
    bool needs_row = !options_fit(file, options, options->only.count ? file->uncut : NULL) ||
                     (!takes_many && !options->only.count);
    return needs_row && options_fit(file->uncut, options, NULL) ? file->uncut : file;
}
