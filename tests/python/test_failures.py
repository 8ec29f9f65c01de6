"""A job is stopped, or its disk fails, at each step: the old or the new model is whole."""

import hashlib
import os
import resource
import shutil
import signal
import subprocess

import numpy as np
import onnx
import pytest
import tenslate
from command import BUILD, TENSLATE, findings, refusal, run
from safetensors.numpy import save_file

DATA_FILE, SHARDS = ["m.onnx", "--external"], ["m.safetensors", "--shard-size", "100KB"]
# How the old model was written, and how the new one is.
OUTPUTS = {
    "one file": (["m.npz"], ["m.npz"]),
    "a data file": (DATA_FILE, DATA_FILE),
    "shards": (SHARDS, SHARDS),
    "fewer shards": (SHARDS, ["m.safetensors", "--shard-size", "200KB"]),
    "splitting": (["m.safetensors"], SHARDS),
    "merging": (SHARDS, ["m.safetensors"]),
}
FILE_SYSTEMS = {
    "nameless files": {},
    "named temporaries": {"FAULT_NO_TMPFILE": "1"},
    "no links and no fsync": {"FAULT_NO_LINKS": "1", "FAULT_NO_SYNC": "1"},
}


def weights(value):
    return {name: np.full(20_000, value, np.float32) for name in "abc"}


def disturbed(*arguments, **settings):
    preload = {"LD_PRELOAD": BUILD / "tests/faults/libsystem_faults.so"}
    environment = os.environ | {key: str(value) for key, value in (preload | settings).items()}
    return subprocess.run([TENSLATE, *arguments], env=environment, capture_output=True, text=True)


def snapshot(folder):
    return {path.name: hashlib.sha1(path.read_bytes()).digest() for path in folder.iterdir()}


def value_of(path):
    """Of a single file if there is one, or else of its index, as loaders choose."""
    path = path if path.exists() else path.with_name(path.name + ".index.json")
    assert tenslate.verify(path).ok
    if path.suffix == ".onnx":
        onnx.load(path)  # which is stricter about links
    (value,) = np.unique(np.concatenate(list(tenslate.load(path).values())))
    return value


@pytest.fixture(params=OUTPUTS)
def replacement(request, tmp_path):
    """The arguments that replace a model of ones by one of twos, its path, and how to reset it."""
    (name, *old_options), (_, *options) = OUTPUTS[request.param]
    out = tmp_path / "out" / name
    for value in (1, 2):
        save_file(weights(value), tmp_path / f"{value}.safetensors")

    for folder, value, flags in ("old", 1, old_options), ("first run", 2, options):
        (tmp_path / folder).mkdir()
        run("convert", tmp_path / f"{value}.safetensors", tmp_path / folder / name, *flags)

    def reset():
        shutil.rmtree(out.parent, ignore_errors=True)
        shutil.copytree(tmp_path / "old", out.parent)

    reset()
    return ["convert", tmp_path / "2.safetensors", out, *options, "--force"], out, reset


def calls_of(arguments, tmp_path, **settings):
    assert disturbed(*arguments, FAULT_LOG=tmp_path / "log", **settings).returncode == 0
    return (tmp_path / "log").read_text().split()


@pytest.mark.parametrize("system", FILE_SYSTEMS)
@pytest.mark.parametrize("fault", ["kill", "interrupt", "full"])
def test_a_fault_at_each_step(replacement, tmp_path, fault, system):
    arguments, out, reset = replacement
    outcomes = set()
    for step in range(len(calls_of(arguments, tmp_path, **FILE_SYSTEMS[system]))):
        reset()
        before = snapshot(out.parent)
        done = disturbed(*arguments, FAULT=fault, FAULT_STEP=step, **FILE_SYSTEMS[system])
        outcomes.add(value_of(out))
        if fault == "kill":
            assert done.returncode == -signal.SIGKILL
        elif done.returncode == 0:
            assert snapshot(out.parent) == snapshot(tmp_path / "first run")
        elif "could not be tidied" in done.stderr:
            assert (fault, done.returncode, value_of(out)) == ("full", 2, 2)
        else:
            assert done.returncode == (2 if fault == "full" else -signal.SIGINT)
            assert fault != "full" or f"{out.parent}/m" in done.stderr
            assert fault != "full" or "No space left on device" in done.stderr
            assert snapshot(out.parent) == before
    assert outcomes == {1, 2}


@pytest.mark.parametrize("replacement", ["a data file", "shards"], indirect=True)
def test_a_killed_job_that_is_run_again_leaves_the_usual_names(replacement, tmp_path):
    arguments, out, reset = replacement
    for step in range(len(calls_of(arguments, tmp_path))):
        reset()
        disturbed(*arguments, FAULT="kill", FAULT_STEP=step)
        run(*arguments)
        visible = {name: hash for name, hash in snapshot(out.parent).items() if name[0] != "."}
        assert visible == snapshot(tmp_path / "first run")


def test_every_file_is_synced_before_the_rename_and_the_folder_after(replacement, tmp_path):
    arguments, out, _ = replacement
    calls = calls_of(arguments, tmp_path)
    naming = calls.index("link")
    assert calls[:naming].count("sync") >= len(list(out.parent.iterdir()))
    assert calls[naming - 1] == "sync"
    switch = max(step for step, call in enumerate(calls) if call in ("link", "rename"))
    assert calls[switch + 1] == "sync"


def contents(folder):
    """Without what a killed job may leave hidden."""
    paths = [path for path in folder.rglob("*") if path.is_file() and path.name[0] != "."]
    return {path.relative_to(folder): path.read_bytes() for path in paths}


@pytest.fixture
def folders(tmp_path):
    """Two models that differ in their weights and in their attachments."""
    for value in 1, 2:
        tenslate.save(f"{tmp_path}/{value}/", weights(value), shard_size="200KB")
        (tmp_path / f"{value}/config.json").write_text(f'{{"value": {value}}}')
        (tmp_path / f"{value}/pooling").mkdir()
        (tmp_path / f"{value}/pooling/config.json").write_text(f'{{"value": {value}}}')
    return tmp_path / "1", tmp_path / "2"


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize("fault", ["kill", "interrupt", "full"])
def test_a_folder_is_whole_after_a_fault_at_each_step(folders, tmp_path, fault, exists):
    old, new = folders
    out = tmp_path / "parent" / "out"

    def reset():
        shutil.rmtree(out.parent, ignore_errors=True)
        shutil.copytree(old, out) if exists else out.parent.mkdir()

    arguments = ["convert", new, f"{out}/", "--force"]
    states, outcomes = [contents(old) if exists else {}, contents(new)], set()
    reset()
    for step in range(len(calls_of(arguments, tmp_path)) + 1):
        reset()
        done = disturbed(*arguments, FAULT=fault, FAULT_STEP=step)
        outcomes.add(outcome := states.index(contents(out)))
        assert outcome == 1 or done.returncode != 0
        assert out.exists() == (exists or outcome == 1)
        if fault != "kill" and "can be deleted" not in done.stderr:
            assert list(out.parent.rglob(".*")) == []
    assert outcomes == {0, 1}


def test_a_folder_that_appears_during_the_job_is_replaced_by_force(folders, tmp_path):
    old, new = folders
    preload = str(BUILD / "tests/faults/libsystem_faults.so")
    environment = os.environ | {"LD_PRELOAD": preload, "FAULT": "pause", "FAULT_STEP": "2"}
    job = subprocess.Popen(
        [TENSLATE, "convert", new, f"{tmp_path}/out/", "--force"], env=environment
    )
    os.waitid(os.P_PID, job.pid, os.WSTOPPED)
    old.rename(tmp_path / "out")
    job.send_signal(signal.SIGCONT)
    assert job.wait() == 0
    assert contents(tmp_path / "out") == contents(new)
    assert list(tmp_path.rglob(".*")) == []


def test_a_folder_is_replaced_on_a_file_system_without_links(folders):
    old, new = folders
    settings = FILE_SYSTEMS["no links and no fsync"]
    assert disturbed("convert", new, f"{old}/", "--force", **settings).returncode == 0
    assert contents(old) == contents(new)
    assert list(old.parent.rglob(".*")) == []


@pytest.mark.parametrize("job", ["1/ shard-size 100KB dtype float16", "new/", "m.onnx"])
def test_each_allocation_of_a_replacement_failing_in_turn(folders, tmp_path, job):
    tenslate.convert(folders[0], tmp_path / "m.onnx", external=True)
    source = "m.onnx" if job == "m.onnx" else "2"
    sweep = [BUILD / "tests/faults/sweep", "replace", source, *job.split()]
    assert int(subprocess.check_output(sweep, cwd=tmp_path)) > 10
    assert tenslate.verify(tmp_path / job.split()[0]).findings == []


def test_short_and_interrupted_writes_are_finished(replacement):
    arguments, out, _ = replacement
    assert disturbed(*arguments, FAULT="short").returncode == 0
    assert value_of(out) == 2


def test_a_limit_on_file_size_is_an_error(replacement):
    arguments, out, _ = replacement
    before = snapshot(out.parent)
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))  # noqa: E731
    assert "File too large" in run(*arguments, status=2, preexec_fn=limit).err
    assert snapshot(out.parent) == before


def test_more_shards_than_descriptors(tmp_path):
    arrays = {f"w{i}": np.full(9000, i, np.int32) for i in range(100)}
    save_file(arrays, tmp_path / "in.safetensors")
    limit = lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))  # noqa: E731
    index = tmp_path / "m.safetensors.index.json"
    run("convert", tmp_path / "in.safetensors", index, "--shard-size", "1", preexec_fn=limit)
    run("diff", index, tmp_path / "in.safetensors", preexec_fn=limit)


@pytest.mark.parametrize(
    "job", [["cat", "in.safetensors", "a"], ["convert", "in.safetensors", "-"]]
)
def test_a_closed_pipe_and_a_full_device(tmp_path, job):
    save_file(weights(1), tmp_path / "in.safetensors")
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe, open("/dev/full", "wb") as full:
        for stream, cause in ((pipe, "Broken pipe"), (full, "No space left on device")):
            done = subprocess.run(
                [TENSLATE, *job], stdout=stream, stderr=subprocess.PIPE, cwd=tmp_path, text=True
            )
            assert done.returncode == 2
            assert f"standard output: cannot write: {cause}" in done.stderr


@pytest.mark.parametrize("name", ["m.safetensors", "m.npz", "m.onnx", "m.arrow", "m.fb"])
def test_a_file_that_shrinks_while_mapped(tmp_path, name):
    tenslate.save(tmp_path / name, weights(1))
    job = ["convert", tmp_path / name, tmp_path / "out.npz"]
    shrink = {"FAULT": "shrink", "FAULT_FILE": tmp_path / name}
    assert disturbed(*job, "--no-map", **shrink).returncode == 0
    done = disturbed(*job, "--force", **shrink)
    assert done.returncode == 2
    assert "shrank" in done.stderr
    assert value_of(tmp_path / "out.npz") == 1


def test_a_data_file_that_is_a_pipe_is_not_waited_for(tmp_path):
    tenslate.save(tmp_path / "m.onnx", weights(1), external=True)
    (tmp_path / "m.onnx.data").unlink()
    os.mkfifo(tmp_path / "m.onnx.data")
    assert findings(tmp_path / "m.onnx")[0]["code"] == "not_a_file"
    assert "pipe or a device" in refusal("cat", tmp_path / "m.onnx", "a")
