/* --ir: setting the IR version, which must have all that the model uses. */
#include "base/context.h"
#include "formats/onnx/reader.h"
#include "passes/editor.h"
#include "passes/passes.h"

#define F(name) TSLT_ONNX_##name##_FIELD

/* The newest thing that the model uses. */
typedef struct need {
    int64_t ir;
    const char *what;
} need;

/* Fields that a reader may not skip. It may skip others, such as the metadata of nodes. */
static const struct {
    tslt_onnx_part part;
    uint32_t field;
    need need;
} features[] = {
    {TSLT_ONNX_PART_GRAPH, F(GRAPH_QUANTIZATION_ANNOTATION), {5, "quantization annotations"}},
    {TSLT_ONNX_PART_GRAPH, F(GRAPH_SPARSE_INITIALIZER), {TSLT_ONNX_SPARSE_IR, "sparse tensors"}},
    {TSLT_ONNX_PART_ATTRIBUTE, F(ATTRIBUTE_SPARSE_TENSOR), {TSLT_ONNX_SPARSE_IR, "sparse tensors"}},
    {TSLT_ONNX_PART_MODEL, F(MODEL_TRAINING_INFO), {7, "training graphs"}},
    {TSLT_ONNX_PART_MODEL, F(MODEL_FUNCTIONS), {8, "functions"}},
    {TSLT_ONNX_PART_FUNCTION, F(FUNCTION_ATTRIBUTE_PROTO), {9, "defaults of attributes"}},
    {TSLT_ONNX_PART_FUNCTION, F(FUNCTION_OVERLOAD), {10, "overloaded functions"}},
    {TSLT_ONNX_PART_MODEL, F(MODEL_CONFIGURATION), {11, "device configurations"}},
};

static void add_need(need *newest, int64_t ir, const char *what) {
    if (ir > newest->ir)
        *newest = (need){.ir = ir, .what = what};
}

static void add_dtype(need *newest, tslt_dtype dtype) {
    if (dtype)
        add_need(newest, tslt_onnx_element_of(dtype)->ir, tslt_dtype_name(dtype));
}

static void add_type(need *newest, const tslt_onnx_type *type) {
    add_dtype(newest, tslt_onnx_dtype_of(
                          tslt_onnx_type_tensor_elem_type(tslt_onnx_type_tensor_type(type))));
    if (tslt_onnx_type_has_sparse_tensor_type(type))
        add_need(newest, 8, "sparse types");
    if (tslt_onnx_type_has_optional_type(type)) {
        add_need(newest, 8, "optional types");
        add_type(newest, tslt_onnx_type_optional_elem_type(tslt_onnx_type_optional_type(type)));
    }
    if (tslt_onnx_type_has_sequence_type(type))
        add_type(newest, tslt_onnx_type_sequence_elem_type(tslt_onnx_type_sequence_type(type)));
}

static tslt_status add_part(void *user, tslt_onnx_place *place, tslt_error *error) {
    static const uint32_t declarations[] = {F(GRAPH_INPUT), F(GRAPH_OUTPUT), F(GRAPH_VALUE_INFO)};
    (void)error;
    const void *message = place->message;
    for (size_t i = 0; i < TSLT_COUNT(features); i++) {
        bool is_empty_text = features[i].field == F(FUNCTION_OVERLOAD) &&
                             place->part == TSLT_ONNX_PART_FUNCTION &&
                             !tslt_onnx_function_overload(message).size;
        if (features[i].part == place->part && tslt_pb_has(message, features[i].field) &&
            !is_empty_text)
            add_need(user, features[i].need.ir, features[i].need.what);
    }
    for (size_t i = 0; place->part == TSLT_ONNX_PART_GRAPH && i < TSLT_COUNT(declarations); i++)
        for (size_t k = 0, count = tslt_pb_count(message, declarations[i]); k < count; k++)
            add_type(user, tslt_onnx_value_info_type(
                               (const void *)tslt_pb_get(message, declarations[i], k).message));
    if (place->part == TSLT_ONNX_PART_ATTRIBUTE &&
        tslt_string_is(tslt_onnx_attribute_name(message), "to"))
        add_dtype(user, tslt_onnx_dtype_of((int32_t)tslt_onnx_attribute_i(message)));
    return TSLT_OK;
}

static need find_need(tslt_editor *editor) {
    static const tslt_onnx_visitor visitor = {.enter = {[TSLT_ONNX_PART_MODEL] = add_part,
                                                        [TSLT_ONNX_PART_FUNCTION] = add_part,
                                                        [TSLT_ONNX_PART_GRAPH] = add_part,
                                                        [TSLT_ONNX_PART_ATTRIBUTE] = add_part}};
    const tslt_options *options = editor->options;
    need newest = {.ir = TSLT_ONNX_OPSET_IR, .what = "opsets"};
    tslt_onnx_place root = tslt_onnx_root_of(editor->file);
    TSLT_EDIT(editor, tslt_onnx_walk(&root, &visitor, &newest, editor->error));
    for (size_t i = 0; i < editor->file->tensors.count; i++)
        add_dtype(&newest, editor->file->tensors.items[i]->dtype);
    for (uint32_t i = 0; i < editor->graph->value_count; i++)
        if (editor->values[i].tensor && editor->values[i].is_input)
            add_need(&newest, TSLT_ONNX_FREE_INITIALIZER_IR, "inputs with defaults");
    /* These two take effect later, as the model is written. */
    add_dtype(&newest, options->dtype);
    if (options->has_layout && options->layout != TSLT_DENSE)
        add_need(&newest, TSLT_ONNX_SPARSE_IR, "sparse tensors");
    return newest;
}

static void set_ir(tslt_editor *editor, void *user) {
    (void)user;
    need newest = find_need(editor);
    int64_t ir = editor->options->ir;
    /* No reader has an opset without the IR version that came with it. */
    if (ir == TSLT_LOWEST_IR)
        ir = (int64_t)tslt_max(newest.ir, tslt_onnx_ir_of_opset(editor->scopes->opset));
    if (ir > TSLT_ONNX_NEWEST_IR)
        tslt_edit_refuse(editor, "--ir %" PRId64 " is past the newest IR version, %d", ir,
                         TSLT_ONNX_NEWEST_IR);
    if (ir < newest.ir)
        tslt_edit_refuse(editor,
                         "--ir %" PRId64 " is too old for %s, which came with IR version %" PRId64,
                         ir, newest.what, newest.ir);
    editor->is_changed = ir != tslt_onnx_model_ir_version(editor->model);
    TSLT_EDIT(editor, tslt_onnx_model_set_ir_version(editor->model, ir, editor->error));
}

tslt_status tslt_pass_ir(const tslt_file *file, const tslt_options *options, tslt_file **out,
                         tslt_error *error) {
    return tslt_edit_model(file, options, (tslt_edit_job){.edit = set_ir}, out, error);
}
