/* What a rewrite does to each field of an IPC file. */
#ifndef TSLT_FORMATS_ARROW_IPC_CHANGES_H
#define TSLT_FORMATS_ARROW_IPC_CHANGES_H

#include "formats/arrow/ipc.h"

/* They form a tree like that of the columns. */
typedef struct tslt_field_change {
    struct tslt_field_change *children;
    tslt_string name;          /* `data` is NULL if it keeps its own */
    const tslt_tensor *tensor; /* a leaf's new values, in stored order */
    uint64_t used;             /* of its bytes, by the batches so far */
    bool keeps_nulls;          /* the values are the old ones, cast */
    bool is_kept, is_left_out; /* at the top: whether any of the column's tensors is */
} tslt_field_change;

/* One for each column. It refuses what cannot be done with all the rest kept. */
tslt_status tslt_ipc_plan_changes(tslt_arena *arena, const tslt_file *file,
                                  const tslt_changes *changes, tslt_field_change **out,
                                  tslt_error *error);

#endif
