/* edit --weights alone: pairing by names and nodes, and refusing whatever those leave open. */
#include "jobs/match/assignment.h"
#include "tensor/cast/cast.h"

static tslt_problems *problems_of(const tslt_assignment *self) {
    return &self->placing->problems;
}

static tslt_status find_direct(tslt_assignment *self) {
    const tslt_weights *weights = &self->placing->weights;
    for (size_t i = 0; i < weights->count; i++)
        self->direct[i] = TSLT_ABSENT;
    for (size_t i = 0; i < self->given_count; i++) {
        size_t index = tslt_file_index_of(weights->file, self->given[i].name);
        if (index == TSLT_ABSENT || (self->given[i].left_out && self->direct[index] != TSLT_ABSENT))
            continue;
        if (tslt_assignment_takes(self, self->direct[index]))
            return tslt_fail_refused(self->placing->error,
                                     "the weights give %s both by name and by path",
                                     tslt_quote(weights->items[index].tensor->name).text);
        self->direct[index] = i;
    }
    for (size_t i = 0; weights->file->has_graph && i < weights->count; i++)
        if (self->direct[i] == TSLT_ABSENT && !weights->items[i].is_nameless)
            self->direct[i] = tslt_assignment_find(self, weights->items[i].tensor->name);
    return TSLT_OK;
}

/* A Linear's weight before a product, which both exporters store transposed and nameless. */
static size_t find_turned(const tslt_assignment *self, size_t use) {
    const tslt_weight_use *about = &self->uses[use];
    const tslt_tensor *weight = tslt_assignment_weight(self, use)->tensor;
    size_t found = TSLT_ABSENT;
    if (about->job != TSLT_WEIGHT_MATRIX || self->names.is_prefix_doubtful)
        return TSLT_ABSENT;
    for (size_t i = tslt_name_first_in(&self->names, about); i != TSLT_ABSENT;
         i = self->names.next_in_module[i]) {
        if (!tslt_shapes_are_transposed(self->given[i].tensor, weight))
            continue;
        bool is_linear = tslt_string_ends(self->given[i].name, ".weight") ||
                         tslt_string_is(self->given[i].name, "weight") ||
                         tslt_string_ends(self->given[i].name, "in_proj_weight");
        if (found != TSLT_ABSENT || !is_linear)
            return TSLT_ABSENT;
        found = i;
    }
    return found;
}

/* Whether the use stands for another parameter than the one that its weight is named after. */
static bool is_of_another(const tslt_assignment *self, size_t use) {
    const tslt_weight_use *about = &self->uses[use];
    if (about->is_alias)
        return true;
    return tslt_assignment_weight(self, use)->use_count > 1 && about->module.data &&
           !about->is_folded && !tslt_assignment_weight(self, use)->is_nameless &&
           !tslt_name_suits_node(about);
}

static void pair_use(tslt_assignment *self, size_t use) {
    const tslt_weight_use *about = &self->uses[use];
    size_t *source = &self->sources[use], direct = self->direct[about->weight];
    if (!is_of_another(self, use)) {
        *source = direct;
        if (direct == TSLT_ABSENT && tslt_assignment_weight(self, use)->is_nameless)
            self->is_turned[use] = (*source = find_turned(self, use)) != TSLT_ABSENT;
        return;
    }
    *source = about->is_alias ? tslt_assignment_find(self, about->name) : TSLT_ABSENT;
    if (*source == TSLT_ABSENT && tslt_assignment_weight(self, use)->is_nameless)
        self->is_turned[use] = (*source = find_turned(self, use)) != TSLT_ABSENT;
    if (*source == TSLT_ABSENT && !about->is_alias && !self->names.is_prefix_doubtful)
        *source = tslt_name_find_for(&self->names, about);
}

static bool is_table(const tslt_assignment *self, const tslt_weight *weight) {
    bool found = false;
    for (size_t i = weight->first_use; i < weight->first_use + weight->use_count; i++)
        found |= self->uses[i].job == TSLT_WEIGHT_TABLE;
    return found;
}

/* Some uses of a weight get new values, and nothing is given for this one. Equal values that are
 * uniform were merely untrained, and stay. A table that is also multiplied by is tied, and follows.
 * Any other weight may be either. */
static tslt_status settle_unnamed(tslt_assignment *self, size_t use, size_t changed) {
    const tslt_weight *weight = tslt_assignment_weight(self, use);
    tslt_variety variety = TSLT_VARIED;
    if (tslt_is_real(weight->tensor))
        TSLT_TRY(tslt_variety_of(weight->tensor, &variety, self->placing->error));
    /* The tracing exporter gives each equal parameter a copy, so its direct users may truly share.
     */
    bool may_share =
        self->uses[use].is_traced && !self->uses[use].is_alias && is_of_another(self, use);
    if (variety == TSLT_UNIFORM && !may_share)
        return TSLT_OK;
    /* Weights that were taken out of this very graph have only the names that it stores. */
    size_t direct = self->direct[self->uses[use].weight];
    if ((is_table(self, weight) && self->uses[use].job != self->uses[changed].job) ||
        (weight->is_nameless && tslt_assignment_takes(self, direct))) {
        self->sources[use] = self->sources[changed];
        self->is_turned[use] = self->is_turned[changed];
        return TSLT_OK;
    }
    tslt_problems_add(problems_of(self),
                      "%s is also used in %s, for which the weights have nothing; " TSLT_SETTLE,
                      tslt_quote(weight->tensor->name).text,
                      tslt_quote(self->uses[use].module).text);
    return TSLT_OK;
}

/* Uniform values that an outer module adds or multiplies may be a constant that equals the weight.
 */
static tslt_status check_outer_use(tslt_assignment *self, size_t use) {
    const tslt_weight_use *about = &self->uses[use];
    const tslt_weight *weight = tslt_assignment_weight(self, use);
    tslt_variety variety = TSLT_VARIED;
    if (weight->use_count > 1 && about->module.data && about->job < TSLT_WEIGHT_PARAMETER &&
        !about->is_alias && tslt_is_real(weight->tensor))
        TSLT_TRY(tslt_variety_of(weight->tensor, &variety, self->placing->error));
    size_t claims = 0;
    for (size_t i = weight->first_use;
         variety == TSLT_UNIFORM && i < weight->first_use + weight->use_count; i++)
        claims += self->sources[i] == self->sources[use];
    if (claims > 1)
        tslt_problems_add(problems_of(self),
                          "%s is uniform, and some nodes may use it as a constant; export the "
                          "model again",
                          tslt_quote(weight->tensor->name).text);
    return TSLT_OK;
}

static tslt_status settle_shared(tslt_assignment *self, const tslt_weight *weight) {
    size_t end = weight->first_use + weight->use_count, changed = weight->first_use;
    while (changed < end && !tslt_assignment_takes(self, self->sources[changed]))
        changed++;
    size_t before = problems_of(self)->count;
    for (size_t i = weight->first_use;
         changed < end && i < end && problems_of(self)->count == before; i++)
        if (self->sources[i] == TSLT_ABSENT)
            TSLT_TRY(settle_unnamed(self, i, changed));
        else if (tslt_assignment_takes(self, self->sources[i]))
            TSLT_TRY(check_outer_use(self, i));
    return TSLT_OK;
}

static bool check_form(tslt_assignment *self, size_t use) {
    const tslt_plan_entry *given = &self->given[self->sources[use]];
    const tslt_weight *weight = tslt_assignment_weight(self, use);
    const tslt_tensor *new = given->tensor, *old = weight->tensor;
    size_t before = problems_of(self)->count;
    if (!self->is_turned[use] && !tslt_shapes_are_same(new, old))
        tslt_problems_add(problems_of(self), "%s has the shape %s, and the model's has %s%s",
                          tslt_quote(given->name).text, tslt_shape_text(new->shape, new->rank).text,
                          tslt_shape_text(old->shape, old->rank).text,
                          tslt_shapes_are_transposed(new, old) ? "; --map would transpose it" : "");
    bool are_akin = tslt_dtypes_are_akin(new->dtype, old->dtype);
    if (new->dtype != old->dtype && !(are_akin && weight->is_narrowed))
        tslt_problems_add(problems_of(self), "%s has the type %s, and the model's has %s%s",
                          tslt_quote(given->name).text, tslt_dtype_name(new->dtype),
                          tslt_dtype_name(old->dtype), are_akin ? "; --dtype would cast it" : "");
    return problems_of(self)->count == before;
}

static tslt_status make_values(tslt_assignment *self, size_t use, const tslt_tensor **out) {
    tslt_placing *placing = self->placing;
    const tslt_tensor *given = *out = self->given[self->sources[use]].tensor;
    const tslt_tensor *weight = tslt_assignment_weight(self, use)->tensor;
    if (!self->is_turned[use] && given->dtype == weight->dtype)
        return TSLT_OK;
    tslt_recipe recipe = tslt_recipe_of(0);
    recipe.is_permuted = self->is_turned[use];
    recipe.axes[0] = 1;
    tslt_tensor *made;
    TSLT_TRY(tslt_recipe_follow(&recipe, &given, weight, placing->given->options->saturate, &made,
                                placing->error));
    *out = made;
    return tslt_tensor_keep(placing->arena, made, placing->error);
}

static tslt_status place_use(tslt_assignment *self, size_t use) {
    tslt_placing *placing = self->placing;
    const tslt_weight *weight = tslt_assignment_weight(self, use);
    size_t source = self->sources[use];
    tslt_weight_change *change = &placing->changes[use];
    bool repeats = use > weight->first_use && self->sources[use - 1] == source &&
                   self->is_turned[use - 1] == self->is_turned[use];
    if (repeats)
        *change = change[-1];
    if (!repeats && self->given[source].tensor->fault)
        return tslt_tensor_check(self->given[source].tensor, placing->error);
    if (!repeats && check_form(self, use))
        TSLT_TRY(make_values(self, use, &change->tensor));
    TSLT_NEED((change->name = tslt_name_in_model(&self->names, source)).data, placing->error);
    return TSLT_OK;
}

/* The tracing exporter stores a tied output layer as a second, transposed copy of the table. */
static tslt_status follow_tables(tslt_assignment *self, size_t use, const size_t *tables,
                                 size_t count) {
    const tslt_tensor *weight = tslt_assignment_weight(self, use)->tensor;
    tslt_recipe turn = tslt_recipe_of(0);
    turn.is_permuted = true;
    turn.axes[0] = 1;
    for (size_t i = 0; i < count && self->sources[use] == TSLT_ABSENT; i++) {
        const tslt_tensor *table = tslt_assignment_weight(self, tables[i])->tensor;
        tslt_mismatch mismatch = {.count = !tslt_shapes_are_transposed(table, weight) ||
                                           !tslt_is_real(table)};
        uint64_t compared;
        for (int is_quick = 1; is_quick >= 0 && !mismatch.count; is_quick--)
            TSLT_TRY(tslt_recipe_compare(&turn, &table, weight, (tslt_tolerance){0}, is_quick,
                                         &mismatch, &compared, self->placing->error));
        if (!mismatch.count) {
            self->sources[use] = self->sources[tables[i]];
            self->is_turned[use] = self->is_tied[use] = true;
        }
    }
    return TSLT_OK;
}

static tslt_status follow_ties(tslt_assignment *self) {
    const tslt_weights *weights = &self->placing->weights;
    size_t tables[TSLT_MOST_CANDIDATES], count = 0;
    for (size_t i = 0; i < weights->uses.count && count < TSLT_COUNT(tables); i++)
        if (self->uses[i].job == TSLT_WEIGHT_TABLE && tslt_assignment_takes(self, self->sources[i]))
            tables[count++] = i;
    for (size_t i = 0; i < weights->uses.count; i++)
        if (self->uses[i].job == TSLT_WEIGHT_MATRIX &&
            tslt_assignment_weight(self, i)->is_nameless &&
            tslt_is_real(tslt_assignment_weight(self, i)->tensor))
            TSLT_TRY(follow_tables(self, i, tables, count));
    return TSLT_OK;
}

/* Two nameless matrices of one module cannot both be its weight, unless they are equal. */
static tslt_status check_turned(tslt_assignment *self) {
    size_t *claims = TSLT_NEW_ARRAY(self->placing->arena, size_t, self->given_count);
    TSLT_NEED(claims, self->placing->error);
    for (size_t i = 0; i < self->placing->weights.uses.count; i++) {
        if (!self->is_turned[i] || !tslt_assignment_takes(self, self->sources[i]))
            continue;
        size_t *claim = &claims[self->sources[i]];
        const tslt_weight *other =
            *claim ? tslt_assignment_weight(self, *claim - 1) : tslt_assignment_weight(self, i);
        bool is_equal = other == tslt_assignment_weight(self, i);
        if (!is_equal)
            TSLT_TRY(tslt_tensors_are_equal(other->tensor, tslt_assignment_weight(self, i)->tensor,
                                            &is_equal, self->placing->error));
        if (!is_equal)
            tslt_problems_add(problems_of(self), "%s fits both %s and %s; " TSLT_SETTLE,
                              tslt_quote(self->given[self->sources[i]].name).text,
                              tslt_quote(other->tensor->name).text,
                              tslt_quote(tslt_assignment_weight(self, i)->tensor->name).text);
        *claim = i + 1;
    }
    return TSLT_OK;
}

static tslt_status check_unplaced(tslt_assignment *self) {
    bool has_graph = self->placing->model->has_graph;
    for (size_t i = 0; i < self->given_count; i++)
        if (!self->is_placed[i] && tslt_assignment_takes(self, i) &&
            !(has_graph && tslt_is_bookkeeping(self->given[i].tensor)))
            tslt_problems_add(
                problems_of(self), "%s matches no tensor; %s", tslt_quote(self->given[i].name).text,
                has_graph ? "if the exporter changed it, " TSLT_SETTLE "; or --map would rename it"
                          : "--map would rename it, or --exclude skip it");
    return TSLT_OK;
}

static tslt_status start(tslt_assignment *self) {
    tslt_placing *placing = self->placing;
    tslt_arena *arena = placing->arena;
    TSLT_TRY(tslt_weights_list(arena, placing->model, &placing->weights, placing->error));
    size_t use_count = placing->weights.uses.count;
    tslt_string *names = TSLT_NEW_ARRAY(arena, tslt_string, self->given_count);
    self->uses = placing->weights.uses.items;
    self->direct = TSLT_NEW_ARRAY(arena, size_t, placing->weights.count);
    self->sources = TSLT_NEW_ARRAY(arena, size_t, use_count);
    self->is_turned = TSLT_NEW_ARRAY(arena, bool, use_count);
    self->is_placed = TSLT_NEW_ARRAY(arena, bool, self->given_count);
    self->is_tied = TSLT_NEW_ARRAY(arena, bool, use_count);
    placing->changes = TSLT_NEW_ARRAY(arena, tslt_weight_change, use_count);
    TSLT_NEED(names && self->direct && self->sources && self->is_turned && self->is_placed &&
                  self->is_tied && placing->changes,
              placing->error);
    for (size_t i = 0; i < self->given_count; i++)
        names[i] = self->given[i].name;
    return tslt_name_index_for(&self->names, arena, names, self->given_count, &placing->weights,
                               placing->error);
}

tslt_status tslt_place_by_names(tslt_placing *placing) {
    tslt_assignment self = {
        .placing = placing, .given = placing->given->entries, .given_count = placing->given->count};
    const tslt_weights *weights = &placing->weights;
    TSLT_TRY(start(&self));
    TSLT_TRY(find_direct(&self));
    for (size_t i = 0; i < weights->uses.count; i++)
        pair_use(&self, i);
    for (size_t i = 0; i < weights->count; i++)
        TSLT_TRY(settle_shared(&self, &weights->items[i]));
    TSLT_TRY(follow_ties(&self));
    TSLT_TRY(check_turned(&self));
    for (size_t i = 0; i < weights->uses.count; i++) {
        if (self.sources[i] != TSLT_ABSENT)
            self.is_placed[self.sources[i]] = true;
        if (tslt_assignment_takes(&self, self.sources[i]))
            TSLT_TRY(place_use(&self, i));
    }
    for (const tslt_weight *weight = weights->items; weight < weights->items + weights->count;
         weight++)
        placing->left_count += tslt_assignment_leaves(&self, weight) &&
                               tslt_is_real(weight->tensor) && weight->tensor->count > 1 &&
                               weight->tensor->role == TSLT_ROLE_WEIGHT;
    TSLT_TRY(tslt_assignment_check_formulas(&self));
    return check_unplaced(&self);
}
