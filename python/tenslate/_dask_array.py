"""Tensors as Dask arrays."""

from __future__ import annotations

import functools
import hashlib
import math
import pickle
import sys
from typing import Any

import dask.array
import numpy as np

from tenslate import _core
from tenslate._errors import ArgumentError
from tenslate._hooks import numpy_dtype


class Deferred:
    """A File or a Tensor that is opened again in a task, not when the graph is unpickled.

    So the scheduler needs no access to the file, and a changed one fails like any other task.
    """

    def __init__(self, value: _core.FileBase | _core.TensorBase) -> None:
        self.pickled = pickle.dumps(value)

    @functools.cached_property
    def value(self) -> Any:
        return pickle.loads(self.pickled)

    def __getstate__(self) -> dict[str, Any]:
        return {key: item for key, item in vars(self).items() if key != "value"}


class _Chunks(Deferred):
    """What dask.array.from_array needs of a tensor."""

    def __init__(self, tensor: _core.TensorBase) -> None:
        super().__init__(tensor)
        self.value = tensor
        self.shape, self.ndim, self.dtype = tensor.shape, tensor.ndim, numpy_dtype(tensor.dtype)

    def __getitem__(self, index: Any) -> Any:
        return self.value[index].numpy(copy=True)


def to_array(tensor: _core.TensorBase, chunks: Any = "auto") -> Any:
    """A Dask array, each of whose tasks reads one chunk. `Tensor.to_dask` calls this."""
    if math.prod(tensor.shape) > sys.maxsize:  # Dask would fill the memory with its list of chunks
        raise ArgumentError(f"{tensor!r} is too large for a dense array: slice it first")
    source = _Chunks(tensor)
    if tensor.dtype == "string" and chunks == "auto":  # Dask cannot know their sizes
        chunks = -1
    token = hashlib.sha256(source.pickled + repr(chunks).encode()).hexdigest()[:32]
    meta = np.empty((0,) * tensor.ndim, source.dtype)
    return dask.array.from_array(
        source, chunks, name=f"tenslate-{token}", asarray=False, fancy=False, meta=meta
    )
