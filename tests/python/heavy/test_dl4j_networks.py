"""Networks that the real DL4J built and ran give the same parameters and outputs."""

import json
import re
import zipfile

import nd4j_oracle
import numpy as np
import pytest
import tenslate
from command import ROOT, findings, ls, refusal, run
from translation import Translation

NAMES = list(nd4j_oracle.built_networks()[1])
TOLERANCES = {"float16": 4e-3, "float32": 2e-5, "float64": 1e-12}


def assert_runs_alike(model, network, expected=None):
    results = model.run(dict(zip(model.inputs, network.inputs, strict=True)))
    for result, wanted in zip(results.values(), expected or network.outputs, strict=True):
        tolerance = TOLERANCES[wanted.dtype.name]
        np.testing.assert_allclose(result, wanted, tolerance, tolerance, strict=True)


def assert_same_parameters(path, network):
    with tenslate.open(path) as file:
        ours = {name: tensor.numpy() for name, tensor in file.items() if tensor.role == "weight"}
    assert ours.keys() == network.parameters.keys()
    for name, values in network.parameters.items():
        np.testing.assert_array_equal(ours[name], values, name, strict=True)


@pytest.mark.parametrize("name", [name for name in NAMES if name != "unknown_layer"])
def test_parameters_are_those_of_the_param_table(name):
    network = nd4j_oracle.network(name)
    assert_same_parameters(network.path, network)
    assert tenslate.verify(network.path).findings == []


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in NAMES
        if not name.startswith(("refused", "unknown", "needs", "rnn_layer_norm"))
    ],
)
def test_onnx_runtime_gives_the_outputs(name, tmp_path):
    network = nd4j_oracle.network(name)
    model = Translation(network.path, tmp_path)
    assert_runs_alike(model, network)
    assert all(shape[0] == "batch" for shape in model.inputs.values())
    assert ("expects normalised input" in model.notes) == name.startswith("normalized")


@pytest.mark.parametrize("name", [name for name in NAMES if name.startswith("normalized")])
def test_normalize_includes_the_normalizer(name, tmp_path):
    network = nd4j_oracle.network(name)
    model = Translation(network.path, tmp_path, "--normalize")
    assert_runs_alike(model, network, network.normalized)
    assert "expects normalised" not in model.notes
    assert ("scales the labels" in model.notes) == (name == "normalized_labels")


@pytest.mark.parametrize("name", [name for name in NAMES if name.startswith("random_graph")])
def test_the_order_is_worked_out_where_a_file_stores_none(name, tmp_path):
    network = nd4j_oracle.network(name)
    with zipfile.ZipFile(network.path) as saved, zipfile.ZipFile(tmp_path / "old.zip", "w") as old:
        configuration = json.loads(saved.read("configuration.json"))
        del configuration["topologicalOrder"], configuration["topologicalOrderStr"]
        old.writestr("configuration.json", json.dumps(configuration))
        old.writestr("coefficients.bin", saved.read("coefficients.bin"))
    assert_same_parameters(tmp_path / "old.zip", network)


@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        ("trained_lenet", {"input": ["batch", 784]}),
        ("trained_residual", {"a": ["batch", 3, "height", "width"]}),
        ("trained_characters", {"input": ["batch", 12, "time"]}),
        ("dense_between_nwc", {"input": ["batch", "time", 3]}),
        ("embedding_sequence_ncw", {"input": ["batch", "time"]}),
        ("two_in_two_out", {"a": ["batch", 3, "a_time"], "b": ["batch", 2]}),
    ],
)
def test_inputs_follow_from_the_layers(name, inputs, tmp_path):
    assert Translation(nd4j_oracle.network(name).path, tmp_path).inputs == inputs


def test_shape_gives_what_the_file_does_not_store(tmp_path):
    network = nd4j_oracle.network("needs_shape")
    assert "--shape input=" in refusal("convert", network.path, tmp_path / "m.onnx")
    model = Translation(network.path, tmp_path, "--shape", "input=n,3,4,5")
    assert (model.inputs, model.outputs) == ({"input": ["n", 3, 4, 5]}, {"output": ["n", 2]})
    assert_runs_alike(model, network)
    message = refusal("convert", network.path, tmp_path / "m.onnx", "--shape", "input=n,7,4,5")
    assert "layer '1'" in message and "7 features" in message


@pytest.mark.parametrize(
    ("name", "layers", "cause"),
    [
        ("refused_rrelu", ["0", "2"], "'RReLU' is not translated"),
        ("refused_layers", ["0", "2"], "'SpaceToBatchLayer' is not translated"),
        ("unknown_layer", ["1"], "'SelfAttentionLayer' is not translated"),
    ],
)
def test_one_error_lists_each_layer_without_a_translation(name, layers, cause, tmp_path):
    message = refusal("convert", nd4j_oracle.network(name).path, tmp_path / "m.onnx")
    assert re.findall(r"layer '(\w+)'", message) == layers
    assert message.count(cause) == len(layers)
    assert not list(tmp_path.iterdir())


def test_an_unknown_class_is_named_and_the_row_stays():
    path = nd4j_oracle.network("unknown_layer").path
    assert [tensor["name"] for tensor in ls(path)["tensors"]] == ["coefficients.bin"]
    assert "SelfAttentionLayer" in run("ls", path).out
    assert [
        (each["severity"], "SelfAttentionLayer" in each["message"])
        for each in findings(path, status=0)
    ] == [("warning", True)]


def test_layer_norm_in_a_simple_rnn_follows_its_definition(tmp_path):
    """DL4J 1.0.0-M2.1 saves this layer, but throws when it runs it."""
    network = nd4j_oracle.network("rnn_layer_norm_ncw")
    assert network.outputs == []
    weights, recurrent, bias, gain = (
        network.parameters[f"0_{key}"] for key in ("W", "RW", "b", "g")
    )

    def standardize(x):
        return (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)

    steps = []
    for x in np.moveaxis(network.inputs[0], 2, 0):
        carried = standardize(steps[-1] @ recurrent) * gain[4:] if steps else 0
        steps.append(np.tanh(standardize(x @ weights) * gain[:4] + bias + carried))
    assert_runs_alike(Translation(network.path, tmp_path), network, [np.stack(steps, 2)])


def test_outputs_cuts_the_network(tmp_path):
    network = nd4j_oracle.network("two_in_two_out")
    model = Translation(network.path, tmp_path, "--outputs", "tags")
    assert list(model.outputs) == ["tags"]
    assert_runs_alike(model, network, network.outputs[1:])
    assert "value_W" not in {tensor.name for tensor in model.graph.initializer}


def test_each_rule_is_documented_and_judged_by_dl4j():
    source = "".join(path.read_text() for path in (ROOT / "src/translate/dl4j").glob("*.c"))
    tables = "".join(re.findall(r"const tslt_dl4j_rule tslt_\w+\[\] = \{(.*?)\n\};", source, re.S))
    rules = set(re.findall(r'^    \{"(\w+)"', tables, re.M))
    assert rules <= set(re.findall(r"`(\w+)`", (ROOT / "docs/dl4j.md").read_text()))
    saved = "".join(
        zipfile.ZipFile(nd4j_oracle.network(name).path).read("configuration.json").decode()
        for name in NAMES
    )
    aliases = {"Convolution1D", "Convolution2D", "Pooling1D", "Pooling2D"}
    assert rules - set(re.findall(r'\.(\w+)"', saved)) == aliases
