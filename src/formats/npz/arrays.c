/* The members of an archive as dense tensors. */
#include "base/context.h"
#include "base/text.h"
#include "file/zip/zip.h"
#include "formats/npy/npy.h"
#include "formats/npz/npz.h"

#define SUFFIX ".npy"
#define SUFFIX_SIZE (sizeof SUFFIX - 1)

/* Through a blob of its own, so that no inflater stays parked for each member of a listing. */
static tslt_status read_header(const tslt_zip *zip, const tslt_zip_member *member,
                               tslt_npy_header *header, tslt_error *error) {
    tslt_arena *arena = tslt_arena_new();
    TSLT_NEED(arena, error);
    tslt_blob array;
    const tslt_check *check;
    tslt_status status = tslt_zip_member_open(arena, zip, member, &array, &check, error);
    if (status == TSLT_OK)
        status = tslt_npy_read_header(&array, header, error);
    tslt_arena_release(arena);
    return status;
}

static tslt_status describe(tslt_tensor *tensor, const tslt_zip *zip, const tslt_zip_member *member,
                            tslt_error *error) {
    tslt_blob array;
    tslt_npy_header header;
    uint64_t unused;
    TSLT_TRY(tslt_zip_member_open(tensor->arena, zip, member, &array, &tensor->check, error));
    TSLT_TRY(array.data ? tslt_npy_read_header(&array, &header, error)
                        : read_header(zip, member, &header, error));
    TSLT_TRY(tslt_npy_describe(tensor, &header, array, &unused, error));
    return unused
               ? tslt_fail_invalid(error, "size_mismatch", "the member has %s more than its array",
                                   tslt_size_text(unused).text)
               : TSLT_OK;
}

static tslt_status add_member(tslt_file *file, const tslt_zip *zip, const tslt_zip_member *member,
                              tslt_error *error) {
    /* macOS adds such entries, which hold no arrays, to a folder that it zips. */
    if (!tslt_string_ends(member->name, SUFFIX) || tslt_string_starts(member->name, "__MACOSX/")) {
        const char *extra =
            tslt_arena_printf(file->arena, "the member %s", tslt_quote(member->name).text).data;
        TSLT_NEED(extra && TSLT_PUSH(file->arena, file->extras, extra), error);
        return TSLT_OK;
    }
    tslt_string name = tslt_arena_string(
        file->arena, (tslt_string){member->name.data, member->name.size - SUFFIX_SIZE});
    tslt_tensor *tensor = tslt_tensor_new(file->arena, file->name);
    TSLT_NEED(name.data && tensor, error);
    tensor->name = name;
    tensor->path = member->name;
    tensor->offset = (int64_t)member->offset;
    TSLT_TRY(tslt_in_tensor(tslt_file_add_named(file, tensor, error), tensor, error));
    tslt_error caught;
    return tslt_tensor_catch(tensor, describe(tensor, zip, member, &caught), &caught, error);
}

tslt_status tslt_npz_open_arrays(tslt_file *file, tslt_error *error) {
    tslt_zip zip;
    TSLT_TRY(tslt_zip_open(file->arena, file->source, &zip, error));
    for (size_t i = 0; i < zip.members.count; i++)
        TSLT_TRY(add_member(file, &zip, &zip.members.items[i], error));
    return TSLT_OK;
}

typedef struct member {
    tslt_string name;
    tslt_npy_parts parts;
} member;

static tslt_status encode_members(tslt_arena *arena, const tslt_tensor *const *tensors,
                                  size_t count, member *members, tslt_error *error) {
    tslt_map names = {0};
    for (size_t i = 0; i < count; i++) {
        tslt_buffer name = {0};
        tslt_buffer_append(&name, tensors[i]->name.data, tensors[i]->name.size);
        tslt_buffer_text(&name, SUFFIX);
        members[i].name = tslt_buffer_finish(&name, arena);
        size_t *index = members[i].name.data ? tslt_map_at(&names, arena, members[i].name) : NULL;
        TSLT_NEED(index, error);
        *index = i;
        TSLT_TRY(tslt_npy_encode(arena, tensors[i], &members[i].parts, error));
    }
    tslt_problems problems = {0};
    for (size_t i = 0; i < count; i++) {
        tslt_string name = members[i].name;
        const char *flaw = name.size > UINT16_MAX          ? "is too long"
                           : strlen(name.data) < name.size ? "has a NUL"
                           : tslt_map_get(&names, tensors[i]->name) != TSLT_ABSENT
                               ? "would give NumPy the tensor without " SUFFIX
                               : NULL;
        if (flaw)
            tslt_problems_add(&problems, "the name %s %s; --map would rename it",
                              tslt_quote(tensors[i]->name).text, flaw);
    }
    return tslt_problems_finish(&problems, "npz cannot hold this", error);
}

tslt_status tslt_npz_write_arrays(const tslt_tensor *const *tensors, size_t count,
                                  tslt_output *output, tslt_error *error) {
    member *members = TSLT_NEW_ARRAY(output->arena, member, count);
    TSLT_NEED(members, error);
    TSLT_TRY(encode_members(output->arena, tensors, count, members, error));
    tslt_zip_writer zip = {output->arena, output->sink};
    for (size_t i = 0; i < count; i++)
        TSLT_TRY(tslt_in_tensor(tslt_zip_add(&zip, members[i].name, members[i].parts.head,
                                             members[i].parts.body, error),
                                tensors[i], error));
    return tslt_zip_finish(&zip, error);
}
