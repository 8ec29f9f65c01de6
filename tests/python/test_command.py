"""The command's manners: help, pipes, links, and what it calls a bad download."""

import gzip
import json
import os
import re
import stat
import subprocess

import numpy as np
import pytest
from command import TENSLATE, findings, ls, refusal, run
from safetensors.numpy import load, save_file

WEIGHT = np.arange(6, dtype="f4").reshape(2, 3)


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_file({"w": WEIGHT}, "m.safetensors", {"k": "v"})


def test_each_command_has_help_with_an_example():
    names = re.findall(r"^  ([a-z]+) ", run("--help").out, re.MULTILINE)
    assert {
        "ls",
        "show",
        "cat",
        "verify",
        "convert",
        "edit",
        "diff",
        "dump",
        "pack",
        "report",
    } <= set(names)
    for name in names:
        assert re.search(rf"Example:\n  .*tenslate {name} ", run(name, "--help").out)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "Usage"),
        ("list m.safetensors", "no command list"),
        ("ls", "takes FILE"),
        ("ls a b", "takes FILE"),
        ("ls m.safetensors --force", "no option --force"),
        ("ls m.safetensors -x", "no option -x"),
        ("ls m.safetensors --from", "a value must follow --from"),
        ("ls m.safetensors --threads 0", "--threads"),
        ("ls absent.onnx", "absent.onnx: cannot open: No such file"),
        ("verify absent.onnx", "absent.onnx: cannot open: No such file"),
        ("pack . out.onnx", "Is a directory"),
        ("cat m.safetensors x", "no tensor called 'x'"),
    ],
)
def test_misuse(arguments, words):
    done = run(*arguments.split(), status=2)
    assert words in done.err
    assert done.out == ""


def test_ls():
    assert ls("m.safetensors")["tensors"] == [
        {"name": "w", "path": "w", "dtype": "float32", "shape": [2, 3], "dim_names": None,
         "encoding": None, "layout": "dense", "nnz": None, "role": "weight", "bytes": 24}
    ]  # fmt: skip
    assert run("--threads", "1", "ls", "m.safetensors").out == (
        "safetensors: 1 tensor, 6 parameters, 24 bytes\n\nMetadata\n  k  v\n\n"
        "Name  Type     Shape       Size\n"
        "w     float32  [2, 3]  24 bytes\n"
    )


def test_wide_characters_line_up():
    np.savez("a.npz", **{"重み": np.uint8(1), "bias": np.uint8(1)})
    assert run("ls", "a.npz").out.splitlines()[-2:] == [
        "重み  uint8  []     1 byte",
        "bias  uint8  []     1 byte",
    ]


def test_names_stay_text():
    name = "a\x1b[2J\n\x9b\u202e"
    save_file({name: WEIGHT}, "n.safetensors", {name: name})
    assert ls("n.safetensors")["tensors"][0]["name"] == name
    for done in (
        run("ls", "n.safetensors"),
        run("ls", "n.safetensors", "--json"),
        run("show", "n.safetensors", name),
        run("diff", "n.safetensors", "m.safetensors", status=1),
        run("convert", "n.safetensors", "n.npz"),
        run("convert", "n.safetensors", "n.tns", status=2),
        run("verify", name, status=2),
    ):
        assert "[2J" in done.out + done.err
        assert not set(done.out + done.err) & set("\x1b\x9b\u202e")


def test_content_decides_the_format(tmp_path):
    os.rename("m.safetensors", "m.onnx")
    assert ls("m.onnx")["format"] == "safetensors"
    assert [finding["code"] for finding in findings("m.onnx", status=0)] == ["wrong_extension"]
    assert "not a NumPy array" in refusal("ls", "m.onnx", "--from", "npy")


@pytest.mark.parametrize("name", ["x.onnx", "x.safetensors", "x.npz", "x"])
@pytest.mark.parametrize(
    ("content", "code", "words"),
    [
        (b"", "empty_file", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\r\nsize 1\r\n", "lfs_pointer", "Git LFS"),
        (b"\xef\xbb\xbf\n<!doctype HTML>\n<title>Sign in</title>", "web_page", "web page"),
        (b"<Error><Code>AccessDenied</Code></Error>", "web_page", "web page"),
        (b"Found. Redirecting to https://a.example", "unknown_format", "begins 'Found. Redir"),
        (b'{"error":"Invalid password."}\n', "unknown_format", "JSON.*Invalid password"),
        (gzip.compress(bytes(99), mtime=0), "unknown_format", "gzip"),
        (b"\x89HDF\r\n" + bytes(40), "unknown_format", "HDF5"),
    ],
)
def test_a_bad_download_is_called_what_it_is(tmp_path, name, content, code, words):
    (tmp_path / name).write_bytes(content)
    assert [finding["code"] for finding in findings(name)] == [code]
    assert re.search(f"{name}: .*{words}", refusal("ls", name))


def test_verify_gives_a_line_for_each_file_and_the_worst_status(tmp_path):
    (tmp_path / "junk").write_bytes(b"\xff" * 64)
    lines = run("verify", "--json", "junk", "m.safetensors", status=1).out.splitlines()
    assert [(line["file"], line["ok"]) for line in map(json.loads, lines)] == [
        ("junk", False),
        ("m.safetensors", True),
    ]
    assert "m.safetensors: ok" in run("verify", "absent", "junk", "m.safetensors", status=2).out


def test_pipes(tmp_path):
    archive = run(
        "convert", "-", "-", "--to", "npz", input=(tmp_path / "m.safetensors").read_bytes()
    )
    back = run("convert", "-", "/dev/stdout", "--to", "safetensors", input=archive.stdout)
    assert np.array_equal(load(back.stdout)["w"], WEIGHT)


def test_a_file_is_replaced_only_by_force_and_keeps_its_mode(tmp_path):
    out = tmp_path / "o.npy"
    out.write_text("precious")
    out.chmod(0o640)
    assert "--force" in refusal("convert", "m.safetensors", out)
    assert out.read_text() == "precious"
    run("convert", "m.safetensors", out, "--force")
    assert np.array_equal(np.load(out), WEIGHT)
    assert stat.S_IMODE(out.stat().st_mode) == 0o640


def test_a_link_is_replaced_and_not_followed(tmp_path):
    (tmp_path / "blob").write_text("precious")
    (tmp_path / "o.npy").symlink_to("blob")
    run("convert", "m.safetensors", "o.npy", "--force")
    assert (tmp_path / "blob").read_text() == "precious"
    assert not (tmp_path / "o.npy").is_symlink()


def test_a_named_pipe_is_written_to(tmp_path):
    os.mkfifo("o.safetensors")
    with subprocess.Popen([TENSLATE, "convert", "m.safetensors", "o.safetensors"]):
        assert np.array_equal(load((tmp_path / "o.safetensors").read_bytes())["w"], WEIGHT)
    assert (tmp_path / "o.safetensors").is_fifo()


def test_a_pipe_without_an_extension_gets_the_input_s_format():
    expected = run("convert", "m.safetensors", "-").stdout
    assert run("convert", "m.safetensors", "/dev/stdout").stdout == expected
