/* Zip archives, stored or deflated, with zip64. Nothing is ever extracted to a path. */
#ifndef TSLT_FILE_ZIP_H
#define TSLT_FILE_ZIP_H

#include "base/sink.h"
#include "file/facts.h"
#include "tensor/tensor.h"

#define TSLT_ZIP_STORED 0
#define TSLT_ZIP_DEFLATED 8

typedef struct tslt_zip_member {
    tslt_string name;
    uint64_t offset; /* of its local header */
    uint64_t size;
    uint64_t packed_size;
    uint32_t crc;
    uint16_t method;
    uint16_t flags;
} tslt_zip_member;

typedef struct tslt_zip {
    const tslt_source *source;
    TSLT_LIST(tslt_zip_member) members; /* without folders */
    atomic_size_t *opened_count;        /* for a remote archive only */
} tslt_zip;

bool tslt_zip_has_magic(const tslt_source *source);

/* The name in the first local header, which even a truncated archive has; else empty. */
tslt_string tslt_zip_first_name(const tslt_source *source);

/* Whether the directory has a member whose name `is_sought`. Fails if it cannot be read. */
tslt_status tslt_zip_search(const tslt_source *source, bool (*is_sought)(tslt_string name),
                            bool *found);

/* Reads the directory. */
tslt_status tslt_zip_open(tslt_arena *arena, const tslt_source *source, tslt_zip *out,
                          tslt_error *error);

/* The member's bytes. A stored one lies in place, and `*check` tests its CRC. A deflated one is
 * sequential and tests its own when its last byte is read, so `*check` is NULL. */
tslt_status tslt_zip_member_open(tslt_arena *arena, const tslt_zip *zip,
                                 const tslt_zip_member *member, tslt_blob *out,
                                 const tslt_check **check, tslt_error *error);

/* The same in memory, once it has passed its CRC. The caller has limited its size. */
tslt_status tslt_zip_member_read(tslt_arena *arena, const tslt_zip *zip,
                                 const tslt_zip_member *member, tslt_string *out,
                                 tslt_error *error);

/* Whether the directory gives the member the size and the CRC of `text`. */
bool tslt_zip_member_claims(const tslt_zip_member *member, const char *text);

/* What tslt_zip_member_open gives. */
typedef struct tslt_zip_content {
    const tslt_zip_member *member;
    tslt_blob bytes;
    const tslt_check *check;
} tslt_zip_content;

typedef tslt_status (*tslt_zip_visit)(void *user, const tslt_zip_content *content,
                                      tslt_error *error);

/* Opens the member for the length of the visit, so that no inflater stays parked for it. */
tslt_status tslt_zip_member_visit(const tslt_zip *zip, const tslt_zip_member *member,
                                  tslt_zip_visit visit, void *user, tslt_error *error);

/* Reads the whole member, and tests its CRC. */
tslt_status tslt_zip_member_test(const tslt_zip *zip, const tslt_zip_member *member,
                                 tslt_error *error);

/* Lists a member that tenslate does not interpret, for `diff`. */
tslt_status tslt_zip_add_fact(const tslt_zip *zip, const tslt_zip_member *member, tslt_facts *facts,
                              tslt_error *error);

/* Writes members whose bytes start at multiples of 64. Zero it and set the first two. */
typedef struct tslt_zip_writer {
    tslt_arena *arena; /* must outlive the writing */
    tslt_sink *sink;
    TSLT_LIST(struct tslt_zip_entry *) entries;
} tslt_zip_writer;

/* Adds a stored member made of `head`, which is written at once, and then `body`. `name` is
 * borrowed. */
tslt_status tslt_zip_add(tslt_zip_writer *writer, tslt_string name, tslt_string head,
                         tslt_blob body, tslt_error *error);
tslt_status tslt_zip_add_deflated(tslt_zip_writer *writer, tslt_string name, tslt_string head,
                                  tslt_blob body, tslt_error *error);
/* Adds a member of another archive as it is packed there, once it has passed its CRC. */
tslt_status tslt_zip_add_copy(tslt_zip_writer *writer, tslt_string name, const tslt_zip *from,
                              const tslt_zip_member *member, tslt_error *error);
tslt_status tslt_zip_finish(tslt_zip_writer *writer, tslt_error *error);

#endif
