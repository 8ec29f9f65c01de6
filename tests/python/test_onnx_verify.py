"""What `verify` finds in ONNX files."""

import hashlib

import numpy as np
import pytest
from command import cat, findings, ls, refusal
from onnx import TensorProto, helper, numpy_helper
from onnx_models import (
    branches,
    external,
    graph,
    holding,
    model,
    node,
    save,
    sparse,
    tensor,
    value,
    weights,
)

DATA = weights(4).tobytes()


def codes(path, severity="error", status=1):
    return [f["code"] for f in findings(path, status=status) if f["severity"] == severity]


def stored(data_type=1, dims=(2,), **fields):
    return TensorProto(name="w", dims=dims, data_type=data_type, **fields)


UNREADABLE = [
    ("size_mismatch", stored(raw_data=b"x" * 9)),
    ("size_mismatch", stored(float_data=[1])),
    ("size_mismatch", stored(7, int64_data=[1, 2, 3])),
    ("size_mismatch", stored(8, string_data=[b"a"])),
    ("size_mismatch", stored(22, int32_data=[1, 2])),
    ("size_mismatch", stored(7, [2**40], int64_data=[1])),
    ("size_mismatch", stored()),
    ("size_mismatch", external("w", [4], location="data", length=12)),
    ("wrong_field", stored(10, float_data=[1, 2])),
    ("wrong_field", stored(8, raw_data=b"ab")),
    ("bad_dims", stored(dims=[-1], raw_data=b"")),
    ("bad_dtype", stored(99, raw_data=b"ab")),
    ("value_range", stored(2, int32_data=[1, 300])),
    ("value_range", stored(9, int32_data=[1, 256])),
    ("value_range", stored(12, uint64_data=[1, 2**32])),
    ("external_key", external("w", [4], offset=0)),
    ("external_key", external("w", [4], location="data", offset="0.0")),
    ("external_range", external("w", [4], location="data", offset=4)),
    ("external_path", external("w", [4], location="../data")),
    ("external_missing", external("w", [4], location="gone")),
    ("external_checksum", external("w", [4], location="data", checksum="0" * 40)),
    ("sparse_range", sparse([1], [6], [2, 3], "w")),
    ("sparse_range", sparse([1], [[0, -1]], [2, 3], "w")),
    ("sparse_shape", sparse([1, 2], [1], [2, 3], "w")),
    ("sparse_index_type", sparse([1], [1], [2, 3], "w", np.float32)),
]


@pytest.mark.parametrize(("code", "broken"), UNREADABLE, ids=[code for code, _ in UNREADABLE])
def test_a_broken_tensor_is_reported_once_and_never_copied(tmp_path, code, broken):
    (tmp_path / "data").write_bytes(DATA)
    whole = holding(tensor(weights(1), "sound"))
    dense = isinstance(broken, TensorProto)
    (whole.graph.initializer if dense else whole.graph.sparse_initializer).append(broken)
    path = save(whole, tmp_path / "m.onnx")
    (finding,) = findings(path)
    assert finding["code"] == code
    assert finding["path"] == ("graph.initializer[1]" if dense else "graph.sparse_initializer[0]")
    assert 0 < finding["offset"] < path.stat().st_size
    # A copy of the model does not decode typed fields.
    output = tmp_path / ("out.npz" if code == "value_range" else "out.onnx")
    assert finding["path"] in refusal("convert", path, output)
    assert not output.exists()
    assert cat(path, "sound") == weights(1).tobytes()


READABLE = [
    ("two_data_fields", stored(raw_data=DATA[:8], float_data=[1, 2]), DATA[:8]),
    ("value_range", stored(10, int32_data=[1, -32768]), b"\1\0\0\x80"),
    ("bad_utf8", stored(8, [1], string_data=[b"\xff"]), b"\1" + bytes(7) + b"\xff"),
    ("sparse_order", sparse([0, 0], [1, 0], [2], "w"), bytes(8)),
    ("sparse_order", sparse([1, 0], [1, 1], [2], "w"), bytes(8)),
    ("sparse_index_type", sparse([0], [1], [2], "w", np.int32), bytes(8)),
]


@pytest.mark.parametrize(("code", "odd", "values"), READABLE, ids=[row[0] for row in READABLE])
def test_an_unambiguous_fault_is_reported_but_still_reads(tmp_path, code, odd, values):
    path = save(holding(odd), tmp_path / "m.onnx")
    assert codes(path) == [code]
    assert cat(path, "w") == values


def negate(source, target):
    return node("Neg", [source], [target])


def with_branch(*nodes, after=()):
    branch = graph(nodes, [], [value(nodes[-1].output[0])])
    condition = value("condition", (), TensorProto.BOOL)
    return model([branches(branch, branch, "y"), *after], [value("x"), condition], [value("y")])


def changed(whole, **fields):
    for name, content in fields.items():
        whole.ClearField(name)
        whole.MergeFrom(type(whole)(**{name: content}))
    return whole


def sound():
    return model([negate("x", "y")], [value("x")], [value("y")])


def with_function(*nodes):
    imports = [helper.make_opsetid("", 21)]
    return model(functions=[helper.make_function("local", "F", ["a"], ["b"], nodes, imports)])


X, Y, W = [value("x")], [value("y")], tensor(weights(1), "w")
MODELS = [
    ("undefined_value", model([negate("nothing", "y")], X, Y)),
    ("undefined_value", model([], X, Y)),
    ("undefined_value", with_branch(negate("nothing", "t"))),
    ("undefined_value", with_branch(negate("x", "t"), after=[negate("t", "z")])),
    ("undefined_value", with_function(negate("nothing", "b"))),
    ("not_topological", model([negate("t", "y"), negate("x", "t")], X, Y)),
    ("not_topological", model([negate("y", "y")], X, Y)),
    ("not_topological", with_branch(negate("z", "t"), after=[negate("x", "z")])),
    ("duplicate_name", model([negate("x", "y"), negate("x", "y")], X, Y)),
    ("duplicate_name", model([], X + X, X)),
    ("duplicate_name", model([], X, X, [W], sparse_initializer=[sparse([1], [0], [2], "w")])),
    ("duplicate_name", with_branch(negate("x", "x"))),
    ("duplicate_name", changed(sound(), metadata_props=[{"key": "k"}, {"key": "k"}])),
    ("missing_name", model([], X, X, [tensor(weights(1))])),
    ("missing_type", model([], X, [helper.make_empty_tensor_value_info("x")])),
    ("missing_opset", changed(sound(), opset_import=[])),
    ("missing_opset", model([node("Gelu", ["x"], ["y"], domain="com.microsoft")], X, Y)),
    ("missing_graph", changed(sound(), graph=None)),
    ("missing_ir", changed(sound(), ir_version=0)),
    ("ir_too_new", changed(sound(), ir_version=99)),
    ("type_needs_ir", model([], X, X, [stored(22, raw_data=b"x")], ir=9)),
    ("initializer_not_input", model([], X, X, [W], ir=3, opset=8)),
    ("bad_node", model([node("", ["x"], ["y"])], X, Y)),
    ("bad_attribute", model([changed(negate("x", "y"), attribute=[{"name": "a", "i": 1}])], X, Y)),
]


@pytest.mark.parametrize(("code", "whole"), MODELS, ids=[code for code, _ in MODELS])
def test_faults_of_the_model(tmp_path, code, whole):
    assert set(codes(save(whole, tmp_path / "m.onnx"))) == {code}


@pytest.mark.parametrize(
    "whole",
    [
        with_branch(negate("x", "t"), after=[negate("x", "t")]),
        model([node("Clip", ["x", "", "x"], ["y"]), node("Dropout", ["y"], ["z", ""])], X, Y),
        model([], [value("w", [1])], [value("w", [1])], [W], ir=3, opset=8),
        with_function(negate("a", "b")),
    ],
)
def test_sound_wiring_has_no_findings(tmp_path, whole):
    assert findings(save(whole, tmp_path / "m.onnx"), status=0) == []


def test_a_right_checksum_passes_and_an_unknown_key_warns(tmp_path):
    (tmp_path / "data").write_bytes(DATA)
    digest = hashlib.sha1(DATA).hexdigest().upper()
    whole = holding(external("w", [4], location="data", checksum=digest, basepath="."))
    assert codes(save(whole, tmp_path / "m.onnx"), "warning", 0) == ["external_key"]


def test_a_tensor_is_not_a_model(tmp_path):
    assert codes(save(W, tmp_path / "w.onnx")) == ["not_a_model"]


def test_every_cut_of_a_model_is_an_error(tmp_path):
    whole = holding(W).SerializeToString()
    for size in range(1, len(whole), 3):
        (tmp_path / "m.onnx").write_bytes(whole[:size])
        assert set(codes(tmp_path / "m.onnx")) <= {"truncated", "missing_opset", "missing_graph"}


@pytest.mark.parametrize("key", [np.int64, np.int8, str])
def test_a_map_of_many_keys_is_recognised_and_its_keys_are_counted(tmp_path, key):
    path, made = tmp_path / "map.pb", numpy_helper.from_dict({np.int64(0): weights(2)}, "map")
    made.values.tensor_values.extend([made.values.tensor_values[0]] * 99)
    made.key_type = helper.np_dtype_to_tensor_dtype(np.dtype(object if key is str else key))
    made.ClearField("keys")
    keys = made.string_keys if key is str else made.keys
    keys.extend(b"key%d" % i if key is str else i for i in range(100))
    path.write_bytes(made.SerializeToString())
    assert (len(ls(path)["tensors"]), findings(path, status=0)) == (100, [])
    keys.pop()
    path.write_bytes(made.SerializeToString())
    assert [found["message"] for found in findings(path)] == ["the map has 99 keys and 100 values"]


def test_values_of_another_kind_than_their_container_says(tmp_path):
    inner = numpy_helper.from_list([weights(2)])
    sequence = numpy_helper.from_list([weights(2)])
    optional = numpy_helper.from_optional(weights(2))
    for variant, made in ("sequence", sequence), ("optional", optional):
        path, given = tmp_path / "v.pb", ("--from", f"onnx-tensor:{variant}")
        path.write_bytes(made.SerializeToString())
        assert findings(path, *given, status=0) == []
        (made.sequence_values.add() if made is sequence else made.sequence_value).CopyFrom(inner)
        path.write_bytes(made.SerializeToString())
        assert [found["code"] for found in findings(path, *given)] == ["wrong_field"]
    assert len(numpy_helper.to_list(sequence)) == 1
