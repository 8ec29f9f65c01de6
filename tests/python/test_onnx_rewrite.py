"""Casts, layouts and edits of ONNX models, judged by running them."""

import ml_dtypes
import numpy as np
import onnx
import pytest
import safetensors.numpy
from command import cat, findings, ls, refusal, run
from onnx import TensorProto, helper
from onnx_models import (
    branches,
    external,
    field,
    graph,
    holding,
    infer,
    initializers,
    model,
    node,
    save,
    sparse,
    tensor,
    value,
    weights,
)

W, X = weights(32, 32), weights(1, 32, seed=1)
HALF = W.astype(np.float16).astype(np.float32)
CONDITION = value("condition", (), TensorProto.BOOL)
YES, NO = np.array(True), np.array(False)


def linear(*more, matrix=W, inputs=(), outputs=(), **options):
    return model(
        [node("MatMul", ["x", "w"], ["p"]), node("Add", ["p", "b"], ["y"]), *more],
        [value("x", [1, 32]), *inputs],
        [value("y", [1, 32]), *outputs],
        [tensor(matrix, "w"), tensor(weights(32), "b")],
        **options,
    )


@pytest.fixture
def job(tmp_path):
    """Runs a job on a model, and gives the result once both checkers have passed it."""

    def run_job(verb, whole, *options, full_check=True):
        output = tmp_path / "out.onnx"
        run_job.notes = run(verb, save(whole, tmp_path / "in.onnx"), output, *options).err
        onnx.checker.check_model(output, full_check=full_check)
        assert {each["code"] for each in findings(output, status=0)} <= {"weight_is_input"}
        return output

    return run_job


def described(path, key):
    return {each["name"]: each[key] for each in ls(path)["tensors"]}


def assert_computes(path, matrix):
    np.testing.assert_allclose(infer(path, x=X)["y"], X @ matrix + weights(32), atol=1e-5)


@pytest.mark.parametrize(
    ("dtype", "ir", "opset"),
    [("float16", 6, 11), ("float64", 6, 11), ("bfloat16", 7, 13), ("float8_e4m3fn", 9, 19)],
)
def test_large_weights_go_behind_a_cast(job, dtype, ir, opset):
    whole = linear(ir=6, opset=11, value_info=[value("w", [32, 32])])
    path = job("convert", whole, "--dtype", dtype)
    assert described(path, "dtype") == {"w": dtype, "b": "float32"}
    result = onnx.load(path)
    assert (result.ir_version, result.opset_import[0].version) == (ir, opset)
    assert_computes(path, W.astype(getattr(ml_dtypes, dtype, dtype)).astype(np.float32))


@pytest.mark.parametrize(("ir", "opset"), [(3, 8), (10, 21)])
def test_a_weight_that_is_also_an_input(job, ir, opset):
    whole = linear(inputs=[value("w", [32, 32]), value("b", [32])], ir=ir, opset=opset)
    path = job("convert", whole, "--dtype", "float16")
    assert described(path, "dtype")["w"] == "float16"
    assert_computes(path, HALF)


def test_a_weight_that_is_also_an_output_keeps_its_type(job):
    path = job("convert", linear(outputs=[value("w", [32, 32])]), "--dtype", "float16")
    assert "'w'" in job.notes and "output" in job.notes
    np.testing.assert_array_equal(infer(path, x=X)["w"], W, strict=True)


def test_weights_in_and_around_subgraphs(job):
    own = graph([], [], [value("v", [32, 32])], [tensor(2 * W, "v")])
    adding = [node("Add", ["v", "w"], ["w_float32"])]
    outer = graph(adding, [], [value("w_float32", [32, 32])], [tensor(W, "v")])
    whole = linear(branches(own, outer, "z"), inputs=[CONDITION], outputs=[value("z", [32, 32])])
    path = job("convert", whole, "--dtype", "float16")
    assert list(described(path, "dtype").values()).count("float16") == 3
    for condition in YES, NO:
        np.testing.assert_allclose(infer(path, x=X, condition=condition)["z"], 2 * HALF, atol=1e-7)


def test_integer_weights(job):
    numbers = np.arange(400) % 16 - 8
    path = job("convert", holding(tensor(numbers, "n"), ir=8, opset=17), "--dtype", "int4")
    assert described(path, "dtype") == {"n": "int4"}
    np.testing.assert_array_equal(infer(path)["n.out"], numbers, strict=True)


def test_the_opset_is_raised_for_the_cast(job):
    more = [node("Unsqueeze", ["y"], ["u"], axes=[0]), node("Softmax", ["u"], ["z"])]
    whole = linear(*more, outputs=[value("z", [1, 1, 32])], ir=6, opset=11)
    results = infer(job("convert", whole, "--dtype", "bfloat16"), x=X)
    np.testing.assert_allclose(
        results["z"][0], np.exp(results["y"]) / np.exp(results["y"]).sum(), atol=1e-6
    )


def test_functions_are_raised_with_the_model(job):
    body = [node("Neg", ["a"], ["b"])]
    function = helper.make_function("local", "F", ["a"], ["b"], body, [helper.make_opsetid("", 15)])
    call = node("F", ["y"], ["z"], domain="local")
    whole = linear(call, outputs=[value("z", [1, 32])], functions=[function], ir=8, opset=15)
    path = job("convert", whole, "--dtype", "float8_e5m2")
    assert onnx.load(path).functions[0].opset_import[0].version == 19
    results = infer(path, x=X)
    np.testing.assert_array_equal(results["z"], -results["y"])


@pytest.mark.parametrize("dtype", ["float4_e2m1fn", "float6_e2m3fn"])
def test_a_type_that_would_not_run_is_refused(tmp_path, dtype):
    source = save(linear(), tmp_path / "in.onnx")
    assert "Cast" in refusal("convert", source, tmp_path / "out.onnx", "--dtype", dtype)


def test_a_pruned_model_shrinks_runs_and_comes_back(job, tmp_path):
    pruned = np.where(abs(W) > 1.5, W, 0)
    path = job(
        "convert", linear(matrix=pruned, ir=5, opset=10), "--layout", "coo", full_check=False
    )
    assert described(path, "layout") == {"w": "coo", "b": "dense"}
    assert path.stat().st_size < (tmp_path / "in.onnx").stat().st_size / 2
    np.testing.assert_equal(infer(path, x=X), infer(tmp_path / "in.onnx", x=X))
    run("convert", path, tmp_path / "back.onnx", "--layout", "dense")
    onnx.checker.check_model(tmp_path / "back.onnx", full_check=True)
    np.testing.assert_equal(initializers(tmp_path / "back.onnx"), {"w": pruned, "b": weights(32)})


@pytest.mark.parametrize(("threshold", "layout"), [(1.5, "coo"), (0, "dense")])
def test_a_cast_and_a_layout_together(job, threshold, layout):
    whole = linear(matrix=np.where(abs(W) > threshold, W, 0))
    path = job("convert", whole, "--layout", "coo", "--dtype", "float16", full_check=False)
    assert (described(path, "layout")["w"], described(path, "dtype")["w"]) == (layout, "float16")
    assert_computes(path, np.where(abs(W) > threshold, HALF, 0))


def test_a_sparse_constant_becomes_dense(job):
    constant = node("Constant", [], ["c"], sparse_value=sparse([5], [1], [3]))
    path = job("convert", model([constant], [], [value("c", [3])]), "--layout", "dense")
    assert described(path, "layout") == {"c": "dense"}
    assert infer(path)["c"].tolist() == [0, 5, 0]


def test_new_weights_change_nothing_else(tmp_path):
    safetensors.numpy.save_file({"w": HALF}, tmp_path / "new.safetensors")

    def serialized(matrix):
        whole = linear(matrix=matrix)
        whole.graph.initializer[0].doc_string = "kept"
        whole.graph.initializer[0].MergeFromString(field(99, b"unknown"))
        return whole.SerializeToString()

    (tmp_path / "in.onnx").write_bytes(serialized(W))
    output = tmp_path / "out.onnx"
    run("edit", tmp_path / "in.onnx", output, "--weights", tmp_path / "new.safetensors")
    assert output.read_bytes() == serialized(HALF)


def test_a_rename_follows_every_use(job):
    def build(w, x, p):
        inner = graph([node("Add", [w, p], ["t"])], [], [value("t", [32, 32])])
        whole = model(
            [node("MatMul", [x, w], [p]), branches(inner, inner, "y")],
            [value(x, [1, 32]), CONDITION],
            [value("y", [32, 32]), value(p, [1, 32])],
            [tensor(W, w)],
            value_info=[value(w, [32, 32])],
        )
        scales = [{"key": "SCALE_TENSOR", "value": w}]
        whole.graph.quantization_annotation.add(tensor_name=p, quant_parameter_tensor_names=scales)
        whole.graph.node[0].device_configurations.add().sharding_spec.add(tensor_name=x)
        training = whole.training_info.add()
        training.algorithm.CopyFrom(graph([node("Neg", [w], ["n"])], [], [value("n", [32, 32])]))
        training.update_binding.add(key=w, value="n")
        return whole

    renames = ("--rename", "w=x", "--rename", "x=w", "--rename", "p=product")
    path = job("edit", build("w", "x", "p"), *renames)
    assert onnx.load(path) == build("x", "w", "product")


def test_a_rename_by_path_leaves_a_sibling_s_name_alone(job):
    def build(first):
        sides = [graph([], [], [value(n, [1])], [tensor(weights(1), n)]) for n in (first, "w")]
        return model([branches(sides[1], sides[0], "y")], [CONDITION], [value("y", [1])])

    path = job("edit", build("w"), "--rename", "graph.node[0].attribute[0].g.initializer[0]=v")
    assert onnx.load(path) == build("v")


def test_a_constant_is_renamed_by_its_output(job):
    def build(name):
        nodes = [node("Constant", [], [name], value=tensor(W)), node("Neg", [name], ["y"])]
        return model(nodes, [], [value("y", [32, 32])])

    assert onnx.load(job("edit", build("c"), "--rename", "c=k")) == build("k")


@pytest.mark.parametrize(("rename", "word"), [("w=p", "'p'"), ("p=x", "'x'"), ("no=z", "'no'")])
def test_a_rename_that_cannot_work_is_refused(tmp_path, rename, word):
    source = save(linear(), tmp_path / "in.onnx")
    assert word in refusal("edit", source, tmp_path / "out.onnx", "--rename", rename)


def test_metadata_is_set_in_models_and_tensors(job, tmp_path):
    whole = linear()
    helper.set_model_props(whole, {"a": "1", "b": "2"})
    path = job("edit", whole, "--set-meta", "b=3", "--set-meta", "c=4")
    assert ls(path)["metadata"] == {"a": "1", "b": "3", "c": "4"}
    alone = save(tensor(W, "w"), tmp_path / "w.pb")
    run("edit", alone, alone, "--force", "--set-meta", "k=v", "--rename", "w=v")
    result = onnx.load_tensor(alone)
    assert (result.name, result.metadata_props[0].value) == ("v", "v")


def test_an_edit_in_place_leaves_unchanged_external_data_put(tmp_path):
    (tmp_path / "data").write_bytes(W.tobytes() * 2)
    stored = [
        external(name, W.shape, location="data", offset=i * W.nbytes, length=W.nbytes)
        for i, name in enumerate("ab")
    ]
    path = save(holding(*stored), tmp_path / "m.onnx")
    run("edit", path, path, "--force", "--set-meta", "k=v")
    assert sorted(each.name for each in tmp_path.iterdir()) == ["data", "m.onnx"]
    np.savez(tmp_path / "new.npz", b=HALF)
    run("edit", path, path, "--force", "--weights", tmp_path / "new.npz")
    assert onnx.load(path, load_external_data=False).graph.initializer[0] == stored[0]
    assert (tmp_path / "data").read_bytes() == W.tobytes() * 2
    assert (tmp_path / "m.onnx.data").read_bytes() == cat(path, "b") == HALF.tobytes()


def test_an_edit_of_a_linked_model_brings_its_data_along(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir(), snapshot.mkdir()
    (blobs / "2").write_bytes(W.tobytes())
    (snapshot / "data").symlink_to(blobs / "2")
    path = snapshot / "m.onnx"
    path.symlink_to(save(holding(external("w", W.shape, location="data")), blobs / "1"))
    run("edit", path, path, "--force", "--set-meta", "k=v")
    np.testing.assert_array_equal(infer(path)["w.out"], W)
