"""Real files: the onnx package's test data, and a model from Hugging Face."""

import json
import warnings
from pathlib import Path

import huggingface_hub
import numpy as np
import onnx
import pytest
import safetensors.numpy
import tenslate
from command import findings, refusal, run
from onnx import numpy_helper
from onnx_models import infer, initializers

BACKEND = Path(onnx.__file__).parent / "backend" / "test" / "data"
TOKENS = np.array([[101, 7592, 2088, 2003, 2307, 102]])
SENTENCE = {"input_ids": TOKENS, "attention_mask": TOKENS * 0 + 1, "token_type_ids": TOKENS * 0}


def tensors_in(message):
    """Every TensorProto under a message, by its path."""
    if isinstance(message, onnx.TensorProto):
        return {"": message}
    found = {}
    for field, content in message.ListFields():
        if field.message_type and field.message_type.name != "ValueInfoProto":
            for i, child in enumerate(content if field.is_repeated else [content]):
                step = f"{field.name}[{i}]" if field.is_repeated else field.name
                found |= {f"{step}.{rest}".rstrip("."): t for rest, t in tensors_in(child).items()}
    return found


def reference(path, data):
    """The first kind of message that explains all of a file."""
    if path.suffix == ".onnx":
        return onnx.ModelProto.FromString(data)
    for kind in onnx.TensorProto, onnx.SequenceProto:
        message = kind.FromString(data)
        message.DiscardUnknownFields()
        if message.SerializeToString() == data:
            return message
    raise AssertionError(path)


def backend_files():
    """Each distinct file of about 8,000."""
    paths = [path for path in BACKEND.rglob("*") if path.suffix in (".onnx", ".pb")]
    assert len(paths) > 8000
    return {path.read_bytes(): path for path in paths}.items()


def test_backend_data_gives_the_reference_s_values():
    for data, path in backend_files():
        expected = tensors_in(reference(path, data))
        with tenslate.open(path) as file:
            found = {tensor.path: tensor.numpy() for tensor in file.values()}
        assert found.keys() == expected.keys(), path
        for key, ours in found.items():
            theirs = numpy_helper.to_array(expected[key])
            assert ours.shape == theirs.shape, path
            if theirs.dtype == object:
                assert ours.tolist() == theirs.tolist(), path
            else:
                assert (ours.dtype, ours.tobytes()) == (theirs.dtype, theirs.tobytes()), path
        assert tenslate.verify(path), path


def test_backend_data_is_rewritten_byte_for_byte(tmp_path):
    warnings.simplefilter("error")
    for data, path in backend_files():
        copy, view, packed = (tmp_path / name for name in (path.name, "json", f"p{path.suffix}"))
        tenslate.convert(path, copy)
        tenslate.dump(path, view)
        tenslate.pack(view, packed)
        assert copy.read_bytes() == packed.read_bytes() == data, path
        for each in copy, view, packed:
            each.unlink()


@pytest.fixture(scope="module")
def minilm():
    return Path(huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def embed(path):
    return infer(path, **SENTENCE)["last_hidden_state"]


def differences(a, b):
    return json.loads(run("diff", a, b, "--json", status=1).stdout)["differences"]


def test_minilm_converts_with_the_reference_s_values(minilm, tmp_path):
    assert findings(minilm, status=0) == []
    expected = initializers(minilm)
    for name, load in ("m.safetensors", safetensors.numpy.load_file), ("m.npz", np.load):
        assert "graph" in run("convert", minilm, tmp_path / name, "--role", "weight").err
        np.testing.assert_equal(dict(load(tmp_path / name)), expected)


def test_minilm_runs_the_same_with_external_and_inline_data(minilm, tmp_path):
    run("convert", minilm, tmp_path / "apart.onnx", "--external")
    np.testing.assert_array_equal(embed(tmp_path / "apart.onnx"), embed(minilm))
    run("convert", tmp_path / "apart.onnx", tmp_path / "whole.onnx", "--inline")
    assert (tmp_path / "whole.onnx").read_bytes() == minilm.read_bytes()


def test_minilm_in_float16(minilm, tmp_path):
    half = tmp_path / "half.onnx"
    run("convert", minilm, half, "--dtype", "float16")
    assert half.stat().st_size < 0.505 * minilm.stat().st_size
    onnx.checker.check_model(half)
    a, b = embed(half).ravel(), embed(minilm).ravel()
    assert a @ b / np.linalg.norm(a) / np.linalg.norm(b) > 0.999
    errors = [each["max_abs"] for each in differences(minilm, half) if each["kind"] == "values"]
    assert 0 < max(errors) < 0.01
    run("convert", minilm, tmp_path / "b.onnx", "--dtype", "bfloat16")
    a = embed(tmp_path / "b.onnx").ravel()
    assert a @ b / np.linalg.norm(a) / np.linalg.norm(b) > 0.999
    message = refusal("convert", minilm, tmp_path / "i.onnx", "--dtype", "int8", "--saturate")
    assert "not quantisation" in message


def test_minilm_with_one_new_weight(minilm, tmp_path):
    name = "embeddings.LayerNorm.bias"
    np.savez(tmp_path / "new.npz", **{name: np.ones(384, np.float32)})
    run("edit", minilm, tmp_path / "new.onnx", "--weights", tmp_path / "new.npz")
    changed = differences(minilm, tmp_path / "new.onnx")
    assert [(each["kind"], each["name"]) for each in changed] == [("values", name)]
    assert not np.array_equal(embed(tmp_path / "new.onnx"), embed(minilm))
