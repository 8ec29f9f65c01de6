/* Checking a node against its operator's signature: counts, attributes and element types. */
#include "graph/infer/engine.h"

#define F(name) TSLT_ONNX_##name##_FIELD

bool tslt_types_conflict(const tslt_value_type *a, const tslt_value_type *b) {
    if (!a->kind || !b->kind)
        return false;
    if (a->kind != b->kind || (a->dtype && b->dtype && a->dtype != b->dtype))
        return true;
    return a->inner && tslt_types_conflict(a->inner, b->inner);
}

/* ---- Counts ---- */

static void check_count(tslt_call *call, const char *what, size_t count, unsigned least,
                        unsigned most) {
    if (count >= least && (count <= most || most == TSLT_ANY_COUNT))
        return;
    const char *limit = least == most ? "" : count < least ? "at least " : "at most ";
    unsigned needed = count < least ? least : most;
    count_fault(call, "version %d of the operator has %s%u %s%s, and the node has %zu",
                call->op->since, limit, needed, what, needed == 1 ? "" : "s", count);
}

static void check_counts(tslt_call *call) {
    const tslt_operator *op = call->op;
    check_count(call, "input", call->input_count, op->min_inputs, op->max_inputs);
    check_count(call, "output", call->output_count, op->min_outputs, op->max_outputs);
    for (size_t i = 0; i < call->input_count && !call->has_fault; i++)
        if (!call->inputs[i] && tslt_operator_input(op, i)->option != TSLT_PARAMETER_OPTIONAL)
            count_fault(call, "input %zu (%s) is required, and is omitted", i,
                        tslt_operator_input(op, i)->name);
    if (!call->engine->graph)
        return;
    const uint32_t *outputs = tslt_graph_outputs(&call->engine->graph->nodes[call->node]);
    for (size_t i = 0; i < op->output_count && i < call->output_count; i++)
        if (outputs[i] == NONE && tslt_operator_output(op, i)->option == TSLT_PARAMETER_SINGLE)
            count_fault(call, "output %zu (%s) is required, and is omitted", i,
                        tslt_operator_output(op, i)->name);
}

/* ---- Attributes ---- */

static void report_stray_attribute(tslt_call *call, tslt_string name) {
    const tslt_operator *op = call->op;
    const char *advice = "";
    for (size_t i = 0; i < op->input_count; i++)
        if (tslt_string_is(name, tslt_operator_input(op, i)->name))
            advice = ": it takes that as an input";
    attribute_fault(call, "version %d of the operator has no attribute %s%s", op->since,
                    tslt_quote(name).text, advice);
}

static void bind_attribute(tslt_call *call, const tslt_onnx_attribute *attribute) {
    const tslt_operator *op = call->op;
    tslt_string name = tslt_graph_text(attribute, F(ATTRIBUTE_NAME));
    if (tslt_pb_slot_of(TSLT_PB(attribute), F(ATTRIBUTE_REF_ATTR_NAME)) &&
        !(attribute = tslt_resolve_attribute(call->engine, attribute)))
        return;
    const tslt_attribute_rule *rule = tslt_operator_attribute(op, name);
    if (!rule) {
        /* Names that start with two underscores are for runtimes' own use. */
        if (!op->takes_any_attributes && !tslt_string_starts(name, "__"))
            report_stray_attribute(call, name);
        return;
    }
    const tslt_pb_slot *stated = tslt_pb_slot_of(TSLT_PB(attribute), F(ATTRIBUTE_TYPE));
    int32_t type = stated ? (int32_t)stated->bits : 0;
    if (type && type != rule->type)
        attribute_fault(call, "the attribute %s must be of type %s, and is %s",
                        tslt_quote(name).text, tslt_onnx_attribute_type_name(rule->type),
                        tslt_onnx_attribute_type_name(type));
    call->has_unknown_attribute |= tslt_graph_text(attribute, F(ATTRIBUTE_REF_ATTR_NAME)).size != 0;
    size_t index = rule - (tslt_operator_attributes + op->first_attribute);
    call->given |= (uint64_t)1 << index;
    call->attributes[index] = attribute;
}

static void bind_attributes(tslt_call *call) {
    size_t count;
    void *const *attributes = tslt_pb_children(TSLT_PB(call->message), F(NODE_ATTRIBUTE), &count);
    for (size_t i = 0; i < count; i++)
        bind_attribute(call, attributes[i]);
    const tslt_attribute_rule *rules = tslt_operator_attributes + call->op->first_attribute;
    for (size_t i = 0; i < call->op->attribute_count; i++)
        if (rules[i].is_required && !(call->given >> i & 1))
            attribute_fault(call, "the attribute '%s' is required, and is not given",
                            rules[i].name);
}

/* ---- Types ---- */

static void append_choices(tslt_buffer *text, const tslt_type_set *set) {
    static const char *const forms[TSLT_FORM_COUNT] = {"",
                                                       "a sparse tensor of ",
                                                       "a sequence of ",
                                                       "an optional ",
                                                       "an optional sequence of ",
                                                       "a map from int64 to ",
                                                       "a map from string to ",
                                                       "a sequence of maps from int64 to ",
                                                       "a sequence of maps from string to "};
    for (size_t form = 0; form < TSLT_FORM_COUNT; form++) {
        uint64_t rest = set->dtypes[form];
        if (rest)
            tslt_buffer_printf(text, "%s%s", text->size ? "; or " : "", forms[form]);
        while (rest) {
            tslt_buffer_text(text, tslt_dtype_name(__builtin_ctzll(rest)));
            rest &= rest - 1;
            tslt_buffer_text(text, !rest ? "" : rest & (rest - 1) ? ", " : " or ");
        }
    }
}

static void report_type(tslt_call *call, bool is_output, size_t index,
                        const tslt_value_type *type) {
    const tslt_parameter *(*parameter_of)(const tslt_operator *, size_t) =
        is_output ? tslt_operator_output : tslt_operator_input;
    const tslt_parameter *parameter = parameter_of(call->op, index);
    tslt_buffer choices = {0};
    append_choices(&choices, tslt_parameter_types(parameter));
    for (const tslt_operator *later = call->op; (later = tslt_operator_next(later));) {
        const tslt_parameter *same = parameter_of(later, index);
        if (same && !later->is_removed && tslt_type_set_has(tslt_parameter_types(same), type)) {
            tslt_buffer_printf(&choices, " (until opset %d, which allows it)", later->since);
            break;
        }
    }
    const char *text = tslt_buffer_string(&choices).data;
    tslt_string name = is_output ? tslt_onnx_node_output(call->message, index)
                                 : tslt_onnx_node_input(call->message, index);
    /* What the standard allows of a type that is newer than the tables is not known. */
    bool is_newer = tslt_onnx_element_of(type->dtype)->ir > tslt_releases.onnx_ir;
    if (tslt_engine_need(call->engine, text) && (!is_newer || call->engine->options.checks_kernels))
        tslt_call_fault(call, is_newer ? TSLT_BREAKS_RUNTIME : TSLT_BREAKS_BOTH, "type_mismatch",
                        "%s is %s, and as %s %zu (%s) it must be %s", tslt_quote(name).text,
                        tslt_type_text(NULL, type).text, is_output ? "output" : "input", index,
                        parameter->name, text);
    tslt_buffer_free(&choices);
}

static void report_mixture(tslt_call *call, tslt_string name, const tslt_value_type *type,
                           const tslt_value_type *earlier) {
    size_t first = 0;
    while (first < call->input_count && call->inputs[first] != earlier)
        first++;
    type_fault(call, "%s is %s and %s is %s, and they must have one type",
               first < call->input_count ? tslt_call_name(call, first).text : "another output",
               tslt_type_text(NULL, earlier).text, tslt_quote(name).text,
               tslt_type_text(NULL, type).text);
}

TSLT_INLINE void bind_type(tslt_call *call, bool is_output, size_t index,
                           const tslt_value_type *type, const tslt_value_type **variables) {
    const tslt_parameter *parameter =
        is_output ? tslt_operator_output(call->op, index) : tslt_operator_input(call->op, index);
    if (!parameter || !type->kind)
        return;
    bool is_plain = type->kind == TSLT_VALUE_TENSOR;
    if (!(is_plain && tslt_parameter_takes(parameter, type->dtype)) &&
        !tslt_type_set_has(tslt_parameter_types(parameter), type))
        report_type(call, is_output, index, type);
    const tslt_value_type **bound = &variables[parameter->variable];
    if (parameter->option == TSLT_PARAMETER_MIXED || (is_plain && !type->dtype))
        return;
    if (!*bound)
        *bound = type;
    else if (tslt_types_conflict(*bound, type))
        report_mixture(call,
                       is_output ? tslt_onnx_node_output(call->message, index)
                                 : tslt_onnx_node_input(call->message, index),
                       type, *bound);
}

static void preset_output(tslt_value_type *output, const tslt_parameter *parameter,
                          const tslt_value_type *bound) {
    if (bound && bound->kind == TSLT_VALUE_TENSOR && parameter->option != TSLT_PARAMETER_MIXED) {
        output->kind = bound->kind;
        output->dtype = bound->dtype;
        return;
    }
    const uint64_t *dtypes = tslt_parameter_types(parameter)->dtypes;
    for (size_t form = TSLT_FORM_SPARSE; form < TSLT_FORM_COUNT; form++)
        if (dtypes[form])
            return;
    output->kind = TSLT_VALUE_TENSOR;
    if (*dtypes && !(*dtypes & (*dtypes - 1)))
        output->dtype = __builtin_ctzll(*dtypes);
}

void tslt_check_signature(tslt_call *call, const tslt_value_type **variables) {
    bind_attributes(call);
    check_counts(call);
    for (size_t i = 0; i < call->input_count; i++)
        if (call->inputs[i])
            bind_type(call, false, i, call->inputs[i], variables);
    for (size_t i = 0; i < call->output_count; i++) {
        const tslt_parameter *parameter = tslt_operator_output(call->op, i);
        if (parameter)
            preset_output(&call->outputs[i], parameter, variables[parameter->variable]);
    }
}

void tslt_check_outputs(tslt_call *call, const tslt_value_type **variables) {
    for (size_t i = 0; i < call->output_count; i++)
        bind_type(call, true, i, &call->outputs[i], variables);
}
