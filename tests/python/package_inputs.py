"""Inputs for the tests of the Python package, written by the formats' reference packages."""

import json

import numpy as np
import onnx
import safetensors.numpy
from onnx import helper, numpy_helper


def save_model(path, weights, **options):
    """An ONNX model whose outputs are its weights."""
    tensors = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph(
        [helper.make_node("Identity", [name], [f"{name}.out"]) for name in weights],
        "weights",
        [],
        [helper.make_tensor_value_info(f"{t.name}.out", t.data_type, t.dims) for t in tensors],
        tensors,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    onnx.save(model, path, **options)
    return path


def save_shards(folder, groups):
    """A sharded checkpoint with one shard for each dict of arrays: its index, and its shards."""
    shards = [folder / f"part-{number}.safetensors" for number in range(len(groups))]
    places = {}
    for shard, group in zip(shards, groups, strict=True):
        safetensors.numpy.save_file(group, shard, {"format": "pt"})
        places |= dict.fromkeys(group, shard.name)
    index = folder / "model.safetensors.index.json"
    index.write_text(json.dumps({"metadata": {}, "weight_map": places}))
    return index, shards


def assert_same(actual, expected):
    """The same type, shape and bits, whatever the byte order."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    if expected.dtype.kind in "OSUT":
        assert actual.tolist() == expected.tolist()
    else:
        expected = expected if expected.dtype.isnative else expected.astype(expected.dtype.type)
        assert actual.dtype == expected.dtype
        assert actual.tobytes() == expected.tobytes()
