/* A model's graph, the same for every format. */
#ifndef TENSLATE_CORE_GRAPH_H
#define TENSLATE_CORE_GRAPH_H

#include "tenslate/core/file.h"

typedef struct tslt_node {
    tslt_string name;  /* may be empty */
    tslt_string op;    /* "MatMul", or "com.microsoft.Attention" outside the default domain */
    tslt_string scope; /* the path of the subgraph or function around it; empty at the top */
    const tslt_string *inputs;
    size_t input_count;
    const tslt_string *outputs;
    size_t output_count;
    /* Equal values give equal text. A tensor or subgraph is only named: it is listed apart. */
    const tslt_pair *attributes;
    size_t attribute_count;
    uint64_t context; /* a hash of the names around it, which hold when nodes move; 0 at the top */
} tslt_node;

/* The nodes that take a tensor as input. */
typedef struct tslt_use {
    const tslt_node *node; /* the first of them, or NULL */
    size_t input;          /* which of its inputs the tensor is */
    size_t count;
} tslt_use;

typedef struct tslt_op_count {
    tslt_string op;
    size_t count;
} tslt_op_count;

typedef struct tslt_graph {
    const tslt_node *nodes; /* those of subgraphs and functions too */
    size_t node_count;
    const tslt_use *uses;     /* one for each tensor of the file */
    const tslt_op_count *ops; /* most frequent first */
    size_t op_count;
    const tslt_pair *functions; /* the model's own operators, each with its signature */
    size_t function_count;
    /* For each tensor of the file, a hash of its place by names, like a node's context. It is 0 for
     * a value of the top graph, whose name is enough. */
    const uint64_t *anchors;
} tslt_graph;

/* `*out` is NULL for a file without a graph. */
TSLT_API tslt_status tslt_graph_open(const tslt_file *file, tslt_graph **out, tslt_error *error);
TSLT_API void tslt_graph_close(tslt_graph *graph);

#endif
