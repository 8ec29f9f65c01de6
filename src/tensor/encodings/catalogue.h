/* The encodings, named as in ggml. Each decoder's comment gives the fields of its block in order,
 * with their sizes in bytes; a scale or an offset without a size is a float16. */
#ifndef TSLT_TENSOR_ENCODINGS_CATALOGUE_H
#define TSLT_TENSOR_ENCODINGS_CATALOGUE_H

#include "tensor/encodings/encoding.h"

/* One scale for each block: simple.c. */
extern const tslt_encoding tslt_encoding_q1_0, tslt_encoding_q2_0, tslt_encoding_q4_0,
    tslt_encoding_q4_1, tslt_encoding_q5_0, tslt_encoding_q5_1, tslt_encoding_q8_0,
    tslt_encoding_q8_1, tslt_encoding_q8_k, tslt_encoding_tq1_0, tslt_encoding_tq2_0;

/* A small scale for each sub-block, under one for the block: k_quants.c. */
extern const tslt_encoding tslt_encoding_q2_k, tslt_encoding_q3_k, tslt_encoding_q4_k,
    tslt_encoding_q5_k, tslt_encoding_q6_k;

/* Codes that index a table: code_books.c. */
extern const tslt_encoding tslt_encoding_iq1_s, tslt_encoding_iq1_m, tslt_encoding_iq2_xxs,
    tslt_encoding_iq2_xs, tslt_encoding_iq2_s, tslt_encoding_iq3_xxs, tslt_encoding_iq3_s,
    tslt_encoding_iq4_nl, tslt_encoding_iq4_xs, tslt_encoding_mxfp4, tslt_encoding_nvfp4;

/* The encoders: simple_encode.c and k_encode.c. */
tslt_encode_fn tslt_encode_q4_0, tslt_encode_q4_1, tslt_encode_q5_0, tslt_encode_q5_1,
    tslt_encode_q8_0, tslt_encode_q2_k, tslt_encode_q3_k, tslt_encode_q4_k, tslt_encode_q5_k,
    tslt_encode_q6_k;

#endif
