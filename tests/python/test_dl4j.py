"""DL4J archives as files. heavy/test_dl4j_networks.py has DL4J itself judge the layers."""

import json
import zipfile

import dl4j_files as dl4j
import numpy as np
import onnx
import pytest
import safetensors.numpy
import tenslate
from command import cat, findings, ls, refusal, run
from translation import Translation

ROW = (np.arange(17) / 100).astype(np.float32)
PARAMETERS = {
    "0_W": ROW[:6].reshape(3, 2).T,
    "0_b": ROW[6:9],
    "1_W": ROW[9:15].reshape(2, 3).T,
    "1_b": ROW[15:],
}


@pytest.fixture
def net(tmp_path):
    normalizer = dl4j.standardizer([1, 2], [2, 4])
    return dl4j.perceptron(tmp_path / "net.zip", updaterState=dl4j.row(ROW), normalizer=normalizer)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("folder", ["", "model/"])
def test_parameters_and_a_damaged_row(tmp_path, method, folder):
    path = dl4j.perceptron(tmp_path / "model.net", method=method, folder=folder)
    np.testing.assert_equal(tenslate.load(path), PARAMETERS)
    with zipfile.ZipFile(path) as archive:
        end = archive.start_dir
    data = bytearray(path.read_bytes())
    data[end - 4] ^= 1
    path.write_bytes(data)
    for job in ["convert", path, tmp_path / "m.onnx"], ["convert", path, tmp_path / "m.npz"]:
        assert "coefficients.bin" in refusal(*job)
    assert [each["path"] for each in findings(path)] == [folder + "coefficients.bin"]


def test_no_value_is_counted_or_converted_twice(net, tmp_path):
    listing = ls(net)
    assert [each["name"] for each in listing["tensors"]] == [*PARAMETERS, "updaterState.bin"]
    assert [each["op"] for each in ls(net, "--nodes")["nodes"]] == ["DenseLayer", "OutputLayer"]
    notes = run("convert", net, tmp_path / "w.safetensors", "--role", "weight").err
    assert "normalizer.bin" in notes
    np.testing.assert_equal(safetensors.numpy.load_file(tmp_path / "w.safetensors"), PARAMETERS)


def test_the_row_answers_to_its_name(net, tmp_path):
    assert cat(net, "coefficients.bin") == ROW.tobytes()
    assert tenslate.open(net)["coefficients.bin"].numpy().tolist() == [ROW.tolist()]
    (tmp_path / "map.json").write_text('{"coefficients.bin": "w"}')
    run("convert", net, tmp_path / "row.npy", "--role", "weight")
    run("convert", net, tmp_path / "only.npz", "--only", "coeff*")
    run("convert", net, tmp_path / "both.npz", "--only", "*.bin")
    assert list(np.load(tmp_path / "both.npz")) == ["coefficients.bin", "updaterState.bin"]
    run("convert", net, tmp_path / "mapped.npz", "--map", tmp_path / "map.json")
    rows = (
        np.load(tmp_path / "row.npy"),
        *np.load(tmp_path / "only.npz").values(),
        np.load(tmp_path / "mapped.npz")["w"],
    )
    assert [row.tolist() for row in rows] == [[ROW.tolist()]] * 3


def test_the_translation_runs_with_and_without_the_normalizer(net, tmp_path):
    x = np.float32([[1, -2], [0.5, 3], [0, 0]])
    for options, given in [((), x), (["--normalize"], (x - [1, 2]) / [2, 4])]:
        hidden = np.tanh(given @ PARAMETERS["0_W"] + PARAMETERS["0_b"])
        result = Translation(net, tmp_path, *options).run({"input": x})["output"]
        np.testing.assert_allclose(result, hidden @ PARAMETERS["1_W"] + PARAMETERS["1_b"], 1e-5)
    plain = dl4j.perceptron(tmp_path / "plain.zip")
    assert "no normalizer" in refusal("convert", plain, tmp_path / "m.onnx", "--normalize")
    assert "--normalize is for" in refusal("convert", net, tmp_path / "m.npz", "--normalize")


def test_diff_sees_a_weight_and_the_normalizer(net, tmp_path):
    other = dl4j.write(
        tmp_path / "other.zip",
        json.loads(ls(net)["metadata"]["configuration.json"]),
        np.where(np.arange(17) == 7, 1, ROW),
        updaterState=dl4j.row(ROW),
        normalizer=dl4j.standardizer([1, 2], [2, 5]),
    )
    assert {each.name for each in tenslate.diff(net, other).differences} == {
        "0_b",
        "normalizer.bin",
    }


def test_an_old_graph_is_cut_in_its_order(tmp_path):
    path = dl4j.branching(tmp_path / "old.zip")
    assert [each["name"] for each in ls(path)["tensors"]] == ["c_b", "c_W", "r_W", "r_RW", "r_b"]
    assert Translation(path, tmp_path).outputs == {"m": ["batch", 3]}


@pytest.mark.parametrize("is_old", [True, False])
def test_a_1d_convolution_has_the_layout_of_its_release(tmp_path, is_old):
    newer = {} if is_old else {"rnnDataFormat": "NCW"}
    convolution = dl4j.layer(
        "Convolution1DLayer", nin=2, nout=4, kernelSize=[3, 1], hasBias=False, **newer
    )
    values = np.arange(24, dtype=np.float32)
    model = Translation(dl4j.write(tmp_path / "m.zip", dl4j.stack(convolution), values), tmp_path)
    (filters,) = map(onnx.numpy_helper.to_array, model.graph.initializer)
    np.testing.assert_array_equal(
        filters, values.reshape(4, 2, 3) if is_old else values.reshape(3, 2, 4).T
    )
    assert ("beta7" in model.notes) != is_old


@pytest.mark.parametrize(
    ("configuration", "cause", "status"),
    [
        (dl4j.stack(dl4j.layer("DenseLayer", nin=2, nout=3)), "take 9 of its 17 values", 0),
        (dl4j.stack(dl4j.layer("DenseLayer", nin=9, nout=3)), "end within '0_W'", 0),
        (dl4j.stack({"@class": "com.example.DenseLayer"}), "'com.example.DenseLayer'", 0),
        (dl4j.stack({"@class": "org.deeplearning4j.nn.conf.layers."}), "conf.layers.'", 0),
        (dl4j.stack({"": {}}), "'(none)'", 0),
        (dl4j.stack(dl4j.layer("DenseLayer", nin=-1, nout=3)), "sizes of '0_W'", 1),
        ({"vertices": {"v": {"MergeVertex": {}}}, "vertexInputs": {"v": ["v"]}}, "cycle", 1),
        ({"confs": []}, "no layers", 0),
    ],
)
def test_a_network_that_is_not_understood_keeps_its_row_and_is_not_translated(
    tmp_path, configuration, cause, status
):
    path = dl4j.write(tmp_path / "m.zip", configuration, ROW)
    assert [each["name"] for each in ls(path)["tensors"]] == ["coefficients.bin"]
    assert [cause in each["message"] for each in findings(path, status=status)] == [True]
    assert cause in refusal("convert", path, tmp_path / "m.onnx")


def test_a_layer_in_the_place_of_a_preprocessor_is_refused(tmp_path):
    convolution = dl4j.layer("ConvolutionLayer", nin=1, nout=1, kernelSize=[2, 2], hasBias=False)
    network = dl4j.stack(convolution, at0=dl4j.layer("DenseLayer", nin=1, nout=1))
    path = dl4j.write(tmp_path / "m.zip", network, np.arange(4))
    assert "not a matrix" in refusal("convert", path, tmp_path / "m.onnx")
