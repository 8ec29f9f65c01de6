/* Nodes that change nothing, and pairs of nodes that one can stand for. */
#include "passes/simplify/simplify.h"
#include "tensor/cast/cast.h"

/* The most elements of a constant that is tested for being all zeros or all ones. */
#define MOST_TESTED 4096

static bool keeps_shape(const tslt_edit_node *node, size_t input) {
    const tslt_edit_value *value = tslt_edit_input(node, input);
    return tslt_type_same_shape(tslt_edit_type(value), node->outputs[0]->type);
}

static bool is_all(tslt_editor *editor, const tslt_edit_value *value, double wanted) {
    const double *elements = tslt_edit_read(editor, value, TSLT_FLOAT64, 1);
    /* A long list is read only if its first element fits. */
    const tslt_tensor *tensor = tslt_edit_constant(value);
    if (!elements && tensor && tensor->count <= MOST_TESTED && tslt_dtype_width(tensor->dtype) &&
        tslt_dtype_part_count(tensor->dtype) == 1) {
        double stored, first;
        if (!TSLT_EDIT(editor, tslt_tensor_read(tensor, 0, tslt_dtype_width(tensor->dtype), &stored,
                                                editor->error)))
            return false;
        tslt_to_doubles(tensor->dtype, &stored, 1, &first);
        elements =
            first == wanted ? tslt_edit_read(editor, value, TSLT_FLOAT64, MOST_TESTED) : NULL;
    }
    for (size_t i = 0; elements && i < tensor->count; i++)
        if (elements[i] != wanted)
            return false;
    return elements;
}

bool tslt_drop_copy(tslt_editor *editor, tslt_edit_node *node) {
    return node->input_count == 1 && tslt_simplify_bypass(editor, node, node->inputs[0].value);
}

bool tslt_drop_same_shape(tslt_editor *editor, tslt_edit_node *node) {
    return node->output_count == 1 && keeps_shape(node, 0) &&
           tslt_simplify_bypass(editor, node, node->inputs[0].value);
}

bool tslt_drop_slice(tslt_editor *editor, tslt_edit_node *node) {
    const tslt_edit_value *steps = tslt_edit_input(node, 4);
    return keeps_shape(node, 0) && (!steps || is_all(editor, steps, 1)) &&
           tslt_drop_same_shape(editor, node);
}

bool tslt_drop_pad(tslt_editor *editor, tslt_edit_node *node) {
    const int64_t *pads;
    size_t count;
    if (!tslt_simplify_ints(editor, node, "pads", 1, &pads, &count))
        return false;
    while (count && !pads[count - 1])
        count--;
    return !count && tslt_simplify_bypass(editor, node, tslt_edit_input(node, 0));
}

bool tslt_drop_dropout(tslt_editor *editor, tslt_edit_node *node) {
    const tslt_edit_value *is_training = tslt_edit_input(node, 2),
                          *mask = tslt_edit_result(node, 1);
    return (!is_training || is_all(editor, is_training, 0)) && !(mask && mask->uses) &&
           tslt_simplify_bypass(editor, node, tslt_edit_input(node, 0));
}

bool tslt_drop_neutral(tslt_editor *editor, tslt_edit_node *node) {
    double neutral = tslt_string_among(node->op, " Add Or Sub ") ? 0 : 1;
    size_t sides = tslt_string_among(node->op, " Add And Mul Or ") ? 2 : 1;
    for (size_t side = 0; side < sides; side++) {
        const tslt_edit_value *other = tslt_edit_input(node, 1 - side);
        const tslt_tensor *constant = tslt_edit_constant(other);
        if (constant && (!constant->rank || keeps_shape(node, side)) &&
            is_all(editor, other, neutral))
            return tslt_simplify_bypass(editor, node, tslt_edit_input(node, side));
    }
    return false;
}

bool tslt_choose_where(tslt_editor *editor, tslt_edit_node *node) {
    for (size_t side = 1; side <= 2; side++)
        if (keeps_shape(node, side) && is_all(editor, tslt_edit_input(node, 0), side == 1))
            return tslt_simplify_bypass(editor, node, tslt_edit_input(node, side));
    return false;
}

/* ---- Casts ---- */

bool tslt_simplify_cast(tslt_editor *editor, tslt_edit_node *node) {
    tslt_edit_value *input = tslt_edit_input(node, 0);
    const tslt_edit_node *earlier = tslt_simplify_producer(input, "Cast");
    tslt_edit_value *source = tslt_edit_input(earlier, 0);
    tslt_dtype to = node->outputs[0]->type->dtype, from = tslt_edit_type(source)->dtype;
    /* The text of a number depends on its type. */
    if (earlier && to != TSLT_STRING &&
        (from == TSLT_BOOL ? tslt_dtype_width(input->type->dtype) > 1
                           : tslt_dtype_holds_all(input->type->dtype, from)))
        tslt_edit_set_input(editor, node, 0, input = source);
    return tslt_edit_type(input)->dtype == to && tslt_simplify_bypass(editor, node, input);
}

bool tslt_simplify_cast_like(tslt_editor *editor, tslt_edit_node *node) {
    tslt_edit_set_op(editor, node, "Cast");
    tslt_edit_set_int(editor, node, "to",
                      tslt_onnx_element_of(node->outputs[0]->type->dtype)->code);
    tslt_edit_set_input(editor, node, 1, NULL);
    return editor->status != TSLT_OK || tslt_simplify_cast(editor, node);
}

/* ---- Shapes ---- */

static bool read_order(tslt_editor *editor, const tslt_edit_node *node, size_t rank, int64_t *out) {
    size_t count;
    const int64_t *order = tslt_edit_ints(editor, node, "perm", &count);
    for (size_t i = 0; i < rank; i++) {
        out[i] = i < count ? order[i] : (int64_t)(rank - 1 - i);
        if ((uint64_t)out[i] >= rank)
            return false;
    }
    return !count || count == rank;
}

bool tslt_simplify_transpose(tslt_editor *editor, tslt_edit_node *node) {
    int rank = node->outputs[0]->type->rank;
    int64_t order[TSLT_MAX_RANK], first[TSLT_MAX_RANK];
    if (rank < 0 || rank > TSLT_MAX_RANK || !read_order(editor, node, rank, order))
        return false;
    const tslt_edit_node *earlier = tslt_simplify_producer(tslt_edit_input(node, 0), "Transpose");
    if (earlier && read_order(editor, earlier, rank, first)) {
        for (int i = 0; i < rank; i++)
            order[i] = first[order[i]];
        tslt_edit_set_input(editor, node, 0, tslt_edit_input(earlier, 0));
        tslt_edit_set_ints(editor, node, "perm", order, rank);
    }
    for (int i = 0; i < rank; i++)
        if (order[i] != i)
            return false;
    return tslt_simplify_bypass(editor, node, tslt_edit_input(node, 0));
}

/* The elements of a node's shape input, if a node computes them and inference has followed it. */
static const tslt_value_type *computed_shape(const tslt_edit_node *node) {
    const tslt_edit_value *shape = tslt_edit_input(node, 1);
    const tslt_value_type *type = tslt_edit_type(shape);
    return type->elements && type->count <= TSLT_MAX_RANK && !shape->tensor ? type : NULL;
}

static bool has_length(const tslt_value_type *type, int64_t axis, tslt_length length) {
    return axis >= 0 && axis < type->rank && length != TSLT_UNKNOWN_LENGTH &&
           type->shape[axis] == length;
}

static void set_shape(tslt_editor *editor, tslt_edit_node *node, const int64_t *shape,
                      size_t rank) {
    tslt_edit_set_input(
        editor, node, 1,
        tslt_edit_add_ints(editor, node->scope, node->outputs[0]->name, shape, rank));
}

/* In a constant shape 0 stands for the input's length, and -1 for what is left. An empty input
 * leaves that open, so -1 is brought in only beside positive numbers. */
static void make_target_constant(tslt_editor *editor, tslt_edit_node *node) {
    const tslt_value_type *target = computed_shape(node),
                          *input = tslt_edit_type(tslt_edit_input(node, 0));
    bool allows_zero = tslt_edit_int(node, "allowzero", 0);
    int64_t shape[TSLT_MAX_RANK];
    size_t positive = 0, open = 0;
    for (size_t i = 0; target && i < target->count; i++) {
        tslt_length length = target->elements[i];
        bool is_number = tslt_length_is_number(length),
             is_copy = has_length(input, (int64_t)i, length);
        if (allows_zero && !length)
            return;
        shape[i] = is_number ? length : is_copy ? 0 : -1;
        positive += shape[i] > 0;
        open += !is_number && !is_copy;
    }
    if (!target || (open && positive + 1 != target->count))
        return;
    set_shape(editor, node, shape, target->count);
    tslt_edit_clear_attribute(editor, node, "allowzero");
}

static void skip_earlier_reshape(tslt_editor *editor, tslt_edit_node *node) {
    const tslt_edit_value *input = tslt_edit_input(node, 0);
    const tslt_edit_node *earlier = input ? input->producer : NULL;
    if (!earlier || !earlier->is_standard ||
        !tslt_string_among(earlier->op, " Flatten Reshape Squeeze Unsqueeze "))
        return;
    const int64_t *shape;
    size_t rank;
    bool is_absolute = tslt_simplify_ints(editor, node, "shape", 1, &shape, &rank);
    while (is_absolute && rank--)
        is_absolute = shape[rank];
    if ((is_absolute || tslt_edit_int(node, "allowzero", 0)) && tslt_edit_input(earlier, 0))
        tslt_edit_set_input(editor, node, 0, tslt_edit_input(earlier, 0));
}

bool tslt_simplify_reshape(tslt_editor *editor, tslt_edit_node *node) {
    skip_earlier_reshape(editor, node);
    make_target_constant(editor, node);
    return tslt_drop_same_shape(editor, node);
}

/* Where the input has the length already, 1 does as well. */
bool tslt_simplify_expand(tslt_editor *editor, tslt_edit_node *node) {
    const tslt_value_type *target = computed_shape(node),
                          *input = tslt_edit_type(tslt_edit_input(node, 0));
    int64_t shape[TSLT_MAX_RANK];
    for (int i = 0; target && i < target->count; i++) {
        shape[i] = has_length(input, input->rank - target->count + i, target->elements[i])
                       ? 1
                       : target->elements[i];
        if (!tslt_length_is_number(shape[i]))
            return false;
    }
    if (target)
        set_shape(editor, node, shape, target->count);
    return false;
}

/* Takes in the inputs of a Concat along the same axis. */
bool tslt_simplify_concat(tslt_editor *editor, tslt_edit_node *node) {
    TSLT_LIST(tslt_edit_value *) inputs = {0};
    bool has_merged = false;
    for (size_t i = 0; i < node->input_count; i++) {
        tslt_edit_node *inner = tslt_simplify_own_producer(node->inputs[i].value, "Concat");
        bool merges = inner && inner->input_count < TSLT_MAX_RANK &&
                      tslt_edit_int(inner, "axis", 0) == tslt_edit_int(node, "axis", 0);
        for (size_t k = 0; k < (merges ? inner->input_count : 1); k++)
            TSLT_EDIT_NEED(editor,
                           TSLT_PUSH(editor->scratch, inputs,
                                     merges ? inner->inputs[k].value : node->inputs[i].value));
        has_merged |= merges;
    }
    if (has_merged)
        tslt_edit_set_inputs(editor, node, inputs.items, inputs.count);
    return false;
}

/* ---- Branches ---- */

/* Its name may be one that another subgraph uses too. */
static void move_value(tslt_editor *editor, tslt_edit_value *value, tslt_edit_scope *to) {
    if (!value)
        return;
    value->scope = to;
    value->name = tslt_edit_fresh_name(editor, value->name, "");
}

static void move_branch(tslt_editor *editor, tslt_edit_scope *branch, tslt_edit_node *before) {
    for (size_t i = 0; i < branch->initializers.count; i++) {
        move_value(editor, branch->initializers.items[i], before->scope);
        TSLT_EDIT_NEED(editor, TSLT_PUSH(editor->scratch, before->scope->initializers,
                                         branch->initializers.items[i]));
    }
    for (tslt_edit_node *node = branch->end.next, *next; node != &branch->end; node = next) {
        next = node->next;
        if (node->is_removed)
            continue;
        tslt_edit_insert(node, before);
        for (size_t i = 0; i < node->output_count; i++)
            move_value(editor, node->outputs[i], before->scope);
        /* ONNX Runtime refuses two nodes of one name. */
        if (tslt_onnx_node_has_name(node->message) && tslt_edit_message(editor, node))
            tslt_onnx_node_clear_name(node->own);
    }
}

bool tslt_inline_branch(tslt_editor *editor, tslt_edit_node *node) {
    const double *condition = tslt_edit_read(editor, tslt_edit_input(node, 0), TSLT_FLOAT64, 1);
    if (!condition || !node->inputs[0].value->tensor->count)
        return false;
    tslt_edit_scope *branch = node->first_body;
    while (branch && !tslt_string_is(tslt_onnx_attribute_name(branch->place->parent->message),
                                     *condition ? "then_branch" : "else_branch"))
        branch = branch->next_body;
    if (!branch || branch->outputs.count != node->output_count ||
        tslt_onnx_graph_count_sparse_initializer(branch->place->message) ||
        tslt_onnx_graph_count_quantization_annotation(branch->place->message))
        return false;
    for (size_t i = 0; i < branch->inputs.count; i++)
        if (branch->inputs.items[i]->is_input)
            return false;
    /* Up to IR version 3, these were listed as inputs of the branch. */
    for (size_t i = 0; i < branch->inputs.count; i++)
        branch->inputs.items[i]->declaration = NULL;
    move_branch(editor, branch, node);
    for (size_t i = 0; i < node->output_count; i++) {
        tslt_edit_value *result = branch->outputs.items[i]->use.value;
        tslt_edit_link(&branch->outputs.items[i]->use, NULL);
        if (node->outputs[i])
            tslt_edit_replace(editor, node->outputs[i], result);
    }
    tslt_edit_remove(editor, node);
    return true;
}
