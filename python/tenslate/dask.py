"""Tensors as Dask arrays, and the shards of a checkpoint as Dask tasks.

Every worker must see the files at the same paths.
"""

from __future__ import annotations

import contextlib
import errno
import functools
import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, cast

import dask.array
import numpy as np
from dask.delayed import Delayed, delayed

import tenslate
from tenslate import _core
from tenslate._hooks import numpy_dtype

if TYPE_CHECKING:
    from tenslate._core import Path

__all__ = ["convert", "to_array", "verify"]


class _Deferred:
    """A File or a Tensor that is opened again in a task, not when the graph is unpickled.

    So the scheduler needs no access to the file, and a changed one fails like any other task.
    """

    def __init__(self, value: tenslate.File | tenslate.Tensor) -> None:
        self.pickled = pickle.dumps(value)

    @functools.cached_property
    def value(self) -> Any:
        return pickle.loads(self.pickled)

    def __getstate__(self) -> dict[str, Any]:
        return {key: item for key, item in vars(self).items() if key != "value"}


class _Chunks(_Deferred):
    """What dask.array.from_array needs of a tensor."""

    def __init__(self, tensor: tenslate.Tensor) -> None:
        super().__init__(tensor)
        self.value = tensor
        self.shape, self.ndim, self.dtype = tensor.shape, tensor.ndim, numpy_dtype(tensor.dtype)

    def __getitem__(self, index: Any) -> Any:
        return self.value[index].numpy(copy=True)


def to_array(tensor: tenslate.Tensor, chunks: Any = "auto") -> Any:
    """A Dask array, each of whose tasks reads one chunk. `Tensor.to_dask` calls this."""
    if tensor.size > sys.maxsize:  # Dask would fill the memory with its list of chunks
        raise tenslate.ArgumentError(f"{tensor!r} is too large for a dense array: slice it first")
    source = _Chunks(tensor)
    if tensor.dtype == "string" and chunks == "auto":  # Dask cannot know their sizes
        chunks = -1
    token = hashlib.sha256(source.pickled + repr(chunks).encode()).hexdigest()[:32]
    meta = np.empty((0,) * tensor.ndim, source.dtype)
    return dask.array.from_array(
        source, chunks, name=f"tenslate-{token}", asarray=False, fancy=False, meta=meta
    )


def _absolute(path: Path) -> str:
    return os.path.join(os.getcwd(), os.fsdecode(path))


def _shards(index: str, file: tenslate.File) -> dict[str, str | None]:
    """The path of each shard, with its fault."""
    shards = file.data_files if file.format == "safetensors" else []
    return {os.path.join(os.path.dirname(index), shard.location): shard.fault for shard in shards}


def verify(checkpoint: Path | Iterable[Path], **options: Any) -> Delayed:
    """Verifies an index and each of its shards, or each of several files, as one task apiece.

    The result is a dict of each absolute path and its `tenslate.Verification`.
    """
    faults: dict[str, str | None]
    if isinstance(checkpoint, str | os.PathLike):
        index = _absolute(checkpoint)
        faults = {index: None}
        # If the index is broken, its own task says how.
        with contextlib.suppress(tenslate.Error), tenslate.open(index, **options) as file:
            faults |= _shards(index, file)
    else:
        faults = dict.fromkeys(map(_absolute, checkpoint))
    tasks = {path: delayed(verify_shard)(path, fault, options) for path, fault in faults.items()}
    return cast(Delayed, delayed(dict)(tasks))


def verify_shard(path: str, fault: str | None, options: dict[str, Any]) -> tenslate.Verification:
    if fault:  # among these is a path that leads out of the folder, which must not be opened
        return tenslate.Verification(False, [tenslate.Finding("error", "shard", "", None, fault)])
    return tenslate.verify(path, **options)


def convert(src: Path, dst: Path, *, force: bool = False, **options: Any) -> Delayed:
    """Converts a sharded safetensors checkpoint to the index `dst`, with one task for each shard.

    The options are those of `tenslate.convert` that choose, rename and cast tensors, and they hold
    for the checkpoint as a whole. The index is written last, and a job that fails leaves nothing.
    """
    src, dst = _absolute(src), _absolute(dst)
    if not dst.endswith(".index.json"):
        raise tenslate.ArgumentError(f"{dst}: the name of an index ends in .index.json")
    if os.path.lexists(dst) and not force:
        raise FileExistsError(errno.EEXIST, "not replaced without force=True", dst)
    if options.get("map"):
        options["map"] = _absolute(options["map"])
    with tenslate.open(src) as file:
        groups = _names_by_shard(src, file, options)
        source = _Deferred(file)
    stem = os.path.join(os.path.dirname(dst), f".tenslate-{uuid.uuid4().hex}")
    parts = {f"{stem}-{number}": names for number, names in enumerate(groups)}
    failures = [
        delayed(functools.partial(convert_shard, source, names, options))(part)
        for part, names in parts.items()
    ]
    return cast(Delayed, delayed(join_shards)(list(parts), failures, dst, force))


def _names_by_shard(index: str, file: tenslate.File, options: dict[str, Any]) -> list[list[str]]:
    """The new names of the tensors that are taken from each shard. Their paths never change."""
    shards = _shards(index, file)
    if not shards:
        raise tenslate.ArgumentError(f"{index} is no sharded checkpoint: use tenslate.convert")
    new_names = {tensor.path: name for name, tensor in file._select(options).items()}
    groups = [
        [
            new_names.pop(tensor.path)
            for tensor in tenslate.open(path).values()
            if tensor.path in new_names
        ]
        for path, fault in shards.items()
        if not fault
    ]
    return [names for names in groups if names]


def convert_shard(
    source: _Deferred, names: list[str], options: dict[str, Any], part: str
) -> Exception | None:
    """Gives its failure rather than raising it, so that `join_shards` can clear up."""
    try:
        file = source.value._select(options)
        tensors = {name: file[name] for name in names}
        tenslate.save(
            part, tensors, file.metadata, to="safetensors", threads=options.get("threads")
        )
    except (tenslate.Error, OSError, MemoryError) as failure:
        return failure
    return None


def join_shards(parts: list[str], failures: list[Exception | None], dst: str, force: bool) -> None:
    try:
        for failure in filter(None, failures):
            raise failure
        _core.join_shards(tuple(map(os.fsencode, parts)), dst, {"force": force})
    finally:
        for part in parts:
            with contextlib.suppress(FileNotFoundError):
                os.remove(part)
