/* FileBase, and opening a path or a buffer. */
#include "binding.h"

#include <unistd.h>

bool tslt_py_is_path(PyObject *source) {
    return !PyObject_CheckBuffer(source) && !PyObject_TypeCheck(source, tslt_py.file_base);
}

static bool open_path(PyObject *source, const tslt_py_options *options, tslt_file **out) {
    PyObject *path;
    if (!PyUnicode_FSConverter(source, &path))
        return false;
    const char *text = PyBytes_AsString(path);
    bool opened =
        TSLT_PY_RUN(options->threads, true, tslt_file_open(text, options->library, out, error));
    Py_DECREF(path);
    return opened;
}

static bool open_buffer(PyObject *source, const tslt_py_options *options, tslt_file **out) {
    /* A memoryview stops a bytearray from being resized, and an mmap from being closed. */
    PyObject *owner = PyBytes_Check(source) ? Py_NewRef(source) : PyMemoryView_FromObject(source);
    Py_buffer buffer;
    if (!owner || PyObject_GetBuffer(owner, &buffer, PyBUF_SIMPLE) < 0) {
        Py_XDECREF(owner);
        return false;
    }
    const void *data = buffer.buf;
    size_t size = buffer.len;
    PyBuffer_Release(&buffer);
    return TSLT_PY_RUN(
        options->threads, size > TSLT_PY_BRIEF,
        tslt_file_open_memory(data, size, tslt_py_release, owner, options->library, out, error));
}

static bool is_open(const tslt_py_file *self) {
    return !self->closed || tslt_py_refuse("the file is closed");
}

bool tslt_py_input_open(PyObject *source, const tslt_py_options *options, tslt_py_input *out) {
    *out = (tslt_py_input){0};
    if (PyObject_CheckBuffer(source))
        return open_buffer(source, options, &out->handle);
    if (tslt_py_is_path(source))
        return open_path(source, options, &out->handle);
    tslt_py_file *file = (tslt_py_file *)source;
    if (!is_open(file))
        return false;
    file->users++;
    *out = (tslt_py_input){file->handle, file};
    return true;
}

static void close_if_unused(tslt_py_file *self) {
    tslt_file *handle = self->handle;
    if (self->closed && !self->users && handle) {
        self->handle = NULL;
        tslt_file_close(handle);
    }
}

void tslt_py_input_close(tslt_py_input *input) {
    if (input->borrowed) {
        input->borrowed->users--;
        close_if_unused(input->borrowed);
    } else {
        tslt_file_close(input->handle);
    }
}

/* So that a pickle still finds the file after a change of folder. */
static bool remember_path(tslt_py_file *self, PyObject *source) {
    PyObject *path;
    if (!PyUnicode_FSConverter(source, &path))
        return false;
    const char *text = PyBytes_AsString(path);
    char folder[PATH_MAX];
    char *url;
    bool done = tslt_file_url(self->handle, &url, NULL) == TSLT_OK;
    if (!done)
        PyErr_NoMemory();
    else if (url)
        done = !*url || (self->path = PyBytes_FromString(url)) != NULL;
    else if (*text == '/')
        self->path = Py_NewRef(path);
    else if (strcmp(text, "-") != 0 && getcwd(folder, sizeof folder))
        done = (self->path = PyBytes_FromFormat("%s/%s", folder, text)) != NULL;
    self->stamp = tslt_file_stamp(self->handle);
    if (url)
        tslt_py_expect_waits();
    tslt_free(url);
    Py_DECREF(path);
    return done;
}

static bool is_table(PyObject *source) {
    return !PyUnicode_Check(source) && PyObject_HasAttrString(source, "__arrow_c_stream__");
}

static PyObject *open_file(PyObject *Py_UNUSED(module), PyObject *arguments, PyObject *keywords) {
    PyObject *source;
    tslt_py_options options;
    if (!PyArg_UnpackTuple(arguments, "open", 1, 1, &source) ||
        !tslt_py_parse_options(keywords, TSLT_JOB_OPEN, &options))
        return NULL;
    tslt_py_file *self = (tslt_py_file *)PyType_GenericAlloc(tslt_py.file, 0);
    bool opened =
        self && (PyObject_CheckBuffer(source) ? open_buffer(source, &options, &self->handle)
                 : is_table(source)
                     ? tslt_py_open_table(source, options.threads, &self->handle)
                     : open_path(source, &options, &self->handle) && remember_path(self, source));
    tslt_options_free(options.library);
    if (opened && self->path && keywords)
        opened = (self->keywords = PyDict_Copy(keywords)) != NULL;
    if (opened)
        self->threads = options.threads;
    else
        Py_CLEAR(self);
    return (PyObject *)self;
}

static PyObject *select_tensors(tslt_py_file *self, PyObject *keywords) {
    tslt_py_options options;
    if (!tslt_py_parse_options(keywords, TSLT_JOB_CONVERT, &options))
        return NULL;
    tslt_py_input input = {0};
    tslt_py_file *selected = (tslt_py_file *)PyType_GenericAlloc(tslt_py.file, 0);
    if (selected && tslt_py_input_open((PyObject *)self, &options, &input) &&
        TSLT_PY_RUN(options.threads, true,
                    tslt_file_select(input.handle, options.library, &selected->handle, error)))
        selected->threads = options.threads;
    else
        Py_CLEAR(selected);
    tslt_py_input_close(&input);
    tslt_options_free(options.library);
    return (PyObject *)selected;
}

static PyObject *close_file(tslt_py_file *self, PyObject *Py_UNUSED(arguments)) {
    self->closed = true;
    close_if_unused(self);
    Py_RETURN_NONE;
}

static PyObject *enter(tslt_py_file *self, PyObject *Py_UNUSED(arguments)) {
    return is_open(self) ? Py_NewRef((PyObject *)self) : NULL;
}

static void dealloc(tslt_py_file *self) {
    self->closed = true;
    close_if_unused(self);
    Py_XDECREF(self->path);
    Py_XDECREF(self->keywords);
    tslt_py_free((PyObject *)self);
}

static PyObject *tensor_of(tslt_py_file *self, const tslt_tensor *handle) {
    tslt_py_tensor *tensor = tslt_py_tensor_new(tslt_tensor_retain(handle), true);
    if (tensor) {
        tensor->threads = self->threads;
        tensor->origin = self->path ? Py_NewRef((PyObject *)self) : NULL;
    }
    return (PyObject *)tensor;
}

/* `*out` is NULL if no tensor has that name or path. */
static bool find(tslt_py_file *self, PyObject *key, const tslt_tensor **out) {
    *out = NULL;
    if (!PyUnicode_Check(key))
        return is_open(self);
    tslt_string name;
    PyObject *owner = tslt_py_text(key, &name);
    bool searched = owner && is_open(self);
    if (searched && tslt_file_find(self->handle, name, out, NULL) != TSLT_OK)
        *out = NULL;
    Py_XDECREF(owner);
    return searched;
}

static PyObject *subscript(tslt_py_file *self, PyObject *key) {
    const tslt_tensor *tensor;
    if (!find(self, key, &tensor))
        return NULL;
    if (tensor)
        return tensor_of(self, tensor);
    PyObject *arguments = PyTuple_Pack(1, key);
    if (arguments)
        PyErr_SetObject(PyExc_KeyError, arguments);
    Py_XDECREF(arguments);
    return NULL;
}

static int contains(tslt_py_file *self, PyObject *key) {
    const tslt_tensor *tensor;
    return find(self, key, &tensor) ? tensor != NULL : -1;
}

static Py_ssize_t length(tslt_py_file *self) {
    return is_open(self) ? (Py_ssize_t)tslt_file_tensor_count(self->handle) : -1;
}

typedef PyObject *(*item_maker)(tslt_py_file *self, size_t index);

/* Allocating may run a finalizer or another thread, which may close the file. */
static PyObject *list_of(tslt_py_file *self, size_t (*count_of)(const tslt_file *),
                         item_maker make) {
    tslt_py_input input;
    if (!tslt_py_input_open((PyObject *)self, &(tslt_py_options){0}, &input))
        return NULL;
    size_t count = count_of(input.handle);
    PyObject *list = PyList_New(count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *item = make(self, i);
        if (!item || PyList_SetItem(list, i, item) < 0)
            Py_CLEAR(list);
    }
    tslt_py_input_close(&input);
    return list;
}

static PyObject *name_at(tslt_py_file *self, size_t index) {
    return tslt_py_str(tslt_tensor_name(tslt_file_tensor_at(self->handle, index)));
}

static PyObject *tensor_at(tslt_py_file *self, size_t index) {
    return tensor_of(self, tslt_file_tensor_at(self->handle, index));
}

static PyObject *data_file_at(tslt_py_file *self, size_t index) {
    const tslt_data_file *file = tslt_file_data_file_at(self->handle, index);
    return Py_BuildValue("(NKz)", tslt_py_str(file->location), (unsigned long long)file->size,
                         file->fault);
}

static size_t metadata_count(const tslt_file *file) {
    size_t count;
    tslt_file_metadata(file, &count);
    return count;
}

/* It has no origin, since a pickle could not find it by name. */
static PyObject *typed_value_at(tslt_py_file *self, size_t index) {
    const tslt_tensor *value = tslt_file_metadata_value(self->handle, index);
    return value ? (PyObject *)tslt_py_tensor_new(tslt_tensor_retain(value), true)
                 : Py_NewRef(Py_None);
}

static PyObject *typed_values(tslt_py_file *self, PyObject *Py_UNUSED(arguments)) {
    return list_of(self, metadata_count, typed_value_at);
}

static PyObject *names(tslt_py_file *self, PyObject *Py_UNUSED(arguments)) {
    return list_of(self, tslt_file_tensor_count, name_at);
}

static PyObject *tensors(tslt_py_file *self, PyObject *Py_UNUSED(arguments)) {
    return list_of(self, tslt_file_tensor_count, tensor_at);
}

static PyObject *data_files(tslt_py_file *self, PyObject *Py_UNUSED(arguments)) {
    return list_of(self, tslt_file_data_file_count, data_file_at);
}

static PyObject *shard_at(tslt_py_file *self, size_t index) {
    return PyLong_FromSsize_t((Py_ssize_t)tslt_file_shard_of(self->handle, index));
}

/* For each tensor, the place of its shard among the data files, or -1. */
static PyObject *shards(tslt_py_file *self, PyObject *Py_UNUSED(arguments)) {
    return list_of(self, tslt_file_tensor_count, shard_at);
}

static PyObject *get_pairs(tslt_py_file *self, void *closure) {
    const tslt_pair *(*pairs_of)(const tslt_file *, size_t *) = closure;
    tslt_py_input input;
    if (!tslt_py_input_open((PyObject *)self, &(tslt_py_options){0}, &input))
        return NULL;
    size_t count;
    const tslt_pair *pairs = pairs_of(input.handle, &count);
    PyObject *dict = tslt_py_dict(pairs, count);
    tslt_py_input_close(&input);
    return dict;
}

static PyObject *get_imports(tslt_py_file *self, void *Py_UNUSED(closure)) {
    tslt_py_input input;
    if (!tslt_py_input_open((PyObject *)self, &(tslt_py_options){0}, &input))
        return NULL;
    size_t count;
    const tslt_string *imports = tslt_file_imports(input.handle, &count);
    PyObject *list = tslt_py_list(imports, count, tslt_py_str_at);
    tslt_py_input_close(&input);
    return list;
}

static PyObject *get_format(tslt_py_file *self, void *Py_UNUSED(closure)) {
    return is_open(self) ? PyUnicode_FromString(tslt_file_format(self->handle)) : NULL;
}

static PyObject *get_closed(tslt_py_file *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(self->closed);
}

static PyObject *get_reference(tslt_py_file *self, void *Py_UNUSED(closure)) {
    if (!self->path)
        Py_RETURN_NONE;
    return Py_BuildValue("(NNK)", PyUnicode_DecodeFSDefault(PyBytes_AsString(self->path)),
                         self->keywords ? Py_NewRef(self->keywords) : PyDict_New(),
                         (unsigned long long)self->stamp);
}

static PyGetSetDef properties[] = {
    {"format", (getter)get_format, NULL, "'onnx', 'safetensors' and so on."},
    {"closed", (getter)get_closed, NULL, "True after close()."},
    {"metadata", (getter)get_pairs, NULL, "The user's keys and values.", tslt_file_metadata},
    {"properties", (getter)get_pairs, NULL, "What the format records, such as 'producer'.",
     tslt_file_properties},
    {"imports", (getter)get_imports, NULL, "What loading the file's pickles would import."},
    {"inputs", (getter)get_pairs, NULL, "A graph's inputs, each with its type.", tslt_file_inputs},
    {"outputs", (getter)get_pairs, NULL, "A graph's outputs, each with its type.",
     tslt_file_outputs},
    {"_reference", (getter)get_reference},
    {0},
};

static PyMethodDef methods[] = {
    {"close", TSLT_PY_FUNCTION(close_file), METH_NOARGS,
     "close($self, /)\n--\n\nLets go of the file. Its tensors and views stay valid."},
    {"__enter__", TSLT_PY_FUNCTION(enter), METH_NOARGS},
    {"__exit__", TSLT_PY_FUNCTION(close_file), METH_VARARGS},
    {"_data_files", TSLT_PY_FUNCTION(data_files), METH_NOARGS},
    {"_names", TSLT_PY_FUNCTION(names), METH_NOARGS},
    {"_nodes", TSLT_PY_FUNCTION(tslt_py_nodes), METH_NOARGS},
    {"_select", TSLT_PY_FUNCTION(select_tensors), METH_O},
    {"_shards", TSLT_PY_FUNCTION(shards), METH_NOARGS},
    {"_tensors", TSLT_PY_FUNCTION(tensors), METH_NOARGS},
    {"_typed_values", TSLT_PY_FUNCTION(typed_values), METH_NOARGS},
    {0},
};

PyType_Spec tslt_py_file_spec = {
    "tenslate._core.FileBase",
    sizeof(tslt_py_file),
    .flags = Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = (PyType_Slot[]){{Py_tp_dealloc, dealloc},
                             {Py_tp_getset, properties},
                             {Py_tp_methods, methods},
                             {Py_mp_subscript, subscript},
                             {Py_mp_length, length},
                             {Py_sq_contains, contains},
                             {0}},
};

PyMethodDef tslt_py_file_functions[] = {
    {"open", TSLT_PY_FUNCTION(open_file), METH_VARARGS | METH_KEYWORDS,
     "open($module, source, /, **options)\n--\n\n"
     "Opens a path, a buffer that holds a file, or an Arrow table in memory, as a mapping of names "
     "to lazy tensors.\n\n"
     "Only metadata is read. The format is recognised by content unless format= names it."},
    {0},
};
