"""What the extension leaves to Python. It calls these functions by name."""

from __future__ import annotations

import os
import reprlib
import sys
import warnings
from types import FrameType
from typing import Any

import numpy as np

from tenslate import _core
from tenslate._errors import ArgumentError, Error, Note
from tenslate._keywords import with_keywords
from tenslate._sparse_sources import from_sparse


def _text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")


def error(
    message: bytes, details: list[bytes] | None, code: bytes, file: bytes, path: bytes, offset: int
) -> Error:
    if details:  # they take the place of the last line, "and N more"
        message = b"\n  ".join([message.rpartition(b"\n")[0], *details])
    failure = (ArgumentError if code == b"argument" else Error)(with_keywords(_text(message)))
    failure.code = _text(code)
    failure.file = _text(file) or None
    failure.path = _text(path) or None
    failure.offset = offset if offset >= 0 else None
    return failure


def os_error(number: int, cause: bytes, file: bytes) -> OSError:
    return OSError(number, with_keywords(_text(cause)), *([_text(file)] if file else []))


def key_error(message: bytes) -> KeyError:
    return KeyError(_text(message))


def blame(failure: BaseException, name: object) -> None:
    if isinstance(failure, Error):
        failure.args = (f"tensor {name!r}: {failure}",)
    else:
        failure.add_note(f"in tensor {name!r}")


def note(text: bytes) -> None:
    """Warns at the line that called into the package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__package__") == "tenslate":
        frame, level = frame.f_back, level + 1
    warnings.warn(with_keywords(_text(text)), Note, stacklevel=level)


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "string":
        return np.dtype(object)
    if hasattr(np, name) or name == "bool":
        return np.dtype(name)
    import ml_dtypes

    scalar: type[np.generic] = getattr(ml_dtypes, name)
    return np.dtype(scalar)


def dtype_name(dtype: Any) -> str:
    """Our name for a type of NumPy, ml_dtypes or PyTorch."""
    if isinstance(dtype, str):
        return dtype
    if type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    known = np.dtype(dtype)
    return "string" if known.kind in "OSUT" else str(known.name)


def option_text(value: Any) -> str:
    if isinstance(value, os.PathLike | bytes):
        return os.fsdecode(value)
    if isinstance(value, int | float | np.number):
        return str(value)
    if isinstance(value, list | tuple):
        raise ArgumentError(f"this option takes one value, not {value!r}")
    if isinstance(value, dict):
        raise ArgumentError("this option takes no dict; map= takes the path of a JSON file")
    return dtype_name(value)


def adapt(value: Any) -> np.ndarray[Any, Any] | _core.TensorBase:
    """A plain array or a tensor of whatever else `tenslate.tensor` is given."""
    if isinstance(value, np.ndarray | np.generic):
        mask = getattr(value, "mask", None)
        if mask is not None and np.any(mask):
            raise ArgumentError("no format holds a mask: pass array.filled(value)")
        return np.asarray(value)
    if sparse := from_sparse(value):
        return sparse
    if hasattr(value, "__arrow_c_array__"):
        return _core.from_arrow(*value.__arrow_c_array__())
    # pandas would turn each NaN into a null, and needs pyarrow to do it.
    if hasattr(value, "__arrow_c_stream__") and not hasattr(value, "iloc"):
        return _core.from_arrow_stream(value.__arrow_c_stream__())
    if hasattr(value, "__dlpack__"):
        return _from_dlpack(value)
    if isinstance(value, str | bytes | list | tuple):
        # NumPy's fixed-width strings lose trailing NULs, and spell out numbers among them.
        objects = np.array(value, object)
        if any(isinstance(item, str | bytes) for item in objects.flat):
            return objects
    array = np.asarray(value)
    if array.dtype == object and array.ndim == 0 and array.item() is value:
        raise ArgumentError(f"expected an array, not {type(value).__name__} {reprlib.repr(value)}")
    return array


def _from_dlpack(value: Any) -> _core.TensorBase:
    if hasattr(value, "resolve_neg"):  # PyTorch keeps gradients and pending signs on the side
        value = value.detach().resolve_conj().resolve_neg()
    try:
        capsule = value.__dlpack__(max_version=(1, 1))
    except TypeError:  # the protocol's way to find a producer from before version 1
        capsule = value.__dlpack__()
    return _core.from_dlpack(capsule)


_core.use_hooks(sys.modules[__name__])
