#include "formats/onnx/output_types.h"

#include "graph/infer/infer.h"

#define REMEMBERED 251

/* A graph has many values and few types, so the latest ones are shared. */
struct tslt_onnx_output_types {
    tslt_arena *arena;
    tslt_inference *inference;
    struct {
        const tslt_value_type *inferred;
        const tslt_output_type *made;
    } types[REMEMBERED];
    struct {
        tslt_length length;
        tslt_string text;
    } expressions[REMEMBERED];
};

tslt_status tslt_onnx_output_types_new(tslt_arena *scratch, const tslt_resolved_graph *graph,
                                       tslt_arena *arena, tslt_onnx_output_types **out,
                                       tslt_error *error) {
    /* With this, declarations fill in what inference cannot tell, unless they conflict with it. */
    static const tslt_infer_options options = {.checks_declarations = true};
    *out = TSLT_NEW(scratch, tslt_onnx_output_types);
    TSLT_NEED(*out, error);
    (*out)->arena = arena;
    return tslt_graph_infer(scratch, graph, &options, &(*out)->inference, error);
}

/* False if memory runs out, here and below. */
static bool make_length(tslt_onnx_output_types *self, tslt_length length, tslt_axis_length *out) {
    *out = (tslt_axis_length){.number = tslt_length_is_number(length) ? length : -1};
    if (tslt_length_is_number(length) || !tslt_length_is_resolved(self->inference->lengths, length))
        return true;
    size_t at = (uint64_t)length % REMEMBERED;
    if (self->expressions[at].length != length) {
        tslt_buffer text = {0};
        tslt_length_append(&text, self->inference->lengths, length);
        self->expressions[at].length = length;
        self->expressions[at].text = tslt_buffer_finish(&text, self->arena);
    }
    out->expression = self->expressions[at].text;
    return out->expression.data;
}

static bool make_type(tslt_onnx_output_types *self, const tslt_value_type *type,
                      tslt_output_type *out) {
    *out = (tslt_output_type){.rank = type->rank};
    if (type->kind == TSLT_VALUE_TENSOR) {
        out->dtype = type->dtype;
        out->name = type->dtype ? tslt_dtype_name(type->dtype) : NULL;
    } else if (type->kind) {
        tslt_buffer text = {0};
        tslt_type_append(&text, NULL, type);
        if (!(out->name = tslt_buffer_finish(&text, self->arena).data))
            return false;
    }
    tslt_axis_length *shape =
        TSLT_NEW_ARRAY(self->arena, tslt_axis_length, type->rank > 0 ? type->rank : 0);
    out->shape = shape;
    for (int i = 0; shape && i < type->rank; i++)
        if (!make_length(self, type->shape[i], &shape[i]))
            return false;
    return shape;
}

tslt_status tslt_onnx_output_types_of(tslt_onnx_output_types *self, const tslt_graph_node *node,
                                      const tslt_output_type *const **out, tslt_error *error) {
    const tslt_output_type **types =
        TSLT_NEW_ARRAY(self->arena, const tslt_output_type *, node->output_count);
    TSLT_NEED(*out = types, error);
    for (size_t i = 0; i < node->output_count; i++) {
        const tslt_value_type *inferred =
            tslt_inferred(self->inference, tslt_graph_output(node, i));
        size_t at = (uintptr_t)inferred % REMEMBERED;
        if (self->types[at].inferred != inferred) {
            tslt_output_type *made = TSLT_NEW(self->arena, tslt_output_type);
            TSLT_NEED(made && make_type(self, inferred, made), error);
            self->types[at].inferred = inferred;
            self->types[at].made = made;
        }
        types[i] = self->types[at].made;
    }
    return TSLT_OK;
}
