"""Small ONNX models, and what the reference implementations make of them."""

import struct

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

onnxruntime.set_default_logger_severity(3)

FLOAT = TensorProto.FLOAT
node = helper.make_node
tensor = numpy_helper.from_array


def value(name, shape=(), data_type=FLOAT):
    return helper.make_tensor_value_info(name, data_type, shape)


def graph(nodes=(), inputs=(), outputs=(), initializers=(), **more):
    return helper.make_graph(nodes, "g", inputs, outputs, initializers, **more)


def model(*parts, ir=10, opset=21, functions=(), **more):
    imports = [helper.make_opsetid("", opset), *[helper.make_opsetid("local", 1)][: len(functions)]]
    return helper.make_model(
        graph(*parts, **more), ir_version=ir, opset_imports=imports, functions=functions
    )


def holding(*initializers, **more):
    """A model whose outputs are copies of its dense and sparse initializers."""
    dense = [each for each in initializers if isinstance(each, TensorProto)]
    scattered = [each for each in initializers if not isinstance(each, TensorProto)]
    described = [(each, each.dims) for each in dense] + [(s.values, s.dims) for s in scattered]
    return model(
        [node("Identity", [each.name], [f"{each.name}.out"]) for each, _ in described],
        [],
        [value(f"{each.name}.out", dims, each.data_type) for each, dims in described],
        dense,
        sparse_initializer=scattered,
        **more,
    )


def sparse(values, indices, dims, name="s", index_type=np.int64):
    return helper.make_sparse_tensor(
        tensor(np.asarray(values, np.float32), name), tensor(np.asarray(indices, index_type)), dims
    )


def external(name, dims, data_type=FLOAT, **keys):
    return TensorProto(
        name=name,
        dims=dims,
        data_type=data_type,
        data_location=TensorProto.EXTERNAL,
        external_data=[{"key": key, "value": str(text)} for key, text in keys.items()],
    )


def branches(then_graph, else_graph, output):
    return node("If", ["condition"], [output], then_branch=then_graph, else_branch=else_graph)


def save(message, path):
    path.write_bytes(message.SerializeToString())
    return path


def weights(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def infer(path, **feeds):
    session = onnxruntime.InferenceSession(path, options_for_one_thread())
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feeds), strict=True))


def options_for_one_thread():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return options


def initializers(path):
    loaded = onnx.load(path)
    return {each.name: numpy_helper.to_array(each) for each in loaded.graph.initializer}


def canonical(array):
    """The canonical bytes of what the onnx package reads."""
    if array.dtype == object:
        texts = [text.encode() for text in array.flat]
        return b"".join(struct.pack("<Q", len(text)) + text for text in texts)
    return tensor(array).raw_data


def sample(data_type, count):
    """Values that cover the range of a type."""
    dtype = helper.tensor_dtype_to_np_dtype(data_type)
    random = np.random.default_rng(data_type)
    if data_type == TensorProto.STRING:
        return np.array(["", "é", "a\0b", "x" * 200] * count, object)[:count]
    if dtype == np.bool_:
        return random.random(count) < 0.5
    if "int" in dtype.name:
        limits = ml_dtypes.iinfo(dtype)
        wide = np.uint64 if limits.min == 0 else np.int64
        values = random.integers(limits.min, limits.max, count, wide, endpoint=True)
        return (values >> random.integers(0, limits.bits, count).astype(wide)).astype(dtype)
    if dtype.kind == "c":
        return (weights(count) + 1j * weights(count, seed=1)).astype(dtype)
    return (abs(weights(count)) if "e8m0" in dtype.name else weights(count)).astype(dtype)


def typed(array, name):
    """The tensor with its values in the typed field."""
    data_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    field = helper.tensor_dtype_to_field(data_type)
    if array.dtype == object:
        return tensor(array, name)
    if array.dtype.kind == "c":
        entries = array.ravel().view(array.real.dtype)
    elif array.dtype.kind in "iu" or field != "int32_data":
        entries = array.ravel()
    else:
        entries = np.frombuffer(canonical(array), f"u{array.itemsize}")
    return TensorProto(
        name=name, dims=array.shape, data_type=data_type, **{field: entries.tolist()}
    )


def varint(number):
    number &= 2**64 - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, payload):
    return varint(number << 3 | 2) + varint(len(payload)) + payload
