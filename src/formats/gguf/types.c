/* The numbers by which GGUF names types, and their byte order. */
#include "base/bytes.h"
#include "formats/gguf/gguf.h"
#include "tensor/encodings/catalogue.h"
#include "tensor/strided.h"

#define PLAIN(type)                                                                                \
    { .dtype = TSLT_##type }
#define ENCODED(name)                                                                              \
    { .dtype = TSLT_FLOAT32, .encoding = &tslt_encoding_##name }

/* The gaps are numbers that ggml has retired. */
static const tslt_gguf_type tensor_types[] = {
    [0] = PLAIN(FLOAT32),   [1] = PLAIN(FLOAT16),    [2] = ENCODED(q4_0),
    [3] = ENCODED(q4_1),    [6] = ENCODED(q5_0),     [7] = ENCODED(q5_1),
    [8] = ENCODED(q8_0),    [9] = ENCODED(q8_1),     [10] = ENCODED(q2_k),
    [11] = ENCODED(q3_k),   [12] = ENCODED(q4_k),    [13] = ENCODED(q5_k),
    [14] = ENCODED(q6_k),   [15] = ENCODED(q8_k),    [16] = ENCODED(iq2_xxs),
    [17] = ENCODED(iq2_xs), [18] = ENCODED(iq3_xxs), [19] = ENCODED(iq1_s),
    [20] = ENCODED(iq4_nl), [21] = ENCODED(iq3_s),   [22] = ENCODED(iq2_s),
    [23] = ENCODED(iq4_xs), [24] = PLAIN(INT8),      [25] = PLAIN(INT16),
    [26] = PLAIN(INT32),    [27] = PLAIN(INT64),     [28] = PLAIN(FLOAT64),
    [29] = ENCODED(iq1_m),  [30] = PLAIN(BFLOAT16),  [34] = ENCODED(tq1_0),
    [35] = ENCODED(tq2_0),  [39] = ENCODED(mxfp4),   [40] = ENCODED(nvfp4),
    [41] = ENCODED(q1_0),   [42] = ENCODED(q2_0),    [43] = PLAIN(FLOAT8_E4M3FN),
};

static const tslt_dtype value_types[] = {
    TSLT_UINT8,  TSLT_INT8,    TSLT_UINT16,  TSLT_INT16,  TSLT_UINT32,
    TSLT_INT32,  TSLT_FLOAT32, TSLT_BOOL,    TSLT_STRING, [TSLT_GGUF_ARRAY] = TSLT_DTYPE_UNKNOWN,
    TSLT_UINT64, TSLT_INT64,   TSLT_FLOAT64,
};

tslt_gguf_type tslt_gguf_type_of(uint32_t number) {
    return number < TSLT_COUNT(tensor_types) ? tensor_types[number] : (tslt_gguf_type){0};
}

uint32_t tslt_gguf_type_number(const tslt_tensor *tensor) {
    const tslt_encoded *content = tslt_tensor_encoded(tensor);
    for (uint32_t number = 0; number < TSLT_COUNT(tensor_types); number++)
        if (tensor_types[number].dtype == tensor->dtype &&
            tensor_types[number].encoding == (content ? content->encoding : NULL))
            return number;
    return UINT32_MAX;
}

tslt_dtype tslt_gguf_value_dtype(uint32_t number) {
    return number < TSLT_COUNT(value_types) ? value_types[number] : TSLT_DTYPE_UNKNOWN;
}

uint32_t tslt_gguf_value_number(tslt_dtype dtype) {
    for (uint32_t number = 0; number < TSLT_COUNT(value_types); number++)
        if (value_types[number] == dtype)
            return number;
    return UINT32_MAX;
}

typedef struct swapped {
    tslt_producer producer;
    tslt_blob blocks;
    const tslt_encoding *encoding;
} swapped;

static tslt_status read_swapped(const tslt_producer *producer, uint64_t offset, size_t size,
                                void *out, tslt_error *error) {
    const swapped *self = (const swapped *)producer;
    TSLT_TRY(tslt_blob_read(&self->blocks, offset, size, out, error));
    for (size_t block = 0; block < size; block += producer->grain)
        for (size_t i = 0; i < self->encoding->half_count; i++) {
            char *half = (char *)out + block + self->encoding->halves_at + 2 * i;
            tslt_store_u16(half, __builtin_bswap16(tslt_load_u16(half)));
        }
    return TSLT_OK;
}

tslt_status tslt_gguf_swap(tslt_arena *arena, const tslt_tensor *tensor,
                           const tslt_encoding *encoding, tslt_blob *bytes, tslt_error *error) {
    if (!encoding)
        return tslt_tensor_swapped_bytes(arena, tensor, *bytes, bytes, error);
    if (encoding->has_words)
        return tslt_fail_unsupported(error, "no tool defines how %s is stored in a big-endian file",
                                     encoding->name);
    swapped *self = TSLT_NEW(arena, swapped);
    TSLT_NEED(self, error);
    *self = (swapped){.producer = {.read = read_swapped,
                                   .size = bytes->size,
                                   .grain = encoding->block_bytes,
                                   .sequential = tslt_blob_is_sequential(bytes),
                                   .chunk = bytes->producer ? bytes->producer->chunk : 0},
                      .blocks = *bytes,
                      .encoding = encoding};
    *bytes = tslt_blob_of_producer(&self->producer);
    return TSLT_OK;
}
