/* The zip archive of torch.save and TorchScript. */
#include "base/bytes.h"
#include "base/limits.h"
#include "base/number.h"
#include "base/spool.h"
#include "file/extras.h"
#include "formats/torch/torch.h"

#define LONGEST_NAME 1024
/* A longer pickle holds arrays, which listing must not read. */
#define LARGEST_CHECKED_AT_ONCE (16 * TSLT_MIB)
/* Each byte of a pickle can become a record, so a small file must not inflate to a large one. */
#define FREE_INFLATION (2 * TSLT_MIB)
#define MOST_INFLATION 64
#define NEWEST_VERSION 10
#define LONGEST_SETTING 32

typedef struct member_storage {
    const tslt_torch_container *archive;
    const tslt_zip_member *member;
    const tslt_torch_storage *storage;
} member_storage;

static bool is_typical(tslt_string name) {
    return tslt_string_ends(name, "/data.pkl") || tslt_string_ends(name, "/archive_format");
}

tslt_match tslt_torch_probe_archive(const tslt_source *source) {
    tslt_string first = tslt_zip_first_name(source);
    if (is_typical(first))
        return TSLT_MATCH_CERTAIN;
    if (tslt_string_ends(first, ".npy"))
        return TSLT_MATCH_NONE;
    bool found;
    tslt_status status = tslt_zip_search(source, is_typical, &found);
    if (found || status == TSLT_OK)
        return found ? TSLT_MATCH_CERTAIN : TSLT_MATCH_NONE;
    /* TorchScript and .pt2 files start with a storage, which is all that a cut one shows. */
    return first.size && memmem(first.data, first.size, "/data/", 6) ? TSLT_MATCH_LIKELY
                                                                     : TSLT_MATCH_POSSIBLE;
}

/* PyTorch finds members whatever their case. */
static void lower(char *text, size_t size) {
    for (size_t i = 0; i < size; i++)
        text[i] += text[i] >= 'A' && text[i] <= 'Z' ? 'a' - 'A' : 0;
}

const tslt_zip_member *tslt_torch_member(const tslt_torch_container *archive, const char *folder,
                                         tslt_string name) {
    char joined[LONGEST_NAME];
    size_t lead = strlen(folder), size = lead + name.size;
    if (size > sizeof joined)
        return NULL;
    tslt_copy(joined, folder, lead);
    tslt_copy(joined + lead, name.data, name.size);
    lower(joined, size);
    size_t index = tslt_map_get(&archive->names, (tslt_string){.data = joined, .size = size});
    return index == TSLT_ABSENT ? NULL : &archive->zip.members.items[index];
}

/* A name that occurs twice could show us one pickle and PyTorch another. */
static tslt_status index_member(tslt_torch_container *archive, size_t index, tslt_error *error) {
    tslt_arena *arena = archive->file->arena;
    const tslt_zip_member *member = &archive->zip.members.items[index];
    char *name = tslt_arena_copy(arena, member->name.data, member->name.size);
    TSLT_NEED(name, error);
    lower(name, member->name.size);
    const char *slash = memchr(name, '/', member->name.size);
    if (!archive->root.size && slash && !tslt_string_starts(member->name, "__MACOSX/"))
        archive->root = (tslt_string){.data = name, .size = slash + 1 - name};
    size_t lead = archive->root.size;
    if (!lead || member->name.size < lead || memcmp(name, archive->root.data, lead) != 0)
        return tslt_torch_warn(archive->file, "stray_member",
                               "torch.load refuses an archive with members outside its one folder",
                               error);
    tslt_string below = {.data = name + lead, .size = member->name.size - lead};
    size_t *known = tslt_map_at(&archive->names, arena, below);
    TSLT_NEED(known, error);
    if (*known != TSLT_ABSENT)
        return tslt_fail_at(error, "duplicate_name", member->offset,
                            "the archive has two members called %s", tslt_quote(member->name).text);
    *known = index;
    archive->has_checksums |= tslt_string_starts(below, "data/") && member->crc;
    return TSLT_OK;
}

/* PyTorch can be told to leave all checksums zero, or those of the storages alone. */
static tslt_status open_member(tslt_arena *arena, const tslt_torch_container *archive,
                               const tslt_zip_member *member, tslt_blob *out,
                               const tslt_check **check, tslt_error *error) {
    TSLT_TRY(tslt_zip_member_open(arena, &archive->zip, member, out, check, error));
    if (!archive->has_checksums && !member->crc)
        *check = NULL;
    return TSLT_OK;
}

tslt_status tslt_torch_member_bytes(tslt_arena *arena, const tslt_torch_container *archive,
                                    const tslt_zip_member *member, tslt_blob *out,
                                    const tslt_check **check, tslt_error *error) {
    TSLT_TRY(open_member(arena, archive, member, out, check, error));
    return tslt_blob_is_sequential(out) ? tslt_blob_spool(arena, *out, out, error) : TSLT_OK;
}

/* Only the local header says where the bytes are, so listing leaves it unread. */
static tslt_status load_storage(tslt_tensor *content, tslt_error *error) {
    const member_storage *self = content->state;
    TSLT_TRY(open_member(content->arena, self->archive, self->member, &content->bytes,
                         &content->check, error));
    /* Each part of a deflated storage would inflate it again, and none would test its checksum. */
    if (self->storage->has_parts && tslt_blob_is_sequential(&content->bytes))
        return tslt_blob_spool(content->arena, content->bytes, &content->bytes, error);
    return TSLT_OK;
}

tslt_status tslt_torch_member_storage(tslt_torch_container *archive, const char *folder,
                                      tslt_string name, tslt_torch_storage **out,
                                      tslt_error *error) {
    const tslt_zip_member *member = tslt_torch_member(archive, folder, name);
    if (!member)
        return tslt_fail_invalid(error, "missing_storage", "the archive has no storage %s in %s",
                                 tslt_quote(name).text, folder);
    tslt_torch_storage **known = &archive->storages.items[member - archive->zip.members.items];
    if ((*out = *known))
        return TSLT_OK;
    member_storage *stored = TSLT_NEW(archive->file->arena, member_storage);
    TSLT_NEED(stored && (*out = *known = tslt_torch_storage_new(archive->file, member->size)),
              error);
    *stored = (member_storage){.archive = archive, .member = member, .storage = *out};
    (*out)->big_endian = archive->big_endian;
    (*out)->content->offset = (int64_t)member->offset;
    (*out)->content->load = load_storage;
    (*out)->content->state = stored;
    return member->method ? tslt_torch_warn(archive->file, "compressed",
                                            "the storages are compressed, so torch.load(mmap=True) "
                                            "gives wrong values without a word",
                                            error)
                          : TSLT_OK;
}

/* The start of a short member, or `usual` if it is absent. The directory can mostly tell that it is
 * `usual`, which spares a read. */
static tslt_status read_setting(const tslt_torch_container *archive, const char *name,
                                const char *usual, tslt_string *out, tslt_error *error) {
    const tslt_zip_member *member = tslt_torch_member(archive, name, TSLT_LITERAL(""));
    *out = tslt_string_of(usual);
    if (!member || tslt_zip_member_claims(member, usual))
        return TSLT_OK;
    tslt_blob bytes;
    const tslt_check *check;
    TSLT_TRY(open_member(archive->file->arena, archive, member, &bytes, &check, error));
    char *text = tslt_arena_allocate(archive->file->arena, LONGEST_SETTING);
    TSLT_NEED(text, error);
    *out = (tslt_string){.data = text, .size = tslt_min(bytes.size, LONGEST_SETTING)};
    return tslt_blob_read(&bytes, 0, out->size, text, error);
}

static tslt_status find_byte_order(tslt_torch_container *archive, tslt_error *error) {
    tslt_string order;
    TSLT_TRY(read_setting(archive, "byteorder", "little", &order, error));
    archive->big_endian = tslt_string_is(order, "big");
    if (archive->big_endian || tslt_string_is(order, "little"))
        return TSLT_OK;
    return tslt_fail_invalid(error, "bad_byte_order",
                             "the byte order is %s, and neither 'little' nor 'big'",
                             tslt_quote(order).text);
}

static tslt_status check_version(const tslt_torch_container *archive, const char *name,
                                 const char *usual, uint64_t oldest, uint64_t newest,
                                 tslt_error *error) {
    tslt_string text;
    uint64_t version;
    TSLT_TRY(read_setting(archive, name, usual, &text, error));
    bool is_number = tslt_parse_u64(text.data, text.data + text.size, &version);
    if (is_number && version >= oldest && version <= newest)
        return TSLT_OK;
    return tslt_fail_invalid(error,
                             is_number && version > newest ? "version_too_new" : "bad_version",
                             "the archive's %s is %s, and tenslate reads %" PRIu64 " to %" PRIu64,
                             name, tslt_quote(text).text, oldest, newest);
}

/* PyTorch raises these when the other members change their meaning. */
static tslt_status check_versions(const tslt_torch_container *archive, tslt_error *error) {
    bool is_hidden = tslt_torch_member(archive, ".data/version", TSLT_LITERAL(""));
    TSLT_TRY(check_version(archive, is_hidden ? ".data/version" : "version", "3\n", 1,
                           NEWEST_VERSION, error));
    return check_version(archive, "archive_version", "0", 0, 0, error);
}

static tslt_status open_archive(tslt_file *file, const tslt_source *source,
                                tslt_torch_container **out, tslt_error *error) {
    tslt_torch_file *state = file->state;
    tslt_torch_container *archive = *out = TSLT_NEW(file->arena, tslt_torch_container);
    TSLT_NEED(archive && TSLT_PUSH(file->arena, state->archives, archive), error);
    archive->file = file;
    TSLT_TRY(tslt_zip_open(file->arena, source, &archive->zip, error));
    size_t count = archive->storages.count = archive->zip.members.count;
    archive->storages.items = TSLT_NEW_ARRAY(file->arena, tslt_torch_storage *, count);
    TSLT_NEED(archive->storages.items && tslt_map_reserve(&archive->names, file->arena, count),
              error);
    for (size_t i = 0; i < count; i++)
        TSLT_TRY(index_member(archive, i, error));
    TSLT_TRY(check_versions(archive, error));
    return find_byte_order(archive, error);
}

static tslt_status read_pickle(tslt_torch_container *archive, const tslt_zip_member *member,
                               const char *folder, tslt_torch_pickle **out, tslt_error *error) {
    tslt_file *file = archive->file;
    tslt_torch_pickle *pickle = *out = TSLT_NEW(file->arena, tslt_torch_pickle);
    TSLT_NEED(pickle, error);
    *pickle = (tslt_torch_pickle){.container = archive, .folder = folder};
    if (member->size > FREE_INFLATION + MOST_INFLATION * member->packed_size)
        return tslt_fail_limit(error, "the pickle inflates more than %d times, which is the limit",
                               MOST_INFLATION);
    tslt_blob bytes;
    TSLT_TRY(tslt_torch_member_bytes(file->arena, archive, member, &bytes, &pickle->check, error));
    if (pickle->check && bytes.size <= LARGEST_CHECKED_AT_ONCE)
        TSLT_TRY(tslt_check_run(pickle->check, error));
    return tslt_torch_read_pickle(file, bytes, member->method ? member->offset : bytes.offset,
                                  &pickle->records, error);
}

static tslt_status read_script_constants(tslt_torch_container *archive,
                                         const tslt_zip_member *member, tslt_error *error) {
    tslt_file *file = archive->file;
    tslt_torch_file *state = file->state;
    tslt_torch_pickle *constants;
    state->is_script = true;
    TSLT_TRY(tslt_file_add_extra(file, error, "the TorchScript code"));
    TSLT_TRY(tslt_torch_warn(file, "torchscript",
                             "this is TorchScript, which torch.load refuses, and whose code "
                             "torch.jit.load would run",
                             error));
    TSLT_TRY(read_pickle(archive, member, "constants/", &constants, error));
    return tslt_torch_list(file, constants, TSLT_LITERAL("constants"), TSLT_ROLE_CONSTANT, error);
}

tslt_status tslt_torch_read_archive(tslt_file *file, const tslt_source *source, tslt_string prefix,
                                    bool imports_only, tslt_error *error) {
    tslt_torch_file *state = file->state;
    tslt_torch_container *archive;
    bool is_outer = source == file->source;
    TSLT_TRY(open_archive(file, source, &archive, error));
    const tslt_zip_member *data = tslt_torch_member(archive, "data.pkl", TSLT_LITERAL(""));
    const tslt_zip_member *script = tslt_torch_member(archive, "constants.pkl", TSLT_LITERAL(""));
    if (!data && is_outer && tslt_torch_member(archive, "archive_format", TSLT_LITERAL("")))
        return tslt_torch_read_exported(archive, error);
    if (!data)
        return tslt_fail_invalid(error, "missing_field", "the archive's folder has no data.pkl");
    tslt_torch_pickle *pickle;
    TSLT_TRY(read_pickle(archive, data, "data/", &pickle, error));
    if (is_outer)
        state->main = pickle;
    if (!imports_only)
        TSLT_TRY(tslt_torch_list(file, pickle, prefix, TSLT_ROLE_WEIGHT, error));
    return script && is_outer ? read_script_constants(archive, script, error) : TSLT_OK;
}
