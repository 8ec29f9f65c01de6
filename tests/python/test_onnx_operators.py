"""verify finds the faults of operators, types and shapes, and predicts ONNX Runtime."""
# A model reads best on one line.
# ruff: noqa: E501

import json

import numpy as np
import onnx
import onnxruntime
import pytest
import tenslate
from command import findings, refusal, run
from onnx import helper
from onnx_inference import errors_of, passes_full_check, runs
from onnx_models import save
from onnx_passes import parse, random_feeds

ONES = np.ones((3, 4), np.float32)
MICROSOFT = helper.make_opsetid("com.microsoft", 1)


def one(inputs, output, body, opset=18, **constants):
    """A model whose node for `y` is called culprit."""
    whole = parse(f"({inputs}) => ({output} y) {{ {body} }}", opset, **constants)
    whole.opset_import.extend([MICROSOFT] * ("com.microsoft" in body))
    for node in whole.graph.node:
        node.name = "culprit" * ("y" in node.output)
    return whole


def with_function(call, function, opset=18):
    header = f'<domain: "local", opset_import: ["": {opset}, "local": 1]>'
    return parse(f"(float[2,3] x) => (float[2,3] y) {{ {call} }} {header} {function}", 18)


X = "float[2,4] x"
IMAGE, KERNEL = "float[1,3,8,8] x", np.ones((4, 3, 3, 3), np.float32)

# The code, and words that the message must have.
FAULTS = [
    (one(X, "float[2,4]", "y = ReLU(x)"), "unknown_operator", "it has Relu"),
    (one(X, "float[2,4]", "y = Gelu(x)"), "unknown_operator", "begins at opset 20"),
    (one(X, "float[2,4]", "y = FastGelu(x)"), "unknown_operator", "com.microsoft has"),
    (one(X, "float[2,4]", "y = com.microsoft.Gleu(x)"), "unknown_operator", "no such operator"),
    (one(X, "float[2,4]", "y = Upsample(x, s)", s=[1.0, 1]), "unknown_operator", "removed in opset 10"),
    (one(X, "float[2,4]", "y = LayerNormalization(x, s)", 14, s=[1.0] * 4), "unknown_operator", "17"),
    (one(X, "float[4,4]", "y = Concat(x, x)"), "bad_attribute", "'axis' is required"),
    (one(X, "float[2,4]", "y = LeakyRelu<alpha=1>(x)"), "bad_attribute", "FLOAT, and is INT"),
    (one(X, "float[1,4]", "y = ReduceMean<axes=[0]>(x)"), "bad_attribute", "as an input"),
    (one(X, "float[2,4]", 'y = Resize<mode="bilinear">(x, , s)', s=[1.0, 1]), "bad_attribute", "cubic"),
    (one(IMAGE, "float[1,4,8,8]", "y = Conv<pads=[1,1]>(x, k)", k=KERNEL), "bad_attribute", "4 entries"),
    (one(X, "float[1,4]", "y, z = Split(x)"), "bad_attribute", "num_outputs"),
    (one(X, "float[2,4]", "y = Clip(x, s, s)", 10, s=1.0), "wrong_count", "1 input"),
    (one(X, "float[2,4]", "y = Gemm(x, , x)"), "wrong_count", "input 1 (B)"),
    (one(f"{X}, float16[4,4] w", "float[2,4]", "y = MatMul(x, w)"), "type_mismatch", "'w' is float16"),
    (one(X, "float[2,4]", "y = Where(x, x, x)"), "type_mismatch", "must be bool"),
    (one("bfloat16[2] x", "bfloat16[2]", "y = Tan(x)"), "type_mismatch", "opset 22"),
    (one("float[n,4] x", "float[n,4]", "y = Add(x, b)", b=[1.0] * 3), "shape_mismatch", "float32[n, 4]"),
    (one(X, "float[2,4]", "y = MatMul(x, w)", w=ONES), "shape_mismatch", "4 and 3"),
    (one(X, "float[2,4]", "g = com.microsoft.Gelu(x) y = MatMul(g, w)", w=ONES), "shape_mismatch", "'g'"),
    (one(X, "float[2,4]", "s = Shape(x) r = Reshape(x, s) y = MatMul(r, w)", 11, w=ONES), "shape_mismatch", "'r'"),
    (one("float[1,8,8,3] x", "float[1,4,6,1]", "y = Conv(x, k)", k=KERNEL), "shape_mismatch", "8 and 3"),
    (one(X, "float[1,4]", "y = Reshape(x, s)", s=[1, 4]), "shape_mismatch", "8 elements"),
    (one(X, "float[2,4]", "y = LayerNormalization(x, s)", s=[1.0] * 3), "shape_mismatch", "'s'"),
    (one("float[n] x", "float[m,2]", "c = Concat<axis=0>(x, b) y = Einsum<equation=\"i,ij\">(c, x)", b=[1.0]), "shape_mismatch", "rank 2"),
    (one(X, "float[2,4]", "y = Softmax<axis=2>(x)"), "bad_value", "axis 2"),
    (one(X, "float[2,4]", "y = Reshape(x, s)", s=[-1, -1]), "bad_value", "one -1"),
    (one(X, "float[1,4]", "y = Gather(x, i)", i=[2]), "bad_value", "index 2"),
    (one("", "int64[1]", "y = Gather(k, i)", k=[1, 2], i=[-0x5A5A5A5A00000001]), "bad_value", "index -6510615553911029761"),
    (one(X, "float[4,2]", "y = Transpose<perm=[1]>(x)"), "bad_value", "perm"),
    (one(X, "float[1,4]", "y = ArgMax(x)"), "declared_type", "int64[1, 4]"),
    (one(X, "float[8]", "y = Relu(x)"), "declared_shape", "float32[8]"),
    (one(X, "float[2,4]", "y = Loop<body = b (float[2,4] v) => (float[2,4] w) { w = Neg(v) }>(n, , x)", n=2), "wrong_count", "3 inputs"),
    (one(f"{X}, bool c", "float[2,4]", "y = If<then_branch = t () => (float[2,4] a) { a = Neg(x) },"
         "else_branch = e () => (int64[2] b) { b = Shape(x) }>(c)"), "type_mismatch", "else_branch int64"),
]  # fmt: skip


def assert_predicts_the_runtime(whole):
    assert bool(errors_of(whole, for_="onnxruntime")) != runs(whole, random_feeds(whole))


@pytest.mark.parametrize(("whole", "code", "words"), FAULTS, ids=[row[2] for row in FAULTS])
def test_one_fault_gives_one_finding_that_names_its_node(whole, code, words):
    [finding] = tenslate.verify(whole.SerializeToString()).findings
    assert (finding.severity, finding.code, finding.name) == ("error", code, "culprit")
    assert words in finding.message and "'culprit'" in finding.message
    assert not (passes_full_check(whole) and runs(whole, random_feeds(whole)))
    assert_predicts_the_runtime(whole)


@pytest.mark.parametrize(
    ("whole", "path", "words"),
    [
        (with_function("y = local.F(x, x)", "F (a) => (b) { b = Neg(a) }"), "graph", "1 input"),
        (with_function("y = local.G(x)", "F (a) => (b) { b = Neg(a) }"), "graph", "none of this"),
        (with_function("y = local.F(x)", "F (a) => (b) { b = local.F(a) }"), "functions", "itself"),
        (with_function("y = local.F(x)", "F (a) => (b) { b = Softmax(a) }", 11), "functions", "11"),
        (with_function("y = local.F(x)", "F <t> (a) => (b) { b = Cast<to: int = @t>(a) }"), "functions", "'to'"),
        (with_function("h = local.F(x) y = local.F(x)", "F (a) => (b) { b = MatMul(a, a) }"), "functions", "inner"),
    ],
)  # fmt: skip
def test_faults_of_functions(whole, path, words):
    [finding] = errors_of(whole)
    assert finding.path.startswith(path) and words in finding.message
    assert_predicts_the_runtime(whole)


def test_a_fault_causes_no_cascade_and_hides_no_other():
    chain = "a = Add(x, b) c = MatMul(a, w) d = Relu(c) y = Concat<axis=5>(x, x)"
    found = errors_of(one(X, "float[2,4]", chain, b=[1.0] * 3, w=ONES))
    assert [each.name for each in found] == ["a", "culprit"]


def test_a_changed_batch_is_one_finding():
    whole = one(
        "float[1,4] x, float[1,4] z",
        "float[4]",
        "a = Neg(x) b = Neg(z) c = Add(a, b) y = Reshape(c, s)",
        s=[-1],
    )
    whole = onnx.shape_inference.infer_shapes(whole)
    for each in whole.graph.input:
        each.type.tensor_type.shape.dim[0].dim_value = 8
    assert [each.code for each in errors_of(whole)] == ["declared_shape"]
    for each in whole.graph.input:
        each.type.tensor_type.shape.dim[0].dim_param = "batch"
    assert [each.code for each in tenslate.verify(whole.SerializeToString()).findings] == [
        "stale_shape"
    ]


def test_the_branch_that_a_test_of_shapes_rules_out_need_not_suit_them():
    test = "s = Shape<end=1>(x) c = Equal(s, one)"
    branches = "then_branch = t () => (float[] a) { a = Squeeze(x, zero) }, else_branch = e () => (float[] b) { b = Neg(x) }"
    assert not errors_of(one(X, "float[2,4]", f"{test} y = If<{branches}>(c)", one=[1], zero=[0]))
    assert errors_of(one(f"{X}, bool c", "float[2,4]", f"y = If<{branches}>(c)", zero=[0]))


def test_a_private_domain_is_one_warning_and_inference_carries_on():
    whole = one(X, "float[2,4]", "a = acme.Op(x) b = acme.Other(a) y = MatMul(b, w)", w=ONES)
    whole.opset_import.add(domain="acme", version=1)
    assert [each[:2] for each in tenslate.verify(whole.SerializeToString()).findings] == [
        ("warning", "unknown_domain")
    ]
    assert [each.code for each in errors_of(whole, for_="onnxruntime")] == ["unknown_domain"]
    whole.graph.value_info.append(
        helper.make_tensor_value_info("b", onnx.TensorProto.FLOAT, [2, 4])
    )
    assert [each.code for each in errors_of(whole)] == ["shape_mismatch"]


def test_repeated_node_names():
    whole = one(X, "float[2,4]", "a = Neg(x) b = Neg(a) y = Neg(b)")
    for node in whole.graph.node:
        node.name = "same"
    assert [(each.code, each.path) for each in errors_of(whole)] == [
        ("duplicate_name", "graph.node[1]")
    ]
    assert_predicts_the_runtime(whole)


def test_an_opset_from_the_future():
    whole = one(X, "float[2,4]", "a = Novel(x) y = Relu<novel=1>(a)")
    whole.opset_import[0].version = 99
    assert [(each.code, each.path) for each in errors_of(whole)] == [
        ("opset_too_new", "opset_import[0]")
    ]
    assert_predicts_the_runtime(whole)


def test_a_shape_in_a_data_file(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(
        one(X, "float[8]", "y = Reshape(x, s)", s=[8]),
        path,
        save_as_external_data=True,
        size_threshold=0,
    )
    assert [each["code"] for each in findings(path, "--for", "onnxruntime")] == ["external_shape"]
    assert not runs(str(path), {"x": np.ones((2, 4), np.float32)})


def test_weights_that_are_also_inputs():
    whole = one(
        f"{X}, float[4] b, float[4] c", "float[2,4]", "y = Sum(x, b, c)", b=[1.0] * 4, c=[1.0] * 4
    )
    [finding] = tenslate.verify(whole.SerializeToString()).findings
    assert finding[:2] == ("warning", "weight_is_input") and "2 weights" in finding.message
    whole.graph.input[1].type.tensor_type.shape.dim[0].dim_value = 5
    [finding] = tenslate.verify(whole.SerializeToString()).findings
    assert (finding.severity, finding.code, finding.name) == ("error", "declared_shape", "b")


@pytest.mark.parametrize(
    ("body", "dtype", "opset"),
    [
        ("y = Add(x, x)", "float", 6), ("y = Add(x, x)", "float16", 14), ("y = Tan(x)", "float16", 22),
        ("y = Erf(x)", "int32", 9), ("y = RandomNormalLike(x)", "float", 22), ("y = HardSwish(x)", "float", 14),
        ("y = HardSwish(x)", "double", 14), ("y = Mish(x)", "double", 18), ("y = Relu(x)", "int16", 14),
        ("y = Selu(x)", "double", 20), ("y = Elu(x)", "double", 17), ("y = PRelu(x, x)", "double", 20), ("y = Mod<fmod=2>(x, x)", "float", 13),
        ("y = Relu(x)", "int64", 14), ("y = LessOrEqual(x, x)", "uint16", 16), ("y = Softsign(x)", "double", 22),
    ],
)  # fmt: skip
def test_kernels(body, dtype, opset):
    whole = one(f"{dtype}[2] x", "bool[2]" if "Less" in body else f"{dtype}[2]", body, opset)
    assert not errors_of(whole)
    assert_predicts_the_runtime(whole)


def test_what_the_runtime_tolerates_is_a_warning_for_it():
    whole = one(X, "float[2,4]", "y = Neg(a) a = Neg(x)")
    result = tenslate.verify(whole.SerializeToString(), for_="onnxruntime")
    assert (
        errors_of(whole)
        and result.ok
        and [each.code for each in result.findings] == ["not_topological"]
    )
    assert_predicts_the_runtime(whole)
    assert_predicts_the_runtime(one(X, "float[2,4]", "y = Neg(a) a = Add(x, y)"))


def test_the_command_names_the_release_that_it_knows(tmp_path):
    path = save(one(X, "float[2,4]", "y = Neg(x)"), tmp_path / "model.onnx")
    assert (
        f"ONNX Runtime {onnxruntime.__version__}" in run("verify", path, "--for", "onnxruntime").out
    )
    result = json.loads(run("verify", path, "--for", "onnxruntime", "--json").out)
    assert result["for"] == f"ONNX Runtime {onnxruntime.__version__}"
    assert "onnxruntime" in refusal("verify", path, "--for", "tensorrt")
    np.save(tmp_path / "array.npy", ONES)
    assert findings(tmp_path / "array.npy", "--for", "onnxruntime")[0]["code"] == "not_a_model"
    run("verify", tmp_path, "--for", "onnxruntime")
