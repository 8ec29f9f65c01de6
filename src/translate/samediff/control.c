/* Builds If and Loop. A switch or an enter only gives its value a guard, and the guards decide in
 * which body each node is written. */
#include "translate/samediff/step.h"

static tslt_guards with_guard(tslt_ir *ir, tslt_guards guards, tslt_guard guard) {
    TSLT_IR_NEED(ir, tslt_guards_add(ir->arena, &guards, guard));
    return guards;
}

static tslt_val *as_test(tslt_ir *ir, tslt_val *condition) {
    return tslt_ir_reshape_to(ir, tslt_ir_cast(ir, condition, TSLT_BOOL), TSLT_NO_INTS);
}

/* A body may give only what its own nodes make. */
static tslt_ir_body branch(tslt_ir *ir, const void *condition, bool side, tslt_vals results) {
    tslt_ir_body body = {side ? "then_branch" : "else_branch",
                         {condition, side ? TSLT_GUARD_TRUE : TSLT_GUARD_FALSE},
                         .outputs = tslt_ir_vals(ir, results.count)};
    tslt_guards outside = ir->guards;
    ir->guards = with_guard(ir, outside, body.guard);
    for (size_t i = 0; i < results.count; i++)
        body.outputs.at[i] = tslt_ir_apply(ir, "Identity", TSLT_VALS(results.at[i]));
    ir->guards = outside;
    return body;
}

static tslt_val *either(tslt_ir *ir, const tslt_val *a, const tslt_val *b) {
    TSLT_REQUIRE(ir, a->dtype == b->dtype && a->rank == b->rank,
                 "a value is %s of rank %u one way, and %s of rank %u the other",
                 tslt_dtype_name(a->dtype), a->rank, tslt_dtype_name(b->dtype), b->rank);
    const tslt_value_type *common = tslt_type_either(ir->arena, a->type, b->type);
    TSLT_IR_NEED(ir, common);
    return tslt_ir_value(ir, a->dtype, tslt_val_shape(tslt_ir_typed_value(ir, common)));
}

static tslt_vals emit_if(tslt_ir *ir, tslt_val *test, tslt_vals if_true, tslt_vals if_false) {
    tslt_ir_body *bodies = tslt_ir_allocate(ir, 2, sizeof *bodies);
    bodies[0] = branch(ir, ir->step->node->condition, true, if_true);
    bodies[1] = branch(ir, ir->step->node->condition, false, if_false);
    tslt_ir_node *node = tslt_ir_add_node(ir, "If", TSLT_VALS(test), if_true.count);
    node->bodies = bodies;
    node->body_count = 2;
    for (size_t i = 0; i < if_true.count; i++)
        tslt_ir_output(node, i, either(ir, if_true.at[i], if_false.at[i]));
    return node->outputs;
}

static void give(tslt_sd_variable *variable, tslt_val *value) {
    value->name = variable->name;
    variable->value = value;
}

static void merge(tslt_ir *ir, const tslt_sd_node *node) {
    tslt_val *if_true = tslt_arg_input(ir, node->true_input);
    tslt_val *if_false = tslt_arg_input(ir, !node->true_input);
    tslt_val *test = as_test(ir, tslt_step_value(ir, node->condition));
    give(node->outputs.at[0], emit_if(ir, test, TSLT_VALS(if_true), TSLT_VALS(if_false)).at[0]);
}

/* A state keeps its rank from turn to turn, but any of its sizes may change. */
static tslt_ints open_shape(const tslt_val *value) {
    tslt_ints shape = {value->rank};
    for (size_t axis = 0; axis < value->rank; axis++)
        shape.at[axis] = TSLT_OPEN;
    return shape;
}

static void state(tslt_ir *ir, const tslt_sd_node *node) {
    const tslt_val *first = tslt_arg_input(ir, 0);
    give(node->outputs.at[0], tslt_ir_value(ir, first->dtype, open_shape(first)));
}

/* ONNX tests before the first turn and again at the end of each. So that the condition is written
 * once, each turn starts with it, and the turn in which it fails changes nothing. */
static tslt_ir_body *loop_body(tslt_ir *ir, const tslt_sd_node *node) {
    size_t count = node->outputs.count;
    tslt_ir_body *body = tslt_ir_allocate(ir, 1, sizeof *body);
    *body = (tslt_ir_body){
        "body", {node, TSLT_GUARD_LOOP}, tslt_ir_vals(ir, 2 + count), tslt_ir_vals(ir, 1 + count)};
    body->inputs.at[0] = tslt_ir_value(ir, TSLT_INT64, TSLT_NO_INTS);
    body->inputs.at[1] = tslt_ir_value(ir, TSLT_BOOL, TSLT_NO_INTS);
    tslt_vals states = {body->inputs.at + 2, count};
    tslt_vals nexts = tslt_ir_vals(ir, count);
    for (size_t i = 0; i < count; i++) {
        states.at[i] = tslt_arg_input(ir, i);
        nexts.at[i] = tslt_arg_input(ir, count + i);
    }
    ir->guards = with_guard(ir, node->guards, body->guard);
    tslt_val *test = as_test(ir, tslt_arg_input(ir, 2 * count));
    body->outputs.at[0] = tslt_ir_apply(ir, "Identity", TSLT_VALS(test));
    memcpy(body->outputs.at + 1, emit_if(ir, test, nexts, states).at, count * sizeof(tslt_val *));
    ir->guards = node->guards;
    return body;
}

static void loop(tslt_ir *ir, const tslt_sd_node *node) {
    size_t count = node->outputs.count;
    tslt_ir_body *body = loop_body(ir, node);
    tslt_vals inputs = tslt_ir_vals(ir, 2 + count);
    inputs.at[1] = tslt_ir_number(ir, TSLT_BOOL, 1);
    for (size_t i = 0; i < count; i++)
        inputs.at[2 + i] = node->inputs.at[i]->producer->inputs.at[0]->value;
    tslt_ir_node *whole = tslt_ir_add_node(ir, "Loop", inputs, count);
    whole->bodies = body;
    whole->body_count = 1;
    for (size_t i = 0; i < count; i++) {
        const tslt_val *first = inputs.at[2 + i];
        tslt_val *last =
            tslt_ir_output(whole, i, tslt_ir_value(ir, first->dtype, open_shape(first)));
        if (node->outputs.at[i])
            give(node->outputs.at[i], last);
    }
}

static void pass_on(tslt_ir *ir, const tslt_sd_node *node) {
    tslt_val *value = tslt_arg_input(ir, 0);
    value->movable = false;
    for (size_t i = 0; i < node->outputs.count; i++)
        node->outputs.at[i]->value = value;
}

void tslt_step_control(tslt_ir *ir) {
    const tslt_sd_node *node = ir->step->node;
    TSLT_REQUIRE(ir, node->role != TSLT_SD_EFFECT && node->role != TSLT_SD_IDLE,
                 "it has no value to give");
    if (node->role == TSLT_SD_MERGE)
        merge(ir, node);
    else if (node->role == TSLT_SD_STATE)
        state(ir, node);
    else if (node->role == TSLT_SD_LOOP)
        loop(ir, node);
    else
        pass_on(ir, node);
}
