/* Writing a file again with changes, through an overlay that shares all the rest. */
#include "formats/onnx/hooks.h"
#include "formats/onnx/movable.h"
#include "formats/onnx/revise.h"
#include "formats/onnx/store.h"
#include "graph/graph.h"

/* One tensor of the file. */
typedef struct item {
    const tslt_tensor *old;
    const tslt_tensor *content;         /* the new values; NULL if it keeps its own */
    const tslt_onnx_revision *revision; /* NULL if it keeps its name and type too */
    /* Its message, and the graph or attribute around it, both in the overlay. The tensor of a .pb
     * file has no holder. */
    void *message, *holder;
    bool is_movable;   /* to a data file */
    bool is_untouched; /* `message` is the original's, which must not be changed */
} item;

typedef struct rewriter {
    const tslt_file *file;
    const tslt_changes *changes;
    tslt_arena *arena;
    tslt_pb_message *overlay;
    tslt_onnx_store store;
    item *items;
    size_t count;
    tslt_onnx_attribute *cast_targets[TSLT_DTYPE_COUNT]; /* all Casts to one type share its `to` */
} rewriter;

static bool is_cast(const item *tensor) {
    return tensor->content && tensor->content->dtype != tensor->old->dtype;
}

static bool is_laid_out_anew(const item *tensor) {
    return tensor->content && tensor->content->layout != tensor->old->layout;
}

static const tslt_onnx_place *place_of(const item *tensor) {
    return tslt_onnx_stored_of(tensor->old)->place;
}

static bool is_given(const tslt_tensor *tensor) {
    return tensor->layout == TSLT_DENSE &&
           tslt_onnx_given_tensor(tslt_onnx_stored_of(tensor)->message);
}

/* Whether any inline tensor might go to a data file. If not, the graph need not be searched. */
static bool may_move_out(const rewriter *self) {
    const tslt_file *file = self->file;
    uint64_t size = file->source ? file->source->size : 0;
    for (size_t i = 0; i < self->count; i++) {
        const tslt_tensor *old = file->tensors.items[i], *new = self->changes->tensors[i].tensor;
        if (file->companions.count && is_given(old))
            return true;
        new = new ? new : old;
        size += tslt_min(tslt_dtype_size(new->dtype, new->count), TSLT_PB_MAX_SIZE);
    }
    return self->store.options->external || size > TSLT_PB_MAX_SIZE / 2;
}

/* An inline tensor that stays as and where it is needs no copy in the overlay. */
static bool needs_no_overlay(const tslt_tensor *old, const tslt_change *change, bool is_movable) {
    if (change->tensor || change->name.data || old->layout != TSLT_DENSE ||
        tslt_onnx_stored_of(old)->data_file || is_given(old))
        return false;
    return !is_movable || tslt_dtype_size(old->dtype, old->count) < TSLT_ONNX_SMALL_TENSOR;
}

static tslt_status list_items(rewriter *self, tslt_error *error) {
    bool *movable = TSLT_NEW_ARRAY(self->arena, bool, self->count);
    TSLT_NEED(movable && (self->items = TSLT_NEW_ARRAY(self->arena, item, self->count)), error);
    if (may_move_out(self))
        TSLT_TRY(tslt_onnx_find_movable(self->file, movable, error));
    for (size_t i = 0; i < self->count; i++) {
        const tslt_tensor *old = self->file->tensors.items[i];
        const tslt_onnx_place *place = tslt_onnx_stored_of(old)->place;
        item *tensor = &self->items[i];
        *tensor =
            (item){.old = old,
                   .content = self->changes->tensors[i].tensor,
                   .message = (void *)place->message,
                   .is_movable = movable[i],
                   .is_untouched = needs_no_overlay(old, &self->changes->tensors[i], movable[i])};
        if (!tensor->is_untouched)
            TSLT_TRY(tslt_onnx_place_mutable(place, self->overlay, &tensor->message, error));
        if (tslt_onnx_is_initializer(place) || (place->parent && !tensor->is_untouched))
            TSLT_TRY(tslt_onnx_place_mutable(place->parent, self->overlay, &tensor->holder, error));
    }
    return TSLT_OK;
}

/* The TensorProto with the name and the values, in a message of the given part. */
static tslt_status values_of(void *message, tslt_onnx_part part, tslt_onnx_tensor **out,
                             tslt_error *error) {
    *out = message;
    return part == TSLT_ONNX_PART_SPARSE
               ? tslt_onnx_sparse_tensor_mutable_values(message, out, error)
               : TSLT_OK;
}

/* ---- Names, versions and metadata ---- */

static tslt_status rename_stored(const item *tensor, tslt_string name, tslt_error *error) {
    tslt_onnx_tensor *values;
    TSLT_TRY(values_of(tensor->message, place_of(tensor)->part, &values, error));
    return tslt_onnx_tensor_set_name(values, name, error);
}

static tslt_status revise_values(rewriter *self, tslt_error *error) {
    const tslt_changes *changes = self->changes;
    size_t count = 0;
    tslt_onnx_revision *revisions =
        tslt_arena_allocate(self->arena, (self->count + changes->rename_count) * sizeof *revisions);
    TSLT_NEED(revisions, error);
    for (size_t i = 0; i < self->count; i++) {
        item *tensor = &self->items[i];
        tslt_string new_name = changes->tensors[i].name;
        bool densified = is_laid_out_anew(tensor) && tensor->content->layout == TSLT_DENSE;
        if (!new_name.data && !is_cast(tensor) && !densified)
            continue;
        tslt_string name = tslt_onnx_place_value_name(place_of(tensor));
        if (!name.size && new_name.data)
            TSLT_TRY(rename_stored(tensor, new_name, error));
        if (!name.size)
            continue;
        tensor->revision = &revisions[count];
        revisions[count++] = (tslt_onnx_revision){
            .is_of_tensor = true,
            .tensor = i,
            .name = name,
            .new_name = new_name.data ? new_name : name,
            .dtype = is_cast(tensor) || densified ? tensor->content->dtype : TSLT_DTYPE_UNKNOWN,
            .densified = densified,
            .behind_cast = is_cast(tensor)};
    }
    for (size_t i = 0; i < changes->rename_count; i++)
        revisions[count++] = (tslt_onnx_revision){.name = changes->renames[i].key,
                                                  .new_name = changes->renames[i].value};
    return tslt_onnx_revise(self->arena, self->file, self->overlay, revisions, count, error);
}

/* A pass has seen to the opset of the Casts, and to the inputs of IR version 3. */
static tslt_status raise_ir(rewriter *self, tslt_error *error) {
    tslt_onnx_model *model = (void *)self->overlay;
    for (const item *tensor = self->items; tensor < self->items + self->count; tensor++)
        if ((is_cast(tensor) || is_laid_out_anew(tensor)) &&
            tslt_onnx_model_ir_version(model) < tslt_onnx_ir_for(tensor->content))
            TSLT_TRY(
                tslt_onnx_model_set_ir_version(model, tslt_onnx_ir_for(tensor->content), error));
    return TSLT_OK;
}

static tslt_status set_metadata(rewriter *self, tslt_error *error) {
    const tslt_changes *changes = self->changes;
    tslt_onnx_part root = tslt_onnx_root_of(self->file).part;
    if (!changes->metadata_count)
        return TSLT_OK;
    if (root == TSLT_ONNX_PART_MODEL)
        return tslt_onnx_store_pairs(self->arena, self->overlay,
                                     TSLT_ONNX_MODEL_METADATA_PROPS_FIELD, changes->metadata,
                                     changes->metadata_count, error);
    if (root != TSLT_ONNX_PART_TENSOR && root != TSLT_ONNX_PART_SPARSE)
        return tslt_fail_refused(error, "a %s has no place for metadata", self->file->message);
    tslt_onnx_tensor *values;
    TSLT_TRY(values_of(self->overlay, root, &values, error));
    return tslt_onnx_store_pairs(self->arena, values, TSLT_ONNX_TENSOR_METADATA_PROPS_FIELD,
                                 changes->metadata, changes->metadata_count, error);
}

/* ---- Values ---- */

/* An edit in place leaves data files as they are. A tensor whose data file is the model itself is
 * copied all the same, since that file is being replaced. */
static bool stays_put(const rewriter *self, const tslt_tensor *dense) {
    const tslt_source *data = tslt_onnx_stored_of(dense)->data_file, *model = self->file->source;
    const tslt_options *options = self->store.options;
    return data && self->changes->in_place && !options->external && !options->inlined &&
           (data->inode != model->inode || data->device != model->device);
}

static tslt_status keep_dense(rewriter *self, const tslt_tensor *dense, tslt_onnx_tensor *message,
                              bool is_movable, tslt_error *error) {
    if (stays_put(self, dense))
        return tslt_output_keep(self->store.output, tslt_onnx_external_key(message, "location"),
                                error);
    const tslt_onnx_stored *stored = tslt_onnx_stored_of(dense);
    /* The values and indices of a sparse tensor, which have no place, come inline: onnx.load would
     * not find them in a data file. */
    tslt_onnx_payload payload = {.message = message,
                                 .is_inline = !stored->data_file,
                                 .external = stored->place && stored->data_file,
                                 .movable = is_movable};
    /* What a pass has made goes where the model keeps its other weights. */
    if (tslt_onnx_given_tensor(message)) {
        payload.is_inline = false;
        payload.external = is_movable && self->file->companions.count;
    }
    TSLT_TRY(tslt_tensor_resolve(dense, &payload.content, error));
    return tslt_onnx_store_dense(&self->store, payload, error);
}

static tslt_status keep_values(rewriter *self, const item *tensor, tslt_error *error) {
    if (tensor->is_untouched)
        return tslt_tensor_resolve(tensor->old, &(const tslt_tensor *){NULL}, error);
    if (tensor->old->layout == TSLT_DENSE)
        return keep_dense(self, tensor->old, tensor->message, tensor->is_movable, error);
    const tslt_onnx_stored *stored = tslt_onnx_stored_of(tensor->old);
    tslt_onnx_tensor *part;
    TSLT_TRY(tslt_tensor_resolve(tensor->old, &(const tslt_tensor *){NULL}, error));
    TSLT_TRY(tslt_onnx_sparse_tensor_mutable_values(tensor->message, &part, error));
    TSLT_TRY(keep_dense(self, stored->values, part, false, error));
    if (!tslt_onnx_sparse_tensor_has_indices(tensor->message))
        return TSLT_OK;
    TSLT_TRY(tslt_onnx_sparse_tensor_mutable_indices(tensor->message, &part, error));
    return keep_dense(self, stored->indices, part, false, error);
}

/* The old TensorProto is reused even if the layout changes, to keep its name and other fields. */
static tslt_status replace_values(rewriter *self, item *tensor, tslt_error *error) {
    tslt_onnx_tensor *values;
    TSLT_TRY(values_of(tensor->message, place_of(tensor)->part, &values, error));
    if (tensor->content->layout == TSLT_DENSE) {
        tensor->message = values;
        tslt_onnx_payload payload = {.message = values,
                                     .content = tensor->content,
                                     .external = tslt_onnx_is_external(values),
                                     .movable = tensor->is_movable};
        return tslt_onnx_store_dense(&self->store, payload, error);
    }
    if (is_laid_out_anew(tensor)) {
        tensor->message = tslt_pb_create(self->arena, tslt_onnx_sparse_tensor_descriptor());
        TSLT_NEED(tensor->message, error);
        TSLT_TRY(tslt_pb_share(tensor->message, TSLT_ONNX_SPARSE_TENSOR_VALUES_FIELD, 0,
                               TSLT_PB(values), error));
    }
    return tslt_onnx_store_sparse(&self->store, tensor->message, tensor->content, error);
}

/* ---- The lists of initializers and nodes. Changing them makes places stale, so it comes last. */

static tslt_status make_constant_dense(const item *tensor, tslt_error *error) {
    tslt_onnx_attribute_clear_sparse_tensor(tensor->holder);
    TSLT_TRY(tslt_onnx_attribute_set_name(tensor->holder, TSLT_LITERAL("value"), error));
    TSLT_TRY(tslt_onnx_attribute_set_type(tensor->holder, TSLT_ONNX_ATTRIBUTE_TENSOR, error));
    return tslt_pb_share(tensor->holder, TSLT_ONNX_ATTRIBUTE_T_FIELD, 0, tensor->message, error);
}

static tslt_status relist_initializers(const item *first, const item *end, tslt_error *error) {
    tslt_onnx_graph_clear_initializer(first->holder);
    tslt_onnx_graph_clear_sparse_initializer(first->holder);
    for (const item *tensor = first; tensor < end; tensor++)
        TSLT_TRY(tslt_pb_share(first->holder,
                               tslt_pb_type_of(tensor->message) == tslt_onnx_tensor_descriptor()
                                   ? TSLT_ONNX_GRAPH_INITIALIZER_FIELD
                                   : TSLT_ONNX_GRAPH_SPARSE_INITIALIZER_FIELD,
                               TSLT_PB_END, tensor->message, error));
    return TSLT_OK;
}

static tslt_status add_cast(rewriter *self, const item *tensor, tslt_error *error) {
    tslt_onnx_node *cast;
    TSLT_TRY(tslt_onnx_graph_add_node(tensor->holder, &cast, error));
    TSLT_TRY(tslt_onnx_node_set_op_type(cast, TSLT_LITERAL("Cast"), error));
    TSLT_TRY(tslt_onnx_node_add_input(cast, tensor->revision->new_name, error));
    TSLT_TRY(tslt_onnx_node_add_output(cast, tensor->revision->cast_name, error));
    tslt_onnx_attribute *to = self->cast_targets[tensor->old->dtype];
    if (to)
        return tslt_pb_share(TSLT_PB_MUTABLE(cast), TSLT_ONNX_NODE_ATTRIBUTE_FIELD, TSLT_PB_END,
                             TSLT_PB(to), error);
    TSLT_TRY(tslt_onnx_start_attribute(cast, "to", TSLT_ONNX_ATTRIBUTE_INT, &to, error));
    self->cast_targets[tensor->old->dtype] = to;
    return tslt_onnx_attribute_set_i(to, tslt_onnx_element_of(tensor->old->dtype)->code, error);
}

static tslt_status prepend_casts(rewriter *self, const item *first, const item *end,
                                 tslt_error *error) {
    size_t count = tslt_onnx_graph_count_node(first->holder);
    const void **nodes = TSLT_NEW_ARRAY(self->arena, const void *, count);
    TSLT_NEED(nodes, error);
    for (size_t i = 0; i < count; i++)
        nodes[i] = tslt_onnx_graph_node(first->holder, i);
    tslt_onnx_graph_clear_node(first->holder);
    for (const item *tensor = first; tensor < end; tensor++)
        if (is_cast(tensor))
            TSLT_TRY(add_cast(self, tensor, error));
    for (size_t i = 0; i < count; i++)
        TSLT_TRY(
            tslt_pb_share(first->holder, TSLT_ONNX_GRAPH_NODE_FIELD, TSLT_PB_END, nodes[i], error));
    return TSLT_OK;
}

static tslt_status update_holders(rewriter *self, tslt_error *error) {
    const item *last = self->items + self->count;
    for (const item *first = self->items, *end = first; first < last; first = end) {
        bool casts = false, layouts = false;
        for (; end < last && end->holder == first->holder; end++) {
            casts |= is_cast(end);
            layouts |= is_laid_out_anew(end);
        }
        if (layouts)
            TSLT_TRY(tslt_onnx_is_initializer(place_of(first))
                         ? relist_initializers(first, end, error)
                         : make_constant_dense(first, error));
        if (casts)
            TSLT_TRY(prepend_casts(self, first, end, error));
    }
    return TSLT_OK;
}

static tslt_status check_written(rewriter *self, tslt_error *error) {
    const tslt_tensor **written = TSLT_NEW_ARRAY(self->arena, const tslt_tensor *, self->count);
    TSLT_NEED(written, error);
    size_t count = 0;
    for (const item *tensor = self->items; tensor < self->items + self->count; tensor++)
        if (tensor->content || !stays_put(self, tensor->old))
            written[count++] = tensor->content ? tensor->content : tensor->old;
    return tslt_tensors_check(written, count, error);
}

tslt_status tslt_onnx_rewrite(const tslt_file *file, const tslt_changes *changes,
                              const tslt_options *options, tslt_output *output, tslt_error *error) {
    rewriter self = {.file = file,
                     .changes = changes,
                     .arena = output->arena,
                     .overlay = tslt_pb_overlay(output->arena, tslt_onnx_root_of(file).message),
                     .store = {.options = options, .output = output},
                     .count = file->tensors.count};
    TSLT_NEED(self.overlay, error);
    TSLT_TRY(list_items(&self, error));
    TSLT_TRY(raise_ir(&self, error));
    TSLT_TRY(revise_values(&self, error));
    TSLT_TRY(set_metadata(&self, error));
    for (item *tensor = self.items; tensor < self.items + self.count; tensor++)
        TSLT_TRY(tensor->content ? replace_values(&self, tensor, error)
                                 : keep_values(&self, tensor, error));
    TSLT_TRY(update_holders(&self, error));
    TSLT_TRY(tslt_onnx_store_finish(&self.store, self.overlay, error));
    return check_written(&self, error);
}
