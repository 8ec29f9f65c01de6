"""Sparse tensors as arrays of scipy.sparse, which is imported on first use."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from tenslate import _core
from tenslate._errors import Error

_INT32, _INT64 = np.dtype(np.int32), np.dtype(np.int64)
_VALUE_TYPES = {"bool", "float32", "float64", "complex64", "complex128"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def to_scipy(tensor: _core.TensorBase, copy: bool) -> Any:
    layout, shape = tensor.layout, tensor.shape
    if (not shape or tensor.dtype not in _VALUE_TYPES) and not tensor.fault:
        raise _refusal(tensor)
    if layout in ("dense", "csf"):
        layout = "csr" if layout == "dense" and len(shape) == 2 else "coo"
        tensor = tensor._to_layout(layout, None)
    parts = tensor._sparse_copies() if copy else tensor._sparse_parts()
    values, indices, indptr, _, last_wins, canonical = parts
    if last_wins and not canonical:  # SciPy would add the duplicates up
        return to_scipy(tensor._to_layout(layout, None), copy)
    # Many of SciPy's methods first sort a compressed array in place.
    copy = not copy and layout != "coo" and not canonical
    arrays = [*indices, *indptr]
    wide = max(len(values), *shape) >= 2**31 or all(array.dtype == _INT64 for array in arrays)
    arrays = [_usable(array, _INT64 if wide else _INT32, copy) for array in arrays]

    # The constructors would repeat checks that the library has made, at ten times the cost of a
    # small conversion. This is how SciPy's own pickles are rebuilt.
    empty = _empty(layout)
    result = object.__new__(type(empty))
    vars(result).update(vars(empty), _shape=shape, data=_usable(values, values.dtype, copy))
    if layout == "coo":
        result.coords = tuple(arrays)
    else:
        result.indices, result.indptr = arrays
    if canonical or layout == "coo":
        result.has_canonical_format = canonical
    return result


@functools.cache
def _empty(layout: str) -> Any:
    import scipy.sparse

    return getattr(scipy.sparse, f"{layout}_array")((1, 1))


def _usable(array: np.ndarray[Any, Any], dtype: np.dtype[Any], copy: bool) -> np.ndarray[Any, Any]:
    flags = array.flags
    if copy or array.dtype != dtype or not (flags.aligned and flags.c_contiguous):
        return array.astype(dtype, order="C")
    return array


def _refusal(tensor: _core.TensorBase) -> Error:
    failure = Error(
        f"scipy.sparse cannot hold {tensor!r}: use astype() or numpy(), "
        "or in load dtype= or layout='dense'"
    )
    failure.code, failure.path = "refused", tensor.path or None
    return failure
