"""The library's messages name options as the command does. Python's callers know keywords."""

from __future__ import annotations

import keyword
from typing import TYPE_CHECKING

from tenslate import _core

if TYPE_CHECKING:
    import re

_QUOTED = r"(?<!\w)'[^']*'|`[^`]*`"
# A word after an option is its value if it has a digit or a colon, or is one of these.
_WORDS = "dense|coo|csr|csc|csf|tns|arrow|weight|constant|state|lowest|onnxruntime"
_VALUE = rf"'[^']*'|[a-z-]*(?:\d|:[a-z])[\w-]*|(?:{_WORDS})\b"
_PATTERN = rf"{_QUOTED}|(?<![^\s(])--([a-z]+(?:-[a-z]+)*)(?: ({_VALUE}))?"


def _respell(found: re.Match[str]) -> str:
    name, value = found.groups()
    options = _core.option_values()
    if name not in options:
        return found[0]
    spelled = name.replace("-", "_") + "_" * keyword.iskeyword(name)
    if options[name] is None:
        return f"{spelled}=True" + (f" {value}" if value else "")
    if value and not value.isdigit() and not value.startswith("'"):
        value = f'"{value}"'
    return f"{spelled}={value or ''}"


def with_keywords(message: str) -> str:
    """Turns --dtype float32 into dtype="float32", and --force into force=True."""
    import re  # only a failure pays for it

    return re.sub(_PATTERN, _respell, message)
