/* The options of a job, parsed. */
#ifndef TSLT_FILE_OPTIONS_H
#define TSLT_FILE_OPTIONS_H

#include "base/arena.h"
#include "tenslate/core/file.h"

typedef TSLT_LIST(const char *) tslt_texts;
typedef TSLT_LIST(tslt_pair) tslt_pairs;

/* A format, and what followed the colon in "onnx-tensor:sequence". Either may be NULL. */
typedef struct tslt_format_choice {
    const struct tslt_format *format;
    const char *variant;
} tslt_format_choice;

/* One axis of --shape: a length, a symbol, or neither. */
typedef struct tslt_axis {
    int64_t length; /* -1 unless it is given */
    tslt_string symbol;
} tslt_axis;

typedef struct tslt_input_shape {
    tslt_string name;
    TSLT_LIST(tslt_axis) axes;
} tslt_input_shape;

#define TSLT_LOWEST_IR (-1)

typedef enum tslt_sort {
    TSLT_SORT_NONE,
    TSLT_SORT_SIZE,
    TSLT_SORT_NAME
} tslt_sort;

struct tslt_options {
    tslt_arena *arena;
    tslt_format_choice from, to;
    const char *variant; /* of the model in a folder */
    bool no_map;
    bool force;
    bool notes_losses;     /* the job names what it leaves behind, so opening need not */
    bool lists_folders;    /* opening a folder only lists it, and gives a file without a format */
    bool prefers_one_file; /* to an index with one shard */

    tslt_texts only, exclude, keep, outputs;
    uint32_t roles; /* a mask; 0 for all */
    const char *map;
    tslt_texts strip_prefix;
    tslt_dtype dtype; /* TSLT_DTYPE_UNKNOWN unless asked */
    bool saturate;
    bool dequantize;
    bool has_layout;
    tslt_layout layout;
    bool external, inlined;
    uint64_t shard_size; /* 0 unless asked */
    const char *quantize;
    struct tslt_quantisation *quantisation; /* its account, in the copy that a job makes */

    /* For graphs. The numbers are 0 unless asked. */
    tslt_texts inputs;
    TSLT_LIST(tslt_input_shape) shapes;
    TSLT_LIST(tslt_axis) dims; /* each has both a symbol and a length */
    int64_t opset, ir;
    bool infer, simplify, normalize;
    tslt_dtype compute;

    const char *weights, *base;
    tslt_pairs set_meta; /* --delete-meta too, as a value with no `data` */
    tslt_pairs renames;

    tslt_sort sort;
    bool summary, stats, hash, nodes;

    double atol, rtol;
    uint32_t ignored; /* a mask of kinds of difference */
    bool finite, strict;
    bool for_runtime;
    bool is_in_folder; /* the file is verified as one of a folder's */
};

/* What --shape says of an input, or NULL. */
const tslt_input_shape *tslt_options_shape(const tslt_options *options, tslt_string name);

/* The defaults in place of NULL. */
const tslt_options *tslt_options_or_defaults(const tslt_options *options);

#endif
