/* What an ONNX file says beside its tensors: metadata, properties, inputs and outputs. */
#include "formats/onnx/reader.h"

static void append_element(tslt_buffer *text, int32_t code) {
    tslt_dtype dtype = tslt_onnx_dtype_of(code);
    tslt_buffer_text(text, dtype == TSLT_DTYPE_UNKNOWN ? "?" : tslt_dtype_name(dtype));
}

static void append_shape(tslt_buffer *text, const tslt_onnx_tensor_shape *shape) {
    tslt_buffer_text(text, "[");
    for (size_t axis = 0; axis < tslt_onnx_tensor_shape_count_dim(shape); axis++) {
        const tslt_onnx_tensor_shape_dimension *dim = tslt_onnx_tensor_shape_dim(shape, axis);
        tslt_string name = tslt_onnx_tensor_shape_dimension_dim_param(dim);
        tslt_buffer_text(text, axis ? ", " : "");
        if (tslt_onnx_tensor_shape_dimension_has_dim_value(dim))
            tslt_buffer_integer(text, tslt_onnx_tensor_shape_dimension_dim_value(dim));
        else
            tslt_buffer_add(text, name.size ? name : TSLT_LITERAL("?"));
    }
    tslt_buffer_text(text, "]");
}

static void append_inner(tslt_buffer *text, const char *opening, const tslt_onnx_type *inner) {
    tslt_buffer_text(text, opening);
    tslt_onnx_append_type(text, inner);
    tslt_buffer_text(text, ">");
}

void tslt_onnx_append_type(tslt_buffer *text, const tslt_onnx_type *type) {
    if (tslt_onnx_type_has_tensor_type(type)) {
        const tslt_onnx_type_tensor *dense = tslt_onnx_type_tensor_type(type);
        append_element(text, tslt_onnx_type_tensor_elem_type(dense));
        if (tslt_onnx_type_tensor_has_shape(dense))
            append_shape(text, tslt_onnx_type_tensor_shape(dense));
    } else if (tslt_onnx_type_has_sparse_tensor_type(type)) {
        const tslt_onnx_type_sparse_tensor *sparse = tslt_onnx_type_sparse_tensor_type(type);
        tslt_buffer_text(text, "sparse ");
        append_element(text, tslt_onnx_type_sparse_tensor_elem_type(sparse));
        if (tslt_onnx_type_sparse_tensor_has_shape(sparse))
            append_shape(text, tslt_onnx_type_sparse_tensor_shape(sparse));
    } else if (tslt_onnx_type_has_sequence_type(type)) {
        append_inner(text, "sequence<",
                     tslt_onnx_type_sequence_elem_type(tslt_onnx_type_sequence_type(type)));
    } else if (tslt_onnx_type_has_optional_type(type)) {
        append_inner(text, "optional<",
                     tslt_onnx_type_optional_elem_type(tslt_onnx_type_optional_type(type)));
    } else if (tslt_onnx_type_has_map_type(type)) {
        tslt_buffer_text(text, "map<");
        append_element(text, tslt_onnx_type_map_key_type(tslt_onnx_type_map_type(type)));
        append_inner(text, ", ", tslt_onnx_type_map_value_type(tslt_onnx_type_map_type(type)));
    } else if (tslt_onnx_type_has_opaque_type(type)) {
        tslt_buffer_text(text, "opaque ");
        const tslt_onnx_type_opaque *opaque = tslt_onnx_type_opaque_type(type);
        tslt_buffer_add(text, tslt_onnx_type_opaque_domain(opaque));
        tslt_buffer_text(text, tslt_onnx_type_opaque_domain(opaque).size ? "." : "");
        tslt_buffer_add(text, tslt_onnx_type_opaque_name(opaque));
    } else {
        tslt_buffer_text(text, "?");
    }
}

void tslt_onnx_append_opsets(tslt_buffer *text, const void *importer, uint32_t field) {
    for (size_t i = 0; i < tslt_pb_count(importer, field); i++) {
        const tslt_onnx_operator_set_id *opset =
            (const void *)tslt_pb_get(importer, field, i).message;
        tslt_string domain = tslt_onnx_operator_set_id_domain(opset);
        tslt_buffer_text(text, i ? ", " : "");
        tslt_buffer_add(text, domain.size ? domain : TSLT_LITERAL("ai.onnx"));
        tslt_buffer_printf(text, " %" PRId64, tslt_onnx_operator_set_id_version(opset));
    }
}

/* Frees `value`, and adds nothing if it is empty. */
static tslt_status add_text(tslt_file *file, tslt_pairs *list, tslt_string key, tslt_buffer *value,
                            tslt_error *error) {
    tslt_pair pair = {key, tslt_buffer_finish(value, file->arena)};
    TSLT_NEED(pair.value.data && (!pair.value.size || TSLT_PUSH(file->arena, *list, pair)), error);
    return TSLT_OK;
}

static tslt_status add_property(tslt_file *file, const char *key, tslt_string value,
                                tslt_error *error) {
    tslt_pair pair = {tslt_string_of(key), value};
    TSLT_NEED(!value.size || TSLT_PUSH(file->arena, file->properties, pair), error);
    return TSLT_OK;
}

static tslt_status add_number(tslt_file *file, const char *key, int64_t value, tslt_error *error) {
    tslt_buffer text = {0};
    if (value)
        tslt_buffer_integer(&text, value);
    return add_text(file, &file->properties, tslt_string_of(key), &text, error);
}

static tslt_status add_properties(tslt_file *file, const tslt_onnx_model *model,
                                  tslt_error *error) {
    TSLT_TRY(add_number(file, "ir_version", tslt_onnx_model_ir_version(model), error));
    tslt_buffer text = {0};
    tslt_onnx_append_opsets(&text, model, TSLT_ONNX_MODEL_OPSET_IMPORT_FIELD);
    TSLT_TRY(add_text(file, &file->properties, TSLT_LITERAL("opset"), &text, error));
    tslt_string version = tslt_onnx_model_producer_version(model);
    text = (tslt_buffer){0};
    tslt_buffer_add(&text, tslt_onnx_model_producer_name(model));
    tslt_buffer_text(&text, text.size && version.size ? " " : "");
    tslt_buffer_add(&text, version);
    TSLT_TRY(add_text(file, &file->properties, TSLT_LITERAL("producer"), &text, error));
    TSLT_TRY(add_property(file, "domain", tslt_onnx_model_domain(model), error));
    TSLT_TRY(add_number(file, "model_version", tslt_onnx_model_model_version(model), error));
    TSLT_TRY(add_property(file, "doc_string", tslt_onnx_model_doc_string(model), error));
    const tslt_onnx_graph *graph = tslt_onnx_model_graph(model);
    TSLT_TRY(add_property(file, "graph", tslt_onnx_graph_name(graph), error));
    TSLT_TRY(add_number(file, "nodes", (int64_t)tslt_onnx_graph_count_node(graph), error));
    return add_number(file, "functions", (int64_t)tslt_onnx_model_count_functions(model), error);
}

static tslt_status add_metadata(tslt_file *file, const void *owner, uint32_t field,
                                tslt_error *error) {
    for (size_t i = 0, count = tslt_pb_count(owner, field); i < count; i++) {
        const void *entry = tslt_pb_get(owner, field, i).message;
        TSLT_TRY(tslt_file_set_metadata(file,
                                        (tslt_pair){tslt_onnx_string_string_entry_key(entry),
                                                    tslt_onnx_string_string_entry_value(entry)},
                                        error));
    }
    return TSLT_OK;
}

/* NULL unless the main graph has such an initializer. */
static tslt_tensor *initializer_named(const tslt_file *file, tslt_string name) {
    size_t index = tslt_map_get(&file->tensor_names, name);
    if (index == TSLT_ABSENT)
        return NULL;
    tslt_tensor *tensor = (tslt_tensor *)file->tensors.items[index];
    return tslt_onnx_is_main_graph(tslt_onnx_stored_of(tensor)->place->parent) ? tensor : NULL;
}

/* An axis has its dim_param for a name or else, as we write it, its denotation. */
static tslt_status name_axes(tslt_tensor *tensor, const tslt_onnx_type *type, tslt_error *error) {
    const tslt_onnx_tensor_shape *shape =
        tslt_onnx_type_has_tensor_type(type)
            ? tslt_onnx_type_tensor_shape(tslt_onnx_type_tensor_type(type))
            : tslt_onnx_type_sparse_tensor_shape(tslt_onnx_type_sparse_tensor_type(type));
    if (tensor->dim_names || tslt_onnx_tensor_shape_count_dim(shape) != tensor->rank)
        return TSLT_OK;
    tslt_string names[TSLT_MAX_RANK];
    bool any = false;
    for (size_t axis = 0; axis < tensor->rank; axis++) {
        const tslt_onnx_tensor_shape_dimension *dim = tslt_onnx_tensor_shape_dim(shape, axis);
        names[axis] = tslt_onnx_tensor_shape_dimension_dim_param(dim);
        if (!names[axis].size)
            names[axis] = tslt_onnx_tensor_shape_dimension_denotation(dim);
        any |= names[axis].size > 0;
    }
    if (!any)
        return TSLT_OK;
    tensor->dim_names = tslt_arena_copy(tensor->arena, names, tensor->rank * sizeof *names);
    TSLT_NEED(tensor->dim_names, error);
    return TSLT_OK;
}

/* Takes axis names from a graph's declarations, and adds those declarations to `list`, if given. An
 * input that has an initializer need not be fed, and is left out. */
static tslt_status add_declared(tslt_file *file, const tslt_onnx_graph *graph, uint32_t field,
                                tslt_pairs *list, tslt_error *error) {
    size_t count = list || file->tensors.count ? tslt_pb_count(TSLT_PB(graph), field) : 0;
    for (size_t i = 0; i < count; i++) {
        const void *declared = tslt_pb_get(TSLT_PB(graph), field, i).message;
        tslt_string name = tslt_onnx_value_info_name(declared);
        tslt_tensor *tensor = initializer_named(file, name);
        if (tensor)
            TSLT_TRY(name_axes(tensor, tslt_onnx_value_info_type(declared), error));
        if (!list || (tensor && list == &file->inputs))
            continue;
        tslt_buffer text = {0};
        tslt_onnx_append_type(&text, tslt_onnx_value_info_type(declared));
        TSLT_TRY(add_text(file, list, name, &text, error));
    }
    return TSLT_OK;
}

static tslt_status add_extra(tslt_file *file, bool exists, const char *phrase, tslt_error *error) {
    TSLT_NEED(!exists || TSLT_PUSH(file->arena, file->extras, phrase), error);
    return TSLT_OK;
}

static tslt_status describe_model(tslt_file *file, const tslt_onnx_model *model,
                                  tslt_error *error) {
    const tslt_onnx_graph *graph = tslt_onnx_model_graph(model);
    TSLT_TRY(add_properties(file, model, error));
    TSLT_TRY(add_metadata(file, model, TSLT_ONNX_MODEL_METADATA_PROPS_FIELD, error));
    TSLT_TRY(add_declared(file, graph, TSLT_ONNX_GRAPH_INPUT_FIELD, &file->inputs, error));
    bool computes = tslt_onnx_graph_count_node(graph) || file->inputs.count ||
                    tslt_onnx_model_count_functions(model) ||
                    tslt_onnx_model_count_training_info(model);
    /* A model that we made only to hold tensors is a plain tensor file. */
    file->has_graph =
        computes || !tslt_string_is(tslt_onnx_model_producer_name(model), TSLT_ONNX_PRODUCER);
    TSLT_TRY(add_declared(file, graph, TSLT_ONNX_GRAPH_OUTPUT_FIELD,
                          file->has_graph ? &file->outputs : NULL, error));
    TSLT_TRY(add_declared(file, graph, TSLT_ONNX_GRAPH_VALUE_INFO_FIELD, NULL, error));
    TSLT_TRY(add_extra(file, computes, "the graph", error));
    TSLT_TRY(add_extra(file, tslt_onnx_model_domain(model).size, "the model's domain", error));
    TSLT_TRY(add_extra(file, tslt_onnx_model_model_version(model), "the model_version", error));
    return add_extra(file, tslt_onnx_model_doc_string(model).size, "the model's doc_string", error);
}

tslt_status tslt_onnx_describe(tslt_onnx_reader *reader, tslt_error *error) {
    tslt_file *file = reader->file;
    const tslt_onnx_place *root = &reader->root;
    if (root->part == TSLT_ONNX_PART_MODEL)
        TSLT_TRY(describe_model(file, root->message, error));
    else
        TSLT_TRY(add_property(file, "message", tslt_string_of(file->message), error));
    if (root->part == TSLT_ONNX_PART_TENSOR || root->part == TSLT_ONNX_PART_SPARSE)
        TSLT_TRY(add_metadata(file, tslt_onnx_place_values(root),
                              TSLT_ONNX_TENSOR_METADATA_PROPS_FIELD, error));
    /* A map and an optional keep their names where a sequence does. */
    else if (root->part != TSLT_ONNX_PART_MODEL)
        TSLT_TRY(add_extra(file,
                           tslt_pb_get(root->message, TSLT_ONNX_SEQUENCE_NAME_FIELD, 0).string.size,
                           "the name of the container", error));
    bool has_maps = root->part == TSLT_ONNX_PART_MAP;
    for (size_t i = 0; root->part != TSLT_ONNX_PART_MODEL && i < file->tensors.count; i++)
        has_maps |= tslt_onnx_place_within(tslt_onnx_stored_of(file->tensors.items[i])->place,
                                           TSLT_ONNX_PART_MAP) != NULL;
    TSLT_TRY(add_extra(file, has_maps, "the keys of its maps", error));
    return add_extra(file, reader->has_annotated_tensors, "the annotations of its tensors", error);
}
