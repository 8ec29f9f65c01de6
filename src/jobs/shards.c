/* Shards that are written apart, as by the workers of a cluster, and joined at the end. */
#include "base/context.h"
#include "base/float_mode.h"
#include "base/text.h"
#include "file/collection/collection.h"
#include "file/collection/index_writer.h"
#include "file/replace.h"

static tslt_status open_index(const char *path, const tslt_options *options,
                              const tslt_format **format, tslt_output **out, tslt_error *error) {
    options = tslt_options_or_defaults(options);
    *format = tslt_index_format(options->to.format, path);
    const tslt_format *asked = options->to.format ? options->to.format : tslt_format_of_path(path);
    if (asked && asked != *format)
        return tslt_in_file(tslt_fail_argument(error, "%s has no index of shards", asked->name),
                            path, error);
    TSLT_TRY(tslt_replace_open(path, options->force, out, error));
    tslt_status status = tslt_shards_name_output(*out, *format, true, error);
    if (status != TSLT_OK)
        tslt_output_close(*out);
    return status;
}

/* A part is saved from its tensors and the metadata of the whole. */
static const char *first_loss(const tslt_file *input) {
    if (input->extras.count)
        return input->extras.items[0];
    return input->collection && input->collection->metadata_differs
               ? "the metadata in which the shards differ"
               : NULL;
}

tslt_status tslt_shards_prepare(const tslt_file *input, const char *path,
                                const tslt_options *options, const char **format_name,
                                tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    const tslt_format *format;
    tslt_output *output;
    TSLT_TRY(open_index(path, options, &format, &output, error));
    bool replaces_input = tslt_replace_takes(output, input->source);
    tslt_output_close(output);
    *format_name = format->name;
    const char *loss = first_loss(input);
    if (loss && replaces_input)
        return tslt_in_file(
            tslt_fail_refused(error, "replacing the input would lose %s; write to another file",
                              loss),
            path, error);
    if (loss)
        tslt_note("not carried over to %s: %s", format->name, loss);
    return TSLT_OK;
}

typedef struct joiner {
    const tslt_format *format;
    tslt_output *output;
    tslt_index_writer *index;
    tslt_map names; /* of the tensors so far */
} joiner;

static tslt_status join_part(joiner *self, const char *part, const char *name, tslt_error *error) {
    tslt_arena *arena = self->output->arena;
    tslt_file *file;
    TSLT_TRY(tslt_file_open(part, NULL, &file, error));
    TSLT_NEED(tslt_arena_adopt(arena, file->arena), error);
    if (file->format != self->format || file->collection)
        return tslt_fail_argument(error, "a shard must be one %s file", self->format->name);
    const tslt_tensor **tensors = TSLT_NEW_ARRAY(arena, const tslt_tensor *, file->tensors.count);
    TSLT_NEED(tensors, error);
    for (size_t i = 0; i < file->tensors.count; i++) {
        TSLT_TRY(tslt_tensor_resolve(file->tensors.items[i], &tensors[i], error));
        size_t *seen = tslt_map_at(&self->names, arena, tensors[i]->name);
        TSLT_NEED(seen, error);
        if (*seen != TSLT_ABSENT)
            return tslt_fail_refused(error, "%s is in two shards",
                                     tslt_quote(tensors[i]->name).text);
        *seen = i;
    }
    TSLT_TRY(tslt_output_adopt(self->output, name, part, error));
    return tslt_index_add(self->index, tensors, file->tensors.count, NULL, error);
}

static tslt_status join(joiner *self, const tslt_file *input, const char *const *parts,
                        size_t count, tslt_error *error) {
    bool has_index = input && input->collection && input->collection->has_index;
    TSLT_TRY(tslt_index_start(self->output, self->format, has_index ? input->source : NULL,
                              &self->index, error));
    for (size_t i = 0; i < count; i++) {
        const char *name;
        TSLT_TRY(tslt_index_name_shard(self->index, i + 1, count, &name, error));
        TSLT_TRY(tslt_in_file(join_part(self, parts[i], name, error), parts[i], error));
    }
    return tslt_index_finish(self->index, error);
}

tslt_status tslt_shards_join_like(const tslt_file *input, const char *const *parts, size_t count,
                                  const char *path, const tslt_options *options,
                                  tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    joiner self = {0};
    TSLT_TRY(open_index(path, options, &self.format, &self.output, error));
    return tslt_output_finish(self.output, join(&self, input, parts, count, error), error);
}

tslt_status tslt_shards_join(const char *const *parts, size_t count, const char *path,
                             const tslt_options *options, tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    return tslt_shards_join_like(NULL, parts, count, path, options, error);
}
