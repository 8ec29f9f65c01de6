/* The jobs that give results, as tuples: verify, diff and statistics. */
#include "binding.h"

static PyObject *str_or_none(tslt_string text) {
    return text.data ? tslt_py_str(text) : Py_NewRef(Py_None);
}

static PyObject *finding_at(const void *findings, size_t index) {
    const tslt_finding *finding = tslt_findings_at(findings, index);
    return Py_BuildValue("(ssNNNN)", finding->severity == TSLT_SEVERITY_ERROR ? "error" : "warning",
                         finding->code, tslt_py_str(tslt_string_of(finding->path)),
                         finding->offset == TSLT_NO_OFFSET ? Py_NewRef(Py_None)
                                                           : PyLong_FromLongLong(finding->offset),
                         tslt_py_str(tslt_string_of(finding->message)), str_or_none(finding->name));
}

static bool verify_path(PyObject *source, const tslt_py_options *options, tslt_findings **out) {
    PyObject *path;
    if (!PyUnicode_FSConverter(source, &path))
        return false;
    const char *text = PyBytes_AsString(path);
    bool done =
        TSLT_PY_RUN(options->threads, true, tslt_verify(text, options->library, out, error));
    Py_DECREF(path);
    return done;
}

static bool verify_buffer(PyObject *source, const tslt_py_options *options, tslt_findings **out) {
    Py_buffer buffer;
    if (PyObject_GetBuffer(source, &buffer, PyBUF_SIMPLE) < 0)
        return false;
    bool done =
        TSLT_PY_RUN(options->threads, true,
                    tslt_verify_memory(buffer.buf, buffer.len, options->library, out, error));
    PyBuffer_Release(&buffer);
    return done;
}

static bool verify_file(PyObject *source, const tslt_py_options *options, tslt_findings **out) {
    tslt_py_input input;
    bool done = tslt_py_input_open(source, options, &input) &&
                TSLT_PY_RUN(options->threads, true,
                            tslt_file_verify_with(input.handle, options->library, out, error));
    tslt_py_input_close(&input);
    return done;
}

/* What cannot be opened is a finding, so a path or a buffer goes to the library as it is. */
static PyObject *verify(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *source, *keywords;
    tslt_py_options options;
    if (!PyArg_ParseTuple(arguments, "OO!", &source, &PyDict_Type, &keywords) ||
        !tslt_py_parse_options(keywords, TSLT_JOB_OPEN | TSLT_JOB_VERIFY, &options))
        return NULL;
    tslt_findings *findings = NULL;
    bool done = tslt_py_is_path(source)        ? verify_path(source, &options, &findings)
                : PyObject_CheckBuffer(source) ? verify_buffer(source, &options, &findings)
                                               : verify_file(source, &options, &findings);
    PyObject *result =
        done ? Py_BuildValue("(NN)", PyBool_FromLong(tslt_findings_ok(findings)),
                             tslt_py_list(findings, tslt_findings_count(findings), finding_at))
             : NULL;
    tslt_findings_free(findings);
    tslt_options_free(options.library);
    return result;
}

static PyObject *difference_at(const void *diff, size_t index) {
    const tslt_difference *item = tslt_diff_at(diff, index);
    bool values = item->count;
    return Py_BuildValue(values ? "(sNNNNKKddNd)" : "(sNNNN)",
                         tslt_difference_kind_name(item->kind), tslt_py_str(item->name),
                         tslt_py_str(item->part), str_or_none(item->before),
                         str_or_none(item->after), (unsigned long long)item->count,
                         (unsigned long long)item->total, item->max_abs, item->max_rel,
                         values ? tslt_py_tuple(item->index, item->rank) : NULL, item->rmse);
}

static PyObject *diff(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *first, *second, *keywords;
    tslt_py_options options;
    if (!PyArg_ParseTuple(arguments, "OOO!", &first, &second, &PyDict_Type, &keywords) ||
        !tslt_py_parse_options(keywords, TSLT_JOB_OPEN | TSLT_JOB_DIFF, &options))
        return NULL;
    tslt_py_input a, b = {0};
    tslt_diff *result = NULL;
    bool done = tslt_py_input_open(first, &options, &a) &&
                tslt_py_input_open(second, &options, &b) &&
                TSLT_PY_RUN(options.threads, true,
                            tslt_file_diff(a.handle, b.handle, options.library, &result, error));
    PyObject *list = done ? tslt_py_list(result, tslt_diff_count(result), difference_at) : NULL;
    tslt_diff_free(result);
    tslt_py_input_close(&b);
    tslt_py_input_close(&a);
    tslt_options_free(options.library);
    return list;
}

static PyObject *statistics(PyObject *Py_UNUSED(module), PyObject *arguments) {
    tslt_py_tensor *tensor;
    if (!PyArg_ParseTuple(arguments, "O!", tslt_py.tensor_base, &tensor))
        return NULL;
    const tslt_tensor *handle = tensor->handle;
    tslt_statistics found;
    if (!TSLT_PY_RUN(tensor->threads, tensor->lengthy,
                     tslt_tensor_statistics(&handle, 1, &found, error)))
        return NULL;
    return Py_BuildValue("(ddddKKK)", found.minimum, found.maximum, found.mean, found.deviation,
                         (unsigned long long)found.zeros, (unsigned long long)found.nans,
                         (unsigned long long)found.infinities);
}

PyMethodDef tslt_py_result_functions[] = {
    {"verify", verify, METH_VARARGS},
    {"diff", diff, METH_VARARGS},
    {"statistics", statistics, METH_VARARGS},
    {0},
};
