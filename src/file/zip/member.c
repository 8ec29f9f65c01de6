/* Reading one member of a zip archive. */
#include "base/decoder.h"
#include "base/limits.h"
#include "base/text.h"
#include "file/zip/records.h"
#include "file/zip/zip.h"

#include <isa-l/igzip_lib.h>
#include <stdlib.h>

#define ENCRYPTED 1
#define GREATEST_DEFLATE_RATIO 1032
#define INPUT_SIZE (256 * TSLT_KIB)

typedef struct opened {
    tslt_check check;
    tslt_zip_member member;
    tslt_blob packed;
} opened;

static tslt_status fail_member(const opened *entry, const char *code, const char *what,
                               tslt_error *error) {
    tslt_error_set(error, TSLT_ERROR_INVALID, code, (int64_t)entry->member.offset, "%s", what);
    tslt_error_locate(error, entry->packed.source->name, entry->member.name, TSLT_NO_OFFSET);
    return TSLT_ERROR_INVALID;
}

static tslt_status compare_crc(const opened *entry, uint32_t crc, tslt_error *error) {
    return crc == entry->member.crc
               ? TSLT_OK
               : fail_member(entry, "checksum", "the data is damaged: its CRC-32 checksum differs",
                             error);
}

static tslt_status check_stored(const tslt_check *self, tslt_error *error) {
    const opened *entry = (const opened *)self;
    uint32_t crc;
    TSLT_TRY(tslt_crc_of_blob(&entry->packed, &crc, error));
    return compare_crc(entry, crc, error);
}

typedef struct inflater {
    const opened *entry;
    uint64_t consumed;
    struct inflate_state state;
    uint8_t input[];
} inflater;

static tslt_status open_inflater(const void *input, void **cursor, tslt_error *error) {
    const opened *entry = input;
    inflater *self = malloc(sizeof *self + tslt_min(entry->packed.size, INPUT_SIZE));
    TSLT_NEED(self, error);
    self->entry = entry;
    self->consumed = 0;
    isal_inflate_init(&self->state);
    self->state.crc_flag = ISAL_GZIP_NO_HDR;
    *cursor = self;
    return TSLT_OK;
}

/* Inflates until `size` bytes are out or the stream ends, and gives how many it lacks. */
static tslt_status inflate_some(inflater *self, uint8_t *out, uint32_t size, uint32_t *lacking,
                                tslt_error *error) {
    struct inflate_state *state = &self->state;
    const tslt_blob *packed = &self->entry->packed;
    state->next_out = out;
    state->avail_out = size;
    while (state->avail_out && state->block_state != ISAL_BLOCK_FINISH) {
        if (!state->avail_in) {
            state->next_in = self->input;
            state->avail_in = (uint32_t)tslt_min(packed->size - self->consumed, INPUT_SIZE);
            TSLT_TRY(tslt_blob_read(packed, self->consumed, state->avail_in, self->input, error));
            self->consumed += state->avail_in;
        }
        uint32_t had_in = state->avail_in, had_out = state->avail_out;
        if (isal_inflate(state) != ISAL_DECOMP_OK ||
            (state->avail_in == had_in && state->avail_out == had_out &&
             state->block_state != ISAL_BLOCK_FINISH))
            return fail_member(self->entry, "bad_compression", "the deflated data is damaged",
                               error);
    }
    *lacking = state->avail_out;
    return TSLT_OK;
}

static tslt_status read_inflated(void *cursor, size_t size, bool last, void *out,
                                 tslt_error *error) {
    inflater *self = cursor;
    uint32_t lacking = 0, lacking_beyond = 1;
    for (size_t done = 0; done < size && !lacking; done += TSLT_GIB)
        TSLT_TRY(inflate_some(self, (uint8_t *)out + done,
                              (uint32_t)tslt_min(size - done, TSLT_GIB), &lacking, error));
    if (last && !lacking)
        TSLT_TRY(inflate_some(self, (uint8_t[1]){0}, 1, &lacking_beyond, error));
    if (lacking || !lacking_beyond)
        return fail_member(self->entry, "size_mismatch",
                           "the data does not inflate to the size that the archive declares",
                           error);
    return last ? compare_crc(self->entry, self->state.crc, error) : TSLT_OK;
}

static const tslt_decoder inflating = {open_inflater, read_inflated, free};

tslt_status tslt_zip_member_packed(const tslt_zip *zip, const tslt_zip_member *member,
                                   tslt_blob *out, tslt_error *error) {
    tslt_zip_local local;
    TSLT_TRY(tslt_source_read(zip->source, member->offset, sizeof local, &local, error));
    uint64_t start = member->offset + sizeof local + local.facts.name_size + local.facts.extra_size;
    if (local.signature != TSLT_ZIP_LOCAL || local.facts.name_size != member->name.size ||
        !tslt_range_fits(start, member->packed_size, zip->source->size))
        return tslt_fail_at(
            error, "bad_zip", member->offset,
            "the zip archive is damaged: the member is not where its directory says");
    *out = tslt_blob_of_source(zip->source, start, member->packed_size);
    return TSLT_OK;
}

tslt_status tslt_zip_member_open(tslt_arena *arena, const tslt_zip *zip,
                                 const tslt_zip_member *member, tslt_blob *out,
                                 const tslt_check **check, tslt_error *error) {
    *check = NULL;
    if (member->flags & ENCRYPTED)
        return tslt_fail_unsupported(error, "the zip member is encrypted");
    if (member->method != TSLT_ZIP_STORED && member->method != TSLT_ZIP_DEFLATED)
        return tslt_fail_unsupported(
            error, "the zip member has compression method %u; only stored and deflated are read",
            member->method);
    tslt_blob packed;
    TSLT_TRY(tslt_zip_member_packed(zip, member, &packed, error));
    if (member->method == TSLT_ZIP_STORED
            ? member->size != member->packed_size
            : member->size / GREATEST_DEFLATE_RATIO > member->packed_size)
        return tslt_fail_at(error, "size_mismatch", member->offset,
                            "%" PRIu64 " bytes in the archive cannot hold the %" PRIu64
                            " it declares",
                            member->packed_size, member->size);
    opened *entry = TSLT_NEW(arena, opened);
    TSLT_NEED(entry, error);
    *entry = (opened){{check_stored}, *member, packed};
    if (member->method == TSLT_ZIP_DEFLATED)
        return tslt_blob_decoded(arena, &inflating, entry, member->size, 0, out, error);
    *out = entry->packed;
    *check = &entry->check;
    return TSLT_OK;
}
