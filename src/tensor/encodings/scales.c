/* Finding a scale that is NaN or infinite. */
#include "base/bytes.h"
#include "base/context.h"
#include "tensor/encodings/encoding.h"

#define BLOCKS_AT_A_TIME 8192

static bool has_bad_scale(const tslt_encoding *encoding, const uint8_t *block) {
    bool is_bad = encoding->has_bad_scale && encoding->has_bad_scale(block);
    for (size_t i = 0; i < encoding->half_count; i++)
        is_bad |= (tslt_load_u16(block + encoding->halves_at + 2 * i) & 0x7C00) == 0x7C00;
    return is_bad;
}

static tslt_status scan(const tslt_encoded *content, tslt_window *window, tslt_bad_scales *out,
                        tslt_error *error) {
    size_t size = content->encoding->block_bytes;
    uint64_t count = content->blocks.size / size;
    for (uint64_t first = 0; first < count; first += BLOCKS_AT_A_TIME) {
        size_t taken = tslt_min(BLOCKS_AT_A_TIME, count - first);
        TSLT_TRY(tslt_progress(first, count, error));
        TSLT_TRY(tslt_window_move(window, &content->blocks, first * size, taken * size, error));
        for (size_t i = 0; i < taken; i++)
            if (has_bad_scale(content->encoding, window->data + i * size) && !out->count++)
                out->first = first + i;
    }
    return TSLT_OK;
}

tslt_status tslt_find_bad_scales(const tslt_encoded *content, tslt_bad_scales *out,
                                 tslt_error *error) {
    tslt_window window = {0};
    *out = (tslt_bad_scales){0};
    tslt_status status = scan(content, &window, out, error);
    tslt_window_close(&window);
    return status;
}
