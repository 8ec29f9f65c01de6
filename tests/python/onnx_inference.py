"""Judging inferred types by real values, and verify by onnx's full check and by ONNX Runtime."""

import os
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import tenslate
from onnx import AttributeProto, TensorProto, helper, numpy_helper
from onnx_passes import session_of

BACKEND = Path(onnx.__file__).parent / "backend" / "test" / "data"


def outputs_of(whole):
    """The inferred outputs of the main graph's nodes, by name."""
    source = whole.SerializeToString() if isinstance(whole, onnx.ModelProto) else whole
    with tenslate.open(source, format="onnx") as file:
        return {each.name: each for node in file.nodes if not node.scope for each in node.outputs}


def errors_of(whole, **options):
    findings = tenslate.verify(whole.SerializeToString(), format="onnx", **options).findings
    return [each for each in findings if each.severity == "error"]


def is_resolved(output):
    return output.shape is not None and None not in output.shape


def disagreement(output, actual, symbols):
    """How an inferred type differs from a real value, or None."""
    if isinstance(actual, list):
        return None if not output.dtype or "sequence" in output.dtype else "a sequence"
    if actual is None or (output.dtype or "").startswith("optional"):
        return None
    dtype = "string" if actual.dtype.kind in "OU" else actual.dtype.name
    lengths = output.shape and tuple(
        real if length is None else eval(str(length), {"min": min, "max": max}, symbols)
        for length, real in zip(output.shape, [*actual.shape, *[-1] * 64], strict=False)
    )
    if output.dtype in (dtype, None) and lengths in (actual.shape, None):
        return None
    return f"{output} is really {dtype}{actual.shape}, with {symbols}"


def symbols_of(whole, feeds):
    return {
        dim.dim_param: length
        for each in whole.graph.input
        if isinstance(feeds.get(each.name), np.ndarray)
        for dim, length in zip(
            each.type.tensor_type.shape.dim, feeds[each.name].shape, strict=False
        )
        if dim.dim_param
    }


def all_values(whole, feeds):
    """The value of each output of the main graph's nodes, from a run."""
    exposed = onnx.ModelProto.FromString(whole.SerializeToString())
    names = [name for node in whole.graph.node for name in node.output if name]
    del exposed.graph.output[:], exposed.graph.value_info[:]
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return dict(zip(names, session_of(exposed).run(None, feeds), strict=True))


# ---- onnx's backend models ----


def stored_value(path, declared):
    kind = declared.type.WhichOneof("value")
    if kind == "sequence_type":
        return numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
    if kind == "optional_type":
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(path.read_bytes()))
    return numpy_helper.to_array(onnx.load_tensor(path))


def backend_folders():
    return sorted(path.parent.parent for path in BACKEND.glob("*/*/test_data_set_0/output_0.pb"))


def backend_case(folder):
    """A model, its inputs and its real outputs."""
    whole = onnx.load(folder / "model.onnx")
    stored = {each.name for each in whole.graph.initializer}
    inputs = [each for each in whole.graph.input if each.name not in stored]
    feeds, outputs = (
        {
            each.name: stored_value(folder / "test_data_set_0" / f"{kind}_{index}.pb", each)
            for index, each in enumerate(declared)
        }
        for kind, declared in (("input", inputs), ("output", whole.graph.output))
    )
    return whole, feeds, outputs


def make_constant(whole, feeds):
    """Turns the small inputs after the first into initializers, so that rules see their values."""
    inputs = list(whole.graph.input)
    for each in inputs[len(inputs) > 1 :]:
        array = feeds.get(each.name)
        if each.type.HasField("tensor_type") and array is not None and array.size <= 8:
            whole.graph.initializer.append(numpy_helper.from_array(feeds.pop(each.name), each.name))
            if whole.ir_version > 3:
                whole.graph.input.remove(each)


def make_symbolic(whole, feeds):
    """Gives each length of the inputs a symbol, which equal lengths share."""
    for each in whole.graph.input:
        for dim in each.type.tensor_type.shape.dim if each.name in feeds else ():
            if dim.HasField("dim_value"):
                dim.dim_param = f"n{dim.dim_value}"


# ---- Mutations: the mistakes that people make when they edit a model ----

DTYPES = [TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE, TensorProto.INT32,
          TensorProto.INT64, TensorProto.UINT8, TensorProto.BOOL]  # fmt: skip
OPERATORS = sorted({each.name for each in onnx.defs.get_all_schemas() if not each.domain})


def change_declaration(random, declarations):
    tensor = random.choice(declarations).type.tensor_type
    dims, how = tensor.shape.dim, random.randrange(5)
    if not tensor.elem_type:
        raise IndexError
    if how == 0:
        tensor.elem_type = random.choice(DTYPES)
    elif how == 1:
        dims.insert(random.randint(0, len(dims)), type(tensor.shape).Dimension(dim_value=1))
    elif how == 2:
        dims.remove(random.choice(dims))
    else:
        dim = random.choice(dims)
        dim.dim_value = random.choice([1, dim.dim_value + 1, dim.dim_value * 2])


def change_input(random, whole, node):
    change_declaration(random, whole.graph.input)


def change_output(random, whole, node):
    change_declaration(random, whole.graph.output)


def other_number(random, number):
    return random.choice([0, 1, -1, 2, 7, -9, min(number, 1000) + 1, max(number, -1000) - 1])


def changed_list(random, numbers):
    numbers = list(numbers)
    at = random.choice(range(len(numbers)))
    numbers[at : at + 1] = random.choice(
        [[], [numbers[at]] * 2, *([other_number(random, numbers[at])] for _ in range(3))]
    )
    return numbers


def change_attribute(random, whole, node):
    attribute = random.choice(node.attribute)
    if random.random() < 0.2:
        node.attribute.remove(attribute)
    elif attribute.type == AttributeProto.INT:
        attribute.i = other_number(random, attribute.i)
    elif attribute.type == AttributeProto.INTS:
        attribute.ints[:] = changed_list(random, attribute.ints)
    elif attribute.type == AttributeProto.STRING:
        attribute.s += b"x"
    else:
        attribute.CopyFrom(helper.make_attribute(attribute.name, 1))


def add_attribute(random, whole, node):
    schema = onnx.defs.get_schema(node.op_type, domain=node.domain)
    name = random.choice(sorted({*schema.attributes, "axis"} - {a.name for a in node.attribute}))
    is_list = name in schema.attributes and schema.attributes[name].type == AttributeProto.INTS
    numbers = [other_number(random, 1) for _ in range(random.choice([1, 2, 2, 4]))]
    node.attribute.append(helper.make_attribute(name, numbers if is_list else numbers[0]))


def change_constant(random, whole, node):
    tensor = random.choice([t for t in whole.graph.initializer if t.data_type == TensorProto.INT64])
    array = numpy_helper.to_array(tensor)
    numbers = np.array(changed_list(random, array.ravel().tolist()), np.int64)
    shaped = numbers.reshape(array.shape) if numbers.size == array.size else numbers
    tensor.CopyFrom(numpy_helper.from_array(shaped, tensor.name))


def change_wiring(random, whole, node):
    how, at = random.randrange(5), random.choice(range(len(node.input)))
    if how == 0:
        del node.input[-1]
    elif how == 1:
        node.input.append(node.input[at])
    elif how == 2:
        node.input[at] = ""
    elif how == 3:
        node.output.append("one_more")
    else:
        node.input[at], node.input[0] = node.input[0], node.input[at]


def change_operator(random, whole, node):
    node.op_type = random.choice(OPERATORS)


def change_opset(random, whole, node):
    whole.opset_import[0].version = random.randint(7, onnx.defs.onnx_opset_version())


CHANGES = [
    change_input,
    change_input,
    change_input,
    change_output,
    change_attribute,
    change_attribute,
    add_attribute,
    change_constant,
    change_constant,
    change_wiring,
    change_operator,
    change_opset,
]


def mutant_of(folder, random):
    """A changed model, inputs that suit it, and what was changed."""
    whole, feeds, _ = backend_case(folder)
    if random.random() < 0.6:
        make_constant(whole, feeds)
    while True:
        change, nodes = random.choice(CHANGES), list(whole.graph.node)
        nodes += [inner for node in nodes for each in node.attribute for inner in each.g.node]
        try:
            change(random, whole, random.choice(nodes))
            break
        except IndexError:
            continue
    for each in whole.graph.input:
        tensor = each.type.tensor_type
        if tensor.elem_type and each.name in feeds:
            old = feeds[each.name]
            shape = [d.dim_value if d.HasField("dim_value") else 2 for d in tensor.shape.dim]
            dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            with warnings.catch_warnings(action="ignore"):
                old = np.ones(1) if old.dtype.kind == "O" != dtype.kind else old
                feeds[each.name] = np.resize(old, shape).astype(dtype)
    return whole, feeds, change.__name__


def in_child(job):
    """Whether a job succeeds. The oracles may crash on a broken model, or ask for all memory."""
    with warnings.catch_warnings(action="ignore"):
        child = os.fork()
    if not child:
        try:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            onnxruntime.set_default_logger_severity(4)
            job()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


def passes_full_check(whole):
    return in_child(lambda: onnx.checker.check_model(whole, full_check=True))


def runs(whole, feeds):
    return in_child(lambda: session_of(whole).run(None, feeds))
