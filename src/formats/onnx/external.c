/* The values of a TensorProto that lie in another file. */
#include "base/digest.h"
#include "base/number.h"
#include "file/wrong_content.h"
#include "formats/onnx/reader.h"

/* The SHA-1 of a whole data file, which all its tensors share. Threads may race to find it. */
typedef struct tslt_onnx_digest {
    const tslt_source *source;
    uint64_t identity[2];
    atomic_bool claimed, known;
    tslt_digest value;
} digest;

typedef struct checksum {
    tslt_check check;
    digest *actual;
    tslt_string expected, location;
} checksum;

static tslt_status find_digest(digest *shared, tslt_digest *out, tslt_error *error) {
    if (shared->known) {
        *out = shared->value;
        return TSLT_OK;
    }
    tslt_blob whole = tslt_blob_of_source(shared->source, 0, shared->source->size);
    TSLT_TRY(tslt_blob_sha1(&whole, out, error));
    if (!atomic_exchange(&shared->claimed, true)) {
        shared->value = *out;
        shared->known = true;
    }
    return TSLT_OK;
}

static tslt_status run_checksum(const tslt_check *self, tslt_error *error) {
    const checksum *sum = (const checksum *)self;
    tslt_digest found;
    TSLT_TRY(find_digest(sum->actual, &found, error));
    const char *actual = found.hex;
    if (tslt_string_is_in_any_case(sum->expected, actual))
        return TSLT_OK;
    return tslt_fail_invalid(
        error, "external_checksum",
        "the data file %s has changed: its SHA-1 is %s, and the checksum is %s",
        tslt_quote(sum->location).text, actual, tslt_quote(sum->expected).text);
}

/* One for each file, however its location is spelled. NULL if memory runs out. */
static digest *digest_of(tslt_onnx_reader *reader, const tslt_source *source) {
    tslt_arena *arena = reader->file->arena;
    digest *fresh = TSLT_NEW(arena, digest);
    if (!fresh)
        return NULL;
    *fresh = (digest){source, {source->device, source->inode}};
    tslt_string key = {(const char *)fresh->identity, sizeof fresh->identity};
    size_t *index = tslt_map_at(&reader->digests, arena, key);
    if (!index || (*index == TSLT_ABSENT && !TSLT_PUSH(arena, reader->digest_list, fresh)))
        return NULL;
    if (*index == TSLT_ABSENT)
        *index = reader->digest_list.count - 1;
    return reader->digest_list.items[*index];
}

static tslt_status add_checksum(tslt_onnx_reader *reader, tslt_tensor *tensor, tslt_string location,
                                tslt_error *error) {
    const tslt_onnx_stored *stored = tensor->state;
    tslt_string expected = tslt_onnx_external_key(stored->message, "checksum");
    if (!expected.size)
        return TSLT_OK;
    checksum *sum = TSLT_NEW(tensor->arena, checksum);
    digest *actual = digest_of(reader, stored->data_file);
    TSLT_NEED(sum && actual, error);
    *sum = (checksum){{run_checksum}, actual, expected, location};
    tensor->check = &sum->check;
    return TSLT_OK;
}

tslt_string tslt_onnx_external_key(const tslt_onnx_tensor *message, const char *key) {
    for (size_t i = tslt_onnx_tensor_count_external_data(message); i-- > 0;) {
        const tslt_onnx_string_string_entry *entry = tslt_onnx_tensor_external_data(message, i);
        if (tslt_string_is(tslt_onnx_string_string_entry_key(entry), key))
            return tslt_onnx_string_string_entry_value(entry);
    }
    return (tslt_string){0};
}

/* An absent key gives 0. */
static tslt_status parse_key(const tslt_onnx_tensor *message, const char *key, uint64_t *out,
                             tslt_error *error) {
    tslt_string text = tslt_onnx_external_key(message, key);
    *out = 0;
    if (!text.data ||
        tslt_parse_u64(text.data, text.data + text.size, out) == text.data + text.size)
        return TSLT_OK;
    return tslt_fail_invalid(error, "external_key", "the external %s is %s, not a count of bytes",
                             key, tslt_quote(text).text);
}

static tslt_status fail_range(tslt_string location, const tslt_source *data, uint64_t offset,
                              uint64_t length, tslt_error *error) {
    tslt_error foreign;
    bool is_foreign = tslt_refuse_foreign(data, NULL, &foreign) != TSLT_OK;
    return tslt_fail_invalid(error, "external_range",
                             "the data file %s is truncated: %" PRIu64
                             " bytes are needed at byte %" PRIu64 ", and it has only %" PRIu64
                             "%s%s",
                             tslt_quote(location).text, length, offset, data->size,
                             is_foreign ? "; " : "", is_foreign ? foreign.cause : "");
}

tslt_status tslt_onnx_read_external(tslt_onnx_reader *reader, tslt_tensor *tensor,
                                    tslt_error *error) {
    tslt_onnx_stored *stored = tensor->state;
    if (tensor->dtype == TSLT_STRING)
        return tslt_fail_invalid(error, "wrong_field", "strings cannot be external data");
    tslt_string location = tslt_onnx_external_key(stored->message, "location");
    if (!location.size)
        return tslt_fail_invalid(error, "external_key", "the external data has no location");
    uint64_t offset, length;
    TSLT_TRY(parse_key(stored->message, "offset", &offset, error));
    TSLT_TRY(parse_key(stored->message, "length", &length, error));
    TSLT_TRY(tslt_file_open_companion(reader->file, location, &stored->data_file, error));
    /* As in ONNX Runtime. */
    if (!length)
        length = tslt_dtype_size(tensor->dtype, tensor->count);
    if (!tslt_range_fits(offset, length, stored->data_file->size))
        return fail_range(location, stored->data_file, offset, length, error);
    TSLT_TRY(tslt_tensor_set_bytes(tensor, tslt_blob_of_source(stored->data_file, offset, length),
                                   error));
    return add_checksum(reader, tensor, location, error);
}
