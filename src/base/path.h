/* File names. Results live in the arena, and are NULL if memory runs out. */
#ifndef TSLT_BASE_PATH_H
#define TSLT_BASE_PATH_H

#include "base/arena.h"

/* What follows the last slash. */
const char *tslt_path_base(const char *path);
/* The folder, "." if the path names none. */
const char *tslt_path_folder(tslt_arena *arena, const char *path);
/* `name` in the folder of `path`. */
const char *tslt_path_beside(tslt_arena *arena, const char *path, const char *name);
/* Whether the path ends in `extension`, in any letter case. */
bool tslt_path_has_extension(const char *path, const char *extension);
/* The base name without its last extension, and without ".gz". */
tslt_string tslt_path_stem(const char *path);

/* True if both exist and, with links followed, are one file. */
bool tslt_path_is_same(const char *a, const char *b);

#endif
