/* NumPy's strings: items of one width, in bytes or UTF-32, padded with NULs. */
#include "base/chunks.h"
#include "base/limits.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "base/text.h"
#include "formats/npy/npy.h"
#include "tensor/string_values.h"

#include <stdlib.h>

/* Items of no width take no room in a file, and eight bytes each in memory. */
#define MOST_EMPTY_ITEMS (16 * TSLT_MIB)

typedef struct items {
    tslt_npy_header header;
    tslt_blob blob;
} items;

static tslt_status append_item(const tslt_npy_type *type, const uint8_t *item,
                               tslt_buffer *canonical, tslt_error *error) {
    size_t size = type->item_size;
    if (!type->unicode) {
        while (size && !item[size - 1])
            size--;
        tslt_strings_append(canonical, (tslt_string){(const char *)item, size});
        return TSLT_OK;
    }
    while (size && !tslt_load_u32(item + size - 4))
        size -= 4;
    char *start = tslt_buffer_reserve(canonical, 8 + size);
    TSLT_NEED(start, error);
    char *out = start + 8;
    for (size_t at = 0; at < size; at += 4) {
        uint32_t code_point = tslt_load_u32(item + at);
        code_point = type->big_endian ? __builtin_bswap32(code_point) : code_point;
        *out = (char)code_point;
        size_t length = code_point < 0x80 ? 1 : tslt_utf8_encode(code_point, out);
        if (!length && code_point <= 0x10FFFF)
            return tslt_fail_unsupported(
                error,
                "a string holds the lone surrogate U+%X, which UTF-8 cannot, so it is not read",
                code_point);
        if (!length)
            return tslt_fail_invalid(error, "value_range",
                                     "a string holds 0x%X, which is no Unicode character",
                                     code_point);
        out += length;
    }
    tslt_store_u64(start, (uint64_t)(out - start - 8));
    canonical->size += (size_t)(out - start);
    return TSLT_OK;
}

static tslt_status append_items(const items *stored, uint64_t count, tslt_window *window,
                                tslt_buffer *canonical, tslt_error *error) {
    size_t width = stored->header.type.item_size, step = tslt_divide_up(TSLT_CHUNK, width + 1);
    for (uint64_t first = 0; first < count; first += step) {
        size_t taken = tslt_min(count - first, step);
        TSLT_TRY(tslt_progress(first, count, error));
        TSLT_TRY(tslt_window_move(window, &stored->blob, first * width, taken * width, error));
        for (size_t i = 0; i < taken; i++)
            TSLT_TRY(append_item(&stored->header.type, window->data + i * width, canonical, error));
    }
    return TSLT_OK;
}

/* Column-major items are the row-major items of the transpose. */
static tslt_status reorder(tslt_tensor *tensor, tslt_error *error) {
    int64_t reversed[TSLT_MAX_RANK];
    for (size_t axis = 0; axis < tensor->rank; axis++)
        reversed[axis] = tensor->shape[tensor->rank - 1 - axis];
    tslt_tensor *stored = NULL, *ordered = NULL;
    tslt_array array = {TSLT_STRING, tensor->rank, reversed, tensor->bytes.data,
                        .size = tensor->bytes.size};
    TSLT_TRY(tslt_tensor_wrap(&array, NULL, NULL, &stored, error));
    TSLT_TRY(tslt_tensor_keep(tensor->arena, stored, error));
    TSLT_TRY(tslt_tensor_transpose(stored, NULL, &ordered, error));
    tensor->bytes = ordered->bytes;
    return tslt_tensor_keep(tensor->arena, ordered, error);
}

static tslt_status load_strings(tslt_tensor *tensor, tslt_error *error) {
    const items *stored = tensor->state;
    tslt_window window = {0};
    /* Untouched room costs nothing, and regrowing costs more than the work. */
    size_t room = stored->blob.data ? stored->blob.size + 8 * tensor->count + 1 : 0;
    tslt_buffer canonical = {tslt_allocate(room), 0, room};
    TSLT_NEED(canonical.data, error);
    tslt_status status = append_items(stored, tensor->count, &window, &canonical, error);
    tslt_window_close(&window);
    if (status != TSLT_OK) {
        tslt_buffer_free(&canonical);
        return status;
    }
    TSLT_TRY(tslt_tensor_set_strings(tensor, &canonical, error));
    return stored->header.fortran_order ? reorder(tensor, error) : TSLT_OK;
}

tslt_status tslt_npy_describe_strings(tslt_tensor *tensor, const tslt_npy_header *header,
                                      tslt_blob blob, tslt_error *error) {
    if (!header->type.item_size && tensor->count > MOST_EMPTY_ITEMS)
        return tslt_fail_limit(error, "%" PRIu64 " strings of no width are past the limit of 2^24",
                               tensor->count);
    tensor->state = tslt_arena_copy(tensor->arena, &(items){*header, blob}, sizeof(items));
    TSLT_NEED(tensor->state, error);
    tensor->load = load_strings;
    return TSLT_OK;
}

typedef struct padded {
    tslt_producer producer;
    const tslt_string *strings;
    tslt_npy_type type;
} padded;

/* Writes as much of the item from byte `skip` on as fits in `size` bytes, which are zero. */
static void put_item(const padded *body, tslt_string text, size_t skip, size_t size, uint8_t *out) {
    if (!body->type.unicode) {
        if (skip < text.size)
            memcpy(out, text.data + skip, tslt_min(text.size - skip, size));
        return;
    }
    for (size_t at = 0, unit = 0; at < text.size && unit < skip + size; unit += 4) {
        uint32_t code_point = (uint8_t)text.data[at];
        at += code_point < 0x80
                  ? 1
                  : tslt_utf8_decode((tslt_string){text.data + at, text.size - at}, &code_point);
        if (unit >= skip)
            tslt_store_u32(out + unit - skip,
                           body->type.big_endian ? __builtin_bswap32(code_point) : code_point);
    }
}

static tslt_status read_padded(const tslt_producer *self, uint64_t offset, size_t size, void *out,
                               tslt_error *error) {
    (void)error;
    const padded *body = (const padded *)self;
    memset(out, 0, size);
    size_t item = offset / body->type.item_size, skip = offset % body->type.item_size;
    for (size_t done = 0; done < size; done += body->type.item_size - skip, skip = 0)
        put_item(body, body->strings[item++], skip, size - done, (uint8_t *)out + done);
    return TSLT_OK;
}

tslt_status tslt_npy_encode_strings(tslt_arena *arena, const tslt_tensor *tensor,
                                    tslt_npy_type *type, tslt_blob *out, tslt_error *error) {
    const tslt_string *strings;
    TSLT_TRY(tslt_tensor_strings(arena, tensor, &strings, error));
    size_t most_bytes = tslt_max(type->item_size / (type->unicode ? 4 : 1), 1);
    size_t most_characters = most_bytes;
    for (uint64_t i = 0; i < tensor->count; i++) {
        tslt_string text = strings[i];
        if (text.size && !text.data[text.size - 1])
            return tslt_fail_refused(error,
                                     "string %" PRIu64 " ends in a NUL, which NumPy would "
                                     "drop; --exclude would leave the tensor out",
                                     i);
        size_t characters = 0;
        for (size_t at = 0, length; type->unicode && at < text.size; at += length, characters++) {
            length =
                tslt_utf8_decode((tslt_string){text.data + at, text.size - at}, &(uint32_t){0});
            type->unicode = length;
        }
        most_bytes = tslt_max(most_bytes, text.size);
        most_characters = tslt_max(most_characters, characters);
    }
    type->item_size = type->unicode ? most_characters * 4 : most_bytes;
    uint64_t size;
    if (type->item_size > INT32_MAX || !tslt_multiply(tensor->count, type->item_size, &size))
        return tslt_fail_refused(error, "a string is too long for NumPy");
    padded *body = TSLT_NEW(arena, padded);
    TSLT_NEED(body, error);
    *body =
        (padded){.producer = {.read = read_padded, .size = size, .grain = type->unicode ? 4 : 1},
                 .strings = strings,
                 .type = *type};
    *out = tslt_blob_of_producer(&body->producer);
    return TSLT_OK;
}
