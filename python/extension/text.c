/* Names, shapes and other small values, between Python and the library. */
#include "binding.h"

PyObject *tslt_py_str(tslt_string text) {
    return PyUnicode_DecodeUTF8(text.size ? text.data : "", text.size, "surrogateescape");
}

PyObject *tslt_py_text(PyObject *text, tslt_string *out) {
    /* The exact test needs no call. */
    if (!PyUnicode_CheckExact(text) && !PyUnicode_Check(text))
        return tslt_py_refuse("expected a str, not %.80R", text);
    Py_ssize_t size;
    const char *data = PyUnicode_AsUTF8AndSize(text, &size);
    if (data) {
        *out = (tslt_string){data, size};
        return Py_NewRef(text);
    }
    PyErr_Clear();
    PyObject *bytes = PyUnicode_AsEncodedString(text, "utf-8", "surrogateescape");
    if (bytes)
        *out = (tslt_string){PyBytes_AsString(bytes), PyBytes_Size(bytes)};
    return bytes;
}

bool tslt_py_keep_text(PyObject *text, PyObject *keep, tslt_string *out) {
    PyObject *owner = tslt_py_text(text, out);
    bool kept = owner && PyList_Append(keep, owner) == 0;
    Py_XDECREF(owner);
    return kept;
}

tslt_pair *tslt_py_pairs(PyObject *mapping, PyObject *keep, size_t *count) {
    PyObject *items = PyMapping_Items(mapping);
    if (!items)
        return NULL;
    *count = PyList_Size(items);
    tslt_pair *pairs = PyMem_Calloc(*count + 1, sizeof *pairs);
    if (!pairs)
        PyErr_NoMemory();
    for (size_t i = 0; pairs && i < *count; i++) {
        PyObject *key, *value;
        if (!PyArg_ParseTuple(PyList_GetItem(items, i), "OO", &key, &value) ||
            !tslt_py_keep_text(key, keep, &pairs[i].key) ||
            !tslt_py_keep_text(value, keep, &pairs[i].value)) {
            PyMem_Free(pairs);
            pairs = NULL;
        }
    }
    Py_DECREF(items);
    return pairs;
}

PyObject *tslt_py_dict(const tslt_pair *pairs, size_t count) {
    PyObject *dict = PyDict_New();
    for (size_t i = 0; dict && i < count; i++) {
        PyObject *key = tslt_py_str(pairs[i].key);
        PyObject *value = key ? tslt_py_str(pairs[i].value) : NULL;
        if (!value || PyDict_SetItem(dict, key, value) < 0)
            Py_CLEAR(dict);
        Py_XDECREF(key);
        Py_XDECREF(value);
    }
    return dict;
}

PyObject *tslt_py_tuple(const int64_t *numbers, size_t count) {
    PyObject *tuple = PyTuple_New(count);
    for (size_t i = 0; tuple && i < count; i++) {
        PyObject *number = PyLong_FromLongLong(numbers[i]);
        if (!number || PyTuple_SetItem(tuple, i, number) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

PyObject *tslt_py_list(const void *whole, size_t count, tslt_py_item_fn make) {
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *item = make(whole, i);
        if (!item || PyList_SetItem(list, (Py_ssize_t)i, item) < 0)
            Py_CLEAR(list);
    }
    return list;
}

PyObject *tslt_py_str_at(const void *texts, size_t index) {
    return tslt_py_str(((const tslt_string *)texts)[index]);
}

PyObject *tslt_py_strs(const tslt_string *texts, size_t count) {
    PyObject *list = tslt_py_list(texts, count, tslt_py_str_at);
    PyObject *tuple = list ? PyList_AsTuple(list) : NULL;
    Py_XDECREF(list);
    return tuple;
}

int tslt_py_parse_shape(PyObject *sequence, tslt_py_shape *out) {
    PyObject *tuple = PySequence_Tuple(sequence);
    if (!tuple)
        return false;
    out->rank = PyTuple_Size(tuple);
    bool parsed = out->rank <= TSLT_MAX_RANK || tslt_py_refuse("more than %d axes", TSLT_MAX_RANK);
    for (size_t i = 0; parsed && i < out->rank; i++) {
        out->sizes[i] = PyLong_AsLongLong(PyTuple_GetItem(tuple, i));
        parsed = out->sizes[i] != -1 || !PyErr_Occurred();
    }
    Py_DECREF(tuple);
    return parsed;
}

int tslt_py_parse_dtype(PyObject *name, tslt_dtype *out) {
    const char *text;
    return PyArg_Parse(name, "s", &text) &&
           TSLT_PY_RUN(0, false, tslt_dtype_parse(text, out, error));
}

int tslt_py_parse_layout(PyObject *name, tslt_layout *out) {
    const char *text;
    return PyArg_Parse(name, "s", &text) &&
           TSLT_PY_RUN(0, false, tslt_layout_parse(text, out, error));
}

bool tslt_py_dim_names(PyObject *sequence, size_t rank, PyObject *keep, tslt_string *names,
                       const tslt_string **out) {
    *out = sequence == Py_None ? NULL : names;
    if (!*out)
        return true;
    PyObject *tuple = PySequence_Tuple(sequence);
    bool parsed = tuple && ((size_t)PyTuple_Size(tuple) == rank ||
                            tslt_py_refuse("dim_names needs one name for each of %zu axes", rank));
    for (size_t i = 0; parsed && i < rank; i++) {
        PyObject *name = PyTuple_GetItem(tuple, i);
        names[i] = tslt_string_of("");
        parsed = name == Py_None || tslt_py_keep_text(name, keep, &names[i]);
    }
    Py_XDECREF(tuple);
    return parsed;
}
