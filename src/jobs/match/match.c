/* The job `match`: what the search found, weight by weight. */
#include "tenslate/core/match.h"

#include "base/float_mode.h"
#include "jobs/match/search.h"
#include "jobs/match/twins.h"
#include "jobs/weights.h"

struct tslt_matching {
    tslt_arena *arena;
    TSLT_LIST(tslt_match_pair) pairs;
    tslt_name_list unused;
    bool has_unmatched;
};

typedef struct reporter {
    tslt_matching *result;
    tslt_search search;
    size_t *listed_for; /* for each source, the last weight that has listed it, plus 1 */
    size_t *next_twin;  /* for each source, the next that is unused and equal, or 0 */
    size_t *twins;
    bool *is_listed;
} reporter;

static tslt_status add_name(reporter *self, tslt_name_list *names, tslt_string name) {
    name = tslt_arena_string(self->result->arena, name);
    TSLT_NEED(name.data && TSLT_PUSH(self->result->arena, *names, name), self->search.error);
    return TSLT_OK;
}

static tslt_status add_source(reporter *self, size_t weight, size_t source, tslt_name_list *from) {
    if (self->listed_for[source] == weight + 1)
        return TSLT_OK;
    self->listed_for[source] = weight + 1;
    return add_name(self, from, self->search.sources[source]->name);
}

/* An unused tensor that equals a source, as a tied one does, is a source too. */
static tslt_status add_sources(reporter *self, size_t use, tslt_name_list *from) {
    const tslt_search *search = &self->search;
    const tslt_origin *origin = &search->origins[use];
    size_t weight = search->weights.uses.items[use].weight, sources[TSLT_MOST_SOURCES];
    size_t count = origin->recipe ? tslt_recipe_sources(origin->recipe, sources) : 0;
    for (size_t i = 0; i < count; i++) {
        TSLT_TRY(add_source(self, weight, sources[i], from));
        if (!origin->is_proven || origin->recipe->step || tslt_search_is_uniform(search, use))
            continue;
        for (size_t next = self->twins[sources[i]] + 1; next; next = self->next_twin[next - 1])
            if (!search->is_used[next - 1] && !self->is_listed[next - 1]) {
                self->is_listed[next - 1] = true;
                TSLT_TRY(add_source(self, weight, next - 1, from));
            }
    }
    return TSLT_OK;
}

static tslt_status explain(reporter *self, size_t use, tslt_match_pair *pair) {
    const tslt_search *search = &self->search;
    const tslt_origin *origin = &search->origins[use];
    const tslt_tensor *weight = tslt_search_weight(search, use);
    const char *why = origin->why ? origin->why : "no tensor of the checkpoint fits it";
    if (origin->recipe && !origin->why) {
        tslt_mismatch mismatch;
        TSLT_TRY(tslt_recipe_compare(origin->recipe, search->sources, weight, search->tolerance,
                                     false, &mismatch, &pair->total, search->error));
        pair->count = mismatch.count;
        pair->max_abs = mismatch.max_abs;
        return TSLT_OK;
    }
    pair->why = tslt_arena_string(self->result->arena, tslt_string_of(why)).data;
    TSLT_NEED(pair->why, search->error);
    return TSLT_OK;
}

static tslt_status add_pair(reporter *self, const tslt_weight *weight) {
    const tslt_search *search = &self->search;
    tslt_arena *arena = self->result->arena;
    size_t end = weight->first_use + weight->use_count, shown = end;
    for (size_t i = end; i-- > weight->first_use;)
        if (search->origins[i].is_unmatched ||
            (search->origins[i].is_matched && (shown == end || search->origins[shown].is_matched)))
            shown = i;
    if (shown == end)
        return TSLT_OK;
    const tslt_origin *origin = &search->origins[shown];
    tslt_match_pair pair = {.name = tslt_arena_string(arena, weight->tensor->name),
                            .is_matched = origin->is_matched,
                            .total = weight->tensor->count};
    tslt_name_list from = {0};
    TSLT_TRY(add_sources(self, shown, &from));
    size_t sources[TSLT_MOST_SOURCES];
    for (size_t i = shown + 1; pair.is_matched && i < end; i++)
        if (search->origins[i].is_matched)
            TSLT_TRY(add_sources(self, i, &from));
    if (!pair.is_matched)
        TSLT_TRY(explain(self, shown, &pair));
    tslt_buffer how = {0};
    if (origin->recipe)
        tslt_recipe_describe(origin->recipe, search->sources, weight->tensor, &how);
    if (origin->recipe && from.count > tslt_recipe_sources(origin->recipe, sources)) {
        how.size = tslt_string_is(tslt_buffer_string(&how), "equal") ? 0 : how.size;
        tslt_buffer_text(&how, how.size ? ", shared" : "shared");
    }
    pair.how = tslt_buffer_finish(&how, arena).data;
    pair.from = from.items;
    pair.from_count = from.count;
    self->result->has_unmatched |= !pair.is_matched;
    TSLT_NEED(pair.name.data && pair.how && TSLT_PUSH(arena, self->result->pairs, pair),
              search->error);
    return TSLT_OK;
}

/* Twins matter only to tensors that are left over. */
static tslt_status link_twins(reporter *self) {
    const tslt_search *search = &self->search;
    size_t count = search->source_count;
    bool has_unused = false;
    for (size_t i = 0; i < count; i++) {
        self->twins[i] = i;
        has_unused |= !search->is_used[i] && tslt_search_can_take(search, i);
    }
    if (has_unused)
        TSLT_TRY(
            tslt_find_twins(search->arena, search->sources, count, &self->twins, search->error));
    for (size_t i = count; i-- > 0;)
        if (self->twins[i] != i && !search->is_used[i]) {
            self->next_twin[i] = self->next_twin[self->twins[i]];
            self->next_twin[self->twins[i]] = i + 1;
        }
    return TSLT_OK;
}

static tslt_status match(tslt_matching *result, tslt_arena *scratch, const tslt_file *model,
                         const tslt_file *checkpoint, const tslt_options *options,
                         tslt_error *error) {
    TSLT_TRY(tslt_file_check_sizes(model, error));
    TSLT_TRY(tslt_file_check_sizes(checkpoint, error));
    size_t count = checkpoint->tensors.count;
    reporter self = {.result = result,
                     .listed_for = TSLT_NEW_ARRAY(scratch, size_t, count),
                     .next_twin = TSLT_NEW_ARRAY(scratch, size_t, count),
                     .twins = TSLT_NEW_ARRAY(scratch, size_t, count),
                     .is_listed = TSLT_NEW_ARRAY(scratch, bool, count)};
    TSLT_NEED(self.listed_for && self.next_twin && self.twins && self.is_listed, error);
    tslt_tolerance tolerance = {.absolute = options->atol, .relative = options->rtol};
    TSLT_TRY(tslt_search_run(&self.search, scratch, model, checkpoint, tolerance, error));
    TSLT_TRY(link_twins(&self));
    for (size_t i = 0; i < self.search.weights.count; i++)
        TSLT_TRY(add_pair(&self, &self.search.weights.items[i]));
    for (size_t i = 0; i < count; i++)
        if (!self.search.is_used[i] && !self.is_listed[i])
            TSLT_TRY(add_name(&self, &result->unused, checkpoint->tensors.items[i]->name));
    return TSLT_OK;
}

tslt_status tslt_file_match(const tslt_file *model, const tslt_file *checkpoint,
                            const tslt_options *options, tslt_matching **out, tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    tslt_arena *arena = tslt_arena_new(), *scratch = tslt_arena_new();
    tslt_matching *result = arena && scratch ? TSLT_NEW(arena, tslt_matching) : NULL;
    if (result)
        result->arena = arena;
    tslt_status status =
        result ? match(result, scratch, model, checkpoint, tslt_options_or_defaults(options), error)
               : tslt_fail_memory(error);
    tslt_arena_release(scratch);
    if (status != TSLT_OK)
        tslt_arena_release(arena);
    *out = status == TSLT_OK ? result : NULL;
    return status;
}

tslt_status tslt_match_paths(const char *model, const char *checkpoint, const tslt_options *options,
                             tslt_matching **out, tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    tslt_file *first, *second = NULL;
    *out = NULL;
    options = tslt_options_or_defaults(options);
    TSLT_TRY(tslt_file_open(model, options, &first, error));
    tslt_status status = tslt_open_checkpoint(first, checkpoint, options, &second, error);
    if (status == TSLT_OK)
        status = tslt_file_match(first, second, options, out, error);
    tslt_file_close(second);
    tslt_file_close(first);
    return status;
}

bool tslt_matching_ok(const tslt_matching *matching) {
    return matching->pairs.count && !matching->has_unmatched;
}

const tslt_match_pair *tslt_matching_pairs(const tslt_matching *matching, size_t *count) {
    *count = matching->pairs.count;
    return matching->pairs.items;
}

const tslt_string *tslt_matching_unused(const tslt_matching *matching, size_t *count) {
    *count = matching->unused.count;
    return matching->unused.items;
}

void tslt_matching_free(tslt_matching *matching) {
    if (matching)
        tslt_arena_release(matching->arena);
}
