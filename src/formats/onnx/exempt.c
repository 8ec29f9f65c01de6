/* Which tensors of a model are spared --dtype and --layout, so that it still runs and gains. */
#include "base/context.h"
#include "formats/onnx/hooks.h"
#include "formats/onnx/store.h"
#include "graph/mentions.h"
#include "graph/purposes.h"
#include "tenslate/core/values.h"
#include "tensor/sparse/sparse.h"

/* The bytes of a SparseTensorProto beside its values and indices. */
#define SPARSE_OVERHEAD 24

/* Some tensors, for a note. */
typedef struct tally {
    size_t count;
    tslt_string first;
} tally;

typedef struct chooser {
    const tslt_options *options;
    const tslt_resolved_graph *graph;
    const uint8_t *purposes;
    bool *is_trained;
    size_t in_new_type, made_sparse;
    tally pinned, retyped_inputs, quantisation_scales;
} chooser;

static void count_in(tally *tensors, tslt_string name) {
    if (!tensors->count++)
        tensors->first = name;
}

static void mark(void *flags, uint32_t value) {
    ((bool *)flags)[value] = true;
}

static tslt_status survey(chooser *self, tslt_arena *arena, const tslt_onnx_model *model,
                          tslt_error *error) {
    tslt_resolved_graph *graph;
    TSLT_TRY(tslt_graph_resolve(arena, model, &graph, error));
    TSLT_TRY(tslt_graph_find_purposes(arena, graph, &self->purposes, error));
    TSLT_NEED(self->is_trained = TSLT_NEW_ARRAY(arena, bool, graph->value_count), error);
    self->graph = graph;
    tslt_graph_each_trained(graph, mark, self->is_trained);
    return TSLT_OK;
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

static bool takes_cast(chooser *self, const tslt_tensor *weight, uint32_t index,
                       bool stays_sparse) {
    const tslt_graph_value *value = &self->graph->values[index];
    uint64_t size =
        tslt_dtype_size(weight->dtype, stays_sparse ? (uint64_t)weight->nnz : weight->count);
    if (size < TSLT_ONNX_SMALL_TENSOR || self->purposes[index] & TSLT_PURPOSE_SHAPE ||
        self->graph->scopes[value->scope].function != TSLT_GRAPH_NONE ||
        (stays_sparse && !(TSLT_BIT(self->options->dtype) & TSLT_ONNX_SPARSE_DTYPES)))
        return false;
    if (self->purposes[index] & TSLT_PURPOSE_SCALE && !tslt_dtype_is_integer(weight->dtype)) {
        count_in(&self->quantisation_scales, value->name);
        return false;
    }
    if (value->scope != TSLT_GRAPH_MAIN)
        return true;
    bool is_output = false;
    for (uint32_t i = 0; value->is_output && i < value->use_count; i++) {
        tslt_graph_use use = self->graph->uses[value->first_use + i];
        is_output |= use.node == TSLT_GRAPH_NONE && use.index == TSLT_GRAPH_MAIN;
    }
    if (is_output || self->is_trained[index]) {
        count_in(&self->pinned, value->name);
        return false;
    }
    if (value->is_input &&
        tslt_onnx_model_ir_version(self->graph->model) >= TSLT_ONNX_FREE_INITIALIZER_IR)
        count_in(&self->retyped_inputs, value->name);
    return true;
}

/* In bfloat16 the largest float16 values round up to 65,536, which the Cast back makes infinite. */
static tslt_status survives_cast(const tslt_tensor *weight, tslt_dtype dtype, bool *out,
                                 tslt_error *error) {
    tslt_statistics found = {0};
    if (weight->dtype == TSLT_FLOAT16 && dtype == TSLT_BFLOAT16)
        TSLT_TRY(tslt_tensor_statistics(&weight, 1, &found, error));
    *out = !(found.maximum >= 65408 || found.minimum <= -65408);
    return TSLT_OK;
}

static tslt_status choose_for_weight(chooser *self, const tslt_tensor *weight, uint32_t value,
                                     tslt_exemption *exempt, tslt_error *error) {
    bool is_dense = weight->layout == TSLT_DENSE, is_cast = false, gains = false;
    if (!exempt->from_dtype && takes_cast(self, weight, value, !is_dense && exempt->from_layout))
        TSLT_TRY(survives_cast(weight, self->options->dtype, &is_cast, error));
    exempt->from_dtype = !is_cast;
    self->in_new_type += is_cast || weight->dtype == self->options->dtype;
    if (exempt->from_layout || !is_dense)
        return TSLT_OK;
    /* ONNX Runtime would hand out a sparse output as a sparse tensor. */
    if (!self->graph->values[value].is_output && !self->is_trained[value])
        TSLT_TRY(
            gains_by_coo(weight, is_cast ? self->options->dtype : weight->dtype, &gains, error));
    exempt->from_layout = !gains;
    self->made_sparse += gains;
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

static tslt_status choose(chooser *self, const tslt_tensor *tensor, uint32_t value,
                          tslt_exemption *exempt, tslt_error *error) {
    const tslt_onnx_place *place = tslt_onnx_stored_of(tensor)->place;
    bool is_dense = tensor->layout == TSLT_DENSE, is_value = value != TSLT_GRAPH_NONE;
    /* Every sparse layout is stored as coo. */
    exempt->from_layout |= is_dense == (self->options->layout == TSLT_DENSE);
    if (is_value && tensor->role == TSLT_ROLE_WEIGHT)
        return choose_for_weight(self, tensor, value, exempt, error);
    exempt->from_dtype = true;
    exempt->from_layout |=
        !is_value || is_dense || !(tslt_onnx_is_initializer(place) || is_sparse_constant(place));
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
    note_tally(&self->quantisation_scales, "a quantisation scale keeps its type");
    note_tally(&self->retyped_inputs,
               "a weight that is also an input must now be fed in its new type, if at all");
    if (self->options->dtype && !self->in_new_type)
        tslt_note("no tensor was cast: a model casts only initializers of %d bytes or more that "
                  "have another type and are not kept",
                  TSLT_ONNX_SMALL_TENSOR);
    if (self->options->has_layout && self->options->layout != TSLT_DENSE && !self->made_sparse)
        tslt_note("no weight was made sparse: a model does that only to initializers that would "
                  "get smaller, and that ONNX Runtime would still take");
}

static tslt_status choose_all(tslt_arena *arena, const tslt_file *file, const tslt_options *options,
                              tslt_exemption *exemptions, tslt_error *error) {
    chooser self = {.options = options};
    TSLT_TRY(survey(&self, arena, tslt_onnx_root_of(file).message, error));
    for (size_t i = 0; i < file->tensors.count; i++)
        TSLT_TRY(choose(&self, file->tensors.items[i], self.graph->tensors[i].value, &exemptions[i],
                        error));
    note_outcome(&self);
    return TSLT_OK;
}

tslt_status tslt_onnx_exempt(const tslt_file *file, const tslt_options *options,
                             tslt_exemption *exemptions, tslt_error *error) {
    tslt_arena *arena = tslt_arena_new();
    TSLT_NEED(arena, error);
    tslt_status status = choose_all(arena, file, options, exemptions, error);
    tslt_arena_release(arena);
    return status;
}
