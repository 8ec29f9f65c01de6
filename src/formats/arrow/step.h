/* One field on the way from a column down to a leaf, with the array that it is reading. */
#ifndef TSLT_FORMATS_ARROW_STEP_H
#define TSLT_FORMATS_ARROW_STEP_H

#include "formats/arrow/array.h"
#include "formats/arrow/buffer_cache.h"

/* Set `column` and `is_big_endian`. Items count from the buffers, as tslt_array_locate gives them.
 */
typedef struct tslt_array_step {
    const tslt_column *column;
    bool is_big_endian;
    const tslt_column_data *array;
    tslt_unpacker unpacker;
    tslt_buffer_cache caches[TSLT_BUFFER_COUNT];
    uint64_t *starts;                /* of each buffer of viewed strings, among them all */
    uint64_t valid_start, valid_end; /* items known not to be null */
} tslt_array_step;

tslt_status tslt_array_step_bind(tslt_array_step *step, const tslt_column_data *array,
                                 tslt_error *error);
void tslt_array_step_close(tslt_array_step *step);

/* Cuts `*count` to the items from `item` on that are all null, or all not. */
tslt_status tslt_array_step_nulls(tslt_array_step *step, uint64_t item, uint64_t *count,
                                  bool *are_null, tslt_error *error);

/* A negative integer comes out as 2^63 or more. */
tslt_status tslt_array_step_integer(tslt_array_step *step, size_t buffer, tslt_dtype dtype,
                                    uint64_t item, uint64_t *out, tslt_error *error);

/* The items of a list, or the characters of a string with offsets. */
tslt_status tslt_array_step_range(tslt_array_step *step, uint64_t item, uint64_t *start,
                                  uint64_t *size, tslt_error *error);

tslt_status tslt_array_step_values(tslt_array_step *step, uint64_t item, size_t count, uint8_t *out,
                                   tslt_error *error);

/* A string, or a value of a fixed size as one. */
tslt_status tslt_array_step_string(tslt_array_step *step, uint64_t item, bool is_wanted,
                                   tslt_string *out, tslt_error *error);

#endif
