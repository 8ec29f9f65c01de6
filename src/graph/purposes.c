#include "graph/purposes.h"

#include "graph/elements.h"
#include "graph/mentions.h"

#define NONE TSLT_GRAPH_NONE

/* The inputs that shape inference reads and that may be long. Others, such as axes, are short. */
static const struct {
    const char *ops;
    size_t input;
} shape_inputs[] = {
    {" ConstantOfShape OneHot ", 0},
    {" Expand Pad Reshape Split SplitToSequence Tile ", 1},
};

/* ONNX Runtime removes these, and then infers again. */
static const char copies[] = " Cast Identity ";
static const char scale_steps[] = " Cast Concat Div Expand Flatten Gather Identity Mul Reciprocal "
                                  "Reshape Slice Split Squeeze Tile Transpose Unsqueeze ";

typedef struct finder {
    tslt_arena *arena;
    const tslt_resolved_graph *graph;
    uint8_t *purposes;
    uint32_t *first_call, *next_call; /* for each function a node, and for each node the next */
    TSLT_LIST(uint32_t) pending;
    bool failed;
} finder;

static void mark(finder *self, uint32_t value, unsigned purposes) {
    if (value == NONE || !(purposes & ~self->purposes[value]))
        return;
    self->purposes[value] |= purposes;
    self->failed |= !TSLT_PUSH(self->arena, self->pending, value);
}

bool tslt_op_is_quantised(tslt_string op) {
    static const char *const parts[] = {"uantiz", "Integer", "NBits", "Bnb4", "FpQ4", "Float8"};
    for (size_t i = 0; i < TSLT_COUNT(parts); i++)
        if (op.size && memmem(op.data, op.size, parts[i], strlen(parts[i])))
            return true;
    /* QLinearConv, QGemm, QAttention and the like. */
    return op.size > 1 && op.data[0] == 'Q' && op.data[1] >= 'A' && op.data[1] <= 'Z';
}

static const tslt_graph_node *producer_of(const tslt_resolved_graph *graph, uint32_t value) {
    uint32_t node = value == NONE ? NONE : graph->values[value].producer;
    return node == NONE ? NULL : &graph->nodes[node];
}

/* Whether a value is quantised integers that were cast to floats, less any zero point. */
static bool is_unscaled(const tslt_resolved_graph *graph, uint32_t value) {
    const tslt_graph_node *node = producer_of(graph, value);
    if (node && tslt_graph_node_is(node, "Sub"))
        node = producer_of(graph, tslt_graph_input(node, 0));
    if (!node || !tslt_graph_node_is(node, "Cast") || tslt_graph_input(node, 0) == NONE)
        return false;
    value = node->inputs[0];
    if ((node = producer_of(graph, value)) && tslt_graph_node_is(node, "Gather"))
        node = producer_of(graph, value = tslt_graph_input(node, 0));
    if (node && tslt_op_is_quantised(tslt_onnx_node_op_type(node->message)))
        return true;
    uint32_t tensor = value == NONE ? NONE : graph->values[value].tensor;
    if (tensor == NONE || graph->tensors[tensor].is_sparse)
        return false;
    tslt_dtype dtype =
        tslt_onnx_dtype_of(tslt_onnx_tensor_data_type(graph->tensors[tensor].message));
    return dtype != TSLT_BOOL && tslt_dtype_bits(dtype) <= 8;
}

static void mark_inputs(finder *self, const tslt_graph_node *node) {
    tslt_string op = tslt_onnx_node_op_type(node->message);
    for (size_t i = 0; i < TSLT_COUNT(shape_inputs); i++)
        if (tslt_string_among(op, shape_inputs[i].ops))
            mark(self, tslt_graph_input(node, shape_inputs[i].input), TSLT_PURPOSE_SHAPE);
    for (uint32_t i = tslt_op_is_quantised(op) ? 1 : node->input_count; i < node->input_count; i++)
        mark(self, node->inputs[i], TSLT_PURPOSE_SCALE);
    for (uint32_t i = 0; i < 2 && node->input_count == 2 && tslt_string_is(op, "Mul"); i++)
        if (is_unscaled(self->graph, node->inputs[i]))
            mark(self, node->inputs[1 - i], TSLT_PURPOSE_SCALE);
}

static void mark_scale(void *user, uint32_t value) {
    mark(user, value, TSLT_PURPOSE_SCALE);
}

static void mark_output(finder *self, uint32_t scope, size_t index, unsigned purposes) {
    if (scope != NONE && index < self->graph->scopes[scope].output_count)
        mark(self, self->graph->scopes[scope].outputs[index], purposes);
}

/* Passes a value's purposes on to what it comes from. */
static void follow(finder *self, uint32_t value) {
    const tslt_resolved_graph *graph = self->graph;
    unsigned purposes = self->purposes[value];
    uint32_t scope = graph->values[value].scope, index = 0;
    if (graph->values[value].producer == NONE) {
        /* Inputs are the first values of their scope. */
        for (uint32_t call = self->first_call[scope]; call != NONE; call = self->next_call[call])
            mark(self,
                 tslt_graph_input(&graph->nodes[call], value - graph->scopes[scope].first_value),
                 purposes);
        return;
    }
    const tslt_graph_node *node = &graph->nodes[graph->values[value].producer];
    while (tslt_graph_outputs(node)[index] != value)
        index++;
    tslt_string op = tslt_onnx_node_op_type(node->message);
    mark_output(self, tslt_graph_callee(graph, node->message), index, purposes);
    for (uint32_t body = node->first_body; body != NONE && tslt_string_is(op, "If");
         body = graph->scopes[body].next_body)
        mark_output(self, body, index, purposes);
    if (!tslt_string_among(op, copies))
        purposes &= tslt_string_among(op, scale_steps) ? TSLT_PURPOSE_SCALE : 0;
    for (uint32_t i = 0; i < node->input_count; i++)
        mark(self, node->inputs[i], purposes);
}

tslt_status tslt_graph_find_purposes(tslt_arena *arena, const tslt_resolved_graph *graph,
                                     const uint8_t **out, tslt_error *error) {
    finder self = {.arena = arena,
                   .graph = graph,
                   .purposes = TSLT_NEW_ARRAY(arena, uint8_t, graph->value_count),
                   .first_call = TSLT_NEW_ARRAY(arena, uint32_t, graph->scope_count),
                   .next_call = TSLT_NEW_ARRAY(arena, uint32_t, graph->node_count)};
    TSLT_NEED(self.purposes && self.first_call && self.next_call, error);
    for (uint32_t i = 0; i < graph->scope_count; i++)
        self.first_call[i] = NONE;
    tslt_graph_each_annotated(graph, mark_scale, &self);
    for (uint32_t i = 0; i < graph->node_count; i++) {
        uint32_t callee = tslt_graph_callee(graph, graph->nodes[i].message);
        if (callee == NONE) {
            mark_inputs(&self, &graph->nodes[i]);
            continue;
        }
        self.next_call[i] = self.first_call[callee];
        self.first_call[callee] = i;
    }
    while (self.pending.count)
        follow(&self, self.pending.items[--self.pending.count]);
    TSLT_NEED(!self.failed, error);
    *out = self.purposes;
    return TSLT_OK;
}
