"""A lazy tensor."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tenslate import _core, _scipy
from tenslate._errors import ArgumentError
from tenslate._hooks import dtype_name
from tenslate._results import Statistics

_CPU = (1, 0)  # as DLPack numbers devices


@_core.adopt
class Tensor(_core.TensorBase):
    """Values that are read only when asked for. It stays valid after its file is closed.

    One from a file on disk pickles as a reference to that file; any other pickles its values.
    """

    __module__ = "tenslate"
    __slots__ = ()

    @property
    def size(self) -> int:
        """The product of the shape."""
        return math.prod(self.shape)

    def astype(self, dtype: Any, *, saturate: bool = False) -> Tensor:
        """The values in another type, lazily, rounded once to nearest even.

        Reading fails if a finite value does not fit (unless `saturate`), if the type lacks a NaN
        or Inf that occurs, or if values that are not all zero would become so.
        """
        return self._cast(dtype_name(dtype), saturate)

    def to_layout(self, layout: str, axis_order: Sequence[int] | None = None) -> Tensor:
        """The values as "dense", "coo", "csr", "csc" or "csf", the last in any `axis_order`.

        A sparse result is sorted and has no duplicates.
        """
        return self._to_layout(layout, None if axis_order is None else tuple(axis_order))

    def transpose(self, axes: Sequence[int] | None = None) -> Tensor:
        """The axes in this order, or reversed: lazily if it is dense, and else still sparse."""
        return self._transpose(None if axes is None else tuple(axes))

    def __getitem__(self, index: Any) -> Tensor:
        """A part, chosen by integers, slices and `...`: lazy if it is dense, and else sparse."""
        return self._slice(*map(_range, _index_each_axis(index, self.ndim), self.shape))

    def to_scipy(self, copy: bool = False) -> Any:
        """A scipy.sparse array: CSR or CSC if the tensor is, CSR for a dense matrix, else COO.

        Where the types agree it shares the tensor's arrays, which are read-only. With `copy` all
        its arrays are its own, and writable.
        """
        return _scipy.to_scipy(self, copy)

    def to_dask(self, chunks: Any = "auto") -> Any:
        """A Dask array, each of whose tasks reads one chunk."""
        from tenslate._dask_array import to_array

        return to_array(self, chunks)

    def statistics(self) -> Statistics:
        """The minimum, maximum, mean and so on, in one pass and constant memory."""
        return Statistics(*_core.statistics(self))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        array = self.numpy(copy)
        if dtype is None or array.dtype == dtype:
            return array
        if copy is False:
            raise ArgumentError(f"{self!r} cannot become {np.dtype(dtype)} without a copy")
        return array.astype(dtype)

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Aligned, writable memory that nothing else sees: a copy-on-write mapping, or a copy."""
        if stream not in (None, -1) or dl_device not in (None, _CPU):
            raise BufferError("a tenslate tensor is in main memory: import it, then move it")
        if self.layout != "dense":
            raise BufferError(f"DLPack has no sparse tensors: use to_layout('dense') on {self!r}")
        if self.dtype == "string":
            raise BufferError(f"DLPack has no strings: use numpy() on {self!r}")
        return self._to_dlpack(max_version is not None and max_version[0] >= 1, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CPU

    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]:
        """The rows as the type requested, or else as a plain or fixed_shape_tensor array."""
        return self._to_arrow(requested_schema)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a tensor without axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        axes = zip(self.dim_names or [""] * self.ndim, self.shape, strict=True)
        shape = ", ".join(f"{name!r}: {size}" if name else str(size) for name, size in axes)
        name = f" {self.name!r}" if self.name else ""
        sparse = "" if self.nnz is None else f", {self.layout} with {self.nnz} entries"
        broken = f", broken: {self.fault}" if self.fault else ""
        return f"<tenslate.Tensor{name} {self.dtype}[{shape}]{sparse}{broken}>"

    def _is_on_disk(self) -> bool:
        source = self._origin[0] if isinstance(self._origin, tuple) else self._origin
        return source is not None and source._is_on_disk()

    def __reduce__(self) -> tuple[Any, ...]:
        if self._is_on_disk():
            if isinstance(self._origin, tuple):
                return _derive, self._origin
            return operator.getitem, (self._origin, self.name)
        if self.layout == "dense":
            return _rebuild, (self.name, self.dim_names, self.numpy())
        parts = self._sparse_parts()[:5]
        return _rebuild_sparse, (self.name, self.dim_names, self.layout, self.shape, *parts)


def tensor(
    value: Any, *, name: str | None = None, dim_names: Sequence[str] | None = None
) -> Tensor:
    """Wraps a NumPy, Arrow or sparse array, or anything with DLPack, without copying it.

    Do not change the array while the tensor is in use.
    """
    wrapped = _core.wrap(value)
    if name is None and dim_names is None:
        return wrapped
    return wrapped._named(wrapped.name if name is None else name, dim_names)


def _derive(parent: Tensor, method: str, arguments: tuple[Any, ...]) -> Any:
    return getattr(parent, method)(*arguments)


def _rebuild(name: str, dim_names: Sequence[str] | None, value: Any) -> Tensor:
    return tensor(value, name=name, dim_names=dim_names)


def _rebuild_sparse(name: str, dim_names: Sequence[str] | None, *parts: Any) -> Tensor:
    return _rebuild(name, dim_names, _core.wrap_sparse(*parts))


def _index_each_axis(index: Any, rank: int) -> list[Any]:
    items = list(index) if isinstance(index, tuple) else [index]
    for item in items:
        if isinstance(item, bool | np.bool_) or not (
            item is ... or isinstance(item, slice | int | np.integer)
        ):
            raise IndexError(f"a lazy tensor takes integers, slices and ...; use numpy()[{item!r}]")
    if ... not in items:
        items.append(...)
    if items.count(...) > 1:
        raise IndexError("an index can have only one ellipsis")
    if len(items) - 1 > rank:
        raise IndexError(f"{len(items) - 1} indices for a tensor of {rank} axes")
    gap = items.index(...)
    items[gap : gap + 1] = [slice(None)] * (rank - len(items) + 1)
    return items


def _range(item: Any, size: int) -> tuple[int, int, int, bool]:
    """The start, count and step along one axis, and whether the axis goes."""
    if isinstance(item, slice):
        chosen = range(size)[item]
        return (
            chosen.start if chosen else 0,
            len(chosen),
            chosen.step if len(chosen) > 1 else 1,
            False,
        )
    if not -size <= item < size:
        raise IndexError(f"index {item} is out of bounds for an axis of size {size}")
    return int(item) % size, 1, 1, True
