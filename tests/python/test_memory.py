"""No job keeps a file's values resident, even where they lie between its descriptions."""

import os

import numpy as np
import onnx
import pytest
import safetensors.numpy
from command import measured

MOST_MIB = 80


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """160 MiB in tensors that are far smaller than a huge page."""
    path, values = tmp_path_factory.mktemp("memory") / "in.safetensors", np.ones(12_000, "f4")
    safetensors.numpy.save_file({f"t{i}": values[: 8400 + i] for i in range(4000)}, path)
    yield path
    path.unlink()


@pytest.mark.parametrize("extension", ["onnx", "npz", "arrow", "tensor", "fb", "safetensors"])
def test_each_job_stays_small(source, extension, monkeypatch):
    monkeypatch.chdir(source.parent)
    name, out = f"m.{extension}", f"out.{extension}"
    measured(f"convert {source.name} {name}", MOST_MIB)
    for job in ("ls --stats", "verify", f"diff {source.name}"):
        measured(f"{job} {name}", MOST_MIB)
    for job in ("convert", "edit --rename t1=first", "convert --dtype float16"):
        measured(f"{job} {name} {out}", MOST_MIB)
        os.unlink(out)
    os.unlink(name)


MANY = 300_000


@pytest.mark.parametrize(
    ("job", "most_bytes"), [("verify m", 350), ("convert m out.safetensors --dtype float16", 700)]
)
def test_a_tensor_is_described_in_few_bytes(tmp_path, monkeypatch, job, most_bytes):
    monkeypatch.chdir(tmp_path)
    names = (f"model.layers.{i}.weight" for i in range(MANY))
    safetensors.numpy.save_file(dict.fromkeys(names, np.ones((4, 4), "f4")), "m")
    # The rest is for the process itself, which grows with the number of threads.
    measured(job, MANY * most_bytes / 2**20 + 8)


def test_a_node_is_described_in_few_bytes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = onnx.helper.make_model(onnx.GraphProto())
    for i in range(MANY):
        model.graph.node.add(op_type="Relu", input=[f"v{i}"], output=[f"v{i + 1}"], name=f"n{i}")
    onnx.save(model, "m.onnx")
    measured("ls m.onnx", MANY * 400 / 2**20)
