"""Cutting a graph, and setting its shapes and versions."""

import itertools

import numpy as np
import onnx
import pytest
from command import ls, refusal, run
from onnx import helper
from onnx_models import field, infer, save, value, weights
from onnx_passes import assert_equivalent, changed, ops, parse, random_feeds, results

W = weights(32, 32)


def layers(shape="n, 32", **more):
    text = f"""(float[{shape}] x, float[{shape}] skip) => (float[{shape}] y) {{
        p = MatMul(x, w)
        r = Relu(p)
        q = MatMul(r, v)
        y = Add(q, skip)
    }}"""
    return parse(text, w=W, v=W.T, **more)


def declared(values):
    return {
        each.name: [
            dim.dim_param or dim.dim_value or None for dim in each.type.tensor_type.shape.dim
        ]
        for each in values
    }


def refused(whole, tmp_path, **options):
    arguments = [f"--{key}={text}" for key, text in options.items()]
    message = refusal(
        "convert", save(whole, tmp_path / "in.onnx"), tmp_path / "no.onnx", *arguments
    )
    assert not (tmp_path / "no.onnx").exists()
    return message


def test_two_halves_give_the_whole(tmp_path):
    whole = layers()
    feeds = random_feeds(whole)
    first = changed(whole, tmp_path, outputs="r")
    assert "'skip'" in changed.notes
    second = changed(whole, tmp_path, inputs="r")
    assert "'skip'" in changed.notes
    assert (ops(first), ops(second)) == ("MatMul Relu", "MatMul Add")
    assert [each.name for each in (*first.graph.initializer, *second.graph.initializer)] == [
        "w",
        "v",
    ]
    assert declared(second.graph.input) == {"r": ["n", 32], "skip": ["n", 32]}
    [feeds["r"]] = results(first, feeds)
    np.testing.assert_equal(results(second, feeds), results(whole, feeds))


def test_a_cut_follows_what_branches_use_and_keeps_the_functions_it_needs(tmp_path):
    text = """(float[2] x, bool c) => (float[2] z) {
        a = local.Used(x)
        y = If(c) <then_branch = t () => (float[2] u) { u = Neg(a) },
                   else_branch = e () => (float[2] v) { v = Mul(x, k) }>
        z = local.Unused(y)
    }
    <domain: "local", opset_import: ["": 17]> Unused (i) => (o) { o = Abs(i) }
    <domain: "local", opset_import: ["": 17]> Used (i) => (o) { o = Exp(i) }"""
    whole = parse(text, k=[2.0, 3.0])
    part = changed(whole, tmp_path, outputs=["y", "a"])
    assert [each.name for each in part.functions] == ["Used"]
    x = np.ones(2, "f4")
    np.testing.assert_allclose(results(part, {"x": x, "c": np.array(False)}), [[2, 3], np.exp(x)])
    assert "subgraph" in refused(whole, tmp_path, outputs="u")


def test_a_cut_at_one_output_of_a_node_and_at_a_weight(tmp_path):
    text = "(float[4] x) => (float[2] y) { a, b = Split(x)  s = Sub(a, b)  y = Mul(s, k) }"
    part = changed(parse(text, k=[2.0, 3.0]), tmp_path, inputs="a,k,x")
    feeds = {"x": np.ones(4, "f4"), "a": np.float32([5, 6]), "k": np.float32([10, 100])}
    assert [each.name for each in part.graph.input] == ["a", "k", "x"]
    assert results(part, feeds)[0].tolist() == [40, 500]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"outputs": "nothing"}, "--outputs 'nothing' is no value"),
        ({"outputs": "r,r"}, "twice"),
        ({"inputs": "q", "outputs": "r"}, "--inputs 'q': no output needs it"),
        ({"shape": "w=32,32"}, "--shape 'w' matches no input"),
        ({"shape": "x=1x32"}, "not a length"),
        ({"shape": "x=1,33"}, "MatMul"),
        ({"dim": "m=1"}, "--dim 'm' matches no symbol"),
        ({"dim": "n=-1"}, "not a length"),
        ({"opset": 16}, "only raises"),
        ({"opset": 99}, "past the newest"),
        ({"opset": 18, "dtype": "float8_e5m2"}, "needs opset 19"),
        ({"ir": 99}, "past the newest"),
        ({"ir": 8, "dtype": "float8_e5m2"}, "too old for float8_e5m2"),
        ({"compute": "int8"}, "float16, bfloat16 or float32"),
    ],
)
def test_a_refusal_names_its_cause(tmp_path, options, words):
    assert words in refused(layers(), tmp_path, **options)


@pytest.mark.parametrize(
    "option", ["--simplify", "--infer", "--opset=17", "--inputs=w", "--dim=n=1"]
)
def test_a_pass_needs_a_graph(tmp_path, option):
    np.savez(tmp_path / "in.npz", w=W)
    assert "ONNX graph" in refusal("convert", tmp_path / "in.npz", tmp_path / "out.onnx", option)


def test_a_symbol_is_fixed_everywhere(tmp_path):
    whole = changed(layers(), tmp_path, infer=True)
    fixed = changed(whole, tmp_path, dim={"n": 5})
    everything = [*fixed.graph.input, *fixed.graph.value_info, *fixed.graph.output]
    assert declared(everything) == {name: [5, 32] for name in ["x", "skip", *"prqy"]}
    assert_equivalent(whole, fixed, n=5)


def test_a_freed_axis_leaves_no_stale_length(tmp_path):
    """ONNX Runtime would take the Shape from the declaration."""
    text = """(float[1, 4] x) => (float[1, 4] r, int64[2] s) <float[1, 4] n> { n = Neg(x)
           r = Relu(n) s = Shape(n) }"""
    freed = changed(parse(text), tmp_path, shape={"x": ("batch", 4)})
    assert declared([*freed.graph.value_info, *freed.graph.output]) == {
        "n": ["batch", 4],
        "r": ["batch", 4],
        "s": [2],
    }
    assert results(freed, {"x": np.ones((2, 4), "f4")}, optimized=True)[1].tolist() == [2, 4]


def test_an_axis_that_the_graph_has_built_in_is_not_freed(tmp_path):
    whole = parse("(float[1, 2, 2] x) => (float[1, 4] y) { y = Reshape(x, s) }", s=[1, 4])
    message = refused(whole, tmp_path, shape="x=batch,2,2")
    assert "axis 0 of 'x'" in message and "Reshape" in message


def test_infer_stores_expressions_and_mends_stale_declarations(tmp_path):
    text = """(float[b, s, 4] x) => (float[?, ?] y, int64[1, found] z) <float[1, 4] flat> {
        flat = Reshape(x, rows)
        both = Concat<axis = 1>(flat, flat)
        y = Relu(both)
        all = Reshape(x, one)
        z = NonZero(all)
    }"""
    whole = changed(parse(text, rows=[-1, 4], one=[-1]), tmp_path, infer=True)
    assert declared(whole.graph.value_info) == {
        "flat": ["b*s", 4],
        "both": ["b*s", 8],
        "all": ["4*b*s"],
    }
    assert declared(whole.graph.output) == {"y": ["b*s", 8], "z": [1, "found"]}


def test_nodes_that_are_out_of_order_are_sorted(tmp_path):
    text = """(float[2] x, bool c) => (float[2] y) {
        y = If(c) <then_branch = t () => (float[2] u) { u = Neg(k) k = Abs(late) },
                   else_branch = e () => (float[2] v) { v = Identity(x) }>
        late = Exp(early)
        early = Relu(x)
    }"""
    whole = changed(parse(text), tmp_path, infer=True)
    assert ops(whole) == "Relu Exp If"
    assert results(whole, {"x": np.zeros(2, "f4"), "c": np.array(True)})[0].tolist() == [-1, -1]
    circle = parse("(float[2] x) => (float[2] y) { y = Add(x, z) z = Neg(y) }")
    assert "before its use" in refused(circle, tmp_path, opset=18)


def ir3():
    whole = layers(opset=8, ir=3)
    whole.graph.input.extend([value("w", [32, 32]), value("v", [32, 32])])
    return whole


@pytest.mark.parametrize(
    "options", [{"ir": 7}, {"opset": 13}, {"dtype": "bfloat16"}, {"layout": "coo"}], ids=str
)
def test_leaving_ir_3_does_not_make_weights_overridable(tmp_path, options):
    raised = changed(ir3(), tmp_path, **options)
    assert raised.ir_version > 3
    assert [each.name for each in raised.graph.input] == ["x", "skip"]
    assert_equivalent(ir3(), raised, 0.01 if "dtype" in options else 0)


def test_the_lowest_ir_version(tmp_path):
    assert changed(layers(ir=10), tmp_path, ir="lowest").ir_version == 8
    assert changed(layers(opset=8, ir=10), tmp_path, ir="lowest") == ir3()
    assert changed(layers(opset=21), tmp_path, ir=8).ir_version == 8
    text = """(float[2] x) => (float[2] y) { y = local.F(x) }
        <domain: "local", opset_import: ["": 13]> F (i) => (o) { o = Abs(i) }"""
    assert changed(parse(text, opset=13, ir=10), tmp_path, ir="lowest").ir_version == 8
    assert "functions" in refused(parse(text, opset=13, ir=10), tmp_path, ir=7)


IMAGE = "float[2, 4, 5, 6] x"
SAME = "float[a, b, c, d] y"
FOUR = {name: abs(weights(4, seed=seed)) for seed, name in enumerate("sbmv")}
OLD_NODES = [
    (7, IMAGE, SAME, "y = BatchNormalization<spatial = 1>(x, s, b, m, v)", FOUR),
    (7, IMAGE, SAME, "y = Upsample<scales = [1.0, 1.0, 2.0, 1.5]>(x)", {}),
    (9, IMAGE, SAME, 'y = Upsample<mode = "linear">(x, s)', {"s": [1, 1, 2, 1.5]}),
    (10, IMAGE, SAME, 'y = Resize<mode = "linear">(x, s)', {"s": [1, 1, 0.6, 1.5]}),
    (10, IMAGE, SAME, "y = Resize(x, s)", {"s": [1, 1, 0.6, 0.7]}),
    (10, IMAGE, SAME, "y = Resize(x, s)", {"s": [1, 1, 1.7, 2.5]}),
    (11, IMAGE, SAME, "y = Resize(x, e, e, n)", {"e": np.zeros(0, "f4"), "n": [2, 4, 7, 7]}),
    (9, IMAGE, SAME, "y = Slice<starts = [1, -3], ends = [3, 99], axes = [1, 3]>(x)", {}),
    (9, IMAGE, SAME, "y, i = TopK<k = 2>(x)", {}),
    (7, IMAGE, SAME, "y, mask = Dropout<ratio = 0.3>(x)", {}),
    (10, IMAGE, SAME, "y = Clip<min = -0.5>(x)", {}),
    (10, "float16[9] x", "float16[9] y", "y = Clip<min = -0.3, max = 1e30>(x)", {}),
    (10, "double[9] x", "double[a] y", "y = Pad<pads = [1, 2], value = 0.1>(x)", {}),
    (10, IMAGE, SAME, 'y = Pad<pads = [0, 0, 1, 2, 0, 0, 2, 1], mode = "reflect">(x)', {}),
    (10, "float[4] x", "float[4] y", "y = Scatter(x, i, u)", {"i": [2], "u": [9.0]}),
    (11, IMAGE, SAME, "y = Softmax(x)", {}),
    (11, IMAGE, SAME, "y = LogSoftmax<axis = 3>(x)", {}),
    (11, IMAGE, SAME, "y = Hardmax<axis = -2>(x)", {}),
    (11, "float[n, 5, 1, 1] x", SAME, "y = Softmax(x)", {}),
    (11, IMAGE, SAME, "u = Unsqueeze<axes = [0, 5]>(x) y = Squeeze<axes = [0, -1]>(u)", {}),
    (11, IMAGE, SAME, "y = ReduceSum<axes = [1, 2]>(x)", {}),
    (11, IMAGE, SAME, "m = ReduceMax<axes = [-1]>(x) l = ReduceL2(x) y = Add(m, l)", {}),
    (11, IMAGE, SAME, "z, y = Split<axis = 2, split = [2, 3]>(x)", {}),
    (11, IMAGE, SAME, "z, y = Split<axis = 1>(x)", {}),
    (10, IMAGE, SAME, "y = RoiAlign(x, r, i)", {"r": [[0.5, 1, 4, 3]], "i": [1]}),
    (16, IMAGE, SAME, 'y = GridSample<mode = "bicubic">(x, g)', {"g": weights(2, 3, 3, 2)}),
    (17, "float[2, 4, 6, 1] x", SAME, "y = DFT(x)", {}),
    (
        18,
        IMAGE,
        SAME,
        "y = GroupNormalization<num_groups = 2>(x, s, b)",
        {"s": [2.0, 3], "b": [1.0, 5]},
    ),
    (11, IMAGE, SAME, "y = MaxPool<kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1>(x)", {}),
]


@pytest.mark.parametrize("case", OLD_NODES, ids=lambda case: f"{case[0]} {case[3][:30]}")
def test_a_raised_node_gives_the_same(tmp_path, case):
    opset, given, result, nodes, constants = case
    whole = parse(f"({given}) => ({result}) {{ {nodes} }}", opset, **constants)
    newest = 21 if "RoiAlign" in nodes else 24
    for target in [each for each in (11, 13, 21, newest) if each > opset]:
        raised = changed(whole, tmp_path, opset=target)
        assert raised.opset_import[0].version == target
        assert_equivalent(whole, raised, 1e-6)


@pytest.mark.parametrize(
    ("opset", "nodes", "words"),
    [
        (6, "y = Relu(x)", "before opset 7"),
        (7, "y = BatchNormalization<spatial = 0>(x, s, b, m, v)", "spatial=0"),
        (9, "z, y = Dropout(x)", "mask"),
        (10, "y = Resize(x, mixed)", "rounds down on one axis"),
        (9, "y = ImageScaler<bias = [0.0, 0.0, 0.0, 0.0]>(x)", "ImageScaler"),
        (
            11,
            """y = MaxPool<kernel_shape = [2, 2], strides = [2, 2],
           pads = [1, 1, 1, 1], ceil_mode = 1>(x)""",
            "window",
        ),
        (13, "y = RandomNormalLike(x)", "no longer run"),
    ],
)
def test_a_node_that_would_change_stops_the_raise(tmp_path, opset, nodes, words):
    whole = parse(f"({IMAGE}) => ({SAME}) {{ {nodes} }}", opset, mixed=[1, 1, 0.5, 2], **FOUR)
    assert words in refused(whole, tmp_path, opset=22)


def test_every_attribute_that_an_opset_removes_has_a_case():
    """The cases above, against the schemas of the onnx package."""
    schemas = sorted(
        (each for each in onnx.defs.get_all_schemas_with_history() if not each.domain),
        key=lambda each: (each.name, each.since_version),
    )
    losers = {
        old.name
        for old, new in itertools.pairwise(schemas)
        if old.name == new.name and new.since_version > 7 and {*old.attributes} - {*new.attributes}
    }
    tried = " ".join(case[3] for case in OLD_NODES)
    assert {op for op in losers if f"= {op}" not in tried and "Reduce" not in op} == {"Scan"}


def test_subgraphs_and_functions_are_raised_too(tmp_path):
    text = """(float[2, 3] x, bool c) => (float[a, b] y) {
        y = If(c) <then_branch = t () => (float[a, b] u) { u = ReduceMin<axes = [0]>(x) },
                   else_branch = e () => (float[a, b] v) { v = local.F(x) }>
    }
    <domain: "local", opset_import: ["": 15]> F (i) => (o) { o = ReduceProd<axes = [1]>(i) }"""
    whole = parse(text, 15)
    whole.opset_import.append(helper.make_opsetid("local", 1))
    raised = changed(whole, tmp_path, opset=18)
    for condition in True, False:
        feeds = {"x": W[:2, :3], "c": np.array(condition)}
        np.testing.assert_equal(results(raised, feeds), results(whole, feeds))


def test_all_passes_together_keep_unknown_fields_and_data_files(tmp_path):
    whole = layers(opset=11)
    for part in (
        whole,
        whole.graph,
        whole.graph.node[0],
        whole.graph.initializer[0],
        whole.graph.input[0],
    ):
        part.MergeFromString(field(99, b"unknown"))
    whole.graph.node[0].metadata_props.add(key="line", value="7")
    feeds = random_feeds(whole, n=2)
    [expected] = results(whole, feeds)
    run("convert", save(whole, tmp_path / "whole.onnx"), tmp_path / "m.onnx", "--external")
    options = (
        "--outputs y,r --dim n=2 --opset 18 --simplify --compute float16 --infer --ir 9 --force"
    )
    run("convert", tmp_path / "m.onnx", tmp_path / "m.onnx", *options.split())
    assert (tmp_path / "m.onnx").read_bytes().count(b"unknown") == 5
    assert b"line" in (tmp_path / "m.onnx").read_bytes()
    assert [each["size"] for each in ls(tmp_path / "m.onnx")["data_files"]] == [
        4096 + W.nbytes // 2
    ]
    np.testing.assert_allclose(infer(tmp_path / "m.onnx", **feeds)["y"], expected, atol=0.2)
