"""The sparse arrays of SciPy, pydata/sparse, PyTorch and pyarrow as tensors that share them."""

from __future__ import annotations

from typing import Any

from tenslate import _core
from tenslate._errors import ArgumentError


def from_sparse(value: Any) -> _core.TensorBase | None:
    """None if the value is no sparse array. It imports none of those packages."""
    if hasattr(value, "asformat"):
        return _from_pydata(value) if hasattr(value, "fill_value") else _from_scipy(value)
    if str(getattr(value, "layout", "")).startswith("torch.sparse"):
        return _from_torch(value.detach())
    if hasattr(value, "non_zero_length"):
        return _from_pyarrow(value)
    return None


def _from_scipy(array: Any) -> _core.TensorBase:
    if array.format in ("csr", "csc") and array.ndim == 2:
        _core.learn_compressed(type(array), array.format)
        return _core.wrap(array)
    array = array.tocoo(copy=False)
    return _core.wrap_sparse("coo", array.shape, array.data, tuple(array.coords), ())


def _from_pydata(array: Any) -> _core.TensorBase:
    if array.fill_value:
        raise ArgumentError(
            f"no sparse layout holds the fill value {array.fill_value}: pass array.todense()"
        )
    array = array.asformat("coo")
    return _core.wrap_sparse("coo", array.shape, array.data, tuple(array.coords), ())


def _from_torch(array: Any) -> _core.TensorBase:
    if array.dense_dim():
        raise ArgumentError("no sparse layout has dense axes: pass tensor.to_dense()")
    layout = str(array.layout).removeprefix("torch.sparse_")
    if layout == "csr" and array.ndim == 2:
        values, indices, indptr = array.values(), [array.col_indices()], [array.crow_indices()]
    elif layout == "csc" and array.ndim == 2:
        values, indices, indptr = array.values(), [array.row_indices()], [array.ccol_indices()]
    else:
        layout, array = "coo", array.to_sparse_coo()
        # The accessors without an underscore refuse duplicates.
        values, indices, indptr = array._values(), array._indices(), []
    return _core.wrap_sparse(
        layout,
        array.shape,
        _core.wrap(values).numpy(),
        tuple(index.numpy() for index in indices),
        tuple(index.numpy() for index in indptr),
    )


def _from_pyarrow(array: Any) -> _core.TensorBase:
    layout = type(array).__name__.removeprefix("Sparse")[:3].lower()
    if layout == "csf":
        raise ArgumentError("pyarrow does not give a CSF tensor's axis order: pass its to_tensor()")
    values, *indptr, indices = array.to_numpy()
    axes = tuple(indices.T) if layout == "coo" else (indices,)
    tensor = _core.wrap_sparse(layout, array.shape, values.ravel(), axes, tuple(indptr), None, True)
    return tensor._named("", array.dim_names or None)
