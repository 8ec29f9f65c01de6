"""Scaled float8 checkpoints."""

import json
from pathlib import Path

import numpy as np
import pytest
import tenslate
from command import ls, refusal, run
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e8m0fnu

RANDOM = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def weight(*shape):
    return (RANDOM.standard_normal(shape) * 50).astype(float8_e4m3fn)


def scales(*shape):
    return np.asarray(RANDOM.uniform(1e-4, 1e-2, shape), "f4")


def scaled(values, scale, blocks):
    for axis, block in enumerate(blocks):
        scale = np.repeat(scale, block, axis).take(range(values.shape[axis]), axis)
    return values.astype("f4") * scale.astype("f4")


def checkpoint(path="m.safetensors", **others):
    tensors = {
        "fc.weight": weight(200, 256),
        "fc.weight_scale_inv": scales(2, 2),
        "norm.weight": np.ones(999, bfloat16),
    }
    tenslate.save(path, tensors | others, metadata={"format": "pt", "_quantization_metadata": "{}"})
    return scaled(tensors["fc.weight"], tensors["fc.weight_scale_inv"], (128, 128))


@pytest.mark.parametrize(
    ("name", "shape", "scale", "blocks"),
    [
        ("fc.weight_scale", (5, 7), scales(), ()),
        ("fc.scale_weight", (5, 7), scales(1).astype(bfloat16), ()),
        ("fc.weight_scale", (5, 7), scales(5, 1), (1, 7)),
        ("fc.weight_scale", (7, 7), scales(7), (1,)),
        ("fc.weight_scale", (3, 3000), scales(1, 3000), (3, 1)),
        ("fc.weight_scale", (4, 3, 2, 2), scales(4, 1, 1, 1), (1, 3, 2, 2)),
        ("fc.weight_scale", (6, 10), scales(2, 2), (3, 5)),
        ("fc.weight_scale_inv", (576, 1100), scales(5, 9), (128, 128)),
        ("fc.weight_scale_inv", (192, 256), scales(2, 2), (128, 128)),
        ("fc.weight_scale_inv", (3, 130, 256), scales(3, 2, 2), (1, 128, 128)),
        ("fc.scale", (4, 64), scales(4, 2).astype(float8_e8m0fnu), (1, 32)),
    ],
)
def test_scales_for_a_tensor_a_channel_or_a_block(name, shape, scale, blocks):
    values = weight(*shape)
    tenslate.save("m.safetensors", {"fc.weight": values, name: scale, "fc.input_scale": scales()})
    expected = scaled(values, scale.reshape(scale.shape + (1,) * (len(shape) - scale.ndim)), blocks)
    for dtype in (np.float32, bfloat16):
        run(
            "convert",
            "m.safetensors",
            "out.safetensors",
            "--dequantize",
            "--dtype",
            dtype.__name__,
            "--force",
        )
        ((found, result),) = tenslate.load("out.safetensors").items()
        assert found == "fc.weight" and result.tobytes() == expected.astype(dtype).tobytes()


def test_the_weights_take_the_type_of_the_others():
    expected = checkpoint(**{"attn.k_scale": scales()})
    run("convert", "m.safetensors", "out.safetensors", "--dequantize")
    result = tenslate.load("out.safetensors")
    assert sorted(result) == ["fc.weight", "norm.weight"]
    assert result["fc.weight"].tobytes() == expected.astype(bfloat16).tobytes()
    assert ls("out.safetensors")["metadata"] == {"format": "pt"}
    chosen = tenslate.load("m.safetensors", dequantize=True, dtype="float32", only="fc.weight")
    assert np.array_equal(chosen["fc.weight"], expected)


def test_a_cast_may_not_part_weights_from_their_scales():
    checkpoint()
    for options in (["--dtype", "bfloat16"], ["--dtype", "float32", "--exclude", "*scale*"]):
        assert "--dequantize" in refusal("convert", "m.safetensors", "out.safetensors", *options)
    assert "--dequantize" in refusal("convert", "m.safetensors", "out.gguf", "--quantize", "q8_0")
    run("convert", "m.safetensors", "out.safetensors", "--dtype", "float16", "--keep", "fc.weight")
    assert {t["name"]: t["dtype"] for t in ls("out.safetensors")["tensors"]} == {
        "fc.weight": "float8_e4m3fn",
        "fc.weight_scale_inv": "float32",
        "norm.weight": "float16",
    }


def test_scaled_weights_go_into_another_model():
    expected = checkpoint()
    tenslate.save("model.npz", {"fc.weight": np.zeros_like(expected)})
    options = "--weights", "m.safetensors", "--only", "fc.*", "--dtype", "float32"
    assert "--dequantize" in refusal("edit", "model.npz", "out.npz", *options)
    run("edit", "model.npz", "out.npz", *options, "--dequantize")
    assert np.array_equal(np.load("out.npz")["fc.weight"], expected)


def test_a_folders_config_gives_the_block_and_follows():
    Path("in").mkdir()
    values, scale = weight(192, 192), scales(2, 2)
    tenslate.save("in/model.safetensors", {"fc.weight": values, "fc.weight_scale_inv": scale})
    settings = {"quant_method": "fp8", "weight_block_size": [96, 128]}
    config = {"model_type": "x", "torch_dtype": "float16", "quantization_config": settings}
    Path("in/config.json").write_text(json.dumps(config, indent=2))
    run("convert", "in", "out/", "--dequantize", "--dtype", "bfloat16")
    assert json.loads(Path("out/config.json").read_text()) == {
        "model_type": "x",
        "torch_dtype": "bfloat16",
    }
    expected = scaled(values, scale, (96, 128)).astype(bfloat16)
    assert tenslate.load("out")["fc.weight"].tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    ("others", "words"),
    [
        ({"b.weight": weight(9, 8), "b.weight_scale": scales(3)}, "cannot be the scales"),
        (
            {"b.weight": weight(9, 8), "b.weight_scale": np.ones((9, 1), "u1")},
            "cannot be the scales",
        ),
        ({"b.weight": np.ones((9, 8), "i1"), "b.weight_scale": scales(9, 1)}, "would stay"),
    ],
)
def test_scales_that_are_not_understood_are_refused(others, words):
    checkpoint(**others)
    assert words in refusal("convert", "m.safetensors", "out.safetensors", "--dequantize")


def test_float8_without_scales_is_cast_as_before():
    tenslate.save("m.safetensors", {"fc.weight": weight(4, 4)})
    assert "matches nothing" in refusal("convert", "m.safetensors", "out.npz", "--dequantize")
    run("convert", "m.safetensors", "out.npz", "--dtype", "float32")
