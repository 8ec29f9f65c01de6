"""Running the passes of convert, and judging their results in ONNX Runtime."""

import warnings

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import tenslate
from onnx import TensorProto, helper, numpy_helper
from onnx_models import options_for_one_thread, tensor

NARROW = (TensorProto.FLOAT16, TensorProto.BFLOAT16)


def parse(text, opset=17, ir=None, **constants):
    """A model in ONNX's text form, from its signature on, with more initializers."""
    ir = ir or helper.find_min_ir_version_for([helper.make_opsetid("", max(opset, 9))])
    header = f'<ir_version: {ir}, opset_import: ["": {opset}, "local": 1]>'
    whole = onnx.parser.parse_model(f"{header} g {text}")
    if not whole.functions and all(not each.domain for each in whole.graph.node):
        del whole.opset_import[1]
    for name, values in constants.items():
        array = np.asarray(values)
        is_plain_float = array.dtype == np.float64 and not isinstance(values, np.ndarray)
        whole.graph.initializer.append(
            tensor(array.astype("f4") if is_plain_float else array, name)
        )
    return whole


def session_of(whole, optimized=False):
    """Unless asked, the runtime's own rewrites are off, so that it runs the graph as it is."""
    options = options_for_one_thread()
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = whole.SerializeToString() if isinstance(whole, onnx.ModelProto) else whole
    return onnxruntime.InferenceSession(source, options)


def results(whole, feeds, optimized=False):
    session = session_of(whole, optimized)
    return session.run(None, {each.name: feeds[each.name] for each in session.get_inputs()})


def random_feeds(whole, **lengths):
    """A symbol that is not given has the length 3."""
    random, feeds = np.random.default_rng(0), {}
    for each in whole.graph.input:
        kind = each.type.tensor_type
        shape = [dim.dim_value or lengths.get(dim.dim_param, 3) for dim in kind.shape.dim]
        dtype = helper.tensor_dtype_to_np_dtype(kind.elem_type)
        values = (
            random.standard_normal(shape) if dtype.kind == "f" else random.integers(0, 2, shape)
        )
        feeds[each.name] = np.asarray(values, dtype)
    return feeds


def changed(whole, folder, **options):
    """The result of the passes, once the checker has passed it. `changed.notes` has its notes."""
    path = folder / "out.onnx"
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always")
        tenslate.convert(whole.SerializeToString(), path, force=True, **options)
    changed.notes = "\n".join(str(each.message) for each in notes)
    onnx.checker.check_model(path, full_check=True)
    assert [each for each in tenslate.verify(path).findings if each.severity == "error"] == []
    return onnx.load(path)


def assert_same(ours, theirs, tolerance=0):
    assert type(ours) is type(theirs)
    if isinstance(ours, list):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair, tolerance)
    elif isinstance(ours, np.ndarray) and ours.dtype.kind == "f":
        scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * scale, strict=True)
    elif isinstance(ours, np.ndarray):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    else:
        assert ours == theirs


def assert_equivalent(before, after, tolerance=0, **lengths):
    feeds = random_feeds(before, **lengths)
    assert_same(results(after, feeds), results(before, feeds), tolerance)


def graphs_of(graph):
    yield graph
    for each in graph.node:
        for attribute in each.attribute:
            if attribute.HasField("g"):
                yield from graphs_of(attribute.g)


def ops(whole):
    return " ".join(each.op_type for each in whole.graph.node)


def with_rounding(whole):
    """The model in float32, with each value of a narrow type rounded to that type. ONNX Runtime's
    CPU provider would keep such values in float32, and hide their overflow."""
    whole = onnx.shape_inference.infer_shapes(whole)
    for graph in list(graphs_of(whole.graph)):
        types = {each.name: each.type.tensor_type.elem_type for each in graph.value_info}
        del graph.value_info[:]
        for each in graph.input:
            if each.type.tensor_type.elem_type in NARROW:
                each.type.tensor_type.elem_type = TensorProto.FLOAT
        stored = [attribute.t for each in graph.node for attribute in each.attribute]
        for each in *graph.initializer, *stored:
            if each.data_type in NARROW:
                each.CopyFrom(tensor(numpy_helper.to_array(each).astype("f4"), each.name))
        for index in reversed(range(len(graph.node))):
            each = graph.node[index]
            for attribute in each.attribute:
                if attribute.name == "to" and attribute.i in NARROW:
                    attribute.i = TensorProto.FLOAT
            for position, name in enumerate(each.output):
                if types.get(name) in NARROW:
                    each.output[position], narrow = f"{name} exact", f"{name} narrow"
                    back = helper.make_node("Cast", [narrow], [name], to=TensorProto.FLOAT)
                    there = helper.make_node("Cast", [f"{name} exact"], [narrow], to=types[name])
                    graph.node.insert(index + 1, back)
                    graph.node.insert(index + 1, there)
    return whole
