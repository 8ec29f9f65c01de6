/* A folder on this machine. */
#include "base/path.h"
#include "base/text.h"
#include "os/os.h"
#include "store/kinds.h"

typedef struct local_store {
    tslt_store store;
    const char *input; /* the file whose folder this is, or else the folder with a final slash */
    unsigned flags;
} local_store;

static bool lies_under(const char *path, const char *folder) {
    size_t size = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return strncmp(path, folder, size) == 0 && path[size] == '/';
}

static bool is_inside(tslt_arena *arena, const char *input, const char *resolved) {
    char home[TSLT_OS_PATH_SIZE];
    const char *folder = tslt_path_folder(arena, input);
    if (folder && tslt_os_resolve(folder, home) == 0 && lies_under(resolved, home))
        return true;
    if (!*tslt_path_base(input) || tslt_os_resolve(input, home))
        return false;
    *strrchr(home, '/') = '\0';
    return lies_under(resolved, home);
}

static tslt_status open_inside(const tslt_store *store, tslt_arena *arena, tslt_string location,
                               const tslt_source **out, tslt_error *error) {
    const local_store *self = (const local_store *)store;
    char resolved[TSLT_OS_PATH_SIZE];
    const char *joined = tslt_path_beside(arena, self->input, location.data);
    TSLT_NEED(joined, error);
    int failure = tslt_os_resolve(joined, resolved);
    if (failure == ENOENT || failure == ENOTDIR || failure == ELOOP || failure == ENAMETOOLONG)
        return tslt_store_fail_missing(location, "", error);
    if (failure)
        return tslt_fail_system(error, failure, joined, "cannot open");
    if (!is_inside(arena, self->input, resolved))
        return tslt_store_fail_path(location, "leads outside the model's folder", error);
    tslt_error caught;
    tslt_status status =
        tslt_source_open(arena, resolved, self->flags | TSLT_SOURCE_REGULAR, out, &caught);
    if (status == TSLT_ERROR_SYSTEM && (caught.os_error == EISDIR || caught.os_error == ENXIO))
        status =
            tslt_fail_invalid(&caught, "not_a_file", "this is a folder or a socket, not a file");
    if (status == TSLT_ERROR_INVALID)
        return tslt_fail_invalid(error, caught.code, "the data file %s: %s",
                                 tslt_quote(location).text, caught.cause);
    /* Messages use the name that the user knows, not that of a blob in a cache. */
    if (status == TSLT_OK)
        ((tslt_source *)*out)->name = joined;
    return tslt_pass(status, &caught, error);
}

static tslt_status enter(const tslt_store *store, tslt_arena *arena, tslt_string location,
                         tslt_input *out, tslt_error *error) {
    const local_store *self = (const local_store *)store;
    const char *joined = tslt_path_beside(arena, self->input, location.data);
    TSLT_NEED(joined, error);
    return tslt_local_open(arena, joined, self->flags | TSLT_SOURCE_REGULAR, out, error);
}

typedef struct listing {
    tslt_arena *arena;
    const char *input;
    tslt_store_entries *entries;
    bool has_memory;
} listing;

static bool add_entry(void *user, const char *name) {
    listing *self = user;
    const char *path = tslt_path_beside(self->arena, self->input, name);
    if (!path)
        return self->has_memory = false;
    tslt_os_facts facts;
    tslt_os_facts_at(path, &facts);
    tslt_store_entry entry = {.name = tslt_string_of(tslt_path_base(path)),
                              .size = facts.kind == TSLT_OS_FILE ? facts.size : 0,
                              .is_folder = facts.kind == TSLT_OS_FOLDER};
    return self->has_memory =
               facts.kind == TSLT_OS_OTHER || TSLT_PUSH(self->arena, *self->entries, entry);
}

static tslt_status list(const tslt_store *store, tslt_arena *arena, tslt_store_entries *out,
                        tslt_error *error) {
    listing work = {.arena = arena,
                    .input = ((const local_store *)store)->input,
                    .entries = out,
                    .has_memory = true};
    const char *folder = tslt_path_folder(arena, work.input);
    TSLT_NEED(folder, error);
    int failure = tslt_os_list(folder, add_entry, &work);
    TSLT_NEED(work.has_memory, error);
    return failure ? tslt_fail_system(error, failure, folder, "cannot list") : TSLT_OK;
}

tslt_status tslt_local_open(tslt_arena *arena, const char *path, unsigned flags, tslt_input *out,
                            tslt_error *error) {
    local_store *self = TSLT_NEW(arena, local_store);
    TSLT_NEED(self, error);
    tslt_error caught;
    tslt_status status = tslt_source_open(arena, path, flags, &out->source, &caught);
    const char *input;
    if (status == TSLT_ERROR_SYSTEM && caught.os_error == EISDIR) {
        out->source = NULL;
        out->path = tslt_arena_string(arena, tslt_string_of(path)).data;
        input = *tslt_path_base(path) ? tslt_arena_printf(arena, "%s/", path).data : out->path;
        TSLT_NEED(out->path && input, error);
    } else {
        TSLT_TRY(tslt_pass(status, &caught, error));
        input = out->path = out->source->name;
    }
    *self = (local_store){.store = {.open = open_inside, .enter = enter, .list = list},
                          .input = input,
                          .flags = flags};
    out->store = &self->store;
    return TSLT_OK;
}
