"""Arbitrary arrays through every writable format, read back by that format's reference."""

import gzip
import math
from collections.abc import Callable
from dataclasses import dataclass

import arrow_cpp
import gguf
import ml_dtypes
import nd4j_oracle
import numpy as np
import onnx
import pyarrow as pa
import pytest
import safetensors
import scipy.io
import scipy.sparse as sp
import tenslate
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from package_inputs import assert_same

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NUMBERS = [*INTEGERS, "float16", "float32", "float64"]
NUMPY = [*NUMBERS, "bool", "complex64", "complex128"]
FLOAT8 = [f"float8_{kind}" for kind in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")]
PACKED = {"int2": 2, "uint2": 2, "int4": 4, "uint4": 4, "float4_e2m1fn": 4}
ONNX = [*NUMPY, "bfloat16", *FLOAT8, *PACKED, "string"]
ND4J = [*NUMBERS, "bool", "bfloat16"]
SAMEDIFF = [name for name in ND4J if name not in ("uint32", "uint64")]
SAFETENSORS = {
    **{name: name[0].upper() + name.lstrip("uintfloa") for name in NUMBERS},
    **{name: "F8_" + name[7:].upper() for name in ("float8_e4m3fnuz", "float8_e5m2")},
    **{"bool": "BOOL", "bfloat16": "BF16", "complex64": "C64", "float8_e4m3fn": "F8_E4M3"},
}


def read_safetensors(path):
    """Its NumPy loader lacks float8, so this takes the bytes and the type that it has parsed."""
    ((_, found),) = safetensors.deserialize(path.read_bytes())
    (dtype,) = (name for name, code in SAFETENSORS.items() if code == found["dtype"])
    return np.frombuffer(found["data"], dtype).reshape(found["shape"])


def read_onnx(path):
    onnx.checker.check_model(path)
    return onnx.numpy_helper.to_array(onnx.load(path).graph.initializer[0])


def read_column(table):
    column = table["w"].combine_chunks()
    if isinstance(column.type, pa.FixedSizeListType):
        values = column.flatten().to_numpy(zero_copy_only=False)
        return values.reshape(len(column), column.type.list_size)
    if not isinstance(column.type, pa.FixedShapeTensorType):
        return column.to_numpy(zero_copy_only=False)
    values = column.storage.flatten().to_numpy(zero_copy_only=False)
    return values.reshape(len(column), *column.type.shape)


def read_torch(path):
    import torch

    return torch.load(path, weights_only=True)["w"].numpy()


def read_gguf(path):
    (tensor,) = gguf.GGUFReader(path).tensors
    return np.array(tensor.data)


def read_mtx(path):
    matrix = scipy.io.mmread(path)
    return matrix.toarray() if sp.issparse(matrix) else matrix


def read_tns(path):
    """FROSTT has no reference package: a line is 1-based coordinates and a value."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        comment, *lines = file
    array = np.zeros([int(size) for size in comment.split("shape")[1].split()])
    for *coordinates, value in map(str.split, lines):
        array[tuple(int(coordinate) - 1 for coordinate in coordinates)] = float(value)
    return array


@dataclass
class Target:
    format: str
    dtypes: list[str]
    read: Callable
    ranks: tuple[int, int] = (0, 4)
    min_side: int = 0
    layout: str | None = None
    by_value: bool = False  # its reference keeps values, but not the bits of a NaN
    is_text: bool = False  # and then neither does the file


def text(format, dtypes, read, ranks, layout):
    return Target(format, dtypes, read, ranks, 1, layout, by_value=True, is_text=True)


TARGETS = {
    "safetensors": Target("safetensors", list(SAFETENSORS), read_safetensors),
    "npy": Target("npy", NUMPY, np.load),
    "npz": Target("npz", NUMPY, lambda path: np.load(path)["w"]),
    "onnx": Target("onnx", ONNX, read_onnx),
    "pb": Target("onnx-tensor", ONNX, lambda p: onnx.numpy_helper.to_array(onnx.load_tensor(p))),
    "arrow": Target(
        "arrow", NUMBERS, lambda p: read_column(pa.ipc.open_file(p).read_all()), (1, 4)
    ),
    "arrows": Target(
        "arrow", NUMBERS, lambda p: read_column(pa.ipc.open_stream(p).read_all()), (1, 4)
    ),
    "tensor": Target("arrow-tensor", NUMBERS, lambda p: arrow_cpp.read_messages(p)[0]["values"]),
    "fb": Target("samediff", SAMEDIFF, lambda path: nd4j_oracle.load(path)["w"], by_value=True),
    "bin": Target("nd4j", ND4J, nd4j_oracle.read_bin, min_side=1, by_value=True),
    "pt": Target("torch", NUMPY, read_torch),
    "gguf": Target("gguf", [n for n in NUMBERS if n[0] != "u"], read_gguf, (1, 4), min_side=1),
    "mtx": text("mtx", ["int64", "float32", "float64", "complex128"], read_mtx, (2, 2), None),
    "mtx.gz": text("mtx", ["int32", "float64"], read_mtx, (2, 2), "coo"),
    "tns": text("tns", ["int32", "float32", "float64"], read_tns, (1, 4), "coo"),
    "tns.gz": text("tns", ["float64"], read_tns, (1, 4), "coo"),
}
HEAVY = {"fb", "bin", "pt"}  # their reference readers need a JVM or PyTorch


@st.composite
def elements(draw, name, count):
    """Any bit patterns, NaNs with payloads among them."""
    if name == "string":
        return np.array(draw(st.lists(st.text(), min_size=count, max_size=count)), object)
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    size = count * dtype.itemsize
    data = np.frombuffer(draw(st.binary(min_size=size, max_size=size)), np.uint8)
    return (data & (2 ** (PACKED | {"bool": 1}).get(name, 8) - 1)).view(dtype)


@st.composite
def arbitrary_arrays(draw, target):
    """Transposed, strided, reversed, broadcast and big-endian ones too."""
    name = draw(st.sampled_from(target.dtypes))
    least, most = target.ranks
    shape = draw(
        arrays.array_shapes(min_dims=least, max_dims=most, min_side=target.min_side, max_side=4)
    )
    array = draw(elements(name, math.prod(shape))).reshape(shape)
    if name in NUMPY and draw(st.booleans()):
        array = array.view(array.dtype.newbyteorder())
    if 0 < array.ndim < most and draw(st.booleans()):
        array = np.broadcast_to(array, (2, *shape))
    steps = [slice(None, None, draw(st.sampled_from([1, -1, 2]))) for _ in array.shape]
    return array[*steps, ...].transpose(draw(st.permutations(range(array.ndim))))


def assert_equal_values(actual, expected):
    assert actual.shape == expected.shape
    assert np.all((actual == expected) | ((actual != actual) & (expected != expected)))


@pytest.mark.filterwarnings("ignore::tenslate.Note", "ignore:invalid value:RuntimeWarning")
@pytest.mark.parametrize(
    "extension",
    [pytest.param(name, marks=[pytest.mark.heavy] * (name in HEAVY)) for name in TARGETS],
)
@given(data=st.data())
def test_round_trip(tmp_path, extension, data):
    target = TARGETS[extension]
    array = data.draw(arbitrary_arrays(target))
    path = tmp_path / f"w.{extension}"
    path.unlink(missing_ok=True)
    tenslate.save(path, {"w": array}, layout=target.layout)
    with tenslate.open(path) as file:
        assert file.format == target.format
        ours = file["w"].numpy()
    (assert_equal_values if target.by_value else assert_same)(target.read(path), array)
    (assert_equal_values if target.is_text else assert_same)(ours, array)


def test_every_writable_format_is_covered():
    assert {target.format for target in TARGETS.values()} == set(tenslate.formats()) - {
        "dl4j",
        "parquet",
    }
