/* The operators of com.microsoft that exported and optimised language models use. Those that are
 * like a standard one have their rows beside it. */
#include "graph/rules/call.h"

#define MICROSOFT .domain = TSLT_DOMAIN_MICROSOFT

static void infer_with_bias(tslt_call *call) {
    tslt_call_expect_shape(call, 1, SHAPE(length_of(call, 0, -1)));
    tslt_rule_same_shape(call);
}

static void infer_skip_normalization(tslt_call *call) {
    const tslt_value_type *x = input(call, 0);
    tslt_call_rank(call, 0, 2, 3);
    tslt_call_expect(call, 1, -1, length_in(x, -1));
    for (size_t i = 2; i < call->input_count; i++)
        tslt_call_expect_shape(call, i, SHAPE(length_in(x, -1)));
    tslt_rule_same_shape(call);
    share_shape(call, 3, x);
    for (size_t i = 1; i < 3 && x->rank > 0; i++)
        copy_shape(call, i, 0)[x->rank - 1] = 1;
}

static void infer_embed_normalization(tslt_call *call) {
    tslt_length batch = length_of(call, 0, 0), hidden = length_of(call, 2, 1);
    tslt_call_rank(call, 0, 2, 2);
    for (size_t i = 2; i < 5; i++)
        tslt_call_expect_shape(call, i, SHAPE(UNKNOWN, hidden));
    tslt_call_shape(call, 0, SHAPE(batch, length_of(call, 0, 1), hidden));
    tslt_call_shape(call, 1, SHAPE(batch));
    share_shape(call, 2, call->outputs);
}

/* ---- Products ---- */

/* The weights are packed, so attributes give their shape. */
static void infer_packed_matmul(tslt_call *call) {
    tslt_length inner = tslt_call_positive(call, "K"), outer = tslt_call_positive(call, "N");
    if (!tslt_call_rank(call, 0, 1, TSLT_MAX_RANK))
        return;
    bool is_turned = tslt_call_integer(call, "transB", 1);
    tslt_call_expect(call, 0, -1, is_turned ? inner : outer);
    tslt_call_expect_shape(call, 5, SHAPE(outer));
    copy_shape(call, 0, 0)[rank_of(call, 0) - 1] = is_turned ? outer : inner;
}

static tslt_value_type turned(const tslt_value_type *type, bool turns_batch, bool turns,
                              tslt_length *shape) {
    tslt_value_type result = {.kind = type->kind, .rank = type->rank, .shape = shape};
    int rank = type->rank;
    for (int i = 0; i < rank; i++)
        shape[i] = type->shape[turns_batch && i < rank - 1 ? (i + 1) % (rank - 1) : i];
    if (turns && rank > 1) {
        tslt_length last = shape[rank - 1];
        shape[rank - 1] = shape[rank - 2];
        shape[rank - 2] = last;
    }
    return result;
}

static void infer_fused_matmul(tslt_call *call) {
    tslt_length shapes[2][TSLT_MAX_RANK];
    tslt_value_type a = turned(input(call, 0), tslt_call_integer(call, "transBatchA", 0),
                               tslt_call_integer(call, "transA", 0), shapes[0]),
                    b = turned(input(call, 1), tslt_call_integer(call, "transBatchB", 0),
                               tslt_call_integer(call, "transB", 0), shapes[1]);
    tslt_rule_matmul_of(call, &a, &b);
}

/* The second operand comes after the first one's scale and zero point. */
static void infer_quantized_binary(tslt_call *call) {
    const tslt_value_type *a = input(call, 0), *b = input(call, 3);
    if (a->rank < 0 || b->rank < 0)
        return;
    const tslt_value_type *wide = a->rank > b->rank ? a : b, *other = a->rank > b->rank ? b : a;
    tslt_call_broadcast(call, tslt_call_shape(call, 0, wide->rank, wide->shape), wide->rank,
                        other->shape, other->rank);
}

/* ---- Attention ---- */

/* With its projections. The variant is the input that has the past keys and values. */
static void infer_attention(tslt_call *call) {
    tslt_numbers sizes = tslt_call_numbers(call, "qkv_hidden_sizes", TSLT_NO_INPUT);
    tslt_length batch = length_of(call, 0, 0), tokens = length_of(call, 0, 1),
                all = length_of(call, 1, 1);
    tslt_call_rank(call, 0, 3, 3);
    tslt_call_expect_shape(call, 1, SHAPE(length_of(call, 0, 2), UNKNOWN));
    tslt_call_expect_shape(call, 2, SHAPE(all));
    tslt_call_expect_count(call, sizes, "qkv_hidden_sizes", 3);
    tslt_length hidden = item_or(sizes, 2, divided(call, all, 3)),
                heads = tslt_call_positive(call, "num_heads");
    tslt_length size = tslt_call_divide(call, hidden, heads, "the hidden size");
    tslt_length total = has_input(call, call->variant) ? length_of(call, call->variant, 3) : 0;
    if (!tslt_call_integer(call, "past_present_share_buffer", 0))
        total = plus(call, total, tokens);
    tslt_call_shape(call, 0, SHAPE(batch, tokens, hidden));
    tslt_call_shape(call, 1, SHAPE(2, batch, heads, total, size));
}

static void infer_multi_head(tslt_call *call) {
    tslt_length batch = length_of(call, 0, 0), tokens = length_of(call, 0, 1);
    tslt_length heads = tslt_call_positive(call, "num_heads"), keys = UNKNOWN, value_size = UNKNOWN;
    tslt_length key_size = length_of(call, 0, -1);
    tslt_call_rank(call, 0, 3, 5);
    if (rank_of(call, 0) == 3)
        key_size = tslt_call_divide(call, key_size, heads, "the hidden size");
    /* Keys and values come as [batch, tokens, hidden], split into heads, or packed together. */
    if (rank_of(call, 2) == 3) {
        keys = length_of(call, 2, 1);
        value_size = tslt_call_divide(call, length_of(call, 2, 2), heads, "the hidden size");
    } else if (rank_of(call, 2) == 4) {
        keys = length_of(call, 2, 2);
        value_size = length_of(call, 2, 3);
    } else if (rank_of(call, 0) == 5 || rank_of(call, 1) == 5) {
        keys = length_of(call, has_input(call, 1), 1);
        value_size = key_size;
    }
    /* With past_sequence_length, past and present share one buffer. */
    if (has_input(call, 6))
        keys = plus(call, length_of(call, 6, 2), has_input(call, 8) ? 0 : keys);
    tslt_call_shape(call, 0, SHAPE(batch, tokens, times(call, heads, value_size)));
    tslt_call_shape(call, 1, SHAPE(batch, heads, keys, key_size));
    tslt_call_shape(call, 2, SHAPE(batch, heads, keys, value_size));
    tslt_call_shape(call, 3, SHAPE(batch, heads, tokens, has_input(call, 8) ? UNKNOWN : keys));
}

static void infer_group_query(tslt_call *call) {
    tslt_length batch = length_of(call, 0, 0), tokens = length_of(call, 0, 1);
    tslt_length heads = tslt_call_positive(call, "num_heads"),
                shared = tslt_call_positive(call, "kv_num_heads");
    tslt_call_rank(call, 0, 3, 3);
    tslt_call_divide(call, heads, shared, "num_heads");
    /* Without keys, the queries are packed with the keys and values. */
    tslt_length packed = has_input(call, 1) ? heads : plus(call, heads, times(call, shared, 2));
    tslt_length size = tslt_call_divide(call, length_of(call, 0, 2), packed, "the hidden size");
    tslt_call_shape(call, 0, SHAPE(batch, tokens, times(call, heads, size)));
    /* The cache grows to the total length, unless it has room already. */
    const tslt_value_type *total = input(call, call->variant);
    tslt_length kept = most_of(call, total->count ? *total->elements : UNKNOWN,
                               has_input(call, 3) ? length_of(call, 3, 2) : 0);
    if (tslt_call_integer(call, "sliding_window_cache", 0) || call->variant != 6)
        kept = length_of(call, 3, 2);
    if (kept == UNKNOWN)
        kept = tslt_length_unnamed(call->lengths);
    for (size_t i = 1; i < 3; i++) {
        tslt_call_expect_shape(call, 2 + i, SHAPE(batch, shared, UNKNOWN, UNKNOWN));
        tslt_call_shape(
            call, i,
            SHAPE(batch, shared, kept, has_input(call, 2 + i) ? length_of(call, 2 + i, 3) : size));
        if (!has_input(call, 3))
            tslt_call_output(call, i)->dtype = input(call, 0)->dtype;
    }
    tslt_call_shape(call, 3, SHAPE(batch, heads, tokens, UNKNOWN));
}

const tslt_rule tslt_microsoft_rules[] = {
    {"Gelu QuickGelu RotaryEmbedding MRotaryEmbedding GatedRMSNorm ScaledSiLU MoE QMoE Inverse "
     "BiasSoftmax QLinearSigmoid QLinearLeakyRelu QLinearSoftmax CausalConvWithState",
     tslt_rule_same_shape, MICROSOFT},
    {"BiasGelu FastGelu", infer_with_bias, MICROSOFT},
    {"SkipLayerNormalization SkipSimplifiedLayerNormalization", infer_skip_normalization,
     MICROSOFT},
    {"EmbedLayerNormalization QEmbedLayerNormalization", infer_embed_normalization, MICROSOFT},
    {"MatMulNBits MatMulBnb4", infer_packed_matmul, MICROSOFT},
    {"FusedMatMul TransposeMatMul", infer_fused_matmul, MICROSOFT},
    {"QLinearAdd QLinearMul", infer_quantized_binary, MICROSOFT},
    {"Attention", infer_attention, 4, MICROSOFT},
    {"QAttention", infer_attention, 8, MICROSOFT},
    {"MultiHeadAttention", infer_multi_head, MICROSOFT},
    {"GroupQueryAttention", infer_group_query, 6, MICROSOFT},
    {"SparseAttention", infer_group_query, 7, MICROSOFT},
    {0},
};
