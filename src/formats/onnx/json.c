/* The JSON view of ONNX files. */
#include "wire/protobuf/json.h"
#include "base/context.h"
#include "base/path.h"
#include "formats/onnx/hooks.h"
#include "formats/onnx/reader.h"
#include "os/os.h"

tslt_status tslt_onnx_dump(const tslt_file *file, tslt_sink *sink, tslt_error *error) {
    return tslt_pb_dump(tslt_onnx_root_of(file).message, sink, error);
}

typedef struct data_files {
    tslt_output *output;
    tslt_map seen;
} data_files;

/* The JSON holds only the names of data files, so the packed file may be far from them. */
static tslt_status check_data_file(void *user, tslt_onnx_place *place, tslt_error *error) {
    data_files *files = user;
    tslt_arena *arena = files->output->arena;
    const tslt_onnx_tensor *tensor = tslt_onnx_place_values(place);
    tslt_string location = tslt_onnx_external_key(tensor, "location");
    if (!tslt_onnx_is_external(tensor) || !location.data)
        return TSLT_OK;
    size_t *seen = tslt_map_at(&files->seen, arena, location);
    TSLT_NEED(seen, error);
    if (*seen != TSLT_ABSENT)
        return TSLT_OK;
    *seen = 0;
    const char *path = tslt_path_beside(arena, files->output->path, location.data);
    TSLT_NEED(path, error);
    if (files->output->replaces && tslt_path_is_same(path, files->output->path))
        return tslt_in_file(tslt_fail_refused(error, "the model keeps its data in this file"), path,
                            error);
    if (files->output->is_stream || tslt_os_facts_at(path, &(tslt_os_facts){0}))
        tslt_note("the data file %s is not beside the output: copy it there",
                  tslt_quote(location).text);
    return tslt_output_keep(files->output, location, error);
}

static tslt_status pack(tslt_onnx_part part, const json_t *data, tslt_output *output,
                        tslt_error *error) {
    static const tslt_onnx_visitor visitor = {
        {[TSLT_ONNX_PART_TENSOR] = check_data_file, [TSLT_ONNX_PART_SPARSE] = check_data_file}};
    tslt_pb_message *message;
    TSLT_TRY(tslt_pb_from_json(output->arena, tslt_onnx_root_type(part), data, &message, error));
    TSLT_TRY(tslt_pb_write(message, output->sink, error));
    return tslt_onnx_walk(&(tslt_onnx_place){message, part}, &visitor, &(data_files){output},
                          error);
}

static bool is_named(tslt_onnx_part part, const char *message) {
    return strcmp(tslt_pb_type_name(tslt_onnx_root_type(part)) + strlen("onnx."), message) == 0;
}

static tslt_status fail_message(const char *message, const char *wanted, tslt_error *error) {
    return tslt_json_fail(&((tslt_json_node){.key = "message"}), error, "expected %s, but found %s",
                          wanted, tslt_quote(tslt_string_of(message)).text);
}

tslt_status tslt_onnx_pack_model(const char *message, const json_t *data, tslt_output *output,
                                 tslt_error *error) {
    return is_named(TSLT_ONNX_PART_MODEL, message) ? pack(TSLT_ONNX_PART_MODEL, data, output, error)
                                                   : fail_message(message, "ModelProto", error);
}

tslt_status tslt_onnx_pack_value(const char *message, const json_t *data, tslt_output *output,
                                 tslt_error *error) {
    for (tslt_onnx_part part = TSLT_ONNX_PART_TENSOR; part <= TSLT_ONNX_PART_OPTIONAL; part++)
        if (is_named(part, message))
            return pack(part, data, output, error);
    return fail_message(
        message, "TensorProto, SparseTensorProto, SequenceProto, MapProto or OptionalProto", error);
}
