/* The members of an archive as dense tensors. */
#include "base/text.h"
#include "file/extras.h"
#include "formats/npz/npz.h"

static const tslt_npy_flaw replaced_member = {
    TSLT_SEVERITY_WARNING, "duplicate_name",
    "a later member has the same name, and NumPy and tenslate read only that"};

/* macOS adds entries under __MACOSX, which hold no arrays, to a folder that it zips. */
bool tslt_npz_names_array(tslt_string member_name) {
    return tslt_string_ends(member_name, TSLT_NPZ_SUFFIX) &&
           !tslt_string_starts(member_name, "__MACOSX/");
}

static tslt_status read_header(void *header, const tslt_zip_content *content, tslt_error *error) {
    return tslt_npy_read_header(&content->bytes, header, error);
}

tslt_status tslt_npz_read_header(const tslt_zip *zip, const tslt_zip_member *member,
                                 tslt_npy_header *header, tslt_error *error) {
    return tslt_zip_member_visit(zip, member, read_header, header, error);
}

static tslt_status add_flaw(tslt_file *file, const tslt_zip_member *member,
                            const tslt_npy_flaw *what, tslt_error *error) {
    tslt_npz_archive *archive = file->state;
    TSLT_NEED(TSLT_PUSH(file->arena, archive->flaws, (tslt_npz_flaw){member, what}), error);
    return TSLT_OK;
}

static tslt_status describe(tslt_file *file, tslt_tensor *tensor, const tslt_zip_member *member,
                            tslt_error *error) {
    const tslt_zip *zip = &((const tslt_npz_archive *)file->state)->zip;
    tslt_blob array;
    tslt_npy_header header;
    uint64_t unused;
    TSLT_TRY(tslt_zip_member_open(tensor->arena, zip, member, &array, &tensor->check, error));
    TSLT_TRY(tslt_blob_is_sequential(&array) ? tslt_npz_read_header(zip, member, &header, error)
                                             : tslt_npy_read_header(&array, &header, error));
    if (header.flaw)
        TSLT_TRY(add_flaw(file, member, header.flaw, error));
    TSLT_TRY(tslt_npy_describe(tensor, &header, array, &unused, error));
    return unused
               ? tslt_fail_invalid(error, "size_mismatch", "the member has %s more than its array",
                                   tslt_size_text(unused).text)
               : TSLT_OK;
}

static tslt_status add_array(tslt_file *file, const tslt_zip_member *member, tslt_error *error) {
    tslt_string name = tslt_arena_string(
        file->arena, (tslt_string){member->name.data, member->name.size - strlen(TSLT_NPZ_SUFFIX)});
    tslt_tensor *tensor = tslt_tensor_new(file->arena, file->name);
    TSLT_NEED(name.data && tensor, error);
    tensor->name = name;
    tensor->path = member->name;
    tensor->offset = (int64_t)member->offset;
    TSLT_TRY(tslt_in_tensor(tslt_file_add_named(file, tensor, error), tensor, error));
    tslt_error caught;
    return tslt_tensor_catch(tensor, describe(file, tensor, member, &caught), &caught, error);
}

tslt_status tslt_npz_open_arrays(tslt_file *file, tslt_error *error) {
    tslt_npz_archive *archive = file->state = TSLT_NEW(file->arena, tslt_npz_archive);
    TSLT_NEED(archive, error);
    TSLT_TRY(tslt_zip_open(file->arena, file->source, &archive->zip, error));
    const tslt_zip_member *members = archive->zip.members.items;
    size_t count = archive->zip.members.count;
    TSLT_NEED(tslt_map_reserve(&archive->last_named, file->arena, count), error);
    for (size_t i = 0; i < count; i++) {
        size_t *last = tslt_map_at(&archive->last_named, file->arena, members[i].name);
        TSLT_NEED(last, error);
        *last = i;
    }
    /* Appending to an archive can repeat a name. */
    for (size_t i = 0; i < count; i++) {
        if (archive->last_named.entries.count < count &&
            tslt_map_get(&archive->last_named, members[i].name) != i)
            TSLT_TRY(add_flaw(file, &members[i], &replaced_member, error));
        else if (tslt_npz_names_array(members[i].name))
            TSLT_TRY(add_array(file, &members[i], error));
        else
            TSLT_TRY(tslt_file_add_extra(file, error, "the member %s",
                                         tslt_quote(members[i].name).text));
    }
    return TSLT_OK;
}

const tslt_zip_member *tslt_npz_stored_member(const tslt_npz_archive *archive,
                                              const tslt_tensor *tensor) {
    return tensor ? &archive->zip.members.items[tslt_map_get(&archive->last_named, tensor->path)]
                  : NULL;
}
