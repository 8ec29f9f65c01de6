"""Small GGUF files from the gguf package: sound ones of every kind, and one for each fault."""

import hashlib
import struct
from types import SimpleNamespace

import gguf
import numpy as np
from gguf import GGMLQuantizationType as T
from gguf import GGUFValueType as V

PLAIN = {
    T.F32: "<f4",
    T.F16: "<f2",
    T.F64: "<f8",
    T.I8: "i1",
    T.I16: "<i2",
    T.I32: "<i4",
    T.I64: "<i8",
}

# Where a block keeps its float16 scales. IQ1_M, MXFP4 and NVFP4 keep theirs in other forms.
HALF_OFFSETS = {
    **dict.fromkeys([T.Q4_0, T.Q5_0, T.Q8_0, T.IQ4_NL, T.IQ4_XS, T.IQ1_S], (0,)),
    **dict.fromkeys([T.IQ2_XXS, T.IQ2_XS, T.IQ2_S, T.IQ3_XXS, T.IQ3_S], (0,)),
    **dict.fromkeys([T.Q4_1, T.Q5_1, T.Q4_K, T.Q5_K], (0, 2)),
    T.Q2_K: [80, 82],
    T.Q3_K: [108],
    T.Q6_K: [208],
    T.TQ1_0: [52],
    T.TQ2_0: [64],
}
BLOCK_TYPES = sorted([*HALF_OFFSETS, T.IQ1_M, T.MXFP4, T.NVFP4])

# Rows of two blocks that make the random indices reach every code-book entry.
ROWS = {
    T.IQ1_S: 400,
    T.IQ1_M: 400,
    T.IQ2_S: 200,
    T.IQ2_XS: 100,
    T.IQ2_XXS: 50,
    T.IQ3_S: 50,
    T.IQ3_XXS: 25,
}

# Both zeros, the ends of the subnormals, the smallest normal, one, and the largest of each sign.
EDGE_HALVES = np.array([0x0000, 0x8000, 0x0001, 0x03FF, 0x0400, 0x3C00, 0x7BFF, 0xFBFF], "<u2")


def noise(label, count, dtype="u1"):
    size = count * np.dtype(dtype).itemsize
    return np.frombuffer(hashlib.shake_256(label.encode()).digest(size), dtype).copy()


def reals(label, count):
    """Bell-shaped float32 values between -1 and 1."""
    return (noise(label, 4 * count, "<i2").reshape(count, 4).sum(axis=1) / 2**17).astype("<f4")


def ordinary_halves(label, count):
    """Bit patterns of float16 values of either sign, from 2^-11 to 2^-7."""
    return noise(label, count, "<u2") & 0x8FFF | 0x1000


class Tensor:
    """A name, a type, a row-major shape and the stored little-endian bytes."""

    def __init__(self, name, kind, shape, data):
        self.name, self.kind, self.shape, self.data = name, kind, tuple(shape), data.tobytes()

    def values(self):
        if self.kind in PLAIN:
            return np.frombuffer(self.data, PLAIN[self.kind]).astype("<f4")
        return gguf.dequantize(np.frombuffer(self.data, "u1"), self.kind).astype("<f4")


def random_blocks(label, kind, count, edges):
    length, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = noise(label, count * size).reshape(count, size)
    if kind in (T.TQ1_0, T.TQ2_0):  # not every byte is a valid group of ternary digits
        digits = (noise(label, count * length) % 3).astype("<f4") - 1
        blocks = gguf.quantize(digits.reshape(count, length), kind)

    def halves(field):
        return (
            np.roll(EDGE_HALVES, 3 * field) if edges else ordinary_halves(f"{label}/{field}", count)
        )

    if kind == T.IQ1_M:
        words = blocks[:, 48:].copy().view("<u2") & 0x0FFF
        for i in range(4):
            words[:, i] |= (halves(0) >> 4 * i & 15) << 12
        blocks[:, 48:] = words.view("u1")
    elif kind == T.MXFP4:
        blocks[:, 0] = [0, 1, 2, 3, 127, 128, 251, 252] if edges else 116 + blocks[:, 0] % 12
    elif kind == T.NVFP4:
        blocks[:, :4] %= 127
        if edges:
            blocks[:, 0] = [0, 1, 7, 8, 0x38, 0x77, 0x78, 0x7E]
    else:
        for field, offset in enumerate(HALF_OFFSETS[kind]):
            blocks[:, offset : offset + 2] = halves(field).view("u1").reshape(count, 2)
    return blocks


def tensor(name, kind, shape, edges=False):
    label, count = f"{kind.name}/{name}", int(np.prod(shape))
    if kind == T.BF16:
        data = (reals(label, count).view("<u4") >> 16).astype("<u2")
    elif kind in (T.F32, T.F16, T.F64):
        data = reals(label, count).astype(PLAIN[kind])
    elif kind in PLAIN:
        data = noise(label, count, PLAIN[kind])
    else:
        data = random_blocks(label, kind, count // gguf.GGML_QUANT_SIZES[kind][0], edges)
    return Tensor(name, kind, shape, data)


def small_model():
    """No size is a multiple of 32, so padding follows every tensor."""
    return [
        tensor("blk.0.attn_q.weight", T.Q8_0, (3, 64)),
        tensor("blk.0.attn_k.weight", T.Q4_K, (3, 256)),
        tensor("blk.0.attn_v.weight", T.Q4_0, (5, 32)),
        tensor("token_embd.weight", T.F16, (7, 5)),
        tensor("output_norm.weight", T.F32, (5,)),
    ]


def rounding_source():
    """Blocks that show a wrong rounding, tie rule or order of operations in a quantiser."""
    ramp = np.arange(32, dtype="<f4")
    rows = [np.zeros(32), np.full(32, 0.3), np.full(32, -0.3), np.where(ramp == 17, 5, 0)]
    rows += [
        np.where(ramp % 2, 1, -1),
        np.where(ramp % 2, -1, 1),
    ]  # equal magnitudes: the first wins
    for top in (127, -8, -16):  # a scale of exactly 1, all else half-way between two codes
        rows.append(np.where(ramp == 0, top, ramp % 16 - 7.5))
    for top in (15, 31):
        rows.append(np.select([ramp == 0, ramp == 1], [0, top], ramp % top + 0.5))
    rows += [reals("tiny", 32) * np.float32(1e-7), reals("large", 32) * np.float32(6e4)]
    for step in range(1, 244):  # exact ties under an inexact 1/d, as in bfloat16 weights
        low, high = [(-16, 16), (-32, 32), (-7, 23), (-31, 31), (-254, 254)][step % 5]
        units = noise(f"ties/{step}", 32, "<u2").astype(int) % (high - low + 1) + low
        units[:2] = low, high
        rows.append(units * step / 4096)
    return np.array(rows, "<f4")


SCALARS = {
    V.UINT8: [255, 0],
    V.INT8: [-128, 127],
    V.UINT16: [65535, 0],
    V.INT16: [-32768, 32767],
    V.UINT32: [2**32 - 1, 0],
    V.INT32: [-(2**31), 2**31 - 1],
    V.UINT64: [2**64 - 1, 0],
    V.INT64: [-(2**63), 2**63 - 1],
    V.FLOAT32: [float(np.float32(1e-5)), -0.0, float("inf")],
    V.FLOAT64: [0.1, 5e-324, float("-inf")],
    V.BOOL: [True, False],
    V.STRING: ["h\u00e9llo \u4e16\u754c \U0001f999", "", "a\0b", '{% if x %}\n"\\'],
}


def write(path, tensors, metadata=(), alignment=None, architecture="test", **options):
    """Each metadata item is (key, value, type, element type). Gives the first file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = gguf.GGUFWriter(path, architecture, **options)
    if alignment:
        writer.data_alignment = alignment
        writer.add_uint32("general.alignment", alignment)
    for item in metadata:
        writer.add_key_value(*item)
    for t in tensors:
        data = np.frombuffer(t.data, PLAIN.get(t.kind, "i1"))
        writer.add_tensor(t.name, data, raw_shape=t.shape, raw_dtype=t.kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path if path.exists() else min(path.parent.glob(f"{path.stem}-00001-*.gguf"))


class Cases:
    def __init__(self, folder):
        self.folder, self.sound, self.broken = folder, {}, {}
        write_types(self)
        write_containers(self)
        write_broken(self)

    def good(self, name, note, tensors, metadata=(), warning=None, **options):
        path = write(self.folder / f"good/{name}.gguf", tensors, metadata, **options)
        values = {"general.architecture": "test"} | {item[0]: item[1] for item in metadata}
        if "alignment" in options:
            values["general.alignment"] = options["alignment"]
        self.sound[name] = SimpleNamespace(
            path=path, note=note, tensors=tensors, metadata=values, warning=warning
        )
        return path

    def bad(self, name, code, note, tensors=None, **options):
        """Writes a sound file for the caller to damage."""
        path = write(self.folder / f"bad/{name}.gguf", tensors or small_model(), **options)
        self.broken[name] = SimpleNamespace(path=path, code=code, note=note)
        return path


def overwrite(path, position, data):
    with path.open("r+b") as file:
        file.seek(position)
        file.write(data)


def replace(path, old, new):
    content = path.read_bytes()
    assert content.count(old) == 1, old
    path.write_bytes(content.replace(old, new))


def cut(path, size):
    path.write_bytes(path.read_bytes()[:size])


def field_positions(path, name):
    """File positions of a tensor record's first dimension, type and offset."""
    content, key = path.read_bytes(), struct.pack("<Q", len(name)) + name.encode()
    rank_at = content.index(key) + len(key)
    type_at = rank_at + 4 + 8 * struct.unpack_from("<I", content, rank_at)[0]
    return {"row": rank_at + 4, "type": type_at, "offset": type_at + 4}


def add_to_field(path, name, field, amount):
    position = field_positions(path, name)[field]
    (value,) = struct.unpack_from("<I", path.read_bytes(), position)
    overwrite(path, position, struct.pack("<I", value + amount))


def write_types(cases):
    for kind in [*PLAIN, T.BF16]:
        cases.good(f"type_{kind.name.lower()}", "plain elements", [tensor("matrix", kind, (3, 7))])
    for kind in BLOCK_TYPES:
        length = gguf.GGML_QUANT_SIZES[kind][0]
        tensors = [
            tensor("one_block", kind, (length,)),
            tensor("matrix", kind, (ROWS.get(kind, 5), 2 * length)),
            tensor("edge_scales", kind, (2, 4, length), edges=True),
        ]
        cases.good(
            f"type_{kind.name.lower()}",
            "random blocks; edge_scales has zero, tiny and huge scales",
            tensors,
        )
    source = rounding_source()
    tensors = [Tensor("source", T.F32, source.shape, source)]
    for kind in (T.Q4_0, T.Q4_1, T.Q5_0, T.Q5_1, T.Q8_0):
        tensors.append(Tensor(kind.name.lower(), kind, source.shape, gguf.quantize(source, kind)))
    cases.good(
        "rounding", "quantising source must give the stored bytes of each other tensor", tensors
    )


def write_containers(cases):
    model = small_model()
    metadata = [(f"test.{k.name.lower()}", values[0], k, None) for k, values in SCALARS.items()]
    metadata += [
        (f"test.{k.name.lower()}_array", values, V.ARRAY, k) for k, values in SCALARS.items()
    ]
    cases.good(
        "metadata_all_types", "every scalar type, alone and in an array", model[-1:], metadata
    )

    # The gguf package writes no empty array. Dropping 32 bytes keeps the data aligned.
    marker = list(range(200, 232))
    path = cases.good(
        "metadata_empty_array",
        "no elements",
        model[-1:],
        [("test.empty", marker, V.ARRAY, V.UINT8)],
    )
    replace(path, struct.pack("<Q", 32) + bytes(marker), bytes(8))
    cases.sound["metadata_empty_array"].metadata["test.empty"] = []

    nested = [
        ("test.ragged", [[1, 2, 3], [4]], V.ARRAY, V.ARRAY),
        ("test.mixed", [[1], ["a", "b"], [[0.5], [1.5, 2.5]]], V.ARRAY, V.ARRAY),
    ]
    cases.good(
        "metadata_nested",
        "the innermost types are int32, string and float32",
        model[-1:],
        nested,
        "nested_array",
    )
    tokens = [("tokenizer.ggml.tokens", ["<s>", "</s>", "\u0120a"], V.ARRAY, V.STRING)]
    cases.good("no_tensors", "a vocabulary only", [], tokens)

    shapes = [(), (1,), (1, 4), (4, 1), (2, 3, 4), (2, 3, 4, 5), (3, 0)]
    tensors = [tensor(f"shape_{i}", T.F32, shape) for i, shape in enumerate(shapes)]
    tensors += [tensor("n" * 63, T.F32, (2,)), tensor("gewicht.\u00e4/\u91cd", T.F32, (2,))]
    cases.good(
        "shapes_and_names", "ranks 0 to 4, dims of 1 and 0, the longest name, a UTF-8 name", tensors
    )

    cases.good("alignment_8", "the least that the specification allows", model, alignment=8)
    cases.good("alignment_4096", "page alignment", model, alignment=4096)
    cases.good(
        "alignment_1", "no padding; ggml accepts it, the specification does not", model, alignment=1
    )
    cases.good(
        "alignment_24",
        "legal in the specification, not a power of two",
        model,
        (),
        "alignment",
        alignment=24,
    )
    overwrite(cases.good("version_2", "same layout as version 3", model), 4, struct.pack("<I", 2))
    cut(
        cases.good(
            "no_final_padding",
            "ggml reads the header, but not the data in one piece",
            model,
            (),
            "padding",
        ),
        -12,
    )
    plain = [tensor(kind.name.lower(), kind, (2, 3)) for kind in PLAIN]
    cases.good(
        "big_endian",
        "both hashes are of little-endian bytes",
        plain,
        (),
        "big_endian",
        endianess=gguf.GGUFEndian.BIG,
    )
    cases.good("split/model", "three files", model, split_max_tensors=2)
    cases.good(
        "split_bare_first/model",
        "no tensor in the first file",
        model,
        split_max_tensors=3,
        small_first_shard=True,
    )


def write_broken(cases):
    q, k, v = (f"blk.0.attn_{letter}.weight" for letter in "qkv")
    cut(cases.bad("truncated_data", "truncated", f"the download stopped inside {k}"), -500)
    cut(
        cases.bad(
            "truncated_header", "truncated", "the download stopped inside the tensor records"
        ),
        200,
    )
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 270885952\n"
    cases.bad("lfs_pointer", "lfs_pointer", "cloned without Git LFS").write_bytes(pointer.encode())
    overwrite(cases.bad("future_version", "version_too_new", "version 4"), 4, struct.pack("<I", 4))

    add_to_field(
        cases.bad("offsets_overlap", "overlap", f"{k} starts inside {q}"), k, "offset", -32
    )
    add_to_field(
        cases.bad("offset_misaligned", "misaligned", f"{k} starts 2 bytes late"), k, "offset", 2
    )
    add_to_field(
        cases.bad(
            "row_not_whole_blocks",
            "bad_dims",
            "Q4_0 [4, 48]: 6 blocks, but 1.5 in a row",
            [tensor(v, T.Q4_0, (4, 64))],
        ),
        v,
        "row",
        -16,
    )
    add_to_field(
        cases.bad("removed_type", "bad_dtype", f"{v} has type 31, once Q4_0_4_4"),
        v,
        "type",
        31 - T.Q4_0,
    )
    replace(cases.bad("duplicate_tensor", "duplicate_name", f"{q} twice"), v.encode(), q.encode())
    twice = [("test.a", 1, V.UINT32, None), ("test.b", 2, V.UINT32, None)]
    replace(
        cases.bad("duplicate_key", "duplicate_key", "test.a twice", metadata=twice),
        b"test.b",
        b"test.a",
    )
    cases.bad(
        "name_too_long", "name_too_long", "a name of 70 bytes", [tensor("n" * 70, T.F32, (2,))]
    )
    cases.bad(
        "rank_5",
        "bad_dims",
        "a 3-D convolution kernel",
        [tensor("conv.weight", T.F32, (2, 3, 1, 2, 2))],
    )

    path = cases.bad("nan_scale", "bad_scale", f"d of block 1 of {k} is NaN")
    overwrite(path, path.read_bytes().index(small_model()[1].data) + 144, struct.pack("<H", 0x7E00))

    first = cases.bad(
        "split_missing/model", "split_missing", "file 2 of 3 is absent", split_max_tensors=2
    )
    first.with_name("model-00002-of-00003.gguf").unlink()


def language_model(path, layers=8, width=256, settings=(), architecture="llama", names=None):
    """Tensors with the names that decide a mix. It is too small to run."""
    names = names or ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_down"]
    tensors = [
        tensor("token_embd.weight", T.F16, (4, width)),
        tensor("output_norm.weight", T.F32, (width,)),
    ]
    for layer in range(layers):
        tensors += [tensor(f"blk.{layer}.{name}.weight", T.F16, (2, width)) for name in names]
        tensors.append(tensor(f"blk.{layer}.attn_norm.weight", T.F32, (width,)))
    numbers = {
        "block_count": layers,
        "context_length": 64,
        "embedding_length": width,
        "feed_forward_length": width,
        "attention.head_count": 2,
    } | dict(settings)
    metadata = [(f"{architecture}.{key}", value, V.UINT32) for key, value in numbers.items()]
    metadata += [
        (f"{architecture}.attention.layer_norm{kind}_epsilon", 1e-5, V.FLOAT32)
        for kind in ("", "_rms")
    ]
    metadata.append(("general.file_type", 1, V.UINT32))
    return write(path, tensors, metadata, architecture=architecture)


def stored(path):
    """Each tensor's type, row-major shape and bytes, as the gguf package reads them."""
    return {
        t.name: (t.tensor_type, tuple(map(int, t.shape[::-1])), t.data.tobytes())
        for t in gguf.GGUFReader(path).tensors
    }


def keys(path):
    """Each key's types and value, as the gguf package reads them."""
    fields = gguf.GGUFReader(path).fields
    return {k: (f.types, f.contents()) for k, f in fields.items() if not k.startswith("GGUF.")}


def sample(path):
    metadata = [
        ("test.block_count", 1, V.UINT32),
        ("tokens", ["a", "", "bc"], V.ARRAY, V.STRING),
        ("nested", [[1], ["a"]], V.ARRAY, V.ARRAY),
        ("on", True, V.BOOL),
    ]
    tensors = [
        tensor("q", T.Q8_0, (1, 32)),
        tensor("iq", T.IQ1_M, (256,)),
        tensor("weight", T.F16, (2, 256)),
    ]
    write(path, tensors, metadata)
