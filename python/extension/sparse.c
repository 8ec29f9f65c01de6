/* A sparse tensor's arrays, to and from NumPy. */
#include "binding.h"

static PyObject *index_views(tslt_py_tensor *owner, const tslt_index *indexes, size_t count) {
    PyObject *tuple = PyTuple_New(count);
    for (size_t i = 0; tuple && i < count; i++) {
        const tslt_index *index = &indexes[i];
        PyObject *view = tslt_py_view(owner, index->dtype, 1, &(int64_t){(int64_t)index->count},
                                      &index->stride, index->data);
        if (!view || PyTuple_SetItem(tuple, i, view) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

static size_t indices_count(tslt_layout layout, size_t rank) {
    return layout == TSLT_CSR || layout == TSLT_CSC ? 1 : rank;
}

static size_t indptr_count(tslt_layout layout, size_t rank) {
    return layout == TSLT_COO ? 0 : layout == TSLT_CSF ? rank - 1 : 1;
}

static PyObject *axis_order_of(const tslt_sparse *sparse, size_t rank) {
    if (sparse->layout != TSLT_CSF || !sparse->axis_order)
        Py_RETURN_NONE;
    return tslt_py_tuple((const int64_t *)sparse->axis_order, rank);
}

static PyObject *decode_values(const tslt_py_tensor *tensor, const tslt_sparse *sparse) {
    tslt_array stored = {.dtype = tslt_tensor_dtype(tensor->handle),
                         .rank = 1,
                         .shape = &(int64_t){(int64_t)sparse->nnz},
                         .data = sparse->values,
                         .size = sparse->values_size};
    tslt_tensor *values = NULL;
    PyObject *array = NULL;
    if (TSLT_PY_RUN(0, false, tslt_tensor_wrap(&stored, NULL, NULL, &values, error)))
        tslt_py_read((const tslt_tensor *[]){values}, 1, tensor->threads, tensor->lengthy, &array);
    tslt_tensor_release(values);
    return array;
}

/* Gives (values, indices, indptr, axis_order, last duplicate wins, canonical). */
static PyObject *parts_of(tslt_py_tensor *tensor, bool checks_sums) {
    const tslt_sparse *sparse;
    if (!TSLT_PY_RUN(tensor->threads, tensor->lengthy,
                     tslt_tensor_sparse(tensor->handle, &sparse, error)))
        return NULL;
    if (checks_sums && !sparse->canonical &&
        !TSLT_PY_RUN(tensor->threads, tensor->lengthy,
                     tslt_tensor_check_sums(tensor->handle, error)))
        return NULL;
    tslt_dtype dtype = tslt_tensor_dtype(tensor->handle);
    size_t rank = tslt_tensor_rank(tensor->handle);
    int64_t nnz = (int64_t)sparse->nnz;
    PyObject *values = tslt_py_is_plain(dtype)
                           ? tslt_py_view(tensor, dtype, 1, &nnz, NULL, sparse->values)
                           : decode_values(tensor, sparse);
    PyObject *indices =
        values ? index_views(tensor, sparse->indices, indices_count(sparse->layout, rank)) : NULL;
    PyObject *indptr =
        indices ? index_views(tensor, sparse->indptr, indptr_count(sparse->layout, rank)) : NULL;
    return Py_BuildValue("(NNNNNN)", values, indices, indptr,
                         indptr ? axis_order_of(sparse, rank) : NULL,
                         PyBool_FromLong(sparse->duplicates == TSLT_DUPLICATES_LAST),
                         PyBool_FromLong(sparse->canonical));
}

PyObject *tslt_py_sparse_parts(tslt_py_tensor *tensor, PyObject *Py_UNUSED(unused)) {
    return parts_of(tensor, true);
}

static void make_writable(PyObject *array) {
    PyArray_ENABLEFLAGS((PyArrayObject *)array, NPY_ARRAY_WRITEABLE);
}

/* The same, as writable arrays that are free of the tensor. */
PyObject *tslt_py_sparse_copies(tslt_py_tensor *tensor, PyObject *Py_UNUSED(unused)) {
    tslt_tensor *handle = NULL;
    bool made = TSLT_PY_RUN(tensor->threads, tensor->lengthy,
                            tslt_tensor_copy_sparse(tensor->handle, &handle, error));
    tslt_py_tensor *copy = tslt_py_tensor_new(handle, made);
    PyObject *parts = copy ? parts_of(copy, false) : NULL;
    Py_XDECREF((PyObject *)copy);
    if (!parts)
        return NULL;
    make_writable(PyTuple_GetItem(parts, 0));
    for (Py_ssize_t part = 1; part <= 2; part++)
        for (Py_ssize_t i = 0; i < PyTuple_Size(PyTuple_GetItem(parts, part)); i++)
            make_writable(PyTuple_GetItem(PyTuple_GetItem(parts, part), i));
    return parts;
}

/* Borrowed from `keep`: the object as a little-endian vector, copied only if it must be. */
static PyArrayObject *keep_vector(PyObject *object, int requirements, PyObject *keep) {
    const PyArrayObject *given = (PyArrayObject *)object;
    bool fits = PyArray_CheckExact(object) && PyArray_NDIM(given) == 1 &&
                PyArray_CHKFLAGS(given, requirements) && PyArray_ISNOTSWAPPED(given);
    PyObject *array =
        fits ? Py_NewRef(object)
             : PyArray_CheckFromAny(object, NULL, 1, 1, requirements | NPY_ARRAY_NOTSWAPPED, NULL);
    bool kept = array && PyList_Append(keep, array) == 0;
    Py_XDECREF(array);
    return kept ? (PyArrayObject *)array : NULL;
}

static bool parse_indexes(PyObject *tuple, size_t count, PyObject *keep, tslt_index *out) {
    if ((size_t)PyTuple_Size(tuple) != count)
        return tslt_py_refuse("expected %zu index arrays, not %zd", count, PyTuple_Size(tuple));
    for (size_t i = 0; i < count; i++) {
        PyArrayObject *array = keep_vector(PyTuple_GetItem(tuple, i), 0, keep);
        if (!array || !tslt_py_dtype_of(array, &out[i].dtype))
            return false;
        out[i].data = PyArray_DATA(array);
        out[i].count = PyArray_DIM(array, 0);
        out[i].stride = PyArray_STRIDE(array, 0);
    }
    return true;
}

static bool parse_values(PyObject *object, PyObject *keep, tslt_dtype *dtype, tslt_sparse *out) {
    PyArrayObject *array = keep_vector(object, NPY_ARRAY_C_CONTIGUOUS, keep);
    if (!array || !tslt_py_dtype_of(array, dtype))
        return false;
    out->nnz = PyArray_DIM(array, 0);
    out->values = PyArray_DATA(array);
    out->values_size = PyArray_NBYTES(array);
    if (tslt_py_is_plain(*dtype))
        return true;
    PyObject *bytes = tslt_py_encode(array, *dtype);
    bool kept = bytes && PyList_Append(keep, bytes) == 0;
    if (kept) {
        out->values = PyBytes_AsString(bytes);
        out->values_size = PyBytes_Size(bytes);
    }
    Py_XDECREF(bytes);
    return kept;
}

static bool parse_axis_order(PyObject *sequence, size_t rank, tslt_py_shape *order) {
    if (sequence != Py_None)
        return tslt_py_parse_shape(sequence, order) &&
               (order->rank == rank || tslt_py_refuse("axis_order must list %zu axes", rank));
    for (size_t i = 0; i < rank; i++)
        order->sizes[i] = (int64_t)i;
    return true;
}

/* The arguments of wrap_sparse: the layout, the shape, and what tslt_py_sparse_parts gives. */
typedef struct parts {
    tslt_layout layout;
    tslt_py_shape shape;
    PyObject *values, *indices, *indptr, *axis_order;
    int last_wins;
} parts;

static tslt_tensor *wrap_parts(const parts *given) {
    tslt_index indices[TSLT_MAX_RANK], indptr[TSLT_MAX_RANK];
    tslt_py_shape order;
    tslt_sparse sparse = {given->layout, .indices = indices, .indptr = indptr,
                          .axis_order = (const size_t *)order.sizes,
                          .duplicates =
                              given->last_wins ? TSLT_DUPLICATES_LAST : TSLT_DUPLICATES_SUM};
    size_t rank = given->shape.rank;
    PyObject *keep = PyList_New(0);
    tslt_dtype dtype;
    if (!keep || !parse_values(given->values, keep, &dtype, &sparse) ||
        !parse_indexes(given->indices, indices_count(given->layout, rank), keep, indices) ||
        !parse_indexes(given->indptr, indptr_count(given->layout, rank), keep, indptr) ||
        !parse_axis_order(given->axis_order, rank, &order)) {
        Py_XDECREF(keep);
        return NULL;
    }
    tslt_tensor *out = NULL;
    if (TSLT_PY_RUN(0, sparse.nnz > TSLT_PY_BRIEF,
                    tslt_tensor_wrap_sparse(dtype, rank, given->shape.sizes, &sparse,
                                            tslt_py_release, keep, &out, error)))
        return out;
    tslt_tensor_release(out);
    return NULL;
}

static PyObject *wrap_sparse(PyObject *Py_UNUSED(module), PyObject *arguments) {
    parts given = {.axis_order = Py_None};
    if (!PyArg_ParseTuple(arguments, "O&O&OO!O!|Op", tslt_py_parse_layout, &given.layout,
                          tslt_py_parse_shape, &given.shape, &given.values, &PyTuple_Type,
                          &given.indices, &PyTuple_Type, &given.indptr, &given.axis_order,
                          &given.last_wins))
        return NULL;
    tslt_tensor *tensor = wrap_parts(&given);
    return (PyObject *)tslt_py_tensor_new(tensor, tensor);
}

/* The classes of scipy.sparse that have been met, for CSR and CSC. Reading their attributes from
 * Python would take as long as SciPy's whole conversion of a small matrix. */
static PyObject *compressed_classes;

enum {
    SHAPE,
    DATA,
    INDICES,
    INDPTR,
    ATTRIBUTE_COUNT
};
static PyObject *attribute_names[ATTRIBUTE_COUNT];

static PyObject *learn_compressed(PyObject *Py_UNUSED(module), PyObject *arguments) {
    static const char *const names[] = {"shape", "data", "indices", "indptr"};
    PyObject *class;
    tslt_layout layout;
    if (!PyArg_ParseTuple(arguments, "OO&", &class, tslt_py_parse_layout, &layout))
        return NULL;
    for (size_t i = 0; i < ATTRIBUTE_COUNT; i++)
        if (!attribute_names[i] && !(attribute_names[i] = PyUnicode_InternFromString(names[i])))
            return NULL;
    if (!compressed_classes && !(compressed_classes = PyDict_New()))
        return NULL;
    PyObject *number = PyLong_FromLong(layout);
    bool done = number && PyDict_SetItem(compressed_classes, class, number) == 0;
    Py_XDECREF(number);
    return done ? Py_NewRef(Py_None) : NULL;
}

bool tslt_py_wrap_compressed(PyObject *object, tslt_tensor **out) {
    PyObject *layout =
        compressed_classes ? PyDict_GetItem(compressed_classes, (PyObject *)Py_TYPE(object)) : NULL;
    if (!layout)
        return false;
    PyObject *found[ATTRIBUTE_COUNT];
    size_t count = 0;
    while (count < ATTRIBUTE_COUNT &&
           (found[count] = PyObject_GetAttr(object, attribute_names[count])))
        count++;
    parts given = {(tslt_layout)PyLong_AsLong(layout), .axis_order = Py_None};
    bool parsed = count == ATTRIBUTE_COUNT && tslt_py_parse_shape(found[SHAPE], &given.shape);
    bool is_matrix = parsed && given.shape.rank == 2;
    *out = NULL;
    if (is_matrix && (given.indices = PyTuple_Pack(1, found[INDICES])) &&
        (given.indptr = PyTuple_Pack(1, found[INDPTR]))) {
        given.values = found[DATA];
        *out = wrap_parts(&given);
    }
    Py_XDECREF(given.indices);
    Py_XDECREF(given.indptr);
    while (count)
        Py_DECREF(found[--count]);
    return is_matrix || !parsed;
}

PyMethodDef tslt_py_sparse_functions[] = {
    {"learn_compressed", learn_compressed, METH_VARARGS, NULL},
    {"wrap_sparse", wrap_sparse, METH_VARARGS, NULL},
    {0},
};
