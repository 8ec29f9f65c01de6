/* What the parts of the extension share. As in CPython, NULL or false means an exception is set. */
#ifndef TSLT_PYTHON_BINDING_H
#define TSLT_PYTHON_BINDING_H

#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_1_23_API_VERSION
#define NPY_TARGET_VERSION NPY_1_23_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL tslt_py_numpy_api
#ifndef TSLT_PY_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include "tenslate/tenslate.h"

#include <stdlib.h>
#include <string.h>

#define TSLT_PY_FUNCTION(function) ((PyCFunction)(void (*)(void))(function))

/* Work on fewer elements or bytes than this costs less than handing over the GIL. */
#define TSLT_PY_BRIEF 4096

/* module.c */

/* The base types are defined here, and the package derives the public classes from them. */
typedef struct tslt_py_types {
    PyTypeObject *file_base, *file;
    PyTypeObject *tensor_base, *tensor;
} tslt_py_types;
extern tslt_py_types tslt_py;

/* Calls `name` in the module tenslate._hooks. `format` builds the tuple of arguments. */
PyObject *tslt_py_hook(const char *name, const char *format, ...);
/* Frees an instance of a heap type. */
void tslt_py_free(PyObject *self);

/* call.c */

typedef struct tslt_py_call {
    tslt_context context;
    const tslt_context *outer;
    PyThreadState *thread; /* set while the GIL is released */
    int64_t polled;        /* when signals were last looked at, in milliseconds */
    bool raised;
    PyObject *details;
    tslt_error error;
} tslt_py_call;

void tslt_py_begin(tslt_py_call *call, int threads, bool lengthy);
bool tslt_py_end(tslt_py_call *call, tslt_status status);
/* No other thread may enter Python while the library's threads are at work for it: a daemon thread
 * that did so while Python exits would be ended, with those still using its stack. */
bool tslt_py_is_main_thread(void);
/* Between these two, a callback of the call may use Python. */
void tslt_py_enter(const tslt_py_call *call);
void tslt_py_leave(const tslt_py_call *call);

/* Runs `work`, a library call that is given `error`, without the GIL if it is `lengthy`. A signal
 * or a warning can fail a call that the library finished, so release its results either way. */
#define TSLT_PY_RUN(threads, lengthy, work)                                                        \
    ({                                                                                             \
        tslt_py_call call_;                                                                        \
        tslt_error *error = &call_.error;                                                          \
        tslt_py_begin(&call_, threads, lengthy);                                                   \
        tslt_py_end(&call_, work);                                                                 \
    })

/* Raises tenslate.ArgumentError, and gives NULL. */
void *tslt_py_refuse(const char *format, ...);
/* A tslt_release_fn for a Python object. Any thread may call it. */
void tslt_py_release(void *object);

/* text.c */

/* Bytes that are not UTF-8 become lone surrogates, and back. */
PyObject *tslt_py_str(tslt_string text);
/* Gives the object that keeps `*out` valid and terminated. */
PyObject *tslt_py_text(PyObject *text, tslt_string *out);
/* The same, with that object appended to the list `keep`. */
bool tslt_py_keep_text(PyObject *text, PyObject *keep, tslt_string *out);
/* The entries of a mapping, to be freed with PyMem_Free. */
tslt_pair *tslt_py_pairs(PyObject *mapping, PyObject *keep, size_t *count);
PyObject *tslt_py_dict(const tslt_pair *pairs, size_t count);
PyObject *tslt_py_tuple(const int64_t *numbers, size_t count);
PyObject *tslt_py_strs(const tslt_string *texts, size_t count); /* a tuple */

/* A list of what `make` gives for each index. */
typedef PyObject *(*tslt_py_item_fn)(const void *whole, size_t index);
PyObject *tslt_py_list(const void *whole, size_t count, tslt_py_item_fn make);
/* The item of an array of tslt_string. */
PyObject *tslt_py_str_at(const void *texts, size_t index);

typedef struct tslt_py_shape {
    size_t rank;
    int64_t sizes[TSLT_MAX_RANK];
} tslt_py_shape;

/* Converters for "O&". */
int tslt_py_parse_shape(PyObject *sequence, tslt_py_shape *out);
int tslt_py_parse_dtype(PyObject *name, tslt_dtype *out);
int tslt_py_parse_layout(PyObject *name, tslt_layout *out);

/* Fills `names` from a sequence of one for each axis. `*out` is `names`, or NULL for None. */
bool tslt_py_dim_names(PyObject *sequence, size_t rank, PyObject *keep, tslt_string *names,
                       const tslt_string **out);

/* options.c */

typedef struct tslt_py_options {
    tslt_options *library; /* NULL for the defaults; yours to free */
    int threads;
    bool selects; /* one of the options of convert is set */
} tslt_py_options;

/* `keywords` is a dict or NULL, and `jobs` a mask of the tslt_job whose options are welcome. */
bool tslt_py_parse_options(PyObject *keywords, unsigned jobs, tslt_py_options *out);

/* dtypes.c */

/* Borrowed. Strings are objects, and a type under 8 bits takes a byte. */
PyArray_Descr *tslt_py_descr(tslt_dtype dtype);
bool tslt_py_dtype_of(PyArrayObject *array, tslt_dtype *out);

/* True if NumPy holds this type's canonical bytes as they are. */
static inline bool tslt_py_is_plain(tslt_dtype dtype) {
    return tslt_dtype_bits(dtype) >= 8;
}

/* tensor.c */

typedef struct tslt_py_tensor {
    PyObject ob_base;
    tslt_tensor *handle;
    /* How to make it again from a path: a File, (parent, method name, arguments), or NULL. */
    PyObject *origin;
    int threads;
    bool lengthy; /* reading may take long */
} tslt_py_tensor;

extern PyType_Spec tslt_py_tensor_spec;

bool tslt_py_is_lengthy(const tslt_tensor *tensor);
void tslt_py_expect_waits(void);
/* Takes over `handle`. If the call that `made` it failed, this releases it and gives NULL. */
tslt_py_tensor *tslt_py_tensor_new(tslt_tensor *handle, bool made);

/* read.c */

/* A read-only array over memory that `owner` keeps alive. NULL strides are row-major. */
PyObject *tslt_py_view(void *owner, tslt_dtype dtype, size_t rank, const int64_t *shape,
                       const int64_t *strides, const void *data);
/* The canonical bytes in a new array of uint8. */
PyObject *tslt_py_read_bytes(const tslt_py_tensor *tensor);
/* Puts a new array for each tensor in `arrays`, or nothing. */
bool tslt_py_read(const tslt_tensor *const *tensors, size_t count, int threads, bool lengthy,
                  PyObject **arrays);
/* `copy` is True, False or None, as in NumPy. */
PyObject *tslt_py_numpy(tslt_py_tensor *tensor, PyObject *copy);

/* wrap.c */

/* A new reference to the values of anything that tenslate.tensor takes. */
tslt_tensor *tslt_py_wrap(PyObject *object);
/* The canonical bytes of an array whose type is not plain. */
PyObject *tslt_py_encode(PyArrayObject *array, tslt_dtype dtype);
extern PyMethodDef tslt_py_wrap_functions[];

/* strings.c */

bool tslt_py_read_strings(const tslt_tensor *tensor, int threads, bool lengthy, PyObject **items);
PyObject *tslt_py_encode_strings(PyArrayObject *array);

/* sparse.c */

PyObject *tslt_py_sparse_parts(tslt_py_tensor *tensor, PyObject *unused);
PyObject *tslt_py_sparse_copies(tslt_py_tensor *tensor, PyObject *unused);
/* False, with no exception, unless `object` is a CSR or CSC matrix of a class that has been met.
 * Otherwise `*out` is its tensor, or NULL. */
bool tslt_py_wrap_compressed(PyObject *object, tslt_tensor **out);
extern PyMethodDef tslt_py_sparse_functions[];

/* dlpack.c */

PyObject *tslt_py_to_dlpack(tslt_py_tensor *tensor, PyObject *arguments);
extern PyMethodDef tslt_py_dlpack_functions[];

/* arrow.c */

PyObject *tslt_py_to_arrow(tslt_py_tensor *tensor, PyObject *request);
/* For an object that has __arrow_c_stream__. */
bool tslt_py_open_table(PyObject *table, int threads, tslt_file **out);
extern PyMethodDef tslt_py_arrow_functions[];

/* file.c */

typedef struct tslt_py_file {
    PyObject ob_base;
    tslt_file *handle; /* NULL once it is closed and no job is using it */
    size_t users;
    bool closed;
    int threads;
    uint64_t stamp;
    PyObject *path;     /* absolute; NULL for memory and standard input */
    PyObject *keywords; /* the options that it was opened with, or NULL */
} tslt_py_file;

extern PyType_Spec tslt_py_file_spec;
extern PyMethodDef tslt_py_file_functions[];

/* What a job reads: an open File, which no other thread can close meanwhile, or a path or buffer.
 */
typedef struct tslt_py_input {
    tslt_file *handle;
    tslt_py_file *borrowed; /* NULL if the handle is the job's own */
} tslt_py_input;

/* Close `*out` whether or not this fails. */
bool tslt_py_input_open(PyObject *source, const tslt_py_options *options, tslt_py_input *out);
void tslt_py_input_close(tslt_py_input *input);
bool tslt_py_is_path(PyObject *source);

/* ---- nodes.c ---- */

PyObject *tslt_py_nodes(tslt_py_file *self, PyObject *arguments);

/* load.c, jobs.c, match.c, results.c, writer.c */

extern PyMethodDef tslt_py_option_functions[];
/* As tslt_py_input_open, but it also takes a dict of arrays, or None for no file. */
bool tslt_py_weights_open(PyObject *weights, int threads, tslt_py_input *out);

extern PyMethodDef tslt_py_match_functions[];
extern PyMethodDef tslt_py_load_functions[];
extern PyMethodDef tslt_py_job_functions[];
extern PyMethodDef tslt_py_result_functions[];
extern PyType_Spec tslt_py_writer_spec;

#endif
