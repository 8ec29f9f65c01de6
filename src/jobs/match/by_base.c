/* edit --weights NEW --base OLD: following with NEW the recipes that make the model of OLD. */
#include "jobs/match/placing.h"
#include "jobs/match/search.h"
#include "jobs/match/twins.h"

/* About the tensors of OLD that are equal. It is kept at the first of them. */
typedef struct family {
    bool has_change; /* some member differs in NEW */
    bool is_split;   /* the members differ from each other in NEW */
    bool is_reached;
    size_t first_given; /* a member that NEW has, plus 1 */
} family;

typedef struct rebasing {
    tslt_placing *placing;
    tslt_search search;
    const tslt_tensor **fresh; /* for each tensor of OLD, its values from now on */
    bool *is_changed, *is_given;
    size_t *twins;
    family *families;
    TSLT_LIST(const tslt_plan_entry *) additions; /* that OLD lacks */
} rebasing;

static tslt_phrase quote_source(const rebasing *self, size_t source) {
    return tslt_quote(self->search.sources[source]->name);
}

static tslt_status pair_given(rebasing *self, size_t index, const tslt_plan_entry *entry) {
    const tslt_tensor *old = self->search.sources[index], *new = entry->tensor;
    bool is_equal;
    self->is_given[index] = true;
    if (entry->left_out || tslt_is_bookkeeping(old))
        return TSLT_OK;
    if (!tslt_shapes_are_same(old, new) || tslt_is_real(old) != tslt_is_real(new)) {
        tslt_problems_add(&self->placing->problems, "%s is %s%s, and in --base %s%s",
                          tslt_quote(entry->name).text, tslt_dtype_name(new->dtype),
                          tslt_shape_text(new->shape, new->rank).text, tslt_dtype_name(old->dtype),
                          tslt_shape_text(old->shape, old->rank).text);
        return TSLT_OK;
    }
    TSLT_TRY(tslt_tensors_are_equal(old, new, &is_equal, self->placing->error));
    self->is_changed[index] = !is_equal;
    self->fresh[index] = is_equal ? old : new;
    return TSLT_OK;
}

static tslt_status pair_checkpoints(rebasing *self) {
    const tslt_plan *given = self->placing->given;
    tslt_arena *arena = self->placing->arena;
    tslt_name_list others = {0};
    tslt_name_index index;
    for (size_t i = 0; i < given->count; i++)
        TSLT_NEED(TSLT_PUSH(arena, others, given->entries[i].name), self->placing->error);
    TSLT_TRY(tslt_name_index_init(&index, arena, self->search.names.names,
                                  self->search.source_count, &others, self->placing->error));
    for (const tslt_plan_entry *entry = given->entries; entry < given->entries + given->count;
         entry++) {
        size_t found = index.is_prefix_doubtful
                           ? TSLT_ABSENT
                           : tslt_name_find(&index, TSLT_LITERAL(""), entry->name);
        if (found != TSLT_ABSENT && !self->is_given[found])
            TSLT_TRY(pair_given(self, found, entry));
        else if (!entry->left_out && !tslt_is_bookkeeping(entry->tensor))
            TSLT_NEED(TSLT_PUSH(arena, self->additions, entry), self->placing->error);
    }
    return TSLT_OK;
}

/* A tensor that only NEW has is harmless if it repeats another, as the second name of a tie does.
 */
static tslt_status check_additions(rebasing *self) {
    size_t count = self->search.source_count, *twins;
    if (!self->additions.count)
        return TSLT_OK;
    const tslt_tensor **all =
        TSLT_NEW_ARRAY(self->placing->arena, const tslt_tensor *, count + self->additions.count);
    TSLT_NEED(all, self->placing->error);
    for (size_t i = 0; i < count + self->additions.count; i++)
        all[i] = i < count ? self->fresh[i] : self->additions.items[i - count]->tensor;
    TSLT_TRY(tslt_find_twins(self->placing->arena, all, count + self->additions.count, &twins,
                             self->placing->error));
    for (size_t i = 0; i < self->additions.count; i++)
        if (twins[count + i] >= count)
            tslt_problems_add(&self->placing->problems,
                              "%s is not in --base; --map would rename it, or --exclude skip it",
                              tslt_quote(self->additions.items[i]->name).text);
    return TSLT_OK;
}

static tslt_status describe_families(rebasing *self) {
    size_t count = self->search.source_count;
    TSLT_TRY(tslt_find_twins(self->placing->arena, self->search.sources, count, &self->twins,
                             self->placing->error));
    for (size_t i = 0; i < count; i++) {
        family *own = &self->families[self->twins[i]];
        own->has_change |= self->is_changed[i];
        if (!own->first_given && self->is_given[i])
            own->first_given = i + 1;
    }
    for (size_t i = 0; i < count; i++) {
        family *own = &self->families[self->twins[i]];
        bool is_equal = true;
        if (self->twins[i] != i && own->has_change && !own->is_split)
            TSLT_TRY(tslt_tensors_are_equal(self->fresh[self->twins[i]], self->fresh[i], &is_equal,
                                            self->placing->error));
        own->is_split |= !is_equal;
    }
    return TSLT_OK;
}

/* save_pretrained stores a tied tensor under one name. But equal tensors need not be tied. */
static tslt_status check_missing_twin(rebasing *self, size_t source) {
    const family *own = &self->families[self->twins[source]];
    tslt_variety variety = TSLT_VARIETY_UNKNOWN;
    if (!self->is_given[source] && own->has_change)
        TSLT_TRY(tslt_variety_of(self->search.sources[source], &variety, self->placing->error));
    if (variety == TSLT_VARIED)
        tslt_problems_add(&self->placing->problems,
                          "the weights lack %s, which may be tied to %s; give it too, or a --base "
                          "that lacks it",
                          quote_source(self, source).text,
                          quote_source(self, own->first_given - 1).text);
    self->is_given[source] = true;
    return TSLT_OK;
}

/* Whether the use would be right whichever of the equal tensors it came from. */
static bool is_in_doubt(const rebasing *self, const tslt_origin *origin, size_t source) {
    const family *own = &self->families[self->twins[source]];
    bool is_of_norm = !origin->recipe->piece_count || source != origin->recipe->pieces[0].source;
    switch (origin->certainty) {
    case TSLT_CERTAIN:
        return false;
    case TSLT_DOUBTFUL:
        return own->has_change;
    case TSLT_DOUBTFUL_NORM:
        return is_of_norm ? own->has_change : own->is_split;
    default:
        return own->is_split && !origin->recipe->step;
    }
}

static tslt_status follow_use(rebasing *self, size_t use) {
    tslt_placing *placing = self->placing;
    const tslt_origin *origin = &self->search.origins[use];
    const tslt_weight_use *about = &placing->weights.uses.items[use];
    size_t sources[TSLT_MOST_SOURCES], count = tslt_recipe_sources(origin->recipe, sources);
    bool has_change = false, has_doubt = false;
    for (size_t i = 0; i < count; i++) {
        TSLT_TRY(check_missing_twin(self, sources[i]));
        self->families[self->twins[sources[i]]].is_reached = true;
        has_change |= self->is_changed[sources[i]];
        if (!has_doubt && (has_doubt = is_in_doubt(self, origin, sources[i])))
            tslt_problems_add(&placing->problems,
                              "%s may come from %s, or from what equals that in --base and no "
                              "longer does; export the model again",
                              tslt_quote(about->name).text, quote_source(self, sources[i]).text);
    }
    tslt_weight_change *change = &placing->changes[use];
    change->name = tslt_name_in_model(&self->search.names, sources[0]);
    TSLT_NEED(change->name.data, placing->error);
    if (!has_change)
        return TSLT_OK;
    if (use && about[-1].weight == about->weight && change[-1].tensor &&
        tslt_recipes_are_same(origin[-1].recipe, origin->recipe)) {
        change->tensor = change[-1].tensor;
        return TSLT_OK;
    }
    /* A part of a tensor does not carry the whole's checksum. */
    for (size_t i = 0; i < count; i++)
        if (origin->recipe->step || origin->recipe->pieces[0].count)
            TSLT_TRY(tslt_tensor_check(self->fresh[sources[i]], placing->error));
    tslt_tensor *made;
    TSLT_TRY(tslt_recipe_follow(origin->recipe, self->fresh, tslt_search_weight(&self->search, use),
                                placing->given->options->saturate, &made, placing->error));
    change->tensor = made;
    return tslt_tensor_keep(placing->arena, made, placing->error);
}

/* A constant that the exporter computed from parameters in some way that we cannot follow. */
static tslt_status check_computed(rebasing *self, size_t use) {
    const tslt_name_index *names = &self->search.names;
    const tslt_weight_use *about = &self->placing->weights.uses.items[use];
    const tslt_weight *weight = &self->placing->weights.items[about->weight];
    size_t stale = TSLT_ABSENT;
    for (size_t i = 0; i < weight->origins.count; i++) {
        size_t source = tslt_name_find(names, TSLT_LITERAL(""), weight->origins.items[i]);
        stale = source != TSLT_ABSENT && self->is_changed[source] ? source : stale;
    }
    for (size_t i = 0; !weight->origins.count && i < names->count && stale == TSLT_ABSENT; i++) {
        if (!self->is_changed[i])
            continue;
        tslt_string name = tslt_name_in_model(names, i);
        TSLT_NEED(name.data, self->placing->error);
        stale = tslt_name_is_within(name, about->module) ? i : stale;
    }
    if (stale != TSLT_ABSENT)
        tslt_problems_add(&self->placing->problems,
                          "%s differs, and the exporter %s it into %s; export the model again",
                          quote_source(self, stale).text,
                          weight->origins.count ? "folded" : "may have folded",
                          tslt_quote(about->name).text);
    return TSLT_OK;
}

static tslt_status check_base(const tslt_search *search, tslt_error *error) {
    tslt_problems problems = {0};
    bool has_match = false;
    for (size_t i = 0, last = TSLT_ABSENT; i < search->weights.uses.count; i++) {
        size_t weight = search->weights.uses.items[i].weight;
        has_match |= search->origins[i].is_matched;
        if (search->origins[i].is_unmatched && weight != last) {
            tslt_problems_add(&problems, "%s",
                              tslt_quote(tslt_search_weight(search, i)->name).text);
            last = weight;
        }
    }
    TSLT_TRY(tslt_problems_finish(
        &problems, "these weights do not come from --base; `tenslate match` says more", error));
    return has_match ? TSLT_OK : tslt_fail_refused(error, "no weight comes from --base");
}

tslt_status tslt_place_by_base(tslt_placing *placing, const tslt_file *base) {
    tslt_arena *arena = placing->arena;
    size_t count = base->tensors.count;
    rebasing self = {.placing = placing,
                     .fresh =
                         tslt_arena_copy(arena, base->tensors.items, count * sizeof *self.fresh),
                     .is_changed = TSLT_NEW_ARRAY(arena, bool, count),
                     .is_given = TSLT_NEW_ARRAY(arena, bool, count),
                     .families = TSLT_NEW_ARRAY(arena, family, count)};
    TSLT_NEED(self.fresh && self.is_changed && self.is_given && self.families, placing->error);
    TSLT_TRY(tslt_search_run(&self.search, arena, placing->model, base, (tslt_tolerance){0},
                             placing->error));
    TSLT_TRY(check_base(&self.search, placing->error));
    placing->weights = self.search.weights;
    placing->changes = TSLT_NEW_ARRAY(arena, tslt_weight_change, placing->weights.uses.count);
    TSLT_NEED(placing->changes, placing->error);
    TSLT_TRY(pair_checkpoints(&self));
    TSLT_TRY(check_additions(&self));
    TSLT_TRY(describe_families(&self));
    for (size_t i = 0; i < placing->weights.uses.count; i++) {
        const tslt_weight *weight = &placing->weights.items[placing->weights.uses.items[i].weight];
        if (self.search.origins[i].is_matched)
            TSLT_TRY(follow_use(&self, i));
        else if (weight->is_computed && (tslt_is_real(weight->tensor) || weight->origins.count))
            TSLT_TRY(check_computed(&self, i));
    }
    for (size_t i = 0; i < count; i++) {
        const family *own = &self.families[self.twins[i]];
        tslt_variety variety = TSLT_VARIETY_UNKNOWN;
        if (!self.is_changed[i] || self.search.is_used[i])
            continue;
        /* The second name of a tie has reached the graph with the first. */
        if (own->is_reached && !own->is_split)
            TSLT_TRY(tslt_variety_of(base->tensors.items[i], &variety, placing->error));
        if (variety != TSLT_VARIED)
            tslt_problems_add(&placing->problems,
                              "%s differs, and has no place in the graph; if the model's outputs "
                              "do not need it, --exclude would skip it",
                              quote_source(&self, i).text);
    }
    return TSLT_OK;
}
