"""PyTorch's files. heavy/test_torch_real.py compares with PyTorch itself."""

import pickle
import types
import zipfile
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
import tenslate
import torch_files
from command import findings, ls, measured, refusal, run
from safetensors import safe_open
from torch_files import RAMP, Global, Storage, oddities, rebuild, save, tensor, training, view

TRAINED = {
    "model.embed": RAMP.reshape(2, 3),
    "model.head": RAMP.reshape(2, 3),
    "model.turned": [[1, 4], [2, 5]],
    "model.bias": [0, 1],
    "adam.state.0.exp_avg": RAMP / 2,
}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_holds(path, expected):
    with tenslate.open(path) as file:
        assert list(file) == list(expected)
        for name, values in expected.items():
            np.testing.assert_array_equal(file[name].to_layout("dense").numpy(), values)


def codes(path, *options, status=1):
    return [finding["code"] for finding in findings(path, *options, status=status)]


def storage_count(path):
    return sum("/data/" in name for name in zipfile.ZipFile(path).namelist())


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_every_kind_of_tensor(protocol, method):
    assert_holds(save("t.pt", training(), protocol, method), TRAINED)
    odd = {
        "q": [[-2, -0.5], [0.5, 1]],
        "neg": [0, -2, -4],
        "coo": [[0, 2, 0], [0, 0, 1]],
        "csr": [[0, 0, 1], [2, 0, 0]],
        "array": RAMP.reshape(2, 3) * 100,
    }
    assert_holds(save("o.pt", oddities(), protocol, method), odd)


def test_roles_and_plain_values():
    listing = ls(save("t.pt", training()))
    assert [row["role"] for row in listing["tensors"]] == ["weight"] * 4 + ["state"]
    values = tenslate.open("t.pt").metadata_values
    assert list(values.pop("adam.param_groups.0.betas")) == [0.5, 0.25]
    assert values == {
        "epoch": 3,
        "note": "é",
        "adam.param_groups.0.lr": 0.5,
        "adam.param_groups.0.amsgrad": False,
        "adam.param_groups.0.fused": None,
    }
    seeds = ls(save("o.pt", oddities()))["metadata"]
    assert seeds == {"seed.0": hex(2**70), "seed.1": "[255]", "seed.2": "1.5"}


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_a_plain_pickle_of_arrays(protocol):
    large = np.random.default_rng(0).standard_normal((700, 900)).astype(">f4")
    cube = np.arange(24).reshape(2, 3, 4).transpose(1, 2, 0)
    value = {"o": types.SimpleNamespace(large=large), "turned": large.T, "cube": cube}
    Path("a.pkl").write_bytes(pickle.dumps(value | {"raw": b"\xe9" * 5000}, protocol))
    assert_holds("a.pkl", {"o.large": large, "turned": large.T, "cube": cube, "raw": [0xE9] * 5000})


def test_a_call_is_reported_and_never_made():
    save("c.pt", {"w": tensor(RAMP), "call": Global("io.open")("marker", "w")})
    assert "io.open" in ls("c.pt")["imports"]
    assert "io.open" in tenslate.open("c.pt").imports
    assert "io.open" in run("ls", "c.pt").out
    [warning] = findings("c.pt", status=0)
    assert (warning["severity"], warning["code"]) == ("warning", "import")
    assert "io.open" in warning["message"]
    assert codes("c.pt", "--strict") == ["import"]
    assert "safe" not in run("verify", "c.pt").out
    assert "io.open" in run("convert", "c.pt", "clean.pt").err
    assert findings("clean.pt", status=0) == []
    assert not Path("marker").exists()


def test_diff_compares_the_classes_of_objects():
    for name, kinds in {"a.pt": ["ReLU", "Tanh"], "b.pt": ["Tanh", "ReLU"]}.items():
        save(name, [tensor(RAMP), *(Global(f"torch.nn.{kind}")() for kind in kinds)])
    assert [each.name for each in tenslate.diff("a.pt", "b.pt").differences] == ["1", "2"]


def test_shards():
    save("t.pt", training())
    run("convert", "t.pt", "pytorch_model.bin", "--shard-size", "50")
    assert ls("pytorch_model-00001-of-00002.bin")["format"] == "torch"
    listing = ls("pytorch_model.bin.index.json")
    assert "torch.FloatStorage" in listing["imports"]
    run("diff", "t.pt", "pytorch_model.bin.index.json")


def test_a_sparse_tensor_counts_in_a_shard_as_it_is_stored():
    tensors = {name: scipy.sparse.eye_array(1000, format="csr") for name in "abc"}
    tenslate.save("pytorch_model.bin.index.json", tensors, shard_size="55KB")
    sizes = [path.stat().st_size for path in sorted(Path().glob("*-of-*.bin"))]
    assert sizes == pytest.approx([48_000, 24_000], abs=3000)


def test_what_has_no_values_is_listed_and_says_so():
    inner = tensor(RAMP)
    value = {
        "meta": rebuild("meta_tensor_no_storage")(Global("torch.float32"), (3, 4), (4, 1), False),
        "nested": rebuild("nested_tensor")(inner, None, None, None),
        "words": np.array(["a"]),
    }
    rows = ls(save("m.pt", value))["tensors"]
    assert [row["name"] for row in rows] == ["meta", "nested", "words", "storages.0"]
    assert rows[0]["shape"] == [3, 4] and "no values" in rows[0]["fault"]
    assert "no values" in refusal("convert", "m.pt", "m.safetensors")


def test_names_that_collide():
    save("n.pt", {"a.b": tensor([1]), "a": {"b": tensor([2])}, "x.y": 1, "x": {"y": 2}})
    assert [array.item() for array in tenslate.load("n.pt").values()] == [1, 2]
    assert list(ls("n.pt")["metadata"].values()) == ["1", "2"]


@pytest.mark.parametrize(
    ("broken", "code"),
    [
        (view(Storage(RAMP, count=7), 0, (6,), (1,)), "size_mismatch"),
        (view(Storage(RAMP), 1, (6,), (1,)), "size_mismatch"),
        (view(Storage(RAMP), 5, (6,), (-1,)), "size_mismatch"),
        (view(Storage(RAMP), 0, (3, 3), (2**62, 2**62)), "size_mismatch"),
        (view(Storage(RAMP, count=2**60), 0, (2**60,), (1,)), "size_mismatch"),
        (view(Storage(RAMP), 0, (2**20, 2**20), (0, 0)), "limit"),
        (view(Storage(RAMP), 0, (1,) * 65, (1,) * 65), "limit"),
        (view(None, 0, (1,), (1,)), "bad_pickle"),
    ],
)
def test_a_broken_tensor_spoils_only_itself(broken, code):
    save("b.pt", {"bad": broken, "good": tensor(RAMP)})
    assert [(each["name"], each["code"]) for each in findings("b.pt")] == [("bad", code)]
    assert "bad" in refusal("convert", "b.pt", "b.npz")
    assert run("cat", "b.pt", "good").stdout == RAMP.tobytes()


def test_checksums():
    content = Path(save("t.pt", {"w": tensor(RAMP)})).read_bytes()
    Path("t.pt").write_bytes(content.replace(RAMP.tobytes(), RAMP[::-1].tobytes()))
    assert codes("t.pt") == ["checksum"]
    assert "CRC" in refusal("convert", "t.pt", "t.safetensors")
    assert "CRC" in refusal("edit", "t.pt", "e.pt", "--set-meta", "k=v")
    for member in zipfile.ZipFile("t.pt").infolist():
        content = content.replace(member.CRC.to_bytes(4, "little"), bytes(4))
    Path("t.pt").write_bytes(content)
    assert findings("t.pt", status=0) == []


def test_a_cut_download_is_called_that():
    for content in Path(save("t.pt", training())).read_bytes(), torch_files.legacy(training()):
        for size in 60, len(content) - 9:
            Path("pytorch_model.bin").write_bytes(content[:size])
            assert "truncated" in codes("pytorch_model.bin")


def test_two_pickles_of_one_name_are_refused():
    torch_files.write_archive("d.pt", {"data.pkl": b"\x80\x02}.", "DATA.pkl": b"\x80\x02]."})
    assert codes("d.pt") == ["duplicate_name"]


def test_a_cycle_is_listed_once():
    value = {"w": tensor(RAMP), "list": []}
    value["list"].append(value)
    assert_holds(save("c.pt", value), {"w": RAMP})
    run("edit", "c.pt", "e.pt", "--rename", "w=v")
    assert_holds("e.pt", {"v": RAMP})


def doubled(leaf):
    for _ in range(60):
        leaf = [leaf, leaf]
    return torch_files.pickled(leaf)[0]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (doubled(tensor(RAMP)), "multiplies its paths"),
        (doubled("x" * 100_000), "multiplies its paths"),
        (doubled(list(range(10_000))), "multiplies its paths"),
        (b"\x80\x02" + b"]" * 100_000 + b"a" * 99_999 + b".", "nested more than 256"),
        (b"\x80\x04\x8e" + (2**62).to_bytes(8, "little") + b".", "truncated"),
        (b"\x80\x02Nr\xff\xff\xff\xff.", "memo index"),
        (b"\x80\x02" + b"N" * 20_000_000 + b".", "inflates"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_limits(data, words):
    torch_files.write_archive("l.pt", {"data.pkl": data}, zipfile.ZIP_DEFLATED)
    assert words in refusal("ls", "l.pt")
    measured("ls l.pt", most_mib=256, status=2)


def test_views_may_not_repeat_a_storage_without_end():
    save("r.pt", [view(Storage(RAMP), 0, (2**27,), (0,))] * 100)
    assert set(codes("r.pt")) == {"limit"}


def test_a_conversion_keeps_nesting_and_ties():
    save("t.pt", training())
    assert run("convert", "t.pt", "half.pt", "--dtype", "float16").err == ""
    assert_holds("half.pt", TRAINED)
    assert storage_count("half.pt") == 4
    run("convert", "t.pt", "model.pt", "--role", "weight")
    assert ls("model.pt")["metadata"] == ls("t.pt")["metadata"]
    assert (RAMP / 2).tobytes() not in Path("model.pt").read_bytes()


def test_the_weights_go_without_the_optimizers_settings():
    save("t.pt", training())
    run("convert", "t.pt", "w.safetensors", "--role", "weight")
    assert ls("w.safetensors")["metadata"] == {"format": "pt", "epoch": "3", "note": "é"}
    run("convert", "t.pt", "all.safetensors", "--role", "weight", "--role", "state")
    assert ls("all.safetensors")["metadata"]["adam.param_groups.0.lr"] == "0.5"


def test_an_index_counts_the_values_that_a_sparse_tensor_stores():
    tenslate.save("s.pt.index.json", {"a": scipy.sparse.eye_array(1000, dtype="f")})
    assert '"total_size": 4000\n' in Path("s.pt.index.json").read_text()
    assert findings("s.pt.index.json", status=0) == []


def test_safetensors_get_the_framework():
    save("pytorch_model.bin", OrderedDict(w=tensor(RAMP)))
    assert run("convert", "pytorch_model.bin", "model.safetensors").err == ""
    assert safe_open("model.safetensors", "np").metadata() == {"format": "pt"}
    run("convert", "model.safetensors", "pytorch_model-2.bin")
    assert ls("pytorch_model-2.bin")["format"] == "torch"
    for other in "model.safetensors", "pytorch_model-2.bin":
        run("diff", "pytorch_model.bin", other)
    Path("pytorch_model.bin").rename("optimizer.bin")
    assert findings("optimizer.bin", status=0) == []


def test_an_edit_keeps_all_the_rest():
    Path("t.pth").write_bytes(torch_files.legacy(training()))
    new = {"model.embed": -RAMP.reshape(2, 3), "model.head": -RAMP.reshape(2, 3)}
    tenslate.edit("t.pth", "e.pth", weights=new, set_meta={"epoch": "4", "run": "x"})
    assert_holds("e.pth", TRAINED | new)
    assert storage_count("e.pth") == 4
    group = "adam.param_groups.0"
    changes = "--set-meta", f"{group}.betas=[0.125, 1]", "--delete-meta", "note"
    run("edit", "e.pth", "e.pth", "--force", *changes)
    values = tenslate.open("e.pth").metadata_values
    assert list(values[f"{group}.betas"]) == [0.125, 1] and "note" not in values
    assert (values["epoch"], values["run"], values["adam.param_groups.0.lr"]) == (4, "x", 0.5)


def test_an_edit_that_cannot_keep_all_is_refused():
    save("t.pt", training())
    np.savez("head.npz", **{"model.head": -RAMP.reshape(2, 3)})
    assert "one tensor" in refusal("edit", "t.pt", "e.pt", "--weights", "head.npz")
    assert "last key" in refusal("edit", "t.pt", "e.pt", "--rename", "model.bias=bias")
    assert "int64" in refusal("edit", "t.pt", "e.pt", "--set-meta", "epoch=soon")
    assert "holds tensors" in refusal("edit", "t.pt", "e.pt", "--set-meta", "model=x")
    Path("a.pkl").write_bytes(pickle.dumps({"a": RAMP}))
    assert "torch.save" in refusal("edit", "a.pkl", "e.pkl", "--rename", "a=b")


def test_an_exported_program():
    assert_holds(torch_files.exported("m.pt2"), {"w": [[1, 4], [2, 5]]})


def test_a_distributed_checkpoint(tmp_path):
    whole = np.arange(700 * 900, dtype=np.float32).reshape(700, 900)
    grid = [np.hsplit(rows, [1, 500]) for rows in np.vsplit(whole, [650])]
    path = torch_files.distributed(tmp_path / ".metadata", grid)
    assert_holds(path, {"w": whole})
    assert tenslate.open(path).metadata_values == {"step": 7}
    Path("__0_0.distcp").write_bytes(Path("__0_0.distcp").read_bytes()[:9999])
    assert "truncated" in codes(path)


@pytest.mark.parametrize("name", ["w.pt", "w.safetensors", "w.npz", "w.onnx"])
def test_verify_finite(name):
    arrays = {"good": RAMP, "bad": np.array([1, np.nan, -np.inf], np.float16), "n": np.arange(2)}
    tenslate.save(name, arrays)
    assert findings(name, status=0) == []
    [found] = findings(name, "--finite")
    assert (found["name"], found["code"], found["severity"]) == ("bad", "not_finite", "error")
    assert "1 NaN and 1 Inf" in found["message"]
    for source in name, Path(name).read_bytes(), tenslate.open(name):
        assert not tenslate.verify(source, finite=True).ok


def test_verify_strict():
    tenslate.save("w.npz", {"w": RAMP}, to="safetensors")
    assert tenslate.verify("w.npz").ok
    assert not tenslate.verify("w.npz", strict=True).ok
    assert codes("w.npz", "--strict") == ["wrong_extension"]


@pytest.mark.parametrize(
    ("member", "text", "code"),
    [
        ("byteorder", "BIG", "bad_byte_order"),
        ("byteorder", "middle", "bad_byte_order"),
        ("version", "11\n", "version_too_new"),
        ("version", "three", "bad_version"),
        (".data/version", "11\n", "version_too_new"),
        ("archive_version", "1", "version_too_new"),
    ],
)
def test_a_setting_that_could_change_the_meaning_is_refused(member, text, code):
    members = {"data.pkl": torch_files.pickled({"w": tensor(RAMP)})[0], "data/0": RAMP.tobytes()}
    torch_files.write_archive("t.pt", members | {"version": "10\n", "byteorder": "little"})
    assert_holds("t.pt", {"w": RAMP})
    torch_files.write_archive("t.pt", members | {"version": "10\n", member: text})
    assert codes("t.pt") == [code]
    assert text.strip() in refusal("convert", "t.pt", "t.npz")


def test_a_legacy_stream_of_another_version_is_refused():
    stream = torch_files.legacy({"w": tensor(RAMP)})
    Path("t.pt").write_bytes(stream.replace(pickle.dumps(1001, 2), pickle.dumps(1002, 2)))
    assert codes("t.pt") == ["bad_version"]


def test_an_unknown_scheme_or_layout_is_not_taken_for_a_known_one():
    stored, scheme = Storage(np.int8([1, 2]), "QInt8"), (Global("torch.per_tensor_log"), 0.5, 1)
    parts = tensor([0, 1, 2]), tensor([2, 0]), tensor(RAMP[:2]), (2, 3)
    odd = {
        "q": rebuild("qtensor")(stored, 0, (2,), (1,), scheme, False, OrderedDict()),
        "s": torch_files.sparse("torch.sparse_ell", *parts),
    }
    save("t.pt", odd)
    assert "per_tensor_log" in refusal("cat", "t.pt", "q")
    assert "sparse_ell" in refusal("cat", "t.pt", "s")


def test_a_tensor_from_a_device_has_the_type_that_pytorch_gives_it():
    moved = rebuild("device_tensor_from_cpu_tensor")
    save("c.pt", {"w": moved(tensor(RAMP), Global("torch.float32"), "xla:0", False)})
    run("convert", "c.pt", "half.pt", "--dtype", "float16")
    assert ls("half.pt")["tensors"][0]["dtype"] == "float16"
    widened = rebuild("device_tensor_from_numpy")(RAMP, Global("torch.bfloat16"), "xla:0", False)
    save("n.pt", {"w": widened})
    assert ls("n.pt")["tensors"][0]["dtype"] == "bfloat16"
    assert run("cat", "n.pt", "w").stdout == RAMP.view(np.uint16)[1::2].tobytes()
