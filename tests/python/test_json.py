"""dump and pack, on ONNX files."""

import base64
import json
import random
import struct

import numpy as np
import onnx
import pytest
from command import refusal, run
from google.protobuf import json_format
from onnx import ModelProto, TensorProto, helper, numpy_helper
from onnx_messages import ROOTS, fill, sized, tag, varint

SOURCES = (
    "onnx",
    *(f"onnx-tensor:{x}" for x in ("tensor", "sparse", "sequence", "map", "optional")),
)


def dump(data, source="onnx-tensor:tensor"):
    return run("dump", "-", "--from", source, input=data).stdout


def pack(text):
    return run("pack", "-", "-", input=text).stdout


def document(data, message="TensorProto", **changes):
    view = {"format": "onnx-tensor", "message": message, "version": 1, "data": data}
    return json.dumps(view | changes).encode()


@pytest.mark.parametrize("kind, source", list(zip(ROOTS, SOURCES, strict=True)))
def test_the_view_is_what_the_reference_reads_and_writes(kind, source):
    rng = random.Random(source)
    for _ in range(15):
        message = fill(rng, kind(ir_version=8, graph={}) if kind is ModelProto else kind())
        if not (data := message.SerializeToString()):
            continue
        view = json.loads(text := dump(data, source))
        assert list(view) == ["format", "message", "version", "data"]
        assert (view["format"], view["message"]) == (source.split(":")[0], kind.__name__)
        assert json_format.ParseDict(view["data"], kind()).SerializeToString() == data
        assert pack(text) == data
        view["data"] = json_format.MessageToDict(message, preserving_proto_field_name=True)
        assert pack(json.dumps(view).encode()) == data


def test_what_json_cannot_say_survives():
    floats = (0x7FC00000, 0xFF800001, 0x80000000, 0x7F800000, 0x7F7FFFFF)
    unknown = [b"\x70\x05", tag(99, 3) + b"\x08\x01" + tag(99, 4), sized(15, b"x" * 300)]
    data = (
        sized(4, struct.pack("<5I", *floats))
        + sized(7, varint(-(2**63)))
        + sized(8, b"\xff\x00")
        + sized(10, struct.pack("<Q", 0x7FF0000000000001))
        + sized(11, varint(2**64 - 1))
        + sized(12, b"a\x00\x1b")
        + b"".join(unknown)
    )
    assert json.loads(text := dump(data))["data"] == {
        "float_data": ["NaN", "NaN:0xff800001", -0.0, "Infinity", 3.4028235e38],
        "int64_data": ["-9223372036854775808"],
        "name": {"base64": "/wA="},
        "double_data": ["NaN:0x7ff0000000000001"],
        "uint64_data": ["18446744073709551615"],
        "doc_string": "a\x00\x1b",
        "unknown_fields": [base64.b64encode(field).decode() for field in unknown],
    }
    assert pack(text) == data


def test_any_float_bits_survive():
    noise = np.random.default_rng(0).bytes(200_000)
    rounds_twice = struct.pack("<2I", 0x15AE43FD, 0x95AE43FD)
    data = sized(4, noise + rounds_twice) + sized(10, noise)
    assert pack(dump(data)) == data


@pytest.mark.parametrize("size", [95, 96, 4096, 4097, 49_153, 5_000_000])
def test_payloads_stream_between_files(tmp_path, size):
    noise = np.random.default_rng(size).integers(0, 256, size, np.uint8)
    tensors = [
        numpy_helper.from_array(noise, "Q" * 200),
        helper.make_tensor("typed", TensorProto.INT32, [size // 10], noise[: size // 10]),
        numpy_helper.from_array(noise[1:], 'say "\\'),
    ]
    model = helper.make_model(helper.make_graph([], "g", [], [], tensors))
    onnx.save(model, tmp_path / "in.onnx")
    text = run("dump", tmp_path / "in.onnx").stdout
    first = json.loads(text)["data"]["graph"]["initializer"][0]
    assert first["raw_data"] == base64.b64encode(noise).decode()
    (tmp_path / "view.json").write_bytes(text)
    run("pack", tmp_path / "view.json", tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx").read_bytes() == model.SerializeToString()
    assert "--force" in refusal("pack", tmp_path / "view.json", tmp_path / "out.onnx")


def test_json_is_taken_as_people_edit_it():
    loose = {
        "raw_data": "YWI",
        "data_location": 0,
        "name": None,
        "dims": [2, "3", 4.0],
        "data_type": "2",
        "float_data": [1, "2.5"],
        "int32_data": [],
    }
    expected = TensorProto(
        dims=[2, 3, 4], data_type=2, float_data=[1, 2.5], raw_data=b"ab", data_location=0
    )
    text = b"\xef\xbb\xbf" + document(loose).replace(b", ", b",\r\n\t")
    assert pack(text) == expected.SerializeToString()


MISTAKES = [
    (document({"nmae": "w"}), "data: onnx.TensorProto has no field 'nmae'; its fields are dims,"),
    (document({"Q" * 200: 1}), "has no field 'QQQ"),
    (document({"dims": 3}), "data.dims: expected an array, but found 3"),
    (document({"dims": [1, 2.5]}), "data.dims[1]: expected a whole number"),
    (document({"dims": [1e17]}), "data.dims[0]: expected a whole number"),
    (document({"dims": [None]}), "but found null"),
    (document({"data_type": 2**31}), "from -2147483648 to 2147483647, but found 2147483648"),
    (document({"uint64_data": ["-1"]}), "from 0 to 18446744073709551615, but found '-1'"),
    (document({"float_data": [1e39]}), "expected a float32"),
    (document({"float_data": ["NaN:0x00000001"]}), "expected a float32"),
    (document({"double_data": ["1e999"]}), "expected a float64"),
    (document({"name": 5}), "data.name: expected a string, but found 5"),
    (document({"raw_data": "a b"}), "data.raw_data: expected bytes in base64"),
    (document({"raw_data": "A" * 401}), "base64, but found a long string"),
    (document({"data_location": "OUTSIDE"}), "'OUTSIDE' is no value of"),
    (document({"external_data": [[]]}), "data.external_data[0]: expected an object"),
    (document({"unknown_fields": ["EAE="]}), "data.unknown_fields[0]: these bytes are not"),
    (document({"unknown_fields": ["eA=="]}), "data.unknown_fields[0]: these bytes are not"),
    (document({}, "ModelProto"), "message: expected TensorProto"),
    (document({}, format="npy"), "format: pack writes"),
    (document({}, version=2), "reads version 1 of the JSON, not 2"),
    (b'{"dims": [1]}', "not what dump writes: 'format' is missing"),
    (document({}, comment="mine"), "not what dump writes: 'comment' is not one of its keys"),
    (b"", "the file is empty"),
    (document({"float_data": [float("nan")]}), "invalid token near 'NaN'; put it in quotes"),
    (document({"name": "w"})[:-1], "truncated"),
    (document({"raw_data": "A" * 400})[:-30], "truncated"),
    (document({"name": "w"}).replace(b'"w"', b'"w",\n'), "line 2"),
    (document({"name": "w"}).replace(b'"w"', b'"w", "name": "v"'), "duplicate"),
    (document({}).decode().encode("utf-16"), "UTF-16"),
    (
        document(
            {"graph": {"input": [{"type": {"tensor_type": {}, "map_type": {}}}]}},
            "ModelProto",
            format="onnx",
        ),
        "data.graph.input[0].type.map_type: tensor_type is set too",
    ),
]


@pytest.mark.parametrize("text, words", MISTAKES, ids=range(len(MISTAKES)))
def test_a_mistake_is_named_and_nothing_is_written(tmp_path, text, words):
    (tmp_path / "view.json").write_bytes(text)
    message = refusal("pack", tmp_path / "view.json", tmp_path / "out")
    assert "view.json" in message and words in message
    assert [path.name for path in tmp_path.iterdir()] == ["view.json"]


def test_nesting_is_limited():
    data = {}
    for _ in range(101):
        data = {"optional_value": data}
    text = document(data, "OptionalProto")
    assert "100 deep" in run("pack", "-", "-", input=text, status=2).err


def test_pack_notes_a_data_file_that_stayed_behind(tmp_path):
    entry = {"key": "location", "value": "w.data"}
    text = document({"data_location": "EXTERNAL", "external_data": [entry]})
    assert "'w.data'" in run("pack", "-", tmp_path / "a.pb", input=text).err
    (tmp_path / "w.data").touch()
    assert not run("pack", "-", tmp_path / "b.pb", input=text).err


def test_a_format_without_a_schema_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros(2))
    assert "dump reads" in refusal("dump", tmp_path / "a.npy")
