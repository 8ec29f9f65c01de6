"""Writing a file larger than memory."""

from __future__ import annotations

from _thread import allocate_lock  # threading.Lock, without the time that its import takes
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from tenslate import _core
from tenslate._hooks import dtype_name

if TYPE_CHECKING:
    from tenslate._core import Path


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
        self._lock = allocate_lock()
        self._closed = False

    def declare(
        self, name: str, dtype: Any, shape: Sequence[int], dim_names: Sequence[str] | None = None
    ) -> None:
        """Adds a tensor. This comes before the first chunk of any."""
        with self._lock:
            self._writer.declare(name, dtype_name(dtype), shape, dim_names)

    def write(self, name: str, chunk: Any) -> None:
        """Appends whole rows, or a flat run of elements, of the declared type."""
        with self._lock:
            self._writer.write(name, _core.wrap(chunk))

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
