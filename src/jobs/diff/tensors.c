/* Tensors are paired by their place in the graph or by name, and those left over by their type,
 * shape and values. */
#include "base/text.h"
#include "jobs/diff/diff.h"
#include "jobs/plan.h"
#include "tensor/encodings/encoding.h"
#include "tensor/values/compare.h"

#include <math.h>

typedef struct job {
    tslt_diff *diff;
    tslt_arena *arena;
    const tslt_file *const *files;
    const tslt_graph *const *graphs;
    const tslt_options *options;
    const tslt_tensor *const *tensors[2]; /* the first file's are as --map makes them */
    bool *is_anchored; /* for each tensor of the first file: its place stands for its name */
    tslt_pairing pairing;
    /* For single tensors: a fingerprint, then the type and the shape, as 64-bit words. */
    uint64_t **keys[2];
    tslt_buffer texts[2];
} job;

static const tslt_tensor *tensor_at(const job *self, size_t side, size_t index) {
    return self->tensors[side][index];
}

static tslt_string key_of_name(void *user, size_t side, size_t index) {
    tslt_string name = tensor_at(user, side, index)->name;
    return name.data ? name : TSLT_LITERAL("");
}

static tslt_string key_of_anchor(void *user, size_t side, size_t index) {
    const uint64_t *anchor = &((const job *)user)->graphs[side]->anchors[index];
    return (tslt_string){*anchor ? (const char *)anchor : NULL, sizeof *anchor};
}

static bool goes_by_path(const tslt_tensor *tensor) {
    return tslt_string_equal(tensor->name, tensor->path);
}

/* A path shifts when a node is added, so it cannot pair the tensors that go by theirs. */
static tslt_status pair_by_anchor(job *self, tslt_error *error) {
    TSLT_TRY(tslt_pairing_match(&self->pairing, self->arena, key_of_anchor, self, error));
    for (size_t i = 0; i < self->pairing.counts[0]; i++) {
        size_t partner = self->pairing.partners[0][i];
        self->is_anchored[i] =
            partner != TSLT_ABSENT &&
            (goes_by_path(tensor_at(self, 0, i)) || goes_by_path(tensor_at(self, 1, partner)));
    }
    return TSLT_OK;
}

static tslt_string key_of_content(void *user, size_t side, size_t index) {
    const job *self = user;
    const uint64_t *key = self->keys[side][index];
    if (!key)
        return (tslt_string){0};
    return (tslt_string){(const char *)key, (2 + tensor_at(self, side, index)->rank) * sizeof *key};
}

/* Gives each single tensor a key whose fingerprint is still zero, and lists the keys. */
static tslt_status make_keys(job *self, size_t side, tslt_map *kinds, tslt_error *error) {
    self->keys[side] = TSLT_NEW_ARRAY(self->arena, uint64_t *, self->pairing.counts[side]);
    TSLT_NEED(self->keys[side], error);
    for (size_t i = 0; i < self->pairing.counts[side]; i++) {
        const tslt_tensor *tensor = tensor_at(self, side, i);
        if (self->pairing.partners[side][i] != TSLT_ABSENT || tensor->fault)
            continue;
        uint64_t *key = TSLT_NEW_ARRAY(self->arena, uint64_t, 2 + (size_t)tensor->rank);
        TSLT_NEED(key, error);
        key[1] = tensor->dtype;
        tslt_copy(key + 2, tensor->shape, tensor->rank * sizeof *key);
        self->keys[side][i] = key;
        size_t *seen = tslt_map_at(kinds, self->arena, key_of_content(self, side, i));
        TSLT_NEED(seen, error);
        *seen = i;
    }
    return TSLT_OK;
}

/* Only a tensor whose type and shape are single on the other side too is worth reading. */
static void find_lone(job *self, size_t side, const tslt_map *other_kinds, bool *is_lone) {
    for (size_t i = 0; i < self->pairing.counts[side]; i++)
        is_lone[i] = !self->keys[side][i] ||
                     tslt_map_get(other_kinds, key_of_content(self, side, i)) == TSLT_ABSENT;
}

static tslt_status add_fingerprints(job *self, size_t side, const bool *is_lone,
                                    tslt_error *error) {
    TSLT_LIST(const tslt_tensor *) candidates = {0};
    for (size_t i = 0; i < self->pairing.counts[side]; i++)
        if (!is_lone[i])
            TSLT_NEED(TSLT_PUSH(self->arena, candidates, tensor_at(self, side, i)), error);
    uint64_t *fingerprints = TSLT_NEW_ARRAY(self->arena, uint64_t, candidates.count);
    TSLT_NEED(fingerprints, error);
    TSLT_TRY(tslt_tensors_fingerprint(candidates.items, candidates.count, fingerprints, error));
    for (size_t i = 0; i < self->pairing.counts[side]; i++)
        if (!is_lone[i])
            self->keys[side][i][0] = *fingerprints++;
    return TSLT_OK;
}

static tslt_status pair_by_content(job *self, tslt_error *error) {
    tslt_map kinds[2] = {0};
    bool *is_lone[2];
    for (size_t side = 0; side < 2; side++)
        TSLT_TRY(make_keys(self, side, &kinds[side], error));
    for (size_t side = 0; side < 2; side++) {
        is_lone[side] = TSLT_NEW_ARRAY(self->arena, bool, self->pairing.counts[side]);
        TSLT_NEED(is_lone[side], error);
        find_lone(self, side, &kinds[!side], is_lone[side]);
    }
    for (size_t side = 0; side < 2; side++)
        TSLT_TRY(add_fingerprints(self, side, is_lone[side], error));
    return tslt_pairing_match(&self->pairing, self->arena, key_of_content, self, error);
}

static bool is_one_to_one(const job *self) {
    return self->pairing.counts[0] == 1 && self->pairing.counts[1] == 1;
}

static tslt_status apply_map(job *self, tslt_error *error) {
    tslt_plan plan;
    TSLT_TRY(tslt_plan_start(self->arena, self->files[0], self->options, &plan, error));
    TSLT_TRY(tslt_plan_map(&plan, error));
    const tslt_tensor **mapped = TSLT_NEW_ARRAY(self->arena, const tslt_tensor *, plan.count);
    TSLT_NEED(self->tensors[0] = mapped, error);
    for (size_t i = 0; i < plan.count; i++) {
        tslt_plan_entry *entry = &plan.entries[i];
        if (!tslt_string_equal(entry->name, entry->tensor->name)) {
            tslt_tensor *named;
            TSLT_TRY(tslt_tensor_named(entry->tensor, entry->name, NULL, &named, error));
            TSLT_TRY(tslt_plan_replace(&plan, entry, named, error));
        }
        mapped[i] = entry->tensor;
    }
    return TSLT_OK;
}

/* A broken tensor's type and shape mean nothing, even where its values are not needed. */
static tslt_status refuse_broken(const job *self, size_t side, tslt_error *error) {
    for (size_t i = 0; i < self->pairing.counts[side]; i++) {
        const tslt_tensor *tensor = tensor_at(self, side, i);
        /* The model describes a tensor whose data file is missing. */
        bool is_described = tensor->fault && tensor->dtype &&
                            self->options->ignored & TSLT_BIT(TSLT_DIFFERENCE_VALUES) &&
                            strcmp(tensor->fault->code, "external_missing") == 0;
        if (tensor->fault && !tensor->fault->stored && !is_described &&
            self->pairing.partners[side][i] != TSLT_LEFT_OUT)
            return tslt_tensor_check(tensor, error);
    }
    return TSLT_OK;
}

static tslt_status pair_tensors(job *self, tslt_error *error) {
    TSLT_TRY(tslt_pairing_init(&self->pairing, self->arena, self->files[0]->tensors.count,
                               self->files[1]->tensors.count, error));
    self->is_anchored = TSLT_NEW_ARRAY(self->arena, bool, self->pairing.counts[0]);
    TSLT_NEED(self->is_anchored, error);
    if (self->graphs[0] && self->graphs[1])
        TSLT_TRY(pair_by_anchor(self, error));
    if (is_one_to_one(self))
        tslt_pairing_join(&self->pairing, 0, 0);
    TSLT_TRY(tslt_pairing_match(&self->pairing, self->arena, key_of_name, self, error));
    TSLT_TRY(tslt_diff_choose(self->arena, self->files, self->options, &self->pairing, error));
    for (size_t side = 0; side < 2; side++)
        TSLT_TRY(refuse_broken(self, side, error));
    return pair_by_content(self, error);
}

static bool are_comparable(const tslt_tensor *a, const tslt_tensor *b) {
    return !a->fault && !b->fault && tslt_shapes_are_same(a, b) &&
           (a->dtype == TSLT_STRING) == (b->dtype == TSLT_STRING);
}

typedef enum aspect {
    SHAPE,
    TYPE_AND_SHAPE,
    AXIS_NAMES
} aspect;

/* Valid until the next call for the side. */
static tslt_string describe(job *self, size_t side, const tslt_tensor *tensor, aspect wanted) {
    tslt_buffer *text = &self->texts[side];
    text->size = 0;
    tslt_buffer_printf(text, "%s[", wanted == TYPE_AND_SHAPE ? tslt_tensor_type_name(tensor) : "");
    for (size_t axis = 0; axis < tensor->rank; axis++) {
        tslt_buffer_text(text, axis ? ", " : "");
        if (wanted != AXIS_NAMES)
            tslt_buffer_integer(text, tensor->shape[axis]);
        else if (tensor->dim_names)
            tslt_buffer_append(text, tensor->dim_names[axis].data, tensor->dim_names[axis].size);
    }
    tslt_buffer_text(text, "]");
    self->diff->failed |= text->failed;
    return tslt_buffer_string(text);
}

static void add_descriptions(job *self, const tslt_tensor *a, const tslt_tensor *b) {
    bool hold_names =
        self->files[0]->format->holds.dim_names && self->files[1]->format->holds.dim_names;
    if (!tslt_shapes_are_same(a, b))
        tslt_diff_add(self->diff, (tslt_difference){TSLT_DIFFERENCE_SHAPE, a->name,
                                                    .before = describe(self, 0, a, SHAPE),
                                                    describe(self, 1, b, SHAPE)});
    else if (hold_names && (a->dim_names || b->dim_names))
        tslt_diff_add_unequal(self->diff, (tslt_difference){TSLT_DIFFERENCE_METADATA, a->name,
                                                            TSLT_LITERAL("dim_names"),
                                                            describe(self, 0, a, AXIS_NAMES),
                                                            describe(self, 1, b, AXIS_NAMES)});
    tslt_diff_add_unequal(self->diff,
                          (tslt_difference){TSLT_DIFFERENCE_DTYPE, a->name,
                                            .before = tslt_string_of(tslt_tensor_type_name(a)),
                                            tslt_string_of(tslt_tensor_type_name(b))});
}

static void add_single(job *self, size_t side, const tslt_tensor *tensor) {
    tslt_difference single = {side ? TSLT_DIFFERENCE_ADDED : TSLT_DIFFERENCE_REMOVED, tensor->name};
    *(side ? &single.after : &single.before) = describe(self, side, tensor, TYPE_AND_SHAPE);
    tslt_diff_add(self->diff, single);
}

/* Threads add to the sum in any order, so its last bits are dropped. */
static double root_mean_square(const tslt_comparison *values) {
    int exponent;
    double mean = values->mismatch.squares / (double)values->sides[0]->count;
    double fraction = frexp(sqrt(mean), &exponent);
    return isfinite(mean) ? ldexp((float)fraction, exponent) : INFINITY;
}

/* `values` is NULL if they cannot be compared. */
static void add_pair(job *self, const tslt_tensor *a, const tslt_tensor *b, bool is_anchored,
                     const tslt_comparison *values) {
    bool differ = values && values->mismatch.count;
    /* A graph refers to its tensors by name, even if it has only one. */
    bool names_count = !is_one_to_one(self) || (self->graphs[0] && self->graphs[1]);
    if (names_count && !is_anchored && !tslt_string_equal(a->name, b->name)) {
        /* Only their fingerprints, or their places, were equal. */
        if (differ && !is_one_to_one(self)) {
            add_single(self, 0, a);
            add_single(self, 1, b);
            return;
        }
        tslt_diff_add(self->diff, (tslt_difference){TSLT_DIFFERENCE_RENAMED, a->name,
                                                    .before = a->name, b->name});
    }
    add_descriptions(self, a, b);
    if (differ)
        tslt_diff_add(self->diff,
                      (tslt_difference){TSLT_DIFFERENCE_VALUES, a->name, .before = values->texts[0],
                                        values->texts[1], values->mismatch.count, a->count,
                                        values->mismatch.max_abs, values->mismatch.max_rel,
                                        values->place, a->rank, root_mean_square(values)});
}

static const tslt_tensor *partner_of(const job *self, size_t index) {
    size_t partner = self->pairing.partners[0][index];
    return partner < self->pairing.counts[1] ? tensor_at(self, 1, partner) : NULL;
}

/* For two tensors of which tenslate does not read one or both. */
static tslt_status compare_as_stored(job *self, const tslt_tensor *const pair[2],
                                     tslt_error *error) {
    for (size_t side = 0; side < 2; side++) {
        tslt_buffer *text = &self->texts[side];
        text->size = 0;
        if (pair[side]->fault)
            TSLT_TRY(tslt_in_tensor(tslt_append_digest(text, *pair[side]->fault->stored, error),
                                    pair[side], error));
        else
            tslt_buffer_text(text, "values that tenslate reads");
        TSLT_NEED(tslt_buffer_string(text).data, error);
    }
    tslt_diff_add_unequal(self->diff,
                          (tslt_difference){.kind = TSLT_DIFFERENCE_VALUES,
                                            .name = pair[0]->name,
                                            .part = TSLT_LITERAL("as stored"),
                                            .before = tslt_buffer_string(&self->texts[0]),
                                            .after = tslt_buffer_string(&self->texts[1])});
    return TSLT_OK;
}

static bool is_inexact(const tslt_tensor *tensor) {
    tslt_kind kind = tslt_dtype_kind(tensor->dtype);
    return kind == TSLT_KIND_FLOAT || kind == TSLT_KIND_COMPLEX;
}

/* The integers of a graph are shapes, axes and indices, where being near is no use. */
static bool must_be_exact(const job *self, const tslt_tensor *a, const tslt_tensor *b) {
    return (self->files[0]->has_graph && !is_inexact(a)) ||
           (self->files[1]->has_graph && !is_inexact(b));
}

/* Compares the pairs that must be exact, or else the others. `results` has a place for each tensor
 * of the first file. */
static tslt_status compare_values(job *self, bool exactly, const tslt_comparison **results,
                                  tslt_error *error) {
    const tslt_options *options = self->options;
    TSLT_LIST(tslt_comparison) comparisons = {0};
    TSLT_LIST(size_t) indices = {0};
    for (size_t i = 0; i < self->pairing.counts[0]; i++) {
        const tslt_tensor *a = tensor_at(self, 0, i), *b = partner_of(self, i);
        if (b && are_comparable(a, b) && must_be_exact(self, a, b) == exactly)
            TSLT_NEED(TSLT_PUSH(self->arena, comparisons, (tslt_comparison){.sides = {a, b}}) &&
                          TSLT_PUSH(self->arena, indices, i),
                      error);
    }
    for (size_t i = 0; i < indices.count; i++)
        results[indices.items[i]] = &comparisons.items[i];
    tslt_tolerance tolerance = {.absolute = exactly ? 0 : options->atol,
                                .relative = exactly ? 0 : options->rtol};
    return comparisons.count ? tslt_tensors_compare(self->arena, comparisons.items,
                                                    comparisons.count, tolerance, error)
                             : TSLT_OK;
}

static tslt_status compare_pairs(job *self, tslt_error *error) {
    const tslt_comparison **results =
        TSLT_NEW_ARRAY(self->arena, const tslt_comparison *, self->pairing.counts[0]);
    TSLT_NEED(results, error);
    bool reads_values = !(self->options->ignored & TSLT_BIT(TSLT_DIFFERENCE_VALUES));
    if (reads_values) {
        TSLT_TRY(compare_values(self, false, results, error));
        TSLT_TRY(compare_values(self, true, results, error));
    }
    for (size_t i = 0; i < self->pairing.counts[0]; i++) {
        const tslt_tensor *a = tensor_at(self, 0, i), *b = partner_of(self, i);
        if (b)
            add_pair(self, a, b, self->is_anchored[i], results[i]);
        else if (self->pairing.partners[0][i] == TSLT_ABSENT)
            add_single(self, 0, a);
        if (b && (a->fault || b->fault) && reads_values)
            TSLT_TRY(compare_as_stored(self, (const tslt_tensor *[]){a, b}, error));
    }
    for (size_t i = 0; i < self->pairing.counts[1]; i++)
        if (self->pairing.partners[1][i] == TSLT_ABSENT)
            add_single(self, 1, tensor_at(self, 1, i));
    return TSLT_OK;
}

tslt_status tslt_diff_tensors(tslt_diff *diff, tslt_arena *arena, const tslt_file *const files[2],
                              const tslt_graph *const graphs[2], const tslt_options *options,
                              tslt_error *error) {
    job self = {.diff = diff,
                .arena = arena,
                .files = files,
                .graphs = graphs,
                .options = options,
                .tensors = {files[0]->tensors.items, files[1]->tensors.items}};
    if (options->map)
        TSLT_TRY(apply_map(&self, error));
    TSLT_TRY(pair_tensors(&self, error));
    tslt_status status = compare_pairs(&self, error);
    tslt_buffer_free(&self.texts[0]);
    tslt_buffer_free(&self.texts[1]);
    return status;
}
