/* Element types as NumPy's. The library spells them as NumPy and ml_dtypes do. */
#include "binding.h"

static PyArray_Descr *descriptors[TSLT_DTYPE_COUNT];

PyArray_Descr *tslt_py_descr(tslt_dtype dtype) {
    if (!descriptors[dtype])
        descriptors[dtype] =
            (PyArray_Descr *)tslt_py_hook("numpy_dtype", "(s)", tslt_dtype_name(dtype));
    return descriptors[dtype];
}

/* Filled as types are met. NumPy numbers its own from 0, and those of ml_dtypes from 256. */
static uint8_t dtypes_by_number[2 * NPY_USERDEF];

static bool is_text(const PyArray_Descr *descr) {
    return descr->kind && strchr("OSUT", descr->kind);
}

bool tslt_py_dtype_of(PyArrayObject *array, tslt_dtype *out) {
    PyArray_Descr *descr = PyArray_DESCR(array);
    size_t number = descr->type_num;
    bool numbered = number < sizeof dtypes_by_number;
    *out = is_text(descr) ? TSLT_STRING : numbered ? dtypes_by_number[number] : TSLT_DTYPE_UNKNOWN;
    if (*out != TSLT_DTYPE_UNKNOWN)
        return true;
    PyObject *name = PyObject_GetAttrString((PyObject *)descr, "name");
    bool known = name && tslt_py_parse_dtype(name, out);
    if (known && numbered)
        dtypes_by_number[number] = *out;
    Py_XDECREF(name);
    return known;
}
