/* NumPy's strings: items of one width, in bytes or UTF-32, padded with NULs. */
#include "base/chunks.h"
#include "base/limits.h"
#include "base/parallel.h"
#include "base/text.h"
#include "base/turns.h"
#include "formats/npy/npy.h"
#include "tensor/string_values.h"

/* Items of no width take no room in a file, and eight bytes each in memory. */
#define MOST_EMPTY_ITEMS (16 * TSLT_MIB)
#define PIECE (384 * TSLT_KIB)
#define TASK_STRINGS ((uint64_t)32768)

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
    bool is_swapped = type->big_endian;
    for (size_t at = 0; at < size; at += 4) {
        uint32_t code_point = tslt_load_u32(item + at);
        code_point = is_swapped ? __builtin_bswap32(code_point) : code_point;
        *out = (char)code_point;
        if (__builtin_expect(code_point < 0x80, 1)) {
            out++;
            continue;
        }
        size_t length = tslt_utf8_encode(code_point, out);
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

typedef struct converter {
    tslt_window window;
    tslt_buffer canonical;
} converter;

typedef struct conversion {
    tslt_tensor *tensor;
    size_t step;       /* items in a piece */
    tslt_blob *pieces; /* of the canonical bytes */
    converter *workers;
} conversion;

static tslt_status convert_piece(void *user, tslt_turn *turn, tslt_error *error) {
    const conversion *work = user;
    const items *stored = work->tensor->state;
    converter *own = &work->workers[turn->worker];
    uint64_t first = turn->index * work->step;
    size_t width = stored->header.type.item_size;
    size_t count = tslt_min(work->tensor->count - first, work->step);
    TSLT_TRY(tslt_window_move(&own->window, &stored->blob, first * width, count * width, error));
    tslt_buffer canonical = {own->canonical.data, 0, own->canonical.capacity};
    tslt_status status = TSLT_OK;
    for (size_t i = 0; i < count && status == TSLT_OK; i++)
        status = append_item(&stored->header.type, own->window.data + i * width, &canonical, error);
    own->canonical = canonical;
    TSLT_TRY(status);
    TSLT_NEED(!canonical.failed, error);
    TSLT_TRY(tslt_turn_begin(turn, error));
    void *kept = tslt_arena_allocate(work->tensor->arena, canonical.size);
    tslt_turn_end(turn);
    TSLT_NEED(kept, error);
    work->pieces[turn->index] =
        tslt_blob_of_memory(memcpy(kept, canonical.data, canonical.size), canonical.size);
    return TSLT_OK;
}

/* Column-major items are the row-major items of the transpose. */
static tslt_status reorder(tslt_tensor *tensor, tslt_error *error) {
    int64_t reversed[TSLT_MAX_RANK];
    for (size_t axis = 0; axis < tensor->rank; axis++)
        reversed[axis] = tensor->shape[tensor->rank - 1 - axis];
    tslt_tensor *stored = NULL, *ordered = NULL;
    const uint8_t *held;
    TSLT_TRY(tslt_blob_hold(tensor->arena, &tensor->bytes, &held, error));
    tslt_array array = {TSLT_STRING, tensor->rank, reversed, held, .size = tensor->bytes.size};
    TSLT_TRY(tslt_tensor_wrap(&array, NULL, NULL, &stored, error));
    TSLT_TRY(tslt_tensor_keep(tensor->arena, stored, error));
    TSLT_TRY(tslt_tensor_transpose(stored, NULL, &ordered, error));
    tensor->bytes = ordered->bytes;
    return tslt_tensor_keep(tensor->arena, ordered, error);
}

static tslt_status load_strings(tslt_tensor *tensor, tslt_error *error) {
    const items *stored = tensor->state;
    size_t step = tslt_divide_up(PIECE, stored->header.type.item_size + 8);
    size_t count = tslt_divide_up(tensor->count, step);
    size_t threads = count < 2 || tslt_blob_is_sequential(&stored->blob) ? 1 : tslt_thread_limit();
    conversion work = {.tensor = tensor,
                       .step = step,
                       .pieces = tslt_arena_allocate(tensor->arena, count * sizeof(tslt_blob)),
                       .workers = TSLT_NEW_ARRAY(tensor->arena, converter, threads)};
    TSLT_NEED(work.pieces && work.workers, error);
    tslt_status status = tslt_parallel_in_turns(count, threads, convert_piece, &work, error);
    for (size_t i = 0; i < threads; i++) {
        tslt_window_close(&work.workers[i].window);
        tslt_buffer_free(&work.workers[i].canonical);
    }
    TSLT_TRY(status);
    tslt_blob whole;
    TSLT_TRY(tslt_blob_join(tensor->arena, work.pieces, count, &whole, error));
    TSLT_TRY(tslt_tensor_set_bytes(tensor, whole, error));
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
    bool is_swapped = body->type.big_endian;
    for (size_t at = 0, unit = 0; at < text.size && unit < skip + size; unit += 4) {
        uint32_t code_point = (uint8_t)text.data[at];
        at += code_point < 0x80
                  ? 1
                  : tslt_utf8_decode((tslt_string){text.data + at, text.size - at}, &code_point);
        if (unit >= skip)
            tslt_store_u32(out + unit - skip,
                           is_swapped ? __builtin_bswap32(code_point) : code_point);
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

typedef struct widths {
    size_t bytes, characters; /* of the longest strings */
    bool is_utf8;
} widths;

typedef struct measuring {
    const tslt_string *strings;
    uint64_t count;
    bool unicode;
    widths *found; /* for each task */
} measuring;

static tslt_status measure_strings(void *user, size_t index, size_t worker, tslt_error *error) {
    (void)worker;
    const measuring *work = user;
    widths most = {.is_utf8 = work->unicode};
    for (uint64_t i = index * TASK_STRINGS; i < tslt_min((index + 1) * TASK_STRINGS, work->count);
         i++) {
        tslt_string text = work->strings[i];
        if (text.size && !text.data[text.size - 1])
            return tslt_fail_refused(error,
                                     "string %" PRIu64 " ends in a NUL, which NumPy would "
                                     "drop; --exclude would leave the tensor out",
                                     i);
        size_t characters = 0;
        for (size_t at = 0, length; most.is_utf8 && at < text.size; at += length, characters++) {
            length =
                tslt_utf8_decode((tslt_string){text.data + at, text.size - at}, &(uint32_t){0});
            most.is_utf8 = length;
        }
        most.bytes = tslt_max(most.bytes, text.size);
        most.characters = tslt_max(most.characters, characters);
    }
    work->found[index] = most;
    return TSLT_OK;
}

/* Widens `type` to hold every string, and makes it bytes if one is not UTF-8. */
static tslt_status fit_type(tslt_arena *arena, const tslt_string *strings, uint64_t count,
                            tslt_npy_type *type, tslt_error *error) {
    size_t tasks = tslt_divide_up(count, TASK_STRINGS);
    measuring work = {.strings = strings,
                      .count = count,
                      .unicode = type->unicode,
                      .found = TSLT_NEW_ARRAY(arena, widths, tasks)};
    TSLT_NEED(work.found, error);
    TSLT_TRY(tslt_parallel_for(tasks, tasks > 1 ? tslt_thread_limit() : 1, measure_strings, &work,
                               error));
    size_t bytes = tslt_max(type->item_size / (type->unicode ? 4 : 1), 1), characters = bytes;
    for (size_t i = 0; i < tasks; i++) {
        type->unicode &= work.found[i].is_utf8;
        bytes = tslt_max(bytes, work.found[i].bytes);
        characters = tslt_max(characters, work.found[i].characters);
    }
    type->item_size = type->unicode ? characters * 4 : bytes;
    return TSLT_OK;
}

tslt_status tslt_npy_encode_strings(tslt_arena *arena, const tslt_tensor *tensor,
                                    tslt_npy_type *type, tslt_blob *out, tslt_error *error) {
    const tslt_string *strings;
    TSLT_TRY(tslt_tensor_strings(arena, tensor, &strings, error));
    TSLT_TRY(fit_type(arena, strings, tensor->count, type, error));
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
