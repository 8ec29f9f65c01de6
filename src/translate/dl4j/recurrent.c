/* Recurrent layers, and the layers that wrap them. States start at zero. */
#include "translate/dl4j/rules.h"

#include <stdio.h>

/* The blocks of columns in an LSTM's weights, and the three more columns of a Graves LSTM. */
enum {
    CANDIDATE,
    FORGET,
    OUTPUT,
    INPUT,
    GATE_COUNT
};

typedef struct cell {
    const tslt_dl4j_step *s;
    tslt_val *weights, *recurrent, *bias; /* [features, gates], [width, gates], [gates] */
    tslt_val *gain;                       /* of a SimpleRnn with layer normalization */
    tslt_val *to_gates;                   /* for a Scan: `recurrent` without the peepholes */
    int64_t width;
    bool is_lstm, has_peepholes;
} cell;

/* `side` follows each key. */
static cell read_cell(const tslt_dl4j_step *s, const char *side) {
    static const char *const keys[] = {"W", "RW", "b"};
    tslt_val *parts[3];
    for (size_t i = 0; i < 3; i++) {
        char key[4];
        (void)snprintf(key, sizeof key, "%s%s", keys[i], side);
        parts[i] = tslt_dl4j_parameter(s, key);
    }
    return (cell){.s = s,
                  .weights = parts[0],
                  .recurrent = parts[1],
                  .bias = parts[2],
                  .gain = tslt_dl4j_parameter_if_any(s, "g"),
                  .width = parts[1]->shape[0],
                  .is_lstm = parts[2]->shape[0] > parts[1]->shape[0],
                  .has_peepholes = parts[1]->shape[1] > parts[2]->shape[0]};
}

/* ---- As ONNX's own RNN or LSTM, which runtimes run fastest ---- */

static tslt_val *rows_of(tslt_ir *ir, tslt_val *matrix, int64_t first, int64_t count) {
    if (!matrix->movable)
        return tslt_ir_cut(ir, matrix, 0, first, first + count);
    uint64_t row = matrix->tensor->bytes.size / (uint64_t)matrix->shape[0];
    tslt_blob bytes =
        tslt_blob_slice(matrix->tensor->bytes, (uint64_t)first * row, (uint64_t)count * row);
    return tslt_ir_moved(
        matrix, tslt_ir_bytes(ir, matrix->dtype, TSLT_INTS(count, matrix->shape[1]), bytes));
}

static tslt_val *in_onnx_order(tslt_ir *ir, const tslt_recurrence *l, tslt_val *x,
                               tslt_ints gates) {
    x = tslt_ir_unsqueeze(ir, x, TSLT_INTS(0));
    return gates.count > 1 ? tslt_layer_order_gates(ir, l, x, gates) : x;
}

static tslt_val *as_one_op(const cell *c, tslt_val *x, const char *gate, const char *activation) {
    tslt_ir *ir = c->s->ir;
    tslt_recurrence l = {.directions = 1,
                         .width = c->width,
                         .gates = c->is_lstm ? TSLT_INTS(INPUT, OUTPUT, FORGET, CANDIDATE)
                                             : TSLT_INTS(0),
                         .dtype = x->dtype};
    int64_t rows = c->bias->shape[0];
    tslt_val *recurrent = tslt_ir_move_axis(ir, c->recurrent, 1, 0);
    tslt_val *inputs[8] = {x};
    inputs[1] = in_onnx_order(ir, &l, tslt_ir_move_axis(ir, c->weights, 1, 0), l.gates);
    inputs[2] = in_onnx_order(
        ir, &l, c->has_peepholes ? rows_of(ir, recurrent, 0, rows) : recurrent, l.gates);
    inputs[3] = tslt_layer_two_biases(ir, in_onnx_order(ir, &l, c->bias, l.gates));
    if (c->has_peepholes)
        inputs[7] =
            in_onnx_order(ir, &l, tslt_ir_merge_axes(ir, rows_of(ir, recurrent, rows, 3), 0, 2),
                          TSLT_INTS(INPUT - 1, OUTPUT - 1, FORGET - 1));
    tslt_ir_node *node =
        tslt_layer_recurrent(ir, c->is_lstm ? "LSTM" : "RNN", &l, (tslt_vals){inputs, 8}, 1);
    const char *names[] = {c->is_lstm ? gate : activation, activation, activation};
    tslt_layer_set_activations(ir, &l, node, names, c->is_lstm ? 3 : 1);
    return tslt_ir_squeeze(ir, tslt_ir_finish(ir, node), TSLT_INTS(1));
}

/* ---- As a Scan over the steps, which takes any activation and type ---- */

static tslt_val *normalized(const cell *c, tslt_val *x, int64_t half) {
    tslt_ir *ir = c->s->ir;
    if (!c->gain)
        return x;
    return TSLT_FORMULA(ir, "Mul(a, b)", tslt_layer_standardize(ir, x, TSLT_INTS(-1)),
                        tslt_ir_cut(ir, c->gain, 0, half * c->width, (half + 1) * c->width));
}

static tslt_val *gate(const cell *c, tslt_val *sums, int64_t which, tslt_val *state) {
    tslt_ir *ir = c->s->ir;
    tslt_val *sum = tslt_ir_cut(ir, sums, 1, which * c->width, (which + 1) * c->width);
    if (which == CANDIDATE)
        return tslt_dl4j_activate(c->s, "activation", sum, -1);
    if (c->has_peepholes) {
        tslt_val *column = tslt_ir_int(ir, GATE_COUNT * c->width + which - 1);
        sum = TSLT_FORMULA(ir, "Add(a, Mul(b, c))", sum, state,
                           tslt_ir_gather(ir, c->recurrent, column, 1));
    }
    return tslt_dl4j_activate(c->s, "gateActivation", sum, -1);
}

/* `states` are the output and, for an LSTM, the cell state. */
static void take_step(const void *user, tslt_val **states, tslt_val *projected) {
    const cell *c = user;
    tslt_ir *ir = c->s->ir;
    tslt_val *sums = TSLT_FORMULA(ir, "Add(a, b)", projected,
                                  normalized(c, tslt_ir_matmul(ir, states[0], c->to_gates), 1));
    if (!c->is_lstm) {
        states[0] = tslt_dl4j_activate(c->s, "activation", sums, -1);
        return;
    }
    tslt_val *gates[GATE_COUNT];
    for (int64_t which = 0; which < GATE_COUNT; which++)
        gates[which] = which == OUTPUT ? NULL : gate(c, sums, which, states[1]);
    states[1] = TSLT_FORMULA(ir, "Add(Mul(a, b), Mul(c, d))", gates[FORGET], states[1],
                             gates[INPUT], gates[CANDIDATE]);
    gates[OUTPUT] = gate(c, sums, OUTPUT, states[1]);
    states[0] = TSLT_FORMULA(ir, "Mul(a, b)", gates[OUTPUT],
                             tslt_dl4j_activate(c->s, "activation", states[1], -1));
}

static tslt_val *as_scan(cell *c, tslt_val *x) {
    tslt_ir *ir = c->s->ir;
    int64_t columns = c->bias->shape[0];
    tslt_val *projected =
        TSLT_FORMULA(ir, "Add(a, b)", normalized(c, tslt_ir_matmul(ir, x, c->weights), 0), c->bias);
    c->to_gates = c->has_peepholes ? tslt_ir_cut(ir, c->recurrent, 1, 0, columns) : c->recurrent;
    tslt_vals size =
        TSLT_VALS(tslt_ir_sizes(ir, x, TSLT_INTS(1)), tslt_ir_ints(ir, TSLT_INTS(c->width)));
    tslt_val *zeros =
        tslt_ir_expand(ir, tslt_ir_number(ir, x->dtype, 0), tslt_ir_concat(ir, size, 0));
    return tslt_ir_scan(ir, (tslt_vals){(tslt_val *[]){zeros, zeros}, c->is_lstm ? 2 : 1},
                        projected, take_step, c);
}

/* ---- The layers ---- */

/* ONNX Runtime has neither op for float64, and its RNN takes only three activations. */
static tslt_val *run_cell(const tslt_dl4j_step *s, tslt_val *x, const char *side) {
    cell c = read_cell(s, side);
    const char *activation = tslt_dl4j_activation_name(s, "activation");
    const char *gate_activation = tslt_dl4j_activation_name(s, "gateActivation");
    bool has_op =
        c.is_lstm ? activation && gate_activation
                  : !c.gain && tslt_string_among(tslt_string_of(activation), " Tanh Relu Sigmoid ");
    x = tslt_ir_transpose(s->ir, x, TSLT_INTS(2, 0, 1));
    x = has_op && x->dtype != TSLT_FLOAT64 ? as_one_op(&c, x, gate_activation, activation)
                                           : as_scan(&c, x);
    return tslt_ir_transpose(s->ir, x, TSLT_INTS(1, 2, 0));
}

static tslt_val *recur(const tslt_dl4j_step *s, tslt_val *x) {
    return run_cell(s, x, "");
}

static tslt_val *recur_both_ways(const tslt_dl4j_step *s, tslt_val *x) {
    tslt_val *forward = run_cell(s, x, "F");
    tslt_val *backward = run_cell(s, tslt_ir_reverse(s->ir, x, 2), "B");
    return TSLT_FORMULA(s->ir, "Add(a, b)", forward, tslt_ir_reverse(s->ir, backward, 2));
}

/* A wrapper goes by the format of the innermost layer. */
static int64_t time_axis(tslt_dl4j_object layer) {
    const tslt_dl4j_rule *rule = tslt_dl4j_rule_of(layer);
    if (rule && rule->wrapped && !rule->format)
        return time_axis(tslt_dl4j_member(layer, rule->wrapped));
    return tslt_dl4j_is_channels_last(layer, "rnnDataFormat") ? 1 : 2;
}

static tslt_val *bidirectional(const tslt_dl4j_step *s, tslt_val *x) {
    static const char *const formulas[] = {NULL, "Add(a, b)", "Mul(a, b)", "Mul(Add(a, b), 0.5)"};
    const char *formula = formulas[TSLT_DL4J_CHOICE(s, "mode", "CONCAT", "ADD", "MUL", "AVERAGE")];
    int64_t time = time_axis(s->object);
    tslt_dl4j_step side = *s;
    side.prefix = "f";
    tslt_val *forward = tslt_dl4j_apply_wrapped(&side, x);
    side.prefix = "b";
    x = tslt_ir_reverse(s->ir, x, time);
    tslt_val *backward = tslt_dl4j_apply(&side, tslt_dl4j_member(s->object, "bwd"), x);
    if (backward->rank == 3)
        backward = tslt_ir_reverse(s->ir, backward, time);
    if (formula)
        return TSLT_FORMULA(s->ir, formula, forward, backward);
    return tslt_ir_concat(s->ir, TSLT_VALS(forward, backward), forward->rank == 3 ? 3 - time : 1);
}

static tslt_val *last_step(const tslt_dl4j_step *s, tslt_val *x) {
    x = tslt_dl4j_apply_wrapped(s, x);
    TSLT_REQUIRE(s->ir, x->rank == 3, "its layer gives no sequence");
    return tslt_ir_gather(s->ir, x, tslt_ir_int(s->ir, -1), time_axis(s->object));
}

static tslt_val *at_each_step(const tslt_dl4j_step *s, tslt_val *x) {
    tslt_ir *ir = s->ir;
    x = tslt_ir_move_axis(ir, x, 1, 2);
    tslt_val *y = tslt_dl4j_apply_wrapped(s, tslt_ir_merge_axes(ir, x, 0, 2));
    TSLT_REQUIRE(ir, y->rank == 2, "its layer gives no matrix");
    tslt_vals shape =
        TSLT_VALS(tslt_ir_sizes(ir, x, TSLT_INTS(0, 1)), tslt_ir_sizes(ir, y, TSLT_INTS(1)));
    return tslt_ir_move_axis(ir, tslt_ir_reshape(ir, y, tslt_ir_concat(ir, shape, 0)), 2, 1);
}

static tslt_val *repeat(const tslt_dl4j_step *s, tslt_val *x) {
    int64_t count = tslt_dl4j_int(s, "n", 1);
    TSLT_REQUIRE(s->ir, count > 0, "its n is %" PRId64, count);
    return tslt_ir_expand(s->ir, tslt_ir_unsqueeze(s->ir, x, TSLT_INTS(2)),
                          tslt_ir_ints(s->ir, TSLT_INTS(count)));
}

#define CELL (TSLT_DL4J_HAS_NIN | TSLT_DL4J_ACTIVATES_ITSELF)

const tslt_dl4j_rule tslt_dl4j_recurrent_rules[] = {
    {"SimpleRnn", recur, 3, CELL, "rnnDataFormat"},
    {"LSTM", recur, 3, CELL, "rnnDataFormat"},
    {"GravesLSTM", recur, 3, CELL, "rnnDataFormat"},
    {"GravesBidirectionalLSTM", recur_both_ways, 3, CELL, "rnnDataFormat"},
    {"Bidirectional", bidirectional, 3, .wrapped = "fwd"},
    {"LastTimeStep", last_step, 3, .wrapped = "underlying"},
    {"TimeDistributed", at_each_step, 3, .format = "rnnDataFormat", .wrapped = "underlying"},
    {"RepeatVector", repeat, 2, TSLT_DL4J_KEEPS_CHANNELS, "dataFormat"},
    {0},
};
