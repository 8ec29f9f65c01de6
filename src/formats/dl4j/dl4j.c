/* The zip archive of Deeplearning4j's ModelSerializer: a configuration, and .bin arrays. */
#include "base/chunks.h"
#include "base/limits.h"
#include "base/text.h"
#include "file/format.h"
#include "file/zip/zip.h"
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

static bool is_model(const tslt_zip *zip) {
    for (size_t i = 0; i < zip->members.count; i++) {
        tslt_string name = zip->members.items[i].name;
        if (is_called(name, "coefficients.bin") || is_called(name, "noParams.marker") ||
            is_of_sdz(name))
            return true;
    }
    return false;
}

static tslt_match probe(const tslt_source *source) {
    if (!tslt_zip_has_magic(source) || tslt_string_ends(tslt_zip_first_name(source), ".npy"))
        return TSLT_MATCH_NONE;
    tslt_arena *arena = tslt_arena_new();
    tslt_zip zip;
    bool matches = arena && tslt_zip_open(arena, source, &zip, NULL) == TSLT_OK
                       ? is_model(&zip)
                       : is_typical(tslt_zip_first_name(source));
    tslt_arena_release(arena);
    return matches ? TSLT_MATCH_CERTAIN : TSLT_MATCH_NONE;
}

static tslt_status read_configuration(tslt_file *file, tslt_arena *scratch, tslt_blob content,
                                      const tslt_check *check, tslt_error *error) {
    if (content.size > TSLT_MAX_HEADER_SIZE)
        return tslt_fail_limit(error, "the configuration takes %s, which is past the limit",
                               tslt_size_text(content.size).text);
    const uint8_t *text;
    TSLT_TRY(tslt_blob_hold(scratch, &content, &text, error));
    if (check)
        TSLT_TRY(tslt_check_run(check, error));
    return tslt_file_set_metadata(
        file, (tslt_pair){TSLT_LITERAL("configuration.json"), {(const char *)text, content.size}},
        error);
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
static tslt_status read_member(tslt_file *file, tslt_arena *scratch, const tslt_zip *zip,
                               const tslt_zip_member *member, tslt_error *error) {
    tslt_blob content;
    const tslt_check *check;
    TSLT_TRY(tslt_zip_member_open(scratch, zip, member, &content, &check, error));
    if (is_called(member->name, "configuration.json") && !file->metadata.count)
        return read_configuration(file, scratch, content, check, error);
    tslt_bin_head head;
    TSLT_TRY(tslt_bin_head_read(&content, &head, error));
    if (tslt_string_starts((tslt_string){head.bytes, head.size}, "SDNB"))
        return tslt_fail_unsupported(error, "this is a SameDiff .sdz file, which tenslate does "
                                            "not read; save the graph as .fb with ND4J 1.0.0-M2.1");
    if (!tslt_bin_is_array(&head) && !is_called(member->name, "coefficients.bin")) {
        tslt_string extra =
            tslt_arena_printf(file->arena, "the member %s", tslt_quote(member->name).text);
        TSLT_NEED(extra.data && TSLT_PUSH(file->arena, file->extras, extra.data), error);
        return TSLT_OK;
    }
    tslt_tensor *tensor;
    TSLT_TRY(tslt_file_add_tensor(file, member->name, member->name, &tensor, error));
    tensor->offset = (int64_t)member->offset;
    tensor->role = is_called(member->name, "updaterState.bin") ? TSLT_ROLE_STATE : TSLT_ROLE_WEIGHT;
    tslt_error caught;
    return tslt_tensor_catch(tensor, describe(tensor, zip, member, &head, &caught), &caught, error);
}

static tslt_status open_file(tslt_file *file, tslt_error *error) {
    tslt_zip zip;
    TSLT_TRY(tslt_zip_open(file->arena, file->source, &zip, error));
    for (size_t i = 0; i < zip.members.count; i++) {
        const tslt_zip_member *member = &zip.members.items[i];
        tslt_arena *scratch = tslt_arena_new();
        TSLT_NEED(scratch, error);
        tslt_status status = read_member(file, scratch, &zip, member, error);
        tslt_arena_release(scratch);
        if (status != TSLT_OK) {
            tslt_error_locate(error, NULL, member->name, (int64_t)member->offset);
            return status;
        }
    }
    if (!file->metadata.count && !file->tensors.count)
        return tslt_fail_invalid(error, "missing_field",
                                 "the archive has no configuration.json and no ND4J array");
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
};
