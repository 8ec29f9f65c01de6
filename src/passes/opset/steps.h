/* What each opset changes in an operator, and how a node is rewritten to mean the same there. */
#ifndef TSLT_PASSES_OPSET_STEPS_H
#define TSLT_PASSES_OPSET_STEPS_H

#include "passes/editor.h"

typedef struct tslt_raised_node {
    tslt_editor *editor;
    tslt_edit_node *node;
    int64_t to;         /* the opset at which it ends up */
    bool only_enlarges; /* it was an Upsample */
} tslt_raised_node;

typedef struct tslt_opset_step {
    const char *ops;
    int64_t opset;
    /* Gives NULL, or why the node cannot be made to mean the same. */
    const char *(*rewrite)(tslt_raised_node *raised);
} tslt_opset_step;

/* In the order of their opsets. All other new versions only add types, inputs, or attributes whose
 * defaults keep the old meaning. */
extern const tslt_opset_step tslt_opset_steps[];
extern const size_t tslt_opset_step_count;

#endif
