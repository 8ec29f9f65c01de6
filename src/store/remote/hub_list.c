/* Listing a folder of a repository, from the Hub or from the cache. */
#include "base/limits.h"
#include "base/text.h"
#include "os/os.h"
#include "store/kinds.h"
#include "store/remote/hub.h"
#include "store/remote/url.h"

#include <jansson.h>

#define LARGEST_PAGE (16 * TSLT_MIB)
#define MOST_PAGES 1000

static tslt_status fail_listing(tslt_error *error) {
    return tslt_fail_network(error, EPROTO,
                             "the answer is not a listing of the Hub; check HF_ENDPOINT");
}

static tslt_status add_to_page(void *user, uint64_t position, const void *data, size_t size,
                               tslt_error *error) {
    tslt_buffer *page = user;
    page->size = position;
    tslt_buffer_append(page, data, size);
    TSLT_NEED(!page->failed, error);
    return page->size <= LARGEST_PAGE ? TSLT_OK : fail_listing(error);
}

/* Whatever is not directly in the folder is left out. */
static tslt_status add_entries(tslt_arena *arena, const json_t *list, const char *folder,
                               tslt_store_entries *out, tslt_error *error) {
    if (!json_is_array(list))
        return fail_listing(error);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        tslt_string path = tslt_string_of(json_string_value(json_object_get(item, "path")));
        tslt_string type = tslt_string_of(json_string_value(json_object_get(item, "type")));
        if (path.size <= strlen(folder) || !tslt_string_starts(path, folder))
            continue;
        tslt_string name = tslt_string_of(path.data + strlen(folder));
        if (strchr(name.data, '/') || tslt_string_is(name, ".") || tslt_string_is(name, ".."))
            continue;
        json_int_t size = json_integer_value(json_object_get(item, "size"));
        tslt_store_entry entry = {.name = tslt_arena_string(arena, name),
                                  .size = size > 0 ? (uint64_t)size : 0,
                                  .is_folder = tslt_string_is(type, "directory")};
        TSLT_NEED(entry.name.data && TSLT_PUSH(arena, *out, entry), error);
    }
    return TSLT_OK;
}

/* From `Link: <URL>; rel="next"`. NULL at the last page. */
static tslt_status find_next_page(tslt_arena *arena, const tslt_transfer *answer, const char **out,
                                  tslt_error *error) {
    const char *links = answer->headers[TSLT_HEADER_LINK], *next = strstr(links, "rel=\"next\"");
    const char *first = next ? memrchr(links, '<', (size_t)(next - links)) : NULL;
    *out = NULL;
    if (!first)
        return TSLT_OK;
    const char *link =
        tslt_arena_string(arena, (tslt_string){first + 1, strcspn(first + 1, ">")}).data;
    TSLT_NEED(link, error);
    *out = tslt_url_follow(arena, answer->url, link);
    return *out && tslt_url_same_origin(*out, answer->url) ? TSLT_OK : fail_listing(error);
}

static tslt_status read_page(tslt_arena *arena, tslt_request *request, tslt_transfer **answer,
                             const char *folder, tslt_store_entries *out, tslt_error *error) {
    tslt_buffer page = {0};
    tslt_status status = tslt_http_read_body(request, answer, add_to_page, &page, error);
    json_t *list = status == TSLT_OK ? json_loadb(page.data, page.size, 0, NULL) : NULL;
    tslt_buffer_free(&page);
    TSLT_TRY(status);
    status = add_entries(arena, list, folder, out, error);
    json_decref(list);
    return status == TSLT_OK ? find_next_page(arena, *answer, &request->url, error) : status;
}

static tslt_status list_from_hub(tslt_arena *arena, tslt_repository *self, const char *folder,
                                 tslt_store_entries *out, tslt_error *error) {
    const char *revision =
        tslt_url_encode(arena, self->commit[0] ? self->commit : self->revision, "");
    const char *path = tslt_url_encode(arena, folder, "/");
    TSLT_NEED(revision && path, error);
    tslt_request request = {.url = tslt_arena_printf(arena, "%s/api/%s/%s/tree/%s%s%.*s",
                                                     self->credentials.endpoint, self->kind,
                                                     self->id, revision, *path ? "/" : "",
                                                     (int)tslt_max(strlen(path), 1) - 1, path)
                                       .data,
                            .credentials = &self->credentials};
    TSLT_NEED(request.url, error);
    for (unsigned pages = 0; request.url; pages++) {
        if (pages == MOST_PAGES)
            return fail_listing(error);
        tslt_transfer *answer;
        tslt_tries tries = {.has_fallback = self->cache && !self->commit[0]};
        TSLT_TRY(tslt_http_fetch(&request, &tries, &answer, error));
        tslt_status status = read_page(arena, &request, &answer, folder, out, error);
        tslt_transfer_close(answer);
        TSLT_TRY(status);
        if (!self->commit[0])
            memcpy(self->commit, tries.commit, sizeof self->commit);
    }
    return TSLT_OK;
}

static tslt_status list_from_cache(tslt_arena *arena, const tslt_repository *self,
                                   const char *folder, tslt_store_entries *out, tslt_error *error) {
    const char *path = tslt_hub_cached_path(arena, self, folder);
    TSLT_NEED(path, error);
    if (tslt_os_kind_at(path) != TSLT_OS_FOLDER)
        return tslt_hub_fail_offline(error);
    tslt_input snapshot = {0};
    TSLT_TRY(tslt_local_open(arena, path, TSLT_SOURCE_REGULAR, &snapshot, error));
    return tslt_store_list(snapshot.store, arena, out, error);
}

tslt_status tslt_hub_list(tslt_arena *arena, tslt_repository *self, const char *folder,
                          tslt_store_entries *out, tslt_error *error) {
    if (!self->is_offline) {
        tslt_error caught;
        tslt_status status = list_from_hub(arena, self, folder, out, &caught);
        if (status != TSLT_ERROR_SYSTEM || caught.os_error == ENOENT)
            return tslt_pass(status, &caught, error);
        out->count = 0;
        TSLT_TRY(tslt_hub_go_offline(arena, self, &caught, error));
    }
    return list_from_cache(arena, self, folder, out, error);
}
