/* Finding the tensors that the patterns of an option match. */
#ifndef TSLT_FILE_PATTERNS_H
#define TSLT_FILE_PATTERNS_H

#include "file/file.h"

/* Sets `matched[i]` for each tensor of the file that a pattern matches, and leaves the rest as they
 * are. A pattern that is a name or a path means just that tensor, as both may hold brackets; any
 * other is a glob over names. One that matches nothing is an error, which names `option`. */
tslt_status tslt_patterns_match(const tslt_file *file, const char *option,
                                const tslt_texts *patterns, bool *matched, tslt_error *error);

typedef struct tslt_choice {
    bool is_wanted;   /* by --only and --role, or as neither is given */
    bool is_excluded; /* by --exclude */
} tslt_choice;

/* What the options say of each tensor of the file. One that matches nothing is an error. */
tslt_status tslt_patterns_choose(tslt_arena *arena, const tslt_file *file,
                                 const tslt_options *options, tslt_choice **out, tslt_error *error);

#endif
