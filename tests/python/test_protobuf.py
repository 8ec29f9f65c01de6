"""Our protobuf engine and schema, against the reference implementation."""

import random
import struct
import subprocess
import sys

import onnx
import protobuf_engine as engine
import pytest
from command import ROOT
from google.protobuf import text_format
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError
from onnx import AttributeProto, GraphProto, ModelProto, OptionalProto, TensorProto, TypeProto
from onnx_messages import ROOTS, fill, sized, tag, varint

KINDS = ("INT32", "INT64", "UINT64", "ENUM", "FLOAT", "DOUBLE", "STRING", "BYTES", "MESSAGE")
NEWER_THAN_THE_REFERENCE = ("FLOAT6E2M3", "FLOAT6E3M2")


def reference_types(descriptors):
    for descriptor in descriptors:
        yield descriptor
        yield from reference_types(descriptor.nested_types)


REFERENCE = {
    descriptor.full_name: descriptor
    for root in (ModelProto, OptionalProto)
    for descriptor in reference_types(root.DESCRIPTOR.file.message_types_by_name.values())
}


def test_the_schema_has_the_references_fields():
    assert engine.TYPES.keys() == REFERENCE.keys()
    for name, descriptor in REFERENCE.items():
        fields = [each.contents for each in engine.listed(engine.field_at, engine.TYPES[name])]
        assert {
            field.number: (
                field.name.decode(),
                getattr(FieldDescriptor, f"TYPE_{KINDS[field.kind]}"),
                field.repeated,
                field.packed,
                field.oneof and field.oneof.decode(),
                field.message and engine.type_name(field.message).decode(),
                field.enumeration.contents.name.decode() if field.enumeration else None,
            )
            for field in fields
        } == {
            field.number: (
                field.name,
                field.type,
                field.is_repeated,
                field.is_packed,
                field.containing_oneof and field.containing_oneof.name,
                field.message_type and field.message_type.full_name,
                field.enum_type and field.enum_type.full_name,
            )
            for field in descriptor.fields
        }


@pytest.mark.parametrize(
    "stem, reference",
    [
        ("attribute_type", AttributeProto.AttributeType),
        ("tensor_data_type", TensorProto.DataType),
        ("tensor_data_location", TensorProto.DataLocation),
        ("sequence_data_type", onnx.SequenceProto.DataType),
        ("optional_data_type", OptionalProto.DataType),
    ],
)
def test_the_schema_has_the_references_enums(stem, reference):
    ours = engine.declare(f"onnx_{stem}_descriptor", engine.POINTER(engine.Enum))().contents
    values = {ours.value_names[number].decode(): number for number in range(ours.count)}
    for name in set(NEWER_THAN_THE_REFERENCE) - set(reference.keys()):
        values.pop(name, None)
    assert values == dict(reference.items())


def test_the_generated_files_are_current():
    subprocess.run([sys.executable, ROOT / "tools/generate_protobuf.py", "--check"], check=True)


def agrees(kind, data):
    """Whether both accept the bytes. It fails if only one does, or if they read other values."""
    try:
        expected = kind.FromString(data).SerializeToString()
    except DecodeError:
        with pytest.raises(engine.Refused), engine.parsed(kind, data):
            pass
        return False
    with engine.parsed(kind, data) as message, engine.copied(message) as copy:
        # A copy goes through the getters, and has its packed numbers encoded anew.
        assert engine.serialize(copy) == expected, data
        assert engine.equal(message, copy) and engine.hash_of(message) == engine.hash_of(copy)
        written = engine.serialize(message)
        assert len(written) == engine.byte_size(message)
        assert kind.FromString(written).SerializeToString() == expected, data
    return True


def nested(depth, innermost=b""):
    return sized(7, nested(depth - 1, innermost)) if depth else innermost


def groups(depth):
    return tag(99, 3) * depth + tag(99, 4) * depth


ONE = struct.pack("<f", 1)
LEGAL = {
    "empty": (ModelProto, b""),
    "packed dims": (TensorProto, sized(1, b"\x02\xac\x02") + b"\x08\x04" + sized(1, b"")),
    "packed attribute floats": (AttributeProto, sized(7, ONE * 3) + tag(7, 5) + ONE),
    "unpacked floats": (TensorProto, (tag(4, 5) + ONE) * 40),
    "unpacked doubles": (TensorProto, (tag(10, 1) + ONE * 2) * 40),
    "mixed runs": (TensorProto, (sized(7, b"\x01\x02") + b"\x38\xac\x02" + sized(7, b"")) * 9),
    "only empty runs": (TensorProto, sized(4, b"") + sized(5, b"")),
    "data before type": (TensorProto, sized(9, b"ab") + b"\x10\x02\x08\x02"),
    "last scalar wins": (TensorProto, b"\x10\x01\x10\x02" + sized(9, b"a") + sized(9, b"")),
    "messages merge": (ModelProto, sized(7, sized(1, b"")) + sized(7, sized(2, b"g") + b"\x0a\0")),
    "runs merge": (AttributeProto, sized(5, b"\x38\x01") + sized(5, b"\x38\x02" + sized(7, b"\3"))),
    "oneof": (TypeProto, sized(1, b"\x08\x01") + sized(4, b"") + sized(1, sized(2, b""))),
    "unknown of each type": (
        TensorProto,
        b"\xf8\x01\x01" + tag(2**29 - 1, 1) + ONE * 2 + sized(15, b"x" * 5000) + tag(40, 5) + ONE,
    ),
    "unknown group": (TensorProto, tag(20, 3) + b"\x08\x01" + groups(2) + tag(20, 4) + b"\x10\1"),
    "wrong wire type": (TensorProto, sized(2, b"a") + b"\x40\x01" + tag(1, 5) + ONE + b"\x20\1"),
    "closed enum": (TensorProto, b"\x70\x01\x70\x05" + b"\x70" + varint(-1)),
    "enum above 32 bits": (TensorProto, b"\x70" + varint(2**32 + 1)),
    "any data type": (TensorProto, b"\x10\x63"),
    "short negative int32": (
        TensorProto,
        b"\x10" + varint(2**32 - 1) + sized(5, varint(2**32 - 2)),
    ),
    "padded value": (TensorProto, b"\x08" + varint(3, 10) + sized(7, varint(3, 10))),
    "excess bits": (TensorProto, b"\x08" + varint(2**70 - 1) + sized(7, varint(2**70 - 1) * 20)),
    "padded tag and size": (TensorProto, varint(8 << 3 | 2, 5) + varint(1, 5) + b"w"),
    "not UTF-8": (TensorProto, sized(8, b"\xff\x00")),
    "signalling NaN": (TensorProto, sized(4, struct.pack("<I", 0x7F800001))),
    "100 deep": (OptionalProto, nested(100)),
    "100 groups": (OptionalProto, groups(100)),
    "100 deep with groups": (OptionalProto, nested(98, groups(2))),
}

# The bytes of a TensorProto, and the code and the words of our refusal.
ILLEGAL = {
    "field 0": (b"\x00\x01", "malformed", "number 0"),
    "wire type 6": (tag(1, 6), "malformed", "wire type"),
    "wire type 7": (tag(50, 7), "malformed", "wire type"),
    "stray group end": (tag(50, 4), "malformed", "not begun"),
    "mismatched group end": (tag(50, 3) + tag(51, 4), "malformed", "not begun"),
    "open group": (tag(50, 3), "truncated", "ends inside"),
    "11-byte varint": (b"\x08" + varint(1, 11), "malformed", "ten bytes"),
    "11 bytes in a run": (sized(7, b"\x01" * 99 + varint(1, 11)), "malformed", "ten bytes"),
    "11 bytes in packed dims": (sized(1, varint(1, 11)), "malformed", "broken number"),
    "6-byte tag": (varint(8, 6) + b"\x01", "malformed", "tag"),
    "tag above 32 bits": (varint(2**32 + 8) + b"\x01", "malformed", "tag"),
    "6-byte size": (tag(8, 2) + varint(1, 6) + b"w", "malformed", "padded"),
    "odd float run": (sized(4, b"12345"), "malformed", "inside a number"),
    "odd double run": (sized(10, ONE), "malformed", "inside a number"),
    "varint across runs": (sized(7, b"\x80") + sized(7, b"\x01"), "malformed", "inside a number"),
    "size past the end": (tag(9, 2) + varint(2**40), "truncated", "cut download"),
    "size past the parent": (sized(13, b"\x0a\x05a") + b"\x10\x01" * 9, "malformed", "its message"),
    "101 groups": (groups(101), "limit", "100 deep"),
}


@pytest.mark.parametrize("kind, data", LEGAL.values(), ids=LEGAL)
def test_legal_encodings_read_as_in_the_reference(kind, data):
    assert agrees(kind, data)


@pytest.mark.parametrize("data, code, words", ILLEGAL.values(), ids=ILLEGAL)
def test_illegal_encodings_are_refused_by_both(data, code, words):
    assert not agrees(TensorProto, data)
    with pytest.raises(engine.Refused, match=words) as refusal, engine.parsed(TensorProto, data):
        pass
    assert refusal.value.code == code


def test_messages_and_groups_share_the_depth_limit():
    assert not agrees(OptionalProto, nested(101))
    assert not agrees(OptionalProto, nested(99, groups(2)))


def test_a_fault_has_its_path_and_offset():
    data = sized(1, b"") + sized(1, sized(5, sized(5, sized(4, b"123"))))
    with pytest.raises(engine.Refused) as refusal, engine.parsed(GraphProto, data):
        pass
    assert (refusal.value.path, refusal.value.offset) == ("node[1].attribute[0].t.float_data", 10)


def test_every_cut_is_called_truncated():
    data = fill(random.Random(5), ModelProto(graph=GraphProto(name="g")), depth=2)
    data = data.SerializeToString()
    cuts = [data[:size] for size in range(len(data)) if not agrees(ModelProto, data[:size])]
    assert len(cuts) > 100
    for cut in cuts:
        with pytest.raises(engine.Refused, match="truncated"), engine.parsed(ModelProto, cut):
            pass


def test_canonical_input_is_written_byte_for_byte():
    rng = random.Random(1)
    for kind in ROOTS * 50:
        data = fill(rng, kind()).SerializeToString()
        with engine.parsed(kind, data) as message:
            assert engine.serialize(message) == data


def test_the_debug_string_is_text_format():
    rng = random.Random(2)
    for kind, one_line in zip(ROOTS * 10, [True, False, False, True] * 15, strict=True):
        data = fill(rng, kind(), depth=3).SerializeToString()
        with engine.parsed(kind, data) as message:
            text = engine.debug_string(message, one_line)
        assert text_format.Parse(text, kind()).SerializeToString() == data
        assert not (one_line and "\n" in text)


def mutate(rng, data):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at, other = rng.randint(0, len(data)), rng.randint(0, len(data))
        piece = rng.choice(
            [
                rng.randbytes(1),
                tag(rng.randint(0, 33), rng.randint(0, 7)),
                varint(rng.getrandbits(rng.randint(1, 70)), rng.randint(0, 11)),
                data[other : other + rng.randint(0, 20)],
            ]
        )
        # Most changes keep the length, or nearly all would fail on an enclosing size.
        data[at : at + rng.choice([0, *[len(piece)] * 5])] = piece
    return bytes(data)


@pytest.mark.parametrize("kind", ROOTS)
def test_mutated_messages_fare_as_in_the_reference(kind):
    rng = random.Random(kind.__name__)
    accepted = 0
    for _ in range(100):
        data = b"".join(fill(rng, kind(), depth=3).SerializeToString() for _ in range(2))
        accepted += sum(agrees(kind, mutate(rng, data)) for _ in range(40))
    assert 400 < accepted < 3600
