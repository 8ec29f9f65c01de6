/* Adding a node, whose outputs the inference engine describes. */
#include "translate/ir/ir.h"

#include "wire/protobuf/message.h"

#define UNNAMED TSLT_LITERAL("(unnamed)")

tslt_ir_node *tslt_ir_add_node(tslt_ir *ir, const char *type, tslt_vals inputs, size_t outputs) {
    while (inputs.count && !inputs.at[inputs.count - 1])
        inputs.count--;
    tslt_ir_node *node = tslt_ir_allocate(ir, 1, sizeof *node);
    *node = (tslt_ir_node){
        .message = (tslt_onnx_node *)tslt_pb_create(ir->arena, tslt_onnx_node_descriptor()),
        .inputs = tslt_ir_vals(ir, inputs.count),
        .outputs = tslt_ir_vals(ir, outputs),
        .guards = ir->guards,
        .origin = ir->origin,
        .index = ir->node_count++,
    };
    TSLT_IR_NEED(ir, node->message);
    tslt_ir_check(ir, tslt_onnx_node_set_op_type(node->message, tslt_string_of(type), ir->error));
    /* The names serve the engine's messages. model.c sets the real ones. */
    for (size_t i = 0; i < inputs.count; i++) {
        const tslt_val *input = node->inputs.at[i] = inputs.at[i];
        tslt_string name = !input ? TSLT_LITERAL("") : input->name.size ? input->name : UNNAMED;
        tslt_ir_check(ir, tslt_onnx_node_add_input(node->message, name, ir->error));
    }
    for (size_t i = 0; i < outputs; i++)
        tslt_ir_check(ir, tslt_onnx_node_add_output(node->message, UNNAMED, ir->error));
    return node;
}

tslt_onnx_attribute *tslt_ir_attribute(tslt_ir *ir, tslt_onnx_node *node, const char *name,
                                       int32_t type) {
    tslt_onnx_attribute *attribute;
    tslt_ir_check(ir, tslt_onnx_start_attribute(node, name, type, &attribute, ir->error));
    return attribute;
}

void tslt_ir_set_int(tslt_ir *ir, tslt_ir_node *node, const char *name, int64_t number) {
    tslt_onnx_attribute *attribute =
        tslt_ir_attribute(ir, node->message, name, TSLT_ONNX_ATTRIBUTE_INT);
    tslt_ir_check(ir, tslt_onnx_attribute_set_i(attribute, number, ir->error));
}

void tslt_ir_set_float(tslt_ir *ir, tslt_ir_node *node, const char *name, double number) {
    tslt_onnx_attribute *attribute =
        tslt_ir_attribute(ir, node->message, name, TSLT_ONNX_ATTRIBUTE_FLOAT);
    tslt_ir_check(ir, tslt_onnx_attribute_set_f(attribute, (float)number, ir->error));
}

void tslt_ir_set_text(tslt_ir *ir, tslt_ir_node *node, const char *name, const char *text) {
    tslt_onnx_attribute *attribute =
        tslt_ir_attribute(ir, node->message, name, TSLT_ONNX_ATTRIBUTE_STRING);
    tslt_ir_check(ir, tslt_onnx_attribute_set_s(attribute, tslt_string_of(text), ir->error));
}

void tslt_ir_set_ints(tslt_ir *ir, tslt_ir_node *node, const char *name, tslt_ints list) {
    tslt_onnx_attribute *attribute =
        tslt_ir_attribute(ir, node->message, name, TSLT_ONNX_ATTRIBUTE_INTS);
    tslt_ir_check(ir, tslt_onnx_attribute_append_ints(attribute, list.at, list.count, ir->error));
}

tslt_val *tslt_ir_output(tslt_ir_node *node, size_t index, tslt_val *value) {
    value->producer = node;
    return node->outputs.at[index] = value;
}

tslt_val *tslt_ir_finish(tslt_ir *ir, tslt_ir_node *node) {
    const tslt_value_type **types =
        tslt_ir_allocate(ir, node->inputs.count + node->outputs.count, sizeof *types);
    const tslt_value_type **results = types + node->inputs.count;
    for (size_t i = 0; i < node->inputs.count; i++)
        types[i] = node->inputs.at[i] ? node->inputs.at[i]->type : NULL;
    tslt_error caught;
    tslt_status status =
        tslt_engine_infer_node(ir->engine, node->message, TSLT_IR_OPSET, types, results, &caught);
    TSLT_REQUIRE(ir, status != TSLT_ERROR_INVALID, "%s", caught.cause);
    tslt_ir_check(ir, tslt_pass(status, &caught, ir->error));
    for (size_t i = 0; i < node->outputs.count; i++)
        ir->has_float64 |=
            tslt_ir_output(node, i, tslt_ir_typed_value(ir, results[i]))->dtype == TSLT_FLOAT64;
    /* An Identity is there to give a value a name or a scope of its own. */
    bool stays = node->outputs.count > 1 ||
                 tslt_string_is(tslt_onnx_node_op_type(node->message), "Identity");
    return stays ? node->outputs.at[0] : tslt_ir_fold(ir, node->outputs.at[0]);
}

tslt_val *tslt_ir_apply(tslt_ir *ir, const char *type, tslt_vals inputs) {
    return tslt_ir_finish(ir, tslt_ir_add_node(ir, type, inputs, 1));
}

tslt_val *tslt_ir_apply_int(tslt_ir *ir, const char *type, tslt_vals inputs, const char *name,
                            int64_t number) {
    tslt_ir_node *node = tslt_ir_add_node(ir, type, inputs, 1);
    tslt_ir_set_int(ir, node, name, number);
    return tslt_ir_finish(ir, node);
}

tslt_val *tslt_ir_apply_float(tslt_ir *ir, const char *type, tslt_vals inputs, const char *name,
                              double number) {
    tslt_ir_node *node = tslt_ir_add_node(ir, type, inputs, 1);
    tslt_ir_set_float(ir, node, name, number);
    return tslt_ir_finish(ir, node);
}

tslt_val *tslt_ir_apply_text(tslt_ir *ir, const char *type, tslt_vals inputs, const char *name,
                             const char *text) {
    tslt_ir_node *node = tslt_ir_add_node(ir, type, inputs, 1);
    tslt_ir_set_text(ir, node, name, text);
    return tslt_ir_finish(ir, node);
}
