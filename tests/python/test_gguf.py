"""Reading, verifying, comparing, writing and editing GGUF, against the gguf package."""

import json
import os
import struct
from pathlib import Path

import gguf
import gguf_cases
import numpy as np
import pytest
import tenslate
from command import cat, findings, ls, refusal, run
from gguf_cases import T, V, keys, small_model, stored, tensor, write
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

pytestmark = pytest.mark.usefixtures("in_folder")


@pytest.fixture
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return gguf_cases.Cases(tmp_path_factory.mktemp("gguf"))


def differences(a, b):
    return json.loads(run("diff", a, b, "--json", status=1).out)["differences"]


def test_every_sound_case_reads_bit_for_bit(cases):
    for name, case in cases.sound.items():
        with tenslate.open(case.path) as file:
            assert file.format == "gguf" and file.metadata_values == case.metadata, name
            assert list(file) == [t.name for t in case.tensors], name
            for t in case.tensors:
                is_encoded = t.kind in gguf_cases.BLOCK_TYPES
                assert file[t.name].encoding == (t.kind.name.lower() if is_encoded else None)
                assert file[t.name].shape == t.shape
                assert file[t.name].numpy().astype("<f4").tobytes() == t.values().tobytes(), name
        found = {(f.severity, f.code) for f in tenslate.verify(case.path, finite=True).findings}
        assert found == ({("warning", case.warning)} if case.warning else set()), name


@pytest.mark.parametrize("level", ["portable", "avx2"])
def test_every_cpu_decodes_alike(cases, level):
    tensors = [t for name, c in cases.sound.items() if name.startswith("type_") for t in c.tensors]
    blocks = [t for t in tensors if t.kind in gguf_cases.BLOCK_TYPES]
    named = [
        gguf_cases.Tensor(str(i), t.kind, t.shape, np.frombuffer(t.data, "u1"))
        for i, t in enumerate(blocks)
    ]
    write(Path("all.gguf"), named)
    run(
        "convert",
        "all.gguf",
        "all.safetensors",
        "--dtype",
        "float32",
        env=os.environ | {"TENSLATE_CPU": level},
    )
    decoded = load_file("all.safetensors")
    assert all(decoded[t.name].tobytes() == t.values().tobytes() for t in named)


def test_types_that_the_gguf_package_cannot_decode():
    rng = np.random.default_rng(0)
    bits, codes = rng.integers(0, 256, 16, "u1"), rng.integers(-128, 128, 256, "i1")
    half = np.float16(0.5).tobytes()
    pairs = (bits[:, None] >> np.arange(0, 8, 2) & 3).ravel()
    for number, block, levels in [
        (41, half + bits.tobytes(), np.unpackbits(bits, bitorder="little") * 2.0 - 1),
        (42, half + bits.tobytes(), pairs - 1.0),
        (9, half + half + codes[:32].tobytes(), codes[:32]),
        (15, np.float32(0.5).tobytes() + codes.tobytes() + bytes(32), codes),
    ]:
        record = struct.pack("<Q1sIQIQ", 1, b"w", 1, len(levels), number, 0)
        header = (struct.pack("<4sIQQ", b"GGUF", 3, 1, 0) + record).ljust(64, b"\0")
        assert np.array_equal(tenslate.load(header + block)["w"], levels * 0.5)


def test_every_broken_case_is_found(cases):
    for name, case in cases.broken.items():
        errors = {f["code"] for f in findings(case.path, "--finite") if f["severity"] == "error"}
        assert errors - {"not_finite"} == {case.code}, name


def test_a_bad_scale_is_located(cases):
    path = cases.broken["nan_scale"].path
    (found,) = [f for f in findings(path, "--finite") if f["code"] == "bad_scale"]
    assert found["name"] == "blk.0.attn_k.weight"
    assert path.read_bytes()[found["offset"] :][:2] == struct.pack("<H", 0x7E00)


def test_an_unknown_type_spoils_only_its_tensor(cases):
    path = cases.broken["removed_type"].path
    assert [t["name"] for t in ls(path)["tensors"] if "fault" in t] == ["blk.0.attn_v.weight"]
    assert cat(path, "blk.0.attn_k.weight") == small_model()[1].values().tobytes()
    assert "number 31" in refusal("convert", path, "out.gguf")
    run("convert", path, "out.gguf", "--exclude", "*attn_v*")
    assert len(stored("out.gguf")) == 4


def test_slices_and_casts_are_plain():
    source = tensor("w", T.Q4_K, (6, 512))
    w, values = tenslate.open(write(Path("m.gguf"), [source]))["w"], source.values().reshape(6, 512)
    assert (w.dtype, w.encoding) == ("float32", "q4_k")
    for part, expected in [
        (w[2:4], values[2:4]),
        (w[::2, 3:300:7], values[::2, 3:300:7]),
        (w.transpose(), values.T),
        (w.astype("float32"), values),
        (w.astype("float64"), values),
    ]:
        assert part.encoding is None and np.array_equal(part.numpy(), expected)


def test_ls_shortens_long_arrays():
    tokens = [f"t{i}" for i in range(50000)]
    write(
        Path("m.gguf"), small_model(), [("tokens", tokens, V.ARRAY, V.STRING), ("n", 7, V.UINT16)]
    )
    listing = ls("m.gguf")
    assert listing["metadata"]["tokens"].endswith('"t7", ... 50000 in all]')
    assert listing["metadata_types"] == {"tokens": "string[50000]", "n": "uint16"}
    assert [t["encoding"] for t in listing["tensors"]] == ["q8_0", "q4_k", "q4_0", None, None]
    text = run("ls", "m.gguf").out
    assert len(text) < 1000 and "q4_k" in text and "432 bytes" in text
    assert tenslate.open("m.gguf").metadata_values["tokens"] == tokens


def test_a_copy_is_the_same_file_and_an_edit_keeps_its_form(cases):
    for name, case in cases.sound.items():
        if "/" in name:
            continue
        original = case.path.read_bytes()
        tenslate.edit(
            case.path, "edited.gguf", set_meta={"general.architecture": "test"}, force=True
        )
        assert Path("edited.gguf").read_bytes() == original + bytes(
            12 * (name == "no_final_padding")
        ), name
        tenslate.convert(case.path, "copy.gguf", force=True)
        assert tenslate.diff(case.path, "copy.gguf").equal, name
        assert Path("copy.gguf").read_bytes()[:8] == b"GGUF\3\0\0\0"


def test_both_byte_orders():
    from gguf.scripts import gguf_convert_endian

    tensors = [tensor(k.name, k, (2, 256)) for k in (T.F32, T.F16, T.Q4_0, T.Q8_0, T.Q4_K, T.Q6_K)]
    metadata = [
        ("a", [1.5, 2], V.ARRAY, V.FLOAT32),
        ("b", ["x", "yz"], V.ARRAY, V.STRING),
        ("c", 3, V.UINT16),
    ]
    little, big = (
        write(Path("little.gguf"), tensors, metadata),
        write(Path("big.gguf"), tensors, metadata),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("builtins.input", lambda prompt: "YES")
        arguments = type("Arguments", (), {"order": "big", "dry_run": False})
        gguf_convert_endian.convert_byteorder(gguf.GGUFReader(big, "r+"), arguments)
    run("convert", little, "to_big.gguf", "--to", "gguf:big-endian")
    run("convert", big, "to_little.gguf")
    assert Path("to_big.gguf").read_bytes() == big.read_bytes() != little.read_bytes()
    assert Path("to_little.gguf").read_bytes() == little.read_bytes()


def test_other_formats_need_dtype_and_get_json():
    model = small_model()
    write(
        Path("m.gguf"), model, [("list", list(range(20)), V.ARRAY, V.INT32), ("on", True, V.BOOL)]
    )
    assert "'blk.0.attn_k.weight' is q4_k; --dtype" in refusal("convert", "m.gguf", "m.safetensors")
    run("convert", "m.gguf", "m.safetensors", "--dtype", "float32")
    with safe_open("m.safetensors", "np") as file:
        assert (
            json.loads(file.metadata()["list"]) == list(range(20))
            and file.metadata()["on"] == "true"
        )
        assert all(file.get_tensor(t.name).tobytes() == t.values().tobytes() for t in model)
    assert {d["kind"] for d in differences("m.gguf", "m.safetensors")} == {"dtype"}


def test_plain_tensors_get_a_note_and_ggmls_limits():
    w = np.arange(6, dtype="f4").reshape(2, 3)
    save_file({"w": w}, "w.safetensors", {"general.alignment": "64", "k": "1"})
    assert "llama.cpp also needs" in run("convert", "w.safetensors", "w.gguf").err
    assert stored("w.gguf") == {"w": (T.F32, (2, 3), w.tobytes())}
    assert keys("w.gguf") == {"general.alignment": ([V.UINT32], 64), "k": ([V.STRING], "1")}
    np.savez("x.npz", **{"n" * 64: w, "deep": w.reshape(1, 1, 1, 2, 3)})
    message = refusal("convert", "x.npz", "x.gguf")
    assert "1 to 63 bytes" in message and "rank 5" in message


def test_dtype_leaves_what_llama_cpp_needs_in_float32():
    gguf_cases.language_model(Path("m.gguf"), layers=1)
    assert "2 tensors" in run("convert", "m.gguf", "out.gguf", "--dtype", "bfloat16").err
    kinds = {name: kind for name, (kind, _, _) in stored("out.gguf").items()}
    assert all(kind == (T.F32 if "norm" in name else T.BF16) for name, kind in kinds.items())
    assert keys("out.gguf")["general.file_type"][1] == gguf.LlamaFileType.MOSTLY_BF16


def test_diff_compares_whole_values_and_their_types():
    tokens = [f"t{i}" for i in range(100)]
    write(Path("a.gguf"), [], [("tokens", tokens, V.ARRAY, V.STRING), ("n", 7, V.UINT32)])
    tokens[90] = "other"
    write(Path("b.gguf"), [], [("tokens", tokens, V.ARRAY, V.STRING), ("n", 7, V.INT32)])
    assert [
        (d["name"], d["part"], d["before"], d["after"]) for d in differences("a.gguf", "b.gguf")
    ] == [
        ("tokens", "element 90", '"t90"', '"other"'),
        ("n", "type", "uint32", "int32"),
    ]


def test_diff_tells_a_stray_byte_from_its_spelling():
    for name, token in [("a.gguf", b"\xff"), ("b.gguf", b"\\xff")]:
        write(Path(name), [], [("tokens", [token], V.ARRAY, V.STRING)])
    assert [d["name"] for d in differences("a.gguf", "b.gguf")] == ["tokens"]


# ---- Edits ----


def test_an_edit_keeps_each_keys_type(cases):
    path = cases.sound["metadata_all_types"].path
    before = keys(path)
    changes = {
        "test.uint8": ("7", 7),
        "test.int64": (" -5\n", -5),
        "test.uint64": (str(2**64 - 2), 2**64 - 2),
        "test.float32": ("1e6", 1e6),
        "test.bool": ("False", False),
        "test.string": ("12", "12"),
        "test.int16_array": ("[1, -2,3]", [1, -2, 3]),
        "test.string_array": ('["a,", "\\u00e9"]', ["a,", "é"]),
        "test.bool_array": ("[false]", [False]),
    }
    run(
        "edit",
        path,
        "out.gguf",
        *(f"--set-meta={key}={text}" for key, (text, _) in changes.items()),
    )
    expected = before | {key: (before[key][0], value) for key, (_, value) in changes.items()}
    assert list(keys("out.gguf").items()) == list(expected.items())
    for wrong in (
        "uint8=256",
        "uint32=-1",
        "int32=1.5",
        "float32=1e39",
        "bool=yes",
        "int8=",
        "int8_array=1",
        "int8_array=[1,]",
        "string_array=[1]",
    ):
        assert "takes" in refusal("edit", path, "no.gguf", "--set-meta", f"test.{wrong}")


def test_a_new_key_gets_the_type_that_is_named_or_usual():
    write(Path("m.gguf"), small_model())
    given = [
        "tokenizer.ggml.eot_token_id=2",
        "test.rope.freq_base=1e4",
        "a=1",
        "b:int8=1",
        'c:string[]=["x"]',
        "general.alignment=256",
    ]
    run("edit", "m.gguf", "out.gguf", *(f"--set-meta={pair}" for pair in given))
    assert list(keys("out.gguf").values())[1:] == [
        ([V.UINT32], 2), ([V.FLOAT32], 1e4), ([V.STRING], "1"), ([V.INT8], 1),
        ([V.ARRAY, V.STRING], ["x"]), ([V.UINT32], 256),
    ]  # fmt: skip
    assert stored("out.gguf") == stored("m.gguf") and not findings("out.gguf", status=0)
    for wrong in ("general.alignment=24", "split.count=2", "tokenizer.ggml.bos_token_id=x"):
        refusal("edit", "m.gguf", "no.gguf", "--set-meta", wrong)
    run("edit", "m.gguf", "odd.gguf", "--set-meta", "test.context_length:int32=8")
    assert [f["code"] for f in findings("odd.gguf", status=0)] == ["key_type"]


def test_weights_and_names_are_edited_around_untouched_blocks():
    write(Path("m.gguf"), small_model())
    norm = np.arange(5, dtype="f4")
    tenslate.edit(
        "m.gguf",
        "out.gguf",
        weights={"output_norm.weight": norm},
        rename={"blk.0.attn_k.weight": "k"},
    )
    expected = stored("m.gguf") | {"output_norm.weight": (T.F32, (5,), norm.tobytes())}
    expected["k"] = expected.pop("blk.0.attn_k.weight")
    assert stored("out.gguf") == expected


@pytest.mark.parametrize(
    "name",
    [
        "m.gguf",
        "m.safetensors",
        "m.safetensors.index.json",
        "m.onnx",
        "m.pb",
        "m.arrow",
        "m.tensor",
    ],
)
def test_keys_are_deleted_and_read_from_files_in_every_format(name):
    tenslate.save(name, {"w": np.ones((2, 2), "f4")}, metadata={"a": "1", "b": "2", "c": "3"})
    template = "{% for m in messages %}\r\né {{ m }}\n"
    Path("chat.jinja").write_bytes(template.encode("utf-8-sig"))
    run(
        "edit",
        name,
        name,
        "--force",
        "--delete-meta",
        "a",
        "--set-meta",
        "b=@chat.jinja",
        "--set-meta",
        "d=@@me",
    )
    assert ls(name)["metadata"] == {"b": template, "c": "3", "d": "@me"}
    assert "matches no key" in refusal("edit", name, name, "--force", "--delete-meta", "a")
    assert "nowhere" in refusal("edit", name, name, "--force", "--set-meta", "b=@nowhere")
    tenslate.edit(name, name, force=True, delete_meta=["b", "d"], set_meta={"c": "@text"})
    assert ls(name)["metadata"] == {"c": "@text"}


# ---- Splits ----


def files():
    return sorted(os.listdir())


def test_splitting_and_merging():
    gguf_cases.language_model(Path("m.gguf"), layers=2)
    assert "s-00001-of-00004.gguf" in run("convert", "m.gguf", "s.gguf", "--shard-size", "6000").err
    splits = files()[1:]
    assert len(splits) == 4 and all(os.path.getsize(name) <= 6000 for name in splits)
    assert {k: v for name in splits for k, v in stored(name).items()} == stored("m.gguf")
    for number, name in enumerate(splits):
        assert keys(name) == ({} if number else keys("m.gguf")) | {
            "split.no": ([V.UINT16], number),
            "split.count": ([V.UINT16], 4),
            "split.tensors.count": ([V.INT32], 16),
        }
    run("verify", "--strict", *splits)
    run("diff", "m.gguf", splits[0])
    run("convert", splits[0], "merged.gguf")
    assert Path("merged.gguf").read_bytes() == Path("m.gguf").read_bytes()
    assert "the other splits" in run("convert", splits[1], "part.gguf").err


def test_an_edit_in_place_leaves_the_other_splits_alone():
    first = write(Path("m.gguf"), small_model(), split_max_tensors=2)
    inodes = [os.stat(name).st_ino for name in files()]
    run("edit", first, first, "--force", "--set-meta", "general.name=x")
    assert [os.stat(name).st_ino for name in files()][1:] == inodes[1:]
    tenslate.edit(first, first, force=True, weights={"output_norm.weight": np.ones(5, "f4")})
    assert len(files()) == 3 and os.stat(files()[1]).st_ino == inodes[1]
    assert cat(first, "output_norm.weight") == np.ones(5, "f4").tobytes()
    assert keys(first)["general.name"][1] == "x"


def test_new_splits_replace_the_old():
    source = gguf_cases.language_model(Path("in/m.gguf"), layers=2)
    run("convert", source, "m.gguf")
    refusal("convert", source, "m.gguf", "--shard-size", "6000")
    for size, count in [(6000, 4), (6000, 4), (10000, 2)]:
        run("convert", source, "m.gguf", "--shard-size", size, "--force")
        assert files()[1:] == [f"m-{i + 1:05}-of-{count:05}.gguf" for i in range(count)]
        run("diff", source, files()[1])


def test_missing_and_foreign_splits_stop_a_job():
    first = write(Path("m.gguf"), small_model(), split_max_tensors=2)
    Path("renamed.gguf").write_bytes(first.read_bytes())
    assert "several splits" in refusal("convert", "renamed.gguf", "out.gguf")
    os.replace("m-00003-of-00003.gguf", "m-00002-of-00003.gguf")
    assert [f["code"] for f in findings(first)] == ["split_mismatch", "split_missing"]
    assert "m-00003-of-00003.gguf" in run("ls", first).err
    refusal("convert", first, "out.gguf")
    refusal("diff", first, first)


def test_a_later_version_of_the_blocks_is_reported():
    write(Path("m.gguf"), small_model())
    run("edit", "m.gguf", "new.gguf", "--set-meta", "general.quantization_version=3")
    assert [f["code"] for f in findings("new.gguf", status=0)] == ["version_too_new"]


def test_a_split_whose_count_is_no_number_is_not_taken_for_the_whole_model():
    write(Path("m.gguf"), small_model(), [("split.count", "3", gguf.GGUFValueType.STRING, None)])
    assert [f["code"] for f in findings("m.gguf")] == ["split_mismatch"]
    refusal("convert", "m.gguf", "out.gguf")
