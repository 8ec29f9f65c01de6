/* Proving a recipe, and the recipes that take one tensor: whole or a part, as it is or permuted. */
#include "jobs/match/search.h"

#define MOST_PARTS 16
#define MOST_OFFSET 2 /* RoBERTa's positions start at 2 */

/* A use whose neighbour has just been proven by the same recipe needs no second proof. */
static bool is_proven_beside(const tslt_search *search, size_t use, const tslt_recipe *recipe) {
    const tslt_weight_use *uses = search->weights.uses.items;
    return use && uses[use - 1].weight == uses[use].weight && search->origins[use - 1].is_proven &&
           tslt_recipes_are_same(search->origins[use - 1].recipe, recipe);
}

/* The share of elements that differ: of the first few if any of those do, or else of all. */
static tslt_status measure(const tslt_search *search, size_t use, const tslt_recipe *recipe,
                           bool is_quick, double *out) {
    const tslt_tensor *weight = tslt_search_weight(search, use);
    tslt_mismatch mismatch;
    uint64_t compared;
    TSLT_TRY(tslt_recipe_compare(recipe, search->sources, weight, search->tolerance, true,
                                 &mismatch, &compared, search->error));
    if (!is_quick && !mismatch.count && compared < weight->count)
        TSLT_TRY(tslt_recipe_compare(recipe, search->sources, weight, search->tolerance, false,
                                     &mismatch, &compared, search->error));
    *out = (double)mismatch.count / (double)compared;
    return TSLT_OK;
}

tslt_status tslt_search_try(tslt_search *search, size_t use, const tslt_recipe *recipe,
                            tslt_certainty certainty) {
    tslt_origin *origin = &search->origins[use];
    double miss = 0;
    if (origin->is_proven)
        return TSLT_OK;
    if (!is_proven_beside(search, use, recipe))
        TSLT_TRY(measure(search, use, recipe, false, &miss));
    if (origin->recipe && miss >= origin->miss)
        return TSLT_OK;
    TSLT_NEED(origin->recipe = tslt_arena_copy(search->arena, recipe, sizeof *recipe),
              search->error);
    origin->miss = miss;
    origin->is_proven = miss == 0;
    origin->certainty = certainty;
    size_t sources[TSLT_MOST_SOURCES];
    for (size_t i = origin->is_proven ? tslt_recipe_sources(recipe, sources) : 0; i-- > 0;)
        search->is_used[sources[i]] = true;
    return TSLT_OK;
}

typedef struct trial {
    tslt_search *search;
    size_t use;
    const tslt_tensor *weight, *source;
    tslt_certainty certainty;
    bool is_own;           /* the weight has the source's name, so it was stored as it is */
    bool prefers_permuted; /* as a Linear's weight is before a product */
} trial;

/* After one recipe is proven, another that starts with the same values casts doubt on it. */
static tslt_status attempt(const trial *self, const tslt_recipe *recipe) {
    tslt_origin *origin = &self->search->origins[self->use];
    if (!origin->is_proven)
        return tslt_search_try(self->search, self->use, recipe, self->certainty);
    double miss = 1;
    bool is_settled = self->is_own || (self->prefers_permuted && origin->recipe->is_permuted &&
                                       !recipe->is_permuted);
    if (!is_settled && origin->certainty != TSLT_DOUBTFUL)
        TSLT_TRY(measure(self->search, self->use, recipe, true, &miss));
    if (miss == 0)
        TSLT_TRY(measure(self->search, self->use, recipe, false, &miss));
    if (miss == 0)
        origin->certainty = TSLT_DOUBTFUL;
    return TSLT_OK;
}

/* Whether the lengths, in this order, are the weight's, leaving out those of 1. */
static bool fits(const tslt_tensor *weight, const int64_t *shape, const uint8_t *axes,
                 size_t rank) {
    size_t next = 0;
    for (size_t i = 0; i < rank; i++) {
        int64_t length = shape[axes ? axes[i] : i];
        while (length != 1 && next < weight->rank && weight->shape[next] == 1)
            next++;
        if (length != 1 && (next == weight->rank || weight->shape[next++] != length))
            return false;
    }
    return true;
}

/* Decodes a number as an order of axes. False unless it is a permutation that moves elements, and
 * that leaves each axis of length 1 in its place. */
static bool decode_axes(unsigned code, const int64_t *shape, size_t rank, uint8_t *axes) {
    unsigned seen = 0;
    bool moves = false;
    for (size_t i = 0; i < rank; i++, code /= rank) {
        axes[i] = (uint8_t)(code % rank);
        if (seen >> axes[i] & 1 || (shape[axes[i]] == 1 && axes[i] != i))
            return false;
        seen |= 1u << axes[i];
        moves |= axes[i] != i;
    }
    return moves;
}

/* Tries the piece, which has this shape, as it is and in each order of axes that fits. */
static tslt_status try_orders(const trial *self, tslt_recipe recipe, const int64_t *shape) {
    size_t rank = self->source->rank;
    bool fits_as_is = fits(self->weight, shape, NULL, rank);
    if (fits_as_is && !self->prefers_permuted)
        TSLT_TRY(attempt(self, &recipe));
    tslt_recipe permuted = recipe;
    permuted.is_permuted = true;
    unsigned codes = rank == 2 ? 4 : rank == 3 ? 27 : rank == TSLT_MOST_PERMUTED ? 256 : 0;
    for (unsigned code = 0; code < codes; code++)
        if (decode_axes(code, shape, rank, permuted.axes) &&
            fits(self->weight, shape, permuted.axes, rank))
            TSLT_TRY(attempt(self, &permuted));
    if (fits_as_is ? self->prefers_permuted : !self->search->origins[self->use].is_proven)
        TSLT_TRY(attempt(self, &recipe));
    return TSLT_OK;
}

/* Equal parts, or a run at the start, along any axis. */
static tslt_status try_parts(const trial *self, size_t source) {
    const tslt_tensor *tensor = self->source;
    int64_t shape[TSLT_MAX_RANK] = {0};
    for (unsigned axis = 0; axis < tensor->rank; axis++) {
        int64_t length = tensor->shape[axis], across = (int64_t)tensor->count / length;
        if ((int64_t)self->weight->count % across)
            continue;
        tslt_copy(shape, tensor->shape, tensor->rank * sizeof *shape);
        int64_t count = shape[axis] = (int64_t)self->weight->count / across;
        int64_t parts = length % count == 0 && length / count <= MOST_PARTS ? length / count : 0;
        for (int64_t i = 0; i < (parts ? parts : MOST_OFFSET + 1); i++) {
            tslt_recipe recipe = tslt_recipe_of(source);
            recipe.axis = axis;
            recipe.pieces[0].first = parts ? i * count : i;
            recipe.pieces[0].count = count;
            if (recipe.pieces[0].first + count <= length)
                TSLT_TRY(try_orders(self, recipe, shape));
        }
    }
    return TSLT_OK;
}

/* A class token, say, that was expanded to the size of the batch. */
static tslt_status try_repeated(const trial *self, size_t source) {
    tslt_recipe recipe = {.piece_count = self->weight->count / self->source->count};
    if (self->weight->count % self->source->count || recipe.piece_count > TSLT_MOST_PIECES ||
        !self->source->rank)
        return TSLT_OK;
    for (size_t i = 0; i < recipe.piece_count; i++)
        recipe.pieces[i].source = source;
    return attempt(self, &recipe);
}

tslt_status tslt_search_try_source(tslt_search *search, size_t use, size_t source,
                                   tslt_certainty certainty) {
    if (search->origins[use].is_proven || !tslt_search_can_take(search, source))
        return TSLT_OK;
    const tslt_weight_use *about = &search->weights.uses.items[use];
    const tslt_weight *weight = &search->weights.items[about->weight];
    trial self = {.search = search,
                  .use = use,
                  .weight = weight->tensor,
                  .source = search->sources[source],
                  .certainty = certainty,
                  .is_own = tslt_name_find(&search->names, TSLT_LITERAL(""), about->name) == source,
                  .prefers_permuted = weight->is_nameless && about->job == TSLT_WEIGHT_MATRIX};
    /* A shared parameter of a convolution or a lookup is as its module has it, too. */
    self.is_own |=
        !weight->is_nameless && about->job != TSLT_WEIGHT_MATRIX &&
        tslt_shapes_are_same(self.source, self.weight) &&
        (about->job != TSLT_WEIGHT_KERNEL || self.weight->rank > 2 || !about->channel_axis);
    /* Any part of a uniform tensor would do for a uniform weight. */
    if (self.source->count != self.weight->count && tslt_search_is_uniform(search, use))
        return TSLT_OK;
    if (self.source->count != self.weight->count)
        return self.source->count > self.weight->count ? try_parts(&self, source)
                                                       : try_repeated(&self, source);
    tslt_recipe recipe = tslt_recipe_of(source);
    TSLT_TRY(try_orders(&self, recipe, self.source->shape));
    recipe.step = TSLT_STEP_EXP;
    return weight->is_computed && tslt_string_starts(about->name, "exp") &&
                   !tslt_string_starts(about->name, "expand")
               ? tslt_search_try(search, use, &recipe, certainty)
               : TSLT_OK;
}
