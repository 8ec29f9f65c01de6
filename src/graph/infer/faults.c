/* Putting faults into words, and reporting each once. */
#include "graph/infer/engine.h"

#include <stdio.h>

#define MOST_LISTED_INPUTS 6

bool tslt_engine_need(tslt_engine *engine, bool allocated) {
    if (!allocated && engine->status == TSLT_OK)
        engine->status = tslt_fail_memory(&engine->error);
    return allocated;
}

bool tslt_engine_is_new(tslt_engine *engine, const char *code, const void *key, size_t size) {
    uint64_t hash = tslt_hash(key, size, tslt_hash(code, strlen(code), 0));
    tslt_string topic = {(const char *)&hash, sizeof hash};
    if (engine->setting.is_trial || tslt_map_get(&engine->topics, topic) != TSLT_ABSENT)
        return false;
    topic = tslt_arena_string(engine->arena, topic);
    size_t *seen = topic.data ? tslt_map_at(&engine->topics, engine->arena, topic) : NULL;
    if (seen)
        *seen = 0;
    return tslt_engine_need(engine, seen);
}

/* Frees `text`. */
static void deliver(tslt_engine *engine, tslt_graph_fault fault, tslt_buffer *text) {
    tslt_string message = tslt_buffer_string(text);
    fault.message = message.data;
    bool counts = fault.breaks == TSLT_BREAKS_BOTH;
    if (tslt_engine_need(engine, message.data) && engine->graph) {
        if (counts && !engine->result->fault_count++) {
            engine->result->first_fault = tslt_arena_string(engine->arena, message).data;
            tslt_engine_need(engine, engine->result->first_fault);
        }
        if (engine->options.report)
            engine->options.report(engine->options.user, &fault);
    } else if (counts && engine->status == TSLT_OK) {
        engine->status = tslt_fail_invalid(&engine->error, fault.code, "%s", message.data);
    }
    tslt_buffer_free(text);
}

void tslt_engine_report(tslt_engine *engine, tslt_graph_fault fault, const char *format, ...) {
    tslt_buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    tslt_buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    deliver(engine, fault, &text);
}

/* Frees `text`. Symbols come from the file, so they are escaped as names are. */
static tslt_phrase phrase_of(tslt_buffer *text) {
    tslt_string whole = tslt_buffer_string(text);
    tslt_phrase quoted = tslt_quote(whole.data ? whole : TSLT_LITERAL("?")), phrase;
    snprintf(phrase.text, sizeof phrase.text, "%.*s", (int)strlen(quoted.text) - 2,
             quoted.text + 1);
    tslt_buffer_free(text);
    return phrase;
}

tslt_phrase tslt_call_length_text(const tslt_call *call, tslt_length length) {
    tslt_buffer text = {0};
    tslt_length_append(&text, call->lengths, length);
    return phrase_of(&text);
}

tslt_phrase tslt_type_text(const tslt_lengths *lengths, const tslt_value_type *type) {
    tslt_buffer text = {0};
    tslt_type_append(&text, lengths, type);
    return phrase_of(&text);
}

tslt_phrase tslt_call_name(const tslt_call *call, size_t input) {
    return tslt_quote(tslt_onnx_node_input(call->message, input));
}

static void append_node(tslt_buffer *text, const tslt_call *call) {
    tslt_buffer op = {0};
    tslt_buffer_add(&op, tslt_onnx_node_op_type(call->message));
    tslt_buffer_text(text, phrase_of(&op).text);
    tslt_string name = tslt_onnx_node_name(call->message),
                made = tslt_onnx_node_output(call->message, 0);
    if (name.size)
        tslt_buffer_printf(text, " %s", tslt_quote(name).text);
    else if (made.size)
        tslt_buffer_printf(text, " that makes %s", tslt_quote(made).text);
    tslt_buffer_text(text, ": ");
}

static void append_inputs(tslt_buffer *text, const tslt_call *call) {
    size_t listed = 0;
    for (size_t i = 0; i < call->input_count && listed <= MOST_LISTED_INPUTS; i++) {
        if (!has_input(call, i))
            continue;
        tslt_buffer_text(text, listed ? ", " : "; it is given ");
        if (listed++ == MOST_LISTED_INPUTS)
            tslt_buffer_text(text, "...");
        else
            tslt_buffer_printf(text, "%s %s", tslt_call_name(call, i).text,
                               tslt_type_text(call->lengths, input(call, i)).text);
    }
}

static bool depends_on_shapes(const char *code) {
    return strcmp(code, "shape_mismatch") == 0 || strcmp(code, "bad_value") == 0;
}

/* A node in a function or a loop is inferred many times, and reported once. */
static bool is_news(tslt_engine *engine, const tslt_call *call, unsigned breaks, const char *code) {
    if (!engine->graph)
        return true;
    if (engine->setting.is_trial || engine->reported[call->node] >> breaks & 1 ||
        (engine->setting.is_dead && (depends_on_shapes(code) || !strcmp(code, "declared_shape"))))
        return false;
    engine->reported[call->node] |= 1 << breaks;
    return true;
}

void tslt_call_fault(tslt_call *call, unsigned breaks, const char *code, const char *format, ...) {
    tslt_engine *engine = call->engine;
    if (call->has_fault)
        return;
    call->has_fault = breaks == TSLT_BREAKS_BOTH;
    engine->certain_faults += call->has_fault;
    /* The runtime does not look into a function that nothing calls. */
    for (const tslt_frame *frame = engine->setting.frame; frame; frame = frame->outer)
        if (!frame->caller)
            breaks &= ~TSLT_BREAKS_RUNTIME;
    if (!is_news(engine, call, breaks, code))
        return;
    tslt_buffer text = {0};
    append_node(&text, call);
    va_list arguments;
    va_start(arguments, format);
    tslt_buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    if (depends_on_shapes(code))
        append_inputs(&text, call);
    tslt_onnx_place place = {0};
    if (engine->graph)
        place = tslt_graph_node_place(engine->graph, call->node);
    deliver(engine,
            (tslt_graph_fault){.code = code,
                               .breaks = breaks,
                               .place = &place,
                               .name = tslt_onnx_node_name(call->message),
                               .node = call->node},
            &text);
}
