/* Finding the BatchNorm that was folded into a kernel, and its epsilon, which no file stores. */
#include "jobs/match/search.h"

#include <math.h>

#define SAMPLE 8          /* elements of a channel, of which the largest gives its factor */
#define FIRST_CHANNELS 16 /* that a BatchNorm must fit before the rest are looked at */
#define MOST_CHANNELS 256

typedef struct norm {
    size_t parts[TSLT_NORM_PARTS];
    uint64_t channels;
    double *variances, *scales; /* read on first use */
} norm;

typedef struct tslt_norms {
    TSLT_LIST(norm) list;
} norms;

/* What one kernel's channels were multiplied by; NaN where that cannot be told. */
typedef struct factors {
    double items[MOST_CHANNELS];
    size_t count;
    double tolerance;
} factors;

static tslt_status list_norms(tslt_search *search) {
    static const char *const leaves[] = {"running_var", "running_mean", "weight", "bias"};
    TSLT_NEED(search->norms = TSLT_NEW(search->arena, norms), search->error);
    for (size_t i = 0; i < search->source_count; i++) {
        if (!tslt_search_can_take(search, i) ||
            !tslt_string_ends(search->sources[i]->name, leaves[TSLT_NORM_VARIANCE]))
            continue;
        norm found = {.channels = search->sources[i]->count};
        for (size_t part = 0; part < TSLT_NORM_PARTS; part++) {
            size_t source = tslt_name_sibling(&search->names, i, leaves[0], leaves[part]);
            bool fits = tslt_search_can_take(search, source) &&
                        search->sources[source]->count == found.channels;
            found.parts[part] = fits ? source : TSLT_ABSENT;
        }
        if (found.parts[TSLT_NORM_VARIANCE] == i && found.parts[TSLT_NORM_MEAN] != TSLT_ABSENT)
            TSLT_NEED(TSLT_PUSH(search->arena, search->norms->list, found), search->error);
    }
    return TSLT_OK;
}

static tslt_status read_norm(tslt_search *search, norm *self) {
    if (!self->variances && self->parts[TSLT_NORM_SCALE] != TSLT_ABSENT)
        TSLT_TRY(tslt_tensor_doubles(search->arena, search->sources[self->parts[TSLT_NORM_SCALE]],
                                     &self->scales, search->error));
    return self->variances ? TSLT_OK
                           : tslt_tensor_doubles(search->arena,
                                                 search->sources[self->parts[TSLT_NORM_VARIANCE]],
                                                 &self->variances, search->error);
}

static tslt_status measure_factors(const tslt_search *search, const tslt_tensor *kernel,
                                   const tslt_tensor *plain, unsigned axis, factors *out) {
    uint64_t run = tslt_channel_run(kernel, axis);
    size_t sample = tslt_min(run, SAMPLE);
    double least = kernel->dtype == TSLT_FLOAT16 ? 0x1p-14 : 1e-30;
    out->count = tslt_min((uint64_t)kernel->shape[axis], MOST_CHANNELS);
    out->tolerance = tslt_rounding_of(kernel) + search->tolerance.relative;
    for (size_t channel = 0; channel < out->count; channel++) {
        double found[SAMPLE], stored[SAMPLE];
        TSLT_TRY(tslt_read_doubles(kernel, channel * run, sample, found, search->error));
        TSLT_TRY(tslt_read_doubles(plain, channel * run, sample, stored, search->error));
        size_t top = 0;
        for (size_t i = 1; i < sample; i++)
            top = fabs(stored[i]) > fabs(stored[top]) ? i : top;
        out->items[channel] = fabs(found[top]) >= least ? found[top] / stored[top] : NAN;
    }
    return TSLT_OK;
}

typedef struct fit {
    double epsilon;
    size_t misses;
    double squares; /* of the relative errors of the channels that fit */
} fit;

static fit fit_with(const norm *self, const factors *found, size_t count, double epsilon) {
    fit result = {.epsilon = epsilon};
    for (size_t i = 0; i < count; i++) {
        double factor = (self->scales ? self->scales[i] : 1) / sqrt(self->variances[i] + epsilon);
        double error = fabs(found->items[i] / factor - 1);
        result.misses += !isnan(found->items[i]) && !(error <= found->tolerance);
        result.squares += error <= found->tolerance ? error * error : 0;
    }
    return result;
}

/* Epsilon shows best in the channel of least variance. People choose round values, so those nearest
 * to what that channel gives are tried, and a rounder one wins unless another fits clearly better.
 */
static fit solve_epsilon(const norm *self, const factors *found, size_t count) {
    fit best = fit_with(self, found, count, 1e-5);
    size_t least = count;
    for (size_t i = 0; i < count; i++)
        if (!isnan(found->items[i]) &&
            (least == count || self->variances[i] < self->variances[least]))
            least = i;
    if (least == count)
        return best;
    double root = (self->scales ? self->scales[least] : 1) / found->items[least];
    double estimate = root * root - self->variances[least];
    for (int digits = 0; digits <= 6; digits++) {
        double unit = estimate > 0 ? pow(10, floor(log10(estimate)) + 1 - digits) : 1;
        double epsilon = digits ? fmax(round(estimate / unit) * unit, 0) : 1e-3;
        fit next = epsilon <= 1 ? fit_with(self, found, count, epsilon) : best;
        if (next.misses < best.misses ||
            (next.misses == best.misses && 4 * next.squares < best.squares &&
             best.squares > (double)count * 0x1p-46))
            best = next;
    }
    return best;
}

typedef struct folding {
    tslt_search *search;
    size_t use, bias_use;
    tslt_recipe kernel, bias;
    factors found;
} folding;

/* Sets both recipes to this BatchNorm, and gives the share of channels that do not fit it. */
static tslt_status try_norm(folding *self, norm *candidate, double *miss) {
    tslt_search *search = self->search;
    size_t count = self->found.count, first = tslt_min(count, FIRST_CHANNELS);
    TSLT_TRY(read_norm(search, candidate));
    *miss = 1;
    if (2 * solve_epsilon(candidate, &self->found, first).misses > first)
        return TSLT_OK;
    fit best = solve_epsilon(candidate, &self->found, count);
    memcpy(self->kernel.norm, candidate->parts, sizeof candidate->parts);
    memcpy(self->bias.norm, candidate->parts, sizeof candidate->parts);
    self->kernel.epsilon = self->bias.epsilon = best.epsilon;
    tslt_mismatch in_bias = {0};
    if (self->bias_use != TSLT_ABSENT)
        TSLT_TRY(tslt_folded_bias_compare(&self->bias, search->sources,
                                          tslt_search_weight(search, self->bias_use),
                                          search->tolerance, &in_bias, search->error));
    *miss = ((double)best.misses / (double)count +
             (double)in_bias.count / (double)candidate->channels) /
            2;
    return TSLT_OK;
}

/* The default exporter names the BatchNorm as the node's module. Otherwise all of them are tried,
 * since an untrained one is like any other. */
static tslt_status choose_norm(folding *self, uint64_t channels, norm **out, bool *has_rival) {
    tslt_search *search = self->search;
    const tslt_weight_use *use = &search->weights.uses.items[self->use];
    size_t named = use->module.data
                       ? tslt_name_find(&search->names, use->module, TSLT_LITERAL("running_var"))
                       : TSLT_ABSENT;
    double least = 0.75;
    *out = NULL;
    *has_rival = false;
    for (size_t i = 0; i < search->norms->list.count; i++) {
        norm *each = &search->norms->list.items[i];
        size_t variance = each->parts[TSLT_NORM_VARIANCE];
        double miss = 1;
        if (each->channels == channels && (named == TSLT_ABSENT || variance == named))
            TSLT_TRY(try_norm(self, each, &miss));
        *has_rival |= miss == 0 && least == 0;
        if (miss < least ||
            (*out && miss == least && search->is_used[(*out)->parts[TSLT_NORM_VARIANCE]])) {
            least = miss;
            *out = each;
        }
    }
    return TSLT_OK;
}

static tslt_status fold_plain(folding *self, const tslt_tensor *plain, tslt_certainty certainty) {
    tslt_search *search = self->search;
    const tslt_tensor *kernel = tslt_search_weight(search, self->use);
    unsigned axis = self->kernel.channel_axis;
    norm *chosen;
    bool has_rival;
    double miss;
    TSLT_TRY(measure_factors(search, kernel, plain, axis, &self->found));
    TSLT_TRY(choose_norm(self, (uint64_t)kernel->shape[axis], &chosen, &has_rival));
    if (!chosen)
        return TSLT_OK;
    TSLT_TRY(try_norm(self, chosen, &miss));
    if (has_rival && certainty != TSLT_DOUBTFUL)
        certainty = TSLT_DOUBTFUL_NORM;
    TSLT_TRY(tslt_search_try(search, self->use, &self->kernel, certainty));
    if (self->bias_use == TSLT_ABSENT || !search->origins[self->use].is_proven)
        return TSLT_OK;
    return tslt_search_try(search, self->bias_use, &self->bias, certainty);
}

static tslt_status try_folded(folding *self, tslt_certainty certainty) {
    tslt_search *search = self->search;
    tslt_tensor like = *tslt_search_weight(search, self->use), *plain;
    tslt_recipe unfolded = self->kernel;
    unfolded.step = TSLT_STEP_NONE;
    like.dtype = search->sources[unfolded.pieces[0].source]->dtype;
    TSLT_TRY(tslt_recipe_follow(&unfolded, search->sources, &like, false, &plain, search->error));
    tslt_status status = fold_plain(self, plain, certainty);
    tslt_tensor_release(plain);
    return status;
}

tslt_status tslt_search_folded(tslt_search *search, size_t use, size_t source,
                               tslt_certainty certainty) {
    const tslt_weight_use *about = &search->weights.uses.items[use];
    const tslt_tensor *kernel = tslt_search_weight(search, use);
    if (search->origins[use].is_proven || about->job != TSLT_WEIGHT_KERNEL || kernel->rank < 2 ||
        !tslt_search_can_take(search, source))
        return TSLT_OK;
    if (!search->norms)
        TSLT_TRY(list_norms(search));
    const tslt_tensor *plain = search->sources[source];
    uint64_t channels = (uint64_t)kernel->shape[about->channel_axis];
    size_t bias = tslt_name_sibling(&search->names, source, "weight", "bias");
    bool has_bias = tslt_search_can_take(search, bias) && search->sources[bias]->count == channels;
    bool takes_bias = about->bias != TSLT_ABSENT &&
                      tslt_is_real(tslt_search_weight(search, about->bias)) &&
                      tslt_search_weight(search, about->bias)->count == channels;
    folding self = {.search = search,
                    .use = use,
                    .bias_use = takes_bias ? about->bias : TSLT_ABSENT,
                    .kernel = tslt_recipe_of(source),
                    .bias = has_bias ? tslt_recipe_of(bias) : (tslt_recipe){.piece_count = 0}};
    self.kernel.step = TSLT_STEP_FOLD_KERNEL;
    self.kernel.channel_axis = about->channel_axis;
    self.bias.step = TSLT_STEP_FOLD_BIAS;
    if (search->norms->list.count && tslt_shapes_are_same(plain, kernel))
        TSLT_TRY(try_folded(&self, certainty));
    self.kernel.is_permuted = true;
    self.kernel.axes[0] = 1;
    if (search->norms->list.count && !search->origins[use].is_proven &&
        tslt_shapes_are_transposed(plain, kernel))
        TSLT_TRY(try_folded(&self, certainty));
    return TSLT_OK;
}
