/* The stream that PyTorch wrote before 1.6: five pickles, then each storage after its count. */
#include "base/bytes.h"
#include "formats/torch/torch.h"

#define MAGIC "\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19"
#define ONLY_VERSION 1001
#define LONGEST_OPENING 11 /* the protocol, and from protocol 4 on a frame */

typedef tslt_pickle_value value;

enum {
    MAGIC_NUMBER,
    VERSION,
    SYSTEM, /* it names a byte order, but the storages are always little-endian */
    CONTENT,
    KEYS,
    PICKLE_COUNT
};

typedef struct counted {
    tslt_blob bytes; /* with the count */
    uint64_t count;
} counted;

bool tslt_torch_is_legacy(tslt_string head) {
    size_t size = sizeof MAGIC - 1;
    return tslt_string_starts(head, "\x80") &&
           memmem(head.data, tslt_min(head.size, LONGEST_OPENING + size), MAGIC, size);
}

static tslt_status load_storage(tslt_tensor *content, tslt_error *error) {
    const counted *stored = content->state;
    uint64_t count;
    TSLT_TRY(tslt_blob_read(&stored->bytes, 0, sizeof count, &count, error));
    if (count != stored->count)
        return tslt_fail_at(error, "size_mismatch", content->offset,
                            "the storage has %" PRIu64 " elements, and the pickle says %" PRIu64,
                            count, stored->count);
    content->bytes =
        tslt_blob_slice(stored->bytes, sizeof count, stored->bytes.size - sizeof count);
    return TSLT_OK;
}

/* Takes the storage that `id` declares from the front of `rest`. */
static tslt_status place_storage(tslt_file *file, const value *id, tslt_blob *rest, uint64_t end,
                                 tslt_torch_storage **out, tslt_error *error) {
    static const tslt_fault cut = {
        .status = TSLT_ERROR_INVALID,
        .code = "truncated",
        .offset = TSLT_NO_OFFSET,
        .cause = "the file is truncated, as a cut download is: it ends before this storage does"};
    tslt_torch_reference declared;
    TSLT_TRY(tslt_torch_declared_size(id, &declared, error));
    counted *stored = TSLT_NEW(file->arena, counted);
    TSLT_NEED(stored && (*out = tslt_torch_storage_new(file, declared.size)), error);
    uint64_t needed = sizeof stored->count + declared.size, taken = tslt_min(needed, rest->size);
    *stored = (counted){.bytes = tslt_blob_slice(*rest, 0, taken),
                        .count = declared.size / declared.type->width};
    tslt_tensor *content = (*out)->content;
    content->offset = (int64_t)(end - rest->size);
    content->fault = taken < needed ? &cut : NULL;
    content->load = load_storage;
    content->state = stored;
    *rest = tslt_blob_slice(*rest, taken, rest->size - taken);
    return TSLT_OK;
}

/* The sizes come from the pickle, so listing reads nothing past it. */
static tslt_status place_storages(tslt_torch_pickle *pickle, const value *keys, tslt_blob rest,
                                  uint64_t end, tslt_error *error) {
    tslt_torch_container *container = pickle->container;
    tslt_arena *arena = container->file->arena;
    const tslt_pickle_values *references = &pickle->records.persistent;
    tslt_map declarations = {0};
    for (size_t i = references->count; i-- > 0;) {
        if (!tslt_torch_is_storage(references->items[i]))
            continue;
        size_t *index = tslt_map_at(
            &declarations, arena, tslt_pickle_text(tslt_pickle_item(references->items[i]->id, 2)));
        TSLT_NEED(index, error);
        *index = i;
    }
    for (size_t i = 0; tslt_pickle_item(keys, i); i++) {
        tslt_string key = tslt_pickle_text(tslt_pickle_item(keys, i));
        size_t declared = tslt_map_get(&declarations, key);
        size_t *index = tslt_map_at(&container->names, arena, key);
        TSLT_NEED(index && TSLT_PUSH(arena, container->storages, NULL), error);
        if (declared == TSLT_ABSENT || *index != TSLT_ABSENT)
            return tslt_fail_at(error, "bad_pickle", end - rest.size,
                                "the storage %s is listed twice, or no tensor has it",
                                tslt_quote(key).text);
        *index = i;
        TSLT_TRY(place_storage(container->file, references->items[declared]->id, &rest, end,
                               &container->storages.items[i], error));
    }
    return TSLT_OK;
}

tslt_status tslt_torch_read_legacy(tslt_file *file, tslt_blob input, uint64_t origin,
                                   tslt_torch_pickle *out, tslt_error *error) {
    *out = (tslt_torch_pickle){.container = TSLT_NEW(file->arena, tslt_torch_container)};
    TSLT_NEED(out->container, error);
    out->container->file = file;
    uint64_t end = origin + input.size;
    tslt_pickle other;
    for (size_t i = 0; i < PICKLE_COUNT; i++) {
        tslt_pickle *pickle = i == CONTENT ? &out->records : &other;
        TSLT_TRY(tslt_torch_read_pickle(file, input, end - input.size, pickle, error));
        if (i == VERSION && !(tslt_pickle_is(other.root, TSLT_PICKLE_INTEGER) &&
                              other.root->integer == ONLY_VERSION))
            return tslt_fail_at(error, "bad_version", end - input.size,
                                "the stream's version is not %d, the only one that PyTorch has",
                                ONLY_VERSION);
        input = tslt_blob_slice(input, pickle->size, input.size - pickle->size);
    }
    return place_storages(out, other.root, input, end, error);
}
