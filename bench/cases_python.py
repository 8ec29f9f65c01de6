"""The Python package beside onnx and safetensors."""

import subprocess
import sys
from collections.abc import Iterator

import numpy as np
import onnx
import safetensors.numpy
import tenslate
from harness import BUILD, Row, best, cached, case, scratch
from inputs import large_onnx, large_safetensors, onnx_arrays
from onnx import numpy_helper


def small_weights(count: int) -> dict[str, np.ndarray]:
    values = np.random.default_rng(0).standard_normal((count, 8, 8), np.float32)
    return {f"model.layers.{i // 10}.part{i % 10}.weight": values[i] for i in range(count)}


@case
def views() -> Iterator[Row]:
    path = large_onnx()

    def ours() -> object:
        with tenslate.open(path) as file:
            return {name: tensor.numpy() for name, tensor in file.items()}

    theirs = best(lambda: onnx_arrays(path))
    yield Row("1 GiB ONNX: all weights as views", "Python", best(ours), "onnx", theirs, 100)


@case
def load() -> Iterator[Row]:
    path = large_safetensors()
    ours = best(lambda: tenslate.load(path))
    theirs = best(lambda: safetensors.numpy.load_file(path))
    yield Row("1 GiB safetensors: load", "Python", ours, "safetensors", theirs, 3)


@case
def tiny() -> Iterator[Row]:
    data = numpy_helper.from_array(np.arange(64, dtype=np.float32), "w").SerializeToString()
    theirs = best(lambda: numpy_helper.to_array(onnx.TensorProto.FromString(data)), loops=10_000)
    for way, work in {
        "a view": lambda: tenslate.open(data)["w"].numpy(),
        "an owned array": lambda: tenslate.load(data)["w"],
    }.items():
        ours = best(work, loops=10_000)
        yield Row(f"64-value TensorProto: bytes to {way}", "Python", ours, "onnx", theirs)


def listing_row(path: object, count: int, loops: int, target: float) -> Row:
    def ours() -> object:
        with tenslate.open(path) as file:
            return list(file)

    def theirs() -> object:
        with safetensors.safe_open(path, "numpy") as file:
            return file.keys()

    job = f"safetensors: open and list {count:,} tensors"
    return Row(
        job, "Python", best(ours, loops=loops), "safetensors", best(theirs, loops=loops), target
    )


@case
def many_small() -> Iterator[Row]:
    weights = small_weights(50_000)
    path = cached("many.safetensors", lambda path: safetensors.numpy.save_file(weights, path))
    yield listing_row(large_safetensors(), 300, 50, 2)
    yield listing_row(path, 50_000, 1, 1)
    ours = best(lambda: tenslate.load(path))
    theirs = best(lambda: safetensors.numpy.load_file(path))
    yield Row("safetensors: load 50,000 small tensors", "Python", ours, "safetensors", theirs)
    yield saving_row("50,000 small tensors", weights, 2)


def saving_row(what: str, weights: dict[str, np.ndarray], target: float) -> Row:
    out = scratch("out.safetensors")
    ours = best(lambda: tenslate.save(out, weights))
    theirs = best(lambda: safetensors.numpy.save_file(weights, out))
    return Row(f"safetensors: save {what}", "Python", ours, "safetensors", theirs, target)


@case
def save() -> Iterator[Row]:
    yield saving_row("1 GiB", tenslate.load(large_safetensors()), 1)


def import_seconds(package: str) -> float:
    program = (
        f"import sys, time, numpy; sys.path.insert(0, {str(BUILD / 'python')!r});"
        f"start = time.perf_counter(); import {package}; print(time.perf_counter() - start)"
    )
    return min(float(subprocess.check_output([sys.executable, "-c", program])) for _ in range(5))


@case
def importing() -> Iterator[Row]:
    ours, theirs = import_seconds("tenslate"), import_seconds("onnx")
    yield Row("import, after NumPy", "Python", ours, "onnx", theirs)
