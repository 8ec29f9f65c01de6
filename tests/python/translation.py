"""Translates SameDiff graphs, and runs the results in ONNX Runtime."""

import re

import numpy as np
import onnx
import onnxruntime
from command import run
from nd4j_oracle import SOURCES


def case_names():
    """The cases of the Java sources, found without starting a JVM."""
    text = "".join(path.read_text() for path in sorted(SOURCES.glob("*Cases.java")))
    both_ways = re.findall(r'bothWays\("(\w+)",', text)
    sides = [f"{name}_{side}" for name in both_ways for side in ("true", "false")]
    return re.findall(r'\b(?:ops?|imported)\("(\w+)",', text) + sides


class Translation:
    """A model that has passed onnx's full check."""

    def __init__(self, source, folder, *options):
        self.path = folder / "translated.onnx"
        self.notes = run("convert", source, self.path, "--force", *options).err
        onnx.checker.check_model(self.path, full_check=True)
        self.graph = onnx.load(self.path).graph
        self.inputs = shapes_of(self.graph.input)
        self.outputs = shapes_of(self.graph.output)

    def run(self, inputs):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(self.path, options)
        results = dict(zip(self.outputs, session.run(None, inputs), strict=True))
        for name, declared in self.outputs.items():
            for size, actual in zip(declared, results[name].shape, strict=True):
                assert not isinstance(size, int) or size == actual, (name, declared)
        return results


def shapes_of(values):
    """Each size is a number, a name, or None."""

    def size(dim):
        return getattr(dim, kind) if (kind := dim.WhichOneof("value")) else None

    return {value.name: [size(dim) for dim in value.type.tensor_type.shape.dim] for value in values}


def assert_matches(actual, expected):
    assert actual.keys() == expected.keys()
    for name, array in expected.items():
        tolerance = 1e-5 if array.dtype != np.float64 else 1e-12
        if array.dtype.kind == "f":
            np.testing.assert_allclose(actual[name], array, tolerance, tolerance, strict=True)
        else:
            np.testing.assert_array_equal(actual[name], array, strict=True)
