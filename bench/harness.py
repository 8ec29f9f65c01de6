"""Timing, and the rows that the cases yield."""

import gc
import itertools
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("TENSLATE_BUILD", ROOT / "build" / "dev"))
TENSLATE = BUILD / "tenslate"
DATA = Path(os.environ.get("TENSLATE_BENCH_DATA", ROOT / "build" / "bench-data"))
SCRATCH = DATA / f"scratch-{os.getpid()}"

NUMBERS = itertools.count()
FLOOR = 1 / 1.3  # the target beside a physical limit

Work = Callable[[], object]


@dataclass
class Row:
    """One job through one interface, beside a peer or a floor timed in the same run."""

    job: str
    interface: str  # "C", "command" or "Python"
    seconds: float
    peer: str
    peer_seconds: float
    target: float = 2.0  # the ratio to reach
    is_floor: bool = False  # the peer is a physical limit, such as a plain copy
    peak_mib: float | None = None

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds

    def beside_floor(self) -> "Row":
        return replace(self, target=FLOOR, is_floor=True)


Case = Callable[[], Iterator[Row]]
CASES: dict[str, Case] = {}


def name_of(function: Callable[..., object]) -> str:
    return f"{function.__module__.removeprefix('cases_')}.{function.__name__}"


def case(function: Case) -> Case:
    CASES[name_of(function)] = function
    return function


def cases(keys: Iterable[str]) -> Callable[[Callable[[str], Iterator[Row]]], None]:
    """Makes a case of each key of a table, so that it can be run alone."""

    def register(function: Callable[[str], Iterator[Row]]) -> None:
        CASES.update({f"{name_of(function)}_{key}": partial(function, key) for key in keys})

    return register


def scratch(name: str) -> Path:
    """A path for output. `best` removes it before each run, so it is always new."""
    return SCRATCH / name


def new_path(suffix: str) -> Path:
    """For output in a loop. To replace a file is another job, since tenslate then syncs it."""
    return scratch(f"{next(NUMBERS)}{suffix}")


def clear_scratch() -> None:
    shutil.rmtree(SCRATCH, ignore_errors=True)
    SCRATCH.mkdir(parents=True)


def best(work: Work, *, loops: int = 1, budget: float = 0.5) -> float:
    """The least seconds for one call, over 2 to 15 runs of `loops` calls."""
    times: list[float] = []
    gc.collect()
    # The first runs pay for memory that the machine has not touched lately.
    while len(times) < 2 or (len(times) < 15 and sum(times) < (3 if len(times) < 5 else budget)):
        clear_scratch()
        start = time.perf_counter()
        for _ in range(loops):
            result = work()
        times.append(time.perf_counter() - start)
        del result
    return min(times) / loops


def fastest(peers: dict[str, Work], *, loops: int = 1) -> tuple[str, float]:
    """The name and the time of the fastest peer, in the order that Row takes them."""
    times = {name: best(work, loops=loops) for name, work in peers.items()}
    return min(times.items(), key=lambda item: item[1])


def command(*arguments: object, status: int = 0) -> Work:
    """The whole process of one `tenslate` command."""

    def run() -> None:
        done = subprocess.run(
            [TENSLATE, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        )
        assert done.returncode == status, done.stderr

    return run


def peak_mib(*arguments: object) -> float:
    """The peak resident memory of one `tenslate` command."""
    clear_scratch()
    report = scratch("peak")
    subprocess.run(
        ["time", "-q", "-f%M", "-o", report, TENSLATE, *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    return int(report.read_text()) / 1024


def native(program: str, *arguments: object) -> float:
    """The seconds printed by the program built from bench/native/PROGRAM.c."""
    clear_scratch()
    path = BUILD / "bench" / "native" / program
    return float(subprocess.check_output([path, *map(str, arguments)]))


def cached(name: str, make: Callable[[Path], object]) -> Path:
    """An input file, made by `make` on first use and kept, in a folder of its own."""
    folder = DATA / name
    if not folder.exists():
        partial = DATA / f"{name}.{os.getpid()}"
        partial.mkdir(parents=True)
        make(partial / name)
        partial.rename(folder)
    return folder / name
