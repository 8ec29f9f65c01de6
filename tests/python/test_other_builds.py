"""The builds for aarch64 and for plain POSIX give the bytes that the usual build gives."""

import re
import subprocess

import numpy as np
import pytest
import samples
from command import ROOT, TENSLATE, ls, written
from safetensors.numpy import save_file

ARM = ROOT / "build" / "arm" / "tenslate"
OTHERS = [
    pytest.param(
        ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", ARM], marks=pytest.mark.arm, id="arm"
    ),
    pytest.param([ROOT / "build" / "posix" / "tenslate"], marks=pytest.mark.posix, id="posix"),
]


def outcome(command, folder, jobs):
    """All that the jobs print and write."""
    folder.mkdir()
    printed = []
    for job in jobs:
        done = subprocess.run([*command, *job], cwd=folder, capture_output=True)
        assert done.returncode in (0, 1, 2), done.stderr
        printed.append((job, done.returncode, done.stdout, done.stderr))
    return printed, written(folder)


def assert_alike(command, folder, jobs):
    printed, files = outcome([TENSLATE], folder / "usual", jobs)
    assert outcome(command, folder / "other", jobs) == (printed, files)
    return [status for _, status, _, _ in printed]


@pytest.mark.parametrize("command", OTHERS)
@pytest.mark.parametrize("name", samples.SAMPLES)
def test_a_round_trip(tmp_path, command, name):
    path = samples.make(tmp_path, name)
    first = ls(path)["tensors"][0]["name"]
    jobs = [
        ["ls", path, "--json", "--stats"],
        ["verify", path],
        ["cat", path, first],
        ["convert", path, name],
        ["convert", name, name, "--force"],
        ["convert", path, "between.onnx"],
        ["convert", "between.onnx", f"back-{name}"],
        ["diff", path, f"back-{name}"],
        ["convert", path, "half.npz", "--dtype", "float16", "--layout", "dense"],
    ]
    assert assert_alike(command, tmp_path, jobs)[:3] == [0, 0, 0]


@pytest.mark.parametrize("command", OTHERS)
def test_kernels_on_large_tensors(tmp_path, command):
    random = np.random.default_rng(0)
    values = random.standard_normal((300, 1024), np.float32)
    values *= np.exp2(random.integers(-20, 4, values.shape)).astype(np.float32)
    save_file({"w": values, "holes": values * (values > 0.1)}, source := tmp_path / "m.safetensors")
    types = ["float16", "bfloat16", "float64", "float8_e4m3fn", "float8_e5m2", "float4_e2m1fn"]
    jobs = [["convert", source, f"{to}.safetensors", "--dtype", to, "--saturate"] for to in types]
    jobs += [["convert", f"{to}.safetensors", f"{to}.npz", "--dtype", "float32"] for to in types]
    jobs += [["ls", f"{to}.safetensors", "--stats", "--json"] for to in types]
    jobs += [
        ["convert", source, f"m.{to}", "--only", "holes", "--layout", "csc"]
        for to in ("npz", "mtx")
    ]
    jobs += [["convert", "m.mtx", "back.npy", "--layout", "dense"]]
    jobs += [["diff", source, "bfloat16.safetensors", "--json"]]
    assert assert_alike(command, tmp_path, jobs) == [0] * (len(jobs) - 1) + [1]


def functions_with(pattern, suffix, program, objdump):
    text = subprocess.check_output([objdump, "-d", "--no-show-raw-insn", program], text=True)
    functions = re.findall(rf"<(\w+){suffix}[.\w]*>:\n(.*?)\n\n", text, re.S)
    return {name for name, code in functions if re.search(pattern, code)}


@pytest.mark.arm
def test_what_is_vectorised_for_avx2_is_so_for_aarch64():
    avx2 = functions_with(
        r"\tv(?!p?(mov|xor|zero|broadcast))\w+ .*%ymm", "_avx2", TENSLATE, "objdump"
    )
    plain = functions_with("", "_portable", ARM, "aarch64-linux-gnu-objdump")
    neon = functions_with(
        r"\t(?!mov|dup)\w+\t\{?v\d+\.\d+[bhsd]", "_portable", ARM, "aarch64-linux-gnu-objdump"
    )
    assert len(neon) > 20
    # `descend` multiplies 64-bit integers, for which NEON has no instruction.
    assert avx2 & plain - neon <= {"descend"}
