"""Runs the cases whose names contain any argument, or all, and prints them worst first."""

import importlib
import shutil
import sys
from pathlib import Path

from harness import BUILD, CASES, SCRATCH, Row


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


def main(patterns: list[str]) -> None:
    sys.path.insert(0, str(BUILD / "python"))
    # A pattern with a dot names its file, which spares importing the other files' peers.
    areas = {pattern.split(".")[0] if "." in pattern else "*" for pattern in patterns} or {"*"}
    for area in areas:
        for path in sorted(Path(__file__).parent.glob(f"cases_{area}.py")):
            importlib.import_module(path.stem)
    rows: list[Row] = []
    try:
        for name, run_case in CASES.items():
            if not patterns or any(pattern in name for pattern in patterns):
                for row in run_case():
                    print(name, *cells(row), sep="  ", file=sys.stderr, flush=True)
                    rows.append(row)
    finally:
        shutil.rmtree(SCRATCH, ignore_errors=True)
    print_table(rows)


if __name__ == "__main__":
    main(sys.argv[1:])
