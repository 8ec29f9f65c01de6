/* The jobs that write a file. Each takes its options as a dict, last. */
#include "binding.h"

#define WRITING (TSLT_JOB_OPEN | TSLT_JOB_WRITE)

typedef struct job {
    PyObject *path_owner;
    const char *path;
    tslt_py_options options;
    tslt_py_input input, weights, base;
} job;

static bool job_start(job *self, PyObject *path, PyObject *keywords, unsigned jobs) {
    *self = (job){0};
    if (!PyUnicode_FSConverter(path, &self->path_owner))
        return false;
    self->path = PyBytes_AsString(self->path_owner);
    return tslt_py_parse_options(keywords, jobs, &self->options);
}

static PyObject *job_finish(job *self, bool done) {
    tslt_py_input_close(&self->base);
    tslt_py_input_close(&self->weights);
    tslt_py_input_close(&self->input);
    tslt_options_free(self->options.library);
    Py_XDECREF(self->path_owner);
    return done ? Py_NewRef(Py_None) : NULL;
}

typedef tslt_status (*file_job)(const tslt_file *file, const char *path,
                                const tslt_options *options, tslt_error *error);

static bool job_run(const job *self, file_job work) {
    return TSLT_PY_RUN(self->options.threads, true,
                       work(self->input.handle, self->path, self->options.library, error));
}

static PyObject *run_on_file(PyObject *arguments, unsigned jobs, file_job work) {
    PyObject *source, *path, *keywords;
    if (!PyArg_ParseTuple(arguments, "OOO!", &source, &path, &PyDict_Type, &keywords))
        return NULL;
    job self;
    return job_finish(&self, job_start(&self, path, keywords, jobs) &&
                                 tslt_py_input_open(source, &self.options, &self.input) &&
                                 job_run(&self, work));
}

static tslt_tensor *wrap_named(PyObject *name, PyObject *value) {
    tslt_string text;
    PyObject *owner = tslt_py_text(name, &text);
    tslt_tensor *nameless = owner ? tslt_py_wrap(value) : NULL, *named = NULL;
    if (nameless &&
        !TSLT_PY_RUN(0, false, tslt_tensor_named(nameless, text, NULL, &named, error))) {
        tslt_tensor_release(named);
        named = NULL;
    }
    tslt_tensor_release(nameless);
    Py_XDECREF(owner);
    return named;
}

/* Raises the pending exception again with the tensor's name in it. */
static bool blame(PyObject *name) {
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    PyErr_NormalizeException(&type, &exception, &traceback);
    Py_XDECREF(tslt_py_hook("blame", "(OO)", exception, name));
    PyErr_Restore(type, exception, traceback);
    return false;
}

static bool wrap_items(PyObject *items, size_t count, tslt_tensor **tensors) {
    for (size_t i = 0; i < count; i++) {
        PyObject *name, *value;
        if (!PyArg_UnpackTuple(PyList_GetItem(items, i), "an item", 2, 2, &name, &value))
            return false;
        if (!(tensors[i] = wrap_named(name, value)))
            return blame(name);
    }
    return true;
}

/* Makes a file of a mapping of names to arrays. */
static bool compose(PyObject *mapping, const tslt_pair *metadata, size_t metadata_count,
                    tslt_py_input *out) {
    PyObject *items = PyMapping_Items(mapping);
    if (!items)
        return false;
    size_t count = PyList_Size(items);
    tslt_tensor **tensors = PyMem_Calloc(count + 1, sizeof *tensors);
    if (!tensors)
        PyErr_NoMemory();
    bool done = tensors && wrap_items(items, count, tensors) &&
                TSLT_PY_RUN(0, false,
                            tslt_file_compose((const tslt_tensor *const *)tensors, count, metadata,
                                              metadata_count, &out->handle, error));
    for (size_t i = 0; tensors && i < count; i++)
        tslt_tensor_release(tensors[i]);
    PyMem_Free(tensors);
    Py_DECREF(items);
    return done;
}

static PyObject *save(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *path, *tensors, *metadata, *keywords;
    if (!PyArg_ParseTuple(arguments, "OOOO!", &path, &tensors, &metadata, &PyDict_Type, &keywords))
        return NULL;
    job self = {0};
    PyObject *keep = PyList_New(0);
    size_t count;
    tslt_pair *pairs = keep ? tslt_py_pairs(metadata, keep, &count) : NULL;
    bool done = pairs && job_start(&self, path, keywords, TSLT_JOB_WRITE | TSLT_JOB_CONVERT) &&
                compose(tensors, pairs, count, &self.input) && job_run(&self, tslt_file_save);
    job_finish(&self, false);
    PyMem_Free(pairs);
    Py_XDECREF(keep);
    return done ? Py_NewRef(Py_None) : NULL;
}

typedef tslt_status (*path_job)(const char *input, const char *output, const tslt_options *options,
                                tslt_error *error);

static PyObject *run_on_source(PyObject *arguments, unsigned jobs, path_job on_path,
                               file_job on_file) {
    PyObject *source, *path, *keywords, *input = NULL;
    if (!PyArg_ParseTuple(arguments, "OOO!", &source, &path, &PyDict_Type, &keywords))
        return NULL;
    if (!tslt_py_is_path(source))
        return run_on_file(arguments, jobs, on_file);
    job self;
    bool done = job_start(&self, path, keywords, jobs) && PyUnicode_FSConverter(source, &input);
    const char *input_path = done ? PyBytes_AsString(input) : NULL;
    done = done && TSLT_PY_RUN(self.options.threads, true,
                               on_path(input_path, self.path, self.options.library, error));
    Py_XDECREF(input);
    return job_finish(&self, done);
}

/* A file that the job opens itself gets one note of what is dropped, not another on opening. */
static PyObject *convert(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return run_on_source(arguments, WRITING | TSLT_JOB_CONVERT, tslt_convert, tslt_file_save);
}

bool tslt_py_weights_open(PyObject *weights, int threads, tslt_py_input *out) {
    if (PyDict_Check(weights))
        return compose(weights, NULL, 0, out);
    /* The option "from" describes the model alone. */
    tslt_py_options options = {.threads = threads};
    return weights == Py_None || tslt_py_input_open(weights, &options, out);
}

static PyObject *edit(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *source, *path, *weights, *base, *keywords;
    if (!PyArg_ParseTuple(arguments, "OOOOO!", &source, &path, &weights, &base, &PyDict_Type,
                          &keywords))
        return NULL;
    job self;
    bool done =
        job_start(&self, path, keywords, WRITING | TSLT_JOB_EDIT) &&
        tslt_py_input_open(source, &self.options, &self.input) &&
        tslt_py_weights_open(weights, self.options.threads, &self.weights) &&
        tslt_py_weights_open(base, self.options.threads, &self.base) &&
        TSLT_PY_RUN(self.options.threads, true,
                    tslt_file_edit_from(self.input.handle, self.weights.handle, self.base.handle,
                                        self.path, self.options.library, error));
    return job_finish(&self, done);
}

static PyObject *report(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return run_on_source(arguments, WRITING, tslt_report, tslt_file_report);
}

static PyObject *dump(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return run_on_file(arguments, WRITING, tslt_file_dump);
}

static PyObject *pack(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *source, *path, *keywords;
    if (!PyArg_ParseTuple(arguments, "O&OO!", PyUnicode_FSConverter, &source, &path, &PyDict_Type,
                          &keywords))
        return NULL;
    const char *json_path = PyBytes_AsString(source);
    job self;
    bool done = job_start(&self, path, keywords, TSLT_JOB_WRITE) &&
                TSLT_PY_RUN(self.options.threads, true,
                            tslt_pack(json_path, self.path, self.options.library, error));
    Py_DECREF(source);
    return job_finish(&self, done);
}

/* Gives the format of the parts. */
static PyObject *prepare_shards(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *source, *path, *keywords;
    if (!PyArg_ParseTuple(arguments, "OOO!", &source, &path, &PyDict_Type, &keywords))
        return NULL;
    job self;
    const char *format = NULL;
    bool done = job_start(&self, path, keywords, TSLT_JOB_CONVERT | TSLT_JOB_WRITE) &&
                tslt_py_input_open(source, &self.options, &self.input) &&
                TSLT_PY_RUN(self.options.threads, true,
                            tslt_shards_prepare(self.input.handle, self.path, self.options.library,
                                                &format, error));
    Py_XDECREF(job_finish(&self, done));
    return done ? PyUnicode_FromString(format) : NULL;
}

/* Takes the parts as a tuple of bytes. */
static PyObject *join_shards(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *source, *tuple, *path, *keywords;
    if (!PyArg_ParseTuple(arguments, "OO!OO!", &source, &PyTuple_Type, &tuple, &path, &PyDict_Type,
                          &keywords))
        return NULL;
    size_t count = PyTuple_Size(tuple);
    const char **parts = PyMem_Calloc(count + 1, sizeof *parts);
    if (!parts)
        return PyErr_NoMemory();
    job self;
    bool done = job_start(&self, path, keywords, TSLT_JOB_CONVERT | TSLT_JOB_WRITE) &&
                tslt_py_input_open(source, &self.options, &self.input);
    for (size_t i = 0; done && i < count; i++)
        done = PyArg_Parse(PyTuple_GetItem(tuple, i), "y", &parts[i]);
    done = done && TSLT_PY_RUN(self.options.threads, true,
                               tslt_shards_join_like(self.input.handle, parts, count, self.path,
                                                     self.options.library, error));
    PyMem_Free(parts);
    return job_finish(&self, done);
}

PyMethodDef tslt_py_job_functions[] = {
    {"prepare_shards", prepare_shards, METH_VARARGS},
    {"join_shards", join_shards, METH_VARARGS},
    {"save", save, METH_VARARGS},
    {"convert", convert, METH_VARARGS},
    {"edit", edit, METH_VARARGS},
    {"report", report, METH_VARARGS},
    {"dump", dump, METH_VARARGS},
    {"pack", pack, METH_VARARGS},
    {0},
};
