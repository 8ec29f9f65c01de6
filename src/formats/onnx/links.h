#ifndef TSLT_FORMATS_ONNX_LINKS_H
#define TSLT_FORMATS_ONNX_LINKS_H

#include "file/graph.h"
#include "graph/graph.h"

/* Fills in the builder's links, but for their paths, once all nodes are listed. `listed` has the
 * builder's index of each resolved node. */
tslt_status tslt_onnx_link_nodes(const tslt_resolved_graph *resolved, const size_t *listed,
                                 tslt_graph_builder *graph, tslt_error *error);

#endif
