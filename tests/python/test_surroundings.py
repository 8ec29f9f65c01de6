"""Files that shrink or cannot be mapped, non-blocking streams, and the caller's float modes."""

import ctypes
import fcntl
import os
import pickle
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
import scipy.sparse
import tenslate
from command import BUILD, TENSLATE, run

PRELOAD = str(BUILD / "tests/faults/libsystem_faults.so")
FORMATS = ["m.safetensors", "m.npz", "m.onnx", "m.arrow", "m.fb", "m.npy", "m.bin"]
VALUES = np.arange(1_000_000, dtype=np.float32)


def python(code, **settings):
    """The output of a Python program that has tenslate, under the preloaded faults."""
    environment = os.environ | {"LD_PRELOAD": PRELOAD, "PYTHONPATH": os.pathsep.join(sys.path)}
    program = [sys.executable, "-Wignore", "-c", f"import os, tenslate\n{code}"]
    done = subprocess.run(program, env=environment | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


JOBS = """
import shutil
def verify(file):
    print(*{finding.code for finding in tenslate.verify(file).findings})
for job in [JOBS]:
    shutil.copy("whole", NAME)
    file = tenslate.open(NAME)
    [tensor] = file.values()
    BEFORE
    try:
        job()
    except tenslate.Error as failure:
        print(failure.code)
    os.environ["FAULT"] = ""
"""
COMPUTING = [
    "tenslate.convert(file, 'out.npz')",
    "tenslate.convert(file, 'out.safetensors', dtype='bfloat16')",
    "tenslate.save('out.npy', dict(file))",
    "tenslate.diff(file, 'whole')",
]


def outcomes(name, jobs, before):
    shutil.copy(name, "whole")
    code = JOBS.replace("JOBS", ", ".join(f"lambda: {job}" for job in jobs))
    return python(
        code.replace("NAME", repr(name)).replace("BEFORE", before), FAULT_FILE=name
    ).split()


@pytest.mark.parametrize("name", FORMATS)
def test_a_file_that_shrinks_in_the_middle_of_a_job(name):
    tenslate.save(name, {name[0]: VALUES})
    jobs = COMPUTING + ["verify(file)"] * (name == "m.npz")
    assert outcomes(name, jobs, "os.environ['FAULT'] = 'shrink_late'") == ["truncated"] * len(jobs)
    assert not any(entry.startswith("out") for entry in os.listdir())


@pytest.mark.parametrize("name", [*FORMATS, "sparse.npz", "sparse.onnx", "sparse.tensor"])
@pytest.mark.parametrize("size", ["100", "os.path.getsize(file._reference[0]) - 1"])
def test_a_file_that_shrank_after_it_was_opened(name, size):
    is_sparse = name.startswith("sparse")
    tenslate.save(
        name, {"m": scipy.sparse.coo_array(VALUES.reshape(1000, -1)) if is_sparse else VALUES}
    )
    jobs = [job for job in COMPUTING if "dict" not in job] + ["verify(file)"]
    jobs += [f"tenslate.convert(file, 'again_{name}')", "tenslate.match('whole', file)"]
    jobs += ["tenslate.match(file, 'whole')", "tenslate.edit('whole', 'edited', weights=file)"]
    assert outcomes(name, jobs, f"os.truncate({name!r}, {size})") == ["truncated"] * len(jobs)


@pytest.mark.parametrize("fault", ["direct_io", "no_mappings", "short"])
@pytest.mark.parametrize("name", FORMATS)
def test_file_systems_that_map_little_and_reads_that_are_interrupted(name, fault):
    tenslate.save(name, {"m": VALUES[:20_000]})
    run("convert", name, "out.npy", env={"LD_PRELOAD": PRELOAD, "FAULT": fault})
    assert np.array_equal(np.load("out.npy"), VALUES[:20_000])


CGROUPS = {
    "no limits": ("0::/job", {"job/cpu.max": "max 100000", "job/memory.max": "max"}),
    "version 2": ("0::/pod/job", {"pod/cpu.max": "50000 100000", "memory.max": "157286400"}),
    "version 1": (
        "3:cpu,cpuacct:/job\n2:memory:/job",
        {
            "cpu/job/cpu.cfs_quota_us": "100000",
            "cpu/job/cpu.cfs_period_us": "100000",
            "memory/job/memory.limit_in_bytes": "157286400",
        },
    ),
}


@pytest.mark.parametrize("kind", CGROUPS)
def test_the_limits_of_a_container(tmp_path, kind):
    is_limited = kind != "no limits"
    groups, limits = CGROUPS[kind]
    files = {f"sys/fs/cgroup/{name}": text for name, text in limits.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    np.lib.format.open_memmap("m.npy", "w+", np.uint8, (160 << 20,))
    inside = {"LD_PRELOAD": PRELOAD, "FAULT": "tell_threads", "FAULT_CGROUP_ROOT": tmp_path}
    has_threads = "a new thread" in run("ls", "--stats", "m.npy", env=inside).err
    assert has_threads == (not is_limited and len(os.sched_getaffinity(0)) > 1)
    done = run("ls", "--no-map", "m.npy", env=inside, status=2 if is_limited else 0)
    assert ("150.0 MiB of memory" in done.err) == is_limited


def test_non_blocking_standard_input():
    np.save("m.npy", VALUES)
    reading, writing = os.pipe()
    os.set_blocking(reading, False)
    with subprocess.Popen([TENSLATE, "convert", "-", "out.npy"], stdin=reading) as job:
        os.close(reading)
        with open(writing, "wb", buffering=0) as pipe, open("m.npy", "rb") as whole:
            while part := whole.read(1 << 20):
                time.sleep(0.02)
                pipe.write(part)
    assert job.returncode == 0
    assert np.array_equal(np.load("out.npy"), VALUES)


@pytest.mark.parametrize("line", ["ls m.npz", "ls --json m.npz", "convert m.npz - --to npz"])
def test_non_blocking_standard_output(line):
    tenslate.save("m.npz", {f"tensor {i}": VALUES[:3] for i in range(3000)})
    reading, writing = os.pipe()
    fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 4096)
    os.set_blocking(writing, False)
    with subprocess.Popen([TENSLATE, *line.split()], stdout=writing) as job:
        os.close(writing)
        with open(reading, "rb") as pipe:
            pipe.peek()
            time.sleep(0.05)
            given = pipe.read()
    assert job.returncode == 0
    assert given == run(*line.split()).stdout


@pytest.mark.parametrize("how", ["renamed", "overwritten"])
def test_a_pickle_notices_a_replacement_of_the_same_size_and_time(how):
    np.save("m.npy", VALUES)
    before = os.stat("m.npy")
    pickled = pickle.dumps(tenslate.open("m.npy")["m"])
    assert pickle.loads(pickled).numpy()[-1] == VALUES[-1]
    np.save("new.npy", np.minimum(VALUES, 5000))
    time.sleep(0.02)  # a tick of the file system's clock
    (os.replace if how == "renamed" else shutil.copyfile)("new.npy", "m.npy")
    os.utime("m.npy", ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(tenslate.Error, match="changed since"):
        pickle.loads(pickled).numpy()


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="test_float_mode.c covers the others")
@pytest.mark.parametrize("mode", [0x8040, 0x2000, 0x4000, 0x6000])
def test_jobs_ignore_the_callers_float_modes(mode):
    np.save("a.npy", np.float32([[1e-40, 0.1]]))
    np.save("b.npy", np.float32([[0, 0.1]]))
    np.save("wide.npy", np.float64([1e-40, 0.1, -0.7]))

    def results():
        tenslate.convert("a.npy", "a.mtx", force=True)
        tenslate.convert("a.mtx", "back.npy", force=True, layout="dense", dtype="float32")
        tenslate.convert("wide.npy", "narrow.npy", force=True, dtype="float32")
        with open("back.npy", "rb") as back, open("narrow.npy", "rb") as narrow:
            return tenslate.diff("a.npy", "b.npy").equal, back.read(), narrow.read()

    expected = results()
    libm = ctypes.CDLL("libm.so.6")
    usual, changed, after = ((ctypes.c_uint32 * 2)() for _ in range(3))
    libm.fegetmode(usual)
    changed[:] = usual[0], usual[1] | mode
    libm.fesetmode(changed)
    try:
        found = results()
        libm.fegetmode(after)
    finally:
        libm.fesetmode(usual)
    assert found == expected
    assert expected[0] is False
    assert after[1] & mode == mode
