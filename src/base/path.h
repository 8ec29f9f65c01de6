/* File names. Results live in the arena, and are NULL if memory runs out. */
#ifndef TSLT_BASE_PATH_H
#define TSLT_BASE_PATH_H

#include "base/arena.h"

/* True for https://, http:// and hf://. */
bool tslt_path_is_url(const char *path);

/* What follows the last slash. */
const char *tslt_path_base(const char *path);
/* The folder, "." if the path names none. */
const char *tslt_path_folder(tslt_arena *arena, const char *path);
/* `name` in the folder of `path`. */
const char *tslt_path_beside(tslt_arena *arena, const char *path, const char *name);
/* `name` in `folder`. */
const char *tslt_path_join(tslt_arena *arena, const char *folder, const char *name);
/* The same place, whatever the working directory becomes. Where the working directory cannot be
 * reached from the root, the path stays as it is. */
const char *tslt_path_absolute(tslt_arena *arena, const char *path);
/* Whether the path ends in `extension`, in any letter case. */
bool tslt_path_has_extension(const char *path, const char *extension);
/* The base name without its last extension, and without ".gz". */
tslt_string tslt_path_stem(const char *path);

/* True if both exist and, with links followed, are one file. */
bool tslt_path_is_same(const char *a, const char *b);
/* The same, but false of two hard links. */
bool tslt_path_resolves_alike(const char *a, const char *b);
/* True if, with links followed, it is a regular file. */
bool tslt_path_is_file(const char *path);

typedef TSLT_LIST(const char *) tslt_names;

/* The names in a folder, sorted. */
tslt_status tslt_path_list(tslt_arena *arena, const char *folder, tslt_names *out,
                           tslt_error *error);

#endif
