#include "formats/onnx/opset.h"

#include "base/context.h"

#include <stdio.h>

/* Up to here most operators broadcast by attributes that have since gone. */
#define OLDEST_RAISED 7
/* For a model that has no node of the default domain yet. */
#define OLDEST_ADDED 9

/* Which nodes an operator's change affects. */
typedef enum condition {
    ALWAYS,
    HAS_ATTRIBUTE,
    HAS_NONZERO,
    HAS_TF_HALF_PIXEL,
    LACKS_LAST_AXIS,
    HAS_ONE_INPUT,
    HAS_MANY_OUTPUTS
} condition;

typedef struct change {
    const char *op;
    int64_t opset;
    condition condition;
    const char *attribute;
} change;

/* Each opset from 8 to 25 at which an older node would be invalid or compute something else. All
 * other new versions only add types, inputs, or attributes whose defaults keep the old meaning. */
static const change changes[] = {
    {"Affine", 10},
    {"AveragePool", 22, HAS_NONZERO, "ceil_mode"},
    {"BatchNormalization", 9, HAS_ATTRIBUTE, "spatial"},
    {"BatchNormalization", 14, HAS_MANY_OUTPUTS},
    {"Clip", 11, HAS_ATTRIBUTE, "max"},
    {"Clip", 11, HAS_ATTRIBUTE, "min"},
    {"Crop", 10},
    {"DFT", 20},
    {"Dropout", 10, HAS_MANY_OUTPUTS},
    {"Dropout", 12, HAS_ATTRIBUTE, "ratio"},
    {"DynamicSlice", 10},
    {"GridSample", 20, HAS_ATTRIBUTE, "mode"},
    {"GroupNormalization", 21},
    {"Hardmax", 13, LACKS_LAST_AXIS, "axis"},
    {"ImageScaler", 10},
    {"LogSoftmax", 13, LACKS_LAST_AXIS, "axis"},
    {"MaxPool", 22, HAS_NONZERO, "ceil_mode"},
    {"Pad", 11},
    {"ParametricSoftplus", 10},
    {"ReduceL1", 18, HAS_ATTRIBUTE, "axes"},
    {"ReduceL2", 18, HAS_ATTRIBUTE, "axes"},
    {"ReduceLogSum", 18, HAS_ATTRIBUTE, "axes"},
    {"ReduceLogSumExp", 18, HAS_ATTRIBUTE, "axes"},
    {"ReduceMax", 18, HAS_ATTRIBUTE, "axes"},
    {"ReduceMean", 18, HAS_ATTRIBUTE, "axes"},
    {"ReduceMin", 18, HAS_ATTRIBUTE, "axes"},
    {"ReduceProd", 18, HAS_ATTRIBUTE, "axes"},
    {"ReduceSum", 13, HAS_ATTRIBUTE, "axes"},
    {"ReduceSumSquare", 18, HAS_ATTRIBUTE, "axes"},
    {"Resize", 11},
    {"Resize", 13, HAS_TF_HALF_PIXEL, "coordinate_transformation_mode"},
    {"RoiAlign", 16},
    {"Scale", 10},
    {"ScaledTanh", 10},
    {"Scan", 9},
    {"Scatter", 11},
    {"Slice", 10},
    {"Softmax", 13, LACKS_LAST_AXIS, "axis"},
    {"Split", 13, HAS_ATTRIBUTE, "split"},
    {"Split", 18, HAS_ONE_INPUT},
    {"Squeeze", 13, HAS_ATTRIBUTE, "axes"},
    {"TopK", 10},
    {"Unsqueeze", 13},
    {"Upsample", 9},
    {"Upsample", 10},
};

typedef struct raiser {
    tslt_pb_message *overlay;
    int64_t from, to; /* `from` is that of the model, or of the function being visited */
    size_t affected[TSLT_COUNT(changes)];
} raiser;

static const tslt_onnx_attribute *attribute_named(const tslt_onnx_node *node, const char *name) {
    for (size_t i = 0; name && i < tslt_onnx_node_count_attribute(node); i++)
        if (tslt_string_is(tslt_onnx_attribute_name(tslt_onnx_node_attribute(node, i)), name))
            return tslt_onnx_node_attribute(node, i);
    return NULL;
}

static bool affects(const change *row, const tslt_onnx_node *node) {
    const tslt_onnx_attribute *attribute = attribute_named(node, row->attribute);
    /* Inside a function its value may be anything. */
    if (attribute && tslt_onnx_attribute_ref_attr_name(attribute).size)
        return true;
    switch (row->condition) {
    case HAS_ATTRIBUTE:
        return attribute;
    case HAS_NONZERO:
        return attribute && tslt_onnx_attribute_i(attribute);
    case HAS_TF_HALF_PIXEL:
        return attribute &&
               tslt_string_is(tslt_onnx_attribute_s(attribute), "tf_half_pixel_for_nn");
    case LACKS_LAST_AXIS:
        return !attribute || tslt_onnx_attribute_i(attribute) != -1;
    case HAS_ONE_INPUT:
        return !tslt_onnx_node_input(node, 1).size;
    case HAS_MANY_OUTPUTS:
        return tslt_onnx_node_count_output(node) > 1;
    default:
        return true;
    }
}

static tslt_status judge_node(void *user, tslt_onnx_place *place, tslt_error *error) {
    raiser *self = user;
    if (!tslt_onnx_is_default_domain(tslt_onnx_node_domain(place->message)))
        return TSLT_OK;
    if (self->from < OLDEST_RAISED)
        return tslt_fail_refused(error,
                                 "the new type needs opset %" PRId64 ", and the operators of opset "
                                 "%" PRId64 " mean something else there",
                                 self->to, self->from);
    tslt_string op = tslt_onnx_node_op_type(place->message);
    for (size_t i = 0; i < TSLT_COUNT(changes); i++)
        self->affected[i] += self->from < changes[i].opset && changes[i].opset <= self->to &&
                             tslt_string_is(op, changes[i].op) &&
                             affects(&changes[i], place->message);
    return TSLT_OK;
}

/* The highest version of the default domain that a model or function imports, or 0. */
static int64_t imported(const void *importer, uint32_t field) {
    int64_t version = 0;
    for (size_t i = 0; i < tslt_pb_count(importer, field); i++) {
        const void *opset = tslt_pb_get(importer, field, i).message;
        if (tslt_onnx_is_default_domain(tslt_onnx_operator_set_id_domain(opset)) &&
            tslt_onnx_operator_set_id_version(opset) > version)
            version = tslt_onnx_operator_set_id_version(opset);
    }
    return version;
}

static tslt_status raise_imports(void *user, tslt_onnx_place *place, tslt_error *error) {
    raiser *self = user;
    bool is_model = place->part == TSLT_ONNX_PART_MODEL;
    uint32_t field =
        is_model ? TSLT_ONNX_MODEL_OPSET_IMPORT_FIELD : TSLT_ONNX_FUNCTION_OPSET_IMPORT_FIELD;
    self->from = imported(place->message, field);
    if (self->from >= self->to)
        return TSLT_OK;
    void *importer;
    TSLT_TRY(tslt_onnx_place_mutable(place, self->overlay, &importer, error));
    size_t count = tslt_pb_count(importer, field) + (is_model && !self->from);
    for (size_t i = 0; i < count; i++) {
        tslt_pb_message *opset;
        TSLT_TRY(tslt_pb_mutable(importer, field, i, &opset, error));
        if (tslt_onnx_is_default_domain(tslt_onnx_operator_set_id_domain((void *)opset)))
            TSLT_TRY(tslt_onnx_operator_set_id_set_version((void *)opset, self->to, error));
    }
    return TSLT_OK;
}

static tslt_status refuse_affected(const raiser *self, tslt_dtype dtype, int64_t from,
                                   tslt_error *error) {
    tslt_problems problems = {0};
    for (size_t i = 0; i < TSLT_COUNT(changes); i++)
        if (self->affected[i])
            tslt_problems_add(&problems, "%s changes at opset %" PRId64 " (%zu node%s)",
                              changes[i].op, changes[i].opset, self->affected[i],
                              self->affected[i] == 1 ? "" : "s");
    char heading[256];
    snprintf(heading, sizeof heading,
             "a Cast of %s needs opset %" PRId64 ", and raising the model from %" PRId64
             " would change its meaning; upgrade it first with onnx.version_converter, or choose "
             "another type",
             tslt_dtype_name(dtype), self->to, from);
    return tslt_problems_finish(&problems, heading, error);
}

tslt_status tslt_onnx_require_ir(tslt_onnx_model *overlay, int64_t ir, tslt_error *error) {
    return tslt_onnx_model_ir_version(overlay) < ir
               ? tslt_onnx_model_set_ir_version(overlay, ir, error)
               : TSLT_OK;
}

tslt_status tslt_onnx_require_cast(const tslt_file *file, tslt_onnx_model *overlay,
                                   tslt_dtype dtype, tslt_error *error) {
    static const tslt_onnx_visitor visitor = {.enter = {[TSLT_ONNX_PART_MODEL] = raise_imports,
                                                        [TSLT_ONNX_PART_FUNCTION] = raise_imports,
                                                        [TSLT_ONNX_PART_NODE] = judge_node}};
    raiser self = {TSLT_PB_MUTABLE(overlay), .to = tslt_onnx_element_of(dtype)->cast_opset};
    if (!self.to)
        return tslt_fail_refused(error,
                                 "ONNX Runtime has no Cast for %s, so the model would not run; "
                                 "choose another type, or exempt such weights with --keep",
                                 tslt_dtype_name(dtype));
    int64_t from = imported(overlay, TSLT_ONNX_MODEL_OPSET_IMPORT_FIELD);
    if (from >= self.to)
        return TSLT_OK;
    if (!from)
        self.to = tslt_max(self.to, OLDEST_ADDED);
    tslt_onnx_place root = tslt_onnx_root_of(file);
    TSLT_TRY(tslt_onnx_walk(&root, &visitor, &self, error));
    TSLT_TRY(refuse_affected(&self, dtype, from, error));
    return tslt_onnx_require_ir(overlay, tslt_onnx_ir_of_opset(self.to), error);
}
