"""Whole-file jobs. An output is whole or absent, and keywords are the command's options."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tenslate import _core
from tenslate._file import File
from tenslate._results import Diff, Difference, Finding, Match, Pair, Verification

if TYPE_CHECKING:
    from tenslate._core import Path, Source


def save(
    path: Path, tensors: Any, metadata: Mapping[str, str] | None = None, **options: Any
) -> None:
    """Writes a mapping of names to arrays, or one array, and replaces any file there atomically.

    An array is anything that `tenslate.tensor` takes. The extension or `to=` selects the format,
    and the options are those of `convert`. An open File is saved whole, with its graph and its own
    metadata, to which `metadata` adds.
    """
    options = {"force": True, **options}
    if isinstance(tensors, File):
        return convert(tensors, path, set_meta=dict(metadata or {}), **options)
    # SciPy's dok_array is a dict too.
    if not isinstance(tensors, Mapping) or hasattr(tensors, "tocoo"):
        only = _core.wrap(tensors)
        tensors = {only.name or os.path.splitext(os.path.basename(os.fsdecode(path)))[0]: only}
    _core.save(path, tensors, metadata or {}, options)


def _axes_text(axes: object) -> str:
    if isinstance(axes, list | tuple):
        return ",".join("?" if axis is None else str(axis) for axis in axes)
    return str(axes)


def convert(src: Source, dst: Path, **options: Any) -> None:
    """Writes a path, a buffer or an open File in the format that `dst` or `to=` selects.

    Among the options are dtype="float16", only=["encoder.*"], layout="csr", shard_size="5GB" and
    force=True. What the target has no place for is named in a `tenslate.Note` warning.
    The passes over an ONNX graph take simplify=True, opset=18, shape={"x": (1, 3, "h", "w")},
    dim={"batch": 1} and so on.
    """
    for option in "shape", "dim":
        if isinstance(given := options.get(option), Mapping):
            options[option] = [f"{name}={_axes_text(axes)}" for name, axes in given.items()]
    _core.convert(src, dst, options)


def _as_weights(weights: Any) -> Any:
    is_arrays = isinstance(weights, Mapping) and not isinstance(weights, File)
    return dict(weights) if is_arrays else weights


def edit(
    src: Source,
    dst: Path,
    *,
    weights: Source | Mapping[str, Any] | None = None,
    base: Source | Mapping[str, Any] | None = None,
    **options: Any,
) -> None:
    """Writes `src` in its own format with these changes, and keeps everything else.

    `weights` replaces tensors, from a file or from a mapping of names to arrays. With `base`, the
    checkpoint that `src` was exported from, they go in as the exporter put those in. Among the
    other options are rename={"old": "new"}, set_meta={"key": "value"} and force=True.
    """
    # The library opens a path itself, as `variant=` says.
    if isinstance(weights, str | os.PathLike):
        options["weights"], weights = weights, None
    if isinstance(base, str | os.PathLike):
        options["base"], base = base, None
    _core.edit(src, dst, _as_weights(weights), _as_weights(base), options)


def match(model: Source, checkpoint: Source | Mapping[str, Any], **options: Any) -> Match:
    """Finds how each weight of a model comes from a checkpoint, within `atol=` and `rtol=`."""
    if isinstance(checkpoint, str | os.PathLike) and not isinstance(model, str | os.PathLike):
        checkpoint = _core.open(checkpoint, variant=options.pop("variant", None))
    ok, rows, unused = _core.match(model, _as_weights(checkpoint), options)
    nearest = [Pair(*fields) for is_matched, fields in rows if not is_matched]
    pairs = [Pair(*fields) for is_matched, fields in rows if is_matched]
    return Match(ok, pairs, [pair.name for pair in nearest], list(unused), nearest)


def verify(path: Source, **options: Any) -> Verification:
    """Finds every fault in a path, a buffer or an open File. A broken file raises nothing."""
    ok, rows = _core.verify(path, options)
    return Verification(ok, [Finding(*fields) for fields in rows])


def diff(a: Source, b: Source, **options: Any) -> Diff:
    """Compares values, metadata and graphs across formats, within `atol=` and `rtol=`."""
    differences = [Difference(*fields) for fields in _core.diff(a, b, options)]
    return Diff(not differences, differences)


def report(src: Source, dst: Path, **options: Any) -> None:
    """Writes one self-contained HTML page about a file."""
    _core.report(src, dst, options)


def dump(src: Source, dst: Path, **options: Any) -> None:
    """Writes a file's whole message as JSON."""
    _core.dump(src, dst, options)


def pack(src: Path, dst: Path, **options: Any) -> None:
    """Writes the file that JSON from `dump` describes."""
    _core.pack(src, dst, options)
