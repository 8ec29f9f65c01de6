/* Operators that run subgraphs: If, Loop, Scan and SequenceMap. */
#include "graph/infer/engine.h"

/* After so many tries to find the lengths that a loop keeps, it is taken to keep none. */
#define MOST_TRIES 3

/* None, perhaps after a fault, unless the body has these counts. */
static uint32_t body_of(tslt_call *call, const char *attribute, size_t inputs, size_t outputs) {
    const tslt_resolved_graph *graph = call->engine->graph;
    uint32_t body = graph ? tslt_graph_body(graph, call->node, attribute) : NONE;
    if (body == NONE) {
        if (!tslt_onnx_attribute_has_g(tslt_call_attribute(call, attribute)))
            attribute_fault(call, "the attribute '%s' holds no graph", attribute);
        return NONE;
    }
    const tslt_graph_scope *scope = &graph->scopes[body];
    /* Up to IR version 3, initializers are listed among the inputs. */
    size_t required = scope->input_count;
    while (required > inputs && scope->inputs[required - 1] != NONE &&
           graph->values[scope->inputs[required - 1]].tensor != NONE)
        required--;
    if (required != inputs)
        count_fault(call, "%s must have %zu inputs, and has %zu", attribute, inputs, required);
    if (scope->output_count != outputs)
        count_fault(call, "%s must have %zu outputs, and has %" PRIu32, attribute, outputs,
                    scope->output_count);
    return call->has_fault ? NONE : body;
}

static tslt_setting inside(const tslt_call *call) {
    tslt_setting setting = call->engine->setting;
    setting.is_conditional = true;
    return setting;
}

/* A fault in a branch is no sign that the loop around it is at fault. */
static void infer_branch(tslt_call *call, uint32_t body, bool is_dead) {
    tslt_setting setting = inside(call);
    setting.is_dead |= is_dead;
    size_t faults = call->engine->certain_faults;
    tslt_infer_scope(call->engine, body, setting, NULL, 0);
    call->engine->certain_faults = faults;
}

static void infer_if(tslt_call *call) {
    tslt_engine *engine = call->engine;
    uint32_t then_body = body_of(call, "then_branch", 0, call->output_count),
             else_body = body_of(call, "else_branch", 0, call->output_count);
    tslt_call_expect_single(call, 0);
    if (then_body == NONE || else_body == NONE || call->has_fault)
        return;
    const tslt_value_type *condition = input(call, 0);
    bool is_decided =
        tslt_type_is_constant(condition) && condition->count == 1 && !engine->options.is_as_checker;
    bool is_true = is_decided && condition->elements[0];
    /* Exporters test shapes, and the branch that is not taken need not suit them. */
    bool tests_shapes = is_decided && condition->marks & TSLT_MARK_COMPUTED;
    infer_branch(call, then_body, tests_shapes && !is_true);
    infer_branch(call, else_body, tests_shapes && is_true);
    for (size_t i = 0; i < call->output_count; i++) {
        const tslt_value_type *a = tslt_scope_output(engine, then_body, i),
                              *b = tslt_scope_output(engine, else_body, i);
        if (tslt_types_conflict(a, b))
            type_fault(call, "for %s then_branch gives %s and else_branch %s, and they must agree",
                       tslt_quote(tslt_onnx_node_output(call->message, i)).text,
                       tslt_type_text(NULL, a).text, tslt_type_text(NULL, b).text);
        if (call->op->since < 11 && tslt_shapes_conflict(call->lengths, a, b))
            shape_fault(
                call, "before opset 11 the branches must give one shape, and give %s and %s",
                tslt_type_text(call->lengths, a).text, tslt_type_text(call->lengths, b).text);
        tslt_value_type *output = &call->outputs[i];
        *output = *(is_decided ? (is_true ? a : b) : tslt_call_either(call, a, b));
        if (!output->kind && (a->kind == TSLT_VALUE_TENSOR || b->kind == TSLT_VALUE_TENSOR))
            output->kind = TSLT_VALUE_TENSOR;
        if (output->kind == TSLT_VALUE_TENSOR && !output->dtype)
            output->dtype = a->dtype ? a->dtype : b->dtype;
        output->marks |= TSLT_MARK_COMPUTED;
    }
}

/* ---- Bodies that run many times ---- */

/* The type without its elements, and without the lengths that were made up since `mark`, which may
 * differ from turn to turn. */
static const tslt_value_type *in_any_turn(tslt_call *call, const tslt_value_type *type,
                                          uint32_t mark) {
    tslt_value_type plain = *type;
    tslt_type_forget_elements(&plain);
    if (type->inner)
        plain.inner = in_any_turn(call, type->inner, mark);
    tslt_length *shape = NULL;
    for (int i = 0; i < type->rank; i++) {
        if (!tslt_length_is_newer(call->lengths, type->shape[i], mark))
            continue;
        if (!shape)
            shape = tslt_arena_copy(call->engine->arena, type->shape, type->rank * sizeof *shape);
        if (!tslt_engine_need(call->engine, shape))
            return &tslt_unknown_type;
        shape[i] = UNKNOWN;
        plain.shape = shape;
    }
    bool is_changed = shape || type->elements || plain.inner != type->inner;
    return is_changed ? tslt_call_keep(call, &plain) : type;
}

static const tslt_value_type *without_shape(tslt_call *call, const tslt_value_type *type) {
    tslt_value_type plain = {.kind = type->kind, .dtype = type->dtype, .rank = TSLT_UNKNOWN_RANK};
    if (type->inner)
        plain.inner = without_shape(call, type->inner);
    return tslt_call_keep(call, &plain);
}

/* A body whose inputs from `first_input` on take its outputs from `first_output` on. */
typedef struct cycle {
    uint32_t body;
    const tslt_value_type **inputs;
    size_t input_count, first_input, first_output, carried;
    uint32_t mark;
} cycle;

static bool start_cycle(tslt_call *call, cycle *loop) {
    loop->mark = tslt_lengths_mark(call->lengths);
    loop->inputs = TSLT_NEW_ARRAY(call->engine->arena, const tslt_value_type *, loop->input_count);
    return tslt_engine_need(call->engine, loop->inputs) && loop->body != NONE;
}

static void check_body_inputs(tslt_call *call, cycle *loop, bool checks_shapes) {
    tslt_engine *engine = call->engine;
    for (size_t i = 0; i < loop->input_count; i++) {
        const tslt_value_type *declared = tslt_declared_input(engine, loop->body, i),
                              *given = loop->inputs[i];
        bool is_type = tslt_types_conflict(declared, given);
        bool is_shape = !is_type && tslt_shapes_conflict(call->lengths, declared, given);
        if (is_type || (is_shape && checks_shapes))
            tslt_call_fault(call, TSLT_BREAKS_BOTH, is_type ? "type_mismatch" : "shape_mismatch",
                            "input %zu of the body is declared as %s, and is given %s", i,
                            tslt_type_text(call->lengths, declared).text,
                            tslt_type_text(call->lengths, given).text);
        if (!given->kind || is_shape)
            loop->inputs[i] = without_shape(call, declared);
    }
}

/* Widens the carried types to cover what the body gave. False if they did so already. */
static bool widen(tslt_call *call, cycle *loop, bool gives_up) {
    bool is_widened = false;
    for (size_t i = 0; i < loop->carried; i++) {
        const tslt_value_type **carried = &loop->inputs[loop->first_input + i];
        const tslt_value_type *next = in_any_turn(
            call, tslt_scope_output(call->engine, loop->body, loop->first_output + i), loop->mark);
        const tslt_value_type *both = tslt_call_either(call, *carried, next);
        is_widened |= both != *carried;
        if (gives_up || both->kind != (*carried)->kind || both->dtype != (*carried)->dtype)
            both = without_shape(call, *carried);
        *carried = both;
    }
    return is_widened;
}

/* An optional that a loop starts with may come back as what it holds. */
static bool carry_conflicts(const tslt_value_type *first, const tslt_value_type *next) {
    if (first->kind == TSLT_VALUE_OPTIONAL && next->kind != TSLT_VALUE_OPTIONAL)
        first = first->inner;
    return tslt_types_conflict(first, next);
}

/* Infers the body with carried types that hold in every turn. */
static void run_cycle(tslt_call *call, cycle *loop) {
    tslt_engine *engine = call->engine;
    tslt_setting trial = inside(call);
    trial.is_trial = true;
    for (int tries = 1; loop->carried && !engine->options.is_as_checker && tries <= MOST_TRIES;
         tries++) {
        size_t faults = engine->certain_faults;
        tslt_infer_scope(engine, loop->body, trial, loop->inputs, loop->input_count);
        if (engine->certain_faults != faults || !widen(call, loop, tries == MOST_TRIES))
            break;
    }
    tslt_infer_scope(engine, loop->body, inside(call), loop->inputs, loop->input_count);
    for (size_t i = 0; i < loop->carried; i++) {
        const tslt_value_type *first = loop->inputs[loop->first_input + i],
                              *next = tslt_scope_output(engine, loop->body, loop->first_output + i);
        if (carry_conflicts(first, next))
            type_fault(call, "carried value %zu starts as %s, and the body gives %s", i,
                       tslt_type_text(NULL, first).text, tslt_type_text(NULL, next).text);
        if (i < call->output_count)
            call->outputs[i] =
                *(first->kind == next->kind || !next->kind ? first : without_shape(call, next));
    }
}

/* An output that stacks what the body gives in each turn. */
static void stack_turns(tslt_call *call, const cycle *loop, size_t output, size_t from,
                        tslt_length axis, tslt_length turns) {
    const tslt_value_type *each =
        in_any_turn(call, tslt_scope_output(call->engine, loop->body, from), loop->mark);
    if (each->kind > TSLT_VALUE_TENSOR)
        type_fault(call, "output %zu of the body is stacked, so it must be a tensor, and is %s",
                   from, tslt_type_text(NULL, each).text);
    call->outputs[output] = (tslt_value_type){.kind = TSLT_VALUE_TENSOR,
                                              .dtype = each->dtype,
                                              .rank = TSLT_UNKNOWN_RANK,
                                              .marks = each->marks & TSLT_MARK_AFTER_FAULT};
    int place = each->rank < 0 ? -1 : tslt_call_axis(call, axis, each->rank + 1);
    if (place < 0 || each->rank == TSLT_MAX_RANK)
        return;
    tslt_length *shape = tslt_call_shape(call, output, each->rank + 1, NULL);
    for (int i = 0; i <= each->rank; i++)
        shape[i] = i == place ? turns : each->shape[i - (i > place)];
}

/* The counter and the condition have one element, and the rank that the body declares. */
static const tslt_value_type *loop_scalar(tslt_call *call, uint32_t body, size_t index,
                                          tslt_dtype dtype) {
    static const tslt_length one = 1;
    int rank = tslt_declared_input(call->engine, body, index)->rank;
    return tslt_call_keep(call, &(tslt_value_type){.kind = TSLT_VALUE_TENSOR,
                                                   .dtype = dtype,
                                                   .rank = rank > 1 ? TSLT_UNKNOWN_RANK : rank,
                                                   .shape = &one});
}

static void infer_loop(tslt_call *call) {
    size_t carried = call->input_count - tslt_min(call->input_count, 2);
    if (call->output_count < carried)
        count_fault(call, "the loop carries %zu values, and has only %zu outputs", carried,
                    call->output_count);
    cycle loop = {.body = body_of(call, "body", carried + 2, call->output_count + 1),
                  .input_count = carried + 2,
                  .first_input = 2,
                  .first_output = 1,
                  .carried = carried};
    if (!start_cycle(call, &loop))
        return;
    loop.inputs[0] = loop_scalar(call, loop.body, 0, TSLT_INT64);
    loop.inputs[1] = loop_scalar(call, loop.body, 1, TSLT_BOOL);
    if (tslt_shapes_conflict(call->lengths, loop.inputs[1], input(call, 1)))
        tslt_call_fault(call, TSLT_BREAKS_STANDARD, "shape_mismatch",
                        "the body declares its condition as %s",
                        tslt_type_text(call->lengths, loop.inputs[1]).text);
    for (size_t i = 2; i < loop.input_count; i++)
        loop.inputs[i] = in_any_turn(call, input(call, i), UINT32_MAX);
    check_body_inputs(call, &loop, false);
    /* The checker of the onnx package goes by what the body declares, and carries no shapes. */
    bool is_as_checker = call->engine->options.is_as_checker;
    for (size_t i = 2; is_as_checker && i < loop.input_count; i++) {
        const tslt_value_type *declared = tslt_declared_input(call->engine, loop.body, i);
        loop.inputs[i] = declared->kind ? declared : without_shape(call, loop.inputs[i]);
    }
    run_cycle(call, &loop);
    for (size_t i = 0; is_as_checker && i < carried; i++)
        call->outputs[i] = *without_shape(call, &call->outputs[i]);
    const tslt_value_type *goes_on = tslt_scope_output(call->engine, loop.body, 0);
    if (tslt_types_conflict(goes_on, loop.inputs[1]))
        type_fault(call, "the body's first output is its condition, which must be bool and is %s",
                   tslt_type_text(NULL, goes_on).text);
    tslt_length turns = tslt_length_unnamed(call->lengths);
    for (size_t i = carried; i < call->output_count; i++)
        stack_turns(call, &loop, i, i + 1, 0, turns);
}

/* The type of a tensor's slices along an axis, whose length `turns` gets. */
static const tslt_value_type *slice_of(tslt_call *call, const tslt_value_type *whole,
                                       tslt_length axis, tslt_length *turns) {
    tslt_value_type slice = {.kind = TSLT_VALUE_TENSOR,
                             .dtype = whole->dtype,
                             .rank = TSLT_UNKNOWN_RANK,
                             .marks = whole->marks & TSLT_MARK_AFTER_FAULT};
    int place = tslt_call_axis(call, axis, whole->rank);
    if (place >= 0) {
        tslt_length *shape = TSLT_NEW_ARRAY(call->engine->arena, tslt_length, whole->rank);
        if (!tslt_engine_need(call->engine, shape))
            return &tslt_unknown_type;
        *turns = tslt_call_agree(call, *turns, whole->shape[place], "the scanned lengths");
        slice.rank = whole->rank - 1;
        slice.shape = shape;
        for (int i = 0; i < slice.rank; i++)
            shape[i] = whole->shape[i + (i >= place)];
    }
    return tslt_call_keep(call, &slice);
}

/* Version 8 has a batch axis in front of everything. */
static void add_batch(tslt_call *call, size_t output, tslt_length batch) {
    tslt_value_type inner = call->outputs[output];
    if (inner.rank < 0)
        return;
    tslt_length *shape = tslt_call_shape(call, output, inner.rank + 1, NULL);
    for (int i = 0; i <= inner.rank && i < TSLT_MAX_RANK; i++)
        shape[i] = i ? inner.shape[i - 1] : batch;
}

static void infer_scan(tslt_call *call) {
    bool has_batch = call->op->since == 8;
    size_t count = call->input_count - has_batch;
    int64_t scanned = tslt_call_integer(call, "num_scan_inputs", 0);
    if (scanned < 1 || (size_t)scanned > count || count - scanned > call->output_count) {
        attribute_fault(call, "num_scan_inputs is %" PRId64 ", with %zu inputs and %zu outputs",
                        scanned, count, call->output_count);
        return;
    }
    cycle loop = {.body = body_of(call, "body", count, call->output_count),
                  .input_count = count,
                  .carried = count - scanned};
    tslt_numbers input_axes = tslt_call_numbers(call, "scan_input_axes", TSLT_NO_INPUT),
                 output_axes = tslt_call_numbers(call, "scan_output_axes", TSLT_NO_INPUT);
    tslt_call_expect_count(call, input_axes, "scan_input_axes", scanned);
    tslt_call_expect_count(call, output_axes, "scan_output_axes",
                           call->output_count - loop.carried);
    if (!start_cycle(call, &loop))
        return;
    tslt_length batch = UNKNOWN, turns = UNKNOWN;
    for (size_t i = 0; i < count; i++) {
        const tslt_value_type *type = in_any_turn(call, input(call, i + has_batch), UINT32_MAX);
        if (has_batch)
            type = slice_of(call, type, 0, &batch);
        loop.inputs[i] =
            i < loop.carried
                ? type
                : slice_of(call, type, item_or(input_axes, i - loop.carried, 0), &turns);
    }
    check_body_inputs(call, &loop, true);
    /* A state keeps its shape, so one pass is enough. */
    tslt_infer_scope(call->engine, loop.body, inside(call), loop.inputs, count);
    for (size_t i = 0; i < call->output_count; i++) {
        const tslt_value_type *next = tslt_scope_output(call->engine, loop.body, i);
        if (i >= loop.carried)
            stack_turns(call, &loop, i, i, item_or(output_axes, i - loop.carried, 0), turns);
        else if (tslt_types_conflict(loop.inputs[i], next) ||
                 tslt_shapes_conflict(call->lengths, loop.inputs[i], next))
            type_fault(call, "state %zu starts as %s, and the body gives %s", i,
                       tslt_type_text(call->lengths, loop.inputs[i]).text,
                       tslt_type_text(call->lengths, next).text);
        else
            call->outputs[i] = *loop.inputs[i];
        if (has_batch)
            add_batch(call, i, batch);
    }
}

static void infer_sequence_map(tslt_call *call) {
    cycle loop = {.body = body_of(call, "body", call->input_count, call->output_count),
                  .input_count = call->input_count};
    if (!start_cycle(call, &loop))
        return;
    for (size_t i = 0; i < loop.input_count; i++) {
        const tslt_value_type *type = input(call, i);
        loop.inputs[i] = type->kind == TSLT_VALUE_SEQUENCE ? type->inner : type;
    }
    check_body_inputs(call, &loop, true);
    run_cycle(call, &loop);
    for (size_t i = 0; i < call->output_count; i++)
        call->outputs[i] = (tslt_value_type){
            .kind = TSLT_VALUE_SEQUENCE,
            .rank = TSLT_UNKNOWN_RANK,
            .inner = in_any_turn(call, tslt_scope_output(call->engine, loop.body, i), loop.mark)};
}

const tslt_rule tslt_control_rules[] = {
    {"If", infer_if},
    {"Loop", infer_loop},
    {"Scan", infer_scan},
    {"SequenceMap", infer_sequence_map},
    {0},
};
