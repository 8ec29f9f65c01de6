"""ONNX models and tensors beside onnx, onnx-ir and a plain copy."""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnx_ir
import safetensors.numpy
import tenslate
from harness import (
    DATA,
    FLOOR,
    Row,
    best,
    cached,
    case,
    command,
    native,
    new_path,
    peak_mib,
    scratch,
)
from inputs import as_float16, chain_onnx, large_onnx, onnx_arrays, plain_copy
from onnx import TensorProto, helper, numpy_helper

from jobs import listing


def convert_row(
    job: str, arguments: tuple[object, ...], peer: str, peer_seconds: float, target: float
) -> Row:
    seconds, peak = best(command("convert", *arguments)), peak_mib("convert", *arguments)
    return Row(job, "command", seconds, peer, peer_seconds, target, peak_mib=peak)


def beside_a_copy(row: Row, path: Path) -> Row:
    return Row(row.job, row.interface, row.seconds, *plain_copy(path), FLOOR, True, row.peak_mib)


@case
def list_large() -> Iterator[Row]:
    path, job = large_onnx(), "List a 1 GiB ONNX model"

    peer = ("onnx.load", best(lambda: onnx.load(path)))
    yield Row(job, "Python", best(lambda: listing(path)), *peer, 200)
    yield Row(job, "command", best(command("ls", path)), *peer, 200, peak_mib=peak_mib("ls", path))


@case
def to_safetensors() -> Iterator[Row]:
    path, output = large_onnx(), scratch("out.safetensors")

    peer = best(lambda: safetensors.numpy.save_file(onnx_arrays(path), output))
    job = "1 GiB ONNX model to safetensors"
    row = convert_row(job, (path, output), "onnx + safetensors", peer, 6)
    yield from (row, beside_a_copy(row, path))


@case
def to_external() -> Iterator[Row]:
    path, output = large_onnx(), scratch("out.onnx")
    peer = best(lambda: onnx_ir.save(onnx_ir.load(path), output, external_data="out.data"))
    job = "1 GiB ONNX model to external data"
    row = convert_row(job, (path, output, "--external"), "onnx-ir", peer, 4)
    yield from (row, beside_a_copy(row, path))


@case
def to_float16() -> Iterator[Row]:
    path, output = large_onnx(), scratch("out.onnx")

    peer = best(lambda: as_float16(path, output))
    arguments = (path, output, "--dtype", "float16")
    yield convert_row("1 GiB ONNX model to float16", arguments, "onnx + NumPy", peer, 20)


def hollow_model(path: Path, count: int, size: int) -> None:
    """A model of `count` tensors of `size` bytes, whose data file is one hole."""
    tensors = [TensorProto(name=f"w{i}", dims=[size // 4], data_type=1) for i in range(count)]
    for i, tensor in enumerate(tensors):
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in ("location", "data"), ("offset", i * size), ("length", size):
            tensor.external_data.add(key=key, value=str(value))
    path.write_bytes(
        helper.make_model(helper.make_graph([], "hollow", [], [], tensors)).SerializeToString()
    )
    with (path.parent / "data").open("wb") as data:
        data.truncate(count * size)


@case
def ten_gib() -> Iterator[Row]:
    with tempfile.TemporaryDirectory(dir=DATA) as folder:
        path, output = Path(folder) / "model.onnx", scratch("out.safetensors")
        hollow_model(path, 40, 256 << 20)
        copy = ["cp", "--reflink=never", "--sparse=never", path.parent / "data", output]
        floor = best(lambda: subprocess.run(copy, check=True))
        row = convert_row("10 GiB ONNX model to safetensors", (path, output), "cp", floor, FLOOR)
        yield row.beside_floor()


def verify_rows(job: str, path: Path, target: float, full: bool = False) -> Iterator[Row]:
    name = "onnx full_check" if full else "onnx.checker"
    peer = (name, best(lambda: onnx.checker.check_model(path, full_check=full)))
    yield Row(job, "Python", best(lambda: tenslate.verify(path)), *peer, target)
    arguments = ("verify", path)
    yield Row(job, "command", best(command(*arguments)), *peer, target, False, peak_mib(*arguments))


@case
def verify_graph() -> Iterator[Row]:
    yield from verify_rows("Verify 100,000 ONNX nodes", chain_onnx(100_000), 10, full=True)


@case
def verify_scales() -> Iterator[Row]:
    """A million nodes do not fit the cache, so half the speed still counts as linear."""
    small, large = chain_onnx(10_000), chain_onnx(1_000_000)
    peer = "100 times 10,000 nodes", 100 * best(lambda: tenslate.verify(small))
    yield Row(
        "Verify 1M ONNX nodes", "Python", best(lambda: tenslate.verify(large)), *peer, 0.5, True
    )


@case
def verify_large() -> Iterator[Row]:
    yield from verify_rows("Verify a 1 GiB ONNX model", large_onnx(), 100)


def varint_tensor(dtype: str, spread: str) -> Path:
    """20M values: of one byte each, or of every length."""

    def make(path: Path) -> None:
        random, count, bits = np.random.default_rng(0), 20_000_000, np.iinfo(dtype).bits
        if spread == "small":
            values = random.integers(0, 128, count)
        else:
            values = random.integers(0, 2 ** (bits - 1), count) >> random.integers(0, bits, count)
        data_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        tensor = TensorProto(name="w", dims=[count], data_type=data_type)
        for part in np.split(values, 20):
            getattr(tensor, f"{dtype}_data").extend(part.tolist())
        onnx.save_tensor(tensor, path)

    return cached(f"{dtype}-{spread}.pb", make)


def decode_row(job: str, data: bytes, target: float, loops: int = 1) -> Row:
    ours = best(lambda: tenslate.open(data)["w"].numpy(), loops=loops)
    peer = best(lambda: numpy_helper.to_array(TensorProto.FromString(data)), loops=loops)
    return Row(job, "Python", ours, "onnx", peer, target)


@case
def varints() -> Iterator[Row]:
    for dtype in "int64", "int32":
        for spread in "small", "mixed":
            data = varint_tensor(dtype, spread).read_bytes()
            yield decode_row(f"Decode 20M {dtype}_data, {spread}", data, 6)


@case
def tiny() -> Iterator[Row]:
    array = np.arange(64, dtype=np.float32).reshape(8, 8)
    data = numpy_helper.from_array(array, "w").SerializeToString()
    row = decode_row("Read a 64-value TensorProto", data, 2, 10_000)
    path = cached("tiny-w.pb", lambda path: path.write_bytes(data))
    yield from (row, Row(row.job, "C", native("arrow_open", path), row.peer, row.peer_seconds))

    def peer() -> None:
        onnx.save_tensor(numpy_helper.from_array(array, "w"), new_path(".pb"))

    yield Row(
        "Write a 64-value TensorProto",
        "Python",
        best(lambda: tenslate.save(new_path(".pb"), {"w": array}), loops=200),
        "onnx",
        best(peer, loops=200),
    )


@case
def write_large() -> Iterator[Row]:
    arrays, output = tenslate.load(large_onnx()), scratch("out.onnx")

    def peer() -> None:
        tensors = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
        onnx.save(helper.make_model(helper.make_graph([], "g", [], [], tensors)), output)

    ours = best(lambda: tenslate.save(output, arrays))
    yield Row("Write 1 GiB of arrays as an ONNX model", "Python", ours, "onnx", best(peer))
