#include "base/path.h"

#include "os/os.h"

#include <string.h>
#include <strings.h>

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
