"""Every pass on real models and on onnx's backend models, judged by runs in ONNX Runtime."""

import functools
import warnings
from collections import Counter
from pathlib import Path

import exports
import numpy as np
import onnx
import pytest
import tenslate
from command import findings, measured, run
from onnx import numpy_helper
from onnx_models import external, model, node, save, tensor, value
from onnx_passes import assert_same, results, session_of, with_rounding

BACKEND = Path(onnx.__file__).parent / "backend" / "test" / "data"
# A batch, a length and the padding. The models take at most 512 tokens.
INPUTS = [(1, 7, 0), (2, 40, 13), (1, 300, 0)]
# The nodes that onnxslim 0.1.99 leaves.
SLIMMED = {"minilm": 466, "gpt2_dynamo": 267, "gpt2_traced": 569, "piper": 2670}


def feeds_of(name):
    """Piper's audio takes long to make."""
    return [
        exports.feeds(name, b, n // 4 + 4 if name == "piper" else n, pad // 4)
        for b, n, pad in INPUTS
    ]


def runs(name, whole):
    session = session_of(whole)
    return [session.run(None, feeds) for feeds in feeds_of(name)]


@functools.lru_cache(1)
def expected(name):
    return runs(name, exports.MODELS[name]())


def converted(name, folder, options, out="out.onnx"):
    run("convert", exports.MODELS[name](), folder / out, *options.split())
    assert [each for each in findings(folder / out, status=0) if each["severity"] == "error"] == []
    return folder / out


def size(path):
    return sum(
        each.stat().st_size for each in path.parent.glob(f"{path.name}*") if each.suffix != ".json"
    )


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    for each in tmp_path.iterdir():
        each.unlink()


@pytest.fixture(params=exports.MODELS, scope="module")
def name(request):
    return request.param


def test_opset_ir_and_infer(name, folder):
    path = converted(name, folder, "--opset 21 --ir 10 --infer")
    onnx.checker.check_model(path, full_check=True)
    assert_same(runs(name, path), expected(name))


def test_simplify(name, folder):
    path = converted(name, folder, "--simplify")
    onnx.checker.check_model(path, full_check=True)
    assert len(onnx.load(path, load_external_data=False).graph.node) <= 1.05 * SLIMMED[name]
    assert size(path) <= size(exports.MODELS[name]())
    assert_same(runs(name, path), expected(name), 1e-3 if name == "piper" else 1e-5)


def test_fixed_lengths(name, folder):
    feeds = feeds_of(name)[1]
    shapes = " ".join(f"--shape {key}={','.join(map(str, feeds[key].shape))}" for key in feeds)
    path = converted(name, folder, f"{shapes} --opset 20 --simplify")
    onnx.checker.check_model(path, full_check=True)
    if name != "piper":
        assert "Shape" not in {
            each.op_type for each in onnx.load(path, load_external_data=False).graph.node
        }
    assert_same(
        results(path, feeds, optimized=True), expected(name)[1], 1e-3 if name == "piper" else 1e-5
    )


def test_two_halves(name, folder):
    nodes = onnx.load(exports.MODELS[name](), load_external_data=False).graph.node
    softmaxes = [each.output[0] for each in nodes if each.op_type == "Softmax"]
    middle = softmaxes[len(softmaxes) // 2]
    first = converted(name, folder, f"--outputs {middle}", "first.onnx")
    second = converted(name, folder, f"--inputs {middle}", "second.onnx")
    onnx.checker.check_model(first, full_check=True)
    feeds = feeds_of(name)[1]
    [feeds[middle]] = results(first, feeds)
    assert_same(results(second, feeds), expected(name)[1])


@pytest.mark.parametrize(("dtype", "least"), [("float16", 0.9995), ("bfloat16", 0.97)])
def test_compute(name, folder, dtype, least):
    path = converted(name, folder, f"--compute {dtype}")
    onnx.checker.check_model(path, full_check=True)
    if dtype == "float16":
        session_of(path, optimized=True)
        assert size(path) < (0.75 if name == "piper" else 0.505) * size(exports.MODELS[name]())
    for [ours], [theirs] in zip(
        runs(name, with_rounding(onnx.load(path))), expected(name), strict=True
    ):
        assert ours.shape == theirs.shape
        # Logits lie far from zero, and would seem alike whatever they were.
        a, b = (each - each.mean(-1, keepdims=True) for each in (ours, theirs))
        cosines = (a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)
        assert cosines.min() > least


def read_value(path, declared):
    data = path.read_bytes()
    if declared.type.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(data))
    if declared.type.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(data))
    return numpy_helper.to_array(onnx.TensorProto.FromString(data))


@functools.cache
def backend_models():
    """Those that ONNX Runtime runs, the same each time: the path, the model, inputs and results."""
    found = []
    for path in sorted(BACKEND.glob("*/*/model.onnx")):
        whole = onnx.load(path)
        stored = {each.name for each in whole.graph.initializer}
        inputs = [each for each in whole.graph.input if each.name not in stored]
        if any(word in path.parent.name for word in ("bernoulli", "training_dropout", "random")):
            continue
        try:
            feeds = {
                each.name: read_value(path.parent / "test_data_set_0" / f"input_{i}.pb", each)
                for i, each in enumerate(inputs)
            }
            found.append((path, whole, feeds, results(whole, feeds)))
        except Exception:
            continue
    assert len(found) > 1200
    return found


def with_constant_inputs(whole, feeds):
    frozen = onnx.ModelProto.FromString(whole.SerializeToString())
    frozen.ir_version = max(frozen.ir_version, 4)
    arrays = {key: array for key, array in feeds.items() if isinstance(array, np.ndarray)}
    frozen.graph.initializer.extend(tensor(array, key) for key, array in arrays.items())
    del frozen.graph.input[:]
    frozen.graph.input.extend(
        each for each in whole.graph.input if each.name in feeds.keys() - arrays
    )
    return frozen


BACKEND_JOBS = {
    "infer": ({"infer": True, "ir": "lowest"}, 0),
    "opset": ({"opset": 24}, 1e-6),
    "simplify": ({"simplify": True}, 1e-5),
    "fold": ({"simplify": True}, 1e-5),
    "cut": ({}, 0),
    "float32": ({"compute": "float32"}, 2e-3),
    "float16": ({"compute": "float16"}, 0.02),
}


@pytest.mark.parametrize("job", BACKEND_JOBS)
def test_backend_models(job, tmp_path):
    warnings.simplefilter("ignore")
    options, tolerance = BACKEND_JOBS[job]
    counts, wrong, out = Counter(), {}, tmp_path / "out.onnx"
    for path, whole, feeds, theirs in backend_models():
        if job == "fold":
            whole = with_constant_inputs(whole, feeds)
        has_halves = any(getattr(each, "dtype", None) == "f2" for each in theirs)
        if job == "cut":
            options, theirs = {"outputs": whole.graph.output[-1].name}, theirs[-1:]
        out.unlink(missing_ok=True)
        try:
            tenslate.convert(whole.SerializeToString(), out, **options)
        except tenslate.Error as error:
            counts[str(error).split(": ")[-1][:60]] += 1
            continue
        counts["done"] += 1
        result = onnx.load(out)
        if result == whole:
            continue
        try:
            onnx.checker.check_model(result, full_check=True)
            assert_same(results(result, feeds), theirs, max(tolerance, 0.002 * has_halves))
            if job == "float16" and all(
                each.type.tensor_type.elem_type != 10 for each in whole.graph.input
            ):
                assert_same(results(with_rounding(result), feeds), theirs, tolerance)
        except Exception as error:
            wrong[path.parent.name] = " ".join(str(error).split())[:330]
    assert not wrong, "\n".join(f"{key}: {text}" for key, text in wrong.items())
    assert counts["done"] > 0.8 * counts.total(), counts


def test_a_model_over_2_gib(folder, monkeypatch):
    monkeypatch.chdir(folder)
    rows, width = 2**19 + 64, 1024
    row = np.arange(width, dtype="f4")
    with open("table", "wb") as data:
        data.seek((rows - 1) * row.nbytes)
        data.write(row.tobytes())
    nodes = [
        node("Mul", ["table", "two"], ["doubled"]),
        node("Gather", ["doubled", "i"], ["g"]),
        node("Unsqueeze", ["g"], ["y"], axes=[0]),
        node("Neg", ["y"], ["z"]),
    ]
    stored = [external("table", [rows, width], location="table"), tensor(np.float32(2), "two")]
    inputs, outputs = [value("i", ["n"], onnx.TensorProto.INT64)], [value("z", [1, "n", width])]
    save(model(nodes, inputs, outputs, stored, ir=7, opset=11), folder / "in.onnx")
    options = "--outputs y --dim n=1 --opset 18 --simplify --compute float16 --infer"
    measured(f"convert in.onnx out.onnx {options}", 64)
    assert (folder / "out.onnx.data").stat().st_size == rows * width * 2
    assert_same(results("out.onnx", {"i": np.array([-1])}), [2 * row[None, None]])
