"""--quantize for ONNX, judged by ONNX Runtime."""

import os
import re
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from command import refusal, run
from onnx import helper, numpy_helper
from onnx.helper import make_node as node

TOLERANCES = {"int8": 0.015, "int8-dynamic": 0.025, "int4": 0.1}
each_scheme = pytest.mark.parametrize("scheme", TOLERANCES)


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def normal(*shape, dtype="f4"):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(dtype)


def declare(name, array):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
    )


def save(nodes, feeds, weights, outputs=("y",), opset=17, ir=8, listed=False):
    tensors = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    inputs = [declare(*item) for item in (feeds | (weights if listed else {})).items()]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    graph = helper.make_graph(nodes, "g", inputs, results, tensors)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=ir)
    onnx.save(onnx.shape_inference.infer_shapes(model), "m.onnx")


def results(path, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.optimized_model_filepath = "optimized.onnx"
    return onnxruntime.InferenceSession(path, options).run(None, feeds)


def ops(path):
    return Counter(n.op_type for n in onnx.load(path).graph.node)


def check(scheme, feeds, *options):
    """Quantises m.onnx, runs both, and gives the job's notes."""
    notes = run("convert", "m.onnx", "q.onnx", "--quantize", scheme, "--force", *options).err
    onnx.checker.check_model("q.onnx", full_check=True)
    run("verify", "q.onnx")
    for exact, found in zip(results("m.onnx", feeds), results("q.onnx", feeds), strict=True):
        assert found.dtype == exact.dtype and found.shape == exact.shape
        exact = exact.astype("f8")
        assert np.linalg.norm(found - exact) <= TOLERANCES[scheme] * np.linalg.norm(exact)
    return notes


def float_weights(path="q.onnx"):
    tensors = onnx.load(path).graph.initializer
    return {
        t.name
        for t in tensors
        if len(t.dims) > 1 and "_scale" not in t.name and t.data_type in (1, 10)
    }


@each_scheme
@pytest.mark.parametrize("shape", [(64, 48), (70, 131), (2100, 17), (33, 2500), (1100, 1700)])
def test_a_product_of_any_shape(scheme, shape):
    feeds = {"x": normal(2, 3, shape[0])}
    save([node("MatMul", ["x", "w"], ["y"])], feeds, {"w": normal(*shape) * abs(normal(shape[1]))})
    notes = check(scheme, feeds)
    error = float(re.fullmatch(rf"tenslate: note: {scheme}: .* -> .* is (\S+), in 'w'\n", notes)[1])
    assert TOLERANCES[scheme] / 6 < error < TOLERANCES[scheme]
    fused = "DynamicQuantizeMatMul" if scheme == "int8-dynamic" else "MatMulNBits"
    assert ops("optimized.onnx") == {fused: 1} and not float_weights()


@each_scheme
@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_embeddings_that_are_tied_to_the_output_layer(scheme, dtype):
    feeds = {"ids": np.array([[3, -1, 0], [7, 7, 99]])}
    nodes = [
        node("Gather", ["table", "ids"], ["e"]),
        node("Identity", ["table"], ["same"]),
        node("Transpose", ["same"], ["turned"], perm=[1, 0]),
        node("MatMul", ["e", "turned"], ["y"]),
    ]
    table = normal(100, 64, dtype=dtype)
    table[0] = 0
    save(nodes, feeds, {"table": table}, outputs=("y", "e"))
    check(scheme, feeds)
    assert not float_weights() and ops("q.onnx")["Gather"] == 2 and not ops("q.onnx")["Transpose"]


@each_scheme
def test_gemm_and_conv(scheme):
    feeds = {"x": normal(4, 64), "image": normal(1, 8, 5, 5)}
    nodes = [
        node("Gemm", ["x", "a", "bias"], ["y"], transB=1),
        node("Gemm", ["x", "b"], ["z"]),
        node("Gemm", ["x", "halved"], ["h"], alpha=0.5),
        node("Conv", ["image", "kernel"], ["c"]),
    ]
    weights = {
        "a": normal(40, 64),
        "bias": normal(40),
        "b": normal(64, 24),
        "halved": normal(64, 20),
    }
    save(nodes, feeds, weights | {"kernel": normal(16, 8, 3, 3)}, outputs="yzhc")
    check(scheme, feeds)
    assert float_weights() == {"halved"}
    assert ops("q.onnx")["DynamicQuantizeLinear"] == (scheme == "int8-dynamic")


@each_scheme
def test_subgraphs_constants_and_old_opsets(scheme):
    feeds = {"x": normal(3, 64), "flag": np.array(True)}

    def branch(name, *nodes):
        return helper.make_graph(
            [*nodes, node("MatMul", ["u", name], [f"{name}.y"])],
            name,
            [],
            [declare(f"{name}.y", normal(1, 3, 32))],
        )

    constant = node("Constant", [], ["inner"], value=numpy_helper.from_array(normal(64, 32)))
    choice = node(
        "If", ["flag"], ["y"], then_branch=branch("inner", constant), else_branch=branch("outer")
    )
    save(
        [node("Unsqueeze", ["x"], ["u"], axes=[0]), choice],
        feeds,
        {"outer": -normal(64, 32)},
        opset=9,
        ir=3,
        listed=True,
    )
    for flag in (True, False):
        check(scheme, feeds | {"flag": np.array(flag)})
    assert os.path.getsize("q.onnx") < 0.5 * os.path.getsize("m.onnx")


def test_what_stays_as_it_is():
    feeds = {"x": normal(2, 64)}
    nodes = [node("MatMul", ["x", name], [f"{name}.y"]) for name in ("kept", "shared", "plain")]
    nodes.append(node("Neg", ["shared"], ["negated"]))
    weights = {name: normal(64, 32) for name in ("kept", "shared", "plain")}
    save(nodes, feeds, weights, outputs=[n.output[0] for n in nodes])
    check("int8", feeds, "--keep", "kept")
    assert float_weights() == {"kept", "shared"}
    save(nodes, feeds, weights, outputs=["plain.y"], listed=True)
    assert "inputs too" in refusal("convert", "m.onnx", "no.onnx", "--quantize", "int8")


@each_scheme
def test_after_and_with_float16_storage(scheme):
    feeds = {"x": normal(2, 512)}
    save(
        [node("MatMul", ["x", "w"], ["p"]), node("Add", ["p", "b"], ["y"])],
        feeds,
        {"w": normal(512, 512) * 1e-3, "b": normal(512) * 1e-2},
    )
    check(scheme, feeds, "--dtype", "float16", "--external")
    run("convert", "m.onnx", "m.onnx", "--dtype", "float16", "--force")
    check(scheme, feeds)
    assert not float_weights()


@each_scheme
def test_the_bytes_do_not_depend_on_the_cpu_or_the_threads(scheme):
    nodes = [node("Gather", ["table", "ids"], ["e"]), node("MatMul", ["e", "w"], ["y"])]
    save(nodes, {"ids": np.array([1])}, {"table": normal(50, 2100), "w": normal(2100, 900)})
    outputs = set()
    for threads, level in enumerate(["portable", "avx2", "best"], 1):
        run(
            "convert",
            "m.onnx",
            "q.onnx",
            "--quantize",
            scheme,
            "--force",
            "--threads",
            threads,
            env=os.environ | {"TENSLATE_CPU": level},
        )
        outputs.add(Path("q.onnx").read_bytes())
    assert len(outputs) == 1


@each_scheme
def test_refusals(scheme):
    values = normal(64, 200)
    values[40, 150] = np.inf
    save([node("MatMul", ["x", "w"], ["y"])], {"x": normal(1, 64)}, {"w": values})
    assert "element [40, 150] of 'w' is inf" in refusal(
        "convert", "m.onnx", "q.onnx", "--quantize", scheme
    )
    assert "choose from int8" in refusal("convert", "m.onnx", "q.onnx", "--quantize", "q4_0")
    assert "gguf and onnx" in refusal("convert", "m.onnx", "q.npz", "--quantize", scheme)
    assert not Path("q.onnx").exists()
