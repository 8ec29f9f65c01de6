#include "formats/parquet/values.h"

#include "base/cpu.h"
#include "base/limits.h"

#define BLOCK 1024
#define WIDEST_NUMBER 16
#define MOST_BUILT_BYTES (16 * TSLT_MIB)

static tslt_status fail_values(const tslt_page_values *values, tslt_error *error) {
    return tslt_fail_page(error, values->header, "its values end too early, or are malformed");
}

tslt_status tslt_parquet_fail_encoding(int64_t encoding, const char *what, tslt_error *error) {
    static const char *const names[] = {"PLAIN",
                                        "GROUP_VAR_INT",
                                        "PLAIN_DICTIONARY",
                                        "RLE",
                                        "BIT_PACKED",
                                        "DELTA_BINARY_PACKED",
                                        "DELTA_LENGTH_BYTE_ARRAY",
                                        "DELTA_BYTE_ARRAY",
                                        "RLE_DICTIONARY",
                                        "BYTE_STREAM_SPLIT",
                                        "ALP"};
    if ((uint64_t)encoding >= TSLT_COUNT(names))
        return tslt_fail_invalid(error, "unsupported", "%s have the unknown encoding %" PRId64,
                                 what, encoding);
    return tslt_fail_unsupported(error, "%s have the encoding %s, which tenslate does not read",
                                 what, names[encoding]);
}

static bool take_bytes(tslt_string *bytes, uint64_t size, tslt_string *out) {
    if (size > bytes->size)
        return false;
    *out = (tslt_string){bytes->data, size};
    *bytes = (tslt_string){bytes->data + size, bytes->size - size};
    return true;
}

bool tslt_parquet_take_sized(tslt_string *bytes, tslt_string *out) {
    return take_bytes(bytes, sizeof(uint32_t), out) &&
           take_bytes(bytes, tslt_load_u32(out->data), out);
}

tslt_status tslt_parquet_dictionary_read(tslt_parquet_dictionary *dictionary,
                                         const tslt_parquet_field *field,
                                         const tslt_page_header *header, tslt_string bytes,
                                         tslt_error *error) {
    if (header->encoding != TSLT_ENCODING_PLAIN &&
        header->encoding != TSLT_ENCODING_PLAIN_DICTIONARY)
        return tslt_parquet_fail_encoding(header->encoding, "a dictionary's entries", error);
    dictionary->count = (size_t)header->count;
    dictionary->values = (const uint8_t *)bytes.data;
    dictionary->starts.size = 0;
    bool fits = dictionary->count * field->width <= bytes.size;
    for (size_t i = 0; fits && !field->width && i < dictionary->count; i++) {
        uint32_t start = (uint32_t)((const uint8_t *)bytes.data - dictionary->values);
        tslt_buffer_append(&dictionary->starts, &start, sizeof start);
        fits = tslt_parquet_take_sized(&bytes, &(tslt_string){0});
    }
    TSLT_NEED(!dictionary->starts.failed, error);
    return fits ? TSLT_OK : tslt_fail_page(error, header, "its entries end too early");
}

static bool suits(int64_t encoding, tslt_parquet_type type) {
    bool is_array = type == TSLT_PARQUET_BYTE_ARRAY || type == TSLT_PARQUET_FIXED_BYTE_ARRAY;
    switch (encoding) {
    case TSLT_ENCODING_PLAIN:
        return true;
    case TSLT_ENCODING_PLAIN_DICTIONARY:
    case TSLT_ENCODING_RLE_DICTIONARY:
        return type != TSLT_PARQUET_BOOLEAN;
    case TSLT_ENCODING_RLE:
        return type == TSLT_PARQUET_BOOLEAN;
    case TSLT_ENCODING_DELTA_BINARY_PACKED:
        return type == TSLT_PARQUET_INT32 || type == TSLT_PARQUET_INT64;
    case TSLT_ENCODING_DELTA_LENGTH_BYTE_ARRAY:
    case TSLT_ENCODING_DELTA_BYTE_ARRAY:
        return is_array;
    case TSLT_ENCODING_BYTE_STREAM_SPLIT:
        return type != TSLT_PARQUET_BOOLEAN && type != TSLT_PARQUET_BYTE_ARRAY;
    default:
        return false;
    }
}

static bool start_lengths(tslt_delta *delta, tslt_string *bytes) {
    return tslt_delta_start(delta, *bytes) && tslt_delta_rest(*delta, bytes);
}

static bool start(tslt_page_values *values) {
    tslt_string *bytes = &values->bytes, part;
    switch (values->header->encoding) {
    case TSLT_ENCODING_PLAIN_DICTIONARY:
    case TSLT_ENCODING_RLE_DICTIONARY:
        if (!take_bytes(bytes, 1, &part) || (uint8_t)*part.data > 32)
            return false;
        values->runs = tslt_rle_start(*bytes, (uint8_t)*part.data);
        return true;
    case TSLT_ENCODING_RLE:
        if (!tslt_parquet_take_sized(bytes, &part))
            return false;
        values->runs = tslt_rle_start(part, 1);
        return true;
    case TSLT_ENCODING_DELTA_BINARY_PACKED:
        return tslt_delta_start(&values->lengths, *bytes);
    case TSLT_ENCODING_DELTA_LENGTH_BYTE_ARRAY:
        return start_lengths(&values->lengths, bytes);
    case TSLT_ENCODING_DELTA_BYTE_ARRAY:
        return start_lengths(&values->prefixes, bytes) && start_lengths(&values->lengths, bytes);
    case TSLT_ENCODING_BYTE_STREAM_SPLIT:
        return bytes->size % values->field->width == 0;
    default:
        return true;
    }
}

tslt_status tslt_page_values_start(tslt_page_values *values, const tslt_page_header *header,
                                   tslt_string bytes, const tslt_parquet_dictionary *dictionary,
                                   tslt_error *error) {
    if (!suits(header->encoding, values->field->type))
        return tslt_parquet_fail_encoding(header->encoding, "the values", error);
    values->header = header;
    values->dictionary = dictionary;
    values->bytes = bytes;
    values->taken = 0;
    values->built.size = values->last_size = 0;
    return start(values) ? TSLT_OK : fail_values(values, error);
}

/* ---- Values of one size */

static tslt_status take_indices(tslt_page_values *values, size_t count, uint32_t *out,
                                tslt_error *error) {
    if (!tslt_rle_read(&values->runs, count, out))
        return fail_values(values, error);
    uint32_t greatest = 0;
    for (size_t i = 0; i < count; i++)
        greatest = out[i] > greatest ? out[i] : greatest;
    if (greatest >= values->dictionary->count)
        return tslt_fail_at(error, "dictionary_range", values->header->offset,
                            "an index is %" PRIu32 ", and the dictionary has %zu entries", greatest,
                            values->dictionary->count);
    return TSLT_OK;
}

/* Runs `call`, which uses `known`, with the common widths as constants. */
#define WITH_WIDTH(width, call)                                                                    \
    do {                                                                                           \
        if ((width) == 4) {                                                                        \
            const size_t known = 4;                                                                \
            call;                                                                                  \
        } else if ((width) == 8) {                                                                 \
            const size_t known = 8;                                                                \
            call;                                                                                  \
        } else if ((width) == 2) {                                                                 \
            const size_t known = 2;                                                                \
            call;                                                                                  \
        } else if ((width) == 1) {                                                                 \
            const size_t known = 1;                                                                \
            call;                                                                                  \
        } else {                                                                                   \
            const size_t known = (width);                                                          \
            call;                                                                                  \
        }                                                                                          \
    } while (0)

TSLT_INLINE void look_up(const uint8_t *restrict entries, size_t stride,
                         const uint32_t *restrict indices, size_t count, size_t width,
                         uint8_t *restrict out) {
    for (size_t i = 0; i < count; i++)
        memcpy(out + i * width, entries + indices[i] * stride, width);
}

TSLT_INLINE void narrow(const uint8_t *restrict integers, size_t stride, size_t count, size_t width,
                        uint8_t *restrict out) {
    for (size_t i = 0; i < count; i++)
        memcpy(out + i * width, integers + i * stride, width);
}

TSLT_INLINE void interleave(const uint8_t *restrict streams, size_t stream_size, size_t count,
                            size_t width, uint8_t *restrict out) {
    for (size_t i = 0; i < count; i++)
        for (size_t byte = 0; byte < width; byte++)
            out[i * width + byte] = streams[byte * stream_size + i];
}

TSLT_INLINE void join_streams_body(const uint8_t *streams, size_t stream_size, size_t count,
                                   size_t width, uint8_t *out) {
    WITH_WIDTH(width, interleave(streams, stream_size, count, known, out));
}

TSLT_VOID_KERNEL(join_streams,
                 (const uint8_t *streams, size_t stream_size, size_t count, size_t width,
                  uint8_t *out),
                 (streams, stream_size, count, width, out))

static tslt_status take_from_runs(tslt_page_values *values, size_t count, size_t width,
                                  uint8_t *out, tslt_error *error) {
    uint32_t block[BLOCK];
    for (size_t part; count; count -= part, out += part * width) {
        part = tslt_min(count, BLOCK);
        if (values->header->encoding != TSLT_ENCODING_RLE) {
            TSLT_TRY(take_indices(values, part, block, error));
            WITH_WIDTH(width, look_up(values->dictionary->values, values->field->width, block, part,
                                      known, out));
            continue;
        }
        if (!tslt_rle_read(&values->runs, part, block))
            return fail_values(values, error);
        for (size_t i = 0; i < part; i++)
            out[i] = block[i] != 0;
    }
    return TSLT_OK;
}

/* `out` may be NULL, here and in the next. */
static bool take_plain(tslt_page_values *values, size_t count, size_t width, uint8_t *out) {
    const uint8_t *stored = (const uint8_t *)values->bytes.data;
    if (values->field->type == TSLT_PARQUET_BOOLEAN) {
        if (values->taken + count > values->bytes.size * 8)
            return false;
        for (size_t i = 0, bit = values->taken; out && i < count; i++, bit++)
            out[i] = stored[bit / 8] >> bit % 8 & 1;
        values->taken += count;
        return true;
    }
    if (!take_bytes(&values->bytes, count * values->field->width, &(tslt_string){0}))
        return false;
    if (out && width == values->field->width)
        memcpy(out, stored, count * width);
    else if (out)
        WITH_WIDTH(width, narrow(stored, sizeof(int32_t), count, known, out));
    return true;
}

static bool take_split(tslt_page_values *values, size_t count, size_t width, uint8_t *out) {
    TSLT_INVARIANT(values->field->width);
    size_t stream_size = values->bytes.size / values->field->width;
    if (count > stream_size - values->taken)
        return false;
    if (out)
        join_streams((const uint8_t *)values->bytes.data + values->taken, stream_size, count, width,
                     out);
    values->taken += count;
    return true;
}

static bool take_deltas(tslt_page_values *values, size_t count, size_t width, uint8_t *out) {
    uint64_t block[BLOCK];
    for (size_t part; count; count -= part, out += part * width) {
        part = tslt_min(count, BLOCK);
        if (!tslt_delta_read(&values->lengths, part, block))
            return false;
        WITH_WIDTH(width, narrow((const uint8_t *)block, sizeof *block, part, known, out));
    }
    return true;
}

static tslt_status take_arrays(tslt_page_values *values, size_t count, size_t width, uint8_t *out,
                               tslt_error *error) {
    for (size_t i = 0; i < count; i++) {
        tslt_string value;
        TSLT_TRY(tslt_page_values_strings(values, &(size_t){1}, &value, error));
        memcpy(out + i * width, value.data, width);
    }
    return TSLT_OK;
}

tslt_status tslt_page_values_take(tslt_page_values *values, size_t count, size_t width,
                                  uint8_t *out, tslt_error *error) {
    switch (values->header->encoding) {
    case TSLT_ENCODING_PLAIN:
        return take_plain(values, count, width, out) ? TSLT_OK : fail_values(values, error);
    case TSLT_ENCODING_BYTE_STREAM_SPLIT:
        return take_split(values, count, width, out) ? TSLT_OK : fail_values(values, error);
    case TSLT_ENCODING_DELTA_BINARY_PACKED:
        return take_deltas(values, count, width, out) ? TSLT_OK : fail_values(values, error);
    case TSLT_ENCODING_DELTA_LENGTH_BYTE_ARRAY:
    case TSLT_ENCODING_DELTA_BYTE_ARRAY:
        return take_arrays(values, count, width, out, error);
    default:
        return take_from_runs(values, count, width, out, error);
    }
}

/* ---- Byte arrays */

static tslt_status take_entries(tslt_page_values *values, size_t count, tslt_string *out,
                                tslt_error *error) {
    const char *entries = (const char *)values->dictionary->values;
    const char *starts = values->dictionary->starts.data;
    size_t width = values->field->width;
    uint32_t indices[TSLT_STRING_BATCH];
    TSLT_TRY(take_indices(values, count, indices, error));
    for (size_t i = 0; i < count; i++) {
        const char *entry =
            entries +
            (width ? indices[i] * width : tslt_load_u32(starts + indices[i] * sizeof *indices));
        out[i] = width ? (tslt_string){entry, width}
                       : (tslt_string){entry + sizeof(uint32_t), tslt_load_u32(entry)};
    }
    return TSLT_OK;
}

static bool take_plain_strings(tslt_page_values *values, size_t count, tslt_string *out) {
    tslt_string bytes = values->bytes;
    size_t width = values->field->width;
    for (size_t i = 0; i < count; i++)
        if (!(width ? take_bytes(&bytes, width, &out[i])
                    : tslt_parquet_take_sized(&bytes, &out[i])))
            return false;
    values->bytes = bytes;
    return true;
}

static bool take_by_lengths(tslt_page_values *values, size_t count, tslt_string *out) {
    uint64_t sizes[TSLT_STRING_BATCH];
    tslt_string bytes = values->bytes;
    if (!tslt_delta_read(&values->lengths, count, sizes))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!take_bytes(&bytes, (uint32_t)sizes[i], &out[i]))
            return false;
    values->bytes = bytes;
    return true;
}

/* Puts before each of `texts` what it shares with the string before it. */
static tslt_status add_prefixes(tslt_page_values *values, size_t count, tslt_string *texts,
                                tslt_error *error) {
    uint64_t shared[TSLT_STRING_BATCH];
    if (!tslt_delta_read(&values->prefixes, count, shared))
        return fail_values(values, error);
    size_t total = 0, size = values->last_size;
    for (size_t i = 0; i < count; i++, total += size) {
        if ((uint32_t)shared[i] > size)
            return fail_values(values, error);
        size = (uint32_t)shared[i] + texts[i].size;
    }
    tslt_buffer *built = &values->built;
    size_t last_start = built->size - values->last_size;
    built->size = 0;
    /* Growing keeps the old bytes, the last string among them. */
    char *next = tslt_buffer_reserve(built, total);
    TSLT_NEED(next, error);
    const char *last = next + last_start;
    for (size_t i = 0; i < count; i++) {
        size_t prefix = (uint32_t)shared[i];
        memmove(next, last, prefix);
        memcpy(next + prefix, texts[i].data, texts[i].size);
        texts[i] = (tslt_string){next, prefix + texts[i].size};
        last = next;
        next += texts[i].size;
    }
    built->size = total;
    values->last_size = size;
    return TSLT_OK;
}

static tslt_status take_delta_strings(tslt_page_values *values, size_t *count, tslt_string *out,
                                      tslt_error *error) {
    bool has_prefixes = values->header->encoding == TSLT_ENCODING_DELTA_BYTE_ARRAY;
    /* With its prefix, each string may be as long as the whole page. */
    if (has_prefixes)
        *count =
            tslt_min(*count, 1 + MOST_BUILT_BYTES / (1 + values->last_size + values->bytes.size));
    if (!take_by_lengths(values, *count, out))
        return fail_values(values, error);
    if (has_prefixes)
        TSLT_TRY(add_prefixes(values, *count, out, error));
    for (size_t i = 0; values->field->width && i < *count; i++)
        if (out[i].size != values->field->width)
            return fail_values(values, error);
    return TSLT_OK;
}

static tslt_status take_split_string(tslt_page_values *values, tslt_string *out,
                                     tslt_error *error) {
    size_t width = values->field->width;
    if (width > values->bytes.size)
        return fail_values(values, error);
    char *room = tslt_buffer_reserve(&values->built, width);
    TSLT_NEED(room, error);
    *out = (tslt_string){room, width};
    return take_split(values, 1, width, (uint8_t *)room) ? TSLT_OK : fail_values(values, error);
}

tslt_status tslt_page_values_strings(tslt_page_values *values, size_t *count, tslt_string *out,
                                     tslt_error *error) {
    switch (values->header->encoding) {
    case TSLT_ENCODING_PLAIN:
        return take_plain_strings(values, *count, out) ? TSLT_OK : fail_values(values, error);
    case TSLT_ENCODING_BYTE_STREAM_SPLIT:
        *count = 1;
        return take_split_string(values, out, error);
    case TSLT_ENCODING_DELTA_LENGTH_BYTE_ARRAY:
    case TSLT_ENCODING_DELTA_BYTE_ARRAY:
        return take_delta_strings(values, count, out, error);
    default:
        return take_entries(values, *count, out, error);
    }
}

tslt_status tslt_page_values_skip(tslt_page_values *values, uint64_t count, tslt_error *error) {
    size_t width = values->field->width;
    int64_t encoding = values->header->encoding;
    if (width && (encoding == TSLT_ENCODING_PLAIN || encoding == TSLT_ENCODING_BYTE_STREAM_SPLIT))
        return tslt_page_values_take(values, count, width, NULL, error);
    uint8_t unwanted[BLOCK * WIDEST_NUMBER];
    tslt_string texts[TSLT_STRING_BATCH];
    bool as_strings = !width || width > WIDEST_NUMBER;
    for (size_t part; count; count -= part) {
        part = tslt_min(count, as_strings ? TSLT_STRING_BATCH : BLOCK);
        TSLT_TRY(as_strings ? tslt_page_values_strings(values, &part, texts, error)
                            : tslt_page_values_take(values, part, width, unwanted, error));
    }
    return TSLT_OK;
}
