/* The Arrow PyCapsule protocol, out and in. A consumer moves the struct out of its capsule. */
#include "binding.h"

#define SCHEMA "arrow_schema"
#define ARRAY "arrow_array"
#define STREAM "arrow_array_stream"

static void drop_schema(PyObject *capsule) {
    struct ArrowSchema *schema = PyCapsule_GetPointer(capsule, SCHEMA);
    if (schema->release)
        schema->release(schema);
    free(schema);
}

static void drop_array(PyObject *capsule) {
    struct ArrowArray *array = PyCapsule_GetPointer(capsule, ARRAY);
    if (array->release)
        array->release(array);
    free(array);
}

/* A capsule of a zeroed struct, which counts as released. */
static PyObject *new_capsule(size_t size, const char *name, PyCapsule_Destructor drop) {
    void *content = calloc(1, size);
    PyObject *capsule = content ? PyCapsule_New(content, name, drop) : PyErr_NoMemory();
    if (!capsule)
        free(content);
    return capsule;
}

PyObject *tslt_py_to_arrow(tslt_py_tensor *tensor, PyObject *request) {
    const struct ArrowSchema *requested =
        request == Py_None ? NULL : PyCapsule_GetPointer(request, SCHEMA);
    if (!requested && request != Py_None)
        return NULL;
    PyObject *schema = new_capsule(sizeof(struct ArrowSchema), SCHEMA, drop_schema);
    PyObject *array = schema ? new_capsule(sizeof(struct ArrowArray), ARRAY, drop_array) : NULL;
    PyObject *pair = NULL;
    if (array) {
        struct ArrowSchema *type = PyCapsule_GetPointer(schema, SCHEMA);
        struct ArrowArray *values = PyCapsule_GetPointer(array, ARRAY);
        if (TSLT_PY_RUN(
                tensor->threads, tensor->lengthy,
                tslt_tensor_export_arrow_as(tensor->handle, requested, type, values, error)))
            pair = PyTuple_Pack(2, schema, array);
    }
    Py_XDECREF(schema);
    Py_XDECREF(array);
    return pair;
}

static PyObject *from_arrow(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *schema_capsule, *array_capsule;
    if (!PyArg_ParseTuple(arguments, "OO", &schema_capsule, &array_capsule))
        return NULL;
    const struct ArrowSchema *schema = PyCapsule_GetPointer(schema_capsule, SCHEMA);
    struct ArrowArray *array = schema ? PyCapsule_GetPointer(array_capsule, ARRAY) : NULL;
    tslt_tensor *out = NULL;
    bool made =
        array && TSLT_PY_RUN(0, false, tslt_tensor_import_arrow(schema, array, &out, error));
    return (PyObject *)tslt_py_tensor_new(out, made);
}

/* The producer may need the GIL on threads of its own, so the stream is moved out first. */
static bool take_stream(PyObject *capsule, struct ArrowArrayStream *out) {
    struct ArrowArrayStream *given = PyCapsule_GetPointer(capsule, STREAM);
    if (!given)
        return false;
    *out = *given;
    given->release = NULL;
    return true;
}

bool tslt_py_open_table(PyObject *table, int threads, tslt_file **out) {
    struct ArrowArrayStream stream;
    PyObject *capsule = PyObject_CallMethod(table, "__arrow_c_stream__", NULL);
    bool is_taken = capsule && take_stream(capsule, &stream);
    Py_XDECREF(capsule);
    return is_taken &&
           TSLT_PY_RUN(threads, true, tslt_file_import_arrow_stream(&stream, out, error));
}

static PyObject *from_arrow_stream(PyObject *Py_UNUSED(module), PyObject *capsule) {
    struct ArrowArrayStream stream;
    if (!take_stream(capsule, &stream))
        return NULL;
    tslt_tensor *out = NULL;
    bool made = TSLT_PY_RUN(0, true, tslt_tensor_import_arrow_stream(&stream, &out, error));
    return (PyObject *)tslt_py_tensor_new(out, made);
}

PyMethodDef tslt_py_arrow_functions[] = {
    {"from_arrow", from_arrow, METH_VARARGS, NULL},
    {"from_arrow_stream", from_arrow_stream, METH_O, NULL},
    {0},
};
