"""The passes of convert, beside the Python tools that people use for each."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import onnx
import onnx.utils
import onnx.version_converter
from harness import ROOT, Row, best, cached, cases, command, peak_mib, scratch
from onnx import helper
from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference
from onnxruntime.transformers.float16 import convert_float_to_float16

from jobs import command_line, three_ways

sys.path.append(str(ROOT / "tests" / "python" / "heavy"))
import exports

MIDDLE = "/encoder/layer.2/output/LayerNorm/Add_1_output_0"


def slim(model: onnx.ModelProto) -> onnx.ModelProto:
    import onnxslim

    return onnxslim.slim(model)


def through(change: Callable[[onnx.ModelProto], Any]) -> Callable[[Path, Path], None]:
    return lambda path, out: onnx.save(change(onnx.load(path)), out)


def extract(path: Path, out: Path) -> None:
    """Its own check would refuse the result, since it cannot infer the shape at the cut."""
    inputs = ["input_ids", "attention_mask", "token_type_ids"]
    onnx.utils.extract_model(path, out, inputs, [MIDDLE], check_model=False)


# Our options, the peer, and the ratio to reach.
PASSES: dict[str, tuple[dict[str, Any], str, Callable[[Path, Path], None], float]] = {
    "infer": (
        {"infer": True},
        "ONNX Runtime's symbolic inference",
        through(partial(SymbolicShapeInference.infer_shapes, auto_merge=True)),
        50,
    ),
    "simplify": ({"simplify": True}, "onnxslim", through(slim), 30),
    "compute": (
        {"compute": "float16"},
        "ONNX Runtime's converter",
        through(partial(convert_float_to_float16, keep_io_types=True)),
        20,
    ),
    "opset": (
        {"opset": 18},
        "onnx.version_converter",
        through(partial(onnx.version_converter.convert_version, target_version=18)),
        20,
    ),
    "outputs": ({"outputs": MIDDLE}, "onnx.utils.extract_model", extract, 20),
}


def beside_peer(title: str, path: Path, name: str) -> Iterator[Row]:
    options, peer, work, target = PASSES[name]
    out = scratch("out.onnx")
    timed = peer, best(lambda: work(path, out))
    rows = three_ways(f"{title}: --{name}", timed, "convert", path, out, **options)
    yield from (replace(row, target=target) for row in rows)


@cases(PASSES)
def minilm(name: str) -> Iterator[Row]:
    yield from beside_peer("MiniLM", exports.minilm(), name)


@cases([name for name in PASSES if name != "outputs"])
def piper(name: str) -> Iterator[Row]:
    yield from beside_peer("Piper", exports.piper(), name)


def blocks(node_count: int) -> Path:
    """Blocks of ten nodes, with work for every pass."""

    def make(path: Path) -> None:
        node, nodes, last = helper.make_node, [], "x"
        for i in range(node_count // 10):
            v = [f"/block.{i}/value.{k}" for k in range(10)]
            nodes += [
                node("Constant", [], [v[0]], value=helper.make_tensor("", 1, [], [i % 7 + 2])),
                node("Mul", [last, v[0]], [v[1]]),
                node("Shape", [v[1]], [v[2]]),
                node("Unsqueeze", [v[1]], [v[3]], axes=[0]),
                node("Softmax", [v[3]], [v[4]], axis=2),
                node("Reshape", [v[4], v[2]], [v[5]]),
                node("Identity", [v[5]], [v[6]]),
                node("ReduceMean", [v[6]], [v[7]], axes=[1]),
                node("Sub", [v[6], v[7]], [v[8]]),
                node("Add", [v[8], last], [last := v[9]]),
            ]
        x, y = (helper.make_tensor_value_info(name, 1, ["n", 8]) for name in ("x", last))
        opsets = [helper.make_opsetid("", 11)]
        graph = helper.make_graph(nodes, "blocks", [x], [y])
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=7), path)

    return cached(f"blocks-{node_count}.onnx", make)


@cases(PASSES)
def growth(name: str) -> Iterator[Row]:
    """A million nodes do not fit the cache, so half the speed still counts as linear."""
    seconds = {}
    for count in 10_000, 1_000_000:
        options = (
            {"outputs": f"/block.{count // 20}/value.9"} if name == "outputs" else PASSES[name][0]
        )
        words = command_line("convert", (blocks(count), scratch("out.onnx")), options)
        seconds[count] = best(command(*words))
    peer = "100 times 10,000 nodes", 100 * seconds[10_000]
    yield Row(
        f"1M nodes: --{name}", "command", seconds[1_000_000], *peer, 0.5, True, peak_mib(*words)
    )
