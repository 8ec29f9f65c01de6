/* One array as Nd4j.write stores it, alone or inside another file. */
#ifndef TSLT_FORMATS_ND4J_BIN_H
#define TSLT_FORMATS_ND4J_BIN_H

#include "formats/nd4j/array.h"

/* What Java's DataOutputStream wrote. Once it runs out of bytes it gives zeros and empty text. */
typedef struct tslt_java_input {
    tslt_string rest;
    bool ran_out;
} tslt_java_input;

int64_t tslt_java_integer(tslt_java_input *from, size_t width);
tslt_string tslt_java_text(tslt_java_input *from);

/* The first bytes of a blob: enough for two block headers and the longest shape info. */
typedef struct tslt_bin_head {
    char bytes[128 + 8 * TSLT_ND4J_MAX_INFO];
    size_t size;
} tslt_bin_head;

tslt_status tslt_bin_head_read(const tslt_blob *blob, tslt_bin_head *out, tslt_error *error);

bool tslt_bin_is_array(const tslt_bin_head *head);

/* Gives the tensor the array that starts `blob`, and says how many bytes that takes. */
tslt_status tslt_bin_read(tslt_tensor *tensor, const tslt_bin_head *head, tslt_blob blob,
                          uint64_t *size, tslt_error *error);

#endif
