#include "base/path.h"

#include "os/os.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

bool tslt_path_is_url(const char *path) {
    return strncasecmp(path, "https://", 8) == 0 || strncasecmp(path, "http://", 7) == 0 ||
           strncasecmp(path, "hf://", 5) == 0;
}

void tslt_hide_secrets(char *path) {
    if (!tslt_path_is_url(path) || strncasecmp(path, "hf:", 3) == 0)
        return;
    path[strcspn(path, "?")] = '\0';
    char *user = strchr(path, ':') + 3, *at = memrchr(user, '@', strcspn(user, "/"));
    if (at)
        memmove(user, at + 1, strlen(at + 1) + 1);
}

const char *tslt_path_base(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *tslt_path_folder(tslt_arena *arena, const char *path) {
    size_t size = (size_t)(tslt_path_base(path) - path);
    return size ? tslt_arena_string(arena, (tslt_string){path, size > 1 ? size - 1 : 1}).data : ".";
}

const char *tslt_path_beside(tslt_arena *arena, const char *path, const char *name) {
    return tslt_arena_printf(arena, "%.*s%s", (int)(tslt_path_base(path) - path), path, name).data;
}

const char *tslt_path_join(tslt_arena *arena, const char *folder, const char *name) {
    size_t start = strlen(folder), size = strlen(name) + 1;
    char *path = tslt_arena_allocate(arena, start + 1 + size);
    if (!path)
        return NULL;
    char *end = stpcpy(path, folder);
    if (start && end[-1] != '/')
        *end++ = '/';
    memcpy(end, name, size);
    return path;
}

const char *tslt_path_absolute(tslt_arena *arena, const char *path) {
    char here[TSLT_OS_PATH_SIZE];
    /* Half of the longest path is left for the names that are joined to the result. */
    bool can_join = *path != '/' && tslt_os_current_folder(here) == 0 &&
                    strlen(here) < TSLT_OS_PATH_SIZE / 2 && tslt_os_kind_at(here);
    return tslt_path_join(arena, can_join ? here : "", path);
}

bool tslt_path_has_extension(const char *path, const char *extension) {
    size_t size = strlen(path), wanted = strlen(extension);
    return size >= wanted && strcasecmp(path + size - wanted, extension) == 0;
}

tslt_string tslt_path_stem(const char *path) {
    tslt_string stem = tslt_string_of(tslt_path_base(path));
    if (stem.size > 3 && tslt_path_has_extension(path, ".gz"))
        stem.size -= 3;
    const char *dot = memrchr(stem.data, '.', stem.size);
    if (dot && dot != stem.data)
        stem.size = (size_t)(dot - stem.data);
    return stem;
}

bool tslt_path_is_same(const char *a, const char *b) {
    tslt_os_facts first, second;
    return tslt_os_facts_at(a, &first) == 0 && tslt_os_facts_at(b, &second) == 0 &&
           first.device == second.device && first.inode == second.inode;
}

bool tslt_path_resolves_alike(const char *a, const char *b) {
    char first[TSLT_OS_PATH_SIZE], second[TSLT_OS_PATH_SIZE];
    return tslt_os_resolve(a, first) == 0 && tslt_os_resolve(b, second) == 0 &&
           strcmp(first, second) == 0;
}

bool tslt_path_is_file(const char *path) {
    tslt_os_facts facts;
    tslt_os_facts_at(path, &facts);
    return facts.kind == TSLT_OS_FILE;
}

typedef struct listing {
    tslt_arena *arena;
    tslt_names *names;
    bool failed;
} listing;

static bool add_name(void *user, const char *name) {
    listing *self = user;
    name = tslt_arena_string(self->arena, tslt_string_of(name)).data;
    self->failed = !name || !TSLT_PUSH(self->arena, *self->names, name);
    return !self->failed;
}

static int by_name(const void *first, const void *second) {
    return strcmp(*(const char *const *)first, *(const char *const *)second);
}

tslt_status tslt_path_list(tslt_arena *arena, const char *folder, tslt_names *out,
                           tslt_error *error) {
    *out = (tslt_names){0};
    listing self = {.arena = arena, .names = out};
    int failure = tslt_os_list(folder, add_name, &self);
    TSLT_NEED(!self.failed && failure != ENOMEM, error);
    if (failure)
        return tslt_fail_system(error, failure, folder, "cannot list");
    if (out->count)
        qsort(out->items, out->count, sizeof *out->items, by_name);
    return TSLT_OK;
}
