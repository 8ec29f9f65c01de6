/* Raising the opset of the default domain, exactly or not at all. */
#include "base/context.h"
#include "file/patterns.h"
#include "formats/onnx/store.h"
#include "passes/opset/steps.h"
#include "passes/passes.h"
#include "tensor/cast/cast.h"

#include <stdio.h>
#include <stdlib.h>

/* Before this, most operators broadcast by attributes that have since gone. */
#define OLDEST_RAISED 7
/* For a model that has no node of the default domain yet. */
#define OLDEST_ADDED 9
#define MOST_LISTED 10

typedef struct raiser {
    int64_t to, ir;
    const char *reason; /* the option that needs it */
    tslt_op_table steps;
    tslt_problems problems;
    size_t refused;
} raiser;

static const char *take_steps(raiser *self, tslt_raised_node *raised, int64_t from) {
    tslt_edit_node *node = raised->node;
    const tslt_opset_step *step = tslt_op_table_find(raised->editor, &self->steps, node);
    for (; step && step < tslt_opset_steps + tslt_opset_step_count; step++) {
        if (step->opset <= from || step->opset > raised->to ||
            !tslt_string_among(node->op, step->ops))
            continue;
        const char *cause = tslt_edit_has_reference(node)
                                ? "it takes an attribute from the call of its function"
                                : step->rewrite(raised);
        if (cause)
            return cause;
    }
    return NULL;
}

/* Gives NULL, or why the node cannot be raised. */
static const char *raise_node(raiser *self, tslt_editor *editor, tslt_edit_node *node) {
    if (node->scope->opset < OLDEST_RAISED)
        return "operators before opset 7 mean something else";
    const char *cause =
        take_steps(self, &(tslt_raised_node){.editor = editor, .node = node, .to = self->to},
                   node->scope->opset);
    if (cause)
        return cause;
    const tslt_operator *schema = tslt_operator_find(TSLT_DOMAIN_DEFAULT, node->op, self->to);
    if (!schema)
        return "it is not a known operator";
    return schema->is_removed ? "the operator has been removed" : NULL;
}

static void visit_node(tslt_editor *editor, tslt_edit_node *node, void *user) {
    raiser *self = user;
    if (!node->is_standard || node->is_new || node->callee || node->scope->opset >= self->to)
        return;
    const char *cause = raise_node(self, editor, node);
    if (cause && self->refused++ < MOST_LISTED)
        tslt_problems_add(&self->problems, "%s: %s", tslt_edit_node_text(node).text, cause);
}

static tslt_status raise_import(void *importer, uint32_t field, int64_t to, bool adds,
                                tslt_error *error) {
    tslt_pb_message *opset;
    for (size_t i = 0; i < tslt_pb_count(importer, field); i++) {
        const void *old = tslt_pb_get(importer, field, i).message;
        if (!tslt_onnx_is_default_domain(tslt_onnx_operator_set_id_domain(old)))
            continue;
        adds = false;
        TSLT_TRY(tslt_pb_mutable(importer, field, i, &opset, error));
        TSLT_TRY(tslt_onnx_operator_set_id_set_version((void *)opset, to, error));
    }
    if (!adds)
        return TSLT_OK;
    TSLT_TRY(tslt_pb_mutable(importer, field, TSLT_PB_END, &opset, error));
    return tslt_onnx_operator_set_id_set_version((void *)opset, to, error);
}

static void raise_imports(tslt_editor *editor, int64_t to) {
    tslt_error *error = editor->error;
    TSLT_EDIT(editor,
              raise_import(editor->model, TSLT_ONNX_MODEL_OPSET_IMPORT_FIELD, to, true, error));
    for (uint32_t i = 0; i < editor->graph->scope_count; i++) {
        const tslt_edit_scope *scope = &editor->scopes[i];
        void *function = NULL;
        if (scope->function != scope || scope->opset >= to)
            continue;
        TSLT_EDIT(editor, tslt_onnx_place_mutable(scope->place, TSLT_PB_MUTABLE(editor->model),
                                                  &function, error));
        TSLT_EDIT(editor,
                  raise_import(function, TSLT_ONNX_FUNCTION_OPSET_IMPORT_FIELD, to, false, error));
    }
}

static void raise_versions(tslt_editor *editor, void *user) {
    raiser *self = user;
    int64_t from = editor->scopes->opset;
    editor->is_changed = true;
    if (tslt_onnx_model_ir_version(editor->model) < self->ir)
        TSLT_EDIT(editor, tslt_onnx_model_set_ir_version(editor->model, self->ir, editor->error));
    if (from >= self->to)
        return;
    self->steps = (tslt_op_table){.rows = tslt_opset_steps,
                                  .count = tslt_opset_step_count,
                                  .row_size = sizeof *tslt_opset_steps};
    tslt_edit_visit(editor, visit_node, self);
    raise_imports(editor, self->to);
    if (self->refused > MOST_LISTED)
        tslt_problems_add(&self->problems, "and %zu more", self->refused - MOST_LISTED);
    char heading[200];
    snprintf(heading, sizeof heading,
             "%s needs opset %" PRId64 ", and raising the model from %" PRId64
             " would change its meaning",
             self->reason, self->to, from);
    tslt_edit_try(editor, tslt_problems_finish(&self->problems, heading,
                                               editor->status ? NULL : editor->error));
}

static int64_t opset_of(const tslt_file *file) {
    tslt_resolved_graph imports = {.model = tslt_onnx_root_of(file).message};
    return tslt_graph_opset(&imports, TSLT_GRAPH_MAIN, TSLT_LITERAL(""));
}

static tslt_status raise_to(const tslt_file *file, const tslt_options *options, raiser self,
                            tslt_file **out, tslt_error *error) {
    bool raises_opset = opset_of(file) < self.to;
    *out = NULL;
    if (raises_opset && options->opset && options->opset < self.to)
        return tslt_fail_argument(error,
                                  "%s needs opset %" PRId64 ", and --opset asks for %" PRId64,
                                  self.reason, self.to, options->opset);
    if (raises_opset)
        self.ir = (int64_t)tslt_max(self.ir, tslt_onnx_ir_of_opset(self.to));
    if (!raises_opset && tslt_onnx_model_ir_version(tslt_onnx_root_of(file).message) >= self.ir)
        return TSLT_OK;
    tslt_edit_job job = {.edit = raise_versions, .user = &self, .needs_types = raises_opset};
    return tslt_edit_model(file, options, job, out, error);
}

tslt_status tslt_raise_opset(const tslt_file *file, const tslt_options *options, int64_t opset,
                             const char *reason, tslt_file **out, tslt_error *error) {
    return raise_to(file, options, (raiser){.to = opset, .reason = reason}, out, error);
}

tslt_status tslt_pass_opset(const tslt_file *file, const tslt_options *options, tslt_file **out,
                            tslt_error *error) {
    int newest = tslt_releases.opsets[TSLT_DOMAIN_DEFAULT];
    if (options->opset > newest)
        return tslt_fail_argument(error, "--opset %" PRId64 " is past the newest, %d",
                                  options->opset, newest);
    if (options->opset < opset_of(file))
        return tslt_fail_refused(error, "--opset only raises, and the model has opset %" PRId64,
                                 opset_of(file));
    return tslt_raise_opset(file, options, options->opset, "--opset", out, error);
}

/* ---- The versions that --dtype and --layout need ---- */

static tslt_status add_cast_needs(raiser *needs, tslt_dtype dtype, tslt_error *error) {
    const tslt_onnx_element *element = tslt_onnx_element_of(dtype);
    if (!element->cast_opset)
        return tslt_fail_refused(error,
                                 "ONNX Runtime has no Cast for %s, so the model would not run; "
                                 "choose another type, or exempt such weights with --keep",
                                 tslt_dtype_name(dtype));
    needs->to = (int64_t)tslt_max(needs->to, element->cast_opset);
    needs->ir = (int64_t)tslt_max(needs->ir, element->ir);
    return TSLT_OK;
}

static bool may_be_cast(const tslt_tensor *tensor, tslt_dtype dtype) {
    return tensor->role == TSLT_ROLE_WEIGHT && tensor->dtype != dtype &&
           tslt_dtypes_are_akin(tensor->dtype, dtype) &&
           tslt_dtype_size(tensor->dtype, tensor->count) >= TSLT_ONNX_SMALL_TENSOR;
}

tslt_status tslt_pass_storage_versions(const tslt_file *file, const tslt_options *options,
                                       tslt_file **out, tslt_error *error) {
    raiser needs = {.reason = "the Cast that --dtype adds"};
    /* The writer raises the IR version further, but only the editor can take it past 3. */
    if (options->has_layout && options->layout != TSLT_DENSE)
        needs.ir = TSLT_ONNX_FREE_INITIALIZER_IR;
    bool *kept = calloc(file->tensors.count + 1, sizeof *kept);
    TSLT_NEED(kept, error);
    tslt_status status = tslt_patterns_match(file, "keep", &options->keep, kept, error);
    for (size_t i = 0; i < file->tensors.count && status == TSLT_OK; i++)
        if (!kept[i] && may_be_cast(file->tensors.items[i], options->dtype)) {
            status = add_cast_needs(&needs, options->dtype, error);
            status = status ? status : add_cast_needs(&needs, file->tensors.items[i]->dtype, error);
        }
    free(kept);
    TSLT_TRY(status);
    if (needs.to && !opset_of(file))
        needs.to = (int64_t)tslt_max(needs.to, OLDEST_ADDED);
    return raise_to(file, options, needs, out, error);
}
