"""The real ND4J loads what we write, and we read what it saves."""

import json
import subprocess

import nd4j_oracle as nd4j
import numpy as np
import pytest
import safetensors.numpy
from command import BUILD, cat, findings, ls, refusal, run

NUMBERS = [np.dtype(dtype) for dtype in nd4j.DTYPES.values()]
LOADABLE = [dtype for dtype in NUMBERS if dtype not in (np.uint32, np.uint64)]
WORDS = np.array([["", "one"], ["a b", "a longer text"]], object)


def samples(dtype):
    random = np.random.default_rng(0)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        values = random.integers(limits.min, limits.max, (2, 3, 4), dtype, endpoint=True)
    else:
        values = random.normal(size=(2, 3, 4)).round(0 if dtype.kind == "b" else 9).astype(dtype)
    return {"cube": values, "scalar": values[1, 1, 1, ...], "empty": values[:, :0]}


def convert(array, path):
    source = path.with_name("t.npy" if array.dtype == object else "t.safetensors")
    if array.dtype == object:
        np.save(source, array.astype(str))
    else:
        safetensors.numpy.save_file({"t": array}, source)
    run("convert", source, path)
    return path


def assert_same(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert found.tolist() == expected.tolist()


def assert_holds(path, name, expected):
    tensor = next(t for t in ls(path)["tensors"] if t["name"] == name)
    assert (tensor["dtype"], tuple(tensor["shape"])) == (expected.dtype.name, expected.shape)
    assert cat(path, name) == expected.tobytes()


@pytest.mark.parametrize("dtype", LOADABLE, ids=str)
def test_nd4j_loads_our_constants(tmp_path, dtype):
    for name, array in samples(dtype).items():
        assert_same(nd4j.load(convert(array, tmp_path / f"{name}.fb"))["t"], array)


@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
def test_nd4j_loads_our_bin(tmp_path, dtype):
    for name, array in samples(dtype).items():
        assert_same(nd4j.read_bin(convert(array, tmp_path / f"{name}.bin")), array)


@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
def test_we_read_what_nd4j_saves(tmp_path, dtype):
    arrays = samples(dtype)
    arrays["fortran"] = np.asfortranarray(arrays["cube"])
    nd4j.save(tmp_path / "graph.fb", arrays)
    for name, array in arrays.items():
        assert_holds(tmp_path / "graph.fb", name, array)
        nd4j.write_bin(tmp_path / f"{name}.bin", array)
        assert_holds(tmp_path / f"{name}.bin", name, array)


@pytest.mark.parametrize("words", [WORDS, WORDS[0, 1, ...]], ids=["matrix", "scalar"])
def test_strings_both_ways(tmp_path, words):
    ours = convert(words, tmp_path / "ours.fb")
    assert_same(nd4j.load(ours)["t"], words)
    nd4j.save(tmp_path / "theirs.fb", {"t": words})
    assert cat(tmp_path / "theirs.fb", "t") == cat(tmp_path / "t.npy", "t")


def test_text_that_nd4j_garbles_is_kept_with_a_note(tmp_path):
    np.save(tmp_path / "t.npy", np.array("naïve"))
    assert "ASCII" in run("convert", tmp_path / "t.npy", tmp_path / "t.fb").err
    assert cat(tmp_path / "t.fb", "t")[8:] == "naïve".encode()
    assert nd4j.load(tmp_path / "t.fb")["t"] != "naïve"


@pytest.mark.parametrize("dtype", [np.uint32, np.uint64])
def test_types_that_nd4j_cannot_load_are_refused_and_warned_of(tmp_path, dtype):
    np.save(tmp_path / "t.npy", np.ones(2, dtype))
    assert np.dtype(dtype).name in refusal("convert", tmp_path / "t.npy", tmp_path / "ours.fb")
    nd4j.save(tmp_path / "theirs.fb", {"t": np.ones(2, dtype)})
    assert [f["code"] for f in findings(tmp_path / "theirs.fb", status=0)] == ["nd4j_cannot_load"]
    with pytest.raises(nd4j.Nd4jError, match="Unknown datatype"):
        nd4j.load(tmp_path / "theirs.fb")


@pytest.mark.parametrize("dtype", LOADABLE, ids=str)
@pytest.mark.parametrize("order", "CF")
def test_the_warning_comes_just_when_nd4j_misreads_its_own_file(tmp_path, dtype, order):
    array = samples(dtype)["cube"].copy(order)
    nd4j.save(tmp_path / "t.fb", {"t": array})
    misreads = nd4j.load(tmp_path / "t.fb")["t"].tobytes() != array.tobytes()
    assert [f["code"] for f in findings(tmp_path / "t.fb", status=0)] == [
        "nd4j_misreads"
    ] * misreads


def softmax(values):
    return np.exp(values) / np.exp(values).sum(-1, keepdims=True)


def test_nd4j_runs_the_example_and_an_edit_of_it(tmp_path):
    graph, edited = tmp_path / "graph.fb", tmp_path / "edited.fb"
    subprocess.run([BUILD / "examples" / "build_samediff_graph", graph], check=True)
    assert findings(graph, status=0) == []
    x = np.float32([[1, 2, 3], [0, -1, 0.5]])
    w, b = np.float32([[1, -1], [0.5, 2], [-2, 0.25]]), np.float32([0.5, -0.5])
    out = nd4j.run(graph, {"x": x}, ["out"])["out"]
    np.testing.assert_allclose(out, softmax(x @ w + b), atol=1e-6)

    np.savez(tmp_path / "new.npz", w=w[::-1])
    renames = ["--rename", "x=features", "--rename", "out=odds", "--rename", "b=bias"]
    run("edit", graph, edited, "--weights", tmp_path / "new.npz", *renames)
    out = nd4j.run(edited, {"features": x}, ["odds"])["odds"]
    np.testing.assert_allclose(out, softmax(x @ w[::-1] + b), atol=1e-6)


@pytest.mark.parametrize("shape", [(3, 4), (2, 3, 4), (1, 5)])
def test_an_edit_keeps_fortran_order(tmp_path, shape):
    old = np.asfortranarray(np.arange(np.prod(shape), dtype=np.float32).reshape(shape))
    np.savez(tmp_path / "new.npz", w=-old.copy())
    nd4j.save(graph := tmp_path / "w.fb", {"w": old}, trainable=True)
    nd4j.write_bin(array := tmp_path / "w.bin", old)
    dump, data = run("dump", graph).stdout, array.read_bytes()
    for path in graph, array:
        run("edit", path, path, "--weights", tmp_path / "new.npz", "--force")
    assert_same(nd4j.load(graph)["w"], -old)
    assert_same(nd4j.read_bin(array), -old)
    assert array.read_bytes()[: -old.nbytes] == data[: -old.nbytes]
    infos = [
        json.loads(text)["data"]["variables"][0]["ndarray"]["shape"]
        for text in (dump, run("dump", graph).stdout)
    ]
    assert infos[0] == infos[1]


def test_training_resumes_alike_after_an_edit(tmp_path):
    """Adam's state is laid out in the order of its weight."""
    saved = nd4j.case("trained_in_fortran_order").path
    run("convert", saved, tmp_path / "same.npz", "--role", "weight")
    run("edit", saved, tmp_path / "edited.fb", "--weights", tmp_path / "same.npz")
    random = np.random.default_rng(0)
    batch = [random.random(shape, np.float32) for shape in [(8, 3), (8, 4)]]
    expected = nd4j.train(saved, *batch)
    assert not np.array_equal(expected["w"], nd4j.load(saved)["w"])
    np.testing.assert_equal(nd4j.train(tmp_path / "edited.fb", *batch), expected)


@pytest.mark.parametrize("options", [["--exclude", "*#*"], ["--role", "weight"]])
def test_convert_leaves_updater_state_out(tmp_path, options):
    case = nd4j.case("trained_with_adam")
    run("convert", case.path, small := tmp_path / "small.fb", *options)
    assert {t["role"] for t in ls(case.path)["tensors"]} - {
        t["role"] for t in ls(small)["tensors"]
    } == {"state"}
    np.testing.assert_equal(
        nd4j.run(small, case.inputs, case.names), nd4j.run(case.path, case.inputs, case.names)
    )
    assert (
        nd4j.train(small, np.ones((2, 3), "f4"), np.ones((2, 4), "f4")).keys()
        == nd4j.load(small).keys()
    )
    assert "as a whole" in refusal("convert", case.path, tmp_path / "part.fb", "--exclude", "*#M")


@pytest.fixture
def row(tmp_path):
    values = np.arange(5000, dtype=np.float32)[None]
    nd4j.write_bin(tmp_path / "row.bin", values)
    return tmp_path / "row.bin", values


def test_bin_arrays_may_follow_each_other_but_not_be_cut(row):
    path, values = row
    data = path.read_bytes()
    path.write_bytes(data * 2)
    assert_holds(path, "arrays[1]", values)
    for damaged, code in [
        (data[:-1], "truncated"),
        (data[:40], "truncated"),
        (data + b"x", "trailing_data"),
    ]:
        path.write_bytes(damaged)
        assert [f["code"] for f in findings(path)] == [code]
