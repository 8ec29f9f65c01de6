"""Options, errors and notes, and the jobs that take them."""

import json
import os
import pickle
import re
import warnings

import ml_dtypes
import numpy as np
import onnx
import pytest
import safetensors.numpy
import tenslate
from command import findings
from package_inputs import assert_same, save_model

WEIGHTS = {"a.w": np.ones((32, 32), np.float32), "a.b": np.float32([1, 2]), "c": np.arange(3)}


@pytest.fixture
def model(tmp_path):
    return save_model(tmp_path / "model.onnx", WEIGHTS)


@pytest.fixture
def weights(tmp_path):
    safetensors.numpy.save_file(WEIGHTS, tmp_path / "weights.safetensors")
    return tmp_path / "weights.safetensors"


def test_keywords_are_the_options_of_the_command(weights, tmp_path):
    out = tmp_path / "out"
    options = {"only": ["a.w", "a.b"], "keep": "*.b", "exclude": [], "layout": None, "threads": 1}
    tenslate.convert(weights, out, to="npz", from_="safetensors", dtype=np.float16, **options)
    assert {name: array.dtype for name, array in np.load(out).items()} == {"a.w": "f2", "a.b": "f4"}
    with pytest.raises(FileExistsError):
        tenslate.convert(weights, out, to="npz", force=False)
    tenslate.convert(weights.read_bytes(), out, to="npz", force=True)
    assert set(np.load(out)) == set(WEIGHTS)
    tenslate.convert(tenslate.open(weights), tmp_path / "s.safetensors.index.json", shard_size=4096)
    assert len(tenslate.open(tmp_path / "s.safetensors.index.json").data_files) > 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"colour": 1}, "unexpected keyword argument 'colour'"),
        ({"atol": 1}, "unexpected keyword argument 'atol'"),
        ({"dtype": "float7"}, "float7"),
        ({"to": ["npz", "npy"]}, "one value"),
        ({"only": []}, "only is empty"),
        ({"only": "c\0"}, "NUL"),
        ({"threads": 0}, "threads"),
        ({"only": b"absent"}, "'absent' matches no tensor"),
        ({"map": {"a": "b"}}, "path of a JSON file"),
    ],
)
def test_bad_options(weights, tmp_path, options, message):
    with pytest.raises(tenslate.ArgumentError, match=message):
        tenslate.convert(weights, tmp_path / "out.npz", **options)


def test_an_error_says_where_the_fault_is(tmp_path):
    broken = onnx.load(save_model(tmp_path / "broken.onnx", WEIGHTS))
    broken.graph.initializer[1].raw_data = b"short"
    onnx.save(broken, tmp_path / "broken.onnx")
    with pytest.raises(tenslate.Error) as caught:
        tenslate.load(tmp_path / "broken.onnx")
    error = pickle.loads(pickle.dumps(caught.value))
    (expected,) = findings(tmp_path / "broken.onnx")
    assert (error.code, error.path) == ("size_mismatch", "graph.initializer[1]")
    assert (error.file, error.offset) == (str(tmp_path / "broken.onnx"), expected["offset"])
    for source in (tmp_path / "broken.onnx", broken.SerializeToString()):
        for result in (tenslate.verify(source), tenslate.verify(tenslate.open(source))):
            assert not result and not result.ok
            assert [finding._asdict() for finding in result.findings] == [expected]


def test_system_errors_are_os_errors(tmp_path):
    with pytest.raises(FileNotFoundError) as caught:
        tenslate.open(tmp_path / "absent")
    assert caught.value.filename == str(tmp_path / "absent")
    with pytest.raises(FileNotFoundError):
        tenslate.save(tmp_path / "absent" / "a.npy", np.ones(1))


def test_a_note_is_a_warning_at_the_callers_line(model, tmp_path):
    with pytest.warns(tenslate.Note, match="graph") as caught:
        tenslate.convert(model, tmp_path / "out.safetensors")
    assert [note.filename for note in caught] == [__file__]


def test_a_note_can_be_set_to_raise(model, tmp_path):
    with warnings.catch_warnings(action="error"), pytest.raises(tenslate.Note):
        tenslate.convert(model, tmp_path / "out.safetensors")


def test_load_chooses_and_casts_as_convert_does(model):
    loaded = tenslate.load(model, only="a.*", dtype="float16", layout="dense", keep="a.b")
    assert {name: array.dtype for name, array in loaded.items()} == {"a.w": "f2", "a.b": "f4"}
    assert tenslate.load(model, only="a.w", layout="csc")["a.w"].format == "csc"
    for options in ({"to": "npy"}, {"shard_size": 1}, {"only": "z"}):
        with pytest.raises(tenslate.ArgumentError, match=r"nothing|no tensor"):
            tenslate.load(model, **options)


def test_a_long_list_of_problems_is_whole(model, tmp_path):
    strangers = {f"no tensor has the name {number}.": np.ones(1) for number in range(200)}
    with pytest.raises(tenslate.Error) as caught:
        tenslate.edit(model, tmp_path / "out.onnx", weights=strangers)
    assert all(name in str(caught.value) for name in strangers)
    assert " more" not in str(caught.value)


def test_edit_and_diff(model, tmp_path):
    out = tmp_path / "out.onnx"
    changes = {"rename": {"c": "d=e"}, "set_meta": {"k=": "v"}}
    tenslate.edit(model, out, weights={"a.b": np.float32([1, 2.5])}, **changes)
    edited = onnx.load(out)
    assert [tensor.name for tensor in edited.graph.initializer] == ["a.w", "a.b", "d=e"]
    assert [(entry.key, entry.value) for entry in edited.metadata_props] == [("k=", "v")]

    result = tenslate.diff(model, out)
    assert result and not result.equal
    by_kind = {difference.kind: difference for difference in result.differences}
    values = by_kind["values"]
    assert (values.name, values.count, values.max_abs, values.index) == ("a.b", 1, 0.5, (1,))
    assert (by_kind["renamed"].after, by_kind["metadata"].before) == ("d=e", None)
    assert "values" not in [item.kind for item in tenslate.diff(model, out, atol=0.5).differences]
    assert tenslate.diff(tenslate.open(model), model.read_bytes()).equal


def test_statistics():
    found = tenslate.tensor(np.array([0, 1, 5, np.nan, np.inf])).statistics()
    assert found == pytest.approx((0, 5, 2, np.std([0, 1, 5]), 1, 1, 1))


def test_report_dump_and_pack(model, tmp_path):
    tenslate.report(model, tmp_path / "report.html")
    assert "a.w" in (tmp_path / "report.html").read_text()
    tenslate.dump(model, tmp_path / "model.json")
    assert json.loads((tmp_path / "model.json").read_text())["format"] == "onnx"
    tenslate.pack(tmp_path / "model.json", tmp_path / "again.onnx")
    assert onnx.load(tmp_path / "again.onnx") == onnx.load(model)


def test_writer_takes_chunks_in_any_order(tmp_path):
    table = np.arange(60, dtype=">f4").reshape(6, 10).T
    with tenslate.Writer(tmp_path / "out.safetensors", metadata={"k": "v"}) as writer:
        writer.declare("table", "float32", table.shape)
        writer.declare("steps", np.int64, [2])
        writer.write("table", table[:3])
        writer.write("steps", [7, 8])
        writer.write("table", table[3])
        writer.write("table", tenslate.tensor(table)[4:])
        assert os.listdir(tmp_path) == []
    with safetensors.safe_open(tmp_path / "out.safetensors", "numpy") as file:
        assert file.metadata() == {"k": "v"}
        assert_same(file.get_tensor("table"), table)
        assert file.get_tensor("steps").tolist() == [7, 8]


@pytest.mark.parametrize("dtype", ["uint2", "int4", "float6_e2m3fn"])
@pytest.mark.parametrize("cuts", [[3, 6, 6, 7, 12], [1, 7_000_002, 7_000_003]])
def test_writer_joins_chunks_that_share_a_byte(tmp_path, dtype, cuts):
    bits = int(re.search(r"\d", dtype)[0])
    codes = np.random.default_rng(0).integers(0, 1 << bits, cuts[-1] + 3, np.uint8)
    values = codes.view(getattr(ml_dtypes, dtype))
    with tenslate.Writer(tmp_path / "out.pb") as writer:
        writer.declare("q", dtype, values.shape)
        for run_of_values in np.split(values, cuts):
            writer.write("q", run_of_values)
    expected = np.packbits(codes[:, None] >> np.arange(bits, dtype="u1") & 1, bitorder="little")
    assert onnx.load_tensor(tmp_path / "out.pb").raw_data == expected.tobytes()


def test_a_writer_goes_on_after_a_chunk_that_does_not_fit(tmp_path):
    words = np.array([["a", "bé"], ["", "c"]], object)
    with tenslate.Writer(tmp_path / "out.pb") as writer:
        writer.declare("words", "string", words.shape)
        writer.write("words", words[0])
        with pytest.raises(ValueError, match="room for 2 more elements, not 4"):
            writer.write("words", words)
        with pytest.raises(KeyError, match="other"):
            writer.write("other", words)
        writer.write("words", words[1:])
    stored = onnx.numpy_helper.to_array(onnx.load_tensor(tmp_path / "out.pb"))
    assert stored.tolist() == words.tolist()


def test_a_writer_whose_chunk_is_damaged_leaves_no_file(tmp_path):
    np.savez(tmp_path / "in.npz", w=np.full(99, 0x55, np.uint8))
    damaged = (tmp_path / "in.npz").read_bytes().replace(b"U" * 99, b"V" * 99)
    writer = tenslate.Writer(tmp_path / "out.npy")
    writer.declare("w", "uint8", [99])
    with pytest.raises(tenslate.Error, match="CRC"):
        writer.write("w", tenslate.open(damaged)["w"])
    with pytest.raises(tenslate.Error, match="failed"):
        writer.close()
    assert os.listdir(tmp_path) == ["in.npz"]


@pytest.mark.parametrize(
    ("chunk", "message"),
    [
        (np.ones((1, 3), np.int32), "the chunk is int32"),
        (np.ones((3, 2), np.float32), "not whole rows"),
        (np.ones((3, 3), np.float32), "room for 6"),
        (np.ones((1, 3), np.float32), "'w'"),
    ],
)
def test_a_writer_that_fails_leaves_the_old_file(weights, chunk, message):
    before = weights.read_bytes()
    with pytest.raises(tenslate.Error, match=message), tenslate.Writer(weights) as writer:
        writer.declare("w", "float32", (2, 3))
        writer.write("w", chunk)
    assert os.listdir(weights.parent) == [weights.name] and weights.read_bytes() == before


def test_an_error_counts_though_too_many_warnings_come_before_it(tmp_path):
    tensors = dict.fromkeys(map(str, range(100_002)), np.zeros(1, "f"))
    tenslate.save(tmp_path / "shard.safetensors", tensors)
    index = tmp_path / "m.safetensors.index.json"
    index.write_text('{"weight_map": {"0": "shard.safetensors"}}')
    found = tenslate.verify(index, for_="onnxruntime")
    assert {finding.severity for finding in found.findings} == {"warning"}
    assert not found.ok


@pytest.mark.filterwarnings("ignore::tenslate.Note")
def test_a_report_gives_the_type_and_bytes_of_a_quantised_tensor(tmp_path):
    tenslate.save(tmp_path / "q.gguf", {"a.weight": np.ones((64, 256), "f")}, quantize="q8_0")
    tenslate.report(tmp_path / "q.gguf", tmp_path / "q.html")
    page = (tmp_path / "q.html").read_text()
    assert '"dtype":"q8_0"' in page and f'"bytes":{64 * 8 * 34},' in page
