/* Writing a zip archive. */
#include "base/origin.h"
#include "base/text.h"
#include "file/zip/records.h"
#include "file/zip/zip.h"

#define ALIGNMENT 64
#define PADDING_FIELD 0xD935 /* the extra field that Android's zipalign uses */
#define VERSION 45           /* zip64 */
#define MADE_ON_UNIX (3 << 8)
#define SIZES_FOLLOW 0x8 /* in a descriptor after the data */
#define UTF8_NAME 0x800
#define FIRST_DATE 0x21 /* 1980-01-01, so that equal contents give equal files */
#define REGULAR_FILE (0100644u << 16)
/* From this size on, the CRC is taken as the bytes go by, and not in a pass before. */
#define LARGE_BODY 65536

typedef struct tslt_zip_entry {
    tslt_producer producer; /* of the body, adding to `crc` */
    tslt_blob body;
    _Atomic uint32_t crc;
    bool crc_is_late;
    tslt_string name;
    uint64_t offset, size, packed_size;
    uint16_t method, flags;
} entry;

typedef struct __attribute__((packed)) wide_fields {
    uint16_t tag, length;
    uint64_t size, packed_size, offset;
} wide_fields;

static tslt_status read_with_crc(const tslt_producer *self, uint64_t offset, size_t size, void *out,
                                 tslt_error *error) {
    entry *member = (entry *)self;
    TSLT_TRY(tslt_blob_read(&member->body, offset, size, out, error));
    member->crc ^= tslt_crc_share(out, size, self->size - offset - size);
    return TSLT_OK;
}

static tslt_zip_facts facts_of(const entry *member, bool wide, size_t extra_size) {
    return (tslt_zip_facts){.version = VERSION,
                            .flags = member->flags,
                            .method = member->method,
                            .date = FIRST_DATE,
                            .crc = member->crc,
                            .packed_size = wide ? UINT32_MAX : (uint32_t)member->packed_size,
                            .size = wide ? UINT32_MAX : (uint32_t)member->size,
                            .name_size = (uint16_t)member->name.size,
                            .extra_size = (uint16_t)extra_size};
}

/* Deflating can add a little to a size that is not yet known. */
static bool has_wide_sizes(const entry *member) {
    return member->flags & SIZES_FOLLOW ? member->size >= INT32_MAX
                                        : tslt_max(member->size, member->packed_size) >= UINT32_MAX;
}

static tslt_status write_local(tslt_sink *sink, const entry *member, tslt_error *error) {
    bool wide = has_wide_sizes(member);
    wide_fields sizes = {TSLT_ZIP_EXTRA64, 16, member->size, member->packed_size};
    size_t wide_size = wide ? offsetof(wide_fields, offset) : 0;
    uint64_t unpadded = member->offset + sizeof(tslt_zip_local) + member->name.size + wide_size + 4;
    uint16_t padding[] = {PADDING_FIELD, (uint16_t)(tslt_round_up(unpadded, ALIGNMENT) - unpadded)};
    tslt_zip_local local = {TSLT_ZIP_LOCAL, facts_of(member, wide, wide_size + 4 + padding[1])};
    TSLT_TRY(tslt_sink_write(sink, &local, sizeof local, error));
    TSLT_TRY(tslt_sink_write(sink, member->name.data, member->name.size, error));
    TSLT_TRY(tslt_sink_write(sink, &sizes, wide_size, error));
    TSLT_TRY(tslt_sink_write(sink, padding, sizeof padding, error));
    return tslt_sink_align(sink, ALIGNMENT, error);
}

/* NULL if memory runs out. */
static entry *new_entry(tslt_zip_writer *writer, tslt_string name, uint64_t size) {
    entry *member = TSLT_NEW(writer->arena, entry);
    if (!member || !TSLT_PUSH(writer->arena, writer->entries, member))
        return NULL;
    *member =
        (entry){.name = name, .offset = writer->sink->position, .size = size, .flags = UTF8_NAME};
    return member;
}

tslt_status tslt_zip_add(tslt_zip_writer *writer, tslt_string name, tslt_string head,
                         tslt_blob body, tslt_error *error) {
    entry *member = new_entry(writer, name, head.size + body.size);
    TSLT_NEED(member, error);
    member->body = body;
    member->packed_size = member->size;
    member->crc_is_late =
        writer->sink->seekable && (body.size >= LARGE_BODY || tslt_blob_is_remote(&body));
    uint32_t body_crc = 0;
    if (member->crc_is_late) {
        member->producer = (tslt_producer){
            read_with_crc, body.size, .sequential = tslt_blob_is_sequential(&body),
            .chunk = body.producer ? body.producer->chunk : 0, .input = &member->body};
        body = tslt_blob_of_producer(&member->producer);
    } else {
        TSLT_TRY(tslt_crc_of_blob(&body, &body_crc, error));
    }
    member->crc = tslt_crc_share(head.data, head.size, body.size) ^ body_crc;
    TSLT_TRY(write_local(writer->sink, member, error));
    TSLT_TRY(tslt_sink_write(writer->sink, head.data, head.size, error));
    return tslt_sink_write_blob(writer->sink, body, error);
}

tslt_status tslt_zip_add_deflated(tslt_zip_writer *writer, tslt_string name, tslt_string head,
                                  tslt_blob body, tslt_error *error) {
    tslt_sink *sink = writer->sink;
    entry *member = new_entry(writer, name, head.size + body.size);
    TSLT_NEED(member, error);
    member->method = TSLT_ZIP_DEFLATED;
    member->flags |= SIZES_FOLLOW;
    TSLT_TRY(write_local(sink, member, error));
    uint64_t start = sink->position;
    uint32_t descriptor[2] = {TSLT_ZIP_DESCRIPTOR};
    TSLT_TRY(tslt_zip_deflate(writer->arena, head, body, sink, &descriptor[1], error));
    member->crc = descriptor[1];
    member->packed_size = sink->position - start;
    size_t width = has_wide_sizes(member) ? 8 : 4;
    TSLT_TRY(tslt_sink_write(sink, descriptor, sizeof descriptor, error));
    TSLT_TRY(tslt_sink_write(sink, &member->packed_size, width, error));
    return tslt_sink_write(sink, &member->size, width, error);
}

tslt_status tslt_zip_add_copy(tslt_zip_writer *writer, tslt_string name, const tslt_zip *from,
                              const tslt_zip_member *member, tslt_error *error) {
    tslt_blob packed;
    TSLT_TRY(tslt_zip_member_test(from, member, error));
    TSLT_TRY(tslt_zip_member_packed(from, member, &packed, error));
    entry *copy = new_entry(writer, name, member->size);
    TSLT_NEED(copy, error);
    copy->packed_size = member->packed_size;
    copy->method = member->method;
    copy->crc = member->crc;
    /* Without the flag, readers take the same bytes for another name. */
    if (tslt_string_equal(name, member->name))
        copy->flags &= member->flags;
    TSLT_TRY(write_local(writer->sink, copy, error));
    return tslt_sink_write_blob(writer->sink, packed, error);
}

static tslt_status write_central(tslt_sink *sink, const entry *member, tslt_error *error) {
    uint32_t crc = member->crc;
    if (member->crc_is_late)
        TSLT_TRY(tslt_sink_patch(sink, member->offset + offsetof(tslt_zip_local, facts.crc), &crc,
                                 sizeof crc, error));
    bool wide = has_wide_sizes(member) || member->offset >= UINT32_MAX;
    wide_fields fields = {TSLT_ZIP_EXTRA64, 24, member->size, member->packed_size, member->offset};
    tslt_zip_central record = {
        TSLT_ZIP_CENTRAL, MADE_ON_UNIX | VERSION, facts_of(member, wide, wide ? sizeof fields : 0),
        .attributes = REGULAR_FILE, .offset = wide ? UINT32_MAX : (uint32_t)member->offset};
    TSLT_TRY(tslt_sink_write(sink, &record, sizeof record, error));
    TSLT_TRY(tslt_sink_write(sink, member->name.data, member->name.size, error));
    return tslt_sink_write(sink, &fields, record.facts.extra_size, error);
}

tslt_status tslt_zip_finish(tslt_zip_writer *writer, tslt_error *error) {
    tslt_sink *sink = writer->sink;
    TSLT_TRY(tslt_sink_flush(sink, error));
    uint64_t start = sink->position, count = writer->entries.count;
    for (size_t i = 0; i < count; i++)
        TSLT_TRY(write_central(sink, writer->entries.items[i], error));
    uint64_t size = sink->position - start;
    if (count >= UINT16_MAX || sink->position >= UINT32_MAX) {
        tslt_zip_locator locator = {TSLT_ZIP_LOCATOR, 0, sink->position, 1};
        tslt_zip_end64 end64 = {
            TSLT_ZIP_END64, sizeof end64 - 12, VERSION, VERSION, .count_here = count, count, size,
            start};
        TSLT_TRY(tslt_sink_write(sink, &end64, sizeof end64, error));
        TSLT_TRY(tslt_sink_write(sink, &locator, sizeof locator, error));
    }
    uint16_t short_count = (uint16_t)tslt_min(count, UINT16_MAX);
    tslt_zip_end end = {TSLT_ZIP_END, .count_here = short_count, short_count,
                        (uint32_t)tslt_min(size, UINT32_MAX),
                        (uint32_t)tslt_min(start, UINT32_MAX)};
    return tslt_sink_write(sink, &end, sizeof end, error);
}
