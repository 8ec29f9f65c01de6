"""A sample of each format, cut at every length and starved of memory at every allocation."""

import subprocess

import nd4j_oracle
import pytest
import samples
from command import BUILD, ROOT, ls, run

# A cut in these may leave a shorter file that is just as valid: their end is not marked.
OPEN_ENDED = (".onnx", ".pb", ".mtx", ".tns", ".arrows", ".json", ".fb")
TARGETS = ["onnx", "safetensors", "npz", "arrow", "arrow-tensor", "samediff"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("samples")


def sweep(*arguments):
    done = subprocess.run(
        [BUILD / "tests/faults/sweep", *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return [int(word) for word in done.stdout.split()]


def test_every_format_has_a_sample(folder):
    listed = run("--help").out.split("Formats:")[1].split("\n\n")[0].replace(",", " ").split()
    assert {ls(samples.make(folder, name))["format"] for name in samples.SAMPLES} == set(listed)


@pytest.mark.parametrize("name", samples.SAMPLES)
def test_cut_at_every_length(folder, name):
    path = samples.make(folder, name)
    valid = sweep("cut", path)
    # In memory a model has no folder, and so no data files.
    if ls(path)["data_files"]:
        assert valid == []
    elif name.endswith(OPEN_ENDED):
        assert valid[-1] == path.stat().st_size
    else:
        assert valid == [path.stat().st_size]


@pytest.mark.parametrize("name", samples.SAMPLES)
def test_each_allocation_failing_in_turn(folder, name):
    path = samples.make(folder, name)
    other = TARGETS[list(samples.SAMPLES).index(name) % len(TARGETS)]
    for target in (ls(path)["format"], other):
        assert sweep("memory", path, target)[0] > 10


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["while", "model_lstm"])
def test_each_allocation_of_a_translation_failing_in_turn(name):
    assert sweep("memory", nd4j_oracle.case(name).path, "onnx")[0] > 10


@pytest.mark.parametrize("path", sorted(ROOT.glob("fuzz/findings/*")), ids=lambda path: path.name)
def test_what_the_fuzzers_found_stays_mended(path, monkeypatch):
    monkeypatch.setenv("FUZZ_TARGET", path.stem)
    assert sweep("replay", path) == []
