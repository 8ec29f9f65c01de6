"""The translation as a job: its outputs, names, refusals, memory, and damaged graphs."""

import copy
import json
import random
import subprocess

import nd4j_oracle
import numpy as np
import onnx
import pytest
from command import ROOT, TENSLATE, cat, ls, refusal, run
from translation import Translation, assert_matches, case_names

REAL = ROOT.parent / "shared" / "cases" / "samediff"
REAL_GRAPHS = sorted(REAL.glob("fb/*.fb"))
needs_real_files = pytest.mark.skipif(not REAL_GRAPHS, reason="no real files")


def saved(name):
    return nd4j_oracle.case(name).path


def document_of(name):
    return json.loads(run("dump", saved(name)).stdout)


def packed(document, folder):
    (folder / "graph.json").write_text(json.dumps(document))
    run("pack", folder / "graph.json", folder / "graph.fb", "--force")
    return folder / "graph.fb"


def node_of(document, op):
    return next(node for node in document["data"]["nodes"] if node["opName"] == op)


# ---- Outputs and names ----


@pytest.mark.parametrize(
    "name", [name for name in case_names() if name.startswith(("trained_", "model_"))]
)
def test_the_default_output_is_the_prediction(name, tmp_path):
    case = nd4j_oracle.case(name)
    model = Translation(case.path, tmp_path)
    assert list(model.outputs) == case.names
    assert model.inputs.keys() == case.inputs.keys()
    assert f"the outputs chosen are '{case.names[0]}'" in model.notes


def test_outputs_come_in_the_order_asked_and_prune_the_rest(tmp_path):
    case = nd4j_oracle.case("refused")
    model = Translation(case.path, tmp_path, "--outputs", "x0,size")
    assert list(model.outputs) == ["x0", "size"]
    assert_matches(model.run(case.inputs), {"x0": (x := case.inputs["x0"]), "size": abs(x)})


def test_outputs_that_cannot_be_met_are_listed(tmp_path):
    message = refusal(
        "convert", saved("while"), tmp_path / "m.onnx", "--outputs=no,while/body/tanh"
    )
    assert "'no' is not in the graph" in message
    assert "'while/body/tanh' exists only inside" in message


@pytest.mark.parametrize("name", ["model_cnn", "model_lstm", "model_transformer"])
def test_every_name_is_kept_and_no_weight_is_stored_twice(name, tmp_path):
    graph = Translation(saved(name), tmp_path).graph
    variables = document_of(name)["data"]["variables"]
    stored = {variable["name"] for variable in variables if "ndarray" in variable}
    initializers = {tensor.name: tensor for tensor in graph.initializer}
    values = {output for node in graph.node for output in node.output}
    values |= {value.name for value in graph.input} | initializers.keys()
    computed = {variable["name"] for variable in variables if "lstmLayer" not in variable["name"]}
    assert computed <= values
    assert stored == {
        name for name, tensor in initializers.items() if len(tensor.raw_data) > 64
    } | (stored & initializers.keys())


@pytest.mark.parametrize("name", ["weight_permuted", "model_transformer", "lstm_concat"])
def test_a_weight_that_keeps_its_shape_keeps_its_values(name, tmp_path):
    model = Translation(saved(name), tmp_path)
    shapes = {tensor.name: list(tensor.dims) for tensor in model.graph.initializer}
    alike = [t["name"] for t in ls(saved(name))["tensors"] if shapes.get(t["name"]) == t["shape"]]
    assert alike
    assert all(cat(model.path, weight) == cat(saved(name), weight) for weight in alike)


def test_the_batch_size_stays_open(tmp_path):
    case = nd4j_oracle.case("model_mlp")
    model = Translation(case.path, tmp_path)
    assert (model.inputs, model.outputs) == (
        {"x0": ["x0_dim0", 20]},
        {"probabilities": ["x0_dim0", 4]},
    )
    inputs = {"x0": np.linspace(-1, 1, 140, dtype=np.float32).reshape(7, 20)}
    assert_matches(model.run(inputs), nd4j_oracle.run(case.path, inputs, case.names))


def test_a_recurrent_layer_takes_any_number_of_steps_as_in_nd4j(tmp_path):
    case = nd4j_oracle.case("gru")
    document = document_of("gru")
    placeholder = next(each for each in document["data"]["variables"] if each["name"] == "x0")
    placeholder["shape"] = ["5", "2", "3"]
    model = Translation(path := packed(document, tmp_path), tmp_path)
    assert model.inputs["x0"] == ["x0_dim0", 2, 3]
    inputs = {**case.inputs, "x0": case.inputs["x0"][:2]}
    assert_matches(model.run(inputs), nd4j_oracle.run(path, inputs, case.names))


def test_a_declared_size_of_zero_is_open(tmp_path):
    assert Translation(saved("declared_zero_batch"), tmp_path).inputs == {"x0": ["x0_dim0", 3]}


def test_shape_gives_a_placeholder_its_rank(tmp_path):
    case = nd4j_oracle.case("shapeless_reshaped")
    assert_matches(
        Translation(case.path, tmp_path, "--shape", "x0=2,3").run(case.inputs), case.outputs
    )


def test_a_negative_step_gets_a_note(tmp_path):
    assert "negative step" in Translation(saved("strided_slice_back"), tmp_path).notes


def test_the_advice_for_a_missing_float64_kernel_works(tmp_path):
    case = nd4j_oracle.case("selu_double")
    assert "--compute float32" in Translation(case.path, tmp_path).notes
    model = Translation(case.path, tmp_path, "--compute", "float32")
    np.testing.assert_allclose(
        model.run(case.inputs)["selu"], case.outputs["selu"], 1e-5, strict=True
    )
    assert "kernel" not in Translation(saved("model_double"), tmp_path).notes


def test_unsorted_kept_axes_are_reduced_with_a_note(tmp_path):
    """ND4J cannot judge this: it writes past the end of its result."""
    document = document_of("sum_kept")
    node_of(document, "reduce_sum")["dimensions"] = [2, 0]
    model = Translation(packed(document, tmp_path), tmp_path)
    x = nd4j_oracle.case("sum_kept").inputs["x0"]
    assert_matches(model.run({"x0": x}), {"reduce_sum": x.sum((2, 0), keepdims=True)})
    assert "may leave results unwritten" in model.notes


def test_other_options_apply_to_the_translated_model(tmp_path):
    case = nd4j_oracle.case("model_cnn")
    model = Translation(case.path, tmp_path, "--external")
    assert (tmp_path / "translated.onnx.data").exists()
    assert_matches(model.run(case.inputs), case.outputs)


def test_a_translation_never_replaces_its_input(tmp_path):
    path = tmp_path / "model.fb"
    path.write_bytes(before := saved("model_mlp").read_bytes())
    assert "would lose" in refusal("convert", path, path, "--to=onnx", "--force")
    assert path.read_bytes() == before


# ---- Refusals ----


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("refused", ["op 'matrix_inverse', result 'inverse'", "op 'matrix_determinant'"]),
        ("refused_settings", ["op 'matrix_inverse'", "clips the cell state"]),
        ("refused_rows_by_variable", ["a .fb file does not store"]),
        ("refused_keeping_aspect", ["preserveAspectRatio"]),
        ("refused_bytes_summed", ["ND4J reduces uint8 in that type"]),
        ("refused_bytes_mean", ["ND4J reduces uint8 in that type"]),
        ("refused_variance_int", ["ND4J gives zeros for integers"]),
        ("refused_reciprocal_int", ["no such op for int32"]),
        ("refused_permute_negative", ["ignores an order with a negative axis"]),
        ("refused_conv2d_causal", ["its padding mode is 2"]),
        ("shapeless_reshaped", ["no shape was saved for the placeholder 'x0'"]),
        ("if_constants_true", ["ignores the condition"]),
        ("if_one_constant_true", ["ignores the condition"]),
    ],
)
def test_one_error_lists_each_node_without_a_translation(name, parts, tmp_path):
    message = refusal("convert", saved(name), tmp_path / "m.onnx")
    assert message.count("node '") == len(parts)
    assert all(part in message for part in parts)
    assert not list(tmp_path.iterdir())


def test_nd4j_does_ignore_the_condition_of_a_constant_branch():
    sides = [nd4j_oracle.case(f"if_one_constant_{side}").outputs for side in ("true", "false")]
    assert sides[0] == sides[1]


@pytest.mark.parametrize(
    ("op", "field", "change", "cause"),
    [
        ("softmax", "extraInteger", lambda node: ["7"], "no axis 7 at rank 2"),
        ("add", "inputPaired", lambda node: node["inputPaired"][:1], "lacks input 1"),
        ("add", "inputPaired", lambda node: node["inputPaired"] * 2, "has 4 inputs, not 2"),
        ("add", "inputPaired", lambda node: [{"first": node["id"]}] * 2, "part of a cycle"),
        ("add", "inputPaired", lambda node: [{"first": 999}] * 2, "not in the graph"),
        (
            "matmul",
            "inputPaired",
            lambda node: node["inputPaired"][1:] * 2,
            "are 16 and 20",
        ),
    ],
)
def test_a_damaged_node_is_named_with_its_cause(op, field, change, cause, tmp_path):
    document = document_of("model_mlp")
    node = node_of(document, op)
    node[field] = change(node)
    message = refusal("convert", packed(document, tmp_path), tmp_path / "m.onnx")
    assert f"node '{node['name']}'" in message
    assert cause in message


def damage(graph, rng):
    node = rng.choice(graph["nodes"])
    other = rng.choice(graph["nodes"])
    settings, inputs = node.get("extraInteger"), node.get("inputPaired")
    kind = rng.randrange(4)
    if kind == 0 and settings:
        wild = [-(2**63), -(2**31), -2, -1, 0, 1, 2, 3, 64, 2**31, 2**63 - 1]
        settings[rng.randrange(len(settings))] = str(rng.choice(wild))
    elif kind == 1 and inputs:
        inputs[rng.randrange(len(inputs))] = rng.choice(graph["variables"])["id"]
    elif kind == 2 and inputs:
        inputs.pop(rng.randrange(len(inputs)))
    else:
        node["opName"] = other["opName"]


@pytest.mark.parametrize("name", ["model_cnn", "model_lstm", "while_nested", "if_nested_true"])
def test_any_damage_gives_a_refusal_or_a_sound_graph(name, tmp_path):
    rng, original, statuses = random.Random(name), document_of(name), set()
    for _ in range(40):
        document = copy.deepcopy(original)
        damage(document["data"], rng)
        command = [TENSLATE, "convert", packed(document, tmp_path), tmp_path / "m.onnx", "--force"]
        statuses.add(status := subprocess.run(command, capture_output=True).returncode)
        if status == 0:
            onnx.checker.check_model(tmp_path / "m.onnx")
    assert statuses == {0, 2}


# ---- Size ----


def test_a_long_chain_in_reverse_order_translates(tmp_path):
    document = document_of("neg")
    graph, count = document["data"], 30_000
    placeholder = next(variable for variable in graph["variables"] if variable["name"] == "x0")
    graph["variables"] = [{**placeholder, "id": {"first": 1}}]
    graph["nodes"] = [
        {"id": i, "opName": "neg", "inputPaired": [{"first": i - 1}], "outputNames": [f"v{i}"]}
        for i in range(count + 1, 1, -1)
    ]
    run("convert", packed(document, tmp_path), tmp_path / "m.onnx")
    nodes = onnx.load(tmp_path / "m.onnx").graph.node
    assert [node.output[0] for node in nodes] == [f"v{i}" for i in range(2, count + 2)]


def test_large_filters_are_rearranged_as_they_stream(tmp_path):
    document = document_of("conv2d_nhwc")
    filters = np.arange(3 * 2 * 3 * 100_000, dtype=np.float32).reshape(3, 2, 3, -1)
    np.save(tmp_path / "filters.npy", filters)
    run("convert", tmp_path / "filters.npy", tmp_path / "filters.fb")
    stored = json.loads(run("dump", tmp_path / "filters.fb").stdout)["data"]["variables"][0]
    inputs = node_of(document, "conv2d")["inputPaired"]
    inputs.pop()
    variable = next(each for each in document["data"]["variables"] if each["id"] == inputs[1])
    variable["ndarray"] = stored["ndarray"]
    run("convert", packed(document, tmp_path), tmp_path / "m.onnx")
    assert cat(tmp_path / "m.onnx", variable["name"]) == filters.transpose(3, 2, 0, 1).tobytes()


# ---- Files from older releases ----

# Those that ND4J 1.0.0-M2.1 itself can still load and run.
STILL_RUN = [
    "2019_tf_assert_type_rank2_int64",
    "2019_tf_channels_last_b1_k2_s1_d1_SAME_crelu",
    "2019_tf_identity_n_2",
    "2019_tf_pad_1D",
    "2019_tf_reduce_all_rank2_d0_keep",
    "2020_cnn3d",
    "2020_mlp_mnist",
    "2020_mlp_moon",
    "2020_tf_simpleif_0_alt",
    "2020_tf_simplewhile_1",
    "2020_tf_while_iter3",
    "2022_mnist_mlp_trained",
]


def inputs_for(model, make):
    return {
        value.name: np.asarray(
            make([size if isinstance(size, int) else 2 for size in model.inputs[value.name]]),
            onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type),
        )
        for value in model.graph.input
    }


@pytest.mark.parametrize("path", REAL_GRAPHS, ids=lambda path: path.stem)
def test_each_real_graph_runs(path, tmp_path):
    if "tensor_array" in path.name:
        assert "op 'tensorarrayv3'" in refusal("convert", path, tmp_path / "m.onnx")
        return
    model = Translation(path, tmp_path)
    inputs = inputs_for(model, np.ones)
    assert "label" not in inputs
    assert all(np.isfinite(result).all() for result in model.run(inputs).values())


@needs_real_files
@pytest.mark.parametrize("name", STILL_RUN)
def test_real_graphs_match_nd4j(name, tmp_path):
    model = Translation(path := REAL / "fb" / f"{name}.fb", tmp_path)
    rng = np.random.default_rng(0)
    inputs = inputs_for(model, lambda shape: rng.uniform(0, 3, shape))
    assert_matches(model.run(inputs), nd4j_oracle.run(path, inputs, model.outputs))


@needs_real_files
@pytest.mark.parametrize("name", ["2020_cnn3d", "2020_lstm_peephole", "2020_mlp_moon"])
def test_real_graphs_give_their_stored_outputs(name, tmp_path):
    model = Translation(REAL / "fb" / f"{name}.fb", tmp_path)
    results = model.run({"in": np.load(REAL / "golden" / f"{name}.in.npy")})
    assert_matches(results, {"out": nd4j_oracle.read_bin(REAL / "golden" / f"{name}.out.bin")})


@needs_real_files
@pytest.mark.parametrize(
    ("name", "inputs", "expected"),
    [
        ("2019_tf_cond_true", [], [1, 2, 3, 4, 5]),
        ("2020_tf_simpleif_0_alt", [[[1, 2], [3, 4]], 11], [[3, 4], [5, 6]]),
        ("2020_tf_simpleif_0_alt", [[[1, 2], [3, 4]], 9], [[-1, 0], [1, 2]]),
        ("2020_tf_simplewhile_1", [[[1, 2], [3, 4]], 25], [[28, 29], [30, 31]]),
        ("2020_tf_while_iter3", [], 3),
    ],
)
def test_control_flow_imported_from_tensorflow(name, inputs, expected, tmp_path):
    model = Translation(REAL / "fb" / f"{name}.fb", tmp_path)
    fed = {f"input_{i}": np.array(value, np.float32) for i, value in enumerate(inputs)}
    assert [result.tolist() for result in model.run(fed).values()] in ([expected], [expected] * 2)
