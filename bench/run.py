"""Runs the cases whose names contain any argument, or all, and prints them worst first."""

import importlib
import multiprocessing
import os
import shutil
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

from harness import BUILD, CASES, SCRATCH, Row

# Cases that run again with one CPU, for the peers too, and without AVX-512.
AGAIN = {
    "one thread": [
        "real.model_MiniLM",
        "formats.dense_npz",
        "sparse.sort_random",
        "sparse.mtx_random",
    ],
    "AVX2 only": [
        "onnx.varints",
        "values.cast_bfloat16",
        "values.cast_float8",
        "sparse.from_dense_random",
    ],
}


def duration(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.3g} µs"
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def cells(row: Row) -> list[str]:
    return [
        row.job,
        row.interface,
        duration(row.seconds),
        f"{row.peer} (floor)" if row.is_floor else row.peer,
        duration(row.peer_seconds),
        f"{row.ratio:.2f}" if row.ratio < 10 else f"{row.ratio:.0f}",
        f"{row.target:.3g}" + (" short" if row.ratio < row.target else ""),
        "" if row.peak_mib is None else f"{row.peak_mib:.0f}",
    ]


def print_table(rows: list[Row]) -> None:
    heading = ["Job", "Through", "Time", "Peer", "Its time", "Ratio", "Target", "Peak MiB"]
    lines = [heading, *map(cells, sorted(rows, key=lambda row: row.ratio))]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        print("|", " | ".join(map(str.ljust, line, widths)), "|")


def run_cases(patterns: list[str], condition: str | None) -> list[Row]:
    if condition == "one thread":
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    if condition == "AVX2 only":
        os.environ.update(TENSLATE_CPU="avx2", ATEN_CPU_CAPABILITY="avx2")
    sys.path.insert(0, str(BUILD / "python"))
    warnings.simplefilter("ignore")
    # A pattern with a dot names its file, which spares importing the other files' peers.
    for area in {pattern.split(".")[0] if "." in pattern else "*" for pattern in patterns}:
        for path in sorted(Path(__file__).parent.glob(f"cases_{area}.py")):
            importlib.import_module(path.stem)
    rows: list[Row] = []
    try:
        for name, run_case in CASES.items():
            for row in run_case() if any(pattern in name for pattern in patterns) else ():
                if condition:
                    row = replace(row, job=f"{row.job}, {condition}", target=min(row.target, 2))
                print(name, *cells(row), sep="  ", file=sys.stderr, flush=True)
                rows.append(row)
    finally:
        shutil.rmtree(SCRATCH, ignore_errors=True)
    return rows


def in_new_process(patterns: list[str], condition: str | None = None) -> list[Row]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(run_cases, patterns, condition).result()


def main(arguments: list[str]) -> None:
    areas = sorted(Path(__file__).parent.glob("cases_*.py"))
    everything = [f"{path.stem.removeprefix('cases_')}." for path in areas] + list(AGAIN)
    rows = []
    for wanted in arguments or everything:
        rows += (
            in_new_process(AGAIN[wanted], wanted) if wanted in AGAIN else in_new_process([wanted])
        )
    print_table(rows)


if __name__ == "__main__":
    main(sys.argv[1:])
