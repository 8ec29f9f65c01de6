/* safetensors: a u64 length, a JSON header, then the tensors' bytes end to end. */
#ifndef TSLT_FORMATS_SAFETENSORS_H
#define TSLT_FORMATS_SAFETENSORS_H

#include "file/format.h"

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

tslt_status tslt_safetensors_open(tslt_file *file, tslt_error *error);
tslt_status tslt_safetensors_verify(const tslt_file *file, tslt_findings *findings,
                                    tslt_error *error);
tslt_status tslt_safetensors_check(const tslt_contents *contents, tslt_error *error);
tslt_status tslt_safetensors_write(const tslt_contents *contents, const tslt_options *options,
                                   tslt_output *output, tslt_error *error);

#endif
