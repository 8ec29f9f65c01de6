/* --simplify: rounds of inference and of rules, until no rule applies. */
#include "passes/simplify/simplify.h"

#include "passes/passes.h"

#define MOST_ROUNDS 8

bool tslt_simplify_bypass(tslt_editor *editor, tslt_edit_node *node, tslt_edit_value *value) {
    if (!value)
        return false;
    tslt_edit_replace(editor, node->outputs[0], value);
    tslt_edit_remove_if_unused(editor, node);
    return true;
}

/* The rules rely on what inference has checked. */
static bool is_understood(const tslt_edit_node *node) {
    return node->schema && tslt_edit_type(tslt_edit_result(node, 0))->dtype &&
           !tslt_edit_has_reference(node);
}

tslt_edit_node *tslt_simplify_producer(const tslt_edit_value *value, const char *op) {
    tslt_edit_node *node = value ? value->producer : NULL;
    return tslt_edit_is(node, op) && is_understood(node) && node->outputs[0] == value ? node : NULL;
}

tslt_edit_node *tslt_simplify_own_producer(const tslt_edit_value *value, const char *op) {
    const tslt_edit_node *user = tslt_edit_only_user(value);
    return user && user->scope == value->scope ? tslt_simplify_producer(value, op) : NULL;
}

void tslt_simplify_set_constant(tslt_editor *editor, tslt_edit_node *node, size_t index,
                                const tslt_tensor *tensor) {
    tslt_edit_value *old = tslt_edit_input(node, index);
    if (tslt_edit_constant(old) && tslt_edit_only_user(old))
        tslt_edit_set_tensor(editor, old, tensor);
    else
        tslt_edit_set_input(
            editor, node, index,
            tslt_edit_add_tensor(editor, node->scope, node->outputs[0]->name, "_constant", tensor));
}

bool tslt_simplify_ints(tslt_editor *editor, const tslt_edit_node *node, const char *attribute,
                        size_t input, const int64_t **out, size_t *count) {
    const tslt_edit_value *value = tslt_edit_input(node, input);
    if (!value) {
        *out = tslt_edit_ints(editor, node, attribute, count);
        return true;
    }
    *out = tslt_edit_read(editor, value, TSLT_INT64, (uint64_t)2 * TSLT_MAX_RANK);
    *count = *out ? value->tensor->count : 0;
    return *out;
}

typedef struct rules {
    const char *ops;
    tslt_simplify_fn *in_turn[5];
} rules;

static const rules table[] = {
    {" Add ",
     {tslt_drop_neutral, tslt_fuse_scale_or_shift, tslt_fuse_gemm, tslt_fuse_layer_norm_bias}},
    {" Mul ", {tslt_drop_neutral, tslt_fuse_scale_or_shift, tslt_fuse_layer_norm, tslt_fuse_gelu}},
    {" Div Sub ", {tslt_drop_neutral, tslt_fuse_scale_or_shift}},
    {" And Or Pow ", {tslt_drop_neutral}},
    {" BatchNormalization ", {tslt_fuse_batch_norm}},
    {" Cast ", {tslt_simplify_cast}},
    {" CastLike ", {tslt_simplify_cast_like}},
    {" Concat ", {tslt_drop_copy, tslt_simplify_concat}},
    {" Conv ", {tslt_fuse_pad}},
    {" Dropout ", {tslt_drop_dropout}},
    {" Expand ", {tslt_drop_same_shape, tslt_simplify_expand}},
    {" Flatten Squeeze Tile Unsqueeze ", {tslt_drop_same_shape}},
    {" Gemm ", {tslt_fuse_transposes}},
    {" Identity Max Mean Min Sum ", {tslt_drop_copy}},
    {" Pad ", {tslt_drop_pad}},
    {" Reshape ", {tslt_drop_same_shape, tslt_simplify_reshape}},
    {" Slice ", {tslt_drop_slice}},
    {" Split ", {tslt_drop_same_shape}},
    {" Transpose ", {tslt_simplify_transpose}},
    {" Where ", {tslt_choose_where}},
};

typedef struct round {
    tslt_op_table rules;
    tslt_seen seen;
    bool is_first;
} round;

static void simplify_node(tslt_editor *editor, tslt_edit_node *node, void *user) {
    round *self = user;
    tslt_edit_value *result = tslt_edit_result(node, 0);
    if (tslt_edit_is(node, "Constant")) {
        /* A function can hold constants in no other way. */
        if (tslt_edit_constant(result) && node->scope->function != node->scope)
            tslt_edit_set_tensor(editor, result, result->tensor);
        return;
    }
    tslt_share_inputs(editor, &self->seen, node);
    if (tslt_edit_is(node, "If") && tslt_inline_branch(editor, node))
        return;
    if (!is_understood(node) || node->scope->opset < 7)
        return;
    const rules *row = node->is_standard ? tslt_op_table_find(editor, &self->rules, node) : NULL;
    /* These come before folding, which would give a copied constant the name of its copy. */
    for (size_t i = 0; row && row->in_turn[i] && editor->status == TSLT_OK; i++)
        if (row->in_turn[i](editor, node))
            break;
    if (!node->is_removed && editor->status == TSLT_OK && is_understood(node) &&
        !tslt_fold_node(editor, node))
        tslt_share_node(editor, &self->seen, node);
}

static void run_round(tslt_editor *editor, void *user) {
    round self = {.rules = TSLT_OP_TABLE(table), .is_first = *(const bool *)user};
    /* Dead nodes would count as users of values. */
    if (self.is_first)
        tslt_edit_prune(editor);
    tslt_edit_visit(editor, simplify_node, &self);
    tslt_edit_prune(editor);
    if (!self.is_first)
        return;
    tslt_share_weights(editor);
    tslt_edit_prune(editor);
}

tslt_status tslt_pass_simplify(const tslt_file *file, const tslt_options *options, tslt_file **out,
                               tslt_error *error) {
    tslt_status status = TSLT_OK;
    *out = NULL;
    for (int count = 0; count < MOST_ROUNDS; count++) {
        tslt_file *next;
        tslt_edit_job job = {.edit = run_round,
                             .user = &(bool){!count},
                             .needs_types = true,
                             .doubts_symbols = true};
        status = tslt_edit_model(*out ? *out : file, options, job, &next, error);
        if (status == TSLT_OK && !next)
            break;
        tslt_file_close(*out);
        *out = next;
        if (status != TSLT_OK)
            break;
    }
    return status;
}
