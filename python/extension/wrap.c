/* NumPy arrays as tensors. */
#include "binding.h"

static PyObject *pack_bits(PyArrayObject *array, unsigned bits) {
    PyArrayObject *contiguous =
        (PyArrayObject *)PyArray_FromArray(array, NULL, NPY_ARRAY_C_CONTIGUOUS);
    if (!contiguous)
        return NULL;
    size_t count = PyArray_SIZE(contiguous);
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, (count * bits + 7) / 8);
    if (bytes) {
        char *packed = PyBytes_AsString(bytes);
        PyThreadState *thread = PyEval_SaveThread();
        tslt_bits_pack(PyArray_DATA(contiguous), count, bits, packed);
        PyEval_RestoreThread(thread);
    }
    Py_DECREF((PyObject *)contiguous);
    return bytes;
}

/* Gives the object that keeps `*out` valid. */
static PyObject *string_bytes(PyObject *item, tslt_string *out) {
    if (PyUnicode_Check(item))
        return tslt_py_text(item, out);
    if (!PyBytes_Check(item))
        return tslt_py_refuse("an array of objects may hold only str and bytes, not %.80R", item);
    *out = (tslt_string){PyBytes_AsString(item), PyBytes_Size(item)};
    return Py_NewRef(item);
}

/* Gives the size of the canonical bytes, or -1, and writes them unless `out` is NULL. */
static Py_ssize_t frame_strings(PyObject *const *items, size_t count, char *out) {
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        tslt_string text = {0};
        PyObject *owner = string_bytes(items[i] ? items[i] : Py_None, &text);
        if (!owner)
            return -1;
        if (out) {
            memcpy(out + size, &(uint64_t){text.size}, sizeof(uint64_t));
            memcpy(out + size + sizeof(uint64_t), text.data, text.size);
        }
        size += sizeof(uint64_t) + text.size;
        Py_DECREF(owner);
    }
    return size;
}

static PyObject *encode_strings(PyArrayObject *array) {
    /* A copy, so that no other thread changes it between the two passes. */
    PyArrayObject *objects = (PyArrayObject *)PyArray_FromArray(
        array, PyArray_DescrFromType(NPY_OBJECT), NPY_ARRAY_CARRAY | NPY_ARRAY_ENSURECOPY);
    if (!objects)
        return NULL;
    size_t count = PyArray_SIZE(objects);
    Py_ssize_t size = frame_strings(PyArray_DATA(objects), count, NULL);
    PyObject *bytes = size < 0 ? NULL : PyBytes_FromStringAndSize(NULL, size);
    if (bytes && frame_strings(PyArray_DATA(objects), count, PyBytes_AsString(bytes)) < 0)
        Py_CLEAR(bytes);
    Py_DECREF((PyObject *)objects);
    return bytes;
}

PyObject *tslt_py_encode(PyArrayObject *array, tslt_dtype dtype) {
    return dtype == TSLT_STRING ? encode_strings(array) : pack_bits(array, tslt_dtype_bits(dtype));
}

static tslt_tensor *wrap_array(PyArrayObject *array) {
    tslt_array about = {.rank = PyArray_NDIM(array), .shape = PyArray_SHAPE(array)};
    if (!tslt_py_dtype_of(array, &about.dtype))
        return NULL;
    PyObject *owner;
    if (tslt_py_is_plain(about.dtype)) {
        owner = Py_NewRef((PyObject *)array);
        about.data = PyArray_DATA(array);
        about.strides = PyArray_IS_C_CONTIGUOUS(array) ? NULL : PyArray_STRIDES(array);
        about.big_endian = PyArray_ISBYTESWAPPED(array);
    } else {
        owner = tslt_py_encode(array, about.dtype);
        if (!owner)
            return NULL;
        about.data = PyBytes_AsString(owner);
        about.size = PyBytes_Size(owner);
    }
    tslt_tensor *tensor = NULL;
    if (TSLT_PY_RUN(0, false, tslt_tensor_wrap(&about, tslt_py_release, owner, &tensor, error)))
        return tensor;
    tslt_tensor_release(tensor);
    return NULL;
}

tslt_tensor *tslt_py_wrap(PyObject *object) {
    if (PyArray_CheckExact(object))
        return wrap_array((PyArrayObject *)object);
    if (PyObject_TypeCheck(object, tslt_py.tensor_base))
        return tslt_tensor_retain(((tslt_py_tensor *)object)->handle);
    tslt_tensor *tensor;
    if (tslt_py_wrap_compressed(object, &tensor))
        return tensor;
    PyObject *adapted = tslt_py_hook("adapt", "(O)", object);
    tensor = adapted ? tslt_py_wrap(adapted) : NULL;
    Py_XDECREF(adapted);
    return tensor;
}

static PyObject *wrap(PyObject *Py_UNUSED(module), PyObject *object) {
    if (PyObject_TypeCheck(object, tslt_py.tensor_base))
        return Py_NewRef(object);
    tslt_tensor *tensor = tslt_py_wrap(object);
    return (PyObject *)tslt_py_tensor_new(tensor, tensor);
}

PyMethodDef tslt_py_wrap_functions[] = {
    {"wrap", wrap, METH_O, NULL},
    {0},
};
