/* Changing the names and types of graph values, wherever the model mentions them. */
#ifndef TSLT_FORMATS_ONNX_REVISE_H
#define TSLT_FORMATS_ONNX_REVISE_H

#include "formats/onnx/reader.h"

typedef struct tslt_onnx_revision {
    /* It is for the value of the file's tensor of this index, or else for each value of that name
     * outside functions, of which there must be one. */
    bool is_of_tensor;
    size_t tensor;
    tslt_string name, new_name;
    tslt_dtype dtype; /* to declare it as; TSLT_DTYPE_UNKNOWN if it keeps its type */
    bool densified;
    /* Its users are to take the output of a Cast instead, which gets the fresh `cast_name`. */
    bool behind_cast;
    tslt_string cast_name;
} tslt_onnx_revision;

/* Applies all revisions at once to an overlay of the model, whose parts have not moved. */
tslt_status tslt_onnx_revise(tslt_arena *arena, const tslt_file *file, tslt_pb_message *overlay,
                             tslt_onnx_revision *revisions, size_t count, tslt_error *error);

#endif
