/* Reading one member of a zip archive. */
#include "base/chunks.h"
#include "base/decoder.h"
#include "base/origin.h"
#include "base/text.h"
#include "file/inflate.h"
#include "file/zip/records.h"
#include "file/zip/tally.h"
#include "file/zip/zip.h"

#include <stdlib.h>

/* It covers a local header, and the header of an npy array after it. */
#define HEADER_GUESS 512
#define ENCRYPTED 0x41        /* in the old way or the strong one */
#define LONGEST_COMPARED 1024 /* of a member's name, which its own header repeats */
#define PATCHED 0x20          /* the data is a difference from another file */
#define LEAST_TALLIED 65536

typedef struct opened {
    tslt_check check;
    tslt_zip_member member;
    tslt_blob packed;
    tslt_crc_tally *tally; /* for a stored member that is remote or large */
} opened;

static tslt_status in_member(tslt_status status, const opened *entry, tslt_error *error) {
    if (status != TSLT_OK)
        tslt_error_locate(error, entry->packed.source->name, entry->member.name,
                          (int64_t)entry->member.offset);
    return status;
}

static tslt_status fail_member(const opened *entry, const char *code, const char *what,
                               tslt_error *error) {
    return in_member(tslt_fail_invalid(error, code, "%s", what), entry, error);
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
    TSLT_TRY(entry->tally ? tslt_crc_tally_finish(entry->tally, &crc, error)
                          : tslt_crc_of_blob(&entry->packed, &crc, error));
    return compare_crc(entry, crc, error);
}

typedef struct cursor {
    const opened *entry;
    tslt_inflater *inflater;
} cursor;

static tslt_status open_cursor(const void *input, void **out, tslt_error *error) {
    const opened *entry = input;
    cursor *self = malloc(sizeof *self);
    TSLT_NEED(self, error);
    *self =
        (cursor){.entry = entry, .inflater = tslt_inflater_new(entry->packed, TSLT_DEFLATE_RAW)};
    if (!self->inflater) {
        free(self);
        return tslt_fail_memory(error);
    }
    *out = self;
    return TSLT_OK;
}

static tslt_status read_inflated(void *state, size_t size, bool last, void *out,
                                 tslt_error *error) {
    const cursor *self = state;
    size_t given, beyond = 0;
    tslt_status status = tslt_inflater_read(self->inflater, out, size, &given, error);
    if (status == TSLT_OK && last)
        status = tslt_inflater_read(self->inflater, (uint8_t[1]){0}, 1, &beyond, error);
    TSLT_TRY(in_member(status, self->entry, error));
    if (given < size || beyond)
        return fail_member(self->entry, "size_mismatch",
                           "the data does not inflate to the size that the archive declares",
                           error);
    return last ? compare_crc(self->entry, tslt_inflater_crc(self->inflater), error) : TSLT_OK;
}

static void close_cursor(void *state) {
    free(((cursor *)state)->inflater);
    free(state);
}

static const tslt_decoder inflating = {
    .open = open_cursor, .read = read_inflated, .close = close_cursor};

/* Each local header of a remote archive costs a request. Whoever has opened several members will
 * open more, so each time that their count doubles, the next headers are fetched side by side. */
static tslt_status prefetch_headers(const tslt_zip *zip, const tslt_zip_member *member,
                                    tslt_error *error) {
    size_t opened_count = zip->opened_count ? ++*zip->opened_count : 0;
    size_t first = ((uintptr_t)member - (uintptr_t)zip->members.items) / sizeof *member;
    if (opened_count < 8 || opened_count & (opened_count - 1) || first >= zip->members.count)
        return TSLT_OK;
    size_t count = tslt_min(4 * opened_count, zip->members.count - first);
    tslt_extent *headers = malloc(count * sizeof *headers);
    TSLT_NEED(headers, error);
    for (size_t i = 0; i < count; i++)
        headers[i] =
            (tslt_extent){.offset = member[i].offset, .size = member[i].name.size + HEADER_GUESS};
    tslt_status status = tslt_source_prefetch(zip->source, headers, count, error);
    free(headers);
    return status;
}

tslt_status tslt_zip_member_packed(const tslt_zip *zip, const tslt_zip_member *member,
                                   tslt_blob *out, tslt_error *error) {
    tslt_zip_local local;
    char record[sizeof local + LONGEST_COMPARED];
    size_t compared = tslt_min(member->name.size, LONGEST_COMPARED);
    TSLT_TRY(prefetch_headers(zip, member, error));
    TSLT_TRY(tslt_source_read(zip->source, member->offset, sizeof local + compared, record, error));
    memcpy(&local, record, sizeof local);
    uint64_t start = member->offset + sizeof local + local.facts.name_size + local.facts.extra_size;
    if (local.signature != TSLT_ZIP_LOCAL || local.facts.name_size != member->name.size ||
        memcmp(record + sizeof local, member->name.data, compared) != 0 ||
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
    tslt_blob packed;
    TSLT_TRY(tslt_zip_member_packed(zip, member, &packed, error));
    if (member->flags & ENCRYPTED)
        return tslt_fail_unsupported(error, "the zip member is encrypted");
    const char *unread = member->method == 9    ? "Deflate64"
                         : member->method == 12 ? "bzip2"
                         : member->method == 14 ? "LZMA"
                         : member->method == 93 ? "Zstandard"
                                                : NULL;
    if (unread)
        return tslt_fail_unsupported(
            error, "the zip member is compressed with %s; only stored and deflated are read",
            unread);
    if (member->flags & PATCHED ||
        (member->method != TSLT_ZIP_STORED && member->method != TSLT_ZIP_DEFLATED))
        return tslt_fail_at(error, "bad_zip", member->offset,
                            "the zip member has compression method %u and flags 0x%X, which no "
                            "usual reader takes",
                            member->method, member->flags);
    if (member->method == TSLT_ZIP_STORED
            ? member->size != member->packed_size
            : member->size / TSLT_GREATEST_DEFLATE_RATIO > member->packed_size)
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
    if (tslt_blob_is_remote(out))
        return tslt_crc_tally_new(arena, out, &entry->tally, error);
    if (packed.size >= LEAST_TALLIED) {
        TSLT_TRY(tslt_crc_tally_new(arena, &packed, &entry->tally, error));
        entry->check.reader = packed.producer;
    }
    return TSLT_OK;
}

tslt_status tslt_zip_member_read(tslt_arena *arena, const tslt_zip *zip,
                                 const tslt_zip_member *member, tslt_string *out,
                                 tslt_error *error) {
    tslt_blob content;
    const tslt_check *check;
    const uint8_t *bytes;
    TSLT_TRY(tslt_zip_member_open(arena, zip, member, &content, &check, error));
    TSLT_TRY(tslt_blob_hold(arena, &content, &bytes, error));
    *out = (tslt_string){bytes ? (const char *)bytes : "", content.size};
    return check ? tslt_check_run(check, error) : TSLT_OK;
}

bool tslt_zip_member_claims(const tslt_zip_member *member, const char *text) {
    return member->size == strlen(text) && member->crc == tslt_crc_share(text, member->size, 0);
}

tslt_status tslt_zip_member_visit(const tslt_zip *zip, const tslt_zip_member *member,
                                  tslt_zip_visit visit, void *user, tslt_error *error) {
    tslt_arena *arena = tslt_arena_new();
    TSLT_NEED(arena, error);
    tslt_zip_content content = {.member = member};
    tslt_status status =
        tslt_zip_member_open(arena, zip, member, &content.bytes, &content.check, error);
    if (status == TSLT_OK)
        status = visit(user, &content, error);
    tslt_arena_release(arena);
    return status;
}

static tslt_status add_fact(void *facts, const tslt_zip_content *content, tslt_error *error) {
    return tslt_facts_add_data(facts, content->member->name, content->bytes, error);
}

tslt_status tslt_zip_add_fact(const tslt_zip *zip, const tslt_zip_member *member, tslt_facts *facts,
                              tslt_error *error) {
    tslt_error caught;
    tslt_status status = tslt_zip_member_visit(zip, member, add_fact, facts, &caught);
    if (status != TSLT_ERROR_UNSUPPORTED)
        return tslt_pass(status, &caught, error);
    /* What cannot be unpacked is compared as it is packed. */
    tslt_blob packed;
    TSLT_TRY(tslt_zip_member_packed(zip, member, &packed, error));
    return tslt_facts_add_data(facts, member->name, packed, error);
}

static tslt_status test_crc(void *user, const tslt_zip_content *content, tslt_error *error) {
    (void)user;
    return content->check ? tslt_check_run(content->check, error)
                          : tslt_crc_of_blob(&content->bytes, &(uint32_t){0}, error);
}

tslt_status tslt_zip_member_test(const tslt_zip *zip, const tslt_zip_member *member,
                                 tslt_error *error) {
    return tslt_zip_member_visit(zip, member, test_crc, NULL, error);
}
