#include "base/digest.h"

#include "base/chunks.h"

#include <sha2.h>

static tslt_status add_chunk(void *user, const tslt_chunk *chunk, tslt_error *error) {
    TSLT_TRY(tslt_chunk_load(chunk, error));
    SHA256Update(user, chunk->window->data, chunk->size);
    return TSLT_OK;
}

tslt_status tslt_blob_digest(const tslt_blob *blob, tslt_digest *out, tslt_error *error) {
    SHA2_CTX state;
    SHA256Init(&state);
    TSLT_TRY(tslt_chunks_in_order(blob, add_chunk, &state, error));
    SHA256End(&state, out->hex);
    return TSLT_OK;
}
