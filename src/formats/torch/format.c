#include "file/extras.h"
#include "file/facts.h"
#include "formats/torch/write.h"
#include "wire/pickle/opcodes.h"

#define DISTRIBUTED_METADATA ".metadata"

/* A pickle has no magic number but its protocol, and from protocol 4 on a frame. */
static tslt_match probe(const tslt_source *source) {
    tslt_string head = source->head;
    if (tslt_zip_has_magic(source))
        return tslt_torch_probe_archive(source);
    if (tslt_torch_is_legacy(head))
        return TSLT_MATCH_CERTAIN;
    if ((uint8_t)head.data[0] != TSLT_OP_PROTO)
        return head.data[0] == 'P' && head.size < 4 ? TSLT_MATCH_POSSIBLE : TSLT_MATCH_NONE;
    static const char openings[] = {TSLT_OP_EMPTY_DICT, TSLT_OP_EMPTY_LIST, TSLT_OP_GLOBAL,
                                    TSLT_OP_MARK, (char)TSLT_OP_FRAME};
    return head.size > 2 && head.data[1] >= 2 && head.data[1] <= 5 &&
                   memchr(openings, head.data[2], sizeof openings)
               ? TSLT_MATCH_LIKELY
               : TSLT_MATCH_POSSIBLE;
}

tslt_status tslt_torch_start(tslt_file *file, tslt_error *error) {
    tslt_torch_file *state = file->state = TSLT_NEW(file->arena, tslt_torch_file);
    TSLT_NEED(state, error);
    state->is_restricted = true;
    return TSLT_OK;
}

static tslt_status read_legacy(tslt_file *file, tslt_blob whole, tslt_error *error) {
    tslt_torch_file *state = file->state;
    TSLT_NEED(state->main = TSLT_NEW(file->arena, tslt_torch_pickle), error);
    TSLT_TRY(tslt_torch_warn(file, "legacy_layout",
                             "this is the layout from before PyTorch 1.6, which has no checksums "
                             "and which torch.load(weights_only=True) may refuse",
                             error));
    TSLT_TRY(tslt_torch_read_legacy(file, whole, 0, state->main, error));
    return tslt_torch_list(file, state->main, TSLT_LITERAL(""), TSLT_ROLE_WEIGHT, error);
}

static tslt_status read_plain_pickle(tslt_file *file, tslt_blob whole, tslt_error *error) {
    tslt_torch_pickle pickle = {0};
    TSLT_TRY(tslt_torch_read_pickle(file, whole, 0, &pickle.records, error));
    if (pickle.records.size < whole.size)
        return tslt_fail_at(error, "trailing_data", pickle.records.size,
                            "%s follow the pickle, and tenslate reads a file of only one",
                            tslt_size_text(whole.size - pickle.records.size).text);
    if (tslt_torch_is_distributed(pickle.records.root))
        return tslt_torch_read_distributed(file, pickle.records.root, error);
    TSLT_TRY(tslt_torch_warn(file, "plain_pickle",
                             "this is a plain pickle, which torch.load refuses, and pickle.load "
                             "runs with no restriction",
                             error));
    return tslt_torch_list(file, &pickle, TSLT_LITERAL(""), TSLT_ROLE_WEIGHT, error);
}

static tslt_status name_extras(tslt_file *file, tslt_error *error) {
    const tslt_torch_file *state = file->state;
    if (state->is_nested)
        TSLT_TRY(tslt_file_add_extra(file, error, "the nesting (names keep its keys)"));
    if (state->objects.count)
        TSLT_TRY(tslt_file_add_extra(file, error, "Python objects such as %s",
                                     tslt_quote(state->objects.items[0].value).text));
    return TSLT_OK;
}

static tslt_status open_file(tslt_file *file, tslt_error *error) {
    const tslt_source *source = file->source;
    tslt_blob whole = tslt_blob_of_source(source, 0, source->size);
    TSLT_TRY(tslt_torch_start(file, error));
    if (source->head.data[0] == 'P')
        TSLT_TRY(tslt_torch_read_archive(file, source, TSLT_LITERAL(""), false, error));
    else if (tslt_torch_is_legacy(source->head))
        TSLT_TRY(read_legacy(file, whole, error));
    else
        TSLT_TRY(read_plain_pickle(file, whole, error));
    return name_extras(file, error);
}

static tslt_match probe_folder(const tslt_store_entries *entries) {
    bool has_metadata = false, has_data = false;
    for (size_t i = 0; i < entries->count; i++) {
        has_metadata |= tslt_string_is(entries->items[i].name, DISTRIBUTED_METADATA);
        has_data |= tslt_string_ends(entries->items[i].name, ".distcp");
    }
    return has_metadata && has_data ? TSLT_MATCH_CERTAIN
           : has_data               ? TSLT_MATCH_LIKELY
                                    : TSLT_MATCH_NONE;
}

static tslt_status open_folder(tslt_file *file, const tslt_store_entries *entries,
                               tslt_error *error) {
    (void)entries;
    TSLT_TRY(
        tslt_file_open_companion(file, TSLT_LITERAL(DISTRIBUTED_METADATA), &file->source, error));
    return file->source->size ? open_file(file, error)
                              : tslt_fail_invalid(error, "empty_file", "its .metadata is empty");
}

static tslt_status test_member(const tslt_torch_container *archive, const tslt_zip_member *member,
                               tslt_error *error) {
    tslt_arena *arena = tslt_arena_new();
    TSLT_NEED(arena, error);
    tslt_blob bytes;
    const tslt_check *check;
    tslt_status status = tslt_torch_member_bytes(arena, archive, member, &bytes, &check, error);
    if (status == TSLT_OK && check)
        status = tslt_check_run(check, error);
    tslt_arena_release(arena);
    return status;
}

/* The job has tested the storages that tensors read. */
static tslt_status verify_archive(const tslt_torch_container *archive, tslt_findings *findings,
                                  tslt_error *error) {
    for (size_t i = 0; i < archive->zip.members.count; i++) {
        const tslt_torch_storage *storage = archive->storages.items[i];
        tslt_error caught;
        if (!storage || !storage->content->loaded)
            TSLT_TRY(tslt_findings_catch(
                findings, test_member(archive, &archive->zip.members.items[i], &caught), &caught,
                error));
    }
    if (!tslt_torch_member(archive, "version", TSLT_LITERAL("")) &&
        !tslt_torch_member(archive, ".data/version", TSLT_LITERAL("")))
        tslt_findings_add(findings, TSLT_SEVERITY_ERROR, "missing_field", (tslt_string){0},
                          TSLT_NO_OFFSET, "the archive has no member 'version'");
    return TSLT_OK;
}

static tslt_status verify_file(const tslt_file *file, tslt_findings *findings, tslt_error *error) {
    const tslt_torch_file *state = file->state;
    for (size_t i = 0; i < state->archives.count; i++)
        TSLT_TRY(verify_archive(state->archives.items[i], findings, error));
    for (size_t i = 0; i < state->warnings.count; i++)
        tslt_findings_add(findings, TSLT_SEVERITY_WARNING, state->warnings.items[i].code,
                          (tslt_string){0}, TSLT_NO_OFFSET, "%s", state->warnings.items[i].message);
    for (size_t i = 0; i < file->imports.count; i++)
        if (!tslt_torch_allows(file->imports.items[i]))
            tslt_findings_add(findings, TSLT_SEVERITY_WARNING, "import", (tslt_string){0},
                              TSLT_NO_OFFSET,
                              "loading it would import %s, which torch.load(weights_only=True) "
                              "refuses",
                              tslt_quote(file->imports.items[i]).text);
    return TSLT_OK;
}

/* The code of TorchScript, the graph of a .pt2 file, and the user's extra files. */
static tslt_status add_member_fact(const tslt_torch_container *archive,
                                   const tslt_zip_member *member, tslt_facts *facts,
                                   tslt_error *error) {
    size_t lead = tslt_min(archive->root.size, member->name.size);
    tslt_string name = {.data = member->name.data + lead, .size = member->name.size - lead};
    if (!tslt_string_starts(name, "models/") && !tslt_string_starts(name, "extra/") &&
        !tslt_string_ends(name, ".py"))
        return TSLT_OK;
    tslt_blob bytes;
    const tslt_check *check;
    TSLT_TRY(tslt_torch_member_bytes(facts->arena, archive, member, &bytes, &check, error));
    TSLT_TRY(tslt_append_digest(&facts->text, bytes, error));
    tslt_facts_add(facts,
                   (tslt_fact){.kind = TSLT_DIFFERENCE_GRAPH, .name = name, .part = "member"});
    return TSLT_OK;
}

static tslt_status list_facts(const tslt_file *file, tslt_facts *facts, tslt_error *error) {
    const tslt_torch_file *state = file->state;
    for (size_t i = 0; state && i < state->objects.count; i++) {
        tslt_buffer_add(&facts->text, state->objects.items[i].value);
        tslt_facts_add(facts, (tslt_fact){.kind = TSLT_DIFFERENCE_METADATA,
                                          .name = state->objects.items[i].key,
                                          .part = "class"});
    }
    const tslt_torch_container *outer =
        state && state->archives.count ? state->archives.items[0] : NULL;
    for (size_t i = 0; outer && i < outer->zip.members.count; i++)
        TSLT_TRY(add_member_fact(outer, &outer->zip.members.items[i], facts, error));
    return TSLT_OK;
}

#define COMMON_DTYPES                                                                              \
    (TSLT_BIT(TSLT_BOOL) | TSLT_INTEGER_DTYPES | TSLT_IEEE_DTYPES | TSLT_COMPLEX_DTYPES |          \
     TSLT_BIT(TSLT_BFLOAT16))

const tslt_format tslt_format_torch = {
    .name = "torch",
    .extensions = {".pt", ".pth", ".ckpt", ".bin"},
    .has_index = true,
    .usual_names = {"pytorch_model.bin", "diffusion_pytorch_model.bin", "adapter_model.bin"},
    .framework = "pt",
    .holds = {.dtypes = COMMON_DTYPES | TSLT_BIT(TSLT_FLOAT8_E4M3FN) |
                        TSLT_BIT(TSLT_FLOAT8_E4M3FNUZ) | TSLT_BIT(TSLT_FLOAT8_E5M2) |
                        TSLT_BIT(TSLT_FLOAT8_E5M2FNUZ) | TSLT_BIT(TSLT_FLOAT8_E8M0FNU) |
                        TSLT_BIT(TSLT_FLOAT4_E2M1FN),
              .sparse_dtypes = COMMON_DTYPES & ~(TSLT_BIT(TSLT_UINT16) | TSLT_BIT(TSLT_UINT32) |
                                                 TSLT_BIT(TSLT_UINT64)),
              .layouts = (TSLT_BIT(TSLT_LAYOUT_COUNT) - 1) & ~TSLT_BIT(TSLT_CSF),
              .many = true,
              .shards = true,
              .metadata = true,
              .typed_metadata = true},
    .probe = probe,
    .open = open_file,
    .probe_folder = probe_folder,
    .open_folder = open_folder,
    .verify = verify_file,
    .facts = list_facts,
    .write = tslt_torch_write,
    .keeps_extras = tslt_torch_keeps_nesting,
};
