/* What the parts of --simplify share. A rule looks at one node, all of whose inputs are simplified
 * already, and gives true if it has changed or removed that node. */
#ifndef TSLT_PASSES_SIMPLIFY_SIMPLIFY_H
#define TSLT_PASSES_SIMPLIFY_SIMPLIFY_H

#include "passes/editor.h"

typedef bool tslt_simplify_fn(tslt_editor *editor, tslt_edit_node *node);

/* A constant of this many bytes takes about the room of the node that it replaces. */
#define TSLT_FREE_CONSTANT 128

/* How many lazy tensors one round may stack, since reading them recurses. */
#define TSLT_MOST_DEPTH 4

/* The bits of a value's `mark`. */
enum {
    TSLT_MARK_DEPTH = 0xFF,    /* how many lazy tensors this round has stacked in it */
    TSLT_MARK_COMPARED = 0x100 /* with the other small constants */
};

/* ---- simplify.c ---- */

/* Puts `value` in the place of the node's first output, and removes the node if it can. */
bool tslt_simplify_bypass(tslt_editor *editor, tslt_edit_node *node, tslt_edit_value *value);

/* The node that makes the value, if that is this operator and its types are known. */
tslt_edit_node *tslt_simplify_producer(const tslt_edit_value *value, const char *op);

/* The same, if the value has no use but one, in the same scope. */
tslt_edit_node *tslt_simplify_own_producer(const tslt_edit_value *value, const char *op);

/* Gives an input of the node other constant values. Its name stays if nothing else uses it. */
void tslt_simplify_set_constant(tslt_editor *editor, tslt_edit_node *node, size_t index,
                                const tslt_tensor *tensor);

/* A list of integers that is an attribute or, in later opsets, an input. False if only a run can
 * tell. If there is neither, the count is 0. */
bool tslt_simplify_ints(tslt_editor *editor, const tslt_edit_node *node, const char *attribute,
                        size_t input, const int64_t **out, size_t *count);

/* ---- arithmetic.c ---- */

#define TSLT_MOST_OPERANDS 3

/* Puts the results in `a`. */
typedef void tslt_formula(size_t count, double *a, const double *b, const double *c);

tslt_formula tslt_formula_copy, tslt_formula_Mul;

/* The formula of an elementwise node, or NULL. */
tslt_formula *tslt_formula_of(const tslt_edit_node *node, tslt_dtype result);

typedef struct tslt_arithmetic {
    tslt_formula *formula;
    const tslt_tensor *operands[TSLT_MOST_OPERANDS]; /* broadcast to `shape`; NULL after the last */
    tslt_dtype dtype;
    size_t rank;
    const int64_t *shape;
} tslt_arithmetic;

/* A tensor of the results, lazy if it is large. NULL if they might not be those of a run. */
const tslt_tensor *tslt_arithmetic_result(tslt_editor *editor, const tslt_arithmetic *job);

/* ---- fold.c, identities.c, linear.c and spelled_out.c ---- */

tslt_simplify_fn tslt_fold_node;
tslt_simplify_fn tslt_drop_copy, tslt_drop_same_shape, tslt_drop_slice, tslt_drop_pad,
    tslt_drop_dropout, tslt_drop_neutral, tslt_choose_where, tslt_simplify_cast,
    tslt_simplify_cast_like, tslt_simplify_transpose, tslt_simplify_reshape, tslt_simplify_expand,
    tslt_simplify_concat, tslt_inline_branch;
tslt_simplify_fn tslt_fuse_batch_norm, tslt_fuse_scale_or_shift, tslt_fuse_gemm,
    tslt_fuse_transposes, tslt_fuse_pad;
tslt_simplify_fn tslt_fuse_layer_norm, tslt_fuse_layer_norm_bias, tslt_fuse_gelu;

/* ---- share.c ---- */

/* What has been met so far, by its hash. A zeroed one is empty. */
typedef struct tslt_seen {
    tslt_map places;
    TSLT_LIST(struct tslt_seen_entry) entries;
} tslt_seen;

/* Makes the node take the first of any equal small constants. */
void tslt_share_inputs(tslt_editor *editor, tslt_seen *seen, tslt_edit_node *node);

/* Replaces a node by an earlier one that gives the same. */
bool tslt_share_node(tslt_editor *editor, tslt_seen *seen, tslt_edit_node *node);

/* Makes equal large initializers one. */
void tslt_share_weights(tslt_editor *editor);

#endif
