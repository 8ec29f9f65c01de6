/* Recurrent layers, attention and optimisers: operators that take a state and give the next. */
#include "graph/rules/call.h"

/* The variant is the number of gates. */
static void infer_recurrent(tslt_call *call) {
    bool is_batch_first = tslt_call_integer(call, "layout", 0);
    tslt_length directions =
        tslt_call_choice(call, "direction", "forward reverse bidirectional") == 2 ? 2 : 1;
    tslt_length hidden = tslt_call_positive(call, "hidden_size");
    tslt_length steps = length_of(call, 0, is_batch_first),
                batch = length_of(call, 0, !is_batch_first);
    tslt_call_rank(call, 0, 3, 3);
    /* The quantised LSTM has its weights transposed. */
    if (call->op->domain == TSLT_DOMAIN_DEFAULT) {
        hidden = tslt_length_plainer(call->lengths, hidden, length_of(call, 2, 2));
        tslt_length rows = times(call, hidden, call->variant);
        tslt_call_expect_shape(call, 1, SHAPE(directions, rows, length_of(call, 0, 2)));
        tslt_call_expect_shape(call, 2, SHAPE(directions, rows, hidden));
        tslt_call_expect_shape(call, 3, SHAPE(directions, times(call, rows, 2)));
        tslt_call_expect_shape(call, 7, SHAPE(directions, times(call, hidden, 3)));
    }
    tslt_call_expect_shape(call, 4, SHAPE(batch));
    tslt_length state[] = {is_batch_first ? batch : directions, is_batch_first ? directions : batch,
                           hidden};
    for (size_t i = 1; i < 3; i++) {
        tslt_call_expect_shape(call, 4 + i, 3, state);
        tslt_call_shape(call, i, 3, state);
    }
    if (is_batch_first)
        tslt_call_shape(call, 0, SHAPE(batch, steps, directions, hidden));
    else
        tslt_call_shape(call, 0, SHAPE(steps, directions, batch, hidden));
}

/* ---- Attention ---- */

typedef struct heads {
    tslt_length batch, count, tokens, size;
} heads;

/* An input is [batch, heads, tokens, size], or [batch, tokens, heads*size]. */
static heads heads_of(tslt_call *call, size_t index, const char *count_attribute) {
    tslt_call_rank(call, index, 3, 4);
    if (rank_of(call, index) != 3)
        return (heads){.batch = length_of(call, index, 0),
                       .count = length_of(call, index, 1),
                       .tokens = length_of(call, index, 2),
                       .size = length_of(call, index, 3)};
    if (!tslt_call_attribute(call, count_attribute))
        attribute_fault(call, "inputs of rank 3 need the attribute %s", count_attribute);
    tslt_length count = tslt_call_positive(call, count_attribute);
    return (heads){.batch = length_of(call, index, 0),
                   .count = count,
                   .tokens = length_of(call, index, 1),
                   .size =
                       tslt_call_divide(call, length_of(call, index, 2), count, "the hidden size")};
}

static void infer_attention(tslt_call *call) {
    if (call->op->domain == TSLT_DOMAIN_PREVIEW)
        for (size_t i = 0; i < 3; i++)
            tslt_call_rank(call, i, 4, 4);
    heads q = heads_of(call, 0, "q_num_heads"), k = heads_of(call, 1, "kv_num_heads"),
          v = heads_of(call, 2, "kv_num_heads");
    tslt_call_agree(call, q.batch, tslt_call_agree(call, k.batch, v.batch, "the batches"),
                    "the batches");
    tslt_call_agree(call, q.size, k.size, "the sizes of the queries' and the keys' heads");
    tslt_call_agree(call, k.tokens, v.tokens, "the numbers of keys and of values");
    tslt_call_agree(call, k.count, v.count, "the numbers of the keys' and the values' heads");
    tslt_call_divide(call, q.count, k.count, "the number of query heads");
    if (has_input(call, 4) != has_input(call, 5))
        count_fault(call, "past_key and past_value go together");
    tslt_length past = has_input(call, 4) ? length_of(call, 4, 2) : 0;
    tslt_call_expect_shape(call, 4, SHAPE(k.batch, k.count, past, k.size));
    tslt_call_expect_shape(call, 5, SHAPE(v.batch, v.count, past, v.size));
    tslt_length total = plus(call, past, k.tokens);
    /* A mask may be shorter than the keys. */
    tslt_call_expect_broadcast(call, 3, SHAPE(q.batch, q.count, q.tokens, UNKNOWN));
    if (rank_of(call, 0) == 3)
        tslt_call_shape(call, 0, SHAPE(q.batch, q.tokens, times(call, q.count, v.size)));
    else if (rank_of(call, 0) == 4)
        tslt_call_shape(call, 0, SHAPE(q.batch, q.count, q.tokens, v.size));
    tslt_call_shape(call, 1, SHAPE(k.batch, k.count, total, k.size));
    tslt_call_shape(call, 2, SHAPE(v.batch, v.count, total, v.size));
    tslt_call_shape(call, 3, SHAPE(q.batch, q.count, q.tokens, total));
}

static void infer_rotary(tslt_call *call) {
    heads x = heads_of(call, 0, "num_heads");
    tslt_length turned = tslt_call_integer(call, "rotary_embedding_dim", 0);
    for (size_t i = 1; i < 3; i++) {
        tslt_call_rank(call, i, has_input(call, 3) ? 2 : 3, has_input(call, 3) ? 2 : 3);
        tslt_call_expect(call, i, -1, divided(call, turned ? turned : x.size, 2));
    }
    tslt_rule_same_shape(call);
}

static void infer_linear_attention(tslt_call *call) {
    int rule = tslt_call_choice(call, "update_rule", "linear gated delta gated_delta");
    if (has_input(call, 4) != (rule & 1) || has_input(call, 5) != (rule >> 1))
        count_fault(call, "decay goes with the gated update rules, and beta with the delta rules");
    for (size_t i = 0; i < 6; i++)
        tslt_call_rank(call, i, i == 3 ? 4 : 3, i == 3 ? 4 : 3);
    heads q = heads_of(call, 0, "q_num_heads"), v = heads_of(call, 2, "kv_num_heads");
    tslt_call_divide(call, q.count, v.count, "q_num_heads");
    for (size_t i = 1; i < 6; i++)
        if (i != 3)
            tslt_call_expect_shape(
                call, i, SHAPE(q.batch, q.tokens, i == 1 ? times(call, v.count, q.size) : UNKNOWN));
    tslt_call_shape(call, 0, SHAPE(q.batch, q.tokens, times(call, q.count, v.size)));
    tslt_call_expect_shape(call, 3, SHAPE(q.batch, v.count, q.size, v.size));
    tslt_call_shape(call, 1, SHAPE(q.batch, v.count, q.size, v.size));
    if (!has_input(call, 3))
        tslt_call_output(call, 1)->dtype = input(call, 0)->dtype;
}

static void infer_causal_convolution(tslt_call *call) {
    tslt_call_choice(call, "activation", "none silu swish");
    tslt_call_rank(call, 0, 3, 3);
    tslt_length channels = length_of(call, 0, 1), kept = minus(call, length_of(call, 1, 2), 1);
    tslt_call_expect_shape(call, 1, SHAPE(channels, 1, UNKNOWN));
    tslt_call_expect_shape(call, 2, SHAPE(channels));
    tslt_call_expect_shape(call, 3, SHAPE(length_of(call, 0, 0), channels, kept));
    tslt_rule_same_shape(call);
    tslt_call_shape(call, 1, SHAPE(length_of(call, 0, 0), channels, kept));
}

/* ---- Training ---- */

/* After the rate and the step come the weights, their gradients, and the states that go with each.
 * The variant is how many tensors that makes for one weight. */
static void infer_optimizer(tslt_call *call) {
    size_t given = call->input_count - 2, weights = given / call->variant;
    if (given % call->variant || call->output_count != given - weights)
        count_fault(call, "each weight takes %d inputs and gives %d outputs", call->variant,
                    call->variant - 1);
    for (size_t i = 0; i < call->output_count && !call->has_fault; i++) {
        const tslt_value_type *from = input(call, 2 + i + (i < weights ? 0 : weights));
        call->outputs[i].dtype = from->dtype;
        share_shape(call, i, from);
    }
}

/* The inputs are xs and then zs, and each output is the gradient of one of xs. */
static void infer_gradient(tslt_call *call) {
    for (size_t i = 0; i < call->output_count; i++) {
        call->outputs[i].dtype = input(call, i)->dtype;
        share_shape(call, i, input(call, i));
    }
}

const tslt_rule tslt_stateful_rules[] = {
    {"RNN", infer_recurrent, 1},
    {"GRU", infer_recurrent, 3},
    {"LSTM", infer_recurrent, 4},
    {"Attention", infer_attention},
    {"RotaryEmbedding", infer_rotary},
    {"LinearAttention", infer_linear_attention},
    {"CausalConvWithState", infer_causal_convolution},
    {"FlexAttention", infer_attention, .domain = TSLT_DOMAIN_PREVIEW},
    {"Adagrad Momentum", infer_optimizer, 3, TSLT_DOMAIN_TRAINING},
    {"Adam", infer_optimizer, 4, TSLT_DOMAIN_TRAINING},
    {"Gradient", infer_gradient, .domain = TSLT_DOMAIN_TRAINING},
    {"DynamicQuantizeLSTM", infer_recurrent, 4, TSLT_DOMAIN_MICROSOFT},
    {0},
};
