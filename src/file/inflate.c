#include "file/inflate.h"

#include "base/bytes.h"
#include "base/limits.h"

#include <isa-l/igzip_lib.h>
#include <stdlib.h>

#define INPUT_SIZE (256 * TSLT_KIB)
/* No gzip member's header is expected to be longer. */
#define HEADER_ROOM (4 * TSLT_KIB)

struct tslt_inflater {
    tslt_blob packed;
    tslt_deflate_form form;
    uint64_t consumed;
    struct inflate_state state;
    uint8_t input[];
};

tslt_inflater *tslt_inflater_new(tslt_blob packed, tslt_deflate_form form) {
    tslt_inflater *self = malloc(sizeof *self + tslt_min(packed.size, INPUT_SIZE));
    if (self) {
        self->packed = packed;
        self->form = form;
        self->consumed = 0;
        isal_inflate_init(&self->state);
        self->state.crc_flag = form == TSLT_DEFLATE_GZIP ? ISAL_GZIP : ISAL_GZIP_NO_HDR;
    }
    return self;
}

/* Reads on from the first unused byte. The first reads are short, as a probe wants little. */
static tslt_status refill(tslt_inflater *self, tslt_error *error) {
    struct inflate_state *state = &self->state;
    uint64_t start = self->consumed - state->avail_in;
    size_t size = tslt_min(tslt_max(4 * start, 4 * HEADER_ROOM), INPUT_SIZE);
    state->next_in = self->input;
    state->avail_in = (uint32_t)tslt_min(self->packed.size - start, size);
    self->consumed = start + state->avail_in;
    return tslt_blob_read(&self->packed, start, state->avail_in, self->input, error);
}

/* Members may follow one another, as bgzip writes them, and zeros may pad the file. */
static tslt_status find_member(tslt_inflater *self, tslt_error *error) {
    struct inflate_state *state = &self->state;
    for (;; state->next_in++, state->avail_in--) {
        if (state->avail_in < HEADER_ROOM && self->consumed < self->packed.size)
            TSLT_TRY(refill(self, error));
        if (!state->avail_in)
            return TSLT_OK;
        if (*state->next_in) {
            isal_inflate_reset(state);
            return TSLT_OK;
        }
    }
}

/* `result` is ISAL_DECOMP_OK if the input ended too soon. */
static tslt_status fail_damaged(const tslt_inflater *self, int result, tslt_error *error) {
    if (self->form == TSLT_DEFLATE_RAW)
        return tslt_fail_invalid(error, "bad_compression", "the deflated data is damaged");
    uint64_t offset = self->packed.offset + self->consumed - self->state.avail_in;
    if (result == ISAL_INCORRECT_CHECKSUM)
        return tslt_fail_at(error, "checksum", offset,
                            "the gzip data is damaged: its CRC-32 checksum differs");
    if (result < 0)
        return tslt_fail_at(error, "bad_compression", offset, "the gzip data is damaged");
    return tslt_fail_at(error, "truncated", offset, "the gzip data is truncated");
}

tslt_status tslt_inflater_read(tslt_inflater *self, void *out, size_t size, size_t *given,
                               tslt_error *error) {
    struct inflate_state *state = &self->state;
    for (*given = 0; *given < size && state->block_state != ISAL_BLOCK_FINISH;) {
        if (!state->avail_in)
            TSLT_TRY(refill(self, error));
        uint32_t had_in = state->avail_in, room = (uint32_t)tslt_min(size - *given, TSLT_GIB);
        state->next_out = (uint8_t *)out + *given;
        state->avail_out = room;
        int result = isal_inflate(state);
        *given += room - state->avail_out;
        bool has_ended = state->block_state == ISAL_BLOCK_FINISH;
        if (result < 0 || (!has_ended && state->avail_in == had_in && state->avail_out == room))
            return fail_damaged(self, result, error);
        if (has_ended && self->form == TSLT_DEFLATE_GZIP)
            TSLT_TRY(find_member(self, error));
    }
    return TSLT_OK;
}

uint32_t tslt_inflater_crc(const tslt_inflater *self) {
    return self->state.crc;
}
