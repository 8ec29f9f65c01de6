"""match beside diff, and edit --base beside exporting again."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import safetensors.numpy
import tenslate
from harness import ROOT, Row, best, cached, case, cases, command, scratch
from inputs import large_onnx, large_safetensors, large_weights
from onnx import helper, numpy_helper

from jobs import three_ways

sys.path.append(str(ROOT / "tests" / "python" / "heavy"))


def write_traced(weights: dict[str, np.ndarray], path: Path) -> None:
    """As PyTorch's tracing exporter stores them: each matrix transposed and nameless."""
    nodes, tensors = [], []
    for i, (name, array) in enumerate(weights.items()):
        op, stored = ("MatMul", f"onnx::MatMul_{i}") if array.ndim == 2 else ("Add", name)
        module = name.rpartition(".")[0]
        nodes.append(helper.make_node(op, [f"x{i}", stored], [f"x{i + 1}"], f"/{module}/{op}"))
        tensors.append(numpy_helper.from_array(array.T, stored))
    x, y = (helper.make_tensor_value_info(f"x{i}", 1, None) for i in (0, len(nodes)))
    onnx.save(helper.make_model(helper.make_graph(nodes, "traced", [x], [y], tensors)), path)


@case
def large() -> Iterator[Row]:
    weights = large_safetensors()
    peer = "tenslate diff", best(command("diff", large_onnx(), weights))
    traced = cached("large-traced.onnx", lambda path: write_traced(large_weights(), path))
    for kind, model in {"as it is": large_onnx(), "transposed": traced}.items():
        for row in three_ways(f"match: 1 GiB, {kind}", peer, "match", model, weights):
            row.target = 0.5
            yield row


def small_layers(count: int) -> tuple[Path, Path]:
    def weights() -> dict[str, np.ndarray]:
        random = np.random.default_rng(count)
        return {f"layer{i}.weight": random.standard_normal((8, 8), "f4") for i in range(count)}

    def renamed(path: Path) -> None:
        safetensors.numpy.save_file({f"t{i}": w for i, w in enumerate(weights().values())}, path)

    model = cached(f"layers-{count}.onnx", lambda path: write_traced(weights(), path))
    return model, cached(f"layers-{count}.safetensors", renamed)


@case
def many() -> Iterator[Row]:
    few, lots = (best(command("match", *small_layers(count))) for count in (5_000, 50_000))
    title = "match: 50,000 tensors with other names"
    yield Row(title, "command", lots, "10 times 5,000", 10 * few, target=0.8)


@cases(["resnet18", "minilm"])
def new_weights(name: str) -> Iterator[Row]:
    import torch
    import torch_models

    outer, inner, inputs = torch_models.real(name)
    model = cached(f"{name}.onnx", lambda path: torch_models.export(outer, inputs, path, True))
    old = cached(f"{name}-old.pt", lambda path: torch.save(inner.state_dict(), path))
    torch_models.perturb(inner, lambda key: "pooler" not in key)
    new = cached(f"{name}-new.pt", lambda path: torch.save(inner.state_dict(), path))
    out = scratch("out.onnx")
    ours = best(lambda: tenslate.edit(model, out, weights=new, base=old))
    start = time.perf_counter()
    torch_models.export(outer, inputs, scratch("again.onnx"), True)
    peer = "torch.onnx.export", time.perf_counter() - start
    title = f"edit --base: {name}"
    yield Row(title, "Python", ours, *peer, target=50)
    ours = best(command("edit", model, out, "--weights", new, "--base", old))
    yield Row(title, "command", ours, *peer, target=50)
