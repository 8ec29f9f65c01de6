/* What the checker of the onnx package works out, which is less than the engine does.
 *
 * ONNX Runtime tolerates a wrongly declared shape, so one that the checker cannot see stops no
 * known reader and is only a warning. To tell, a model that has one is inferred again, by these
 * limits. */
#include "graph/infer/engine.h"

static void forget_shape(tslt_value_type *type) {
    type->rank = TSLT_UNKNOWN_RANK;
    type->shape = NULL;
    tslt_type_forget_elements(type);
}

void tslt_limit_to_checker(tslt_call *call) {
    tslt_string op = tslt_string_of(call->op->name);
    bool has_no_rule = call->op->domain == TSLT_DOMAIN_MICROSOFT ||
                       tslt_string_among(op, " DictVectorizer FeatureVectorizer Gradient ") ||
                       call->is_beyond_checker;
    /* Without the numbers that decide a shape, most of its rules give nothing. */
    bool is_partial =
        tslt_string_among(op, " Col2Im ConstantOfShape DFT Expand MaxUnpool OneHot Range ");
    bool has_rank = tslt_string_among(op, " Pad Resize Slice Tile TopK Upsample ") ||
                    (tslt_string_is(op, "Reshape") && call->op->since >= 14);
    for (size_t i = 0; i < call->output_count; i++) {
        tslt_value_type *type = &call->outputs[i];
        if (type->marks & TSLT_MARK_COMPUTED)
            tslt_type_forget_elements(type);
        if (type->inner && type->inner->marks & TSLT_MARK_ABSENT) {
            tslt_value_type unshaped = *type->inner;
            unshaped.marks = 0;
            type->inner = tslt_call_keep(call, &unshaped);
        }
        if (has_no_rule || (call->lacks_numbers && !is_partial && !has_rank))
            forget_shape(type);
        else if ((call->lacks_numbers && has_rank) || (i && tslt_string_is(op, "Unique")))
            tslt_call_shape(call, i, type->rank, NULL);
    }
}

const tslt_inference *tslt_checker_inference(tslt_engine *engine) {
    if (!engine->checker && engine->status == TSLT_OK) {
        tslt_infer_options options = {
            .checks_declarations = true, .uses_defaults = true, .is_as_checker = true};
        engine->status = tslt_graph_infer(engine->arena, engine->graph, &options, &engine->checker,
                                          &engine->error);
    }
    return engine->status == TSLT_OK ? engine->checker : NULL;
}
