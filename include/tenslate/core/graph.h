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
    /* Those of subgraphs and functions too; NULL unless asked for. Prefer tslt_graph_node_at. */
    const tslt_node *nodes;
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

/* A length is a number, or an expression in the symbols of the graph's inputs, or not known. */
typedef struct tslt_axis_length {
    int64_t number;         /* -1 unless it is a number */
    tslt_string expression; /* such as "batch*(n + 1)//2"; `data` is NULL unless it is one */
} tslt_axis_length;

/* What is known of a node's output before the graph runs. */
typedef struct tslt_output_type {
    /* An element type's name, or a type such as "sequence<float32>". NULL if it is not known. */
    const char *name;
    tslt_dtype dtype; /* TSLT_DTYPE_UNKNOWN for what is no tensor */
    int rank;         /* -1 if it is not known, and for what is no tensor */
    const tslt_axis_length *shape;
} tslt_output_type;

/* What costs memory for each node, and so is made only if asked for. */
enum {
    TSLT_GRAPH_NODES = 1,
    TSLT_GRAPH_ATTRIBUTES = 2, /* the nodes, with their attributes as text */
    TSLT_GRAPH_TYPES = 4       /* the nodes, with the types of their outputs */
};

/* `*out` is NULL for a file without a graph. The first asks for TSLT_GRAPH_ATTRIBUTES. */
TSLT_API tslt_status tslt_graph_open(const tslt_file *file, tslt_graph **out, tslt_error *error);
TSLT_API tslt_status tslt_graph_open_with(const tslt_file *file, unsigned parts, tslt_graph **out,
                                          tslt_error *error);
TSLT_API void tslt_graph_close(tslt_graph *graph);

/* NULL past the end, and if the nodes were not asked for. */
TSLT_API const tslt_node *tslt_graph_node_at(const tslt_graph *graph, size_t index);

/* Never NULL. Without TSLT_GRAPH_TYPES, and in a graph that is not ONNX, nothing is known. */
TSLT_API const tslt_output_type *tslt_graph_output_type(const tslt_graph *graph, size_t node,
                                                        size_t output);

#endif
