/* Opening and verifying a sharded checkpoint through its index. */
#include "base/limits.h"
#include "base/text.h"
#include "file/wrong_content.h"
#include "formats/safetensors/safetensors.h"
#include "wire/json.h"

tslt_match tslt_safetensors_probe_index(const tslt_source *source) {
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

static tslt_status merge_metadata(tslt_file *file, tslt_pair entry, tslt_error *error) {
    size_t earlier = tslt_map_get(&file->metadata_keys, entry.key);
    if (earlier != TSLT_ABSENT &&
        !tslt_string_equal(file->metadata.items[earlier].value, entry.value))
        file->shard_extra = "the metadata in which the shards differ";
    return tslt_file_set_metadata(file, entry, error);
}

static tslt_status read_shard(tslt_file *file, tslt_companion *companion, tslt_file **out,
                              tslt_error *error) {
    tslt_file *shard = TSLT_NEW(file->arena, tslt_file);
    TSLT_NEED(shard, error);
    *shard = (tslt_file){file->arena, file->format, companion->source, companion->source->name};
    tslt_error caught;
    tslt_status status = tslt_safetensors_probe_single(shard->source) == TSLT_MATCH_POSSIBLE
                             ? tslt_refuse_foreign(shard->source, file->format, &caught)
                             : TSLT_OK;
    if (status == TSLT_OK)
        status = tslt_safetensors_open_single(shard, &caught);
    if (tslt_is_content_fault(status))
        tslt_error_set(&caught, status, caught.code, TSLT_NO_OFFSET, "the shard %s: %s",
                       tslt_quote(companion->about.location).text, caught.cause);
    TSLT_TRY(tslt_fault_catch(file->arena, &companion->fault, status, &caught, error));
    companion->about.fault = companion->fault.cause;
    *out = status == TSLT_OK ? shard : NULL;
    for (size_t i = 0; *out && i < shard->metadata.count; i++)
        TSLT_TRY(merge_metadata(file, shard->metadata.items[i], error));
    return TSLT_OK;
}

static tslt_status find_in_shard(tslt_file *file, tslt_string name, tslt_string location,
                                 const tslt_tensor **out, tslt_error *error) {
    tslt_safetensors_shards *all = file->state;
    const tslt_source *source;
    tslt_status status = tslt_file_open_companion(file, location, &source, error);
    if (status != TSLT_OK && !tslt_is_content_fault(status))
        return status;
    size_t index = tslt_map_get(&file->companion_names, location);
    tslt_companion *companion = file->companions.items[index];
    TSLT_NEED(TSLT_PUSH(file->arena, all->homes, index), error);
    if (index == all->files.count) {
        tslt_file *shard = NULL;
        if (status == TSLT_OK)
            TSLT_TRY(read_shard(file, companion, &shard, error));
        TSLT_NEED(TSLT_PUSH(file->arena, all->files, shard), error);
    }
    const tslt_file *shard = all->files.items[index];
    if (!shard)
        return tslt_fault_raise(&companion->fault, error);
    *out = tslt_file_tensor_at(shard, tslt_file_index_of(shard, name));
    return *out ? TSLT_OK
                : tslt_fail_invalid(error, "shard_mismatch",
                                    "the index puts it in %s, which lacks it",
                                    tslt_quote(location).text);
}

static tslt_status add_entry(tslt_file *file, tslt_string name, const json_t *location,
                             tslt_error *error) {
    if (!json_is_string(location))
        return tslt_fail_invalid(error, "bad_index", "weight_map gives no file name for %s",
                                 tslt_quote(name).text);
    tslt_error caught;
    const tslt_tensor *found = NULL;
    tslt_status status = find_in_shard(
        file, name, (tslt_string){json_string_value(location), json_string_length(location)},
        &found, &caught);
    if (found)
        return tslt_file_add_named(file, found, error);
    tslt_tensor *broken;
    name = tslt_arena_string(file->arena, name);
    TSLT_NEED(name.data, error);
    TSLT_TRY(tslt_file_add_tensor(file, name, name, &broken, error));
    return tslt_tensor_catch(broken, status, &caught, error);
}

/* Loaders take every tensor of each shard, so one that the index omits is listed too. */
static tslt_status add_unindexed(tslt_file *file, tslt_error *error) {
    tslt_safetensors_shards *all = file->state;
    all->indexed_count = file->tensors.count;
    for (size_t s = 0; s < all->files.count; s++) {
        const tslt_file *shard = all->files.items[s];
        for (size_t i = 0; shard && i < shard->tensors.count; i++) {
            if (tslt_file_index_of(file, shard->tensors.items[i]->name) != TSLT_ABSENT)
                continue;
            TSLT_TRY(tslt_file_add_named(file, shard->tensors.items[i], error));
            TSLT_NEED(TSLT_PUSH(file->arena, all->homes, s), error);
        }
    }
    return TSLT_OK;
}

static tslt_status read_index(tslt_file *file, json_t *root, tslt_error *error) {
    json_t *weight_map = json_object_get(root, "weight_map"), *value;
    if (!json_is_object(weight_map))
        return tslt_fail_invalid(error, "bad_index", "this JSON file has no weight_map object");
    tslt_safetensors_shards *all = file->state = TSLT_NEW(file->arena, tslt_safetensors_shards);
    TSLT_NEED(all, error);
    json_t *metadata = json_object_get(root, "metadata");
    /* Some tools write it in quotes. */
    tslt_json_node total_size = {json_object_get(metadata, "total_size")};
    if (tslt_json_read_signed(&total_size, 0, INT64_MAX, &all->total_size, NULL) != TSLT_OK)
        all->total_size = -1;
    tslt_string key;
    json_object_keylen_foreach(weight_map, key.data, key.size, value)
        TSLT_TRY(add_entry(file, key, value, error));
    /* Numbers here, such as total_size, are derived from the tensors. Text is the user's. */
    json_object_keylen_foreach(metadata, key.data, key.size, value) {
        tslt_pair entry = {key, {json_string_value(value), json_string_length(value)}};
        if (entry.value.data && value != total_size.value)
            TSLT_TRY(merge_metadata(file, entry, error));
    }
    if (json_object_size(root) > 1 + (size_t)(metadata != NULL))
        file->shard_extra =
            file->shard_extra ? "the index's other members, the metadata in which the shards differ"
                              : "the index's other members";
    return add_unindexed(file, error);
}

tslt_status tslt_safetensors_open_index(tslt_file *file, tslt_error *error) {
    json_t *root;
    if (file->source->size > TSLT_MAX_HEADER_SIZE)
        return tslt_fail_limit(error, "the index is past the limit of 100 MB");
    TSLT_TRY(tslt_json_load(file->source, &root, error));
    tslt_status status = read_index(file, root, error);
    json_decref(root);
    return status;
}

tslt_status tslt_safetensors_verify_index(const tslt_file *file, tslt_findings *findings,
                                          tslt_error *error) {
    const tslt_safetensors_shards *all = file->state;
    uint64_t total_size = 0;
    bool whole = true;
    for (size_t s = 0; s < all->files.count; s++) {
        const tslt_file *shard = all->files.items[s];
        whole &= shard != NULL;
        if (shard)
            TSLT_TRY(tslt_safetensors_verify_single(shard, findings, error));
        for (size_t i = 0; shard && i < shard->tensors.count; i++) {
            const tslt_tensor *tensor = shard->tensors.items[i];
            size_t index = tslt_file_index_of(file, tensor->name);
            total_size += tensor->bytes.size;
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
    return TSLT_OK;
}
