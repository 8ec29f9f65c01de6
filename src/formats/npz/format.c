#include "base/text.h"
#include "file/zip/zip.h"
#include "formats/npy/npy.h"
#include "formats/npz/npz.h"

static tslt_match probe(const tslt_source *source) {
    if (!tslt_zip_has_magic(source))
        return source->data[0] == 'P' && source->size < 4 ? TSLT_MATCH_POSSIBLE : TSLT_MATCH_NONE;
    tslt_string first = tslt_zip_first_name(source);
    if (tslt_string_ends(first, ".npy"))
        return TSLT_MATCH_CERTAIN;
    /* An archive of no arrays, or one cut before its first name. */
    if (!first.size)
        return TSLT_MATCH_LIKELY;
    tslt_arena *arena = tslt_arena_new();
    tslt_match match = TSLT_MATCH_NONE;
    tslt_zip zip;
    if (arena && tslt_zip_open(arena, source, &zip, NULL) == TSLT_OK)
        for (size_t i = 0; i < zip.members.count; i++)
            match = tslt_string_ends(zip.members.items[i].name, ".npy") ? TSLT_MATCH_LIKELY : match;
    tslt_arena_release(arena);
    return match;
}

static tslt_status open_archive(tslt_file *file, tslt_error *error) {
    TSLT_TRY(tslt_npz_open_arrays(file, error));
    return file->variant ? TSLT_OK : tslt_npz_join_sparse(file, error);
}

static tslt_status write_archive(const tslt_contents *contents, const tslt_options *options,
                                 tslt_output *output, tslt_error *error) {
    (void)options;
    for (size_t i = 0; i < contents->tensor_count; i++) {
        const tslt_tensor *tensor = contents->tensors[i];
        if (tensor->sparse && contents->tensor_count == 1)
            return tslt_npz_write_sparse(tensor, output, error);
        if (tensor->sparse)
            return tslt_fail_refused(error,
                                     "npz holds a sparse tensor only by itself, and %s is one of "
                                     "%zu; use --layout dense, or choose it with --only",
                                     tslt_quote(tensor->name).text, contents->tensor_count);
    }
    return tslt_npz_write_arrays(contents->tensors, contents->tensor_count, output, error);
}

const tslt_format tslt_format_npz = {
    .name = "npz",
    .extensions = {".npz"},
    .variants = {"arrays"},
    .holds = {.dtypes = TSLT_NPY_DTYPES,
              .sparse_dtypes = TSLT_NPY_DTYPES & ~TSLT_BIT(TSLT_FLOAT16) & ~TSLT_BIT(TSLT_STRING),
              .layouts = (TSLT_BIT(TSLT_LAYOUT_COUNT) - 1) & ~TSLT_BIT(TSLT_CSF),
              .many = true},
    .probe = probe,
    .open = open_archive,
    .write = write_archive,
};
