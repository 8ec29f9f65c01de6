/* Which tensors --only, --exclude and --role leave to compare. A pattern may match in either file,
 * and a pair is taken or left as one. */
#include "file/patterns.h"
#include "jobs/diff/diff.h"

/* A file that lists the tensors of both, the first's first. */
static tslt_status list_both(const tslt_file *const files[2], tslt_file *both, tslt_error *error) {
    for (size_t side = 0; side < 2; side++) {
        both->has_paths |= files[side]->has_paths;
        for (size_t i = 0; i < files[side]->tensors.count; i++) {
            const tslt_tensor *tensor = files[side]->tensors.items[i];
            size_t *index = tslt_map_at(&both->tensor_names, both->arena, tensor->name);
            TSLT_NEED(index && TSLT_PUSH(both->arena, both->tensors, tensor), error);
            *index = tslt_min(*index, both->tensors.count - 1);
        }
    }
    return TSLT_OK;
}

tslt_status tslt_diff_choose(tslt_arena *arena, const tslt_file *const files[2],
                             const tslt_options *options, tslt_pairing *pairing,
                             tslt_error *error) {
    if (!options->only.count && !options->exclude.count && !options->roles)
        return TSLT_OK;
    tslt_file both = {.arena = arena};
    TSLT_TRY(list_both(files, &both, error));
    tslt_choice *choices;
    TSLT_TRY(tslt_patterns_choose(arena, &both, options, &choices, error));
    const tslt_choice *of_side[2] = {choices, choices + pairing->counts[0]};
    bool any_left = false;
    for (size_t side = 0; side < 2; side++)
        for (size_t i = 0; i < pairing->counts[side]; i++) {
            size_t partner = pairing->partners[side][i];
            tslt_choice own = of_side[side][i];
            tslt_choice other = partner == TSLT_ABSENT ? own : of_side[!side][partner];
            if ((own.is_wanted || other.is_wanted) && !own.is_excluded && !other.is_excluded)
                any_left = true;
            else
                pairing->partners[side][i] = TSLT_LEFT_OUT;
        }
    return any_left ? TSLT_OK
                    : tslt_fail_argument(error, "--only, --exclude and --role leave no tensor");
}
