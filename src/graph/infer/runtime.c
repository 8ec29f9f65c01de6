/* What ONNX Runtime's CPU provider refuses of a valid node. */
#include "graph/infer/engine.h"

/* The values of an integer attribute that a kernel takes. */
static const struct {
    const char *operators, *attribute;
    int64_t least, most;
} ranges[] = {
    {" GRU LSTM RNN ", "hidden_size", 1, INT32_MAX},
    {" GRU LSTM RNN ", "layout", 0, 0},
    {" Mod ", "fmod", 0, 1},
    {" CumSum CumProd ", "exclusive", 0, 1},
    {" CumSum CumProd ", "reverse", 0, 1},
    {" LpNormalization ", "p", 1, 2},
    {" Attention ", "qk_matmul_output_mode", -1, 3},
};

#define refuse(call, ...) tslt_call_fault(call, TSLT_BREAKS_RUNTIME, "no_kernel", __VA_ARGS__)

static void check_pool(tslt_call *call) {
    tslt_numbers kernel = tslt_call_numbers(call, "kernel_shape", TSLT_NO_INPUT),
                 pads = tslt_call_numbers(call, "pads", TSLT_NO_INPUT);
    if (kernel.count > 3)
        refuse(call, "%s pools over at most 3 axes", tslt_releases.runtime);
    for (int64_t i = 0; i < pads.count && kernel.count; i++)
        if (tslt_length_at_most(call->lengths, item(kernel, i % kernel.count), item(pads, i)))
            refuse(call, "%s needs each of pads to be below kernel_shape", tslt_releases.runtime);
}

static void check_limits(tslt_call *call) {
    tslt_string op = tslt_string_of(call->op->name);
    if (call->op->domain != TSLT_DOMAIN_DEFAULT || call->has_unknown_attribute)
        return;
    for (size_t i = 0; i < TSLT_COUNT(ranges); i++) {
        if (!tslt_string_among(op, ranges[i].operators))
            continue;
        int64_t value = tslt_call_integer(call, ranges[i].attribute, 0);
        if (value < ranges[i].least || value > ranges[i].most)
            refuse(call, "%s needs the attribute %s to be from %" PRId64 " to %" PRId64,
                   tslt_releases.runtime, ranges[i].attribute, ranges[i].least, ranges[i].most);
    }
    if (tslt_string_among(op, " AveragePool LpPool MaxPool "))
        check_pool(call);
    if (tslt_string_starts(op, "Global") && rank_of(call, 0) == 2)
        refuse(call, "%s pools only tensors of rank 3 or more", tslt_releases.runtime);
}

static bool has_kernel(const tslt_call *call, const tslt_value_type *const *variables) {
    const tslt_operator *op = call->op;
    /* The runtime makes it a Cast, which has the same type variables. */
    if (strcmp(op->name, "CastLike") == 0)
        op = tslt_operator_find(op->domain, TSLT_LITERAL("Cast"), call->opset);
    tslt_kernel kernel = tslt_operator_kernel(op, variables);
    return kernel == TSLT_KERNEL_AS_FUNCTION
               ? tslt_operator_spells_out(op, call->opset, input(call, 0)->dtype)
               : kernel != TSLT_KERNEL_NONE;
}

void tslt_check_kernel(tslt_call *call, const tslt_value_type *const *variables) {
    const tslt_operator *op = call->op;
    if (call->has_fault)
        return;
    if (has_kernel(call, variables)) {
        check_limits(call);
        return;
    }
    tslt_buffer types = {0};
    for (size_t i = 0; (op->kernel_count || op->is_function) && i < op->variable_count; i++)
        if (variables[i]) {
            tslt_buffer_text(&types, types.size ? ", " : " with ");
            tslt_type_append(&types, NULL, variables[i]);
        }
    tslt_string text = tslt_buffer_string(&types);
    uint64_t topic = tslt_hash(text.data, text.data ? text.size : 0, op - tslt_operators);
    if (tslt_engine_need(call->engine, text.data) &&
        tslt_engine_is_new(call->engine, "no_kernel", &topic, sizeof topic))
        tslt_call_fault(call, TSLT_BREAKS_RUNTIME, "no_kernel",
                        "%s has no CPU kernel for version %d of the operator%s",
                        tslt_releases.runtime, op->since, text.data);
    tslt_buffer_free(&types);
}
