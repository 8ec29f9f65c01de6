"""Threads, signals, forks, memory and imports."""

import contextlib
import ctypes
import gc
import os
import pickle
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tenslate
from package_inputs import assert_same, save_model

VALUES = np.arange(2**21, dtype=np.float32).reshape(-1, 1024)


def python(program, *arguments):
    """What a program prints, run in a process of its own."""
    return subprocess.check_output(
        [sys.executable, "-c", textwrap.dedent(program), *arguments],
        env=os.environ | {"PYTHONPATH": os.path.dirname(tenslate.__path__[0])},
        text=True,
    )


@pytest.fixture
def path(tmp_path):
    np.save(tmp_path / "w.npy", VALUES)
    return tmp_path / "w.npy"


def test_import_brings_in_no_other_package():
    added = python("""
        import sys, numpy
        before = set(sys.modules)
        import tenslate
        print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
    """)
    assert added.split() == ["tenslate"]


def test_the_gil_is_released(path, tmp_path):
    """The job fills a pipe, and only another Python thread can empty it."""
    os.mkfifo(tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        received = pool.submit((tmp_path / "pipe").read_bytes)
        tenslate.convert(path, tmp_path / "pipe", to="npy")
    assert_same(tenslate.load(received.result()).popitem()[1], VALUES)


def test_ctrl_c_stops_a_job_and_leaves_no_file(tmp_path):
    # The job would take many seconds, and the timer's signal is handled as Ctrl-C is.
    endless = np.broadcast_to(np.float32(1), (2**20, 2**13))
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            tenslate.save(tmp_path / "out.safetensors", {"w": endless}, dtype="float8_e4m3fn")
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert os.listdir(tmp_path) == []


def test_many_threads_read_a_file_while_another_closes_it(path):
    file = tenslate.open(path)
    started = threading.Barrier(5)

    def read(row):
        tensor = file["w"]
        started.wait()
        with contextlib.suppress(tenslate.ArgumentError):
            assert_same(tenslate.load(file)["w"], VALUES)
        return tensor[row::4].astype("float64").numpy()

    with ThreadPoolExecutor(4) as pool:
        parts = pool.map(read, range(4))
        started.wait()
        file.close()
    for row, part in enumerate(parts):
        assert_same(part, VALUES[row::4].astype(np.float64))


def test_a_forked_child_keeps_working(path):
    printed = python(
        """
        import os, sys, tenslate
        tensor = tenslate.open(sys.argv[1], threads=4)["w"].astype("float64")
        total = tensor.numpy().sum()
        if os.fork() == 0:
            print(tensor.numpy().sum() == total, flush=True)
            os._exit(0)
        os.wait()
        """,
        path,
    )
    assert printed == "True\n"


class MallocInfo(ctypes.Structure):
    """glibc's `struct mallinfo2`. Bytes in use are either mapped or on the heap."""

    _fields_ = (
        ("before", ctypes.c_size_t * 4),
        ("mapped", ctypes.c_size_t),
        ("between", ctypes.c_size_t * 2),
        ("heap", ctypes.c_size_t),
        ("after", ctypes.c_size_t * 2),
    )


def allocated_kib():
    """Resident memory would not do: the kernel changes that by itself, by megabytes."""
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = MallocInfo
    info = mallinfo2()
    return (info.mapped + info.heap) // 1024


def mappings():
    return Path("/proc/self/maps").read_bytes().count(b"\n")


def live_objects():
    gc.collect()
    sys._clear_type_cache()  # it keeps thousands of attribute names
    return sys.getallocatedblocks()


def assert_no_leak(work, rounds):
    for _ in range(200):
        work()
    objects, descriptors = live_objects(), os.listdir("/dev/fd")
    memory, mapped = allocated_kib(), mappings()
    for _ in range(rounds):
        work()
    assert live_objects() - objects < 200
    assert len(os.listdir("/dev/fd")) <= len(descriptors)
    assert allocated_kib() - memory < 256  # what malloc may keep in a thread's cache
    assert mappings() - mapped < 200


def test_100_000_opens_leak_nothing(tmp_path):
    path = str(save_model(tmp_path / "m.onnx", {"w": VALUES[:32]}))
    assert_no_leak(lambda: tenslate.open(path, format="onnx")["w"].numpy(), 100_000)


def test_no_call_leaks(tmp_path):
    path = save_model(tmp_path / "m.onnx", {"w": VALUES[:2, :9], "s": np.array(["é"], object)})
    content = path.read_bytes()

    def work():
        file = tenslate.open(bytearray(content))
        tensor = tenslate.tensor(dict(file.items())["w"].numpy(), name="x", dim_names=["a", "b"])
        np.from_dlpack(tensor[1:].transpose().astype("float16"))
        tenslate.tensor(tenslate.load(content)["s"])
        pickle.loads(pickle.dumps(tensor.to_layout("csf"))).to_scipy()
        repr((file.metadata, file.outputs, tensor.statistics(), tenslate.verify(content)))
        tenslate.save(os.devnull, {"w": tensor[0, 0]}, {"k": "v"}, to="safetensors", only=["w"])
        for source in (b"\0 no format", tmp_path / "absent"):
            with contextlib.suppress(tenslate.Error, OSError):
                tenslate.diff(file, source, atol=1)

    assert_no_leak(work, 2000)


def test_a_daemon_thread_that_reads_strings_uses_no_helper():
    """Python ends such a thread at its exit, and a helper would then write to a freed stack."""
    printed = python(
        """
        import os, threading, numpy as np, tenslate
        words = tenslate.tensor(np.arange(1_000_000).astype(str))
        before = len(os.listdir("/proc/self/task"))
        reader = threading.Thread(target=words.numpy, daemon=True)
        reader.start()
        most = before
        while reader.is_alive():
            most = max(most, len(os.listdir("/proc/self/task")))
        print(most - before)
        """
    )
    assert int(printed) <= 1


def test_writer_streams_in_constant_memory(tmp_path):
    printed = python(
        """
        import sys, numpy as np, tenslate
        def peak_kib():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
        before = peak_kib()
        with tenslate.Writer(sys.argv[1]) as writer:
            writer.declare("w", "uint8", (256, 2**20))
            for row in range(256):
                writer.write("w", np.full(2**20, row, np.uint8))
        print(peak_kib() - before)
        """,
        tmp_path / "out.npy",
    )
    assert int(printed) < 100 * 1024
    assert np.load(tmp_path / "out.npy", mmap_mode="r")[:, -1].tolist() == list(range(256))
    os.remove(tmp_path / "out.npy")
