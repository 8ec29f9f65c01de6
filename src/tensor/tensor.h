/* The tensor, as formats build it and jobs use it.
 *
 * A reader makes one with tslt_tensor_new and tslt_tensor_set_shape, then gives it content in one
 * way: set_bytes, set_strided, set_sparse, a `load` function that does one of these later, or
 * tslt_tensor_catch, which marks it broken. Users of the content call tslt_tensor_resolve first. */
#ifndef TSLT_TENSOR_TENSOR_H
#define TSLT_TENSOR_TENSOR_H

#include "base/blob.h"
#include "tenslate/core/sparse.h"
#include "tensor/dtype.h"

/* Why a tensor cannot be read. With TSLT_ERROR_UNSUPPORTED it is legal, and not broken. */
typedef struct tslt_fault {
    tslt_status status;
    const char *code;
    int64_t offset;
    const char *cause;
    const tslt_blob *stored; /* of a legal tensor, for `verify` and `diff`; or NULL */
} tslt_fault;

/* Keeps a fault of the content, and passes on any other status. */
tslt_status tslt_fault_catch(tslt_arena *arena, tslt_fault *fault, tslt_status status,
                             const tslt_error *caught, tslt_error *error);
tslt_status tslt_fault_raise(const tslt_fault *fault, tslt_error *error);

/* A test of the whole content, such as a checksum, that `verify` and every whole copy run after
 * reading and that views skip. Embed it as the first member of the struct that holds its state. */
typedef struct tslt_check tslt_check;
struct tslt_check {
    tslt_status (*run)(const tslt_check *self, tslt_error *error);
    /* If set, it gives the bytes of its `input`, and what is read through it the check need not
     * read again. */
    const tslt_producer *reader;
    atomic_bool has_passed;
};

/* Runs the check unless it has passed before, so tensors that share one pay for it once. */
tslt_status tslt_check_run(const tslt_check *check, tslt_error *error);

/* A check that runs those of the parts, which must outlive it. NULL if memory runs out. */
const tslt_check *tslt_check_of_parts(tslt_arena *arena, const tslt_tensor *const *parts,
                                      size_t count);

/* Elements as they are stored. */
typedef struct tslt_strided {
    tslt_blob blob;
    uint64_t first;         /* the offset of element [0, ..., 0] in the blob */
    const int64_t *strides; /* in bytes, of any sign; NULL for row-major */
    bool big_endian;
} tslt_strided;

struct tslt_tensor {
    tslt_arena *arena; /* owns the tensor and all it points to */
    const char *file;  /* for messages; may be NULL */
    tslt_string name;
    tslt_string path;
    int64_t offset; /* where the file describes it, or TSLT_NO_OFFSET */
    tslt_role role : 8;
    tslt_dtype dtype : 8;
    tslt_layout layout : 8;
    bool loads_own_arrays; /* the sparse arrays that `load` gives all lie in its new arena */
    unsigned rank;
    const int64_t *shape;
    const tslt_string *dim_names;
    uint64_t count;
    int64_t nnz;
    const tslt_fault *fault;

    /* For content that costs something to find. It runs on first use, perhaps on several threads at
     * once, each with its own `loaded`: a copy of this tensor in a new arena. It gives that its
     * content, and may correct its nnz. */
    tslt_status (*load)(tslt_tensor *loaded, tslt_error *error);
    void *state;                         /* the reader's own */
    _Atomic(const tslt_tensor *) loaded; /* without `load`, it is for seekable.h to use */

    /* The content, valid in what tslt_tensor_resolve gives. */
    tslt_blob bytes;            /* canonical; for a sparse tensor, of size UINT64_MAX if too many */
    const tslt_strided *stored; /* if the elements are stored otherwise than as `bytes` */
    const tslt_sparse *sparse;
    const tslt_check *check;
};

/* A dense weight with no type. `file` is borrowed. NULL if memory runs out. */
tslt_tensor *tslt_tensor_new(tslt_arena *arena, const char *file);

/* The same in an arena of its own. `release(owner)`, if given, runs when it goes or this fails. */
tslt_status tslt_tensor_new_owning(tslt_release_fn release, void *owner, tslt_tensor **out,
                                   tslt_error *error);

/* A new tensor in an arena of its own, which keeps `parent` alive. It has the parent's description,
 * check and content, which is resolved first unless `lazily`. */
tslt_status tslt_tensor_derive(const tslt_tensor *parent, bool lazily, tslt_tensor **out,
                               tslt_error *error);

/* A copy of `parent` in `arena`, which must keep `parent` alive. It spares a job that derives many
 * tensors an arena for each. NULL if memory runs out. */
tslt_tensor *tslt_tensor_copy_in(tslt_arena *arena, const tslt_tensor *parent);

/* tslt_tensor_cast, with the result in `arena` in the same way. */
tslt_status tslt_tensor_cast_in(tslt_arena *arena, const tslt_tensor *tensor, tslt_dtype dtype,
                                bool saturate, const tslt_tensor **out, tslt_error *error);

/* Hands over a tensor that you made with an arena of its own, or releases it on failure. */
tslt_status tslt_tensor_deliver(tslt_tensor *tensor, tslt_status status, tslt_tensor **out,
                                tslt_error *error);

/* Makes `arena` the owner of your reference to `tensor`. */
tslt_status tslt_tensor_keep(tslt_arena *arena, tslt_tensor *tensor, tslt_error *error);

/* Copies and checks the shape. Set `layout` first: only a sparse tensor's count may overflow. */
tslt_status tslt_tensor_set_shape(tslt_tensor *tensor, tslt_dtype dtype, size_t rank,
                                  const int64_t *shape, tslt_error *error);

/* Copies the names. NULL `dim_names` keeps the axis names, and empty ones remove them. */
tslt_status tslt_tensor_set_names(tslt_tensor *tensor, tslt_string name,
                                  const tslt_string *dim_names, tslt_error *error);

/* Checks the size and masks spare bits. The caller answers for the framing of strings. */
tslt_status tslt_tensor_set_bytes(tslt_tensor *tensor, tslt_blob bytes, tslt_error *error);

/* For types of whole bytes. Checks that each element lies in the blob, and copies the strides. */
tslt_status tslt_tensor_set_strided(tslt_tensor *tensor, const tslt_strided *stored,
                                    tslt_error *error);

/* Records a fault of the content in the tensor, so that its file still opens and lists. Any other
 * failure is passed on. */
tslt_status tslt_tensor_catch(tslt_tensor *tensor, tslt_status status, const tslt_error *caught,
                              tslt_error *error);

/* Marks a legal tensor that tenslate does not read. `why` has the status TSLT_ERROR_UNSUPPORTED.
 * Two such tensors of one format are equal if their `stored` bytes are. */
tslt_status tslt_tensor_set_unread(tslt_tensor *tensor, const tslt_error *why, tslt_blob stored,
                                   tslt_error *error);

/* The tensor with its content, or its fault. The result lives as long as `tensor`. */
tslt_status tslt_tensor_resolve(const tslt_tensor *tensor, const tslt_tensor **out,
                                tslt_error *error);

/* Gives `tensor->loaded`, which the first call makes by running `load` on a copy. */
tslt_status tslt_tensor_load_once(const tslt_tensor *tensor,
                                  tslt_status (*load)(tslt_tensor *, tslt_error *),
                                  const tslt_tensor **out, tslt_error *error);

/* Resolves the tensor and gives its canonical bytes. */
tslt_status tslt_tensor_bytes(const tslt_tensor *tensor, tslt_blob *out, tslt_error *error);

/* The canonical bytes of a resolved tensor, for a whole copy that its check will follow. */
tslt_blob tslt_tensor_bytes_to_copy(const tslt_tensor *tensor);

/* Resolves the tensor and runs its check, if it has one. */
tslt_status tslt_tensor_check(const tslt_tensor *tensor, tslt_error *error);
tslt_status tslt_tensors_check(const tslt_tensor *const *tensors, size_t count, tslt_error *error);

/* Passes on `status`, naming the tensor in a failure that names no place. */
tslt_status tslt_in_tensor(tslt_status status, const tslt_tensor *tensor, tslt_error *error);

#endif
