/* Open files. */
#ifndef TENSLATE_CORE_FILE_H
#define TENSLATE_CORE_FILE_H

#include "tenslate/core/options.h"
#include "tenslate/core/tensor.h"

typedef struct tslt_file tslt_file;

/* Opening reads metadata only, and recognises the format by content. "-" is standard input. */
TSLT_API tslt_status tslt_file_open(const char *path, const tslt_options *options, tslt_file **out,
                                    tslt_error *error);

/* Borrows `data`. `release(owner)`, if given, is called once it is no longer needed, also when
 * this call fails. */
TSLT_API tslt_status tslt_file_open_memory(const void *data, size_t size, tslt_release_fn release,
                                           void *owner, const tslt_options *options,
                                           tslt_file **out, tslt_error *error);

/* A file of the given tensors and metadata, for tslt_file_save and the like. Names must differ. */
TSLT_API tslt_status tslt_file_compose(const tslt_tensor *const *tensors, size_t tensor_count,
                                       const tslt_pair *metadata, size_t metadata_count,
                                       tslt_file **out, tslt_error *error);

TSLT_API void tslt_file_close(tslt_file *file);

/* "onnx", "safetensors" and so on; "memory" for a composed file. */
TSLT_API const char *tslt_file_format(const tslt_file *file);

TSLT_API size_t tslt_file_tensor_count(const tslt_file *file);
/* NULL past the end. */
TSLT_API const tslt_tensor *tslt_file_tensor_at(const tslt_file *file, size_t index);
/* By name, or else by path. */
TSLT_API tslt_status tslt_file_find(const tslt_file *file, tslt_string name,
                                    const tslt_tensor **out, tslt_error *error);

/* The user's keys and values. */
TSLT_API const tslt_pair *tslt_file_metadata(const tslt_file *file, size_t *count);
/* The value at that index if it has a type, or NULL for text. It is a number or a bool of rank 0,
 * an array of rank 1, or a string of rank 0 that holds JSON (for nested arrays). Its pair has the
 * scalar's text, or the start of the array. */
TSLT_API const tslt_tensor *tslt_file_metadata_value(const tslt_file *file, size_t index);
/* What the format itself records, such as "producer" and "ir_version". */
TSLT_API const tslt_pair *tslt_file_properties(const tslt_file *file, size_t *count);
/* What loading the file's pickles in Python would import, each once, as "module.name". */
TSLT_API const tslt_string *tslt_file_imports(const tslt_file *file, size_t *count);
/* A graph's inputs and outputs: each name with its type, such as "float32[batch, 3]". */
TSLT_API const tslt_pair *tslt_file_inputs(const tslt_file *file, size_t *count);
TSLT_API const tslt_pair *tslt_file_outputs(const tslt_file *file, size_t *count);

/* Fails unless the file has exactly one tensor. */
TSLT_API tslt_status tslt_file_only_tensor(const tslt_file *file, const tslt_tensor **out,
                                           tslt_error *error);

/* External data, or a shard. */
typedef struct tslt_data_file {
    tslt_string location; /* as the file spells it */
    uint64_t size;
    const char *fault; /* why it cannot be read, or NULL */
} tslt_data_file;

TSLT_API size_t tslt_file_data_file_count(const tslt_file *file);
TSLT_API const tslt_data_file *tslt_file_data_file_at(const tslt_file *file, size_t index);

/* The data file that is the shard of the tensor at `index`; SIZE_MAX unless an index or a folder
 * joins the file from shards that are each a whole file. */
TSLT_API size_t tslt_file_shard_of(const tslt_file *file, size_t index);

/* A hash of the sizes, first bytes and times of last change, when opened, of the file and its data
 * files. */
TSLT_API uint64_t tslt_file_stamp(const tslt_file *file);

/* The URL that opens a remote file again, at the same commit if it is on the Hub. It is NULL for a
 * local file, and empty if it has a password or a query, which may be secret. Free it with
 * tslt_free. */
TSLT_API tslt_status tslt_file_url(const tslt_file *file, char **out, tslt_error *error);

/* The names of the formats; NULL past the end. */
TSLT_API const char *tslt_format_name(size_t index);

#endif
