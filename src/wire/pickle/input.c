#include "wire/pickle/input.h"

#include "base/bytes.h"
#include "base/context.h"
#include "base/limits.h"

#define FIRST_READ 2048
#define LARGEST_READ TSLT_MIB
#define LONGEST_LINE 1024

static tslt_status need(const tslt_pickle_input *input, uint64_t size, tslt_error *error) {
    uint64_t position = tslt_pickle_position(input), rest = input->blob.size - position;
    if (size <= rest)
        return TSLT_OK;
    return tslt_fail_at(error, "truncated", input->origin + position,
                        "the file is truncated, as a cut download is: its pickle needs %" PRIu64
                        " more bytes here, and has %" PRIu64,
                        size, rest);
}

tslt_status tslt_pickle_fill(tslt_pickle_input *input, size_t size, tslt_error *error) {
    TSLT_TRY(need(input, size, error));
    uint64_t position = tslt_pickle_position(input);
    TSLT_TRY(tslt_progress(position, input->blob.size, error));
    input->last_asked = tslt_min(tslt_max(input->last_asked * 4, FIRST_READ), LARGEST_READ);
    size = tslt_min(tslt_max(size, input->last_asked), input->blob.size - position);
    TSLT_TRY(tslt_window_move(&input->window, &input->blob, position, size, error));
    input->next = input->window.data;
    input->left = size;
    input->end = position + size;
    return TSLT_OK;
}

tslt_status tslt_pickle_take_line(tslt_pickle_input *input, tslt_string *out, tslt_error *error) {
    uint64_t position = tslt_pickle_position(input);
    size_t most = tslt_min(LONGEST_LINE, input->blob.size - position);
    if (input->left < most)
        TSLT_TRY(tslt_pickle_fill(input, most, error));
    const uint8_t *newline = most ? memchr(input->next, '\n', most) : NULL;
    if (!newline) {
        TSLT_TRY(need(input, most + 1, error));
        return tslt_fail_at(error, "bad_pickle", input->origin + position,
                            "the pickle is damaged: a line has over %d bytes", LONGEST_LINE);
    }
    *out = (tslt_string){.data = (const char *)input->next, .size = newline - input->next};
    return tslt_pickle_take(input, out->size + 1, &newline, error);
}

tslt_status tslt_pickle_skip(tslt_pickle_input *input, uint64_t size, tslt_blob *out,
                             tslt_error *error) {
    TSLT_TRY(need(input, size, error));
    uint64_t position = tslt_pickle_position(input);
    *out = tslt_blob_slice(input->blob, position, size);
    const uint8_t *unused;
    if (size <= input->left)
        return tslt_pickle_take(input, size, &unused, error);
    input->left = input->last_asked = 0;
    input->end = position + size;
    return TSLT_OK;
}
