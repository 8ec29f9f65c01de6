/* Plain tensors as a new model, or as a value in a .pb file. */
#include "base/context.h"
#include "formats/onnx/hooks.h"
#include "formats/onnx/reader.h"
#include "formats/onnx/store.h"

/* Fills a message of the type that suits the tensor's layout. */
static tslt_status fill_tensor(tslt_onnx_store *store, void *message, const tslt_tensor *tensor,
                               tslt_onnx_tensor **values, tslt_error *error) {
    *values = message;
    if (tensor->layout == TSLT_DENSE) {
        TSLT_TRY(tslt_onnx_store_dense(
            store, (tslt_onnx_payload){.message = message, .content = tensor, .movable = true},
            error));
    } else {
        TSLT_TRY(tslt_onnx_store_sparse(store, message, tensor, error));
        TSLT_TRY(tslt_onnx_sparse_tensor_mutable_values(message, values, error));
    }
    return tensor->name.size ? tslt_onnx_tensor_set_name(*values, tensor->name, error) : TSLT_OK;
}

static tslt_status add_tensor(tslt_onnx_store *store, void *holder, uint32_t dense_field,
                              uint32_t sparse_field, const tslt_tensor *tensor, tslt_error *error) {
    uint32_t field = tensor->layout == TSLT_DENSE ? dense_field : sparse_field;
    tslt_pb_message *added;
    TSLT_TRY(tslt_pb_mutable(holder, field, tslt_pb_count(holder, field), &added, error));
    return fill_tensor(store, added, tensor, &(tslt_onnx_tensor *){NULL}, error);
}

/* ---- Models ---- */

/* A dim holds a length or a name, so the name of an axis goes in its denotation. */
tslt_status tslt_onnx_declare_tensor(tslt_onnx_value_info *declared, const tslt_tensor *tensor,
                                     tslt_error *error) {
    tslt_onnx_type *type;
    tslt_onnx_type_tensor *dense;
    tslt_onnx_tensor_shape *shape;
    TSLT_TRY(tslt_onnx_value_info_mutable_type(declared, &type, error));
    TSLT_TRY(tslt_onnx_type_mutable_tensor_type(type, &dense, error));
    TSLT_TRY(tslt_onnx_type_tensor_set_elem_type(dense, tslt_onnx_element_of(tensor->dtype)->code,
                                                 error));
    TSLT_TRY(tslt_onnx_type_tensor_mutable_shape(dense, &shape, error));
    for (size_t axis = 0; axis < tensor->rank; axis++) {
        tslt_onnx_tensor_shape_dimension *dim;
        TSLT_TRY(tslt_onnx_tensor_shape_add_dim(shape, &dim, error));
        TSLT_TRY(tslt_onnx_tensor_shape_dimension_set_dim_value(dim, tensor->shape[axis], error));
        if (tensor->dim_names && tensor->dim_names[axis].size)
            TSLT_TRY(tslt_onnx_tensor_shape_dimension_set_denotation(dim, tensor->dim_names[axis],
                                                                     error));
    }
    return TSLT_OK;
}

/* The declarations so far, by the bytes of their shapes. Tensors of one type and shape share a
 * TypeProto, which takes more memory than all else that describes a tensor. */
typedef struct declarations {
    tslt_map by_shape[TSLT_DTYPE_COUNT];
    TSLT_LIST(const tslt_onnx_value_info *) firsts;
} declarations;

static tslt_status declare(tslt_arena *arena, declarations *known, tslt_onnx_value_info *declared,
                           const tslt_tensor *tensor, tslt_error *error) {
    TSLT_TRY(tslt_onnx_value_info_set_name(declared, tensor->name, error));
    if (tensor->dim_names)
        return tslt_onnx_declare_tensor(declared, tensor, error);
    tslt_string shape = {(const char *)tensor->shape, tensor->rank * sizeof *tensor->shape};
    size_t *first = tslt_map_at(&known->by_shape[tensor->dtype], arena, shape);
    TSLT_NEED(first, error);
    if (*first != TSLT_ABSENT)
        return tslt_pb_share(TSLT_PB_MUTABLE(declared), TSLT_ONNX_VALUE_INFO_TYPE_FIELD, 0,
                             TSLT_PB(tslt_onnx_value_info_type(known->firsts.items[*first])),
                             error);
    *first = known->firsts.count;
    TSLT_NEED(TSLT_PUSH(arena, known->firsts, declared), error);
    return tslt_onnx_declare_tensor(declared, tensor, error);
}

static tslt_status add_initializer(tslt_onnx_store *store, declarations *known,
                                   tslt_onnx_graph *graph, const tslt_tensor *tensor,
                                   tslt_error *error) {
    if (!tensor->name.size)
        return tslt_fail_refused(error, "an ONNX initializer needs a name; give one with --map");
    TSLT_TRY(add_tensor(store, graph, TSLT_ONNX_GRAPH_INITIALIZER_FIELD,
                        TSLT_ONNX_GRAPH_SPARSE_INITIALIZER_FIELD, tensor, error));
    /* ONNX Runtime refuses a model that declares a complex value, but drops one that is unused. */
    bool is_output = tslt_dtype_kind(tensor->dtype) != TSLT_KIND_COMPLEX;
    if (!is_output && !tensor->dim_names)
        return TSLT_OK;
    tslt_onnx_value_info *declared;
    TSLT_TRY(is_output ? tslt_onnx_graph_add_output(graph, &declared, error)
                       : tslt_onnx_graph_add_value_info(graph, &declared, error));
    return declare(store->output->arena, known, declared, tensor, error);
}

tslt_status tslt_onnx_write_model(const tslt_contents *contents, const tslt_options *options,
                                  tslt_output *output, tslt_error *error) {
    tslt_onnx_store store = {.options = options, .output = output};
    tslt_onnx_model *model = (void *)tslt_pb_create(output->arena, tslt_onnx_model_descriptor());
    TSLT_NEED(model, error);
    tslt_onnx_graph *graph;
    TSLT_TRY(tslt_onnx_model_mutable_graph(model, &graph, error));
    TSLT_TRY(tslt_onnx_graph_set_name(graph, TSLT_LITERAL("tensors"), error));
    declarations known = {.firsts = {0}};
    int64_t ir = TSLT_ONNX_FREE_INITIALIZER_IR;
    for (size_t i = 0; i < contents->tensor_count; i++) {
        TSLT_TRY(add_initializer(&store, &known, graph, contents->tensors[i], error));
        ir = tslt_max(ir, tslt_onnx_ir_for(contents->tensors[i]));
    }
    tslt_onnx_operator_set_id *opset;
    TSLT_TRY(tslt_onnx_model_set_ir_version(model, ir, error));
    TSLT_TRY(tslt_onnx_model_set_producer_name(model, TSLT_LITERAL(TSLT_ONNX_PRODUCER), error));
    TSLT_TRY(tslt_onnx_model_set_producer_version(model, TSLT_LITERAL(TSLT_VERSION), error));
    TSLT_TRY(tslt_onnx_model_add_opset_import(model, &opset, error));
    TSLT_TRY(tslt_onnx_operator_set_id_set_version(opset, tslt_onnx_opset_of_ir(ir), error));
    TSLT_TRY(tslt_onnx_store_pairs(output->arena, model, TSLT_ONNX_MODEL_METADATA_PROPS_FIELD,
                                   contents->metadata, contents->metadata_count, error));
    return tslt_onnx_store_finish(&store, TSLT_PB(model), error);
}

/* ---- Values ---- */

static tslt_status build_single(tslt_onnx_store *store, const tslt_contents *contents,
                                tslt_pb_message **root, tslt_error *error) {
    const tslt_tensor *tensor = contents->tensors[0];
    *root = tslt_pb_create(store->output->arena, tensor->layout == TSLT_DENSE
                                                     ? tslt_onnx_tensor_descriptor()
                                                     : tslt_onnx_sparse_tensor_descriptor());
    TSLT_NEED(*root, error);
    tslt_onnx_tensor *values;
    TSLT_TRY(fill_tensor(store, *root, tensor, &values, error));
    return tslt_onnx_store_pairs(store->output->arena, values,
                                 TSLT_ONNX_TENSOR_METADATA_PROPS_FIELD, contents->metadata,
                                 contents->metadata_count, error);
}

/* An optional has the field numbers of a sequence. */
static tslt_status fill_sequence(tslt_onnx_store *store, const tslt_contents *contents,
                                 void *sequence, tslt_error *error) {
    bool dense = !contents->tensor_count || contents->tensors[0]->layout == TSLT_DENSE;
    int32_t kind = dense ? TSLT_ONNX_SEQUENCE_TENSOR : TSLT_ONNX_SEQUENCE_SPARSE_TENSOR;
    for (size_t i = 0; i < contents->tensor_count; i++) {
        if (dense != (contents->tensors[i]->layout == TSLT_DENSE))
            return tslt_fail_refused(
                error, "an ONNX sequence cannot mix dense and sparse tensors; use --layout");
        TSLT_TRY(add_tensor(store, sequence, TSLT_ONNX_SEQUENCE_TENSOR_VALUES_FIELD,
                            TSLT_ONNX_SEQUENCE_SPARSE_TENSOR_VALUES_FIELD, contents->tensors[i],
                            error));
    }
    return tslt_pb_set(sequence, TSLT_ONNX_SEQUENCE_ELEM_TYPE_FIELD, 0, &kind, error);
}

static tslt_status fill_map(tslt_onnx_store *store, const tslt_contents *contents,
                            tslt_onnx_map *map, tslt_error *error) {
    tslt_onnx_sequence *values;
    TSLT_TRY(tslt_onnx_map_set_key_type(map, TSLT_ONNX_TENSOR_STRING, error));
    for (size_t i = 0; i < contents->tensor_count; i++)
        TSLT_TRY(tslt_onnx_map_add_string_keys(map, contents->tensors[i]->name, error));
    TSLT_TRY(tslt_onnx_map_mutable_values(map, &values, error));
    return fill_sequence(store, contents, values, error);
}

static tslt_status check_variant(const tslt_contents *contents, const char *variant,
                                 tslt_onnx_part part, tslt_error *error) {
    if (part == TSLT_ONNX_PART_SEQUENCE || part == TSLT_ONNX_PART_MAP)
        return TSLT_OK;
    if (contents->tensor_count != 1)
        return tslt_fail_refused(error,
                                 "a .pb file holds one tensor, and there are %zu; choose one with "
                                 "--only, or use --to onnx-tensor:sequence",
                                 contents->tensor_count);
    bool dense = contents->tensors[0]->layout == TSLT_DENSE;
    if (variant && part == (dense ? TSLT_ONNX_PART_SPARSE : TSLT_ONNX_PART_TENSOR))
        return tslt_fail_refused(error, "onnx-tensor:%s needs --layout %s", variant,
                                 dense ? "coo" : "dense");
    return TSLT_OK;
}

tslt_status tslt_onnx_write_value(const tslt_contents *contents, const tslt_options *options,
                                  tslt_output *output, tslt_error *error) {
    const char *variant = options->to.variant;
    tslt_onnx_part part = variant ? tslt_onnx_variant_part(variant) : TSLT_ONNX_PART_TENSOR;
    bool single = part == TSLT_ONNX_PART_TENSOR || part == TSLT_ONNX_PART_SPARSE;
    if (contents->keeps_form && !variant &&
        tslt_onnx_root_of(contents->input).part > TSLT_ONNX_PART_SPARSE)
        return tslt_fail_refused(error,
                                 "replacing the input would lose its %s; --to onnx-tensor:sequence "
                                 "would write a new sequence",
                                 contents->input->message);
    TSLT_TRY(check_variant(contents, variant, part, error));
    if (contents->keeps_form && !single && contents->metadata_count)
        return tslt_fail_refused(error, "replacing the input would lose the metadata");
    tslt_onnx_store store = {.options = options, .output = output};
    tslt_pb_message *root;
    if (single) {
        TSLT_TRY(build_single(&store, contents, &root, error));
    } else {
        TSLT_NEED(root = tslt_pb_create(output->arena, tslt_onnx_root_type(part)), error);
        TSLT_TRY(part == TSLT_ONNX_PART_MAP ? fill_map(&store, contents, (void *)root, error)
                                            : fill_sequence(&store, contents, root, error));
        if (contents->metadata_count)
            tslt_note("onnx-tensor:%s has no place for the metadata", variant);
    }
    return tslt_onnx_store_finish(&store, root, error);
}
