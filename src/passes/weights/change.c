/* Giving each use of a weight its new values, and parting the uses that now differ. */
#include "passes/editor.h"
#include "passes/weights.h"
#include "tensor/values/compare.h"

#define NONE TSLT_GRAPH_NONE

typedef struct parting {
    const tslt_weights *weights;
    const tslt_weight_change *changes;
    const tslt_tensor *const *tensors;
} parting;

/* The use that keeps the weight: an output of a graph, which cannot be given another, or else the
 * one that the weight is named after. */
static size_t find_owner(const tslt_weights *weights, const tslt_weight *weight,
                         const tslt_weight_change *changes) {
    size_t owner = weight->first_use;
    int best = 0;
    for (size_t i = weight->first_use; i < weight->first_use + weight->use_count; i++) {
        const tslt_weight_use *use = &weights->uses.items[i];
        tslt_string own = weight->tensor->name, name = changes[i].name;
        size_t size = tslt_min(own.size, name.size);
        bool is_named =
            size && !memcmp(own.data + own.size - size, name.data + name.size - size, size);
        int claim = use->node == NONE ? 3 : use->is_alias ? 0 : 1 + is_named;
        if (claim > best) {
            best = claim;
            owner = i;
        }
    }
    return owner;
}

/* Points the uses whose values equal the owner's at the owner's tensor. */
static tslt_status merge_equal(const tslt_weight *weight, tslt_weight_change *changes,
                               const tslt_tensor *owned, bool *differs, tslt_error *error) {
    for (size_t i = weight->first_use; i < weight->first_use + weight->use_count; i++) {
        const tslt_tensor *own = changes[i].tensor;
        if (own == owned)
            continue;
        bool is_equal;
        TSLT_TRY(tslt_tensors_are_equal(own ? own : weight->tensor, owned ? owned : weight->tensor,
                                        &is_equal, error));
        *differs |= !is_equal;
        changes[i].tensor = is_equal ? owned : own;
    }
    return TSLT_OK;
}

static tslt_edit_node **index_nodes(tslt_editor *editor) {
    const tslt_resolved_graph *graph = editor->graph;
    tslt_edit_node **nodes = TSLT_NEW_ARRAY(editor->scratch, tslt_edit_node *, graph->node_count);
    for (uint32_t i = 0; TSLT_EDIT_NEED(editor, nodes) && i < graph->scope_count; i++) {
        uint32_t next = graph->scopes[i].first_node;
        TSLT_EACH_NODE (node, &editor->scopes[i])
            nodes[next++] = node;
    }
    return nodes;
}

/* Whether all uses behind the same copy get the same values, so that the copy can hold them. */
static bool has_copy_alone(const parting *self, const tslt_weight *weight, size_t index) {
    const tslt_weight_use *uses = self->weights->uses.items, *use = &uses[index];
    bool is_alone = use->copy != NONE && use->dtype == weight->tensor->dtype;
    for (size_t i = index; is_alone && i-- > weight->first_use && uses[i].copy == use->copy;)
        is_alone = self->changes[i].tensor == self->changes[index].tensor;
    for (size_t i = index + 1;
         is_alone && i < weight->first_use + weight->use_count && uses[i].copy == use->copy; i++)
        is_alone = self->changes[i].tensor == self->changes[index].tensor;
    return is_alone;
}

static void part_use(tslt_editor *editor, const parting *self, const tslt_weight *weight,
                     size_t index, tslt_edit_node *node, tslt_edit_value **last) {
    const tslt_weight_use *use = &self->weights->uses.items[index];
    tslt_weight_change change = self->changes[index];
    const tslt_tensor *tensor = change.tensor ? change.tensor : weight->tensor;
    if (has_copy_alone(self, weight, index)) {
        tslt_edit_set_tensor(editor, &editor->values[use->copy], tensor);
        return;
    }
    if (!*last || (*last)->tensor != tensor)
        *last = tslt_edit_add_tensor(editor, editor->values[weight->value].scope,
                                     change.name.size ? change.name : use->name, "", tensor);
    bool is_cast = use->dtype != tensor->dtype;
    tslt_edit_set_input(editor, node, use->input,
                        is_cast ? tslt_edit_add_cast(editor, node, *last, use->dtype) : *last);
}

static void part_weights(tslt_editor *editor, void *user) {
    const parting *self = user;
    const tslt_weights *weights = self->weights;
    tslt_edit_node **nodes = index_nodes(editor);
    for (size_t w = 0; editor->status == TSLT_OK && w < weights->count; w++) {
        const tslt_weight *weight = &weights->items[w];
        tslt_edit_value *last = NULL;
        for (size_t i = weight->first_use; i < weight->first_use + weight->use_count; i++) {
            uint32_t node = weights->uses.items[i].node;
            if (self->changes[i].tensor == self->tensors[w])
                continue;
            if (node == NONE || editor->values[weight->value].is_pinned)
                tslt_edit_refuse(editor, "the uses of %s now differ, and cannot be parted",
                                 tslt_quote(weight->tensor->name).text);
            else
                part_use(editor, self, weight, i, nodes[node], &last);
        }
        if (self->tensors[w] && weight->value == NONE)
            tslt_edit_refuse(editor, "%s is no value of the graph; change it in an edit of its own",
                             tslt_quote(weight->tensor->name).text);
        else if (self->tensors[w])
            tslt_edit_set_tensor(editor, &editor->values[weight->value], self->tensors[w]);
    }
}

tslt_status tslt_weights_change(const tslt_weights *weights, tslt_weight_change *changes,
                                const tslt_tensor **tensors, tslt_file **parted,
                                tslt_error *error) {
    bool differs = false;
    *parted = NULL;
    for (size_t w = 0; w < weights->count; w++) {
        tensors[w] = changes[find_owner(weights, &weights->items[w], changes)].tensor;
        TSLT_TRY(merge_equal(&weights->items[w], changes, tensors[w], &differs, error));
    }
    if (!differs)
        return TSLT_OK;
    parting self = {.weights = weights, .changes = changes, .tensors = tensors};
    return tslt_edit_model(weights->file, tslt_options_or_defaults(NULL),
                           (tslt_edit_job){.edit = part_weights, .user = &self}, parted, error);
}
