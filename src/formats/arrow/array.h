/* Arrow's arrays as a table. IPC files and the C Data Interface both translate to these types. */
#ifndef TSLT_FORMATS_ARROW_ARRAY_H
#define TSLT_FORMATS_ARROW_ARRAY_H

#include "formats/arrow/compression.h"

enum {
    TSLT_BUFFER_VALIDITY,
    TSLT_BUFFER_VALUES, /* or offsets, indices, views, or a union's type ids */
    TSLT_BUFFER_SECOND, /* characters, the sizes of list views, or a union's offsets */
    TSLT_BUFFER_COUNT   /* string views may have more buffers of characters */
};

/* A field's part of one batch, as given: nothing in it has been checked. */
typedef struct tslt_column_data {
    int64_t length, offset, null_count;
    tslt_codec codec;
    const tslt_blob *buffers; /* one that lies outside its message has a size and nothing else */
    size_t buffer_count;
    const struct tslt_column_data *children;
    size_t child_count;
    const struct tslt_dictionary *dictionary;
} tslt_column_data;

/* Its first array, and those that were added to it. */
typedef struct tslt_dictionary {
    TSLT_LIST(tslt_column_data) parts;
    TSLT_LIST(uint64_t) ends; /* for each part: the entries up to its end */
} tslt_dictionary;

typedef struct tslt_arrays {
    tslt_table table;
    tslt_column_data **columns; /* for each column, one for each batch */
    bool is_big_endian;
} tslt_arrays;

extern const tslt_table_reader tslt_array_reader;

tslt_status tslt_dictionary_add(tslt_arena *arena, tslt_dictionary *dictionary,
                                const tslt_column_data *part, tslt_error *error);

/* A field's array in a batch. NULL for one under a dictionary. */
const tslt_column_data *tslt_array_of(const tslt_table *table, const tslt_column *column,
                                      size_t batch);

/* Checks that `count` items from `start` on exist, and makes `start` count from the buffers. */
tslt_status tslt_array_locate(const tslt_column_data *array, uint64_t *start, uint64_t count,
                              tslt_error *error);

/* A buffer as it is stored; empty if the array has none such. */
tslt_status tslt_array_stored(const tslt_column_data *array, size_t buffer, tslt_blob *out,
                              tslt_error *error);

/* A buffer, decompressed as it is read, and cut to `wanted` bytes if it has more. */
tslt_status tslt_array_buffer(tslt_unpacker *unpacker, const tslt_column_data *array, size_t buffer,
                              uint64_t wanted, tslt_blob *out, tslt_error *error);

/* The first `size` bytes of a buffer. */
tslt_status tslt_array_bytes(tslt_unpacker *unpacker, const tslt_column_data *array, size_t buffer,
                             uint64_t size, tslt_blob *out, tslt_error *error);

/* These two cover a located array from the start of its buffers. The bitmap is empty if there are
 * no nulls, and the values of booleans are bytes. */
tslt_status tslt_array_validity(tslt_unpacker *unpacker, const tslt_column_data *array,
                                tslt_blob *out, tslt_error *error);
tslt_status tslt_array_values(tslt_unpacker *unpacker, tslt_dtype dtype,
                              const tslt_column_data *array, tslt_blob *out, tslt_error *error);

/* Two hooks of tslt_array_reader. */
bool tslt_array_is_suspect(const tslt_table *table, const tslt_column *leaf, size_t batch,
                           uint64_t slots, bool takes_nulls);
tslt_status tslt_array_view(const tslt_table *table, const tslt_column *leaf, size_t batch,
                            const int64_t *lengths, tslt_unpacker *unpacker, tslt_blob *out,
                            tslt_error *error);

/* Whether a column has the name and the storage of a variable_shape_tensor. */
bool tslt_column_is_variable(const tslt_column *column);

/* Lists one tensor for each row of such a column. */
tslt_status tslt_arrays_list_rows(tslt_file *file, const tslt_arrays *arrays, size_t index,
                                  tslt_error *error);

#endif
