/* Which tensors of a model its readers would still find in a data file. */
#ifndef TSLT_FORMATS_ONNX_MOVABLE_H
#define TSLT_FORMATS_ONNX_MOVABLE_H

#include "formats/onnx/reader.h"

/* Sets one flag for each tensor of the file. */
tslt_status tslt_onnx_find_movable(const tslt_file *file, bool *movable, tslt_error *error);

#endif
