"""Inputs that several cases share."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import safetensors.numpy
from harness import cached, fastest, scratch
from onnx import helper, numpy_helper


def large_weights() -> dict[str, np.ndarray]:
    """300 float32 tensors of a transformer's shapes, 1 GiB in all."""
    random = np.random.default_rng(0)
    shapes = [(1024, 1024), (1024,), (1024, 1792), (1792, 1024), (1024, 650), (1792,)]
    return {
        f"layer{i // 6}.w{i % 6}": random.standard_normal(shapes[i % 6], np.float32)
        for i in range(300)
    }


def large_onnx() -> Path:
    def make(path: Path) -> None:
        weights = large_weights()
        graph = helper.make_graph(
            [helper.make_node("Identity", [name], [f"{name}.out"]) for name in weights],
            "large",
            [],
            [
                helper.make_tensor_value_info(f"{name}.out", onnx.TensorProto.FLOAT, array.shape)
                for name, array in weights.items()
            ],
            [numpy_helper.from_array(array, name) for name, array in weights.items()],
        )
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), path)

    return cached("large.onnx", make)


def large_safetensors() -> Path:
    return cached(
        "large.safetensors", lambda path: safetensors.numpy.save_file(large_weights(), path)
    )


def chain_onnx(node_count: int) -> Path:
    """A chain of convolutions, activations and sums, named as exporters name them."""

    def make(path: Path) -> None:
        kinds = [
            ("Conv", ["kernel"], {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1], "group": 1}),
            ("LeakyRelu", [], {"alpha": 0.1}),
            ("Add", ["x"], {}),
            ("Resize", ["", "scales"], {"mode": "nearest"}),
        ]
        constants = {"kernel": np.ones((8, 8, 3, 3), np.float32), "scales": np.ones(4, np.float32)}
        last, nodes = "x", []
        for i in range(node_count):
            op_type, others, attributes = kinds[i % 4]
            name = f"/block.{i // 4}/{op_type}"
            inputs, last = [last, *others], f"{name}_output_0"
            nodes.append(helper.make_node(op_type, inputs, [last], name, **attributes))
        x, y = (helper.make_tensor_value_info(end, 1, ["batch", 8, 32, 32]) for end in ("x", last))
        stored = [numpy_helper.from_array(array, name) for name, array in constants.items()]
        onnx.save(helper.make_model(helper.make_graph(nodes, "chain", [x], [y], stored)), path)

    return cached(f"chain-{node_count}.onnx", make)


def plain_copy(path: Path) -> tuple[str, float]:
    """The name and the time of the fastest plain copy of a file."""
    copy = scratch("copy")
    return fastest(
        {
            "cp": lambda: subprocess.run(["cp", "--reflink=never", path, copy], check=True),
            "shutil.copyfile": lambda: shutil.copyfile(path, copy),
        }
    )


def onnx_arrays(path: Path) -> dict[str, np.ndarray]:
    return {t.name: numpy_helper.to_array(t) for t in onnx.load(path).graph.initializer}


def as_float16(path: Path, out: Path) -> None:
    model = onnx.load(path)
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            half = numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(numpy_helper.from_array(half, tensor.name))
    onnx.save(model, out)
