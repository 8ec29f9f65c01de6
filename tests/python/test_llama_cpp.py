"""GGUF judged by llama.cpp on a real model: `make test-llama`."""

import ctypes
import os
import re
from pathlib import Path

import gguf
import numpy as np
import pytest
import tenslate
from command import run
from gguf_cases import Tensor, language_model, write
from llama_tools import ggml, llama, long_rows, model

pytestmark = pytest.mark.llama

CHUNKS = os.environ.get("TENSLATE_LLAMA_CHUNKS", "8")
TEXT = "/usr/share/common-licenses/GPL-3"
SIMPLE = ["q8_0", "q5_1", "q5_0", "q4_1", "q4_0"]
K_QUANTS = ["q6_k", "q5_k", "q4_k", "q3_k", "q2_k"]


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    for path in tmp_path.glob("*.gguf"):
        path.unlink()


def perplexity(path):
    output = llama(
        "perplexity",
        "-m",
        path,
        "-f",
        TEXT,
        "-c",
        256,
        "-b",
        256,
        "--chunks",
        CHUNKS,
        "--check-tensors",
        "--no-warmup",
        "-t",
        1,
    )
    return float(re.search(r"Final estimate: PPL = (\S+)", output)[1])


def quantize_both(source, scheme):
    run("convert", source, "ours.gguf", "--quantize", scheme)
    # Under these names llama-quantize has mixes, so it is told to use one type.
    options = ["--tensor-type", f"^blk={scheme}"] * (scheme in K_QUANTS[1:])
    name = f"{scheme}_s" if scheme in ("q5_k", "q4_k", "q3_k") else scheme
    llama("quantize", *options, source, "theirs.gguf", name, 2)


def types(path):
    with tenslate.open(path) as file:
        return {name: tensor.encoding or tensor.dtype for name, tensor in file.items()}


def test_it_runs_after_an_edit_a_split_and_a_merge():
    expected = perplexity(model())
    assert expected < 30
    Path("chat.jinja").write_text("{% for m in messages %}{{ m.content }}\n{% endfor %}")
    run(
        "edit",
        model(),
        "edited.gguf",
        "--set-meta",
        "tokenizer.chat_template=@chat.jinja",
        "--set-meta",
        "llama.context_length=4096",
        "--set-meta",
        "tokenizer.ggml.padding_token_id=2",
        "--delete-meta",
        "general.file_type",
    )
    run("convert", "edited.gguf", "s.gguf", "--shard-size", "100MB")
    assert perplexity("s-00001-of-00003.gguf") == expected
    llama("gguf-split", "--merge", "s-00001-of-00003.gguf", "their-merge.gguf")
    run("diff", "their-merge.gguf", "edited.gguf")
    llama("gguf-split", "--split-max-tensors", 150, "edited.gguf", "t")
    run("convert", "t-00001-of-00002.gguf", "merged.gguf")
    assert Path("merged.gguf").read_bytes() == Path("edited.gguf").read_bytes()
    assert perplexity("merged.gguf") == expected


@pytest.mark.parametrize("scheme", SIMPLE)
def test_simple_schemes_give_llama_quantizes_tensors(scheme):
    quantize_both(model(), scheme)
    run("diff", "ours.gguf", "theirs.gguf")
    assert perplexity("ours.gguf") < 60


@pytest.mark.parametrize("scheme", ["q4_k_m", "q5_k_m", *K_QUANTS])
def test_perplexity_is_no_worse_than_llama_quantizes(scheme):
    quantize_both(model(), scheme)
    assert types("ours.gguf") == types("theirs.gguf")
    ours, theirs = perplexity("ours.gguf"), perplexity("theirs.gguf")
    print(f"\n{scheme}: {ours} against {theirs}, {ours / theirs - 1:+.2%}")
    assert ours < 1.02 * theirs


@pytest.mark.parametrize("scheme", K_QUANTS)
def test_no_tensor_has_more_error_than_with_ggml(scheme):
    quantize_both(long_rows(), scheme)
    ours, theirs = (
        {d.name: d.rmse for d in tenslate.diff(long_rows(), path).differences if d.kind == "values"}
        for path in ("ours.gguf", "theirs.gguf")
    )
    ratios = [ours[name] / theirs[name] for name in theirs if name.startswith("blk")]
    print(f"\n{scheme}: RMSE is {min(ratios):.3f} to {max(ratios):.3f} of ggml's")
    assert len(ratios) == 210 and max(ratios) <= 1


@pytest.mark.parametrize("scheme", ["q4_k_m", "q5_k_m"])
@pytest.mark.parametrize(
    "kind",
    [
        {"layers": 12},
        {"layers": 80, "settings": {"attention.head_count_kv": 1}},
        {"layers": 9, "settings": {"expert_count": 8, "expert_used_count": 2}},
        {"layers": 9, "architecture": "phi3", "names": ["attn_qkv", "ffn_down", "ffn_gate_inp"]},
        {"layers": 32, "architecture": "falcon", "names": ["attn_qkv", "attn_output", "ffn_down"]},
    ],
    ids=["plain", "70b", "experts", "fused", "falcon"],
)
def test_mixes_choose_as_llama_quantize_does(scheme, kind):
    quantize_both(language_model(Path("m.gguf"), **kind), scheme)
    assert types("ours.gguf") == types("theirs.gguf")


def test_q1_0_decodes_as_in_ggml():

    blocks = np.random.default_rng(0).integers(0, 0x7C, 18 * 4, "u1")
    write(Path("m.gguf"), [Tensor("w", gguf.GGMLQuantizationType.Q1_0, (4, 128), blocks)])
    expected = np.empty(512, "f4")
    ggml().dequantize_row_q1_0(blocks.ctypes, expected.ctypes, ctypes.c_int64(512))
    assert tenslate.load("m.gguf")["w"].tobytes() == expected.tobytes()
