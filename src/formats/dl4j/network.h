/* A MultiLayerNetwork or a ComputationGraph, as its configuration.json describes it. */
#ifndef TSLT_FORMATS_DL4J_NETWORK_H
#define TSLT_FORMATS_DL4J_NETWORK_H

#include "file/format.h"
#include "file/zip/zip.h"

#include <jansson.h>

/* A Java object: a layer, a vertex, a preprocessor or an activation. */
typedef struct tslt_dl4j_object {
    tslt_string kind;     /* its class in today's releases, without the package; never empty */
    const json_t *fields; /* NULL if there is no object */
} tslt_dl4j_object;

/* Takes both spellings: {"@class": "a.b.DenseLayer", ...}, and the older {"dense": {...}}. */
tslt_dl4j_object tslt_dl4j_object_of(const json_t *json);

static inline tslt_dl4j_object tslt_dl4j_member(tslt_dl4j_object object, const char *key) {
    return tslt_dl4j_object_of(json_object_get(object.fields, key));
}

static inline bool tslt_dl4j_flag(tslt_dl4j_object object, const char *key, bool otherwise) {
    const json_t *value = json_object_get(object.fields, key);
    return json_is_boolean(value) ? json_is_true(value) : otherwise;
}

/* An input, a layer, or a vertex of another kind. */
typedef struct tslt_dl4j_vertex {
    tslt_string name;   /* in a MultiLayerNetwork, the layer's index */
    tslt_string result; /* its name too, but "output" for the last layer of a MultiLayerNetwork */
    tslt_dl4j_object object, preprocessor;
    TSLT_LIST(size_t) inputs; /* earlier vertices */
    size_t first_tensor, tensor_count;
} tslt_dl4j_vertex;

typedef struct tslt_dl4j_network {
    /* The inputs, then the rest in the order in which their parameters are stored. */
    TSLT_LIST(tslt_dl4j_vertex) vertices;
    size_t input_count;
    TSLT_LIST(size_t) outputs;
    tslt_map results; /* to the vertex */
} tslt_dl4j_network;

/* `arena` owns the network and the parsed text. */
tslt_status tslt_dl4j_network_read(tslt_arena *arena, tslt_string configuration,
                                   tslt_dl4j_network *out, tslt_error *error);

/* ---- parameters.c ---- */

/* Lists the parameters of each layer as views of `row`. It lists none if it fails. */
tslt_status tslt_dl4j_cut(tslt_file *file, tslt_dl4j_network *network, const tslt_tensor *row,
                          tslt_error *error);

/* The class of the vertex, or of a layer inside it, that is not known; else it is empty. */
tslt_string tslt_dl4j_unknown_class(tslt_dl4j_object object);

/* ---- view.c ---- */

tslt_status tslt_dl4j_view(const tslt_file *file, tslt_graph_builder *graph, tslt_error *error);

/* ---- The open file ---- */

typedef struct tslt_dl4j_model {
    tslt_dl4j_network network; /* empty if the configuration could not be read */
    const tslt_tensor *row;    /* coefficients.bin, or NULL */
    tslt_dtype dtype;          /* that it computes in */
    tslt_fault uncut;          /* why the row is not cut into parameters, if it is not */
    tslt_zip zip;
    TSLT_LIST(const tslt_zip_member *) other_members; /* neither arrays nor the configuration */
    bool has_updater_state;
    const tslt_zip_member *normalizer; /* or NULL */
} tslt_dl4j_model;

/* ---- normalizer.c ---- */

typedef enum tslt_dl4j_scaling {
    TSLT_DL4J_STANDARDIZE, /* the statistics are the mean and the standard deviation */
    TSLT_DL4J_MIN_MAX,     /* they are the least and the greatest value */
    TSLT_DL4J_IMAGE        /* there are none */
} tslt_dl4j_scaling;

typedef struct tslt_dl4j_normalizer {
    tslt_dl4j_scaling scaling;
    bool scales_labels;
    double low, high, largest_pixel;
    size_t input_count;
    TSLT_LIST(const tslt_tensor *) statistics; /* two for each input */
} tslt_dl4j_normalizer;

tslt_status tslt_dl4j_normalizer_read(tslt_arena *arena, const tslt_dl4j_model *model,
                                      tslt_dl4j_normalizer *out, tslt_error *error);

#endif
