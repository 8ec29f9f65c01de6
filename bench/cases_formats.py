"""Each dense format, read and written through each interface: one matrix of 192 MiB."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import pyarrow as pa
import safetensors.numpy
import tenslate
from harness import Row, best, cached, cases, scratch
from inputs import onnx_arrays
from onnx import helper, numpy_helper

from jobs import loading, three_ways

SHAPE = (12_289, 4_097)


class Format(NamedTuple):
    peer: str
    read: Callable[[Path], object]
    write: Callable[[Path, np.ndarray], object]
    # The peer makes one plain copy, so it is at the floor.
    floors: tuple[str, ...] = ()


def write_model(path: Path, array: np.ndarray) -> None:
    graph = helper.make_graph([], "g", [], [], [numpy_helper.from_array(array, "x")])
    onnx.save(helper.make_model(graph), path)


def write_column(path: Path, array: np.ndarray) -> None:
    table = pa.table({"x": pa.FixedSizeListArray.from_arrays(array.ravel(), array.shape[1])})
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table)


def write_message(path: Path, array: np.ndarray) -> None:
    with pa.OSFile(str(path), "wb") as sink:
        pa.ipc.write_tensor(pa.Tensor.from_numpy(array), sink)


def read_column(path: Path) -> np.ndarray:
    column = pa.ipc.open_file(pa.memory_map(str(path))).get_batch(0)["x"]
    return column.flatten().to_numpy().reshape(len(column), -1).copy()


def read_last_values(path: Path, dtype: str) -> np.ndarray:
    """What NumPy can do for a format that it does not know, if told where the values lie."""
    start = path.stat().st_size - 4 * SHAPE[0] * SHAPE[1]
    return np.fromfile(path, dtype, offset=start).astype("f4", copy=False)


BOTH = ("read", "write")
FORMATS = {
    "onnx": Format("onnx", onnx_arrays, write_model),
    "pb": Format(
        "onnx",
        lambda path: numpy_helper.to_array(onnx.load_tensor(path)),
        lambda path, array: onnx.save_tensor(numpy_helper.from_array(array, "x"), path),
    ),
    "arrow": Format("pyarrow", read_column, write_column, BOTH),
    "tensor": Format(
        "pyarrow",
        lambda path: pa.ipc.read_tensor(pa.memory_map(str(path))).to_numpy().copy(),
        write_message,
        BOTH,
    ),
    "fb": Format(
        "NumPy, values only",
        lambda path: read_last_values(path, "<f4"),
        lambda path, array: array.tofile(path),
        BOTH,
    ),
    "bin": Format(
        "NumPy, values only",
        lambda path: read_last_values(path, ">f4"),
        lambda path, array: array.astype(">f4").tofile(path),
    ),
    "safetensors": Format(
        "safetensors",
        safetensors.numpy.load_file,
        lambda path, array: safetensors.numpy.save_file({"x": array}, path),
        ("write",),
    ),
    "npy": Format("NumPy", np.load, np.save, BOTH),
    "npz": Format("NumPy", lambda path: np.load(path)["x"], lambda path, x: np.savez(path, x=x)),
}


@cases(FORMATS)
def dense(extension: str) -> Iterator[Row]:
    peer, read, write, floors = FORMATS[extension]
    array = np.random.default_rng(2).random(SHAPE, np.float32)
    source = cached("source.npy", lambda path: np.save(path, array))
    path = cached(f"matrix.{extension}", lambda path: tenslate.save(path, {"x": array}))
    out = scratch(f"out.{extension}")

    def reads() -> Iterator[Row]:
        yield from loading(f"Read 192 MiB of .{extension}", (peer, best(lambda: read(path))), path)

    def writes() -> Iterator[Row]:
        ours = best(lambda: tenslate.save(out, {"x": array}))
        title = f"Write 192 MiB of .{extension}"
        yield Row(title, "Python", ours, peer, best(lambda: write(out, array)))
        theirs = best(lambda: write(out, np.load(source, mmap_mode="r")))
        title = f"Convert 192 MiB of .npy to .{extension}"
        yield from three_ways(title, (peer, theirs), "convert", source, out)

    for kind, rows in ("read", reads), ("write", writes):
        yield from (row.beside_floor() if kind in floors else row for row in rows())
