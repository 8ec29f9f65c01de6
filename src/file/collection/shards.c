/* Splitting tensors into shards, each of which its format writes as a file of its own. */
#include "base/path.h"
#include "base/text.h"
#include "file/collection/collection.h"
#include "file/collection/index_writer.h"
#include "file/collection/names.h"
#include "file/metadata.h"
#include "file/replace.h"
#include "tensor/sparse/sparse.h"

#include <stdlib.h>

#define DEFAULT_SHARD_SIZE UINT64_C(5000000000)

typedef struct splitter {
    const tslt_contents *contents;
    const tslt_format *format;
    tslt_options options; /* for one shard */
    tslt_output *output;
    tslt_index_writer *index;
} splitter;

static tslt_status write_shard(const splitter *self, const tslt_contents *shard, size_t number,
                               size_t count, tslt_error *error) {
    const char *name;
    tslt_output part = {.arena = self->output->arena};
    TSLT_TRY(tslt_index_name_shard(self->index, number, count, &name, error));
    TSLT_TRY(tslt_output_add(self->output, name, &part.sink, error));
    part.path = part.sink->name;
    TSLT_TRY(self->format->write(shard, &self->options, &part, error));
    TSLT_TRY(tslt_sink_flush(part.sink, error));
    tslt_sink_free(part.sink);
    return tslt_index_add(self->index, shard->tensors, shard->tensor_count, NULL, error);
}

/* The contents, as a format's `write` may be given them with other tensors. */
static tslt_contents with_tensors(const tslt_contents *contents, const tslt_tensor *const *tensors,
                                  size_t count) {
    tslt_contents part = *contents;
    part.tensors = tensors;
    part.tensor_count = count;
    part.origin = part.collection = part.input = NULL;
    part.provenance = NULL;
    part.in_place = part.keeps_form = false;
    return part;
}

/* ---- By size ---- */

/* The one format that shards sparse tensors stores their indices as int64. */
static uint64_t size_in_shard(const tslt_tensor *tensor) {
    const tslt_sparse *sparse = tensor->sparse;
    if (!sparse)
        return tensor->bytes.size;
    uint64_t indices = tslt_sparse_indices_count(sparse->layout, tensor->rank) * sparse->nnz;
    for (size_t i = 0; i < tslt_sparse_indptr_count(sparse->layout, tensor->rank); i++)
        indices += sparse->indptr[i].count;
    return sparse->values_size + indices * sizeof(int64_t);
}

/* How many tensors from `first` on go in one shard: at least one, however large. */
static size_t shard_length(const tslt_contents *contents, size_t first, uint64_t limit) {
    size_t end = first + 1;
    for (uint64_t size = size_in_shard(contents->tensors[first]); end < contents->tensor_count;
         end++)
        if ((size += size_in_shard(contents->tensors[end])) > limit)
            break;
    return end - first;
}

static tslt_status split_by_size(const splitter *self, uint64_t limit, tslt_error *error) {
    const tslt_contents *contents = self->contents;
    size_t count = 0;
    for (size_t first = 0; first < contents->tensor_count; count++)
        first += shard_length(contents, first, limit);
    if (!count && contents->metadata_count)
        return tslt_fail_refused(error, "without a tensor there is no shard to hold the metadata");
    for (size_t first = 0, number = 1; number <= count; number++) {
        tslt_contents shard =
            with_tensors(contents, contents->tensors + first, shard_length(contents, first, limit));
        TSLT_TRY(write_shard(self, &shard, number, count, error));
        first += shard.tensor_count;
    }
    return TSLT_OK;
}

/* ---- As the input is split ---- */

typedef struct kept_shard {
    const tslt_companion *old;
    TSLT_LIST(const tslt_tensor *) tensors;
    bool has_new_tensors;
} kept_shard;

static int by_location(const void *first, const void *second) {
    return strverscmp(((const kept_shard *)first)->old->about.location.data,
                      ((const kept_shard *)second)->old->about.location.data);
}

static tslt_status group_tensors(tslt_arena *arena, const tslt_contents *contents, kept_shard **out,
                                 tslt_error *error) {
    const tslt_file *input = contents->collection;
    kept_shard *shards = *out = TSLT_NEW_ARRAY(arena, kept_shard, input->companions.count);
    TSLT_NEED(shards, error);
    for (size_t s = 0; s < input->companions.count; s++)
        shards[s].old = input->companions.items[s];
    for (size_t i = 0; i < contents->tensor_count; i++) {
        kept_shard *shard = &shards[input->collection->homes.items[i]];
        shard->has_new_tensors |= contents->tensors[i] != input->tensors.items[i];
        TSLT_NEED(TSLT_PUSH(arena, shard->tensors, contents->tensors[i]), error);
    }
    qsort(shards, input->companions.count, sizeof *shards, by_location);
    return TSLT_OK;
}

static tslt_status keep_shard(const splitter *self, const kept_shard *shard, size_t number,
                              tslt_error *error) {
    const tslt_contents *contents = self->contents;
    tslt_contents held = with_tensors(contents, shard->tensors.items, shard->tensors.count);
    if (contents->in_place && !shard->has_new_tensors && !contents->new_metadata.count)
        return tslt_index_add(self->index, held.tensors, held.tensor_count,
                              shard->old->about.location.data, error);
    const tslt_file *part = shard->old->part;
    if (part && part->format == self->format) {
        TSLT_TRY(tslt_metadata_changed(self->output->arena, part, &contents->new_metadata,
                                       self->format->holds.typed_metadata, &part, error));
        held.metadata = part->metadata.items;
        held.metadata_count = part->metadata.count;
        held.metadata_values = part->metadata_values.items;
    }
    return write_shard(self, &held, number, contents->collection->companions.count, error);
}

static tslt_status split_as_before(const splitter *self, tslt_error *error) {
    const tslt_contents *contents = self->contents;
    kept_shard *shards;
    TSLT_TRY(group_tensors(self->output->arena, contents, &shards, error));
    for (size_t s = 0; s < contents->collection->companions.count; s++)
        TSLT_TRY(keep_shard(self, &shards[s], s + 1, error));
    return TSLT_OK;
}

/* ---- Choosing between them ---- */

bool tslt_shards_are_wanted(const tslt_format *format, const tslt_output *output) {
    return format->has_index && tslt_is_index_name(output->path);
}

static bool writes_index(const tslt_contents *contents, const tslt_format *format,
                         const tslt_output *output) {
    /* An index that replaces itself stays one, whatever it is called. */
    return tslt_shards_are_wanted(format, output) || (contents->in_place && contents->collection);
}

static bool keeps_split(const tslt_contents *contents, const tslt_options *options) {
    return contents->collection && contents->collection->collection->homes.count &&
           !options->shard_size;
}

static uint64_t size_limit(const tslt_options *options) {
    return options->shard_size ? options->shard_size : DEFAULT_SHARD_SIZE;
}

/* Whether the output may do without the index that its name asks for. */
static bool fits_one_file(const tslt_contents *contents, const tslt_options *options) {
    return options->prefers_one_file && !keeps_split(contents, options) &&
           !(contents->collection && contents->collection->collection->has_other_members) &&
           (!contents->tensor_count ||
            shard_length(contents, 0, size_limit(options)) == contents->tensor_count);
}

tslt_status tslt_shards_write(const tslt_contents *contents, const tslt_format *format,
                              const tslt_options *options, tslt_output *output, tslt_error *error) {
    if (!writes_index(contents, format, output)) {
        tslt_contents whole = *contents;
        whole.in_place &= contents->origin != NULL;
        return format->write(&whole, options, output, error);
    }
    splitter self = {.contents = contents, .format = format, .options = *options, .output = output};
    self.options.shard_size = 0;
    if (fits_one_file(contents, options)) {
        const char *name = tslt_single_name(output->arena, tslt_model_name_of(output->path));
        TSLT_NEED(name, error);
        TSLT_TRY(tslt_output_rename(output, name, error));
        tslt_contents whole = with_tensors(contents, contents->tensors, contents->tensor_count);
        return format->write(&whole, &self.options, output, error);
    }
    const tslt_file *input = contents->collection;
    TSLT_TRY(tslt_index_start(output, format,
                              input && input->collection->has_index ? input->source : NULL,
                              &self.index, error));
    TSLT_TRY(keeps_split(contents, options) ? split_as_before(&self, error)
                                            : split_by_size(&self, size_limit(options), error));
    /* The index's value of a key would hide the shards'. */
    for (size_t i = 0; i < contents->new_metadata.count; i++)
        TSLT_TRY(tslt_index_update_metadata(self.index, contents->new_metadata.items[i], error));
    return tslt_index_finish(self.index, error);
}

void tslt_shards_list_losses(const tslt_file *file, const tslt_contents *contents,
                             const tslt_format *format, const tslt_options *options,
                             const tslt_output *output, tslt_buffer *list) {
    bool keeps_index = contents->collection && writes_index(contents, format, output);
    if (file->collection->has_other_members && !keeps_index)
        tslt_buffer_text(list, ", the index's other members");
    if (file->collection->metadata_differs &&
        !(keeps_index && keeps_split(contents, options) && format == file->format))
        tslt_buffer_text(list, ", the metadata in which the shards differ");
}

/* ---- The output's name ---- */

static tslt_status add_twin(tslt_output *output, const char *name, bool is_named,
                            tslt_error *error) {
    TSLT_NEED(name, error);
    return strcmp(name, tslt_path_base(output->path)) == 0
               ? TSLT_OK
               : tslt_replace_twin(output, name, is_named, error);
}

tslt_status tslt_shards_name_output(tslt_output *output, const tslt_format *format, bool shards,
                                    tslt_error *error) {
    if (!format->has_index)
        return TSLT_OK;
    tslt_arena *arena = output->arena;
    tslt_model_name name = tslt_model_name_of(output->path);
    /* The name of a single file stands for the model in either form. That of an index does not. */
    if (name.is_index)
        return tslt_format_claims(format, output->path)
                   ? add_twin(output, tslt_single_name(arena, name), false, error)
                   : TSLT_OK;
    const char *index = tslt_index_name(arena, name);
    TSLT_NEED(index, error);
    if (shards)
        TSLT_TRY(tslt_output_rename(output, index, error));
    TSLT_TRY(add_twin(output, shards ? tslt_single_name(arena, name) : index, true, error));
    tslt_model_name variant = tslt_model_name_split_variant(name);
    return variant.variant.size ? add_twin(output, tslt_index_name(arena, variant), true, error)
                                : TSLT_OK;
}
