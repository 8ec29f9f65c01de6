/* tenslate.load: all of a file's tensors as arrays of their own. */
#include "binding.h"

static PyObject *to_scipy(const tslt_tensor *handle, int threads) {
    tslt_py_tensor *tensor = tslt_py_tensor_new(tslt_tensor_retain(handle), true);
    if (!tensor)
        return NULL;
    tensor->threads = threads;
    PyObject *array = PyObject_CallMethod((PyObject *)tensor, "to_scipy", "O", Py_True);
    Py_DECREF((PyObject *)tensor);
    return array;
}

/* `arrays` are those of the dense tensors, in order. */
static PyObject *collect(const tslt_file *file, PyObject *const *arrays, int threads) {
    PyObject *dict = PyDict_New();
    const tslt_tensor *tensor;
    for (size_t i = 0; dict && (tensor = tslt_file_tensor_at(file, i)); i++) {
        PyObject *array = tslt_tensor_layout(tensor) == TSLT_DENSE ? Py_NewRef(*arrays++)
                                                                   : to_scipy(tensor, threads);
        PyObject *name = array ? tslt_py_str(tslt_tensor_name(tensor)) : NULL;
        if (!name || PyDict_SetItem(dict, name, array) < 0)
            Py_CLEAR(dict);
        Py_XDECREF(name);
        Py_XDECREF(array);
    }
    return dict;
}

static PyObject *load_file(const tslt_file *file, int threads) {
    size_t count = tslt_file_tensor_count(file), dense_count = 0;
    const tslt_tensor **dense = PyMem_Calloc(count + 1, 2 * sizeof(void *));
    if (!dense)
        return PyErr_NoMemory();
    PyObject **arrays = (PyObject **)(dense + count), *dict = NULL;
    for (size_t i = 0; i < count; i++)
        if (tslt_tensor_layout(tslt_file_tensor_at(file, i)) == TSLT_DENSE)
            dense[dense_count++] = tslt_file_tensor_at(file, i);
    bool lengthy = dense_count > 1 || (dense_count && tslt_py_is_lengthy(*dense));
    if (tslt_py_read(dense, dense_count, threads, lengthy, arrays))
        dict = collect(file, arrays, threads);
    for (size_t i = 0; i < dense_count; i++)
        Py_XDECREF(arrays[i]);
    PyMem_Free(dense);
    return dict;
}

static PyObject *load_selected(const tslt_file *file, const tslt_py_options *options) {
    /* Selecting also leaves out the columns of a table that are no tensors. */
    if (!options->selects && !tslt_file_is_table(file))
        return load_file(file, options->threads);
    tslt_file *selected = NULL;
    bool made = TSLT_PY_RUN(options->threads, true,
                            tslt_file_select(file, options->library, &selected, error));
    PyObject *dict = made ? load_file(selected, options->threads) : NULL;
    tslt_file_close(selected);
    return dict;
}

static PyObject *load(PyObject *Py_UNUSED(module), PyObject *arguments, PyObject *keywords) {
    PyObject *source, *dict = NULL;
    tslt_py_options options;
    tslt_py_input input;
    if (!PyArg_UnpackTuple(arguments, "load", 1, 1, &source) ||
        !tslt_py_parse_options(keywords, TSLT_JOB_OPEN | TSLT_JOB_CONVERT, &options))
        return NULL;
    if (tslt_py_input_open(source, &options, &input))
        dict = load_selected(input.handle, &options);
    tslt_py_input_close(&input);
    tslt_options_free(options.library);
    return dict;
}

PyMethodDef tslt_py_load_functions[] = {
    {"load", TSLT_PY_FUNCTION(load), METH_VARARGS | METH_KEYWORDS,
     "load($module, source, /, **options)\n--\n\n"
     "Reads a path, a buffer or an open File into a dict of NumPy and scipy.sparse arrays.\n\n"
     "The arrays are writable and free of the file, so they may be saved over it.\n"
     "only=, exclude=, role=, map=, dtype=, saturate=, layout= and keep= work as in convert."},
    {0},
};
