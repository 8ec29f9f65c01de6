/* Writing the index of the shards that an output has. */
#ifndef TSLT_FILE_COLLECTION_INDEX_WRITER_H
#define TSLT_FILE_COLLECTION_INDEX_WRITER_H

#include "file/format.h"

typedef struct tslt_index_writer tslt_index_writer;

/* It lives in the output's arena. The other members of an `older` index carry over. */
tslt_status tslt_index_start(tslt_output *output, const tslt_format *format,
                             const tslt_source *older, tslt_index_writer **out, tslt_error *error);

/* The usual name of a shard, whose number counts from 1. */
tslt_status tslt_index_name_shard(const tslt_index_writer *index, size_t number, size_t count,
                                  const char **out, tslt_error *error);

/* Lists tensors as in the existing file `location`; or if that is NULL, in the file that was last
 * added to the output. They must outlive the output. */
tslt_status tslt_index_add(tslt_index_writer *index, const tslt_tensor *const *tensors,
                           size_t count, const char *location, tslt_error *error);

/* Changes a key of the index's own metadata, if it has that key. */
tslt_status tslt_index_update_metadata(tslt_index_writer *index, tslt_pair entry,
                                       tslt_error *error);

/* Writes it as the main file. */
tslt_status tslt_index_finish(tslt_index_writer *index, tslt_error *error);

#endif
