/* Calls of the model's own functions. A body is inferred anew for each call. */
#include "graph/infer/engine.h"

#define F(name) TSLT_ONNX_##name##_FIELD

static const tslt_onnx_attribute *named(const void *holder, uint32_t field, tslt_string name) {
    size_t count;
    void *const *attributes = tslt_pb_children(holder, field, &count);
    for (size_t i = 0; i < count; i++)
        if (tslt_string_equal(tslt_graph_text(attributes[i], F(ATTRIBUTE_NAME)), name))
            return attributes[i];
    return NULL;
}

static const tslt_onnx_attribute *resolve(const tslt_resolved_graph *graph, const tslt_frame *frame,
                                          const tslt_onnx_attribute *attribute) {
    tslt_string name = tslt_graph_text(attribute, F(ATTRIBUTE_REF_ATTR_NAME));
    if (!name.size || !frame || !frame->caller)
        return attribute;
    const tslt_onnx_attribute *given = named(frame->caller, F(NODE_ATTRIBUTE), name);
    if (given && (given = resolve(graph, frame->outer, given)))
        return given;
    return named(graph->scopes[frame->scope].place->message, F(FUNCTION_ATTRIBUTE_PROTO), name);
}

const tslt_onnx_attribute *tslt_resolve_attribute(const tslt_engine *engine,
                                                  const tslt_onnx_attribute *attribute) {
    return resolve(engine->graph, engine->setting.frame, attribute);
}

static void check_call(tslt_call *call, uint32_t callee) {
    const tslt_graph_scope *function = &call->engine->graph->scopes[callee];
    for (const tslt_frame *frame = call->engine->setting.frame; frame; frame = frame->outer)
        if (frame->scope == callee)
            tslt_call_fault(call, TSLT_BREAKS_BOTH, "bad_function", "the function calls itself");
    if (call->input_count > function->input_count)
        count_fault(call, "the function has %" PRIu32 " input%s, and the node has %zu",
                    function->input_count, function->input_count == 1 ? "" : "s",
                    call->input_count);
    if (call->output_count > function->output_count)
        count_fault(call, "the function has %" PRIu32 " output%s, and the node has %zu",
                    function->output_count, function->output_count == 1 ? "" : "s",
                    call->output_count);
}

void tslt_call_function(tslt_call *call, uint32_t callee) {
    tslt_engine *engine = call->engine;
    check_call(call, callee);
    if (call->has_fault)
        return;
    tslt_frame frame = {.outer = engine->setting.frame, .caller = call->message, .scope = callee};
    tslt_setting setting = engine->setting;
    setting.frame = &frame;
    tslt_infer_scope(engine, callee, setting, call->inputs, call->input_count);
    for (size_t i = 0; i < call->output_count; i++)
        call->outputs[i] = *tslt_scope_output(engine, callee, i);
}

void tslt_infer_uncalled(tslt_engine *engine, uint32_t function) {
    tslt_frame frame = {.scope = function};
    tslt_infer_scope(engine, function, (tslt_setting){.frame = &frame, .is_conditional = true},
                     NULL, 0);
}
