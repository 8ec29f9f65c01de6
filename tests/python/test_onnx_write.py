"""Writing ONNX files: plain tensors, copies, and external data."""

import json

import numpy as np
import onnx
import pytest
import safetensors.numpy
import scipy.sparse
from command import cat, findings, ls, refusal, run
from onnx import TensorProto, helper, numpy_helper
from onnx_models import (
    canonical,
    external,
    field,
    holding,
    infer,
    initializers,
    model,
    node,
    sample,
    save,
    tensor,
    typed,
    value,
    weights,
)


def places(path):
    """Where each external initializer lies."""
    stored = onnx.load(path, load_external_data=False).graph.initializer
    return {t.name: {e.key: e.value for e in t.external_data} for t in stored if t.external_data}


def test_plain_tensors_make_a_model_that_runs_and_reads_back(tmp_path):
    arrays = {"a/b": weights(30, 20), "n": np.arange(3), "none": weights(0, 2), "s": weights()}
    safetensors.numpy.save_file(arrays, tmp_path / "in.safetensors", {"k": "v"})
    path = tmp_path / "m.onnx"
    assert run("convert", tmp_path / "in.safetensors", path).err == ""
    onnx.checker.check_model(path, full_check=True)
    np.testing.assert_equal(infer(path), arrays)
    assert ls(path)["metadata"] == {"k": "v"}
    assert run("convert", path, tmp_path / "back.safetensors").err == ""
    np.testing.assert_equal(safetensors.numpy.load_file(tmp_path / "back.safetensors"), arrays)
    run("convert", path, tmp_path / "half.onnx", "--dtype", "float16", "--only", "a/b")
    np.testing.assert_equal(infer(tmp_path / "half.onnx"), {"a/b": arrays["a/b"].astype("f2")})


@pytest.mark.parametrize(
    ("data_type", "ir"), [(1, 4), (8, 4), (14, 4), (16, 4), (17, 9), (22, 10), (23, 11), (26, 13)]
)
def test_a_new_model_has_the_lowest_ir_that_holds_its_types(tmp_path, data_type, ir):
    array = sample(data_type, 9)
    source = save(typed(array, "w"), tmp_path / "w.pb")
    run("convert", source, tmp_path / "m.onnx")
    onnx.checker.check_model(tmp_path / "m.onnx")
    assert onnx.load(tmp_path / "m.onnx").ir_version == ir
    assert canonical(initializers(tmp_path / "m.onnx")["w"]) == canonical(array)
    run("convert", tmp_path / "m.onnx", tmp_path / "back.pb")
    assert (tmp_path / "back.pb").read_bytes() == tensor(array, "w").SerializeToString()


def test_axis_names_are_read_and_written(tmp_path):
    named = model([], [], [value("w", ["rows", 3])], [tensor(weights(2, 3), "w")])
    source = save(named, tmp_path / "named.onnx")
    assert ls(source)["tensors"][0]["dim_names"] == ["rows", ""]
    run("convert", source, tmp_path / "w.tensor")
    run("convert", tmp_path / "w.tensor", tmp_path / "back.onnx")
    assert ls(tmp_path / "back.onnx")["tensors"][0]["dim_names"] == ["rows", ""]
    assert infer(tmp_path / "back.onnx").popitem()[1].shape == (2, 3)


def test_sparse_tensors_are_written_sorted_and_summed(tmp_path):
    matrix = scipy.sparse.coo_array(([1.0, 2, 3, 4], ([2, 0, 2, 1], [1, 3, 1, 0])), (3, 4))
    scipy.sparse.save_npz(tmp_path / "m.npz", matrix)
    run("convert", tmp_path / "m.npz", tmp_path / "m.pb")
    run("convert", tmp_path / "m.npz", tmp_path / "m.onnx")
    onnx.checker.check_model(tmp_path / "m.onnx")
    whole = onnx.load(tmp_path / "m.onnx")
    assert whole.ir_version == 6
    alone = onnx.SparseTensorProto.FromString((tmp_path / "m.pb").read_bytes())
    assert alone == whole.graph.sparse_initializer[0]
    assert numpy_helper.to_array(alone.indices).tolist() == [3, 4, 9]
    assert numpy_helper.to_array(alone.values).tolist() == [2, 4, 4]


def test_a_huge_sparse_shape_is_written_as_coordinates(tmp_path):
    side = 10**12
    matrix = scipy.sparse.coo_array(([1.0], ([side - 1], [5])), (side, side))
    scipy.sparse.save_npz(tmp_path / "m.npz", matrix)
    run("convert", tmp_path / "m.npz", tmp_path / "m.pb")
    alone = onnx.SparseTensorProto.FromString((tmp_path / "m.pb").read_bytes())
    assert numpy_helper.to_array(alone.indices).tolist() == [[side - 1, 5]]
    assert findings(tmp_path / "m.pb", status=0) == []


def test_several_tensors_go_to_a_pb_file_only_as_a_sequence(tmp_path):
    np.savez(tmp_path / "two.npz", a=weights(2), b=weights(3))
    assert "--only" in refusal("convert", tmp_path / "two.npz", tmp_path / "out.pb")
    run("convert", tmp_path / "two.npz", tmp_path / "out.pb", "--to", "onnx-tensor:sequence")
    row = onnx.SequenceProto.FromString((tmp_path / "out.pb").read_bytes())
    assert list(row.tensor_values) == [tensor(weights(2), "a"), tensor(weights(3), "b")]


def test_a_copy_keeps_every_byte(tmp_path):
    whole = holding(typed(np.arange(5000), "typed"), tensor(weights(40_000), "raw"))
    source = tmp_path / "in.onnx"
    source.write_bytes(whole.SerializeToString() + field(1000, b"from the future"))
    assert run("convert", source, tmp_path / "out.onnx").err == ""
    assert (tmp_path / "out.onnx").read_bytes() == source.read_bytes()


def test_external_and_inline_are_each_other_s_reverse(tmp_path):
    arrays = {
        "large": weights(100, 300),
        "small": weights(5),
        "odd": weights(333),
        "no": weights(0),
    }
    whole = holding(*(tensor(array, name) for name, array in arrays.items()))
    whole.graph.node.append(node("Constant", [], ["c"], value=tensor(weights(999))))
    whole.graph.output.append(value("c", [999]))
    source, apart = save(whole, tmp_path / "in.onnx"), tmp_path / "apart.onnx"
    run("convert", source, apart, "--external")
    assert apart.stat().st_size < 1000
    assert set(places(apart)) == {"large", "odd"}
    for place in places(apart).values():
        assert list(place) == ["location", "offset", "length"]
        assert place["location"] == "apart.onnx.data" and int(place["offset"]) % 4096 == 0
    onnx.checker.check_model(apart, full_check=True)
    np.testing.assert_equal(infer(apart), infer(source))
    run("convert", apart, tmp_path / "back.onnx", "--inline")
    assert (tmp_path / "back.onnx").read_bytes() == source.read_bytes()


def test_typed_fields_go_external_as_raw_bytes_and_strings_stay(tmp_path):
    arrays = {"numbers": np.arange(999), "texts": sample(TensorProto.STRING, 99)}
    source = save(holding(*(typed(a, name) for name, a in arrays.items())), tmp_path / "in.onnx")
    run("convert", source, tmp_path / "out.onnx", "--external")
    assert set(places(tmp_path / "out.onnx")) == {"numbers"}
    np.testing.assert_equal(initializers(tmp_path / "out.onnx"), arrays)


def test_tensors_that_onnx_would_not_load_stay_inline(tmp_path):
    default = helper.make_attribute("a", tensor(weights(999)))
    function = helper.make_function("local", "F", [], [], [], [], attribute_protos=[default])
    source = save(model(functions=[function]), tmp_path / "in.onnx")
    run("convert", source, tmp_path / "out.onnx", "--external")
    assert (tmp_path / "out.onnx").read_bytes() == source.read_bytes()
    assert not (tmp_path / "out.onnx.data").exists()


def test_a_copy_brings_its_data_along_and_keeps_shared_ranges_shared(tmp_path):
    (tmp_path / "data").write_bytes(weights(2000).tobytes())
    tied = [external(name, [2000], location="data") for name in "ab"]
    source = save(holding(*tied, external("small", [2], location="data")), tmp_path / "in.onnx")
    (tmp_path / "to").mkdir()
    copy = tmp_path / "to" / "out.onnx"
    run("convert", source, copy)
    expected = {"a": weights(2000), "b": weights(2000), "small": weights(2000)[:2]}
    (tmp_path / "data").unlink()
    np.testing.assert_equal(initializers(copy), expected)
    assert (tmp_path / "to" / "out.onnx.data").stat().st_size == 8000 + 8


def test_a_stream_takes_the_data_inline(tmp_path):
    (tmp_path / "data").write_bytes(weights(2000).tobytes())
    source = save(holding(external("w", [2000], location="data")), tmp_path / "in.onnx")
    piped = onnx.load_from_string(run("convert", source, "-", "--to", "onnx").stdout)
    assert piped.graph.initializer[0] == tensor(weights(2000), "w")
    assert refusal("convert", source, "-", "--to", "onnx", "--external")


def test_dump_and_pack_keep_external_references(tmp_path):
    (tmp_path / "data").write_bytes(weights(4).tobytes())
    source = save(holding(external("w", [4], location="data")), tmp_path / "in.onnx")
    dumped = run("dump", source).stdout
    assert json.loads(dumped)["message"] == "ModelProto"
    (tmp_path / "m.json").write_bytes(dumped)
    run("pack", tmp_path / "m.json", tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx").read_bytes() == source.read_bytes()
    assert cat(tmp_path / "out.onnx", "w") == weights(4).tobytes()


def test_a_complex_tensor_does_not_keep_a_model_from_loading(tmp_path):
    arrays = {"w": weights(3), "z": weights(3).astype(np.complex64)}
    np.savez(tmp_path / "in.npz", **arrays)
    run("convert", tmp_path / "in.npz", tmp_path / "m.onnx")
    np.testing.assert_equal(infer(tmp_path / "m.onnx"), {"w": arrays["w"]})
    np.testing.assert_equal(initializers(tmp_path / "m.onnx"), arrays)


def test_tensors_become_a_map_or_an_optional(tmp_path):
    np.savez(tmp_path / "in.npz", a=weights(2), b=weights(3))
    run("convert", tmp_path / "in.npz", tmp_path / "map.pb", "--to", "onnx-tensor:map")
    found = numpy_helper.to_dict(onnx.MapProto.FromString((tmp_path / "map.pb").read_bytes()))
    np.testing.assert_equal(found, {b"a": weights(2), b"b": weights(3)})
    assert "keys" in run("convert", tmp_path / "map.pb", tmp_path / "back.npz").err
    only = run("convert", tmp_path / "in.npz", "-", "--to", "onnx-tensor:optional", "--only", "b")
    optional = onnx.OptionalProto.FromString(only.stdout)
    np.testing.assert_equal(numpy_helper.to_optional(optional), weights(3))
