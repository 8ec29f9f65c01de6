/* The values that a model names in other places than its nodes and declarations. */
#ifndef TSLT_GRAPH_MENTIONS_H
#define TSLT_GRAPH_MENTIONS_H

#include "graph/graph.h"

typedef void tslt_graph_value_visit(void *user, uint32_t value);

/* The scales and zero points of quantization annotations. */
void tslt_graph_each_annotated(const tslt_resolved_graph *graph, tslt_graph_value_visit *visit,
                               void *user);

/* The initializers to which training gives new values. */
void tslt_graph_each_trained(const tslt_resolved_graph *graph, tslt_graph_value_visit *visit,
                             void *user);

#endif
