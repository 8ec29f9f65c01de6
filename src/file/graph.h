/* How a format gives its graph in the form that all share. */
#ifndef TSLT_FILE_GRAPH_H
#define TSLT_FILE_GRAPH_H

#include "file/format.h"
#include "file/links.h"

/* What the format adds lives in `arena` or in the file. */
struct tslt_graph_builder {
    tslt_graph graph;
    tslt_arena *arena;
    unsigned parts; /* TSLT_GRAPH_NODES is set if any other is */
    tslt_node *nodes;
    const tslt_output_type *const **types; /* for each node, those of its outputs, or NULL */
    tslt_node_links *links; /* for each node, if they are asked for and the format has them */
    /* For each tensor of the file, zeroed. */
    tslt_use *uses;
    uint64_t *anchors;
    tslt_pairs functions;
    TSLT_LIST(tslt_op_count) ops;
    tslt_map op_names;
};

/* Makes room for all nodes, if they are asked for. Call it first. */
tslt_status tslt_graph_reserve(tslt_graph_builder *builder, size_t node_count, tslt_error *error);

/* Counts the next node, and sets `*op` to a copy that lasts. */
tslt_status tslt_graph_count_node(tslt_graph_builder *builder, tslt_string *op, tslt_error *error);

/* Where the node that was counted last is to be described. NULL if memory runs out. */
tslt_node *tslt_graph_last_node(tslt_graph_builder *builder);

#endif
