/* Long runs of varints, counted and decoded on all threads. */
#ifndef TSLT_WIRE_PROTOBUF_VARINTS_H
#define TSLT_WIRE_PROTOBUF_VARINTS_H

#include "base/blob.h"

/* What the values are decoded into. */
typedef struct tslt_varint_target {
    unsigned width; /* bytes for each value: 1, 2, 4 or 8 */
    bool is_int32;  /* the field is int32: a value is its low 32 bits, with their sign */
    /* Any other value is a "value_range" fault. INT64_MIN and INT64_MAX allow all. */
    int64_t least, most;
    const char *name; /* of the type, for that fault's message */
} tslt_varint_target;

/* How many varints there are in `encoded`, as tslt_pb_packed gives it. One of more than ten bytes
 * is a "malformed" fault, here and below. */
tslt_status tslt_varints_count(const tslt_blob *encoded, uint64_t *count, tslt_error *error);

/* The decoded values: `out->size / target.width` of them. This call counts the varints, in one fast
 * pass over `encoded`, so make it when a tensor is first read and not when it is listed. The blob
 * decodes on demand, at any offset and from any number of threads, and keeps little resident. */
tslt_status tslt_varints_decoded(tslt_arena *arena, tslt_blob encoded, tslt_varint_target target,
                                 tslt_blob *out, tslt_error *error);

#endif
