/* Element types and lazy tensors.
 *
 * A tensor's canonical bytes are dense, row-major and little-endian. Types under 8 bits are packed
 * lowest bits first, with spare bits zero. A string is its u64 length, then its bytes. */
#ifndef TENSLATE_CORE_TENSOR_H
#define TENSLATE_CORE_TENSOR_H

#include "tenslate/core/base.h"

#define TSLT_MAX_RANK 64

typedef enum tslt_dtype {
    TSLT_DTYPE_UNKNOWN, /* only in a broken tensor, or a graph value that is no tensor */
    TSLT_BOOL,
    TSLT_INT2,
    TSLT_INT4,
    TSLT_INT8,
    TSLT_INT16,
    TSLT_INT32,
    TSLT_INT64,
    TSLT_UINT2,
    TSLT_UINT4,
    TSLT_UINT8,
    TSLT_UINT16,
    TSLT_UINT32,
    TSLT_UINT64,
    TSLT_FLOAT16,
    TSLT_BFLOAT16,
    TSLT_FLOAT32,
    TSLT_FLOAT64,
    TSLT_COMPLEX64,
    TSLT_COMPLEX128,
    TSLT_FLOAT8_E4M3FN,
    TSLT_FLOAT8_E4M3FNUZ,
    TSLT_FLOAT8_E5M2,
    TSLT_FLOAT8_E5M2FNUZ,
    TSLT_FLOAT8_E8M0FNU,
    TSLT_FLOAT6_E2M3FN,
    TSLT_FLOAT6_E3M2FN,
    TSLT_FLOAT4_E2M1FN,
    TSLT_STRING,
    TSLT_DTYPE_COUNT
} tslt_dtype;

typedef enum tslt_kind {
    TSLT_KIND_UNKNOWN,
    TSLT_KIND_BOOL,
    TSLT_KIND_SIGNED,
    TSLT_KIND_UNSIGNED,
    TSLT_KIND_FLOAT,
    TSLT_KIND_COMPLEX,
    TSLT_KIND_STRING
} tslt_kind;

typedef enum tslt_layout {
    TSLT_DENSE,
    TSLT_COO,
    TSLT_CSR,
    TSLT_CSC,
    TSLT_CSF,
    TSLT_LAYOUT_COUNT
} tslt_layout;

typedef enum tslt_role {
    TSLT_ROLE_WEIGHT,   /* initializers, variables, anything in a plain tensor file */
    TSLT_ROLE_CONSTANT, /* held by a node */
    TSLT_ROLE_STATE,    /* training and updater state */
    TSLT_ROLE_COUNT
} tslt_role;

/* Names are spelled as in NumPy and ml_dtypes. A failed parse lists the valid ones. */
TSLT_API const char *tslt_dtype_name(tslt_dtype dtype);
TSLT_API tslt_status tslt_dtype_parse(const char *name, tslt_dtype *out, tslt_error *error);
TSLT_API tslt_kind tslt_dtype_kind(tslt_dtype dtype);
TSLT_API unsigned tslt_dtype_bits(tslt_dtype dtype); /* 0 for strings */
TSLT_API const char *tslt_layout_name(tslt_layout layout);
TSLT_API tslt_status tslt_layout_parse(const char *name, tslt_layout *out, tslt_error *error);
TSLT_API const char *tslt_role_name(tslt_role role);
TSLT_API tslt_status tslt_role_parse(const char *name, tslt_role *out, tslt_error *error);

typedef struct tslt_tensor tslt_tensor;

/* A reference keeps the tensor and its views valid, even after its file is closed. */
TSLT_API tslt_tensor *tslt_tensor_retain(const tslt_tensor *tensor);
TSLT_API void tslt_tensor_release(tslt_tensor *tensor);

/* None of these reads values. */
TSLT_API tslt_string tslt_tensor_name(const tslt_tensor *tensor);
TSLT_API tslt_string tslt_tensor_path(const tslt_tensor *tensor);
TSLT_API tslt_dtype tslt_tensor_dtype(const tslt_tensor *tensor);
TSLT_API size_t tslt_tensor_rank(const tslt_tensor *tensor);
TSLT_API const int64_t *tslt_tensor_shape(const tslt_tensor *tensor);
/* NULL, or one name for each axis, empty where that axis has none. */
TSLT_API const tslt_string *tslt_tensor_dim_names(const tslt_tensor *tensor);
TSLT_API tslt_layout tslt_tensor_layout(const tslt_tensor *tensor);
TSLT_API tslt_role tslt_tensor_role(const tslt_tensor *tensor);
/* The product of the shape, or UINT64_MAX for a sparse tensor where that overflows. */
TSLT_API uint64_t tslt_tensor_count(const tslt_tensor *tensor);
/* The stored entries of a sparse tensor; -1 for a dense one. */
TSLT_API int64_t tslt_tensor_nnz(const tslt_tensor *tensor);
/* How a quantised tensor is stored, such as "q4_k"; NULL for a plain one. Its type is float32, and
 * its canonical bytes are the decoded values. A cast or a slice of it is plain. */
TSLT_API const char *tslt_tensor_encoding(const tslt_tensor *tensor);
/* The bytes of its stored values: a sparse tensor's indices do not count, and strings give 0. */
TSLT_API uint64_t tslt_tensor_stored_size(const tslt_tensor *tensor);
/* Why the tensor cannot be read, if opening its file has shown that; otherwise NULL. */
TSLT_API const char *tslt_tensor_fault(const tslt_tensor *tensor);
/* True if that is because tenslate does not read such a tensor, which is legal and not broken. */
TSLT_API bool tslt_tensor_is_unsupported(const tslt_tensor *tensor);

/* The size of the canonical bytes. Strings and sparse tensors may be read to learn it. */
TSLT_API tslt_status tslt_tensor_byte_size(const tslt_tensor *tensor, uint64_t *out,
                                           tslt_error *error);

/* Copies a range of the canonical bytes. A read of all of them also tests stored checksums. */
TSLT_API tslt_status tslt_tensor_read(const tslt_tensor *tensor, uint64_t offset, size_t size,
                                      void *out, tslt_error *error);

/* Copies all canonical bytes of each tensor to its buffer, sharing the work among threads. */
TSLT_API tslt_status tslt_tensor_read_many(const tslt_tensor *const *tensors, void *const *buffers,
                                           size_t count, tslt_error *error);

/* Takes the next strings, which are valid until it returns, and gives false to cancel. Each lies in
 * its canonical form, after its length. */
typedef bool (*tslt_strings_fn)(void *user, const tslt_string *strings, size_t count);

/* Gives `take` all elements of a string tensor in order, on this thread, while another decodes
 * ahead. Stored checksums are tested at the end. */
TSLT_API tslt_status tslt_tensor_read_strings(const tslt_tensor *tensor, tslt_strings_fn take,
                                              void *user, tslt_error *error);

/* Writes the canonical bytes to a descriptor, in constant memory. */
TSLT_API tslt_status tslt_tensor_write_fd(const tslt_tensor *tensor, int fd, tslt_error *error);

/* Little-endian elements in place. They are read-only and may be misaligned. */
typedef struct tslt_view {
    const void *data;       /* the first element; NULL if the tensor has no view */
    const int64_t *strides; /* in bytes; NULL for the canonical bytes */
} tslt_view;

TSLT_API tslt_status tslt_tensor_view(const tslt_tensor *tensor, tslt_view *out, tslt_error *error);

/* The canonical bytes in writable memory that nothing else sees, aligned to the element size: a
 * copy-on-write mapping where the file allows one, otherwise a copy. Pass `*out_owner` to
 * tslt_private_release when done. */
TSLT_API tslt_status tslt_tensor_private(const tslt_tensor *tensor, void **out_data,
                                         void **out_owner, tslt_error *error);
TSLT_API bool tslt_private_is_mapped(const void *owner);
TSLT_API void tslt_private_release(void *owner);

/* A dense array in the caller's memory. */
typedef struct tslt_array {
    tslt_dtype dtype;
    size_t rank;
    const int64_t *shape;
    const void *data;       /* the first element */
    const int64_t *strides; /* in bytes, of any sign; NULL for the canonical bytes */
    uint64_t size;          /* strings only, which take no strides: the length of `data` */
    bool big_endian;
} tslt_array;

/* Makes a tensor of `array` without copying its elements. `release(owner)`, if given, is called
 * once they are no longer needed, also when this call fails. */
TSLT_API tslt_status tslt_tensor_wrap(const tslt_array *array, tslt_release_fn release, void *owner,
                                      tslt_tensor **out, tslt_error *error);

/* The same values under another name. NULL `dim_names` keeps the axis names. */
TSLT_API tslt_status tslt_tensor_named(const tslt_tensor *tensor, tslt_string name,
                                       const tslt_string *dim_names, tslt_tensor **out,
                                       tslt_error *error);

/* `count` positions along one axis, `step` apart. */
typedef struct tslt_range {
    int64_t start;
    int64_t count;
    int64_t step;
    bool drop; /* count is 1, and the axis leaves the shape */
} tslt_range;

/* Of a dense tensor these two are lazy; a sparse one stays sparse. `ranges` has one entry for each
 * axis. Axis i of a transpose is axis `axes[i]` of the tensor; NULL reverses them. */
TSLT_API tslt_status tslt_tensor_slice(const tslt_tensor *tensor, const tslt_range *ranges,
                                       tslt_tensor **out, tslt_error *error);
TSLT_API tslt_status tslt_tensor_transpose(const tslt_tensor *tensor, const size_t *axes,
                                           tslt_tensor **out, tslt_error *error);

#endif
