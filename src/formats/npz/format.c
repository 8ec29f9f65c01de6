#include "base/text.h"
#include "formats/npz/npz.h"

static bool has_suffix(tslt_string name) {
    return tslt_string_ends(name, TSLT_NPZ_SUFFIX);
}

static tslt_match probe(const tslt_source *source) {
    if (!tslt_zip_has_magic(source))
        return source->head.data[0] == 'P' && source->size < 4 ? TSLT_MATCH_POSSIBLE
                                                               : TSLT_MATCH_NONE;
    tslt_string first = tslt_zip_first_name(source);
    if (has_suffix(first))
        return TSLT_MATCH_CERTAIN;
    /* An archive of no arrays, or one cut before its first name. */
    if (!first.size)
        return TSLT_MATCH_LIKELY;
    bool found;
    return tslt_zip_search(source, has_suffix, &found) == TSLT_OK && found ? TSLT_MATCH_LIKELY
                                                                           : TSLT_MATCH_NONE;
}

static tslt_status open_archive(tslt_file *file, tslt_error *error) {
    TSLT_TRY(tslt_npz_open_arrays(file, error));
    return file->variant ? TSLT_OK : tslt_npz_join_sparse(file, error);
}

static tslt_status verify(const tslt_file *file, tslt_findings *findings, tslt_error *error) {
    const tslt_npz_archive *archive = file->state;
    /* The job has read the arrays. A member that is none may be one whose name is damaged. */
    for (size_t i = 0; i < archive->zip.members.count; i++) {
        const tslt_zip_member *member = &archive->zip.members.items[i];
        if (tslt_npz_names_array(member->name))
            continue;
        tslt_error caught;
        tslt_status status = tslt_zip_member_test(&archive->zip, member, &caught);
        if (status != TSLT_OK)
            tslt_error_locate(&caught, NULL, member->name, TSLT_NO_OFFSET);
        TSLT_TRY(tslt_findings_catch(findings, status, &caught, error));
    }
    for (size_t i = 0; i < archive->flaws.count; i++) {
        tslt_npz_flaw flaw = archive->flaws.items[i];
        tslt_findings_add(findings, flaw.what->severity, flaw.what->code, flaw.member->name,
                          (int64_t)flaw.member->offset, "%s", flaw.what->message);
    }
    return TSLT_OK;
}

static tslt_status list_facts(const tslt_file *file, tslt_facts *facts, tslt_error *error) {
    const tslt_zip *zip = &((const tslt_npz_archive *)file->state)->zip;
    for (size_t i = 0; i < zip->members.count; i++)
        if (!tslt_npz_names_array(zip->members.items[i].name))
            TSLT_TRY(tslt_zip_add_fact(zip, &zip->members.items[i], facts, error));
    return TSLT_OK;
}

/* Reads the sparse array that these dense tensors would be taken for, if any. */
static tslt_status read_as_sparse(const tslt_contents *contents, tslt_error *error) {
    tslt_file *file;
    TSLT_TRY(tslt_file_compose(contents->tensors, contents->tensor_count, NULL, 0, &file, error));
    tslt_npz_archive archive = {0};
    file->state = &archive;
    tslt_status status = tslt_npz_join_sparse(file, error);
    if (status == TSLT_OK && archive.sparse)
        status = tslt_tensor_check(file->tensors.items[file->tensors.count - 1], error);
    tslt_file_close(file);
    return status;
}

static tslt_status refuse_false_sparse(const tslt_contents *contents, tslt_error *error) {
    size_t signs = 0;
    for (size_t i = 0; i < contents->tensor_count; i++)
        signs += tslt_string_is(contents->tensors[i]->name, "data") ||
                 tslt_string_is(contents->tensors[i]->name, "shape");
    /* What was read with --from npz:arrays can be read so again. */
    if (signs < 2 || (contents->input && contents->input->variant))
        return TSLT_OK;
    tslt_error caught;
    tslt_status status = read_as_sparse(contents, &caught);
    if (!tslt_is_content_fault(status))
        return tslt_pass(status, &caught, error);
    return tslt_fail_refused(error,
                             "in npz these names mark a sparse array, which could not be read "
                             "back (%s); --map would rename 'data' or 'shape'",
                             caught.cause);
}

static tslt_status write_archive(const tslt_contents *contents, const tslt_options *options,
                                 tslt_output *output, tslt_error *error) {
    for (size_t i = 0; i < contents->tensor_count; i++) {
        const tslt_tensor *tensor = contents->tensors[i];
        if (tensor->sparse && contents->tensor_count == 1)
            return tslt_npz_write_sparse(contents, options, output, error);
        if (tensor->sparse)
            return tslt_fail_refused(error,
                                     "npz holds a sparse tensor only by itself, and %s is one of "
                                     "%zu; use --layout dense, or choose it with --only",
                                     tslt_quote(tensor->name).text, contents->tensor_count);
    }
    TSLT_TRY(refuse_false_sparse(contents, error));
    return tslt_npz_write_dense(contents, output, error);
}

const tslt_format tslt_format_npz = {
    .name = "npz",
    .extensions = {".npz"},
    .variants = {"arrays"},
    .holds = {.pads_strings = true,
              .dtypes = TSLT_NPY_DTYPES,
              .sparse_dtypes = TSLT_NPY_DTYPES & ~TSLT_BIT(TSLT_FLOAT16) & ~TSLT_BIT(TSLT_STRING),
              .layouts = (TSLT_BIT(TSLT_LAYOUT_COUNT) - 1) & ~TSLT_BIT(TSLT_CSF),
              .many = true},
    .probe = probe,
    .open = open_archive,
    .verify = verify,
    .facts = list_facts,
    .has_data_facts = true,
    .write = write_archive,
};
