#include "base/digest.h"

#include "base/chunks.h"

/* The calls that replace these would bring in all of the library, and read its configuration. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

static void spell(const uint8_t *bytes, size_t size, tslt_digest *out) {
    for (size_t i = 0; i < 2 * size; i++)
        out->hex[i] = "0123456789abcdef"[i % 2 ? bytes[i / 2] & 15 : bytes[i / 2] >> 4];
    out->hex[2 * size] = '\0';
}

static tslt_status add_to_sha256(void *user, const tslt_chunk *chunk, tslt_error *error) {
    TSLT_TRY(tslt_chunk_load(chunk, error));
    SHA256_Update(user, chunk->window->data, chunk->size);
    return TSLT_OK;
}

tslt_status tslt_blob_sha256(const tslt_blob *blob, tslt_digest *out, tslt_error *error) {
    SHA256_CTX state;
    uint8_t bytes[SHA256_DIGEST_LENGTH];
    SHA256_Init(&state);
    TSLT_TRY(tslt_chunks_in_order(blob, add_to_sha256, &state, error));
    SHA256_Final(bytes, &state);
    spell(bytes, sizeof bytes, out);
    return TSLT_OK;
}

static tslt_status add_to_sha1(void *user, const tslt_chunk *chunk, tslt_error *error) {
    TSLT_TRY(tslt_chunk_load(chunk, error));
    SHA1_Update(user, chunk->window->data, chunk->size);
    return TSLT_OK;
}

tslt_status tslt_blob_sha1(const tslt_blob *blob, tslt_digest *out, tslt_error *error) {
    SHA_CTX state;
    uint8_t bytes[SHA_DIGEST_LENGTH];
    SHA1_Init(&state);
    TSLT_TRY(tslt_chunks_in_order(blob, add_to_sha1, &state, error));
    SHA1_Final(bytes, &state);
    spell(bytes, sizeof bytes, out);
    return TSLT_OK;
}
