#include "base/text.h"
#include "formats/npy/npy.h"
#include "formats/npz/npz.h"
#include "formats/zip/zip.h"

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

static tslt_status write_archive(const tslt_contents *contents, const tslt_options *options,
                                 tslt_output *output, tslt_error *error) {
    (void)options;
    return tslt_npz_write_arrays(contents->tensors, contents->tensor_count, output, error);
}

const tslt_format tslt_format_npz = {
    .name = "npz",
    .extensions = {".npz"},
    .holds = {.dtypes = TSLT_NPY_DTYPES, .layouts = TSLT_BIT(TSLT_DENSE), .many = true},
    .probe = probe,
    .open = tslt_npz_open_arrays,
    .write = write_archive,
};
