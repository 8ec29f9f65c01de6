#include "file/collection/index_writer.h"

#include "base/path.h"
#include "file/collection/names.h"
#include "wire/json.h"

typedef struct shard {
    const tslt_tensor *const *tensors;
    size_t count;
    const char *location; /* NULL if the shard is new */
    size_t added;         /* its place among the output's added files, if it is */
} shard;

struct tslt_index_writer {
    tslt_output *output;
    tslt_model_name name;
    json_t *root, *metadata;
    TSLT_LIST(shard) shards;
};

static void free_root(void *owner) {
    json_decref(((tslt_index_writer *)owner)->root);
}

/* "ckpt.v2.index.json" has no extension of its format, and its shards get the first. */
static tslt_model_name name_of_model(const char *path, const tslt_format *format) {
    tslt_model_name name = tslt_model_name_of(path);
    if (tslt_format_claims(format, path))
        return name;
    name.stem.size += name.extension.size;
    name.extension = tslt_string_of(format->extensions[0]);
    return name;
}

tslt_status tslt_index_start(tslt_output *output, const tslt_format *format,
                             const tslt_source *older, tslt_index_writer **out, tslt_error *error) {
    tslt_index_writer *index = *out = TSLT_NEW(output->arena, tslt_index_writer);
    TSLT_NEED(index && tslt_arena_own(output->arena, free_root, index), error);
    index->output = output;
    index->name = name_of_model(output->path, format);
    if (older)
        TSLT_TRY(tslt_json_load(older, &index->root, error));
    else
        index->root = json_object();
    if (!json_is_object(json_object_get(index->root, "metadata")))
        TSLT_NEED(json_object_set_new(index->root, "metadata", json_object()) == 0, error);
    index->metadata = json_object_get(index->root, "metadata");
    return TSLT_OK;
}

tslt_status tslt_index_name_shard(const tslt_index_writer *index, size_t number, size_t count,
                                  const char **out, tslt_error *error) {
    TSLT_NEED(*out = tslt_shard_name(index->output->arena, index->name, number, count), error);
    return tslt_utf8_valid(tslt_string_of(*out))
               ? TSLT_OK
               : tslt_fail_refused(error, "an index can name only shards whose names are UTF-8");
}

tslt_status tslt_index_add(tslt_index_writer *index, const tslt_tensor *const *tensors,
                           size_t count, const char *location, tslt_error *error) {
    tslt_output *output = index->output;
    shard added = {
        .tensors = tensors, .count = count, .location = location, .added = output->added.count - 1};
    TSLT_NEED(TSLT_PUSH(output->arena, index->shards, added), error);
    return location ? tslt_output_keep(output, tslt_string_of(location), error) : TSLT_OK;
}

static tslt_status set_text(json_t *object, tslt_pair entry, tslt_error *error) {
    json_t *text = json_stringn(entry.value.size ? entry.value.data : "", entry.value.size);
    const char *key = entry.key.size ? entry.key.data : "";
    TSLT_NEED(json_object_setn_new(object, key, entry.key.size, text) == 0, error);
    return TSLT_OK;
}

tslt_status tslt_index_update_metadata(tslt_index_writer *index, tslt_pair entry,
                                       tslt_error *error) {
    if (!entry.value.data)
        json_object_deln(index->metadata, entry.key.data, entry.key.size);
    return json_object_getn(index->metadata, entry.key.data, entry.key.size)
               ? set_text(index->metadata, entry, error)
               : TSLT_OK;
}

/* With NULL for `names`, new shards have their usual ones. */
static tslt_status fill_in(const tslt_index_writer *index, const char *const *names,
                           tslt_error *error) {
    json_t *weight_map = json_object();
    TSLT_NEED(json_object_set_new(index->root, "weight_map", weight_map) == 0, error);
    uint64_t total_size = 0;
    for (size_t s = 0; s < index->shards.count; s++) {
        const shard *held = &index->shards.items[s];
        tslt_string location =
            tslt_string_of(held->location ? held->location
                           : names        ? names[held->added]
                                          : index->output->added.items[held->added].usual_name);
        for (size_t i = 0; i < held->count; i++) {
            TSLT_TRY(set_text(weight_map, (tslt_pair){held->tensors[i]->name, location}, error));
            total_size += tslt_tensor_stored_size(held->tensors[i]);
        }
    }
    json_t *total = json_integer((json_int_t)total_size);
    TSLT_NEED(json_object_set_new(index->metadata, "total_size", total) == 0, error);
    return TSLT_OK;
}

static tslt_status write_index(void *user, const char *const *names, tslt_sink *sink,
                               tslt_error *error) {
    const tslt_index_writer *index = user;
    TSLT_TRY(fill_in(index, names, error));
    return tslt_json_save(index->root, sink, error);
}

tslt_status tslt_index_finish(tslt_index_writer *index, tslt_error *error) {
    index->output->write_main = write_index;
    index->output->write_main_user = index;
    return write_index(index, NULL, index->output->sink, error);
}
