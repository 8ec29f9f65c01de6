"""Tensors as Dask arrays, and the shards of a checkpoint as Dask tasks.

Every worker must see the files at the same paths.
"""

from __future__ import annotations

import contextlib
import functools
import os
import uuid
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import quote, urlsplit

from dask.delayed import Delayed, delayed

from tenslate import _core, _jobs
from tenslate._dask_array import Deferred, to_array
from tenslate._errors import ArgumentError, Error
from tenslate._file import File
from tenslate._results import Finding, Verification

if TYPE_CHECKING:
    from tenslate._core import Path

__all__ = ["convert", "to_array", "verify"]


def _is_url(path: str) -> bool:
    return path.lower().startswith(("https://", "http://", "hf://"))


def _absolute(path: Path) -> str:
    text = os.fsdecode(path)
    if not _is_url(text):
        return os.path.join(os.getcwd(), text)
    parts = urlsplit(text)
    if text[:2].lower() != "hf" and (parts.query or "@" in parts.netloc):
        raise ArgumentError("a URL with a password or a query is not sent to workers")
    return text


def _shards(index: str, file: File) -> dict[str, str | None]:
    """The path of each shard, with its fault."""
    is_folder = os.path.isdir(index)
    if _is_url(index) and file._reference:
        index = file._reference[0]  # at its commit
        is_folder = not index.endswith(".json")
    folder = index if is_folder else os.path.dirname(index)
    spell: Callable[[str], str] = quote if index[:4].lower() == "http" else str
    shards = file.data_files if max(file._shards(), default=-1) >= 0 else []
    return {os.path.join(folder, spell(shard.location)): shard.fault for shard in shards}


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
    """Converts a sharded checkpoint to the index `dst`, with one task for each shard.

    The options are those of `tenslate.convert` that choose, rename and cast tensors, and they hold
    for the checkpoint as a whole. The index is written last, and a job that fails leaves nothing.
    """
    src, dst = _absolute(src), _absolute(dst)
    writing = {"force": force, "to": options.pop("to", None)}
    if options.get("map"):
        options["map"] = _absolute(options["map"])
    with _core.open(src, variant=options.pop("variant", None)) as file:
        groups = _names_by_shard(src, file, options)
        part_format = _core.prepare_shards(file, dst, writing)
        source = Deferred(file)
    stem = os.path.join(os.path.dirname(dst), f".tenslate-{uuid.uuid4().hex}")
    parts = {f"{stem}-{number}": names for number, names in enumerate(groups)}
    failures = [
        delayed(functools.partial(convert_shard, source, names, options, part_format))(part)
        for part, names in parts.items()
    ]
    return cast(
        Delayed,
        delayed(functools.partial(join_shards, source, writing))(list(parts), failures, dst),
    )


def _names_by_shard(index: str, file: File, options: dict[str, Any]) -> list[list[str]]:
    """The new names of the tensors that are taken from each shard. Their paths never change."""
    if not _shards(index, file):
        raise ArgumentError(f"{index} is no sharded checkpoint: use tenslate.convert")
    new_names = {tensor.path: name for name, tensor in file._select(options).items()}
    groups: list[list[str]] = [[] for _ in file.data_files]
    for tensor, shard in zip(file.values(), file._shards(), strict=True):
        if tensor.path in new_names:
            groups[shard].append(new_names[tensor.path])
    return [names for names in groups if names]


def convert_shard(
    source: Deferred, names: list[str], options: dict[str, Any], part_format: str, part: str
) -> Exception | None:
    """Gives its failure rather than raising it, so that `join_shards` can clear up."""
    try:
        file = source.value._select(options)
        tensors = {name: file[name] for name in names}
        _jobs.save(part, tensors, file.metadata, to=part_format, threads=options.get("threads"))
    except (Error, OSError, MemoryError) as failure:
        return failure
    return None


def join_shards(
    source: Deferred,
    options: dict[str, Any],
    parts: list[str],
    failures: list[Exception | None],
    dst: str,
) -> None:
    try:
        for failure in filter(None, failures):
            raise failure
        _core.join_shards(source.value, tuple(map(os.fsencode, parts)), dst, options)
    finally:
        for part in parts:
            with contextlib.suppress(FileNotFoundError):
                os.remove(part)
