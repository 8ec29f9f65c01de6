/* The compressed buffers of a record batch: a declared size, then LZ4 or Zstandard frames. */
#ifndef TSLT_FORMATS_ARROW_COMPRESSION_H
#define TSLT_FORMATS_ARROW_COMPRESSION_H

#include "file/table/table.h"

typedef enum tslt_codec {
    TSLT_CODEC_NONE,
    TSLT_CODEC_LZ4,
    TSLT_CODEC_ZSTD
} tslt_codec;

/* The first `wanted` bytes of a buffer, or all of them if it has fewer. They are decoded lazily,
 * and reading the last of them tests the declared size of the whole. */
tslt_status tslt_unpack(tslt_unpacker *unpacker, tslt_codec codec, tslt_blob stored,
                        uint64_t wanted, tslt_blob *out, tslt_error *error);

/* The reverse. The result is compressed again each time that it is read. */
tslt_status tslt_pack_buffer(tslt_arena *arena, tslt_codec codec, tslt_blob plain, tslt_blob *out,
                             tslt_error *error);

#endif
