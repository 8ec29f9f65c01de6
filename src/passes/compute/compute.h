/* --compute: mixed precision. fragile.c finds the nodes that must keep their type, and convert.c
 * gives the others the new one, with Casts in between. */
#ifndef TSLT_PASSES_COMPUTE_COMPUTE_H
#define TSLT_PASSES_COMPUTE_COMPUTE_H

#include "passes/editor.h"

/* Sets the `mark` of each node that a narrower type would harm, and uses those of the values. */
void tslt_mark_fragile(tslt_editor *editor, tslt_dtype narrow);

/* The number with which a ConstantOfShape fills its result. False if that is not known. */
bool tslt_read_fill(tslt_editor *editor, const tslt_edit_node *node, double *out);

#endif
