"""--quantize for GGUF. The comparisons with ggml's own search are in tests/llama."""

import json
import os
import re
from pathlib import Path

import gguf
import gguf_cases
import numpy as np
import pytest
import tenslate
from command import refusal, run
from gguf_cases import T, keys, language_model, stored

SIMPLE = ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0"]
# ggml's errors on normal values, as fractions of their deviation.
K_ERRORS = {"q2_k": 0.296, "q3_k": 0.151, "q4_k": 0.0713, "q5_k": 0.0361, "q6_k": 0.0177}


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def quantized(values, scheme, *options, **keywords):
    np.save("w.npy", values)
    done = run("convert", "w.npy", "w.gguf", "--quantize", scheme, "--force", *options, **keywords)
    kind, _, data = stored("w.gguf")["w"]
    assert kind.name.lower() == scheme
    return data, gguf.dequantize(np.frombuffer(data, "u1"), kind).reshape(values.shape), done.err


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, "f4")


def kinds(path):
    return {name: kind.name.lower() for name, (kind, _, _) in stored(path).items()}


@pytest.mark.parametrize("scheme", SIMPLE)
def test_simple_blocks_are_those_of_ggml(scheme):
    values = np.concatenate([gguf_cases.rounding_source(), normal(777, 32)])
    assert quantized(values, scheme)[0] == gguf.quantize(values, T[scheme.upper()]).tobytes()


@pytest.mark.parametrize("scheme", K_ERRORS)
def test_k_quants_have_ggmls_error_or_less_at_any_scale(scheme):
    for scale in (1e-3, 1, 300):
        values = normal(51, 768) * scale
        _, decoded, notes = quantized(values, scheme)
        error = np.linalg.norm(decoded - values) / np.linalg.norm(values)
        assert error < K_ERRORS[scheme]
        reported = re.search(r"KiB -> .* error is (\S+), in 'w'\n$", notes)[1]
        assert float(reported) == pytest.approx(error, rel=0.01)


@pytest.mark.parametrize("scheme", K_ERRORS)
def test_k_quants_of_degenerate_blocks(scheme):
    ramp = np.arange(256, dtype="f4")
    rows = [0 * ramp, 0 * ramp + 3, 0 * ramp - 3, ramp == 77, -1.0 * (ramp == 3), ramp % 2 * 2 - 1]
    values = np.array([*rows, ramp * 1e-42, ramp * 1e-25], "f4")
    assert np.allclose(quantized(values, scheme)[1], values, rtol=0, atol=0.01)


@pytest.mark.parametrize("scheme", [*SIMPLE, *K_ERRORS])
def test_the_bytes_do_not_depend_on_the_cpu(scheme):
    values = (normal(37, 512) ** 3).astype("f2")
    results = {
        quantized(values, scheme, env=os.environ | {"TENSLATE_CPU": level})[0]
        for level in ("portable", "avx2", "best")
    }
    assert len(results) == 1


def test_the_bytes_do_not_depend_on_the_threads():
    row = normal(1, 768).astype("f2")
    one = quantized(np.tile(row, (2, 1)), "q6_k", "--threads", 1)[0]
    assert quantized(np.tile(row, (5000, 1)), "q6_k", "--threads", 3)[0] == one * 2500


@pytest.mark.parametrize("scheme", ["q8_0", "q4_1", "q4_k", "q6_k"])
@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e11, 1e38])
def test_what_no_block_can_hold_is_refused(scheme, value):
    values = normal(20, 256)
    values[17, 5] = value
    np.save("w.npy", values)
    assert "element [17, 5] of 'w'" in refusal("convert", "w.npy", "w.gguf", "--quantize", scheme)
    assert not Path("w.gguf").exists()


@pytest.mark.parametrize(
    ("scheme", "width", "usual", "more", "label"),
    [
        ("q4_k_m", 256, "q4_k", "q6_k", "MOSTLY_Q4_K_M"),
        ("Q5_K_M", 256, "q5_k", "q6_k", "MOSTLY_Q5_K_M"),
        ("q4_k_m", 96, "q5_0", "q8_0", "MOSTLY_Q4_K_M"),
    ],
)
def test_mixes(scheme, width, usual, more, label):
    language_model(Path("m.gguf"), width=width)
    run("convert", "m.gguf", "out.gguf", "--quantize", scheme, "--keep", "blk.1.attn_q.*")
    for name, kind in kinds("out.gguf").items():
        matters = re.match(r"token_embd|blk\.[0367]\.(attn_v|ffn_down)", name)
        plain = "f32" if "norm" in name else "f16" if name == "blk.1.attn_q.weight" else None
        assert kind == (plain or (more if matters else usual)), name
    assert keys("out.gguf")["general.file_type"][1] == gguf.LlamaFileType[label]
    assert keys("out.gguf")["general.quantization_version"][1] == 2


def test_quantising_again_gets_a_note_and_copies_what_fits():
    language_model(Path("m.gguf"), layers=1)
    assert "already" not in run("convert", "m.gguf", "a.gguf", "--quantize", "q5_0").err
    assert "already quantised" in run("convert", "a.gguf", "b.gguf", "--quantize", "q4_0").err
    assert stored("a.gguf")["token_embd.weight"] == stored("b.gguf")["token_embd.weight"]
    assert set(kinds("b.gguf").values()) == {"q6_k", "q4_0", "f32"}


def test_requests_that_make_no_sense():
    np.save("w.npy", normal(4, 33))
    assert "matches nothing" in refusal("convert", "w.npy", "w.gguf", "--quantize", "q8_0")
    assert "q4_k_m" in refusal("convert", "w.npy", "w.gguf", "--quantize", "iq2_xs")
    assert "safetensors" in refusal("convert", "w.npy", "w.safetensors", "--quantize", "q8_0")


def test_diff_gives_the_error_against_the_source():
    values = normal(600, 1024)
    decoded = quantized(values, "q4_0")[1]
    report = json.loads(run("diff", "w.npy", "w.gguf", "--json", status=1).out)["differences"]
    assert (report[0]["kind"], report[0]["after"]) == ("dtype", "q4_0")
    errors = decoded.astype("f8") - values
    assert report[1]["max_abs"] == abs(errors).max()
    assert report[1]["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-6)
    assert tenslate.diff("w.npy", "w.gguf", threads=1).differences[1].rmse == report[1]["rmse"]
