/* Recurrent layers and their single steps. */
#include "translate/samediff/rules/rules.h"

/* ND4J leaves out the axis of directions when there is one. */
static tslt_val *read_directed(tslt_ir *ir, const tslt_recurrence *l, size_t index, unsigned rank) {
    tslt_val *x = tslt_arg_ranked(ir, index, rank - (l->directions == 1));
    x = tslt_ir_cast(ir, x, l->dtype);
    return l->directions == 1 ? tslt_ir_unsqueeze(ir, x, TSLT_INTS(0)) : x;
}

/* Gives [direction, gate * width, ...] with the gates in ONNX's order. */
static tslt_val *read_gates(tslt_ir *ir, const tslt_recurrence *l, size_t index, unsigned rank,
                            tslt_ints gates) {
    tslt_val *x = tslt_ir_move_axis(ir, read_directed(ir, l, index, rank), rank - 1, 1);
    int64_t count = (int64_t)gates.count;
    TSLT_REQUIRE(ir, x->shape[0] == l->directions && x->shape[1] == count * l->width,
                 "input %zu does not hold %" PRId64 " gates of width %" PRId64, index, count,
                 l->width);
    /* Biases and peepholes for two directions keep their shape, so they keep their order too. */
    x->movable &= rank > 2 || l->directions == 1;
    return tslt_layer_order_gates(ir, l, x, gates);
}

static tslt_val *read_bias(tslt_ir *ir, const tslt_recurrence *l, size_t index) {
    return tslt_layer_two_biases(ir, read_gates(ir, l, index, 2, l->gates));
}

static int64_t read_width(tslt_ir *ir, size_t index) {
    tslt_val *weights = tslt_arg_input(ir, index);
    int64_t width = weights->shape[tslt_ir_axis(ir, -2, weights->rank)];
    TSLT_REQUIRE(ir, width > 0, "its width is not fixed");
    return width;
}

static tslt_val *gru(tslt_ir *ir) {
    tslt_val *x = tslt_arg_sequence(ir, 0, 0);
    tslt_recurrence l = {1, read_width(ir, 3), TSLT_INTS(1, 0, 2), x->dtype};
    tslt_val *inputs[6] = {x};
    inputs[5] = read_directed(ir, &l, 1, 3);
    inputs[1] = read_gates(ir, &l, 2, 3, l.gates);
    inputs[2] = read_gates(ir, &l, 3, 3, l.gates);
    inputs[3] = read_bias(ir, &l, 4);
    tslt_ir_node *node = tslt_layer_recurrent(ir, "GRU", &l, (tslt_vals){inputs, 6}, 1);
    tslt_ir_set_int(ir, node, "linear_before_reset", 1);
    return tslt_ir_squeeze(ir, tslt_ir_finish(ir, node), TSLT_INTS(1));
}

/* Time, N examples, channels and directions, in the order of the axes. */
enum lstm_layout {
    TNC,
    NTC,
    NCT,
    TDNC
};

enum lstm_direction {
    FORWARD,
    BACKWARD,
    BOTH_SUMMED,
    BOTH_JOINED,
    BOTH_APART
};

enum lstm_flag {
    HAS_BIAS,
    HAS_LENGTHS,
    HAS_H,
    HAS_C,
    HAS_PEEPHOLES,
    GIVES_ALL,
    GIVES_H,
    GIVES_C
};

#define HARD_SIGMOID 7

/* The others take constants that Java never stores. */
static const char *activation(tslt_ir *ir, size_t which) {
    static const char *const names[] = {
        "Tanh", "Relu", "Sigmoid", [HARD_SIGMOID] = "HardSigmoid", [9] = "Softsign", "Softplus",
    };
    int64_t code = tslt_arg_choice(ir, 2 + which, TSLT_COUNT(names) - 1, "activation");
    TSLT_REQUIRE(ir, names[code], "its activation %" PRId64 " is not translated", code);
    return names[code];
}

/* The inputs of ONNX's LSTM, which come in ND4J's order. */
static tslt_vals read_lstm_inputs(tslt_ir *ir, const tslt_recurrence *l, tslt_val *x) {
    tslt_vals inputs = tslt_ir_vals(ir, 8);
    size_t next = 3;
    inputs.at[0] = x;
    inputs.at[1] = read_gates(ir, l, 1, 3, l->gates);
    inputs.at[2] = read_gates(ir, l, 2, 3, l->gates);
    if (tslt_arg_flag(ir, HAS_BIAS, false))
        inputs.at[3] = read_bias(ir, l, next++);
    if (tslt_arg_flag(ir, HAS_LENGTHS, false))
        inputs.at[4] = tslt_ir_cast(ir, tslt_arg_input(ir, next++), TSLT_INT32);
    if (tslt_arg_flag(ir, HAS_H, false))
        inputs.at[5] = read_directed(ir, l, next++, 3);
    if (tslt_arg_flag(ir, HAS_C, false))
        inputs.at[6] = read_directed(ir, l, next++, 3);
    if (tslt_arg_flag(ir, HAS_PEEPHOLES, false))
        inputs.at[7] = read_gates(ir, l, next, 2, TSLT_INTS(0, 2, 1));
    return inputs;
}

static tslt_val *arrange_sequence(tslt_ir *ir, tslt_val *y, int64_t layout, int64_t direction) {
    if (direction == BOTH_APART)
        return y;
    if (direction == BOTH_JOINED)
        y = tslt_ir_merge_axes(ir, tslt_ir_move_axis(ir, y, 1, 2), 2, 4);
    else if (direction == BOTH_SUMMED)
        y = tslt_ir_reduce(ir, "ReduceSum", y, TSLT_INTS(1), false);
    else
        y = tslt_ir_squeeze(ir, y, TSLT_INTS(1));
    return tslt_ir_move_axis(ir, y, 0, (size_t)layout % TDNC);
}

static tslt_val *lstm(tslt_ir *ir) {
    TSLT_REQUIRE(ir, tslt_arg_real_or(ir, 0, 0) == 0,
                 "it clips the cell state, which ONNX's LSTM cannot do");
    int64_t layout = tslt_arg_choice(ir, 0, TDNC, "layout");
    int64_t direction = tslt_arg_choice(ir, 1, BOTH_APART, "direction");
    TSLT_REQUIRE(ir, (layout == TDNC) == (direction == BOTH_APART),
                 "its layout does not suit its direction");
    const char *activations[] = {activation(ir, 0), activation(ir, 1), activation(ir, 2)};
    tslt_val *x = tslt_arg_sequence(ir, 0, (size_t)layout % TDNC);
    tslt_recurrence l = {direction > BACKWARD ? 2 : 1, read_width(ir, 2), TSLT_INTS(0, 3, 1, 2),
                         x->dtype};

    /* Going backward alone, ND4J counts a sequence's length from the end of the time axis. */
    if (direction == BACKWARD)
        x = tslt_ir_reverse(ir, x, 0);
    tslt_ir_node *node = tslt_layer_recurrent(ir, "LSTM", &l, read_lstm_inputs(ir, &l, x), 3);
    tslt_layer_set_activations(ir, &l, node, activations, 3);
    tslt_ir_finish(ir, node);
    tslt_val **y = node->outputs.at;

    tslt_val *results[3] = {0};
    size_t count = 0;
    if (tslt_arg_flag(ir, GIVES_ALL, false))
        results[count++] = arrange_sequence(
            ir, direction == BACKWARD ? tslt_ir_reverse(ir, y[0], 0) : y[0], layout, direction);
    for (size_t i = 1; i < 3; i++)
        if (tslt_arg_flag(ir, GIVES_ALL + i, false))
            results[count++] = l.directions == 1 ? tslt_ir_squeeze(ir, y[i], TSLT_INTS(0)) : y[i];
    for (size_t i = 1; i < count; i++)
        tslt_step_result(ir, i, results[i]);
    return results[0];
}

/* ---- Single steps, whose weights take the input and the state side by side ---- */

static tslt_val *project(tslt_ir *ir, tslt_val *x, tslt_val *state, size_t weights, size_t bias) {
    tslt_val *joined = tslt_ir_concat(ir, TSLT_VALS(x, state), 1);
    tslt_val *product = tslt_ir_matmul(ir, joined, tslt_arg_ranked(ir, weights, 2));
    return TSLT_FORMULA(ir, "Add(a, b)", product, tslt_arg_like(ir, bias, x));
}

static tslt_val *gate(tslt_ir *ir, tslt_val *all, int64_t index, int64_t count) {
    TSLT_REQUIRE(ir, all->rank == 2 && all->shape[1] > 0, "its width is not fixed");
    int64_t width = all->shape[1] / count;
    return tslt_ir_cut(ir, all, 1, index * width, (index + 1) * width);
}

static tslt_val *gru_step(tslt_ir *ir) {
    tslt_val *x = tslt_arg_ranked(ir, 0, 2);
    tslt_val *h = tslt_arg_ranked(ir, 1, 2);
    tslt_val *gates = TSLT_FORMULA(ir, "Sigmoid(a)", project(ir, x, h, 2, 4));
    tslt_val *reset = gate(ir, gates, 0, 2);
    tslt_val *update = gate(ir, gates, 1, 2);
    tslt_val *kept = TSLT_FORMULA(ir, "Mul(a, b)", reset, h);
    tslt_val *cell = TSLT_FORMULA(ir, "Tanh(a)", project(ir, x, kept, 3, 5));
    tslt_step_result(ir, 1, update);
    tslt_step_result(ir, 2, cell);
    tslt_step_result(ir, 3, TSLT_FORMULA(ir, "Add(Mul(a, b), Mul(Sub(1, a), c))", update, h, cell));
    return reset;
}

static tslt_val *peeping_gate(tslt_ir *ir, tslt_val *sum, tslt_val *cell, size_t peephole) {
    return TSLT_FORMULA(ir, tslt_arg_int(ir, 0) ? "Sigmoid(Add(a, Mul(b, c)))" : "Sigmoid(a)", sum,
                        cell, tslt_arg_like(ir, peephole, sum));
}

static tslt_val *lstm_step(tslt_ir *ir) {
    tslt_val *x = tslt_arg_ranked(ir, 0, 2);
    tslt_val *cell = tslt_ir_cast(ir, tslt_arg_ranked(ir, 1, 2), x->dtype);
    tslt_val *sums = project(ir, x, tslt_arg_ranked(ir, 2, 2), 3, 7);
    tslt_val *forget_bias = tslt_ir_number(ir, x->dtype, tslt_arg_real(ir, 0));
    tslt_val *input = peeping_gate(ir, gate(ir, sums, 0, 4), cell, 4);
    tslt_val *candidate = TSLT_FORMULA(ir, "Tanh(a)", gate(ir, sums, 1, 4));
    tslt_val *forget = TSLT_FORMULA(ir, "Add(a, b)", gate(ir, sums, 2, 4), forget_bias);
    forget = peeping_gate(ir, forget, cell, 5);
    cell = TSLT_FORMULA(ir, "Add(Mul(a, b), Mul(c, d))", candidate, input, forget, cell);
    if (tslt_arg_real(ir, 1) > 0)
        cell = TSLT_FORMULA(ir, "Clip(a, Neg(b), b)", cell,
                            tslt_ir_number(ir, x->dtype, tslt_arg_real(ir, 1)));
    tslt_val *output = peeping_gate(ir, gate(ir, sums, 3, 4), cell, 6);
    tslt_val *squashed = TSLT_FORMULA(ir, "Tanh(a)", cell);
    tslt_val *state = TSLT_FORMULA(ir, "Mul(a, b)", output, squashed);
    tslt_val *results[] = {input, cell, forget, output, candidate, squashed, state};
    for (size_t i = 1; i < TSLT_COUNT(results); i++)
        tslt_step_result(ir, i, results[i]);
    return input;
}

const tslt_sd_rule tslt_sd_recurrent_rules[] = {
    {"lstmLayer", TSLT_FLOATS, lstm},
    {"gru", TSLT_FLOATS, gru},
    {"lstmBlockCell", TSLT_FLOATS, lstm_step},
    {"gruCell", TSLT_FLOATS, gru_step},
    {0},
};
