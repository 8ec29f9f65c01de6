/* Finding the storage that a pickle refers to. */
#include "base/bytes.h"
#include "base/spool.h"
#include "formats/torch/torch.h"

typedef tslt_pickle_value value;

/* The items of a persistent id. Only a legacy stream has the last. */
enum {
    TAG,
    CLASS,
    KEY,
    DEVICE,
    COUNT,
    PART
};

static bool is_embedded(const value *call) {
    return tslt_string_is(tslt_pickle_callable(call), "torch.storage._load_from_bytes");
}

bool tslt_torch_is_storage(const value *reference) {
    return tslt_pickle_is(reference, TSLT_PICKLE_PERSISTENT)
               ? tslt_string_is(tslt_pickle_text(tslt_pickle_item(reference->id, TAG)), "storage")
               : is_embedded(reference);
}

tslt_torch_storage *tslt_torch_storage_new(tslt_file *file, uint64_t size) {
    tslt_torch_storage *storage = TSLT_NEW(file->arena, tslt_torch_storage);
    if (!storage || !(storage->content = tslt_tensor_new(file->arena, file->name)))
        return NULL;
    storage->size = size;
    tslt_torch_file *state = file->state;
    state->stored_bytes += tslt_min(size, INT64_MAX - state->stored_bytes);
    return storage;
}

static bool bytes_of(const value *count, const tslt_torch_type *type, uint64_t *out) {
    return tslt_pickle_is(count, TSLT_PICKLE_INTEGER) &&
           tslt_multiply(count->integer, type->width, out) && *out <= INT64_MAX;
}

tslt_status tslt_torch_declared_size(const value *id, tslt_torch_reference *out,
                                     tslt_error *error) {
    tslt_string class_name = tslt_pickle_global(tslt_pickle_item(id, CLASS));
    *out = (tslt_torch_reference){.type = tslt_torch_type_of_storage(class_name)};
    if (!out->type)
        return tslt_fail_invalid(error, "bad_dtype", "the storage's class %s is not PyTorch's",
                                 tslt_quote(class_name).text);
    return bytes_of(tslt_pickle_item(id, COUNT), out->type, &out->size)
               ? TSLT_OK
               : tslt_fail_invalid(error, "bad_dims", "the storage's size is not valid");
}

/* The oldest legacy streams may name a part of a storage: (key, first, count). */
static tslt_status narrow(tslt_torch_reference *reference, const value *part, tslt_error *error) {
    if (!part || part->kind == TSLT_PICKLE_NONE)
        return TSLT_OK;
    if (bytes_of(tslt_pickle_item(part, 1), reference->type, &reference->first) &&
        bytes_of(tslt_pickle_item(part, 2), reference->type, &reference->size) &&
        tslt_range_fits(reference->first, reference->size, reference->storage->size))
        return TSLT_OK;
    return tslt_fail_invalid(error, "size_mismatch", "a part of a storage reaches outside it");
}

tslt_status tslt_torch_find_persistent(const tslt_torch_pickle *pickle, const value *id,
                                       tslt_torch_reference *out, tslt_error *error) {
    tslt_torch_container *container = pickle->container;
    tslt_string key = tslt_pickle_text(tslt_pickle_item(id, KEY));
    TSLT_TRY(tslt_torch_declared_size(id, out, error));
    if (container && container->zip.source) {
        TSLT_TRY(tslt_torch_member_storage(container, pickle->folder, key, &out->storage, error));
    } else {
        size_t index = container ? tslt_map_get(&container->names, key) : TSLT_ABSENT;
        if (index == TSLT_ABSENT)
            return tslt_fail_invalid(error, "missing_storage", "the file has no storage %s",
                                     tslt_quote(key).text);
        out->storage = container->storages.items[index];
    }
    if (out->size != out->storage->size)
        return tslt_fail_invalid(error, "size_mismatch",
                                 "the storage %s has %" PRIu64
                                 " bytes, and the pickle says %" PRIu64,
                                 tslt_quote(key).text, out->storage->size, out->size);
    return narrow(out, tslt_pickle_item(id, PART), error);
}

/* pickle.dump writes each storage as a whole legacy stream, inside a bytes value. */
static tslt_status read_embedded(tslt_file *file, const value *call, tslt_torch_reference *out,
                                 tslt_error *error) {
    tslt_blob stream;
    tslt_torch_pickle inner;
    TSLT_TRY(
        tslt_pickle_bytes(file->arena, tslt_pickle_argument(call, 0), UINT64_MAX, &stream, error));
    if (tslt_blob_is_sequential(&stream))
        TSLT_TRY(tslt_blob_spool(file->arena, stream, &stream, error));
    TSLT_TRY(tslt_torch_read_legacy(file, stream, stream.offset, &inner, error));
    if (inner.records.root->kind != TSLT_PICKLE_PERSISTENT)
        return tslt_fail_invalid(error, "bad_pickle", "what should be a storage is another pickle");
    return tslt_torch_find_persistent(&inner, inner.records.root->id, out, error);
}

/* Each is read once, however many tensors share it, and whether or not it has a fault. */
static tslt_status find_embedded(tslt_file *file, tslt_torch_pickle *pickle, const value *call,
                                 tslt_torch_reference *out, tslt_error *error) {
    const value *bytes = tslt_pickle_argument(call, 0);
    if (!pickle->embedded)
        pickle->embedded =
            TSLT_NEW_ARRAY(file->arena, tslt_torch_embedded *, pickle->records.value_count);
    TSLT_NEED(pickle->embedded, error);
    tslt_torch_embedded **known = &pickle->embedded[(bytes ? bytes : call)->number];
    if (!*known) {
        tslt_error caught;
        TSLT_NEED(*known = TSLT_NEW(file->arena, tslt_torch_embedded), error);
        tslt_status status = read_embedded(file, call, &(*known)->reference, &caught);
        if (status != TSLT_OK)
            TSLT_TRY(tslt_fault_catch(file->arena, &(*known)->fault, status, &caught, error));
    }
    *out = (*known)->reference;
    return (*known)->fault.status ? tslt_fault_raise(&(*known)->fault, error) : TSLT_OK;
}

tslt_status tslt_torch_find_storage(tslt_file *file, tslt_torch_pickle *pickle,
                                    const value *reference, tslt_torch_reference *out,
                                    tslt_error *error) {
    if (!tslt_torch_is_storage(reference))
        return tslt_fail_invalid(error, "bad_pickle", "the tensor's storage is something else");
    if (is_embedded(reference))
        return find_embedded(file, pickle, reference, out, error);
    pickle->marks[reference->number] |= TSLT_TORCH_SEEN;
    return tslt_torch_find_persistent(pickle, reference->id, out, error);
}
