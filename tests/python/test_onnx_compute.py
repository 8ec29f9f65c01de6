"""--compute, judged by runs in which every value is really rounded."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx_models import weights
from onnx_passes import (
    assert_equivalent,
    assert_same,
    changed,
    graphs_of,
    ops,
    parse,
    random_feeds,
    results,
    with_rounding,
)

W, V = weights(16, 16) / 4, weights(16, 16, seed=1) / 4
ROWS = "(float[n, 16] x) => (float[n, 16] y)"
TOLERANCE = {"float16": 0.004, "bfloat16": 0.04}
LEAST = float(np.finfo("f4").min)


def stored_types(whole):
    stored = [each for graph in graphs_of(whole.graph) for each in graph.initializer]
    return {each.name: TensorProto.DataType.Name(each.data_type).lower() for each in stored}


def test_the_judge_sees_overflow():
    nodes = "h = Cast<to = 10>(x) s = Mul(h, h) r = Sqrt(s) y = Cast<to = 1>(r)"
    whole = parse(f"(float[1] x) => (float[1] y) {{ {nodes} }}")
    assert results(with_rounding(whole), {"x": np.float32([9000])})[0] == np.inf


# Between the products p = x w and y = q v.
FRAGILE = {
    "layer norm": (
        """big = Mul(p, thousand) mean = ReduceMean<axes = [-1]>(big) d = Sub(big, mean)
           s = Pow(d, two)
           var = ReduceMean<axes = [-1]>(s) e = Add(var, eps) r = Sqrt(e) q = Div(d, r)""",
        {"thousand": 1000.0, "two": 2.0, "eps": 1e-12},
    ),
    "norm of zeros": (
        "z = Sub(p, p) s = Mul(z, z) e = Add(s, eps) r = Sqrt(e) n = Div(z, r) q = Add(n, p)",
        {"eps": 1e-12},
    ),
    "rms norm": (
        """big = Mul(p, thousand) s = Mul(big, big) var = ReduceMean<axes = [-1]>(s)
           e = Add(var, eps)
           r = Sqrt(e) i = Div(one, r) q = Mul(big, i)""",
        {"thousand": 1000.0, "one": 1.0, "eps": 1e-6},
    ),
    "cube": (
        "big = Mul(p, hundred) c = Pow(big, three) t = Mul(c, small) q = Tanh(t)",
        {"hundred": 100.0, "three": 3.0, "small": 1e-6},
    ),
    "small divisor": (
        "a = Mul(p, small) b = Mul(a, small) c = Abs(b) q = Div(b, c)",
        {"small": 1e-4},
    ),
    "full mask": ("m = Add(p, mask) q = Softmax(m)", {"mask": [LEAST] * 16}),
    "two masks": (
        "m = Add(p, mask) n = Add(m, mask) q = Softmax(n)",
        {"mask": [-65504.0] * 8 + [0] * 8},
    ),
    "filled mask": (
        f"""s = Shape(p) f = ConstantOfShape<value = float[1] {{{LEAST}}}>(s) m = Add(p, f)
           q = Softmax(m)""",
        {},
    ),
    "angle": (
        "f = Cast<to = 1>(at) a = Mul(f, rate) s = Sin(a) q = Mul(p, s)",
        {"at": 4099, "rate": 0.77},
    ),
}


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("case", FRAGILE)
def test_fragile_parts_keep_their_type(tmp_path, case, dtype):
    nodes, constants = FRAGILE[case]
    whole = parse(f"{ROWS} {{ p = MatMul(x, w) {nodes} y = MatMul(q, v) }}", w=W, v=V, **constants)
    mixed = changed(whole, tmp_path, compute=dtype)
    assert (stored_types(mixed)["w"], stored_types(mixed)["v"]) == (dtype, dtype)
    assert (mixed.graph.input, mixed.graph.output) == (whole.graph.input, whole.graph.output)
    assert ("CPU provider" in changed.notes) == (dtype == "bfloat16")
    assert_equivalent(whole, with_rounding(mixed), TOLERANCE[dtype] * (8 if case == "cube" else 1))
    if dtype == "float16":
        assert_equivalent(whole, mixed, 0.01)


def test_a_table_before_a_normalization_is_narrowed(tmp_path):
    nodes, constants = FRAGILE["layer norm"]
    text = f"(int64[n] i) => (float[n, 16] q) {{ p = Gather(w, i) {nodes} }}"
    mixed = changed(parse(text, w=W, **constants), tmp_path, compute="float16")
    assert stored_types(mixed)["w"] == "float16"


def test_a_length_stays_exact(tmp_path):
    text = """(float[n] x) => (float[m] y) {
        s = Shape(x) f = Cast<to = 1>(s) p = MatMul(f, one) c = Ceil(p) n = Cast<to = 7>(c)
        to = Reshape(n, flat) k = Slice(x, zero, to) y = Mul(k, half)
    }"""
    whole = parse(text, one=[[1.0]], flat=[1], zero=[0], half=0.5)
    mixed = changed(whole, tmp_path, compute="fp16")
    assert (stored_types(mixed)["one"], stored_types(mixed)["half"]) == ("float", "float16")
    assert_equivalent(whole, with_rounding(mixed), 0.001, n=2049)


def test_a_mask_that_is_fed_stays_wide(tmp_path):
    text = """(float[n, 16] x, float[n, 16] mask) => (float[n, 16] y) { p = MatMul(x, w)
           m = Add(p, mask) y = Softmax(m) }"""
    whole = parse(text, w=W)
    feeds = {"x": W, "mask": np.full_like(W, LEAST)}
    mixed = with_rounding(changed(whole, tmp_path, compute="float16"))
    assert_same(results(mixed, feeds), results(whole, feeds), 0.001)


def test_a_plain_network_gets_casts_only_at_its_ends(tmp_path):
    nodes = """k = Constant<value_float = 0.5>() p = MatMul(x, w) r = Relu(p) m = Mul(r, k)
           s = Shape(m)
        z = ConstantOfShape(s) a = Add(m, z) positive = Greater(a, k)
           f = Cast<to = 1>(positive) g = Max(a, f) y = MatMul(g, v)"""
    whole = changed(parse(f"{ROWS} {{ {nodes} }}", w=W, v=V), tmp_path, infer=True)
    mixed = changed(whole, tmp_path, compute="float16")
    assert (
        ops(mixed) == "Cast MatMul Relu Mul Shape ConstantOfShape Add Greater Cast Max MatMul Cast"
    )
    assert set(stored_types(mixed).values()) == {"float16"}
    assert_equivalent(whole, with_rounding(mixed), 0.004)


def test_keep_and_earlier_casts(tmp_path):
    whole = parse(f"{ROWS} {{ p = MatMul(x, w) y = MatMul(p, v) }}", w=W, v=V)
    kept = changed(whole, tmp_path, compute="float16", keep="v")
    assert stored_types(kept) == {"w": "float16", "v": "float"}
    stored = changed(whole, tmp_path, dtype="float16")
    assert ops(changed(stored, tmp_path, compute="float16")) == "Cast MatMul MatMul Cast"


def test_float32_undoes_the_casts_of_float16(tmp_path):
    whole = parse(f"{ROWS} {{ p = MatMul(x, w) y = MatMul(p, v) }}", w=W, v=V)
    back = changed(
        changed(whole, tmp_path, compute="float16"), tmp_path, compute="float32", simplify=True
    )
    assert set(stored_types(back).values()) == {"float"}
    assert ops(changed(back, tmp_path, simplify=True)) == "MatMul MatMul"
    assert_equivalent(whole, back, 0.001)


def test_float64_becomes_float32_but_for_what_would_not_fit(tmp_path):
    nodes = "p = MatMul(x, w) e = Exp(p) big = Mul(e, huge) y = Div(big, huge)"
    text = f"(double[n, 16] x) => (double[n, 16] y) {{ {nodes} }}"
    whole = parse(text, w=W.astype("f8"), huge=np.array(1e300))
    mixed = changed(whole, tmp_path, compute="float32")
    assert stored_types(mixed) == {"w": "float", "huge": "double"}
    assert ops(mixed) == "Cast MatMul Exp Cast Mul Div"
    assert_equivalent(whole, mixed, 1e-6)


@pytest.mark.parametrize("condition", [True, False])
def test_branches_loops_and_functions(tmp_path, condition):
    text = """(float[n, 16] x, bool c) => (float[n, 16] y) {
        p = MatMul(x, w)
        b = If(c) <then_branch = t () => (float[n, 16] u) { u = MatMul(p, v) },
                   else_branch = e () => (float[n, 16] f) { m = Add(p, mask) f = local.F(m) }>
        y = Loop(steps, , b) <body = l (int64 i, bool go, float[n, 16] old)
           => (bool on, float[n, 16] new) {
            on = Identity(go)
            new = Add(old, step)
        }>
    }
    <domain: "local", opset_import: ["": 17]> F (a) => (o) {
        k = Constant<value = float {2.0}>()
        s = Softmax(a)
        o = Mul(s, k)
    }"""
    whole = parse(text, w=W, v=V, mask=[LEAST] * 16, steps=3000, step=1.0)
    whole.opset_import.add(domain="local", version=1)
    mixed = changed(whole, tmp_path, compute="float16")
    assert stored_types(mixed)["v"] == "float16"
    feeds = {**random_feeds(whole), "c": np.array(condition)}
    for each in mixed, with_rounding(mixed):
        assert_same(results(each, feeds), results(whole, feeds), 1e-5)


def test_what_must_be_float32_stays_so(tmp_path):
    nodes = "d = DequantizeLinear(codes, scale) c = Conv(x, d) y = Resize(c, , scales)"
    text = f"(float[1, 2, 4, 4] x) => (float[1, 2, 6, 6] y) {{ {nodes} }}"
    whole = parse(text, 19, codes=np.ones((2, 2, 1, 1), "i1"), scale=0.1, scales=[1, 1, 1.5, 1.5])
    mixed = changed(whole, tmp_path, compute="float16")
    assert stored_types(mixed) == stored_types(whole)
    assert_equivalent(whole, with_rounding(mixed), 0.004)
