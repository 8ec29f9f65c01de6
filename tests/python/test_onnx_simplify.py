"""--simplify leaves fewer nodes, and the same results in ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx_models import value, weights
from onnx_passes import assert_equivalent, changed, ops, parse, results

W = weights(40, 40)
KERNEL = weights(4, 4, 9, 9)
NORM = {name: abs(weights(4, seed=seed)) + 0.1 for seed, name in enumerate(["s", "b", "m", "v"])}
VECTOR = "(float[n, 40] x) => (float[a, b] y)"
IMAGE = "(float[n, 4, 12, 12] x) => (float[a, b, c, d] y)"
TOKENS = "(float[n, s, 8] x) => (float[a, b, c] y)"
LAYER_NORM = """mean = ReduceMean<axes = [-1]>(x)  d = Sub(x, mean)  p = Pow(d, two)
    var = ReduceMean<axes = [2]>(p)  e = Add(var, eps)  r = Sqrt(e)  q = Div(d, r)
    t = Mul(q, g)  y = Add(t, h)"""
LAYER_NORM_CONSTANTS = {"two": 2.0, "eps": 1e-3, "g": weights(8), "h": weights(8, seed=1)}
GELU_CONSTANTS = {"root": 2**0.5, "one": 1.0, "half": 0.5}

# The signature, the nodes, the constants, and the operators that are left.
CASES = {
    "dead and copied": (
        VECTOR,
        "d = Exp(x) i = Identity(x) r = Relu(i) o, mask = Dropout(r) y = Identity(o)",
        {},
        "Relu",
    ),
    "input to output": (VECTOR, "i = Identity(x) y = Identity(i)", {}, "Identity"),
    "repeated": (
        VECTOR,
        "a = Exp(x) b = Exp(x) c = Neg(a) d = Neg(b) y = Mul(c, d)",
        {},
        "Exp Neg Mul",
    ),
    "other attributes": (
        VECTOR,
        "a = Elu<alpha = 1.0>(x) b = Elu<alpha = 2.0>(x) y = Mul(a, b)",
        {},
        "Elu Elu Mul",
    ),
    "neutral": (
        VECTOR,
        "a = Add(zero, x) b = Mul(a, ones) c = Pow(b, one) y = Sub(zero, c)",
        {"zero": 0.0, "one": 1.0, "ones": [1.0] * 40},
        "Sub",
    ),
    "neutral that broadcasts": (
        "(float[n, 1] x) => (float[a, b] y)",
        "y = Mul(x, ones)",
        {"ones": [1.0] * 40},
        "Mul",
    ),
    "arithmetic": (
        VECTOR,
        "a = Abs(w) b = Sqrt(a) c = Div(b, k) y = MatMul(x, c)",
        {"w": W, "k": weights(40)},
        "MatMul",
    ),
    "integer division": (
        "(int64[2] x) => (int64[2] y)",
        "q = Div(a, b) c = Cast<to = 7>(f) s = Add(q, c) y = Add(x, s)",
        {"a": [-7, 7], "b": [2, -2], "f": [-1.9, 1.9]},
        "Add",
    ),
    "moved": (
        VECTOR,
        """t = Transpose(w) l, r = Split<axis = 1>(t) c = Concat<axis = 1>(r, l)
           f = Reshape(c, shape) y = MatMul(x, f)""",
        {"w": W, "shape": [40, -1]},
        "MatMul",
    ),
    "sliced": (
        VECTOR,
        "s = Slice(w, from, to, axes, step) g = Gather<axis = 1>(s, i) y = MatMul(x, g)",
        {"w": W, "from": [99], "to": [-99], "axes": [0], "step": [-1], "i": [3, -1, 3]},
        "MatMul",
    ),
    "shape of heads": (
        "(float[n, s, 8] x) => (float[a, b, c, d] y)",
        """all = Shape(x) two = Slice(all, zero, end) to = Concat<axis = 0>(two, heads)
           y = Reshape(x, to)""",
        {"zero": [0], "end": [2], "heads": [2, 4]},
        "Reshape",
    ),
    "shape of rows": (
        "(float[n, s, 8] x) => (float[a, b] y)",
        """two = Shape<end = 2>(x) rows = ReduceProd(two) to = Concat<axis = 0>(rows, last)
           y = Reshape(x, to)""",
        {"last": [8]},
        "Reshape",
    ),
    "equal lengths": (
        "(float[n, 4] x) => (int64[2] y)",
        "r = Relu(x) a = Shape(x) b = Shape(r) y = Add(a, b)",
        {},
        "Shape Add",
    ),
    "reshapes": (
        VECTOR,
        "u = Unsqueeze(x, zero) f = Flatten(u) y = Reshape(f, to)",
        {"zero": [0], "to": [-1, 20]},
        "Reshape",
    ),
    "reshape that copies": (
        "(float[2, 3, 4] x) => (float[a, b] y)",
        "f = Reshape(x, first) y = Reshape(f, to)",
        {"first": [6, 4], "to": [0, -1]},
        "Reshape",
    ),
    "transposes": (
        TOKENS,
        "a = Transpose<perm = [1, 0, 2]>(x) y = Transpose<perm = [0, 2, 1]>(a)",
        {},
        "Transpose",
    ),
    "transposes that cancel": (TOKENS, "a = Transpose(x) b = Transpose(a) y = Neg(b)", {}, "Neg"),
    "reversal": (
        "(float[4] x) => (float[4] y)",
        "y = Slice(x, from, to, zero, from)",
        {"from": [-1], "to": [-9], "zero": [0]},
        "Slice",
    ),
    "shift": ("(float[4] x) => (float[4] y)", "y = Pad(x, pads)", {"pads": [1, -1]}, "Pad"),
    "wider cast": (VECTOR, "d = Cast<to = 11>(x) f = Cast<to = 1>(d) y = Neg(f)", {}, "Neg"),
    "narrower cast": (VECTOR, "d = Cast<to = 6>(x) y = CastLike(d, x)", {}, "Cast Cast"),
    "concats": (
        VECTOR,
        "n = Neg(x) a = Concat<axis = 1>(x, n) y = Concat<axis = 1>(a, x)",
        {},
        "Neg Concat",
    ),
    "conv and norm": (
        IMAGE,
        "c = Conv(x, w, b) y = BatchNormalization<epsilon = 0.1>(c, s, b, m, v)",
        {"w": KERNEL, **NORM},
        "Conv",
    ),
    "grouped conv and norm": (
        IMAGE,
        "c = Conv<group = 2>(x, w) y = BatchNormalization(c, s, b, m, v)",
        {"w": weights(4, 2, 3, 3), **NORM},
        "Conv",
    ),
    "transposed conv and norm": (
        IMAGE,
        "c = ConvTranspose(x, w) y = BatchNormalization(c, s, b, m, v)",
        {"w": KERNEL, **NORM},
        "ConvTranspose",
    ),
    "gemm and norm": (
        VECTOR,
        """c = Gemm<transB = 1, alpha = 2.0, beta = 3.0>(x, w, m)
           y = BatchNormalization(c, s, b, m, v)""",
        {"w": W[:4], **NORM},
        "Gemm",
    ),
    "conv used twice": (
        IMAGE,
        "c = Conv(x, w) n = BatchNormalization(c, s, b, m, v) y = Add(n, c)",
        {"w": KERNEL, **NORM},
        "Conv BatchNormalization Add",
    ),
    "scale and shift": (
        IMAGE,
        "c = Conv(x, w) d = Mul(k, c) e = Sub(d, k) y = Div(e, two)",
        {"w": KERNEL, "k": weights(4, 1, 1), "two": 2.0},
        "Conv",
    ),
    "norm, scale and shift": (
        IMAGE,
        "n = BatchNormalization(x, s, b, m, v) d = Mul(n, k) y = Add(d, k)",
        {**NORM, "k": weights(4, 1, 1)},
        "BatchNormalization",
    ),
    "shift of another axis": (
        IMAGE,
        "c = Conv(x, w) y = Add(c, k)",
        {"w": KERNEL, "k": weights(4)},
        "Conv Add",
    ),
    "pad and conv": (
        IMAGE,
        "p = Pad(x, pads) y = Conv<pads = [1, 0, 0, 2]>(p, w)",
        {"w": KERNEL, "pads": [0, 0, 1, 2, 0, 0, 3, 4]},
        "Conv",
    ),
    "pad with ones": (
        IMAGE,
        "p = Pad(x, pads, one) y = Conv(p, w)",
        {"w": KERNEL, "pads": [0, 0, 1, 1] * 2, "one": 1.0},
        "Pad Conv",
    ),
    "product and bias": (
        VECTOR,
        "p = MatMul(x, w) y = Add(b, p)",
        {"w": W, "b": weights(40)},
        "Gemm",
    ),
    "transposed product": (
        "(float[3, 3] x) => (float[3, 3] y)",
        "t = Transpose(x) p = MatMul(t, x) y = Add(p, x)",
        {},
        "Gemm",
    ),
    "layer norm": (TOKENS, LAYER_NORM, LAYER_NORM_CONSTANTS, "LayerNormalization"),
    "constant branch": (
        VECTOR,
        """y = If(no) <then_branch = t () => (float[a, b] u) { u = Neg(x) }, else_branch = e ()
           => (float[a, b] v) { k = Constant<value_float = 2.0>() u = Mul(x, k) v = Relu(u) }>""",
        {"no": False},
        "Mul Relu",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_fewer_nodes_give_the_same(tmp_path, case):
    signature, nodes, constants, left = CASES[case]
    whole = parse(f"{signature} {{ {nodes} }}", **constants)
    simple = changed(whole, tmp_path, simplify=True)
    assert ops(simple) == left
    assert (simple.graph.input, simple.graph.output) == (whole.graph.input, whole.graph.output)
    assert_equivalent(whole, simple, 2e-6, s=5)
    assert changed(simple, tmp_path, simplify=True) == simple


@pytest.mark.parametrize(
    "nodes",
    [
        "d = Div(x, root) e = Erf(d) a = Add(e, one) m = Mul(x, a) y = Mul(m, half)",
        """h = Mul(x, half) p = Pow(x, three) c = Mul(p, small) s = Add(x, c) m = Mul(s, slope)
           t = Tanh(m) a = Add(t, one) y = Mul(h, a)""",
    ],
)
def test_gelu_is_fused_where_the_opset_has_it(tmp_path, nodes):
    constants = {**GELU_CONSTANTS, "three": 3.0, "small": 0.044715, "slope": (2 / np.pi) ** 0.5}
    whole = parse(f"{VECTOR} {{ {nodes} }}", **constants)
    assert ops(changed(whole, tmp_path, simplify=True)) == ops(whole)
    fused = changed(whole, tmp_path, simplify=True, opset=20)
    assert ops(fused) == "Gelu"
    assert_equivalent(whole, fused, 1e-6)


@pytest.mark.parametrize(
    "nodes",
    [
        "c = Tile(k, times)",
        "c = Expand(k, square)",
        "c = ConstantOfShape(square)",
        "c = Cast<to = 1>(half)",
        "c = DequantizeLinear(codes, scale)",
        "t = Transpose(w) c = Max(t, w)",
    ],
)
def test_the_file_never_swells(tmp_path, nodes):
    constants = {"k": W[:1], "times": [40, 1], "square": [40, 40], "half": W.astype("f2")}
    constants |= {"codes": W.astype("i1"), "scale": 0.5, "w": W}
    used = {name: array for name, array in constants.items() if name in nodes}
    whole = parse(f"{VECTOR} {{ {nodes} y = MatMul(x, c) }}", **used)
    simple = changed(whole, tmp_path, simplify=True)
    assert simple.ByteSize() <= whole.ByteSize()
    assert_equivalent(whole, simple)


def test_equal_weights_are_stored_once(tmp_path):
    almost = W.copy()
    almost[-1, -1] += 1
    nodes = "p = MatMul(x, a) q = MatMul(p, b) r = MatMul(q, c) y = MatMul(r, d)"
    whole = parse(f"{VECTOR} {{ {nodes} }}", a=W, b=almost, c=W, d=almost)
    simple = changed(whole, tmp_path, simplify=True)
    assert [each.name for each in simple.graph.initializer] == ["a", "b"]
    assert_equivalent(whole, simple)


def test_random_nodes_are_neither_folded_nor_merged(tmp_path):
    nodes = "a = RandomNormalLike(k) b = RandomNormalLike(k) y = Sub(a, b)"
    whole = parse(f"() => (float[2] y) {{ {nodes} }}", k=[0.0, 0.0])
    assert ops(changed(whole, tmp_path, simplify=True)) == ops(whole)


def test_a_default_is_no_constant(tmp_path):
    whole = parse(
        "(float[2] x, float[2] k) => (float[2] y) { n = Neg(k) y = Add(x, n) }", k=[0.0, 0.0]
    )
    assert changed(whole, tmp_path, simplify=True) == whole


def test_ir_3_lists_its_new_constants(tmp_path):
    whole = parse(f"{VECTOR} {{ t = Transpose(w) y = MatMul(x, t) }}", 8, 3, w=W)
    whole.graph.input.append(value("w", [40, 40]))
    simple = changed(whole, tmp_path, simplify=True)
    assert (ops(simple), simple.ir_version) == ("MatMul", 3)
    assert_equivalent(whole, simple)


def test_ir_3_has_constants_among_its_inputs(tmp_path):
    text = """(float[4, 3] x, int64[2] rows, int64[2] to) => (float[2, 3] y) {
        picked = Gather(x, rows)
        y = Reshape(picked, to)
    }"""
    whole = parse(text, 8, 3, rows=[3, 0], to=[2, -1])
    simple = changed(whole, tmp_path, simplify=True)
    assert ops(simple) == "Gather"
    assert_equivalent(whole, simple)


def test_what_training_updates_is_no_constant(tmp_path):
    whole = parse("(float[2] x) => (float[2] y) { y = Relu(x) }", step=0)
    training = whole.training_info.add()
    training.algorithm.CopyFrom(parse("() => (int64 next) { next = Add(step, one) }", one=1).graph)
    training.update_binding.add(key="step", value="next")
    assert changed(whole, tmp_path, simplify=True) == whole


def test_lengths_of_one_name_may_differ_and_a_batch_may_be_empty(tmp_path):
    text = """(float[n, 4] x, float[n] mask) => (int64[1] length, float[a, b, c] y) {
        rows = Shape<end = 1>(x)
        length = Shape(mask)
        to = Concat<axis = 0>(rows, rest)
        y = Reshape(x, to)
    }"""
    simple = changed(parse(text, rest=[2, 2]), tmp_path, simplify=True)
    length, y = results(simple, {"x": np.ones((0, 4), "f4"), "mask": np.ones(7, "f4")})
    assert (length.tolist(), y.shape) == ([7], (0, 2, 2))


def test_a_stale_declaration_is_not_believed(tmp_path):
    whole = parse("(float[n, 4] x) => (int64[2] y) <float[1, 4] r> { r = Relu(x) y = Shape(r) }")
    simple = changed(whole, tmp_path, simplify=True)
    assert results(simple, {"x": np.ones((2, 4), "f4")}, optimized=True)[0].tolist() == [2, 4]


def test_loops_and_functions_are_simplified_inside(tmp_path):
    text = """(float[2] x) => (float[2] y) {
        y = Loop(three, , x) <body = b (int64 i, bool go, float[2] old) => (bool on, float[2] new) {
            on = Identity(go)
            k = Neg(two)
            copy = Identity(old)
            new = local.F(copy, k)
        }>
    }
    <domain: "local", opset_import: ["": 17]> F (a, k) => (o) {
        one = Constant<value_float = 1.0>()
        e = Exp(one)
        m = Mul(a, k)
        o = Add(m, e)
    }"""
    whole = parse(text, three=3, two=2.0)
    simple = changed(whole, tmp_path, simplify=True)
    assert [each.op_type for each in simple.graph.node[0].attribute[0].g.node] == ["Identity", "F"]
    assert "Exp" not in [each.op_type for each in simple.functions[0].node]
    assert_equivalent(whole, simple, 1e-6)


def test_an_annotation_follows_its_tensor(tmp_path):
    whole = parse(
        "(float[2] x) => (float[2] y) { r = Relu(x) i = Identity(r) y = Neg(i) }", scale=0.5
    )
    names = [{"key": "SCALE_TENSOR", "value": "scale"}]
    whole.graph.quantization_annotation.add(tensor_name="i", quant_parameter_tensor_names=names)
    simple = changed(whole, tmp_path, simplify=True)
    assert simple.graph.quantization_annotation[0].tensor_name == "r"
    assert simple.graph.initializer[0].data_type == TensorProto.FLOAT
