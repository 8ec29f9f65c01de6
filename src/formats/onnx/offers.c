#include "formats/onnx/offers.h"

#include "base/context.h"
#include "formats/onnx/store.h"
#include "tenslate/core/values.h"

/* The bytes of a SparseTensorProto beside its values and indices. */
#define SPARSE_OVERHEAD 24

typedef struct tally {
    size_t count;
    tslt_string first;
} tally;

typedef struct scales {
    tslt_arena *arena;
    const tslt_options *options;
    const tslt_onnx_place *graph; /* the one whose `outputs` these are */
    tslt_map outputs, inputs, trained;
    size_t casts, layouts;
    tally pinned, retyped_inputs;
} scales;

static void count_in(tally *tensors, tslt_string name) {
    if (!tensors->count++)
        tensors->first = name;
}

static bool has(const tslt_map *names, tslt_string name) {
    return tslt_map_get(names, name) != TSLT_ABSENT;
}

/* Adds the first field of each message in a list: a declaration's name, or a binding's key. */
static tslt_status gather(scales *self, tslt_map *names, const void *owner, uint32_t field,
                          tslt_error *error) {
    for (size_t i = 0; i < tslt_pb_count(owner, field); i++) {
        tslt_string name = tslt_pb_get(tslt_pb_get(owner, field, i).message, 1, 0).string;
        size_t *index = tslt_map_at(names, self->arena, name);
        TSLT_NEED(index, error);
        *index = i;
    }
    return TSLT_OK;
}

static tslt_status survey_model(scales *self, const tslt_onnx_model *model, tslt_error *error) {
    for (size_t i = 0; i < tslt_onnx_model_count_training_info(model); i++) {
        const tslt_onnx_training_info *training = tslt_onnx_model_training_info(model, i);
        TSLT_TRY(gather(self, &self->trained, training,
                        TSLT_ONNX_TRAINING_INFO_INITIALIZATION_BINDING_FIELD, error));
        TSLT_TRY(gather(self, &self->trained, training,
                        TSLT_ONNX_TRAINING_INFO_UPDATE_BINDING_FIELD, error));
    }
    if (tslt_onnx_model_ir_version(model) < TSLT_ONNX_FREE_INITIALIZER_IR)
        return TSLT_OK;
    return gather(self, &self->inputs, tslt_onnx_model_graph(model), TSLT_ONNX_GRAPH_INPUT_FIELD,
                  error);
}

static bool gains_by_coo(tslt_dtype dtype, const tslt_tensor *coo) {
    uint64_t entry = tslt_dtype_width(dtype) + sizeof(int64_t);
    return TSLT_BIT(dtype) & TSLT_ONNX_SPARSE_DTYPES &&
           coo->nnz * entry + SPARSE_OVERHEAD < tslt_dtype_size(dtype, coo->count);
}

static bool takes_cast(scales *self, const tslt_tensor *old, const tslt_tensor *offer,
                       tslt_string name) {
    const tslt_onnx_place *place = tslt_onnx_stored_of(old)->place;
    bool stays_sparse = old->layout != TSLT_DENSE && offer->layout != TSLT_DENSE;
    uint64_t size = tslt_dtype_size(old->dtype, stays_sparse ? (uint64_t)old->nnz : old->count);
    if (offer->dtype == old->dtype || size < TSLT_ONNX_SMALL_TENSOR ||
        tslt_onnx_place_within(place, TSLT_ONNX_PART_FUNCTION) ||
        (stays_sparse && !(TSLT_BIT(offer->dtype) & TSLT_ONNX_SPARSE_DTYPES)))
        return false;
    if (!tslt_onnx_is_main_graph(place->parent))
        return true;
    if (has(&self->outputs, name) || has(&self->trained, name)) {
        count_in(&self->pinned, name);
        return false;
    }
    if (has(&self->inputs, name))
        count_in(&self->retyped_inputs, name);
    return true;
}

static tslt_status choose_for_weight(scales *self, const tslt_tensor *old, const tslt_tensor *offer,
                                     tslt_dtype *dtype, tslt_layout *layout, tslt_error *error) {
    const tslt_onnx_place *place = tslt_onnx_stored_of(old)->place;
    TSLT_INVARIANT(place->parent);
    if (self->graph != place->parent) {
        self->graph = place->parent;
        self->outputs = (tslt_map){0};
        TSLT_TRY(gather(self, &self->outputs, self->graph->message, TSLT_ONNX_GRAPH_OUTPUT_FIELD,
                        error));
    }
    tslt_string name = tslt_onnx_place_value_name(place);
    if (takes_cast(self, old, offer, name))
        *dtype = offer->dtype;
    /* ONNX Runtime would hand out a sparse output as a sparse tensor. */
    if (offer->layout == TSLT_DENSE ||
        (gains_by_coo(*dtype, offer) && !has(&self->outputs, name) && !has(&self->trained, name)))
        *layout = offer->layout;
    return TSLT_OK;
}

/* An attribute that holds nothing but the sparse value of a Constant. */
static bool is_sparse_constant(const tslt_onnx_place *place) {
    uint32_t dense =
        TSLT_BIT(TSLT_ONNX_ATTRIBUTE_T_FIELD) | TSLT_BIT(TSLT_ONNX_ATTRIBUTE_TENSORS_FIELD);
    return place->parent->part == TSLT_ONNX_PART_ATTRIBUTE &&
           place->field == TSLT_ONNX_ATTRIBUTE_SPARSE_TENSOR_FIELD &&
           !(tslt_pb_present(place->parent->message) & dense);
}

static tslt_status derive(scales *self, const tslt_tensor *old, tslt_dtype dtype,
                          tslt_layout layout, const tslt_tensor **out, tslt_error *error) {
    tslt_tensor *made;
    if (dtype != old->dtype) {
        TSLT_TRY(tslt_tensor_cast(old, dtype, self->options->saturate, &made, error));
        TSLT_TRY(tslt_tensor_keep(self->arena, made, error));
        old = made;
    }
    if (layout != old->layout) {
        TSLT_TRY(tslt_tensor_to_layout(old, layout, NULL, &made, error));
        TSLT_TRY(tslt_tensor_keep(self->arena, made, error));
        old = made;
    }
    return tslt_tensor_resolve(old, out, error);
}

static tslt_status weigh(scales *self, const tslt_tensor *old, const tslt_tensor **offer,
                         tslt_error *error) {
    const tslt_onnx_place *place = tslt_onnx_stored_of(old)->place;
    tslt_dtype dtype = old->dtype;
    tslt_layout layout = old->layout;
    bool is_value = tslt_onnx_place_value_name(place).size;
    if (is_value && old->role == TSLT_ROLE_WEIGHT)
        TSLT_TRY(choose_for_weight(self, old, *offer, &dtype, &layout, error));
    else if (is_value && (*offer)->layout == TSLT_DENSE &&
             (tslt_onnx_is_initializer(place) || is_sparse_constant(place)))
        layout = TSLT_DENSE;
    self->casts += dtype != old->dtype;
    self->layouts += layout != old->layout;
    if (dtype == old->dtype && layout == old->layout)
        *offer = NULL;
    else if (dtype != (*offer)->dtype || layout != (*offer)->layout)
        TSLT_TRY(derive(self, old, dtype, layout, offer, error));
    return TSLT_OK;
}

static void note_tally(const tally *tensors, const char *what) {
    if (tensors->count == 1)
        tslt_note("%s: %s", what, tslt_quote(tensors->first).text);
    else if (tensors->count)
        tslt_note("%s: %s and %zu more", what, tslt_quote(tensors->first).text, tensors->count - 1);
}

static void note_outcome(const scales *self) {
    note_tally(&self->pinned, "a weight that is a model output, or is trained, keeps its type");
    note_tally(&self->retyped_inputs,
               "a weight that is also an input must now be fed in its new type, if at all");
    if (self->options->dtype && !self->casts)
        tslt_note("no tensor was cast: a model casts only initializers of %d bytes or more that "
                  "have another type and are not kept",
                  TSLT_ONNX_SMALL_TENSOR);
    if (self->options->has_layout && self->options->layout != TSLT_DENSE && !self->layouts)
        tslt_note("no weight was made sparse: a model does that only to initializers that would "
                  "get smaller, and that ONNX Runtime would still take");
}

tslt_status tslt_onnx_weigh_offers(tslt_arena *arena, const tslt_file *file,
                                   const tslt_options *options, const tslt_tensor **offers,
                                   tslt_error *error) {
    scales self = {arena, options};
    TSLT_TRY(survey_model(&self, tslt_onnx_root_of(file).message, error));
    for (size_t i = 0; i < file->tensors.count; i++)
        if (offers[i])
            TSLT_TRY(weigh(&self, file->tensors.items[i], &offers[i], error));
    note_outcome(&self);
    return TSLT_OK;
}
