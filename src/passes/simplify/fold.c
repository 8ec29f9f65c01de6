/* Replacing a node by the constant that it gives, where that does not swell the file. */
#include "passes/simplify/simplify.h"
#include "tensor/cast/cast.h"
#include "tensor/concatenate.h"

#define MOST_ROWS ((uint64_t)1 << 16)

/* Each gives output `index` of a node whose inputs are all constants, or NULL. */
typedef const tslt_tensor *folder(tslt_editor *editor, const tslt_edit_node *node, size_t index);

static const tslt_tensor *operand(const tslt_edit_node *node, size_t index) {
    return tslt_edit_constant(tslt_edit_input(node, index));
}

static const tslt_value_type *result_type(const tslt_edit_node *node, size_t index) {
    return tslt_edit_type(tslt_edit_result(node, index));
}

/* The node's "axis", from the front. The rank if it is out of range. */
static size_t axis_of(const tslt_edit_node *node, size_t rank) {
    int64_t axis = tslt_edit_int(node, "axis", 0);
    return tslt_min(axis < 0 ? axis + (int64_t)rank : axis, rank);
}

static const tslt_tensor *with_bytes(tslt_editor *editor, const tslt_tensor *source,
                                     const tslt_value_type *type, tslt_blob bytes) {
    tslt_tensor *tensor =
        tslt_edit_new_tensor(editor, source->name, type->dtype, type->rank, type->shape, bytes);
    if (tensor)
        tensor->check = source->check;
    return tensor;
}

static const tslt_tensor *fold_reshape(tslt_editor *editor, const tslt_edit_node *node,
                                       size_t index) {
    const tslt_tensor *data = NULL;
    if (!TSLT_EDIT(editor, tslt_tensor_resolve(operand(node, 0), &data, editor->error)))
        return NULL;
    return with_bytes(editor, data, result_type(node, index), data->bytes);
}

static const tslt_tensor *fold_transpose(tslt_editor *editor, const tslt_edit_node *node,
                                         size_t index) {
    (void)index;
    size_t axes[TSLT_MAX_RANK], count;
    const int64_t *order = tslt_edit_ints(editor, node, "perm", &count);
    if (count && count != operand(node, 0)->rank)
        return NULL;
    for (size_t i = 0; i < count; i++)
        axes[i] = (size_t)order[i];
    tslt_tensor *result = NULL;
    TSLT_EDIT(editor,
              tslt_tensor_transpose(operand(node, 0), count ? axes : NULL, &result, editor->error));
    return tslt_edit_keep(editor, result);
}

/* `ranges` has the starts and steps, and the type of the output has the counts. */
static const tslt_tensor *slice(tslt_editor *editor, const tslt_edit_node *node, size_t index,
                                tslt_range *ranges) {
    const tslt_value_type *type = result_type(node, index);
    for (int axis = 0; axis < type->rank; axis++) {
        ranges[axis].count = type->shape[axis];
        if (type->shape[axis] < 2 || !ranges[axis].step)
            ranges[axis].step = 1;
        if (!type->shape[axis])
            ranges[axis].start = 0;
    }
    tslt_tensor *result = NULL;
    TSLT_EDIT(editor, tslt_tensor_slice(operand(node, 0), ranges, &result, editor->error));
    return tslt_edit_keep(editor, result);
}

static const tslt_tensor *fold_slice(tslt_editor *editor, const tslt_edit_node *node,
                                     size_t index) {
    const tslt_tensor *data = operand(node, 0);
    const int64_t *starts, *axes, *steps;
    size_t count, axis_count, step_count;
    if (!tslt_simplify_ints(editor, node, "starts", 1, &starts, &count) ||
        !tslt_simplify_ints(editor, node, "axes", 3, &axes, &axis_count) ||
        !tslt_simplify_ints(editor, node, "steps", 4, &steps, &step_count))
        return NULL;
    tslt_range ranges[TSLT_MAX_RANK] = {{0}};
    for (size_t i = 0; i < count; i++) {
        int64_t axis = i < axis_count ? axes[i] : (int64_t)i;
        axis += axis < 0 ? data->rank : 0;
        if (axis < 0 || axis >= data->rank)
            return NULL;
        int64_t length = data->shape[axis], start = starts[i] < 0 ? starts[i] + length : starts[i];
        ranges[axis].start = start < 0 ? 0 : start < length ? start : length - 1;
        ranges[axis].step = i < step_count ? steps[i] : 1;
    }
    return slice(editor, node, index, ranges);
}

static const tslt_tensor *fold_split(tslt_editor *editor, const tslt_edit_node *node,
                                     size_t index) {
    size_t axis = axis_of(node, operand(node, 0)->rank);
    if (axis == operand(node, 0)->rank)
        return NULL;
    tslt_range ranges[TSLT_MAX_RANK] = {{0}};
    for (size_t i = 0; i < index; i++)
        ranges[axis].start += result_type(node, i)->shape[axis];
    return slice(editor, node, index, ranges);
}

static const tslt_tensor *fold_concat(tslt_editor *editor, const tslt_edit_node *node,
                                      size_t index) {
    const tslt_tensor **parts =
        TSLT_NEW_ARRAY(editor->arena, const tslt_tensor *, node->input_count);
    size_t axis = axis_of(node, operand(node, 0)->rank);
    if (!TSLT_EDIT_NEED(editor, parts) || (int)axis >= result_type(node, index)->rank)
        return NULL;
    for (size_t i = 0; i < node->input_count; i++)
        if (!(parts[i] = operand(node, i)) || !parts[i]->count)
            return NULL;
    const tslt_tensor *result = NULL;
    TSLT_EDIT(editor, tslt_tensor_concatenate(editor->arena, parts, node->input_count, axis,
                                              &result, editor->error));
    return result;
}

static const tslt_tensor *fold_gather(tslt_editor *editor, const tslt_edit_node *node,
                                      size_t index) {
    const tslt_tensor *data = operand(node, 0);
    const int64_t *indices =
        tslt_edit_read(editor, tslt_edit_input(node, 1), TSLT_INT64, MOST_ROWS);
    size_t axis = axis_of(node, data->rank);
    if (!indices || axis == data->rank || !data->count ||
        !TSLT_EDIT(editor, tslt_tensor_resolve(data, &data, editor->error)))
        return NULL;
    uint64_t outer = 1, length = (uint64_t)data->shape[axis], count = operand(node, 1)->count;
    for (size_t i = 0; i < axis; i++)
        outer *= (uint64_t)data->shape[i];
    if (!count || outer > MOST_ROWS / count)
        return NULL;
    uint64_t row_size = data->bytes.size / outer / length;
    tslt_blob *rows = TSLT_NEW_ARRAY(editor->scratch, tslt_blob, outer * count), joined = {0};
    if (!TSLT_EDIT_NEED(editor, rows))
        return NULL;
    for (uint64_t i = 0; i < outer * count; i++) {
        uint64_t row = (uint64_t)indices[i % count] + (indices[i % count] < 0 ? length : 0);
        if (row >= length)
            return NULL;
        rows[i] = tslt_blob_slice(data->bytes, (i / count * length + row) * row_size, row_size);
    }
    TSLT_EDIT(editor, tslt_blob_join(editor->arena, rows, outer * count, &joined, editor->error));
    return with_bytes(editor, data, result_type(node, index), joined);
}

static const tslt_tensor *fold_arithmetic(tslt_editor *editor, const tslt_edit_node *node,
                                          size_t index) {
    const tslt_value_type *type = result_type(node, index);
    bool is_expand = tslt_edit_is(node, "Expand");
    tslt_arithmetic job = {.formula =
                               is_expand ? tslt_formula_copy : tslt_formula_of(node, type->dtype),
                           .dtype = type->dtype,
                           .rank = (size_t)type->rank,
                           .shape = type->shape};
    for (size_t i = 0; i < (is_expand ? 1 : TSLT_MOST_OPERANDS); i++)
        job.operands[i] = operand(node, i);
    return job.formula ? tslt_arithmetic_result(editor, &job) : NULL;
}

/* Takes the elements that inference has worked out. */
static const tslt_tensor *fold_inferred(tslt_editor *editor, const tslt_edit_node *node,
                                        size_t index) {
    const tslt_value_type *type = result_type(node, index);
    bool is_float = tslt_dtype_kind(type->dtype) == TSLT_KIND_FLOAT;
    size_t width = tslt_dtype_width(type->dtype);
    char *bytes = tslt_arena_allocate(editor->arena, type->count * width + 1);
    if (!TSLT_EDIT_NEED(editor, bytes))
        return NULL;
    for (size_t i = 0; i < type->count; i++) {
        double real;
        if (is_float ? !tslt_length_to_real(editor->inference->lengths, type->elements[i], &real) ||
                           !tslt_from_doubles(type->dtype, &real, 1, bytes + i * width)
                     : !tslt_cast_elements(TSLT_INT64, &type->elements[i], type->dtype,
                                           bytes + i * width, 1, false))
            return NULL;
    }
    return tslt_edit_new_tensor(editor, node->outputs[index]->name, type->dtype, type->rank,
                                type->shape, tslt_blob_of_memory(bytes, type->count * width));
}

/* Inference does not round floats as a run does, so of those it is trusted only with copies. */
static bool is_inferred(const tslt_edit_node *node, bool has_constant_inputs) {
    for (size_t i = 0; i < node->output_count; i++) {
        const tslt_value_type *type = result_type(node, i);
        if (!type->elements)
            return false;
        if (tslt_dtype_kind(type->dtype) != TSLT_KIND_FLOAT
                ? !tslt_type_is_constant(type)
                : !has_constant_inputs ||
                      !tslt_string_among(node->op, " ConstantOfShape Pad Tile "))
            return false;
    }
    return true;
}

static folder *folder_of(const tslt_edit_node *node) {
    static const struct {
        const char *ops;
        folder *fold;
    } folders[] = {{" Flatten Reshape Squeeze Unsqueeze ", fold_reshape},
                   {" Transpose ", fold_transpose},
                   {" Slice ", fold_slice},
                   {" Split ", fold_split},
                   {" Concat ", fold_concat},
                   {" Gather ", fold_gather}};
    if (!operand(node, 0) || !tslt_dtype_width(operand(node, 0)->dtype))
        return NULL;
    for (size_t i = 0; i < TSLT_COUNT(folders); i++)
        if (tslt_string_among(node->op, folders[i].ops))
            return folders[i].fold;
    return fold_arithmetic;
}

/* The bytes of the constants that would go with the node. */
static uint64_t freed_size(const tslt_edit_node *node) {
    uint64_t size = 0;
    for (size_t i = 0; i < node->input_count; i++)
        if (operand(node, i) && tslt_edit_only_user(node->inputs[i].value))
            size += tslt_min(tslt_dtype_size(operand(node, i)->dtype, operand(node, i)->count),
                             UINT64_MAX >> 16);
    return size;
}

/* False also if a shape or a type is not known. */
static bool results_fit(const tslt_edit_node *node, uint64_t room) {
    for (size_t i = 0; i < node->output_count; i++) {
        const tslt_value_type *type = result_type(node, i);
        uint64_t size = tslt_dtype_width(type->dtype);
        if (type->kind != TSLT_VALUE_TENSOR || !size || !tslt_type_is_static(type) ||
            type->rank > TSLT_MAX_RANK)
            return false;
        for (int axis = 0; axis < type->rank; axis++)
            if (type->shape[axis] < 0 || !tslt_multiply(size, type->shape[axis], &size))
                return false;
        if (size > room)
            return false;
        room -= size;
    }
    return true;
}

bool tslt_fold_node(tslt_editor *editor, tslt_edit_node *node) {
    bool are_constant = true;
    uint32_t depth = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        const tslt_edit_value *input = node->inputs[i].value;
        are_constant &= !input || tslt_edit_constant(input);
        depth = input ? (uint32_t)tslt_max(depth, input->mark & TSLT_MARK_DEPTH) : depth;
    }
    if (!node->is_standard || node->first_body)
        return false;
    folder *fold = is_inferred(node, are_constant)           ? fold_inferred
                   : are_constant && depth < TSLT_MOST_DEPTH ? folder_of(node)
                                                             : NULL;
    if (!fold || !results_fit(node, freed_size(node) + TSLT_FREE_CONSTANT))
        return false;
    const tslt_tensor **tensors =
        TSLT_NEW_ARRAY(editor->scratch, const tslt_tensor *, node->output_count);
    if (!TSLT_EDIT_NEED(editor, tensors))
        return false;
    for (size_t i = 0; i < node->output_count; i++)
        if (!(tensors[i] = fold(editor, node, i)))
            return false;
    for (size_t i = 0; i < node->output_count && editor->status == TSLT_OK; i++) {
        tslt_edit_value *result = node->outputs[i];
        tslt_edit_set_tensor(editor, result, tensors[i]);
        result->mark = tslt_blob_is_computed(&tensors[i]->bytes) ? depth + 1 : 0;
    }
    tslt_edit_remove(editor, node);
    return true;
}
