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

PyObject *tslt_py_encode(PyArrayObject *array, tslt_dtype dtype) {
    return dtype == TSLT_STRING ? tslt_py_encode_strings(array)
                                : pack_bits(array, tslt_dtype_bits(dtype));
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
