#include "tensor/string_values.h"

#include "base/chunks.h"
#include "base/memory.h"

#include <stdlib.h>

static void copy_overlap(const void *bytes, uint64_t start, uint64_t size, uint64_t first,
                         uint64_t last, uint8_t *out) {
    uint64_t from = tslt_max(start, first), to = tslt_min(start + size, last);
    if (from < to)
        memcpy(out + (from - first), (const char *)bytes + (from - start), to - from);
}

void tslt_strings_copy_part(tslt_string text, uint64_t start, uint64_t first, uint64_t last,
                            uint8_t *out) {
    copy_overlap(&(uint64_t){text.size}, start, 8, first, last, out);
    copy_overlap(text.data, start + 8, text.size, first, last, out);
}

tslt_status tslt_strings_check(const uint8_t *data, uint64_t size, uint64_t count,
                               tslt_error *error) {
    uint64_t at = 0, found = 0;
    for (; size - at >= 8 && tslt_load_u64(data + at) <= size - at - 8; found++)
        at += 8 + tslt_load_u64(data + at);
    if (at == size && found == count)
        return TSLT_OK;
    return tslt_fail_invalid(error, "size_mismatch",
                             "the shape needs %" PRIu64 " strings, and the data has %" PRIu64 "%s",
                             count, found, at == size ? "" : " and part of another");
}

tslt_status tslt_tensor_set_strings(tslt_tensor *tensor, tslt_buffer *canonical,
                                    tslt_error *error) {
    tslt_buffer taken = *canonical;
    *canonical = (tslt_buffer){0};
    TSLT_NEED(tslt_arena_own(tensor->arena, free, taken.data) && !taken.failed, error);
    return tslt_tensor_set_bytes(tensor, tslt_blob_of_memory(taken.data, taken.size), error);
}

tslt_status tslt_tensor_strings(tslt_arena *arena, const tslt_tensor *tensor,
                                const tslt_string **out, tslt_error *error) {
    tslt_blob bytes;
    const uint8_t *at;
    TSLT_TRY(tslt_tensor_bytes(tensor, &bytes, error));
    TSLT_TRY(tslt_in_tensor(tslt_blob_hold(arena, &bytes, &at, error), tensor, error));
    tslt_string *strings = tslt_arena_allocate(arena, tensor->count * sizeof *strings);
    TSLT_NEED(strings, error);
    for (uint64_t i = 0; i < tensor->count; i++)
        strings[i] = tslt_strings_next(&at);
    *out = strings;
    return TSLT_OK;
}
