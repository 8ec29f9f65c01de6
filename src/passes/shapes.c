/* --shape and --dim. They set the inputs, and take from every other declaration what may no longer
 * hold. The next pass then infers that afresh. */
#include "base/context.h"
#include "formats/onnx/reader.h"
#include "passes/editor.h"
#include "passes/passes.h"

typedef tslt_onnx_tensor_shape_dimension dimension;

typedef struct reshaper {
    tslt_map replaced;   /* symbols that an input has lost */
    bool numbers_change; /* an input has lost a number, or its rank */
    bool ranks_change;
    bool *is_dim_found;
    /* In a trial the freed axes get numbers: those of this symbol the old length times `factor`,
     * and the others the old length. */
    const tslt_axis *tried;
    double factor;
} reshaper;

static const tslt_onnx_tensor_shape *shape_of(const tslt_onnx_value_info *declaration) {
    return tslt_onnx_type_tensor_shape(
        tslt_onnx_type_tensor_type(tslt_onnx_value_info_type(declaration)));
}

/* The number that a declaration has for an axis, or -1. */
static int64_t length_at(const tslt_onnx_tensor_shape *shape, size_t axis) {
    const dimension *dim = tslt_onnx_tensor_shape_dim(shape, axis);
    return tslt_onnx_tensor_shape_dimension_has_dim_value(dim)
               ? tslt_onnx_tensor_shape_dimension_dim_value(dim)
               : -1;
}

static tslt_status set_axis(dimension *dim, tslt_axis axis, tslt_error *error) {
    tslt_onnx_tensor_shape_dimension_clear_dim_value(dim);
    tslt_onnx_tensor_shape_dimension_clear_dim_param(dim);
    if (axis.length >= 0)
        return tslt_onnx_tensor_shape_dimension_set_dim_value(dim, axis.length, error);
    return axis.symbol.size
               ? tslt_onnx_tensor_shape_dimension_set_dim_param(dim, axis.symbol, error)
               : TSLT_OK;
}

/* ---- --shape ---- */

static tslt_axis axis_in_trial(const reshaper *self, const tslt_axis *axis, int64_t old_length) {
    if (!self->tried || axis->length >= 0 || old_length < 0)
        return *axis;
    bool is_tried = axis == self->tried ||
                    (axis->symbol.size && tslt_string_equal(axis->symbol, self->tried->symbol));
    return (tslt_axis){.length = is_tried
                                     ? (int64_t)((double)(old_length % INT32_MAX) * self->factor)
                                     : old_length};
}

static void set_shape(tslt_editor *editor, reshaper *self, tslt_edit_value *input,
                      const tslt_input_shape *wanted) {
    const tslt_onnx_tensor_shape *old = shape_of(input->declaration);
    tslt_onnx_type_tensor *tensor = tslt_edit_redeclare_tensor(editor, &input->declaration);
    if (!tensor)
        return;
    if (tslt_onnx_type_tensor_has_shape(tensor) &&
        tslt_onnx_tensor_shape_count_dim(old) != wanted->axes.count) {
        self->ranks_change = self->numbers_change = true;
        tslt_onnx_type_tensor_clear_shape(tensor);
        old = tslt_onnx_tensor_shape_default();
    }
    tslt_onnx_tensor_shape *shape = NULL;
    TSLT_EDIT(editor, tslt_onnx_type_tensor_mutable_shape(tensor, &shape, editor->error));
    for (size_t i = 0; i < wanted->axes.count; i++) {
        tslt_axis axis = axis_in_trial(self, &wanted->axes.items[i], length_at(old, i));
        tslt_string symbol =
            tslt_onnx_tensor_shape_dimension_dim_param(tslt_onnx_tensor_shape_dim(old, i));
        self->numbers_change |= length_at(old, i) >= 0 && length_at(old, i) != axis.length;
        if (symbol.size && !tslt_string_equal(symbol, axis.symbol)) {
            size_t *seen = tslt_map_at(&self->replaced, editor->scratch, symbol);
            if (TSLT_EDIT_NEED(editor, seen))
                *seen = i;
        }
        dimension *dim = NULL;
        TSLT_EDIT(editor, tslt_onnx_tensor_shape_mutable_dim(shape, i, &dim, editor->error));
        TSLT_EDIT(editor, set_axis(dim, axis, editor->error));
    }
    input->description = NULL;
}

static void set_shapes(tslt_editor *editor, reshaper *self) {
    for (size_t i = 0; i < editor->options->shapes.count; i++) {
        const tslt_input_shape *wanted = &editor->options->shapes.items[i];
        uint32_t index = tslt_graph_find(editor->graph, TSLT_GRAPH_MAIN, wanted->name);
        tslt_edit_value *input = index == TSLT_GRAPH_NONE ? NULL : &editor->values[index];
        if (input && input->is_input && !input->tensor &&
            tslt_onnx_type_has_tensor_type(tslt_onnx_value_info_type(input->declaration)))
            set_shape(editor, self, input, wanted);
        else
            TSLT_EDIT(editor, tslt_fail_argument(
                                  editor->error,
                                  "--shape %s matches no input that is a tensor and has no default",
                                  tslt_quote(wanted->name).text));
    }
}

/* ---- All other declarations ---- */

/* An expression, such as "2*batch", depends on the symbols in it. */
static bool is_replaced(const reshaper *self, tslt_string symbol) {
    if (tslt_map_get(&self->replaced, symbol) != TSLT_ABSENT)
        return true;
    for (size_t i = 0; self->replaced.entries.count && i < symbol.size; i++)
        if (symbol.data[i] && strchr("+-*/(", symbol.data[i]))
            return true;
    return false;
}

static tslt_status revise_axis(const tslt_editor *editor, reshaper *self, dimension *dim,
                               bool is_input) {
    tslt_string symbol = tslt_onnx_tensor_shape_dimension_dim_param(dim);
    const tslt_options *options = editor->options;
    for (size_t i = 0; i < options->dims.count; i++)
        if (tslt_string_equal(symbol, options->dims.items[i].symbol)) {
            self->is_dim_found[i] = true;
            if (is_input || !is_replaced(self, symbol))
                return set_axis(dim, options->dims.items[i], editor->error);
        }
    bool may_be_wrong = self->numbers_change || is_replaced(self, symbol);
    return may_be_wrong && !is_input ? set_axis(dim, (tslt_axis){.length = -1}, editor->error)
                                     : TSLT_OK;
}

/* Sequences and optionals have the same field for what they hold, and dense and sparse tensors for
 * their shapes. */
static tslt_status revise_type(const tslt_editor *editor, reshaper *self, tslt_pb_message *type,
                               bool is_input) {
    uint32_t kind = tslt_pb_which(type, TSLT_ONNX_TYPE_TENSOR_TYPE_FIELD);
    if (!kind || kind == TSLT_ONNX_TYPE_OPAQUE_TYPE_FIELD || kind == TSLT_ONNX_TYPE_MAP_TYPE_FIELD)
        return TSLT_OK;
    tslt_pb_message *inner, *next;
    TSLT_TRY(tslt_pb_mutable(type, kind, 0, &inner, editor->error));
    if (kind == TSLT_ONNX_TYPE_SEQUENCE_TYPE_FIELD || kind == TSLT_ONNX_TYPE_OPTIONAL_TYPE_FIELD) {
        TSLT_TRY(tslt_pb_mutable(inner, TSLT_ONNX_TYPE_SEQUENCE_ELEM_TYPE_FIELD, 0, &next,
                                 editor->error));
        return revise_type(editor, self, next, is_input);
    }
    if (self->ranks_change && !is_input)
        tslt_pb_clear_field(inner, TSLT_ONNX_TYPE_TENSOR_SHAPE_FIELD);
    if (!tslt_pb_has(inner, TSLT_ONNX_TYPE_TENSOR_SHAPE_FIELD))
        return TSLT_OK;
    TSLT_TRY(tslt_pb_mutable(inner, TSLT_ONNX_TYPE_TENSOR_SHAPE_FIELD, 0, &next, editor->error));
    for (size_t i = 0; i < tslt_onnx_tensor_shape_count_dim((void *)next); i++) {
        dimension *dim;
        TSLT_TRY(tslt_onnx_tensor_shape_mutable_dim((void *)next, i, &dim, editor->error));
        TSLT_TRY(revise_axis(editor, self, dim, is_input));
    }
    return TSLT_OK;
}

static void revise(tslt_editor *editor, reshaper *self, const tslt_onnx_value_info **declaration,
                   bool is_input) {
    if (!*declaration || !tslt_onnx_value_info_has_type(*declaration))
        return;
    tslt_onnx_value_info *copy = tslt_edit_redeclare(editor, declaration);
    tslt_onnx_type *type = NULL;
    TSLT_EDIT(editor, tslt_onnx_value_info_mutable_type(copy, &type, editor->error));
    TSLT_EDIT(editor, revise_type(editor, self, TSLT_PB_MUTABLE(type), is_input));
}

static void reshape(tslt_editor *editor, void *user) {
    reshaper *self = user;
    const tslt_options *options = editor->options;
    if (!TSLT_EDIT_NEED(editor, self->is_dim_found =
                                    TSLT_NEW_ARRAY(editor->scratch, bool, options->dims.count)))
        return;
    set_shapes(editor, self);
    for (uint32_t i = 0; i < editor->graph->value_count; i++) {
        tslt_edit_value *value = &editor->values[i];
        bool is_given = value->tensor || (value->scope == editor->scopes && value->is_input);
        revise(editor, self, &value->declaration, is_given);
        revise(editor, self, &value->description, is_given);
    }
    for (uint32_t i = 0; i < editor->graph->scope_count; i++)
        for (size_t k = 0; k < editor->scopes[i].outputs.count; k++)
            revise(editor, self, &editor->scopes[i].outputs.items[k]->declaration, false);
    for (size_t i = 0; i < options->dims.count && !self->tried; i++)
        if (!self->is_dim_found[i])
            TSLT_EDIT(editor,
                      tslt_fail_argument(editor->error, "--dim %s matches no symbol of the model",
                                         tslt_quote(options->dims.items[i].symbol).text));
}

/* ---- Trying a freed axis ---- */

static tslt_status run_trial(const tslt_file *file, const tslt_options *options, reshaper trial,
                             tslt_error *error) {
    tslt_file *result;
    TSLT_TRY(tslt_edit_model(file, options, (tslt_edit_job){.edit = reshape, .user = &trial},
                             &result, error));
    tslt_status status = tslt_check_result(file, result, options, "another length", error);
    tslt_file_close(result);
    return status;
}

/* A graph that was exported for one length often has it in a Reshape. With a symbol no conflict is
 * certain, so twice and half the old length are tried. */
static tslt_status check_is_free(const tslt_file *file, const tslt_options *options,
                                 const tslt_input_shape *shape, size_t axis, int64_t old_length,
                                 tslt_error *error) {
    tslt_error doubled, halved;
    reshaper trial = {.tried = &shape->axes.items[axis], .factor = 2};
    tslt_status status = run_trial(file, options, trial, &doubled);
    if (status != TSLT_ERROR_REFUSED)
        return tslt_pass(status, &doubled, error);
    trial.factor = 0.5;
    if (old_length > 1 && (status = run_trial(file, options, trial, &halved)) != TSLT_ERROR_REFUSED)
        return tslt_pass(status, &halved, error);
    return tslt_fail_refused(
        error,
        "--shape cannot free axis %zu of %s, since the graph has its length %" PRId64
        " built in: %s",
        axis, tslt_quote(shape->name).text, old_length, doubled.cause);
}

static tslt_status check_freed_axes(const tslt_file *file, const tslt_options *options,
                                    tslt_error *error) {
    const tslt_onnx_graph *graph = tslt_onnx_model_graph(tslt_onnx_root_of(file).message);
    for (size_t i = 0; i < tslt_onnx_graph_count_input(graph); i++) {
        const tslt_onnx_value_info *input = tslt_onnx_graph_input(graph, i);
        const tslt_input_shape *shape =
            tslt_options_shape(options, tslt_onnx_value_info_name(input));
        const tslt_onnx_tensor_shape *old = shape_of(input);
        if (!shape || shape->axes.count != tslt_onnx_tensor_shape_count_dim(old))
            continue;
        for (size_t axis = 0; axis < shape->axes.count; axis++)
            if (shape->axes.items[axis].length < 0 && length_at(old, axis) > 0)
                TSLT_TRY(check_is_free(file, options, shape, axis, length_at(old, axis), error));
    }
    return TSLT_OK;
}

tslt_status tslt_pass_shapes(const tslt_file *file, const tslt_options *options, tslt_file **out,
                             tslt_error *error) {
    TSLT_TRY(check_freed_axes(file, options, error));
    return tslt_edit_model(file, options,
                           (tslt_edit_job){.edit = reshape, .user = &(reshaper){.tried = NULL}},
                           out, error);
}
