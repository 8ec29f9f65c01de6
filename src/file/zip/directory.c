/* Reading a zip archive's directory. */
#include "base/limits.h"
#include "base/text.h"
#include "file/zip/records.h"
#include "file/zip/zip.h"

#define NEWEST_VERSION 63

bool tslt_zip_has_magic(const tslt_source *source) {
    uint32_t signature = source->size >= 4 ? tslt_load_u32(source->head.data) : 0;
    return signature == TSLT_ZIP_LOCAL || signature == TSLT_ZIP_END;
}

tslt_string tslt_zip_first_name(const tslt_source *source) {
    const tslt_zip_local *local = (const tslt_zip_local *)source->head.data;
    if (source->head.size < sizeof *local || local->signature != TSLT_ZIP_LOCAL ||
        local->facts.name_size > source->head.size - sizeof *local)
        return (tslt_string){0};
    return (tslt_string){(const char *)(local + 1), local->facts.name_size};
}

static tslt_status fail_damaged(uint64_t offset, const char *what, tslt_error *error) {
    return tslt_fail_at(error, "bad_zip", offset, "the zip archive is damaged: %s", what);
}

/* The end record is last, but for a comment of up to 65,535 bytes. Most archives have none. */
static tslt_status find_end_record(tslt_arena *scratch, const tslt_source *source,
                                   tslt_zip_end *out, uint64_t *at, tslt_error *error) {
    static const size_t reaches[] = {sizeof *out, sizeof *out + UINT16_MAX};
    for (size_t i = 0; i < TSLT_COUNT(reaches) && source->size >= sizeof *out; i++) {
        size_t size = tslt_min(source->size, reaches[i]);
        const uint8_t *tail;
        TSLT_TRY(tslt_source_hold(scratch, source, source->size - size, size, &tail, error));
        for (size_t place = size - sizeof *out + 1; place-- > 0;)
            if (tslt_load_u32(tail + place) == TSLT_ZIP_END) {
                memcpy(out, tail + place, sizeof *out);
                *at = source->size - size + place;
                return TSLT_OK;
            }
    }
    return tslt_fail_at(error, "truncated", source->size,
                        "the file is truncated: the zip archive ends before its directory");
}

static tslt_status find_end(tslt_arena *scratch, const tslt_source *source, tslt_zip_end64 *out,
                            tslt_error *error) {
    tslt_zip_end end;
    uint64_t at;
    TSLT_TRY(find_end_record(scratch, source, &end, &at, error));
    *out = (tslt_zip_end64){.disk = end.disk,
                            .count = end.count,
                            .directory_size = end.directory_size,
                            .directory_offset = end.directory_offset};
    tslt_zip_locator locator = {0};
    if (at >= sizeof locator)
        TSLT_TRY(tslt_source_read(source, at - sizeof locator, sizeof locator, &locator, error));
    if (locator.signature == TSLT_ZIP_LOCATOR) {
        if (tslt_range_fits(locator.end64_offset, sizeof *out, at))
            TSLT_TRY(tslt_source_read(source, locator.end64_offset, sizeof *out, out, error));
        if (out->signature != TSLT_ZIP_END64)
            return fail_damaged(at, "its zip64 end record is missing", error);
    }
    if (out->disk)
        return tslt_fail_unsupported(error, "the zip archive is split over several files");
    if (!tslt_range_fits(out->directory_offset, out->directory_size, at))
        return fail_damaged(at, "its directory lies outside it, as if it were truncated", error);
    return TSLT_OK;
}

static void read_wide_fields(const uint8_t *extra, size_t size, tslt_zip_member *member) {
    uint64_t *const fields[] = {&member->size, &member->packed_size, &member->offset};
    for (size_t at = 0, end; at + 4 <= size; at = end) {
        end = tslt_min(at + 4 + tslt_load_u16(extra + at + 2), size);
        if (tslt_load_u16(extra + at) != TSLT_ZIP_EXTRA64)
            continue;
        at += 4;
        for (size_t i = 0; i < TSLT_COUNT(fields); i++)
            if (*fields[i] == UINT32_MAX && at + 8 <= end) {
                *fields[i] = tslt_load_u64(extra + at);
                at += 8;
            }
    }
}

static tslt_status read_directory(tslt_arena *arena, tslt_arena *scratch, tslt_zip *out,
                                  tslt_error *error) {
    const tslt_source *source = out->source;
    tslt_zip_end64 end;
    const uint8_t *directory;
    TSLT_TRY(find_end(scratch, source, &end, error));
    /* The declared count may have wrapped around, so the room for entries counts too. */
    if (end.count > TSLT_MAX_TENSORS ||
        end.directory_size / sizeof(tslt_zip_central) > TSLT_MAX_TENSORS)
        return tslt_fail_limit(
            error, "the zip directory is past the limit of 20 million members or 920 MB");
    TSLT_TRY(tslt_source_hold(scratch, source, end.directory_offset, end.directory_size, &directory,
                              error));
    uint64_t at = end.directory_offset, limit = at + end.directory_size, room = at, count = 0;
    for (; at < limit; count++) {
        const tslt_zip_central *record =
            (const tslt_zip_central *)(directory + (at - end.directory_offset));
        if (limit - at < sizeof *record || record->signature != TSLT_ZIP_CENTRAL)
            return fail_damaged(at, "a directory entry is not valid", error);
        tslt_zip_facts facts = record->facts;
        if ((uint8_t)facts.version > NEWEST_VERSION)
            return fail_damaged(at, "an entry needs a version of zip that does not exist", error);
        size_t size = sizeof *record + facts.name_size + facts.extra_size + record->comment_size;
        if (size > limit - at)
            return fail_damaged(at, "a directory entry is cut short", error);
        const char *name = (const char *)(record + 1);
        tslt_zip_member member = {tslt_arena_string(arena, (tslt_string){name, facts.name_size}),
                                  record->offset,
                                  facts.size,
                                  facts.packed_size,
                                  facts.crc,
                                  facts.method,
                                  facts.flags};
        TSLT_NEED(member.name.data, error);
        read_wide_fields((const uint8_t *)name + facts.name_size, facts.extra_size, &member);
        /* Members that share their bytes would multiply the work of a small file. */
        if (member.packed_size > room)
            return fail_damaged(at, "its members overlap or are cut short", error);
        room -= member.packed_size;
        if (!tslt_string_ends(member.name, "/") || member.size)
            TSLT_NEED(TSLT_PUSH(arena, out->members, member), error);
        at += size;
    }
    tslt_source_evict(source, end.directory_offset, source->size - end.directory_offset);
    /* Writers without zip64 let the count wrap around. */
    if ((uint16_t)count != (uint16_t)end.count && end.count != UINT16_MAX)
        return fail_damaged(limit, "its directory does not have as many entries as it says", error);
    return TSLT_OK;
}

tslt_status tslt_zip_open(tslt_arena *arena, const tslt_source *source, tslt_zip *out,
                          tslt_error *error) {
    *out = (tslt_zip){.source = source};
    if (source->prefetch)
        TSLT_NEED(out->opened_count = TSLT_NEW(arena, atomic_size_t), error);
    tslt_arena *scratch = tslt_arena_new();
    TSLT_NEED(scratch, error);
    tslt_status status = read_directory(arena, scratch, out, error);
    tslt_arena_release(scratch);
    return status;
}

tslt_status tslt_zip_search(const tslt_source *source, bool (*is_sought)(tslt_string name),
                            bool *found) {
    *found = false;
    tslt_arena *arena = tslt_arena_new();
    TSLT_NEED(arena, NULL);
    tslt_zip zip;
    tslt_status status = tslt_zip_open(arena, source, &zip, NULL);
    for (size_t i = 0; i < zip.members.count && !*found; i++)
        *found = is_sought(zip.members.items[i].name);
    tslt_arena_release(arena);
    return status;
}
