/* The options of a job, parsed. */
#ifndef TSLT_FILE_OPTIONS_H
#define TSLT_FILE_OPTIONS_H

#include "base/arena.h"
#include "tenslate/core/file.h"

typedef TSLT_LIST(const char *) tslt_texts;
typedef TSLT_LIST(tslt_pair) tslt_pairs;

/* A format, and what followed the colon in "onnx-tensor:sequence". Either may be NULL. */
typedef struct tslt_format_choice {
    const struct tslt_format *format;
    const char *variant;
} tslt_format_choice;

struct tslt_options {
    tslt_arena *arena;
    tslt_format_choice from, to;
    bool no_map;
    bool force;
    bool notes_losses; /* the job names what it leaves behind, so opening need not */

    tslt_texts only, exclude, keep, outputs;
    uint32_t roles; /* a mask; 0 for all */
    const char *map;
    tslt_dtype dtype; /* TSLT_DTYPE_UNKNOWN unless asked */
    bool saturate;
    bool has_layout;
    tslt_layout layout;
    bool external, inlined;
    uint64_t shard_size; /* 0 unless asked */

    const char *weights;
    tslt_pairs set_meta, renames;

    double atol, rtol;
};

/* The defaults in place of NULL. */
const tslt_options *tslt_options_or_defaults(const tslt_options *options);

#endif
