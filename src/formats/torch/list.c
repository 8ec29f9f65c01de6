/* Walking a pickle's records, and listing each tensor and plain value under its keys. */
#include "base/bytes.h"
#include "base/context.h"
#include "base/limits.h"
#include "formats/torch/torch.h"

/* Shared values can be reached by more paths than could ever be listed. So the walk has this many
 * steps, and more in proportion to the pickle. Long names and text take more than one. */
#define FREE_STEPS 200000
#define BYTES_IN_A_STEP 128

typedef tslt_pickle_value value;

typedef struct walk {
    tslt_file *file;
    tslt_torch_file *state;
    tslt_torch_pickle *pickle;
    tslt_error *error;
    tslt_buffer name;
    size_t keys; /* in the name */
    size_t depth;
    uint64_t steps, most_steps;
    tslt_role role;
    tslt_error caught; /* here, to keep it off each level of the recursion */
} walk;

static const tslt_torch_place nowhere = {0};

static tslt_status visit(walk *self, const value *visited, tslt_torch_place place);

static tslt_status spend(walk *self, uint64_t steps) {
    if (self->steps / 4096 != (self->steps + steps) / 4096)
        TSLT_TRY(tslt_progress(self->steps, 0, self->error));
    self->steps += steps;
    if (self->steps <= self->most_steps)
        return TSLT_OK;
    return tslt_fail_limit(self->error,
                           "the pickle multiplies its paths by sharing values: listing them would "
                           "take more than %" PRIu64 " steps, the limit for its size",
                           self->most_steps);
}

/* As in a torch.distributed.checkpoint folder, or a checkpoint that was flattened. */
static bool is_named_as_state(tslt_string name) {
    return tslt_string_starts(name, "optim") &&
           (memmem(name.data, name.size, ".state.", 7) ||
            memmem(name.data, name.size, ".param_groups.", 14));
}

tslt_status tslt_torch_add_tensor(tslt_file *file, tslt_string name, tslt_role role,
                                  tslt_torch_place place, tslt_tensor **out, tslt_error *error) {
    tslt_torch_file *state = file->state;
    name = name.size ? tslt_arena_string(file->arena, name) : file->stem;
    TSLT_NEED(name.data && TSLT_PUSH(file->arena, state->tensor_places, place), error);
    TSLT_TRY(tslt_file_add_tensor(file, name, name, out, error));
    (*out)->role = is_named_as_state(name) ? TSLT_ROLE_STATE : role;
    if ((*out)->name.data != name.data) {
        (*out)->path = (*out)->name;
        state->tensor_places.items[state->tensor_places.count - 1].key_start = SIZE_MAX;
    }
    return TSLT_OK;
}

static tslt_status add_tensor(walk *self, tslt_torch_place place, tslt_tensor **out) {
    tslt_string name = tslt_buffer_string(&self->name);
    TSLT_NEED(name.data, self->error);
    self->state->is_nested |= self->keys > 1;
    return tslt_torch_add_tensor(self->file, name, self->role,
                                 self->pickle == self->state->main ? place : nowhere, out,
                                 self->error);
}

static tslt_status catch_fault(walk *self, tslt_tensor *tensor, tslt_status status) {
    return tslt_tensor_catch(tensor, status, &self->caught, self->error);
}

static tslt_status add_rebuilt(walk *self, tslt_string function, const value *arguments,
                               tslt_torch_place place) {
    tslt_tensor *tensor;
    if (tslt_string_ends(function, "qtensor"))
        place.record = NULL;
    TSLT_TRY(add_tensor(self, place, &tensor));
    return catch_fault(
        self, tensor,
        tslt_torch_describe(self->file, self->pickle, function, arguments, tensor, &self->caught));
}

static tslt_status add_storage(walk *self, const value *storage, tslt_torch_place place) {
    tslt_tensor *tensor;
    TSLT_TRY(add_tensor(self, place, &tensor));
    return catch_fault(
        self, tensor,
        tslt_torch_describe_storage(self->file, self->pickle, storage, tensor, &self->caught));
}

static tslt_status describe_inline(walk *self, const value *held, tslt_tensor *tensor) {
    tslt_error *error = &self->caught;
    tensor->check = self->pickle->check;
    if (tslt_numpy_is_array(held)) {
        TSLT_TRY(tslt_numpy_describe(held, tensor, error));
    } else {
        tslt_blob bytes;
        TSLT_TRY(tslt_pickle_bytes(tensor->arena, held, UINT64_MAX, &bytes, error));
        TSLT_TRY(
            tslt_tensor_set_shape(tensor, TSLT_UINT8, 1, (int64_t[]){(int64_t)bytes.size}, error));
        TSLT_TRY(tslt_tensor_set_bytes(tensor, bytes, error));
    }
    return tslt_torch_count_view(self->file, tensor->bytes.size, error);
}

/* A NumPy array, or bytes that are too long for metadata. */
static tslt_status add_inline(walk *self, const value *held, tslt_torch_place place) {
    tslt_tensor *tensor;
    TSLT_TRY(add_tensor(self, place, &tensor));
    TSLT_TRY(catch_fault(self, tensor, describe_inline(self, held, tensor)));
    /* Describing may have read all of it, but for a sound array. */
    bool was_read = tensor->fault || !tslt_numpy_is_array(held);
    return spend(self, was_read ? tslt_pickle_extent(held) / BYTES_IN_A_STEP : 0);
}

static tslt_status add_plain(walk *self, const value *plain, tslt_torch_place place) {
    tslt_file *file = self->file;
    size_t size = self->name.size;
    if (!size)
        tslt_buffer_add(&self->name, file->stem);
    /* Keys may hold dots, so two values can have one name. */
    for (size_t number = file->metadata.count + 1;
         !self->name.failed &&
         tslt_map_get(&file->metadata_keys, tslt_buffer_string(&self->name)) != TSLT_ABSENT;
         number++)
        tslt_buffer_printf(&self->name, "#%zu", number);
    tslt_string key = tslt_buffer_string(&self->name);
    place.record = plain;
    TSLT_NEED(key.data && TSLT_PUSH(file->arena, self->state->metadata_places,
                                    self->pickle == self->state->main ? place : nowhere),
              self->error);
    TSLT_TRY(tslt_torch_set_plain(file, key, plain, self->error));
    if (self->role == TSLT_ROLE_STATE || is_named_as_state(key))
        TSLT_NEED(TSLT_PUSH(file->arena, file->state_keys,
                            (tslt_pair){.key = file->metadata.items[file->metadata.count - 1].key}),
                  self->error);
    self->name.size = size;
    return TSLT_OK;
}

/* Visits item `index` of `holder` under one more key: `key` if that is a scalar, else `number`. */
static tslt_status visit_child(walk *self, const value *holder, size_t index, const value *key,
                               size_t number) {
    size_t size = self->name.size;
    tslt_role role = self->role;
    tslt_buffer_text(&self->name, self->keys++ ? "." : "");
    tslt_torch_place place = {.holder = holder, .index = index, .key_start = self->name.size};
    bool is_named = key && tslt_torch_append_scalar(&self->name, key);
    if (!is_named)
        tslt_buffer_integer(&self->name, (int64_t)number);
    tslt_string text = tslt_pickle_text(key);
    if (self->keys == 1 &&
        (tslt_string_is(text, "rng") || tslt_string_starts(text, "rng_state") ||
         tslt_string_is(text, "optimizer") || tslt_string_starts(text, "optimizer_state")))
        self->role = TSLT_ROLE_STATE;
    TSLT_TRY(visit(self, holder->list.items[index], place));
    self->role = role;
    /* A key such as a tuple, or a parameter in an optimizer, is listed beside its value. */
    if (key && !is_named) {
        tslt_buffer_text(&self->name, ".key");
        TSLT_TRY(visit(self, key, nowhere));
    }
    self->name.size = size;
    self->keys--;
    return TSLT_OK;
}

static tslt_status visit_items(walk *self, const value *sequence) {
    for (size_t i = 0; i < sequence->list.count; i++)
        TSLT_TRY(visit_child(self, sequence, i, NULL, i));
    return TSLT_OK;
}

typedef enum dict_use {
    AS_ENTRIES,
    AS_ATTRIBUTES,
    AS_DICT_ATTRIBUTES /* of an OrderedDict */
} dict_use;

/* A module keeps its parts in three dicts, which the names of its state dict leave out. */
static bool is_unnamed_level(const walk *self, tslt_string key, dict_use use) {
    if (use == AS_DICT_ATTRIBUTES)
        return !self->keys && tslt_string_is(key, TSLT_TORCH_METADATA);
    return use == AS_ATTRIBUTES &&
           (tslt_string_is(key, "_parameters") || tslt_string_is(key, "_buffers") ||
            tslt_string_is(key, "_modules"));
}

static tslt_status visit_entries(walk *self, const value *dict, dict_use use) {
    tslt_role role = self->role;
    uint8_t *mark = &self->pickle->marks[dict->number];
    /* `visit` has marked a dict that is a value of its own. */
    if (!(*mark & TSLT_TORCH_OPEN))
        *mark |= *mark & TSLT_TORCH_SEEN ? TSLT_TORCH_SEEN_TWICE : TSLT_TORCH_SEEN;
    if (tslt_pickle_find(dict, "param_groups") && tslt_pickle_find(dict, "state"))
        self->role = TSLT_ROLE_STATE;
    for (size_t i = 0; i < dict->list.count; i += 2) {
        const value *key = dict->list.items[i], *item = dict->list.items[i + 1];
        tslt_string text = tslt_pickle_text(key);
        /* A state dict's `_metadata` has only the versions of its modules' classes. */
        if (use == AS_DICT_ATTRIBUTES && tslt_string_is(text, "_metadata"))
            TSLT_TRY(spend(self, 1));
        else if (is_unnamed_level(self, text, use) && !tslt_torch_is_plain(item))
            TSLT_TRY(visit(self, item, nowhere));
        else
            TSLT_TRY(visit_child(self, dict, i + 1, key, i / 2));
    }
    self->role = role;
    return TSLT_OK;
}

/* An object's state is its attributes, or those and its slots, or whatever its class chose. */
static tslt_status visit_state(walk *self, const value *state, dict_use use) {
    const value *slots = tslt_pickle_item(state, 1), *own = tslt_pickle_item(state, 0);
    if (tslt_pickle_is(slots, TSLT_PICKLE_DICT) && state->list.count == 2 &&
        (own->kind == TSLT_PICKLE_DICT || own->kind == TSLT_PICKLE_NONE)) {
        TSLT_TRY(visit_state(self, own, use));
        state = slots;
    }
    if (!state || state->kind == TSLT_PICKLE_NONE)
        return TSLT_OK;
    return state->kind == TSLT_PICKLE_DICT ? visit_entries(self, state, use)
                                           : visit(self, state, nowhere);
}

/* Python 2 made an OrderedDict of a list of pairs. */
static tslt_status visit_pairs(walk *self, const value *pairs) {
    for (size_t i = 0; tslt_pickle_item(pairs, i); i++) {
        const value *pair = tslt_pickle_item(pairs, i);
        TSLT_TRY(tslt_pickle_item(pair, 1) ? visit_child(self, pair, 1, pair->list.items[0], i)
                                           : visit_child(self, pairs, i, NULL, i));
    }
    return TSLT_OK;
}

static tslt_status visit_instance(walk *self, const value *instance) {
    const tslt_pickle_object *object = instance->object;
    tslt_string name = tslt_pickle_callable(instance);
    const value *first = tslt_pickle_item(object->arguments, 0);
    bool is_ordered = tslt_string_is(name, "collections.OrderedDict");
    if (!is_ordered && !tslt_torch_allows(name)) {
        tslt_pair object_class = {.key = tslt_buffer_string(&self->name), .value = name};
        TSLT_NEED(object_class.key.data, self->error);
        TSLT_TRY(tslt_file_add_pair(self->file, &self->state->objects, object_class, self->error));
    }
    if (is_ordered && tslt_pickle_is_sequence(first))
        TSLT_TRY(visit_pairs(self, first));
    else if (first && !tslt_string_is(name, "collections.defaultdict"))
        TSLT_TRY(visit(self,
                       object->arguments->list.count == 1 ||
                               tslt_string_is(name, "torch.jit._pickle.restore_type_tag")
                           ? first
                           : object->arguments,
                       nowhere));
    if (object->keywords)
        TSLT_TRY(visit(self, object->keywords, nowhere));
    if (object->items)
        TSLT_TRY(visit(self, object->items, nowhere));
    if (object->entries)
        TSLT_TRY(visit_entries(self, object->entries, AS_ENTRIES));
    return visit_state(self, object->state, is_ordered ? AS_DICT_ATTRIBUTES : AS_ATTRIBUTES);
}

/* A subclass, or a tensor with attributes: (function, class, arguments, attributes). A wrapper has
 * no values of its own, and stands for the tensors among its attributes. */
static tslt_status visit_subclass(walk *self, const value *call, tslt_torch_place place) {
    tslt_string function = tslt_pickle_global(tslt_pickle_argument(call, 0));
    size_t before = self->file->tensors.count;
    place.record = call;
    if (!tslt_string_ends(function, "wrapper_subclass"))
        TSLT_TRY(add_rebuilt(self, function, tslt_pickle_argument(call, 2), place));
    TSLT_TRY(visit_state(self, tslt_pickle_argument(call, 3), AS_ATTRIBUTES));
    return self->file->tensors.count == before
               ? add_rebuilt(self, function, tslt_pickle_argument(call, 2), place)
               : TSLT_OK;
}

static tslt_status cast_listed(tslt_tensor *listed, tslt_string type_name, tslt_error *error) {
    const tslt_torch_type *type = tslt_torch_type_named(type_name);
    if (!type || !type->dtype || type->is_quantised || !tslt_dtype_width(type->dtype))
        return tslt_fail_unsupported(error, "the tensor is to be cast to %s, which is not done",
                                     tslt_quote(type_name).text);
    if (type->dtype == listed->dtype)
        return TSLT_OK;
    const tslt_tensor *stored = tslt_tensor_copy_in(listed->arena, listed), *cast;
    TSLT_NEED(stored, error);
    TSLT_TRY(tslt_tensor_cast_in(listed->arena, stored, type->dtype, false, &cast, error));
    memcpy(listed, cast, sizeof *listed);
    return TSLT_OK;
}

/* From a device such as XLA: (values, type, device). NumPy holds bfloat16 values as float32. */
static tslt_status visit_device_tensor(walk *self, const value *call, tslt_torch_place place) {
    size_t index = self->file->tensors.count;
    TSLT_TRY(visit(self, tslt_pickle_argument(call, 0), place));
    if (self->file->tensors.count != index + 1)
        return TSLT_OK;
    /* New values in its place would still be cast to the old type. */
    self->state->tensor_places.items[index].record = NULL;
    tslt_tensor *listed = (tslt_tensor *)self->file->tensors.items[index];
    tslt_string type_name = tslt_pickle_global(tslt_pickle_argument(call, 1));
    return listed->fault ? TSLT_OK
                         : catch_fault(self, listed, cast_listed(listed, type_name, &self->caught));
}

static tslt_status visit_object(walk *self, const value *call, tslt_torch_place place) {
    tslt_string name = tslt_pickle_callable(call);
    const value *first = tslt_pickle_argument(call, 0);
    bool is_rebuilt = tslt_string_starts(name, "torch._utils._rebuild_");
    if (first && is_rebuilt && (strstr(name.data, "_xla_") || strstr(name.data, "_device_")))
        return visit_device_tensor(self, call, place);
    if (first && (tslt_string_is(name, "torch.nn.parameter.Parameter") ||
                  (is_rebuilt && strstr(name.data, "_parameter")))) {
        TSLT_TRY(visit(self, first, place));
        return tslt_string_ends(name, "_with_state")
                   ? visit_state(self, tslt_pickle_argument(call, 3), AS_ATTRIBUTES)
                   : TSLT_OK;
    }
    if (is_rebuilt) {
        place.record = call;
        return add_rebuilt(self, name, call->object->arguments, place);
    }
    if (tslt_string_starts(name, "torch._tensor._rebuild_from_type"))
        return visit_subclass(self, call, place);
    if (tslt_numpy_is_array(call))
        return tslt_numpy_objects(call) ? visit(self, tslt_numpy_objects(call), nowhere)
                                        : add_inline(self, call, place);
    size_t before = self->file->tensors.count;
    TSLT_TRY(visit_instance(self, call));
    /* Configuration objects often all refer to each other, and are listed once. */
    if (self->file->tensors.count == before && call->object->state)
        self->pickle->marks[call->number] |= TSLT_TORCH_NO_TENSORS;
    return TSLT_OK;
}

static tslt_status visit_by_kind(walk *self, const value *visited, tslt_torch_place place) {
    if (tslt_torch_is_storage(visited))
        return add_storage(self, visited, place);
    bool is_bytes = tslt_pickle_is_bytes(visited);
    if (is_bytes && tslt_pickle_extent(visited) > TSLT_PICKLE_LONGEST_COPY)
        return add_inline(self, visited, place);
    if (!tslt_numpy_is_array(visited))
        TSLT_TRY(spend(self, tslt_pickle_extent(visited) / BYTES_IN_A_STEP));
    if (tslt_torch_is_plain(visited))
        return add_plain(self, visited, place);
    if (tslt_pickle_is_sequence(visited))
        return visit_items(self, visited);
    if (visited->kind == TSLT_PICKLE_DICT)
        return visit_entries(self, visited, AS_ENTRIES);
    return visited->kind == TSLT_PICKLE_OBJECT ? visit_object(self, visited, place)
                                               : visit(self, visited->id, nowhere);
}

static tslt_status visit(walk *self, const value *visited, tslt_torch_place place) {
    uint8_t *mark = &self->pickle->marks[visited->number];
    TSLT_TRY(spend(self, 1 + self->name.size / BYTES_IN_A_STEP));
    /* What a value that holds itself leads back to is being listed already. */
    if (*mark & (TSLT_TORCH_OPEN | TSLT_TORCH_NO_TENSORS))
        return TSLT_OK;
    if (++self->depth > TSLT_MAX_PICKLE_DEPTH)
        return tslt_fail_limit(self->error, "the pickle is nested more than %d deep",
                               TSLT_MAX_PICKLE_DEPTH);
    *mark |= TSLT_TORCH_OPEN | (*mark & TSLT_TORCH_SEEN ? TSLT_TORCH_SEEN_TWICE : TSLT_TORCH_SEEN);
    TSLT_TRY(visit_by_kind(self, visited, place));
    *mark &= ~TSLT_TORCH_OPEN;
    self->depth--;
    return TSLT_OK;
}

/* Storages that the walk has not met: those of a kind of tensor that is not read, say. */
static tslt_status add_other_storages(walk *self) {
    const tslt_pickle_values *all = &self->pickle->records.persistent;
    size_t size = self->name.size;
    for (size_t i = 0; i < all->count; i++) {
        if (self->pickle->marks[all->items[i]->number] || !tslt_torch_is_storage(all->items[i]))
            continue;
        tslt_buffer_text(&self->name, size ? ".storages." : "storages.");
        tslt_buffer_add(&self->name, tslt_pickle_text(tslt_pickle_item(all->items[i]->id, 2)));
        TSLT_TRY(visit(self, all->items[i], nowhere));
        self->name.size = size;
    }
    return TSLT_OK;
}

tslt_status tslt_torch_list(tslt_file *file, tslt_torch_pickle *pickle, tslt_string prefix,
                            tslt_role role, tslt_error *error) {
    const tslt_pickle *records = &pickle->records;
    tslt_torch_file *state = file->state;
    TSLT_NEED(pickle->marks = TSLT_NEW_ARRAY(file->arena, uint8_t, records->value_count), error);
    if (!file->tensors.count)
        TSLT_NEED(tslt_map_reserve(&file->tensor_names, file->arena, records->persistent.count),
                  error);
    state->stored_bytes += records->size;
    walk self = {.file = file,
                 .state = state,
                 .pickle = pickle,
                 .error = error,
                 .keys = prefix.size > 0,
                 .most_steps = FREE_STEPS + 2 * records->operation_count + records->size / 16,
                 .role = role};
    tslt_buffer_add(&self.name, prefix);
    tslt_status status = visit(&self, records->root, nowhere);
    if (status == TSLT_OK)
        status = add_other_storages(&self);
    tslt_buffer_free(&self.name);
    return status;
}
