/* Finding how each weight of a model comes from a checkpoint, and proving it by the values. */
#ifndef TENSLATE_CORE_MATCH_H
#define TENSLATE_CORE_MATCH_H

#include "tenslate/core/jobs.h"

/* A float weight of the model. The exporter's own small constants are not listed. */
typedef struct tslt_match_pair {
    tslt_string name;
    /* The checkpoint's tensors that it comes from; if it is unmatched, the nearest, or none. */
    const tslt_string *from;
    size_t from_count;
    /* "equal", or one or more of "cast", "transposed", "reshaped", "split", "joined", "restacked",
     * "folded", "exp" and "shared", with ", " between them. Empty if `from` is. */
    const char *how;
    bool is_matched;
    /* If it is unmatched: how many of its `total` elements differ from the nearest candidate, and
     * the largest error. `count` is 0 if the two cannot be compared, and `why` then says so. */
    uint64_t count, total;
    double max_abs;
    const char *why;
} tslt_match_pair;

typedef struct tslt_matching tslt_matching;

/* The options "atol" and "rtol" allow errors, as in a diff with the checkpoint second. The result
 * needs neither file to stay open. */
TSLT_API tslt_status tslt_file_match(const tslt_file *model, const tslt_file *checkpoint,
                                     const tslt_options *options, tslt_matching **out,
                                     tslt_error *error);

/* Opens both first. The option "from" is about the model alone. */
TSLT_API tslt_status tslt_match_paths(const char *model, const char *checkpoint,
                                      const tslt_options *options, tslt_matching **out,
                                      tslt_error *error);

/* True if there are weights, and all are matched. */
TSLT_API bool tslt_matching_ok(const tslt_matching *matching);
TSLT_API const tslt_match_pair *tslt_matching_pairs(const tslt_matching *matching, size_t *count);
/* The checkpoint's tensors that no weight comes from. */
TSLT_API const tslt_string *tslt_matching_unused(const tslt_matching *matching, size_t *count);
TSLT_API void tslt_matching_free(tslt_matching *matching);

/* What `tenslate match --json` prints. Pass it to tslt_free. */
TSLT_API tslt_status tslt_matching_json(const tslt_matching *matching, char **out,
                                        tslt_error *error);

/* As tslt_file_edit. `base` may stand in for the option of that name, or be NULL. */
TSLT_API tslt_status tslt_file_edit_from(const tslt_file *file, const tslt_file *weights,
                                         const tslt_file *base, const char *path,
                                         const tslt_options *options, tslt_error *error);

#endif
