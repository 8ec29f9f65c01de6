/* Which tensors of a model are spared --dtype and --layout, so that it still runs and gains. */
#include "base/context.h"
#include "formats/onnx/hooks.h"
#include "formats/onnx/store.h"
#include "tensor/sparse/sparse.h"

/* The bytes of a SparseTensorProto beside its values and indices. */
#define SPARSE_OVERHEAD 24

/* Some tensors, for a note. */
typedef struct tally {
    size_t count;
    tslt_string first;
} tally;

typedef struct chooser {
    tslt_arena *arena;
    const tslt_options *options;
    const tslt_onnx_place *graph; /* the one whose `outputs` these are */
    tslt_map outputs, inputs, trained;
    size_t casts, layouts;
    tally pinned, retyped_inputs;
} chooser;

static void count_in(tally *tensors, tslt_string name) {
    if (!tensors->count++)
        tensors->first = name;
}

static bool has(const tslt_map *names, tslt_string name) {
    return tslt_map_get(names, name) != TSLT_ABSENT;
}

/* Adds the first field of each message in a list: a declaration's name, or a binding's key. */
static tslt_status gather(chooser *self, tslt_map *names, const void *owner, uint32_t field,
                          tslt_error *error) {
    for (size_t i = 0; i < tslt_pb_count(owner, field); i++) {
        tslt_string name = tslt_pb_get(tslt_pb_get(owner, field, i).message, 1, 0).string;
        size_t *index = tslt_map_at(names, self->arena, name);
        TSLT_NEED(index, error);
        *index = i;
    }
    return TSLT_OK;
}

static tslt_status survey_model(chooser *self, const tslt_onnx_model *model, tslt_error *error) {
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

/* Whether a dense tensor, once it has the given type, is smaller as a sparse initializer. */
static tslt_status gains_by_coo(const tslt_tensor *dense, tslt_dtype dtype, bool *out,
                                tslt_error *error) {
    uint64_t entries, entry_size = tslt_dtype_width(dtype) + sizeof(int64_t);
    *out = false;
    if (!(TSLT_BIT(dtype) & TSLT_ONNX_SPARSE_DTYPES) || !dense->rank)
        return TSLT_OK;
    TSLT_TRY(tslt_tensor_count_nonzero(dense, &entries, error));
    *out = entries * entry_size + SPARSE_OVERHEAD < tslt_dtype_size(dtype, dense->count);
    return TSLT_OK;
}

static bool takes_cast(chooser *self, const tslt_tensor *weight, bool stays_sparse,
                       tslt_string name) {
    const tslt_onnx_place *place = tslt_onnx_stored_of(weight)->place;
    uint64_t size =
        tslt_dtype_size(weight->dtype, stays_sparse ? (uint64_t)weight->nnz : weight->count);
    if (size < TSLT_ONNX_SMALL_TENSOR || tslt_onnx_place_within(place, TSLT_ONNX_PART_FUNCTION) ||
        (stays_sparse && !(TSLT_BIT(self->options->dtype) & TSLT_ONNX_SPARSE_DTYPES)))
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

static tslt_status choose_for_weight(chooser *self, const tslt_tensor *weight,
                                     tslt_exemption *exempt, tslt_error *error) {
    const tslt_onnx_place *place = tslt_onnx_stored_of(weight)->place;
    TSLT_INVARIANT(place->parent);
    if (self->graph != place->parent) {
        self->graph = place->parent;
        self->outputs = (tslt_map){0};
        TSLT_TRY(gather(self, &self->outputs, self->graph->message, TSLT_ONNX_GRAPH_OUTPUT_FIELD,
                        error));
    }
    tslt_string name = tslt_onnx_place_value_name(place);
    bool is_dense = weight->layout == TSLT_DENSE;
    if (!exempt->from_dtype)
        exempt->from_dtype = !takes_cast(self, weight, !is_dense && exempt->from_layout, name);
    if (exempt->from_layout || !is_dense)
        return TSLT_OK;
    bool gains = false;
    /* ONNX Runtime would hand out a sparse output as a sparse tensor. */
    if (!has(&self->outputs, name) && !has(&self->trained, name))
        TSLT_TRY(gains_by_coo(weight, exempt->from_dtype ? weight->dtype : self->options->dtype,
                              &gains, error));
    exempt->from_layout = !gains;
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

static tslt_status choose(chooser *self, const tslt_tensor *tensor, tslt_exemption *exempt,
                          tslt_error *error) {
    const tslt_onnx_place *place = tslt_onnx_stored_of(tensor)->place;
    bool is_dense = tensor->layout == TSLT_DENSE;
    /* Every sparse layout is stored as coo. */
    exempt->from_layout |= is_dense == (self->options->layout == TSLT_DENSE);
    bool is_value = tslt_onnx_place_value_name(place).size;
    if (is_value && tensor->role == TSLT_ROLE_WEIGHT) {
        TSLT_TRY(choose_for_weight(self, tensor, exempt, error));
    } else {
        exempt->from_dtype = true;
        exempt->from_layout |= !is_value || is_dense ||
                               !(tslt_onnx_is_initializer(place) || is_sparse_constant(place));
    }
    self->casts += !exempt->from_dtype;
    self->layouts += !exempt->from_layout;
    return TSLT_OK;
}

static void note_tally(const tally *tensors, const char *what) {
    if (tensors->count == 1)
        tslt_note("%s: %s", what, tslt_quote(tensors->first).text);
    else if (tensors->count)
        tslt_note("%s: %s and %zu more", what, tslt_quote(tensors->first).text, tensors->count - 1);
}

static void note_outcome(const chooser *self) {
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

static tslt_status choose_all(chooser *self, const tslt_file *file, tslt_exemption *exemptions,
                              tslt_error *error) {
    TSLT_TRY(survey_model(self, tslt_onnx_root_of(file).message, error));
    for (size_t i = 0; i < file->tensors.count; i++)
        TSLT_TRY(choose(self, file->tensors.items[i], &exemptions[i], error));
    note_outcome(self);
    return TSLT_OK;
}

tslt_status tslt_onnx_exempt(const tslt_file *file, const tslt_options *options,
                             tslt_exemption *exemptions, tslt_error *error) {
    chooser self = {.arena = tslt_arena_new(), .options = options};
    TSLT_NEED(self.arena, error);
    tslt_status status = choose_all(&self, file, exemptions, error);
    tslt_arena_release(self.arena);
    return status;
}
