/* Proving that every accessor stays inside a buffer. */
#ifndef TSLT_WIRE_FLATBUFFERS_VERIFY_H
#define TSLT_WIRE_FLATBUFFERS_VERIFY_H

#include "base/source.h"
#include "wire/flatbuffers/schema.h"

typedef struct tslt_flat_input {
    const void *data;
    uint64_t size;
    uint64_t origin;           /* the offset of `data` in its file, for errors */
    const tslt_source *source; /* if `data` lies in it, its pages are evicted along the way */
    const char *path;          /* if set, it leads the path in an error: "messages[2]" */
    unsigned flags;
} tslt_flat_input;

/* Any later walk of the result takes time in proportion to the buffer's size, however its parts
 * are shared. `out` points to a table pointer. */
tslt_status tslt_flat_verify(const tslt_flat_type *type, const tslt_flat_input *input, void *out,
                             tslt_error *error);

#endif
