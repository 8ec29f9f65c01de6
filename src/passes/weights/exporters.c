#include "passes/weights/exporters.h"

#include "base/buffer.h"

/* Takes the next string off a Python list of strings, such as "['', 'fc']". */
static bool take_quoted(tslt_string *list, tslt_string *out) {
    const char *open = list->size ? memchr(list->data, '\'', list->size) : NULL;
    const char *end = open ? list->data + list->size : NULL;
    const char *close = open ? memchr(open + 1, '\'', end - open - 1) : NULL;
    if (!close)
        return false;
    *out = (tslt_string){.data = open + 1, .size = close - open - 1};
    *list = (tslt_string){.data = close + 1, .size = end - close - 1};
    return true;
}

static bool has(tslt_string text, const char *part) {
    return text.size && memmem(text.data, text.size, part, strlen(part));
}

/* The tracing exporter names a node after its modules, as in /encoder/layer.0/query/MatMul. Inside
 * a Sequential each level repeats the one before: /blocks/blocks.0/blocks.0.0/MatMul. */
static tslt_string module_of_name(tslt_arena *arena, tslt_string name) {
    tslt_buffer module = {0};
    tslt_string before = {0};
    const char *end = name.data + name.size;
    for (const char *at = name.data + 1, *slash; (slash = memchr(at, '/', end - at));
         at = slash + 1) {
        tslt_string level = {.data = at, .size = slash - at};
        size_t repeated = before.size && level.size > before.size && at[before.size] == '.' &&
                                  memcmp(at, before.data, before.size) == 0
                              ? before.size + 1
                              : 0;
        tslt_buffer_text(&module, module.size ? "." : "");
        tslt_buffer_append(&module, at + repeated, level.size - repeated);
        before = level;
    }
    return tslt_buffer_finish(&module, arena);
}

tslt_status tslt_exporters_describe_node(tslt_arena *arena, const tslt_onnx_node *node,
                                         tslt_weight_use *use, tslt_error *error) {
    for (size_t i = 0; i < tslt_onnx_node_count_metadata_props(node); i++) {
        const tslt_onnx_string_string_entry *entry = tslt_onnx_node_metadata_props(node, i);
        tslt_string key = tslt_onnx_string_string_entry_key(entry), scope, last = {0};
        tslt_string text = tslt_onnx_string_string_entry_value(entry);
        if (tslt_string_is(key, "pkg.onnxscript.rewriter.rule_name"))
            use->is_folded |= has(text, "BatchNorm");
        if (!tslt_string_is(key, "pkg.torch.onnx.name_scopes"))
            continue;
        /* The modules from the outermost on, and then the operation. */
        for (; take_quoted(&text, &scope); last = scope)
            use->module = last;
        use->is_folded |= has(last, "batch_norm");
    }
    use->is_folded &= use->job == TSLT_WEIGHT_KERNEL || use->job == TSLT_WEIGHT_KERNEL_BIAS;
    tslt_string name = tslt_onnx_node_name(node);
    use->is_traced = !use->module.data && tslt_string_starts(name, "/");
    if (use->is_traced)
        TSLT_NEED((use->module = module_of_name(arena, name)).data, error);
    return TSLT_OK;
}

/* The default exporter names a value after the operation that made it, as in "mul" or "mul_2". */
static bool is_made_by(tslt_string name, const char *operations) {
    size_t size = name.size;
    while (size && name.data[size - 1] >= '0' && name.data[size - 1] <= '9')
        size--;
    if (size > 1 && size < name.size && name.data[size - 1] == '_')
        name.size = size - 1;
    return tslt_string_among(name, operations);
}

/* The origins are the parameters, and the values on the way from them to the weight. The transpose
 * inside a Linear is no operation of its own, and is called "val". */
static bool is_formula(const tslt_weight *weight) {
    size_t count = 0;
    for (size_t i = 0; i < weight->origins.count; i++)
        count += !is_made_by(weight->origins.items[i], " _to_copy to type_as clone detach alias ");
    return count > 1 ||
           (count && !is_made_by(weight->tensor->name, " val t transpose permute numpy_t "));
}

static tslt_status read_origins(tslt_arena *arena, const tslt_onnx_value_info *about,
                                tslt_weight *weight, tslt_error *error) {
    for (size_t i = 0; i < tslt_onnx_value_info_count_metadata_props(about); i++) {
        const tslt_onnx_string_string_entry *entry = tslt_onnx_value_info_metadata_props(about, i);
        tslt_string text = tslt_onnx_string_string_entry_value(entry), origin;
        if (!tslt_string_is(tslt_onnx_string_string_entry_key(entry),
                            "pkg.onnxscript.optimizer.folded_from"))
            continue;
        while (take_quoted(&text, &origin))
            TSLT_NEED(TSLT_PUSH(arena, weight->origins, origin), error);
        weight->is_computed = weight->is_nameless = weight->origins.count > 0;
        weight->is_formula = is_formula(weight);
    }
    return TSLT_OK;
}

tslt_status tslt_exporters_describe_weights(tslt_arena *arena, const tslt_resolved_graph *graph,
                                            tslt_weights *weights, tslt_error *error) {
    for (tslt_weight *weight = weights->items; weight < weights->items + weights->count; weight++) {
        const tslt_tensor *tensor = weight->tensor;
        /* The tracing exporter keeps what it folds from parameters as initializers. */
        weight->is_computed =
            tensor->role == TSLT_ROLE_WEIGHT && tslt_string_starts(tensor->name, "onnx::");
        weight->is_nameless = weight->is_computed || tslt_string_starts(tensor->name, "val_");
    }
    const tslt_onnx_graph *main = tslt_onnx_model_graph(graph->model);
    for (size_t i = 0; main && i < tslt_onnx_graph_count_value_info(main); i++) {
        const tslt_onnx_value_info *about = tslt_onnx_graph_value_info(main, i);
        if (!tslt_onnx_value_info_count_metadata_props(about))
            continue;
        uint32_t value = tslt_graph_find(graph, TSLT_GRAPH_MAIN, tslt_onnx_value_info_name(about));
        if (value != TSLT_GRAPH_NONE && graph->values[value].tensor != TSLT_GRAPH_NONE)
            TSLT_TRY(
                read_origins(arena, about, &weights->items[graph->values[value].tensor], error));
    }
    return TSLT_OK;
}

bool tslt_exporters_is_alias(const tslt_resolved_graph *graph, const tslt_graph_node *node) {
    return tslt_graph_node_is(node, "Identity") &&
           tslt_string_is(tslt_onnx_model_producer_name(graph->model), "pytorch") &&
           tslt_string_starts(tslt_onnx_node_name(node->message), "Identity_");
}
