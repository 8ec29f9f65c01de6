/* A fingerprint is a sum over the elements that are not zero, so neither their order nor the zeros
 * between them matter. Equal fingerprints only suggest equal values. */
#include "base/map.h"
#include "tensor/values/compare.h"

#include <math.h>

static uint64_t term(uint64_t position, uint64_t bits) {
    unsigned __int128 product = (unsigned __int128)(bits * UINT64_C(0xD6E8FEB86659FD93)) *
                                ((2 * position + 1) * UINT64_C(0x9E3779B97F4A7C15));
    return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

/* It may wrap, which does no harm. */
static uint64_t position_of(const tslt_tensor *tensor, uint64_t index) {
    int64_t place[TSLT_MAX_RANK];
    tslt_stored_place(tensor, index, place);
    uint64_t position = 0;
    for (size_t axis = 0; axis < tensor->rank; axis++)
        position = position * (uint64_t)tensor->shape[axis] + (uint64_t)place[axis];
    return position;
}

static uint64_t plain_bits(double value) {
    return isnan(value) ? UINT64_MAX : tslt_load_u64(&(double){value + 0.0});
}

static void add_run(void *user, const tslt_run *run) {
    const tslt_tensor *tensor = run->tensor;
    bool is_exact = tensor->dtype == TSLT_INT64 || tensor->dtype == TSLT_UINT64;
    bool is_complex = tslt_dtype_part_count(tensor->dtype) == 2;
    double values[2 * TSLT_BLOCK];
    uint64_t sum = 0;
    for (size_t at = 0; at < run->count; at += TSLT_BLOCK) {
        const uint8_t *data = run->data + tslt_dtype_size(tensor->dtype, at);
        size_t count = tslt_min(TSLT_BLOCK, run->count - at);
        tslt_to_doubles(tensor->dtype, data, count, values);
        for (size_t i = 0; i < count; i++) {
            uint64_t index = run->first + at + i;
            uint64_t bits = is_exact ? tslt_load_u64(data + 8 * i)
                            : is_complex
                                ? plain_bits(values[2 * i]) + term(0, plain_bits(values[2 * i + 1]))
                                : plain_bits(values[i]);
            sum += term(tensor->sparse ? position_of(tensor, index) : index, bits);
        }
    }
    __atomic_fetch_add((uint64_t *)user + run->index, sum, __ATOMIC_RELAXED);
}

static tslt_status add_strings(const tslt_tensor *tensor, tslt_string_cursor *strings,
                               uint64_t *sum, tslt_error *error) {
    for (uint64_t i = 0; i < tslt_stored_count(tensor); i++) {
        TSLT_TRY(tslt_string_cursor_next(strings, error));
        uint64_t hash = 0;
        for (tslt_string piece; strings->left; hash = tslt_hash(piece.data, piece.size, hash))
            TSLT_TRY(tslt_string_cursor_take(strings, &piece, error));
        *sum += term(position_of(tensor, i), hash);
    }
    return TSLT_OK;
}

tslt_status tslt_tensors_fingerprint(const tslt_tensor *const *tensors, size_t count, uint64_t *out,
                                     tslt_error *error) {
    tslt_walk walk;
    tslt_status status = tslt_walk_open(&walk, tensors, count, error);
    for (size_t i = 0; i < count && status == TSLT_OK; i++) {
        out[i] = 0;
        if (tensors[i]->dtype != TSLT_STRING)
            continue;
        tslt_string_cursor strings = {.blob = tslt_stored_values(walk.tensors[i])};
        status = tslt_in_tensor(add_strings(walk.tensors[i], &strings, &out[i], error), tensors[i],
                                error);
        tslt_window_close(&strings.window);
    }
    if (status == TSLT_OK)
        status = tslt_walk_run(&walk, add_run, out, error);
    tslt_walk_close(&walk);
    return status;
}
