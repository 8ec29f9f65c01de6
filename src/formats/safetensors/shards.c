/* Writing shards and their index. */
#include "base/context.h"
#include "base/path.h"
#include "base/text.h"
#include "formats/safetensors/safetensors.h"
#include "tenslate/core/jobs.h"
#include "wire/json.h"

#include <stdlib.h>

#define DEFAULT_SHARD_SIZE UINT64_C(5000000000)

/* ---- The index ---- */

typedef struct shard_index {
    json_t *root;
    json_t *metadata, *weight_map; /* in `root` */
    uint64_t total_size;
} shard_index;

/* The other members of an `older` index carry over. Even a failure needs finish_index. */
static tslt_status start_index(const tslt_source *older, shard_index *out, tslt_error *error) {
    *out = (shard_index){.root = older ? NULL : json_object()};
    if (older)
        TSLT_TRY(tslt_json_load(older, &out->root, error));
    if (!json_is_object(json_object_get(out->root, "metadata")))
        TSLT_NEED(json_object_set_new(out->root, "metadata", json_object()) == 0, error);
    TSLT_NEED(json_object_set_new(out->root, "weight_map", json_object()) == 0, error);
    out->metadata = json_object_get(out->root, "metadata");
    out->weight_map = json_object_get(out->root, "weight_map");
    return TSLT_OK;
}

static tslt_status set_text(json_t *object, tslt_pair entry, tslt_error *error) {
    json_t *text = json_stringn(entry.value.size ? entry.value.data : "", entry.value.size);
    const char *key = entry.key.size ? entry.key.data : "";
    TSLT_NEED(json_object_setn_new(object, key, entry.key.size, text) == 0, error);
    return TSLT_OK;
}

static tslt_status add_to_index(shard_index *index, const tslt_contents *shard, const char *name,
                                tslt_error *error) {
    for (size_t i = 0; i < shard->tensor_count; i++) {
        const tslt_tensor *tensor = shard->tensors[i];
        TSLT_TRY(
            set_text(index->weight_map, (tslt_pair){tensor->name, tslt_string_of(name)}, error));
        index->total_size += tensor->bytes.size;
    }
    return TSLT_OK;
}

static int append_text(const char *text, size_t size, void *buffer) {
    tslt_buffer_append(buffer, text, size);
    return 0;
}

static tslt_status write_index(const shard_index *index, tslt_sink *sink, tslt_error *error) {
    json_t *total_size = json_integer((json_int_t)index->total_size);
    TSLT_NEED(json_object_set_new(index->metadata, "total_size", total_size) == 0, error);
    tslt_buffer text = {0};
    bool dumped = json_dump_callback(index->root, append_text, &text, JSON_INDENT(2)) == 0;
    tslt_buffer_text(&text, "\n");
    tslt_status status = dumped && !text.failed ? tslt_sink_write(sink, text.data, text.size, error)
                                                : tslt_fail_memory(error);
    tslt_buffer_free(&text);
    return status;
}

/* Writes the index if `status` is TSLT_OK, and frees it. */
static tslt_status finish_index(shard_index *index, tslt_status status, tslt_sink *sink,
                                tslt_error *error) {
    if (status == TSLT_OK)
        status = write_index(index, sink, error);
    json_decref(index->root);
    return status;
}

/* ---- Splitting by size ---- */

/* How many tensors from `first` on go in one shard: at least one, however large. */
static size_t shard_length(const tslt_contents *contents, size_t first, uint64_t limit) {
    size_t end = first + 1;
    for (uint64_t size = contents->tensors[first]->bytes.size; end < contents->tensor_count; end++)
        if ((size += contents->tensors[end]->bytes.size) > limit)
            break;
    return end - first;
}

static tslt_string shard_prefix(const char *index_path) {
    tslt_string prefix = tslt_string_of(tslt_path_base(index_path));
    prefix.size -=
        tslt_string_ends(prefix, TSLT_SAFETENSORS_INDEX) ? strlen(TSLT_SAFETENSORS_INDEX) : 0;
    prefix.size -= tslt_string_ends(prefix, ".safetensors") ? strlen(".safetensors") : 0;
    return prefix;
}

static tslt_status name_shard(const tslt_output *output, size_t number, size_t count,
                              const char **out, tslt_error *error) {
    tslt_string prefix = shard_prefix(output->path);
    if (!tslt_utf8_valid(prefix))
        return tslt_fail_refused(error, "an index can name only shards whose names are UTF-8");
    *out = tslt_arena_printf(output->arena, "%.*s-%05zu-of-%05zu.safetensors", (int)prefix.size,
                             prefix.data, number, count)
               .data;
    TSLT_NEED(*out, error);
    return TSLT_OK;
}

static tslt_status write_shard(const tslt_contents *shard, size_t number, size_t count,
                               tslt_output *output, shard_index *index, tslt_error *error) {
    const char *name;
    tslt_sink *sink;
    TSLT_TRY(name_shard(output, number, count, &name, error));
    TSLT_TRY(tslt_output_add(output, name, &sink, &name, error));
    TSLT_TRY(tslt_safetensors_write_single(shard, sink, error));
    TSLT_TRY(tslt_sink_flush(sink, error));
    tslt_sink_free(sink);
    return add_to_index(index, shard, name, error);
}

static tslt_status split_by_size(const tslt_contents *contents, uint64_t limit, tslt_output *output,
                                 shard_index *index, tslt_error *error) {
    size_t count = 0;
    for (size_t first = 0; first < contents->tensor_count; count++)
        first += shard_length(contents, first, limit);
    if (!count && contents->metadata_count)
        return tslt_fail_refused(error, "without a tensor there is no shard to hold the metadata");
    tslt_contents shard = *contents;
    for (size_t first = 0, number = 1; number <= count; first += shard.tensor_count, number++) {
        shard.tensors = contents->tensors + first;
        shard.tensor_count = shard_length(contents, first, limit);
        TSLT_TRY(write_shard(&shard, number, count, output, index, error));
    }
    return TSLT_OK;
}

/* ---- Splitting as the input is split ---- */

typedef struct kept_shard {
    const tslt_file *old;
    const char *location;
    TSLT_LIST(const tslt_tensor *) tensors;
    bool has_new_tensors;
} kept_shard;

static int by_location(const void *first, const void *second) {
    return strverscmp(((const kept_shard *)first)->location,
                      ((const kept_shard *)second)->location);
}

static tslt_status group_tensors(tslt_arena *arena, const tslt_contents *contents, kept_shard **out,
                                 tslt_error *error) {
    const tslt_file *origin = contents->origin;
    const tslt_safetensors_shards *all = origin->state;
    kept_shard *shards = *out = TSLT_NEW_ARRAY(arena, kept_shard, all->files.count);
    TSLT_NEED(shards, error);
    for (size_t s = 0; s < all->files.count; s++)
        shards[s] =
            (kept_shard){all->files.items[s], origin->companions.items[s]->about.location.data};
    for (size_t i = 0; i < contents->tensor_count; i++) {
        kept_shard *shard = &shards[all->homes.items[i]];
        shard->has_new_tensors |= contents->tensors[i] != origin->tensors.items[i];
        TSLT_NEED(TSLT_PUSH(arena, shard->tensors, contents->tensors[i]), error);
    }
    qsort(shards, all->files.count, sizeof *shards, by_location);
    return TSLT_OK;
}

static tslt_status keep_shard(const tslt_contents *contents, const kept_shard *shard, size_t number,
                              tslt_output *output, shard_index *index, tslt_error *error) {
    tslt_pairs metadata;
    TSLT_TRY(tslt_file_metadata_with(output->arena, shard->old, &contents->new_metadata, &metadata,
                                     error));
    tslt_contents held = {shard->tensors.items, shard->tensors.count, metadata.items,
                          metadata.count};
    if (!contents->in_place || shard->has_new_tensors || contents->new_metadata.count)
        return write_shard(&held, number, contents->origin->companions.count, output, index, error);
    TSLT_TRY(tslt_output_keep_older(output, tslt_string_of(shard->location), true, error));
    return add_to_index(index, &held, shard->location, error);
}

static tslt_status split_as_before(const tslt_contents *contents, tslt_output *output,
                                   shard_index *index, tslt_error *error) {
    kept_shard *shards;
    TSLT_TRY(group_tensors(output->arena, contents, &shards, error));
    for (size_t s = 0; s < contents->origin->companions.count; s++)
        TSLT_TRY(keep_shard(contents, &shards[s], s + 1, output, index, error));
    /* The index's value of a key would hide the shards'. */
    for (size_t i = 0; i < contents->new_metadata.count; i++) {
        tslt_pair entry = contents->new_metadata.items[i];
        if (json_object_getn(index->metadata, entry.key.data, entry.key.size))
            TSLT_TRY(set_text(index->metadata, entry, error));
    }
    return TSLT_OK;
}

tslt_status tslt_safetensors_write_shards(const tslt_contents *contents, uint64_t limit,
                                          tslt_output *output, tslt_error *error) {
    const tslt_file *origin = contents->origin;
    bool was_sharded = origin && origin->companions.count;
    shard_index index;
    tslt_status status = start_index(was_sharded ? origin->source : NULL, &index, error);
    if (status == TSLT_OK)
        status = was_sharded && !limit ? split_as_before(contents, output, &index, error)
                                       : split_by_size(contents, limit ? limit : DEFAULT_SHARD_SIZE,
                                                       output, &index, error);
    return finish_index(&index, status, output->sink, error);
}

/* ---- Joining shards that were written apart ---- */

/* `names` holds those of the parts before this one. */
static tslt_status join_part(const char *part, const char *name, tslt_output *output,
                             tslt_map *names, shard_index *index, tslt_error *error) {
    tslt_file *file;
    TSLT_TRY(tslt_file_open(part, NULL, &file, error));
    bool is_shard = file->format == &tslt_format_safetensors && !file->companions.count;
    bool held = tslt_arena_hold(output->arena, file->arena);
    tslt_file_close(file);
    TSLT_NEED(held, error);
    if (!is_shard)
        return tslt_fail_argument(error, "a shard must be one safetensors file");
    for (size_t i = 0; i < file->tensors.count; i++) {
        const tslt_tensor *tensor;
        TSLT_TRY(tslt_tensor_resolve(file->tensors.items[i], &tensor, error));
        size_t *seen = tslt_map_at(names, output->arena, tensor->name);
        TSLT_NEED(seen, error);
        if (*seen != TSLT_ABSENT)
            return tslt_fail_refused(error, "%s is in two shards", tslt_quote(tensor->name).text);
        *seen = i;
    }
    TSLT_TRY(tslt_output_adopt(output, name, part, &name, error));
    return add_to_index(index, &(tslt_contents){file->tensors.items, file->tensors.count}, name,
                        error);
}

tslt_status tslt_shards_join(const char *const *parts, size_t count, const char *path,
                             const tslt_options *options, tslt_error *error) {
    if (!tslt_path_has_extension(path, TSLT_SAFETENSORS_INDEX))
        return tslt_in_file(
            tslt_fail_argument(error, "the name of an index ends in " TSLT_SAFETENSORS_INDEX), path,
            error);
    tslt_output *output;
    TSLT_TRY(tslt_output_open(path, tslt_options_or_defaults(options)->force, &output, error));
    tslt_map names = {0};
    shard_index index;
    tslt_status status = start_index(NULL, &index, error);
    for (size_t i = 0; i < count && status == TSLT_OK; i++) {
        const char *name;
        status = name_shard(output, i + 1, count, &name, error);
        if (status == TSLT_OK)
            status = tslt_in_file(join_part(parts[i], name, output, &names, &index, error),
                                  parts[i], error);
    }
    return tslt_output_finish(output, finish_index(&index, status, output->sink, error), error);
}
