/* A folder on a web server, or in a repository of the Hub. */
#include "base/context.h"
#include "base/limits.h"
#include "base/map.h"
#include "base/parallel.h"
#include "base/path.h"
#include "base/text.h"
#include "os/os.h"
#include "store/kinds.h"
#include "store/remote/hub.h"
#include "store/remote/source.h"
#include "store/remote/url.h"

#include <strings.h>

/* The first request for a file brings most headers, and most indexes, whole. */
#define FIRST_REQUEST (64 * TSLT_KIB)
#define FIRST_REQUEST_FOR_JSON (256 * TSLT_KIB)
#define FIRST_REQUEST_FOR_PART (16 * TSLT_KIB)

/* A file, and how opening it went. It has an arena of its own, so that threads can open several. */
typedef struct opening {
    tslt_arena *arena;
    const char *path; /* from the site's root */
    const char *name, *url;
    uint64_t first_size;
    tslt_source *source;
    bool was_fetched_whole;
    tslt_error *failure;
} opening;

/* What all the stores of one input share. */
typedef struct site {
    tslt_arena *arena;
    tslt_repository *repository; /* NULL for a plain server */
    const char *root_url;        /* of a plain server's folder, with its final slash */
    const char *root_name;
    const char *input; /* its path in the repository, or else its URL unless that is secret */
    unsigned flags;
    bool has_noted;
    tslt_map paths;
    TSLT_LIST(opening *) openings;
} site;

typedef struct remote_store {
    tslt_store store;
    site *site;
    const char *folder; /* from the site's root: empty, or with a final slash */
    bool is_listed;
    tslt_store_entries entries;
} remote_store;

/* ---- Opening one file ---- */

static tslt_status fetch(const site *self, opening *file, tslt_error *error) {
    tslt_repository *repository = self->repository;
    tslt_request request = {
        .url = repository ? tslt_hub_file_url(file->arena, repository, file->path) : file->url,
        .credentials = repository ? &repository->credentials : NULL,
        .range = {.size = file->first_size}};
    TSLT_NEED(request.url, error);
    tslt_tries tries = {0};
    tslt_transfer *answer;
    TSLT_TRY(tslt_http_fetch(&request, &tries, &answer, error));
    if (repository && !repository->commit[0] && tries.commit[0]) {
        memcpy(repository->commit, tries.commit, sizeof tries.commit);
        const char *pinned = tslt_hub_file_url(file->arena, repository, file->path);
        request.url = pinned ? pinned : request.url;
    }
    bool is_whole = answer->status == 200;
    TSLT_TRY(tslt_remote_source(file->arena, &request, answer, file->name, &file->source, error));
    file->was_fetched_whole = is_whole && file->source->size > file->first_size;
    return TSLT_OK;
}

/* A branch may have moved since it was cached, so the Hub is asked where it is. */
static tslt_status learn_commit(tslt_repository *repository, opening *file, tslt_error *error) {
    tslt_request request = {.url = tslt_hub_file_url(file->arena, repository, file->path),
                            .credentials = &repository->credentials,
                            .is_head = true};
    TSLT_NEED(request.url, error);
    tslt_tries tries = {.has_fallback = true};
    tslt_transfer *answer;
    tslt_error caught;
    tslt_status status = tslt_http_fetch(&request, &tries, &answer, &caught);
    if (status == TSLT_OK && (answer->status == 401 || answer->status == 403))
        status = tslt_http_fail_status(answer, request.credentials, &caught);
    tslt_transfer_close(answer);
    memcpy(repository->commit, tries.commit, sizeof tries.commit);
    if (status != TSLT_ERROR_SYSTEM)
        return tslt_pass(status, &caught, error);
    /* If the cache cannot help, the usual request and its retries follow. */
    status = tslt_hub_go_offline(file->arena, repository, &caught, error);
    return status == TSLT_ERROR_SYSTEM ? TSLT_OK : status;
}

static tslt_status open_cached(const site *self, opening *file, tslt_error *error) {
    const char *path = tslt_hub_cached_path(file->arena, self->repository, file->path);
    TSLT_NEED(path, error);
    tslt_os_facts facts;
    if (tslt_os_facts_at(path, &facts) || facts.kind != TSLT_OS_FILE)
        return TSLT_OK;
    TSLT_TRY(tslt_source_open(file->arena, path, self->flags | TSLT_SOURCE_REGULAR,
                              (const tslt_source **)&file->source, error));
    file->source->name = file->name;
    return TSLT_OK;
}

/* Until the commit is known, only one thread may be here. */
static tslt_status open_in_repository(const site *self, opening *file, tslt_error *error) {
    tslt_repository *repository = self->repository;
    if (repository->cache && !repository->commit[0])
        TSLT_TRY(learn_commit(repository, file, error));
    if (repository->cache && repository->commit[0])
        TSLT_TRY(open_cached(self, file, error));
    if (!file->source)
        TSLT_TRY(repository->is_offline ? tslt_hub_fail_offline(error) : fetch(self, file, error));
    /* The commit tells the version, wherever the bytes came from. */
    if (file->source && repository->commit[0]) {
        file->source->modified =
            (int64_t)tslt_hash(repository->commit, sizeof repository->commit, 0);
        file->source->changed = 0;
    }
    return TSLT_OK;
}

/* Only a file that is not there is left for later: other failures would be the next file's too. */
static tslt_status run_opening(const site *self, opening *file, tslt_error *error) {
    tslt_error caught;
    tslt_status status =
        self->repository ? open_in_repository(self, file, &caught) : fetch(self, file, &caught);
    if (tslt_in_file(status, file->name, &caught) == TSLT_OK)
        return TSLT_OK;
    file->source = NULL;
    if (status != TSLT_ERROR_SYSTEM || caught.os_error != ENOENT)
        return tslt_pass(status, &caught, error);
    TSLT_NEED(file->failure = tslt_arena_copy(file->arena, &caught, sizeof caught), error);
    return TSLT_OK;
}

static tslt_status find_opening(site *self, const char *path, opening **out, tslt_error *error) {
    size_t *index = tslt_map_at(&self->paths, self->arena, tslt_string_of(path));
    TSLT_NEED(index, error);
    if (*index != TSLT_ABSENT) {
        *out = self->openings.items[*index];
        return TSLT_OK;
    }
    tslt_arena *arena = tslt_arena_new();
    TSLT_NEED(arena && tslt_arena_adopt(self->arena, arena), error);
    opening *file = *out = TSLT_NEW(arena, opening);
    const char *encoded = tslt_url_encode(arena, path, "/");
    TSLT_NEED(encoded, error);
    *file = (opening){
        .arena = arena,
        .path = path,
        .name = tslt_arena_printf(arena, "%s%s", self->root_name, path).data,
        .url = self->root_url ? tslt_arena_printf(arena, "%s%s", self->root_url, encoded).data : "",
        .first_size =
            tslt_path_has_extension(path, ".json") ? FIRST_REQUEST_FOR_JSON : FIRST_REQUEST};
    TSLT_NEED(file->name && file->url && TSLT_PUSH(self->arena, self->openings, file), error);
    *index = self->openings.count - 1;
    return TSLT_OK;
}

static tslt_status finish_opening(site *self, opening *file, const tslt_source **out,
                                  tslt_error *error) {
    if (!file->source && !file->failure)
        TSLT_TRY(run_opening(self, file, error));
    if (file->was_fetched_whole && !self->has_noted)
        tslt_note("the server does not answer requests for ranges, so the whole of %s is fetched",
                  tslt_quote(tslt_string_of(file->name)).text);
    self->has_noted |= file->was_fetched_whole;
    *out = file->source;
    return file->failure ? tslt_pass(TSLT_ERROR_SYSTEM, file->failure, error) : TSLT_OK;
}

/* ---- The store ---- */

static tslt_status find_location(const remote_store *self, tslt_string location, opening **out,
                                 tslt_error *error) {
    tslt_arena *arena = self->site->arena;
    const char *plain = tslt_url_plain_path(arena, location.data);
    const char *path = plain ? tslt_arena_printf(arena, "%s%s", self->folder, plain).data : NULL;
    TSLT_NEED(path, error);
    /* Some servers take a backslash for a slash, and "..;" for "..". */
    if (!*plain || strchr(plain, '\\') || strstr(plain, "..;")) {
        tslt_store_fail_missing(location, "", error);
        return TSLT_ERROR_INVALID;
    }
    return find_opening(self->site, path, out, error);
}

static tslt_status open_beside(const tslt_store *store, tslt_arena *arena, tslt_string location,
                               const tslt_source **out, tslt_error *error) {
    const remote_store *self = (const remote_store *)store;
    TSLT_NEED(tslt_arena_hold(arena, self->site->arena), error);
    opening *file;
    TSLT_TRY(find_location(self, location, &file, error));
    tslt_status status = finish_opening(self->site, file, out, error);
    const tslt_repository *repository = self->site->repository;
    if (status == TSLT_OK || !file->failure)
        return status;
    return tslt_store_fail_missing(
        location, repository && repository->is_offline ? " from the cache" : "", error);
}

static tslt_status list(const tslt_store *store, tslt_arena *arena, tslt_store_entries *out,
                        tslt_error *error) {
    remote_store *self = (remote_store *)store;
    site *home = self->site;
    if (!home->repository)
        return tslt_fail_refused(error,
                                 "a web server's folder cannot be listed; give the URL of a file");
    if (!self->is_listed) {
        self->entries.count = 0;
        TSLT_TRY(tslt_hub_list(home->arena, home->repository, self->folder, &self->entries, error));
    }
    self->is_listed = true;
    TSLT_NEED(tslt_arena_hold(arena, home->arena), error);
    for (size_t i = 0; i < self->entries.count; i++)
        TSLT_NEED(TSLT_PUSH(arena, *out, self->entries.items[i]), error);
    return TSLT_OK;
}

typedef struct prefetching {
    const site *site;
    opening **files;
} prefetching;

static tslt_status prefetch_one(void *user, size_t index, size_t worker, tslt_error *error) {
    (void)worker;
    const prefetching *work = user;
    return run_opening(work->site, work->files[index], error);
}

static tslt_status prefetch(const tslt_store *store, tslt_arena *arena,
                            const tslt_string *locations, size_t count, tslt_error *error) {
    const remote_store *self = (const remote_store *)store;
    site *home = self->site;
    TSLT_LIST(opening *) files = {0};
    for (size_t i = 0; i < count; i++) {
        size_t known = home->openings.count;
        opening *file;
        tslt_status status = find_location(self, locations[i], &file, NULL);
        TSLT_NEED(status != TSLT_ERROR_MEMORY, error);
        if (status != TSLT_OK || home->openings.count == known)
            continue;
        file->first_size = FIRST_REQUEST_FOR_PART;
        if (home->repository && !home->repository->commit[0])
            TSLT_TRY(run_opening(home, file, error));
        else
            TSLT_NEED(TSLT_PUSH(arena, files, file), error);
    }
    prefetching work = {.site = home, .files = files.items};
    return tslt_parallel_for(files.count, tslt_connection_limit(TSLT_MOST_REQUESTS), prefetch_one,
                             &work, error);
}

static const char *address_of(const tslt_store *store, tslt_arena *arena) {
    const site *home = ((const remote_store *)store)->site;
    return home->repository ? tslt_hub_address(arena, home->repository, home->input) : home->input;
}

static tslt_status enter(const tslt_store *store, tslt_arena *arena, tslt_string location,
                         tslt_input *out, tslt_error *error);

/* The store of the first `size` bytes of `path`. */
static tslt_status make_store(site *home, const char *path, size_t size, remote_store **out,
                              tslt_error *error) {
    remote_store *self = *out = TSLT_NEW(home->arena, remote_store);
    bool lacks_slash = size && path[size - 1] != '/';
    const char *folder =
        tslt_arena_printf(home->arena, "%.*s%s", (int)size, path, lacks_slash ? "/" : "").data;
    TSLT_NEED(self && folder, error);
    *self = (remote_store){.store = {.open = open_beside,
                                     .enter = enter,
                                     .list = list,
                                     .prefetch = prefetch,
                                     .address = address_of,
                                     .is_remote = true},
                           .site = home,
                           .folder = folder};
    return TSLT_OK;
}

static tslt_status enter_folder(site *home, const char *path, tslt_input *out, tslt_error *error) {
    remote_store *store;
    TSLT_TRY(make_store(home, path, strlen(path), &store, error));
    out->store = &store->store;
    out->path = *path ? tslt_arena_printf(home->arena, "%s%s", home->root_name, path).data
                      : home->repository->name;
    TSLT_NEED(out->path, error);
    store->is_listed = true;
    return tslt_in_file(
        tslt_hub_list(home->arena, home->repository, store->folder, &store->entries, error),
        out->path, error);
}

/* In a repository, what is no file may be a folder. */
static tslt_status enter_file(site *home, opening *file, tslt_input *out, tslt_error *error) {
    tslt_status status = finish_opening(home, file, &out->source, error);
    if (file->failure && home->repository && enter_folder(home, file->path, out, NULL) == TSLT_OK)
        return TSLT_OK;
    TSLT_TRY(status);
    remote_store *store;
    TSLT_TRY(make_store(home, file->path, (size_t)(tslt_path_base(file->path) - file->path), &store,
                        error));
    out->store = &store->store;
    out->path = file->name;
    return TSLT_OK;
}

static tslt_status enter(const tslt_store *store, tslt_arena *arena, tslt_string location,
                         tslt_input *out, tslt_error *error) {
    const remote_store *self = (const remote_store *)store;
    TSLT_NEED(tslt_arena_hold(arena, self->site->arena), error);
    opening *file;
    TSLT_TRY(find_location(self, location, &file, error));
    for (size_t i = 0; i < self->entries.count; i++)
        if (self->entries.items[i].is_folder &&
            tslt_string_equal(self->entries.items[i].name, location))
            return enter_folder(self->site, file->path, out, error);
    return enter_file(self->site, file, out, error);
}

/* ---- Inputs ---- */

static tslt_status open_on_hub(site *home, const char *path, tslt_input *out, tslt_error *error) {
    tslt_repository *repository = home->repository;
    TSLT_NEED(home->root_name = tslt_arena_printf(home->arena, "%s/", repository->name).data,
              error);
    home->input = path;
    if (repository->is_offline)
        TSLT_TRY(tslt_hub_go_offline(home->arena, repository, NULL, error));
    if (!*path)
        return enter_folder(home, path, out, error);
    opening *file;
    TSLT_TRY(find_opening(home, path, &file, error));
    return enter_file(home, file, out, error);
}

/* The query may be a signature of this one file, so its siblings are asked for without it. */
static tslt_status open_on_server(site *home, const char *url, tslt_input *out, tslt_error *error) {
    TSLT_NEED(url = tslt_url_encode(home->arena, url, "%/:?#[]@!$&'()*+,;="), error);
    tslt_url_parts parts = tslt_url_split(url);
    const char *slash = memrchr(parts.path.data, '/', parts.path.size);
    const char *end = parts.path.data + parts.path.size, *base = slash ? slash + 1 : end;
    home->root_url =
        tslt_arena_printf(home->arena, "%.*s%s", (int)(base - url), url, slash ? "" : "/").data;
    home->root_name = home->root_url ? tslt_url_name(home->arena, home->root_url) : NULL;
    const char *path = tslt_url_decode(home->arena, (tslt_string){base, (size_t)(end - base)});
    TSLT_NEED(home->root_name && path, error);
    opening *file;
    TSLT_TRY(find_opening(home, path, &file, error));
    /* An escaped slash in the name makes no folder. */
    file->path = "";
    file->url = url;
    home->input = parts.user.size || parts.has_query ? "" : file->url;
    return enter_file(home, file, out, error);
}

tslt_status tslt_remote_open(tslt_arena *arena, const char *address, unsigned flags,
                             tslt_input *out, tslt_error *error) {
    tslt_arena *own = tslt_arena_new();
    TSLT_NEED(own && tslt_arena_adopt(arena, own), error);
    site *home = TSLT_NEW(own, site);
    *home = (site){.arena = own, .flags = flags};
    bool is_hub = strncasecmp(address, "hf://", 5) == 0;
    const char *name = is_hub ? address : tslt_url_name(own, address), *path;
    TSLT_NEED(name, error);
    tslt_status status = tslt_hub_parse(own, address, &home->repository, &path, error);
    if (status == TSLT_OK)
        status = home->repository ? open_on_hub(home, path, out, error)
                                  : open_on_server(home, address, out, error);
    return tslt_in_file(status, name, error);
}
