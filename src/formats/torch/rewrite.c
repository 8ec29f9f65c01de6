/* Writing a checkpoint's own pickle again, so that its nesting and other values stay. */
#include "formats/torch/write.h"
#include "tensor/values/compare.h"

typedef tslt_pickle_value value;

typedef struct rewriting {
    tslt_torch_writer writer;
    tslt_pickle_maker *maker; /* the writer's */
    const tslt_contents *contents;
    const tslt_file *file;
    const tslt_torch_file *state;
    const tslt_torch_pickle *pickle;
    tslt_error *error;
    const value *root;
    value **replacements;        /* by the number of an old value */
    TSLT_LIST(value *) holders;  /* the copied dicts, in which a removed entry is NULL */
    const tslt_tensor **tensors; /* by the index of an old one: what it becomes, or NULL */
    bool *is_changed;            /* by the same index */
    tslt_map old_storages;       /* from a key to its place in `new_ids` */
    tslt_pickle_values new_ids;
} rewriting;

static bool can_change(const tslt_torch_pickle *pickle, const tslt_torch_place *place) {
    return place->holder && !(pickle->marks[place->holder->number] & TSLT_TORCH_SEEN_TWICE);
}

/* A new name may differ from the old in the last key alone. */
static bool can_rename(const tslt_torch_pickle *pickle, const tslt_torch_place *place,
                       tslt_string old, tslt_string name) {
    return can_change(pickle, place) && place->holder->kind == TSLT_PICKLE_DICT &&
           place->key_start <= name.size && memcmp(old.data, name.data, place->key_start) == 0;
}

/* Why the pickle cannot be written with these contents, or NULL. `*at` is the tensor at fault. */
static const char *find_obstacle(const tslt_contents *contents, const tslt_tensor **at) {
    const tslt_file *file = contents->input;
    const tslt_torch_file *state = file->state;
    const tslt_torch_pickle *pickle = state->main;
    *at = NULL;
    if (!pickle)
        return "it is not a file of torch.save or TorchScript";
    if (pickle->records.drops_values)
        return "its pickle takes steps that leave no value behind";
    for (size_t i = 0, next = 0; i < file->tensors.count; i++) {
        const tslt_torch_place *place = &state->tensor_places.items[i];
        *at = file->tensors.items[i];
        if (next == contents->tensor_count || contents->provenance[next].index != i) {
            if (!can_change(pickle, place))
                return "it cannot be taken out of its place";
            continue;
        }
        tslt_string name = contents->tensors[next]->name;
        if (!tslt_string_equal(name, (*at)->name) && !can_rename(pickle, place, (*at)->name, name))
            return "only the last key of a name can change, in a dict that has one name";
        if (!contents->provenance[next++].is_unchanged &&
            (!place->record || pickle->container->big_endian))
            return "only the values of a plain, little-endian PyTorch tensor can be replaced";
    }
    return NULL;
}

/* A conversion keeps the nesting only of a file that the restricted loader takes, since what it
 * writes must load that way. */
bool tslt_torch_keeps_nesting(const tslt_contents *contents) {
    const tslt_torch_file *state = contents->input ? contents->input->state : NULL;
    const tslt_tensor *at;
    if (!state)
        return false;
    return contents->keeps_form ||
           (state->is_restricted && !state->is_script && !find_obstacle(contents, &at) &&
            !state->main->container->big_endian);
}

/* The copy of a dict or a sequence that is written in its place. */
static value *own_copy(rewriting *self, const value *holder) {
    if (holder->number >= self->pickle->records.value_count)
        return (value *)holder;
    value **copy = &self->replacements[holder->number];
    if (!*copy) {
        *copy = tslt_pickle_make_list(self->maker, holder->kind, holder->list.items,
                                      holder->list.count);
        (*copy)->is_shared = holder->is_shared;
        self->maker->failed |= !TSLT_PUSH(self->maker->arena, self->holders, *copy);
    }
    return *copy;
}

static void set_item(rewriting *self, const value *holder, size_t index, const value *item) {
    value *copy = own_copy(self, holder);
    if (!self->maker->failed)
        copy->list.items[index] = item;
}

/* In a sequence None takes its place, so that the others keep their names. */
static void take_out(rewriting *self, const tslt_torch_place *place) {
    set_item(self, place->holder, place->index,
             place->holder->kind == TSLT_PICKLE_DICT
                 ? NULL
                 : tslt_pickle_make(self->maker, (value){.kind = TSLT_PICKLE_NONE}));
}

static void close_gaps(value *dict) {
    size_t kept = 0;
    for (size_t i = 0; i < dict->list.count; i += 2)
        if (dict->list.items[i + 1]) {
            dict->list.items[kept++] = dict->list.items[i];
            dict->list.items[kept++] = dict->list.items[i + 1];
        }
    dict->list.count = kept;
}

/* Two names of one tensor stay tied if they get equal values. Changing one alone would be undone,
 * or would change the other, when a model with that tie loads the file. */
static tslt_status settle_tie(rewriting *self, size_t first, size_t second) {
    const tslt_torch_place *places = self->state->tensor_places.items;
    const tslt_tensor **tensors = self->tensors;
    bool is_equal;
    if (tensors[first] == tensors[second] ||
        (!self->is_changed[first] && !self->is_changed[second]))
        return TSLT_OK;
    TSLT_TRY(tslt_tensors_are_equal(tensors[first], tensors[second], &is_equal, self->error));
    if (is_equal && tensors[first]->dtype == tensors[second]->dtype &&
        tensors[first]->layout == tensors[second]->layout) {
        tensors[second] = tensors[first];
        self->is_changed[second] = self->is_changed[first];
        return TSLT_OK;
    }
    bool is_meant = (self->is_changed[first] && self->is_changed[second]) ||
                    tensors[first]->dtype != tensors[second]->dtype;
    if (is_meant && places[first].record != places[second].record)
        return TSLT_OK;
    return tslt_fail_refused(self->error, "%s and %s are one tensor; give both the same values",
                             tslt_quote(self->file->tensors.items[first]->name).text,
                             tslt_quote(self->file->tensors.items[second]->name).text);
}

static tslt_status settle_tie_by(rewriting *self, tslt_map *firsts, tslt_string key, size_t index) {
    size_t *first = key.data ? tslt_map_at(firsts, self->maker->arena, key) : NULL;
    TSLT_NEED(first, self->error);
    if (*first != TSLT_ABSENT && key.size)
        return settle_tie(self, *first, index);
    *first = index;
    return TSLT_OK;
}

/* One tensor is either one record under two names, or two records of the same view. */
static tslt_status settle_ties(rewriting *self) {
    tslt_map firsts = {0};
    for (size_t i = 0; i < self->file->tensors.count; i++) {
        const value *const *record = &self->state->tensor_places.items[i].record;
        tslt_string address = {.data = (const char *)record, .size = sizeof *record};
        const tslt_tensor *old;
        if (!self->tensors[i] || !*record)
            continue;
        TSLT_TRY(tslt_tensor_resolve(self->file->tensors.items[i], &old, self->error));
        TSLT_TRY(settle_tie_by(self, &firsts, tslt_torch_identity(self->maker->arena, old), i));
        TSLT_TRY(settle_tie_by(self, &firsts, address, i));
    }
    return TSLT_OK;
}

/* A subclass is rebuilt of (function, class, arguments, attributes), and keeps those two. */
static tslt_status replace_tensor(rewriting *self, const value *record, const tslt_tensor *tensor) {
    bool is_subclass = tslt_string_starts(tslt_pickle_callable(record), "torch._tensor.");
    const value *arguments =
        is_subclass ? tslt_pickle_argument(record, 2) : record->object->arguments;
    const value *requires_grad = tslt_pickle_item(arguments, 4);
    value *call;
    TSLT_TRY(tslt_torch_make_tensor(&self->writer, tensor,
                                    tslt_pickle_is(requires_grad, TSLT_PICKLE_BOOL) &&
                                        requires_grad->integer,
                                    &call, self->error));
    TSLT_NEED(!self->maker->failed, self->error);
    if (is_subclass) {
        set_item(self, record->object->arguments, 0, call->object->callable);
        set_item(self, record->object->arguments, 2, call->object->arguments);
    } else {
        call->is_shared = record->is_shared;
        self->replacements[record->number] = call;
    }
    return TSLT_OK;
}

static tslt_status change_tensors(rewriting *self) {
    const tslt_contents *contents = self->contents;
    const tslt_torch_place *places = self->state->tensor_places.items;
    size_t count = self->file->tensors.count;
    for (size_t i = 0; i < contents->tensor_count; i++) {
        size_t index = contents->provenance[i].index;
        const tslt_torch_place *place = &places[index];
        tslt_string name = contents->tensors[i]->name;
        self->tensors[index] = contents->tensors[i];
        self->is_changed[index] = !contents->provenance[i].is_unchanged;
        if (tslt_string_equal(name, self->file->tensors.items[index]->name))
            continue;
        name = (tslt_string){.data = name.data + place->key_start,
                             .size = name.size - place->key_start};
        set_item(self, place->holder, place->index - 1, tslt_pickle_make_text(self->maker, name));
    }
    TSLT_TRY(settle_ties(self));
    /* What is left out must not live on in a storage that another tensor views. */
    bool renews_all = contents->tensor_count < count && !self->pickle->container->big_endian;
    for (size_t i = 0; i < count; i++)
        if (!self->tensors[i])
            take_out(self, &places[i]);
        else if (places[i].record && (self->is_changed[i] || renews_all))
            TSLT_TRY(replace_tensor(self, places[i].record, self->tensors[i]));
    return TSLT_OK;
}

static void add_entry(rewriting *self, value *dict, tslt_string key, const value *item) {
    tslt_pickle_append(self->maker, dict, tslt_pickle_make_text(self->maker, key));
    tslt_pickle_append(self->maker, dict, item);
}

static value *copy_or_new_dict(rewriting *self, const value *dict) {
    return dict ? own_copy(self, dict)
                : tslt_pickle_make_list(self->maker, TSLT_PICKLE_DICT, NULL, 0);
}

/* The dict that takes new keys: a state dict's attribute, or else the outer dict. NULL if none. */
static value *find_open_dict(rewriting *self) {
    const value *root = self->root, *entries = tslt_pickle_entries(root);
    bool is_ordered = tslt_string_is(tslt_pickle_callable(root), "collections.OrderedDict") &&
                      !root->object->arguments->list.count;
    if (!is_ordered && root->kind != TSLT_PICKLE_DICT)
        return NULL;
    if (!is_ordered && (self->state->is_nested || self->file->metadata.count || root->is_shared))
        return own_copy(self, root);
    const value *state = is_ordered ? root->object->state : NULL;
    const value *old = tslt_pickle_find(state, TSLT_TORCH_METADATA);
    if (old)
        return old->kind == TSLT_PICKLE_DICT ? own_copy(self, old) : NULL;
    if (root->is_shared || (state && state->kind != TSLT_PICKLE_DICT))
        return NULL;
    value *attributes = copy_or_new_dict(self, state), *metadata = copy_or_new_dict(self, NULL);
    add_entry(self, attributes, TSLT_LITERAL(TSLT_TORCH_METADATA), metadata);
    self->root =
        tslt_torch_make_ordered(&self->writer, copy_or_new_dict(self, entries), attributes);
    return metadata;
}

static tslt_status fail_key(const rewriting *self, tslt_string key, const char *why) {
    return tslt_fail_refused(self->error, "the value %s cannot be changed: %s",
                             tslt_quote(key).text, why);
}

static tslt_status set_metadata(rewriting *self, size_t number, value **open_dict) {
    tslt_pair pair = self->contents->metadata[number];
    value *item;
    TSLT_TRY(tslt_torch_make_plain(self->maker, self->contents, number, &item, self->error));
    size_t index = tslt_map_get(&self->file->metadata_keys, pair.key);
    if (index == TSLT_ABSENT) {
        if (!*open_dict && !(*open_dict = find_open_dict(self)))
            return fail_key(self, pair.key, "the file is not a dict that could take a new key");
        if (tslt_pickle_find(self->pickle->records.root, pair.key.data))
            return fail_key(self, pair.key, "it holds tensors or other values");
        add_entry(self, *open_dict, pair.key, item);
        return TSLT_OK;
    }
    const tslt_torch_place *place = &self->state->metadata_places.items[index];
    if (!can_change(self->pickle, place))
        return fail_key(self, pair.key, "it is a part of an object, or has two names");
    tslt_pickle_kind old = place->record->kind;
    if (old > TSLT_PICKLE_OLD_STRING && old != TSLT_PICKLE_TUPLE && old != TSLT_PICKLE_LIST)
        return fail_key(self, pair.key, "it is not text, a bool, a number or a list of these");
    if (old == TSLT_PICKLE_TUPLE && item->kind == TSLT_PICKLE_LIST)
        item->kind = old;
    set_item(self, place->holder, place->index, item);
    return TSLT_OK;
}

static bool is_set(const tslt_contents *contents, tslt_string key) {
    for (size_t i = 0; i < contents->new_metadata.count; i++)
        if (tslt_string_equal(contents->new_metadata.items[i].key, key))
            return true;
    return false;
}

static tslt_status change_metadata(rewriting *self) {
    const tslt_contents *contents = self->contents;
    const tslt_file *file = self->file;
    value *open_dict = NULL;
    bool *is_kept = TSLT_NEW_ARRAY(self->maker->arena, bool, file->metadata.count);
    TSLT_NEED(is_kept, self->error);
    for (size_t i = 0; i < contents->metadata_count; i++) {
        tslt_pair pair = contents->metadata[i];
        size_t index = tslt_map_get(&file->metadata_keys, pair.key);
        if (index != TSLT_ABSENT)
            is_kept[index] = true;
        if (index == TSLT_ABSENT || is_set(contents, pair.key))
            TSLT_TRY(set_metadata(self, i, &open_dict));
    }
    for (size_t i = 0; i < file->metadata.count; i++) {
        const tslt_torch_place *place = &self->state->metadata_places.items[i];
        if (is_kept[i])
            continue;
        if (!can_change(self->pickle, place) || place->holder->kind != TSLT_PICKLE_DICT)
            return fail_key(self, file->metadata.items[i].key, "it is not an entry of one dict");
        take_out(self, place);
    }
    return TSLT_OK;
}

/* Copies a storage that is still in use, under a new key. */
static tslt_status keep_storage(rewriting *self, const value *id, const value **out) {
    tslt_torch_reference reference;
    const tslt_tensor *content;
    TSLT_TRY(tslt_torch_find_persistent(self->pickle, id, &reference, self->error));
    if (reference.size != reference.storage->size)
        return tslt_fail_refused(self->error, "the file has views of storages, which PyTorch no "
                                              "longer writes; convert it to another format first");
    size_t *index = tslt_map_at(&self->old_storages, self->maker->arena,
                                tslt_pickle_text(tslt_pickle_item(id, 2)));
    TSLT_NEED(index, self->error);
    if (*index == TSLT_ABSENT) {
        TSLT_TRY(tslt_tensor_resolve(reference.storage->content, &content, self->error));
        TSLT_TRY(tslt_tensor_check(content, self->error));
        /* A conversion must load on a machine without the device. */
        const value *device = self->contents->keeps_form
                                  ? tslt_pickle_item(id, 3)
                                  : tslt_pickle_make_text(self->maker, TSLT_LITERAL("cpu"));
        const value *added =
            tslt_torch_add_storage(&self->writer, tslt_pickle_item(id, 1), device,
                                   reference.size / reference.type->width, content->bytes);
        TSLT_NEED(TSLT_PUSH(self->maker->arena, self->new_ids, added), self->error);
        *index = self->new_ids.count - 1;
    }
    *out = self->new_ids.items[*index];
    return TSLT_OK;
}

static tslt_status replace(void *user, const value **written, tslt_error *error) {
    rewriting *self = user;
    const value *old = *written;
    if (old->number >= self->pickle->records.value_count)
        return TSLT_OK;
    if (self->replacements[old->number])
        *written = self->replacements[old->number];
    if (old->kind != TSLT_PICKLE_PERSISTENT)
        return TSLT_OK;
    if (tslt_torch_is_storage(old))
        return keep_storage(self, old->id, written);
    /* A legacy stream has a module's class as ("module", class, file, source). */
    *written = tslt_pickle_item(old->id, 1);
    return tslt_pickle_is(*written, TSLT_PICKLE_GLOBAL)
               ? TSLT_OK
               : tslt_fail_refused(error, "the pickle refers to something that is not in the file");
}

tslt_status tslt_torch_rewrite(const tslt_contents *contents, tslt_output *output,
                               tslt_error *error) {
    const tslt_tensor *at;
    const char *obstacle = find_obstacle(contents, &at);
    if (obstacle)
        return tslt_fail_refused(error,
                                 "%s cannot be changed and all else kept: %s; converting to a new "
                                 ".pt file gives a plain state dict",
                                 at ? tslt_quote(at->name).text : "the file", obstacle);
    tslt_arena *arena = output->arena;
    const tslt_torch_file *state = contents->input->state;
    const tslt_pickle *records = &state->main->records;
    size_t count = contents->input->tensors.count;
    rewriting self = {.writer.maker = {.arena = arena, .value_count = records->value_count},
                      .maker = &self.writer.maker,
                      .contents = contents,
                      .file = contents->input,
                      .state = state,
                      .pickle = state->main,
                      .error = error,
                      .root = records->root,
                      .replacements = TSLT_NEW_ARRAY(arena, value *, records->value_count),
                      .tensors = TSLT_NEW_ARRAY(arena, const tslt_tensor *, count),
                      .is_changed = TSLT_NEW_ARRAY(arena, bool, count)};
    TSLT_NEED(self.replacements && self.tensors && self.is_changed, error);
    TSLT_TRY(change_tensors(&self));
    TSLT_TRY(change_metadata(&self));
    TSLT_NEED(!self.maker->failed, error);
    for (size_t i = 0; i < self.holders.count; i++)
        if (self.holders.items[i]->kind == TSLT_PICKLE_DICT)
            close_gaps(self.holders.items[i]);
    if (state->main->check)
        TSLT_TRY(tslt_check_run(state->main->check, error));
    tslt_blob pickle;
    TSLT_TRY(tslt_pickle_write(self.maker, self.root, tslt_max(records->protocol, 2), replace,
                               &self, &pickle, error));
    const tslt_torch_container *container = state->main->container;
    return tslt_torch_write_archive(&self.writer, pickle, container->zip.source ? container : NULL,
                                    output, error);
}
