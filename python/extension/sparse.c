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

/* Gives (values, indices, indptr, axis_order, last duplicate wins, canonical). */
PyObject *tslt_py_sparse_parts(tslt_py_tensor *tensor, PyObject *Py_UNUSED(unused)) {
    const tslt_sparse *sparse;
    if (!TSLT_PY_RUN(tensor->threads, tensor->lengthy,
                     tslt_tensor_sparse(tensor->handle, &sparse, error)))
        return NULL;
    tslt_dtype dtype = tslt_tensor_dtype(tensor->handle);
    size_t rank = tslt_tensor_rank(tensor->handle);
    int64_t nnz = (int64_t)sparse->nnz;
    PyObject *values = tslt_py_is_plain(dtype)
                           ? tslt_py_view(tensor, dtype, 1, &nnz, NULL, sparse->values)
                           : tslt_py_decode(dtype, 1, &nnz, sparse->values, sparse->values_size);
    PyObject *indices =
        values ? index_views(tensor, sparse->indices, indices_count(sparse->layout, rank)) : NULL;
    PyObject *indptr =
        indices ? index_views(tensor, sparse->indptr, indptr_count(sparse->layout, rank)) : NULL;
    return Py_BuildValue("(NNNNNN)", values, indices, indptr,
                         indptr ? axis_order_of(sparse, rank) : NULL,
                         PyBool_FromLong(sparse->duplicates == TSLT_DUPLICATES_LAST),
                         PyBool_FromLong(sparse->canonical));
}

/* Borrowed from `keep`: the object as a little-endian vector, copied only if it must be. */
static PyArrayObject *keep_vector(PyObject *object, int requirements, PyObject *keep) {
    PyObject *array =
        PyArray_CheckFromAny(object, NULL, 1, 1, requirements | NPY_ARRAY_NOTSWAPPED, NULL);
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

/* Takes the layout, the shape, and the first five of what tslt_py_sparse_parts gives. */
static PyObject *wrap_sparse(PyObject *Py_UNUSED(module), PyObject *arguments) {
    tslt_index indices[TSLT_MAX_RANK], indptr[TSLT_MAX_RANK];
    tslt_py_shape shape, order;
    tslt_sparse sparse = {
        .indices = indices, .indptr = indptr, .axis_order = (const size_t *)order.sizes};
    PyObject *values, *indices_given, *indptr_given, *order_given = Py_None;
    int last_wins = false;
    if (!PyArg_ParseTuple(arguments, "O&O&OO!O!|Op", tslt_py_parse_layout, &sparse.layout,
                          tslt_py_parse_shape, &shape, &values, &PyTuple_Type, &indices_given,
                          &PyTuple_Type, &indptr_given, &order_given, &last_wins))
        return NULL;
    sparse.duplicates = last_wins ? TSLT_DUPLICATES_LAST : TSLT_DUPLICATES_SUM;
    PyObject *keep = PyList_New(0);
    tslt_dtype dtype;
    if (!keep || !parse_values(values, keep, &dtype, &sparse) ||
        !parse_indexes(indices_given, indices_count(sparse.layout, shape.rank), keep, indices) ||
        !parse_indexes(indptr_given, indptr_count(sparse.layout, shape.rank), keep, indptr) ||
        !parse_axis_order(order_given, shape.rank, &order)) {
        Py_XDECREF(keep);
        return NULL;
    }
    tslt_tensor *out = NULL;
    bool made = TSLT_PY_RUN(0, sparse.nnz > TSLT_PY_BRIEF,
                            tslt_tensor_wrap_sparse(dtype, shape.rank, shape.sizes, &sparse,
                                                    tslt_py_release, keep, &out, error));
    return (PyObject *)tslt_py_tensor_new(out, made);
}

PyMethodDef tslt_py_sparse_functions[] = {
    {"wrap_sparse", wrap_sparse, METH_VARARGS, NULL},
    {0},
};
