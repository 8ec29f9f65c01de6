#include "passes/opset/steps.h"

#include <float.h>
#include <math.h>

#define UNKNOWN_TYPE "the type of its input is not known"

static bool has(const tslt_raised_node *self, const char *attribute) {
    return tslt_onnx_find_attribute(self->node->message, attribute);
}

static tslt_string stem(const tslt_raised_node *self) {
    const tslt_edit_value *result = tslt_edit_result(self->node, 0);
    return result ? result->name : self->node->op;
}

static void set_input(tslt_raised_node *self, size_t index, tslt_edit_value *value) {
    tslt_edit_set_input(self->editor, self->node, index, value);
}

static tslt_edit_value *ints(tslt_raised_node *self, const int64_t *values, size_t count) {
    return tslt_edit_add_ints(self->editor, self->node->scope, stem(self), values, count);
}

static tslt_edit_value *floats(tslt_raised_node *self, const float *values, size_t count) {
    return tslt_edit_add_list(self->editor, self->node->scope, stem(self), TSLT_FLOAT32, values,
                              count);
}

/* An empty list means the same as none. */
static void ints_to_input(tslt_raised_node *self, const char *attribute, size_t index) {
    size_t count;
    const int64_t *values = tslt_edit_ints(self->editor, self->node, attribute, &count);
    if (count)
        set_input(self, index, ints(self, values, count));
    tslt_edit_clear_attribute(self->editor, self->node, attribute);
}

static void number_to_input(tslt_raised_node *self, const char *attribute, size_t index,
                            tslt_dtype dtype, double value) {
    set_input(self, index,
              tslt_edit_add_scalar(self->editor, self->node->scope, stem(self), dtype, value));
    tslt_edit_clear_attribute(self->editor, self->node, attribute);
}

static const tslt_value_type *input_type(const tslt_raised_node *self, size_t index) {
    return tslt_edit_type(tslt_edit_input(self->node, index));
}

/* ---- Attributes that became inputs ---- */

static const char *axes_to_input(tslt_raised_node *self) {
    ints_to_input(self, "axes", 1);
    return NULL;
}

static const char *split_to_input(tslt_raised_node *self) {
    ints_to_input(self, "split", 1);
    return NULL;
}

static const char *count_splits(tslt_raised_node *self) {
    if (!tslt_edit_input(self->node, 1))
        tslt_edit_set_int(self->editor, self->node, "num_outputs", self->node->output_count);
    return NULL;
}

static const char *slice_to_inputs(tslt_raised_node *self) {
    ints_to_input(self, "starts", 1);
    ints_to_input(self, "ends", 2);
    ints_to_input(self, "axes", 3);
    return NULL;
}

static const char *k_to_input(tslt_raised_node *self) {
    set_input(self, 1, ints(self, &(int64_t){tslt_edit_int(self->node, "k", 0)}, 1));
    tslt_edit_clear_attribute(self->editor, self->node, "k");
    return NULL;
}

static const char *bounds_to_inputs(tslt_raised_node *self) {
    tslt_dtype dtype = input_type(self, 0)->dtype;
    if (!dtype)
        return UNKNOWN_TYPE;
    /* The defaults were the limits of float32, and are now those of the type. */
    if (has(self, "min") || dtype == TSLT_FLOAT64)
        number_to_input(self, "min", 1, dtype, tslt_edit_float(self->node, "min", -FLT_MAX));
    if (has(self, "max") || dtype == TSLT_FLOAT64)
        number_to_input(self, "max", 2, dtype, tslt_edit_float(self->node, "max", FLT_MAX));
    return NULL;
}

static const char *pads_to_inputs(tslt_raised_node *self) {
    float value = tslt_edit_float(self->node, "value", 0);
    tslt_dtype dtype = input_type(self, 0)->dtype;
    bool is_default = value == 0 && !signbit(value);
    if (!is_default && !dtype)
        return UNKNOWN_TYPE;
    ints_to_input(self, "pads", 1);
    if (!is_default)
        number_to_input(self, "value", 2, dtype, value);
    tslt_edit_clear_attribute(self->editor, self->node, "value");
    return NULL;
}

static const char *ratio_to_input(tslt_raised_node *self) {
    if (has(self, "ratio"))
        number_to_input(self, "ratio", 1, TSLT_FLOAT32, tslt_edit_float(self->node, "ratio", 0));
    return NULL;
}

static const char *axis_to_input(tslt_raised_node *self) {
    number_to_input(self, "axis", 2, TSLT_INT64, (double)tslt_edit_int(self->node, "axis", 1));
    return NULL;
}

/* ---- Resizing ---- */

static const char *scales_to_input(tslt_raised_node *self) {
    const tslt_onnx_attribute *scales = tslt_onnx_find_attribute(self->node->message, "scales");
    const float *values = scales ? tslt_onnx_attribute_view_floats(scales) : NULL;
    if (!values)
        return "it has no scales";
    set_input(self, 1, floats(self, values, tslt_onnx_attribute_count_floats(scales)));
    tslt_edit_clear_attribute(self->editor, self->node, "scales");
    return NULL;
}

static const char *upsample_to_resize(tslt_raised_node *self) {
    tslt_edit_set_op(self->editor, self->node, "Resize");
    self->only_enlarges = true;
    return NULL;
}

/* Opset 10 rounds down on an axis that grows, and up on one that shrinks. */
static const char *choose_rounding(tslt_raised_node *self, const tslt_edit_value *scales) {
    const double *factors = tslt_edit_read(self->editor, scales, TSLT_FLOAT64, TSLT_MAX_RANK);
    bool grows = false, shrinks = false;
    if (!factors && !self->only_enlarges)
        return "its rounding depends on scales that only a run can tell";
    for (size_t i = 0; factors && i < scales->tensor->count; i++) {
        grows |= factors[i] > 1;
        shrinks |= factors[i] < 1;
    }
    if (grows && shrinks)
        return "it rounds down on one axis and up on another";
    tslt_edit_set_text(self->editor, self->node, "nearest_mode", shrinks ? "ceil" : "floor");
    return NULL;
}

static const char *keep_resize_grid(tslt_raised_node *self) {
    tslt_edit_value *scales = tslt_edit_input(self->node, 1);
    set_input(self, 2, scales);
    set_input(self, 1, self->to < 13 ? floats(self, NULL, 0) : NULL);
    tslt_edit_set_text(self->editor, self->node, "coordinate_transformation_mode", "asymmetric");
    return tslt_string_is(tslt_edit_text(self->node, "mode", "nearest"), "nearest")
               ? choose_rounding(self, scales)
               : NULL;
}

static const char *omit_empty_scales(tslt_raised_node *self) {
    if (tslt_edit_input(self->node, 3))
        set_input(self, 2, NULL);
    tslt_string mode = tslt_edit_text(self->node, "coordinate_transformation_mode", "");
    return tslt_string_is(mode, "tf_half_pixel_for_nn") ? "tf_half_pixel_for_nn is gone" : NULL;
}

/* ---- New names and defaults ---- */

static const char *rename_scatter(tslt_raised_node *self) {
    tslt_edit_set_op(self->editor, self->node, "ScatterElements");
    return NULL;
}

static const char *keep_roi_grid(tslt_raised_node *self) {
    tslt_edit_set_text(self->editor, self->node, "coordinate_transformation_mode",
                       "output_half_pixel");
    return NULL;
}

static const char *rename_sampling(tslt_raised_node *self) {
    tslt_string mode = tslt_edit_text(self->node, "mode", "");
    if (tslt_string_starts(mode, "bi"))
        tslt_edit_set_text(self->editor, self->node, "mode",
                           tslt_string_is(mode, "bicubic") ? "cubic" : "linear");
    return NULL;
}

static const char *drop_spatial(tslt_raised_node *self) {
    if (!tslt_edit_int(self->node, "spatial", 1))
        return "statistics for each element (spatial=0) are gone";
    tslt_edit_clear_attribute(self->editor, self->node, "spatial");
    return NULL;
}

/* From here on onnx.checker fails on the default. */
static const char *spell_out_axes(tslt_raised_node *self) {
    if (!has(self, "axes"))
        tslt_edit_set_ints(self->editor, self->node, "axes", (int64_t[]){0, 2, 3}, 3);
    return NULL;
}

/* ---- New meanings ---- */

static const char *has_other_meaning(tslt_raised_node *self) {
    (void)self;
    return "it means something else there";
}

static const char *has_no_kernel(tslt_raised_node *self) {
    (void)self;
    return "ONNX Runtime runs it only at the opset that brought it";
}

static const char *drop_mask(tslt_raised_node *self) {
    tslt_edit_value *mask = tslt_edit_result(self->node, 1);
    if (mask && mask->uses)
        return "its mask is used, which has another type or other values there";
    tslt_edit_keep_outputs(self->editor, self->node, 1);
    return NULL;
}

static const char *keep_inference_mode(tslt_raised_node *self) {
    for (size_t i = 1; i < self->node->output_count; i++)
        if (self->node->outputs[i])
            return "it is in training mode, whose outputs have changed";
    tslt_edit_keep_outputs(self->editor, self->node, 1);
    return NULL;
}

static bool are_ones(const tslt_value_type *type, int64_t first, int64_t end) {
    while (first < end && type->shape[first] == 1)
        first++;
    return first >= end;
}

/* The operator acted on all axes from `axis` on, and now acts on one. */
static const char *flatten_around(tslt_raised_node *self) {
    tslt_editor *editor = self->editor;
    tslt_edit_node *node = self->node;
    tslt_edit_value *input = tslt_edit_input(node, 0), *result = tslt_edit_result(node, 0);
    const tslt_value_type *type = tslt_edit_type(input);
    int64_t axis = tslt_edit_int(node, "axis", 1), first = axis < 0 ? axis + type->rank : axis;
    bool is_known = first >= 0 && first < type->rank;
    if (axis == -1 || !input || !result)
        return NULL;
    if (is_known && are_ones(type, first + 1, type->rank)) {
        tslt_edit_set_int(editor, node, "axis", axis);
        return NULL;
    }
    tslt_edit_set_int(editor, node, "axis", -1);
    if (is_known && are_ones(type, first, type->rank - 1))
        return NULL;
    tslt_edit_node *shape = tslt_edit_add(editor, node, "Shape", input->name, TSLT_INPUTS(input));
    tslt_edit_node *flat = tslt_edit_add(editor, node, "Flatten", input->name, TSLT_INPUTS(input));
    tslt_edit_set_int(editor, flat, "axis", axis);
    set_input(self, 0, tslt_edit_result(flat, 0));
    tslt_edit_node *back = tslt_edit_add(editor, node->next, "Reshape", result->name, NULL, 0);
    tslt_edit_value *flat_result = tslt_edit_set_output(editor, back, 0, result);
    tslt_edit_set_inputs(editor, back, TSLT_INPUTS(flat_result, tslt_edit_result(shape, 0)));
    if (self->to >= 14)
        tslt_edit_set_int(editor, back, "allowzero", 1);
    return NULL;
}

/* The scale and the bias had an element for each group, and now have one for each channel. */
static const char *repeat_for_channels(tslt_raised_node *self) {
    tslt_editor *editor = self->editor;
    const tslt_value_type *type = input_type(self, 0);
    int64_t groups = tslt_edit_int(self->node, "num_groups", 0);
    if (type->rank < 2 || !tslt_length_is_number(type->shape[1]) || groups < 1 ||
        self->node->input_count != 3)
        return "its number of channels is not known";
    for (size_t i = 1; i < 3; i++) {
        tslt_edit_value *value = tslt_edit_input(self->node, i);
        const int64_t shapes[][2] = {{groups, 1}, {groups, type->shape[1] / groups}, {-1}};
        for (size_t k = 0; k < TSLT_COUNT(shapes); k++)
            value = tslt_edit_result(
                tslt_edit_add(editor, self->node, k == 1 ? "Expand" : "Reshape", stem(self),
                              TSLT_INPUTS(value, ints(self, shapes[k], k == 2 ? 1 : 2))),
                0);
        set_input(self, i, value);
    }
    if (type->dtype == TSLT_FLOAT64)
        tslt_edit_set_int(editor, self->node, "stash_type", TSLT_ONNX_TENSOR_DOUBLE);
    return NULL;
}

/* With ceil_mode, a last window that starts in the padding is now left out. */
static const char *check_last_window(tslt_raised_node *self) {
    size_t rank, counts[3];
    const int64_t *kernel = tslt_edit_ints(self->editor, self->node, "kernel_shape", &rank);
    const int64_t *strides = tslt_edit_ints(self->editor, self->node, "strides", &counts[0]);
    const int64_t *pads = tslt_edit_ints(self->editor, self->node, "pads", &counts[1]);
    const int64_t *dilations = tslt_edit_ints(self->editor, self->node, "dilations", &counts[2]);
    const tslt_value_type *type = input_type(self, 0);
    for (size_t i = 0; i < rank && tslt_edit_int(self->node, "ceil_mode", 0); i++) {
        double stride = i < counts[0] ? (double)strides[i] : 1;
        double before = i < counts[1] ? (double)pads[i] : 0;
        double after = rank + i < counts[1] ? (double)pads[rank + i] : 0;
        double span = ((double)kernel[i] - 1) * (i < counts[2] ? (double)dilations[i] : 1) + 1;
        bool may_differ = after + stride > span;
        if (may_differ && type->rank == (int)rank + 2 &&
            tslt_length_is_number(type->shape[i + 2])) {
            double length = (double)type->shape[i + 2] + before;
            may_differ = ceil((length + after - span) / stride) * stride >= length;
        }
        if (may_differ)
            return "its last window may start in the padding, and would then be left out";
    }
    return NULL;
}

const tslt_opset_step tslt_opset_steps[] = {
    {" BatchNormalization ", 9, drop_spatial},
    {" MeanVarianceNormalization Scan ", 9, has_other_meaning},
    {" Upsample ", 9, scales_to_input},
    {" Dropout ", 10, drop_mask},
    {" Slice ", 10, slice_to_inputs},
    {" TopK ", 10, k_to_input},
    {" Upsample ", 10, upsample_to_resize},
    {" Clip ", 11, bounds_to_inputs},
    {" Pad ", 11, pads_to_inputs},
    {" Resize ", 11, keep_resize_grid},
    {" Scatter ", 11, rename_scatter},
    {" Dropout ", 12, drop_mask},
    {" Dropout ", 12, ratio_to_input},
    {" Hardmax LogSoftmax Softmax ", 13, flatten_around},
    {" ReduceSum Squeeze Unsqueeze ", 13, axes_to_input},
    {" Resize ", 13, omit_empty_scales},
    {" Split ", 13, split_to_input},
    {" BatchNormalization ", 14, keep_inference_mode},
    {" RoiAlign ", 16, keep_roi_grid},
    {" ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
     "ReduceSumSquare ",
     18, axes_to_input},
    {" Split ", 18, count_splits},
    {" MeanVarianceNormalization ", 18, spell_out_axes},
    {" DFT ", 20, axis_to_input},
    {" GridSample ", 20, rename_sampling},
    {" GroupNormalization ", 21, repeat_for_channels},
    {" AveragePool LpPool MaxPool ", 22, check_last_window},
    {" Swish ", 25, has_no_kernel},
};

const size_t tslt_opset_step_count = TSLT_COUNT(tslt_opset_steps);
