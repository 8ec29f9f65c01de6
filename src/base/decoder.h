/* Blobs for encodings that decode only from the front, such as varints and compressed streams. */
#ifndef TSLT_BASE_DECODER_H
#define TSLT_BASE_DECODER_H

#include "base/blob.h"

typedef struct tslt_decoder {
    /* Makes a cursor at the first byte. `input` is shared by all cursors. */
    tslt_status (*open)(const void *input, void **cursor, tslt_error *error);
    /* Gives exactly the next `size` bytes. `last` means that the input must end with them. */
    tslt_status (*read)(void *cursor, size_t size, bool last, void *out, tslt_error *error);
    void (*close)(void *cursor);
    /* Optional: moves to any multiple of the grain. The blob is then not sequential. */
    tslt_status (*seek)(void *cursor, uint64_t offset, tslt_error *error);
    /* Optional, for a `seek` that is cheap only to the start of a piece: as in tslt_producer. */
    uint64_t (*next_piece)(const void *input, uint64_t offset);
} tslt_decoder;

/* The blob keeps its cursor between reads, so reading it in order decodes it once. `grain` is as
 * in tslt_producer. */
tslt_status tslt_blob_decoded(tslt_arena *arena, const tslt_decoder *decoder, const void *input,
                              uint64_t size, unsigned grain, tslt_blob *out, tslt_error *error);

/* Room for the cursors that a family of blobs keeps between reads. It bounds their memory however
 * many blobs there are, and lets several threads each go through one blob in order. */
typedef struct tslt_cursors tslt_cursors;

/* NULL if memory runs out. */
tslt_cursors *tslt_cursors_new(tslt_arena *arena, size_t count);

/* As tslt_blob_decoded, with `cursors` from the same arena. */
tslt_status tslt_blob_decoded_among(tslt_arena *arena, tslt_cursors *cursors,
                                    const tslt_decoder *decoder, const void *input, uint64_t size,
                                    unsigned grain, tslt_blob *out, tslt_error *error);

#endif
