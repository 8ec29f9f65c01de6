/* Searching a checkpoint for the recipe of each use of a weight. Names say what to try first, an
 * index of values what to try next, and only the values decide. */
#ifndef TSLT_JOBS_MATCH_SEARCH_H
#define TSLT_JOBS_MATCH_SEARCH_H

#include "jobs/match/names.h"
#include "jobs/match/recipe.h"

/* Whether a recipe that gives the weight is also the one that the exporter followed. */
typedef enum tslt_certainty {
    TSLT_CERTAIN,
    TSLT_CERTAIN_BUT_FOR_TWINS, /* a tensor that equals a source might be the true source */
    TSLT_DOUBTFUL_NORM,         /* another BatchNorm gives the same */
    TSLT_DOUBTFUL               /* the values are too plain to show how they were made */
} tslt_certainty;

/* How many different values a tensor seems to have. The more, the more a match of values proves. */
typedef enum tslt_variety {
    TSLT_VARIETY_UNKNOWN,
    TSLT_UNIFORM,
    TSLT_TWO_VALUES, /* as a mask has */
    TSLT_VARIED
} tslt_variety;

/* What is found about one use. */
typedef struct tslt_origin {
    const tslt_recipe *recipe; /* if it is not proven, the nearest; NULL if nothing fits */
    bool is_proven;
    tslt_certainty certainty;
    double miss;     /* the share of elements in which the nearest differs */
    size_t expected; /* the tensor that names point to, or TSLT_ABSENT */
    /* What `match` concludes. Without either it is one of the exporter's own constants. */
    bool is_matched, is_unmatched;
    const char *why; /* it is unmatched, if that is not a difference from `recipe` */
} tslt_origin;

typedef struct tslt_search {
    tslt_arena *arena;
    tslt_error *error;
    tslt_tolerance tolerance;
    tslt_weights weights;
    const tslt_tensor *const *sources; /* the checkpoint's tensors */
    size_t source_count;
    tslt_name_index names;
    tslt_origin *origins;    /* for each use */
    tslt_variety *varieties; /* for each weight */
    bool *is_used;           /* for each source */
    struct tslt_value_index *values;
    struct tslt_norms *norms;
} tslt_search;

/* Finds the origin of every use of a float weight. All lives in the arena. */
tslt_status tslt_search_run(tslt_search *search, tslt_arena *arena, const tslt_file *model,
                            const tslt_file *checkpoint, tslt_tolerance tolerance,
                            tslt_error *error);

/* Whether a tensor is floats that can be read and compared. */
static inline bool tslt_is_real(const tslt_tensor *tensor) {
    return tslt_dtype_kind(tensor->dtype) == TSLT_KIND_FLOAT && tslt_dtype_width(tensor->dtype) &&
           tensor->count && tensor->role != TSLT_ROLE_STATE;
}

static inline const tslt_tensor *tslt_search_weight(const tslt_search *search, size_t use) {
    return search->weights.items[search->weights.uses.items[use].weight].tensor;
}

static inline bool tslt_search_is_uniform(const tslt_search *search, size_t use) {
    return search->varieties[search->weights.uses.items[use].weight] == TSLT_UNIFORM;
}

/* Whether an index, which may be TSLT_ABSENT, is that of a tensor that can be a source. A sparse
 * one may have too many elements to count. */
static inline bool tslt_search_can_take(const tslt_search *search, size_t source) {
    return source != TSLT_ABSENT && tslt_is_real(search->sources[source]) &&
           search->sources[source]->count <= INT64_MAX / sizeof(double);
}

/* Judges a real tensor by its two ends. */
tslt_status tslt_variety_of(const tslt_tensor *tensor, tslt_variety *out, tslt_error *error);

/* ---- attempts.c. These do nothing for a use whose origin is proven. ---- */

/* Proves the recipe, or keeps it if it is the nearest so far. */
tslt_status tslt_search_try(tslt_search *search, size_t use, const tslt_recipe *recipe,
                            tslt_certainty certainty);

/* Tries each way to make the weight of this one tensor. */
tslt_status tslt_search_try_source(tslt_search *search, size_t use, size_t source,
                                   tslt_certainty certainty);

/* ---- stacks.c and folds.c ---- */

tslt_status tslt_search_recurrent(tslt_search *search, size_t use);
tslt_status tslt_search_joined(tslt_search *search, size_t use);

/* Tries the kernel as this tensor with a BatchNorm folded in, and with it the node's bias. */
tslt_status tslt_search_folded(tslt_search *search, size_t use, size_t source,
                               tslt_certainty certainty);

/* ---- values.c ---- */

#define TSLT_MOST_CANDIDATES 32

typedef struct tslt_candidates {
    size_t items[TSLT_MOST_CANDIDATES];
    size_t count;
} tslt_candidates;

/* The tensors that, in the weight's type, have its element `at` at their start, or where a half, a
 * third or a quarter of them starts. Unused ones come first. */
tslt_status tslt_search_by_value(tslt_search *search, const tslt_tensor *weight, uint64_t at,
                                 tslt_candidates *out);

/* Unused tensors whose first elements are those of a kernel, times one factor. `run` neighbours in
 * it are of one channel. */
tslt_status tslt_search_by_ratio(tslt_search *search, const tslt_tensor *kernel, uint64_t run,
                                 tslt_candidates *out);

/* Unused tensors with as many elements. */
tslt_status tslt_search_by_count(tslt_search *search, uint64_t count, tslt_candidates *out);

#endif
