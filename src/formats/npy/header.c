/* The header of an array, read and written. */
#include "base/number.h"
#include "base/text.h"
#include "formats/npy/npy.h"

#include <stdlib.h>

#define MAGIC_SIZE 6
#define LARGEST_HEADER (1 << 20)

static const char kind_letters[] = {
    [TSLT_KIND_BOOL] = 'b',  [TSLT_KIND_SIGNED] = 'i',  [TSLT_KIND_UNSIGNED] = 'u',
    [TSLT_KIND_FLOAT] = 'f', [TSLT_KIND_COMPLEX] = 'c', [TSLT_KIND_STRING] = 'S'};

typedef struct cursor {
    const char *at, *end; /* a NUL is at the end */
} cursor;

static bool take(cursor *text, const char *word) {
    text->at += strspn(text->at, " \t\r\n");
    bool found = strncmp(text->at, word, strlen(word)) == 0;
    text->at += found ? strlen(word) : 0;
    return found;
}

static bool take_string(cursor *text, tslt_string *out) {
    if (!take(text, "'") && !take(text, "\""))
        return false;
    const char *close = strchr(text->at, text->at[-1]);
    if (!close)
        return false;
    *out = (tslt_string){text->at, (size_t)(close - text->at)};
    text->at = close + 1;
    return true;
}

static bool take_shape(cursor *text, tslt_npy_header *header) {
    if (!take(text, "("))
        return false;
    for (bool more = true; !take(text, ")"); more = take(text, ","), header->rank++) {
        int64_t length;
        const char *end = more ? tslt_parse_i64(text->at, text->end, &length) : NULL;
        if (!end)
            return false;
        text->at = end + (*end == 'L'); /* Python 2 wrote 3L */
        if (header->rank < TSLT_MAX_RANK)
            header->shape[header->rank] = length;
    }
    return true;
}

static tslt_status parse_type(tslt_string descr, tslt_npy_header *header, tslt_error *error) {
    const char *at = descr.data, *end = at + descr.size;
    header->big_endian = *at == '>';
    at += strchr("<>|=", *at) != NULL;
    char letter = at < end ? *at++ : '\0';
    if (letter == 'O')
        return tslt_fail(error, TSLT_ERROR_UNSUPPORTED, "pickle",
                         "the array holds pickled Python objects, which can run code when loaded");
    if (letter == 'V')
        return tslt_fail_unsupported(
            error,
            "the element type %s is raw bytes: NumPy saves bfloat16 and float8 that way, "
            "and does not record which it was",
            tslt_quote(descr).text);
    bool sized =
        tslt_parse_u64(at, end, &header->item_size) == end && header->item_size <= INT32_MAX;
    header->unicode = letter == 'U';
    header->item_size *= header->unicode ? 4 : 1;
    for (tslt_dtype dtype = TSLT_BOOL; sized && dtype < TSLT_DTYPE_COUNT; dtype++)
        if (TSLT_NPY_DTYPES & TSLT_BIT(dtype) &&
            kind_letters[tslt_dtype_kind(dtype)] == (header->unicode ? 'S' : letter) &&
            (dtype == TSLT_STRING || tslt_dtype_width(dtype) == header->item_size))
            header->dtype = dtype;
    return header->dtype
               ? TSLT_OK
               : tslt_fail_unsupported(error, "the element type %s is not one of tenslate's",
                                       tslt_quote(descr).text);
}

static tslt_status parse_dict(cursor text, tslt_npy_header *header, tslt_error *error) {
    tslt_string descr = {0}, key;
    bool has_shape = false, has_order = false, valid = take(&text, "{");
    for (bool more = true; valid && !take(&text, "}"); more = take(&text, ",")) {
        valid = more && take_string(&text, &key) && take(&text, ":");
        if (valid && tslt_string_is(key, "descr") && take(&text, "["))
            return tslt_fail_unsupported(error,
                                         "the array is structured: its elements are records");
        if (valid && tslt_string_is(key, "descr") && !descr.data)
            valid = take_string(&text, &descr);
        else if (valid && tslt_string_is(key, "shape") && !has_shape)
            valid = has_shape = take_shape(&text, header);
        else if (valid && tslt_string_is(key, "fortran_order") && !has_order)
            valid = has_order =
                (header->fortran_order = take(&text, "True")) || take(&text, "False");
        else
            valid = false;
    }
    take(&text, "");
    if (!valid || !descr.data || !has_shape || !has_order || text.at != text.end)
        return tslt_fail_invalid(
            error, "bad_header",
            "the array's header is not a dict of descr, fortran_order and shape");
    return parse_type(descr, header, error);
}

static tslt_status fail_cut(tslt_error *error) {
    return tslt_fail_invalid(error, "truncated", "the array is truncated inside its header");
}

tslt_status tslt_npy_read_header(const tslt_blob *array, tslt_npy_header *out, tslt_error *error) {
    *out = (tslt_npy_header){0};
    uint8_t start[12];
    size_t known = tslt_min(array->size, sizeof start);
    TSLT_TRY(tslt_blob_read(array, 0, known, start, error));
    if (memcmp(start, TSLT_NPY_MAGIC, tslt_min(known, MAGIC_SIZE)) != 0)
        return tslt_fail_invalid(error, "bad_header",
                                 "this is not a NumPy array: its magic is missing");
    if (known < sizeof start)
        return fail_cut(error);
    unsigned version = start[MAGIC_SIZE];
    if (version < 1 || version > 3)
        return tslt_fail_unsupported(error, "version %u of the npy format is not known", version);
    size_t first = version == 1 ? 10 : 12;
    size_t size = version == 1 ? tslt_load_u16(start + 8) : tslt_load_u32(start + 8);
    out->size = first + size;
    if (out->size > array->size)
        return fail_cut(error);
    if (size > LARGEST_HEADER)
        return tslt_fail_limit(error, "the array's header is past the limit of 1 MiB");
    /* Read on from where we are, as the blob may be sequential. */
    char *text = calloc(tslt_max(out->size, known) + 1, 1);
    TSLT_NEED(text, error);
    memcpy(text, start, known);
    tslt_status status =
        tslt_blob_read(array, known, out->size - tslt_min(known, out->size), text + known, error);
    text[out->size] = '\0';
    if (status == TSLT_OK)
        status = parse_dict((cursor){text + first, text + out->size}, out, error);
    free(text);
    return status;
}

void tslt_npy_append_header(tslt_buffer *out, const tslt_npy_header *header) {
    size_t start = out->size;
    bool ordered = header->unicode || (header->dtype != TSLT_STRING && header->item_size > 1);
    tslt_buffer_append(out, TSLT_NPY_MAGIC "\1\0\0\0", MAGIC_SIZE + 4);
    tslt_buffer_text(out, ordered ? "{'descr': '<" : "{'descr': '|");
    tslt_buffer_fill(out, header->unicode ? 'U' : kind_letters[tslt_dtype_kind(header->dtype)], 1);
    tslt_buffer_integer(out, (int64_t)header->item_size / (header->unicode ? 4 : 1));
    tslt_buffer_text(out, "', 'fortran_order': False, 'shape': (");
    for (size_t axis = 0; axis < header->rank; axis++) {
        tslt_buffer_text(out, axis ? ", " : "");
        tslt_buffer_integer(out, header->shape[axis]);
    }
    tslt_buffer_text(out, header->rank == 1 ? ",), }" : "), }");
    size_t size = tslt_round_up(out->size - start + 1, 64);
    tslt_buffer_fill(out, ' ', start + size - 1 - out->size);
    tslt_buffer_text(out, "\n");
    if (!out->failed)
        tslt_store_u16(out->data + start + 8, (uint16_t)(size - 10));
}
