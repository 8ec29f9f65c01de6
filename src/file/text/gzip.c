#include "file/text/gzip.h"

#include "base/text.h"

#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>
#include <stdlib.h>
#include <zlib.h>

bool tslt_gzip_has_magic(const tslt_source *source) {
    return tslt_string_starts(source->head, "\x1F\x8B");
}

tslt_status tslt_gzip_begin(tslt_sink *sink, tslt_error *error) {
    /* Deflated, with no name and no time, on Unix. */
    static const uint8_t header[] = {0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3};
    return tslt_sink_write(sink, header, sizeof header, error);
}

typedef struct deflater {
    struct isal_zstream stream;
    uint8_t tables[ISAL_DEF_LVL1_DEFAULT];
} deflater;

tslt_status tslt_gzip_part(tslt_string text, tslt_buffer *out, tslt_gzip_sum *sum,
                           tslt_error *error) {
    size_t room = text.size + text.size / 64 + 1024;
    out->size = 0;
    char *packed = tslt_buffer_reserve(out, room);
    deflater *work = packed ? malloc(sizeof *work) : NULL;
    TSLT_NEED(work, error);
    struct isal_zstream *stream = &work->stream;
    isal_deflate_stateless_init(stream);
    stream->level = 1;
    stream->level_buf = work->tables;
    stream->level_buf_size = sizeof work->tables;
    /* This ends the part on a byte, without ending the stream. */
    stream->flush = FULL_FLUSH;
    stream->next_in = (uint8_t *)text.data;
    stream->avail_in = (uint32_t)text.size;
    stream->next_out = (uint8_t *)packed;
    stream->avail_out = (uint32_t)room;
    int result = isal_deflate_stateless(stream);
    out->size = stream->total_out;
    free(work);
    *sum = (tslt_gzip_sum){crc32_gzip_refl(0, (const uint8_t *)text.data, text.size), text.size};
    return result == COMP_OK ? TSLT_OK : tslt_fail_limit(error, "the text could not be deflated");
}

void tslt_gzip_add(tslt_gzip_sum *whole, tslt_gzip_sum part) {
    whole->crc = (uint32_t)crc32_combine(whole->crc, part.crc, (z_off_t)part.size);
    whole->size += part.size;
}

tslt_status tslt_gzip_end(tslt_sink *sink, tslt_gzip_sum whole, tslt_error *error) {
    uint8_t trailer[10] = {3, 0}; /* an empty last block */
    tslt_store_u32(trailer + 2, whole.crc);
    tslt_store_u32(trailer + 6, (uint32_t)whole.size);
    return tslt_sink_write(sink, trailer, sizeof trailer, error);
}
