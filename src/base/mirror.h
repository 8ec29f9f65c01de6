/* Changing several files of a folder in what others see as one step. A mirror, made of hard links
 * to the folder's files, takes its place while it is changed under a hidden name. Then the two are
 * exchanged again, so that the folder stays the one that shells and other programs have open. */
#ifndef TSLT_BASE_MIRROR_H
#define TSLT_BASE_MIRROR_H

#include "base/arena.h"

typedef struct tslt_mirror tslt_mirror;

/* Puts a mirror at the absolute path `folder`, and gives the hidden path of the folder itself.
 * `*out` is NULL, and nothing has changed, where the file system or the folder's size forbids it.
 */
tslt_status tslt_mirror_begin(tslt_arena *arena, const char *folder, tslt_mirror **out,
                              const char **hidden, tslt_error *error);

/* Puts the folder back, and removes the mirror. Without this call, the mirror stays in its place.
 */
tslt_status tslt_mirror_end(tslt_mirror *mirror, tslt_error *error);

#endif
