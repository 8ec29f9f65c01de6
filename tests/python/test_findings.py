"""`verify` tells the truth, and says where."""

import numpy as np
import onnx
import tenslate
from command import findings, refusal, run
from onnx import helper, numpy_helper


def save_model(path, nodes, weights):
    output = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [2, 3])
    graph = helper.make_graph(nodes, "g", [], [output], weights)
    opsets = [helper.make_opsetid("", 17)]
    with open(path, "wb") as file:
        file.write(helper.make_model(graph, ir_version=8, opset_imports=opsets).SerializeToString())


def test_a_broken_tensor_is_named_in_every_interface():
    weight = onnx.TensorProto(name="encoder.weight", data_type=1, dims=[2, 3], raw_data=bytes(20))
    save_model("m.onnx", [helper.make_node("Relu", [weight.name], ["y"])], [weight])
    [found] = findings("m.onnx")
    assert (found["name"], found["path"]) == ("encoder.weight", "graph.initializer[0]")
    assert tenslate.verify("m.onnx").findings[0].name == "encoder.weight"
    place = "'encoder.weight' in graph.initializer[0]"
    assert place in run("verify", "m.onnx", status=1).out
    assert place in refusal("convert", "m.onnx", "m.npz")


def test_the_findings_of_a_format_have_names_too():
    weight = numpy_helper.from_array(np.ones((2, 3), "f4"), "w")
    weight.float_data.extend([1] * 6)
    nodes = [
        helper.make_node("Add", ["w", "absent"], ["sum"], name="adder"),
        helper.make_node("Add", ["sum", "missing"], ["y"]),
    ]
    save_model("m.onnx", nodes, [weight])
    assert {(found["path"], found["name"]) for found in findings("m.onnx")} == {
        ("graph.initializer[0]", "w"),
        ("graph.node[0]", "adder"),
        ("graph.node[1]", "y"),
    }


def test_a_finding_about_the_whole_file_has_no_name():
    open("empty.onnx", "w").close()
    assert findings("empty.onnx")[0]["name"] is None
    assert tenslate.verify("empty.onnx").findings[0].name is None
