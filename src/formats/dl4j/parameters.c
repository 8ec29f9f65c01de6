/* Cutting the one row of coefficients.bin into each layer's parameters. */
#include "base/spool.h"
#include "base/text.h"
#include "formats/dl4j/network.h"
#include "tensor/strided.h"

#define MOST_AXES 5

/* A class, and its parameters in stored order, each as KEY:AXES or KEY:AXES:FLAG. The axes are
 * letters, which axis_sizes explains. One with a flag is there only if that field is true, or with
 * "!" if it is not. */
typedef struct layer_class {
    const char *name;
    const char *parameters;
    bool is_column_major;
    const char *wrapped; /* the field that holds another layer, whose parameters these are */
} layer_class;

#define BIAS "b:o:hasBias "
#define DENSE "W:io " BIAS "g:o:hasLayerNorm ", true

static const layer_class classes[] = {
    {"DenseLayer", DENSE},
    {"OutputLayer", DENSE},
    {"RnnOutputLayer", DENSE},
    {"EmbeddingLayer", DENSE},
    {"EmbeddingSequenceLayer", DENSE},
    {"AutoEncoder", "W:io b:o vb:i ", true},
    {"CenterLossOutputLayer", "W:io b:o cL:oi ", true},
    {"ElementWiseMultiplicationLayer", "W:i b:o "},
    {"PReLULayer", "W:s ", true},
    {"BatchNormalization", "gamma:o:!lockGammaBeta beta:o:!lockGammaBeta mean:o "
                           "log10stdev:o:useLogStd var:o:!useLogStd "},
    {"Convolution1DLayer", BIAS "W:oiw1 "},
    {"Convolution1D", BIAS "W:oiw1 "},
    {"ConvolutionLayer", BIAS "W:oik "},
    {"Convolution2D", BIAS "W:oik "},
    {"Convolution3D", BIAS "W:oik "},
    {"Deconvolution2D", BIAS "W:iok "},
    {"Deconvolution3D", BIAS "W:koi "},
    {"DepthwiseConvolution2D", "b:d:hasBias W:kim "},
    {"SeparableConvolution2D", BIAS "W:mik pW:od11 "},
    {"SimpleRnn", "W:io RW:oo b:o g:2:hasLayerNorm ", true},
    {"LSTM", "W:i4 RW:o4 b:4 ", true},
    {"GravesLSTM", "W:i4 RW:op b:4 ", true},
    {"GravesBidirectionalLSTM", "WF:i4 RWF:op bF:4 WB:i4 RWB:op bB:4 ", true},
    {"Bidirectional", .wrapped = "fwd"},
    {"FrozenLayer", .wrapped = "layer"},
    {"FrozenLayerWithBackprop", .wrapped = "underlying"},
    {"LastTimeStep", .wrapped = "underlying"},
    {"MaskZeroLayer", .wrapped = "underlying"},
    {"TimeDistributed", .wrapped = "underlying"},
};

static const char without_parameters[] =
    " ActivationLayer Cnn3DLossLayer CnnLossLayer Cropping1D Cropping2D Cropping3D DropoutLayer"
    " GlobalPoolingLayer LocalResponseNormalization LossLayer MaskLayer Pooling1D Pooling2D"
    " RepeatVector RnnLossLayer SpaceToBatchLayer SpaceToDepthLayer Subsampling1DLayer"
    " Subsampling3DLayer SubsamplingLayer Upsampling1D Upsampling2D Upsampling3D Yolo2OutputLayer"
    " ZeroPadding1DLayer ZeroPadding3DLayer ZeroPaddingLayer"
    " DuplicateToTimeSeriesVertex ElementWiseVertex L2NormalizeVertex L2Vertex LastTimeStepVertex"
    " MergeVertex PoolHelperVertex PreprocessorVertex ReshapeVertex ReverseTimeSeriesVertex"
    " ScaleVertex ShiftVertex StackVertex SubsetVertex UnstackVertex ";

static const layer_class *class_of(tslt_dl4j_object object) {
    static const layer_class plain = {0};
    for (size_t i = 0; i < TSLT_COUNT(classes); i++) {
        TSLT_INVARIANT(classes[i].name);
        if (tslt_string_is(object.kind, classes[i].name))
            return &classes[i];
    }
    return tslt_string_among(object.kind, without_parameters) ? &plain : NULL;
}

static bool is_bidirectional(tslt_dl4j_object object) {
    return tslt_string_is(object.kind, "Bidirectional");
}

tslt_string tslt_dl4j_unknown_class(tslt_dl4j_object object) {
    const layer_class *known = class_of(object);
    if (!known)
        return object.kind;
    tslt_string unknown = {0};
    if (known->wrapped)
        unknown = tslt_dl4j_unknown_class(tslt_dl4j_member(object, known->wrapped));
    return unknown.size || !is_bidirectional(object)
               ? unknown
               : tslt_dl4j_unknown_class(tslt_dl4j_member(object, "bwd"));
}

/* Where a parameter lies. */
typedef struct place {
    const tslt_tensor *stored; /* the row's bytes */
    uint64_t offset;
    bool is_column_major;
} place;

typedef struct cutter {
    tslt_file *file;
    const tslt_tensor *row, *stored;
    const tslt_dl4j_vertex *vertex;
    TSLT_LIST(tslt_tensor *) parameters;
    uint64_t taken; /* elements */
    tslt_error *error;
} cutter;

typedef struct shape {
    int64_t sizes[MOST_AXES];
    size_t rank;
    bool is_bad;
} shape;

/* Zero, which no axis may be, unless it is a Java int above zero. */
static int64_t size_of(const json_t *value) {
    int64_t size = json_integer_value(value);
    return size > 0 && size <= INT32_MAX ? size : 0;
}

static void add_axis(shape *to, int64_t size) {
    to->is_bad |= !size || to->rank == MOST_AXES;
    if (!to->is_bad)
        to->sizes[to->rank++] = size;
}

static void add_axes(shape *to, const json_t *sizes) {
    to->is_bad |= !json_array_size(sizes);
    for (size_t i = 0; i < json_array_size(sizes); i++)
        add_axis(to, size_of(json_array_get(sizes, i)));
}

/* The shape of one example, with a single slope along each shared axis. */
static void add_slope_axes(shape *to, const json_t *fields) {
    const json_t *shared = json_object_get(fields, "sharedAxes");
    add_axes(to, json_object_get(fields, "inputShape"));
    for (size_t i = 0; i < json_array_size(shared); i++) {
        size_t axis = (size_t)size_of(json_array_get(shared, i)) - 1;
        to->is_bad |= axis >= to->rank;
        if (!to->is_bad)
            to->sizes[axis] = 1;
    }
}

static shape axis_sizes(const char *letters, const json_t *fields) {
    int64_t in = size_of(json_object_get(fields, "nin"));
    int64_t out = size_of(json_object_get(fields, "nout"));
    int64_t multiplier = size_of(json_object_get(fields, "depthMultiplier"));
    const json_t *kernel = json_object_get(fields, "kernelSize");
    const int64_t sizes[] = {
        ['i'] = in,
        ['o'] = out,
        ['m'] = multiplier,
        ['d'] = in * multiplier,                    /* the channels after a depthwise kernel */
        ['w'] = size_of(json_array_get(kernel, 0)), /* the width of a 1D kernel; 'k' is all axes */
        ['1'] = 1,
        ['2'] = 2 * out,
        ['4'] = 4 * out,     /* an LSTM's gates */
        ['p'] = 4 * out + 3, /* and its peepholes */
    };
    shape made = {0};
    for (; *letters != ':' && *letters != ' '; letters++)
        if (*letters == 'k')
            add_axes(&made, kernel);
        else if (*letters == 's')
            add_slope_axes(&made, fields);
        else
            add_axis(&made, sizes[(size_t)*letters]);
    return made;
}

static tslt_status load_parameter(tslt_tensor *tensor, tslt_error *error) {
    const place *at = tensor->state;
    const tslt_tensor *stored;
    TSLT_TRY(tslt_tensor_resolve(at->stored, &stored, error));
    if (stored->fault) {
        tslt_status status = tslt_fault_raise(stored->fault, error);
        return tslt_in_tensor(status, stored, error);
    }
    int64_t strides[MOST_AXES];
    tslt_strides_column_major(tensor->shape, tensor->rank, tslt_dtype_width(tensor->dtype),
                              strides);
    tslt_strided elements = {.blob = stored->bytes,
                             .first = at->offset,
                             .strides = at->is_column_major ? strides : NULL,
                             .big_endian = true};
    return tslt_tensor_set_strided(tensor, &elements, error);
}

static tslt_status add_parameter(cutter *c, tslt_string name, const shape *sizes,
                                 bool is_column_major) {
    tslt_tensor *tensor = tslt_tensor_new(c->file->arena, c->file->name);
    place *at = TSLT_NEW(c->file->arena, place);
    TSLT_NEED(name.data && tensor && at && TSLT_PUSH(c->file->arena, c->parameters, tensor),
              c->error);
    if (sizes->is_bad)
        return tslt_fail_invalid(c->error, "bad_network", "the sizes of %s are missing or invalid",
                                 tslt_quote(name).text);
    TSLT_TRY(tslt_tensor_set_shape(tensor, c->row->dtype, sizes->rank, sizes->sizes, c->error));
    *at = (place){.stored = c->stored,
                  .offset = c->taken * tslt_dtype_width(tensor->dtype),
                  .is_column_major = is_column_major};
    tensor->name = tensor->path = name;
    tensor->offset = c->row->offset;
    tensor->check = c->row->check;
    tensor->state = at;
    tensor->load = load_parameter;
    c->taken += tensor->count;
    if (c->taken > c->row->count)
        return tslt_fail_unsupported(c->error, "its %" PRIu64 " values end within %s",
                                     c->row->count, tslt_quote(name).text);
    return TSLT_OK;
}

static bool is_present(tslt_dl4j_object layer, const char *axes) {
    const char *flag = axes + strcspn(axes, ": ");
    if (*flag++ != ':')
        return true;
    bool is_negated = *flag == '!';
    char key[16] = {0};
    memcpy(key, flag + is_negated, strcspn(flag + is_negated, " "));
    /* Releases that had no such field always had a bias. */
    return tslt_dl4j_flag(layer, key, strcmp(key, "hasBias") == 0) != is_negated;
}

static tslt_status cut_layer(cutter *c, tslt_dl4j_object layer, const char *prefix) {
    const layer_class *known = class_of(layer);
    TSLT_INVARIANT(known);
    if (is_bidirectional(layer)) {
        if (*prefix)
            return tslt_fail_invalid(c->error, "bad_network",
                                     "a Bidirectional layer holds another");
        TSLT_TRY(cut_layer(c, tslt_dl4j_member(layer, "fwd"), "f"));
        return cut_layer(c, tslt_dl4j_member(layer, "bwd"), "b");
    }
    if (known->wrapped)
        return cut_layer(c, tslt_dl4j_member(layer, known->wrapped), prefix);
    for (const char *key = known->parameters; key && *key; key = strchr(key, ' ') + 1) {
        const char *axes = strchr(key, ':') + 1;
        if (!is_present(layer, axes))
            continue;
        tslt_string name = tslt_arena_printf(c->file->arena, "%s_%s%.*s", c->vertex->name.data,
                                             prefix, (int)(axes - 1 - key), key);
        shape sizes = axis_sizes(axes, layer.fields);
        /* The class centres are the one row-major matrix in such a layer. */
        bool is_centres = strncmp(key, "cL:", 3) == 0;
        TSLT_TRY(add_parameter(c, name, &sizes, known->is_column_major && !is_centres));
    }
    return TSLT_OK;
}

/* Parameters are read in any order, and a deflated row only from the front. So the first read
 * inflates it for all, and that tests its checksum. A fault is kept, so as to be found once. */
static tslt_status load_row(tslt_tensor *tensor, tslt_error *error) {
    tslt_error caught;
    tslt_status status = tslt_blob_spool(tensor->arena, tensor->bytes, &tensor->bytes, &caught);
    return tslt_tensor_catch(tensor, status, &caught, error);
}

static tslt_status take_row(cutter *c) {
    const tslt_tensor *row = c->row;
    if (row->fault)
        return tslt_fail_unsupported(c->error, "they cannot be read");
    bool is_row = row->rank == 1 || (row->rank == 2 && row->shape[0] == 1);
    if (!is_row || !row->stored || tslt_dtype_kind(row->dtype) != TSLT_KIND_FLOAT)
        return tslt_fail_unsupported(c->error, "they are not one row of floats");
    tslt_tensor *stored = tslt_tensor_copy_in(c->file->arena, row);
    TSLT_NEED(stored, c->error);
    stored->bytes = row->stored->blob;
    stored->load = tslt_blob_is_sequential(&stored->bytes) ? load_row : NULL;
    c->stored = stored;
    return TSLT_OK;
}

tslt_status tslt_dl4j_cut(tslt_file *file, tslt_dl4j_network *network, const tslt_tensor *row,
                          tslt_error *error) {
    static const tslt_tensor no_row = {.dtype = TSLT_FLOAT32};
    cutter c = {.file = file, .row = row ? row : &no_row, .error = error};
    if (row && (row->count || row->fault))
        TSLT_TRY(take_row(&c));
    for (size_t k = network->input_count; k < network->vertices.count; k++) {
        tslt_dl4j_vertex *vertex = &network->vertices.items[k];
        tslt_string unknown = tslt_dl4j_unknown_class(vertex->object);
        if (unknown.size)
            return tslt_fail_unsupported(error, "the class %s of layer %s is not known",
                                         tslt_quote(unknown).text, tslt_quote(vertex->name).text);
        c.vertex = vertex;
        vertex->first_tensor = file->tensors.count + c.parameters.count;
        TSLT_TRY(cut_layer(&c, vertex->object, ""));
        vertex->tensor_count = file->tensors.count + c.parameters.count - vertex->first_tensor;
    }
    if (c.taken < c.row->count)
        return tslt_fail_unsupported(error, "the layers take %" PRIu64 " of its %" PRIu64 " values",
                                     c.taken, c.row->count);
    for (size_t i = 0; i < c.parameters.count; i++)
        TSLT_TRY(tslt_file_add_named(file, c.parameters.items[i], error));
    return TSLT_OK;
}
