/* What the values of a graph are for, where that limits how they may be stored or computed. */
#ifndef TSLT_GRAPH_PURPOSES_H
#define TSLT_GRAPH_PURPOSES_H

#include "graph/graph.h"

enum {
    /* Shape inference reads its elements, and ONNX Runtime refuses to do that from a data file. */
    TSLT_PURPOSE_SHAPE = 1,
    /* It turns quantised integers into real numbers, or the reverse, if it is a float. */
    TSLT_PURPOSE_SCALE = 2
};

/* Gives a mask of these for each value, following it through copies, branches and calls. */
tslt_status tslt_graph_find_purposes(tslt_arena *arena, const tslt_resolved_graph *graph,
                                     const uint8_t **out, tslt_error *error);

/* Whether an operator takes or gives quantised values. */
bool tslt_op_is_quantised(tslt_string op);

#endif
