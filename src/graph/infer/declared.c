/* What a model declares of its values, against what inference finds. */
#include "graph/infer/engine.h"

#define F(name) TSLT_ONNX_##name##_FIELD

/* An entry of `declarations` is 0, or 1 more than an index into value_info or, with this bit, into
 * the outputs. As in other readers, an output's declaration overrides value_info. */
#define IN_OUTPUTS ((uint32_t)1 << 31)

static void declare(tslt_engine *engine, uint32_t scope, uint32_t value, const void *declaration,
                    uint32_t entry) {
    if (value != NONE && engine->graph->values[value].scope == scope &&
        tslt_pb_slot_of(declaration, F(VALUE_INFO_TYPE)))
        engine->declarations[value] = entry;
}

void tslt_index_declarations(tslt_engine *engine) {
    const tslt_resolved_graph *graph = engine->graph;
    engine->declarations = TSLT_NEW_ARRAY(engine->arena, uint32_t, graph->value_count);
    if (!tslt_engine_need(engine, engine->declarations))
        return;
    for (uint32_t index = 0; index < graph->scope_count; index++) {
        const tslt_graph_scope *scope = &graph->scopes[index];
        size_t count;
        void *const *listed = tslt_pb_children(scope->place->message,
                                               tslt_onnx_value_info_field(scope->place), &count);
        for (uint32_t i = 0; i < count; i++)
            declare(engine, index,
                    tslt_graph_find(graph, index, tslt_graph_text(listed[i], F(VALUE_INFO_NAME))),
                    listed[i], i + 1);
        for (uint32_t i = 0; scope->function != index && i < scope->output_count; i++)
            declare(engine, index, scope->outputs[i],
                    tslt_onnx_graph_output(scope->place->message, i), IN_OUTPUTS | (i + 1));
    }
}

static const tslt_value_type *type_in(tslt_engine *engine, const void *declaration) {
    const tslt_value_type *type = tslt_type_of_declared(engine->arena, engine->lengths,
                                                        tslt_onnx_value_info_type(declaration));
    return tslt_engine_need(engine, type) ? type : &tslt_unknown_type;
}

const tslt_value_type *tslt_declared_input(tslt_engine *engine, uint32_t scope, size_t index) {
    return type_in(engine,
                   tslt_onnx_graph_input(engine->graph->scopes[scope].place->message, index));
}

static tslt_onnx_place place_of(const tslt_engine *engine, uint32_t value) {
    const tslt_graph_scope *scope = &engine->graph->scopes[engine->graph->values[value].scope];
    uint32_t entry = engine->declarations[value];
    tslt_onnx_place place = {.part = TSLT_ONNX_PART_COUNT,
                             .field = entry & IN_OUTPUTS ? F(GRAPH_OUTPUT)
                                                         : tslt_onnx_value_info_field(scope->place),
                             .index = (entry & ~IN_OUTPUTS) - 1,
                             .parent = scope->place};
    place.message = tslt_pb_get(scope->place->message, place.field, place.index).message;
    return place;
}

const tslt_value_type *tslt_declared_value(tslt_engine *engine, uint32_t value) {
    return type_in(engine, place_of(engine, value).message);
}

/* ---- Conflicts ---- */

/* The first two ranks or lengths that certainly differ. */
typedef struct conflict {
    tslt_length declared, inferred;
    bool is_in_rank;
} conflict;

static bool find_conflict(tslt_lengths *lengths, const tslt_value_type *declared,
                          const tslt_value_type *inferred, conflict *out) {
    if (declared->inner && inferred->inner)
        return !(inferred->inner->marks & TSLT_MARK_ABSENT) &&
               find_conflict(lengths, declared->inner, inferred->inner, out);
    if (declared->rank < 0 || inferred->rank < 0)
        return false;
    *out = (conflict){.declared = declared->rank, .inferred = inferred->rank, .is_in_rank = true};
    if (declared->rank != inferred->rank)
        return true;
    /* A declared symbol is free text: only numbers are binding. */
    for (int i = 0; i < declared->rank; i++) {
        *out = (conflict){.declared = declared->shape[i], .inferred = inferred->shape[i]};
        if (is_number(out->declared) && tslt_length_differs(lengths, out->declared, out->inferred))
            return true;
    }
    return false;
}

bool tslt_shapes_conflict(tslt_lengths *lengths, const tslt_value_type *a,
                          const tslt_value_type *b) {
    conflict found;
    return find_conflict(lengths, a, b, &found);
}

void tslt_check_initializer(tslt_engine *engine, uint32_t value, const tslt_value_type *declared,
                            const tslt_value_type *stored) {
    const tslt_graph_value *it = &engine->graph->values[value];
    tslt_value_type dense = *declared;
    if (dense.kind == TSLT_VALUE_SPARSE && engine->graph->tensors[it->tensor].is_sparse)
        dense.kind = TSLT_VALUE_TENSOR;
    bool is_type = tslt_types_conflict(&dense, stored);
    if (!(it->is_input || engine->options.checks_declarations) ||
        !(is_type || tslt_shapes_conflict(engine->lengths, &dense, stored)) ||
        !tslt_engine_is_new(engine, "initializer", &value, sizeof value))
        return;
    const tslt_graph_scope *scope = &engine->graph->scopes[it->scope];
    tslt_onnx_place place = {
        .part = TSLT_ONNX_PART_COUNT, .field = F(GRAPH_INPUT), .parent = scope->place};
    if (it->is_input) {
        place.index = value - scope->first_value;
        while (scope->inputs[place.index] != value)
            place.index++;
        place.message = tslt_onnx_graph_input(scope->place->message, place.index);
    } else {
        place = place_of(engine, value);
    }
    tslt_engine_report(engine,
                       (tslt_graph_fault){.code = is_type ? "declared_type" : "declared_shape",
                                          .breaks = TSLT_BREAKS_BOTH,
                                          .place = &place,
                                          .name = it->name,
                                          .node = NONE},
                       "%s is declared as %s, and its initializer is %s", tslt_quote(it->name).text,
                       tslt_type_text(engine->lengths, declared).text,
                       tslt_type_text(engine->lengths, stored).text);
}

static void report(tslt_call *call, size_t index, uint32_t value, const tslt_value_type *declared,
                   unsigned breaks, const char *code, const char *ending) {
    tslt_call_fault(call, breaks, code, "it makes %s as %s, and %s declares %s%s",
                    tslt_quote(call->engine->graph->values[value].name).text,
                    tslt_type_text(call->lengths, &call->outputs[index]).text,
                    call->engine->declarations[value] & IN_OUTPUTS ? "the graph's output"
                                                                   : "value_info",
                    tslt_type_text(call->lengths, declared).text, ending);
}

/* A length that is declared as a number, and that follows an input's symbol. */
static bool fixes_a_symbol(const tslt_call *call, const tslt_value_type *declared,
                           const tslt_value_type *inferred) {
    for (int i = 0; declared->rank == inferred->rank && i < declared->rank; i++)
        if (is_number(declared->shape[i]) && !is_number(inferred->shape[i]) &&
            tslt_length_is_resolved(call->lengths, inferred->shape[i]))
            return true;
    return false;
}

/* The length -1 is often written for one that varies, and the onnx package takes it as a number. */
static bool declares_negative(const tslt_onnx_value_info *declaration,
                              const tslt_value_type *inferred) {
    const tslt_onnx_tensor_shape *shape = tslt_onnx_type_tensor_shape(
        tslt_onnx_type_tensor_type(tslt_onnx_value_info_type(declaration)));
    for (int i = 0; i < inferred->rank; i++)
        if (is_number(inferred->shape[i]) &&
            tslt_onnx_tensor_shape_dimension_dim_value(tslt_onnx_tensor_shape_dim(shape, i)) < 0)
            return true;
    return false;
}

static bool has_unknown_length(const tslt_value_type *type) {
    for (int i = 0; i < type->rank; i++)
        if (type->shape[i] == UNKNOWN)
            return true;
    return false;
}

static void report_shape(tslt_call *call, size_t index, uint32_t value,
                         const tslt_value_type *declared, conflict found) {
    tslt_engine *engine = call->engine;
    const tslt_inference *checker = tslt_checker_inference(engine);
    bool is_error =
        checker && tslt_shapes_conflict(checker->lengths, declared, checker->types[value]);
    if (is_error)
        call->outputs[index].marks |= TSLT_MARK_AFTER_FAULT;
    /* A changed input leaves the same stale length in many declarations. */
    int64_t topic[] = {is_error, found.declared, found.inferred,
                       found.is_in_rank && is_error ? value + 1 : 0};
    if (tslt_engine_is_new(engine, "declared_shape", topic, sizeof topic))
        report(call, index, value, declared, is_error ? TSLT_BREAKS_STANDARD : 0, "declared_shape",
               "; ONNX Runtime tolerates that");
}

/* False after a conflict. */
static bool check(tslt_call *call, size_t index, uint32_t value, const tslt_value_type *declared) {
    tslt_engine *engine = call->engine;
    const tslt_value_type *inferred = &call->outputs[index];
    bool is_news =
        engine->options.report && !((call->marks | inferred->marks) & TSLT_MARK_AFTER_FAULT);
    conflict found;
    if (tslt_types_conflict(declared, inferred)) {
        report(call, index, value, declared, TSLT_BREAKS_BOTH, "declared_type", "");
        return false;
    }
    if (find_conflict(call->lengths, declared, inferred, &found)) {
        if (is_news)
            report_shape(call, index, value, declared, found);
        return false;
    }
    if (is_news && has_unknown_length(declared) &&
        declares_negative(place_of(engine, value).message, inferred)) {
        const tslt_inference *checker = tslt_checker_inference(engine);
        bool is_error =
            checker && declares_negative(place_of(engine, value).message, checker->types[value]);
        if (tslt_engine_is_new(engine, "negative", &is_error, sizeof is_error))
            report(call, index, value, declared, is_error ? TSLT_BREAKS_STANDARD : 0,
                   "declared_shape", " with a negative length; ONNX Runtime tolerates that");
    } else if (is_news && !(engine->declarations[value] & IN_OUTPUTS) &&
               !engine->setting.is_conditional && fixes_a_symbol(call, declared, inferred) &&
               tslt_engine_is_new(engine, "stale_shape", "", 0)) {
        report(call, index, value, declared, 0, "stale_shape",
               ", which ONNX Runtime may take as the truth");
    }
    return true;
}

/* ---- Filling in ---- */

/* Behind a rule, a declared symbol would only hide that the length is unknown. */
static void fill_in(tslt_call *call, size_t index, const tslt_value_type *declared, bool has_rule) {
    tslt_value_type *type = &call->outputs[index];
    if (!type->kind && type->rank < 0)
        *type = (tslt_value_type){.kind = declared->kind,
                                  .rank = TSLT_UNKNOWN_RANK,
                                  .marks = type->marks,
                                  .inner = declared->inner};
    if (type->kind != declared->kind)
        return;
    if (!type->dtype)
        type->dtype = declared->dtype;
    if (type->rank < 0 && declared->rank >= 0)
        tslt_call_shape(call, index, declared->rank, NULL);
    tslt_length *shape = NULL;
    for (int i = 0; type->rank == declared->rank && i < type->rank; i++) {
        if (tslt_length_is_resolved(call->lengths, type->shape[i]) ||
            (has_rule && !is_number(declared->shape[i])))
            continue;
        shape = shape ? shape : tslt_call_shape(call, index, type->rank, type->shape);
        shape[i] = declared->shape[i];
    }
}

void tslt_apply_declaration(tslt_call *call, size_t index, uint32_t value, bool has_rule) {
    bool checks = call->engine->options.checks_declarations;
    if (has_rule && !checks)
        return;
    const tslt_value_type *declared = tslt_declared_value(call->engine, value);
    /* What a function declares cannot hold for calls with other types, so readers ignore it. */
    if (call->engine->setting.frame && has_rule)
        return;
    if (checks ? check(call, index, value, declared)
               : !tslt_types_conflict(declared, &call->outputs[index]))
        fill_in(call, index, declared, has_rule);
}
