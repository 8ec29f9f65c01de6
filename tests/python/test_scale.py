"""Ten times the usual size: right values, in bounded memory. `-s` prints each job's time."""

import json
import os

import numpy as np
import onnx
import pytest
import safetensors.numpy
import scipy.sparse
import tenslate
from command import measured
from onnx import TensorProto, helper

pytestmark = pytest.mark.scale
GIB = 1 << 30


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    for path in tmp_path.iterdir():
        path.unlink()


def test_a_10_gib_model_with_a_tensor_over_4_gib():
    shapes = {"vast": (36000, 40000)} | {f"w{i}": (1024, 4096) for i in range(297)}
    with tenslate.Writer("m.onnx") as writer:
        for name, shape in shapes.items():
            writer.declare(name, "float32", shape)
        for name, (rows, columns) in shapes.items():
            for first in range(0, rows, 1024):
                numbers = np.arange(first, min(first + 1024, rows))[:, None] % 1999
                writer.write(name, numbers.astype("f4") + np.arange(columns, dtype="f4") % 7)
    assert os.path.getsize("m.onnx.data") > 10 * GIB
    measured("ls m.onnx", 32)
    measured("verify m.onnx", 128)
    last_row = np.arange(40000) % 7 + 35999 % 1999
    assert json.loads(measured("ls m.onnx --json --stats", 128))["tensors"][0]["shape"] == [
        36000,
        40000,
    ]

    measured("convert m.onnx m.npz", 128)
    measured("diff m.onnx m.npz", 128)
    with np.load("m.npz") as archive:
        assert archive["w296"][-1, -1] == 1023 + 4095 % 7
    os.unlink("m.npz")

    measured("convert m.onnx m.safetensors --dtype float16", 128)
    with safetensors.safe_open("m.safetensors", "np") as file:
        assert np.array_equal(file.get_slice("vast")[35999:][0], last_row)
    os.unlink("m.safetensors")

    for name in ("v.npy", "v.arrow", "v.tensor", "v.bin"):
        measured(f"convert m.onnx {name} --only vast", 128)
        with tenslate.open(name) as file:
            assert np.array_equal(next(iter(file.values()))[-1], last_row)
        os.unlink(name)

    measured("edit m.onnx m.onnx --force --rename vast=large", 128)
    assert onnx.load("m.onnx", load_external_data=False).graph.initializer[0].name == "large"


def test_a_million_nodes():
    def value(name):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, [1])

    model = helper.make_model(helper.make_graph([], "chain", [value("v0")], [value("v1000000")]))
    for i in range(1_000_000):
        model.graph.node.add(op_type="Relu", name=f"n{i}", input=[f"v{i}"], output=[f"v{i + 1}"])
    onnx.save(model, "m.onnx")
    assert json.loads(measured("ls m.onnx --json"))["ops"] == {"Relu": 1_000_000}
    measured("verify m.onnx")
    measured("report m.onnx m.html")
    measured("edit m.onnx e.onnx --rename v777777=changed")
    assert onnx.load("e.onnx").graph.node[777777].input == ["changed"]
    assert "changed" in measured("diff m.onnx e.onnx", status=1)
    measured("convert m.onnx c.onnx")
    assert onnx.load("c.onnx") == model


def test_half_a_million_tensors():
    arrays = {f"layer{i}.weight": np.full(300, i, np.float32) for i in range(500_000)}
    safetensors.numpy.save_file(arrays, "m.safetensors")
    for name in ("m.onnx", "m.npz", "m.arrow", "m.tensor", "m.fb"):
        measured(f"convert m.safetensors {name}")
        measured(f"verify {name}")
        measured(f"diff m.safetensors {name}")
        assert len(json.loads(measured(f"ls {name} --json"))["tensors"]) == len(arrays)
    measured("convert m.onnx wide.safetensors --dtype float64")
    with safetensors.safe_open("wide.safetensors", "np") as file:
        assert file.get_tensor("layer499999.weight").tolist() == [499_999] * 300
    measured("edit m.onnx e.onnx --weights m.npz")
    measured("diff m.onnx e.onnx")


def test_a_hundred_million_sparse_entries():
    random, size, count = np.random.default_rng(0), 10_000_000, 100_000_000
    coordinates = random.integers(0, size, (2, count), np.int32)
    values = random.integers(1, 100, count, np.int8).astype(np.float32)
    matrix = scipy.sparse.coo_array((values, tuple(coordinates)), (size, size))
    scipy.sparse.save_npz("coo.npz", matrix, compressed=False)
    probe = random.integers(0, 4, size).astype(np.float64)
    expected = matrix @ probe
    del matrix, coordinates, values
    measured("convert coo.npz csr.npz --layout csr")
    measured("convert csr.npz csf.tensor --layout csf")
    measured("convert csf.tensor m.mtx")
    measured("convert m.mtx csc.npz --layout csc --dtype float32")
    measured("verify csf.tensor")
    measured("diff coo.npz csc.npz")
    assert np.array_equal(scipy.sparse.load_npz("csc.npz") @ probe, expected)
