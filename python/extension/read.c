/* Tensors into NumPy arrays: views where they lie, or copies. */
#include "binding.h"

#define HUGE_PAGE (2 << 20)

static void *allocate(void *Py_UNUSED(context), size_t size) {
    return tslt_allocate(size);
}

static void *allocate_zeroed(void *Py_UNUSED(context), size_t count, size_t size) {
    return calloc(count, size);
}

static void *reallocate(void *Py_UNUSED(context), void *memory, size_t size) {
    return realloc(memory, size);
}

static void deallocate(void *Py_UNUSED(context), void *memory, size_t Py_UNUSED(size)) {
    tslt_free(memory);
}

/* NumPy's own blocks do not start on a huge page, and faulting in their ends costs more than
 * reading the file. Returns the allocator that was in use. */
static PyObject *use_library_allocator(void) {
    static PyDataMem_Handler handler = {
        "tenslate", 1, {NULL, allocate, allocate_zeroed, reallocate, deallocate}};
    PyObject *capsule = PyCapsule_New(&handler, "mem_handler", NULL);
    PyObject *previous = capsule ? PyDataMem_SetHandler(capsule) : NULL;
    Py_XDECREF(capsule);
    return previous;
}

static PyObject *array_over(tslt_dtype dtype, size_t rank, const int64_t *shape,
                            const int64_t *strides, const void *data) {
    PyArray_Descr *descr = tslt_py_descr(dtype);
    if (!descr)
        return NULL;
    Py_INCREF((PyObject *)descr);
    return PyArray_NewFromDescr(&PyArray_Type, descr, (int)rank, shape, strides, (void *)data, 0,
                                NULL);
}

static PyObject *new_array(tslt_dtype dtype, size_t rank, const int64_t *shape, uint64_t size) {
    if (size < HUGE_PAGE)
        return array_over(dtype, rank, shape, NULL, NULL);
    PyObject *previous = use_library_allocator();
    if (!previous)
        return NULL;
    PyObject *array = array_over(dtype, rank, shape, NULL, NULL);
    PyObject *ours = PyDataMem_SetHandler(previous);
    if (!ours)
        Py_CLEAR(array);
    Py_XDECREF(ours);
    Py_DECREF(previous);
    return array;
}

static PyObject *new_bytes(uint64_t size) {
    return new_array(TSLT_UINT8, 1, &(int64_t){(int64_t)size}, size);
}

static void *data_of(PyObject *array) {
    return PyArray_DATA((PyArrayObject *)array);
}

PyObject *tslt_py_view(void *owner, tslt_dtype dtype, size_t rank, const int64_t *shape,
                       const int64_t *strides, const void *data) {
    /* Given no address, NumPy would allocate. */
    PyObject *array = array_over(dtype, rank, shape, strides, data ? data : owner);
    if (array && PyArray_SetBaseObject((PyArrayObject *)array, Py_NewRef(owner)) < 0)
        Py_CLEAR(array);
    return array;
}

/* Learns the sizes of the canonical bytes, and refuses what the machine cannot hold. */
static tslt_status measure(const tslt_tensor *const *tensors, size_t count, uint64_t *sizes,
                           tslt_error *error) {
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++) {
        tslt_status status = tslt_tensor_byte_size(tensors[i], &sizes[i], error);
        if (status != TSLT_OK)
            return status;
        uint64_t unpacked =
            tslt_py_is_plain(tslt_tensor_dtype(tensors[i])) ? 0 : tslt_tensor_count(tensors[i]);
        if (__builtin_add_overflow(total, sizes[i], &total) ||
            __builtin_add_overflow(total, unpacked, &total))
            total = UINT64_MAX;
    }
    return tslt_memory_admit(total, count == 1 ? "the dense tensor" : "the dense tensors", error);
}

PyObject *tslt_py_read_bytes(const tslt_py_tensor *tensor) {
    const tslt_tensor *handle = tensor->handle;
    uint64_t size;
    if (!TSLT_PY_RUN(tensor->threads, tensor->lengthy, measure(&handle, 1, &size, error)))
        return NULL;
    PyObject *bytes = new_bytes(size);
    if (bytes && !TSLT_PY_RUN(tensor->threads, tensor->lengthy,
                              tslt_tensor_read(handle, 0, size, data_of(bytes), error)))
        Py_CLEAR(bytes);
    return bytes;
}

static PyObject *array_for(const tslt_tensor *tensor, uint64_t size) {
    return new_array(tslt_tensor_dtype(tensor), tslt_tensor_rank(tensor), tslt_tensor_shape(tensor),
                     size);
}

/* The final array, or one for the canonical bytes of packed elements. */
static PyObject *prepare(const tslt_tensor *tensor, uint64_t size) {
    tslt_dtype dtype = tslt_tensor_dtype(tensor);
    return dtype == TSLT_STRING      ? array_for(tensor, 0)
           : tslt_py_is_plain(dtype) ? array_for(tensor, size)
                                     : new_bytes(size);
}

static bool finish(const tslt_tensor *tensor, int threads, bool lengthy, PyObject **array) {
    tslt_dtype dtype = tslt_tensor_dtype(tensor);
    if (dtype == TSLT_STRING)
        return tslt_py_read_strings(tensor, threads, lengthy, data_of(*array));
    if (tslt_py_is_plain(dtype))
        return true;
    PyObject *packed = *array;
    uint64_t count = tslt_tensor_count(tensor);
    if ((*array = array_for(tensor, count))) {
        PyThreadState *thread = PyEval_SaveThread();
        tslt_bits_unpack(data_of(packed), count, tslt_dtype_bits(dtype), data_of(*array));
        PyEval_RestoreThread(thread);
    }
    Py_DECREF(packed);
    return *array;
}

bool tslt_py_read(const tslt_tensor *const *tensors, size_t count, int threads, bool lengthy,
                  PyObject **arrays) {
    uint64_t *sizes = PyMem_Calloc(count + 1, sizeof(uint64_t) + 2 * sizeof(void *));
    if (!sizes)
        return PyErr_NoMemory();
    void **buffers = (void **)(sizes + count);
    const tslt_tensor **numeric = (const tslt_tensor **)(buffers + count);
    bool done = TSLT_PY_RUN(threads, lengthy, measure(tensors, count, sizes, error));
    size_t made = 0, numeric_count = 0;
    for (; done && made < count; made++) {
        done = (arrays[made] = prepare(tensors[made], sizes[made]));
        if (done && tslt_tensor_dtype(tensors[made]) != TSLT_STRING) {
            numeric[numeric_count] = tensors[made];
            buffers[numeric_count++] = data_of(arrays[made]);
        }
    }
    done = done && TSLT_PY_RUN(threads, lengthy,
                               tslt_tensor_read_many(numeric, buffers, numeric_count, error));
    for (size_t i = 0; done && i < count; i++)
        done = finish(tensors[i], threads, lengthy, &arrays[i]);
    for (size_t i = 0; !done && i < made; i++)
        Py_CLEAR(arrays[i]);
    PyMem_Free(sizes);
    return done;
}

static void release_private(PyObject *capsule) {
    tslt_private_release(PyCapsule_GetPointer(capsule, NULL));
}

/* In memory of the library's choosing, so that a sparse tensor's zeros need not be written. */
static PyObject *private_array(const tslt_py_tensor *tensor) {
    const tslt_tensor *handle = tensor->handle;
    void *data, *memory;
    if (!TSLT_PY_RUN(tensor->threads, true, tslt_tensor_private(handle, &data, &memory, error)))
        return NULL;
    PyObject *owner = PyCapsule_New(memory, NULL, release_private);
    if (!owner) {
        tslt_private_release(memory);
        return NULL;
    }
    PyObject *array = tslt_py_view(owner, tslt_tensor_dtype(handle), tslt_tensor_rank(handle),
                                   tslt_tensor_shape(handle), NULL, data);
    Py_DECREF(owner);
    if (array)
        PyArray_ENABLEFLAGS((PyArrayObject *)array, NPY_ARRAY_WRITEABLE);
    return array;
}

PyObject *tslt_py_numpy(tslt_py_tensor *tensor, PyObject *copy) {
    const tslt_tensor *handle = tensor->handle;
    tslt_dtype dtype = tslt_tensor_dtype(handle);
    int must_copy = PyObject_IsTrue(copy);
    if (must_copy < 0)
        return NULL;
    tslt_view view = {0};
    if (!must_copy &&
        !TSLT_PY_RUN(tensor->threads, tensor->lengthy, tslt_tensor_view(handle, &view, error)))
        return NULL;
    if (view.data && tslt_py_is_plain(dtype))
        return tslt_py_view(tensor, dtype, tslt_tensor_rank(handle), tslt_tensor_shape(handle),
                            view.strides, view.data);
    if (!must_copy && copy != Py_None)
        return tslt_py_refuse("%R is not stored as NumPy holds it, so it has no view: "
                              "leave out copy=False",
                              tensor);
    bool has_no_view = !must_copy || tslt_tensor_layout(handle) != TSLT_DENSE;
    if (has_no_view && tslt_py_is_plain(dtype) && tslt_tensor_count(handle) >= HUGE_PAGE / 16)
        return private_array(tensor);
    PyObject *array = NULL;
    tslt_py_read(&handle, 1, tensor->threads, tensor->lengthy, &array);
    return array;
}
