/* Tensors are paired by their place in the graph or by name, and those left over by their type,
 * shape and values. */
#include "jobs/diff/diff.h"
#include "tensor/values/compare.h"

typedef struct job {
    tslt_diff *diff;
    tslt_arena *arena;
    const tslt_file *const *files;
    const tslt_graph *const *graphs;
    bool *is_anchored; /* for each tensor of the first file: its place stands for its name */
    tslt_pairing pairing;
    /* For single tensors: a fingerprint, then the type and the shape, as 64-bit words. */
    uint64_t **keys[2];
    tslt_buffer texts[2];
} job;

static const tslt_tensor *tensor_at(const job *self, size_t side, size_t index) {
    return self->files[side]->tensors.items[index];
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
        if (self->pairing.partners[side][i] != TSLT_ABSENT)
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

static tslt_status pair_tensors(job *self, tslt_error *error) {
    TSLT_TRY(tslt_pairing_init(&self->pairing, self->arena, self->files[0]->tensors.count,
                               self->files[1]->tensors.count, error));
    self->is_anchored = TSLT_NEW_ARRAY(self->arena, bool, self->pairing.counts[0]);
    TSLT_NEED(self->is_anchored, error);
    if (is_one_to_one(self)) {
        tslt_pairing_join(&self->pairing, 0, 0);
        return TSLT_OK;
    }
    if (self->graphs[0] && self->graphs[1])
        TSLT_TRY(pair_by_anchor(self, error));
    TSLT_TRY(tslt_pairing_match(&self->pairing, self->arena, key_of_name, self, error));
    return pair_by_content(self, error);
}

static bool have_same_shape(const tslt_tensor *a, const tslt_tensor *b) {
    return a->rank == b->rank &&
           (!a->rank || memcmp(a->shape, b->shape, a->rank * sizeof *a->shape) == 0);
}

static bool are_comparable(const tslt_tensor *a, const tslt_tensor *b) {
    return have_same_shape(a, b) && (a->dtype == TSLT_STRING) == (b->dtype == TSLT_STRING);
}

typedef enum aspect {
    SHAPE,
    TYPE_AND_SHAPE,
    AXIS_NAMES
} aspect;

static const char *type_name(const tslt_tensor *tensor) {
    const char *encoding = tslt_tensor_encoding(tensor);
    return encoding ? encoding : tslt_dtype_name(tensor->dtype);
}

/* Valid until the next call for the side. */
static tslt_string describe(job *self, size_t side, const tslt_tensor *tensor, aspect wanted) {
    tslt_buffer *text = &self->texts[side];
    text->size = 0;
    tslt_buffer_printf(text, "%s[", wanted == TYPE_AND_SHAPE ? type_name(tensor) : "");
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
    if (!have_same_shape(a, b))
        tslt_diff_add(self->diff, (tslt_difference){TSLT_DIFFERENCE_SHAPE, a->name,
                                                    .before = describe(self, 0, a, SHAPE),
                                                    describe(self, 1, b, SHAPE)});
    else if (hold_names && (a->dim_names || b->dim_names))
        tslt_diff_add_unequal(self->diff, (tslt_difference){TSLT_DIFFERENCE_METADATA, a->name,
                                                            TSLT_LITERAL("dim_names"),
                                                            describe(self, 0, a, AXIS_NAMES),
                                                            describe(self, 1, b, AXIS_NAMES)});
    tslt_diff_add_unequal(self->diff, (tslt_difference){TSLT_DIFFERENCE_DTYPE, a->name,
                                                        .before = tslt_string_of(type_name(a)),
                                                        tslt_string_of(type_name(b))});
}

static void add_single(job *self, size_t side, const tslt_tensor *tensor) {
    tslt_difference single = {side ? TSLT_DIFFERENCE_ADDED : TSLT_DIFFERENCE_REMOVED, tensor->name};
    *(side ? &single.after : &single.before) = describe(self, side, tensor, TYPE_AND_SHAPE);
    tslt_diff_add(self->diff, single);
}

/* `values` is NULL if they cannot be compared. */
static void add_pair(job *self, const tslt_tensor *a, const tslt_tensor *b, bool is_anchored,
                     const tslt_comparison *values) {
    bool differ = values && values->mismatch.count;
    if (!is_one_to_one(self) && !is_anchored && !tslt_string_equal(a->name, b->name)) {
        /* Only their fingerprints, or their places, were equal. */
        if (differ) {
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
                                        values->place, a->rank});
}

static const tslt_tensor *partner_of(const job *self, size_t index) {
    size_t partner = self->pairing.partners[0][index];
    return partner == TSLT_ABSENT ? NULL : tensor_at(self, 1, partner);
}

static tslt_status compare_pairs(job *self, tslt_tolerance tolerance, tslt_error *error) {
    size_t count = 0;
    tslt_comparison *next = TSLT_NEW_ARRAY(self->arena, tslt_comparison, self->pairing.counts[0]);
    TSLT_NEED(next, error);
    for (size_t i = 0; i < self->pairing.counts[0]; i++) {
        const tslt_tensor *a = tensor_at(self, 0, i), *b = partner_of(self, i);
        if (b && are_comparable(a, b))
            next[count++] = (tslt_comparison){{a, b}};
    }
    TSLT_TRY(tslt_tensors_compare(self->arena, next, count, tolerance, error));
    for (size_t i = 0; i < self->pairing.counts[0]; i++) {
        const tslt_tensor *a = tensor_at(self, 0, i), *b = partner_of(self, i);
        if (b)
            add_pair(self, a, b, self->is_anchored[i], are_comparable(a, b) ? next++ : NULL);
        else
            add_single(self, 0, a);
    }
    for (size_t i = 0; i < self->pairing.counts[1]; i++)
        if (self->pairing.partners[1][i] == TSLT_ABSENT)
            add_single(self, 1, tensor_at(self, 1, i));
    return TSLT_OK;
}

/* A broken tensor's type and shape mean nothing, even where its values are not needed. */
static tslt_status refuse_broken(const tslt_file *file, tslt_error *error) {
    for (size_t i = 0; i < file->tensors.count; i++)
        if (file->tensors.items[i]->fault)
            return tslt_tensor_check(file->tensors.items[i], error);
    return TSLT_OK;
}

tslt_status tslt_diff_tensors(tslt_diff *diff, tslt_arena *arena, const tslt_file *const files[2],
                              const tslt_graph *const graphs[2], const tslt_options *options,
                              tslt_error *error) {
    job self = {diff, arena, files, graphs};
    TSLT_TRY(refuse_broken(files[0], error));
    TSLT_TRY(refuse_broken(files[1], error));
    TSLT_TRY(pair_tensors(&self, error));
    tslt_status status =
        compare_pairs(&self, (tslt_tolerance){options->atol, options->rtol}, error);
    tslt_buffer_free(&self.texts[0]);
    tslt_buffer_free(&self.texts[1]);
    return status;
}
