"""match and edit --weights, on graphs as PyTorch's exporters leave them. heavy/test_match_real.py
has real exports."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import scipy.sparse
import tenslate
from command import refusal, run
from onnx import helper, numpy_helper

RANDOM = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def noise(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def node(op, inputs, output, module=None, step="op", **attributes):
    made = helper.make_node(op, inputs, [output], **attributes)
    if module is not None:
        made.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=str(["", module, step]))
    return made


def write(path, nodes, weights):
    x, y = (helper.make_tensor_value_info(name, 1, None) for name in "xy")
    tensors = [numpy_helper.from_array(np.array(array), name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, "g", [x], [y], tensors)
    opsets = [helper.make_opsetid("", 20)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10, producer_name="pytorch")
    onnx.save(model, path)
    return path


def result(path, x):
    return onnxruntime.InferenceSession(path).run(None, {"x": x})[0]


def state():
    """A convolution, a BatchNorm, a Linear and two untrained LayerNorms."""
    norm = {"weight": noise(3), "bias": noise(3), "running_mean": noise(3)}
    norm |= {"running_var": noise(3) ** 2, "num_batches_tracked": np.array(7)}
    tensors = {"conv.weight": noise(3, 2, 2), "fc.weight": noise(4, 4)}
    tensors |= {f"bn.{name}": array for name, array in norm.items()}
    return tensors | {"a.weight": np.ones(4, "f"), "b.weight": np.ones(4, "f")}


def export(path, tensors, epsilon=1e-3, is_traced=False):
    factors = tensors["bn.weight"] / np.sqrt(tensors["bn.running_var"] + np.float32(epsilon))
    names = ["onnx::Conv_1", "onnx::Conv_2", "onnx::MatMul_3"]
    kernel, bias, matrix = names if is_traced else ["conv.weight", "conv.weight_bias", "val_3"]
    weights = {
        kernel: tensors["conv.weight"] * factors[:, None, None],
        bias: tensors["bn.bias"] - tensors["bn.running_mean"] * factors,
        matrix: tensors["fc.weight"].T,
        "a.weight": tensors["a.weight"],
    }
    is_shared = np.array_equal(tensors["a.weight"], tensors["b.weight"])
    weights |= {} if is_shared else {"b.weight": tensors["b.weight"]}
    second = "a.weight" if is_shared and not is_traced else "b.weight"
    nodes = [
        node("Conv", ["x", kernel, bias], "c", "bn", "_native_batch_norm_legit_no_training"),
        node("MatMul", ["c", matrix], "m", "fc"),
        node("LayerNormalization", ["m", "a.weight"], "n", "a"),
        node("LayerNormalization", ["n", second], "y", "b"),
    ]
    for each, module in zip(nodes, ["conv", "fc", "a", "b"] * is_traced, strict=False):
        each.ClearField("metadata_props")
        each.name = f"/{module}/{each.op_type}"
    if is_shared and is_traced:
        nodes.insert(0, node("Identity", ["a.weight"], "b.weight", name="Identity_0"))
    return write(path, nodes, weights)


def assert_runs_as(path, tensors, tolerance=1e-4):
    x = noise(2, 2, 5)
    expected = result(export("again.onnx", tensors), x)
    np.testing.assert_allclose(result(path, x), expected, atol=tolerance)


def tuned(tensors):
    return {
        name: (array * 1.25 + RANDOM.random(array.shape)).astype(array.dtype)
        for name, array in tensors.items()
    }


both_exporters = pytest.mark.parametrize("is_traced", [False, True])


@both_exporters
def test_match_says_how(is_traced):
    old = state()
    export("m.onnx", old, is_traced=is_traced)
    tenslate.save("old.pt", {f"module.{name}": array for name, array in old.items()})
    found = json.loads(run("match", "m.onnx", "old.pt", "--json").out)
    assert (found["ok"], found["unmatched"]) == (True, [])
    assert found["unused"] == ["module.bn.num_batches_tracked"]
    assert [pair["how"] for pair in found["pairs"]] == ["folded", "folded", "transposed", "shared"]
    assert found["pairs"][2]["from"] == ["module.fc.weight"]
    assert run("match", "m.onnx", "old.pt").out.startswith("yes: 4 of 4 weights")


@both_exporters
def test_one_changed_element_is_found(is_traced):
    old = state()
    export("m.onnx", old, is_traced=is_traced)
    for name in old.keys() - {"bn.num_batches_tracked"}:
        changed = old | {name: old[name].copy()}
        changed[name].flat[-1] += 1e-2
        assert not tenslate.match("m.onnx", changed), name
    changed = old | {"fc.weight": old["fc.weight"] + np.diag(np.float32([0.5, 0, 0, 0]))}
    tenslate.save("changed.npz", changed)
    text = run("match", "m.onnx", "changed.npz", status=1).out
    assert "nearest is fc.weight (transposed); 1 of 16 differs, max abs 0.5" in text
    assert tenslate.match("m.onnx", "changed.npz", atol=0.6)


def test_each_corner_of_a_large_transposed_weight_is_compared():
    matrix = noise(523, 301)
    write("m.onnx", [node("MatMul", ["x", "val_0"], "y", "fc")], {"val_0": matrix.T})
    assert tenslate.match("m.onnx", {"fc.weight": matrix})
    for place in (40, 3), (255, 256), (522, 9), (300, 300), (522, 300):
        changed = matrix.copy()
        changed[place] = np.nextafter(changed[place], 9)
        assert [
            pair.count for pair in tenslate.match("m.onnx", {"fc.weight": changed}).nearest
        ] == [1]


def test_values_alone_are_enough():
    q, k, packed, cube = noise(3, 5), noise(4, 5), noise(6, 7), noise(2, 3, 4)
    gates = [noise(8, 3), noise(8, 3)]
    weights = {
        "joined, transposed": np.concatenate([q, k]).T,
        "split, transposed": packed[2:4].T,
        "transposed, cast": cube.transpose(1, 2, 0).astype(np.float16),
        "reshaped": cube.reshape(6, 4),
        "restacked": np.stack([g.reshape(4, 2, 3)[[0, 3, 1, 2]].reshape(8, 3) for g in gates]),
    }
    write("m.onnx", [node("LSTM", ["x", "restacked"], "y")], weights)
    old = dict(zip("abcdef", [gates[1], k, cube, packed, q, gates[0]], strict=True))
    found = tenslate.match("m.onnx", old)
    assert {pair.name: pair.how for pair in found.pairs} == {name: name for name in weights}
    assert found.ok and found.unused == []
    tenslate.edit("m.onnx", "e.onnx", weights={n: -array for n, array in old.items()}, base=old)
    for name, array in tenslate.load("e.onnx").items():
        np.testing.assert_array_equal(array, -weights[name])


def test_a_sparse_tensor_with_too_many_elements_is_no_source():
    huge = scipy.sparse.coo_array((np.ones(1, "f"), ([0], [0])), shape=(2**40, 2**40))
    tenslate.save("huge.pt", {"fc.weight": huge})
    tenslate.save("m.npz", {"fc.weight": noise(4, 4)})
    assert run("match", "m.npz", "huge.pt", status=1).out.startswith("no: 0 of 1")


def test_a_checkpoint_that_lacks_a_weight():
    old = state()
    export("m.onnx", old)
    del old["fc.weight"]
    assert tenslate.match("m.onnx", old).unmatched == ["val_3"]
    assert not tenslate.match("m.onnx", {"other": noise(2)})
    with pytest.raises(tenslate.Error, match="val_3"):
        tenslate.edit("m.onnx", "e.onnx", weights=old, base=old)


@both_exporters
@pytest.mark.parametrize("dtype", [None, "float16"])
def test_an_edit_with_a_base(is_traced, dtype):
    old = state()
    new = tuned(old)
    export("m.onnx", old, is_traced=is_traced)
    if dtype:
        run("convert", "m.onnx", "m.onnx", "--force", "--dtype", dtype)
    tenslate.save("old.safetensors", old)
    tenslate.save("new.pt", {f"state_dict.{name}": array for name, array in new.items()})
    edit = "edit", "m.onnx", "e.onnx", "--weights", "new.pt", "--base", "old.safetensors"
    assert run(*edit).err == ""
    assert_runs_as("e.onnx", new, 0.05 if dtype else 1e-4)
    run("match", "e.onnx", "new.pt")
    assert {each.code for each in tenslate.verify("e.onnx").findings} == {"missing_type"}
    run(*edit, "--force", "--exclude", "*.bn.*", "--exclude", "*.a.*")
    kept = {name: array for name, array in old.items() if name.startswith(("bn.", "a."))}
    assert_runs_as("e.onnx", new | kept, 0.05 if dtype else 1e-4)


def test_each_change_reaches_the_graph_or_is_named():
    old = state() | {"pooler.weight": noise(5)}
    export("m.onnx", old)
    tenslate.save("old.npz", old)
    tenslate.save("new.npz", tuned(old) | {"extra": noise(2)})
    edit = "edit", "m.onnx", "e.onnx", "--weights", "new.npz", "--base", "old.npz"
    message = refusal(*edit)
    assert "'pooler.weight'" in message and "'extra'" in message and "batches" not in message
    assert not Path("e.onnx").exists()
    run(*edit, "--exclude", "pooler.*", "--exclude", "extra")
    assert "without --weights" in refusal("edit", "m.onnx", "f.onnx", "--base", "old.npz")


@both_exporters
@pytest.mark.parametrize("options", [(), ("--only", "conv.weight"), ("--exclude", "bn.*")])
def test_a_folded_weight_never_gets_its_unfolded_value(is_traced, options):
    old = state()
    export("m.onnx", old, is_traced=is_traced)
    tenslate.save("old.npz", old)
    assert "--base" in refusal("edit", "m.onnx", "e.onnx", "--weights", "old.npz", *options)


def test_a_fold_is_noticed_without_the_exporters_notes():
    old = state()
    model = onnx.load(export("m.onnx", old))
    model.graph.node[0].ClearField("metadata_props")
    model.graph.node[0].input[2] = model.graph.initializer[1].name = "conv.bias"
    onnx.save(model, "m.onnx")
    tenslate.save("old.npz", old)
    edit = "edit", "m.onnx", "e.onnx", "--weights", "old.npz", "--only", "conv.weight"
    assert "BatchNorm" in refusal(*edit)


@both_exporters
def test_layers_that_were_fused_before_the_export(is_traced):
    old = state()
    conv = node("Conv", ["x", "conv.weight", "conv.bias"], "y", None if is_traced else "conv")
    conv.name = "/conv/Conv"
    write("m.onnx", [conv], {"conv.weight": noise(3, 2, 2), "conv.bias": noise(3)})
    with pytest.raises(tenslate.Error, match=r"may have a BatchNorm.*base="):
        tenslate.edit("m.onnx", "e.onnx", weights=old, only="conv.weight")


def linear(matrix, name="onnx::MatMul_1", origins=None):
    """As the tracing exporter leaves it or, with origins, as the default one does."""
    write("m.onnx", [node("MatMul", ["x", name], "y", name="/fc/MatMul")], {name: matrix})
    if origins:
        model = onnx.load("m.onnx")
        about = model.graph.value_info.add(name=name)
        about.metadata_props.add(key="pkg.onnxscript.optimizer.folded_from", value=str(origins))
        onnx.save(model, "m.onnx")


def assert_takes(matrix, **options):
    tenslate.edit("m.onnx", "e.onnx", **{"weights": {"fc.weight": matrix}, **options}, force=True)
    np.testing.assert_array_equal(result("e.onnx", np.eye(matrix.shape[1], dtype="f")), matrix.T)


def test_a_formula_that_the_exporter_noted():
    old, new = noise(4, 4), noise(4, 4)
    formulas = {"val_1": ["fc.weight", "mul", "val_0"], "val_2": ["fc.weight", "t"]}
    for name, origins in (formulas | {"tanh_1": ["fc.weight"]}).items():
        linear(old, name, origins)
        with pytest.raises(tenslate.Error, match=f"folded a formula into '{name}'.*base="):
            assert_takes(new)
    for name, origins in {"val_1": ["_to_copy_2", "fc.weight"], "t_3": ["fc.weight"]}.items():
        linear(old, name, origins)
        assert_takes(new)


@pytest.mark.parametrize(
    "formula",
    [
        lambda w: 1.25 * w.T,
        lambda w: -w.T,
        lambda w: w.T + 1,
        lambda w: np.tril(w).T,
        lambda w: (w / np.linalg.norm(w, axis=1, keepdims=True)).T,
        lambda w: 2 * w,
    ],
)
def test_a_formula_that_only_the_values_show(formula):
    old = noise(24, 24)
    linear(formula(old))
    for new in old, old + noise(24, 24) / 50:
        with pytest.raises(tenslate.Error, match=r"may have folded a formula.*base="):
            assert_takes(new)


@pytest.mark.parametrize("shape", [(24, 24), (1, 8), (40, 9), (3, 100)])
def test_training_is_not_taken_for_a_formula(shape):
    for old in noise(*shape), np.eye(*shape, dtype="f"), np.full(shape, 0.1, "f"):
        linear(old.T)
        for step in 0, 0.01, 0.1, 0.3, 1, 30:
            assert_takes(old * 0.98 + step * noise(*shape))
    linear((old := noise(*shape)).T)
    assert_takes(2 * old, base={"fc.weight": old})


def test_a_skipped_tensor_of_the_same_module_may_be_folded_in():
    new = {"fc.weight": noise(4, 4), "fc.bias": noise(4), "head.gain": noise(4)}
    linear(noise(4, 4))
    assert_takes(new["fc.weight"], weights=new, only="fc.weight")
    with pytest.raises(tenslate.Error, match=r"may have folded 'fc\.gain'"):
        assert_takes(new["fc.weight"], weights=new | {"fc.gain": noise(4)}, only="fc.weight")


def test_a_second_use_through_a_formula_is_not_left_stale():
    old = noise(4, 4)
    first = node("MatMul", ["x", "onnx::MatMul_1"], "m", name="/block/fc/MatMul")
    second = node("MatMul", ["m", "onnx::MatMul_2"], "y", name="/block/MatMul")
    write("m.onnx", [first, second], {"onnx::MatMul_1": old.T, "onnx::MatMul_2": 3 * old})
    with pytest.raises(tenslate.Error, match=r"'block\.fc\.weight' into 'onnx::MatMul_2'"):
        tenslate.edit("m.onnx", "e.onnx", weights={"block.fc.weight": noise(4, 4)})


@both_exporters
@pytest.mark.parametrize("names", [["fc.weight"], ["a.weight"], ["b.weight", "fc.weight"]])
def test_an_edit_by_names(is_traced, names):
    old = state()
    new = tuned({name: old[name] for name in names})
    export("m.onnx", old, is_traced=is_traced)
    tenslate.save("new.npz", {f"_orig_mod.{name}": array for name, array in new.items()})
    assert "left as they were" in run("edit", "m.onnx", "e.onnx", "--weights", "new.npz").err
    assert_runs_as("e.onnx", old | new)
    run("convert", "m.onnx", "half.onnx", "--dtype", "float16")
    run("edit", "half.onnx", "e.onnx", "--weights", "new.npz", "--force")
    assert_runs_as("e.onnx", old | new, 0.05)


def test_equal_weights_that_may_be_tied():
    shared = noise(4, 4)
    nodes = [node("Gemm", ["x", "a.weight"], "m", "a"), node("Gemm", ["m", "a.weight"], "y", "b")]
    write("m.onnx", nodes, {"a.weight": shared})
    tenslate.save("new.npz", {"a.weight": -shared})
    assert "--base" in refusal("edit", "m.onnx", "e.onnx", "--weights", "new.npz")
    old = {"a.weight": shared, "b.weight": shared}
    tenslate.edit("m.onnx", "e.onnx", weights=old | {"a.weight": -shared}, base=old)
    np.testing.assert_allclose(result("e.onnx", shared), -shared @ shared @ shared, atol=1e-4)
    tenslate.edit("m.onnx", "f.onnx", weights=dict.fromkeys(old, -shared), base=old)
    assert list(tenslate.open("f.onnx")) == ["a.weight"]


def test_equal_weights_that_nothing_tells_apart():
    shared = noise(4, 4)
    nodes = [node("MatMul", ["x", "val_0"], "m"), node("MatMul", ["m", "val_0"], "y")]
    write("m.onnx", nodes, {"val_0": shared})
    old = {"a": shared, "b": shared}
    assert tenslate.match("m.onnx", old).unused == []
    with pytest.raises(tenslate.Error, match="export the model again"):
        tenslate.edit("m.onnx", "e.onnx", weights=old | {"b": -shared}, base=old)


def test_a_name_that_only_ends_alike_is_not_paired():
    nodes = [node("Mul", ["x", "0.fc.weight"], "m"), node("Mul", ["m", "1.bn.weight"], "y")]
    write("m.onnx", nodes, {"0.fc.weight": noise(4), "1.bn.weight": noise(4)})
    with pytest.raises(tenslate.Error, match="matches no tensor"):
        tenslate.edit("m.onnx", "e.onnx", weights={"0.bn.weight": noise(4)})


@pytest.mark.filterwarnings("ignore::tenslate.Note")
def test_one_weight_for_two_parameters_of_a_node():
    ones, zeros, x = np.ones(4, "f"), np.zeros(4, "f"), noise(2, 4)
    inputs = ["x", "bn.weight", "bn.bias", "bn.bias", "bn.weight"]
    nodes = [node("BatchNormalization", inputs, "y", "bn", "batch_norm", epsilon=0.0)]
    write("m.onnx", nodes, {"bn.weight": ones, "bn.bias": zeros})
    old = {"bn.weight": ones, "bn.bias": zeros, "bn.running_mean": zeros, "bn.running_var": ones}
    for base in None, old:
        tenslate.edit("m.onnx", "e.onnx", weights={"bn.weight": ones * 4}, base=base, force=True)
        np.testing.assert_allclose(result("e.onnx", x), 4 * x, atol=1e-6)


def test_a_module_that_is_called_twice():
    first = node("LayerNormalization", ["x", "ln.weight"], "m", name="/ln/LayerNormalization")
    second = node("LayerNormalization", ["m", "ln.weight"], "y", name="/ln_1/LayerNormalization")
    write("m.onnx", [first, second], {"ln.weight": np.ones(4, "f")})
    tenslate.edit("m.onnx", "e.onnx", weights={"ln.weight": noise(4)})
    assert list(tenslate.open("e.onnx")) == ["ln.weight"]
