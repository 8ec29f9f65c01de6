/* An open ONNX file, and the reading of its tensors. */
#ifndef TSLT_FORMATS_ONNX_READER_H
#define TSLT_FORMATS_ONNX_READER_H

#include "file/format.h"
#include "graph/elements.h"
#include "graph/walk.h"

#define TSLT_ONNX_PRODUCER "tenslate"

#define TSLT_ONNX_DATA_FIELDS                                                                      \
    (TSLT_BIT(TSLT_ONNX_TENSOR_FLOAT_DATA_FIELD) | TSLT_BIT(TSLT_ONNX_TENSOR_INT32_DATA_FIELD) |   \
     TSLT_BIT(TSLT_ONNX_TENSOR_STRING_DATA_FIELD) | TSLT_BIT(TSLT_ONNX_TENSOR_INT64_DATA_FIELD) |  \
     TSLT_BIT(TSLT_ONNX_TENSOR_RAW_DATA_FIELD) | TSLT_BIT(TSLT_ONNX_TENSOR_DOUBLE_DATA_FIELD) |    \
     TSLT_BIT(TSLT_ONNX_TENSOR_UINT64_DATA_FIELD))

/* All of an attribute's fields but these hold its value. Bit 31 is for unknown fields. */
#define TSLT_ONNX_ATTRIBUTE_VALUES                                                                 \
    ~(TSLT_BIT(TSLT_ONNX_ATTRIBUTE_NAME_FIELD) | TSLT_BIT(TSLT_ONNX_ATTRIBUTE_DOC_STRING_FIELD) |  \
      TSLT_BIT(TSLT_ONNX_ATTRIBUTE_TYPE_FIELD) |                                                   \
      TSLT_BIT(TSLT_ONNX_ATTRIBUTE_REF_ATTR_NAME_FIELD) | TSLT_BIT(31))

/* The `state` of a file. */
typedef struct tslt_onnx_reader {
    tslt_file *file;
    tslt_onnx_place root;
    tslt_map digests; /* from a data file's identity to the index of its SHA-1 */
    TSLT_LIST(struct tslt_onnx_digest *) digest_list;
    bool has_annotated_tensors;
} tslt_onnx_reader;

/* The `state` of a tensor. */
typedef struct tslt_onnx_stored {
    const tslt_onnx_place *place;    /* NULL for the two parts of a sparse tensor */
    const tslt_onnx_tensor *message; /* of a dense tensor */
    const tslt_source *data_file;    /* of an external one */
    const tslt_tensor *values, *indices;
} tslt_onnx_stored;

/* A copy to walk, since a walk marks the places that it keeps. */
static inline tslt_onnx_place tslt_onnx_root_of(const tslt_file *file) {
    const tslt_onnx_reader *reader = file->state;
    return (tslt_onnx_place){reader->root.message, reader->root.part};
}

static inline const tslt_onnx_stored *tslt_onnx_stored_of(const tslt_tensor *tensor) {
    return tensor->state;
}

static inline bool tslt_onnx_is_external(const tslt_onnx_tensor *message) {
    return tslt_onnx_tensor_data_location(message) == TSLT_ONNX_TENSOR_EXTERNAL;
}

/* ---- open.c ---- */

tslt_status tslt_onnx_open_model(tslt_file *file, tslt_error *error);
tslt_status tslt_onnx_open_value(tslt_file *file, tslt_error *error);

/* The type of a part that can be a file's root. */
const tslt_pb_type *tslt_onnx_root_type(tslt_onnx_part part);

/* The root that a variant of the onnx-tensor format names. */
tslt_onnx_part tslt_onnx_variant_part(const char *variant);

/* ---- describe.c ---- */

/* Fills in all but the tensors, which are listed already. */
tslt_status tslt_onnx_describe(tslt_onnx_reader *reader, tslt_error *error);

/* "float32[batch, 3]", "sequence<int64>" and so on. */
void tslt_onnx_append_type(tslt_buffer *text, const tslt_onnx_type *type);

/* "ai.onnx 21, local 1", from the imports of a model or a function. */
void tslt_onnx_append_opsets(tslt_buffer *text, const void *importer, uint32_t field);

/* ---- dense.c and sparse.c ---- */

/* Both give a tensor its shape and content, or fail with its fault. Its `state` is set. */
tslt_status tslt_onnx_read_dense(tslt_onnx_reader *reader, tslt_tensor *tensor, tslt_error *error);
tslt_status tslt_onnx_read_sparse(tslt_onnx_reader *reader, tslt_tensor *tensor, tslt_error *error);

/* The name of the lowest of a TensorProto's fields in a mask. */
const char *tslt_onnx_first_field(uint32_t fields);

/* Finds the entries of a typed field that read but are out of range: reading takes a bit pattern
 * with or without its sign. */
tslt_status tslt_onnx_check_entries(tslt_arena *arena, const tslt_tensor *dense, tslt_error *error);

/* ---- given.c ---- */

/* The lazy tensor that tslt_onnx_give_tensor has put in the message, or NULL. */
const tslt_tensor *tslt_onnx_given_tensor(const tslt_onnx_tensor *message);

/* ---- external.c ---- */

/* A key's last value; `data` is NULL if it has none. */
tslt_string tslt_onnx_external_key(const tslt_onnx_tensor *message, const char *key);

tslt_status tslt_onnx_read_external(tslt_onnx_reader *reader, tslt_tensor *tensor,
                                    tslt_error *error);

#endif
