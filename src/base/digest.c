#include "base/digest.h"

#include "base/chunks.h"

/* The calls that replace these would bring in all of the library, and read its configuration. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

typedef struct hashing {
    bool is_sha1;
    SHA_CTX sha1;
    SHA256_CTX sha256;
} hashing;

static tslt_status add_chunk(void *user, const tslt_chunk *chunk, tslt_error *error) {
    hashing *state = user;
    TSLT_TRY(tslt_chunk_load(chunk, error));
    if (state->is_sha1)
        SHA1_Update(&state->sha1, chunk->window->data, chunk->size);
    else
        SHA256_Update(&state->sha256, chunk->window->data, chunk->size);
    return TSLT_OK;
}

static tslt_status hash(const tslt_blob *blob, bool is_sha1, tslt_digest *out, tslt_error *error) {
    hashing state = {.is_sha1 = is_sha1};
    SHA1_Init(&state.sha1);
    SHA256_Init(&state.sha256);
    TSLT_TRY(tslt_chunks_in_order(blob, add_chunk, &state, error));
    uint8_t bytes[SHA256_DIGEST_LENGTH];
    if (is_sha1)
        SHA1_Final(bytes, &state.sha1);
    else
        SHA256_Final(bytes, &state.sha256);
    *out = (tslt_digest){0};
    for (size_t i = 0; i < 2 * (is_sha1 ? SHA_DIGEST_LENGTH : sizeof bytes); i++)
        out->hex[i] = "0123456789abcdef"[i % 2 ? bytes[i / 2] & 15 : bytes[i / 2] >> 4];
    return TSLT_OK;
}

tslt_status tslt_blob_sha256(const tslt_blob *blob, tslt_digest *out, tslt_error *error) {
    return hash(blob, false, out, error);
}

tslt_status tslt_blob_sha1(const tslt_blob *blob, tslt_digest *out, tslt_error *error) {
    return hash(blob, true, out, error);
}
