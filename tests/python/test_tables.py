"""The rules for columns, which Arrow and Parquet share."""

import json
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tenslate
from arrow_messages import extension_table, lists_of, read_table, write_table
from command import cat, findings, ls, measured, refusal, run
from numpy.testing import assert_array_equal
from safetensors.numpy import load_file
from tables import assert_reads_as

MATRIX = np.arange(12, dtype=np.float32).reshape(4, 3)
IDS = ["a", "", "naïve", "longer than twelve bytes"]
OTHERS = {
    "ragged": pa.array([[1, 2], [3, 4], [5], [6, 7, 8]]),
    "label": pa.array(["a", None, "b", "c"]),
    "when": pa.array(range(4), pa.timestamp("ms")),
    "lasts": pa.array(range(4), pa.duration("s")),
    "price": pa.array([1, 2, 3, None], pa.decimal128(9, 2)),
    "map": pa.array([[(1, 2)], [], [], [(3, 4)]], pa.map_(pa.int8(), pa.int8())),
}


@pytest.fixture(params=["arrow", "arrows", "parquet"])
def save(request, tmp_path):
    def save(columns, stem="t", rows=None):
        path, table = tmp_path / f"{stem}.{request.param}", pa.table(columns)
        pq.write_table(table, path, rows) if "q" in path.suffix else write_table(path, table, rows)
        return path

    return save


def test_embeddings_beside_ids(save, tmp_path):
    path = save({"id": IDS, "x": list(MATRIX)}, rows=3)
    assert [(t["name"], t["dtype"], t["shape"]) for t in ls(path)["tensors"]] == [
        ("id", "string", [4]),
        ("x", "float32", [4, 3]),
    ]
    assert "'id' (text)" in run("convert", path, tmp_path / "x.npy").err
    assert_array_equal(np.load(tmp_path / "x.npy"), MATRIX, strict=True)
    assert "'id' (text)" in run("convert", path, tmp_path / "x.safetensors").err
    assert list(load_file(tmp_path / "x.safetensors")) == ["x"]
    assert run("convert", path, tmp_path / "x.npz").err == ""
    assert np.load(tmp_path / "x.npz")["id"].tolist() == IDS


def test_what_is_no_tensor_is_listed_and_legal(save, tmp_path):
    path = save({"x": list(MATRIX)} | OTHERS)
    assert_reads_as(path, pa.table({"x": list(MATRIX)} | OTHERS))
    assert [tensor["name"] for tensor in ls(path)["tensors"]] == ["x", *OTHERS]
    assert "timestamp[ms]" in ls(path)["tensors"][3]["fault"]
    listed = run("ls", path)
    assert "timestamp[ms]" in listed.out and "broken" not in listed.out and listed.err == ""
    assert "row 2 does not have" in run("ls", path, "--stats").out
    assert "row 1 has a null" in ls(path, "--hash")["tensors"][2]["fault"]
    assert findings(path, "--strict", "--finite", status=0) == []
    run("report", path, tmp_path / "page.html")


def test_it_is_left_out_with_one_note_unless_asked_for_or_alone(save, tmp_path):
    path = save({"x": list(MATRIX)} | OTHERS)
    for name in "out.npz", "out.npy", "out.arrow", "out.safetensors":
        (note,) = run("convert", path, tmp_path / name).err.splitlines()
        assert [note.count(f"'{other}'") for other in OTHERS] == [1] * len(OTHERS)
        assert_array_equal(*tenslate.load(tmp_path / name).values(), MATRIX)
    with pytest.warns(tenslate.Note, match="'ragged'.*row 2 .*'when'"):
        assert list(tenslate.load(path)) == ["x"]
    out = tmp_path / "other.safetensors"
    assert "row 2 does not have" in refusal("convert", path, out, "--only", "x", "--only", "ragged")
    assert "row 2 does not have" in refusal("convert", save({"r": OTHERS["ragged"]}, "r"), out)
    assert "is string" in refusal("convert", save({"id": IDS}, "id"), out)


def test_a_typed_matrix_still_fills_a_file_of_one_tensor(save, tmp_path):
    path = save({"x": lists_of(MATRIX), "tokens": [[1]] * 4, "s": [{"a": 1}] * 4})
    run("convert", path, tmp_path / "x.npy")
    assert_array_equal(np.load(tmp_path / "x.npy"), MATRIX)
    path = save({"x": list(MATRIX), "n": range(4)})
    assert "--only" in refusal("convert", path, tmp_path / "y.npy")


def test_strings_that_numpy_cannot_hold_are_left_out(save, tmp_path):
    texts = ["x" * 100_000] + [""] * 999
    path = save({"n": range(1000), "image": [b"ab\0"] * 1000, "text": texts})
    note = run("convert", path, tmp_path / "out.npz").err
    assert "'image' (a string ends in a NUL)" in note and "'text'" in note
    assert list(np.load(tmp_path / "out.npz")) == ["n"]


def test_a_table_gives_weights(save, tmp_path):
    tenslate.save(tmp_path / "m.safetensors", {"x": MATRIX * 0})
    path = save({"id": IDS, "x": list(MATRIX)} | OTHERS)
    run("edit", tmp_path / "m.safetensors", tmp_path / "new.safetensors", "--weights", path)
    assert_array_equal(load_file(tmp_path / "new.safetensors")["x"], MATRIX)


def test_nulls(save, tmp_path):
    columns = {
        "floats": [1.5, None, 2.5],
        "items": [[1.5, 2.5], [None, 1.5], [1.5, None]],
        "s": [{"f": 1.5}, None, {"f": None}],
        "integers": [1, 2, None],
        "rows": [[1.5], None, [2.5]],
    }
    path = save(columns, rows=2)
    file = tenslate.open(path)
    assert_array_equal(file["floats"].numpy(), [1.5, np.nan, 2.5])
    assert_array_equal(file["items"].numpy(), [[1.5, 2.5], [np.nan, 1.5], [1.5, np.nan]])
    assert_array_equal(file["s.f"].numpy(), [1.5, np.nan, np.nan])
    assert "row 2 has a null" in refusal("cat", path, "integers")
    assert "row 1 has a null" in refusal("cat", path, "rows")
    assert "row 2 has a null" in refusal("convert", path, tmp_path / "out.npz")
    assert findings(path, status=0) == []


@pytest.mark.parametrize("name", OTHERS)
def test_diff_compares_what_is_no_tensor(save, name):
    first = save({"c": OTHERS[name]}, "a")
    run("diff", first, save({"c": OTHERS[name]}, "b", rows=1))
    for other in OTHERS[name].take([0, 1, 3, 2]), OTHERS[name][:3], pa.array(range(4)):
        run("diff", first, save({"c": other}, "b"), status=1)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([[1, 2], [3], [4]], [[1, 2], [3, 4], []]),
        ([[1], []], [[1], None]),
        ([[1], [None], []], [[1], [], [None]]),
        (["ab", "c", None], ["a", "bc", None]),
        ([{"a": 1}, None], [{"a": 1}, {"a": None}]),
        (pa.array([1], pa.timestamp("ms")), pa.array([1], pa.timestamp("us"))),
        (pa.array([1], pa.timestamp("ms")), pa.array([1], pa.timestamp("ms", "UTC"))),
        (pa.array([1, None], pa.int8()), pa.array([1, None], pa.uint8())),
    ],
)
def test_diff_tells_near_misses_apart(save, first, second):
    run("diff", save({"c": first}, "a"), save({"c": second}, "b"), status=1)


def test_diff_sees_the_metadata_of_a_field(save):
    def table(unit):
        return pa.table([[1]], pa.schema([pa.field("c", pa.int64(), metadata={"unit": unit})]))

    assert "unit" in run("diff", save(table("m"), "a"), save(table("km"), "b"), status=1).out


def test_the_extension_type_survives_parquet(save):
    block = np.arange(48, dtype=np.int16).reshape(2, 2, 3, 4)
    parameters = {"shape": [2, 3, 4], "dim_names": list("abc"), "permutation": [2, 0, 1]}
    tensor = tenslate.open(save(extension_table(lists_of(block), json.dumps(parameters))))["x"]
    assert_array_equal(tensor.numpy(), block.transpose(0, 3, 1, 2), strict=True)
    assert tensor.dim_names == ("", "c", "a", "b")


def test_many_values_on_all_threads(save):
    rng = np.random.default_rng(0)
    values = rng.standard_normal((30_000, 48), np.float32)
    holes = rng.random(values.shape) < 0.01
    items = pa.array(values.ravel(), mask=holes.ravel())
    texts = [f"{i}" * (i % 50) for i in range(len(values))]
    columns = {"x": pa.ListArray.from_arrays(np.arange(30_001) * 48, items), "text": texts}
    file = tenslate.open(save(columns, rows=13_000))
    values[holes] = np.nan
    for part in np.s_[:], np.s_[::-997], np.s_[12_990:13_010]:
        assert_array_equal(file["x"][part].numpy(), values[part])
        assert file["text"][part].numpy().tolist() == texts[part]


def test_strings_stream(save, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts = pa.array(["é" * 1000 + str(i) for i in range(1000)] * 50)
    long = pa.array(["a" + "é" * 1_500_000, "z"])
    path = save({"text": pa.chunked_array([texts, long])})
    measured(f"verify {path.name}", 48)
    measured(f"convert {path.name} out.arrow", 48)
    assert read_table(tmp_path / "out.arrow")["text"].equals(pa.chunked_array([texts, long]))


@pytest.mark.parametrize("name", ["t.arrow", "t.arrows"])
def test_lists_are_views(tmp_path, name):
    path = write_table(tmp_path / name, pa.table({"s": [{"x": [row, row]} for row in MATRIX]}))
    assert_array_equal(tenslate.open(path)["s.x"].numpy(copy=False), np.stack([MATRIX] * 2, 1))


def test_a_nan_from_pandas(tmp_path):
    pd.DataFrame({"x": [1.5, np.nan]}).to_feather(tmp_path / "t.feather")
    assert findings(tmp_path / "t.feather", status=0) == []
    assert cat(tmp_path / "t.feather", "x") == np.array([1.5, np.nan]).tobytes()


def test_the_index_of_a_shuffled_frame_gives_way(tmp_path):
    pd.DataFrame({"x": list(MATRIX)}).iloc[[2, 0, 3]].to_parquet(tmp_path / "t.parquet")
    assert "__index_level_0__" in run("convert", tmp_path / "t.parquet", tmp_path / "x.npy").err
    assert_array_equal(np.load(tmp_path / "x.npy"), MATRIX[[2, 0, 3]])


def test_every_library_loads_the_matrix_that_we_write(tmp_path):
    path = tmp_path / "t.arrow"
    tenslate.save(path, {"x": MATRIX})
    assert read_table(path).schema == pa.schema({"x": pa.list_(pa.float32(), 3)})
    assert_array_equal(np.stack(pd.read_feather(path)["x"]), MATRIX, strict=True)
    with warnings.catch_warnings(action="error"):
        assert_array_equal(pl.read_ipc(path)["x"].to_numpy(), MATRIX, strict=True)


@pytest.mark.parametrize("others", [{}, {"other": np.ones(7)}])
def test_the_variants_that_force_a_column_type(tmp_path, others):
    block = tenslate.tensor(MATRIX.reshape(2, 2, 3), dim_names=["n", "", "c"])
    tensors = {"block": block, "matrix": MATRIX.reshape(2, 6)} | others
    for variant in "lists", "tensors":
        path = tmp_path / f"{variant}.arrow"
        tenslate.save(path, tensors, to=f"arrow:{variant}")
        kinds = {type(kind) for kind in read_table(path).schema.types}
        assert kinds == {pa.FixedSizeListType if variant == "lists" else pa.FixedShapeTensorType}
        file = tenslate.open(path)
        assert file["block"].dim_names == block.dim_names
        for name, tensor in tensors.items():
            assert_array_equal(file[name].numpy(), tensor, strict=True)


def test_values_in_compressed_batches_are_each_counted_once(tmp_path):
    values = np.arange(6_000_000, dtype="f4") % 1_000_003
    values[7::100_000] = np.nan
    write_table(tmp_path / "x.arrow", pa.table({"x": values}), 65_537, compression="zstd")
    np.save(tmp_path / "y.npy", values)
    found, *others = (
        ls(tmp_path / "x.arrow", "--stats", "--threads", threads)["tensors"][0]["statistics"]
        for threads in (1, 2, 5)
    )
    assert others == [found, found]
    plain = ls(tmp_path / "y.npy", "--stats")["tensors"][0]["statistics"]
    assert found == pytest.approx(plain, rel=1e-14)
    assert (found["nans"], found["mean"]) == (60, pytest.approx(np.nanmean(values, dtype="f8")))
