#include "jobs/convert.h"

#include "base/context.h"
#include "base/float_mode.h"
#include "base/path.h"
#include "base/text.h"
#include "file/collection/collection.h"
#include "file/folder/folder.h"
#include "file/metadata.h"
#include "jobs/folder_output.h"
#include "jobs/losses.h"
#include "jobs/plan.h"
#include "passes/passes.h"

static tslt_status choose_target(const tslt_file *file, const char *path,
                                 const tslt_options *options, const tslt_format **out,
                                 tslt_error *error) {
    *out = options->to.format ? options->to.format : tslt_format_of_path(path);
    if (!*out && tslt_is_folder_output(file, path, options))
        *out = tslt_format_default();
    /* A stream has no extension, and a file that replaces itself needs none. */
    if (!*out && file->source &&
        (tslt_output_is_stream(path) || tslt_source_is_at(file->source, path)))
        *out = file->format;
    if (!*out)
        return tslt_fail_argument(error, "its extension selects no format; name one with --to");
    if (!(*out)->write)
        return tslt_fail_argument(error, "tenslate reads %s but does not write it", (*out)->name);
    return TSLT_OK;
}

static tslt_status check_options(const tslt_options *options, const tslt_format *target,
                                 tslt_error *error) {
    if (options->external && options->inlined)
        return tslt_fail_argument(error, "--external and --inline contradict each other");
    if ((options->external || options->inlined) && !target->holds.external_data)
        return tslt_fail_argument(error, "--%s means nothing for %s",
                                  options->external ? "external" : "inline", target->name);
    if (options->shard_size && !target->holds.shards && !target->has_index)
        return tslt_fail_argument(error, "--shard-size means nothing for %s", target->name);
    if (options->quantize && !target->holds.encodings &&
        !(target->graph && target->holds.external_data))
        return tslt_fail_argument(error, "--quantize means nothing for %s; it is for gguf and onnx",
                                  target->name);
    if (options->has_layout && options->layout != TSLT_DENSE &&
        target->holds.layouts == TSLT_BIT(TSLT_DENSE))
        return tslt_fail_argument(error, "--layout %s: %s holds only dense tensors",
                                  tslt_layout_name(options->layout), target->name);
    return TSLT_OK;
}

static tslt_status write_tensors(tslt_plan *plan, tslt_conversion *job, tslt_error *error) {
    tslt_contents contents = {.in_place = job->to.in_place, .keeps_form = job->to.replaces_input};
    TSLT_TRY(tslt_plan_layout(plan, job->target, error));
    TSLT_TRY(tslt_plan_contents(plan, job->target, &contents, error));
    TSLT_TRY(tslt_losses(plan, job->target, job->to.output, &contents, &job->losses, error));
    if (plan->options->set_meta.count && !job->target->holds.metadata) {
        job->losses = tslt_arena_printf(plan->arena, "%s%sthe new metadata",
                                        job->losses ? job->losses : "", job->losses ? ", " : "")
                          .data;
        TSLT_NEED(job->losses, error);
    }
    if (job->losses && !contents.tensor_count)
        return tslt_fail_refused(error,
                                 "nothing would be carried over: there is no tensor, and %s has "
                                 "no place for %s",
                                 job->target->name, job->losses);
    if (job->losses && job->to.replaces_input)
        return tslt_fail_refused(error, "replacing the input would lose %s; write to another file",
                                 job->losses);
    job->dtype = tslt_main_float_type(&contents);
    return tslt_contents_write(&contents, job->target, plan->options, job->to.output, error);
}

static tslt_status check_graph_is_whole(const tslt_plan *plan, tslt_error *error) {
    tslt_problems problems = {0};
    bool can_lose_state = plan->file->format->holds.optional_state;
    for (size_t i = 0; i < plan->count; i++) {
        const tslt_tensor *tensor = plan->file->tensors.items[i];
        bool is_missing =
            plan->entries[i].left_out && !(can_lose_state && tensor->role == TSLT_ROLE_STATE);
        if (is_missing || plan->entries[i].transposed)
            tslt_problems_add(&problems, "%s would be %s", tslt_quote(tensor->name).text,
                              is_missing ? "left out" : "transposed");
    }
    return tslt_problems_finish(
        &problems, "the graph needs its tensors as they are; a plain tensor format would not",
        error);
}

/* Unlike an edit, a conversion leaves no data where it was, so that the old data file can go. */
static tslt_status rewrite_file(tslt_plan *plan, tslt_conversion *job, tslt_error *error) {
    tslt_changes changes = {.metadata = plan->options->set_meta.items,
                            .metadata_count = plan->options->set_meta.count};
    if (plan->options->has_layout)
        TSLT_TRY(tslt_plan_layout(plan, job->target, error));
    TSLT_TRY(tslt_plan_changes(plan, &changes.tensors, error));
    return job->target->rewrite(plan->file, &changes, plan->options, job->to.output, error);
}

/* Without a graph, rewriting serves only to keep a message exactly as it is. */
static bool asks_for_changes(const tslt_options *options) {
    return options->only.count || options->exclude.count || options->roles || options->map ||
           options->strip_prefix.count || options->dtype || options->dequantize ||
           options->has_layout || options->to.variant;
}

static tslt_status save_graph_or_tensors(const tslt_file *input, const tslt_options *options,
                                         tslt_conversion *job, tslt_error *error) {
    tslt_arena *arena = job->to.output->arena;
    const tslt_file *file;
    TSLT_TRY(tslt_metadata_check_changes(input, &options->set_meta, error));
    TSLT_TRY(tslt_quantize_start(arena, &options, error));
    input = tslt_plan_input(input, options, job->target->holds.many);
    TSLT_TRY(tslt_passes_run(arena, input, job->target, options, &file, error));
    if (file->format != input->format && job->to.replaces_input)
        return tslt_fail_refused(
            error, "replacing the input would lose the %s graph; write to another file",
            input->format->name);
    /* A table is written anew, as one plain batch, unless it replaces itself. */
    bool rewrites =
        file->format == job->target && job->target->rewrite && !file->collection &&
        !tslt_shards_are_wanted(job->target, job->to.output) &&
        (file->table ? job->to.replaces_input : file->has_graph || !asks_for_changes(options));
    tslt_plan plan;
    TSLT_TRY(tslt_plan_choose(arena, file, options, rewrites ? NULL : &job->target->holds, &plan,
                              error));
    if (rewrites && !file->table)
        TSLT_TRY(check_graph_is_whole(&plan, error));
    if (rewrites ? file->has_graph
                 : file->format == job->target && job->target->exempt && !job->target->rewrite)
        TSLT_TRY(tslt_plan_exempt(&plan, error));
    TSLT_TRY(tslt_plan_cast(&plan, error));
    TSLT_TRY(rewrites ? rewrite_file(&plan, job, error) : write_tensors(&plan, job, error));
    job->summary = tslt_quantize_summary(input, options, job->to.output);
    return TSLT_OK;
}

tslt_status tslt_conversion_begin(const tslt_file *file, const char *path,
                                  const tslt_options *options, tslt_conversion *out,
                                  tslt_error *error) {
    options = tslt_options_or_defaults(options);
    *out = (tslt_conversion){0};
    TSLT_TRY(tslt_file_check_sizes(file, error));
    TSLT_TRY(tslt_in_file(choose_target(file, path, options, &out->target, error), path, error));
    TSLT_TRY(check_options(options, out->target, error));
    if (!file->source)
        TSLT_TRY(tslt_in_file(tslt_spare_origin(file, path, error), path, error));
    TSLT_TRY(tslt_destination_open(file, path, out->target, options, &out->to, error));
    tslt_status status = save_graph_or_tensors(file, options, out, error);
    out->is_redirected = strcmp(out->to.output->path, path) != 0;
    if (status != TSLT_OK) {
        tslt_output_close(out->to.output);
        out->to.output = NULL;
    }
    return tslt_in_file(status, file->name ? file->name : path, error);
}

tslt_status tslt_conversion_finish(tslt_conversion *conversion, tslt_error *error) {
    tslt_output *output = conversion->to.output;
    tslt_status status = tslt_output_commit(output, error);
    if (status == TSLT_OK && conversion->losses)
        tslt_note("not carried over to %s: %s", conversion->target->name, conversion->losses);
    if (status == TSLT_OK && conversion->is_redirected)
        tslt_note("%s is %s",
                  conversion->target->has_index ? "the shards' index" : "the first shard",
                  tslt_quote(tslt_string_of(output->path)).text);
    if (status == TSLT_OK)
        tslt_summary_note(&conversion->summary);
    tslt_output_close(output);
    conversion->to.output = NULL;
    return status;
}

/* ---- To a folder ---- */

static tslt_status write_component(void *target, tslt_plan *plan, tslt_model_place *place,
                                   tslt_error *error) {
    tslt_conversion job = {.to = place->to, .target = target};
    TSLT_TRY(write_tensors(plan, &job, error));
    place->dtype = job.dtype;
    place->losses = job.losses;
    return TSLT_OK;
}

static tslt_status fill_folder(tslt_folder_output *folder, const tslt_file *file,
                               const tslt_format *target, const tslt_options *options,
                               tslt_summary *summary, tslt_error *error) {
    if (file->folder && file->folder->components.count) {
        const char *option = options->quantize ? "quantize" : tslt_passes_option(options);
        if (option)
            return tslt_fail_argument(
                error, "--%s takes one component of a diffusers tree at a time", option);
        tslt_plan plan;
        TSLT_TRY(
            tslt_plan_choose(tslt_folder_output_arena(folder), file, options, NULL, &plan, error));
        TSLT_TRY(tslt_plan_cast(&plan, error));
        return tslt_folder_output_components(folder, &plan, target, write_component, (void *)target,
                                             error);
    }
    tslt_model_place *place;
    TSLT_TRY(tslt_folder_output_model(folder, target, &place, error));
    tslt_conversion job = {.to = place->to, .target = target};
    TSLT_TRY(save_graph_or_tensors(file, &place->options, &job, error));
    *summary = job.summary;
    place->dtype = job.dtype;
    place->losses = job.losses;
    return TSLT_OK;
}

static tslt_status save_folder(const tslt_file *file, const char *path, const tslt_options *options,
                               tslt_error *error) {
    const tslt_format *target;
    tslt_folder_output *folder;
    TSLT_TRY(tslt_in_file(choose_target(file, path, options, &target, error), path, error));
    TSLT_TRY(check_options(options, target, error));
    TSLT_TRY(tslt_folder_output_open(file, path, options, false, &folder, error));
    tslt_summary summary = {0};
    tslt_status status = fill_folder(folder, file, target, options, &summary, error);
    TSLT_TRY(tslt_folder_output_finish(folder, status, error));
    tslt_summary_note(&summary);
    return TSLT_OK;
}

/* ---- The public jobs ---- */

tslt_status tslt_file_save(const tslt_file *file, const char *path, const tslt_options *options,
                           tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    options = tslt_options_or_defaults(options);
    TSLT_TRY(tslt_in_file(tslt_check_variant(file, options, error), file->name, error));
    if (tslt_is_folder_output(file, path, options))
        return tslt_in_file(save_folder(file, path, options, error), file->name ? file->name : path,
                            error);
    tslt_conversion conversion;
    TSLT_TRY(tslt_conversion_begin(file, path, options, &conversion, error));
    return tslt_in_file(tslt_conversion_finish(&conversion, error), file->name, error);
}

tslt_status tslt_convert(const char *input, const char *output, const tslt_options *options,
                         tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    tslt_file *file;
    tslt_options opening = *tslt_options_or_defaults(options);
    opening.notes_losses = true;
    TSLT_TRY(tslt_file_open(input, &opening, &file, error));
    tslt_status status = tslt_file_save(file, output, options, error);
    tslt_file_close(file);
    return status;
}

static tslt_status select_tensors(tslt_arena *arena, const tslt_file *file,
                                  const tslt_options *options, tslt_file **out, tslt_error *error) {
    static const tslt_format anything = {"tensors in memory",
                                         .holds = {.dtypes = TSLT_ALL_DTYPES,
                                                   .layouts = TSLT_BIT(TSLT_LAYOUT_COUNT) - 1,
                                                   .many = true}};
    TSLT_TRY(check_options(options, &anything, error));
    if (options->to.format || tslt_passes_option(options))
        return tslt_fail_argument(error, "--%s means nothing for %s",
                                  options->to.format ? "to" : tslt_passes_option(options),
                                  anything.name);
    if (options->set_meta.count)
        return tslt_fail_argument(error, "--set-meta means nothing for %s", anything.name);
    tslt_plan plan;
    TSLT_TRY(tslt_plan_choose(arena, file, options, &anything.holds, &plan, error));
    TSLT_TRY(tslt_plan_note_dropped(&plan, error));
    TSLT_TRY(tslt_plan_cast(&plan, error));
    TSLT_TRY(tslt_plan_layout(&plan, &anything, error));
    tslt_contents contents;
    TSLT_TRY(tslt_plan_tensors(&plan, &contents, error));
    TSLT_TRY(tslt_file_compose(contents.tensors, contents.tensor_count, NULL, 0, out, error));
    return tslt_file_deliver(*out, tslt_file_copy_metadata(*out, file, error), out, error);
}

tslt_status tslt_file_select(const tslt_file *file, const tslt_options *options, tslt_file **out,
                             tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    tslt_arena *arena = tslt_arena_new();
    TSLT_NEED(arena, error);
    options = tslt_options_or_defaults(options);
    tslt_status status =
        select_tensors(arena, tslt_plan_input(file, options, true), options, out, error);
    tslt_arena_release(arena);
    return tslt_in_file(status, file->name, error);
}
