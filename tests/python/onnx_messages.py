"""Random ONNX messages of any type, and the pieces of the wire format."""

import math

import onnx
from google.protobuf.descriptor import FieldDescriptor as Field

ROOTS = (
    onnx.ModelProto,
    onnx.TensorProto,
    onnx.SparseTensorProto,
    onnx.SequenceProto,
    onnx.MapProto,
    onnx.OptionalProto,
)


def varint(value, padded_to=0):
    value %= 1 << 64 if value < 0 else 1 << 70
    size = max(1, -(-value.bit_length() // 7), padded_to)
    return bytes(value >> 7 * i & 0x7F | 0x80 * (i + 1 < size) for i in range(size))


def tag(number, wire_type):
    return varint(number << 3 | wire_type)


def sized(number, payload):
    return tag(number, 2) + varint(len(payload)) + payload


def random_value(rng, field):
    if field.type == Field.TYPE_ENUM:
        return rng.choice(field.enum_type.values).number
    if field.type == Field.TYPE_STRING:
        return rng.choice(["", "x", 'a "b"\\', "näme\n", "nul\0", "layer.0/weight" * 3, "Ab" * 90])
    if field.type == Field.TYPE_BYTES:
        return rng.randbytes(rng.choice([0, 1, 2, 3, 40, 100]))
    if field.type in (Field.TYPE_FLOAT, Field.TYPE_DOUBLE):
        return rng.choice([-0.0, 1.0, 1e-40, 1.2345678e20, -math.inf, math.nan, rng.random()])
    bits = 32 if field.type == Field.TYPE_INT32 else 64
    value = rng.getrandbits(rng.randint(1, bits))
    return value - (1 << bits) if value >> bits - 1 and field.type != Field.TYPE_UINT64 else value


def fill(rng, message, depth=4):
    message.SetInParent()
    for field in message.DESCRIPTOR.fields:
        if rng.random() < 0.55 or (field.message_type and not depth):
            continue
        target = getattr(message, field.name)
        if field.message_type and field.is_repeated:
            for _ in range(rng.randint(1, 2)):
                fill(rng, target.add(), depth - 1)
        elif field.message_type:
            fill(rng, target, depth - 1)
        elif field.is_repeated:
            target.extend(random_value(rng, field) for _ in range(rng.randint(1, 5)))
        else:
            setattr(message, field.name, random_value(rng, field))
    return message
