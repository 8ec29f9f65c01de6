/* The state of `edit --weights` alone: which given tensor each use of a weight is paired with. */
#ifndef TSLT_JOBS_MATCH_ASSIGNMENT_H
#define TSLT_JOBS_MATCH_ASSIGNMENT_H

#include "jobs/match/placing.h"
#include "jobs/match/search.h"

#define TSLT_SETTLE "--base would settle it"

typedef struct tslt_assignment {
    tslt_placing *placing;
    const tslt_plan_entry *given;
    size_t given_count;
    const tslt_weight_use *uses;
    tslt_name_index names; /* of all that the file has, also what the options leave out */
    size_t *direct;        /* for each weight, what is given under its own name or path */
    size_t *sources;       /* for each use */
    bool *is_turned;       /* for each use: it gets its source transposed */
    bool *is_tied;         /* for each use: its values show that it is a table, transposed */
    bool *is_placed;       /* for each given tensor: it is the source of some use */
} tslt_assignment;

static inline const tslt_weight *tslt_assignment_weight(const tslt_assignment *self, size_t use) {
    return &self->placing->weights.items[self->uses[use].weight];
}

/* Whether there is such a source, and the options do not leave it out. */
static inline bool tslt_assignment_takes(const tslt_assignment *self, size_t source) {
    return source != TSLT_ABSENT && !self->given[source].left_out;
}

static inline size_t tslt_assignment_find(const tslt_assignment *self, tslt_string name) {
    return self->names.is_prefix_doubtful ? TSLT_ABSENT
                                          : tslt_name_find(&self->names, TSLT_LITERAL(""), name);
}

/* Whether no use of the weight is to have new values. */
static inline bool tslt_assignment_leaves(const tslt_assignment *self, const tslt_weight *weight) {
    for (size_t i = weight->first_use; i < weight->first_use + weight->use_count; i++)
        if (tslt_assignment_takes(self, self->sources[i]))
            return false;
    return true;
}

/* ---- formulas.c. Adds a problem for each weight that may be more than a copy of one tensor. ----
 */
tslt_status tslt_assignment_check_formulas(const tslt_assignment *assigned);

#endif
