/* Which tensors to try for each use, in which order, and what to conclude. */
#include "jobs/match/search.h"

#include "base/context.h"
#include "tenslate/core/values.h"

#include <math.h>

#define VARIETY_SAMPLE 128
#define LARGEST_OWN_CONSTANT 4096 /* elements, unless it is as plain as a mask */
#define NEAR 0.25                 /* a candidate that differs in fewer elements was surely meant */

tslt_status tslt_variety_of(const tslt_tensor *tensor, tslt_variety *out, tslt_error *error) {
    double values[2 * VARIETY_SAMPLE], seen[2];
    size_t head = tslt_min(tensor->count, VARIETY_SAMPLE);
    size_t tail = tslt_min(tensor->count - head, VARIETY_SAMPLE);
    *out = TSLT_VARIETY_UNKNOWN; /* it counts the values that are seen */
    /* Most weights show three values at once, and their ends need not be read. */
    for (size_t i = 0; i < head + tail && *out < TSLT_VARIED; i++) {
        if (i == 0 || i == head)
            TSLT_TRY(tslt_read_doubles(tensor, i ? tensor->count - tail : 0, i ? tail : head,
                                       values + i, error));
        if ((*out > 0 && values[i] == seen[0]) || (*out > 1 && values[i] == seen[1]))
            continue;
        if (*out < 2)
            seen[*out] = values[i];
        ++*out;
    }
    /* One number that is not round, such as a trained temperature, is as telling as many. */
    if (tensor->count <= 2 &&
        (*out == TSLT_TWO_VALUES || fmod(values[0] * 1024, 1) > 0 || fmod(values[0] * 1024, 1) < 0))
        *out = TSLT_VARIED;
    return TSLT_OK;
}

static bool is_named_as_parameter(const tslt_weight *weight, tslt_string name) {
    return !weight->is_nameless && weight->tensor->role == TSLT_ROLE_WEIGHT &&
           (tslt_name_usual_leaf(name) || tslt_string_ends(name, "_weight"));
}

/* Whether it must have a source, whatever the checkpoint holds. */
static bool needs_source(const tslt_search *search, size_t use) {
    const tslt_weight_use *about = &search->weights.uses.items[use];
    const tslt_weight *weight = &search->weights.items[about->weight];
    return is_named_as_parameter(weight, about->name) ||
           (search->varieties[about->weight] == TSLT_VARIED &&
            (about->job >= TSLT_WEIGHT_PARAMETER || weight->tensor->count > LARGEST_OWN_CONSTANT));
}

static tslt_status try_all_ways(tslt_search *search, size_t use, size_t source,
                                tslt_certainty certainty) {
    TSLT_TRY(tslt_search_try_source(search, use, source, certainty));
    return tslt_search_folded(search, use, source, certainty);
}

/* Uniform values prove little: zeros are also twice a bias of zeros. So they are certain only where
 * the weight still has a parameter's name, or its node can take nothing else. */
static tslt_certainty certainty_by_node(const tslt_search *search, size_t use) {
    const tslt_weight_use *about = &search->weights.uses.items[use];
    return tslt_search_is_uniform(search, use) && about->job < TSLT_WEIGHT_PARAMETER &&
                   search->weights.items[about->weight].is_nameless
               ? TSLT_DOUBTFUL
               : TSLT_CERTAIN;
}

static tslt_certainty certainty_by_value(const tslt_search *search, size_t use) {
    return tslt_search_is_uniform(search, use) ? TSLT_DOUBTFUL : TSLT_CERTAIN_BUT_FOR_TWINS;
}

static tslt_status search_by_names(tslt_search *search, size_t use) {
    const tslt_weight_use *about = &search->weights.uses.items[use];
    const tslt_weight *weight = &search->weights.items[about->weight];
    const tslt_name_index *names = &search->names;
    tslt_origin *origin = &search->origins[use];
    size_t named = tslt_name_find(names, TSLT_LITERAL(""), about->name);
    /* A folded node is of the BatchNorm's module, and a copy has its parameter's own name. */
    bool is_own = named != TSLT_ABSENT && (about->is_alias || weight->use_count == 1);
    size_t by_node = about->is_folded ? TSLT_ABSENT : tslt_name_find_for(names, about);
    bool is_literal = weight->tensor->role == TSLT_ROLE_CONSTANT ||
                      (weight->is_nameless && !weight->is_computed && weight->tensor->count == 1);
    origin->expected = is_own || by_node == TSLT_ABSENT ? named
                       : is_literal                     ? TSLT_ABSENT
                                                        : by_node;
    if (is_own)
        TSLT_TRY(try_all_ways(search, use, named, TSLT_CERTAIN));
    if (is_literal)
        return TSLT_OK;
    /* One origin says where the weight came from, but its other uses may be of equal constants. */
    for (size_t i = 0; weight->use_count == 1 && i < weight->origins.count; i++)
        TSLT_TRY(try_all_ways(search, use,
                              tslt_name_find(names, TSLT_LITERAL(""), weight->origins.items[i]),
                              certainty_by_node(search, use)));
    if (!is_own || by_node != named)
        TSLT_TRY(try_all_ways(search, use, by_node, certainty_by_node(search, use)));
    size_t tried = 0;
    for (size_t i = tslt_name_first_in(names, about);
         i != TSLT_ABSENT && !origin->is_proven && !tslt_search_is_uniform(search, use) &&
         tried++ < TSLT_MOST_CANDIDATES;
         i = names->next_in_module[i])
        if (i != by_node && i != named)
            TSLT_TRY(tslt_search_try_source(
                search, use, i, about->module.size ? TSLT_CERTAIN : TSLT_CERTAIN_BUT_FOR_TWINS));
    if (!is_own && named != by_node)
        TSLT_TRY(try_all_ways(search, use, named, certainty_by_value(search, use)));
    return TSLT_OK;
}

static tslt_status search_by_values(tslt_search *search, size_t use) {
    const tslt_weight_use *about = &search->weights.uses.items[use];
    const tslt_tensor *weight = tslt_search_weight(search, use);
    tslt_certainty certainty = certainty_by_value(search, use);
    tslt_candidates found;
    /* The exporter's own zeros, ones and numbers may well equal some tensor by chance. */
    if (!needs_source(search, use) && (tslt_search_is_uniform(search, use) || weight->count == 1) &&
        (search->weights.items[about->weight].is_nameless || weight->role != TSLT_ROLE_WEIGHT))
        return TSLT_OK;
    TSLT_TRY(tslt_search_by_value(search, weight, 0, &found));
    for (size_t i = 0; i < found.count; i++)
        TSLT_TRY(tslt_search_try_source(search, use, found.items[i], certainty));
    if (!tslt_search_is_uniform(search, use))
        TSLT_TRY(tslt_search_joined(search, use));
    if (search->origins[use].is_proven || about->job != TSLT_WEIGHT_KERNEL || weight->rank < 2)
        return TSLT_OK;
    TSLT_TRY(tslt_search_by_ratio(search, weight, tslt_channel_run(weight, about->channel_axis),
                                  &found));
    for (size_t i = 0; i < found.count; i++)
        TSLT_TRY(tslt_search_folded(search, use, found.items[i], certainty));
    return TSLT_OK;
}

/* What is left over on both sides: for a match within a tolerance, or for the nearest candidate. */
static tslt_status search_leftovers(tslt_search *search, size_t use) {
    const tslt_origin *origin = &search->origins[use];
    tslt_candidates found;
    if (tslt_search_is_uniform(search, use) || (origin->recipe && origin->miss < NEAR) ||
        (tslt_search_weight(search, use)->count == 1 && !needs_source(search, use)))
        return TSLT_OK;
    TSLT_TRY(tslt_search_by_count(search, tslt_search_weight(search, use)->count, &found));
    for (size_t i = 0; i < found.count; i++)
        TSLT_TRY(tslt_search_try_source(search, use, found.items[i], TSLT_CERTAIN_BUT_FOR_TWINS));
    return TSLT_OK;
}

/* A bias, and a recurrent node's later weights, follow from the node's first weight. So they wait
 * until all others have been tried. */
typedef enum search_round {
    BY_NAMES,
    BY_VALUES,
    WAITING_BY_NAMES,
    WAITING_BY_VALUES,
    LEFTOVERS
} search_round;

static bool waits_for_first(const tslt_weight_use *use) {
    return use->job == TSLT_WEIGHT_KERNEL_BIAS || use->job > TSLT_WEIGHT_RECURRENT_INPUT;
}

static tslt_status search_use(tslt_search *search, size_t use, search_round round) {
    const tslt_weight_use *about = &search->weights.uses.items[use];
    const tslt_origin *origin = &search->origins[use];
    if (round == LEFTOVERS)
        return search_leftovers(search, use);
    if (waits_for_first(about) != (round >= WAITING_BY_NAMES))
        return TSLT_OK;
    /* The bias of a folded kernel has been tried with it. */
    if (about->job == TSLT_WEIGHT_KERNEL_BIAS && origin->recipe && origin->recipe->step)
        return TSLT_OK;
    if (round == BY_VALUES || round == WAITING_BY_VALUES)
        return search_by_values(search, use);
    TSLT_TRY(search_by_names(search, use));
    return about->job >= TSLT_WEIGHT_RECURRENT_INPUT && !origin->is_proven
               ? tslt_search_recurrent(search, use)
               : TSLT_OK;
}

/* Zeros or ones that several nodes share may be a parameter for one and a constant for another. So
 * a source is in doubt if nodes of two kinds claim it, or two that might take any constant. */
static tslt_status doubt_shared_claims(tslt_search *search) {
    const tslt_weight_use *uses = search->weights.uses.items;
    size_t *claims = TSLT_NEW_ARRAY(search->arena, size_t, search->source_count);
    TSLT_NEED(claims, search->error);
    for (size_t i = 0; i < search->weights.uses.count; i++) {
        tslt_origin *origin = &search->origins[i];
        if (!origin->is_proven || !tslt_search_is_uniform(search, i) || origin->recipe->step ||
            origin->recipe->is_restacked || uses[i].node == UINT32_MAX)
            continue;
        size_t *claim = &claims[origin->recipe->pieces[0].source];
        const tslt_weight_use *other = *claim ? &uses[*claim - 1] : NULL;
        if (other && (other->job != uses[i].job || other->input != uses[i].input ||
                      other->job < TSLT_WEIGHT_PARAMETER))
            origin->certainty = search->origins[*claim - 1].certainty = TSLT_DOUBTFUL;
        *claim = i + 1;
    }
    return TSLT_OK;
}

/* The exporter leaves out a bias of zeros. One that is not zeros is then missing from the graph. */
static tslt_status check_dropped_bias(tslt_search *search, size_t use) {
    const tslt_weight_use *about = &search->weights.uses.items[use];
    tslt_origin *origin = &search->origins[use];
    const tslt_recipe *recipe = origin->recipe;
    if (about->job < TSLT_WEIGHT_MATRIX || about->job > TSLT_WEIGHT_KERNEL ||
        origin->certainty != TSLT_CERTAIN)
        return TSLT_OK;
    bool is_folded = recipe->step == TSLT_STEP_FOLD_KERNEL;
    size_t biases[] = {
        tslt_name_sibling(&search->names, recipe->pieces[0].source, "weight", "bias"),
        is_folded ? recipe->norm[TSLT_NORM_MEAN] : TSLT_ABSENT,
        is_folded ? recipe->norm[TSLT_NORM_SHIFT] : TSLT_ABSENT};
    for (size_t i = 0; i < TSLT_COUNT(biases) && about->bias == TSLT_ABSENT; i++) {
        if (!tslt_search_can_take(search, biases[i]) || search->is_used[biases[i]])
            continue;
        tslt_statistics found;
        TSLT_TRY(tslt_tensor_statistics(&search->sources[biases[i]], 1, &found, search->error));
        /* In a product, the bias may be one that was split or folded where we cannot follow. */
        if (found.zeros == found.count ||
            (about->job == TSLT_WEIGHT_MATRIX && recipe->pieces[0].count))
            continue;
        origin->why = tslt_arena_printf(search->arena, "its node lacks %s, which is not zeros",
                                        tslt_quote(search->sources[biases[i]]->name).text)
                          .data;
        TSLT_NEED(origin->why, search->error);
    }
    return TSLT_OK;
}

/* A weight that equals another tensor is still unmatched if the one that its names point to differs
 * and has no other place in the graph. */
static tslt_status judge(tslt_search *search, size_t use) {
    tslt_origin *origin = &search->origins[use];
    size_t expected = origin->expected;
    bool is_contradicted =
        tslt_search_can_take(search, expected) && !search->is_used[expected] &&
        (search->sources[expected]->count == tslt_search_weight(search, use)->count ||
         (!origin->is_proven && !tslt_search_is_uniform(search, use)));
    if (origin->is_proven && is_contradicted) {
        *origin = (tslt_origin){.expected = expected};
        TSLT_TRY(tslt_search_try_source(search, use, expected, TSLT_CERTAIN));
    }
    if (origin->is_proven)
        TSLT_TRY(check_dropped_bias(search, use));
    origin->is_matched = origin->is_proven && !origin->why;
    bool is_near = origin->recipe && (origin->miss < NEAR || origin->recipe->is_restacked ||
                                      origin->recipe->step == TSLT_STEP_FOLD_BIAS);
    origin->is_unmatched = !origin->is_matched &&
                           (origin->why || is_contradicted || is_near || needs_source(search, use));
    return TSLT_OK;
}

static tslt_status start(tslt_search *search, const tslt_file *model) {
    tslt_arena *arena = search->arena;
    TSLT_TRY(tslt_weights_list(arena, model, &search->weights, search->error));
    tslt_string *names = TSLT_NEW_ARRAY(arena, tslt_string, search->source_count);
    search->origins = TSLT_NEW_ARRAY(arena, tslt_origin, search->weights.uses.count);
    search->varieties = TSLT_NEW_ARRAY(arena, tslt_variety, search->weights.count);
    search->is_used = TSLT_NEW_ARRAY(arena, bool, search->source_count);
    TSLT_NEED(names && search->origins && search->varieties && search->is_used, search->error);
    for (size_t i = 0; i < search->source_count; i++)
        if (search->sources[i]->role != TSLT_ROLE_STATE)
            names[i] = search->sources[i]->name;
    for (size_t i = 0; i < search->weights.uses.count; i++)
        search->origins[i].expected = TSLT_ABSENT;
    for (size_t i = 0; i < search->weights.count; i++)
        if (tslt_is_real(search->weights.items[i].tensor))
            TSLT_TRY(tslt_variety_of(search->weights.items[i].tensor, &search->varieties[i],
                                     search->error));
    return tslt_name_index_for(&search->names, arena, names, search->source_count, &search->weights,
                               search->error);
}

tslt_status tslt_search_run(tslt_search *search, tslt_arena *arena, const tslt_file *model,
                            const tslt_file *checkpoint, tslt_tolerance tolerance,
                            tslt_error *error) {
    *search = (tslt_search){.arena = arena,
                            .error = error,
                            .tolerance = tolerance,
                            .sources = checkpoint->tensors.items,
                            .source_count = checkpoint->tensors.count};
    TSLT_TRY(start(search, model));
    size_t count = search->weights.uses.count;
    for (search_round round = BY_NAMES; round <= LEFTOVERS; round++)
        for (size_t i = 0; i < count; i++) {
            if (search->origins[i].is_proven || !tslt_is_real(tslt_search_weight(search, i)))
                continue;
            TSLT_TRY(tslt_progress(i, count, error));
            TSLT_TRY(search_use(search, i, round));
        }
    for (size_t i = 0; i < count; i++) {
        const tslt_weight *weight = &search->weights.items[search->weights.uses.items[i].weight];
        if (tslt_is_real(weight->tensor))
            TSLT_TRY(judge(search, i));
        if (weight->is_quantised && weight->tensor->count > 1 && !search->origins[i].is_matched)
            search->origins[i] = (tslt_origin){.is_unmatched = true, .why = "it is quantised"};
    }
    return doubt_shared_claims(search);
}
