/* The zip archive of Deeplearning4j's ModelSerializer: a configuration, and .bin arrays. */
#include "base/limits.h"
#include "base/text.h"
#include "file/extras.h"
#include "file/facts.h"
#include "formats/dl4j/network.h"
#include "formats/nd4j/bin.h"

/* The members may lie in a folder, if the archive was unpacked and made again. */
static bool is_called(tslt_string member, const char *name) {
    size_t size = strlen(name);
    return tslt_string_ends(member, name) &&
           (member.size == size || member.data[member.size - size - 1] == '/');
}

static bool is_typical(tslt_string name) {
    return is_called(name, "configuration.json") || is_called(name, "coefficients.bin") ||
           is_called(name, "updaterState.bin");
}

/* SameDiff's .sdz is a zip too, and is taken here to be refused by its name. */
static bool is_of_sdz(tslt_string name) {
    return tslt_string_is(name, "model") || tslt_string_ends(name, ".sdnb");
}

static bool marks_model(tslt_string name) {
    return is_called(name, "coefficients.bin") || is_called(name, "noParams.marker") ||
           is_of_sdz(name);
}

static tslt_match probe(const tslt_source *source) {
    if (!tslt_zip_has_magic(source) || tslt_string_ends(tslt_zip_first_name(source), ".npy"))
        return TSLT_MATCH_NONE;
    bool matches;
    if (tslt_zip_search(source, marks_model, &matches) != TSLT_OK)
        matches = is_typical(tslt_zip_first_name(source));
    return matches ? TSLT_MATCH_CERTAIN : TSLT_MATCH_NONE;
}

static tslt_status read_configuration(tslt_file *file, tslt_arena *scratch, const tslt_zip *zip,
                                      const tslt_zip_member *member, tslt_error *error) {
    if (member->size > TSLT_MAX_HEADER_SIZE)
        return tslt_fail_limit(error, "the configuration takes %s, which is past the limit",
                               tslt_size_text(member->size).text);
    tslt_pair entry = {.key = TSLT_LITERAL("configuration.json")};
    TSLT_TRY(tslt_zip_member_read(scratch, zip, member, &entry.value, error));
    return tslt_file_set_metadata(file, entry, error);
}

static tslt_status describe(tslt_tensor *tensor, const tslt_zip *zip, const tslt_zip_member *member,
                            const tslt_bin_head *head, tslt_error *error) {
    tslt_blob content;
    uint64_t size;
    TSLT_TRY(tslt_zip_member_open(tensor->arena, zip, member, &content, &tensor->check, error));
    TSLT_TRY(tslt_bin_read(tensor, head, content, &size, error));
    if (size < content.size)
        return tslt_fail_invalid(error, "trailing_data", "%s follow the array",
                                 tslt_size_text(content.size - size).text);
    return TSLT_OK;
}

/* A first look goes through `scratch`, so that no inflater stays with the file. */
static tslt_status read_member(tslt_file *file, tslt_arena *scratch, const tslt_zip_member *member,
                               tslt_error *error) {
    tslt_dl4j_model *model = file->state;
    const tslt_zip *zip = &model->zip;
    if (is_called(member->name, "configuration.json") && !file->metadata.count)
        return read_configuration(file, scratch, zip, member, error);
    tslt_blob content;
    const tslt_check *check;
    TSLT_TRY(tslt_zip_member_open(scratch, zip, member, &content, &check, error));
    tslt_bin_head head;
    TSLT_TRY(tslt_bin_head_read(&content, &head, error));
    if (tslt_string_starts((tslt_string){head.bytes, head.size}, "SDNB"))
        return tslt_fail_unsupported(error, "this is a SameDiff .sdz file, which tenslate does "
                                            "not read; save the graph as .fb with ND4J 1.0.0-M2.1");
    if (!tslt_bin_is_array(&head) && !is_called(member->name, "coefficients.bin")) {
        TSLT_TRY(tslt_file_add_extra(file, error, "the member %s", tslt_quote(member->name).text));
        TSLT_NEED(TSLT_PUSH(file->arena, model->other_members, member), error);
        /* The second is a serialised Java object, as before release 0.8. */
        if (is_called(member->name, "normalizer.bin") ||
            is_called(member->name, "preprocessor.bin"))
            model->normalizer = member;
        return TSLT_OK;
    }
    tslt_tensor *tensor;
    TSLT_TRY(tslt_file_add_tensor(file, member->name, member->name, &tensor, error));
    tensor->offset = (int64_t)member->offset;
    tensor->role = is_called(member->name, "updaterState.bin") ? TSLT_ROLE_STATE : TSLT_ROLE_WEIGHT;
    model->has_updater_state |= tensor->role == TSLT_ROLE_STATE;
    if (is_called(member->name, "coefficients.bin") && !model->row)
        model->row = tensor;
    tslt_error caught;
    return tslt_tensor_catch(tensor, describe(tensor, zip, member, &head, &caught), &caught, error);
}

static tslt_status list_ends(tslt_file *file, const tslt_dl4j_model *model, tslt_error *error) {
    const tslt_dl4j_network *network = &model->network;
    for (size_t i = 0; i < network->input_count + network->outputs.count; i++) {
        bool is_input = i < network->input_count;
        size_t vertex = is_input ? i : network->outputs.items[i - network->input_count];
        tslt_pair end = {network->vertices.items[vertex].result,
                         tslt_string_of(tslt_dtype_name(model->dtype))};
        TSLT_TRY(tslt_file_add_pair(file, is_input ? &file->inputs : &file->outputs, end, error));
    }
    return TSLT_OK;
}

/* Lists the parameters in place of their row. */
static tslt_status read_layers(tslt_file *file, tslt_dl4j_model *model, tslt_error *error) {
    TSLT_TRY(
        tslt_dl4j_network_read(file->arena, file->metadata.items[0].value, &model->network, error));
    TSLT_TRY(list_ends(file, model, error));
    tslt_file *uncut = tslt_arena_copy(file->arena, file, sizeof *file);
    TSLT_NEED(uncut, error);
    memset(&file->tensors, 0, sizeof file->tensors);
    file->tensor_names = (tslt_map){0};
    tslt_status status = tslt_dl4j_cut(file, &model->network, model->row, error);
    for (size_t i = 0; status == TSLT_OK && i < uncut->tensors.count; i++)
        if (uncut->tensors.items[i] != model->row)
            status = tslt_file_add_named(file, uncut->tensors.items[i], error);
    if (status != TSLT_OK) {
        *file = *uncut;
        return status;
    }
    uncut->has_graph = false;
    file->uncut = uncut;
    return TSLT_OK;
}

static tslt_status open_network(tslt_file *file, tslt_dl4j_model *model, tslt_error *error) {
    tslt_error caught;
    file->has_graph = true;
    model->dtype = model->row && model->row->count ? model->row->dtype : TSLT_FLOAT32;
    tslt_status status = read_layers(file, model, &caught);
    if (status == TSLT_OK)
        return TSLT_OK;
    TSLT_TRY(tslt_fault_catch(file->arena, &model->uncut, status, &caught, error));
    tslt_pair reason = {TSLT_LITERAL("not cut into layers"), tslt_string_of(model->uncut.cause)};
    return tslt_file_add_pair(file, &file->properties, reason, error);
}

static tslt_status open_file(tslt_file *file, tslt_error *error) {
    tslt_dl4j_model *model = file->state = TSLT_NEW(file->arena, tslt_dl4j_model);
    TSLT_NEED(model, error);
    TSLT_TRY(tslt_zip_open(file->arena, file->source, &model->zip, error));
    for (size_t i = 0; i < model->zip.members.count; i++) {
        const tslt_zip_member *member = &model->zip.members.items[i];
        tslt_arena *scratch = tslt_arena_new();
        TSLT_NEED(scratch, error);
        tslt_status status = read_member(file, scratch, member, error);
        tslt_arena_release(scratch);
        if (status != TSLT_OK) {
            tslt_error_locate(error, NULL, member->name, (int64_t)member->offset);
            return status;
        }
    }
    if (!file->metadata.count && !file->tensors.count)
        return tslt_fail_invalid(error, "missing_field",
                                 "the archive has no configuration.json and no ND4J array");
    return file->metadata.count ? open_network(file, model, error) : TSLT_OK;
}

static tslt_status verify(const tslt_file *file, tslt_findings *findings, tslt_error *error) {
    const tslt_dl4j_model *model = file->state;
    if (model->uncut.status && !(model->row && model->row->fault))
        tslt_findings_add(findings,
                          model->uncut.status == TSLT_ERROR_INVALID ? TSLT_SEVERITY_ERROR
                                                                    : TSLT_SEVERITY_WARNING,
                          model->uncut.code, TSLT_LITERAL("configuration.json"), TSLT_NO_OFFSET,
                          "the coefficients are not cut into layers: %s", model->uncut.cause);
    if (!model->normalizer)
        return TSLT_OK;
    tslt_error caught;
    tslt_dl4j_normalizer normalizer;
    return tslt_findings_catch(
        findings, tslt_dl4j_normalizer_read(findings->arena, model, &normalizer, &caught), &caught,
        error);
}

static tslt_status list_facts(const tslt_file *file, tslt_facts *facts, tslt_error *error) {
    const tslt_dl4j_model *model = file->state;
    for (size_t i = 0; i < model->other_members.count; i++)
        TSLT_TRY(tslt_zip_add_fact(&model->zip, model->other_members.items[i], facts, error));
    return TSLT_OK;
}

const tslt_format tslt_format_dl4j = {
    .name = "dl4j",
    .extensions = {".zip"},
    .holds = {.dtypes = TSLT_ND4J_DTYPES,
              .layouts = TSLT_BIT(TSLT_DENSE),
              .many = true,
              .metadata = true},
    .probe = probe,
    .open = open_file,
    .verify = verify,
    .graph = tslt_dl4j_view,
    .facts = list_facts,
    .has_data_facts = true,
};
