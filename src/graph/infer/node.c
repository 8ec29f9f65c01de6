/* Inferring one node: finding its operator and its rule, and keeping the results. */
#include "graph/infer/engine.h"

tslt_engine *tslt_engine_new(tslt_arena *arena, tslt_lengths *lengths) {
    tslt_engine *engine = TSLT_NEW(arena, tslt_engine);
    if (!engine || !(engine->rules = TSLT_NEW_ARRAY(arena, const tslt_rule *, tslt_operator_count)))
        return NULL;
    engine->arena = arena;
    engine->lengths = lengths;
    return engine;
}

/* ---- Operators and rules ---- */

const tslt_operator *tslt_engine_operator(tslt_engine *engine, tslt_domain domain, tslt_string name,
                                          int64_t opset) {
    if (!name.size)
        return NULL;
    const uint8_t *bytes = (const uint8_t *)name.data;
    size_t hash = bytes[0] * 61 + bytes[name.size / 2] * 13 + bytes[name.size - 1] * 5 + name.size;
    tslt_known_operator *known = &engine->recent[hash % TSLT_COUNT(engine->recent)];
    if (known->opset == opset && known->domain == domain && tslt_string_equal(known->name, name))
        return known->op;
    const tslt_operator *op = tslt_operator_find(domain, name, opset);
    if (op)
        *known = (tslt_known_operator){
            .name = tslt_string_of(op->name), .opset = opset, .domain = domain, .op = op};
    return op;
}

static bool lists(const char *names, const char *name) {
    size_t size = strlen(name);
    for (const char *at = names; (at = strstr(at, name)); at += size)
        if ((at == names || at[-1] == ' ') && (!at[size] || at[size] == ' '))
            return true;
    return false;
}

static const tslt_rule *find_rule(const tslt_operator *op) {
    static const tslt_rule *const families[] = {
        tslt_arithmetic_rules, tslt_elementwise_rules, tslt_layout_rules,    tslt_slicing_rules,
        tslt_indexing_rules,   tslt_creation_rules,    tslt_product_rules,   tslt_reduction_rules,
        tslt_window_rules,     tslt_image_rules,       tslt_signal_rules,    tslt_stateful_rules,
        tslt_container_rules,  tslt_control_rules,     tslt_microsoft_rules, tslt_ml_rules};
    static const tslt_rule none = {0};
    for (size_t i = 0; i < TSLT_COUNT(families); i++)
        for (const tslt_rule *rule = families[i]; rule->operators; rule++)
            if (rule->domain == op->domain && lists(rule->operators, op->name))
                return rule;
    return &none;
}

/* An operator of that name in another domain, or but for the case of its letters. */
static const tslt_operator *find_similar(tslt_string name) {
    for (const tslt_operator *op = tslt_operators; op < tslt_operators + tslt_operator_count; op++)
        if (tslt_string_is_in_any_case(name, op->name))
            return op;
    return NULL;
}

static int first_standard_opset(const tslt_operator *op) {
    while (op && (op->is_runtime_only || op->is_removed))
        op = tslt_operator_next(op);
    return op ? op->since : 0;
}

void tslt_call_unknown(tslt_call *call, tslt_domain domain, int64_t opset) {
    tslt_string name = tslt_onnx_node_op_type(call->message);
    const char *code = "unknown_operator", *domain_name = tslt_domain_name(domain);
    const tslt_operator *first = tslt_operator_first(domain, name), *similar;
    if (call->op)
        tslt_call_fault(call, TSLT_BREAKS_BOTH, code,
                        "the operator was removed in opset %d, and the model imports %" PRId64,
                        call->op->since, opset);
    else if (first)
        tslt_call_fault(call, TSLT_BREAKS_BOTH, code,
                        "the operator begins at opset %d, and the model imports %" PRId64,
                        first->since, opset);
    else if ((similar = find_similar(name)))
        tslt_call_fault(
            call, TSLT_BREAKS_BOTH, code, "%s has no such operator; %s has %s", domain_name,
            similar->domain == domain ? "it" : tslt_domain_name(similar->domain), similar->name);
    else
        tslt_call_fault(call, TSLT_BREAKS_BOTH, code, "%s has no such operator", domain_name);
}

static void report_runtime_only(tslt_call *call) {
    int opset = first_standard_opset(call->op);
    if (opset)
        tslt_call_fault(call, TSLT_BREAKS_STANDARD, "unknown_operator",
                        "the standard has this operator only from opset %d; ONNX Runtime "
                        "tolerates that",
                        opset);
    else
        tslt_call_fault(call, TSLT_BREAKS_STANDARD, "unknown_operator",
                        "the operator is ONNX Runtime's own, and not in the standard");
}

bool tslt_call_run(tslt_call *call) {
    const tslt_value_type *variables[TSLT_MAX_TYPE_VARIABLES] = {0};
    const tslt_onnx_attribute *attributes[TSLT_MAX_ATTRIBUTES];
    const tslt_operator *op = call->op;
    call->attributes = attributes;
    if (op->is_runtime_only)
        report_runtime_only(call);
    tslt_check_signature(call, variables);
    const tslt_rule **rule = &call->engine->rules[op - tslt_operators];
    if (!*rule)
        *rule = find_rule(op);
    bool runs = (*rule)->infer && !call->has_fault && !call->has_unknown_attribute;
    if (runs) {
        call->variant = (*rule)->variant;
        (*rule)->infer(call);
        tslt_check_outputs(call, variables);
        if (call->engine->options.is_as_checker)
            tslt_limit_to_checker(call);
    }
    if (call->engine->options.checks_kernels)
        tslt_check_kernel(call, variables);
    call->attributes = NULL;
    return runs;
}

/* ---- Results ---- */

/* Gives each unknown length a symbol of its own. */
static void name_lengths(tslt_call *call, tslt_value_type *type) {
    tslt_engine *engine = call->engine;
    tslt_length *named = NULL;
    for (int i = 0; i < type->rank; i++) {
        tslt_length length = type->shape[i];
        if (is_number(length) && length >= 0)
            continue;
        if (length != UNKNOWN && !is_number(length)) {
            if (!engine->setting.is_conditional)
                tslt_length_note_axis(call->lengths, length);
            continue;
        }
        if (!named) {
            named = tslt_arena_copy(engine->arena, type->shape, type->rank * sizeof *named);
            if (!tslt_engine_need(engine, named)) {
                *type = tslt_unknown_type;
                return;
            }
            type->shape = named;
            tslt_type_forget_elements(type);
        }
        named[i] = tslt_length_unnamed(call->lengths);
    }
}

static bool is_same(const tslt_value_type *a, const tslt_value_type *b) {
    return a->shape == b->shape && a->rank == b->rank && a->dtype == b->dtype &&
           a->kind == b->kind && a->marks == b->marks && a->elements == b->elements &&
           a->inner == b->inner;
}

const tslt_value_type *tslt_call_result(tslt_call *call, size_t output) {
    static const tslt_value_type after_fault = {.rank = TSLT_UNKNOWN_RANK,
                                                .marks = TSLT_MARK_AFTER_FAULT};
    if (call->has_fault)
        return &after_fault;
    tslt_value_type *type = &call->outputs[output];
    type->marks = (type->marks & ~TSLT_MARK_ABSENT) | call->marks;
    if (!type->kind && type->rank >= 0)
        type->kind = TSLT_VALUE_TENSOR;
    /* Most nodes of a large graph keep the type of an input. */
    for (size_t i = 0; i < 2; i++)
        if (has_input(call, i) && is_same(type, call->inputs[i]))
            return call->inputs[i];
    name_lengths(call, type);
    return tslt_call_keep(call, type);
}

tslt_status tslt_engine_infer_node(tslt_engine *engine, const tslt_onnx_node *node, int64_t opset,
                                   const tslt_value_type *const *inputs,
                                   const tslt_value_type **outputs, tslt_error *error) {
    tslt_call call = {.engine = engine,
                      .lengths = engine->lengths,
                      .message = node,
                      .node = NONE,
                      .inputs = inputs,
                      .input_count = tslt_onnx_node_count_input(node),
                      .output_count = tslt_onnx_node_count_output(node)};
    call.outputs = TSLT_NEW_ARRAY(engine->arena, tslt_value_type, call.output_count);
    TSLT_NEED(call.outputs, error);
    for (size_t i = 0; i < call.output_count; i++)
        call.outputs[i] = tslt_unknown_type;
    engine->status = TSLT_OK;
    tslt_domain domain = tslt_domain_of(tslt_onnx_node_domain(node));
    call.op = tslt_engine_operator(engine, domain, tslt_onnx_node_op_type(node), opset);
    if (call.op && !call.op->is_removed)
        tslt_call_run(&call);
    else if (domain != TSLT_DOMAIN_OTHER)
        tslt_call_unknown(&call, domain, opset);
    for (size_t i = 0; i < call.output_count; i++)
        outputs[i] = tslt_call_result(&call, i);
    tslt_engine_need(engine, !tslt_lengths_failed(engine->lengths));
    return tslt_pass(engine->status, &engine->error, error);
}
