/* Changing weights, names and metadata, and keeping all the rest. */
#include "base/context.h"
#include "base/float_mode.h"
#include "base/text.h"
#include "file/collection/collection.h"
#include "file/folder/folder.h"
#include "file/metadata.h"
#include "jobs/columns.h"
#include "jobs/folder_output.h"
#include "jobs/losses.h"
#include "jobs/plan.h"
#include "jobs/weights.h"
#include "tenslate/core/match.h"

/* Renames tensors in the plan. `others` gets the renames of graph values that are no tensors. */
static tslt_status apply_renames(tslt_plan *plan, bool strips, tslt_pairs *others,
                                 tslt_error *error) {
    const tslt_pairs *renames = &plan->options->renames;
    tslt_map seen = {0};
    for (size_t i = 0; i < renames->count; i++) {
        tslt_pair rename = renames->items[i];
        size_t index = tslt_file_index_of(plan->file, rename.key);
        size_t *first =
            tslt_map_at(&seen, plan->arena,
                        index == TSLT_ABSENT ? rename.key : plan->file->tensors.items[index]->name);
        TSLT_NEED(first, error);
        if (!rename.value.size || *first != TSLT_ABSENT)
            return tslt_fail_argument(error, "--rename must give %s one new name",
                                      tslt_quote(rename.key).text);
        *first = i;
        if (index != TSLT_ABSENT)
            plan->entries[index].name = rename.value;
        else if (plan->file->has_graph)
            TSLT_NEED(TSLT_PUSH(plan->arena, *others, rename), error);
        else
            return tslt_fail_argument(error, "--rename %s matches no tensor",
                                      tslt_quote(rename.key).text);
    }
    if (strips)
        TSLT_TRY(tslt_plan_strip(plan, error));
    return tslt_plan_check_names(plan, error);
}

static bool is_renamed(const tslt_plan *plan) {
    return plan->count &&
           !tslt_string_equal(plan->entries->name, plan->file->tensors.items[0]->name);
}

/* A format without a `rewrite` hook writes the tensors as a conversion would. That is refused if
 * the file holds something that the writer would drop. */
static tslt_status write_again(tslt_plan *plan, const tslt_destination *to, tslt_error *error) {
    const tslt_file *file = plan->file;
    const tslt_format *format = file->format;
    if (plan->options->set_meta.count && !format->holds.metadata)
        return tslt_fail_refused(error, "%s has no place for metadata", format->name);
    if ((plan->options->renames.count || is_renamed(plan)) && !format->holds.many)
        return tslt_fail_refused(error, "%s stores no name: rename the file instead", format->name);
    tslt_contents contents = {.in_place = to->in_place, .keeps_form = true};
    const char *losses;
    TSLT_TRY(tslt_plan_layout(plan, format, error));
    TSLT_TRY(tslt_plan_contents(plan, format, &contents, error));
    TSLT_TRY(tslt_losses(plan, format, to->output, &contents, &losses, error));
    if (losses)
        return tslt_fail_refused(error, "an edit would lose %s", losses);
    return tslt_contents_write(&contents, format, plan->options, to->output, error);
}

static tslt_status plan_edit(tslt_plan *plan, tslt_new_weights *weights, tslt_pairs *renames,
                             tslt_error *error) {
    if (weights)
        TSLT_TRY(tslt_plan_weights(plan, weights, error));
    return apply_renames(plan, !weights, renames, error);
}

static tslt_status write_edit(tslt_plan *plan, tslt_pairs renames, const tslt_destination *to,
                              tslt_error *error) {
    const tslt_file *file = plan->file;
    const tslt_options *options = plan->options;
    if (!file->format->rewrite || file->collection ||
        tslt_shards_are_wanted(file->format, to->output))
        return write_again(plan, to, error);
    tslt_changes changes = {.renames = renames.items,
                            .rename_count = renames.count,
                            .metadata = options->set_meta.items,
                            .metadata_count = options->set_meta.count,
                            .is_edit = true,
                            .in_place = to->in_place};
    TSLT_TRY(tslt_plan_changes(plan, &changes.tensors, error));
    return file->format->rewrite(file, &changes, options, to->output, error);
}

static tslt_status edit(const tslt_file *file, tslt_new_weights *weights,
                        const tslt_options *options, const tslt_destination *to,
                        tslt_error *error) {
    tslt_plan plan;
    tslt_pairs renames = {0};
    if (weights)
        TSLT_TRY(tslt_destination_spare(weights->file, to->output->path, error));
    if (weights && weights->base)
        TSLT_TRY(tslt_destination_spare(weights->base, to->output->path, error));
    TSLT_TRY(tslt_plan_start(to->output->arena, file, options, &plan, error));
    TSLT_TRY(plan_edit(&plan, weights, &renames, error));
    /* A model whose weights were parted is a new one, and keeps none of the old data in place. */
    tslt_destination own = *to;
    own.in_place &= plan.file == file;
    return write_edit(&plan, renames, &own, error);
}

static tslt_status write_component(void *user, tslt_plan *plan, tslt_model_place *place,
                                   tslt_error *error) {
    (void)user;
    return write_edit(plan, (tslt_pairs){0}, &place->to, error);
}

static tslt_status fill_folder(tslt_folder_output *folder, const tslt_file *file,
                               tslt_new_weights *weights, const tslt_options *options,
                               tslt_error *error) {
    if (!file->folder || !file->folder->components.count) {
        tslt_model_place *place;
        TSLT_TRY(tslt_folder_output_model(folder, file->format, &place, error));
        return edit(file, weights, &place->options, &place->to, error);
    }
    tslt_plan plan;
    TSLT_TRY(tslt_plan_start(tslt_folder_output_arena(folder), file, options, &plan, error));
    TSLT_TRY(plan_edit(&plan, weights, &(tslt_pairs){0}, error));
    return tslt_folder_output_components(folder, &plan, NULL, write_component, NULL, error);
}

static tslt_status edit_into(const char *path, const tslt_file *file, tslt_new_weights *weights,
                             const tslt_options *options, tslt_error *error) {
    if (tslt_is_folder_output(file, path, options)) {
        tslt_folder_output *folder;
        TSLT_TRY(tslt_folder_output_open(file, path, options, true, &folder, error));
        return tslt_folder_output_finish(folder, fill_folder(folder, file, weights, options, error),
                                         error);
    }
    tslt_destination to;
    TSLT_TRY(tslt_destination_open(file, path, file->format, options, &to, error));
    return tslt_output_finish(to.output, edit(file, weights, options, &to, error), error);
}

static tslt_status check_request(const tslt_file *file, bool has_weights, const char *path,
                                 const tslt_options *options, tslt_error *error) {
    const tslt_format *named = tslt_format_of_path(path);
    if (!file->format->write)
        return tslt_fail_refused(error, "tenslate does not write %s", file->format->name);
    if (named && !tslt_format_claims(file->format, path) &&
        !(file->source && tslt_source_is_at(file->source, path)))
        return tslt_fail_argument(
            error, "an edit keeps the format %s, but %s names %s; use convert", file->format->name,
            tslt_quote(tslt_string_of(path)).text, named->name);
    if (options->map && !has_weights)
        return tslt_fail_argument(error, "--map applies to the tensors of --weights; "
                                         "--rename renames the model's own");
    if (!has_weights && (options->only.count || options->exclude.count || options->dtype ||
                         options->saturate || options->dequantize || options->keep.count))
        return tslt_fail_argument(error, "an edit chooses and casts only the tensors of --weights; "
                                         "convert does that to the model's own");
    if (!has_weights && !options->renames.count && !options->strip_prefix.count &&
        !options->set_meta.count)
        return tslt_fail_argument(
            error,
            "there is nothing to edit: give --weights, --rename, --set-meta or --delete-meta");
    return tslt_metadata_check_changes(file, &options->set_meta, error);
}

static tslt_status edit_with(const tslt_file *file, tslt_new_weights weights, const char *path,
                             const tslt_options *options, tslt_error *error) {
    if (weights.file)
        TSLT_TRY(tslt_file_check_sizes(weights.file, error));
    if (weights.base)
        TSLT_TRY(tslt_file_check_sizes(weights.base, error));
    const tslt_file *given = weights.base && weights.base->folder ? weights.base : weights.file;
    TSLT_TRY(tslt_check_variant(given && given->folder ? given : file, options, error));
    TSLT_TRY(edit_into(path, file, weights.file ? &weights : NULL, options, error));
    if (weights.left_count)
        tslt_note(weights.left_count == 1 ? "%zu weight was left as it was"
                                          : "%zu weights were left as they were",
                  weights.left_count);
    return TSLT_OK;
}

tslt_status tslt_file_edit_from(const tslt_file *file, const tslt_file *weights,
                                const tslt_file *base, const char *path,
                                const tslt_options *options, tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    TSLT_TRY(tslt_file_check_sizes(file, error));
    options = tslt_options_or_defaults(options);
    bool has_weights = weights || options->weights;
    if ((base || options->base) && !has_weights)
        return tslt_fail_argument(error, "--base means nothing without --weights");
    TSLT_TRY(
        tslt_in_file(check_request(file, has_weights, path, options, error), file->name, error));
    tslt_file *opened = NULL, *opened_base = NULL;
    if (!weights && options->weights)
        TSLT_TRY(tslt_open_checkpoint(file, options->weights, options, &opened, error));
    tslt_status status = !base && options->base ? tslt_open_checkpoint(file, options->base, options,
                                                                       &opened_base, error)
                                                : TSLT_OK;
    tslt_new_weights given = {.file = weights ? weights : opened,
                              .base = base ? base : opened_base};
    if (status == TSLT_OK)
        status = edit_with(file, given, path, options, error);
    tslt_file_close(opened);
    tslt_file_close(opened_base);
    return tslt_in_file(status, file->name, error);
}

tslt_status tslt_file_edit(const tslt_file *file, const tslt_file *weights, const char *path,
                           const tslt_options *options, tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    return tslt_file_edit_from(file, weights, NULL, path, options, error);
}
