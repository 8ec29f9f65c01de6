/* Writing a file larger than memory: declare all tensors, give their bytes in chunks, finish. */
#ifndef TENSLATE_CORE_WRITER_H
#define TENSLATE_CORE_WRITER_H

#include "tenslate/core/file.h"

typedef struct tslt_writer tslt_writer;

/* `options` are those of tslt_file_save, and must outlive the writer. */
TSLT_API tslt_status tslt_writer_open(const char *path, const tslt_options *options,
                                      tslt_writer **out, tslt_error *error);

/* These two come before the first chunk. `dim_names` may be NULL. */
TSLT_API tslt_status tslt_writer_declare(tslt_writer *writer, tslt_string name, tslt_dtype dtype,
                                         size_t rank, const int64_t *shape,
                                         const tslt_string *dim_names, tslt_error *error);
TSLT_API tslt_status tslt_writer_set_metadata(tslt_writer *writer, tslt_pair entry,
                                              tslt_error *error);

/* Appends canonical bytes to a tensor. Tensors may be filled in any order. */
TSLT_API tslt_status tslt_writer_write(tslt_writer *writer, tslt_string name, const void *data,
                                       size_t size, tslt_error *error);

/* Appends the elements of `chunk`: whole rows or a flat run, of the declared type. A chunk that
 * does not fit is refused and changes nothing. After any other failure the writer can only be
 * closed. */
TSLT_API tslt_status tslt_writer_append(tslt_writer *writer, tslt_string name,
                                        const tslt_tensor *chunk, tslt_error *error);

/* Gives the file its name. It fails if any tensor is not full. */
TSLT_API tslt_status tslt_writer_finish(tslt_writer *writer, tslt_error *error);

/* Frees the writer. One that has not finished leaves no file. */
TSLT_API void tslt_writer_close(tslt_writer *writer);

#endif
