"""An open file."""

from __future__ import annotations

import json
import os
from collections.abc import ItemsView, Iterator, KeysView, Mapping, ValuesView
from typing import Any, NamedTuple

from tenslate import _core
from tenslate._errors import Error
from tenslate._tensor import Tensor


class DataFile(NamedTuple):
    """External data, or a shard."""

    location: str
    size: int
    fault: str | None
    """Why it cannot be read."""


class Output(NamedTuple):
    """What is known of a node's output before the graph runs. What is not known is None."""

    name: str
    dtype: str | None
    """An element type, or a type such as "sequence<float32>"."""
    shape: tuple[int | str | None, ...] | None
    """A length is a number, or an expression in the symbols of the graph's inputs."""


class Node(NamedTuple):
    """One operation of a graph."""

    name: str
    op: str
    inputs: list[str]
    outputs: list[Output]
    scope: str
    """The path of the subgraph or function around it; empty in the main graph."""


def _output(name: str, dtype: str | None, shape: list[int | str | None] | None) -> Output:
    return Output(name, dtype, None if shape is None else tuple(shape))


@_core.adopt
class File(_core.FileBase, Mapping[str, Tensor]):
    """What `tenslate.open` gives: a mapping of names to lazy tensors. A tensor's path works too.

    Any number of threads may read it. It pickles as a reference to its path.
    """

    __module__ = "tenslate"
    __slots__ = ()

    @property
    def data_files(self) -> list[DataFile]:
        """The external data files or shards that it refers to."""
        return [DataFile(*fields) for fields in self._data_files()]

    @property
    def nodes(self) -> list[Node]:
        """A graph's nodes, with the type and shape of each output, inferred anew each time."""
        return [
            Node(name, op, inputs, [_output(*fields) for fields in outputs], scope)
            for name, op, inputs, outputs, scope in self._nodes()
        ]

    @property
    def metadata_values(self) -> dict[str, Any]:
        """The metadata with its types: each value is a str, int, float, bool or a whole list."""
        entries = zip(self.metadata.items(), self._typed_values(), strict=True)
        return {key: text if value is None else _plain(value) for (key, text), value in entries}

    def __iter__(self) -> Iterator[str]:
        return iter(self._names())

    def keys(self) -> KeysView[str]:
        return _Keys(self)

    def values(self) -> ValuesView[Tensor]:
        return _Values(self)

    def items(self) -> ItemsView[str, Tensor]:
        return _Items(self)

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return id(self)

    def __repr__(self) -> str:
        place = f" {self._reference[0]!r}" if self._reference else ""
        if self.closed:
            return f"<tenslate.File{place}, closed>"
        return f"<tenslate.File{place}: {self.format}, {len(self)} tensor{'s' * (len(self) != 1)}>"

    def _is_on_disk(self) -> bool:
        """False for a buffer or a pipe, which nobody can open again."""
        path = self._reference and self._reference[0]
        return bool(
            path and (os.path.isfile(path) or os.path.isdir(path) or not os.path.exists(path))
        )

    def __reduce__(self) -> tuple[Any, ...]:
        if not self._is_on_disk():
            raise TypeError("only a File from a regular file or a URL without secrets pickles")
        return _reopen, self._reference


def _plain(value: Tensor) -> Any:
    items = value.numpy().tolist()
    return json.loads(items) if value.dtype == "string" and not value.ndim else items


def _reopen(path: str, options: dict[str, Any], stamp: int) -> File:
    file = _core.open(path, **options)
    if file._reference != (path, options, stamp):
        file.close()
        failure = Error(f"{path}: the file or its data has changed since it was pickled")
        failure.code, failure.file = "changed", path
        raise failure
    return file


# The standard views would look up each name again.
class _Keys(KeysView[str]):
    _mapping: File

    def __iter__(self) -> Iterator[str]:
        return iter(self._mapping._names())

    def __repr__(self) -> str:
        return f"KeysView({list(self)})"


class _Values(ValuesView[Tensor]):
    _mapping: File

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self._mapping._tensors())


class _Items(ItemsView[str, Tensor]):
    _mapping: File

    def __iter__(self) -> Iterator[tuple[str, Tensor]]:
        return zip(self._mapping._names(), self._mapping._tensors(), strict=True)
