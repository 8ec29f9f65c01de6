/* Comparing two files, whatever their formats, layouts and storage.
 *
 * Values are compared as numbers, across types too: NaN equals NaN, -0.0 equals 0.0, and 64-bit
 * integers are exact. With the options "atol" and "rtol", a value `a` of the first file equals `b`
 * of the second if |a - b| <= atol + rtol * |b|, as in numpy.isclose; but
 * the integers of a graph are always exact. "only", "exclude", "role" and "map" choose and rename
 * tensors, and "ignore" leaves out kinds of difference. */
#ifndef TENSLATE_CORE_DIFF_H
#define TENSLATE_CORE_DIFF_H

#include "tenslate/core/jobs.h"

typedef enum tslt_difference_kind {
    TSLT_DIFFERENCE_ADDED,
    TSLT_DIFFERENCE_REMOVED,
    TSLT_DIFFERENCE_RENAMED,
    TSLT_DIFFERENCE_SHAPE,
    TSLT_DIFFERENCE_DTYPE,
    TSLT_DIFFERENCE_VALUES,
    TSLT_DIFFERENCE_METADATA,
    TSLT_DIFFERENCE_GRAPH
} tslt_difference_kind;

typedef struct tslt_difference {
    tslt_difference_kind kind;
    /* The tensor (by its first name), the metadata key, or the node, input or output. */
    tslt_string name;
    /* In a graph, what differs: "node", "op", "inputs", "outputs", "name", "attribute NAME",
     * "graph input", "graph output", "function", "property" or a field of the format's schema. In
     * metadata, "dim_names" for a tensor and "property" for a field of the model. Otherwise empty.
     */
    tslt_string part;
    /* What each file has: a name, shape, type or text, or for values the element at `index`. `data`
     * is NULL where a file has nothing. */
    tslt_string before, after;

    /* For values only, unless they were compared "as stored": then `count` is 0. The errors are
     * those of the elements that differ. They are infinite where a NaN or Inf meets another value,
     * and 0 for strings. */
    uint64_t count;
    uint64_t total;       /* as tslt_tensor_count */
    double max_abs;       /* |a - b| */
    double max_rel;       /* |a - b| / |b| */
    const int64_t *index; /* the first element whose error is max_abs */
    size_t rank;
    double rmse; /* the root mean square of a - b over all elements, to about seven digits */
} tslt_difference;

typedef struct tslt_diff tslt_diff;

/* The result needs neither file to stay open. The files are equal if its count is 0. */
TSLT_API tslt_status tslt_file_diff(const tslt_file *first, const tslt_file *second,
                                    const tslt_options *options, tslt_diff **out,
                                    tslt_error *error);

TSLT_API size_t tslt_diff_count(const tslt_diff *diff);
/* NULL past the end. */
TSLT_API const tslt_difference *tslt_diff_at(const tslt_diff *diff, size_t index);
TSLT_API void tslt_diff_free(tslt_diff *diff);

/* "added", "values" and so on. */
TSLT_API const char *tslt_difference_kind_name(tslt_difference_kind kind);

/* What `tenslate diff --json` prints. Pass it to tslt_free. */
TSLT_API tslt_status tslt_diff_json(const tslt_diff *diff, char **out, tslt_error *error);

#endif
