/* The part of tenslate/samediff.h that does not follow from the schema. */
#ifndef TENSLATE_CORE_SAMEDIFF_H
#define TENSLATE_CORE_SAMEDIFF_H

#include "tenslate/core/tensor.h"
#include "tenslate/flatbuffers.h"

struct tslt_samediff_array_draft;

/* The opNum by which ND4J finds the custom op of this name, such as "matmul". */
TSLT_API int64_t tslt_samediff_op_hash(tslt_string name);

#endif
