"""diff on the parts of an ONNX model that lie beside and below its main nodes."""

import numpy as np
import pytest
import tenslate
from onnx import helper
from onnx_models import branches, graph, model, node, save, tensor, value, weights


def filled(output, number):
    return node("ConstantOfShape", ["shape"], [output], value=tensor(np.full(1, number, "f4")))


def branch(seed):
    nodes = [node("Add", ["x", "w"], ["r"]), node("Neg", ["r"], ["other"])]
    return graph(nodes, [], [value("r")], [tensor(weights(2, seed=seed), "w")])


def sample():
    body = [node("Relu", ["p"], ["q"])]
    function = helper.make_function("local", "F", ["p"], ["q"], body, [helper.make_opsetid("", 21)])
    nodes = [filled("a", 1), filled("b", 2), branches(branch(1), branch(2), "y")]
    nodes.append(node("F", ["y"], ["z"], domain="local"))
    held = [tensor(np.ones(300, "f4"), "large"), tensor(np.array([2]), "shape")]
    inputs = [value("x"), value("condition")]
    return model(nodes, inputs, [value("y"), value("z")], held, functions=[function])


def differences(tmp_path, changed):
    found = tenslate.diff(save(sample(), tmp_path / "a.onnx"), save(changed, tmp_path / "b.onnx"))
    return [(each.kind, each.name, each.part) for each in found.differences]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (
            lambda m: setattr(m.graph.node[2].attribute[0].g.output[0], "name", "other"),
            ("graph", "y", "attribute else_branch"),
        ),
        (lambda m: m.functions[0].output.append("p"), ("graph", "local.F", "function")),
        (
            lambda m: setattr(m.functions[0].opset_import[0], "version", 14),
            ("graph", "local.F", "function"),
        ),
        (
            lambda m: m.functions[0].attribute_proto.append(helper.make_attribute("k", 2)),
            ("graph", "local.F", "function"),
        ),
        (lambda m: setattr(m.graph.node[3], "overload", "fast"), ("graph", "z", "op")),
        (lambda m: m.graph.input.reverse(), ("graph", "order", "graph input")),
        (lambda m: m.graph.output.reverse(), ("graph", "order", "graph output")),
        (lambda m: setattr(m, "doc_string", "new"), ("metadata", "doc_string", "property")),
        (lambda m: setattr(m, "model_version", 2), ("metadata", "model_version", "property")),
    ],
)
def test_one_change_is_one_difference(tmp_path, change, expected):
    changed = sample()
    change(changed)
    assert differences(tmp_path, changed) == [expected]


def test_the_order_of_nodes_and_attributes_does_not_matter(tmp_path):
    changed = sample()
    changed.graph.node[2].attribute.reverse()
    changed.graph.node.insert(0, changed.graph.node.pop(1))
    assert differences(tmp_path, changed) == []


def test_a_cast_does_not_mix_up_the_tensors_that_go_by_their_paths(tmp_path):
    path = save(sample(), tmp_path / "a.onnx")
    tenslate.convert(path, tmp_path / "half.onnx", dtype="float16")
    found = tenslate.diff(path, tmp_path / "half.onnx").differences
    assert [(each.kind, each.name) for each in found] == [
        ("dtype", "large"),
        ("graph", "large_cast"),
    ]


def test_a_value_that_changes_in_a_moved_node_is_found(tmp_path):
    changed = sample()
    changed.graph.node[1].CopyFrom(filled("a", 1))
    changed.graph.node[0].CopyFrom(filled("b", 3))
    found = differences(tmp_path, changed)
    assert [each[:2] for each in found] == [("values", "graph.node[1].attribute[0].t")]


def test_plain_tensor_files_have_no_opset_to_differ_in(tmp_path):
    tenslate.save(tmp_path / "a.onnx", {"w": np.ones(2, "i1")})
    tenslate.convert(tmp_path / "a.onnx", tmp_path / "b.onnx", dtype="int4")
    found = tenslate.diff(tmp_path / "a.onnx", tmp_path / "b.onnx").differences
    assert [each.kind for each in found] == ["dtype"]
