#include "base/chunks.h"
#include "file/zip/records.h"

#include <isa-l/crc.h>
#include <zlib.h>

uint32_t tslt_crc_followed(uint32_t crc, uint64_t following) {
    return following ? (uint32_t)crc32_combine(crc, 0, (z_off_t)following) : crc;
}

uint32_t tslt_crc_share(const void *data, size_t size, uint64_t following) {
    return tslt_crc_followed(size ? crc32_gzip_refl(0, data, size) : 0, following);
}

static tslt_status add_chunk(void *user, const tslt_chunk *chunk, tslt_error *error) {
    TSLT_TRY(tslt_chunk_load(chunk, error));
    *(_Atomic uint32_t *)user ^= tslt_crc_share(chunk->window->data, chunk->size,
                                                chunk->blob->size - chunk->offset - chunk->size);
    return TSLT_OK;
}

tslt_status tslt_crc_of_blob(const tslt_blob *blob, uint32_t *out, tslt_error *error) {
    _Atomic uint32_t crc = 0;
    TSLT_TRY(tslt_chunks_for_each(blob, 1, add_chunk, (void *)&crc, error));
    *out = crc;
    return TSLT_OK;
}
