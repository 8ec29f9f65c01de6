/* Fusing what comes before and after a convolution or a matrix product into it. */
#include "passes/simplify/simplify.h"
#include "tensor/cast/cast.h"

#include <math.h>

#define MOST_CHANNELS ((uint64_t)1 << 16)

/* A node whose output has its channels on axis 1, and its constant weight on `axis`. */
typedef struct layer {
    tslt_edit_node *node;
    const tslt_tensor *weight;
    size_t axis, channels;
    int rank; /* of the output */
} layer;

/* A BatchNormalization's scale and bias are where a layer's weight and bias are. */
static bool find_batch_norm(const tslt_edit_value *value, layer *out) {
    tslt_edit_node *node = tslt_simplify_own_producer(value, "BatchNormalization");
    const tslt_tensor *scale = tslt_edit_constant(tslt_edit_input(node, 1));
    if (!scale || scale->rank != 1 || value->type->rank < 2)
        return false;
    *out =
        (layer){.node = node, .weight = scale, .channels = scale->count, .rank = value->type->rank};
    return scale->count && scale->count <= MOST_CHANNELS;
}

static bool find_layer(const tslt_edit_value *value, layer *out) {
    if (find_batch_norm(value, out))
        return true;
    static const char *const ops[] = {"Conv", "ConvTranspose", "Gemm", "MatMul"};
    tslt_edit_node *node = NULL;
    for (size_t i = 0; i < TSLT_COUNT(ops) && !node; i++)
        node = tslt_simplify_own_producer(value, ops[i]);
    const tslt_tensor *weight = tslt_edit_constant(tslt_edit_input(node, 1));
    if (!weight || weight->rank < 2 || tslt_dtype_kind(weight->dtype) != TSLT_KIND_FLOAT)
        return false;
    bool is_first = tslt_edit_is(node, "Conv") || tslt_edit_int(node, "transB", 0);
    *out = (layer){.node = node,
                   .weight = weight,
                   .axis = !is_first,
                   .channels = (size_t)weight->shape[!is_first],
                   .rank = (int)weight->rank};
    if (tslt_edit_is(node, "MatMul") && (weight->rank != 2 || value->type->rank != 2))
        return false;
    return out->channels && out->channels <= MOST_CHANNELS &&
           (is_first || tslt_edit_int(node, "group", 1) == 1);
}

/* A constant that has one element, or one for each channel on this axis from its end. */
static const double *read_channels(tslt_editor *editor, const tslt_edit_value *value,
                                   size_t channels, size_t from_end) {
    const tslt_tensor *tensor = tslt_edit_constant(value);
    if (!tensor ||
        (tensor->count != 1 && (tensor->count != channels || tensor->rank < from_end ||
                                (size_t)tensor->shape[tensor->rank - from_end] != channels)))
        return NULL;
    const double *stored = tslt_edit_read(editor, value, TSLT_FLOAT64, channels);
    if (!stored || tensor->count == channels)
        return stored;
    double *repeated = TSLT_NEW_ARRAY(editor->scratch, double, channels);
    if (!TSLT_EDIT_NEED(editor, repeated))
        return NULL;
    for (size_t i = 0; i < channels; i++)
        repeated[i] = *stored;
    return repeated;
}

/* A float64 tensor with the channels on the first of `rank` axes. */
static const tslt_tensor *channel_tensor(tslt_editor *editor, const layer *self,
                                         const double *values, size_t rank) {
    int64_t shape[TSLT_MAX_RANK];
    for (size_t axis = 0; axis < rank; axis++)
        shape[axis] = axis ? 1 : (int64_t)self->channels;
    size_t size = self->channels * sizeof *values;
    const void *copy = tslt_arena_copy(editor->arena, values, size);
    if (!TSLT_EDIT_NEED(editor, copy))
        return NULL;
    return tslt_edit_new_tensor(editor, self->weight->name, TSLT_FLOAT64, rank, shape,
                                tslt_blob_of_memory(copy, size));
}

static const tslt_tensor *scaled_weight(tslt_editor *editor, const layer *self,
                                        const double *factors) {
    const tslt_tensor *weight = self->weight;
    tslt_arithmetic job = {
        .formula = tslt_formula_Mul,
        .operands = {weight, channel_tensor(editor, self, factors, weight->rank - self->axis)},
        .dtype = weight->dtype,
        .rank = weight->rank,
        .shape = weight->shape};
    /* A weight that others use too would have to be stored twice. */
    bool is_own = tslt_edit_only_user(tslt_edit_input(self->node, 1));
    return is_own && job.operands[1] ? tslt_arithmetic_result(editor, &job) : NULL;
}

/* Makes the layer give its output times `factors`, if any, plus `offsets`, which it changes. */
static bool fold_into(tslt_editor *editor, const layer *self, const double *factors,
                      double *offsets) {
    tslt_edit_node *node = self->node;
    const tslt_edit_value *old_bias = tslt_edit_input(node, 2);
    const double *bias = old_bias ? read_channels(editor, old_bias, self->channels, 1) : NULL;
    bool has_bias = old_bias;
    if (old_bias && !bias)
        return false;
    double beta = tslt_edit_float(node, "beta", 1);
    for (size_t i = 0; i < self->channels; i++) {
        has_bias |= offsets[i] != 0;
        offsets[i] += bias ? bias[i] * beta * (factors ? factors[i] : 1) : 0;
        if (!isfinite(offsets[i]) || (factors && !(fabs(factors[i]) < 1e20)))
            return false;
    }
    tslt_arithmetic rounding = {.formula = tslt_formula_copy,
                                .operands = {channel_tensor(editor, self, offsets, 1)},
                                .dtype = self->weight->dtype,
                                .rank = 1,
                                .shape = &(int64_t){(int64_t)self->channels}};
    const tslt_tensor *new_bias =
        rounding.operands[0] ? tslt_arithmetic_result(editor, &rounding) : NULL;
    const tslt_tensor *weight = factors && new_bias ? scaled_weight(editor, self, factors) : NULL;
    if (!new_bias || (factors && !weight))
        return false;
    if (weight) {
        tslt_simplify_set_constant(editor, node, 1, weight);
        node->inputs[1].value->mark++;
    }
    if (has_bias && tslt_edit_is(node, "MatMul"))
        tslt_edit_set_op(editor, node, "Gemm");
    if (has_bias)
        tslt_simplify_set_constant(editor, node, 2, new_bias);
    tslt_edit_clear_attribute(editor, node, "beta");
    return true;
}

static double *new_channels(tslt_editor *editor, const layer *self) {
    /* Reading a stack of lazy weights recurses. */
    if ((self->node->inputs[1].value->mark & TSLT_MARK_DEPTH) >= TSLT_MOST_DEPTH)
        return NULL;
    double *values = TSLT_NEW_ARRAY(editor->scratch, double, 2 * self->channels);
    return TSLT_EDIT_NEED(editor, values) ? values : NULL;
}

bool tslt_fuse_batch_norm(tslt_editor *editor, tslt_edit_node *node) {
    layer before;
    if (node->output_count != 1 || tslt_edit_int(node, "training_mode", 0) ||
        !tslt_edit_int(node, "spatial", 1) || !find_layer(tslt_edit_input(node, 0), &before))
        return false;
    const double *given[4];
    for (size_t i = 0; i < TSLT_COUNT(given); i++)
        if (!(given[i] = read_channels(editor, tslt_edit_input(node, i + 1), before.channels, 1)))
            return false;
    double *factors = new_channels(editor, &before),
           epsilon = tslt_edit_float(node, "epsilon", 1e-5F);
    if (!factors)
        return false;
    double *offsets = factors + before.channels;
    for (size_t i = 0; i < before.channels; i++) {
        factors[i] = given[0][i] / sqrt(given[3][i] + epsilon);
        offsets[i] = given[1][i] - given[2][i] * factors[i];
    }
    return fold_into(editor, &before, factors, offsets) &&
           tslt_simplify_bypass(editor, node, node->inputs[0].value);
}

bool tslt_fuse_scale_or_shift(tslt_editor *editor, tslt_edit_node *node) {
    bool is_inverse = tslt_edit_is(node, "Div") || tslt_edit_is(node, "Sub");
    bool is_scale = tslt_edit_is(node, "Div") || tslt_edit_is(node, "Mul");
    size_t side = !is_inverse && tslt_edit_constant(tslt_edit_input(node, 0));
    const tslt_edit_value *constant = tslt_edit_input(node, 1 - side);
    layer before;
    if (!tslt_edit_constant(constant) || !find_layer(tslt_edit_input(node, side), &before) ||
        (int)constant->tensor->rank > before.rank)
        return false;
    const double *given = read_channels(editor, constant, before.channels, (size_t)before.rank - 1);
    double *factors = given ? new_channels(editor, &before) : NULL;
    if (!factors)
        return false;
    double *offsets = factors + before.channels;
    for (size_t i = 0; i < before.channels; i++) {
        factors[i] = is_inverse ? 1 / given[i] : given[i];
        offsets[i] = is_scale ? 0 : is_inverse ? -given[i] : given[i];
    }
    return fold_into(editor, &before, is_scale ? factors : NULL, offsets) &&
           tslt_simplify_bypass(editor, node, node->inputs[side].value);
}

/* MatMul and Add, of matrices. */
bool tslt_fuse_gemm(tslt_editor *editor, tslt_edit_node *node) {
    const tslt_value_type *type = node->outputs[0]->type;
    if (type->rank != 2 || !(TSLT_BIT(type->dtype) & TSLT_IEEE_DTYPES))
        return false;
    for (size_t side = 0; side < 2; side++) {
        tslt_edit_node *product = tslt_simplify_own_producer(tslt_edit_input(node, side), "MatMul");
        tslt_edit_value *a = tslt_edit_input(product, 0), *b = tslt_edit_input(product, 1);
        if (tslt_edit_type(a)->rank != 2 || tslt_edit_type(b)->rank != 2 ||
            !tslt_type_same_shape(product->outputs[0]->type, type))
            continue;
        tslt_edit_set_op(editor, node, "Gemm");
        tslt_edit_set_inputs(editor, node, TSLT_INPUTS(a, b, tslt_edit_input(node, 1 - side)));
        tslt_edit_remove(editor, product);
        return true;
    }
    return false;
}

bool tslt_fuse_transposes(tslt_editor *editor, tslt_edit_node *node) {
    static const char *const flags[] = {"transA", "transB"};
    for (size_t i = 0; i < TSLT_COUNT(flags); i++) {
        const tslt_edit_node *earlier =
            tslt_simplify_producer(tslt_edit_input(node, i), "Transpose");
        size_t count = 0;
        const int64_t *order = earlier ? tslt_edit_ints(editor, earlier, "perm", &count) : NULL;
        if (!earlier || (count && (count != 2 || order[0] != 1)))
            continue;
        tslt_edit_set_input(editor, node, i, tslt_edit_input(earlier, 0));
        tslt_edit_set_int(editor, node, flags[i], !tslt_edit_int(node, flags[i], 0));
    }
    return false;
}

static bool pads_with_zeros(tslt_editor *editor, const tslt_edit_node *pad) {
    const tslt_edit_value *fill = tslt_edit_input(pad, 2);
    const double *value = tslt_edit_read(editor, fill, TSLT_FLOAT64, 1);
    return tslt_string_is(tslt_edit_text(pad, "mode", "constant"), "constant") &&
           !tslt_edit_input(pad, 3) &&
           (fill ? value && fill->tensor->count && *value == 0
                 : tslt_edit_float(pad, "value", 0) == 0);
}

bool tslt_fuse_pad(tslt_editor *editor, tslt_edit_node *node) {
    const tslt_edit_node *pad = tslt_simplify_producer(tslt_edit_input(node, 0), "Pad");
    const int64_t *added;
    size_t count, own_count;
    if (!pad || !tslt_string_is(tslt_edit_text(node, "auto_pad", "NOTSET"), "NOTSET") ||
        !pads_with_zeros(editor, pad) ||
        !tslt_simplify_ints(editor, pad, "pads", 1, &added, &count) || count < 6 || count % 2 ||
        count > (size_t)2 * TSLT_MAX_RANK)
        return false;
    const int64_t *own = tslt_edit_ints(editor, node, "pads", &own_count);
    int64_t pads[2 * TSLT_MAX_RANK];
    size_t made = 0;
    for (size_t i = 0; i < count; i++) {
        bool is_spatial = i % (count / 2) >= 2;
        if (added[i] < 0 || (!is_spatial && added[i]) ||
            (is_spatial && !tslt_add(added[i], made < own_count ? own[made] : 0, &pads[made])))
            return false;
        made += is_spatial;
    }
    tslt_edit_set_input(editor, node, 0, tslt_edit_input(pad, 0));
    tslt_edit_set_ints(editor, node, "pads", pads, made);
    return false;
}
