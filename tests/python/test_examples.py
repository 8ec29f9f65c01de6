"""The programs in examples/, and the code in docs/python.md."""

import os
import re
import runpy
import subprocess
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest
import tenslate
from command import BUILD, ROOT
from package_inputs import save_model, save_shards

EXAMPLES = ROOT / "examples"


def test_read_weights(tmp_path):
    weights = {"a\n": np.ones((100, 100), np.float16), "i": np.arange(3), "b": np.float32([1, 2.5])}
    model = save_model(tmp_path / "model.onnx", weights)
    printed = subprocess.check_output([BUILD / "examples" / "read_weights", model], text=True)
    assert printed == "a\\n float16 10000\nb float32 3.5\n"


def test_build_protos():
    program = BUILD / "examples" / "build_protos"
    tensor = onnx.TensorProto.FromString(subprocess.check_output([program, "tensor"]))
    assert tensor == onnx.helper.make_tensor("weight", onnx.TensorProto.FLOAT, [2, 3], range(1, 7))
    sparse = onnx.TypeProto.SparseTensor.FromString(subprocess.check_output([program, "type"]))
    expected = onnx.helper.make_sparse_tensor_type_proto(onnx.TensorProto.FLOAT, ["batch", 1000])
    assert sparse == expected.sparse_tensor_type


@pytest.mark.heavy
def test_onnx_to_torch(tmp_path, monkeypatch, capsys):
    import torch

    weights = {"weight": np.float32([[1, 2], [3, 4]]), "bias": np.ones(2, ml_dtypes.bfloat16)}
    model = save_model(tmp_path / "model.onnx", weights)
    monkeypatch.setattr(sys, "argv", ["", str(model)])
    example = runpy.run_path(EXAMPLES / "onnx_to_torch.py", run_name="__main__")
    assert "'bias' torch.bfloat16 [2]" in capsys.readouterr().out
    layer = torch.nn.Linear(2, 2)
    layer.load_state_dict(example["state_dict"](model))
    assert layer(torch.ones(2)).tolist() == [4, 8]


def test_verify_shards(tmp_path):
    index, shards = save_shards(tmp_path, [{"a": np.ones(9)}, {"b": np.ones(9)}])
    os.truncate(shards[1], shards[1].stat().st_size - 1)
    done = subprocess.run(
        [sys.executable, EXAMPLES / "verify_shards.py", index],
        env=os.environ | {"PYTHONPATH": os.path.dirname(tenslate.__path__[0])},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1, done.stderr
    assert f"'{shards[0]}' ok" in done.stdout
    assert f"'{shards[1]}' BROKEN" in done.stdout


@pytest.mark.heavy
@pytest.mark.filterwarnings("ignore::tenslate.Note")
def test_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = np.random.default_rng(0).standard_normal((64, 32), np.float32)
    save_model("model.onnx", {"encoder.weight": values, "encoder.bias": values[0]})
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.S)
    assert len(blocks) > 5
    names = {}
    for block in blocks:
        exec(block, names)
