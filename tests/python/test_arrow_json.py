"""dump and pack of Arrow messages and files."""

import base64
import json

import numpy as np
import pyarrow as pa
import pytest
import tenslate
from arrow_cpp import read_messages
from arrow_messages import read_table, tensor_message, write_table
from command import findings, refusal, run
from numpy.testing import assert_array_equal

BLOCK = np.arange(105, dtype=np.int8).reshape(3, 5, 7)


def dump(path):
    return json.loads(run("dump", path).stdout)


def pack(view, path):
    path.with_suffix(".json").write_text(json.dumps(view))
    run("pack", path.with_suffix(".json"), path)
    return path


@pytest.fixture
def view(tmp_path):
    (tmp_path / "given.tensor").write_bytes(tensor_message(BLOCK))
    return dump(tmp_path / "given.tensor")


def test_tensor_messages_survive(tmp_path):
    path = tmp_path / "a.tensor"
    tenslate.save(path, {name: tenslate.tensor(BLOCK).to_layout(name) for name in ("coo", "csf")})
    path.write_bytes(tensor_message(BLOCK, list("abc")) + path.read_bytes())
    packed = pack(dump(path), tmp_path / "b.tensor")
    assert dump(packed) == dump(path)
    assert [message["values"].tolist() for message in read_messages(packed)] == [BLOCK.tolist()] * 3


@pytest.mark.parametrize("suffix", [".arrow", ".arrows"])
def test_tables_survive(tmp_path, suffix):
    columns = {"n": np.arange(4), "kind": pa.array(list("abba")).dictionary_encode()}
    table = pa.table(columns, metadata={"k": "v"})
    path = write_table(tmp_path / f"a{suffix}", table, 3, compression="zstd")
    packed = pack(dump(path), tmp_path / f"b{suffix}")
    assert dump(packed) == dump(path)
    assert read_table(packed).equals(table, check_metadata=True)


def test_a_big_endian_schema(tmp_path):
    view = dump(write_table(tmp_path / "a.arrow", pa.table({"n": np.arange(4)})))
    view["data"]["footer"]["schema"]["endianness"] = "Big"
    assert_array_equal(tenslate.load(pack(view, tmp_path / "b.arrow"))["n"], np.arange(4) << 56)


def test_values_that_do_not_start_the_body(tmp_path, view):
    (frame,) = view["data"]["messages"]
    frame["body"] = base64.b64encode(bytes(8) + BLOCK.tobytes()).decode()
    frame["message"]["header"]["data"]["offset"] = "8"
    del frame["message"]["header"]["strides"]
    path = pack(view, tmp_path / "t.tensor")
    assert_array_equal(tenslate.load(path)["t"], BLOCK)
    assert [finding["code"] for finding in findings(path, status=0)] == ["data_offset"]


@pytest.mark.parametrize(
    ("message", "header", "words"),
    [
        ({"version": "V3"}, {}, "version is V3"),
        ({}, {"type_type": "Bool", "type": {}}, "type Bool"),
        ({}, {"type": {"bitWidth": 7}}, "not known"),
        ({}, {"strides": ["1"]}, "1 strides for 3 axes"),
        ({}, {"shape": [{"size": "-1"}]}, "negative"),
        ({}, {"shape": [{"size": "1"}] * 65}, "rank 65"),
        ({}, {"data": {"offset": "0", "length": "104"}}, "takes 105 bytes"),
        ({}, {"data": {"offset": "1", "length": "105"}}, "outside the body"),
    ],
)
def test_bad_headers(tmp_path, view, message, header, words):
    fields = view["data"]["messages"][0]["message"]
    fields |= message
    fields["header"] |= header
    assert words in refusal("cat", pack(view, tmp_path / "t.tensor"), "t")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"message": "File"}, "expected Message"),
        ({"data": {"messages": []}}, "at least one"),
        ({"data": {"messages": [{"body": ""}]}}, 'only "message" and "body"'),
    ],
)
def test_bad_views(tmp_path, view, change, words):
    (tmp_path / "t.json").write_text(json.dumps(view | change))
    assert words in refusal("pack", tmp_path / "t.json", tmp_path / "t.tensor")
