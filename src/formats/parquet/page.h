/* Pages: their headers, checksums and compression. */
#ifndef TSLT_FORMATS_PARQUET_PAGE_H
#define TSLT_FORMATS_PARQUET_PAGE_H

#include "formats/parquet/parquet.h"

typedef enum tslt_page_type {
    TSLT_PAGE_DATA = 0,
    TSLT_PAGE_DICTIONARY = 2,
    TSLT_PAGE_DATA_V2 = 3
} tslt_page_type;

typedef struct tslt_page_header {
    uint64_t offset, body; /* in the file; `offset` is 0 for no page */
    int64_t type;
    int64_t size, stored_size;
    int64_t crc;
    bool has_crc;
    bool is_stored_raw; /* whatever the codec */
    int64_t count;      /* of slots, or of a dictionary's entries */
    int64_t encoding;
    /* For repetition, then definition levels: encodings in version 1, and sizes in version 2. */
    int64_t level_encodings[2], level_sizes[2];
} tslt_page_header;

static inline bool tslt_page_has_slots(const tslt_page_header *header) {
    return (header->type == TSLT_PAGE_DATA || header->type == TSLT_PAGE_DATA_V2) && header->count;
}

static inline uint64_t tslt_page_end(const tslt_page_header *header) {
    return header->body + (uint64_t)header->stored_size;
}

/* Fails unless the chunk lies in the file and can be read. */
tslt_status tslt_parquet_check_chunk(const tslt_parquet *parquet, const tslt_column *leaf,
                                     const tslt_parquet_chunk *chunk, tslt_error *error);

/* Checks that the page lies in the chunk, and has at most `slots_left`. */
tslt_status tslt_page_read_header(const tslt_parquet *parquet, const tslt_parquet_chunk *chunk,
                                  uint64_t offset, uint64_t slots_left, tslt_page_header *out,
                                  tslt_error *error);

/* The bytes of one page at a time. A zeroed one is closed. */
typedef struct tslt_page {
    tslt_string levels; /* in version 2, where they are not compressed */
    tslt_string content;
    tslt_window stored;
    uint8_t *memory;
    size_t capacity;
    void *zstd;
} tslt_page;

/* Tests the checksum, if there is one, and decompresses. */
tslt_status tslt_page_load(tslt_page *page, const tslt_source *source, int64_t codec,
                           const tslt_page_header *header, tslt_error *error);
/* Loads only the front of a large page, where its levels are. Both strings are left empty if the
 * page is better loaded whole, or may be damaged. */
tslt_status tslt_page_load_front(tslt_page *page, const tslt_source *source, int64_t codec,
                                 const tslt_page_header *header, tslt_error *error);
void tslt_page_close(tslt_page *page);

/* Fails, by name, for a codec that cannot be read. */
tslt_status tslt_page_check_codec(int64_t codec, tslt_error *error);

#define tslt_fail_page(error, header, problem)                                                     \
    tslt_fail_at(error, "bad_page", (header)->offset, "the page is damaged: %s", problem)

#endif
