/* Where the inputs of a graph's nodes come from, for a format in which a name alone cannot say. */
#ifndef TSLT_FILE_LINKS_H
#define TSLT_FILE_LINKS_H

#include "base/map.h"
#include "tenslate/core/graph.h"

/* A part for tslt_graph_open_with that is not public. */
#define TSLT_GRAPH_LINKS 256u

typedef enum tslt_link_kind {
    TSLT_LINK_PLAIN,
    TSLT_LINK_MODEL_INPUT,
    TSLT_LINK_BODY_INPUT, /* `node` holds the body, and passes the value in */
    TSLT_LINK_BODY_OUTPUT /* a result of one of the node's own bodies */
} tslt_link_kind;

typedef struct tslt_link {
    tslt_string name;
    tslt_link_kind kind;
    size_t node, tensor; /* that makes the value, and that holds it; each may be TSLT_ABSENT */
} tslt_link;

/* A subgraph or a function. */
typedef struct tslt_body {
    size_t number;
    tslt_string label; /* "then_branch", or the function's name */
    size_t holder;     /* a node, or TSLT_ABSENT */
    const struct tslt_body *outer;
} tslt_body;

typedef struct tslt_node_links {
    tslt_string path;
    const tslt_body *body;       /* NULL at the top */
    TSLT_LIST(tslt_link) inputs; /* the node's own, and then the results of its bodies */
} tslt_node_links;

/* One for each node. NULL if they were not asked for, or if the format's names are unique. */
const tslt_node_links *tslt_graph_links(const tslt_graph *graph);

#endif
