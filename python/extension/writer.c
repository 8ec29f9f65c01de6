/* The streaming writer. tenslate.Writer holds a lock around each call, so they never overlap. */
#include "binding.h"

typedef struct writer {
    PyObject ob_base;
    tslt_writer *handle; /* NULL once it is closed */
    tslt_py_options options;
} writer;

static PyObject *close_writer(writer *self, PyObject *Py_UNUSED(arguments)) {
    tslt_writer_close(self->handle);
    self->handle = NULL;
    Py_RETURN_NONE;
}

static void dealloc(writer *self) {
    Py_DECREF(close_writer(self, NULL));
    tslt_options_free(self->options.library);
    tslt_py_free((PyObject *)self);
}

static bool set_metadata(const writer *self, PyObject *mapping) {
    PyObject *keep = PyList_New(0);
    size_t count;
    tslt_pair *pairs = keep ? tslt_py_pairs(mapping, keep, &count) : NULL;
    bool done = pairs;
    for (size_t i = 0; done && i < count; i++)
        done = TSLT_PY_RUN(0, false, tslt_writer_set_metadata(self->handle, pairs[i], error));
    PyMem_Free(pairs);
    Py_XDECREF(keep);
    return done;
}

static PyObject *new_writer(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(unused)) {
    PyObject *path, *metadata, *keywords;
    if (!PyArg_ParseTuple(arguments, "O&OO!", PyUnicode_FSConverter, &path, &metadata, &PyDict_Type,
                          &keywords))
        return NULL;
    const char *text = PyBytes_AsString(path);
    writer *self = (writer *)PyType_GenericAlloc(type, 0);
    bool opened =
        self &&
        tslt_py_parse_options(keywords, TSLT_JOB_WRITE | TSLT_JOB_CONVERT, &self->options) &&
        TSLT_PY_RUN(self->options.threads, true,
                    tslt_writer_open(text, self->options.library, &self->handle, error)) &&
        set_metadata(self, metadata);
    if (!opened)
        Py_CLEAR(self);
    Py_DECREF(path);
    return (PyObject *)self;
}

static bool is_open(const writer *self) {
    return self->handle || tslt_py_refuse("the writer is closed");
}

static PyObject *declare(writer *self, PyObject *arguments) {
    PyObject *name, *sequence, *keep = PyList_New(0);
    tslt_dtype dtype;
    tslt_py_shape shape;
    tslt_string text, names[TSLT_MAX_RANK];
    const tslt_string *dim_names;
    bool done = keep &&
                PyArg_ParseTuple(arguments, "OO&O&O", &name, tslt_py_parse_dtype, &dtype,
                                 tslt_py_parse_shape, &shape, &sequence) &&
                tslt_py_keep_text(name, keep, &text) &&
                tslt_py_dim_names(sequence, shape.rank, keep, names, &dim_names) && is_open(self) &&
                TSLT_PY_RUN(0, false,
                            tslt_writer_declare(self->handle, text, dtype, shape.rank, shape.sizes,
                                                dim_names, error));
    Py_XDECREF(keep);
    return done ? Py_NewRef(Py_None) : NULL;
}

static PyObject *write_chunk(writer *self, PyObject *arguments) {
    PyObject *name;
    tslt_py_tensor *chunk;
    if (!PyArg_ParseTuple(arguments, "OO!", &name, tslt_py.tensor_base, &chunk))
        return NULL;
    tslt_string text;
    PyObject *owner = tslt_py_text(name, &text);
    bool done = owner && is_open(self) &&
                TSLT_PY_RUN(self->options.threads, true,
                            tslt_writer_append(self->handle, text, chunk->handle, error));
    Py_XDECREF(owner);
    return done ? Py_NewRef(Py_None) : NULL;
}

static PyObject *finish(writer *self, PyObject *Py_UNUSED(arguments)) {
    bool done = is_open(self) &&
                TSLT_PY_RUN(self->options.threads, true, tslt_writer_finish(self->handle, error));
    return done ? Py_NewRef(Py_None) : NULL;
}

static PyMethodDef methods[] = {
    {"declare", TSLT_PY_FUNCTION(declare), METH_VARARGS},
    {"write", TSLT_PY_FUNCTION(write_chunk), METH_VARARGS},
    {"finish", TSLT_PY_FUNCTION(finish), METH_NOARGS},
    {"close", TSLT_PY_FUNCTION(close_writer), METH_NOARGS},
    {0},
};

PyType_Spec tslt_py_writer_spec = {
    "tenslate._core.Writer",
    sizeof(writer),
    .slots =
        (PyType_Slot[]){
            {Py_tp_new, new_writer}, {Py_tp_dealloc, dealloc}, {Py_tp_methods, methods}, {0}},
};
