/* Listing weights and their uses. */
#include "formats/onnx/reader.h"
#include "graph/elements.h"
#include "passes/weights/exporters.h"

#define NONE TSLT_GRAPH_NONE
#define MOST_COPIES 8 /* in a row, that a use is followed through */

extern const tslt_format tslt_format_onnx;

typedef struct lister {
    tslt_arena *arena;
    const tslt_resolved_graph *graph;
    tslt_weights *weights;
    tslt_error *error;
} lister;

typedef struct input_row {
    const char *ops;
    uint32_t input;
    tslt_weight_job job;
    const char *leaf;
} input_row;

#define ROW(op_list, index, its_job, its_leaf)                                                     \
    { .ops = op_list, .input = index, .job = TSLT_WEIGHT_##its_job, .leaf = its_leaf }
#define KERNELS " Conv ConvTranspose Gemm "
#define NORMS " LayerNormalization BatchNormalization GroupNormalization RMSNormalization "
#define RECURRENT " LSTM GRU RNN "

/* GroupNorm is exported as an InstanceNormalization of constants, so that is no sure layer. */
static const input_row inputs[] = {
    ROW(" MatMul ", 1, MATRIX, "weight"),
    ROW(" Add ", 0, ELEMENTWISE, "bias"),
    ROW(" Add ", 1, ELEMENTWISE, "bias"),
    ROW(" Mul ", 0, ELEMENTWISE, "weight"),
    ROW(" Mul InstanceNormalization ", 1, ELEMENTWISE, "weight"),
    ROW(" InstanceNormalization ", 2, ELEMENTWISE, "bias"),
    ROW(KERNELS, 1, KERNEL, "weight"),
    ROW(KERNELS, 2, KERNEL_BIAS, "bias"),
    ROW(NORMS "PRelu ", 1, PARAMETER, "weight"),
    ROW(NORMS, 2, PARAMETER, "bias"),
    ROW(NORMS, 3, PARAMETER, "running_mean"),
    ROW(NORMS, 4, PARAMETER, "running_var"),
    ROW(" Gather ", 0, TABLE, "weight"),
    ROW(" Transpose ", 0, OTHER, "weight"),
    ROW(RECURRENT, 1, RECURRENT_INPUT, NULL),
    ROW(RECURRENT, 2, RECURRENT_HIDDEN, NULL),
    ROW(RECURRENT, 3, RECURRENT_BIAS, NULL),
};

static bool feeds_batch_norm(const tslt_resolved_graph *graph, const tslt_graph_node *node) {
    uint32_t output = tslt_graph_output(node, 0);
    const tslt_graph_value *value = output == NONE ? NULL : &graph->values[output];
    uint32_t user = value && value->use_count ? graph->uses[value->first_use].node : NONE;
    return user != NONE && tslt_graph_node_is(&graph->nodes[user], "BatchNormalization");
}

static tslt_status describe_use(const lister *self, tslt_weight_use *use) {
    /* ONNX orders an LSTM's gates i, o, f, c and a GRU's z, r, h; PyTorch i, f, c, o and r, z, h.
     */
    static const uint8_t lstm_gates[] = {0, 3, 1, 2}, gru_gates[] = {1, 0, 2};
    const tslt_graph_node *node = &self->graph->nodes[use->node];
    tslt_string op = tslt_onnx_node_op_type(node->message);
    for (const input_row *row = inputs; row < inputs + TSLT_COUNT(inputs) && !use->leaf; row++)
        if (row->input == use->input && tslt_string_among(op, row->ops)) {
            use->job = row->job;
            use->leaf = row->leaf;
        }
    use->channel_axis =
        tslt_string_is(op, "ConvTranspose") ||
        (tslt_string_is(op, "Gemm") && !tslt_onnx_find_int(node->message, "transB", 0));
    use->is_normalised = feeds_batch_norm(self->graph, node);
    use->gate_count = tslt_string_is(op, "LSTM") ? 4 : tslt_string_is(op, "GRU") ? 3 : 1;
    use->gates = use->gate_count == 3 ? gru_gates : lstm_gates;
    if (use->input == (tslt_string_is(op, "DequantizeLinear") ? 0 : 1) &&
        tslt_string_among(op, " DequantizeLinear MatMulInteger ConvInteger MatMulNBits "))
        self->weights->items[use->weight].is_quantised = true;
    if (use->input == 3 && tslt_string_among(op, " QLinearConv QLinearMatMul "))
        self->weights->items[use->weight].is_quantised = true;
    return tslt_exporters_describe_node(self->arena, node->message, use, self->error);
}

/* Adds the uses of `value`, which is the weight or a copy or cast of it, as `model` says. */
static tslt_status follow(lister *self, uint32_t value, tslt_weight_use model, unsigned depth) {
    const tslt_resolved_graph *graph = self->graph;
    const tslt_graph_value *about = &graph->values[value];
    for (uint32_t i = 0; i < about->use_count; i++) {
        tslt_graph_use taken = graph->uses[about->first_use + i];
        const tslt_graph_node *node = taken.node == NONE ? NULL : &graph->nodes[taken.node];
        uint32_t output = node ? tslt_graph_output(node, 0) : NONE;
        tslt_weight_use use = model;
        /* Only one Cast is followed, so that one Cast can stand for the way to a new weight. */
        bool is_cast = node && tslt_graph_node_is(node, "Cast") &&
                       model.dtype == self->weights->items[model.weight].tensor->dtype;
        if (output != NONE && depth < MOST_COPIES && !graph->values[output].is_output &&
            !graph->values[output].is_duplicate &&
            (is_cast || tslt_graph_node_is(node, "Identity"))) {
            if (is_cast)
                use.dtype = tslt_onnx_dtype_of((int32_t)tslt_onnx_find_int(node->message, "to", 0));
            if (tslt_exporters_is_alias(graph, node)) {
                use.is_alias = true;
                use.name = graph->values[output].name;
                use.copy = output;
            }
            TSLT_TRY(follow(self, output, use, depth + 1));
            continue;
        }
        use.node = taken.node;
        use.input = taken.index;
        if (node)
            TSLT_TRY(describe_use(self, &use));
        TSLT_NEED(TSLT_PUSH(self->arena, self->weights->uses, use), self->error);
    }
    return TSLT_OK;
}

/* --dtype names the output of its Cast after the weight. */
static bool is_narrowed(const tslt_resolved_graph *graph, const tslt_graph_value *weight) {
    uint32_t user = weight->use_count == 1 ? graph->uses[weight->first_use].node : NONE;
    if (user == NONE || !tslt_graph_node_is(&graph->nodes[user], "Cast") ||
        tslt_graph_output(&graph->nodes[user], 0) == NONE)
        return false;
    tslt_string cast = graph->values[tslt_graph_output(&graph->nodes[user], 0)].name;
    return cast.size > weight->name.size && memmem(cast.data, cast.size, "_cast", strlen("_cast"));
}

/* Tells the uses of one node about each other. */
static tslt_status link_uses(const lister *self) {
    tslt_weights *weights = self->weights;
    size_t(*of_node)[2] = tslt_arena_zeroed(self->arena, self->graph->node_count, sizeof *of_node);
    TSLT_NEED(of_node, self->error);
    for (size_t i = 0; i < weights->uses.count; i++) {
        const tslt_weight_use *use = &weights->uses.items[i];
        if (use->job == TSLT_WEIGHT_KERNEL || use->job == TSLT_WEIGHT_RECURRENT_INPUT)
            of_node[use->node][0] = i + 1;
        if (use->job == TSLT_WEIGHT_KERNEL_BIAS)
            of_node[use->node][1] = i + 1;
    }
    for (size_t i = 0; i < weights->uses.count; i++) {
        tslt_weight_use *use = &weights->uses.items[i];
        if (use->node != NONE) {
            use->first = of_node[use->node][0] ? of_node[use->node][0] - 1 : TSLT_ABSENT;
            use->bias = of_node[use->node][1] ? of_node[use->node][1] - 1 : TSLT_ABSENT;
        }
    }
    return TSLT_OK;
}

static tslt_status add_weight(lister *self, size_t index) {
    tslt_weights *weights = self->weights;
    tslt_weight *weight = &weights->items[index];
    const tslt_tensor *tensor = weights->file->tensors.items[index];
    *weight = (tslt_weight){.tensor = tensor,
                            .first_use = weights->uses.count,
                            .value = self->graph ? self->graph->tensors[index].value : NONE};
    tslt_weight_use use = {.weight = index,
                           .name = tensor->name,
                           .first = TSLT_ABSENT,
                           .bias = TSLT_ABSENT,
                           .node = NONE,
                           .copy = NONE,
                           .dtype = tensor->dtype};
    if (self->graph && self->graph->is_sound && weight->value != NONE) {
        TSLT_TRY(follow(self, weight->value, use, 0));
        weight->is_narrowed = is_narrowed(self->graph, &self->graph->values[weight->value]);
    }
    if (weights->uses.count == weight->first_use)
        TSLT_NEED(TSLT_PUSH(self->arena, weights->uses, use), self->error);
    weight->use_count = weights->uses.count - weight->first_use;
    return TSLT_OK;
}

tslt_status tslt_weights_list(tslt_arena *arena, const tslt_file *file, tslt_weights *out,
                              tslt_error *error) {
    size_t count = file->tensors.count;
    *out = (tslt_weights){
        .file = file, .items = TSLT_NEW_ARRAY(arena, tslt_weight, count), .count = count};
    TSLT_NEED(out->items, error);
    tslt_resolved_graph *graph = NULL;
    if (file->format == &tslt_format_onnx && file->has_graph && !file->collection)
        TSLT_TRY(tslt_graph_resolve(arena, tslt_onnx_root_of(file).message, &graph, error));
    lister self = {.arena = arena, .graph = graph, .weights = out, .error = error};
    for (size_t i = 0; i < count; i++)
        TSLT_TRY(add_weight(&self, i));
    if (!graph)
        return TSLT_OK;
    TSLT_TRY(link_uses(&self));
    return tslt_exporters_describe_weights(arena, graph, out, error);
}
