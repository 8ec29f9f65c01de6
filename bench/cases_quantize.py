"""--quantize for ONNX beside ONNX Runtime's tools, and --dequantize beside PyTorch."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import tenslate
from harness import Row, best, cached, case, cases, scratch
from huggingface_hub import hf_hub_download
from ml_dtypes import float8_e4m3fn
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

from jobs import three_ways

logging.disable(logging.WARNING)


def minilm() -> Path:
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def by_blocks(out: Path, bits: int) -> None:
    """It leaves the embeddings, half of the model, in float32."""
    tool = MatMulNBitsQuantizer(
        onnx.load(minilm()), bits=bits, block_size=32, is_symmetric=bits == 8, accuracy_level=4
    )
    tool.process()
    tool.model.save_model_to_file(str(out))


def dynamically(out: Path) -> None:
    quantize_dynamic(minilm(), out, per_channel=True)


PEERS = {
    "int8": partial(by_blocks, bits=8),
    "int8-dynamic": dynamically,
    "int4": partial(by_blocks, bits=4),
}


@cases(PEERS)
def model(scheme: str) -> Iterator[Row]:
    out = scratch("out.onnx")
    peer = "ONNX Runtime's tool", best(partial(PEERS[scheme], out))
    rows = three_ways(f"MiniLM: to {scheme}", peer, "convert", minilm(), out, quantize=scheme)
    yield from (replace(row, target=20) for row in rows)


@case
def running() -> Iterator[Row]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    ids = np.random.default_rng(0).integers(1000, 20000, (1, 128))
    feeds = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    ours = cached(
        "MiniLM-dynamic.onnx", partial(tenslate.convert, minilm(), quantize="int8-dynamic")
    )
    times = [
        best(partial(onnxruntime.InferenceSession(path, options).run, None, feeds), loops=4)
        for path in (ours, cached("MiniLM-dynamic-peer.onnx", dynamically))
    ]
    title = "MiniLM as int8-dynamic: run 128 tokens"
    yield Row(title, "Python", times[0], "ONNX Runtime's own model", times[1], target=0.95)


def write_scaled(path: Path) -> None:
    random = np.random.default_rng(0)
    values = (random.standard_normal((4096, 4096), np.float32) * 50).astype(float8_e4m3fn)
    scales = random.uniform(1e-4, 1e-3, (32, 32)).astype(np.float32)
    parts = {"weight": values, "weight_scale_inv": scales}
    tenslate.save(path, {f"{i}.{name}": part for i in range(8) for name, part in parts.items()})


@case
def float8() -> Iterator[Row]:
    import safetensors.torch
    import torch

    path, out = cached("scaled-float8.safetensors", write_scaled), scratch("out.safetensors")

    def by_hand() -> None:
        tensors, plain = safetensors.torch.load_file(path), {}
        for name in (name for name in tensors if name.endswith("weight")):
            blocks = tensors[name].float().view(32, 128, 32, 128)
            blocks *= tensors[f"{name}_scale_inv"].view(32, 1, 32, 1)
            plain[name] = blocks.view(4096, 4096).to(torch.bfloat16)
        safetensors.torch.save_file(plain, out)

    work = partial(tenslate.convert, path, out, dequantize=True, dtype="bfloat16")
    yield Row("Scaled float8, 128 MiB: to bfloat16", "Python", best(work), "PyTorch", best(by_hand))
