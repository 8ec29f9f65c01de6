/* The translation of one node. */
#ifndef TSLT_TRANSLATE_SAMEDIFF_STEP_H
#define TSLT_TRANSLATE_SAMEDIFF_STEP_H

#include "translate/samediff/rules/rules.h"
#include "translate/samediff/source.h"

typedef struct tslt_step {
    const tslt_file *file;
    tslt_sd_node *node;
    const tslt_sd_rule *rule;
    size_t first_node;  /* the index of the first ONNX node that it made */
    size_t inputs_read; /* one past the last that its rule has read */
} tslt_step;

/* The variable's value, which is made here for a weight or a placeholder. If its node was refused,
 * this one is too, with an empty reason. */
tslt_val *tslt_step_value(tslt_ir *ir, tslt_sd_variable *variable);

/* A copy of `value` under the variable's name. */
tslt_val *tslt_step_named_copy(tslt_ir *ir, tslt_val *value, const tslt_sd_variable *variable);

/* These translate ir->step->node: one that has a rule, and one of any other role. */
void tslt_step_apply_rule(tslt_ir *ir);
void tslt_step_control(tslt_ir *ir);

#endif
