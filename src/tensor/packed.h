/* Between packed elements of 2, 4 or 6 bits and one in each byte, on demand. */
#ifndef TSLT_TENSOR_PACKED_H
#define TSLT_TENSOR_PACKED_H

#include "base/blob.h"

/* Both replace `*blob` with its other form. */
tslt_status tslt_blob_unpack(tslt_arena *arena, unsigned bits, uint64_t count, tslt_blob *blob,
                             tslt_error *error);
tslt_status tslt_blob_pack(tslt_arena *arena, unsigned bits, tslt_blob *blob, tslt_error *error);

#endif
