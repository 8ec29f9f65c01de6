/* The functions of the onnx and onnx-tensor formats, beside those that open. */
#ifndef TSLT_FORMATS_ONNX_HOOKS_H
#define TSLT_FORMATS_ONNX_HOOKS_H

#include "file/format.h"

tslt_status tslt_onnx_verify(const tslt_file *file, tslt_findings *findings, tslt_error *error);

tslt_status tslt_onnx_write_model(const tslt_contents *contents, const tslt_options *options,
                                  tslt_output *output, tslt_error *error);
tslt_status tslt_onnx_write_value(const tslt_contents *contents, const tslt_options *options,
                                  tslt_output *output, tslt_error *error);

tslt_status tslt_onnx_exempt(const tslt_file *file, const tslt_options *options,
                             tslt_exemption *exemptions, tslt_error *error);
tslt_status tslt_onnx_rewrite(const tslt_file *file, const tslt_changes *changes,
                              const tslt_options *options, tslt_output *output, tslt_error *error);

tslt_status tslt_onnx_list_nodes(const tslt_file *file, tslt_graph_builder *graph,
                                 tslt_error *error);

tslt_status tslt_onnx_list_facts(const tslt_file *file, tslt_facts *facts, tslt_error *error);

tslt_status tslt_onnx_dump(const tslt_file *file, tslt_sink *sink, tslt_error *error);
tslt_status tslt_onnx_pack_model(const char *message, const struct json_t *data,
                                 tslt_output *output, tslt_error *error);
tslt_status tslt_onnx_pack_value(const char *message, const struct json_t *data,
                                 tslt_output *output, tslt_error *error);

#endif
