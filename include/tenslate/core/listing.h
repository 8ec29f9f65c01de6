/* What `tenslate ls` shows of a file. */
#ifndef TENSLATE_CORE_LISTING_H
#define TENSLATE_CORE_LISTING_H

#include "tenslate/core/graph.h"
#include "tenslate/core/values.h"

typedef struct tslt_row {
    const tslt_tensor *tensor;
    size_t index; /* in the file */
    /* These are NULL unless asked for, and where the tensor cannot be read. */
    const tslt_statistics *statistics; /* NULL for strings too */
    const char *sha256;                /* of the canonical bytes, in hexadecimal */
    const tslt_tensor *equal_to;       /* the first other row with that type, shape and hash */
} tslt_row;

/* What some of the listed tensors add up to. The sums stop at UINT64_MAX. */
typedef struct tslt_total {
    tslt_string name;
    size_t tensors;
    uint64_t parameters; /* the elements, but for those of training state */
    uint64_t bytes;      /* as tslt_tensor_stored_size */
} tslt_total;

/* How well the file's tensors fill one of its data files. */
typedef struct tslt_data_use {
    uint64_t unused_bytes; /* padding does not count */
    size_t unaligned;      /* tensors whose offset is no multiple of their element's size */
} tslt_data_use;

typedef struct tslt_listing {
    const tslt_file *file;
    const tslt_graph *graph; /* NULL for a file without one */
    bool is_summary, has_statistics, has_hashes;
    bool has_nodes;   /* so the graph has them, with their types */
    size_t row_count; /* 0 in a summary */
    tslt_total total;
    /* Largest first. A group is a name with its numbers folded, as in "layers.*.bias". */
    const tslt_total *types, *groups;
    size_t type_count, group_count;
    const tslt_data_use *data_uses; /* one for each data file */
} tslt_listing;

/* Takes the options "only", "exclude", "role", "sort", "summary", "nodes", "stats" and "hash". Only
 * the last two read values. The listing keeps the file alive. */
TSLT_API tslt_status tslt_listing_open(const tslt_file *file, const tslt_options *options,
                                       tslt_listing **out, tslt_error *error);
TSLT_API void tslt_listing_close(tslt_listing *listing);

/* NULL past the end. */
TSLT_API const tslt_row *tslt_listing_row_at(const tslt_listing *listing, size_t index);

/* Writes what `tenslate ls --json` prints. */
TSLT_API tslt_status tslt_listing_write_json(const tslt_listing *listing, int fd,
                                             tslt_error *error);

#endif
