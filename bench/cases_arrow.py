"""Arrow tensor messages and IPC files, beside Arrow C++ and pyarrow."""

import shutil
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import tenslate
from harness import FLOOR, ROOT, Row, best, cached, case, command, native, peak_mib, scratch

sys.path.append(str(ROOT / "tests" / "python"))
from arrow_cpp import oracle
from arrow_messages import tensor_message, write_table

TINY = np.arange(64, dtype=np.float32).reshape(8, 8)


def table_of(array: np.ndarray) -> pa.Table:
    return pa.table({"x": pa.FixedShapeTensorArray.from_numpy_ndarray(array)})


def arrow_writes(path: Path, array: np.ndarray) -> None:
    if path.suffix == ".arrow":
        write_table(path, table_of(array))
        return
    with pa.OSFile(str(path), "wb") as sink:
        pa.ipc.write_tensor(pa.Tensor.from_numpy(array), sink)


def arrow_reads(path: Path) -> object:
    """One array for each batch: joining them would cost pyarrow another copy."""
    source = pa.memory_map(str(path))
    if path.suffix == ".tensor":
        return pa.ipc.read_tensor(source).to_numpy()
    return [chunk.to_numpy_ndarray() for chunk in pa.ipc.open_file(source).read_all()["x"].chunks]


def we_read(source: Path | bytes, name: str = "x") -> np.ndarray:
    return tenslate.open(source)[name].numpy()


def large(suffix: str) -> Path:
    def make(path: Path) -> None:
        arrow_writes(path, np.random.default_rng(0).random((1 << 18, 1024), np.float32))

    return cached(f"x{suffix}", make)


def compressed(codec: str, rows: int) -> Path:
    """256 MiB of float32 with few distinct values, in batches of `rows`."""

    def make(path: Path) -> None:
        values = np.random.default_rng(0).integers(0, 16, (1 << 20, 64), np.int8)
        write_table(path, table_of(values.astype(np.float32)), rows, compression=codec)

    return cached(f"{codec}-{rows}.arrow", make)


@case
def metadata() -> Iterator[Row]:
    def make(layout: str, path: Path) -> None:
        tenslate.save(path, {"x": tenslate.tensor(TINY).to_layout(layout)})

    for layout in "dense", "coo", "csr", "csf":
        path = cached(f"tiny-{layout}.tensor", partial(make, layout))
        ours, theirs = native("arrow_open", path), float(oracle("time", path))
        yield Row(f"Open and verify a {layout} message's metadata", "C", ours, "Arrow C++", theirs)


@case
def tiny() -> Iterator[Row]:
    message = tensor_message(TINY)
    yield Row(
        "A 64-value Tensor message to NumPy",
        "Python",
        best(lambda: tenslate.open(message)["tensor"].numpy(), loops=5000),
        "pyarrow",
        best(lambda: pa.ipc.read_tensor(pa.BufferReader(message)).to_numpy(), loops=5000),
    )
    for suffix in ".tensor", ".arrow":
        path = cached(f"tiny{suffix}", partial(arrow_writes, array=TINY))
        name = "tiny" if suffix == ".tensor" else "x"
        yield Row(
            f"Read a tiny {suffix} file",
            "Python",
            best(partial(we_read, path, name), loops=500),
            "pyarrow",
            best(partial(arrow_reads, path), loops=500),
        )

        def save_each(write: Callable[[Path, np.ndarray], None], suffix: str = suffix) -> None:
            for i in range(100):
                write(scratch(f"{i}{suffix}"), TINY)

        yield Row(
            f"Write 100 tiny {suffix} files",
            "Python",
            best(partial(save_each, lambda path, array: tenslate.save(path, {"x": array}))),
            "pyarrow",
            best(partial(save_each, arrow_writes)),
        )


@case
def view() -> Iterator[Row]:
    for suffix in ".tensor", ".arrow":
        path = large(suffix)
        assert not tenslate.open(path)["x"].numpy(copy=False).flags.writeable
        ours = best(partial(we_read, path), loops=100)
        theirs = best(partial(arrow_reads, path), loops=100)
        yield Row(f"View 1 GiB in a {suffix} file", "Python", ours, "pyarrow", theirs, 1.0)


@case
def write() -> Iterator[Row]:
    source = large(".tensor")
    copy = best(lambda: shutil.copyfile(source, scratch("copy")))
    for suffix in ".tensor", ".arrow":
        job = ("convert", source, scratch(f"out{suffix}"))
        seconds, peak = best(command(*job)), peak_mib(*job)
        yield Row(f"Write 1 GiB as {suffix}", "command", seconds, "copy", copy, FLOOR, True, peak)


@case
def decompress() -> Iterator[Row]:
    for codec in "lz4", "zstd":
        for rows in 1 << 16, 1 << 20:
            path = compressed(codec, rows)
            job = f"Read a 256 MiB {codec} column in {(1 << 20) // rows} batches"
            ours, theirs = best(partial(we_read, path)), best(partial(arrow_reads, path))
            yield Row(job, "Python", ours, "pyarrow", theirs, 1.0)
