/* The part of tenslate/samediff.h that does not follow from the schema. */
#ifndef TENSLATE_CORE_SAMEDIFF_H
#define TENSLATE_CORE_SAMEDIFF_H

#include "tenslate/core/tensor.h"
#include "tenslate/flatbuffers.h"

struct tslt_samediff_array_draft;

/* The opNum by which ND4J finds the custom op of this name, such as "matmul". */
TSLT_API int64_t tslt_samediff_op_hash(tslt_string name);

/* A FlatArray of the tensor's values. The builder keeps the tensor, and reads it only when the
 * graph is written. A type that ND4J cannot load is refused. */
TSLT_API tslt_status tslt_samediff_array_of_tensor(tslt_flat_builder *builder,
                                                   const tslt_tensor *tensor,
                                                   struct tslt_samediff_array_draft **out,
                                                   tslt_error *error);

#endif
