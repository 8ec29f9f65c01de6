/* The entries of a checked sparse tensor in stored order, whatever its layout. */
#ifndef TSLT_TENSOR_SPARSE_ENTRIES_H
#define TSLT_TENSOR_SPARSE_ENTRIES_H

#include "tensor/sparse/kernels.h"

/* One axis, as nodes that each cover a run of entries. */
typedef struct tslt_axis_nodes {
    tslt_index coordinates; /* no type: a node's number is its coordinate */
    tslt_index starts;      /* the first entry of each, then the end; no type: one entry each */
} tslt_axis_nodes;

typedef struct tslt_entries {
    uint64_t count;
    size_t rank;
    const int64_t *shape;
    tslt_arrangement stored;
    tslt_axis_nodes *axes;
} tslt_entries;

/* A scalar is seen as a vector of length 1. */
tslt_status tslt_entries_open(tslt_arena *arena, const tslt_tensor *tensor, tslt_entries *out,
                              tslt_error *error);

/* The coordinates on one axis of `count` entries, at least one, from `first` on. */
void tslt_entries_load(const tslt_entries *entries, size_t axis, uint64_t first, size_t count,
                       uint64_t *out);

/* The row-major positions of at most TSLT_BLOCK entries. */
void tslt_entries_positions(const tslt_entries *entries, uint64_t first, size_t count,
                            uint64_t *out);

/* The node that covers an entry, given the nodes' starts. */
uint64_t tslt_node_of_entry(const tslt_index *starts, uint64_t entry);

#endif
