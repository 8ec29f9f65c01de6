"""SameDiff graphs beside the real ND4J, and its .bin and .zip files beside NumPy."""

import shutil
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tenslate
from harness import FLOOR, ROOT, Row, best, cached, case, command, new_path, peak_mib, scratch

sys.path.append(str(ROOT / "tests" / "python"))
import nd4j_oracle

SIZES = {"tiny": (64, 200), "256 MiB": (1 << 26, 1)}  # elements, and loops to time


def graph(layers: int, width: int) -> Path:
    def make(path: Path) -> None:
        java = ["java", "-Xmx3g", "-cp", nd4j_oracle.class_path(), "Perceptron"]
        subprocess.run([*java, path, str(layers), str(width)], check=True)

    return cached(f"perceptron-{layers}x{width}.fb", make)


def nd4j_load(path: Path, runs: int) -> tuple[str, float]:
    return "SameDiff.load, warm", min(nd4j_oracle.time_load(path) for _ in range(runs))


@case
def read() -> Iterator[Row]:
    tiny, large = graph(2, 8), graph(120, 1024)
    seconds = best(lambda: tenslate.load(tiny), loops=200)
    yield Row("Read a tiny SameDiff graph", "Python", seconds, *nd4j_load(tiny, 300))
    peer = nd4j_load(large, 3)
    job = "Read all weights of a 500 MB SameDiff graph"
    yield Row(job, "Python", best(lambda: tenslate.load(large)), *peer, target=10)
    for name in ("ls", "verify"):
        seconds, peak = best(command(name, large)), peak_mib(name, large)
        yield Row(f"{name} a 500 MB SameDiff graph", "command", seconds, *peer, 10, peak_mib=peak)


@case
def write() -> Iterator[Row]:
    large = graph(120, 1024)
    weights = cached("perceptron.safetensors", lambda path: command("convert", large, path)())
    copy = best(lambda: shutil.copyfile(large, scratch("copy")))
    jobs = {
        "Translate a 500 MB SameDiff graph to ONNX": ["convert", large, scratch("out.onnx")],
        "Write 500 MB of SameDiff constants": ["convert", weights, scratch("out.fb")],
        "Rename in a 500 MB SameDiff graph": ["edit", large, scratch("out.fb"), "--rename=w0=w"],
    }
    for job, arguments in jobs.items():
        seconds = best(command(*arguments))
        yield Row(job, "command", seconds, "file copy", copy, FLOOR, True, peak_mib(*arguments))


def array_rows(label: str, count: int, loops: int) -> Iterator[Row]:
    row = np.random.default_rng(0).standard_normal((1, count), np.float32)
    path = cached(f"row-{count}.bin", lambda path: tenslate.save(path, {"row": row}))
    start = path.stat().st_size - row.nbytes

    def make_archive(archive: Path) -> None:
        with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as out:
            out.writestr("configuration.json", "{}")
            out.write(path, "coefficients.bin")

    def unzip() -> np.ndarray:
        with zipfile.ZipFile(archive) as opened:
            return np.frombuffer(opened.read("coefficients.bin"), ">f4", offset=start).astype("f4")

    archive = cached(f"row-{count}.zip", make_archive)
    jobs = {
        f"Read a {label} ND4J array": (
            lambda: tenslate.load(path),
            lambda: np.fromfile(path, ">f4", offset=start).astype("f4"),
        ),
        f"Write a {label} ND4J array": (
            lambda: tenslate.save(new_path(".bin"), {"row": row}),
            lambda: row.astype(">f4").tofile(new_path(".bin")),
        ),
        f"Read a {label} DL4J archive": (lambda: tenslate.load(archive), unzip),
    }
    for job, (ours, theirs) in jobs.items():
        peer = "NumPy, header known", best(theirs, loops=loops)
        yield Row(
            job,
            "Python",
            best(ours, loops=loops),
            *peer,
        ).beside_floor()


@case
def arrays() -> Iterator[Row]:
    for label, (count, loops) in SIZES.items():
        yield from array_rows(label, count, loops)
