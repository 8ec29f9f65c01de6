/* The format arrow: IPC files and streams, whose columns are tensors. */
#ifndef TSLT_FORMATS_ARROW_IPC_H
#define TSLT_FORMATS_ARROW_IPC_H

#include "formats/arrow/array.h"
#include "formats/arrow/schema.h"

#define TSLT_IPC_MAGIC "ARROW1"
#define TSLT_IPC_MAGIC_SIZE (sizeof TSLT_IPC_MAGIC - 1)

/* A message with a RecordBatch or a DictionaryBatch. */
typedef struct tslt_ipc_batch {
    tslt_frame frame;
    const tslt_arrow_record_batch *header;
    tslt_codec codec;
    bool *is_read_whole; /* by a tensor: one for each buffer; NULL in a dictionary */
} tslt_ipc_batch;

/* The `state` of an open file. */
typedef struct tslt_ipc {
    const tslt_arrow_schema *schema;
    const tslt_arrow_footer *footer; /* of a file */
    tslt_blob footer_bytes;
    tslt_frame first, last; /* of a stream: the schema, and what ends it */
    TSLT_LIST(tslt_ipc_batch) batches;
    tslt_arrays arrays;
    bool replaces_dictionaries;
} tslt_ipc;

/* Makes the arrays of the batches, and lists the tensors in them. */
tslt_status tslt_ipc_add_columns(tslt_file *file, tslt_ipc *ipc, tslt_error *error);

static inline int64_t tslt_ipc_dictionary_id(const tslt_column *column) {
    return tslt_arrow_dictionary_encoding_id(tslt_arrow_field_dictionary(column->own));
}

/* If not, the array's first buffer is an empty one that the batch does not list. */
bool tslt_ipc_stores_validity(const tslt_ipc_batch *batch, const tslt_column *column);

tslt_status tslt_ipc_rewrite(const tslt_file *file, const tslt_changes *changes,
                             const tslt_options *options, tslt_output *output, tslt_error *error);

tslt_status tslt_ipc_write(const tslt_contents *contents, const tslt_options *options,
                           tslt_output *output, tslt_error *error);

tslt_status tslt_ipc_write_schema(tslt_flat_builder *builder, tslt_arrow_schema_draft *schema,
                                  tslt_sink *sink, tslt_error *error);

/* What comes before and after the stream in a file. */
tslt_status tslt_ipc_write_magic(tslt_sink *sink, tslt_error *error);
tslt_status tslt_ipc_write_footer(const tslt_arrow_footer_draft *footer, tslt_sink *sink,
                                  tslt_error *error);

#endif
