/* The JSON view of both formats: {"messages": [{"message": ..., "body": ...}], "footer": ...}.
 * Only an IPC file has a footer. It holds the schema, and its blocks are worked out anew. */
#ifndef TSLT_FORMATS_ARROW_JSON_H
#define TSLT_FORMATS_ARROW_JSON_H

#include "file/format.h"

#define TSLT_VIEW_TENSORS "Message"
#define TSLT_VIEW_STREAM "Stream"
#define TSLT_VIEW_FILE "File"

tslt_status tslt_arrow_tensor_dump(const tslt_file *file, tslt_sink *sink, tslt_error *error);
tslt_status tslt_arrow_tensor_pack(const char *message, const struct json_t *data,
                                   tslt_output *output, tslt_error *error);

tslt_status tslt_ipc_dump(const tslt_file *file, tslt_sink *sink, tslt_error *error);
tslt_status tslt_ipc_pack(const char *message, const struct json_t *data, tslt_output *output,
                          tslt_error *error);

#endif
