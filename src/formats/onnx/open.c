/* Opening a model or a value, and listing its tensors. */
#include "formats/onnx/onnx_file.h"
#include "formats/onnx/outline.h"
#include "formats/onnx/reader.h"
#include "formats/onnx/sniff.h"

extern const tslt_format tslt_format_onnx, tslt_format_onnx_tensor;

const tslt_pb_type *tslt_onnx_root_type(tslt_onnx_part part) {
    static const tslt_pb_type *(*const descriptors[])(void) = {
        tslt_onnx_tensor_descriptor,   tslt_onnx_sparse_tensor_descriptor,
        tslt_onnx_sequence_descriptor, tslt_onnx_map_descriptor,
        tslt_onnx_optional_descriptor, tslt_onnx_model_descriptor};
    return descriptors[part]();
}

tslt_onnx_part tslt_onnx_variant_part(const char *variant) {
    tslt_onnx_part part = TSLT_ONNX_PART_TENSOR;
    while (part < TSLT_ONNX_PART_OPTIONAL &&
           strcmp(tslt_format_onnx_tensor.variants[part], variant) != 0)
        part++;
    return part;
}

static tslt_role role_at(const tslt_onnx_place *place) {
    if (tslt_onnx_place_within(place, TSLT_ONNX_PART_TRAINING))
        return TSLT_ROLE_STATE;
    return place->parent && place->parent->part == TSLT_ONNX_PART_ATTRIBUTE ? TSLT_ROLE_CONSTANT
                                                                            : TSLT_ROLE_WEIGHT;
}

static tslt_string name_at(const tslt_file *file, const tslt_onnx_place *place) {
    tslt_string name = tslt_onnx_place_value_name(place);
    if (!name.size)
        name = tslt_onnx_tensor_name(tslt_onnx_place_values(place));
    return name.size || place->parent ? name : file->stem;
}

/* Whether the message says more than a tensor can. The root's metadata is the file's. */
static bool is_annotated(const tslt_onnx_place *place) {
    const tslt_onnx_tensor *values = tslt_onnx_place_values(place);
    return tslt_onnx_tensor_doc_string(values).size || tslt_pb_count_unknown(TSLT_PB(values)) ||
           (place->parent && tslt_onnx_tensor_count_metadata_props(values));
}

static tslt_status list_tensor(void *user, tslt_onnx_place *place, tslt_error *error) {
    tslt_onnx_reader *reader = user;
    tslt_file *file = reader->file;
    tslt_onnx_stored *stored = TSLT_NEW(file->arena, tslt_onnx_stored);
    tslt_string path = tslt_onnx_place_path(file->arena, place);
    TSLT_NEED(stored && path.data, error);
    stored->place = tslt_onnx_place_keep(file->arena, place);
    TSLT_NEED(stored->place, error);
    tslt_tensor *tensor;
    TSLT_TRY(tslt_file_add_tensor(file, name_at(file, place), path, &tensor, error));
    tensor->state = stored;
    tensor->role = role_at(place);
    tensor->offset = tslt_pb_offset(place->message);
    reader->has_annotated_tensors |= is_annotated(place);
    tslt_error caught;
    if (place->part == TSLT_ONNX_PART_SPARSE)
        return tslt_tensor_catch(tensor, tslt_onnx_read_sparse(reader, tensor, &caught), &caught,
                                 error);
    stored->message = place->message;
    return tslt_tensor_catch(tensor, tslt_onnx_read_dense(reader, tensor, &caught), &caught, error);
}

static tslt_status read_root(tslt_file *file, tslt_onnx_part part, const tslt_pb_message *message,
                             tslt_error *error) {
    static const tslt_onnx_visitor lister = {
        .enter = {[TSLT_ONNX_PART_TENSOR] = list_tensor, [TSLT_ONNX_PART_SPARSE] = list_tensor}};
    tslt_onnx_reader *reader = TSLT_NEW(file->arena, tslt_onnx_reader);
    TSLT_NEED(reader, error);
    reader->file = file;
    reader->root = (tslt_onnx_place){message, part, .kept = &reader->root};
    file->state = reader;
    file->message = tslt_pb_type_name(tslt_pb_type_of(message)) + strlen("onnx.");
    TSLT_TRY(tslt_onnx_walk(&reader->root, &lister, reader, error));
    return tslt_onnx_describe(reader, error);
}

static tslt_status open_as(tslt_file *file, tslt_onnx_part part, tslt_error *error) {
    tslt_pb_message *message;
    TSLT_TRY(part == TSLT_ONNX_PART_MODEL && file->source->expect
                 ? tslt_onnx_parse_outline(file->arena, file->source, &message, error)
                 : tslt_pb_parse_source(file->arena, tslt_onnx_root_type(part), file->source,
                                        &message, error));
    return read_root(file, part, message, error);
}

tslt_status tslt_onnx_open_model(tslt_file *file, tslt_error *error) {
    return open_as(file, TSLT_ONNX_PART_MODEL, error);
}

tslt_status tslt_onnx_open_value(tslt_file *file, tslt_error *error) {
    return open_as(file,
                   file->variant ? tslt_onnx_variant_part(file->variant)
                                 : tslt_onnx_sniff_value(file->source),
                   error);
}

tslt_status tslt_onnx_file_of_model(tslt_arena *arena, const tslt_onnx_model *model,
                                    const char *name, tslt_file **out, tslt_error *error) {
    tslt_file *file = tslt_file_new(&tslt_format_onnx, name);
    TSLT_NEED(file, error);
    tslt_status status = tslt_arena_hold(file->arena, arena)
                             ? read_root(file, TSLT_ONNX_PART_MODEL, TSLT_PB(model), error)
                             : tslt_fail_memory(error);
    return tslt_file_deliver(file, status, out, error);
}

/* The data files are those that `input` has open, so they cannot have changed in between. */
static tslt_status inherit(tslt_file *file, const tslt_file *input, tslt_error *error) {
    TSLT_NEED(tslt_arena_hold(file->arena, input->arena), error);
    file->source = input->source;
    file->path = input->path;
    file->store = input->store;
    file->source_flags = input->source_flags;
    for (size_t i = 0; i < input->companions.count; i++) {
        tslt_companion *companion = input->companions.items[i];
        size_t *index = tslt_map_at(&file->companion_names, file->arena, companion->about.location);
        TSLT_NEED(index, error);
        *index = i;
        TSLT_NEED(TSLT_PUSH(file->arena, file->companions, companion), error);
    }
    return TSLT_OK;
}

static tslt_status derive(tslt_file *file, const tslt_file *input, tslt_arena *arena,
                          const tslt_onnx_model *model, tslt_error *error) {
    TSLT_NEED(tslt_arena_hold(file->arena, arena), error);
    TSLT_TRY(inherit(file, input, error));
    TSLT_TRY(read_root(file, TSLT_ONNX_PART_MODEL, TSLT_PB(model), error));
    file->has_graph = true;
    return TSLT_OK;
}

tslt_status tslt_onnx_file_derive(const tslt_file *input, tslt_arena *arena,
                                  const tslt_onnx_model *model, tslt_file **out,
                                  tslt_error *error) {
    tslt_file *file = tslt_file_new(&tslt_format_onnx, input->name);
    TSLT_NEED(file, error);
    return tslt_file_deliver(file, derive(file, input, arena, model, error), out, error);
}
