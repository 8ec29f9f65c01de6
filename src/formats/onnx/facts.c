/* What `diff` compares of an ONNX file besides its tensors, metadata and nodes. */
#include "formats/onnx/hooks.h"
#include "formats/onnx/reader.h"

#define BIT(field) TSLT_BIT(TSLT_ONNX_##field##_FIELD)
#define UNKNOWN_FIELDS TSLT_BIT(31)
/* So that one huge name over many facts costs little. */
#define LONGEST_LABEL 100

/* A message, and the way to it from the root. */
typedef struct link {
    const tslt_pb_message *message;
    const tslt_pb_field *field;
    size_t index;
    const struct link *parent;
} link;

static bool is_a(const link *at, const tslt_pb_type *type) {
    return at && tslt_pb_type_of(at->message) == type;
}

static bool is_container(const link *at) {
    return is_a(at, tslt_onnx_sequence_descriptor()) || is_a(at, tslt_onnx_optional_descriptor());
}

/* The fields that are compared as they are written, since nothing else shows them. */
static uint32_t fields_of_note(const link *at) {
    if (is_a(at, tslt_onnx_node_descriptor()))
        return BIT(NODE_DEVICE_CONFIGURATIONS);
    if (is_a(at, tslt_onnx_graph_descriptor()))
        return BIT(GRAPH_QUANTIZATION_ANNOTATION) |
               (is_a(at->parent, tslt_onnx_training_info_descriptor())
                    ? BIT(GRAPH_INPUT) | BIT(GRAPH_OUTPUT)
                    : 0);
    if (is_a(at, tslt_onnx_model_descriptor()))
        return BIT(MODEL_CONFIGURATION);
    if (is_a(at, tslt_onnx_training_info_descriptor()))
        return BIT(TRAINING_INFO_INITIALIZATION_BINDING) | BIT(TRAINING_INFO_UPDATE_BINDING);
    if (is_a(at, tslt_onnx_map_descriptor()))
        return BIT(MAP_KEY_TYPE) | BIT(MAP_KEYS) | BIT(MAP_STRING_KEYS);
    if (is_a(at, tslt_onnx_tensor_descriptor())) {
        /* Tensors are paired by name, which would hide their order in a sequence. */
        bool is_item = is_container(at->parent) || (at->parent && is_container(at->parent->parent));
        return BIT(TENSOR_SEGMENT) | (is_item ? BIT(TENSOR_NAME) : 0);
    }
    return is_container(at) ? BIT(SEQUENCE_ELEM_TYPE) : 0;
}

/* A node goes by its first output and other named parts by their names, which hold when they move.
 */
static tslt_string name_in_list(const link *at) {
    if (is_a(at, tslt_onnx_node_descriptor()))
        return tslt_onnx_node_output((const void *)at->message, 0);
    const tslt_pb_field *name =
        tslt_pb_field_named(tslt_pb_type_of(at->message), TSLT_LITERAL("name"));
    return name && !is_container(at->parent) ? tslt_pb_get(at->message, name->number, 0).string
                                             : (tslt_string){0};
}

static void append_label(tslt_buffer *label, const link *at) {
    if (!at->parent)
        return;
    append_label(label, at->parent);
    tslt_buffer_printf(label, "%s%s", label->size ? "." : "", at->field->name);
    if (!at->field->repeated)
        return;
    tslt_string name = name_in_list(at);
    tslt_buffer_text(label, "[");
    if (name.size && name.size <= LONGEST_LABEL)
        tslt_buffer_add(label, name);
    else
        tslt_buffer_integer(label, (int64_t)at->index);
    tslt_buffer_text(label, "]");
}

static void add_at(tslt_facts *facts, const link *at, const char *part) {
    tslt_buffer label = {0};
    append_label(&label, at);
    if (!at->parent)
        tslt_buffer_text(&label, tslt_pb_type_name(tslt_pb_type_of(at->message)));
    facts->failed |= label.failed;
    tslt_facts_add(
        facts,
        (tslt_fact){.kind = TSLT_DIFFERENCE_GRAPH, .name = {label.data, label.size}, .part = part});
    tslt_buffer_free(&label);
}

static tslt_status append_value(tslt_buffer *text, const tslt_pb_field *field, tslt_pb_value value,
                                tslt_error *error) {
    if (field->kind == TSLT_PB_MESSAGE) {
        char *written;
        TSLT_TRY(tslt_pb_debug_string(value.message, true, &written, error));
        tslt_buffer_printf(text, "{%s}", written);
        tslt_free(written);
    } else if (field->kind == TSLT_PB_STRING || field->kind == TSLT_PB_BYTES) {
        tslt_buffer_json_string(text, value.string);
    } else {
        tslt_buffer_integer(text, field->kind == TSLT_PB_INT64 ? value.i64 : value.i32);
    }
    return TSLT_OK;
}

static tslt_status add_field(tslt_facts *facts, const link *at, const tslt_pb_field *field,
                             tslt_error *error) {
    for (size_t i = 0, count = tslt_pb_count(at->message, field->number); i < count; i++) {
        tslt_buffer_text(&facts->text, i ? ", " : "");
        TSLT_TRY(
            append_value(&facts->text, field, tslt_pb_get(at->message, field->number, i), error));
    }
    add_at(facts, at, field->name);
    return TSLT_OK;
}

static tslt_status add_unknown(tslt_facts *facts, const link *at, tslt_error *error) {
    tslt_buffer stored = {0};
    for (size_t i = 0, count = tslt_pb_count_unknown(at->message); i < count; i++)
        tslt_buffer_add(&stored, tslt_pb_unknown_at(at->message, i).encoded);
    facts->failed |= stored.failed;
    tslt_status status =
        tslt_append_digest(&facts->text, tslt_blob_of_memory(stored.data, stored.size), error);
    tslt_buffer_free(&stored);
    add_at(facts, at, "unknown fields");
    return status;
}

static tslt_status visit(tslt_facts *facts, const link *at, tslt_error *error) {
    uint32_t present = tslt_pb_present(at->message), of_note = fields_of_note(at);
    if (!present && (is_container(at) || is_a(at, tslt_onnx_map_descriptor())))
        add_at(facts, at, "empty");
    if (present & UNKNOWN_FIELDS)
        TSLT_TRY(add_unknown(facts, at, error));
    for (uint32_t rest = present & ~UNKNOWN_FIELDS; rest; rest &= rest - 1) {
        const tslt_pb_field *field =
            tslt_pb_field_numbered(tslt_pb_type_of(at->message), (uint32_t)__builtin_ctz(rest));
        if (of_note & TSLT_BIT(field->number)) {
            TSLT_TRY(add_field(facts, at, field, error));
            continue;
        }
        size_t count = field->message ? tslt_pb_count(at->message, field->number) : 0;
        for (size_t i = 0; i < count; i++) {
            link child = {.message = tslt_pb_get(at->message, field->number, i).message,
                          .field = field,
                          .index = i,
                          .parent = at};
            TSLT_TRY(visit(facts, &child, error));
        }
    }
    return TSLT_OK;
}

static void add_property(tslt_facts *facts, tslt_difference_kind kind, const char *name) {
    if (facts->text.size)
        tslt_facts_add(facts,
                       (tslt_fact){.kind = kind, .name = tslt_string_of(name), .part = "property"});
}

/* From IR 4 on, a caller may feed such an input. Before, every initializer had to be listed so. */
static void add_optional_inputs(const tslt_file *file, const tslt_onnx_graph *graph,
                                tslt_facts *facts) {
    tslt_map required = {0};
    for (size_t i = 0; i < file->inputs.count; i++) {
        size_t *index = tslt_map_at(&required, facts->arena, file->inputs.items[i].key);
        facts->failed |= !index;
        if (index)
            *index = i;
    }
    for (size_t i = 0; i < tslt_onnx_graph_count_input(graph); i++) {
        const tslt_onnx_value_info *input = tslt_onnx_graph_input(graph, i);
        tslt_string name = tslt_onnx_value_info_name(input);
        if (tslt_map_get(&required, name) != TSLT_ABSENT)
            continue;
        tslt_onnx_append_type(&facts->text, tslt_onnx_value_info_type(input));
        tslt_buffer_text(&facts->text, " with a default");
        tslt_facts_add(
            facts, (tslt_fact){.kind = TSLT_DIFFERENCE_GRAPH, .name = name, .part = "graph input"});
    }
}

static void add_model(const tslt_file *file, const tslt_onnx_model *model, tslt_facts *facts) {
    tslt_buffer_add(&facts->text, tslt_onnx_model_domain(model));
    add_property(facts, TSLT_DIFFERENCE_METADATA, "domain");
    if (tslt_onnx_model_model_version(model))
        tslt_buffer_integer(&facts->text, tslt_onnx_model_model_version(model));
    add_property(facts, TSLT_DIFFERENCE_METADATA, "model_version");
    tslt_buffer_add(&facts->text, tslt_onnx_model_doc_string(model));
    add_property(facts, TSLT_DIFFERENCE_METADATA, "doc_string");
    if (file->has_graph)
        tslt_onnx_append_opsets(&facts->text, model, TSLT_ONNX_MODEL_OPSET_IMPORT_FIELD);
    add_property(facts, TSLT_DIFFERENCE_GRAPH, "opset");
    if (tslt_onnx_model_ir_version(model) >= TSLT_ONNX_FREE_INITIALIZER_IR)
        add_optional_inputs(file, tslt_onnx_model_graph(model), facts);
}

tslt_status tslt_onnx_list_facts(const tslt_file *file, tslt_facts *facts, tslt_error *error) {
    tslt_onnx_place root = tslt_onnx_root_of(file);
    if (root.part == TSLT_ONNX_PART_MODEL)
        add_model(file, root.message, facts);
    return visit(facts, &(link){.message = root.message}, error);
}
