/* Raising a model's versions without changing what it computes. */
#ifndef TSLT_FORMATS_ONNX_OPSET_H
#define TSLT_FORMATS_ONNX_OPSET_H

#include "formats/onnx/reader.h"

tslt_status tslt_onnx_require_ir(tslt_onnx_model *overlay, int64_t ir, tslt_error *error);

/* Raises the default domain, in an overlay of the file's model, until its Cast takes `dtype`.
 * Refuses if any node would then mean something else. */
tslt_status tslt_onnx_require_cast(const tslt_file *file, tslt_onnx_model *overlay,
                                   tslt_dtype dtype, tslt_error *error);

#endif
