/* One array as Nd4j.write stores it, alone or inside another file. */
#ifndef TSLT_FORMATS_ND4J_BIN_H
#define TSLT_FORMATS_ND4J_BIN_H

#include "tensor/tensor.h"

#define TSLT_BIN_MARK_SIZE 18

/* True if these, the first TSLT_BIN_MARK_SIZE bytes or all there are, start an array. */
bool tslt_bin_is_marked(tslt_string start);

/* Gives the tensor the array that starts `blob`, and says how many bytes that takes. Offsets in an
 * error are left to the caller. */
tslt_status tslt_bin_read(tslt_tensor *tensor, tslt_blob blob, uint64_t *size, tslt_error *error);

#endif
