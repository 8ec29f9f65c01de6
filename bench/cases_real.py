"""Every job on real models from Hugging Face."""

import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import safetensors.numpy
import tenslate
from harness import Row, best, cached, cases, fastest, scratch
from huggingface_hub import hf_hub_download
from inputs import as_float16, onnx_arrays, plain_copy

from jobs import loading, three_ways

ONNX_MODELS = {
    "MiniLM": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "Kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
}


def largest_errors(first: dict[str, np.ndarray], second: dict[str, np.ndarray]) -> object:
    return {
        name: (count, np.abs(array - second[name]).max())
        for name, array in first.items()
        if (count := np.count_nonzero(array != second[name]))
    }


def statistics(arrays: dict[str, np.ndarray]) -> object:
    found = []
    for array in arrays.values():
        low, high = array.min(), array.max()
        counts = np.histogram(array, 32, (low, high)) if high - low > 1e-3 else None
        found.append((low, high, array.mean(), array.std(), counts))
    return found


def report_by_hand(path: Path) -> object:
    """The figures and the drawing, without a page around them."""
    graph = onnx.load(path).graph
    nodes = [node for node in graph.node if node.op_type != "Constant"]
    makers = {output: i for i, node in enumerate(nodes) for output in node.output}
    lines = [f'{i} [label="{node.op_type}"]' for i, node in enumerate(nodes)]
    lines += [f"{makers[x]} -> {i}" for i, n in enumerate(nodes) for x in n.input if x in makers]
    dot = "digraph { nslimit=4 mclimit=0.5 splines=polyline " + "\n".join(lines) + "}"
    is_drawn = len(nodes) <= 2000  # as in our report
    picture = is_drawn and subprocess.check_output(["dot", "-Tsvg"], input=dot.encode())
    return picture, statistics({t.name: onnx.numpy_helper.to_array(t) for t in graph.initializer})


def set_metadata(path: Path, out: Path) -> None:
    model = onnx.load(path)
    model.metadata_props.add(key="k", value="v")
    onnx.save(model, out)


@cases(ONNX_MODELS)
def model(name: str) -> Iterator[Row]:
    path, out = Path(hf_hub_download(*ONNX_MODELS[name])), scratch("out.onnx")
    weights = scratch("out.safetensors")
    half = cached(f"{name}-half.onnx", partial(tenslate.convert, path, dtype="float16"))
    yield from three_ways(f"{name}: list", ("onnx", best(lambda: onnx.load(path))), "ls", path)
    yield from loading(f"{name}: load", ("onnx", best(lambda: onnx_arrays(path))), path)
    peer = "onnx.checker", best(lambda: onnx.checker.check_model(path))
    yield from three_ways(f"{name}: verify", peer, "verify", path)
    peer = "onnx", best(lambda: safetensors.numpy.save_file(onnx_arrays(path), weights))
    yield from three_ways(f"{name}: to safetensors", peer, "convert", path, weights)
    peer = "onnx + NumPy", best(lambda: as_float16(path, out))
    yield from three_ways(f"{name}: to float16", peer, "convert", path, out, dtype="float16")
    peer = "onnx", best(lambda: set_metadata(path, out))
    yield from three_ways(f"{name}: edit metadata", peer, "edit", path, out, set_meta={"k": "v"})
    peer = "onnx + NumPy", best(lambda: largest_errors(onnx_arrays(path), onnx_arrays(half)))
    yield from three_ways(f"{name}: diff with its half", peer, "diff", path, half, status=1)
    peer = "onnx + NumPy + dot", best(lambda: report_by_hand(path))
    yield from three_ways(f"{name}: report", peer, "report", path, scratch("out.html"))


@cases({"GPT-2": None})
def checkpoint(name: str) -> Iterator[Row]:
    import safetensors.torch
    import torch

    path = Path(hf_hub_download("openai-community/gpt2", "model.safetensors"))
    out = scratch("out.safetensors")

    def halve() -> None:
        tensors = safetensors.torch.load_file(path)
        safetensors.torch.save_file({k: v.to(torch.bfloat16) for k, v in tensors.items()}, out)

    def to_npz() -> None:
        views = {k: v.numpy() for k, v in safetensors.torch.load_file(path).items()}
        np.savez(scratch("out.npz"), **views)

    peer = fastest({"safetensors": lambda: safetensors.numpy.load_file(path)})
    yield from loading(f"{name}: load", peer, path)
    peer = fastest({"safetensors + PyTorch": halve})
    yield from three_ways(f"{name}: to bfloat16", peer, "convert", path, out, dtype="bfloat16")
    peer = fastest({"safetensors + NumPy": to_npz})
    yield from three_ways(f"{name}: to npz", peer, "convert", path, scratch("out.npz"))
    rows = three_ways(f"{name}: to ONNX", plain_copy(path), "convert", path, scratch("out.onnx"))
    yield from (row.beside_floor() for row in rows)
