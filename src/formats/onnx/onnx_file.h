/* ONNX models that were built in memory, as files. */
#ifndef TSLT_FORMATS_ONNX_ONNX_FILE_H
#define TSLT_FORMATS_ONNX_ONNX_FILE_H

#include "file/format.h"
#include "tenslate/onnx.h"

/* A file of the onnx format, for the jobs to `rewrite`. It holds `arena`, which must keep alive the
 * model and all that its blobs refer to. Values lie in raw_data, which may be any blob, or in
 * string_data. `name` is for messages. */
tslt_status tslt_onnx_file_of_model(tslt_arena *arena, const tslt_onnx_model *model,
                                    const char *name, tslt_file **out, tslt_error *error);

/* The same for a changed copy of the model of `input`, whose data files it shares. */
tslt_status tslt_onnx_file_derive(const tslt_file *input, tslt_arena *arena,
                                  const tslt_onnx_model *model, tslt_file **out, tslt_error *error);

#endif
