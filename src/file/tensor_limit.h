/* The limit on a file's tensors. A reader that may pass it counts before it lists, since listing
 * that many would take gigabytes. */
#ifndef TSLT_FILE_TENSOR_LIMIT_H
#define TSLT_FILE_TENSOR_LIMIT_H

#include "base/error.h"
#include "base/limits.h"

static inline tslt_status tslt_admit_tensors(uint64_t count, tslt_error *error) {
    return count > TSLT_MAX_TENSORS
               ? tslt_fail_limit(error, "there are more than %" PRIu64 " tensors", TSLT_MAX_TENSORS)
               : TSLT_OK;
}

#endif
