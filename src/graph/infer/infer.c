/* Inferring a whole model: its scopes, and each node in turn. */
#include "base/context.h"
#include "graph/infer/engine.h"
#include "graph/mentions.h"

#define F(name) TSLT_ONNX_##name##_FIELD

/* Bodies inside bodies, and calls inside calls. */
#define DEEPEST 100
/* Functions and loops are inferred more than once, which nesting could make exponential. Past this
 * many visits of nodes, what they give is unknown. */
#define VISITS_FOR_EACH_NODE 64
#define SPARE_VISITS 500000

#define USUAL_COUNT 8
#define LOOK_AHEAD 8

/* ---- Nodes ---- */

/* The versions that a scope imports. */
typedef struct imports {
    int64_t opsets[TSLT_DOMAIN_OTHER];
} imports;

static void report_private_domain(tslt_call *call, tslt_string domain) {
    tslt_engine *engine = call->engine;
    if (tslt_map_get(&engine->function_domains, domain) != TSLT_ABSENT) {
        tslt_call_fault(call, TSLT_BREAKS_BOTH, "unknown_operator",
                        "the model defines functions in the domain %s, and none of this name",
                        tslt_quote(domain).text);
        return;
    }
    /* ONNX Runtime writes these when it saves a model that it has optimised. */
    bool is_built_in = tslt_string_is(domain, "com.microsoft.nchwc") ||
                       tslt_string_starts(domain, "com.ms.internal");
    if (tslt_engine_is_new(engine, "unknown_domain", domain.data, domain.size))
        tslt_call_fault(call, is_built_in ? 0 : TSLT_BREAKS_RUNTIME, "unknown_domain",
                        "the operators of the domain %s are not checked%s", tslt_quote(domain).text,
                        is_built_in ? "" : ", and a runtime needs a library that has them");
}

static void check_against_model(tslt_call *call, tslt_domain domain, int64_t opset) {
    tslt_string name = tslt_string_of(tslt_domain_name(domain));
    int64_t outside = tslt_graph_opset(call->engine->graph, NONE, name);
    if (outside && outside != opset &&
        tslt_operator_find(domain, tslt_string_of(call->op->name), outside) != call->op)
        tslt_call_fault(call, TSLT_BREAKS_STANDARD, "bad_function",
                        "the function imports opset %" PRId64 " and the model %" PRId64
                        ", in which the operator differs; ONNX Runtime tolerates that",
                        opset, outside);
}

/* False if nothing is known of the node's operator but perhaps its signature. */
static bool dispatch(tslt_call *call, const imports *imported) {
    tslt_engine *engine = call->engine;
    tslt_string domain_name = tslt_graph_text(call->message, F(NODE_DOMAIN));
    tslt_domain domain = domain_name.size ? tslt_domain_of(domain_name) : TSLT_DOMAIN_DEFAULT;
    int64_t opset = domain == TSLT_DOMAIN_OTHER ? 0 : imported->opsets[domain];
    if (opset)
        call->op = tslt_engine_operator(engine, domain,
                                        tslt_graph_text(call->message, F(NODE_OP_TYPE)), opset);
    if (call->op && !call->op->is_removed) {
        engine->result->operators[call->node] = call->op;
        call->opset = opset;
        if (engine->setting.frame)
            check_against_model(call, domain, opset);
        /* An opset from the future may have changed the operator, and has been reported. */
        return opset <= tslt_releases.opsets[domain] && tslt_call_run(call);
    }
    uint32_t callee = tslt_graph_callee(engine->graph, call->message);
    if (callee != NONE)
        tslt_call_function(call, callee);
    else if (domain == TSLT_DOMAIN_OTHER)
        report_private_domain(call, domain_name);
    else if (opset && opset <= tslt_releases.opsets[domain])
        tslt_call_unknown(call, domain, opset);
    return callee != NONE;
}

static void gather_inputs(tslt_call *call, const tslt_graph_node *node,
                          const tslt_value_type **inputs) {
    for (size_t i = 0; i < node->input_count; i++) {
        uint32_t value = node->inputs[i];
        if (value != NONE)
            inputs[i] = call->engine->types[value];
        else
            inputs[i] = tslt_onnx_node_input(node->message, i).size ? &tslt_unknown_type : NULL;
        if (inputs[i])
            call->marks |= inputs[i]->marks & TSLT_MARK_AFTER_FAULT;
    }
}

static void infer_node(tslt_engine *engine, uint32_t index, const imports *imported) {
    const tslt_graph_node *node = &engine->graph->nodes[index];
    const tslt_value_type *few_inputs[USUAL_COUNT], **inputs = few_inputs;
    tslt_value_type few_outputs[USUAL_COUNT], *outputs = few_outputs;
    if (node->input_count > USUAL_COUNT)
        inputs = tslt_arena_allocate(engine->arena, node->input_count * sizeof *inputs);
    if (node->output_count > USUAL_COUNT)
        outputs = tslt_arena_allocate(engine->arena, node->output_count * sizeof *outputs);
    if (!inputs || !outputs) {
        tslt_engine_need(engine, false);
        return;
    }
    engine->visits_left -=
        tslt_min(engine->visits_left, 1 + (node->input_count + node->output_count) / USUAL_COUNT);
    tslt_call call = {.engine = engine,
                      .lengths = engine->lengths,
                      .message = node->message,
                      .node = index,
                      .inputs = inputs,
                      .outputs = outputs,
                      .input_count = node->input_count,
                      .output_count = node->output_count};
    gather_inputs(&call, node, inputs);
    for (size_t i = 0; i < node->output_count; i++)
        outputs[i] = tslt_unknown_type;
    bool has_rule = dispatch(&call, imported);
    /* A body that no rule has entered is inferred from its own declarations. */
    for (uint32_t body = node->first_body; body != NONE;
         body = engine->graph->scopes[body].next_body)
        if (!engine->is_inferred[body]) {
            tslt_setting setting = engine->setting;
            setting.is_conditional = true;
            tslt_infer_scope(engine, body, setting, NULL, 0);
        }
    for (size_t i = 0; i < node->output_count; i++) {
        uint32_t value = tslt_graph_outputs(node)[i];
        if (value == NONE)
            continue;
        if (engine->declarations && engine->declarations[value] && !call.has_fault)
            tslt_apply_declaration(&call, i, value, has_rule);
        engine->types[value] = tslt_call_result(&call, i);
    }
}

/* ---- Scopes ---- */

static const tslt_value_type *stored_type(tslt_engine *engine, uint32_t index) {
    const tslt_graph_tensor *tensor = &engine->graph->tensors[index];
    const tslt_value_type **type = &engine->stored[index];
    if (*type || engine->status != TSLT_OK)
        return *type ? *type : &tslt_unknown_type;
    if (tensor->is_sparse) {
        int32_t code = tslt_onnx_tensor_data_type(tslt_onnx_sparse_tensor_values(tensor->message));
        /* Runtimes make a sparse initializer dense. */
        *type = tslt_type_of_dims(engine->arena, tslt_onnx_dtype_of(code), tensor->message,
                                  F(SPARSE_TENSOR_DIMS));
        tslt_engine_need(engine, *type);
    } else {
        engine->status = tslt_type_of_tensor(engine->arena, engine->lengths, tensor->message, type,
                                             &engine->error);
    }
    return *type ? *type : &tslt_unknown_type;
}

/* Gives each unknown length a symbol. */
static const tslt_value_type *as_input(tslt_engine *engine, const tslt_value_type *type) {
    tslt_value_type copy = *type;
    tslt_call call = {.engine = engine, .lengths = engine->lengths, .outputs = &copy};
    return tslt_call_result(&call, 0);
}

static const tslt_value_type *without_symbols(tslt_engine *engine, const tslt_value_type *type) {
    tslt_value_type copy = *type;
    tslt_call call = {.engine = engine, .outputs = &copy, .output_count = 1};
    tslt_length *shape = tslt_call_shape(&call, 0, type->rank, type->shape);
    for (int i = 0; i < copy.rank; i++)
        shape[i] = is_number(shape[i]) ? shape[i] : UNKNOWN;
    if (type->inner)
        copy.inner = without_symbols(engine, type->inner);
    return tslt_call_keep(&call, &copy);
}

static void start_input(tslt_engine *engine, uint32_t scope, size_t index, uint32_t value) {
    const tslt_value_type *type = tslt_declared_input(engine, scope, index);
    if (engine->options.separates_inputs)
        type = without_symbols(engine, type);
    uint32_t tensor = engine->graph->values[value].tensor;
    if (tensor != NONE) {
        const tslt_value_type *stored = stored_type(engine, tensor);
        tslt_check_initializer(engine, value, type, stored);
        bool is_constant =
            tslt_onnx_model_ir_version(engine->graph->model) < TSLT_ONNX_FREE_INITIALIZER_IR;
        if (tslt_types_conflict(type, stored) ||
            tslt_shapes_conflict(engine->lengths, type, stored))
            type = &tslt_unknown_type;
        else if (is_constant ||
                 (engine->options.uses_defaults && tslt_type_same_shape(type, stored)))
            type = stored;
    }
    engine->types[value] = as_input(engine, type);
}

static void start_values(tslt_engine *engine, uint32_t index, const tslt_value_type *const *inputs,
                         size_t count) {
    const tslt_graph_scope *scope = &engine->graph->scopes[index];
    for (size_t i = 0; i < scope->input_count; i++) {
        uint32_t value = scope->inputs[i];
        if (value == NONE)
            continue;
        if (i < count)
            engine->types[value] = inputs[i] ? as_input(engine, inputs[i]) : NULL;
        else if (scope->function == index)
            engine->types[value] = inputs ? NULL : &tslt_unknown_type;
        else
            start_input(engine, index, i, value);
    }
    for (uint32_t i = scope->first_value; i < scope->first_value + scope->value_count; i++) {
        const tslt_graph_value *value = &engine->graph->values[i];
        if (value->producer != NONE)
            break;
        if (value->is_input)
            continue;
        engine->types[i] = stored_type(engine, value->tensor);
        if (engine->declarations && engine->declarations[i])
            tslt_check_initializer(engine, i, tslt_declared_value(engine, i), engine->types[i]);
    }
}

/* Keeps what this call of a function and the earlier ones agree on. */
static void join_calls(tslt_engine *engine, const tslt_graph_scope *scope) {
    const tslt_value_type **joined = engine->result->types;
    for (uint32_t i = scope->first_value; i < scope->first_value + scope->value_count; i++) {
        const tslt_value_type *type = engine->types[i];
        if (!type)
            continue;
        joined[i] = joined[i] ? tslt_type_either(engine->arena, joined[i], type) : type;
        tslt_engine_need(engine, joined[i]);
    }
}

static imports imports_of(const tslt_resolved_graph *graph, uint32_t scope) {
    imports found;
    for (tslt_domain domain = 0; domain < TSLT_DOMAIN_OTHER; domain++) {
        int64_t opset = tslt_graph_opset(graph, scope, tslt_string_of(tslt_domain_name(domain)));
        /* ONNX Runtime supplies a missing import of its own domain. */
        found.opsets[domain] = !opset && domain == TSLT_DOMAIN_MICROSOFT ? 1 : opset;
    }
    /* Models have named their opsets since IR version 3. */
    if (!found.opsets[0] && tslt_onnx_model_ir_version(graph->model) < TSLT_ONNX_OPSET_IR &&
        tslt_onnx_model_ir_version(graph->model) > 0)
        found.opsets[0] = 1;
    return found;
}

static void forget_values(tslt_engine *engine, const tslt_graph_scope *scope) {
    for (uint32_t i = scope->first_value; i < scope->first_value + scope->value_count; i++)
        engine->types[i] = &tslt_unknown_type;
}

static void infer_nodes(tslt_engine *engine, uint32_t index) {
    const tslt_resolved_graph *graph = engine->graph;
    const tslt_graph_scope *scope = &graph->scopes[index];
    imports imported = imports_of(graph, index);
    uint32_t end = scope->first_node + scope->node_count;
    for (uint32_t node = scope->first_node; node < end && engine->status == TSLT_OK; node++) {
        if (node + LOOK_AHEAD < end)
            tslt_onnx_prefetch_node(graph->nodes[node + LOOK_AHEAD].message);
        infer_node(engine, node, &imported);
        if (node % 4096 == 4095 && engine->status == TSLT_OK)
            engine->status = tslt_progress(node, graph->node_count, &engine->error);
    }
}

void tslt_infer_scope(tslt_engine *engine, uint32_t index, tslt_setting setting,
                      const tslt_value_type *const *inputs, size_t count) {
    const tslt_graph_scope *scope = &engine->graph->scopes[index];
    tslt_setting outer = engine->setting;
    engine->setting = setting;
    engine->setting.depth = outer.depth + 1;
    /* In a graph that is out of order, a node may see a value of the last visit. */
    forget_values(engine, scope);
    bool is_first = !engine->is_inferred[index];
    engine->visits_left -= tslt_min(engine->visits_left, 1 + scope->value_count / USUAL_COUNT);
    if (outer.depth < DEEPEST && (engine->visits_left || is_first)) {
        engine->is_inferred[index] |= !setting.is_trial || !engine->visits_left;
        start_values(engine, index, inputs, count);
        infer_nodes(engine, index);
    }
    if (scope->function != NONE && !setting.is_trial)
        join_calls(engine, scope);
    engine->setting = outer;
}

const tslt_value_type *tslt_scope_output(const tslt_engine *engine, uint32_t scope, size_t index) {
    const tslt_graph_scope *body = &engine->graph->scopes[scope];
    uint32_t value = index < body->output_count ? body->outputs[index] : NONE;
    return value != NONE && engine->types[value] ? engine->types[value] : &tslt_unknown_type;
}

/* ---- The model ---- */

static void check_imports(tslt_engine *engine, tslt_onnx_place *importer, uint32_t field) {
    for (size_t i = 0; i < tslt_pb_count(importer->message, field); i++) {
        tslt_onnx_place place = {.message = tslt_pb_get(importer->message, field, i).message,
                                 .part = TSLT_ONNX_PART_COUNT,
                                 .field = field,
                                 .index = i,
                                 .parent = importer};
        tslt_domain domain = tslt_domain_of(tslt_onnx_operator_set_id_domain(place.message));
        int64_t opset = tslt_onnx_operator_set_id_version(place.message);
        if (domain == TSLT_DOMAIN_OTHER)
            continue;
        bool is_unknown = opset > tslt_releases.opsets[domain];
        bool is_refused = opset > tslt_releases.runtime_opsets[domain];
        tslt_graph_fault fault = {.code = "opset_too_new", .place = &place, .node = NONE};
        fault.breaks = is_unknown ? TSLT_BREAKS_BOTH : TSLT_BREAKS_RUNTIME;
        if ((is_unknown || is_refused) &&
            tslt_engine_is_new(engine, fault.code, &domain, sizeof domain))
            tslt_engine_report(
                engine, fault, "opset %" PRId64 " of %s is newer than %d, the newest that %s knows",
                opset, tslt_domain_name(domain),
                is_refused ? tslt_releases.runtime_opsets[domain] : tslt_releases.opsets[domain],
                is_refused ? tslt_releases.runtime : "tenslate");
    }
}

static bool prepare(tslt_engine *engine) {
    const tslt_resolved_graph *graph = engine->graph;
    tslt_arena *arena = engine->arena;
    tslt_inference *result = engine->result = TSLT_NEW(arena, tslt_inference);
    if (!result)
        return false;
    result->lengths = engine->lengths;
    result->operators = TSLT_NEW_ARRAY(arena, const tslt_operator *, graph->node_count);
    result->types = TSLT_NEW_ARRAY(arena, const tslt_value_type *, graph->value_count);
    engine->types = graph->functions.entries.count
                        ? TSLT_NEW_ARRAY(arena, const tslt_value_type *, graph->value_count)
                        : result->types;
    engine->stored = TSLT_NEW_ARRAY(arena, const tslt_value_type *, graph->tensor_count);
    engine->reported = TSLT_NEW_ARRAY(arena, uint8_t, graph->node_count);
    engine->is_inferred = TSLT_NEW_ARRAY(arena, uint8_t, graph->scope_count);
    engine->visits_left =
        ((uint64_t)graph->node_count + graph->value_count) * VISITS_FOR_EACH_NODE / 2 +
        SPARE_VISITS;
    for (size_t i = 0; i < tslt_onnx_model_count_functions(graph->model); i++) {
        size_t *known =
            tslt_map_at(&engine->function_domains, arena,
                        tslt_onnx_function_domain(tslt_onnx_model_functions(graph->model, i)));
        if (!known)
            return false;
        *known = i;
    }
    return result->operators && result->types && engine->types && engine->stored &&
           engine->reported && engine->is_inferred;
}

/* An initializer that training changes keeps only its type and shape. */
static void forget_trained(void *user, uint32_t value) {
    tslt_engine *engine = user;
    uint32_t tensor = engine->graph->values[value].tensor;
    if (tensor == NONE)
        return;
    tslt_value_type type = *stored_type(engine, tensor);
    tslt_type_forget_elements(&type);
    engine->stored[tensor] = tslt_call_keep(&(tslt_call){.engine = engine}, &type);
}

static void infer_model(tslt_engine *engine) {
    const tslt_resolved_graph *graph = engine->graph;
    tslt_onnx_place root = {.message = graph->model, .part = TSLT_ONNX_PART_MODEL};
    check_imports(engine, &root, F(MODEL_OPSET_IMPORT));
    if (!engine->options.ignores_declarations)
        tslt_index_declarations(engine);
    tslt_graph_each_trained(graph, forget_trained, engine);
    for (uint32_t i = 0; i < graph->scope_count; i++) {
        const tslt_graph_scope *scope = &graph->scopes[i];
        if (scope->function == i)
            check_imports(engine, scope->place, F(FUNCTION_OPSET_IMPORT));
        if (scope->function == i && !engine->is_inferred[i])
            tslt_infer_uncalled(engine, i);
        else if (scope->function == NONE && scope->holder == NONE)
            tslt_infer_scope(engine, i, (tslt_setting){.is_conditional = i != TSLT_GRAPH_MAIN},
                             NULL, 0);
    }
    const tslt_value_type **types = engine->result->types;
    for (uint32_t i = 0; i < graph->value_count; i++) {
        if (types != engine->types && graph->scopes[graph->values[i].scope].function == NONE)
            types[i] = engine->types[i];
        if (!types[i])
            types[i] = &tslt_unknown_type;
    }
}

tslt_status tslt_graph_infer(tslt_arena *arena, const tslt_resolved_graph *graph,
                             const tslt_infer_options *options, tslt_inference **out,
                             tslt_error *error) {
    tslt_lengths *lengths = tslt_lengths_new(arena);
    tslt_engine *engine = lengths ? tslt_engine_new(arena, lengths) : NULL;
    TSLT_NEED(engine, error);
    engine->graph = graph;
    if (options)
        engine->options = *options;
    TSLT_NEED(prepare(engine), error);
    infer_model(engine);
    tslt_engine_need(engine, !tslt_lengths_failed(lengths));
    *out = engine->result;
    return tslt_pass(engine->status, &engine->error, error);
}
