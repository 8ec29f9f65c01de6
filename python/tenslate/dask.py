"""Tensors as Dask arrays, and the shards of a checkpoint as Dask tasks.

Every worker must see the files at the same paths.
"""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import uuid
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, cast

from dask.delayed import Delayed, delayed

from tenslate import _core, _jobs
from tenslate._dask_array import Deferred, to_array
from tenslate._errors import ArgumentError, Error
from tenslate._file import File
from tenslate._results import Finding, Verification

if TYPE_CHECKING:
    from tenslate._core import Path

__all__ = ["convert", "to_array", "verify"]


def _absolute(path: Path) -> str:
    return os.path.join(os.getcwd(), os.fsdecode(path))


def _shards(index: str, file: File) -> dict[str, str | None]:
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
        with contextlib.suppress(Error), _core.open(index, **options) as file:
            faults |= _shards(index, file)
    else:
        faults = dict.fromkeys(map(_absolute, checkpoint))
    tasks = {path: delayed(verify_shard)(path, fault, options) for path, fault in faults.items()}
    return cast(Delayed, delayed(dict)(tasks))


def verify_shard(path: str, fault: str | None, options: dict[str, Any]) -> Verification:
    if fault:  # among these is a path that leads out of the folder, which must not be opened
        return Verification(False, [Finding("error", "shard", "", None, fault)])
    return _jobs.verify(path, **options)


def convert(src: Path, dst: Path, *, force: bool = False, **options: Any) -> Delayed:
    """Converts a sharded safetensors checkpoint to the index `dst`, with one task for each shard.

    The options are those of `tenslate.convert` that choose, rename and cast tensors, and they hold
    for the checkpoint as a whole. The index is written last, and a job that fails leaves nothing.
    """
    src, dst = _absolute(src), _absolute(dst)
    if not dst.endswith(".index.json"):
        raise ArgumentError(f"{dst}: the name of an index ends in .index.json")
    if os.path.lexists(dst) and not force:
        raise FileExistsError(errno.EEXIST, "not replaced without force=True", dst)
    if options.get("map"):
        options["map"] = _absolute(options["map"])
    with _core.open(src) as file:
        groups = _names_by_shard(src, file, options)
        source = Deferred(file)
    stem = os.path.join(os.path.dirname(dst), f".tenslate-{uuid.uuid4().hex}")
    parts = {f"{stem}-{number}": names for number, names in enumerate(groups)}
    failures = [
        delayed(functools.partial(convert_shard, source, names, options))(part)
        for part, names in parts.items()
    ]
    return cast(Delayed, delayed(join_shards)(list(parts), failures, dst, force))


def _names_by_shard(index: str, file: File, options: dict[str, Any]) -> list[list[str]]:
    """The new names of the tensors that are taken from each shard. Their paths never change."""
    shards = _shards(index, file)
    if not shards:
        raise ArgumentError(f"{index} is no sharded checkpoint: use tenslate.convert")
    new_names = {tensor.path: name for name, tensor in file._select(options).items()}
    groups = [
        [
            new_names.pop(tensor.path)
            for tensor in _core.open(path).values()
            if tensor.path in new_names
        ]
        for path, fault in shards.items()
        if not fault
    ]
    return [names for names in groups if names]


def convert_shard(
    source: Deferred, names: list[str], options: dict[str, Any], part: str
) -> Exception | None:
    """Gives its failure rather than raising it, so that `join_shards` can clear up."""
    try:
        file = source.value._select(options)
        tensors = {name: file[name] for name in names}
        _jobs.save(part, tensors, file.metadata, to="safetensors", threads=options.get("threads"))
    except (Error, OSError, MemoryError) as failure:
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
