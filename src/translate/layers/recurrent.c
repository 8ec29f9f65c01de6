#include "translate/layers/layers.h"

static tslt_val *pick_rows(tslt_ir *ir, tslt_val *x, tslt_ints rows) {
    if (!x->movable || !rows.count)
        return tslt_ir_gather(ir, x, tslt_ir_ints(ir, rows), 0);
    tslt_blob parts[TSLT_IR_MAX_INTS];
    tslt_blob joined;
    uint64_t size = x->tensor->bytes.size / rows.count;
    for (size_t i = 0; i < rows.count; i++)
        parts[i] = tslt_blob_slice(x->tensor->bytes, (uint64_t)rows.at[i] * size, size);
    tslt_ir_check(ir, tslt_blob_join(ir->arena, parts, rows.count, &joined, ir->error));
    return tslt_ir_moved(x, tslt_ir_bytes(ir, x->dtype, tslt_val_shape(x), joined));
}

tslt_val *tslt_layer_order_gates(tslt_ir *ir, const tslt_recurrence *l, tslt_val *x,
                                 tslt_ints gates) {
    int64_t count = (int64_t)gates.count;
    tslt_ints rows = {0};
    for (int64_t i = 0; i < l->directions * count; i++)
        tslt_ints_push(ir, &rows, i - i % count + gates.at[i % count]);
    tslt_val *by_gate = tslt_ir_reshape_to(ir, x, TSLT_INTS((int64_t)rows.count, -1));
    return tslt_ir_reshape(ir, pick_rows(ir, by_gate, rows), tslt_ir_shape(ir, x));
}

tslt_val *tslt_layer_two_biases(tslt_ir *ir, tslt_val *bias) {
    return tslt_ir_pad(ir, bias, tslt_ir_ints(ir, TSLT_INTS(0, 0, 0, bias->shape[1])),
                       tslt_ir_number(ir, bias->dtype, 0));
}

tslt_ir_node *tslt_layer_recurrent(tslt_ir *ir, const char *type, const tslt_recurrence *l,
                                   tslt_vals inputs, size_t outputs) {
    tslt_ir_node *node = tslt_ir_add_node(ir, type, inputs, outputs);
    tslt_ir_set_int(ir, node, "hidden_size", l->width);
    if (l->directions == 2)
        tslt_ir_set_text(ir, node, "direction", "bidirectional");
    return node;
}

void tslt_layer_set_activations(tslt_ir *ir, const tslt_recurrence *l, const tslt_ir_node *layer,
                                const char *const *names, size_t count) {
    tslt_onnx_node *node = layer->message;
    tslt_onnx_attribute *list =
        tslt_ir_attribute(ir, node, "activations", TSLT_ONNX_ATTRIBUTE_STRINGS);
    tslt_onnx_attribute *alphas = NULL;
    tslt_onnx_attribute *betas = NULL;
    for (size_t i = 0; i < count * (size_t)l->directions; i++) {
        tslt_string name = tslt_string_of(names[i % count]);
        tslt_ir_check(ir, tslt_onnx_attribute_add_strings(list, name, ir->error));
        if (!tslt_string_is(name, "HardSigmoid"))
            continue;
        if (!alphas) {
            alphas = tslt_ir_attribute(ir, node, "activation_alpha", TSLT_ONNX_ATTRIBUTE_FLOATS);
            betas = tslt_ir_attribute(ir, node, "activation_beta", TSLT_ONNX_ATTRIBUTE_FLOATS);
        }
        tslt_ir_check(ir, tslt_onnx_attribute_add_floats(alphas, 0.2F, ir->error));
        tslt_ir_check(ir, tslt_onnx_attribute_add_floats(betas, 0.5F, ir->error));
    }
}
