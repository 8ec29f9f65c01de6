/* Between the canonical bytes of a string tensor and an array of objects. */
#include "binding.h"

#define RECENT_BITS 14

static PyObject *decode_string(tslt_string text) {
    PyObject *decoded = PyUnicode_DecodeUTF8(text.data, text.size, NULL);
    if (decoded || !PyErr_ExceptionMatches(PyExc_UnicodeDecodeError))
        return decoded;
    PyErr_Clear();
    return PyBytes_FromStringAndSize(text.data, text.size);
}

/* A column of labels repeats a few strings, and each of those needs only one object. */
typedef struct recent {
    uint64_t hash;
    const char *data;
    PyObject *object; /* borrowed from the array */
} recent;

/* Of the size, and of the first and the last eight bytes. The size lies before the text. */
static uint64_t hash_ends(tslt_string text) {
    uint64_t first, last;
    memcpy(&last, text.data + text.size - sizeof last, sizeof last);
    memcpy(&first, text.data - (text.size < sizeof first ? sizeof first : 0), sizeof first);
    uint64_t mixed = (first + text.size) * UINT64_C(0x9E3779B97F4A7C15) ^ last;
    return (mixed ^ mixed >> 32) * UINT64_C(0x9E3779B97F4A7C15);
}

static PyObject *decode_once(tslt_string text, recent *table, unsigned bits) {
    uint64_t hash = hash_ends(text);
    recent *entry = &table[hash >> (64 - bits)];
    size_t framed = sizeof(uint64_t) + text.size;
    if (entry->object && entry->hash == hash &&
        memcmp(entry->data, text.data - sizeof(uint64_t), framed) == 0)
        return Py_NewRef(entry->object);
    *entry =
        (recent){.hash = hash, .data = text.data - sizeof(uint64_t), .object = decode_string(text)};
    return entry->object;
}

static bool decode_all(const char *bytes, uint64_t size, PyObject **items, size_t count,
                       recent *table, unsigned bits) {
    for (size_t i = 0; i < count; i++) {
        uint64_t length = 0;
        if (size >= sizeof length)
            memcpy(&length, bytes, sizeof length);
        if (size < sizeof length || length > size - sizeof length)
            return tslt_py_refuse("the strings changed while they were read");
        PyObject *item = decode_once((tslt_string){bytes + sizeof length, length}, table, bits);
        if (!item)
            return false;
        Py_XDECREF(items[i]);
        items[i] = item;
        bytes += sizeof length + length;
        size -= sizeof length + length;
    }
    return true;
}

bool tslt_py_decode_strings(const char *bytes, uint64_t size, PyObject **items, size_t count) {
    unsigned bits = count >> RECENT_BITS ? RECENT_BITS : 1;
    recent *table = PyMem_Calloc((size_t)1 << bits, sizeof *table);
    if (!table)
        return PyErr_NoMemory();
    bool is_done = decode_all(bytes, size, items, count, table, bits);
    PyMem_Free(table);
    return is_done;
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
