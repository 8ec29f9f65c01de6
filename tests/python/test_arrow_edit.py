"""An edit of an IPC file, or a job in place, keeps all that pyarrow sees, or refuses."""

import json

import numpy as np
import pyarrow as pa
import pytest
import tenslate
from arrow_messages import extension_table, lists_of, read_table, write_table
from command import refusal, run
from numpy.testing import assert_array_equal

MATRIX = np.arange(12, dtype=np.float32).reshape(4, 3)
WORDS = pa.array(["a", "longer than twelve bytes", "a", "b"])
TAGS = pa.array([0, 1, 0, 1], pa.int8())
COLUMNS = {
    "kind": WORDS.dictionary_encode(),
    "x": pa.array(list(MATRIX), pa.large_list(pa.field("value", pa.float32(), False))),
    "view": WORDS.cast(pa.string_view()),
    "text": WORDS.cast(pa.large_string()),
    "holes": pa.array([1.5, None, 2.5, None]),
    "flags": pa.array([True, False, False, True]),
    "s": pa.array([{"a": i, "b": [i, i]} for i in range(4)]),
    "ragged": pa.array([[1], [], None, [2, 3]]),
    "when": pa.array(range(4), pa.timestamp("ns", "Europe/Paris")),
    "union": pa.UnionArray.from_sparse(TAGS, [TAGS, WORDS]),
    "null": pa.nulls(4),
    "runs": pa.RunEndEncodedArray.from_arrays([3, 4], [7, 8]),
}
FIELDS = [pa.field(n, c.type, n != "x", {"about": n}) for n, c in COLUMNS.items()]
TABLE = pa.table(list(COLUMNS.values()), pa.schema(FIELDS, {"k": "v", "other": "stays"}))


@pytest.fixture(params=["t.arrow", "t.arrows", "t.arrow lz4", "t.arrows zstd"])
def path(request, tmp_path):
    name, *codec = request.param.split()
    return write_table(tmp_path / name, TABLE, 3, compression=codec[0] if codec else None)


def batches_of(path):
    """The rows and the compression of each."""
    messages = json.loads(run("dump", path).stdout)["data"]["messages"]
    headers = [message["message"]["header"] for message in messages]
    return [(h["length"], h.get("compression")) for h in headers if "nodes" in h]


def changes_to(path, expected, *job):
    before = batches_of(path)
    run(job[0], path, path, "--force", *job[1:])
    assert read_table(path).equals(expected, check_metadata=True)
    assert batches_of(path) == before
    assert tenslate.verify(path).findings == []


def with_column(table, name, values):
    index = table.schema.get_field_index(name)
    return table.set_column(index, table.field(index).with_type(values.type), values)


def test_metadata(path):
    changes_to(path, TABLE, "convert")
    expected = TABLE.replace_schema_metadata({"k": "w", "other": "stays", "new": ""})
    changes_to(path, expected, "edit", "--set-meta", "k=w", "--set-meta", "new=")
    tenslate.save(path, tenslate.open(path), metadata={"k": "v"})
    changes_to(path, TABLE, "edit", "--delete-meta", "new")


def test_renames(path):
    names = {"x": "y", "when": "then", "kind": "sort"}
    fields = [field.with_name(names.get(field.name, field.name)) for field in FIELDS]
    expected = pa.table(TABLE.columns, pa.schema(fields, TABLE.schema.metadata))
    changes_to(path, expected, "edit", *(f"--rename={old}={new}" for old, new in names.items()))
    run("edit", path, path, "--force", "--rename", "s.b=s.c")
    assert read_table(path)["s"][1].as_py() == {"a": 1, "c": [1, 1]}
    assert "last part" in refusal("edit", path, path, "--force", "--rename", "s.a=t.a")


def test_weights(path, tmp_path):
    weights = {
        "x": -MATRIX,
        "text": np.array(["é", "", "three", "four"], object),
        "holes": np.arange(4.0),
        "flags": np.array([False, True, True, True]),
    }
    tenslate.save(tmp_path / "w.npz", weights | {"s.b": np.full((4, 2), 9)})
    expected = with_column(TABLE, "s", pa.array([{"a": i, "b": [9, 9]} for i in range(4)]))
    for name, values in weights.items():
        expected = with_column(expected, name, pa.array(list(values), COLUMNS[name].type))
    changes_to(path, expected, "edit", "--weights", tmp_path / "w.npz")


def test_a_cast_keeps_the_nulls(path):
    halves = pa.large_list(pa.field("value", pa.float16(), False))
    expected = with_column(TABLE, "x", COLUMNS["x"].cast(halves))
    expected = with_column(expected, "holes", COLUMNS["holes"].cast(pa.float16()))
    changes_to(path, expected, "convert", "--dtype", "float16")


def test_leaving_columns_out(path):
    assert "whole columns" in refusal("convert", path, path, "--force", "--exclude", "s.a")
    dropped = TABLE.drop_columns(["kind", "view", "s"])
    changes_to(path, dropped, "convert", "--exclude=kind", "--exclude=view", "--exclude=s.*")


@pytest.mark.parametrize(
    ("name", "values", "words"),
    [
        ("kind", ["z"] * 4, "dictionary"),
        ("view", ["z"] * 4, "views"),
        ("text", [b"\xff"] * 4, "UTF"),
    ],
)
def test_what_cannot_be_kept_is_refused(path, name, values, words):
    content = path.read_bytes()
    with pytest.raises(tenslate.Error, match=words):
        tenslate.edit(path, path, weights={name: values}, force=True)
    assert path.read_bytes() == content


@pytest.mark.parametrize("codec", ["lz4", "zstd"])
def test_large_new_values_are_compressed(tmp_path, codec):
    values = np.random.default_rng(0).integers(0, 4, 900_000)
    path = write_table(tmp_path / "t.arrow", pa.table({"x": values}), 700_000, compression=codec)
    size = path.stat().st_size
    tenslate.edit(path, path, weights={"x": values + 1}, force=True)
    assert_array_equal(read_table(path)["x"], values + 1)
    assert path.stat().st_size < 1.2 * size


def test_a_permuted_column_stays_permuted(tmp_path):
    block = np.arange(48).reshape(2, 2, 3, 4)
    table = extension_table(lists_of(block), '{"shape":[2,3,4],"permutation":[2,0,1]}')
    path = write_table(tmp_path / "t.arrow", table, 1)
    tenslate.edit(path, path, weights={"x": -block.transpose(0, 3, 1, 2)}, force=True)
    assert read_table(path)["x"].combine_chunks().storage.equals(lists_of(-block))


def test_a_stream_under_the_name_of_a_file_stays_a_stream(tmp_path):
    path = write_table(tmp_path / "t.arrows", TABLE).rename(tmp_path / "data.arrow")
    run("edit", path, tmp_path / "out.arrow", "--set-meta", "k=v")
    assert pa.ipc.open_stream(tmp_path / "out.arrow").read_all().equals(TABLE)


def test_the_metadata_of_batches_and_of_the_footer(tmp_path):
    def write(path, value):
        batch = pa.record_batch({"x": [1.5]})
        with pa.ipc.new_file(path, batch.schema, metadata={"last": "1"}) as writer:
            writer.write_batch(batch, custom_metadata={"source": value})
        return path

    path = write(tmp_path / "t.arrow", "a")
    assert "source" in run("diff", path, write(tmp_path / "u.arrow", "b"), status=1).out
    tenslate.edit(path, path, weights={"x": np.ones(1)}, set_meta={"last": "2"}, force=True)
    reader = pa.ipc.open_file(path)
    assert reader.get_batch_with_custom_metadata(0).custom_metadata[b"source"] == b"a"
    assert (reader.metadata, reader.schema.metadata) == ({b"last": b"2"}, None)
