/* A file that is the sum of its parts. */
#include "file/collection/collection.h"

#include "base/text.h"
#include "file/metadata.h"

tslt_status tslt_collection_start(tslt_file *file, tslt_error *error) {
    TSLT_NEED(file->collection = TSLT_NEW(file->arena, tslt_collection), error);
    file->collection->total_size = -1;
    return TSLT_OK;
}

void tslt_collection_compare_metadata(tslt_file *file, tslt_pair entry) {
    size_t earlier = tslt_map_get(&file->metadata_keys, entry.key);
    file->collection->metadata_differs |=
        earlier != TSLT_ABSENT &&
        !tslt_string_equal(file->metadata.items[earlier].value, entry.value);
}

static tslt_status take_extra(tslt_file *file, const char *extra, tslt_error *error) {
    size_t *seen = tslt_map_at(&file->collection->extras, file->arena, tslt_string_of(extra));
    TSLT_NEED(seen && (*seen != TSLT_ABSENT || TSLT_PUSH(file->arena, file->extras, extra)), error);
    *seen = 0;
    return TSLT_OK;
}

tslt_status tslt_collection_take_description(tslt_file *file, const tslt_file *part,
                                             tslt_error *error) {
    for (size_t i = 0; i < part->metadata.count; i++)
        tslt_collection_compare_metadata(file, part->metadata.items[i]);
    for (size_t i = 0; i < part->extras.count; i++)
        TSLT_TRY(take_extra(file, part->extras.items[i], error));
    for (size_t i = 0; i < part->imports.count; i++)
        TSLT_TRY(tslt_file_add_import(file, part->imports.items[i], error));
    return tslt_file_copy_metadata(file, part, error);
}

static tslt_status check_shard(tslt_file *file, tslt_companion *shard, tslt_error *error) {
    const tslt_format *found = shard->part->format;
    file->format = !file->format && found->has_index ? found : file->format;
    if (found == file->format)
        return tslt_collection_take_description(file, shard->part, error);
    tslt_error caught;
    tslt_error_set(&caught, TSLT_ERROR_INVALID, "shard_mismatch", TSLT_NO_OFFSET,
                   "its content is %s, %s%s", found->name,
                   file->format ? "not " : "which has no index of shards",
                   file->format ? file->format->name : "");
    return tslt_file_reject_part(file, shard, &caught, error);
}

tslt_status tslt_collection_add_shards(tslt_file *file, const tslt_string *locations, size_t count,
                                       tslt_error *error) {
    tslt_companion **shards = TSLT_NEW_ARRAY(file->arena, tslt_companion *, count);
    TSLT_NEED(shards, error);
    TSLT_TRY(tslt_file_add_parts(file, file->format, locations, count, shards, error));
    for (size_t i = 0; i < count; i++)
        if (shards[i]->part)
            TSLT_TRY(check_shard(file, shards[i], error));
    file->format = tslt_index_format(file->format, file->name);
    return TSLT_OK;
}

tslt_status tslt_collection_add_unlisted(tslt_file *file, tslt_error *error) {
    for (size_t s = 0; s < file->companions.count; s++) {
        const tslt_file *shard = file->companions.items[s]->part;
        for (size_t i = 0; shard && i < shard->tensors.count; i++) {
            const tslt_tensor *tensor = shard->tensors.items[i];
            /* Without an index, nothing says which of two tensors of one name counts. */
            if (file->collection->has_index &&
                tslt_map_get(&file->tensor_names, tensor->name) != TSLT_ABSENT)
                continue;
            TSLT_TRY(tslt_file_add_named(file, tensor, error));
            TSLT_NEED(TSLT_PUSH(file->arena, file->collection->homes, s), error);
        }
    }
    return TSLT_OK;
}

size_t tslt_file_shard_of(const tslt_file *file, size_t index) {
    const tslt_collection *all = file->collection;
    return all && index < all->homes.count ? all->homes.items[index] : SIZE_MAX;
}

tslt_status tslt_file_verify_format(const tslt_file *file, tslt_findings *findings,
                                    tslt_error *error) {
    if (!file->collection)
        return file->format->verify ? file->format->verify(file, findings, error) : TSLT_OK;
    for (size_t s = 0; s < file->companions.count; s++)
        if (file->companions.items[s]->part)
            TSLT_TRY(tslt_file_verify_format(file->companions.items[s]->part, findings, error));
    if (file->collection->has_index)
        tslt_index_verify(file, findings);
    return TSLT_OK;
}
