/* Signs that an exporter computed a weight, so that pairing by names would give a wrong model.
 * Tensors that --only or --exclude leave out are signs too. */
#include "jobs/match/assignment.h"

#include <math.h>

#define NORM_SLOTS 4099
#define SIDE 16         /* of the corner of a matrix whose values are looked at */
#define FEWEST_FITTED 8 /* fewer values fit a line by chance */

/* Kinds of given tensor that a module may hold. Any other number is a placed matrix or kernel with
 * so many elements. */
#define PLACED 0
#define SKIPPED UINT64_MAX /* left out by the options, and without a place in the graph */

typedef struct checker {
    const tslt_assignment *assigned;
    tslt_placing *placing;
    tslt_map held; /* from a kind and a module, to the first such tensor at any depth in it */
    bool has_held;
    /* By channels, modulo NORM_SLOTS: how many more BatchNorms are given than the graph shows. */
    int64_t *lost_norms;
} checker;

static tslt_string key_of(const checker *self, uint64_t kind, tslt_string module) {
    return tslt_arena_printf(self->placing->arena, "%" PRIu64 " %.*s", kind, (int)module.size,
                             module.size ? module.data : "");
}

static tslt_status add_held(checker *self, uint64_t kind, size_t source) {
    tslt_string module = tslt_name_in_model(&self->assigned->names, source);
    TSLT_NEED(module.data, self->placing->error);
    do {
        module = tslt_name_module(module);
        tslt_string key = key_of(self, kind, module);
        size_t *first = key.data ? tslt_map_at(&self->held, self->placing->arena, key) : NULL;
        TSLT_NEED(first, self->placing->error);
        if (*first != TSLT_ABSENT)
            break;
        *first = source;
    } while (module.size);
    return TSLT_OK;
}

static tslt_status list_held(checker *self) {
    const tslt_assignment *assigned = self->assigned;
    for (size_t i = 0; i < assigned->given_count; i++) {
        const tslt_plan_entry *given = &assigned->given[i];
        /* A bias has no place if it was zeros. */
        if (given->left_out && !assigned->is_placed[i] && !tslt_is_bookkeeping(given->tensor) &&
            !tslt_string_ends(given->name, "bias"))
            TSLT_TRY(add_held(self, SKIPPED, i));
        if (given->left_out || !assigned->is_placed[i])
            continue;
        TSLT_TRY(add_held(self, PLACED, i));
        /* MultiheadAttention has matrices of that size which come from in_proj_weight. */
        if (given->tensor->rank > 1 && tslt_is_real(given->tensor) &&
            !tslt_string_ends(given->name, "out_proj.weight"))
            TSLT_TRY(add_held(self, given->tensor->count, i));
    }
    self->has_held = true;
    return TSLT_OK;
}

static tslt_status find_held(checker *self, uint64_t kind, tslt_string module, size_t *out) {
    if (!self->has_held)
        TSLT_TRY(list_held(self));
    tslt_string key = key_of(self, kind, module);
    TSLT_NEED(key.data, self->placing->error);
    *out = tslt_map_get(&self->held, key);
    return TSLT_OK;
}

static void report_folded(const checker *self, size_t source, const tslt_weight *weight) {
    if (source != TSLT_ABSENT)
        tslt_problems_add(&self->placing->problems,
                          "the exporter may have folded %s into %s too; " TSLT_SETTLE,
                          tslt_quote(self->assigned->given[source].name).text,
                          tslt_quote(weight->tensor->name).text);
}

/* ---- A BatchNorm in a kernel ---- */

static int64_t *lost_norms_of(const checker *self, size_t kernel_use) {
    const tslt_tensor *kernel = tslt_assignment_weight(self->assigned, kernel_use)->tensor;
    unsigned axis = self->assigned->uses[kernel_use].channel_axis;
    return kernel->rank > 1 ? &self->lost_norms[(uint64_t)kernel->shape[axis] % NORM_SLOTS] : NULL;
}

static void count_lost_norms(const checker *self) {
    const tslt_assignment *assigned = self->assigned;
    for (size_t i = 0; i < assigned->given_count; i++)
        if (!assigned->is_placed[i] && tslt_string_ends(assigned->given[i].name, "running_var"))
            self->lost_norms[assigned->given[i].tensor->count % NORM_SLOTS]++;
    for (size_t i = 0; i < self->placing->weights.uses.count; i++) {
        const tslt_weight_use *about = &assigned->uses[i];
        const tslt_weight *weight = tslt_assignment_weight(assigned, i);
        int64_t *lost = about->job == TSLT_WEIGHT_KERNEL ? lost_norms_of(self, i) : NULL;
        if (lost && i == weight->first_use && about->module.data &&
            (about->is_folded || weight->is_computed))
            --*lost;
    }
}

/* The exporter's notes may have been stripped, or the layers fused before the export. Then the
 * signs are the name that it gives a bias which it made, and a lost BatchNorm of the right size. */
static bool may_hold_norm(const checker *self, size_t use) {
    const tslt_weight_use *uses = self->assigned->uses, *about = &uses[use];
    if (about->job != TSLT_WEIGHT_KERNEL && about->job != TSLT_WEIGHT_KERNEL_BIAS)
        return false;
    if (about->is_folded || about->is_normalised || about->first == TSLT_ABSENT)
        return about->is_folded;
    const int64_t *lost = lost_norms_of(self, about->first);
    return (lost && *lost > 0) ||
           (about->bias != TSLT_ABSENT && tslt_string_ends(uses[about->bias].name, "weight_bias"));
}

static tslt_status check_norm(const checker *self, size_t use) {
    const tslt_assignment *assigned = self->assigned;
    const tslt_weight *weight = tslt_assignment_weight(assigned, use);
    /* A path, or a name that the exporter made up, can only mean the stored values themselves. */
    bool is_literal =
        weight->is_nameless ||
        tslt_string_equal(assigned->given[assigned->sources[use]].name, weight->tensor->path) ||
        tslt_string_ends(weight->tensor->name, "weight_bias");
    bool is_equal = true;
    if (!is_literal && may_hold_norm(self, use))
        TSLT_TRY(tslt_tensors_are_equal(self->placing->changes[use].tensor, weight->tensor,
                                        &is_equal, self->placing->error));
    if (!is_equal)
        tslt_problems_add(&self->placing->problems,
                          "the model's %s %s a BatchNorm folded into it; " TSLT_SETTLE,
                          tslt_quote(weight->tensor->name).text,
                          assigned->uses[use].is_folded ? "has" : "may have");
    return TSLT_OK;
}

/* ---- A formula in a Linear's weight ---- */

typedef double corner[SIDE][SIDE];

/* What lies outside a small matrix stays zero. */
static tslt_status read_corner(const tslt_tensor *matrix, corner out, tslt_error *error) {
    uint64_t height = (uint64_t)matrix->shape[0], width = (uint64_t)matrix->shape[1];
    for (size_t row = 0; row < tslt_min(height, SIDE); row++)
        TSLT_TRY(tslt_read_doubles(matrix, row * width, tslt_min(width, SIDE), out[row], error));
    return TSLT_OK;
}

/* Training moves each element its own way, but a formula moves them together. So this gives 1 if
 * the stored values are far from the given ones and close to a * given + b, apart from zeros that a
 * mask may have made; -1 if not; and 0 if they are too few to tell. */
static int judge_row(const double *given, const double *stored) {
    double count = 0, x = 0, y = 0, xx = 0, xy = 0, yy = 0, distance = 0;
    for (size_t i = 0; i < SIDE; i++) {
        distance += (given[i] - stored[i]) * (given[i] - stored[i]);
        if (stored[i] == 0)
            continue;
        count++;
        x += given[i];
        y += stored[i];
        xx += given[i] * given[i];
        xy += given[i] * stored[i];
        yy += stored[i] * stored[i];
    }
    if (count < FEWEST_FITTED)
        return 0;
    /* Sums of squares: about the means, and about the best line. */
    double given_spread = xx - x * x / count, spread = yy - y * y / count;
    if (!(given_spread > 1e-9 * xx && spread > 1e-9 * yy))
        return -1;
    double residue = spread - pow(xy - x * y / count, 2) / given_spread;
    return residue < spread / 5 && distance > yy / 100 && distance > 9 * residue ? 1 : -1;
}

static bool is_rescaled(corner given, corner stored, bool is_turned) {
    int votes = 0;
    for (size_t row = 0; row < SIDE; row++) {
        double line[SIDE];
        for (size_t i = 0; i < SIDE; i++)
            line[i] = is_turned ? stored[i][row] : stored[row][i];
        votes += judge_row(given[row], line);
    }
    return votes > 0;
}

static tslt_status check_values(const checker *self, const tslt_plan_entry *given,
                                const tslt_tensor *weight) {
    corner new = {{0}}, old = {{0}};
    if (!tslt_is_real(given->tensor) || !tslt_is_real(weight) || weight->fault)
        return TSLT_OK;
    TSLT_TRY(read_corner(given->tensor, new, self->placing->error));
    TSLT_TRY(read_corner(weight, old, self->placing->error));
    /* A square one may not have been transposed at all. */
    if (is_rescaled(new, old, true) ||
        (weight->shape[0] == weight->shape[1] && is_rescaled(new, old, false)))
        tslt_problems_add(&self->placing->problems,
                          "the model's %s looks like %s scaled, shifted or masked, so the exporter "
                          "may have folded a formula into it; " TSLT_SETTLE,
                          tslt_quote(weight->name).text, tslt_quote(given->name).text);
    return TSLT_OK;
}

/* The default exporter notes what a weight is made of. The tracing one does not, and gives a
 * formula's result the same kind of name as a plain transpose. */
static tslt_status check_linear(checker *self, size_t use) {
    const tslt_assignment *assigned = self->assigned;
    const tslt_weight *weight = tslt_assignment_weight(assigned, use);
    size_t source = assigned->sources[use], skipped;
    if (weight->is_formula)
        tslt_problems_add(&self->placing->problems,
                          "the exporter folded a formula into %s, so that is not just %s "
                          "transposed; " TSLT_SETTLE,
                          tslt_quote(weight->tensor->name).text,
                          tslt_quote(assigned->given[source].name).text);
    if (weight->origins.count)
        return TSLT_OK;
    tslt_string module = tslt_name_module(self->placing->changes[use].name);
    TSLT_TRY(find_held(self, SKIPPED, module, &skipped));
    report_folded(self, skipped, weight);
    return check_values(self, &assigned->given[source], weight->tensor);
}

/* ---- A weight that stays as it is must not have been computed from one that changes. ---- */

static tslt_status check_left(checker *self, const tslt_weight *weight) {
    const tslt_assignment *assigned = self->assigned;
    const tslt_weight_use *use = &assigned->uses[weight->first_use];
    size_t stale = TSLT_ABSENT;
    for (size_t i = 0; i < weight->origins.count; i++) {
        size_t source = tslt_assignment_find(assigned, weight->origins.items[i]);
        stale =
            tslt_assignment_takes(assigned, source) && assigned->is_placed[source] ? source : stale;
    }
    bool is_unexplained = !weight->origins.count && tslt_is_real(weight->tensor);
    /* A layer's own weight was simply not given, unless its module has another of its size. */
    if (is_unexplained && use->job < TSLT_WEIGHT_PARAMETER)
        TSLT_TRY(find_held(self, PLACED, use->module, &stale));
    else if (is_unexplained && use->module.data && weight->tensor->rank > 1 &&
             (use->job == TSLT_WEIGHT_MATRIX || use->job == TSLT_WEIGHT_KERNEL) &&
             assigned->sources[weight->first_use] == TSLT_ABSENT)
        TSLT_TRY(find_held(self, weight->tensor->count, use->module, &stale));
    report_folded(self, stale, weight);
    return TSLT_OK;
}

tslt_status tslt_assignment_check_formulas(const tslt_assignment *assigned) {
    tslt_placing *placing = assigned->placing;
    const tslt_weights *weights = &placing->weights;
    checker self = {.assigned = assigned,
                    .placing = placing,
                    .lost_norms = TSLT_NEW_ARRAY(placing->arena, int64_t, NORM_SLOTS)};
    TSLT_NEED(self.lost_norms, placing->error);
    count_lost_norms(&self);
    for (size_t i = 0; i < weights->uses.count; i++) {
        const tslt_tensor *values = placing->changes[i].tensor;
        if (!values)
            continue;
        TSLT_TRY(check_norm(&self, i));
        if (assigned->is_turned[i] && !assigned->is_tied[i] &&
            !(i && placing->changes[i - 1].tensor == values))
            TSLT_TRY(check_linear(&self, i));
    }
    for (size_t i = 0; i < weights->count; i++)
        if (weights->items[i].is_computed && tslt_assignment_leaves(assigned, &weights->items[i]))
            TSLT_TRY(check_left(&self, &weights->items[i]));
    return TSLT_OK;
}
