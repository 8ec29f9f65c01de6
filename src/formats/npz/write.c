/* Dense tensors as the members of an archive. */
#include "base/context.h"
#include "base/text.h"
#include "formats/npz/npz.h"

typedef struct entry {
    tslt_string name;
    tslt_npy_parts parts;
    const tslt_zip_member *copied; /* if set, there are no parts */
    bool is_deflated;
} entry;

static tslt_status encode(tslt_arena *arena, const tslt_contents *contents,
                          const tslt_npz_member *member, entry *out, tslt_error *error) {
    tslt_npy_header old = {0};
    if (contents->input) {
        const tslt_npz_archive *archive = contents->input->state;
        const tslt_zip_member *stored = tslt_npz_stored_member(archive, member->replaced);
        if (contents->keeps_form && member->is_unchanged) {
            out->copied = stored;
            return TSLT_OK;
        }
        /* A new member follows the first. */
        const tslt_zip_member *model = stored ? stored : archive->zip.members.items;
        out->is_deflated = contents->keeps_form && model && model->method == TSLT_ZIP_DEFLATED;
        if (stored)
            TSLT_TRY(tslt_npz_read_header(&archive->zip, stored, &old, error));
    }
    return tslt_npy_encode(arena, member->tensor, &old, contents->keeps_form, &out->parts, error);
}

static tslt_status name_entries(tslt_arena *arena, const tslt_npz_member *members, size_t count,
                                entry *entries, tslt_error *error) {
    tslt_map names = {0};
    for (size_t i = 0; i < count; i++) {
        tslt_buffer name = {0};
        tslt_buffer_add(&name, members[i].tensor->name);
        tslt_buffer_text(&name, TSLT_NPZ_SUFFIX);
        entries[i].name = tslt_buffer_finish(&name, arena);
        size_t *index = entries[i].name.data ? tslt_map_at(&names, arena, entries[i].name) : NULL;
        TSLT_NEED(index, error);
        *index = i;
    }
    tslt_problems problems = {0};
    for (size_t i = 0; i < count; i++) {
        tslt_string name = entries[i].name, given = members[i].tensor->name;
        const char *flaw = name.size > UINT16_MAX          ? "is too long"
                           : strlen(name.data) < name.size ? "has a NUL"
                           : !tslt_npz_names_array(name)   ? "is reserved for macOS"
                           : tslt_map_get(&names, given) != TSLT_ABSENT
                               ? "would give NumPy the tensor without " TSLT_NPZ_SUFFIX
                               : NULL;
        if (flaw)
            tslt_problems_add(&problems, "the name %s %s; --map would rename it",
                              tslt_quote(given).text, flaw);
    }
    return tslt_problems_finish(&problems, "npz cannot hold this", error);
}

static tslt_status add_entry(tslt_zip_writer *zip, const tslt_contents *contents,
                             const entry *added, tslt_error *error) {
    if (contents->input && added->copied)
        return tslt_zip_add_copy(zip, added->name,
                                 &((const tslt_npz_archive *)contents->input->state)->zip,
                                 added->copied, error);
    return (added->is_deflated ? tslt_zip_add_deflated : tslt_zip_add)(
        zip, added->name, added->parts.head, added->parts.body, error);
}

tslt_status tslt_npz_write_members(const tslt_contents *contents, const tslt_npz_member *members,
                                   size_t count, tslt_output *output, tslt_error *error) {
    entry *entries = TSLT_NEW_ARRAY(output->arena, entry, count);
    TSLT_NEED(entries, error);
    TSLT_TRY(name_entries(output->arena, members, count, entries, error));
    for (size_t i = 0; i < count; i++)
        TSLT_TRY(encode(output->arena, contents, &members[i], &entries[i], error));
    tslt_zip_writer zip = {.arena = output->arena, .sink = output->sink};
    for (size_t i = 0; i < count; i++)
        TSLT_TRY(tslt_in_tensor(add_entry(&zip, contents, &entries[i], error), members[i].tensor,
                                error));
    return tslt_zip_finish(&zip, error);
}

tslt_status tslt_npz_write_dense(const tslt_contents *contents, tslt_output *output,
                                 tslt_error *error) {
    tslt_npz_member *members =
        TSLT_NEW_ARRAY(output->arena, tslt_npz_member, contents->tensor_count);
    TSLT_NEED(members, error);
    for (size_t i = 0; i < contents->tensor_count; i++) {
        members[i].tensor = contents->tensors[i];
        if (!contents->input)
            continue;
        const tslt_tensor *old = contents->input->tensors.items[contents->provenance[i].index];
        members[i].is_unchanged = contents->provenance[i].is_unchanged;
        members[i].replaced = old->layout == TSLT_DENSE ? old : NULL;
    }
    return tslt_npz_write_members(contents, members, contents->tensor_count, output, error);
}
