"""Inferred types and shapes, as `ls --nodes` and `file.nodes` show them, judged by runs."""
# A model reads best on one line.
# ruff: noqa: E501

import itertools
import random

import numpy as np
import pytest
import tenslate
from command import ls, run
from onnx import helper
from onnx_inference import all_values, disagreement, errors_of, is_resolved, outputs_of, symbols_of
from onnx_models import save
from onnx_passes import parse, random_feeds

MOST = 2**63 - 1
NUMBERS = {"zero": [0], "one": [1], "two": [2], "minus": [-1], "most": [MOST], "least": [-MOST]}


def model(inputs, body, opset=18, **constants):
    whole = parse(f"({inputs}) => () {{ {body} }}", opset, **{
        name: value for name, value in (NUMBERS | constants).items() if name in body
    })  # fmt: skip
    whole.graph.output.add(name="y")
    whole.opset_import.extend([helper.make_opsetid("com.microsoft", 1)] * ("microsoft" in body))
    return whole


def assert_agrees_with_runs(whole, lengths=(1, 2, 7), **given):
    inferred = outputs_of(whole)
    for n, m in itertools.product(lengths, lengths[-1:]):
        feeds = random_feeds(whole, n=n, m=m) | given
        for name, value in all_values(whole, feeds).items():
            assert not disagreement(inferred[name], value, symbols_of(whole, feeds))
    return inferred


def ones(*shape, dtype="f4"):
    return np.ones(shape, dtype)


X = "float[n,4] x"
LOOP = "Loop<body = b (int64 i, bool c, float[] v) => (bool d, float[] w, float[] e) {{ d = Identity(c) {} e = Neg(x) }}>(turns, , x)"

SHAPES = [
    (model("float[m,4] p, float[n,4] x", "y = Concat<axis=0>(p, x)"), ("m + n", 4)),
    (model("float[n,m,6] x", "y = Reshape(x, s)", s=[-1, 3]), ("2*n*m", 3)),
    (model("float[n,m,6] x", "f = Flatten<axis=2>(x) s = Shape<end=1>(x) t = Concat<axis=0>(s, minus, two) y = Reshape(f, t)"), ("n", "3*m", 2)),
    (model(X, "s = Shape<end=1>(x) y = Slice(t, zero, s)", t=ones(5)), ("min(5, n)",)),
    (model("float[n] x", "s = Shape(x) p = Slice(t, zero, s) y = Add(p, x)", t=ones(512)), ("n",)),
    (model(X, "y = Slice(x, minus, most)"), ("min(1, n)", 4)),
    (model(X, "y = Slice(x, minus, least, zero, minus)"), ("n", 4)),
    (model("float[1,1,n] x", "a = Conv<strides=[2], pads=[1,1]>(x, k) y = Conv<strides=[2], pads=[1,1]>(a, k)", k=ones(1, 1, 3)), (1, 1, "(n + 3)//4")),
    (model("float[1,1,n] x", "y = ConvTranspose<strides=[8], pads=[4,4]>(x, k)", k=ones(1, 2, 16)), (1, 2, "8*n")),
    (model("float[1,1,n,n] x", "y = Resize(x, , s)", s=[1.0, 1, 2, 1.5]), (1, 1, "2*n", "(3*n)//2")),
    (model(X, "s = Shape(x) f = Cast<to=1>(s) g = Mul(f, k) t = Cast<to=7>(g) y = ConstantOfShape(t)", k=2.0), ("2*n", 8)),
    (model(X, "s = Size(x) y = Range(start, s, step)", start=0, step=3), ("(4*n + 2)//3",)),
    (model(X, "s = Shape<end=1>(x) t = Concat<axis=0>(two, s, minus) e = Equal(t, minus) w = Where(e, one, t) y = Expand(x, w)"), (2, "n", 4)),
    (model(X, "s = Shape<end=1>(x) p = Concat<axis=0>(zero, s, one, zero) r = Reshape(p, square) t = Transpose(r) f = Reshape(t, minus) y = Pad(x, f)", square=[2, 2]), ("2*n", 5)),
    (model("float[n,4] x, float[m,1,4] z", 'y = Einsum<equation="ij,...kj->...ik">(x, z)'), ("m", "n", 1)),
    (model(X, "y = NonZero(x)"), (2, None)),
    (model(X, "s = SplitToSequence<axis=1, keepdims=0>(x) y = SequenceAt(s, at)", at=1), ("n",)),
    (model(X, "y, z = " + LOOP.format("w = Neg(v)"), turns=3), ("n", 4)),
    (model(X, "y, z = " + LOOP.format("w = Concat<axis=0>(v, x)"), turns=3), (None, 4)),
    (model(X, "z, y = " + LOOP.format("w = Concat<axis=0>(v, x)"), turns=3), (None, "n", 4)),
    (model(f"{X}, bool c", "y = If<then_branch = t () => (float[] a) { a = Neg(x) }, else_branch = e () => (float[] b) { b = Concat<axis=1>(x, x) }>(c)"), ("n", None)),
]  # fmt: skip


@pytest.mark.parametrize(("whole", "shape"), SHAPES, ids=[str(row[1]) for row in SHAPES])
def test_lengths_are_expressions_in_the_inputs_symbols(whole, shape):
    assert assert_agrees_with_runs(whole)["y"].shape == shape


def test_two_symbols_are_not_taken_to_be_equal():
    whole = model("float[n,4] x, float[m,4] z", "y = Add(x, z)")
    assert outputs_of(whole)["y"].shape == (None, 4)


def test_a_function_is_inferred_for_each_call():
    text = """(float[n,2] x, double[3,5] z) => (float[] y) { y = local.F(x) w = local.F<at=1>(z) }
        <domain: "local", opset_import: ["": 18]>
        F <at: int = 0> (a) => (b) { b = Concat<axis: int = @at>(a, a) }"""
    inferred = assert_agrees_with_runs(parse(text, 18))
    assert [inferred[name][1:] for name in "yw"] == [("float32", ("2*n", 2)), ("float64", (3, 10))]


HIDDEN = "float[2,n,16] x"
CACHE = "float[2,2,m,8] k, float[2,2,m,8] v"
MICROSOFT = [
    model(HIDDEN, "y, , , z = com.microsoft.SkipLayerNormalization(x, x, g)", g=ones(16)),
    model(HIDDEN, "y, , , z = com.microsoft.SkipSimplifiedLayerNormalization(x, x, g)", g=ones(16)),
    model(HIDDEN, "a = com.microsoft.FastGelu(x, g) b = com.microsoft.BiasGelu(a, g) y = SimplifiedLayerNormalization(b, g)", g=ones(16)),
    model(HIDDEN, "y = com.microsoft.FusedMatMul<transA=1>(x, x)"),
    model(HIDDEN, "y = com.microsoft.MatMulNBits<K=16, N=3, bits=4, block_size=16>(x, q, s)", q=ones(3, 1, 8, dtype="u1"), s=ones(3)),
    model(HIDDEN, "y = com.microsoft.DynamicQuantizeMatMul(x, q, s)", q=ones(16, 3, dtype="i1"), s=1.0),
    model(f"{HIDDEN}, float[2,2,2,m,8] p", "y, z = com.microsoft.Attention<num_heads=2>(x, w, b, , p)", w=ones(16, 48), b=ones(48)),
    model(f"{HIDDEN}, {CACHE}", "y, a, b = com.microsoft.MultiHeadAttention<num_heads=2>(x, x, x, , , , k, v)"),
    model("int32[2,n] i", "y, z = com.microsoft.EmbedLayerNormalization(i, , w, w, , g, g)", w=ones(9, 4), g=ones(4)),
    model(HIDDEN, "y = com.microsoft.RotaryEmbedding(x, zero, c, c)", c=ones(9, 4)),
    model("int64[n] i", "y = com.microsoft.GatherBlockQuantized<bits=4, block_size=16>(q, i, s)", q=ones(3, 16, dtype="u1"), s=ones(3, 2)),
    model(f"float[2,1,32] x, float[2,1,16] z, {CACHE}", """s = Shape<start=2, end=3>(k) p = Expand(s, two) past = Cast<to=6>(p)
        t = Add(s, one) u = Squeeze(t) total = Cast<to=6>(u)
        y, a, b = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2>(x, z, z, k, v, past, total)"""),
]  # fmt: skip


@pytest.mark.parametrize("whole", MICROSOFT, ids=lambda whole: whole.graph.node[-1].op_type)
def test_the_operators_of_language_models(whole):
    assert not errors_of(whole, for_="onnxruntime")
    assert all(
        is_resolved(each) and each.dtype
        for name, each in assert_agrees_with_runs(whole).items()
        if name
    )


def random_arithmetic(chance):
    """Each value is a number made from the lengths n and m, and shows as a length again."""
    names, lines = ["n", "m"], ["n = Shape<end=1>(x) m = Shape<start=1>(x)"]
    constants = {f"c{index}": [number] for index, number in enumerate([-3, -1, 1, 2, 3, 4, 6])}
    for index in range(8):
        op = chance.choice(["Add", "Sub", "Mul", "Div", "Mod", "Min", "Max"])
        other = chance.choice([*constants][2:] if op in ("Div", "Mod") else [*names, *constants])
        lines.append(f"v{index} = {op}({chance.choice(names[-3:])}, {other})")
        lines.append(
            f"a{index} = Abs(v{index}) b{index} = Min(a{index}, cap) y{index} = ConstantOfShape(b{index})"
        )
        names.append(f"v{index}")
    start, end = (chance.choice([*names[:4], *constants, "most", "least"]) for _ in "ab")
    step = chance.choice([name for name in constants if end != "most" or constants[name] > [0]])
    lines.append(f"y = Slice(x, {start}, {end}, zero, {step})")
    return model("float[n,m] x", " ".join(lines), cap=[9999], **constants)


def test_random_arithmetic_on_lengths_agrees_with_runs():
    resolved = []
    for seed in range(60):
        inferred = assert_agrees_with_runs(
            random_arithmetic(random.Random(seed)), (0, 1, 2, 5, 12, 3)
        )
        resolved += [is_resolved(each) for name, each in inferred.items() if name[0] == "y"]
    assert sum(resolved) > 0.7 * len(resolved)


def test_nested_calls_that_double_the_work_come_to_an_end():
    header = '<domain: "local", opset_import: ["": 18, "local": 1]>'
    levels = [
        f"{header} F{i} (a) => (c) {{ b = local.F{i + 1}(a) c = local.F{i + 1}(b) }}"
        for i in range(60)
    ]
    text = f"(float[n] x) => (float[n] y) {{ y = local.F0(x) }} {' '.join(levels)} {header} F60 (a) => (c) {{ c = Neg(a) }}"
    assert not errors_of(parse(text, 18))


def test_the_command_and_the_package_list_nodes(tmp_path):
    whole = model(X, "s = SplitToSequence(x) z = NonZero(x) y = Concat<axis=0>(x, x)")
    whole.graph.node[2].name = "join\x1b"
    path = save(whole, tmp_path / "model.onnx")
    listed = ls(path, "--nodes")["nodes"]
    assert listed[2] == {"name": "join\x1b", "op": "Concat", "inputs": ["x", "x"],
                         "outputs": [{"name": "y", "dtype": "float32", "shape": ["2*n", 4]}]}  # fmt: skip
    assert [node["outputs"][0]["shape"] for node in listed[:2]] == [None, [2, None]]
    assert listed[0]["outputs"][0]["dtype"] == "sequence<float32>"
    assert "nodes" not in ls(path)
    text = run("ls", path, "--nodes").out
    assert "y float32[2*n, 4]" in text and "z int64[2, ?]" in text and "\x1b" not in text
    with tenslate.open(path) as file:
        assert file.nodes[2] == (
            "join\x1b",
            "Concat",
            ["x", "x"],
            [("y", "float32", ("2*n", 4))],
            "",
        )
    np.save(tmp_path / "array.npy", ones(1))
    assert (
        ls(tmp_path / "array.npy", "--nodes")["nodes"]
        == tenslate.open(tmp_path / "array.npy").nodes
        == []
    )
