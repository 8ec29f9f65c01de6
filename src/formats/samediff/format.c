#include "base/text.h"
#include "formats/samediff/parts.h"
#include "wire/flatbuffers/json.h"

static tslt_status add_constant(tslt_flat_builder *builder, tslt_samediff_graph_draft *graph,
                                const tslt_tensor *tensor, int32_t id, tslt_error *error) {
    if (!tensor->name.size)
        return tslt_fail_refused(error, "a SameDiff constant cannot have an empty name");
    tslt_samediff_variable_init constant = {
        .name = tensor->name, .device = -1, .variabletype = TSLT_SAMEDIFF_VAR_TYPE_CONSTANT};
    TSLT_TRY(tslt_samediff_array_draft_of(builder, tensor, NULL, &constant.ndarray, error));
    constant.dtype = tslt_nd4j_type_of(tensor->dtype)->code;
    TSLT_TRY(tslt_samediff_int_pair_create(builder, &(tslt_samediff_int_pair_init){id, 0},
                                           &constant.id, error));
    tslt_samediff_variable_draft *variable;
    TSLT_TRY(tslt_samediff_variable_create(builder, &constant, &variable, error));
    return tslt_samediff_graph_add_variables(graph, variable, error);
}

static tslt_status write_file(const tslt_contents *contents, const tslt_options *options,
                              tslt_output *output, tslt_error *error) {
    (void)options;
    tslt_flat_builder builder = {.arena = output->arena};
    tslt_samediff_graph_draft *graph;
    TSLT_TRY(tslt_samediff_graph_new(&builder, &graph, error));
    TSLT_TRY(tslt_samediff_graph_set_variables(graph, NULL, 0, error));
    TSLT_TRY(tslt_samediff_graph_set_nodes(graph, NULL, 0, error));
    for (size_t i = 0; i < contents->tensor_count; i++)
        TSLT_TRY(add_constant(&builder, graph, contents->tensors[i], (int32_t)i + 1, error));
    return tslt_flat_write(graph, 0, output->sink, error);
}

static tslt_status dump(const tslt_file *file, tslt_sink *sink, tslt_error *error) {
    const tslt_samediff_graph *graph;
    TSLT_TRY(tslt_samediff_recognise(file->source, TSLT_FLAT_KNOWN_ONLY, &graph, error));
    tslt_json_writer writer = tslt_json_start(sink, error);
    tslt_flat_to_json(&writer, &tslt_samediff_graph_descriptor, graph, file->source);
    return tslt_json_finish(&writer);
}

static tslt_status pack(const char *message, const json_t *data, tslt_output *output,
                        tslt_error *error) {
    const tslt_flat_type *type = &tslt_samediff_graph_descriptor;
    if (strcmp(message, type->name) != 0)
        return tslt_fail_invalid(error, "json", "a samediff file holds a %s, not %s", type->name,
                                 tslt_quote(tslt_string_of(message)).text);
    tslt_flat_builder builder = {.arena = output->arena};
    tslt_flat_draft *graph;
    TSLT_TRY(
        tslt_flat_from_json(&builder, type, &(tslt_json_node){data, NULL, "data"}, &graph, error));
    return tslt_flat_write(graph, 0, output->sink, error);
}

const tslt_format tslt_format_samediff = {
    .name = "samediff",
    .extensions = {".fb"},
    .holds = {.dtypes = TSLT_SAMEDIFF_DTYPES,
              .layouts = TSLT_BIT(TSLT_DENSE),
              .many = true,
              .optional_state = true},
    .probe = tslt_samediff_probe,
    .open = tslt_samediff_open,
    .verify = tslt_samediff_verify,
    .write = write_file,
    .rewrite = tslt_samediff_rewrite,
    .graph = tslt_samediff_view,
    .facts = tslt_samediff_list_facts,
    .dump = dump,
    .pack = pack,
};
