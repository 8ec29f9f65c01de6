#include "jobs/folder_output.h"

#include "base/context.h"
#include "base/output_folder.h"
#include "base/path.h"
#include "base/text.h"
#include "file/collection/names.h"
#include "file/folder/attachments.h"
#include "file/folder/config.h"
#include "file/replace.h"
#include "os/os.h"

#define MOST_STALE_NAMED 8
#define COMPARED_PIECE 16384

typedef struct model {
    tslt_model_place place;
    const tslt_format *target;
    const char *location;
    const char *config; /* the location of the config.json to be made true, or NULL */
} model;

struct tslt_folder_output {
    tslt_arena *arena;
    const tslt_file *input;
    const tslt_options *options;
    bool is_edit;
    bool is_input; /* OUT is the folder that is read */
    tslt_output_folder files;
    tslt_attachments attachments;
    TSLT_LIST(model *) models;
};

bool tslt_is_folder_output(const tslt_file *input, const char *path, const tslt_options *options) {
    if (!*tslt_path_base(path))
        return *path != '\0';
    if (tslt_format_of_path(path) || strcmp(path, "-") == 0)
        return false;
    /* Python's pathlib drops a final slash. */
    tslt_os_facts facts;
    tslt_os_facts_at(path, &facts);
    return facts.kind == TSLT_OS_FOLDER ||
           (input->folder && !options->to.format && !tslt_os_kind_at(path) &&
            !strchr(tslt_path_base(path), '.'));
}

tslt_arena *tslt_folder_output_arena(const tslt_folder_output *folder) {
    return folder->arena;
}

tslt_dtype tslt_main_float_type(const tslt_contents *contents) {
    double counts[TSLT_DTYPE_COUNT] = {0};
    tslt_dtype most = TSLT_DTYPE_UNKNOWN;
    for (size_t i = 0; i < contents->tensor_count; i++) {
        tslt_dtype dtype = contents->tensors[i]->dtype;
        if (tslt_dtype_kind(dtype) == TSLT_KIND_FLOAT &&
            (counts[dtype] += (double)contents->tensors[i]->count) > counts[most])
            most = dtype;
    }
    return most;
}

static tslt_status start(tslt_folder_output *self, const char *path, tslt_error *error) {
    const tslt_folder *from = self->input->folder;
    if (self->is_edit && from && !from->main_name)
        return tslt_fail_refused(error,
                                 "tenslate does not write such a folder; name a file as OUT");
    TSLT_TRY(tslt_output_folder_open(&self->files, self->arena, path, self->options->force, error));
    if (!from)
        return TSLT_OK;
    const char *home = from->anchor && from->main_name ? tslt_path_folder(self->arena, from->anchor)
                                                       : from->anchor;
    TSLT_NEED(home || !from->anchor, error);
    self->is_input = home && tslt_path_is_same(home, self->files.place);
    return tslt_attachments_open(self->arena, self->input, self->files.place, &self->attachments,
                                 error);
}

tslt_status tslt_folder_output_open(const tslt_file *input, const char *path,
                                    const tslt_options *options, bool is_edit,
                                    tslt_folder_output **out, tslt_error *error) {
    tslt_arena *arena = tslt_arena_new();
    tslt_folder_output *self = *out = arena ? TSLT_NEW(arena, tslt_folder_output) : NULL;
    if (!self) {
        tslt_arena_release(arena);
        return tslt_fail_memory(error);
    }
    *self = (tslt_folder_output){
        .arena = arena, .input = input, .options = options, .is_edit = is_edit};
    tslt_status status = start(self, path, error);
    return status == TSLT_OK ? TSLT_OK : tslt_folder_output_finish(self, status, error);
}

/* ---- The weights ---- */

static tslt_model_name usual_name(const tslt_format *format, const tslt_usual_name *family) {
    tslt_model_name name = tslt_model_name_of(format->usual_names[family->loader]);
    name.variant = family->variant;
    return name;
}

static bool is_form_of(const char *name, const tslt_format *format, const tslt_usual_name *family,
                       tslt_form form) {
    tslt_usual_name found;
    return tslt_usual_name_of(name, &found) && found.format == format && found.form == form &&
           found.loader == family->loader && tslt_string_equal(found.variant, family->variant);
}

static bool has_form(const tslt_names *names, const tslt_format *format,
                     const tslt_usual_name *family, tslt_form form) {
    for (size_t i = 0; i < names->count; i++)
        if (is_form_of(names->items[i], format, family, form))
            return true;
    return false;
}

/* Every form that the model may have in one format. The two usual ones need not exist yet. */
static tslt_status add_forms(tslt_arena *arena, const tslt_names *names, const tslt_format *format,
                             const tslt_usual_name *family, tslt_texts *twins, tslt_error *error) {
    /* An index may be spelled in an older way, and shards may have lost theirs. */
    tslt_form other =
        has_form(names, format, family, TSLT_FORM_INDEX) ? TSLT_FORM_INDEX : TSLT_FORM_SHARD;
    for (size_t i = 0; i < names->count; i++)
        if (is_form_of(names->items[i], format, family, other))
            TSLT_NEED(TSLT_PUSH(arena, *twins, names->items[i]), error);
    const char *index = tslt_index_name(arena, usual_name(format, family));
    const char *single = tslt_single_name(arena, usual_name(format, family));
    TSLT_NEED(index && single && TSLT_PUSH(arena, *twins, index) &&
                  TSLT_PUSH(arena, *twins, single),
              error);
    return TSLT_OK;
}

/* Lists the old model, and all else that a loader would pick instead of the output. What loaders
 * prefer goes last, so that nothing else is theirs to pick meanwhile. */
static tslt_status list_twins(const tslt_output *output, const tslt_format *target,
                              const tslt_usual_name *family, tslt_texts *twins, tslt_error *error) {
    tslt_names names;
    TSLT_TRY(tslt_path_list(output->arena, output->folder, &names, error));
    const tslt_format *format, *preferred = tslt_format_default();
    bool others_stay =
        target == preferred && (has_form(&names, preferred, family, TSLT_FORM_SINGLE) ||
                                has_form(&names, preferred, family, TSLT_FORM_INDEX));
    for (size_t i = 0; !others_stay && (format = tslt_format_at(i)); i++)
        if (format->usual_names[0] && format != preferred)
            TSLT_TRY(add_forms(output->arena, &names, format, family, twins, error));
    return add_forms(output->arena, &names, preferred, family, twins, error);
}

/* NULL if memory runs out. `family` is NULL unless the weights get a usual name. */
static const char *name_weights(const tslt_folder_output *self, const tslt_file *file,
                                const tslt_format *target, const tslt_usual_name *family) {
    if (family)
        return (file->collection || self->options->shard_size ? tslt_index_name : tslt_single_name)(
            self->arena, usual_name(target, family));
    const char *own = file->folder && file->format == target ? file->folder->main_name : NULL;
    tslt_shard_number shard;
    if (!own)
        return tslt_arena_printf(self->arena, "model%s", target->extensions[0]).data;
    if (!tslt_shard_number_of(own, &shard) || (self->is_edit && !target->has_index))
        return own;
    /* Shards that had lost their index get one. Other splits merge, unless they are split again. */
    tslt_model_name whole = {.stem = shard.stem, .extension = shard.extension};
    return (target->has_index ? tslt_index_name : tslt_single_name)(self->arena, whole);
}

static tslt_status open_model(tslt_folder_output *self, const tslt_file *file,
                              const char *subfolder, const tslt_format *target,
                              tslt_model_place **out, tslt_error *error) {
    const char *own = file->folder ? file->folder->main_name : NULL, *path;
    tslt_usual_name family;
    bool was_usual = own && tslt_usual_name_of(own, &family);
    bool is_usual = target->usual_names[0] && (was_usual || !own || !self->is_edit);
    if (!was_usual)
        family = (tslt_usual_name){0};
    /* In a folder of its own, a variant is the model. Beside the others it stays a variant. */
    if (!self->is_edit && !self->is_input)
        family.variant = (tslt_string){0};
    const char *name = name_weights(self, file, target, is_usual ? &family : NULL);
    const char *location = name ? tslt_path_join(self->arena, subfolder, name) : NULL;
    model *added = TSLT_NEW(self->arena, model);
    TSLT_NEED(location && added && TSLT_PUSH(self->arena, self->models, added), error);
    *added = (model){.place = {.options = *self->options}, .target = target, .location = location};
    added->place.options.prefers_one_file = true;
    if (is_usual && !self->is_edit && !family.variant.size)
        TSLT_NEED(added->config = tslt_path_join(self->arena, subfolder, TSLT_CONFIG_NAME), error);
    tslt_destination *to = &(*out = &added->place)->to;
    TSLT_TRY(tslt_output_folder_prepare(&self->files, location, &path, error));
    TSLT_TRY(tslt_replace_open(path, self->options->force, &to->output, error));
    TSLT_TRY(tslt_output_folder_add(&self->files, location, to->output, error));
    tslt_texts twins = {0};
    if (is_usual)
        TSLT_TRY(list_twins(to->output, target, &family, &twins, error));
    /* An input under another name goes too, unless it is more than a form of the weights. */
    if (self->is_input && own && !was_usual &&
        (is_usual ? file->format->has_index && !file->extras.count : file->format == target))
        TSLT_NEED(TSLT_PUSH(to->output->arena, twins, own), error);
    TSLT_TRY(tslt_replace_twins(to->output, twins.items, twins.count, error));
    return tslt_destination_relate(file, to, error);
}

tslt_status tslt_folder_output_model(tslt_folder_output *folder, const tslt_format *target,
                                     tslt_model_place **out, tslt_error *error) {
    return open_model(folder, folder->input, "", target, out, error);
}

/* Gives the entry the name and the tensor that it has in its component. */
static tslt_status localise(const tslt_plan *whole, const tslt_component *component, size_t index,
                            tslt_plan_entry *out, tslt_error *error) {
    *out = whole->entries[component->first + index];
    const tslt_tensor *listed = whole->file->tensors.items[component->first + index];
    if (out->tensor == listed)
        out->tensor = component->file->tensors.items[index];
    if (out->left_out)
        return TSLT_OK;
    size_t size = strlen(component->name) + 1;
    if (out->name.size <= size || memcmp(out->name.data, listed->name.data, size) != 0)
        return tslt_fail_refused(
            error, "%s cannot become %s: in a folder, its name starts with that of its component",
            tslt_quote(listed->name).text, tslt_quote(out->name).text);
    out->name = (tslt_string){out->name.data + size, out->name.size - size};
    return TSLT_OK;
}

tslt_status tslt_folder_output_components(tslt_folder_output *folder, const tslt_plan *plan,
                                          const tslt_format *target, tslt_component_writer write,
                                          void *user, tslt_error *error) {
    const tslt_folder *tree = folder->input->folder;
    for (size_t c = 0; c < tree->components.count; c++) {
        const tslt_component *component = &tree->components.items[c];
        const tslt_file *file = component->file;
        bool has_tensors = !file->tensors.count;
        for (size_t i = 0; i < file->tensors.count; i++)
            has_tensors |= !plan->entries[component->first + i].left_out;
        if (!has_tensors)
            continue;
        tslt_model_place *place;
        tslt_plan own;
        TSLT_TRY(open_model(folder, file, component->name, target ? target : file->format, &place,
                            error));
        TSLT_TRY(tslt_plan_start(place->to.output->arena, file, &place->options, &own, error));
        for (size_t i = 0; i < own.count; i++)
            TSLT_TRY(localise(plan, component, i, &own.entries[i], error));
        TSLT_TRY(tslt_in_file(write(user, &own, place, error), file->name, error));
    }
    return TSLT_OK;
}

/* ---- The attachments ---- */

static tslt_status make_true(const tslt_folder_output *self, const model *weights,
                             const tslt_source **config, tslt_error *error) {
    const tslt_options *options = self->options;
    const char *dtype = weights->place.dtype ? tslt_dtype_name(weights->place.dtype) : "";
    bool is_retyped = options->dtype || options->variant || options->dequantize;
    tslt_config_changes changes = {
        .dtype = is_retyped && tslt_config_takes_dtype(tslt_string_of(dtype)) ? dtype : NULL,
        .drops_quantization = options->dequantize,
        .drops_weights_name = true};
    tslt_string text;
    TSLT_TRY(tslt_config_hold(self->arena, *config, &text, error));
    tslt_buffer changed = {0};
    tslt_config_change(text, &changes, &changed);
    text = tslt_buffer_finish(&changed, self->arena);
    TSLT_NEED(text.data && (*config = tslt_source_of_memory(self->arena, text.data, text.size,
                                                            (*config)->name)),
              error);
    return TSLT_OK;
}

static tslt_status compare_with_file(tslt_arena *scratch, const tslt_source *source,
                                     const char *path, bool *same, tslt_error *error) {
    tslt_os_facts facts;
    tslt_os_facts_at(path, &facts);
    *same = facts.kind == TSLT_OS_FILE && facts.size == source->size;
    if (!*same || tslt_source_is_at(source, path))
        return TSLT_OK;
    const tslt_source *other;
    TSLT_TRY(tslt_source_open(scratch, path, TSLT_SOURCE_REGULAR, &other, error));
    char ours[COMPARED_PIECE], theirs[COMPARED_PIECE];
    for (uint64_t at = 0; *same && at < source->size; at += COMPARED_PIECE) {
        size_t size = tslt_min(source->size - at, COMPARED_PIECE);
        TSLT_TRY(tslt_source_read(source, at, size, ours, error));
        TSLT_TRY(tslt_source_read(other, at, size, theirs, error));
        *same = memcmp(ours, theirs, size) == 0;
    }
    return TSLT_OK;
}

static tslt_status attach(tslt_folder_output *self, tslt_attachment attachment, tslt_error *error) {
    for (size_t i = 0; i < self->models.count; i++)
        if (self->models.items[i]->config &&
            strcmp(self->models.items[i]->config, attachment.location) == 0)
            TSLT_TRY(make_true(self, self->models.items[i], &attachment.source, error));
    const char *path;
    TSLT_TRY(tslt_output_folder_prepare(&self->files, attachment.location, &path, error));
    tslt_arena *scratch = tslt_arena_new();
    TSLT_NEED(scratch, error);
    bool is_there;
    tslt_status status = compare_with_file(scratch, attachment.source, path, &is_there, error);
    tslt_arena_release(scratch);
    if (status != TSLT_OK || is_there)
        return status;
    tslt_output *output;
    TSLT_TRY(tslt_output_open(path, self->options->force, &output, error));
    TSLT_TRY(tslt_output_folder_add(&self->files, attachment.location, output, error));
    TSLT_TRY(tslt_sink_write_blob(
        output->sink, tslt_blob_of_source(attachment.source, 0, attachment.source->size), error));
    TSLT_TRY(tslt_sink_flush(output->sink, error));
    tslt_sink_free(output->sink);
    return TSLT_OK;
}

/* ---- Finishing ---- */

/* They lie in the arenas of the outputs, which the commit may close. */
static tslt_status keep_losses(const tslt_folder_output *self, tslt_error *error) {
    for (size_t i = 0; i < self->models.count; i++) {
        const char **losses = &self->models.items[i]->place.losses;
        TSLT_NEED(!*losses ||
                      (*losses = tslt_arena_string(self->arena, tslt_string_of(*losses)).data),
                  error);
    }
    return TSLT_OK;
}

/* Whether a file of the input's own folder has the name of new weights, or of one of their shards.
 */
static bool is_written(const tslt_folder_output *self, const char *location) {
    size_t start = (size_t)(tslt_path_base(location) - location);
    for (size_t i = 0; i < self->models.count; i++) {
        const model *weights = self->models.items[i];
        tslt_model_name own = tslt_model_name_of(weights->location),
                        other = tslt_model_name_of(location);
        if (strncmp(weights->location, location, start) == 0 &&
            tslt_format_claims(weights->target, location) &&
            (tslt_is_shard_of(location, weights->location) ||
             (tslt_string_equal(own.stem, other.stem) &&
              tslt_string_equal(own.variant, other.variant))))
            return true;
    }
    return false;
}

static void give_notes(const tslt_folder_output *self) {
    const char *noted = "";
    for (size_t i = 0; i < self->models.count; i++) {
        const model *weights = self->models.items[i];
        if (weights->place.losses && strcmp(weights->place.losses, noted) != 0)
            tslt_note("not carried over to %s: %s", weights->target->name,
                      noted = weights->place.losses);
    }
    tslt_buffer list = {0};
    size_t count = 0;
    for (size_t i = 0; i < self->attachments.stale.count; i++) {
        const char *location = self->attachments.stale.items[i];
        const char *path = tslt_path_join(self->arena, self->files.place, location);
        if (self->is_input && (!path || !tslt_os_kind_at(path) || is_written(self, location)))
            continue;
        if (count++ < MOST_STALE_NAMED)
            tslt_buffer_printf(&list, "%s%s", list.size ? ", " : "",
                               tslt_quote(tslt_string_of(location)).text);
    }
    if (count > MOST_STALE_NAMED)
        tslt_buffer_printf(&list, " and %zu more", count - MOST_STALE_NAMED);
    if (count && tslt_buffer_string(&list).data)
        tslt_note("other copies of the weights %s: %s",
                  self->is_input ? "stay as they were" : "are not carried over", list.data);
    tslt_buffer_free(&list);
}

tslt_status tslt_folder_output_finish(tslt_folder_output *folder, tslt_status status,
                                      tslt_error *error) {
    for (size_t i = 0; status == TSLT_OK && i < folder->attachments.files.count; i++)
        status = attach(folder, folder->attachments.files.items[i], error);
    if (status == TSLT_OK)
        status = keep_losses(folder, error);
    if (status == TSLT_OK)
        status = tslt_output_folder_commit(&folder->files, error);
    if (status == TSLT_OK)
        give_notes(folder);
    tslt_output_folder_close(&folder->files);
    tslt_arena_release(folder->arena);
    return status;
}
