/* Giving nodes and their constants another float type, with Casts where the types meet. */
#include "base/context.h"
#include "graph/purposes.h"
#include "passes/compute/compute.h"
#include "passes/passes.h"
#include "tensor/cast/cast.h"

/* A value of the old graph, in its two types. Either may not have been made yet. */
typedef struct versions {
    tslt_edit_value *in_old_type, *in_new_type;
} versions;

typedef struct converter {
    tslt_dtype dtype;
    tslt_dtype_set sources;
    versions *values;
    size_t converted, left;
} converter;

static bool is_source(const converter *self, const tslt_edit_value *value) {
    const tslt_value_type *type = tslt_edit_type(value);
    return type->kind == TSLT_VALUE_TENSOR && TSLT_BIT(type->dtype) & self->sources;
}

static bool has_variable(uint32_t variables, const tslt_parameter *parameter) {
    return parameter && variables >> parameter->variable & 1;
}

/* ---- Choosing ---- */

/* Whether the type is allowed there, and loses ONNX Runtime's kernel no more than it must. */
static bool can_take(const converter *self, const tslt_edit_node *node,
                     const tslt_parameter *parameter, const tslt_edit_value *value) {
    return parameter && tslt_parameter_takes(parameter, self->dtype) &&
           (self->dtype == TSLT_BFLOAT16 ||
            tslt_operator_kernel_for(node->schema, parameter, self->dtype) ||
            !tslt_operator_kernel_for(node->schema, parameter, value->type->dtype));
}

static bool only_takes_tensors(const tslt_edit_node *node) {
    for (size_t i = 0; i < node->input_count + node->output_count; i++) {
        const tslt_edit_value *value =
            i < node->input_count ? node->inputs[i].value : node->outputs[i - node->input_count];
        if (value && (value->type->kind != TSLT_VALUE_TENSOR || !value->type->dtype))
            return false;
    }
    return true;
}

/* Whether only an attribute, which this pass can set, gives the type of the result. */
static bool has_type_attribute(const tslt_edit_node *node) {
    return tslt_edit_is(node, "Cast") || tslt_edit_is(node, "ConstantOfShape");
}

/* A bit for each type variable of the node that takes the new type. */
static uint32_t choose_variables(const converter *self, const tslt_edit_node *node) {
    if (!node->schema || node->first_body || node->schema->domain == TSLT_DOMAIN_ML ||
        tslt_edit_has_reference(node) || !only_takes_tensors(node) ||
        tslt_op_is_quantised(node->op) ||
        tslt_string_among(
            node->op,
            " Bernoulli BitCast Constant EyeLike Multinomial RandomNormalLike RandomUniformLike "))
        return 0;
    uint32_t chosen = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        const tslt_edit_value *input = node->inputs[i].value;
        const tslt_parameter *parameter = tslt_operator_input(node->schema, i);
        /* If the data, which comes first, must keep its type, so does all else. */
        if (is_source(self, input) && can_take(self, node, parameter, input))
            chosen |= 1u << parameter->variable;
        else if (is_source(self, input) && !i)
            return 0;
    }
    for (size_t i = 0; i < node->output_count; i++) {
        const tslt_parameter *parameter = tslt_operator_output(node->schema, i);
        if (!is_source(self, node->outputs[i]) || has_variable(chosen, parameter))
            continue;
        if (has_type_attribute(node) && can_take(self, node, parameter, node->outputs[i]))
            chosen |= 1u << parameter->variable;
        /* The statistics of a normalization have a type of their own. */
        else if (!i || !tslt_string_ends(node->op, "Normalization"))
            return 0;
    }
    return chosen;
}

/* After this, a node's `mark` has its variables that take the new type. */
static void choose(tslt_editor *editor, tslt_edit_node *node, void *user) {
    (void)editor;
    converter *self = user;
    bool is_narrowed = false, has_source = false;
    for (size_t i = 0; i < node->input_count + node->output_count; i++) {
        const tslt_edit_value *value =
            i < node->input_count ? node->inputs[i].value : node->outputs[i - node->input_count];
        has_source |= is_source(self, value);
        is_narrowed |= is_source(self, value) &&
                       tslt_dtype_bits(value->type->dtype) > tslt_dtype_bits(self->dtype);
    }
    bool is_safe = !node->mark || !is_narrowed;
    node->mark = has_source && is_safe ? choose_variables(self, node) : 0;
    self->converted += node->mark != 0;
    self->left += has_source && !node->mark && !tslt_edit_is(node, "Constant");
}

/* ---- Converting ---- */

/* These take a value in whichever type it is made. */
static bool takes_either(const tslt_edit_node *node) {
    return tslt_edit_is(node, "Shape") || tslt_edit_is(node, "Size");
}

static bool wants_new_type(const tslt_edit_use *use) {
    const tslt_edit_node *node = use->node;
    return node && node->mark &&
           has_variable(node->mark,
                        tslt_operator_input(node->schema, (size_t)(use - node->inputs)));
}

static const tslt_tensor *cast_tensor(tslt_editor *editor, const converter *self,
                                      const tslt_tensor *tensor) {
    const tslt_tensor *cast = NULL;
    TSLT_EDIT(editor,
              tslt_tensor_cast_in(editor->arena, tensor, self->dtype, false, &cast, editor->error));
    return cast;
}

/* A constant that nothing needs in its old type is stored in the new one, under its own name. */
static void convert_constant(tslt_editor *editor, converter *self, tslt_edit_value *value) {
    bool is_wanted = false;
    for (const tslt_edit_use *use = value->uses; use; use = use->next) {
        if (!wants_new_type(use) && !takes_either(use->node))
            return;
        is_wanted |= wants_new_type(use);
    }
    if (!is_wanted)
        return;
    tslt_edit_set_tensor(editor, value, cast_tensor(editor, self, value->tensor));
    self->values[value->index] = (versions){.in_new_type = value};
}

static tslt_edit_value *version_of(tslt_editor *editor, converter *self, tslt_edit_value *value,
                                   bool is_new, tslt_dtype old_type) {
    versions *made = &self->values[value->index];
    tslt_edit_value **wanted = is_new ? &made->in_new_type : &made->in_old_type;
    const tslt_tensor *constant = tslt_edit_constant(value);
    if (!*wanted && is_new && constant && constant->count <= TSLT_MAX_RANK)
        *wanted = tslt_edit_add_tensor(editor, value->scope, value->name, "_cast",
                                       cast_tensor(editor, self, constant));
    else if (!*wanted)
        *wanted = tslt_edit_add_cast(editor, tslt_edit_after(value), value,
                                     is_new ? self->dtype : old_type);
    return *wanted;
}

static void set_type_attribute(tslt_editor *editor, const converter *self, tslt_edit_node *node) {
    if (tslt_edit_is(node, "Cast")) {
        tslt_edit_set_int(editor, node, "to", tslt_onnx_element_of(self->dtype)->code);
        return;
    }
    double fill;
    void *element = TSLT_NEW(editor->arena, double);
    if (!TSLT_EDIT_NEED(editor, element))
        return;
    if (!tslt_read_fill(editor, node, &fill) || !tslt_from_doubles(self->dtype, &fill, 1, element))
        tslt_edit_refuse(editor, "the value of %s cannot be cast", tslt_edit_node_text(node).text);
    const tslt_tensor *tensor =
        tslt_edit_new_tensor(editor, node->op, self->dtype, 1, &(int64_t){1},
                             tslt_blob_of_memory(element, tslt_dtype_width(self->dtype)));
    tslt_onnx_attribute *attribute =
        tslt_edit_set_attribute(editor, node, "value", TSLT_ONNX_ATTRIBUTE_TENSOR);
    tslt_onnx_tensor *message = NULL;
    TSLT_EDIT(editor, tslt_onnx_attribute_mutable_t(attribute, &message, editor->error));
    tslt_edit_fill_tensor(editor, message, tensor);
}

/* An output of a graph keeps its name and its type, so a Cast now makes it. */
static void convert_result(tslt_editor *editor, converter *self, tslt_edit_node *node,
                           tslt_edit_value *result) {
    versions *made = &self->values[result->index];
    if (!tslt_edit_is_exposed(result)) {
        *made = (versions){.in_new_type = result};
        tslt_edit_retype(editor, &result->description, self->dtype);
        return;
    }
    tslt_edit_node *cast = tslt_edit_add(editor, node->next, "Cast", result->name, NULL, 0);
    tslt_edit_set_int(editor, cast, "to", tslt_onnx_element_of(result->type->dtype)->code);
    made->in_new_type = tslt_edit_set_output(editor, cast, 0, result);
    tslt_edit_set_input(editor, cast, 0, made->in_new_type);
}

/* A Cast to the new type of a value that has it, such as a weight that --dtype has stored so. */
static bool skip_needless_cast(converter *self, tslt_edit_node *node, tslt_edit_value *old_input) {
    tslt_edit_value *input = tslt_edit_input(node, 0), *result = tslt_edit_result(node, 0);
    bool has_new_type = is_source(self, old_input)
                            ? input == self->values[old_input->index].in_new_type
                            : tslt_edit_type(old_input)->dtype == self->dtype;
    bool is_retyped = has_variable(node->mark, tslt_operator_output(node->schema, 0));
    if (!has_new_type || !result || tslt_edit_is_exposed(result) ||
        (!is_retyped && result->type->dtype != self->dtype))
        return false;
    /* It stays until the end, for any who need the old type. */
    self->values[result->index] = (versions){.in_old_type = result, .in_new_type = input};
    return true;
}

static void convert_node(tslt_editor *editor, tslt_edit_node *node, void *user) {
    converter *self = user;
    tslt_edit_value *first = tslt_edit_input(node, 0);
    if (node->is_new || takes_either(node))
        return;
    for (size_t i = 0; i < node->input_count; i++) {
        tslt_edit_value *input = node->inputs[i].value;
        /* A Cast takes whichever there is. */
        if (!is_source(self, input) ||
            (tslt_edit_is(node, "Cast") && !(node->mark && self->values[input->index].in_new_type)))
            continue;
        tslt_edit_set_input(
            editor, node, i,
            version_of(editor, self, input, wants_new_type(&node->inputs[i]), input->type->dtype));
    }
    if (!node->mark || (tslt_edit_is(node, "Cast") && skip_needless_cast(self, node, first)))
        return;
    for (size_t i = 0; i < node->output_count; i++) {
        tslt_edit_value *result = node->outputs[i];
        if (!is_source(self, result) ||
            !has_variable(node->mark, tslt_operator_output(node->schema, i)))
            continue;
        if (has_type_attribute(node))
            set_type_attribute(editor, self, node);
        convert_result(editor, self, node, result);
    }
}

static void remove_skipped_casts(tslt_editor *editor, const converter *self) {
    for (size_t i = editor->graph->value_count; i--;) {
        tslt_edit_value *result = &editor->values[i];
        tslt_edit_node *cast = result->producer;
        if (!tslt_edit_is(cast, "Cast") || !self->values[i].in_new_type || cast->is_removed)
            continue;
        if (result->type->dtype == self->dtype)
            tslt_edit_replace(editor, result, tslt_edit_input(cast, 0));
        tslt_edit_remove_if_unused(editor, cast);
    }
}

static void convert(tslt_editor *editor, void *user) {
    (void)user;
    tslt_dtype dtype = editor->options->compute;
    size_t count = editor->graph->value_count;
    converter self = {.dtype = dtype,
                      .sources = dtype == TSLT_FLOAT32
                                     ? TSLT_BIT(TSLT_FLOAT64) | TSLT_BIT(TSLT_FLOAT16) |
                                           TSLT_BIT(TSLT_BFLOAT16)
                                     : TSLT_BIT(TSLT_FLOAT32),
                      .values = TSLT_NEW_ARRAY(editor->scratch, versions, count)};
    tslt_edit_refuse_training(editor, "--compute");
    tslt_edit_refuse_faults(editor);
    if (!TSLT_EDIT_NEED(editor, self.values))
        return;
    tslt_mark_fragile(editor, dtype);
    tslt_edit_visit(editor, choose, &self);
    if (!self.converted && editor->status == TSLT_OK) {
        tslt_note("--compute %s changed nothing: %s", tslt_dtype_name(dtype),
                  self.left ? "no node is safe in that type"
                            : "no node computes in a type that it converts");
        return;
    }
    for (size_t i = 0; i < count && editor->status == TSLT_OK; i++) {
        self.values[i].in_old_type = &editor->values[i];
        if (tslt_edit_constant(&editor->values[i]) && is_source(&self, &editor->values[i]))
            convert_constant(editor, &self, &editor->values[i]);
    }
    tslt_edit_visit(editor, convert_node, &self);
    remove_skipped_casts(editor, &self);
}

tslt_status tslt_pass_compute(const tslt_file *file, const tslt_options *options, tslt_file **out,
                              tslt_error *error) {
    return tslt_edit_model(file, options, (tslt_edit_job){.edit = convert, .needs_types = true},
                           out, error);
}

tslt_status tslt_pass_compute_opset(const tslt_file *file, const tslt_options *options,
                                    tslt_file **out, tslt_error *error) {
    return tslt_raise_opset(file, options, tslt_onnx_element_of(options->compute)->cast_opset,
                            "--compute", out, error);
}
