/* Gives a rule its inputs and settings, and takes its results. */
#include "translate/samediff/step.h"

#include "base/text.h"

/* ---- Values ---- */

static bool is_shapeless(const tslt_sd_variable *variable) {
    return variable->kind == TSLT_SAMEDIFF_VAR_TYPE_PLACEHOLDER &&
           !tslt_samediff_variable_shape_count(variable->stored);
}

static void check_dtype(tslt_ir *ir, const tslt_sd_variable *variable, tslt_dtype dtype) {
    TSLT_REQUIRE(ir, TSLT_BIT(dtype) & TSLT_ANY, "%s holds %s", tslt_quote(variable->name).text,
                 dtype ? "strings" : "an unknown type");
}

/* `rank` is for a placeholder that was saved without a shape. An array that was saved in one is
 * the last batch that it was fed, and tells only the rank. `open_axis` may be TSLT_ABSENT. */
static tslt_ints saved_shape(tslt_ir *ir, tslt_sd_variable *variable, size_t rank,
                             size_t open_axis) {
    if (!is_shapeless(variable)) {
        rank = tslt_samediff_variable_shape_count(variable->stored);
    } else if (variable->tensor) {
        rank = variable->tensor->rank;
    } else {
        tslt_note("the placeholder %s was saved without sizes, and is given rank %zu",
                  tslt_quote(variable->name).text, rank);
        variable->shapeless = rank ? NULL : variable;
    }
    tslt_ints shape = {0};
    for (size_t axis = 0; axis < rank; axis++) {
        int64_t size =
            is_shapeless(variable) ? -1 : tslt_samediff_variable_shape(variable->stored, axis);
        if (size <= 0 || axis == open_axis)
            size = tslt_ir_symbol(
                ir, tslt_arena_printf(ir->arena, "%s_dim%zu", variable->name.data, axis));
        tslt_ints_push(ir, &shape, size);
    }
    return shape;
}

static tslt_val *placeholder_value(tslt_ir *ir, tslt_sd_variable *variable, size_t rank,
                                   size_t open_axis) {
    check_dtype(ir, variable, variable->dtype);
    const tslt_input_shape *given = tslt_options_shape(ir->options, variable->name);
    tslt_val *value = tslt_ir_value(ir, variable->dtype,
                                    given ? tslt_ir_given_shape(ir, given)
                                          : saved_shape(ir, variable, rank, open_axis));
    value->name = variable->name;
    return value;
}

static tslt_val *weight_value(tslt_ir *ir, const tslt_sd_variable *variable) {
    TSLT_REQUIRE(ir, variable->tensor, "%s has no value", tslt_quote(variable->name).text);
    if (!variable->tensor->fault)
        check_dtype(ir, variable, variable->tensor->dtype);
    tslt_val *value = tslt_ir_tensor(ir, variable->tensor);
    value->name = variable->name;
    value->movable = variable->uses == 1;
    return value;
}

tslt_val *tslt_step_value(tslt_ir *ir, tslt_sd_variable *variable) {
    if (variable->value)
        return variable->value;
    if (variable->producer && variable->producer->is_refused)
        tslt_ir_refuse(ir, "%s", "");
    variable->value = variable->kind == TSLT_SAMEDIFF_VAR_TYPE_PLACEHOLDER
                          ? placeholder_value(ir, variable, 0, TSLT_ABSENT)
                          : weight_value(ir, variable);
    return variable->value;
}

tslt_val *tslt_step_named_copy(tslt_ir *ir, tslt_val *value, const tslt_sd_variable *variable) {
    tslt_val *copy = tslt_ir_apply(ir, "Identity", TSLT_VALS(value));
    copy->name = variable->name;
    return copy;
}

/* ---- Results ---- */

const char *tslt_step_text(const tslt_ir *ir, tslt_dtype dtype) {
    const tslt_sd_rule *rule = ir->step->rule;
    return rule->for_integers && tslt_dtype_is_integer(dtype) ? rule->for_integers : rule->text;
}

tslt_phrase tslt_step_name(const tslt_ir *ir) {
    return tslt_quote(ir->step->node->outputs.at[0]->name);
}

size_t tslt_step_result_count(const tslt_ir *ir) {
    return ir->step->node->outputs.count;
}

tslt_dtype tslt_step_dtype(tslt_ir *ir) {
    const tslt_sd_variable *result = ir->step->node->outputs.at[0];
    check_dtype(ir, result, result->dtype);
    return result->dtype;
}

bool tslt_step_is_custom(const tslt_ir *ir) {
    return tslt_samediff_node_op_type(ir->step->node->stored) == TSLT_SAMEDIFF_OP_TYPE_CUSTOM;
}

void tslt_step_result(tslt_ir *ir, size_t index, tslt_val *value) {
    if (!value || index >= tslt_step_result_count(ir))
        return;
    tslt_sd_variable *result = ir->step->node->outputs.at[index];
    if (result->dtype) {
        check_dtype(ir, result, result->dtype);
        value = tslt_ir_cast(ir, value, result->dtype);
    }
    bool is_new = value->producer && value->producer->index >= ir->step->first_node;
    if (value->name.data || !(is_new || value->tensor))
        value = tslt_step_named_copy(ir, value, result);
    else if (value->tensor) /* other nodes may have folded to the same constant */
        value = tslt_ir_tensor(ir, value->tensor);
    value->name = result->name;
    value->movable = false;
    result->value = value;
}

void tslt_step_apply_rule(tslt_ir *ir) {
    tslt_step_result(ir, 0, ir->step->rule->build(ir));
    TSLT_REQUIRE(ir, ir->step->inputs_read == tslt_arg_count(ir), "it has %zu inputs, not %zu",
                 tslt_arg_count(ir), ir->step->inputs_read);
}

/* ---- Inputs ---- */

size_t tslt_arg_count(const tslt_ir *ir) {
    return ir->step->node->inputs.count;
}

tslt_val *tslt_arg_input(tslt_ir *ir, size_t index) {
    TSLT_REQUIRE(ir, index < tslt_arg_count(ir), "it lacks input %zu", index);
    ir->step->inputs_read = tslt_max(ir->step->inputs_read, index + 1);
    return tslt_step_value(ir, ir->step->node->inputs.at[index]);
}

/* An op that is defined on reals takes integers as the type of its result. */
static tslt_dtype working_dtype(tslt_ir *ir, tslt_dtype dtype) {
    uint32_t allowed = ir->step->rule->dtypes;
    tslt_dtype result = ir->step->node->outputs.at[0]->dtype;
    if (TSLT_BIT(dtype) & allowed)
        return dtype;
    TSLT_REQUIRE(ir, TSLT_BIT(result) & allowed & TSLT_FLOATS, "ONNX has no such op for %s",
                 tslt_dtype_name(dtype));
    return result;
}

tslt_val *tslt_arg_data(tslt_ir *ir, size_t index) {
    tslt_val *value = tslt_arg_input(ir, index);
    return tslt_ir_cast(ir, value, working_dtype(ir, value->dtype));
}

static void shape_on_first_use(tslt_ir *ir, size_t index, unsigned rank, size_t open_axis) {
    tslt_sd_variable *input = index < tslt_arg_count(ir) ? ir->step->node->inputs.at[index] : NULL;
    if (input && !input->value && input->kind == TSLT_SAMEDIFF_VAR_TYPE_PLACEHOLDER)
        input->value = placeholder_value(ir, input, rank, open_axis);
}

void tslt_arg_expect_rank(tslt_ir *ir, size_t index, unsigned rank) {
    shape_on_first_use(ir, index, rank, TSLT_ABSENT);
}

tslt_val *tslt_arg_sequence(tslt_ir *ir, size_t index, size_t time_axis) {
    shape_on_first_use(ir, index, 3, time_axis);
    return tslt_ir_move_axis(ir, tslt_arg_ranked(ir, index, 3), time_axis, 0);
}

tslt_val *tslt_arg_ranked(tslt_ir *ir, size_t index, unsigned rank) {
    tslt_arg_expect_rank(ir, index, rank);
    tslt_val *value = tslt_arg_data(ir, index);
    TSLT_REQUIRE(ir, value->rank == rank, "input %zu has rank %u, not %u", index, value->rank,
                 rank);
    return value;
}

tslt_val *tslt_arg_like(tslt_ir *ir, size_t index, const tslt_val *like) {
    return tslt_ir_cast(ir, tslt_arg_input(ir, index), like->dtype);
}

static unsigned breadth(tslt_dtype dtype) {
    if (dtype == TSLT_BOOL)
        return 0;
    return tslt_dtype_bits(dtype) + (tslt_dtype_is_integer(dtype) ? 0 : 64);
}

tslt_vals tslt_arg_promoted(tslt_ir *ir, size_t count) {
    tslt_vals values = tslt_ir_vals(ir, count);
    tslt_dtype widest = TSLT_BOOL;
    for (size_t i = 0; i < count; i++) {
        values.at[i] = tslt_arg_input(ir, i);
        widest = breadth(values.at[i]->dtype) > breadth(widest) ? values.at[i]->dtype : widest;
    }
    tslt_dtype result = ir->step->node->outputs.at[0]->dtype;
    bool are_real = TSLT_BIT(widest) & TSLT_FLOATS && TSLT_BIT(result) & TSLT_FLOATS;
    widest = working_dtype(ir, are_real ? result : widest);
    for (size_t i = 0; i < count; i++)
        values.at[i] = tslt_ir_cast(ir, values.at[i], widest);
    return values;
}

static tslt_val *as_scalar(tslt_ir *ir, tslt_val *value, tslt_dtype dtype) {
    return tslt_ir_cast(ir, tslt_ir_reshape_to(ir, value, TSLT_NO_INTS), dtype);
}

tslt_val *tslt_arg_operand(tslt_ir *ir, const tslt_val *like) {
    const tslt_tensor *stored = tslt_samediff_file_tensor(
        ir->step->file, tslt_samediff_node_scalar(ir->step->node->stored));
    if (tslt_arg_count(ir) > 1 || !stored)
        return tslt_arg_scalar(ir, 1, 0, 0, like->dtype);
    TSLT_REQUIRE(ir, stored->dtype != TSLT_STRING, "its operand is a string");
    return as_scalar(ir, tslt_ir_tensor(ir, stored), like->dtype);
}

/* ---- Settings ---- */

static const tslt_samediff_node *settings(const tslt_ir *ir) {
    return ir->step->node->stored;
}

size_t tslt_arg_int_count(const tslt_ir *ir) {
    return tslt_samediff_node_extra_integer_count(settings(ir));
}

int64_t tslt_arg_int(tslt_ir *ir, size_t index) {
    TSLT_REQUIRE(ir, index < tslt_arg_int_count(ir), "it lacks integer setting %zu", index);
    return tslt_samediff_node_extra_integer(settings(ir), index);
}

int64_t tslt_arg_int_or(const tslt_ir *ir, size_t index, int64_t otherwise) {
    return index < tslt_arg_int_count(ir) ? tslt_samediff_node_extra_integer(settings(ir), index)
                                          : otherwise;
}

int64_t tslt_arg_choice(tslt_ir *ir, size_t index, int64_t last, const char *what) {
    int64_t choice = tslt_arg_int_or(ir, index, 0);
    TSLT_REQUIRE(ir, choice >= 0 && choice <= last, "its %s is %" PRId64, what, choice);
    return choice;
}

tslt_ints tslt_arg_ints(tslt_ir *ir, size_t first, size_t count) {
    tslt_ints list = {0};
    for (size_t i = 0; i < count; i++)
        tslt_ints_push(ir, &list, tslt_arg_int(ir, first + i));
    return list;
}

tslt_ints tslt_arg_ints_from(tslt_ir *ir, size_t first) {
    return tslt_arg_ints(ir, first, tslt_max(tslt_arg_int_count(ir), first) - first);
}

size_t tslt_arg_real_count(const tslt_ir *ir) {
    return tslt_samediff_node_extra_params_count(settings(ir));
}

double tslt_arg_real(tslt_ir *ir, size_t index) {
    TSLT_REQUIRE(ir, index < tslt_arg_real_count(ir), "it lacks real setting %zu", index);
    return tslt_samediff_node_extra_params(settings(ir), index);
}

double tslt_arg_real_or(const tslt_ir *ir, size_t index, double otherwise) {
    return index < tslt_arg_real_count(ir) ? tslt_samediff_node_extra_params(settings(ir), index)
                                           : otherwise;
}

bool tslt_arg_flag(const tslt_ir *ir, size_t index, bool otherwise) {
    return index < tslt_samediff_node_extra_bools_count(settings(ir))
               ? tslt_samediff_node_extra_bools(settings(ir), index)
               : otherwise;
}

bool tslt_arg_property(const tslt_ir *ir, const char *name, bool otherwise) {
    for (size_t i = 0; i < tslt_samediff_node_properties_count(settings(ir)); i++) {
        const tslt_samediff_properties *property = tslt_samediff_node_properties(settings(ir), i);
        if (tslt_string_is(tslt_samediff_properties_name(property), name) &&
            tslt_samediff_properties_b_count(property))
            return tslt_samediff_properties_b(property, 0);
    }
    return otherwise;
}

tslt_ints tslt_arg_dimensions(tslt_ir *ir) {
    tslt_ints list = {0};
    for (size_t i = 0; i < tslt_samediff_node_dimensions_count(settings(ir)); i++)
        tslt_ints_push(ir, &list, tslt_samediff_node_dimensions(settings(ir), i));
    return list;
}

/* ---- Either way ---- */

tslt_val *tslt_arg_list(tslt_ir *ir, size_t index, size_t first) {
    if (index >= tslt_arg_count(ir))
        return tslt_ir_ints(ir, tslt_arg_ints_from(ir, first));
    tslt_arg_expect_rank(ir, index, 1);
    tslt_val *list = tslt_ir_cast(ir, tslt_arg_input(ir, index), TSLT_INT64);
    return tslt_ir_merge_axes(ir, list, 0, list->rank);
}

tslt_ints tslt_arg_fixed_list(tslt_ir *ir, size_t index, size_t first) {
    tslt_ints list;
    TSLT_REQUIRE(ir, tslt_val_ints(tslt_arg_list(ir, index, first), &list),
                 "input %zu must be a short, constant list of integers", index);
    return list;
}

int64_t tslt_arg_fixed_int(tslt_ir *ir, size_t index, size_t setting, int64_t otherwise) {
    if (index >= tslt_arg_count(ir))
        return tslt_arg_int_or(ir, setting, otherwise);
    tslt_ints list = tslt_arg_fixed_list(ir, index, 0);
    TSLT_REQUIRE(ir, list.count == 1, "input %zu must be one integer", index);
    return list.at[0];
}

tslt_val *tslt_arg_scalar(tslt_ir *ir, size_t index, size_t setting, double otherwise,
                          tslt_dtype dtype) {
    if (index < tslt_arg_count(ir))
        return as_scalar(ir, tslt_arg_input(ir, index), dtype);
    return tslt_ir_number(ir, dtype, tslt_arg_real_or(ir, setting, otherwise));
}
