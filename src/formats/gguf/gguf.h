/* GGUF: a header of typed keys and tensor records, then the tensors' bytes, each aligned. */
#ifndef TSLT_FORMATS_GGUF_GGUF_H
#define TSLT_FORMATS_GGUF_GGUF_H

#include "file/format.h"
#include "tensor/encodings/encoding.h"

#define TSLT_GGUF_MAGIC "GGUF"
#define TSLT_GGUF_ALIGNMENT "general.alignment"
#define TSLT_GGUF_ARCHITECTURE "general.architecture"
#define TSLT_GGUF_BLOCK_VERSION "general.quantization_version"
#define TSLT_GGUF_BIG_ENDIAN "big-endian"

enum {
    TSLT_GGUF_LONGEST_NAME = 63, /* that ggml takes; the specification allows one byte more */
    TSLT_GGUF_HIGHEST_RANK = 4,
    TSLT_GGUF_DEFAULT_ALIGNMENT = 32,
    TSLT_GGUF_NEWEST_BLOCKS = 2,
    TSLT_GGUF_ARRAY = 9 /* the one type of value that is no element type */
};

/* ---- types.c ---- */

/* What a tensor's type number means. `dtype` is TSLT_DTYPE_UNKNOWN if it means nothing. */
typedef struct tslt_gguf_type {
    tslt_dtype dtype;
    const tslt_encoding *encoding;
} tslt_gguf_type;

tslt_gguf_type tslt_gguf_type_of(uint32_t number);
uint32_t tslt_gguf_type_number(const tslt_tensor *tensor);

/* The same for metadata. A type that GGUF lacks gives UINT32_MAX. */
tslt_dtype tslt_gguf_value_dtype(uint32_t number);
uint32_t tslt_gguf_value_number(tslt_dtype dtype);

/* The stored bytes of a tensor in the other byte order. `encoding` is NULL for a plain one. */
tslt_status tslt_gguf_swap(tslt_arena *arena, const tslt_tensor *tensor,
                           const tslt_encoding *encoding, tslt_blob *bytes, tslt_error *error);

/* ---- header.c ---- */

/* A header whose structure is sound, in memory and little-endian whatever the file's order. */
typedef struct tslt_gguf_header {
    const uint8_t *bytes;
    size_t size;
    uint32_t version;
    bool is_big_endian;
    TSLT_LIST(uint32_t) keys, records; /* where each starts */
} tslt_gguf_header;

typedef struct tslt_gguf_entry {
    tslt_string key;
    tslt_string encoded; /* the type and the value, as they are stored */
    bool is_array;
    tslt_dtype dtype; /* TSLT_DTYPE_UNKNOWN for an array of arrays */
    uint64_t count;
    tslt_string elements; /* their canonical bytes */
} tslt_gguf_entry;

typedef struct tslt_gguf_record {
    tslt_string name;
    uint32_t rank;
    const uint8_t *lengths; /* u64 each, the last axis first */
    uint32_t type;
    uint64_t offset; /* from the start of the data */
} tslt_gguf_record;

tslt_status tslt_gguf_header_read(tslt_arena *arena, const tslt_source *source,
                                  tslt_gguf_header *out, tslt_error *error);
tslt_gguf_entry tslt_gguf_entry_at(const tslt_gguf_header *header, size_t index);
tslt_gguf_record tslt_gguf_record_at(const tslt_gguf_header *header, size_t index);

/* Turns a little-endian header into a big-endian one. */
tslt_status tslt_gguf_header_swap(void *bytes, size_t size, tslt_error *error);

/* ---- metadata.c ---- */

/* Gives the file the keys of its header. */
tslt_status tslt_gguf_read_metadata(tslt_file *file, tslt_error *error);

/* Appends a key with its type and value. A NULL `value` means the pair's text. */
tslt_status tslt_gguf_append_entry(tslt_buffer *header, tslt_arena *arena, tslt_pair pair,
                                   const tslt_tensor *value, tslt_error *error);

/* The one type in which llama.cpp takes a key of this model, if it is a number or a bool. */
tslt_dtype tslt_gguf_usual_type(const tslt_file *metadata, tslt_string key);

/* Fills `out`, a zeroed file that stands only for its metadata, with the keys to write. Text
 * becomes a number or a bool where llama.cpp wants the key to be one. */
tslt_status tslt_gguf_collect_metadata(tslt_arena *arena, const tslt_contents *contents,
                                       tslt_file *out, tslt_error *error);

/* The value of a key that is one integer of 0 or more, and otherwise `fallback`. */
uint64_t tslt_gguf_integer(const tslt_file *file, tslt_string key, uint64_t fallback);
tslt_status tslt_gguf_alignment(const tslt_file *file, uint32_t *out, tslt_error *error);

/* ---- open.c and verify.c ---- */

/* The `state` of a file. */
typedef struct tslt_gguf_file {
    tslt_gguf_header header;
    uint32_t alignment;
    uint64_t data_start;
    uint64_t data_end;    /* of the last tensor, without its padding */
    size_t first_stray;   /* the first tensor that does not follow the one before, or TSLT_ABSENT */
    tslt_file split_keys; /* stands only for its metadata: the keys that number the files */
} tslt_gguf_file;

tslt_status tslt_gguf_open(tslt_file *file, tslt_error *error);
tslt_status tslt_gguf_verify(const tslt_file *file, tslt_findings *findings, tslt_error *error);

/* ---- write.c ---- */

/* One file to write. */
typedef struct tslt_gguf_image {
    const tslt_tensor *const *tensors;
    size_t tensor_count;
    const tslt_file *keys[2]; /* the model's metadata and the split keys; either may be NULL */
    uint32_t version, alignment;
    bool is_big_endian;
} tslt_gguf_image;

/* What the sink queues lives in `arena`. */
tslt_status tslt_gguf_write_image(const tslt_gguf_image *image, tslt_arena *arena, tslt_sink *sink,
                                  tslt_error *error);
tslt_status tslt_gguf_write(const tslt_contents *contents, const tslt_options *options,
                            tslt_output *output, tslt_error *error);

/* The bytes that the file takes without its tensors, and those that one adds at most. */
tslt_status tslt_gguf_measure_keys(const tslt_gguf_image *image, tslt_arena *arena, uint64_t *out,
                                   tslt_error *error);
uint64_t tslt_gguf_measure_tensor(const tslt_tensor *tensor, uint32_t alignment);

/* ---- splits.c: a model in several files, of which the first has the metadata ---- */

bool tslt_gguf_is_split_key(tslt_string key);

/* Adds the tensors of the other files, if this is the first. */
tslt_status tslt_gguf_open_splits(tslt_file *file, tslt_error *error);
void tslt_gguf_verify_splits(const tslt_file *file, tslt_findings *findings);

/* Writes `whole` as splits if the options or the output's name ask for that, or else as it is. */
tslt_status tslt_gguf_write_splits(const tslt_gguf_image *whole, const tslt_contents *contents,
                                   const tslt_options *options, tslt_output *output,
                                   tslt_error *error);

/* ---- quantize.c ---- */

/* Replaces the tensors that --quantize chooses, and labels the metadata to match. */
tslt_status tslt_gguf_quantize(const tslt_contents *contents, const tslt_options *options,
                               const tslt_tensor **tensors, tslt_file *metadata, tslt_error *error);

/* Labels the metadata after --dtype. */
tslt_status tslt_gguf_label_cast(tslt_dtype dtype, tslt_file *metadata, tslt_error *error);

tslt_status tslt_gguf_exempt(const tslt_file *file, const tslt_options *options,
                             tslt_exemption *exemptions, tslt_error *error);

#endif
