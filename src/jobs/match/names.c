#include "jobs/match/names.h"

#define LONGEST_NAME 1024
#define MOST_PREFIX_LEVELS 4
#define MANY (TSLT_ABSENT - 1)

static tslt_string after(tslt_string text, size_t size) {
    return (tslt_string){.data = text.data + size, .size = text.size - size};
}

static bool starts_with(tslt_string text, tslt_string start) {
    return text.size >= start.size && (!start.size || !memcmp(text.data, start.data, start.size));
}

/* Takes the first level and its dot off a name. False if it has only one. */
static bool drop_level(tslt_string *name) {
    const char *dot = name->size ? memchr(name->data, '.', name->size) : NULL;
    if (dot)
        *name = after(*name, dot + 1 - name->data);
    return dot;
}

tslt_string tslt_name_module(tslt_string name) {
    while (name.size && name.data[--name.size] != '.') {
    }
    return name;
}

bool tslt_name_is_within(tslt_string name, tslt_string module) {
    return !module.size ||
           (name.size > module.size && starts_with(name, module) && name.data[module.size] == '.');
}

bool tslt_is_bookkeeping(const tslt_tensor *tensor) {
    return tensor->role == TSLT_ROLE_STATE ||
           tslt_string_ends(tensor->name, "num_batches_tracked") ||
           tslt_string_ends(tensor->name, "position_ids");
}

/* A name put together on the stack. One that does not fit is found nowhere. */
typedef struct joined {
    char text[LONGEST_NAME];
    size_t size;
} joined;

static void join(joined *name, tslt_string part) {
    if (name->size + part.size <= sizeof name->text)
        tslt_copy(name->text + name->size, part.data, part.size);
    name->size += part.size;
}

static size_t look_up(const tslt_map *map, const joined *name) {
    return name->size > sizeof name->text
               ? TSLT_ABSENT
               : tslt_map_get(map, (tslt_string){.data = name->text, .size = name->size});
}

/* A module's key ends in its dot, so that the outermost one's is empty. */
static size_t find_in(const tslt_name_index *index, const tslt_map *map, tslt_string module,
                      tslt_string tail) {
    joined given, own;
    given.size = own.size = 0;
    join(&given, module);
    join(&given, tslt_string_of(module.size ? "." : ""));
    join(&given, tail);
    tslt_string name = {.data = given.text, .size = given.size};
    if (given.size > sizeof given.text)
        return TSLT_ABSENT;
    if (!starts_with(name, index->other_prefix))
        return look_up(map, &given);
    join(&own, index->own_prefix);
    join(&own, after(name, index->other_prefix.size));
    size_t found = look_up(map, &own);
    return found != TSLT_ABSENT || index->other_prefix.size ? found : look_up(map, &given);
}

size_t tslt_name_find(const tslt_name_index *index, tslt_string module, tslt_string tail) {
    return find_in(index, &index->exact, module, tail);
}

/* The tracing exporter calls the second call of the module `fc` "fc_1". */
static tslt_string without_call_number(const tslt_weight_use *use) {
    tslt_string module = use->module;
    size_t size = use->is_traced ? module.size : 0;
    while (size && module.data[size - 1] >= '0' && module.data[size - 1] <= '9')
        size--;
    if (size > 1 && size < module.size && module.data[size - 1] == '_')
        module.size = size - 1;
    return module;
}

size_t tslt_name_first_in(const tslt_name_index *index, const tslt_weight_use *use) {
    if (!use->module.data)
        return TSLT_ABSENT;
    size_t first = find_in(index, &index->modules, use->module, TSLT_LITERAL(""));
    return first != TSLT_ABSENT
               ? first
               : find_in(index, &index->modules, without_call_number(use), TSLT_LITERAL(""));
}

size_t tslt_name_sibling(const tslt_name_index *index, size_t other, const char *part,
                         const char *replacement) {
    tslt_string name = index->names[other];
    size_t size = strlen(part);
    for (size_t at = name.size + 1; at-- > size;) {
        if (memcmp(name.data + at - size, part, size) != 0)
            continue;
        joined sibling;
        sibling.size = 0;
        join(&sibling, (tslt_string){.data = name.data, .size = at - size});
        join(&sibling, tslt_string_of(replacement));
        join(&sibling, after(name, at));
        return look_up(&index->exact, &sibling);
    }
    return TSLT_ABSENT;
}

const char *tslt_name_usual_leaf(tslt_string name) {
    static const char *const leaves[] = {"weight", "bias", "running_mean", "running_var"};
    tslt_string module = tslt_name_module(name),
                leaf = after(name, module.size + (module.size > 0));
    for (size_t i = 0; i < TSLT_COUNT(leaves); i++)
        if (tslt_string_is(leaf, leaves[i]))
            return leaves[i];
    return NULL;
}

/* As when an untrained BatchNorm's weight of ones also stands for its running_var. */
static bool is_named_for_another_job(const tslt_weight_use *use) {
    const char *own = tslt_name_usual_leaf(use->name);
    return own && use->leaf && strcmp(own, use->leaf) != 0;
}

bool tslt_name_suits_node(const tslt_weight_use *use) {
    return (tslt_name_is_within(use->name, use->module) ||
            tslt_name_is_within(use->name, without_call_number(use))) &&
           !(use->job >= TSLT_WEIGHT_PARAMETER && is_named_for_another_job(use));
}

size_t tslt_name_find_for(const tslt_name_index *index, const tslt_weight_use *use) {
    if (!use->module.data)
        return TSLT_ABSENT;
    tslt_string leaf = tslt_string_of(use->leaf), tail = use->name;
    tslt_string modules[] = {use->module, without_call_number(use)};
    size_t found = TSLT_ABSENT;
    if (tslt_name_suits_node(use))
        found = tslt_name_find(index, TSLT_LITERAL(""), use->name);
    for (size_t i = 0; i < TSLT_COUNT(modules) && found == TSLT_ABSENT && leaf.size; i++)
        found = tslt_name_find(index, modules[i], leaf);
    while (found == TSLT_ABSENT && !is_named_for_another_job(use) && drop_level(&tail))
        found = tslt_name_find(index, use->module, tail);
    return found;
}

tslt_string tslt_name_in_model(const tslt_name_index *index, size_t tensor) {
    tslt_string name = index->names[tensor];
    if (!starts_with(name, index->own_prefix))
        return name;
    tslt_buffer text = {0};
    tslt_buffer_add(&text, index->other_prefix);
    tslt_buffer_add(&text, after(name, index->own_prefix.size));
    return tslt_buffer_finish(&text, index->arena);
}

typedef struct vote {
    tslt_string own_prefix, other_prefix;
    size_t count;
} vote;

typedef struct election {
    tslt_map endings; /* of the checkpoint's names, to the one name that has each, or MANY */
    tslt_map keys;
    TSLT_LIST(vote) votes;
} election;

/* A name votes by its longest ending that the checkpoint has. Where both sides would lose a prefix,
 * an ending such as "weight" or "0.bias" says nothing. */
static tslt_status cast_vote(const tslt_name_index *index, election *self, tslt_string name,
                             tslt_error *error) {
    tslt_string ending = name;
    size_t found = tslt_map_get(&index->exact, name);
    for (size_t level = 0; found == TSLT_ABSENT; level++) {
        found = tslt_map_get(&self->endings, ending);
        if (found == TSLT_ABSENT && (level == MOST_PREFIX_LEVELS || !drop_level(&ending)))
            return TSLT_OK;
    }
    if (found == MANY)
        return TSLT_OK;
    vote cast = {.own_prefix = index->names[found], .other_prefix = name};
    cast.own_prefix.size -= ending.size;
    cast.other_prefix.size -= ending.size;
    if (cast.own_prefix.size && cast.other_prefix.size && !tslt_name_module(ending).size)
        return TSLT_OK;
    tslt_buffer text = {0};
    tslt_buffer_add(&text, cast.own_prefix);
    tslt_buffer_fill(&text, '\0', 1);
    tslt_buffer_add(&text, cast.other_prefix);
    tslt_string key = tslt_buffer_finish(&text, index->arena);
    size_t *place = key.data ? tslt_map_at(&self->keys, index->arena, key) : NULL;
    TSLT_NEED(place && (*place != TSLT_ABSENT || TSLT_PUSH(index->arena, self->votes, cast)),
              error);
    *place = *place == TSLT_ABSENT ? self->votes.count - 1 : *place;
    self->votes.items[*place].count++;
    return TSLT_OK;
}

/* A few names can end alike by chance, as 0.bn.weight and 1.bn.weight do. Then the prefixes count
 * only if they look like a wrapper's: most of the model lies under its one, and none under the
 * other. */
static bool is_credible(const vote *cast, const tslt_name_list *others) {
    size_t under_other = 0, under_own = 0;
    for (size_t i = 0; i < others->count; i++) {
        under_other += starts_with(others->items[i], cast->other_prefix);
        under_own += cast->own_prefix.size && starts_with(others->items[i], cast->own_prefix);
    }
    return 2 * cast->count > others->count || (3 * under_other > 2 * others->count && !under_own);
}

static tslt_status choose_prefixes(tslt_name_index *index, const tslt_name_list *others,
                                   tslt_error *error) {
    size_t exact = 0;
    for (size_t i = 0; i < others->count; i++)
        exact += tslt_map_get(&index->exact, others->items[i]) != TSLT_ABSENT;
    if (2 * exact > others->count)
        return TSLT_OK;
    election self = {0};
    for (size_t i = 0; i < index->count; i++) {
        tslt_string ending = index->names[i];
        for (size_t level = 0; ending.data && level <= MOST_PREFIX_LEVELS; level++) {
            size_t *holder = tslt_map_at(&self.endings, index->arena, ending);
            TSLT_NEED(holder, error);
            *holder = *holder == TSLT_ABSENT ? i : MANY;
            if (!drop_level(&ending))
                break;
        }
    }
    for (size_t i = 0; i < others->count; i++)
        TSLT_TRY(cast_vote(index, &self, others->items[i], error));
    /* Names that are found as they are win a draw. */
    vote best = {.count = exact};
    for (size_t i = 0; i < self.votes.count; i++) {
        const vote *each = &self.votes.items[i];
        if (each->count > best.count) {
            best = *each;
            index->is_prefix_doubtful = false;
        } else if (each->count == best.count && best.count > exact) {
            index->is_prefix_doubtful = true;
        }
    }
    if (!is_credible(&best, others)) {
        index->is_prefix_doubtful = false;
        return TSLT_OK;
    }
    index->own_prefix = best.own_prefix;
    index->other_prefix = best.other_prefix;
    return TSLT_OK;
}

tslt_status tslt_name_index_init(tslt_name_index *index, tslt_arena *arena,
                                 const tslt_string *names, size_t count,
                                 const tslt_name_list *others, tslt_error *error) {
    *index = (tslt_name_index){.arena = arena,
                               .names = names,
                               .count = count,
                               .next_in_module = TSLT_NEW_ARRAY(arena, size_t, count)};
    TSLT_NEED(index->next_in_module && tslt_map_reserve(&index->exact, arena, count), error);
    for (size_t i = count; i-- > 0;) {
        if (!names[i].data)
            continue;
        tslt_string module = tslt_name_module(names[i]);
        module.size += module.size > 0;
        size_t *own = tslt_map_at(&index->exact, arena, names[i]);
        size_t *first = tslt_map_at(&index->modules, arena, module);
        TSLT_NEED(own && first, error);
        index->next_in_module[i] = *first;
        *own = *first = i;
    }
    return choose_prefixes(index, others, error);
}

tslt_status tslt_name_index_for(tslt_name_index *index, tslt_arena *arena, const tslt_string *names,
                                size_t count, const tslt_weights *weights, tslt_error *error) {
    tslt_name_list others = {0};
    tslt_map seen = {0};
    for (size_t i = 0; i < weights->uses.count; i++) {
        const tslt_weight_use *use = &weights->uses.items[i];
        const tslt_weight *weight = &weights->items[use->weight];
        tslt_string name = use->name;
        const char *leaf = use->job == TSLT_WEIGHT_RECURRENT_INPUT ? "weight_ih_l0" : use->leaf;
        if (weight->tensor->role != TSLT_ROLE_WEIGHT)
            continue;
        if (weight->is_nameless && use->job >= TSLT_WEIGHT_PARAMETER && leaf && use->module.data)
            name = tslt_arena_printf(arena, "%.*s%s%s", (int)use->module.size, use->module.data,
                                     use->module.size ? "." : "", leaf);
        else if (weight->is_nameless)
            continue;
        size_t *first = name.data ? tslt_map_at(&seen, arena, name) : NULL;
        TSLT_NEED(first && (*first != TSLT_ABSENT || TSLT_PUSH(arena, others, name)), error);
        *first = i;
    }
    return tslt_name_index_init(index, arena, names, count, &others, error);
}
