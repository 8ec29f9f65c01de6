/* Reading configuration.json into vertices in their stored order. */
#include "formats/dl4j/network.h"

#include "base/limits.h"
#include "wire/json.h"

#include <stdlib.h>

/* A layer takes about 2 KB, and a parsed text twenty times its size. */
#define LARGEST_CONFIGURATION (8 * TSLT_MIB)
/* A translation repeats a name in each node that it makes. */
#define LONGEST_NAME 1024

#define fail_network(error, ...) tslt_fail_invalid(error, "bad_network", __VA_ARGS__)

/* What releases up to 1.0.0-alpha wrote in place of a class. */
static const char *const old_names[][2] = {
    {"activation", "ActivationLayer"},
    {"autoEncoder", "AutoEncoder"},
    {"batchNormalization", "BatchNormalization"},
    {"cnnToFeedForward", "CnnToFeedForwardPreProcessor"},
    {"cnnToRnn", "CnnToRnnPreProcessor"},
    {"composableInput", "ComposableInputPreProcessor"},
    {"convolution", "ConvolutionLayer"},
    {"convolution1d", "Convolution1DLayer"},
    {"dense", "DenseLayer"},
    {"dropout", "DropoutLayer"},
    {"ElementWiseMult", "ElementWiseMultiplicationLayer"},
    {"embedding", "EmbeddingLayer"},
    {"feedForwardToCnn", "FeedForwardToCnnPreProcessor"},
    {"feedForwardToRnn", "FeedForwardToRnnPreProcessor"},
    {"GlobalPooling", "GlobalPoolingLayer"},
    {"gravesBidirectionalLSTM", "GravesBidirectionalLSTM"},
    {"gravesLSTM", "GravesLSTM"},
    {"localResponseNormalization", "LocalResponseNormalization"},
    {"loss", "LossLayer"},
    {"output", "OutputLayer"},
    {"rnnoutput", "RnnOutputLayer"},
    {"rnnToCnn", "RnnToCnnPreProcessor"},
    {"rnnToFeedForward", "RnnToFeedForwardPreProcessor"},
    {"subsampling", "SubsamplingLayer"},
    {"subsampling1d", "Subsampling1DLayer"},
    {"zeroPadding", "ZeroPaddingLayer"},
    {"zeroPadding1d", "ZeroPadding1DLayer"},
};

static tslt_string text_of(const json_t *json) {
    return (tslt_string){json_string_value(json), json_string_length(json)};
}

/* A user's class keeps its package, so that it never passes for DL4J's class of that name. */
static tslt_string short_name(tslt_string name) {
    bool is_standard = tslt_string_starts(name, "org.deeplearning4j.nn.conf.") ||
                       tslt_string_starts(name, "org.nd4j.linalg.activations.impl.");
    return is_standard && !tslt_string_ends(name, ".") ? tslt_string_of(strrchr(name.data, '.') + 1)
                                                       : name;
}

tslt_dl4j_object tslt_dl4j_object_of(const json_t *json) {
    tslt_string name = text_of(json_object_get(json, "@class"));
    if (name.size)
        return (tslt_dl4j_object){short_name(name), json};
    void *only = json_object_size(json) == 1 ? json_object_iter((json_t *)json) : NULL;
    if (!only || !*json_object_iter_key(only) || !json_is_object(json_object_iter_value(only)))
        return (tslt_dl4j_object){TSLT_LITERAL("(none)"), json_is_null(json) ? NULL : json};
    const char *key = json_object_iter_key(only);
    for (size_t i = 0; i < TSLT_COUNT(old_names); i++)
        key = strcmp(key, old_names[i][0]) == 0 ? old_names[i][1] : key;
    return (tslt_dl4j_object){tslt_string_of(key), json_object_iter_value(only)};
}

static tslt_status add_vertex(tslt_arena *arena, tslt_dl4j_network *network,
                              tslt_dl4j_vertex vertex, tslt_error *error) {
    if (!vertex.result.size || vertex.result.size > LONGEST_NAME)
        return fail_network(error, "the name of an input or a vertex is empty, or over %d bytes",
                            LONGEST_NAME);
    size_t *place = tslt_map_at(&network->results, arena, vertex.result);
    TSLT_NEED(place, error);
    if (*place != TSLT_ABSENT)
        return fail_network(error, "two vertices are called %s", tslt_quote(vertex.result).text);
    *place = network->vertices.count;
    TSLT_NEED(TSLT_PUSH(arena, network->vertices, vertex), error);
    return TSLT_OK;
}

static tslt_status add_input(tslt_arena *arena, tslt_dl4j_network *network, tslt_string name,
                             tslt_error *error) {
    network->input_count++;
    return add_vertex(arena, network, (tslt_dl4j_vertex){.name = name, .result = name}, error);
}

static tslt_status read_stack(tslt_arena *arena, const json_t *root, tslt_dl4j_network *out,
                              tslt_error *error) {
    const json_t *layers = json_object_get(root, "confs");
    const json_t *preprocessors = json_object_get(root, "inputPreProcessors");
    TSLT_TRY(add_input(arena, out, TSLT_LITERAL("input"), error));
    for (size_t i = 0; i < json_array_size(layers); i++) {
        tslt_dl4j_vertex vertex = {.name = tslt_arena_printf(arena, "%zu", i)};
        TSLT_NEED(vertex.name.data && TSLT_PUSH(arena, vertex.inputs, i), error);
        vertex.result = i + 1 == json_array_size(layers) ? TSLT_LITERAL("output") : vertex.name;
        vertex.object = tslt_dl4j_object_of(json_object_get(json_array_get(layers, i), "layer"));
        vertex.preprocessor = tslt_dl4j_object_of(json_object_get(preprocessors, vertex.name.data));
        TSLT_TRY(add_vertex(arena, out, vertex, error));
    }
    TSLT_NEED(TSLT_PUSH(arena, out->outputs, json_array_size(layers)), error);
    return TSLT_OK;
}

static tslt_status find_vertex(const tslt_dl4j_network *network, const json_t *name, size_t *out,
                               tslt_error *error) {
    *out = tslt_map_get(&network->results, text_of(name));
    return *out != TSLT_ABSENT ? TSLT_OK
                               : fail_network(error, "there is no vertex called %s",
                                              tslt_quote(text_of(name)).text);
}

static tslt_dl4j_vertex graph_vertex(tslt_string name, const json_t *json) {
    tslt_dl4j_vertex vertex = {.name = name, .result = name, .object = tslt_dl4j_object_of(json)};
    while (tslt_string_is(vertex.object.kind, "FrozenVertex"))
        vertex.object = tslt_dl4j_member(vertex.object, "underlying");
    if (tslt_string_is(vertex.object.kind, "LayerVertex")) {
        const json_t *settings = json_object_get(vertex.object.fields, "layerConf");
        vertex.preprocessor = tslt_dl4j_member(vertex.object, "preProcessor");
        vertex.object = tslt_dl4j_object_of(json_object_get(settings, "layer"));
    }
    return vertex;
}

/* Gives the inputs, and then the vertices in the order of the text. */
static tslt_status list_vertices(tslt_arena *arena, const json_t *root, tslt_dl4j_network *out,
                                 tslt_error *error) {
    size_t i;
    const char *key;
    const json_t *item;
    json_array_foreach(json_object_get(root, "networkInputs"), i, item) {
        TSLT_TRY(add_input(arena, out, text_of(item), error));
    }
    json_object_foreach(json_object_get(root, "vertices"), key, item) {
        TSLT_TRY(add_vertex(arena, out, graph_vertex(tslt_string_of(key), item), error));
    }
    for (size_t k = out->input_count; k < out->vertices.count; k++) {
        tslt_dl4j_vertex *vertex = &out->vertices.items[k];
        const json_t *names =
            json_object_get(json_object_get(root, "vertexInputs"), vertex->name.data);
        if (!json_array_size(names))
            return fail_network(error, "the vertex %s has no input", tslt_quote(vertex->name).text);
        json_array_foreach(names, i, item) {
            TSLT_NEED(TSLT_PUSH(arena, vertex->inputs, 0), error);
            TSLT_TRY(find_vertex(out, item, &vertex->inputs.items[i], error));
        }
    }
    return TSLT_OK;
}

typedef struct user {
    size_t bucket, vertex;
} user;

typedef struct users {
    TSLT_LIST(user) list;
    size_t inputs_awaited;
} users;

static int by_bucket(const void *first, const void *second) {
    const user *a = first, *b = second;
    return a->bucket != b->bucket ? (a->bucket > b->bucket) - (a->bucket < b->bucket)
                                  : (a->vertex > b->vertex) - (a->vertex < b->vertex);
}

/* DL4J keeps a vertex's users in a HashSet of their numbers, and that decides the stored order. */
static void sort_as_java_does(users *of) {
    size_t buckets = 16;
    while (of->list.count * 4 > buckets * 3)
        buckets *= 2;
    for (size_t i = 0; i < of->list.count; i++)
        of->list.items[i].bucket = of->list.items[i].vertex % buckets;
    if (of->list.count)
        qsort(of->list.items, of->list.count, sizeof(user), by_bucket);
}

/* For a file that stores no order. A cycle leaves its vertices out. */
static tslt_status work_out_order(tslt_arena *arena, const tslt_dl4j_network *listed, size_t *order,
                                  size_t *count, tslt_error *error) {
    users *all = TSLT_NEW_ARRAY(arena, users, listed->vertices.count);
    TSLT_NEED(all, error);
    for (size_t k = 0; k < listed->vertices.count; k++)
        for (size_t i = 0; i < listed->vertices.items[k].inputs.count; i++) {
            users *of = &all[listed->vertices.items[k].inputs.items[i]];
            if (of->list.count && of->list.items[of->list.count - 1].vertex == k)
                continue;
            TSLT_NEED(TSLT_PUSH(arena, of->list, (user){.vertex = k}), error);
            all[k].inputs_awaited++;
        }
    for (size_t done = 0; done < *count; done++) {
        users *of = &all[order[done]];
        sort_as_java_does(of);
        for (size_t i = 0; i < of->list.count; i++)
            if (--all[of->list.items[i].vertex].inputs_awaited == 0)
                order[(*count)++] = of->list.items[i].vertex;
    }
    return TSLT_OK;
}

static tslt_status find_order(tslt_arena *arena, const json_t *root,
                              const tslt_dl4j_network *listed, size_t *order, tslt_error *error) {
    const json_t *stored = json_object_get(root, "topologicalOrderStr");
    size_t count = 0;
    for (; count < listed->input_count; count++)
        order[count] = count;
    if (!json_array_size(stored))
        TSLT_TRY(work_out_order(arena, listed, order, &count, error));
    for (size_t i = 0; i < json_array_size(stored) && count < listed->vertices.count; i++) {
        TSLT_TRY(find_vertex(listed, json_array_get(stored, i), &order[count], error));
        count += order[count] >= listed->input_count;
    }
    return count == listed->vertices.count
               ? TSLT_OK
               : fail_network(error, "its vertices form a cycle, or their order leaves some out");
}

static tslt_status read_graph(tslt_arena *arena, const json_t *root, tslt_dl4j_network *out,
                              tslt_error *error) {
    tslt_dl4j_network listed = {0};
    TSLT_TRY(list_vertices(arena, root, &listed, error));
    size_t *order = TSLT_NEW_ARRAY(arena, size_t, listed.vertices.count);
    TSLT_NEED(order, error);
    TSLT_TRY(find_order(arena, root, &listed, order, error));
    out->input_count = listed.input_count;
    for (size_t k = 0; k < listed.vertices.count; k++) {
        tslt_dl4j_vertex vertex = listed.vertices.items[order[k]];
        TSLT_TRY(add_vertex(arena, out, vertex, error));
        for (size_t *input = vertex.inputs.items, i = 0; i < vertex.inputs.count; i++) {
            input[i] = tslt_map_get(&out->results, listed.vertices.items[input[i]].name);
            if (input[i] >= k)
                return fail_network(error, "the vertex %s is ordered before one of its inputs",
                                    tslt_quote(vertex.name).text);
        }
    }
    const json_t *outputs = json_object_get(root, "networkOutputs");
    for (size_t i = 0; i < json_array_size(outputs); i++) {
        TSLT_NEED(TSLT_PUSH(arena, out->outputs, 0), error);
        TSLT_TRY(find_vertex(out, json_array_get(outputs, i), &out->outputs.items[i], error));
    }
    return TSLT_OK;
}

static void release_json(void *json) {
    json_decref(json);
}

tslt_status tslt_dl4j_network_read(tslt_arena *arena, tslt_string configuration,
                                   tslt_dl4j_network *out, tslt_error *error) {
    if (configuration.size > LARGEST_CONFIGURATION)
        return tslt_fail_limit(error, "the configuration is larger than %s",
                               tslt_size_text(LARGEST_CONFIGURATION).text);
    const tslt_source *source =
        tslt_source_of_memory(arena, configuration.data, configuration.size, "configuration.json");
    TSLT_NEED(source, error);
    json_t *root;
    TSLT_TRY(tslt_json_load(source, &root, error));
    TSLT_NEED(tslt_arena_own(arena, release_json, root), error);
    tslt_dl4j_network network = {0};
    if (json_array_size(json_object_get(root, "confs")))
        TSLT_TRY(read_stack(arena, root, &network, error));
    else if (json_object_size(json_object_get(root, "vertices")))
        TSLT_TRY(read_graph(arena, root, &network, error));
    else
        return tslt_fail_unsupported(error, "the configuration lists no layers");
    *out = network;
    return TSLT_OK;
}
