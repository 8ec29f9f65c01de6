#include "formats/arrow/step.h"

#include "base/bytes.h"
#include "base/limits.h"

/* A view is a length, and then a short string itself, or a prefix, a buffer and a place in it. */
#define VIEW_SIZE 16
#define MAX_INLINE_VIEW 12
#define BITS_AT_ONCE 4096
#define VALUES_AT_ONCE (256 * TSLT_KIB)

static void unbind(tslt_array_step *step) {
    tslt_arena_release(step->unpacker.arena);
    step->unpacker = (tslt_unpacker){0};
    step->array = NULL;
    step->valid_start = step->valid_end = 0;
    for (size_t i = 0; i < TSLT_BUFFER_COUNT; i++)
        step->caches[i].arena = NULL;
}

tslt_status tslt_array_step_bind(tslt_array_step *step, const tslt_column_data *array,
                                 tslt_error *error) {
    if (step->array == array)
        return TSLT_OK;
    unbind(step);
    step->unpacker.arena = tslt_arena_new();
    TSLT_NEED(step->unpacker.arena, error);
    step->array = array;
    return TSLT_OK;
}

void tslt_array_step_close(tslt_array_step *step) {
    unbind(step);
    for (size_t i = 0; i < TSLT_BUFFER_COUNT; i++)
        tslt_buffer_cache_close(&step->caches[i]);
}

/* All buffers of viewed strings, end to end. */
static tslt_status join_characters(tslt_array_step *step, tslt_blob *out, tslt_error *error) {
    tslt_arena *arena = step->unpacker.arena;
    size_t count = step->array->buffer_count - TSLT_BUFFER_SECOND;
    tslt_blob *parts = TSLT_NEW_ARRAY(arena, tslt_blob, count);
    step->starts = TSLT_NEW_ARRAY(arena, uint64_t, count + 1);
    TSLT_NEED(parts && step->starts, error);
    for (size_t i = 0; i < count; i++) {
        TSLT_TRY(tslt_array_buffer(&step->unpacker, step->array, TSLT_BUFFER_SECOND + i, UINT32_MAX,
                                   &parts[i], error));
        step->starts[i + 1] = step->starts[i] + parts[i].size;
    }
    return tslt_blob_join(arena, parts, count, out, error);
}

static tslt_status open_buffer(tslt_array_step *step, size_t buffer, tslt_error *error) {
    tslt_blob blob;
    if (buffer == TSLT_BUFFER_VALIDITY)
        TSLT_TRY(tslt_array_validity(&step->unpacker, step->array, &blob, error));
    else if (buffer == TSLT_BUFFER_SECOND && step->column->has_views &&
             tslt_column_has_strings(step->column))
        TSLT_TRY(join_characters(step, &blob, error));
    else
        TSLT_TRY(tslt_array_buffer(&step->unpacker, step->array, buffer, UINT64_MAX, &blob, error));
    tslt_buffer_cache_open(&step->caches[buffer], step->unpacker.arena, blob);
    return TSLT_OK;
}

static inline tslt_status need_buffer(tslt_array_step *step, size_t buffer, tslt_error *error) {
    return step->caches[buffer].arena ? TSLT_OK : open_buffer(step, buffer, error);
}

static inline tslt_status get(tslt_array_step *step, size_t buffer, uint64_t offset, uint64_t size,
                              const uint8_t **out, tslt_error *error) {
    TSLT_TRY(need_buffer(step, buffer, error));
    return tslt_buffer_cache_get(&step->caches[buffer], offset, size, out, error);
}

/* Cuts `*count` to the bits from `first` on that equal that one. */
static tslt_status count_like_bits(tslt_array_step *step, uint64_t first, uint64_t *count,
                                   bool *are_set, tslt_error *error) {
    const uint8_t *bytes;
    uint64_t at = first % 8, end = at + tslt_min(*count, BITS_AT_ONCE);
    TSLT_TRY(get(step, TSLT_BUFFER_VALIDITY, first / 8, tslt_divide_up(end, 8), &bytes, error));
    *are_set = bytes[0] >> at & 1;
    uint8_t like = *are_set ? 0xFF : 0;
    for (unsigned odd = 0; !odd && at < end;) {
        odd = (uint8_t)(bytes[at / 8] ^ like) >> at % 8;
        at += odd ? (unsigned)__builtin_ctz(odd) : 8 - at % 8;
    }
    *count = tslt_min(at, end) - first % 8;
    return TSLT_OK;
}

tslt_status tslt_array_step_nulls(tslt_array_step *step, uint64_t item, uint64_t *count,
                                  bool *are_null, tslt_error *error) {
    *are_null = step->column->kind == TSLT_COLUMN_NULLS;
    if (*are_null)
        return TSLT_OK;
    if (item < step->valid_start || item >= step->valid_end) {
        uint64_t like = (uint64_t)(step->array->offset + step->array->length) - item;
        bool are_set = true;
        TSLT_TRY(need_buffer(step, TSLT_BUFFER_VALIDITY, error));
        bool has_bitmap = step->caches[TSLT_BUFFER_VALIDITY].blob.size;
        if (has_bitmap)
            TSLT_TRY(count_like_bits(step, item, &like, &are_set, error));
        if (!are_set && !step->array->null_count)
            return tslt_fail_invalid(error, "null_count",
                                     "the array declares no nulls, and its bitmap marks some");
        if (!are_set) {
            *are_null = true;
            *count = tslt_min(*count, like);
            return TSLT_OK;
        }
        step->valid_start = has_bitmap ? item : 0;
        step->valid_end = item + like;
    }
    *count = tslt_min(*count, step->valid_end - item);
    return TSLT_OK;
}

static inline uint64_t load_integer(const tslt_array_step *step, const uint8_t *bytes, size_t width,
                                    bool is_signed) {
    uint64_t value = width == 4   ? tslt_load_u32(bytes)
                     : width == 8 ? tslt_load_u64(bytes)
                     : width == 2 ? tslt_load_u16(bytes)
                                  : *bytes;
    unsigned spare = 64 - 8 * (unsigned)width;
    value = step->is_big_endian ? __builtin_bswap64(value) : value << spare;
    return is_signed ? (uint64_t)((int64_t)value >> spare) : value >> spare;
}

tslt_status tslt_array_step_integer(tslt_array_step *step, size_t buffer, tslt_dtype dtype,
                                    uint64_t item, uint64_t *out, tslt_error *error) {
    const uint8_t *bytes;
    size_t width = tslt_dtype_width(dtype);
    TSLT_TRY(get(step, buffer, item * width, width, &bytes, error));
    *out = load_integer(step, bytes, width, tslt_dtype_kind(dtype) == TSLT_KIND_SIGNED);
    return TSLT_OK;
}

tslt_status tslt_array_step_range(tslt_array_step *step, uint64_t item, uint64_t *start,
                                  uint64_t *size, tslt_error *error) {
    tslt_dtype dtype = step->column->dtype;
    if (step->column->has_views) {
        TSLT_TRY(tslt_array_step_integer(step, TSLT_BUFFER_VALUES, dtype, item, start, error));
        TSLT_TRY(tslt_array_step_integer(step, TSLT_BUFFER_SECOND, dtype, item, size, error));
    } else {
        const uint8_t *bytes;
        size_t width = dtype == TSLT_INT64 ? 8 : 4;
        TSLT_TRY(get(step, TSLT_BUFFER_VALUES, item * width, 2 * width, &bytes, error));
        *start = load_integer(step, bytes, width, true);
        *size = load_integer(step, bytes + width, width, true) - *start;
    }
    if (!tslt_range_fits(*start, *size, INT64_MAX))
        return tslt_fail_invalid(error, "bad_offsets",
                                 "the offsets of item %" PRIu64 " are out of order", item);
    return TSLT_OK;
}

static void reverse_each(uint8_t *values, size_t count, size_t width) {
    for (uint8_t *value = values; value < values + count * width; value += width)
        for (size_t low = 0, high = width - 1; low < high; low++, high--) {
            uint8_t byte = value[low];
            value[low] = value[high];
            value[high] = byte;
        }
}

static tslt_status take_booleans(tslt_array_step *step, uint64_t item, size_t count, uint8_t *out,
                                 tslt_error *error) {
    const uint8_t *bits;
    size_t skipped = item % 8;
    TSLT_TRY(
        get(step, TSLT_BUFFER_VALUES, item / 8, tslt_divide_up(skipped + count, 8), &bits, error));
    for (size_t i = 0; i < count; i++)
        out[i] = bits[(skipped + i) / 8] >> (skipped + i) % 8 & 1;
    return TSLT_OK;
}

static tslt_status get_values(tslt_array_step *step, uint64_t item, size_t count,
                              const uint8_t **out, tslt_error *error) {
    uint64_t width = (uint64_t)step->column->size, offset;
    return get(step, TSLT_BUFFER_VALUES, tslt_multiply(item, width, &offset) ? offset : UINT64_MAX,
               count * width, out, error);
}

tslt_status tslt_array_step_values(tslt_array_step *step, uint64_t item, size_t count, uint8_t *out,
                                   tslt_error *error) {
    size_t width = (size_t)step->column->size;
    for (size_t done = 0, part; done < count; done += part, out += part * width) {
        part = count - done;
        if (part * width > VALUES_AT_ONCE)
            part = VALUES_AT_ONCE / width;
        if (step->column->dtype == TSLT_BOOL) {
            TSLT_TRY(take_booleans(step, item + done, part, out, error));
            continue;
        }
        const uint8_t *values;
        TSLT_TRY(get_values(step, item + done, part, &values, error));
        memcpy(out, values, part * width);
        if (step->is_big_endian && step->column->dtype)
            reverse_each(out, part, width);
    }
    return TSLT_OK;
}

/* Sets `*start` among all the characters, unless the string lies in the view itself. */
static tslt_status follow_view(tslt_array_step *step, uint64_t item, uint64_t *start,
                               tslt_string *out, tslt_error *error) {
    const uint8_t *view;
    TSLT_TRY(get(step, TSLT_BUFFER_VALUES, item * VIEW_SIZE, VIEW_SIZE, &view, error));
    out->size = load_integer(step, view, 4, false);
    if (out->size <= MAX_INLINE_VIEW) {
        out->data = (const char *)view + 4;
        return TSLT_OK;
    }
    uint64_t buffer = load_integer(step, view + 8, 4, false);
    *start = load_integer(step, view + 12, 4, false);
    bool has_buffer = TSLT_BUFFER_SECOND + buffer < step->array->buffer_count;
    if (has_buffer)
        TSLT_TRY(need_buffer(step, TSLT_BUFFER_SECOND, error));
    if (!has_buffer ||
        !tslt_range_fits(*start, out->size, step->starts[buffer + 1] - step->starts[buffer]))
        return tslt_fail_invalid(error, "bad_offsets", "string %" PRIu64 " lies outside its buffer",
                                 item);
    *start += step->starts[buffer];
    return TSLT_OK;
}

tslt_status tslt_array_step_string(tslt_array_step *step, uint64_t item, bool is_wanted,
                                   tslt_string *out, tslt_error *error) {
    *out = (tslt_string){.size = (size_t)step->column->size};
    if (step->column->kind == TSLT_COLUMN_VALUES)
        return get_values(step, item, 1, (const uint8_t **)&out->data, error);
    uint64_t start = 0;
    TSLT_TRY(step->column->has_views
                 ? follow_view(step, item, &start, out, error)
                 : tslt_array_step_range(step, item, &start, &out->size, error));
    if (out->data || !out->size)
        return TSLT_OK;
    TSLT_TRY(need_buffer(step, TSLT_BUFFER_SECOND, error));
    bool fits = tslt_range_fits(start, out->size, step->caches[TSLT_BUFFER_SECOND].blob.size);
    return fits && !is_wanted ? TSLT_OK
                              : get(step, TSLT_BUFFER_SECOND, start, out->size,
                                    (const uint8_t **)&out->data, error);
}
