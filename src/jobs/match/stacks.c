/* Weights that are several tensors end to end: those of recurrent layers, and fused projections. */
#include "jobs/match/search.h"

#define SAMPLE 16
#define MOST_SEGMENTS 4

/* Whether `count` elements of the weight from `at` on are those of a source from `first` on. Only a
 * few are compared: the proof comes later. */
static tslt_status looks_same(const tslt_search *search, const tslt_tensor *weight, uint64_t at,
                              size_t source, uint64_t first, uint64_t count, bool *out) {
    double found[SAMPLE], stored[SAMPLE];
    uint8_t rounded[sizeof stored];
    count = tslt_min(count, SAMPLE);
    TSLT_TRY(tslt_read_doubles(weight, at, count, found, search->error));
    TSLT_TRY(tslt_read_doubles(search->sources[source], first, count, stored, search->error));
    *out = tslt_cast_elements(TSLT_FLOAT64, stored, weight->dtype, rounded, count, true) == count &&
           !tslt_elements_compare((tslt_dtype[]){TSLT_FLOAT64, weight->dtype},
                                  (const uint8_t *[]){(uint8_t *)found, rounded}, count,
                                  search->tolerance)
                .count;
    return TSLT_OK;
}

/* A recurrent weight has a segment for each direction, and a bias two: of the input and of the
 * hidden state. Each segment is one tensor, with its gates in another order. */
typedef struct stack {
    const tslt_weight_use *use;
    const tslt_tensor *weight;
    size_t segment_count, sources[MOST_SEGMENTS];
    uint64_t size; /* of a segment */
    int64_t rows;  /* in a gate */
} stack;

static bool can_be_segment(const tslt_search *search, const stack *self, size_t source) {
    const tslt_tensor *tensor =
        tslt_search_can_take(search, source) ? search->sources[source] : NULL;
    return tensor && tensor->count == self->size && tensor->rank == self->weight->rank - 1 &&
           tensor->shape[0] == self->rows * self->use->gate_count;
}

static tslt_status try_stack(tslt_search *search, size_t use, const stack *self,
                             tslt_certainty certainty) {
    tslt_recipe recipe = {.is_restacked = true};
    for (size_t i = 0; i < self->segment_count; i++) {
        if (!can_be_segment(search, self, self->sources[i]))
            return TSLT_OK;
        for (unsigned gate = 0; gate < self->use->gate_count; gate++)
            recipe.pieces[recipe.piece_count++] =
                (tslt_piece){.source = self->sources[i],
                             .first = self->use->gates[gate] * self->rows,
                             .count = self->rows};
    }
    return tslt_search_try(search, use, &recipe, certainty);
}

/* Tries the tensors that PyTorch names after `first`, which is some layer's weight_ih. */
static tslt_status try_by_name(tslt_search *search, size_t use, stack *self, size_t first,
                               tslt_certainty certainty) {
    static const char *const biases[] = {"bias_ih", "bias_hh"};
    bool is_bias = self->use->job == TSLT_WEIGHT_RECURRENT_BIAS;
    const char *own = self->use->job == TSLT_WEIGHT_RECURRENT_INPUT ? "weight_ih" : "weight_hh";
    for (size_t i = 0; i < self->segment_count; i++) {
        size_t found =
            tslt_name_sibling(&search->names, first, "weight_ih", is_bias ? biases[i % 2] : own);
        if (found != TSLT_ABSENT && (is_bias ? i >= 2 : i >= 1))
            found = tslt_name_sibling(&search->names, found, "", "_reverse");
        self->sources[i] = found;
    }
    return try_stack(search, use, self, certainty);
}

static tslt_status try_by_value(tslt_search *search, size_t use, stack *self) {
    uint64_t gate = self->size / self->use->gate_count;
    for (size_t i = 0; i < self->segment_count; i++) {
        tslt_candidates found;
        bool is_same = false;
        TSLT_TRY(tslt_search_by_value(search, self->weight, i * self->size, &found));
        for (size_t k = 0; k < found.count && !is_same; k++) {
            self->sources[i] = found.items[k];
            if (can_be_segment(search, self, found.items[k]))
                TSLT_TRY(looks_same(search, self->weight, i * self->size, found.items[k],
                                    self->use->gates[0] * gate, gate, &is_same));
        }
        if (!is_same)
            return TSLT_OK;
    }
    return try_stack(search, use, self, TSLT_CERTAIN_BUT_FOR_TWINS);
}

tslt_status tslt_search_recurrent(tslt_search *search, size_t use) {
    const tslt_weight_use *about = &search->weights.uses.items[use];
    const tslt_tensor *weight = tslt_search_weight(search, use);
    size_t halves = about->job == TSLT_WEIGHT_RECURRENT_BIAS ? 2 : 1;
    if (weight->rank != 4 - halves || weight->shape[0] > 2 ||
        weight->shape[1] % (int64_t)(halves * about->gate_count))
        return TSLT_OK;
    stack self = {.use = about,
                  .weight = weight,
                  .segment_count = (size_t)weight->shape[0] * halves,
                  .rows = weight->shape[1] / (int64_t)(halves * about->gate_count)};
    self.size = weight->count / self.segment_count;
    /* Once the node's first weight is known, so is its layer. */
    const tslt_origin *first = &search->origins[about->first == TSLT_ABSENT ? use : about->first];
    if (first->is_proven && first->recipe->is_restacked) {
        TSLT_TRY(
            try_by_name(search, use, &self, first->recipe->pieces[0].source, first->certainty));
        search->origins[use].expected = self.sources[0];
        if (search->origins[use].recipe)
            return TSLT_OK;
    }
    /* A node does not say which layer of its module it is. */
    for (size_t i = tslt_name_first_in(&search->names, about);
         i != TSLT_ABSENT && !search->origins[use].is_proven; i = search->names.next_in_module[i])
        if (!tslt_string_ends(search->names.names[i], "_reverse") &&
            tslt_name_sibling(&search->names, i, "weight_ih", "weight_hh") != TSLT_ABSENT)
            TSLT_TRY(
                try_by_name(search, use, &self, i,
                            tslt_search_is_uniform(search, use) ? TSLT_DOUBTFUL : TSLT_CERTAIN));
    return search->origins[use].is_proven ? TSLT_OK : try_by_value(search, use, &self);
}

/* Whole tensors along the weight's `axis`. If `is_turned`, each is a matrix that is transposed. */
static tslt_status try_joined(tslt_search *search, size_t use, unsigned axis, bool is_turned) {
    const tslt_tensor *weight = tslt_search_weight(search, use);
    tslt_recipe recipe = {
        .axis = is_turned ? 1 - axis : axis, .is_permuted = is_turned, .axes = {is_turned}};
    uint64_t run = tslt_channel_run(weight, axis);
    for (int64_t filled = 0; filled < weight->shape[axis];) {
        tslt_candidates found;
        TSLT_TRY(tslt_search_by_value(search, weight, (uint64_t)filled * run, &found));
        bool is_same = false;
        for (size_t k = 0; k < found.count && !is_same; k++) {
            const tslt_tensor *part = search->sources[found.items[k]];
            is_same = part->rank == weight->rank && recipe.piece_count < TSLT_MOST_PIECES &&
                      part->shape[recipe.axis] <= weight->shape[axis] - filled;
            for (size_t i = 0; is_same && i < weight->rank; i++)
                is_same = i == axis || part->shape[is_turned ? 1 - i : i] == weight->shape[i];
            if (is_same)
                TSLT_TRY(looks_same(search, weight, (uint64_t)filled * run, found.items[k], 0,
                                    is_turned ? 1 : (uint64_t)part->shape[axis] * run, &is_same));
            if (is_same) {
                recipe.pieces[recipe.piece_count++].source = found.items[k];
                filled += part->shape[recipe.axis];
            }
        }
        if (!is_same)
            return TSLT_OK;
    }
    return tslt_search_try(search, use, &recipe, TSLT_CERTAIN_BUT_FOR_TWINS);
}

tslt_status tslt_search_joined(tslt_search *search, size_t use) {
    const tslt_tensor *weight = tslt_search_weight(search, use);
    for (unsigned axis = 0; axis < weight->rank && !search->origins[use].is_proven; axis++) {
        TSLT_TRY(try_joined(search, use, axis, false));
        if (weight->rank == 2 && !search->origins[use].is_proven)
            TSLT_TRY(try_joined(search, use, axis, true));
    }
    return TSLT_OK;
}
