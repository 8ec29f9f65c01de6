"""`diff`, through the command and Python."""

import json
import os
import re
import subprocess

import numpy as np
import onnx
import pytest
import safetensors.numpy
import scipy.sparse
import tenslate
from command import BUILD, ROOT, refusal, run
from hypothesis import given
from hypothesis import strategies as st
from numerics import NUMERIC
from onnx import TensorProto, helper, numpy_helper


def command_diff(first, second):
    status = int(not tenslate.diff(first, second).equal)
    result = json.loads(run("diff", first, second, "--json", status=status).out)
    assert result["equal"] == (not result["differences"])
    return result["differences"]


@pytest.fixture
def diff(tmp_path):
    def compare(first, second, extensions=(".npz", ".npz"), **options):
        paths = [tmp_path / f"{stem}{end}" for stem, end in zip("ab", extensions, strict=True)]
        for path, tensors in zip(paths, (first, second), strict=True):
            tenslate.save(path, tensors if isinstance(tensors, dict) else {"w": tensors})
        return tenslate.diff(*paths, **options).differences

    return compare


def test_each_kind_of_difference(tmp_path):
    a, b, ramp = tmp_path / "a.safetensors", tmp_path / "b.safetensors", np.arange(6.0)
    first = {"same": ramp, "gone": ramp + 1, "old": ramp + 2, "flat": ramp, "wide": ramp, "w": ramp}
    second = {"same": ramp, "extra": ramp + 3, "new": ramp + 2, "flat": ramp.reshape(2, 3)}
    second |= {"wide": ramp.astype("i1"), "w": np.array([0, 1.25, 2, 3.5, 4, 4.5])}
    safetensors.numpy.save_file(first, a, {"kept": "1", "run": "7", "note": ""})
    safetensors.numpy.save_file(second, b, {"kept": "1", "run": "8"})
    found = {(item.pop("kind"), item.pop("name")): item for item in command_diff(a, b)}
    assert found == {
        ("removed", "gone"): {"before": "float64[6]", "after": None},
        ("added", "extra"): {"before": None, "after": "float64[6]"},
        ("renamed", "old"): {"before": "old", "after": "new"},
        ("shape", "flat"): {"before": "[6]", "after": "[2, 3]"},
        ("dtype", "wide"): {"before": "float64", "after": "int8"},
        ("metadata", "run"): {"before": "7", "after": "8"},
        ("metadata", "note"): {"before": "", "after": None},
        ("values", "w"): {"count": 3, "total": 6, "max_abs": 0.5, "max_rel": 0.2, "index": [3]}
        | {"before": "3", "after": "3.5", "rmse": pytest.approx(0.3061862)},
    }
    lines = run("diff", a, b, status=1).out.splitlines()
    assert (
        "values    w: 3 of 6 differ, max abs 0.5, max rel 0.2, rmse 0.306; at [3] 3 -> 3.5" in lines
    )
    assert {"renamed   old -> new", "metadata  note: removed, (empty)"} < set(lines)
    assert run("diff", a, a).out == ""
    assert json.loads(run("diff", a, a, "--json").out) == {"equal": True, "differences": []}


def test_storage_and_what_a_format_cannot_hold_make_no_difference(tmp_path):
    values = np.random.default_rng(0).standard_normal((700, 900), "f4")
    safetensors.numpy.save_file(
        {"a": values, "b": values[0]}, tmp_path / "a.safetensors", {"k": "v"}
    )
    np.savez_compressed(tmp_path / "b.npz", b=values[0].astype(">f4"), a=np.asfortranarray(values))
    assert command_diff(tmp_path / "a.safetensors", tmp_path / "b.npz") == []


def test_single_tensors_are_compared_whatever_their_names(diff):
    assert diff({"x": np.ones(3)}, {"y": np.ones(3)}) == []
    assert [item.kind for item in diff({"x": np.ones(3)}, {"y": np.zeros(3)})] == ["values"]


def test_nan_zero_and_infinity(diff, tmp_path):
    odd = np.array([np.nan, -0.0, np.inf, 1])
    assert diff(odd, np.array([-np.nan, 0.0, np.inf, 1])) == []
    for other in [[0, 0, np.inf, 1], [np.nan, 0, -np.inf, 1], [np.nan, 0, np.inf, np.inf]]:
        (item,) = diff(odd, np.array(other), atol=1e300, rtol=1)
        assert (item.count, item.max_abs) == (1, np.inf)
    assert command_diff(tmp_path / "a.npz", tmp_path / "b.npz")[0]["max_abs"] is None


def test_64_bit_integers_are_exact(diff):
    (item,) = diff(np.array([2**62, 2**62 + 1]), np.array([2**62, 2**62]))
    assert (item.count, item.max_abs, item.before) == (1, 1, str(2**62 + 1))
    assert diff(np.array([2**53 + 1]), np.array([2.0**53]))[1].max_abs == 1
    assert diff(np.array([-1]), np.array([2**64 - 1], "u8"))[1].max_abs == 2.0**64


@pytest.mark.parametrize("dtype", NUMERIC)
def test_every_type_is_compared_by_value(diff, dtype):
    other = np.ones(3003, "f4")
    other[2001] = 0.25
    item = diff(np.ones(3003).astype(dtype), other, (".pb", ".npy"))[-1]
    assert (item.count, item.max_abs, item.max_rel, item.index) == (1, 0.75, 3, (2001,))


def test_complex_values(diff):
    (item,) = diff(np.array([np.nan, 3 + 9j]), np.array([np.nan, 5j]))
    assert (item.count, item.max_abs, item.max_rel, item.before) == (1, 5, 1, "3+9j")


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("scale", [1e-42, 1e-36, 1, 1e37])
def test_errors_without_a_tolerance_match_numpy(diff, threads, scale):
    random = np.random.default_rng(0)
    b = (random.standard_normal(300_000) * scale).astype("f4")
    a = (b * random.uniform(0.999, 1.001, b.size)).astype("f4")
    a[::7], b[::1000] = b[::7], 0
    errors = np.abs(a.astype("f8") - b)
    (item,) = diff(a, b, threads=threads)
    assert (item.count, item.max_abs) == (np.count_nonzero(errors), errors.max())
    assert item.max_rel == (errors[b != 0] / np.abs(b[b != 0])).max()


@pytest.mark.parametrize("threads", [1, 4])
def test_tolerances_and_errors_match_numpy(diff, threads):
    a = np.random.default_rng(0).standard_normal((1500, 1001), "f4")
    b = a.astype("f2")
    errors = np.abs(a.astype("f8") - b)
    errors[np.isclose(a.astype("f8"), b.astype("f8"), atol=1e-5, rtol=2e-4)] = 0
    _, item = diff(a, b, atol=1e-5, rtol=2e-4, threads=threads)
    assert (item.count, item.max_abs) == (np.count_nonzero(errors), errors.max())
    assert item.max_rel == (errors[b != 0] / np.abs(b[b != 0])).max()
    assert item.index == np.unravel_index(errors.argmax(), a.shape)
    assert diff(a, b.astype("f4"), atol=1e-2) == []


def test_strings(diff):
    long = "x" * 100_000
    first = np.array(["same", long + "a", "", long, "b"], object)
    (item,) = diff(first, np.array(["same", long + "b", "", long, "bb"], object), (".pb", ".pb"))
    assert (item.count, item.index) == (2, (1,))
    assert [item.kind for item in diff(np.array(["1"]), np.array([1]))] == ["dtype"]


LAYOUTS = st.sampled_from(["dense", "coo", "csr", "csc"])


@given(st.integers(0, 1000), st.sampled_from([0, 0.01, 0.5]), LAYOUTS, LAYOUTS)
def test_layouts_are_compared_by_value(tmp_path_factory, seed, density, first, second):
    random, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("layouts")
    a, b = random.integers(1, 4, (2, 40, 50)) * (random.random((2, 40, 50)) < density)
    for name, values, layout in [("a", a, first), ("b", b, second), ("c", a, second)]:
        tenslate.save(folder / f"{name}.npz", {"w": tenslate.tensor(values).to_layout(layout)})
    assert tenslate.diff(folder / "a.npz", folder / "c.npz").equal
    found = tenslate.diff(folder / "a.npz", folder / "b.npz").differences
    worst = np.unravel_index(np.abs(a - b).argmax(), a.shape)
    expected = [((a != b).sum(), worst, str(a[worst]), str(b[worst]))] if (a != b).any() else []
    assert [(item.count, item.index, item.before, item.after) for item in found] == expected


def test_huge_sparse_tensors_stay_sparse(diff):
    def matrix(values, at):
        return scipy.sparse.coo_array((values, (at, at)), (2**40, 2**40))

    first = matrix([1.0, 2, 3, 0], [2**39, 5, 5, 6])
    assert diff(first, matrix([5.0, 1], [5, 2**39])) == []
    (item,) = diff(first, matrix([5.0], [5]))
    assert (item.count, item.index, item.after) == (1, (2**39, 2**39), "0")


def sparse_model(path, name, values, positions, dims):
    sparse = helper.make_sparse_tensor(
        numpy_helper.from_array(values, name), numpy_helper.from_array(np.array(positions)), dims
    )
    other = numpy_helper.from_array(np.ones(1), "other")
    onnx.save(
        helper.make_model(helper.make_graph([], "g", [], [], [other], sparse_initializer=[sparse])),
        path,
    )
    return path


def test_sparse_strings(tmp_path):
    a = sparse_model(tmp_path / "a.onnx", "w", np.array(["x", "", "y"], object), [1, 2, 9], [2**40])
    b = sparse_model(tmp_path / "b.onnx", "w", np.array(["x", "z"], object), [1, 9], [2**40])
    (item,) = tenslate.diff(a, b, atol=100).differences
    assert item[3:] == ("'y'", "'z'", 1, 2**40, 0, 0, (9,), 0)


def test_a_rename_is_found_across_layouts(tmp_path):
    a = sparse_model(tmp_path / "a.onnx", "old", np.array([np.nan, 2]), [1, 5], [2, 3])
    np.savez(tmp_path / "b.npz", other=np.ones(1), new=[[-0.0, np.nan, 0], [0, 0, 2]])
    (item,) = tenslate.diff(a, tmp_path / "b.npz").differences
    assert (item.kind, item.before, item.after) == ("renamed", "old", "new")


def test_many_renames_among_tensors_of_one_shape(diff):
    rows = [*np.eye(300), *(np.array([2**60 + i]) for i in range(300)), np.array(["a", "b"])]
    rows += [np.array(["b", "a"]), np.array([1j]), np.array([1 + 0j])]
    first = {f"a{i}": row for i, row in enumerate(rows)}
    found = diff(first, {f"b{i}": rows[i] for i in reversed(range(len(rows)))})
    assert [(item.kind, item.after) for item in found] == [("renamed", f"b{n[1:]}") for n in first]


def save_model(path, nodes, *, rows=2, opset=18):
    def value(name):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, [rows])

    weights = [numpy_helper.from_array(np.ones(2, "f4"), name) for name in "vw"]
    graph = helper.make_graph(nodes, "g", [value("x")], [value("y")], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)]), path)
    return path


def test_graphs(tmp_path):
    node = helper.make_node
    first = [
        node("Add", ["x", "w"], ["s"], "add"),
        node("Neg", ["s"], ["unused"]),
        node("Elu", ["s"], ["y"], "elu", alpha=1.0),
    ]
    second = [
        node("Abs", ["x"], ["t"]),
        node("Sub", ["t", "w"], ["s"], "add"),
        node("Elu", ["s"], ["y"], "elu", alpha=0.5),
    ]
    a = save_model(tmp_path / "a.onnx", first)
    found = command_diff(a, save_model(tmp_path / "b.onnx", second, rows=3, opset=19))
    assert {item["kind"] for item in found} == {"graph"}
    assert [(item["name"], item["part"]) for item in found] == [
        (found[0]["name"], "property"),
        ("x", "graph input"),
        ("y", "graph output"),
        ("add", "op"),
        ("add", "inputs"),
        ("unused", "node"),
        ("elu", "attribute alpha"),
        ("t", "node"),
    ]
    assert (found[-1]["before"], found[-1]["after"]) == (None, "t = Abs(x)")
    assert command_diff(a, save_model(tmp_path / "c.onnx", [first[0], first[2], first[1]])) == []
    np.savez(tmp_path / "weights.npz", v=np.ones(2, "f4"), w=np.ones(2, "f4"))
    assert command_diff(a, tmp_path / "weights.npz") == []


def test_subgraphs_are_followed_when_nodes_move(tmp_path):
    def choice(then_op, else_op):
        def branch(op):
            result = helper.make_tensor_value_info("r", TensorProto.FLOAT, [2])
            return helper.make_graph([helper.make_node(op, ["x"], ["r"])], "b", [], [result])

        branches = {"then_branch": branch(then_op), "else_branch": branch(else_op)}
        return helper.make_node("If", ["x"], ["y"], **branches)

    extra = helper.make_node("Abs", ["x"], ["t"])
    a = save_model(tmp_path / "a.onnx", [choice("Neg", "Relu"), extra])
    assert command_diff(a, save_model(tmp_path / "b.onnx", [extra, choice("Neg", "Relu")])) == []
    swapped = command_diff(a, save_model(tmp_path / "c.onnx", [extra, choice("Relu", "Neg")]))
    assert [item["part"] for item in swapped] == ["op", "op"]


def test_a_file_that_cannot_be_read_is_not_a_difference(tmp_path):
    a = save_model(tmp_path / "a.onnx", [])
    broken = onnx.load(a)
    broken.graph.initializer[1].raw_data = b"abc"
    onnx.save(broken, tmp_path / "b.onnx")
    assert "b.onnx: 'w' in graph.initializer[1]" in refusal("diff", a, tmp_path / "b.onnx")
    assert "missing.onnx" in refusal("diff", a, tmp_path / "missing.onnx")


def test_names_stay_text(tmp_path):
    np.savez(tmp_path / "a.npz", **{"\x1b[2J\n": [1], "b": [2]})
    np.savez(tmp_path / "b.npz", b=[2])
    out = run("diff", tmp_path / "a.npz", tmp_path / "b.npz", status=1).out
    assert out == "removed   \\x1b[2J\\n: int64[1]\n"


def test_the_git_diff_driver_in_the_manual(tmp_path):
    recipe = re.search(
        r"```sh\n(echo '\*\..*?)```", (ROOT / "docs/inspecting.md").read_text(), re.S
    )
    settings = {"PATH": f"{BUILD}:{os.environ['PATH']}", "HOME": str(tmp_path)}

    def shell(script):
        return subprocess.check_output(["sh", "-ec", script], cwd=tmp_path, env=settings, text=True)

    safetensors.numpy.save_file({"w": np.ones(2)}, tmp_path / "m.safetensors")
    shell(f"git init -q -b main\n{recipe[1]}git add m.safetensors")
    assert "float64" in shell("git diff --cached")
    safetensors.numpy.save_file({"w": np.array([1.0, 3])}, tmp_path / "m.safetensors")
    assert "w: 1 of 2 differs" in shell("git diff")

    tenslate.save(tmp_path / "m.onnx", {"w": np.ones(2000)}, external=True)
    shell("git add .")
    tenslate.save(tmp_path / "m.onnx", {"w": np.ones(3000)}, external=True)
    assert "w: [2000] -> [3000]" in shell("git diff")
