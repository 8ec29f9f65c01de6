/* Matrix products. */
#include "graph/rules/call.h"

void tslt_rule_matmul_of(tslt_call *call, const tslt_value_type *a, const tslt_value_type *b) {
    if (!a->rank || !b->rank)
        shape_fault(call, "a matrix product takes no scalars");
    if (a->rank < 1 || b->rank < 1)
        return;
    tslt_call_agree(call, length_in(a, -1), length_in(b, b->rank > 1 ? -2 : 0),
                    "the inner lengths");
    int batch = (a->rank > b->rank ? a->rank : b->rank) - 2;
    batch = batch < 0 ? 0 : batch;
    tslt_length *shape = tslt_call_shape(call, 0, batch + (a->rank > 1) + (b->rank > 1), NULL);
    for (int i = 0; i < batch; i++)
        shape[i] = 1;
    tslt_call_broadcast(call, shape, batch, a->shape, a->rank - 2);
    tslt_call_broadcast(call, shape, batch, b->shape, b->rank - 2);
    if (a->rank > 1)
        shape[batch++] = length_in(a, -2);
    if (b->rank > 1)
        shape[batch] = length_in(b, -1);
}

/* The variant is the input that has the second factor, here and for Gemm. */
static void infer_matmul(tslt_call *call) {
    tslt_rule_matmul_of(call, input(call, 0), input(call, call->variant));
}

static void infer_gemm(tslt_call *call) {
    size_t b = call->variant;
    bool turns_a = tslt_call_integer(call, "transA", 0),
         turns_b = tslt_call_integer(call, "transB", 0);
    tslt_call_rank(call, 0, 2, 2);
    tslt_call_rank(call, b, 2, 2);
    tslt_call_agree(call, length_of(call, 0, !turns_a), length_of(call, b, turns_b),
                    "the inner lengths");
    tslt_length *shape =
        tslt_call_shape(call, 0, SHAPE(length_of(call, 0, turns_a), length_of(call, b, !turns_b)));
    tslt_call_expect_broadcast(call, 2 * b, 2, shape);
}

static void infer_quantized_gemm(tslt_call *call) {
    call->outputs->dtype = has_input(call, 8) ? input(call, 8)->dtype : TSLT_FLOAT32;
    infer_gemm(call);
}

/* ---- Einsum ---- */

typedef struct einsum {
    tslt_length lengths[128]; /* by letter */
    int counts[128];
    tslt_length batch[TSLT_MAX_RANK]; /* what "..." stands for, at the end of the array */
    int batch_rank;                   /* negative if unknown */
} einsum;

/* One operand's letters. A dot stands for "...". */
typedef struct labels {
    char letters[TSLT_MAX_RANK + 1];
    int count;
    bool has_dots;
} labels;

static bool is_letter(char byte) {
    return (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z';
}

/* Reads up to a comma, an arrow or the end. */
static bool read_labels(tslt_string *rest, labels *out) {
    *out = (labels){0};
    while (rest->size && *rest->data != ',' && *rest->data != '-') {
        size_t size = tslt_string_starts(*rest, "...") && !out->has_dots ? 3 : 1;
        if (*rest->data != ' ') {
            if ((size == 1 && !is_letter(*rest->data)) || out->count > TSLT_MAX_RANK)
                return false;
            out->letters[out->count++] = *rest->data;
            out->has_dots |= size == 3;
        }
        *rest = (tslt_string){rest->data + size, rest->size - size};
    }
    return true;
}

static void bind_operand(tslt_call *call, einsum *sum, size_t index, const labels *operand) {
    int named = operand->count - operand->has_dots, axis = 0;
    bool is_ranked = tslt_call_rank(call, index, named, operand->has_dots ? TSLT_MAX_RANK : named);
    for (int i = 0; i < operand->count; i++) {
        int letter = (unsigned char)operand->letters[i], covered = rank_of(call, index) - named;
        if (letter != '.') {
            tslt_length length = is_ranked ? length_of(call, index, axis++) : UNKNOWN;
            if (!sum->counts[letter]++)
                sum->lengths[letter] = length;
            else
                tslt_call_broadcast(call, &sum->lengths[letter], 1, &length, 1);
        } else if (!is_ranked) {
            sum->batch_rank = -1;
        } else if (covered) {
            tslt_call_broadcast(call, sum->batch, TSLT_MAX_RANK, input(call, index)->shape + axis,
                                covered);
            sum->batch_rank =
                sum->batch_rank >= 0 && covered > sum->batch_rank ? covered : sum->batch_rank;
            axis += covered;
        }
    }
}

static void shape_result(tslt_call *call, const einsum *sum, const labels *result) {
    if (result->has_dots && sum->batch_rank < 0)
        return;
    int rank = result->count + (result->has_dots ? sum->batch_rank - 1 : 0);
    tslt_length *shape = tslt_call_shape(call, 0, rank, NULL);
    for (int i = 0; i < result->count && rank <= TSLT_MAX_RANK; i++) {
        int letter = (unsigned char)result->letters[i];
        if (letter != '.' && !sum->counts[letter])
            attribute_fault(call, "the equation's result has the letter %c, which no operand has",
                            letter);
        for (int axis = 0; letter == '.' && axis < sum->batch_rank; axis++)
            *shape++ = sum->batch[TSLT_MAX_RANK - sum->batch_rank + axis];
        if (letter != '.')
            *shape++ = sum->lengths[letter];
    }
}

static void infer_einsum(tslt_call *call) {
    tslt_string equation = tslt_call_text(call, "equation"), rest = equation;
    einsum sum = {0};
    for (int i = 0; i < TSLT_MAX_RANK; i++)
        sum.batch[i] = 1;
    labels read;
    size_t operands = 0;
    bool is_valid;
    while ((is_valid = read_labels(&rest, &read))) {
        bind_operand(call, &sum, operands++, &read);
        if (!tslt_string_starts(rest, ","))
            break;
        rest = (tslt_string){rest.data + 1, rest.size - 1};
    }
    if (is_valid && tslt_string_starts(rest, "->")) {
        rest = (tslt_string){rest.data + 2, rest.size - 2};
        is_valid = read_labels(&rest, &read);
    } else {
        /* Without an arrow, the result has each letter that comes once, in order. */
        read = (labels){.letters = {'.'}, .count = 1, .has_dots = true};
        for (int letter = 'A'; letter <= 'z'; letter++)
            if (sum.counts[letter] == 1)
                read.letters[read.count++] = (char)letter;
    }
    if (!is_valid || rest.size)
        attribute_fault(call, "%s is no equation", tslt_quote(equation).text);
    if (operands != call->input_count)
        count_fault(call, "the equation has %zu operands, and the node %zu inputs", operands,
                    call->input_count);
    shape_result(call, &sum, &read);
}

const tslt_rule tslt_product_rules[] = {
    {"MatMul MatMulInteger", infer_matmul, 1},
    {"QLinearMatMul", infer_matmul, 3},
    {"Gemm", infer_gemm, 1},
    {"Einsum", infer_einsum},
    {"DynamicQuantizeMatMul MatMulIntegerToFloat", infer_matmul, 1, TSLT_DOMAIN_MICROSOFT},
    {"FusedGemm", infer_gemm, 1, TSLT_DOMAIN_MICROSOFT},
    {"QGemm", infer_quantized_gemm, 3, TSLT_DOMAIN_MICROSOFT},
    {0},
};
