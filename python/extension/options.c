/* Keyword arguments as the library's options. Its table says what each takes. */
#include "binding.h"

static bool spells(const char *keyword, const char *name) {
    if (strcmp(keyword, "from_") == 0 || strcmp(keyword, "format") == 0)
        keyword = "from";
    if (strcmp(keyword, "for_") == 0)
        keyword = "for";
    while (*name && (*keyword == *name || (*keyword == '_' && *name == '-')))
        keyword++, name++;
    return !*keyword && !*name;
}

static const tslt_option_info *find_option(const char *keyword, unsigned jobs) {
    const tslt_option_info *info;
    for (size_t i = 0; (info = tslt_option_at(i)); i++)
        if (info->job & jobs && spells(keyword, info->name))
            return info;
    return tslt_py_refuse("unexpected keyword argument '%s'", keyword);
}

static bool set_text(tslt_options *options, const char *name, PyObject *value) {
    PyObject *spelled =
        PyUnicode_Check(value) ? Py_NewRef(value) : tslt_py_hook("option_text", "(O)", value);
    tslt_string text;
    PyObject *owner = spelled ? tslt_py_text(spelled, &text) : NULL;
    bool done = owner &&
                (strlen(text.data) == text.size || tslt_py_refuse("%s holds a NUL", name)) &&
                TSLT_PY_RUN(0, false, tslt_options_set(options, name, text.data, error));
    Py_XDECREF(owner);
    Py_XDECREF(spelled);
    return done;
}

static bool set_pairs(tslt_options *options, const char *name, PyObject *mapping) {
    PyObject *keep = PyList_New(0);
    size_t count;
    tslt_pair *pairs = keep ? tslt_py_pairs(mapping, keep, &count) : NULL;
    bool done = pairs;
    for (size_t i = 0; done && i < count; i++)
        done = TSLT_PY_RUN(0, false, tslt_options_add_pair(options, name, pairs[i], error));
    PyMem_Free(pairs);
    Py_XDECREF(keep);
    return done;
}

/* An empty list must not pass for "no filter": only=[] would then select everything. */
static bool set_each(tslt_options *options, const char *name, PyObject *values) {
    PyObject *tuple = PySequence_Tuple(values);
    bool done = tuple && (PyTuple_Size(tuple) || strcmp(name, "exclude") == 0 ||
                          strcmp(name, "keep") == 0 || tslt_py_refuse("%s is empty", name));
    for (Py_ssize_t i = 0; done && i < PyTuple_Size(tuple); i++)
        done = set_text(options, name, PyTuple_GetItem(tuple, i));
    Py_XDECREF(tuple);
    return done;
}

static bool set_option(tslt_options *options, const tslt_option_info *info, PyObject *value) {
    if (!info->value) {
        int wanted = PyObject_IsTrue(value);
        return wanted == 0 ||
               (wanted > 0 &&
                TSLT_PY_RUN(0, false, tslt_options_set(options, info->name, NULL, error)));
    }
    if (!info->repeats || PyUnicode_Check(value) || PyBytes_Check(value))
        return set_text(options, info->name, value);
    return strchr(info->value, '=') && PyObject_HasAttrString(value, "items")
               ? set_pairs(options, info->name, value)
               : set_each(options, info->name, value);
}

static bool set_keyword(tslt_py_options *options, unsigned jobs, PyObject *key, PyObject *value) {
    const char *keyword = PyUnicode_AsUTF8AndSize(key, NULL);
    if (!keyword)
        return false;
    if (strcmp(keyword, "threads") == 0)
        return value == Py_None ||
               (PyArg_Parse(value, "i", &options->threads) &&
                (options->threads > 0 || tslt_py_refuse("threads must be 1 or more")));
    const tslt_option_info *info = find_option(keyword, jobs);
    if (!info || value == Py_None)
        return info;
    if (!options->library && !TSLT_PY_RUN(0, false, tslt_options_new(&options->library, error)))
        return false;
    options->selects |= info->job & TSLT_JOB_CONVERT;
    return set_option(options->library, info, value);
}

bool tslt_py_parse_options(PyObject *keywords, unsigned jobs, tslt_py_options *out) {
    *out = (tslt_py_options){0};
    PyObject *key, *value;
    for (Py_ssize_t position = 0; keywords && PyDict_Next(keywords, &position, &key, &value);)
        if (!set_keyword(out, jobs, key, value)) {
            tslt_options_free(out->library);
            *out = (tslt_py_options){0};
            return false;
        }
    return true;
}

static PyObject *option_values(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    PyObject *table = PyDict_New();
    const tslt_option_info *info;
    for (size_t i = 0; table && (info = tslt_option_at(i)); i++) {
        PyObject *value = Py_BuildValue("z", info->value);
        if (!value || PyDict_SetItemString(table, info->name, value) < 0)
            Py_CLEAR(table);
        Py_XDECREF(value);
    }
    return table;
}

PyMethodDef tslt_py_option_functions[] = {
    {"option_values", option_values, METH_NOARGS},
    {0},
};
