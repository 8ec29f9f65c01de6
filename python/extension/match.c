/* tenslate.match. */
#include "binding.h"

static bool match_inputs(PyObject *model, PyObject *checkpoint, const tslt_py_options *options,
                         tslt_matching **out) {
    tslt_py_input first, second = {0};
    bool done =
        tslt_py_input_open(model, options, &first) &&
        tslt_py_weights_open(checkpoint, options->threads, &second) &&
        TSLT_PY_RUN(options->threads, true,
                    tslt_file_match(first.handle, second.handle, options->library, out, error));
    tslt_py_input_close(&second);
    tslt_py_input_close(&first);
    return done;
}

static bool match_paths(PyObject *model, PyObject *checkpoint, const tslt_py_options *options,
                        tslt_matching **out) {
    PyObject *first = NULL, *second = NULL;
    bool done = PyUnicode_FSConverter(model, &first) && PyUnicode_FSConverter(checkpoint, &second);
    if (done) {
        const char *paths[] = {PyBytes_AsString(first), PyBytes_AsString(second)};
        done = TSLT_PY_RUN(options->threads, true,
                           tslt_match_paths(paths[0], paths[1], options->library, out, error));
    }
    Py_XDECREF(first);
    Py_XDECREF(second);
    return done;
}

static PyObject *pair_at(const void *pairs, size_t index) {
    const tslt_match_pair *pair = (const tslt_match_pair *)pairs + index;
    return Py_BuildValue("(N(NNsKdz))", PyBool_FromLong(pair->is_matched), tslt_py_str(pair->name),
                         tslt_py_strs(pair->from, pair->from_count), pair->how,
                         (unsigned long long)pair->count, pair->max_abs, pair->why);
}

static PyObject *result_of(const tslt_matching *matching) {
    size_t count, unused_count;
    const tslt_match_pair *pairs = tslt_matching_pairs(matching, &count);
    const tslt_string *unused = tslt_matching_unused(matching, &unused_count);
    PyObject *list = tslt_py_list(pairs, count, pair_at);
    return list ? Py_BuildValue("(NNN)", PyBool_FromLong(tslt_matching_ok(matching)), list,
                                tslt_py_strs(unused, unused_count))
                : NULL;
}

static PyObject *match(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *model, *checkpoint, *keywords;
    tslt_py_options options;
    if (!PyArg_ParseTuple(arguments, "OOO!", &model, &checkpoint, &PyDict_Type, &keywords) ||
        !tslt_py_parse_options(keywords, TSLT_JOB_OPEN | TSLT_JOB_MATCH, &options))
        return NULL;
    tslt_matching *matching = NULL;
    bool done = tslt_py_is_path(model) && !PyDict_Check(checkpoint) && tslt_py_is_path(checkpoint)
                    ? match_paths(model, checkpoint, &options, &matching)
                    : match_inputs(model, checkpoint, &options, &matching);
    PyObject *result = done ? result_of(matching) : NULL;
    tslt_matching_free(matching);
    tslt_options_free(options.library);
    return result;
}

PyMethodDef tslt_py_match_functions[] = {
    {"match", match, METH_VARARGS},
    {0},
};
