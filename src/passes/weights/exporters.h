/* Reading what PyTorch's exporters note on nodes and values. */
#ifndef TSLT_PASSES_WEIGHTS_EXPORTERS_H
#define TSLT_PASSES_WEIGHTS_EXPORTERS_H

#include "graph/graph.h"
#include "passes/weights.h"

/* Sets the use's `module` and `is_folded`. */
tslt_status tslt_exporters_describe_node(tslt_arena *arena, const tslt_onnx_node *node,
                                         tslt_weight_use *use, tslt_error *error);

/* Sets each weight's `is_nameless`, `is_computed`, `origins` and `is_formula`. */
tslt_status tslt_exporters_describe_weights(tslt_arena *arena, const tslt_resolved_graph *graph,
                                            tslt_weights *weights, tslt_error *error);

/* Whether the node is the Identity that the tracing exporter puts in place of a parameter which
 * equals another. */
bool tslt_exporters_is_alias(const tslt_resolved_graph *graph, const tslt_graph_node *node);

#endif
