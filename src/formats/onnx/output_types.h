/* The inferred types of nodes' outputs, in their public form. */
#ifndef TSLT_FORMATS_ONNX_OUTPUT_TYPES_H
#define TSLT_FORMATS_ONNX_OUTPUT_TYPES_H

#include "file/graph.h"
#include "graph/graph.h"

typedef struct tslt_onnx_output_types tslt_onnx_output_types;

/* Runs inference in `scratch`. The types that it gives later live in `arena`. */
tslt_status tslt_onnx_output_types_new(tslt_arena *scratch, const tslt_resolved_graph *graph,
                                       tslt_arena *arena, tslt_onnx_output_types **out,
                                       tslt_error *error);

tslt_status tslt_onnx_output_types_of(tslt_onnx_output_types *self, const tslt_graph_node *node,
                                      const tslt_output_type *const **out, tslt_error *error);

#endif
