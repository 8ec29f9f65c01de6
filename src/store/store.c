#include "base/path.h"
#include "base/text.h"
#include "os/os.h"
#include "store/kinds.h"

#include <stdlib.h>

tslt_status tslt_input_open(tslt_arena *arena, const char *path, unsigned flags, tslt_input *out,
                            tslt_error *error) {
    *out = (tslt_input){0};
    if (strcmp(path, "-") == 0)
        return tslt_source_open(arena, path, flags, &out->source, error);
    if (tslt_path_is_url(path))
        return tslt_remote_open(arena, path, flags, out, error);
    return tslt_local_open(arena, path, flags, out, error);
}

tslt_status tslt_input_open_file(tslt_arena *arena, const char *path, unsigned flags,
                                 const tslt_source **out, tslt_error *error) {
    tslt_input input;
    TSLT_TRY(tslt_input_open(arena, path, flags, &input, error));
    *out = input.source;
    return *out ? TSLT_OK : tslt_fail_system(error, EISDIR, input.path, "cannot open");
}

tslt_status tslt_store_fail_path(tslt_string location, const char *reason, tslt_error *error) {
    return tslt_fail_invalid(error, "external_path", "the data file %s %s",
                             tslt_quote(location).text, reason);
}

tslt_status tslt_store_fail_missing(tslt_string location, const char *detail, tslt_error *error) {
    if (!*detail && memchr(location.data, '\\', location.size))
        detail = "; a backslash does not part folders here";
    return tslt_fail_invalid(error, "external_missing", "the data file %s is missing%s",
                             tslt_quote(location).text, detail);
}

/* Judged on the text alone, so that the answer does not reveal what exists outside. */
static bool climbs_out(const char *location) {
    int depth = 0;
    for (const char *part = location; *part && depth >= 0; part += strspn(part, "/")) {
        tslt_string name = {part, strcspn(part, "/")};
        depth += tslt_string_is(name, "..") ? -1 : !tslt_string_is(name, ".");
        part += name.size;
    }
    return depth < 0;
}

/* Replaces the location with a terminated copy. */
static tslt_status admit(tslt_arena *arena, tslt_string *location, tslt_error *error) {
    *location = tslt_arena_string(arena, *location);
    TSLT_NEED(location->data, error);
    if (!location->size || strlen(location->data) != location->size)
        return tslt_store_fail_path(*location, "has no valid name", error);
    if (location->data[0] == '/')
        return tslt_store_fail_path(*location, "is an absolute path, outside the model's folder",
                                    error);
    if (climbs_out(location->data))
        return tslt_store_fail_path(*location, "lies outside the model's folder", error);
    return TSLT_OK;
}

tslt_status tslt_store_open(const tslt_store *store, tslt_arena *arena, tslt_string location,
                            const tslt_source **out, tslt_error *error) {
    TSLT_TRY(admit(arena, &location, error));
    if (!store)
        return tslt_store_fail_missing(location,
                                       ": a model read from memory or a pipe has no folder", error);
    return store->open(store, arena, location, out, error);
}

tslt_status tslt_store_enter(const tslt_store *store, tslt_arena *arena, tslt_string location,
                             tslt_input *out, tslt_error *error) {
    *out = (tslt_input){0};
    TSLT_TRY(admit(arena, &location, error));
    return store->enter(store, arena, location, out, error);
}

static int by_name(const void *first, const void *second) {
    const tslt_store_entry *a = first, *b = second;
    return strcmp(a->name.data, b->name.data);
}

tslt_status tslt_store_list(const tslt_store *store, tslt_arena *arena, tslt_store_entries *out,
                            tslt_error *error) {
    *out = (tslt_store_entries){0};
    TSLT_TRY(store->list(store, arena, out, error));
    if (out->count)
        qsort(out->items, out->count, sizeof *out->items, by_name);
    return TSLT_OK;
}

tslt_status tslt_store_prefetch(const tslt_store *store, tslt_arena *arena,
                                const tslt_string *locations, size_t count, tslt_error *error) {
    if (!store || !store->prefetch)
        return TSLT_OK;
    TSLT_LIST(tslt_string) admitted = {0};
    for (size_t i = 0; i < count; i++) {
        tslt_string location = locations[i];
        if (i && tslt_string_equal(location, locations[i - 1]))
            continue;
        tslt_status status = admit(arena, &location, NULL);
        TSLT_NEED(status != TSLT_ERROR_MEMORY, error);
        TSLT_NEED(status != TSLT_OK || TSLT_PUSH(arena, admitted, location), error);
    }
    return store->prefetch(store, arena, admitted.items, admitted.count, error);
}
