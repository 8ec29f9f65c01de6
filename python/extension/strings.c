/* Between the canonical bytes of a string tensor and an array of objects. */
#include "binding.h"

#define BATCH 256
#define LONGEST_JOINED 64

static PyObject *decode_string(tslt_string text) {
    PyObject *decoded = PyUnicode_DecodeUTF8(text.data, text.size, NULL);
    if (decoded || !PyErr_ExceptionMatches(PyExc_UnicodeDecodeError))
        return decoded;
    PyErr_Clear();
    return PyBytes_FromStringAndSize(text.data, text.size);
}

/* Python decodes one long string and splits it twice as fast as it decodes short ones. NULL, with
 * no exception, if one is long, holds a NUL or is not UTF-8. */
static PyObject *decode_joined(const tslt_string *texts, size_t count) {
    char joined[BATCH * (LONGEST_JOINED + 1)], *end = joined;
    for (size_t i = 0; i < count; i++) {
        if (texts[i].size > LONGEST_JOINED)
            return NULL;
        end = mempcpy(end, texts[i].data, texts[i].size);
        *end++ = '\0';
    }
    PyObject *whole = PyUnicode_DecodeUTF8(joined, end - joined, NULL);
    PyObject *separator = whole ? PyUnicode_FromOrdinal(0) : NULL;
    PyObject *parts = separator ? PyUnicode_Split(whole, separator, -1) : NULL;
    Py_XDECREF(separator);
    Py_XDECREF(whole);
    PyErr_Clear();
    if (parts && (size_t)PyList_Size(parts) != count + 1)
        Py_CLEAR(parts);
    return parts;
}

static bool decode_batch(const tslt_string *texts, size_t count, PyObject **items) {
    PyObject *parts = decode_joined(texts, count);
    for (size_t i = 0; i < count; i++) {
        PyObject *item = parts ? Py_NewRef(PyList_GetItem(parts, i)) : decode_string(texts[i]);
        if (!item)
            return false;
        Py_XDECREF(items[i]);
        items[i] = item;
    }
    Py_XDECREF(parts);
    return true;
}

bool tslt_py_decode_strings(const char *bytes, uint64_t size, PyObject **items, size_t count) {
    tslt_string texts[BATCH];
    for (size_t i = 0; i < count; i++) {
        uint64_t length = 0;
        if (size >= sizeof length)
            memcpy(&length, bytes, sizeof length);
        if (size < sizeof length || length > size - sizeof length)
            return tslt_py_refuse("the strings changed while they were read");
        texts[i % BATCH] = (tslt_string){bytes + sizeof length, length};
        bytes += sizeof length + length;
        size -= sizeof length + length;
        size_t held = i % BATCH + 1;
        if ((held == BATCH || i + 1 == count) && !decode_batch(texts, held, items + i + 1 - held))
            return false;
    }
    return true;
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

PyObject *tslt_py_encode_strings(PyArrayObject *array) {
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
