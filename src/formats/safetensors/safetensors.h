/* safetensors: a u64 length, a JSON header, then the tensors' bytes end to end. A sharded
 * checkpoint is a JSON index that names such files. */
#ifndef TSLT_FORMATS_SAFETENSORS_H
#define TSLT_FORMATS_SAFETENSORS_H

#include "file/format.h"

#define TSLT_SAFETENSORS_INDEX ".index.json"
#define TSLT_SAFETENSORS_METADATA "__metadata__"

extern const tslt_format tslt_format_safetensors;

/* The header's name for each type that it can hold. */
extern const char *const tslt_safetensors_types[TSLT_DTYPE_COUNT];

/* What the header says of one tensor. */
typedef struct tslt_safetensors_entry {
    tslt_string name;
    tslt_string type;
    uint64_t offset; /* of the entry in the file */
    size_t rank;
    int64_t shape[TSLT_MAX_RANK];
    uint64_t begin, end;
} tslt_safetensors_entry;

typedef tslt_status (*tslt_safetensors_visit)(tslt_file *file, const tslt_safetensors_entry *entry,
                                              tslt_error *error);

/* Sets the file's metadata and visits each tensor. `header` is from tslt_allocate, ends in a NUL,
 * and is used up: an entry's strings last only for its visit. */
tslt_status tslt_safetensors_scan(tslt_file *file, char *header, size_t size,
                                  tslt_safetensors_visit visit, tslt_error *error);

tslt_match tslt_safetensors_probe_single(const tslt_source *source);
tslt_status tslt_safetensors_open_single(tslt_file *file, tslt_error *error);
tslt_status tslt_safetensors_verify_single(const tslt_file *file, tslt_findings *findings,
                                           tslt_error *error);

/* The `state` of an open index. */
typedef struct tslt_safetensors_shards {
    TSLT_LIST(const tslt_file *) files; /* one for each companion; NULL where it has a fault */
    TSLT_LIST(size_t) homes;            /* for each tensor, its place in `files` */
    size_t indexed_count;               /* the tensors after these are in no index entry */
    int64_t total_size;                 /* -1 if the index gives none */
} tslt_safetensors_shards;

tslt_match tslt_safetensors_probe_index(const tslt_source *source);
tslt_status tslt_safetensors_open_index(tslt_file *file, tslt_error *error);
tslt_status tslt_safetensors_verify_index(const tslt_file *file, tslt_findings *findings,
                                          tslt_error *error);

tslt_status tslt_safetensors_write(const tslt_contents *contents, const tslt_options *options,
                                   tslt_output *output, tslt_error *error);
tslt_status tslt_safetensors_write_single(const tslt_contents *contents, tslt_sink *sink,
                                          tslt_error *error);
/* With a `limit` of 0, a sharded origin keeps its shards. */
tslt_status tslt_safetensors_write_shards(const tslt_contents *contents, uint64_t limit,
                                          tslt_output *output, tslt_error *error);

#endif
