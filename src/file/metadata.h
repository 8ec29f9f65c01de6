/* Metadata values that have a type.
 *
 * Every key has a pair in `file->metadata`. One whose value is not text also has a tensor: a number
 * or a bool of rank 0, an array of rank 1, or a string of rank 0 that holds JSON, for what is
 * neither (nested arrays). The pair then holds the scalar's text, or the array's start. Numbers
 * are of whole bytes, and not complex. */
#ifndef TSLT_FILE_METADATA_H
#define TSLT_FILE_METADATA_H

#include "base/buffer.h"
#include "file/file.h"

/* Sets a key to a value that lives as long as the file. The key is copied. */
tslt_status tslt_file_set_metadata_value(tslt_file *file, tslt_string key, const tslt_tensor *value,
                                         tslt_error *error);

/* Copies an entry of another file, whose pair has its text already. `value` may be NULL. */
tslt_status tslt_file_set_metadata_entry(tslt_file *file, tslt_pair entry, const tslt_tensor *value,
                                         tslt_error *error);

/* The text of a key's pair; `data` is NULL if there is no such key. */
tslt_string tslt_file_metadata_text(const tslt_file *file, tslt_string key);

/* Makes a value of a copy of its canonical bytes. `count` is -1 for a scalar. */
tslt_status tslt_value_new(tslt_arena *arena, tslt_dtype dtype, int64_t count, const void *bytes,
                           size_t size, const tslt_tensor **out, tslt_error *error);

/* Both of the above, for one number or bool. */
tslt_status tslt_file_set_metadata_scalar(tslt_file *file, tslt_string key, tslt_dtype dtype,
                                          const void *element, tslt_error *error);

/* Gives `to` the keys and values of `from`, and keeps `from` alive. */
tslt_status tslt_file_copy_metadata(tslt_file *to, const tslt_file *from, tslt_error *error);

/* Appends the value as JSON, but with at most `most` elements of an array. `scratch` may be given
 * a copy of the value. */
tslt_status tslt_value_append(tslt_buffer *text, tslt_arena *scratch, const tslt_tensor *value,
                              uint64_t most, tslt_error *error);

/* Appends one element as JSON, and moves `*element` past it. */
void tslt_value_append_element(tslt_buffer *text, tslt_dtype dtype, const uint8_t **element);

/* Pairs with each array in full, for a place that holds only text. `values` may be NULL. */
tslt_status tslt_metadata_as_text(tslt_arena *arena, const tslt_pair *pairs,
                                  const tslt_tensor *const *values, size_t count,
                                  const tslt_pair **out, tslt_error *error);

/* ---- metadata_changes.c. A change is a pair; one whose value has no `data` deletes its key. ----
 */

/* `file` itself if there are no changes, and otherwise a file in `arena` that stands only for its
 * metadata. Keys are deleted first. With `keeps_types`, text is parsed as the type that its key
 * has, or that follows the key after a colon. */
tslt_status tslt_metadata_changed(tslt_arena *arena, const tslt_file *file,
                                  const tslt_pairs *changes, bool keeps_types,
                                  const tslt_file **out, tslt_error *error);

/* Fails if a key to delete is not there. */
tslt_status tslt_metadata_check_changes(const tslt_file *file, const tslt_pairs *changes,
                                        tslt_error *error);

/* Parses the pair's text as a number or a bool, or as a JSON array of those or of strings. */
tslt_status tslt_value_parse(tslt_arena *arena, tslt_pair pair, tslt_dtype dtype, bool is_array,
                             const tslt_tensor **out, tslt_error *error);

#endif
