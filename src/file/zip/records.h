/* The fixed parts of a zip archive's records, and CRCs. */
#ifndef TSLT_FILE_ZIP_RECORDS_H
#define TSLT_FILE_ZIP_RECORDS_H

#include "file/zip/zip.h"

#define TSLT_ZIP_LOCAL 0x04034B50u
#define TSLT_ZIP_CENTRAL 0x02014B50u
#define TSLT_ZIP_DESCRIPTOR 0x08074B50u
#define TSLT_ZIP_END 0x06054B50u
#define TSLT_ZIP_END64 0x06064B50u
#define TSLT_ZIP_LOCATOR 0x07064B50u
#define TSLT_ZIP_EXTRA64 1

/* What the local and the central record both say. UINT32_MAX defers to the zip64 extra field. */
typedef struct __attribute__((packed)) tslt_zip_facts {
    uint16_t version, flags, method, time, date;
    uint32_t crc, packed_size, size;
    uint16_t name_size, extra_size;
} tslt_zip_facts;

typedef struct __attribute__((packed)) tslt_zip_local {
    uint32_t signature;
    tslt_zip_facts facts;
} tslt_zip_local;

typedef struct __attribute__((packed)) tslt_zip_central {
    uint32_t signature;
    uint16_t made_by;
    tslt_zip_facts facts;
    uint16_t comment_size, disk, internal_attributes;
    uint32_t attributes, offset;
} tslt_zip_central;

typedef struct __attribute__((packed)) tslt_zip_end {
    uint32_t signature;
    uint16_t disk, directory_disk, count_here, count;
    uint32_t directory_size, directory_offset;
    uint16_t comment_size;
} tslt_zip_end;

typedef struct __attribute__((packed)) tslt_zip_end64 {
    uint32_t signature;
    uint64_t rest_size;
    uint16_t made_by, version;
    uint32_t disk, directory_disk;
    uint64_t count_here, count, directory_size, directory_offset;
} tslt_zip_end64;

typedef struct __attribute__((packed)) tslt_zip_locator {
    uint32_t signature, disk;
    uint64_t end64_offset;
    uint32_t disk_count;
} tslt_zip_locator;

/* The share of some bytes in a CRC, given how many follow them. A CRC is the XOR of its shares, so
 * threads may take them in any order. */
uint32_t tslt_crc_share(const void *data, size_t size, uint64_t following);

tslt_status tslt_crc_of_blob(const tslt_blob *blob, uint32_t *out, tslt_error *error);

/* The member's bytes as they lie in the archive. */
tslt_status tslt_zip_member_packed(const tslt_zip *zip, const tslt_zip_member *member,
                                   tslt_blob *out, tslt_error *error);

/* Writes `head` and `body` as one deflate stream, and gives their CRC. */
tslt_status tslt_zip_deflate(tslt_arena *arena, tslt_string head, tslt_blob body, tslt_sink *sink,
                             uint32_t *crc, tslt_error *error);

/* The share of a part whose own CRC-32 is known. */
uint32_t tslt_crc_followed(uint32_t crc, uint64_t following);

#endif
