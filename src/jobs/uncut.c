/* A file that lists the parts of one stored array also answers to the name of that array. */
#include "jobs/plan.h"

static bool options_fit(const tslt_file *file, const tslt_options *options) {
    tslt_arena *arena = tslt_arena_new();
    tslt_plan plan;
    bool fit = arena && tslt_plan_start(arena, file, options, &plan, NULL) == TSLT_OK &&
               tslt_plan_select(&plan, NULL) == TSLT_OK && tslt_plan_map(&plan, NULL) == TSLT_OK;
    tslt_arena_release(arena);
    return fit;
}

const tslt_file *tslt_plan_input(const tslt_file *file, const tslt_options *options,
                                 bool takes_many) {
    if (!file->uncut)
        return file;
    bool needs_row = !options_fit(file, options) || (!takes_many && !options->only.count);
    return needs_row && options_fit(file->uncut, options) ? file->uncut : file;
}
