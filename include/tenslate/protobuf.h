/* Protobuf messages of any type, by field number. onnx.h wraps these calls with names and types.
 *
 * - A root message, from new, parse, copy or take, is yours to free. It owns all that is in it, and
 *   what a getter returns stays valid until the root is freed.
 * - Any number of threads may read a message, or one may change anything under its root.
 * - A getter never fails: an absent field or an index past the end gives zero, an empty string or
 *   the default instance. A singular field has the one index 0. */
#ifndef TENSLATE_PROTOBUF_H
#define TENSLATE_PROTOBUF_H

#include "tenslate/core/base.h"

/* The most that other protobuf readers take. Larger messages are read, but never written. */
#define TSLT_PB_MAX_SIZE INT32_MAX

typedef struct tslt_pb_message tslt_pb_message;
typedef struct tslt_pb_type tslt_pb_type;

/* ---- Descriptors ---- */

typedef enum tslt_pb_kind {
    TSLT_PB_INT32,
    TSLT_PB_INT64,
    TSLT_PB_UINT64,
    TSLT_PB_ENUM,
    TSLT_PB_FLOAT,
    TSLT_PB_DOUBLE,
    TSLT_PB_STRING, /* terminated, but not always UTF-8 */
    TSLT_PB_BYTES,
    TSLT_PB_MESSAGE
} tslt_pb_kind;

/* Its values are 0 to count - 1. */
typedef struct tslt_pb_enum {
    const char *name; /* "onnx.TensorProto.DataType" */
    const char *const *value_names;
    int32_t count;
} tslt_pb_enum;

typedef struct tslt_pb_field {
    const char *name;
    uint32_t number;
    tslt_pb_kind kind;
    bool repeated;
    bool packed;
    uint32_t oneof_members; /* a bit for each field number; 0 outside a oneof */
    const char *oneof;
    const tslt_pb_type *message;
    const tslt_pb_enum *enumeration;
} tslt_pb_field;

TSLT_API const tslt_pb_type *tslt_pb_type_of(const tslt_pb_message *message);
TSLT_API const char *tslt_pb_type_name(const tslt_pb_type *type); /* "onnx.TensorProto" */
/* These give NULL if there is no such field. Indices follow the field numbers. */
TSLT_API const tslt_pb_field *tslt_pb_field_at(const tslt_pb_type *type, size_t index);
TSLT_API const tslt_pb_field *tslt_pb_field_numbered(const tslt_pb_type *type, uint32_t number);
TSLT_API const tslt_pb_field *tslt_pb_field_named(const tslt_pb_type *type, tslt_string name);

/* NULL unless the value is valid. */
TSLT_API const char *tslt_pb_enum_name(const tslt_pb_enum *enumeration, int32_t value);
TSLT_API bool tslt_pb_enum_parse(const tslt_pb_enum *enumeration, tslt_string name, int32_t *out);

/* ---- Whole messages ---- */

TSLT_API tslt_status tslt_pb_new(const tslt_pb_type *type, tslt_pb_message **out,
                                 tslt_error *error);
/* Does nothing unless `message` is a root. NULL is fine. */
TSLT_API void tslt_pb_free(tslt_pb_message *message);
/* The empty message, which is never freed. */
TSLT_API const tslt_pb_message *tslt_pb_default(const tslt_pb_type *type);

/* A copy shares nothing with its original, nor with the bytes that the original was parsed from. */
TSLT_API tslt_status tslt_pb_copy(const tslt_pb_message *message, tslt_pb_message **out,
                                  tslt_error *error);
TSLT_API tslt_status tslt_pb_copy_from(tslt_pb_message *message, const tslt_pb_message *from,
                                       tslt_error *error);
/* Lists are joined, messages are merged, and other fields are replaced. */
TSLT_API tslt_status tslt_pb_merge(tslt_pb_message *message, const tslt_pb_message *from,
                                   tslt_error *error);
/* Neither may lie inside the other. Messages under different roots are copied. */
TSLT_API tslt_status tslt_pb_swap(tslt_pb_message *a, tslt_pb_message *b, tslt_error *error);
TSLT_API void tslt_pb_clear(tslt_pb_message *message);

/* Presence and unknown fields count, and floats compare by their bits. */
TSLT_API bool tslt_pb_equal(const tslt_pb_message *a, const tslt_pb_message *b);
TSLT_API uint64_t tslt_pb_hash(const tslt_pb_message *message);

/* Protobuf's text format, terminated. Free it with tslt_free. */
TSLT_API tslt_status tslt_pb_debug_string(const tslt_pb_message *message, bool one_line, char **out,
                                          tslt_error *error);

/* ---- The wire format. "Delimited" means with the size in front, as a varint. ---- */

/* Bytes fields and packed numbers alias `data`, which must outlive the message. */
TSLT_API tslt_status tslt_pb_parse(const tslt_pb_type *type, const void *data, size_t size,
                                   tslt_pb_message **out, tslt_error *error);
/* `*used` is where the next message starts. */
TSLT_API tslt_status tslt_pb_parse_delimited(const tslt_pb_type *type, const void *data,
                                             size_t size, size_t *used, tslt_pb_message **out,
                                             tslt_error *error);
/* From the descriptor's position to its end. A regular file is mapped. */
TSLT_API tslt_status tslt_pb_parse_fd(const tslt_pb_type *type, int fd, tslt_pb_message **out,
                                      tslt_error *error);
/* Reads no byte past the message. At the end of the stream `*out` is NULL. */
TSLT_API tslt_status tslt_pb_parse_delimited_fd(const tslt_pb_type *type, int fd,
                                                tslt_pb_message **out, tslt_error *error);
/* Parses and merges. Nothing aliases `data`. */
TSLT_API tslt_status tslt_pb_merge_bytes(tslt_pb_message *message, const void *data, size_t size,
                                         tslt_error *error);

TSLT_API uint64_t tslt_pb_byte_size(const tslt_pb_message *message);
/* Free `*data` with tslt_free. */
TSLT_API tslt_status tslt_pb_serialize(const tslt_pb_message *message, void **data, size_t *size,
                                       tslt_error *error);
TSLT_API tslt_status tslt_pb_serialize_delimited(const tslt_pb_message *message, void **data,
                                                 size_t *size, tslt_error *error);
TSLT_API tslt_status tslt_pb_serialize_into(const tslt_pb_message *message, void *data,
                                            size_t capacity, size_t *size, tslt_error *error);
TSLT_API tslt_status tslt_pb_serialize_fd(const tslt_pb_message *message, int fd,
                                          tslt_error *error);
TSLT_API tslt_status tslt_pb_serialize_delimited_fd(const tslt_pb_message *message, int fd,
                                                    tslt_error *error);

/* ---- Fields ---- */

typedef union tslt_pb_value {
    tslt_string string; /* bytes too */
    int32_t i32;        /* an enum too */
    int64_t i64;
    uint64_t u64;
    float f32;
    double f64;
    const tslt_pb_message *message;
} tslt_pb_value;

TSLT_API bool tslt_pb_has(const tslt_pb_message *message, uint32_t number);
TSLT_API size_t tslt_pb_count(const tslt_pb_message *message, uint32_t number);
TSLT_API tslt_pb_value tslt_pb_get(const tslt_pb_message *message, uint32_t number, size_t index);
/* Repeated numbers as a C array, until the field is changed. NULL if there are none, or if memory
 * runs out while decoding them. */
TSLT_API const void *tslt_pb_view(const tslt_pb_message *message, uint32_t number);
/* The number of the field that is set in the oneof that has `member`, or 0. */
TSLT_API uint32_t tslt_pb_which(const tslt_pb_message *message, uint32_t member);

/* Both copy. `value` points to, and `values` is an array of, the member of tslt_pb_value that suits
 * the field. */
TSLT_API tslt_status tslt_pb_set(tslt_pb_message *message, uint32_t number, size_t index,
                                 const void *value, tslt_error *error);
TSLT_API tslt_status tslt_pb_append(tslt_pb_message *message, uint32_t number, const void *values,
                                    size_t count, tslt_error *error);
TSLT_API void tslt_pb_clear_field(tslt_pb_message *message, uint32_t number);
TSLT_API tslt_status tslt_pb_remove(tslt_pb_message *message, uint32_t number, size_t index,
                                    tslt_error *error);

/* From here on, the index just past the end of a repeated field adds to it, and so does this. */
#define TSLT_PB_END SIZE_MAX

/* A message to change in place. It is made if it is absent. */
TSLT_API tslt_status tslt_pb_mutable(tslt_pb_message *message, uint32_t number, size_t index,
                                     tslt_pb_message **out, tslt_error *error);
/* Text or bytes to change in place, cut or padded with zeros to `size`. */
TSLT_API tslt_status tslt_pb_mutable_bytes(tslt_pb_message *message, uint32_t number, size_t index,
                                           size_t size, char **out, tslt_error *error);

/* Bytes that live until `release(owner)`. `release` may be NULL. */
typedef struct tslt_pb_buffer {
    const void *data;
    size_t size;
    tslt_release_fn release;
    void *owner;
} tslt_pb_buffer;

/* Hands a buffer over without a copy. It is released with the root, or at once on failure. Text
 * that is given is terminated only if the buffer is. */
TSLT_API tslt_status tslt_pb_give_bytes(tslt_pb_message *message, uint32_t number, size_t index,
                                        tslt_pb_buffer buffer, tslt_error *error);
/* Clears a singular field and hands its bytes out, to outlive the message. Only short values are
 * copied. Those that alias your memory come with no `release`. */
TSLT_API tslt_status tslt_pb_take_bytes(tslt_pb_message *message, uint32_t number,
                                        tslt_pb_buffer *out, tslt_error *error);

/* Hands a root over without a copy. Do not use or free it afterwards, even on failure. */
TSLT_API tslt_status tslt_pb_give(tslt_pb_message *message, uint32_t number, size_t index,
                                  tslt_pb_message *root, tslt_error *error);
/* Clears a singular field and hands its message out as a root; NULL if it was absent. */
TSLT_API tslt_status tslt_pb_take(tslt_pb_message *message, uint32_t number, tslt_pb_message **out,
                                  tslt_error *error);

/* ---- Fields that the schema lacks. They are kept, and written last. ---- */

typedef struct tslt_pb_unknown {
    uint32_t number;
    uint32_t wire_type;  /* 0 varint, 1 fixed64, 2 length-delimited, 3 group, 5 fixed32 */
    uint64_t value;      /* of a number */
    tslt_string payload; /* of the other two */
    tslt_string encoded; /* the whole field, with its tag */
} tslt_pb_unknown;

TSLT_API size_t tslt_pb_count_unknown(const tslt_pb_message *message);
TSLT_API tslt_pb_unknown tslt_pb_unknown_at(const tslt_pb_message *message, size_t index);
TSLT_API void tslt_pb_clear_unknown(tslt_pb_message *message);

#endif
