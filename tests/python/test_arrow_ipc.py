"""IPC files and streams, against pyarrow and Polars."""

import itertools
import json
import struct

import ml_dtypes
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import tenslate
from arrow_messages import extension_table, lists_of, read_table, replace, write_table
from command import cat, findings, ls, refusal, run
from numpy.testing import assert_array_equal
from pyarrow import feather

BLOCK = np.arange(240, dtype=np.float32).reshape(10, 2, 3, 4)
VARIABLE = "arrow.variable_shape_tensor"
CODECS = [None, "lz4", "zstd"]
both_kinds = pytest.mark.parametrize("name", ["t.arrow", "t.arrows"])


def assert_holds(path, expected):
    loaded = tenslate.load(path)
    assert list(loaded) == list(expected)
    for name, array in expected.items():
        assert_array_equal(loaded[name], array, strict=True)
    assert findings(path, status=0) == []


def codes(path):
    return [finding["code"] for finding in findings(path)]


@both_kinds
@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("rows", [None, 3])
def test_reads_pyarrow(tmp_path, name, codec, rows):
    expected = {code: BLOCK.astype(code) for code in "bBhHiIqQefd"}
    columns = {code: pa.FixedShapeTensorArray.from_numpy_ndarray(a) for code, a in expected.items()}
    expected |= {"plain": np.arange(10), "lists": BLOCK.reshape(10, 6, 4), "flags": BLOCK % 3 == 0}
    expected["flags"] = expected["flags"].reshape(10, 24)
    columns["plain"] = pa.array(expected["plain"])
    columns["lists"] = pa.FixedSizeListArray.from_arrays(lists_of(BLOCK.reshape(60, 4)), 6)
    columns["flags"] = lists_of(expected["flags"])
    table = pa.table(columns, metadata={"k": "v"})
    path = write_table(tmp_path / name, table, rows, compression=codec)
    assert_holds(path, expected)
    assert ls(path)["metadata"] == {"k": "v"}


@both_kinds
def test_reads_the_legacy_prefix(tmp_path, name):
    options = {"use_legacy_format": True, "metadata_version": pa.ipc.MetadataVersion.V4}
    path = write_table(tmp_path / name, pa.table({"x": np.arange(9)}), 4, **options)
    assert_holds(path.rename(tmp_path / "no_extension"), {"x": np.arange(9)})


@pytest.mark.parametrize("codec", ["uncompressed", "lz4", "zstd"])
def test_reads_polars(tmp_path, codec):
    frame = pl.DataFrame({"text": ["a text too long to be inlined"] * 10, "x": BLOCK})
    frame = frame.with_columns(kind=pl.col("text").cast(pl.Categorical), n=np.arange(10))
    frame.write_ipc(tmp_path / "t.arrow", compression=codec)
    frame.write_ipc_stream(tmp_path / "t.arrows", compression=codec)
    for name in "t.arrow", "t.arrows":
        text = frame["text"].to_numpy()
        assert_holds(tmp_path / name, {"text": text, "x": BLOCK, "kind": text, "n": np.arange(10)})


@pytest.mark.parametrize("codec", ["lz4", "zstd"])
@pytest.mark.parametrize("rows", [None, 65536, 250_001])
def test_large_compressed_columns(tmp_path, codec, rows):
    values = np.random.default_rng(0).integers(0, 99, (700_000, 5), np.int32)
    flags = values[:, 0] < 50
    path = tmp_path / "t.feather"
    table = pa.table({"x": lists_of(values), "flags": flags})
    feather.write_feather(table, path, compression=codec, chunksize=rows or len(values))
    assert_holds(path, {"x": values, "flags": flags})
    tensor = tenslate.open(path)["x"]
    for part in np.s_[699_000:], np.s_[5:9], np.s_[::7001, 3]:
        assert_array_equal(tensor[part].numpy(), values[part])
    run("convert", path, tmp_path / "out.arrow")
    assert_array_equal(read_table(tmp_path / "out.arrow")["flags"], flags)
    assert cat(tmp_path / "out.arrow", "x") == values.tobytes()


@pytest.mark.parametrize("axes", list(itertools.permutations(range(3))))
@pytest.mark.parametrize(("key", "codec"), [("permutation", None), ("permutations", "lz4")])
def test_permutations_follow_numpy(tmp_path, axes, key, codec):
    parameters = json.dumps({"shape": [2, 3, 4], "dim_names": list("abc"), key: axes})
    table = extension_table(lists_of(BLOCK), parameters)
    path = write_table(tmp_path / "t.arrow", table, 4, compression=codec)
    assert_holds(path, {"x": BLOCK.transpose(0, *np.add(axes, 1))})
    assert tenslate.open(path)["x"].dim_names == ("", *("abc"[axis] for axis in axes))


def test_reads_the_nulls_that_arrow_rs_puts_in_its_json(tmp_path):
    parameters = '{"shape":[2,3,4],"dim_names":null,"permutations":null}'
    path = write_table(tmp_path / "t.arrow", extension_table(lists_of(BLOCK), parameters))
    assert_holds(path, {"x": BLOCK})


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ("{", "not valid JSON"),
        ("[]", "not a JSON object"),
        ("", 'no "shape"'),
        ('{"shape":[5,5]}', "does not fit lists of 24"),
        ('{"shape":[-4,-6]}', "whole number"),
        ('{"shape":[4,6],"dim_names":["a"]}', "list of 2"),
        ('{"shape":[4,6],"permutation":[1,1]}', "each axis once"),
        ('{"shape":[4,6],"permutation":[0,2]}', "each axis once"),
    ],
)
def test_bad_parameters(tmp_path, parameters, words):
    path = write_table(tmp_path / "t.arrow", extension_table(lists_of(BLOCK), parameters))
    assert words in refusal("cat", path, "x")


def test_an_extension_over_lists_is_legal(tmp_path):
    storage = pa.FixedSizeListArray.from_arrays(lists_of(BLOCK.reshape(60, 4)), 6)
    path = write_table(tmp_path / "t.arrow", extension_table(storage, '{"shape":[2,3]}'))
    assert read_table(path)["x"].type.shape == [2, 3]
    assert findings(path, status=0) == []
    assert "no tensor" in refusal("cat", path, "x")


def variable_rows(rows):
    kind = pa.struct({"data": pa.list_(pa.int16()), "shape": pa.list_(pa.int32(), 2)})
    return pa.array([row and {"data": row[0], "shape": row[1]} for row in rows], kind)


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("parameters", ["", '{"permutation":[1,0],"uniform_shape":[null,3]}'])
def test_variable_shapes(tmp_path, codec, parameters):
    arrays = [np.arange(3 * n, dtype=np.int16).reshape(n, 3) + n for n in (2, 0, 5, 1, 4)]
    rows = variable_rows([(array.ravel(), array.shape) for array in arrays])
    table = extension_table(rows, parameters, VARIABLE)
    path = write_table(tmp_path / "t.arrow", table, 2, compression=codec)
    assert_holds(path, {f"x[{i}]": a.T if parameters else a for i, a in enumerate(arrays)})
    run("edit", path, tmp_path / "out.arrow", "--set-meta", "k=v")
    assert run("diff", path, tmp_path / "out.arrow", "--ignore", "metadata")
    assert "variable_shape" in refusal("edit", path, path, "--force", "--rename", "x[0]=y")


def test_a_bad_row_spoils_only_its_own_tensor(tmp_path):
    rows = [([1, 2], [1, 2]), None, ([1, None], [1, 2]), ([1, 2], [2, 2]), ([1], [1, 1])]
    table = extension_table(variable_rows(rows), '{"uniform_shape":[null,2]}', VARIABLE)
    path = write_table(tmp_path / "t.arrow", table)
    assert cat(path, "x[0]") == struct.pack("<2h", 1, 2)
    assert "row 1 has a null" in refusal("cat", path, "x[1]")
    assert "row 2 has a null" in refusal("cat", path, "x[2]")
    assert codes(path) == ["size_mismatch", "bad_dims"]


@pytest.mark.parametrize("codec", CODECS)
def test_a_null_is_an_error_for_its_tensor(tmp_path, codec):
    pairs = pa.list_(pa.int16(), 2)
    columns = {
        "plain": [1, 2, 3, None],
        "row": pa.array([[1, 2]] * 3 + [None], pairs),
        "item": pa.array([[1, 2]] * 3 + [[1, None]], pairs),
        "whole": np.arange(4),
    }
    path = write_table(tmp_path / "t.arrow", pa.table(columns), 2, compression=codec)
    for name in "plain", "row", "item":
        assert "row 3 has a null" in refusal("cat", path, name)
    assert cat(path, "whole") == np.arange(4).tobytes()
    assert findings(path, status=0) == []


def test_a_null_that_the_count_hides(tmp_path):
    path = write_table(tmp_path / "t.arrow", pa.table({"x": [None] * 3 + [1] * 74}))
    assert codes(replace(path, "q", [77, 3], [77, 0])) == ["null_count"]


@pytest.mark.parametrize("codec", ["lz4", "zstd"])
@pytest.mark.parametrize("declared", [7992, 8008, 2**62, -2])
@pytest.mark.parametrize("kind", [pa.int64(), pa.duration("s")])
def test_a_false_declared_size(tmp_path, codec, declared, kind):
    table = pa.table({"x": pa.array([7] * 1000, kind)})
    path = write_table(tmp_path / "t.arrow", table, compression=codec)
    assert codes(replace(path, "q", [8000], [declared])) == ["size_mismatch"]


@pytest.mark.parametrize("codec", ["lz4", "zstd"])
def test_damaged_compressed_data(tmp_path, codec):
    path = write_table(tmp_path / "t.arrow", pa.table({"x": [7] * 1000}), compression=codec)
    data = bytearray(path.read_bytes())
    data[data.index(struct.pack("<q", 8000)) + 8] ^= 0xFF
    path.write_bytes(data)
    assert codes(path) == ["bad_compression"]


@pytest.mark.parametrize(
    ("buffer", "code"),
    [([8, 616], "buffer_range"), ([-8, 616], "buffer_range"), ([0, 608], "size_mismatch")],
)
def test_buffers_must_lie_in_the_body(tmp_path, buffer, code):
    path = write_table(tmp_path / "t.arrows", pa.table({"x": np.full(77, 5)}))
    assert codes(replace(path, "q", [0, 0, 0, 616], [0, 0, *buffer])) == [code]


@both_kinds
def test_truncation(tmp_path, name):
    path = write_table(tmp_path / name, pa.table({"x": np.arange(500)}))
    path.write_bytes(path.read_bytes()[:-900])
    assert codes(path) == ["truncated"]


def test_a_second_stream_is_not_dropped_in_silence(tmp_path):
    path = write_table(tmp_path / "t.arrows", pa.table({"x": [1]}))
    path.write_bytes(path.read_bytes() * 2)
    assert [finding["code"] for finding in findings(path, status=0)] == ["trailing_data"]
    assert "after the end" in run("convert", path, tmp_path / "out.npy").err


@both_kinds
def test_tensors_that_share_their_first_axis_are_rows(tmp_path, name):
    arrays = {code: BLOCK.astype(code) for code in "bBhHiIqQefd"}
    arrays |= {"plain": np.arange(10), "flags": np.arange(10) % 3 == 0}
    named = tenslate.tensor(arrays["f"], dim_names=["n", "c", "", "wü"])
    path = tmp_path / name
    tenslate.save(path, arrays | {"f": named}, metadata={"k": "v", "": ""})
    table = read_table(path)
    assert table.schema.metadata == {b"k": b"v", b"": b""}
    assert table["f"].type.dim_names == ["c", "", "wü"]
    for key, array in arrays.items():
        (chunk,) = table[key].chunks
        assert chunk.buffers()[-1].address % 64 == 0
        assert_array_equal(chunk.to_numpy_ndarray() if array.ndim > 1 else chunk.tolist(), array)
    assert_holds(path, arrays)
    with tenslate.open(path) as file:
        assert file.metadata == {"k": "v", "": ""}
        assert file["f"].dim_names == named.dim_names
        assert not file["f"].numpy(copy=False).flags.owndata


@both_kinds
def test_other_tensors_are_cells(tmp_path, name):
    arrays = {
        "block": BLOCK,
        "vector": np.arange(3),
        "one": np.ones(1),
        "scalar": np.array(2.5),
        "empty": np.zeros((3, 0, 2), np.int8),
        "flags": BLOCK[0] % 5 == 0,
        "words": np.array([["a", ""], ["höhe", "z"]], object),
    }
    path = tmp_path / name
    tenslate.save(path, arrays | {"vector": tenslate.tensor(arrays["vector"], dim_names=["n"])})
    table = read_table(path)
    for key, array in arrays.items():
        if key in ("block", "vector", "empty", "flags"):
            assert table[key].type.shape == list(array.shape)
            assert table[key].chunk(0).storage.to_pylist() == [array.ravel().tolist()]
        else:
            assert table[key].to_pylist() == [array.tolist()]
    assert_holds(path, arrays)
    assert tenslate.open(path)["vector"].dim_names == ("n",)
    doubled = write_table(tmp_path / f"two{name}", pa.concat_tables([table] * 2), compression="lz4")
    assert_holds(doubled, {key: np.stack([array] * 2) for key, array in arrays.items()})


@pytest.mark.parametrize(
    "arrays",
    [{}, {"x": np.zeros((0, 3))}, {"x": np.zeros((3, 0))}, {"x": np.array(["a", "b"], object)}],
)
def test_edge_cases_survive(tmp_path, arrays):
    tenslate.save(tmp_path / "t.arrow", arrays)
    assert read_table(tmp_path / "t.arrow").column_names == list(arrays)
    assert_holds(tmp_path / "t.arrow", arrays)


def test_polars_reads_ours(tmp_path):
    tenslate.save(tmp_path / "t.arrow", {"n": np.arange(10), "x": BLOCK})
    assert pl.read_ipc(tmp_path / "t.arrow")["x"].to_list() == BLOCK.reshape(10, 24).tolist()


def test_variants(tmp_path):
    tenslate.save(tmp_path / "t.arrow", {"x": BLOCK})
    stream = run("convert", tmp_path / "t.arrow", "-", "--to", "arrow:stream").stdout
    assert pa.ipc.open_stream(stream).read_all().equals(read_table(tmp_path / "t.arrow"))
    assert run("cat", "-", "x", input=stream).stdout == BLOCK.tobytes()
    assert (
        "starts with ARROW1" in run("ls", "-", "--from", "arrow:file", input=stream, status=2).err
    )


@pytest.mark.parametrize("name", ["t.arrow", "t.tensor"])
@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, np.complex64])
def test_types_that_arrow_lacks_are_refused(tmp_path, name, dtype):
    with pytest.raises(tenslate.Error, match=f"(?s)'w'.*{np.dtype(dtype).name}"):
        tenslate.save(tmp_path / name, {"w": BLOCK.astype(dtype)})
    assert list(tmp_path.iterdir()) == []


def test_a_row_too_long_for_arrow_is_refused(tmp_path):
    huge = np.broadcast_to(np.int8(1), (2, 2**30))
    with pytest.raises(tenslate.Error, match="only="):
        tenslate.save(tmp_path / "t.arrow", {"huge": huge, "other": np.ones(3)})


@pytest.mark.parametrize("name", ["t.arrow", "t.tensor"])
def test_the_streaming_writer(tmp_path, name):
    arrays = {"x": BLOCK, "n": np.arange(10)} | ({"b": BLOCK > 9} if name == "t.arrow" else {})
    with tenslate.Writer(tmp_path / name) as writer:
        for key, array in arrays.items():
            writer.declare(key, array.dtype, array.shape)
        for rows, key in itertools.product([np.s_[:3], np.s_[3:]], arrays):
            writer.write(key, arrays[key][rows])
    assert_holds(tmp_path / name, arrays)


def repacked(path, change):
    """The file with `change` applied to its JSON view."""
    document = json.loads(run("dump", path).stdout)
    change([item["message"] for item in document["data"]["messages"]])
    run("pack", "-", path, "--force", input=json.dumps(document).encode())
    return path


def as_arrow_0_17(name):
    def change(messages):
        for message in messages:
            if (
                message["header"].get("data", message["header"]).pop("compression", None)
                is not None
            ):
                message["version"] = "V4"
                pair = {"key": "ARROW:experimental_compression", "value": name}
                message["custom_metadata"] = [pair]

    return change


@both_kinds
@pytest.mark.parametrize("codec", ["LZ4", "zstd"])
def test_the_compression_of_arrow_0_17(tmp_path, name, codec):
    words = np.array(["a", "b"] * 5, object)
    table = pa.table({"x": lists_of(BLOCK), "kind": pa.array(words).dictionary_encode()})
    path = repacked(write_table(tmp_path / name, table, 4, compression=codec), as_arrow_0_17(codec))
    assert read_table(path).equals(table)
    assert_holds(path, {"x": BLOCK.reshape(10, 24), "kind": words})
    tenslate.edit(path, path, weights={"x": -BLOCK.reshape(10, 24)}, force=True)
    assert read_table(path)["x"].combine_chunks().equals(lists_of(-BLOCK))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (as_arrow_0_17("snappy"), "unknown compression, 'snappy'"),
        (lambda messages: messages[2]["header"]["compression"].update(codec=9), "compression"),
        (lambda messages: messages[2]["header"]["compression"].update(method=1), "compression"),
        (lambda messages: messages[0]["header"].update(endianness=2), "byte order"),
        (lambda messages: messages[0]["header"].update(features=["3"]), "feature 3"),
        (lambda m: m[0]["header"]["fields"][0]["dictionary"].update(dictionaryKind=1), "kind of"),
    ],
)
def test_an_unknown_flag_is_not_skipped(tmp_path, change, words):
    table = pa.table({"x": pa.array([5, 6]).dictionary_encode()})
    path = repacked(write_table(tmp_path / "t.arrows", table, compression="lz4"), change)
    assert words in refusal("cat", path, "x")
    assert codes(path) == ["unsupported"]


def test_big_endian(tmp_path):
    """Each buffer is written as a plain column of swapped values, and then given its true type."""

    def change(messages):
        messages[0]["header"] = true[0]["header"] | {"endianness": "Big"}
        messages[1]["header"]["nodes"] = true[1]["header"]["nodes"]

    true = []
    table = pa.table({"x": pa.array([[1, 2], [3, 4]], pa.list_(pa.int32()))})
    repacked(write_table(tmp_path / "true.arrows", table), true.extend)
    swapped = {"offsets": [0, 2, 4, 4], "values": [1, 2, 3, 4]}
    columns = {name: np.array(values, np.int32).byteswap() for name, values in swapped.items()}
    path = write_table(tmp_path / "t.arrows", pa.table(columns))
    repacked(path, lambda messages: (change(messages), messages[1]["header"].update(length="2")))
    assert read_table(path).equals(table)
    assert_holds(path, {"x": np.array([[1, 2], [3, 4]], np.int32)})


@pytest.mark.parametrize(("name", "deltas"), [("t.arrow", True), ("t.arrows", False)])
@pytest.mark.parametrize("codec", CODECS)
def test_dictionaries_that_grow_or_are_replaced(tmp_path, name, deltas, codec):
    chunks = [
        pa.DictionaryArray.from_arrays(pa.array(indices, pa.uint8()), list(entries))
        for indices, entries in [([1, 0], "ab"), ([3, 0, 2], "abcd" if deltas else "xyzw")]
    ]
    table = pa.table({"x": pa.chunked_array(chunks)})
    path = write_table(tmp_path / name, table, emit_dictionary_deltas=deltas, compression=codec)
    assert_holds(path, {"x": np.array(table["x"].to_pylist(), object)})


def test_an_index_past_its_dictionary(tmp_path):
    column = pa.DictionaryArray.from_arrays(pa.array([0, 2]), ["a", "b"], safe=False)
    assert codes(write_table(tmp_path / "t.arrow", pa.table({"x": column}))) == ["dictionary_range"]


def test_shuffled_views_in_large_compressed_buffers(tmp_path):
    texts = pl.Series("x", [f"{i:0100}" for i in range(60_000)]).shuffle(0)
    texts.to_frame().write_ipc(tmp_path / "t.arrow", compression="zstd")
    assert_holds(tmp_path / "t.arrow", {"x": texts.to_numpy()})


@pytest.mark.parametrize("kind", ["sparse_union", "dense_union", "runs", "dictionary_of_dates"])
def test_diff_compares_the_types_that_only_arrow_has(tmp_path, kind):
    def write(name, last, rows=None):
        numbers, tags = pa.array([1, 2, last], pa.int32()), pa.array([1, 0, 0], pa.int8())
        offsets = pa.array([0, 1, 2], pa.int32())
        column = {
            "sparse_union": pa.UnionArray.from_sparse(tags, [numbers, pa.array(list("abc"))]),
            "dense_union": pa.UnionArray.from_dense(tags, offsets, [numbers, pa.array(["a"])]),
            "runs": pa.RunEndEncodedArray.from_arrays([2, 5, 6], numbers),
            "dictionary_of_dates": numbers.cast(pa.date32()).dictionary_encode(),
        }[kind]
        return write_table(tmp_path / name, pa.table({"x": column}), rows)

    assert findings(write("a.arrow", 3), status=0) == []
    run("diff", tmp_path / "a.arrow", write("b.arrow", 3, rows=2))
    run("diff", tmp_path / "a.arrow", write("b.arrow", 4), status=1)
