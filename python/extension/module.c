/* tenslate._core: the extension module over the public C API. */
#define TSLT_PY_IMPORTS_NUMPY
#include "binding.h"

tslt_py_types tslt_py;

static PyObject *hooks;

static PyObject *use_hooks(PyObject *Py_UNUSED(module), PyObject *provider) {
    hooks = Py_NewRef(provider);
    Py_RETURN_NONE;
}

PyObject *tslt_py_hook(const char *name, const char *format, ...) {
    va_list values;
    va_start(values, format);
    PyObject *arguments = Py_VaBuildValue(format, values);
    va_end(values);
    if (arguments && !hooks)
        PyErr_SetString(PyExc_ImportError, "tenslate._core was loaded without its package");
    PyObject *function = arguments && hooks ? PyObject_GetAttrString(hooks, name) : NULL;
    PyObject *result = function ? PyObject_CallObject(function, arguments) : NULL;
    Py_XDECREF(function);
    Py_XDECREF(arguments);
    return result;
}

void tslt_py_free(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF((PyObject *)type);
}

static PyObject *adopt(PyObject *Py_UNUSED(module), PyObject *subclass) {
    PyTypeObject *type = (PyTypeObject *)subclass;
    if (PyType_Check(subclass) && PyType_IsSubtype(type, tslt_py.file_base))
        tslt_py.file = type;
    else if (PyType_Check(subclass) && PyType_IsSubtype(type, tslt_py.tensor_base))
        tslt_py.tensor = type;
    else
        return tslt_py_refuse("%R derives from neither FileBase nor TensorBase", subclass);
    Py_INCREF(subclass);
    return Py_NewRef(subclass);
}

static PyObject *formats(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    Py_ssize_t count = 0;
    while (tslt_format_name(count))
        count++;
    PyObject *names = PyTuple_New(count);
    for (Py_ssize_t i = 0; names && i < count; i++) {
        PyObject *name = PyUnicode_FromString(tslt_format_name(i));
        if (!name || PyTuple_SetItem(names, i, name) < 0)
            Py_CLEAR(names);
    }
    return names;
}

static PyMethodDef functions[] = {
    {"adopt", adopt, METH_O, "Makes a subclass the one that the extension instantiates."},
    {"use_hooks", use_hooks, METH_O, "Names the module that tslt_py_hook calls into."},
    {"formats", formats, METH_NOARGS, "formats($module, /)\n--\n\nThe names of the formats."},
    {0},
};

/* The module keeps the type alive. */
static PyTypeObject *add_type(PyObject *module, PyType_Spec *spec) {
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(spec);
    if (type && PyModule_AddType(module, type) < 0)
        Py_CLEAR(type);
    return type;
}

static bool fill(PyObject *module) {
    PyMethodDef *tables[] = {tslt_py_file_functions,   tslt_py_wrap_functions,
                             tslt_py_sparse_functions, tslt_py_dlpack_functions,
                             tslt_py_load_functions,   tslt_py_job_functions,
                             tslt_py_result_functions, tslt_py_match_functions,
                             tslt_py_option_functions, tslt_py_arrow_functions};
    for (size_t i = 0; i < sizeof tables / sizeof *tables; i++)
        if (PyModule_AddFunctions(module, tables[i]) < 0)
            return false;
    tslt_py.file = tslt_py.file_base = add_type(module, &tslt_py_file_spec);
    if (!tslt_py.file)
        return false;
    tslt_py.tensor = tslt_py.tensor_base = add_type(module, &tslt_py_tensor_spec);
    return tslt_py.tensor && add_type(module, &tslt_py_writer_spec) &&
           PyModule_AddStringConstant(module, "__version__", tslt_version()) == 0;
}

PyMODINIT_FUNC PyInit__core(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tenslate._core",
                                     .m_size = -1, .m_methods = functions};
    if (PyArray_ImportNumPyAPI() < 0)
        return NULL;
    PyObject *module = PyModule_Create(&definition);
    if (module && !fill(module))
        Py_CLEAR(module);
    return module;
}
