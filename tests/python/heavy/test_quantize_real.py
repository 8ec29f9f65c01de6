"""--quantize on real ONNX models."""

import re
from collections import Counter
from pathlib import Path

import exports
import numpy as np
import onnx
import onnxruntime
import pytest
from command import run
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer


def session(path, optimized=None):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.optimized_model_filepath = str(optimized or "")
    return onnxruntime.InferenceSession(path, options)


def sentences():
    """Of several lengths, from a text that every Debian system has."""
    text = " ".join(Path("/usr/share/common-licenses/GPL-3").read_text().split())
    return [s for s in re.split(r"(?<=\.) ", text) if 30 < len(s) < 300][::3][:32]


def embeddings(model):
    tokenizer = Tokenizer.from_file(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json"))
    tokenizer.no_padding()
    means = []
    for sentence in sentences():
        ids = np.array([tokenizer.encode(sentence).ids])
        feeds = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        means.append(model.run(None, feeds)[0][0].mean(0))
    return means / np.linalg.norm(means, axis=1, keepdims=True)


@pytest.fixture(scope="module")
def exact():
    return embeddings(session(exports.minilm()))


@pytest.mark.parametrize(
    ("scheme", "least"), [("int8", 0.999), ("int8-dynamic", 0.99), ("int4", 0.97)]
)
def test_minilm(scheme, least, exact, tmp_path):
    out, optimized = tmp_path / "q.onnx", tmp_path / "optimized.onnx"
    run("convert", exports.minilm(), out, "--quantize", scheme)
    cosine = (embeddings(session(out, optimized)) * exact).sum(1).mean()
    share = out.stat().st_size / exports.minilm().stat().st_size
    print(f"\n{scheme}: cosine {cosine:.4f}, {share:.1%} of the size")
    assert cosine >= least and share <= 0.28
    ops = Counter(node.op_type for node in onnx.load(optimized).graph.node)
    assert ops["MatMulNBits"] + ops["DynamicQuantizeMatMul"] + ops["MatMulIntegerToFloat"] == 36


@pytest.mark.parametrize("export", [exports.gpt2_dynamo, exports.gpt2_traced])
def test_a_language_model_with_tied_embeddings(export, tmp_path):
    path, out, feeds = export(), tmp_path / "q.onnx", exports.tokens(2, 12, 0)
    run("convert", path, out, "--quantize", "int8")
    before, after = (
        sum(f.stat().st_size for f in folder.iterdir()) for folder in (path.parent, tmp_path)
    )
    assert after < 0.42 * before
    exact, found = (session(model).run(None, feeds)[0] for model in (path, out))
    exact, found = (logits - logits.mean(-1, keepdims=True) for logits in (exact, found))
    assert np.linalg.norm(found - exact) < 0.15 * np.linalg.norm(exact)
