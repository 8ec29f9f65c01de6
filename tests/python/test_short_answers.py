"""Totals, order, selection and hashes in `ls`; folding in `diff`; and what saves typing."""

import hashlib
import os
import pty
import subprocess

import numpy as np
import onnx
import pyarrow as pa
import pyarrow.feather
import pytest
import scipy.sparse
import tenslate
from command import TENSLATE, ls, refusal, run
from onnx_models import external, holding, save

TENSORS = {f"layers.{i}.fc1.weight": np.full((10, 10), i, "f4") for i in range(12)}
TENSORS |= {"embedding": np.ones((1000, 10), "f2"), "head": np.ones((1000, 10), "f2")}


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tenslate.save("m.safetensors", TENSORS)


def names(*options):
    return [tensor["name"] for tensor in ls("m.safetensors", *options)["tensors"]]


def test_the_totals_lead():
    summary = run("ls", "m.safetensors", "--summary").out
    assert summary == (
        "safetensors: 14 tensors, 21,200 parameters, 43.8 KiB\n"
        "\n"
        "Type     Tensors  Parameters      Size  Share\n"
        "float16        2      20,000  39.1 KiB  89.3%\n"
        "float32       12       1,200   4.7 KiB  10.7%\n"
        "\n"
        "Group                Tensors  Parameters      Size  Share\n"
        "embedding                  1      10,000  19.5 KiB  44.6%\n"
        "head                       1      10,000  19.5 KiB  44.6%\n"
        "layers.*.fc1.weight       12       1,200   4.7 KiB  10.7%\n"
    )
    assert run("ls", "m.safetensors").out.startswith(summary)
    listing = ls("m.safetensors")
    assert (listing["parameters"], listing["bytes"]) == (21200, 44800)
    assert [each["bytes"] for each in listing["tensors"]] == [a.nbytes for a in TENSORS.values()]
    assert ls("m.safetensors", "--summary").keys() == {
        *("format", "parameters", "bytes", "types", "groups")
    }


def test_rows_can_be_chosen_and_ordered():
    assert names("--only", "layers.1*", "--exclude", "*.10.*") == [
        "layers.1.fc1.weight",
        "layers.11.fc1.weight",
    ]
    assert ls("m.safetensors", "--only", "head", "--role", "weight")["parameters"] == 10000
    assert names("--sort", "size")[:3] == ["embedding", "head", "layers.0.fc1.weight"]
    assert names("--sort", "name") == ["embedding", "head", *list(TENSORS)[:12]]
    assert "matches no tensor" in refusal("ls", "m.safetensors", "--only", "x*")
    assert "size, name" in refusal("ls", "m.safetensors", "--sort", "colour")


def test_hashes_are_of_the_canonical_bytes_and_name_equal_tensors():
    rows = ls("m.safetensors", "--hash")["tensors"]
    assert [row["sha256"] for row in rows] == [
        hashlib.sha256(array).hexdigest() for array in TENSORS.values()
    ]
    assert {row["name"]: row["equal_to"] for row in rows if row["equal_to"]} == {
        "head": "embedding"
    }
    assert run("ls", "m.safetensors", "--hash").out.rstrip().endswith("embedding")
    values = np.eye(3, 4)
    np.savez_compressed("a.npz", w=np.asfortranarray(values, ">f8"), t=np.zeros(1, "M8[s]"))
    scipy.sparse.save_npz("s.npz", scipy.sparse.csr_array(values))
    expected = hashlib.sha256(values).hexdigest()
    assert [row["sha256"] for row in ls("a.npz", "--hash")["tensors"]] == [expected, None]
    assert ls("s.npz", "--hash")["tensors"][0]["sha256"] == expected


def test_a_column_with_nulls_does_not_stop_the_others():
    pyarrow.feather.write_feather(pa.table({"a": [1.0, None], "b": [1.0, 3.0]}), "t.arrow")
    rows = {row["name"]: row for row in ls("t.arrow", "--stats", "--hash")["tensors"]}
    assert rows["b"]["statistics"]["mean"] == 2
    assert rows["b"]["sha256"]


def test_unused_bytes_and_unaligned_offsets_are_told(tmp_path):
    (tmp_path / "d").write_bytes(bytes(10_000))
    places = {"first": 0, "padded": 4096, "odd": 5001}
    tensors = [
        external(name, [2], onnx.TensorProto.FLOAT, location="d", offset=offset, length=8)
        for name, offset in places.items()
    ]
    path = save(holding(*tensors), tmp_path / "m.onnx")
    [data] = ls(path)["data_files"]
    assert (data["unused_bytes"], data["unaligned"]) == (10_000 - 4104 - 8, 1)
    assert "5.8 KiB unused; 1 tensor unaligned" in run("ls", path).out
    tenslate.save("own.onnx", {"a": np.ones(2001, "u1"), "b": np.ones(2000)}, external=True)
    assert ls("own.onnx")["data_files"][0].keys() == {"location", "size", "fault"}


def on_a_terminal(*arguments):
    ours, theirs = pty.openpty()
    with subprocess.Popen([TENSLATE, *arguments], stdout=theirs) as process:
        process.wait()
    os.close(theirs)
    with open(ours, "rb", 0) as terminal:
        return terminal.read(65536).decode().splitlines()


def test_on_a_terminal_diff_folds_and_gives_a_verdict():
    halved = {name: (array + 0.25).astype("f2") for name, array in TENSORS.items()}
    tenslate.save("h.safetensors", halved)
    lines = on_a_terminal("diff", "m.safetensors", "h.safetensors")
    assert len(lines) == 13
    assert "dtype     ... and 7 more" in lines
    assert lines[-1].startswith("different: 12 dtype, 14 values (max abs 0.25)")
    assert run("diff", "m.safetensors", "h.safetensors", status=1).out.count("\n") == 26
    options = "--ignore", "dtype", "--atol", "0.3"
    assert on_a_terminal("diff", "m.safetensors", "h.safetensors", *options) == ["equal"]


@pytest.mark.parametrize(
    ("alias", "name"),
    [("fp16", "float16"), ("half", "float16"), ("bf16", "bfloat16"), ("fp32", "float32")],
)
def test_types_have_their_everyday_names(alias, name):
    run("convert", "m.safetensors", "o.safetensors", "--dtype", alias)
    assert {tensor["dtype"] for tensor in ls("o.safetensors")["tensors"]} == {name}
    assert tenslate.tensor(np.ones(1)).astype(alias).dtype == name


def test_a_file_of_one_tensor_needs_no_name():
    np.save("a.npy", np.arange(3, dtype="u1"))
    assert run("show", "a.npy").out == run("show", "a.npy", "a").out
    assert run("cat", "a.npy").stdout == b"\0\1\2"
    assert "14 tensors" in refusal("show", "m.safetensors")


def test_python_errors_spell_options_as_keywords():
    def message(*arguments, **options):
        with pytest.raises((tenslate.Error, OSError)) as caught:
            tenslate.convert("m.safetensors", *arguments, **options)
        return str(caught.value)

    assert "force=True" in message("m.safetensors")
    assert "only='x --force' matches no tensor" in message("a--to--b.npz", only="x --force")
    assert "shard_size= means nothing" in message("o.npz", shard_size=5)
    assert 'dtype="float32" would cast it' in message("o.npz", dtype="bf16")
