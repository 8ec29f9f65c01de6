/* TensorBase: a tensor's description, and the tensors derived from it. */
#include "binding.h"

/* Once a URL has been opened, even a small read may wait for a network. */
static bool may_wait;

void tslt_py_expect_waits(void) {
    may_wait = true;
}

bool tslt_py_is_lengthy(const tslt_tensor *tensor) {
    return may_wait || tslt_tensor_count(tensor) > TSLT_PY_BRIEF ||
           tslt_tensor_nnz(tensor) > TSLT_PY_BRIEF || tslt_tensor_dtype(tensor) == TSLT_STRING;
}

tslt_py_tensor *tslt_py_tensor_new(tslt_tensor *handle, bool made) {
    tslt_py_tensor *self = made ? (tslt_py_tensor *)PyType_GenericAlloc(tslt_py.tensor, 0) : NULL;
    if (!self) {
        tslt_tensor_release(handle);
        return NULL;
    }
    self->handle = handle;
    self->lengthy = tslt_py_is_lengthy(handle);
    return self;
}

static void dealloc(tslt_py_tensor *self) {
    tslt_tensor_release(self->handle);
    Py_XDECREF(self->origin);
    tslt_py_free((PyObject *)self);
}

/* Wraps what `parent.method(*arguments)` made, and remembers that for pickles. */
static PyObject *derive(tslt_py_tensor *parent, const char *method, PyObject *arguments,
                        tslt_tensor *handle, bool made) {
    tslt_py_tensor *self = tslt_py_tensor_new(handle, made);
    if (!self)
        return NULL;
    self->threads = parent->threads;
    self->lengthy |= parent->lengthy;
    if (parent->origin && !(self->origin = Py_BuildValue("(OsO)", parent, method, arguments)))
        Py_CLEAR(self);
    return (PyObject *)self;
}

/* `*out` is `axes`, or NULL for None. The library checks that they are a permutation. */
static bool parse_axes(const tslt_py_tensor *self, PyObject *sequence, size_t *axes,
                       const size_t **out) {
    *out = sequence == Py_None ? NULL : axes;
    tslt_py_shape given;
    if (!*out)
        return true;
    if (!tslt_py_parse_shape(sequence, &given))
        return false;
    if (given.rank != tslt_tensor_rank(self->handle))
        return tslt_py_refuse("%R does not list each axis of %R once", sequence, self);
    for (size_t i = 0; i < given.rank; i++)
        axes[i] = (size_t)given.sizes[i] + (given.sizes[i] < 0 ? given.rank : 0);
    return true;
}

static PyObject *cast(tslt_py_tensor *self, PyObject *arguments) {
    tslt_dtype dtype;
    int saturate;
    tslt_tensor *out = NULL;
    bool made = PyArg_ParseTuple(arguments, "O&p", tslt_py_parse_dtype, &dtype, &saturate) &&
                TSLT_PY_RUN(self->threads, self->lengthy,
                            tslt_tensor_cast(self->handle, dtype, saturate, &out, error));
    return derive(self, "_cast", arguments, out, made);
}

static PyObject *to_layout(tslt_py_tensor *self, PyObject *arguments) {
    tslt_layout layout;
    PyObject *sequence;
    size_t axes[TSLT_MAX_RANK];
    const size_t *order;
    tslt_tensor *out = NULL;
    bool made = PyArg_ParseTuple(arguments, "O&O", tslt_py_parse_layout, &layout, &sequence) &&
                parse_axes(self, sequence, axes, &order) &&
                (!order || layout == TSLT_CSF || tslt_py_refuse("only csf takes an axis_order")) &&
                TSLT_PY_RUN(self->threads, self->lengthy,
                            tslt_tensor_to_layout(self->handle, layout, order, &out, error));
    return derive(self, "_to_layout", arguments, out, made);
}

static PyObject *transpose(tslt_py_tensor *self, PyObject *arguments) {
    PyObject *sequence;
    size_t axes[TSLT_MAX_RANK];
    const size_t *order;
    tslt_tensor *out = NULL;
    bool made = PyArg_ParseTuple(arguments, "O", &sequence) &&
                parse_axes(self, sequence, axes, &order) &&
                TSLT_PY_RUN(self->threads, self->lengthy,
                            tslt_tensor_transpose(self->handle, order, &out, error));
    return derive(self, "_transpose", arguments, out, made);
}

/* Takes (start, count, step, drop) for each axis. */
static PyObject *slice(tslt_py_tensor *self, PyObject *arguments) {
    size_t rank = tslt_tensor_rank(self->handle);
    tslt_range ranges[TSLT_MAX_RANK];
    for (size_t i = 0; i < rank; i++) {
        PyObject *item = PyTuple_GetItem(arguments, i);
        long long start, count, step;
        int drop;
        if (!item || !PyArg_ParseTuple(item, "LLLp", &start, &count, &step, &drop))
            return NULL;
        ranges[i] = (tslt_range){start, count, step, drop};
    }
    tslt_tensor *out = NULL;
    bool made = TSLT_PY_RUN(self->threads, self->lengthy,
                            tslt_tensor_slice(self->handle, ranges, &out, error));
    return derive(self, "_slice", arguments, out, made);
}

static PyObject *named(tslt_py_tensor *self, PyObject *arguments) {
    PyObject *name, *sequence, *keep = PyList_New(0);
    tslt_string text, names[TSLT_MAX_RANK];
    const tslt_string *dim_names;
    tslt_tensor *out = NULL;
    bool made =
        keep && PyArg_ParseTuple(arguments, "OO", &name, &sequence) &&
        tslt_py_keep_text(name, keep, &text) &&
        tslt_py_dim_names(sequence, tslt_tensor_rank(self->handle), keep, names, &dim_names) &&
        TSLT_PY_RUN(self->threads, self->lengthy,
                    tslt_tensor_named(self->handle, text, dim_names, &out, error));
    Py_XDECREF(keep);
    return derive(self, "_named", arguments, out, made);
}

static PyObject *numpy(tslt_py_tensor *self, PyObject *arguments, PyObject *keywords) {
    PyObject *copy = Py_None;
    if ((keywords || PyTuple_Size(arguments)) &&
        !PyArg_ParseTupleAndKeywords(arguments, keywords, "|O:numpy", (char *[]){"copy", NULL},
                                     &copy))
        return NULL;
    return tslt_py_numpy(self, copy);
}

#define GETTER(name, value)                                                                        \
    static PyObject *get_##name(tslt_py_tensor *self, void *Py_UNUSED(closure)) {                  \
        const tslt_tensor *tensor = self->handle;                                                  \
        return value;                                                                              \
    }

static PyObject *dim_names_of(const tslt_tensor *tensor) {
    const tslt_string *names = tslt_tensor_dim_names(tensor);
    return names ? tslt_py_strs(names, tslt_tensor_rank(tensor)) : Py_NewRef(Py_None);
}

GETTER(name, tslt_py_str(tslt_tensor_name(tensor)))
GETTER(path, tslt_py_str(tslt_tensor_path(tensor)))
GETTER(dtype, PyUnicode_FromString(tslt_dtype_name(tslt_tensor_dtype(tensor))))
GETTER(encoding, Py_BuildValue("z", tslt_tensor_encoding(tensor)))
GETTER(shape, tslt_py_tuple(tslt_tensor_shape(tensor), tslt_tensor_rank(tensor)))
GETTER(ndim, PyLong_FromSize_t(tslt_tensor_rank(tensor)))
GETTER(dim_names, dim_names_of(tensor))
GETTER(layout, PyUnicode_FromString(tslt_layout_name(tslt_tensor_layout(tensor))))
GETTER(role, PyUnicode_FromString(tslt_role_name(tslt_tensor_role(tensor))))
GETTER(nnz, tslt_tensor_nnz(tensor) < 0 ? Py_NewRef(Py_None)
                                        : PyLong_FromLongLong(tslt_tensor_nnz(tensor)))
GETTER(fault, tslt_tensor_fault(tensor) ? tslt_py_str(tslt_string_of(tslt_tensor_fault(tensor)))
                                        : Py_NewRef(Py_None))

static PyObject *get_origin(tslt_py_tensor *self, void *Py_UNUSED(closure)) {
    return Py_NewRef(self->origin ? self->origin : Py_None);
}

static PyGetSetDef properties[] = {
    {"name", (getter)get_name, NULL, "Its name, unique in its file."},
    {"path", (getter)get_path, NULL, "Its place in the file, such as 'graph.initializer[0]'."},
    {"dtype", (getter)get_dtype, NULL, "The element type, named as in NumPy and ml_dtypes."},
    {"encoding", (getter)get_encoding, NULL, "How it is quantised, such as 'q4_k', or None."},
    {"shape", (getter)get_shape, NULL, "The size of each axis."},
    {"ndim", (getter)get_ndim, NULL, "The number of axes."},
    {"dim_names", (getter)get_dim_names, NULL, "A name for each axis, or None."},
    {"layout", (getter)get_layout, NULL, "'dense', 'coo', 'csr', 'csc' or 'csf'."},
    {"role", (getter)get_role, NULL, "'weight', 'constant' or 'state'."},
    {"nnz", (getter)get_nnz, NULL, "The stored entries of a sparse tensor, or None."},
    {"fault", (getter)get_fault, NULL, "Why it cannot be read, if opening showed that, or None."},
    {"_origin", (getter)get_origin},
    {0},
};

static PyMethodDef methods[] = {
    {"numpy", TSLT_PY_FUNCTION(numpy), METH_VARARGS | METH_KEYWORDS,
     "numpy($self, /, copy=None)\n--\n\n"
     "The values as a dense array: a read-only view where one exists, otherwise a copy.\n\n"
     "copy=True always gives a writable copy, and copy=False raises where there is no view."},
    {"_cast", TSLT_PY_FUNCTION(cast), METH_VARARGS},
    {"_named", TSLT_PY_FUNCTION(named), METH_VARARGS},
    {"_slice", TSLT_PY_FUNCTION(slice), METH_VARARGS},
    {"_sparse_copies", TSLT_PY_FUNCTION(tslt_py_sparse_copies), METH_NOARGS},
    {"_sparse_parts", TSLT_PY_FUNCTION(tslt_py_sparse_parts), METH_NOARGS},
    {"_to_arrow", TSLT_PY_FUNCTION(tslt_py_to_arrow), METH_O},
    {"_to_dlpack", TSLT_PY_FUNCTION(tslt_py_to_dlpack), METH_VARARGS},
    {"_to_layout", TSLT_PY_FUNCTION(to_layout), METH_VARARGS},
    {"_transpose", TSLT_PY_FUNCTION(transpose), METH_VARARGS},
    {0},
};

PyType_Spec tslt_py_tensor_spec = {
    "tenslate._core.TensorBase",
    sizeof(tslt_py_tensor),
    .flags = Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots =
        (PyType_Slot[]){
            {Py_tp_dealloc, dealloc}, {Py_tp_getset, properties}, {Py_tp_methods, methods}, {0}},
};
