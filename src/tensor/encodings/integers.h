/* Weights as small integers with separate tensors of scales, as ONNX stores them. Each function
 * gives blobs that are made as they are read, and that add to the weight's account. Scales are of
 * `scale_type`, float32 or float16. */
#ifndef TSLT_TENSOR_ENCODINGS_INTEGERS_H
#define TSLT_TENSOR_ENCODINGS_INTEGERS_H

#include "tensor/encodings/quantisation.h"

/* The rows of a column that share a scale in tslt_quantize_blocks. */
#define TSLT_INTEGER_BLOCK 32
/* The most elements that a row of tslt_quantize_rows, or an axis of a matrix, may have. */
#define TSLT_LONGEST_LINE ((uint64_t)1 << 20)

typedef struct tslt_integer_weight {
    tslt_blob codes, scales, zero_points;
} tslt_integer_weight;

/* int8 in the weight's own order, with a scale for each index of its first axis. */
tslt_status tslt_quantize_rows(tslt_arena *arena, tslt_quantised *weight, tslt_dtype scale_type,
                               tslt_integer_weight *out, tslt_error *error);

/* The same for a matrix, with a float32 scale for each column. Those are found at once, which reads
 * the matrix. */
tslt_status tslt_quantize_columns(tslt_arena *arena, tslt_quantised *weight,
                                  tslt_integer_weight *out, tslt_error *error);

/* Column after column of a matrix, in blocks of unsigned codes, as MatMulNBits takes it. With 8
 * `bits` the codes are centred on 128, and with 4 each block has a zero point. */
tslt_status tslt_quantize_blocks(tslt_arena *arena, tslt_quantised *weight, unsigned bits,
                                 tslt_dtype scale_type, tslt_integer_weight *out,
                                 tslt_error *error);

#endif
