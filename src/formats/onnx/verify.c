/* The faults of a file, of its model and of its tensors that reading does not show. */
#include "formats/onnx/verify.h"

#include "base/context.h"
#include "base/path.h"
#include "formats/onnx/hooks.h"

/* A node with no name goes by its first output. The job names the tensors. */
static tslt_string name_at(const tslt_onnx_place *place) {
    if (place->part == TSLT_ONNX_PART_ATTRIBUTE)
        place = place->parent;
    if (place->part == TSLT_ONNX_PART_COUNT &&
        tslt_pb_type_of(place->message) == tslt_onnx_value_info_descriptor())
        return tslt_onnx_value_info_name(place->message);
    if (place->part != TSLT_ONNX_PART_NODE)
        return (tslt_string){0};
    tslt_string name = tslt_onnx_node_name(place->message);
    return name.size ? name : tslt_onnx_node_output(place->message, 0);
}

tslt_severity tslt_onnx_severity(const tslt_onnx_verifier *verifier, unsigned breaks) {
    unsigned judge =
        verifier->findings->is_for_runtime ? TSLT_BREAKS_RUNTIME : TSLT_BREAKS_STANDARD;
    return breaks & judge ? TSLT_SEVERITY_ERROR : TSLT_SEVERITY_WARNING;
}

void tslt_onnx_add_finding(const tslt_onnx_verifier *verifier, unsigned breaks,
                           const tslt_onnx_place *place, const char *code, const char *format,
                           ...) {
    tslt_buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    tslt_buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    const char *message = tslt_buffer_string(&text).data;
    tslt_string path = tslt_onnx_place_path(verifier->arena, place);
    if (message && path.data)
        tslt_findings_add_named(verifier->findings, name_at(place),
                                tslt_onnx_severity(verifier, breaks), code, path,
                                tslt_pb_offset(place->message), "%s", message);
    else
        verifier->findings->failed = true;
    tslt_buffer_free(&text);
}

void tslt_onnx_verify_ir(const tslt_onnx_verifier *verifier, const tslt_onnx_place *place,
                         const char *type, int64_t needed) {
    if (needed > verifier->ir)
        tslt_onnx_report_tolerated(verifier, place, "type_needs_ir",
                                   "%s needs IR version %" PRId64 ", and the model says %" PRId64,
                                   type, needed, verifier->ir);
}

/* ---- Tensors ---- */

static void warn(const tslt_onnx_verifier *self, unsigned breaks, const tslt_tensor *tensor,
                 const char *code, const char *message, tslt_string subject) {
    tslt_findings_add(self->findings, tslt_onnx_severity(self, breaks), code, tensor->path,
                      tensor->offset, "%s %s", message, tslt_quote(subject).text);
}

static void verify_external(const tslt_onnx_verifier *self, const tslt_tensor *dense) {
    const tslt_onnx_stored *stored = tslt_onnx_stored_of(dense);
    for (size_t i = 0; i < tslt_onnx_tensor_count_external_data(stored->message); i++) {
        tslt_string key =
            tslt_onnx_string_string_entry_key(tslt_onnx_tensor_external_data(stored->message, i));
        if (!tslt_string_is(key, "location") && !tslt_string_is(key, "offset") &&
            !tslt_string_is(key, "length") && !tslt_string_is(key, "checksum"))
            warn(self, TSLT_BREAKS_RUNTIME, dense, "external_key",
                 "ONNX Runtime refuses the external data key", key);
    }
    tslt_string location = tslt_onnx_external_key(stored->message, "location");
    tslt_string length = tslt_onnx_external_key(stored->message, "length");
    if (!dense->count)
        warn(self, 0, dense, "external_length", "ONNX Runtime may abort on an empty tensor in",
             location);
    else if (length.data ? tslt_string_is(length, "0")
                         : dense->bytes.source &&
                               dense->bytes.offset + dense->bytes.size < stored->data_file->size)
        warn(self, 0, dense, "external_length",
             "without a length, the onnx package cannot load this part of", location);
}

static void verify_strings(const tslt_onnx_verifier *self, const tslt_onnx_place *place,
                           const tslt_onnx_tensor *message) {
    for (size_t i = 0; i < tslt_onnx_tensor_count_string_data(message); i++)
        if (!tslt_utf8_valid(tslt_onnx_tensor_string_data(message, i))) {
            tslt_onnx_report_tolerated(self, place, "bad_utf8", "element %zu is not UTF-8", i);
            return;
        }
}

static tslt_status verify_dense(const tslt_onnx_verifier *self, const tslt_onnx_place *place,
                                const tslt_tensor *dense, tslt_error *error) {
    const tslt_onnx_stored *stored = tslt_onnx_stored_of(dense);
    if (!stored->message)
        return TSLT_OK;
    const tslt_pb_message *message = TSLT_PB(stored->message);
    uint32_t filled = tslt_pb_present(message) & TSLT_ONNX_DATA_FIELDS;
    if (!tslt_pb_blob(message, TSLT_ONNX_TENSOR_RAW_DATA_FIELD, 0).size)
        filled &= ~TSLT_BIT(TSLT_ONNX_TENSOR_RAW_DATA_FIELD);
    if (__builtin_popcount(filled) + (stored->data_file != NULL) > 1)
        tslt_onnx_report_tolerated(
            self, place, "two_data_fields",
            "the values are in two places, %s and %s; ONNX Runtime tolerates that",
            tslt_onnx_first_field(filled),
            stored->data_file ? "a data file" : tslt_onnx_first_field(filled & (filled - 1)));
    if (stored->data_file)
        verify_external(self, dense);
    if (dense->dtype == TSLT_STRING)
        verify_strings(self, place, stored->message);
    tslt_error caught;
    tslt_status status =
        tslt_in_tensor(tslt_onnx_check_entries(self->arena, dense, &caught), dense, &caught);
    return tslt_findings_catch(self->findings, status, &caught, error);
}

static tslt_status verify_sparse(const tslt_onnx_verifier *self, const tslt_onnx_stored *stored,
                                 const tslt_tensor *coo, tslt_error *error) {
    const tslt_onnx_place *place = stored->place;
    if (!coo->rank || !coo->count)
        tslt_onnx_report(self, place, "bad_dims",
                         "a sparse tensor has one axis or more, and none of length 0");
    if (stored->indices->dtype != TSLT_INT64)
        tslt_onnx_report_tolerated(self, place, "sparse_index_type",
                                   "the indices are %s, and not int64; ONNX Runtime tolerates that",
                                   tslt_dtype_name(stored->indices->dtype));
    if (!coo->sparse->canonical)
        tslt_onnx_report_tolerated(
            self, place, "sparse_order",
            "the indices are unsorted or have duplicates; ONNX Runtime tolerates that");
    TSLT_TRY(verify_dense(self, place, stored->values, error));
    return verify_dense(self, place, stored->indices, error);
}

static tslt_status verify_tensor(const tslt_onnx_verifier *self, const tslt_tensor *tensor,
                                 tslt_error *error) {
    const tslt_onnx_stored *stored = tslt_onnx_stored_of(tensor);
    tslt_onnx_verify_ir(self, stored->place, tslt_dtype_name(tensor->dtype),
                        tslt_onnx_element_of(tensor->dtype)->ir);
    if (tensor->layout != TSLT_DENSE)
        tslt_onnx_verify_ir(self, stored->place, "a sparse tensor", TSLT_ONNX_SPARSE_IR);
    const tslt_tensor *resolved;
    tslt_error caught;
    tslt_status status = tslt_tensor_resolve(tensor, &resolved, &caught);
    /* The job has reported such a fault. */
    if (status != TSLT_OK)
        return tslt_is_content_fault(status) ? TSLT_OK : tslt_pass(status, &caught, error);
    return tensor->layout == TSLT_DENSE ? verify_dense(self, stored->place, tensor, error)
                                        : verify_sparse(self, stored, resolved, error);
}

/* A sequence and an optional have the same fields: a type in 2, and values of type n in n + 2. */
static tslt_status verify_container(void *user, tslt_onnx_place *place, tslt_error *error) {
    (void)error;
    int32_t type = tslt_pb_get(place->message, TSLT_ONNX_SEQUENCE_ELEM_TYPE_FIELD, 0).i32;
    for (uint32_t field = TSLT_ONNX_SEQUENCE_TENSOR_VALUES_FIELD;
         field <= TSLT_ONNX_SEQUENCE_OPTIONAL_VALUES_FIELD; field++)
        if ((int32_t)field - 2 != type && tslt_pb_count(place->message, field))
            tslt_onnx_report(user, place, "wrong_field",
                             "elem_type is %d, so other readers pass over %s", type,
                             tslt_pb_field_numbered(tslt_pb_type_of(place->message), field)->name);
    return TSLT_OK;
}

static tslt_status verify_map(void *user, tslt_onnx_place *place, tslt_error *error) {
    (void)error;
    const tslt_onnx_map *map = place->message;
    const tslt_onnx_sequence *sequence = tslt_onnx_map_values(map);
    int32_t type = tslt_onnx_map_key_type(map);
    bool is_integer = (type >= TSLT_ONNX_TENSOR_UINT8 && type <= TSLT_ONNX_TENSOR_INT64) ||
                      type == TSLT_ONNX_TENSOR_UINT32 || type == TSLT_ONNX_TENSOR_UINT64;
    size_t keys = is_integer ? tslt_onnx_map_count_keys(map) : tslt_onnx_map_count_string_keys(map);
    size_t values = tslt_onnx_sequence_count_tensor_values(sequence) +
                    tslt_onnx_sequence_count_sparse_tensor_values(sequence) +
                    tslt_onnx_sequence_count_sequence_values(sequence) +
                    tslt_onnx_sequence_count_map_values(sequence) +
                    tslt_onnx_sequence_count_optional_values(sequence);
    if (!is_integer && type != TSLT_ONNX_TENSOR_STRING)
        tslt_onnx_report(user, place, "bad_dtype",
                         "a map's keys are integers or strings, not of type %d", type);
    else if (keys != values)
        tslt_onnx_report(user, place, "size_mismatch", "the map has %zu keys and %zu values", keys,
                         values);
    return TSLT_OK;
}

/* ---- The model ---- */

/* Reports each message in a list whose text fields, up to a zero, equal those of an earlier one. */
static tslt_status verify_unique(const tslt_onnx_verifier *self, tslt_onnx_place *model,
                                 uint32_t list, const uint32_t *fields, const char *what,
                                 tslt_error *error) {
    tslt_map seen = {0};
    for (size_t i = 0; i < tslt_pb_count(model->message, list); i++) {
        tslt_onnx_place place = {tslt_pb_get(model->message, list, i).message, TSLT_ONNX_PART_COUNT,
                                 list, i, model};
        tslt_buffer joined = {0};
        for (const uint32_t *field = fields; *field; field++) {
            tslt_string text = tslt_pb_get(place.message, *field, 0).string;
            tslt_buffer_append(&joined, &text.size, sizeof text.size);
            tslt_buffer_append(&joined, text.data, text.size);
        }
        tslt_string key = tslt_buffer_finish(&joined, self->arena);
        size_t *first = key.data ? tslt_map_at(&seen, self->arena, key) : NULL;
        TSLT_NEED(first, error);
        if (*first != TSLT_ABSENT)
            tslt_onnx_report_tolerated(
                self, &place, "duplicate_name", "the %s %s is given twice", what,
                tslt_quote(tslt_pb_get(place.message, *fields, 0).string).text);
        *first = i;
    }
    return TSLT_OK;
}

static tslt_status verify_model(tslt_onnx_verifier *self, tslt_onnx_place *root,
                                tslt_error *error) {
    const tslt_onnx_model *model = root->message;
    int64_t ir = tslt_onnx_model_ir_version(model);
    if (ir > 0)
        self->ir = ir;
    else
        tslt_onnx_report(self, root, "missing_ir", "the model has no ir_version");
    if (ir > TSLT_ONNX_NEWEST_IR)
        tslt_onnx_report(self, root, "ir_too_new",
                         "IR version %" PRId64 " is newer than %d, the newest that tenslate knows",
                         ir, TSLT_ONNX_NEWEST_IR);
    else if (ir > tslt_releases.runtime_ir)
        tslt_onnx_add_finding(self, TSLT_BREAKS_RUNTIME, root, "ir_too_new",
                              "IR version %" PRId64 " is newer than %d, the newest that %s loads",
                              ir, tslt_releases.runtime_ir, tslt_releases.runtime);
    if (!tslt_onnx_model_has_graph(model))
        tslt_onnx_report(self, root, "missing_graph",
                         "the model has no graph; the file may be truncated");
    else if (self->ir >= TSLT_ONNX_OPSET_IR && !tslt_onnx_model_count_opset_import(model))
        tslt_onnx_report(self, root, "missing_opset",
                         "the model has no opset_import, which follows the graph; the file may be "
                         "truncated");
    TSLT_TRY(verify_unique(self, root, TSLT_ONNX_MODEL_METADATA_PROPS_FIELD,
                           (uint32_t[]){TSLT_ONNX_STRING_STRING_ENTRY_KEY_FIELD, 0}, "metadata key",
                           error));
    TSLT_TRY(
        verify_unique(self, root, TSLT_ONNX_MODEL_FUNCTIONS_FIELD,
                      (uint32_t[]){TSLT_ONNX_FUNCTION_NAME_FIELD, TSLT_ONNX_FUNCTION_DOMAIN_FIELD,
                                   TSLT_ONNX_FUNCTION_OVERLOAD_FIELD, 0},
                      "function", error));
    tslt_resolved_graph *graph;
    TSLT_TRY(tslt_graph_resolve(self->arena, model, &graph, error));
    self->graph = graph;
    self->is_malformed = TSLT_NEW_ARRAY(self->arena, bool, graph->node_count);
    self->name_hashes = TSLT_NEW_ARRAY(self->arena, uint32_t, graph->node_count);
    TSLT_NEED(self->is_malformed && self->name_hashes, error);
    TSLT_TRY(tslt_onnx_verify_wiring(self, error));
    return tslt_onnx_verify_operators(self, error);
}

/* The job has graded the faults of tensors by the standard, and the runtime tests no checksums. */
static void judge_as_runtime(tslt_findings *findings) {
    findings->runtime = tslt_releases.runtime;
    findings->has_error = findings->unlisted;
    for (size_t i = 0; i < findings->list.count; i++) {
        tslt_finding *finding = &findings->list.items[i];
        if (!findings->is_strict && strcmp(finding->code, "external_checksum") == 0)
            finding->severity = TSLT_SEVERITY_WARNING;
        findings->has_error |= finding->severity == TSLT_SEVERITY_ERROR;
    }
}

static tslt_status verify_file(tslt_onnx_verifier *self, tslt_error *error) {
    const tslt_file *file = self->file;
    tslt_onnx_place root = tslt_onnx_root_of(file);
    if (self->findings->is_for_runtime && root.part == TSLT_ONNX_PART_MODEL)
        judge_as_runtime(self->findings);
    if (file->source && file->source->size > TSLT_PB_MAX_SIZE)
        tslt_findings_add(self->findings, tslt_onnx_severity(self, TSLT_BREAKS_RUNTIME),
                          "too_large", TSLT_LITERAL(""), TSLT_NO_OFFSET,
                          "other ONNX readers stop at 2 GiB; `convert` would move the large "
                          "tensors to a data file");
    if (root.part == TSLT_ONNX_PART_MODEL)
        TSLT_TRY(verify_model(self, &root, error));
    else if (file->path && !file->is_format_given && tslt_path_has_extension(file->path, ".onnx"))
        tslt_onnx_report(self, &root, "not_a_model",
                         "this is a %s, not a model; its extension should be .pb", file->message);
    static const tslt_onnx_visitor containers = {
        .enter = {[TSLT_ONNX_PART_SEQUENCE] = verify_container,
                  [TSLT_ONNX_PART_MAP] = verify_map,
                  [TSLT_ONNX_PART_OPTIONAL] = verify_container}};
    if (root.part != TSLT_ONNX_PART_MODEL)
        TSLT_TRY(tslt_onnx_walk(&root, &containers, self, error));
    for (size_t i = 0; i < file->tensors.count; i++) {
        TSLT_TRY(tslt_progress(i, file->tensors.count, error));
        TSLT_TRY(verify_tensor(self, file->tensors.items[i], error));
    }
    return TSLT_OK;
}

tslt_status tslt_onnx_verify(const tslt_file *file, tslt_findings *findings, tslt_error *error) {
    tslt_onnx_verifier self = {
        .file = file, .findings = findings, .arena = tslt_arena_new(), .ir = INT64_MAX};
    TSLT_NEED(self.arena, error);
    tslt_status status = verify_file(&self, error);
    tslt_arena_release(self.arena);
    return status;
}
