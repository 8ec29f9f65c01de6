"""Open, verify, compare and convert tensor and model files without loading them.

    with tenslate.open("model.onnx") as file:
        weight = file["encoder.weight"].numpy()

Keyword arguments are the options of the `tenslate` command, with underscores for hyphens.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from tenslate._core import __version__, formats, load, open
from tenslate._errors import ArgumentError, Error, Note
from tenslate._file import DataFile, File, Node, Output
from tenslate._jobs import convert, diff, dump, edit, match, pack, report, save, verify
from tenslate._results import Diff, Difference, Finding, Match, Pair, Statistics, Verification
from tenslate._tensor import Tensor, tensor
from tenslate._writer import Writer

__all__ = [
    "ArgumentError",
    "DataFile",
    "Diff",
    "Difference",
    "Error",
    "File",
    "Finding",
    "Match",
    "Node",
    "Note",
    "Output",
    "Pair",
    "Statistics",
    "Tensor",
    "Verification",
    "Writer",
    "__version__",
    "convert",
    "diff",
    "dump",
    "edit",
    "formats",
    "load",
    "match",
    "open",
    "pack",
    "report",
    "save",
    "tensor",
    "verify",
]

if TYPE_CHECKING:
    from tenslate import dask as dask
else:

    def __getattr__(name: str) -> ModuleType:
        if name == "dask":
            return importlib.import_module("tenslate.dask")
        raise AttributeError(f"module 'tenslate' has no attribute {name!r}")
