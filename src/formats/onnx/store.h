/* Putting values into ONNX messages, and writing them with their data file. */
#ifndef TSLT_FORMATS_ONNX_STORE_H
#define TSLT_FORMATS_ONNX_STORE_H

#include "formats/onnx/reader.h"

/* Smaller tensors are not worth a Cast or a place in a data file. They are also where shapes and
 * axes are kept, which ONNX Runtime needs at hand. */
#define TSLT_ONNX_SMALL_TENSOR 1024

/* A dense tensor and the message that is to hold it, or to say where it is. */
typedef struct tslt_onnx_payload {
    tslt_onnx_tensor *message;
    const tslt_tensor *content; /* resolved */
    bool is_inline;             /* the message has the content already */
    bool external;              /* where it goes unless the options say otherwise */
    bool movable;               /* onnx.load would find it in a data file */
} tslt_onnx_payload;

/* All that is made while writing lives in the output's arena. */
typedef struct tslt_onnx_store {
    const tslt_options *options;
    tslt_output *output;
    TSLT_LIST(tslt_onnx_payload) payloads;
} tslt_onnx_store;

/* Gives the message the content's type and shape. Its values are placed when it is written. */
tslt_status tslt_onnx_store_dense(tslt_onnx_store *store, tslt_onnx_payload payload,
                                  tslt_error *error);

/* Gives the message the tensor's type and shape, and `bytes` as its values. */
tslt_status tslt_onnx_store_inline(tslt_arena *arena, tslt_onnx_tensor *message,
                                   const tslt_tensor *tensor, tslt_blob bytes, tslt_error *error);

/* The same for a dense tensor's own values, which stay unread if they are many. */
tslt_status tslt_onnx_give_tensor(tslt_arena *arena, tslt_onnx_tensor *message,
                                  const tslt_tensor *tensor, tslt_error *error);

/* Gives a declaration the tensor's type and shape, and the names of its axes. */
tslt_status tslt_onnx_declare_tensor(tslt_onnx_value_info *declared, const tslt_tensor *tensor,
                                     tslt_error *error);

/* Gives the message the content's shape, values and indices, and keeps the rest. */
tslt_status tslt_onnx_store_sparse(tslt_onnx_store *store, tslt_onnx_sparse_tensor *message,
                                   const tslt_tensor *content, tslt_error *error);

/* Sets each key, in a repeated field of string pairs. */
tslt_status tslt_onnx_store_pairs(tslt_arena *arena, void *owner, uint32_t field,
                                  const tslt_pair *pairs, size_t count, tslt_error *error);

/* Places the payloads, and writes and flushes the root and its data file. */
tslt_status tslt_onnx_store_finish(tslt_onnx_store *store, const tslt_pb_message *root,
                                   tslt_error *error);

#endif
