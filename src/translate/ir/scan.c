#include "translate/ir/ir.h"

static tslt_val *like(tslt_ir *ir, const tslt_val *value) {
    return tslt_ir_value(ir, value->dtype, tslt_val_shape(value));
}

tslt_val *tslt_ir_scan(tslt_ir *ir, tslt_vals states, tslt_val *sequence, tslt_ir_step_fn *step,
                       const void *user) {
    size_t count = states.count;
    tslt_ir_body *body = tslt_ir_allocate(ir, 1, sizeof *body);
    *body = (tslt_ir_body){.attribute = "body",
                           .guard = {body, TSLT_GUARD_LOOP},
                           .inputs = tslt_ir_vals(ir, count + 1),
                           .outputs = tslt_ir_vals(ir, count + 1)};
    tslt_vals inputs = tslt_ir_vals(ir, count + 1), next = tslt_ir_vals(ir, count);
    for (size_t i = 0; i < count; i++)
        next.at[i] = body->inputs.at[i] = like(ir, inputs.at[i] = states.at[i]);
    inputs.at[count] = sequence;
    body->inputs.at[count] = like(ir, tslt_ir_gather(ir, sequence, tslt_ir_int(ir, 0), 0));

    tslt_guards outside = ir->guards;
    TSLT_IR_NEED(ir, tslt_guards_add(ir->arena, &ir->guards, body->guard));
    step(user, next.at, body->inputs.at[count]);
    for (size_t i = 0; i <= count; i++)
        body->outputs.at[i] = tslt_ir_apply(ir, "Identity", TSLT_VALS(next.at[i < count ? i : 0]));
    ir->guards = outside;

    tslt_ir_node *scan = tslt_ir_add_node(ir, "Scan", inputs, count + 1);
    scan->bodies = body;
    scan->body_count = 1;
    tslt_ir_set_int(ir, scan, "num_scan_inputs", 1);
    for (size_t i = 0; i < count; i++)
        tslt_ir_output(scan, i, like(ir, states.at[i]));
    tslt_ints shape =
        tslt_ints_join(ir, TSLT_INTS(sequence->shape[0]), tslt_val_shape(states.at[0]));
    return tslt_ir_output(scan, count, tslt_ir_value(ir, states.at[0]->dtype, shape));
}
