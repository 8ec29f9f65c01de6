"""Writing a file larger than memory."""

from __future__ import annotations

import math
from _thread import allocate_lock  # threading.Lock, without the time that its import takes
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tenslate import _core
from tenslate._errors import ArgumentError
from tenslate._hooks import dtype_name
from tenslate._tensor import Tensor

if TYPE_CHECKING:
    from tenslate._core import Path


class _Declared:
    """A tensor being filled."""

    def __init__(self, dtype: str, shape: tuple[int, ...]) -> None:
        self.dtype = dtype
        self.shape = shape
        self.remaining = math.prod(shape)
        self.held: list[np.ndarray[Any, Any]] = []

    def check(self, name: str, chunk: Tensor) -> None:
        declared = f"{name!r} is {self.dtype}{list(self.shape)}"
        if chunk.dtype != self.dtype:
            raise ArgumentError(f"{declared}, but the chunk is {chunk.dtype}")
        if chunk.ndim > 1 and chunk.shape[1:] != self.shape[1 - chunk.ndim :]:
            raise ArgumentError(f"{declared}, and a chunk of {list(chunk.shape)} is not whole rows")
        if chunk.size > self.remaining:
            raise ArgumentError(
                f"{declared}, with room for {self.remaining} more elements, not {chunk.size}"
            )

    def whole_bytes(self, chunk: Tensor) -> Tensor:
        """Holds back elements of under 8 bits that share a byte with the next chunk."""
        self.remaining -= chunk.size
        if _core.dtype_bits(self.dtype) % 8 == 0:
            return chunk
        values = np.concatenate([*self.held, chunk.numpy().ravel()])
        ready = len(values) - (len(values) % 4 if self.remaining else 0)
        self.held = [values[ready:].copy()]
        return _core.wrap(values[:ready])


class Writer:
    """Streams dense tensors to a file: declare them all, then write their chunks in any order.

        with tenslate.Writer("big.safetensors") as writer:
            writer.declare("table", "float32", (rows, 1024))
            for block in blocks:
                writer.write("table", block)

    The file appears, replacing any there, only when the block ends without an exception and every
    tensor is full. The options are those of `save`.
    """

    __module__ = "tenslate"

    def __init__(
        self, path: Path, metadata: Mapping[str, str] | None = None, **options: Any
    ) -> None:
        self._writer = _core.Writer(path, metadata or {}, {"force": True, **options})
        self._declared: dict[str, _Declared] = {}
        self._lock = allocate_lock()
        self._closed = False

    def declare(
        self, name: str, dtype: Any, shape: Sequence[int], dim_names: Sequence[str] | None = None
    ) -> None:
        """Adds a tensor. This comes before the first chunk of any."""
        declared = _Declared(_core.usual_dtype(dtype_name(dtype)), tuple(map(int, shape)))
        with self._lock:
            self._writer.declare(name, declared.dtype, shape, dim_names)
            self._declared[name] = declared

    def write(self, name: str, chunk: Any) -> None:
        """Appends whole rows, or a flat run of elements, of the declared type."""
        declared, chunk = self._declared[name], _core.wrap(chunk)
        with self._lock:
            declared.check(name, chunk)
            try:
                self._writer.write(name, declared.whole_bytes(chunk))
            except BaseException:
                self._writer.close()  # some of the chunk may have been written
                raise

    def close(self) -> None:
        """Finishes the file. It raises, and leaves no file, if a tensor is not full."""
        with self._lock:
            try:
                if not self._closed:
                    self._writer.finish()
            finally:
                self._closed = True
                self._writer.close()

    def abort(self) -> None:
        """Gives up, and leaves whatever was at the path before."""
        with self._lock:
            self._closed = True
            self._writer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: object, *_: object) -> None:
        if exception_type is None:
            self.close()
        else:
            self.abort()
