/* A network as the graph that `ls`, `diff` and `report` show: one node for each layer, vertex and
 * preprocessor. */
#include "base/text.h"
#include "file/graph.h"
#include "formats/dl4j/network.h"

#include <stdlib.h>

/* Fields that bear on training alone. The configuration, which is metadata, has them. */
static const char for_training[] =
    " @class adamMeanDecay adamVarDecay biasInit biasL1 biasL2 biasLearningRate biasUpdater"
    " constraints cudnnAlgoMode cudnnAllowFallback cudnnBwdDataAlgo cudnnBwdFilterAlgo cudnnFwdAlgo"
    " dist dropOut epsilon forgetGateBiasInit gainInit gradientNormalization"
    " gradientNormalizationThreshold helperAllowFallback idropout iupdater l1 l1Bias l2 l2Bias"
    " layerName learningRate learningRateSchedule lossFn lossFunction momentum momentumSchedule"
    " regularization regularizationBias rho rmsDecay updater weightInit weightInitFn"
    " weightInitFnRecurrent weightNoise ";

static bool add_attribute(tslt_arena *arena, tslt_pairs *to, tslt_string key, tslt_string text) {
    tslt_pair pair = {key, tslt_arena_string(arena, text)};
    return key.data && pair.value.data && TSLT_PUSH(arena, *to, pair);
}

/* An object among the fields, such as an activation, is its class and then its own fields. */
static bool add_attributes(tslt_arena *arena, tslt_pairs *to, const char *prefix,
                           const json_t *fields) {
    const char *field;
    const json_t *value;
    json_object_foreach((json_t *)fields, field, value) {
        if (json_is_null(value) || tslt_string_among(tslt_string_of(field), for_training))
            continue;
        tslt_string key = tslt_arena_printf(arena, "%s%s%s", prefix, *prefix ? "." : "", field);
        tslt_dl4j_object inner = tslt_dl4j_object_of(value);
        char *text = json_dumps(json_is_object(value) ? json_null() : value,
                                JSON_ENCODE_ANY | JSON_COMPACT | JSON_REAL_PRECISION(15));
        bool ok = text && add_attribute(arena, to, key,
                                        json_is_object(value) ? inner.kind : tslt_string_of(text));
        free(text);
        /* Real ones nest three deep. */
        if (!ok || (key.size < 64 && !add_attributes(arena, to, key.data, inner.fields)))
            return false;
    }
    return true;
}

/* NULL if memory runs out. */
static const tslt_node *add_node(tslt_graph_builder *graph, tslt_dl4j_object object, tslt_node node,
                                 tslt_string result) {
    tslt_pairs attributes = {0};
    node.op = object.kind;
    node.outputs = tslt_arena_copy(graph->arena, &result, sizeof result);
    node.output_count = 1;
    if (!result.data || !node.outputs ||
        !add_attributes(graph->arena, &attributes, "", object.fields))
        return NULL;
    node.attributes = attributes.items;
    node.attribute_count = attributes.count;
    tslt_node *kept = tslt_graph_count_node(graph, &node.op, NULL) == TSLT_OK
                          ? tslt_graph_last_node(graph)
                          : NULL;
    if (kept)
        *kept = node;
    return kept;
}

static bool add_vertex(const tslt_file *file, const tslt_dl4j_vertex *vertex,
                       tslt_graph_builder *graph) {
    const tslt_dl4j_model *model = file->state;
    size_t parameters = model->uncut.status ? 0 : vertex->tensor_count;
    size_t count = vertex->inputs.count;
    tslt_string *inputs = TSLT_NEW_ARRAY(graph->arena, tslt_string, count + 1 + parameters);
    if (!inputs)
        return false;
    for (size_t i = 0; i < count; i++)
        inputs[i] = model->network.vertices.items[vertex->inputs.items[i]].result;
    if (vertex->preprocessor.fields) {
        tslt_string name = tslt_arena_printf(graph->arena, "%s/input", vertex->name.data);
        tslt_node node = {.name = name, .inputs = inputs, .input_count = count};
        if (!add_node(graph, vertex->preprocessor, node, name))
            return false;
        inputs += count;
        inputs[0] = name;
        count = 1;
    }
    for (size_t i = 0; i < parameters; i++)
        inputs[count++] = file->tensors.items[vertex->first_tensor + i]->name;
    tslt_node node = {.name = vertex->name, .inputs = inputs, .input_count = count};
    const tslt_node *kept = add_node(graph, vertex->object, node, vertex->result);
    for (size_t i = 0; i < parameters; i++)
        graph->uses[vertex->first_tensor + i] =
            (tslt_use){.node = kept, .input = count - parameters + i, .count = 1};
    return kept;
}

tslt_status tslt_dl4j_view(const tslt_file *file, tslt_graph_builder *graph, tslt_error *error) {
    const tslt_dl4j_network *network = &((const tslt_dl4j_model *)file->state)->network;
    /* A vertex may have a preprocessor. */
    TSLT_TRY(tslt_graph_reserve(graph, 2 * network->vertices.count, error));
    for (size_t k = network->input_count; k < network->vertices.count; k++)
        TSLT_NEED(add_vertex(file, &network->vertices.items[k], graph), error);
    return TSLT_OK;
}
