"""Casts and data files never spoil a graph, as ONNX Runtime judges it."""

import numpy as np
import onnx
import pytest
from command import ls, refusal, run
from onnx import TensorProto, helper
from onnx_models import branches, graph, holding, infer, model, node, save, tensor, value, weights

INT64 = TensorProto.INT64
W, X = weights(32, 32), weights(1, 32, seed=1)
CODES = np.random.default_rng(0).integers(-127, 127, (4, 300), np.int8)
SCALES = np.geomspace(1e-10, 1e-3, 300, dtype=np.float32)
SIZES = np.ones(200, np.int64)
PARTS = [f"part{i}" for i in range(200)]


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def convert(whole, *options, name="out.onnx"):
    if not isinstance(whole, str):
        onnx.save(whole, "in.onnx")
    run("convert", whole if isinstance(whole, str) else "in.onnx", name, *options)
    return name


def types(path):
    return {each["name"]: each["dtype"] for each in ls(path)["tensors"]}


def function(inputs, outputs, nodes, **more):
    opsets = [helper.make_opsetid("", 21)]
    return helper.make_function("local", "F", inputs, outputs, nodes, opsets, **more)


@pytest.mark.parametrize("options", [(), ("--saturate",)])
def test_integers_in_a_graph_never_saturate(tmp_path, options):
    source = save(holding(tensor(np.arange(512), "ids"), tensor(W, "w")), tmp_path / "in.onnx")
    message = refusal("convert", source, "out.onnx", "--dtype", "int8", *options)
    assert "'ids'" in message and "511" in message and "not quantisation" in message
    assert "--saturate" not in message
    np.savez("new.npz", ids=np.arange(512) * 2**31)
    narrow = save(holding(tensor(np.arange(512, dtype="i4"), "ids")), tmp_path / "narrow.onnx")
    edit = ("edit", narrow, "out.onnx", "--weights", "new.npz", "--dtype", "int32", *options)
    assert "cannot hold" in refusal(*edit)


def test_an_integer_type_says_that_it_is_not_quantisation(tmp_path):
    floats = save(holding(tensor(W, "w")), tmp_path / "floats.onnx")
    assert "not quantisation" in refusal("convert", floats, "out.onnx", "--dtype", "int8")
    both = save(holding(tensor(W, "w"), tensor(SIZES, "n")), tmp_path / "both.onnx")
    assert "not quantisation" in run("convert", both, "out.onnx", "--dtype", "int8").err


def test_a_float_type_casts_integers_only_where_no_float_is_chosen(tmp_path):
    np.savez("in.npz", n=SIZES, w=W)
    assert types(convert("in.npz", "--dtype", "float16", name="a.npz"))["n"] == "int64"
    assert types(convert("in.npz", "--dtype", "float16", "--only", "n", name="b.npz")) == {
        "n": "float16"
    }
    source = save(holding(tensor(SIZES, "n")), tmp_path / "in.onnx")
    assert "no float tensor" in refusal("convert", source, "out.onnx", "--dtype", "float16")


def dequantize(scale, output="y"):
    return node("DequantizeLinear", ["q", scale], [output], axis=1)


SCALED = {
    "direct": ([dequantize("s")], []),
    "reshaped": ([node("Squeeze", ["s"], ["t"]), dequantize("t")], []),
    "in a function": (
        [node("F", ["q", "s"], ["y"], domain="local")],
        [function(["q", "a"], ["y"], [dequantize("a")])],
    ),
    "in a branch": (
        [
            node("Constant", [], ["condition"], value=tensor(np.array(True))),
            branches(*[graph([dequantize("s", "z")], [], [value("z", [4, 300])])] * 2, "y"),
        ],
        [],
    ),
    "spelled out": ([node("Cast", ["q"], ["f"], to=1), node("Mul", ["f", "s"], ["y"])], []),
    "dynamic": (
        [
            node("Constant", [], ["x"], value=tensor(weights(4, 4))),
            node("DynamicQuantizeLinear", ["x"], ["xq", "xs", "xz"]),
            node("MatMulInteger", ["xq", "q", "xz"], ["p"]),
            node("Cast", ["p"], ["f"], to=1),
            node("Mul", ["xs", "s"], ["both"]),
            node("Mul", ["f", "both"], ["y"]),
        ],
        [],
    ),
}


@pytest.mark.parametrize("case", SCALED)
def test_quantisation_scales_are_never_cast(case):
    nodes, functions = SCALED[case]
    whole = model(
        [*nodes, node("Neg", ["w"], ["v"])],
        [],
        [value("y", [4, 300]), value("v", [32, 32])],
        [tensor(CODES, "q"), tensor(SCALES, "s"), tensor(W, "w")],
        functions=functions,
    )
    path = convert(whole, "--dtype", "float16")
    assert (types(path)["s"], types(path)["w"]) == ("float32", "float16")
    np.testing.assert_array_equal(infer(path)["y"], infer("in.onnx")["y"])


def test_a_float16_mask_stays_finite_in_bfloat16():
    mask = np.full(600, -65504, np.float16)
    path = convert(holding(tensor(mask, "m")), "--dtype", "bfloat16")
    np.testing.assert_array_equal(infer(path)["m.out"], mask)


def branching():
    own = graph([], [], [value("v", [32, 32])], [tensor(2 * W, "v")])
    outer = graph([node("Neg", ["w"], ["n"])], [], [value("n", [32, 32])])
    return model(
        [node("MatMul", ["x", "w"], ["y"]), branches(own, outer, "z")],
        [value("x", [1, 32]), value("condition", (), TensorProto.BOOL)],
        [value("y", [1, 32]), value("z", [32, 32])],
        [tensor(W, "w")],
        value_info=[value("w", [32, 32])],
    )


@pytest.mark.parametrize("narrow", ["float16", "bfloat16", "float8_e4m3fn"])
def test_float32_undoes_a_narrower_type(narrow):
    convert(branching(), "--dtype", narrow, name="narrow.onnx")
    assert run("convert", "narrow.onnx", "back.onnx", "--dtype", "float32").err == ""
    np.savez("rounded.npz", **{"w": W, "v": 2 * W})
    convert("rounded.npz", "--dtype", narrow, name="rounded.safetensors")
    rounded = ("--weights", "rounded.safetensors", "--dtype", "float32")
    run("edit", "in.onnx", "expected.onnx", *rounded)
    assert onnx.load("back.onnx") == onnx.load("expected.onnx")


def test_a_weight_never_ends_up_behind_two_casts():
    convert(branching(), "--dtype", "float16", name="half.onnx")
    path = convert("half.onnx", "--dtype", "bfloat16")
    assert [each.op_type for each in onnx.load(path).graph.node] == ["Cast", "MatMul", "If"]
    assert set(types(path).values()) == {"bfloat16"}
    results = infer(path, x=X, condition=np.array(True))
    np.testing.assert_allclose(results["z"], 2 * W, rtol=2**-7)


def test_keep_leaves_a_cast_where_it_is():
    convert(branching(), "--dtype", "float16", name="half.onnx")
    path = convert("half.onnx", "--dtype", "float32", "--keep", "w")
    assert types(path) == {"w": "float16", "v": "float32"}


def split(sizes):
    return node("Split", ["x", sizes], PARTS)


SPLITS = {
    "direct": ([split("s")], []),
    "copied": ([node("Identity", ["s"], ["t"]), split("t")], []),
    "cast": ([node("Cast", ["s"], ["t"], to=INT64), split("t")], []),
    "passed to a function": (
        [node("F", ["x", "s"], PARTS, domain="local")],
        [function(["x", "a"], PARTS, [split("a")])],
    ),
    "given by a function": (
        [node("F", [], ["t"], domain="local"), split("t")],
        [function([], ["c"], [node("Constant", [], ["c"], value=tensor(SIZES))])],
    ),
}


@pytest.mark.parametrize("options", [(), ("--dtype", "int32")])
@pytest.mark.parametrize("case", SPLITS)
def test_external_keeps_sizes_inline(case, options):
    nodes, functions = SPLITS[case]
    inputs, outputs = [value("x", [200])], [value("part7", [1])]
    whole = model(nodes, inputs, outputs, [tensor(SIZES, "s")], functions=functions)
    path = convert(whole, "--external", *options)
    assert infer(path, x=np.arange(200, dtype="f4"))["part7"] == [7]


def test_external_keeps_a_call_s_attribute_inline():
    constant = node("Constant", [], ["c"])
    constant.attribute.add(name="value", ref_attr_name="sizes", type=onnx.AttributeProto.TENSOR)
    callee = function(["x"], PARTS, [constant, split("c")], attributes=["sizes"])
    call = node("F", ["x"], PARTS, domain="local", sizes=tensor(SIZES))
    whole = model([call], [value("x", [200])], [value("part7", [1])], functions=[callee])
    assert infer(convert(whole, "--external"), x=np.arange(200, dtype="f4"))["part7"] == [7]


@pytest.mark.parametrize("dtype", [np.int64, np.float32])
def test_external_keeps_the_indices_of_one_hot_inline(dtype):
    indices = (np.arange(400) % 3).reshape(20, 20).astype(dtype)
    constants = {
        "i": indices,
        "depth": np.array(3, dtype),
        "values": np.array([0, 1], "f4"),
        "w": W,
    }
    whole = model(
        [node("OneHot", ["i", "depth", "values"], ["y"]), node("Neg", ["w"], ["v"])],
        [],
        [value("y", [20, 20, 3]), value("v", [32, 32])],
        [tensor(array, name) for name, array in constants.items()],
        ir=4,
        opset=9,
    )
    np.testing.assert_equal(infer(convert(whole, "--external")), infer("in.onnx"))
    assert [each["size"] for each in ls("out.onnx")["data_files"]] == [W.nbytes]
