"""Reading ONNX models and .pb values."""

import hashlib
import json
import os

import numpy as np
import onnx
import pytest
from command import ROOT, cat, findings, ls, refusal, run
from onnx import TensorProto, helper
from onnx_models import (
    branches,
    canonical,
    external,
    field,
    graph,
    holding,
    model,
    node,
    sample,
    save,
    sparse,
    tensor,
    typed,
    value,
    varint,
    weights,
)

CASES = ROOT.parent / "shared" / "cases" / "onnx"
needs_cases = pytest.mark.skipif(not CASES.exists(), reason="no shared cases")


def listed(path, *keys):
    return [tuple(each[key] for key in keys) for each in ls(path)["tensors"]]


@needs_cases
def test_good_shared_cases_give_the_expected_hashes(tmp_path):
    for name, case in json.loads((CASES / "expected.json").read_text())["good"].items():
        path = CASES / name
        assert len(ls(path)["tensors"]) == len(case["tensors"]), name
        assert not [f for f in findings(path, status=0) if f["severity"] == "error"], name
        copy = tmp_path / name.replace("/", "_")
        run("convert", path, copy)
        if case["reserializes_identically"] and "ext_" not in name:
            assert copy.read_bytes() == path.read_bytes(), name
        for expected in case["tensors"]:
            for file in (path, copy):
                key = expected["path"] or ls(file)["tensors"][0]["name"]
                assert hashlib.sha256(cat(file, key)).hexdigest() == expected["sha256"], name


@needs_cases
def test_bad_shared_cases_name_their_cause():
    for name, case in json.loads((CASES / "expected.json").read_text())["bad"].items():
        codes = {f["code"] for f in findings(CASES / name) if f["severity"] == "error"}
        assert ("web_page" if "html" in name else case["problem"]) in codes, name


@pytest.mark.parametrize("data_type", range(1, 27), ids=TensorProto.DataType.Name)
def test_every_type_in_every_storage(tmp_path, data_type):
    array = sample(data_type, 1001).reshape(7, 143)
    stored = [tensor(array, "raw"), typed(array, "typed")]
    if data_type != TensorProto.STRING:
        (tmp_path / "data").write_bytes(b"odd" + canonical(array))
        stored.append(external("external", array.shape, data_type, location="data", offset=3))
    path = save(holding(*stored, ir=13, opset=25), tmp_path / "m.onnx")
    dtype = "string" if array.dtype == object else array.dtype.name
    assert listed(path, "dtype", "shape") == [(dtype, [7, 143])] * len(stored)
    for each in stored:
        assert cat(path, each.name) == canonical(array)
    assert findings(path, status=0) == []


def test_six_bit_entries_hold_one_element_each(tmp_path):
    entries = [(7 * i) % 64 for i in range(1001)]
    path = save(TensorProto(dims=[1001], data_type=27, int32_data=entries), tmp_path / "t.pb")
    stream = sum(entry << 6 * i for i, entry in enumerate(entries))
    assert cat(path, "t") == stream.to_bytes(751, "little")


@pytest.mark.parametrize("cpu", ["portable", "avx2"])
@pytest.mark.parametrize("dtype", ["int64", "int32", "uint8", "int16"])
def test_long_varint_fields(tmp_path, dtype, cpu):
    mixed = sample(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), 300_000)
    array = np.concatenate([mixed, mixed % 100, mixed % 120 * 2, mixed[:77]]).astype(dtype)
    path = save(typed(array, "w"), tmp_path / "t.pb")
    assert run("cat", path, "w", env=os.environ | {"TENSLATE_CPU": cpu}).stdout == array.tobytes()


def test_varints_in_several_runs_packed_and_not(tmp_path):
    numbers = [1, -2, 300, 2**40, 5, 6]
    head = TensorProto(dims=[6], data_type=TensorProto.INT64).SerializeToString()
    runs = field(7, varint(1) + varint(-2)) + b"\x38" + varint(300) + field(7, b"")
    runs += field(7, varint(2**40) + b"\x85\x80\x00") + b"\x38\x06"
    (tmp_path / "t.pb").write_bytes(head + runs)
    assert cat(tmp_path / "t.pb", "t") == np.array(numbers).tobytes()


def test_tensors_are_found_everywhere_and_initializers_claim_names_first(tmp_path):
    def one(name=""):
        return tensor(weights(1), name)

    inner = graph([], [], [value("w")], [one("w")])
    body = [node("Constant", [], ["c"], value=one("ignored"))]
    function = helper.make_function(
        "local", "F", [], ["c"], body, [helper.make_opsetid("", 21)],
        attribute_protos=[helper.make_attribute("a", one("default"))],
    )  # fmt: skip
    nodes = [
        branches(inner, inner, "y"),
        node("Constant", [], ["k"], sparse_value=sparse([1], [0], [2])),
        node("Other", [], ["z"], domain="local", list=[one(), one("named")]),
    ]
    whole = model(nodes, [], [], [one("w")], functions=[function])
    whole.training_info.add().algorithm.CopyFrom(graph(initializers=[one("step")]))
    first, second = (f"graph.node[0].attribute[{i}].g.initializer[0]" for i in range(2))
    nameless = "graph.node[2].attribute[0].tensors[0]"
    assert listed(save(whole, tmp_path / "m.onnx"), "name", "path", "role") == [
        ("w", "graph.initializer[0]", "weight"),
        (first, first, "weight"),
        (second, second, "weight"),
        ("k", "graph.node[1].attribute[0].sparse_tensor", "constant"),
        (nameless, nameless, "constant"),
        ("named", "graph.node[2].attribute[0].tensors[1]", "constant"),
        ("step", "training_info[0].algorithm.initializer[0]", "state"),
        ("c", "functions[0].node[0].attribute[0].t", "constant"),
        ("default", "functions[0].attribute_proto[0].t", "constant"),
    ]


def test_ls_describes_the_model(tmp_path):
    rows = helper.make_tensor_sequence_value_info("rows", TensorProto.INT64, None)
    whole = model([], [value("x", ["batch", 3, None]), rows], [value("x", [])])
    helper.set_model_props(whole, {"author": "me"})
    path = save(whole, tmp_path / "m.onnx")
    assert ls(path)["metadata"] == {"author": "me"}
    text = run("ls", path).out
    for part in ("float32[batch, 3, ?]", "sequence<int64>", "float32[]", "ai.onnx 21"):
        assert part in text


@pytest.mark.parametrize(
    "stored",
    [
        sparse([1, 2, 3], [1, 4, 11], [3, 4]),
        sparse([1, 2, 3], [[0, 1], [1, 0], [2, 3]], [3, 4]),
        sparse([3, 9, 2, 1], [11, 4, 4, 1], [3, 4], index_type=np.int8),
    ],
    ids=["linear", "coordinates", "narrow, unsorted and repeated"],
)
def test_sparse_tensors_read_as_coo(tmp_path, stored):
    dense = np.zeros(12, np.float32)
    dense[[1, 4, 11]] = 1, 2, 3
    for path in save(holding(stored), tmp_path / "m.onnx"), save(stored, tmp_path / "s.pb"):
        assert listed(path, "name", "layout", "shape") == [("s", "coo", [3, 4])]
        assert cat(path, "s") == dense.tobytes()


def test_values_are_told_apart_by_content(tmp_path):
    one = tensor(weights(2))
    row = helper.make_sequence("row", onnx.SequenceProto.TENSOR, [one, one])
    values = {
        "row": (row, ["tensor_values[0]", "tensor_values[1]"]),
        "with a field of a later ONNX": (
            onnx.SequenceProto.FromString(row.SerializeToString() + b"\x78\x01"),
            ["tensor_values[0]", "tensor_values[1]"],
        ),
        "no rows": (helper.make_sequence("", onnx.SequenceProto.TENSOR, []), []),
        "nested": (
            helper.make_sequence("", onnx.SequenceProto.SEQUENCE, [row]),
            [f"sequence_values[0].tensor_values[{i}]" for i in range(2)],
        ),
        "by number": (
            helper.make_map("m", TensorProto.INT64, [4, 5], row),
            [f"values.tensor_values[{i}]" for i in range(2)],
        ),
        "by text": (
            helper.make_map("m", TensorProto.STRING, [b"a", b"b"], row),
            [f"values.tensor_values[{i}]" for i in range(2)],
        ),
        "scalar": (TensorProto(data_type=1, float_data=[2.0]), [""]),
    }
    for name, (message, paths) in values.items():
        path = save(message, tmp_path / "value")
        path = path.rename(tmp_path / "value.pb") if name == "no rows" else path
        assert [each for (each,) in listed(path, "path")] == paths, name
    optional = save(helper.make_optional("o", onnx.OptionalProto.TENSOR, one), tmp_path / "o.pb")
    assert cat(optional, "tensor_value", "--from", "onnx-tensor:optional") == one.raw_data


def test_a_hugging_face_cache_folder_opens(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "main"
    blobs.mkdir(), snapshot.mkdir(parents=True)
    save(holding(external("w", [4], location="model.onnx_data")), blobs / "1")
    (blobs / "2").write_bytes(weights(4).tobytes())
    (snapshot / "model.onnx").symlink_to("../../blobs/1")
    (snapshot / "model.onnx_data").symlink_to("../../blobs/2")
    assert cat(snapshot / "model.onnx", "w") == weights(4).tobytes()


def test_a_missing_data_file_lists_but_does_not_read(tmp_path):
    path = save(holding(external("w", [4], location="gone.data")), tmp_path / "m.onnx")
    assert listed(path, "name", "shape") == [("w", [4])]
    assert "gone.data" in refusal("cat", path, "w")
    assert "gone.data" in refusal("convert", path, tmp_path / "copy.onnx")


def test_a_file_over_2_gib_opens_and_is_never_written(tmp_path):
    size = 2**31 + 4096
    head = TensorProto(dims=[size], data_type=2, name="big").SerializeToString()
    head += b"\x4a" + varint(size)
    head = b"\x2a" + varint(len(head) + size) + head
    path = tmp_path / "m.onnx"
    with path.open("wb") as file:
        file.write(holding(tensor(weights(2), "w")).SerializeToString())
        file.write(b"\x3a" + varint(len(head) + size) + head)
        file.truncate(file.tell() + size)
    assert listed(path, "name", "shape") == [("w", [2]), ("big", [size])]
    assert [f["code"] for f in findings(path, status=0)] == ["too_large"]
    assert "2 GiB" in refusal("convert", path, tmp_path / "out.onnx", "--inline")
    assert "2 GiB" in run("convert", path, tmp_path / "out.onnx").err
    onnx.checker.check_model(tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx.data").stat().st_size == size
    (tmp_path / "out.onnx.data").unlink()


def test_the_graph_is_compared_by_its_nodes_and_attributes(tmp_path):
    def build(name, alpha):
        inner = graph([node("Custom", ["w"], ["t"], domain="my", alpha=alpha, sizes=[1, 2])])
        return save(model([branches(inner, graph(), "y")]), tmp_path / name)

    run("diff", build("a.onnx", 0.1), build("b.onnx", 0.1))
    report = run("diff", tmp_path / "a.onnx", build("c.onnx", 0.25), status=1).out
    assert "alpha" in report and "0.25" in report and "sizes" not in report
