/* Reading and verifying an index: a JSON object whose weight_map gives the shard of each tensor. */
#include "base/limits.h"
#include "file/collection/collection.h"
#include "wire/json.h"

tslt_match tslt_index_probe(const tslt_source *source) {
    tslt_string head = source->head;
    size_t at = 0;
    while (at < head.size && head.data[at] && strchr("\xEF\xBB\xBF \t\r\n", head.data[at]))
        at++;
    if (at == head.size || head.data[at] != '{' || memchr(head.data, '\0', tslt_min(head.size, 8)))
        return TSLT_MATCH_NONE;
    char text[64 * TSLT_KIB];
    size_t size = tslt_min(source->size, sizeof text);
    if (tslt_source_read(source, 0, size, text, NULL) != TSLT_OK)
        return TSLT_MATCH_NONE;
    return memmem(text, size, "\"weight_map\"", 12) ? TSLT_MATCH_CERTAIN
           : memmem(text, size, "\"metadata\"", 10) ? TSLT_MATCH_LIKELY
                                                    : TSLT_MATCH_NONE;
}

const tslt_format *tslt_index_format(const tslt_format *known, const char *path) {
    const tslt_format *format = known ? known : tslt_format_of_path(path);
    return format && format->has_index ? format : tslt_format_default();
}

static tslt_string text_of(const json_t *value) {
    return (tslt_string){json_string_value(value), json_string_length(value)};
}

static tslt_status open_shards(tslt_file *file, json_t *weight_map, tslt_error *error) {
    TSLT_LIST(tslt_string) locations = {0};
    tslt_map seen = {0};
    tslt_string name;
    json_t *value;
    json_object_keylen_foreach(weight_map, name.data, name.size, value) {
        if (!json_is_string(value))
            return tslt_fail_invalid(error, "bad_index", "weight_map gives no file name for %s",
                                     tslt_quote(name).text);
        size_t *slot = tslt_map_at(&seen, file->arena, text_of(value));
        TSLT_NEED(slot &&
                      (*slot != TSLT_ABSENT || TSLT_PUSH(file->arena, locations, text_of(value))),
                  error);
        *slot = 0;
    }
    return tslt_collection_add_shards(file, locations.items, locations.count, error);
}

static tslt_status add_entry(tslt_file *file, tslt_string name, tslt_string location,
                             tslt_error *error) {
    size_t home = tslt_map_get(&file->companion_names, location);
    const tslt_companion *shard = file->companions.items[home];
    TSLT_NEED(TSLT_PUSH(file->arena, file->collection->homes, home), error);
    const tslt_tensor *found =
        shard->part
            ? tslt_file_tensor_at(shard->part, tslt_map_get(&shard->part->tensor_names, name))
            : NULL;
    if (found)
        return tslt_file_add_named(file, found, error);
    tslt_tensor *broken;
    name = tslt_arena_string(file->arena, name);
    TSLT_NEED(name.data, error);
    TSLT_TRY(tslt_file_add_tensor(file, name, name, &broken, error));
    if (!shard->part) {
        broken->fault = &shard->fault;
        return TSLT_OK;
    }
    tslt_error caught;
    tslt_status status =
        tslt_fail_invalid(&caught, "shard_mismatch", "the index puts it in %s, which lacks it",
                          tslt_quote(location).text);
    return tslt_tensor_catch(broken, status, &caught, error);
}

static tslt_status read_metadata(tslt_file *file, json_t *metadata, tslt_error *error) {
    /* Some tools write it in quotes. */
    tslt_json_node total_size = {.value = json_object_get(metadata, "total_size")};
    int64_t size;
    if (tslt_json_read_signed(&total_size, 0, INT64_MAX, &size, NULL) == TSLT_OK)
        file->collection->total_size = size;
    /* Numbers here, such as total_size, are derived from the tensors. Text is the user's. */
    tslt_string key;
    json_t *value;
    json_object_keylen_foreach(metadata, key.data, key.size, value) {
        tslt_pair entry = {key, text_of(value)};
        if (!entry.value.data || value == total_size.value)
            continue;
        tslt_collection_compare_metadata(file, entry);
        TSLT_TRY(tslt_file_set_metadata(file, entry, error));
    }
    return TSLT_OK;
}

static tslt_status read_index(tslt_file *file, json_t *root, tslt_error *error) {
    json_t *weight_map = json_object_get(root, "weight_map"), *value;
    json_t *metadata = json_object_get(root, "metadata");
    if (!json_is_object(weight_map))
        return tslt_fail_invalid(error, "bad_index", "this JSON file has no weight_map object");
    TSLT_TRY(tslt_collection_start(file, error));
    file->collection->has_index = true;
    file->collection->has_other_members = json_object_size(root) > 1 + (size_t)(metadata != NULL);
    TSLT_TRY(open_shards(file, weight_map, error));
    tslt_string name;
    json_object_keylen_foreach(weight_map, name.data, name.size, value)
        TSLT_TRY(add_entry(file, name, text_of(value), error));
    file->collection->indexed_count = file->tensors.count;
    TSLT_TRY(read_metadata(file, metadata, error));
    /* Loaders take every tensor of each shard, so one that the index omits is listed too. */
    return tslt_collection_add_unlisted(file, error);
}

tslt_status tslt_index_open(tslt_file *file, tslt_error *error) {
    json_t *root;
    if (file->source->size > TSLT_MAX_HEADER_SIZE)
        return tslt_fail_limit(error, "the index is past the limit of 100 MB");
    TSLT_TRY(tslt_json_load(file->source, &root, error));
    tslt_status status = read_index(file, root, error);
    json_decref(root);
    return status;
}

void tslt_index_verify(const tslt_file *file, tslt_findings *findings) {
    const tslt_collection *all = file->collection;
    uint64_t total_size = 0;
    bool whole = true;
    if (file->source && tslt_string_starts(file->source->head, "\xEF\xBB\xBF"))
        tslt_findings_add(findings, TSLT_SEVERITY_WARNING, "unusual_text", (tslt_string){0}, 0,
                          "the index starts with a byte-order mark, which Python's json refuses");
    for (size_t s = 0; s < file->companions.count; s++) {
        const tslt_file *shard = file->companions.items[s]->part;
        whole &= shard != NULL;
        for (size_t i = 0; shard && i < shard->tensors.count; i++) {
            const tslt_tensor *tensor = shard->tensors.items[i];
            size_t index = tslt_file_index_of(file, tensor->name);
            total_size += tslt_tensor_stored_size(tensor);
            if (index >= all->indexed_count || file->tensors.items[index] != tensor)
                tslt_findings_add(findings, TSLT_SEVERITY_WARNING, "shard_mismatch", tensor->path,
                                  TSLT_NO_OFFSET, "it is in %s, and the index does not say so",
                                  tslt_quote(file->companions.items[s]->about.location).text);
        }
    }
    if (whole && all->total_size >= 0 && (uint64_t)all->total_size != total_size)
        tslt_findings_add(findings, TSLT_SEVERITY_WARNING, "size_mismatch",
                          TSLT_LITERAL("metadata.total_size"), TSLT_NO_OFFSET,
                          "the index says %" PRId64 " bytes, and the shards hold %" PRIu64,
                          all->total_size, total_size);
}
