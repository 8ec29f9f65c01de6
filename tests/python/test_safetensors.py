"""safetensors, against the reference library."""

import json
import random

import ml_dtypes
import numpy as np
import pytest
import safetensors
import tenslate
from arrays import NUMPY_TYPES, noise
from command import cat, findings, ls, refusal, run
from safetensors.numpy import load_file, save_file

ENTRY = '{"dtype":"U8","shape":[2],"data_offsets":[0,2]}'


def framed(header, data=b"ab"):
    header = header.encode() if isinstance(header, str) else header
    return len(header).to_bytes(8, "little") + header + data


def test_types_metadata_order_and_alignment(tmp_path):
    arrays = {name: noise((3, 5), name) for name in NUMPY_TYPES if name != "complex128"}
    arrays |= {"scalar": np.array(1.5), "empty": np.zeros((0, 2), "i2"), 'é"\n': np.ones(1, "u1")}
    np.savez(tmp_path / "in.npz", **arrays)
    run("convert", tmp_path / "in.npz", tmp_path / "a.safetensors")
    run("edit", tmp_path / "a.safetensors", tmp_path / "b.safetensors", "--set-meta", "k=v=\t😀")
    loaded = load_file(tmp_path / "b.safetensors")
    assert {n: (a.dtype, a.shape, a.tobytes()) for n, a in loaded.items()} == {
        n: (a.dtype, a.shape, a.tobytes()) for n, a in arrays.items()
    }
    assert safetensors.safe_open(tmp_path / "b.safetensors", "np").metadata() == {"k": "v=\t😀"}
    assert [tensor["name"] for tensor in ls(tmp_path / "b.safetensors")["tensors"]] == list(arrays)
    content = (tmp_path / "b.safetensors").read_bytes()
    assert all(
        content.index(arrays[n].tobytes()) % arrays[n].itemsize == 0 for n in NUMPY_TYPES[:-1]
    )


@pytest.mark.parametrize(
    ("stored", "name"),
    [
        ("BF16", "bfloat16"),
        ("F8_E4M3", "float8_e4m3fn"),
        ("F8_E4M3FNUZ", "float8_e4m3fnuz"),
        ("F8_E5M2", "float8_e5m2"),
        ("F8_E5M2FNUZ", "float8_e5m2fnuz"),
        ("F8_E8M0", "float8_e8m0fnu"),
        ("F6_E2M3", "float6_e2m3fn"),
        ("F6_E3M2", "float6_e3m2fn"),
        ("F4", "float4_e2m1fn"),
    ],
)
def test_the_types_that_numpy_lacks(tmp_path, stored, name):
    data = bytes(range(1, ml_dtypes.finfo(getattr(ml_dtypes, name)).bits + 1))
    entry = {"dtype": stored, "shape": [2, 4], "data_offsets": [0, len(data)]}
    (tmp_path / "in").write_bytes(framed(json.dumps({"w": entry}), data))
    assert ls(tmp_path / "in")["tensors"][0]["dtype"] == name
    written = run("convert", tmp_path / "in", "-").stdout
    assert safetensors.deserialize(written) == [
        ("w", {"dtype": stored, "shape": [2, 4], "data": data})
    ]


def test_mutated_headers_are_judged_as_the_reference_judges_them():
    header = (
        b'{"__metadata__":{"k":"v\\u00e9\\ud83d\\ude00\\n"}, "a\\/b":{"dtype":"U8","shape":[1, 2],'
        b'"x":[1.5e-3,{"y":null},true,-0],"data_offsets":[0,2]},\n'
        b'"c":{"data_offsets":[2,6],"shape":[],"dtype":"F32"}}  '
    )
    generator, accepted = random.Random(0), 0
    for _ in range(6000):
        changed = bytearray(header)
        at = generator.randrange(len(changed))
        changed[at : at + generator.randrange(2)] = generator.choice(
            [b"", *(bytes([byte]) for byte in b'{}[],:"\\ \n0129.e-udx\0\xc3')]
        )
        content = framed(bytes(changed), b"abcdef")
        try:
            expected = {
                n: (tuple(t["shape"]), t["data"]) for n, t in safetensors.deserialize(content)
            }
        except safetensors.SafetensorError:
            assert not tenslate.verify(content, format="safetensors").ok, changed
            continue
        accepted += 1
        with tenslate.open(content, format="safetensors") as file:
            assert {n: (t.shape, t.numpy().tobytes()) for n, t in file.items()} == expected
            assert dict(file.metadata) == json.loads(changed)["__metadata__"]
    assert accepted > 300


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (framed(f'{{"a":{ENTRY}}}', b"a"), "truncated"),
        (framed(f'{{"a":{ENTRY}}}')[:20], "truncated"),
        (b"\x10\0\0", "truncated"),
        (framed(f'{{"a":{ENTRY}}}', b"abc"), "trailing_data"),
        (framed(f'{{"a":{ENTRY},"b":{ENTRY}}}'), "bad_offsets"),
        (framed(f'{{"a":{ENTRY},"a":{ENTRY}}}'), "duplicate_name"),
        (framed(f'{{"a":{ENTRY.replace("U8", "F32")}}}'), "size_mismatch"),
        (framed(f'{{"a":{ENTRY.replace("U8", "F128")}}}'), "bad_dtype"),
        (framed(f'{{"a":{ENTRY.replace("[2]", "[-2]")}}}'), "bad_header"),
        (framed('{"__metadata__":{"epoch":3}}', b""), "bad_header"),
        (bytes(4096), "bad_header"),
        (b"\xff" * 16, "bad_header"),
    ],
)
def test_faults(tmp_path, content, code):
    (tmp_path / "a.safetensors").write_bytes(content)
    assert [finding["code"] for finding in findings(tmp_path / "a.safetensors")] == [code]


@pytest.fixture
def sharded(tmp_path):
    arrays = {
        f"w{i}": noise((size,), "float32", i) for i, size in enumerate([100, 100, 900, 10, 10])
    }
    np.savez(tmp_path / "in.npz", **arrays)
    run("convert", tmp_path / "in.npz", tmp_path / "in.safetensors")
    run("edit", *[tmp_path / "in.safetensors"] * 2, "--force", "--set-meta", "format=pt")
    done = run(
        "convert", tmp_path / "in.safetensors", tmp_path / "m.safetensors", "--shard-size", "1KB"
    )
    assert "m.safetensors.index.json" in done.err
    return tmp_path / "m.safetensors.index.json", arrays


def test_shards_are_written_as_the_hub_does(sharded):
    index_path, arrays = sharded
    index = json.loads(index_path.read_text())
    assert index["metadata"] == {"total_size": 4480}
    assert list(index["weight_map"].values()) == [
        f"m-0000{number}-of-00003.safetensors" for number in (1, 1, 2, 3, 3)
    ]
    for name, shard in index["weight_map"].items():
        assert load_file(index_path.parent / shard)[name].tobytes() == arrays[name].tobytes()
    assert ls(index_path)["metadata"] == {"format": "pt"}
    assert findings(index_path, status=0) == []


def test_an_index_saved_on_windows_is_read(sharded):
    index_path, arrays = sharded
    index_path.write_bytes(b"\xef\xbb\xbf" + index_path.read_bytes().replace(b"\n", b"\r\n"))
    assert cat(index_path, "w4") == arrays["w4"].tobytes()


def test_a_total_size_in_quotes_is_a_size_and_not_metadata(sharded):
    index_path, _ = sharded
    index_path.write_text(index_path.read_text().replace("4480", '"4481"'))
    assert ls(index_path)["metadata"] == {"format": "pt"}
    assert [finding["code"] for finding in findings(index_path, status=0)] == ["size_mismatch"]


def test_an_index_that_replaces_itself_keeps_its_names(sharded):
    index_path, _ = sharded
    before = {path: path.read_bytes() for path in index_path.parent.iterdir()}
    assert run("convert", index_path, index_path, "--force", "--shard-size", "1KB").err == ""
    assert {path: path.read_bytes() for path in index_path.parent.iterdir()} == before


@pytest.fixture
def hub_checkpoint(tmp_path):
    """As transformers writes it: the index is sorted by name, so the shards come mixed."""
    shards = {"a": 2, "b": 1, "c": 2, "d": 3}
    weight_map = {name: f"m-0000{n}-of-00003.safetensors" for name, n in shards.items()}
    for shard in set(weight_map.values()):
        held = {name: np.ones(4, "f4") for name in shards if weight_map[name] == shard}
        save_file(held, tmp_path / shard, {"format": "pt", "own": shard})
    metadata = {"total_parameters": 16, "total_size": 64, "run": "1"}
    index = {"metadata": metadata, "weight_map": weight_map, "tied": [["a", "b"]]}
    (tmp_path / "m.safetensors.index.json").write_text(json.dumps(index))
    np.savez(tmp_path / "new.npz", c=np.zeros(4, "f4"))
    return tmp_path / "m.safetensors.index.json", index


def test_an_edit_keeps_the_shards_and_all_that_the_index_says(hub_checkpoint, tmp_path):
    path, index = hub_checkpoint
    (out := tmp_path / "out").mkdir()
    run("edit", path, out / path.name, "--weights", tmp_path / "new.npz", "--set-meta", "run=2")
    index["metadata"]["run"] = "2"
    assert json.loads((out / path.name).read_text()) == index
    for name, shard in index["weight_map"].items():
        with safetensors.safe_open(out / shard, "np") as file:
            assert file.metadata() == {"format": "pt", "own": shard, "run": "2"}
            assert file.get_tensor(name).tolist() == [name != "c"] * 4


def test_merging_shards_names_what_only_they_hold(hub_checkpoint, tmp_path):
    path, _ = hub_checkpoint
    lost = "the index's other members, the metadata in which the shards differ"
    assert lost in run("convert", path, tmp_path / "one.safetensors").err
    assert lost in refusal("edit", path, tmp_path / "two.safetensors", "--set-meta", "k=v")


def test_a_cast_keeps_the_shards(hub_checkpoint, tmp_path):
    path, index = hub_checkpoint
    (out := tmp_path / "out").mkdir()
    run("convert", path, out / path.name, "--dtype", "float16")
    index["metadata"]["total_size"] = 32
    assert json.loads((out / path.name).read_text()) == index
    assert findings(out / path.name, status=0) == []


def test_an_edit_in_place_writes_only_the_shards_that_change(hub_checkpoint, tmp_path):
    path, index = hub_checkpoint
    before = {each.name: each.stat().st_ino for each in tmp_path.glob("m-*")}
    assert run("edit", path, path, "--force", "--weights", tmp_path / "new.npz").err == ""
    assert json.loads(path.read_text()) == index
    after = {each.name: each.stat().st_ino for each in tmp_path.glob("m-*")}
    assert after.keys() == before.keys()
    assert [name for name in after if after[name] != before[name]] == [index["weight_map"]["c"]]
    assert cat(path, "c") == bytes(16)
    assert findings(path, status=0) == []


def test_a_shard_is_never_overwritten_by_its_own_model(sharded):
    shard = sharded[0].with_name("m-00002-of-00003.safetensors")
    assert "keeps its data" in refusal("convert", sharded[0], shard, "--force")


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (None, "external_missing"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "lfs_pointer"),
        (framed(f'{{"w2":{ENTRY}}}', b""), "truncated"),
        (b"Entry not found", "unknown_format"),
        (framed("{}", b""), "shard_mismatch"),
    ],
)
def test_a_broken_shard_spoils_only_its_tensors(sharded, content, code):
    index_path, arrays = sharded
    shard = index_path.with_name("m-00002-of-00003.safetensors")
    shard.write_bytes(content) if content else shard.unlink()
    assert [tensor["name"] for tensor in ls(index_path)["tensors"]] == list(arrays)
    assert (findings(index_path)[0]["code"], findings(index_path)[0]["path"]) == (code, "w2")
    assert shard.name in refusal("cat", index_path, "w2")
    assert cat(index_path, "w3") == arrays["w3"].tobytes()


@pytest.mark.parametrize(
    "location", ["../outside.safetensors", "link", "{root}/outside.safetensors"]
)
def test_no_shard_lies_outside_the_folder(tmp_path, location):
    save_file({"w": np.ones(1)}, tmp_path / "outside.safetensors")
    (tmp_path / "model").mkdir()
    (tmp_path / "model/link").symlink_to("../outside.safetensors")
    index = tmp_path / "model/m.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": {"w": location.format(root=tmp_path)}}))
    assert findings(index)[0]["code"] == "external_path"
    assert "outside the model's folder" in refusal("cat", index, "w")
