/* The header of an array, read and written. */
#include "base/limits.h"
#include "base/number.h"
#include "base/text.h"
#include "formats/npy/npy.h"

#include <stdlib.h>

#define MAGIC_SIZE 6
#define LARGEST_HEADER (1 << 20)
#define LARGEST_HEADER_IN_NUMPY 10000

static const tslt_npy_flaw bad_shape = {
    TSLT_SEVERITY_ERROR, "bad_header",
    "the shape is not a tuple as Python writes one, such as (2,), so NumPy refuses the array"};
static const tslt_npy_flaw long_header = {
    TSLT_SEVERITY_WARNING, "too_large",
    "the header is past 10,000 bytes, which numpy.load refuses unless given max_header_size"};

typedef struct cursor {
    const char *at, *end; /* a NUL is at the end */
    bool allows_long;     /* 3L, as Python 2 wrote; version 3 came later */
} cursor;

static bool take(cursor *text, const char *word) {
    text->at += strspn(text->at, " \t\r\n");
    bool found = strncmp(text->at, word, strlen(word)) == 0;
    text->at += found ? strlen(word) : 0;
    return found;
}

/* Escapes stay as they are written. */
static bool take_string(cursor *text, tslt_string *out) {
    if (!take(text, "'") && !take(text, "\"") && !take(text, "u'"))
        return false;
    const char *close = text->at;
    while (*close && *close != text->at[-1])
        close += 1 + (*close == '\\' && close[1]);
    if (!*close)
        return false;
    *out = (tslt_string){text->at, (size_t)(close - text->at)};
    text->at = close + 1;
    return true;
}

static bool take_shape(cursor *text, tslt_npy_header *header) {
    if (!take(text, "("))
        return false;
    bool more = true;
    for (; !take(text, ")"); more = take(text, ","), header->rank++) {
        int64_t length;
        const char *end = more ? tslt_parse_i64(text->at, text->end, &length) : NULL;
        if (!end)
            return false;
        if ((length && *text->at == '0') || (*end == 'L' && !text->allows_long))
            header->flaw = &bad_shape;
        text->at = end + (*end == 'L');
        if (header->rank < TSLT_MAX_RANK)
            header->shape[header->rank] = length;
    }
    if (header->rank == 1 && !more)
        header->flaw = &bad_shape;
    return true;
}

/* A field's name may come with a title: ('title', 'name'). */
static bool take_field_name(cursor *text) {
    tslt_string name;
    if (!take(text, "("))
        return take_string(text, &name);
    return take_string(text, &name) && take(text, ",") && take_string(text, &name) &&
           take(text, ")");
}

/* The shape that may end a field multiplies its size. */
static bool take_field_end(cursor *text, uint64_t *size) {
    tslt_npy_header field = {0};
    bool valid = !take(text, ",") || (take_shape(text, &field) && field.rank <= TSLT_MAX_RANK);
    for (size_t axis = 0; valid && axis < field.rank; axis++)
        valid = tslt_multiply(*size, field.shape[axis], size);
    return valid && take(text, ")");
}

/* A type's name or, for records, a list of fields: [('x', '<f4'), ('y', '<i8', (2,))]. */
static bool take_type(cursor *text, unsigned depth, tslt_npy_type *type, tslt_string *name) {
    if (!take(text, "["))
        return take_string(text, name) && tslt_npy_parse_type(*name, type);
    *type = (tslt_npy_type){.unread = TSLT_NPY_RECORDS};
    for (bool more = true; !take(text, "]"); more = take(text, ",")) {
        tslt_npy_type field;
        if (!more || depth == TSLT_MAX_DEPTH || !take(text, "(") || !take_field_name(text) ||
            !take(text, ",") || !take_type(text, depth + 1, &field, &(tslt_string){0}) ||
            !take_field_end(text, &field.item_size) ||
            !tslt_add(type->item_size, field.item_size, &type->item_size))
            return false;
        if (field.is_pickled) {
            type->unread = field.unread;
            type->is_pickled = true;
        }
    }
    type->item_size = type->is_pickled ? 0 : type->item_size;
    return true;
}

static tslt_status parse_dict(cursor text, tslt_npy_header *header, tslt_error *error) {
    tslt_string type_name = {0}, key;
    bool has_type = false, has_shape = false, has_order = false, valid = take(&text, "{");
    for (bool more = true; valid && !take(&text, "}"); more = take(&text, ",")) {
        valid = more && take_string(&text, &key) && take(&text, ":");
        if (valid && tslt_string_is(key, "descr") && !has_type)
            valid = has_type = take_type(&text, 0, &header->type, &type_name);
        else if (valid && tslt_string_is(key, "shape") && !has_shape)
            valid = has_shape = take_shape(&text, header);
        else if (valid && tslt_string_is(key, "fortran_order") && !has_order)
            valid = has_order =
                (header->fortran_order = take(&text, "True")) || take(&text, "False");
        else
            valid = false;
    }
    take(&text, "");
    if (type_name.data && !has_type)
        return tslt_fail_invalid(error, "bad_dtype", "%s is not an element type of NumPy",
                                 tslt_quote(type_name).text);
    if (!valid || !has_type || !has_shape || !has_order || text.at != text.end)
        return tslt_fail_invalid(
            error, "bad_header",
            "the array's header is not a dict of descr, fortran_order and shape");
    return TSLT_OK;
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
    if (version < 1 || version > 3 || start[MAGIC_SIZE + 1])
        return tslt_fail_invalid(error, "bad_header", "the npy format has no version %u.%u",
                                 version, start[MAGIC_SIZE + 1]);
    size_t first = version == 1 ? 10 : 12;
    size_t size = version == 1 ? tslt_load_u16(start + 8) : tslt_load_u32(start + 8);
    out->size = first + size;
    if (out->size > array->size)
        return fail_cut(error);
    if (size > LARGEST_HEADER)
        return tslt_fail_limit(error, "the array's header is past the limit of 1 MiB");
    if (size > LARGEST_HEADER_IN_NUMPY)
        out->flaw = &long_header;
    /* Read on from where we are, as the blob may be sequential. */
    char *text = calloc(tslt_max(out->size, known) + 1, 1);
    TSLT_NEED(text, error);
    memcpy(text, start, known);
    tslt_status status =
        tslt_blob_read(array, known, out->size - tslt_min(known, out->size), text + known, error);
    text[out->size] = '\0';
    if (status == TSLT_OK)
        status = parse_dict((cursor){text + first, text + out->size, version < 3}, out, error);
    free(text);
    return status;
}

void tslt_npy_append_header(tslt_buffer *out, const tslt_npy_header *header) {
    size_t start = out->size;
    tslt_buffer_append(out, TSLT_NPY_MAGIC "\1\0\0\0", MAGIC_SIZE + 4);
    tslt_buffer_text(out, "{'descr': '");
    tslt_npy_append_type(out, &header->type);
    tslt_buffer_text(out, "', 'fortran_order': ");
    tslt_buffer_text(out, header->fortran_order ? "True, 'shape': (" : "False, 'shape': (");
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
