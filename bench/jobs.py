"""One job, timed through C, the command and Python."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tenslate
from harness import Row, best, command, native, peak_mib

Peer = tuple[str, float]


def listing(path: Path) -> object:
    with tenslate.open(path) as file:
        return [(name, tensor.dtype, tensor.shape) for name, tensor in file.items()]


def command_line(job: str, paths: tuple[Path, ...], options: dict[str, Any]) -> list[object]:
    words: list[object] = [job, *paths]
    for name, value in options.items():
        text = "=".join(*value.items()) if isinstance(value, dict) else value
        words += [f"--{name.replace('_', '-')}", *([] if value is True else [text])]
    return words


def three_ways(
    title: str, peer: Peer, job: str, *paths: Path, status: int = 0, **options: Any
) -> Iterator[Row]:
    words = command_line(job, paths, options)
    function = listing if job == "ls" else getattr(tenslate, job)
    yield Row(title, "C", native("job", *words), *peer)
    seconds = best(command(*words, status=status))
    yield Row(title, "command", seconds, *peer, peak_mib=peak_mib(*words))
    yield Row(title, "Python", best(lambda: function(*paths, **options)), *peer)


def loading(title: str, peer: Peer, path: Path) -> Iterator[Row]:
    yield Row(title, "C", native("load", path), *peer)
    yield Row(title, "Python", best(lambda: tenslate.load(path)), *peer)
