/* Keeping one of equal constants, equal lengths and equal nodes. */
#include "base/chunks.h"
#include "formats/onnx/store.h"
#include "passes/simplify/simplify.h"
#include "tensor/values/compare.h"

#include <stdlib.h>

#define PIECE ((size_t)64 << 10)
/* Most unequal weights differ in their first bytes. */
#define SAMPLE 256

typedef struct tslt_seen_entry {
    void *part;                /* a value or a node */
    const tslt_tensor *tensor; /* what a constant held when it was entered */
} entry;

/* The entry for a key, which is copied. A new one is zeroed. NULL if memory runs out. */
static entry *entry_at(tslt_editor *editor, tslt_seen *seen, tslt_buffer *key) {
    tslt_string kept = tslt_buffer_finish(key, editor->scratch);
    size_t *place = kept.data ? tslt_map_at(&seen->places, editor->scratch, kept) : NULL;
    if (!TSLT_EDIT_NEED(editor, place))
        return NULL;
    if (*place == TSLT_ABSENT) {
        if (!TSLT_EDIT_NEED(editor, TSLT_PUSH(editor->scratch, seen->entries, (entry){0})))
            return NULL;
        *place = seen->entries.count - 1;
    }
    return &seen->entries.items[*place];
}

static void start_key(tslt_buffer *key, char kind, tslt_dtype dtype, size_t rank,
                      const int64_t *shape) {
    tslt_buffer_append(key, (char[]){kind, (char)dtype, (char)rank}, 3);
    tslt_buffer_append(key, shape, rank * sizeof *shape);
}

/* For a value that was met earlier in the visit. */
static bool is_visible(const tslt_edit_value *value, const tslt_edit_scope *scope) {
    while (value && scope && scope != value->scope)
        scope = scope->holder ? scope->holder->scope : NULL;
    return value && scope && !value->is_removed;
}

/* ---- Small constants ---- */

static uint64_t size_of(const tslt_tensor *tensor) {
    return tensor->dtype == TSLT_STRING || tensor->fault
               ? 0
               : tslt_dtype_size(tensor->dtype, tensor->count);
}

static void share_constant(tslt_editor *editor, tslt_seen *seen, tslt_edit_value *value) {
    const tslt_tensor *tensor = value->tensor;
    size_t size = size_of(tensor);
    value->mark |= TSLT_MARK_COMPARED;
    /* One in a data file cannot stand for a shape. */
    if (size >= TSLT_ONNX_SMALL_TENSOR || (!size && tensor->count) ||
        (value->stored && tslt_onnx_is_external(value->stored)))
        return;
    tslt_buffer key = {0};
    start_key(&key, 'c', tensor->dtype, tensor->rank, tensor->shape);
    char *room = tslt_buffer_reserve(&key, size);
    if (room && TSLT_EDIT(editor, tslt_tensor_read(tensor, 0, size, room, editor->error)))
        key.size += size;
    entry *first = entry_at(editor, seen, &key);
    if (!first)
        return;
    tslt_edit_value *earlier = first->part;
    if (is_visible(earlier, value->scope) && earlier->tensor == first->tensor)
        tslt_edit_redirect(editor, value, earlier);
    else
        *first = (entry){.part = value, .tensor = tensor};
}

void tslt_share_inputs(tslt_editor *editor, tslt_seen *seen, tslt_edit_node *node) {
    for (size_t i = 0; i < node->input_count; i++) {
        tslt_edit_value *value = node->inputs[i].value;
        if (tslt_edit_constant(value) && !(value->mark & TSLT_MARK_COMPARED))
            share_constant(editor, seen, value);
    }
}

/* ---- Nodes ---- */

/* Shape arithmetic takes many ways to the same lengths. */
static bool share_lengths(tslt_editor *editor, tslt_seen *seen, tslt_edit_node *node) {
    tslt_edit_value *result = node->outputs[0];
    const tslt_value_type *type = result->type;
    if (node->output_count != 1 || !type->elements || !tslt_dtype_is_integer(type->dtype))
        return false;
    for (size_t i = 0; i < type->count; i++)
        if (type->elements[i] == TSLT_UNKNOWN_LENGTH)
            return false;
    tslt_buffer key = {0};
    start_key(&key, 'l', type->dtype, (size_t)type->rank, type->shape);
    tslt_buffer_append(&key, type->elements, type->count * sizeof *type->elements);
    entry *first = entry_at(editor, seen, &key);
    if (first && is_visible(first->part, node->scope))
        return tslt_simplify_bypass(editor, node, first->part);
    if (first)
        first->part = result;
    return false;
}

static bool is_repeatable(const tslt_edit_node *node) {
    return !node->first_body && node->schema && node->schema->domain <= TSLT_DOMAIN_ML &&
           !tslt_string_starts(node->op, "Random") &&
           !tslt_string_among(node->op, " Bernoulli Dropout Multinomial ");
}

static bool are_alike(const tslt_edit_node *a, const tslt_edit_node *b) {
    size_t count = tslt_onnx_node_count_attribute(a->message);
    if (a->schema != b->schema || a->input_count != b->input_count ||
        a->output_count != b->output_count || count != tslt_onnx_node_count_attribute(b->message))
        return false;
    for (size_t i = 0; i < a->input_count; i++)
        if (a->inputs[i].value != b->inputs[i].value)
            return false;
    for (size_t i = 0; i < a->output_count; i++)
        if (!a->outputs[i] != !b->outputs[i])
            return false;
    for (size_t i = 0; i < count; i++)
        if (!tslt_pb_equal(TSLT_PB(tslt_onnx_node_attribute(a->message, i)),
                           TSLT_PB(tslt_onnx_node_attribute(b->message, i))))
            return false;
    return true;
}

bool tslt_share_node(tslt_editor *editor, tslt_seen *seen, tslt_edit_node *node) {
    if (share_lengths(editor, seen, node))
        return true;
    if (!is_repeatable(node))
        return false;
    uint64_t hash = (uintptr_t)node->schema;
    for (size_t i = 0; i < node->input_count; i++)
        hash = tslt_hash((const void *)&node->inputs[i].value, sizeof(void *), hash);
    for (size_t i = 0; i < tslt_onnx_node_count_attribute(node->message); i++)
        hash += tslt_pb_hash(TSLT_PB(tslt_onnx_node_attribute(node->message, i)));
    tslt_buffer key = {0};
    tslt_buffer_text(&key, "n");
    tslt_buffer_append(&key, &hash, sizeof hash);
    entry *first = entry_at(editor, seen, &key);
    const tslt_edit_node *twin = first ? first->part : NULL;
    if (!twin || twin->is_removed || !is_visible(twin->outputs[0], node->scope) ||
        !are_alike(twin, node)) {
        if (first)
            first->part = node;
        return false;
    }
    for (size_t i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            tslt_edit_replace(editor, node->outputs[i], twin->outputs[i]);
    tslt_edit_remove_if_unused(editor, node);
    return true;
}

/* ---- Large constants ---- */

typedef struct weight {
    uint64_t hash;
    size_t place; /* among the initializers, so that the first of equal ones stays */
    tslt_edit_value *value;
    tslt_blob bytes;
} weight;

static int by_hash(const void *a, const void *b) {
    const weight *left = a, *right = b;
    if (left->hash != right->hash)
        return left->hash < right->hash ? -1 : 1;
    return left->place < right->place ? -1 : 1;
}

static void add_to_hash(tslt_editor *editor, weight *self, uint64_t size, char *piece) {
    for (uint64_t at = 0; at < size; at += PIECE)
        if (TSLT_EDIT(editor, tslt_blob_read(&self->bytes, at, tslt_min(PIECE, size - at), piece,
                                             editor->error)))
            self->hash = tslt_hash(piece, tslt_min(PIECE, size - at), self->hash);
}

/* By their bytes, since 0 and -0 are equal values and yet different weights. */
static bool are_equal(tslt_editor *editor, const weight *a, const weight *b, char *pieces) {
    const tslt_tensor *left = a->value->tensor, *right = b->value->tensor;
    if (left->dtype != right->dtype || !tslt_shapes_are_same(left, right))
        return false;
    for (uint64_t at = 0; at < a->bytes.size; at += PIECE) {
        size_t size = tslt_min(PIECE, a->bytes.size - at);
        TSLT_EDIT(editor, tslt_blob_read(&a->bytes, at, size, pieces, editor->error));
        if (!TSLT_EDIT(editor,
                       tslt_blob_read(&b->bytes, at, size, pieces + PIECE, editor->error)) ||
            memcmp(pieces, pieces + PIECE, size) != 0)
            return false;
    }
    return true;
}

/* Weights that start alike. Two are simply compared, and more are sorted by all their bytes first.
 */
static void share_among(tslt_editor *editor, weight *group, size_t count, char *pieces) {
    for (size_t i = 0; count > 2 && i < count; i++)
        add_to_hash(editor, &group[i], group[i].bytes.size, pieces);
    qsort(group, count, sizeof *group, by_hash);
    for (size_t first = 0, i = 1; i < count; i++) {
        if (group[i].hash == group[first].hash &&
            are_equal(editor, &group[first], &group[i], pieces))
            tslt_edit_redirect(editor, group[i].value, group[first].value);
        else
            first = i;
    }
}

static void share_in_scope(tslt_editor *editor, const tslt_edit_scope *scope, char *pieces) {
    weight *weights = TSLT_NEW_ARRAY(editor->scratch, weight, scope->initializers.count);
    size_t count = 0;
    for (size_t i = 0; TSLT_EDIT_NEED(editor, weights) && i < scope->initializers.count; i++) {
        tslt_edit_value *value = scope->initializers.items[i];
        const tslt_tensor *tensor = tslt_edit_constant(value);
        if (!tensor || value->is_removed || size_of(tensor) < TSLT_ONNX_SMALL_TENSOR)
            continue;
        weight *added = &weights[count++];
        *added = (weight){
            .hash = tslt_hash(tensor->shape, tensor->rank * sizeof *tensor->shape, tensor->dtype),
            .place = i,
            .value = value};
        TSLT_EDIT(editor, tslt_tensor_bytes(tensor, &added->bytes, editor->error));
        add_to_hash(editor, added, SAMPLE, pieces);
    }
    if (editor->status != TSLT_OK)
        return;
    qsort(weights, count, sizeof *weights, by_hash);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && weights[end].hash == weights[first].hash)
            end++;
        share_among(editor, weights + first, end - first, pieces);
    }
}

void tslt_share_weights(tslt_editor *editor) {
    char *pieces = tslt_arena_allocate(editor->scratch, 2 * PIECE);
    for (uint32_t i = 0; i < editor->graph->scope_count && TSLT_EDIT_NEED(editor, pieces); i++)
        if (!editor->scopes[i].is_removed)
            share_in_scope(editor, &editor->scopes[i], pieces);
}
