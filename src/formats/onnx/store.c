#include "formats/onnx/store.h"

#include "base/chunks.h"
#include "base/context.h"
#include "base/number.h"
#include "base/path.h"
#include "tensor/sparse/sparse.h"

#define PAGE_ALIGNMENT 4096
#define SMALL_ALIGNMENT 64

/* ---- Values in the message ---- */

static tslt_status set_header(tslt_onnx_tensor *message, tslt_dtype dtype, size_t rank,
                              const int64_t *shape, tslt_error *error) {
    size_t same = 0, old_rank = tslt_onnx_tensor_count_dims(message);
    while (same < rank && tslt_onnx_tensor_dims(message, same) == shape[same])
        same++;
    /* A cast leaves the shape, which is then not copied. */
    if (same < rank || old_rank != rank) {
        tslt_onnx_tensor_clear_dims(message);
        TSLT_TRY(tslt_onnx_tensor_append_dims(message, shape, rank, error));
    }
    return tslt_onnx_tensor_set_data_type(message, tslt_onnx_element_of(dtype)->code, error);
}

static void clear_values(tslt_onnx_tensor *message) {
    uint32_t fields = tslt_pb_present(TSLT_PB(message)) & TSLT_ONNX_DATA_FIELDS;
    for (; fields; fields &= fields - 1)
        tslt_pb_clear_field(TSLT_PB_MUTABLE(message), (uint32_t)__builtin_ctz(fields));
    tslt_onnx_tensor_clear_external_data(message);
    if (tslt_onnx_is_external(message))
        tslt_onnx_tensor_clear_data_location(message);
}

static tslt_status set_strings(tslt_arena *arena, tslt_onnx_tensor *message, tslt_blob framed,
                               tslt_error *error) {
    const uint8_t *data;
    TSLT_TRY(tslt_blob_hold(arena, &framed, &data, error));
    for (uint64_t at = 0, size; at < framed.size; at += 8 + size) {
        size = tslt_load_u64(data + at);
        tslt_string text = {(const char *)data + at + 8, size};
        if (!tslt_utf8_valid(text))
            return tslt_fail_refused(error, "ONNX strings are UTF-8, and %s is not",
                                     tslt_quote(text).text);
        TSLT_TRY(tslt_pb_set_blob(TSLT_PB_MUTABLE(message), TSLT_ONNX_TENSOR_STRING_DATA_FIELD,
                                  TSLT_PB_END, tslt_blob_of_memory(text.data, size), error));
    }
    return TSLT_OK;
}

static tslt_status set_values(tslt_arena *arena, tslt_onnx_tensor *message, tslt_dtype dtype,
                              tslt_blob bytes, tslt_error *error) {
    clear_values(message);
    if (dtype == TSLT_STRING)
        return set_strings(arena, message, bytes, error);
    return tslt_pb_set_blob(TSLT_PB_MUTABLE(message), TSLT_ONNX_TENSOR_RAW_DATA_FIELD, 0, bytes,
                            error);
}

tslt_status tslt_onnx_store_inline(tslt_arena *arena, tslt_onnx_tensor *message,
                                   const tslt_tensor *tensor, tslt_blob bytes, tslt_error *error) {
    TSLT_TRY(set_header(message, tensor->dtype, tensor->rank, tensor->shape, error));
    return set_values(arena, message, tensor->dtype, bytes, error);
}

tslt_status tslt_onnx_store_dense(tslt_onnx_store *store, tslt_onnx_payload payload,
                                  tslt_error *error) {
    const tslt_tensor *content = payload.content;
    if (!payload.is_inline)
        TSLT_TRY(set_header(payload.message, content->dtype, content->rank, content->shape, error));
    TSLT_NEED(TSLT_PUSH(store->output->arena, store->payloads, payload), error);
    return TSLT_OK;
}

/* Positions take less room than coordinates, so those are only for shapes past 2^63. */
static tslt_status set_indices(tslt_arena *arena, tslt_onnx_tensor *message, const tslt_tensor *coo,
                               tslt_error *error) {
    bool linear = coo->count <= INT64_MAX;
    tslt_blob bytes;
    TSLT_TRY(linear ? tslt_sparse_positions_blob(arena, coo, &bytes, error)
                    : tslt_index_blob(arena, coo->sparse->indices, coo->rank, TSLT_INT64, &bytes,
                                      error));
    TSLT_TRY(
        set_header(message, TSLT_INT64, linear ? 1 : 2, (int64_t[]){coo->nnz, coo->rank}, error));
    return set_values(arena, message, TSLT_INT64, bytes, error);
}

static tslt_status set_entries(tslt_arena *arena, tslt_onnx_sparse_tensor *message,
                               const tslt_tensor *content, tslt_error *error) {
    if (!content->rank || !content->count)
        return tslt_fail_refused(error,
                                 "a sparse tensor of shape %s is not valid in ONNX; use "
                                 "--layout dense",
                                 tslt_shape_text(content->shape, content->rank).text);
    tslt_tensor *sorted;
    const tslt_tensor *coo;
    TSLT_TRY(tslt_tensor_to_layout(content, TSLT_COO, NULL, &sorted, error));
    TSLT_TRY(tslt_tensor_keep(arena, sorted, error));
    TSLT_TRY(tslt_tensor_resolve(sorted, &coo, error));
    tslt_onnx_tensor *values, *indices;
    tslt_onnx_sparse_tensor_clear_dims(message);
    TSLT_TRY(tslt_onnx_sparse_tensor_append_dims(message, coo->shape, coo->rank, error));
    TSLT_TRY(tslt_onnx_sparse_tensor_mutable_values(message, &values, error));
    TSLT_TRY(tslt_onnx_sparse_tensor_mutable_indices(message, &indices, error));
    TSLT_TRY(set_header(values, coo->dtype, 1, &coo->nnz, error));
    TSLT_TRY(set_values(arena, values, coo->dtype,
                        tslt_blob_of_memory(coo->sparse->values, coo->sparse->values_size), error));
    return set_indices(arena, indices, coo, error);
}

tslt_status tslt_onnx_store_sparse(tslt_onnx_store *store, tslt_onnx_sparse_tensor *message,
                                   const tslt_tensor *content, tslt_error *error) {
    return tslt_in_tensor(set_entries(store->output->arena, message, content, error), content,
                          error);
}

static tslt_status add_pair(void *owner, uint32_t field, tslt_pair pair, tslt_error *error) {
    tslt_pb_message *entry;
    TSLT_TRY(tslt_pb_mutable(owner, field, TSLT_PB_END, &entry, error));
    TSLT_TRY(tslt_onnx_string_string_entry_set_key((void *)entry, pair.key, error));
    return tslt_onnx_string_string_entry_set_value((void *)entry, pair.value, error);
}

static tslt_status remove_pairs(void *owner, uint32_t field, tslt_string key, tslt_error *error) {
    for (size_t i = tslt_pb_count(owner, field); i-- > 0;) {
        const void *entry = tslt_pb_get(owner, field, i).message;
        if (tslt_string_equal(tslt_onnx_string_string_entry_key(entry), key))
            TSLT_TRY(tslt_pb_remove(owner, field, i, error));
    }
    return TSLT_OK;
}

tslt_status tslt_onnx_store_pairs(tslt_arena *arena, void *owner, uint32_t field,
                                  const tslt_pair *pairs, size_t count, tslt_error *error) {
    for (size_t i = 0; i < count; i++)
        if (!pairs[i].value.data)
            TSLT_TRY(remove_pairs(owner, field, pairs[i].key, error));
    tslt_map places = {0};
    for (size_t i = 0; count && i < tslt_pb_count(owner, field); i++) {
        const void *entry = tslt_pb_get(owner, field, i).message;
        size_t *place = tslt_map_at(&places, arena, tslt_onnx_string_string_entry_key(entry));
        TSLT_NEED(place, error);
        *place = i;
    }
    for (const tslt_pair *pair = pairs; count--; pair++) {
        if (!pair->value.data)
            continue;
        size_t *place = tslt_map_at(&places, arena, pair->key);
        TSLT_NEED(place, error);
        if (*place == TSLT_ABSENT) {
            *place = tslt_pb_count(owner, field);
            TSLT_TRY(add_pair(owner, field, *pair, error));
            continue;
        }
        tslt_pb_message *entry;
        TSLT_TRY(tslt_pb_mutable(owner, field, *place, &entry, error));
        TSLT_TRY(tslt_onnx_string_string_entry_set_value((void *)entry, pair->value, error));
    }
    return TSLT_OK;
}

/* ---- Values in the data file ---- */

typedef struct data_file {
    tslt_sink *sink; /* NULL until it is needed */
    const char *name;
    tslt_map ranges; /* from a range of an input to where it was written: tied weights stay tied */
    TSLT_LIST(tslt_onnx_tensor *) users;
    const tslt_pb_message *root;
} data_file;

/* OUT.data, but for what onnx.load refuses in a location: two dots in a row, a backslash, and bytes
 * that are not UTF-8. NULL if memory runs out. */
static const char *data_file_name(const tslt_output *output) {
    tslt_string name = tslt_arena_printf(output->arena, "%s.data", tslt_path_base(output->path));
    bool is_utf8 = !name.data || tslt_utf8_valid(name);
    for (char *at = (char *)name.data; at && *at; at++)
        if (*at == '\\' || (*at == '.' && at[1] == '.') || (!is_utf8 && *at & 0x80))
            *at = '_';
    return name.data;
}

static tslt_status append_data(data_file *data, tslt_output *output, tslt_blob bytes,
                               uint64_t *offset, tslt_error *error) {
    if (!data->sink) {
        TSLT_NEED(data->name = data_file_name(output), error);
        TSLT_TRY(tslt_output_add(output, data->name, &data->sink, error));
    }
    size_t *known = &(size_t){TSLT_ABSENT};
    if (bytes.source) {
        uint64_t range[] = {(uintptr_t)bytes.source, bytes.offset, bytes.size};
        tslt_string key = {tslt_arena_copy(output->arena, range, sizeof range), sizeof range};
        TSLT_NEED(key.data && (known = tslt_map_at(&data->ranges, output->arena, key)), error);
    }
    if (*known == TSLT_ABSENT) {
        bool small = bytes.size < TSLT_ONNX_SMALL_TENSOR;
        TSLT_TRY(tslt_sink_align(data->sink, small ? SMALL_ALIGNMENT : PAGE_ALIGNMENT, error));
        *known = data->sink->position;
        TSLT_TRY(tslt_sink_write_blob(data->sink, bytes, error));
    }
    *offset = *known;
    return TSLT_OK;
}

static tslt_status add_key(tslt_onnx_tensor *message, const char *key, tslt_string value,
                           tslt_error *error) {
    return add_pair(message, TSLT_ONNX_TENSOR_EXTERNAL_DATA_FIELD,
                    (tslt_pair){tslt_string_of(key), value}, error);
}

static tslt_status add_count(tslt_onnx_tensor *message, const char *key, uint64_t count,
                             tslt_error *error) {
    char digits[TSLT_NUMBER_SIZE];
    return add_key(message, key, (tslt_string){digits, tslt_format_u64(digits, count) - digits},
                   error);
}

static tslt_status move_out(data_file *data, tslt_output *output, const tslt_onnx_payload *payload,
                            tslt_error *error) {
    tslt_onnx_tensor *message = payload->message;
    uint64_t offset;
    TSLT_TRY(append_data(data, output, payload->content->bytes, &offset, error));
    clear_values(message);
    TSLT_NEED(TSLT_PUSH(output->arena, data->users, message), error);
    TSLT_TRY(add_key(message, "location", tslt_string_of(data->name), error));
    TSLT_TRY(add_count(message, "offset", offset, error));
    TSLT_TRY(add_count(message, "length", payload->content->bytes.size, error));
    return tslt_onnx_tensor_set_data_location(message, TSLT_ONNX_TENSOR_EXTERNAL, error);
}

/* For when the data file cannot have its usual name, or not at once. */
static tslt_status write_with_other_name(void *user, const char *const *names, tslt_sink *sink,
                                         tslt_error *error) {
    const data_file *data = user;
    for (size_t i = 0; i < data->users.count; i++) {
        tslt_pb_message *location;
        TSLT_TRY(tslt_pb_mutable(TSLT_PB_MUTABLE(data->users.items[i]),
                                 TSLT_ONNX_TENSOR_EXTERNAL_DATA_FIELD, 0, &location, error));
        TSLT_TRY(tslt_onnx_string_string_entry_set_value((void *)location, tslt_string_of(names[0]),
                                                         error));
    }
    return tslt_pb_write(data->root, sink, error);
}

/* ---- Choosing between them ---- */

static bool suits_data_file(const tslt_onnx_payload *payload) {
    return payload->movable && payload->content->dtype != TSLT_STRING &&
           payload->content->bytes.size >= TSLT_ONNX_SMALL_TENSOR;
}

static bool goes_out(const tslt_onnx_store *store, const tslt_onnx_payload *payload) {
    if (store->options->external)
        return suits_data_file(payload);
    /* ONNX Runtime aborts on an empty external tensor. */
    return payload->external && payload->content->count && !store->options->inlined &&
           !store->output->is_stream;
}

static tslt_status place(tslt_onnx_store *store, data_file *data, tslt_onnx_payload *payload,
                         tslt_error *error) {
    const tslt_tensor *content = payload->content;
    payload->external = goes_out(store, payload);
    if (payload->external)
        return move_out(data, store->output, payload, error);
    return payload->is_inline ? TSLT_OK
                              : set_values(store->output->arena, payload->message, content->dtype,
                                           content->bytes, error);
}

static tslt_status shrink(tslt_onnx_store *store, data_file *data, uint64_t size,
                          tslt_error *error) {
    if (store->options->inlined || store->output->is_stream)
        return tslt_fail_refused(error,
                                 "as one file this would take %s, and ONNX readers stop at 2 GiB; "
                                 "write it to a named file, without --inline",
                                 tslt_size_text(size).text);
    for (size_t i = 0; i < store->payloads.count; i++)
        if (!store->payloads.items[i].external && suits_data_file(&store->payloads.items[i]))
            TSLT_TRY(move_out(data, store->output, &store->payloads.items[i], error));
    if (data->sink && !store->options->external)
        tslt_note("ONNX readers stop at 2 GiB, so the large tensors go to %s",
                  tslt_quote(tslt_string_of(data->name)).text);
    return TSLT_OK;
}

tslt_status tslt_onnx_store_finish(tslt_onnx_store *store, const tslt_pb_message *root,
                                   tslt_error *error) {
    data_file *data = TSLT_NEW(store->output->arena, data_file);
    TSLT_NEED(data, error);
    data->root = root;
    store->output->write_main = write_with_other_name;
    store->output->write_main_user = data;
    store->output->avoids_links = true;
    for (size_t i = 0; i < store->payloads.count; i++) {
        tslt_onnx_payload *payload = &store->payloads.items[i];
        TSLT_TRY(tslt_in_tensor(place(store, data, payload, error), payload->content, error));
    }
    uint64_t size = tslt_pb_byte_size(root);
    if (size > TSLT_PB_MAX_SIZE)
        TSLT_TRY(shrink(store, data, size, error));
    TSLT_TRY(tslt_pb_write(root, store->output->sink, error));
    return tslt_output_flush(store->output, error);
}
