"""npy, npz and safetensors, through each interface."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import huggingface_hub
import numpy as np
import safetensors.numpy
import tenslate
from harness import FLOOR, Row, best, cached, case, command, native, peak_mib, scratch
from inputs import large_safetensors, plain_copy


def matrix() -> np.ndarray:
    """256 MiB of values with few digits, which deflate to about half."""
    return np.random.default_rng(1).integers(0, 4096, (9000, 7456)).astype(np.float32)


def parts() -> dict[str, np.ndarray]:
    return {f"part{i}": part for i, part in enumerate(np.split(matrix(), 12))}


def small_arrays() -> dict[str, np.ndarray]:
    return {f"t{i}": np.full((4, 1 + i % 32), i, np.float32) for i in range(10_000)}


def load_archive(path: Path) -> dict[str, np.ndarray]:
    with np.load(path) as archive:
        return dict(archive)


@case
def tiny_npy() -> Iterator[Row]:
    tiny = cached("tiny.npy", lambda path: np.save(path, np.arange(64.0)))
    peer = "np.load", best(lambda: np.load(tiny), loops=500)
    yield Row("npy: load 64 values", "Python", best(lambda: tenslate.load(tiny), loops=500), *peer)


@case
def rearranged() -> Iterator[Row]:
    kinds = {
        "Fortran-order": np.asfortranarray,
        "big-endian": lambda array: array.astype(">f4"),
        "big-endian Fortran-order": lambda array: np.resize(array, (4099, 8191)).astype(">f4", "F"),
    }
    for kind, arrange in kinds.items():
        path = cached(f"{kind}.npy", lambda path, arrange=arrange: np.save(path, arrange(matrix())))
        out = scratch("out.safetensors")

        def by_hand(path: Path = path, out: Path = out) -> None:
            array = np.ascontiguousarray(np.load(path, mmap_mode="r"), "<f4")
            safetensors.numpy.save_file({"a": array}, out)

        yield Row(
            f"npy: {path.stat().st_size >> 20} MiB {kind} to safetensors",
            "command",
            best(command("convert", path, out)),
            "NumPy + safetensors",
            best(by_hand),
            peak_mib=peak_mib("convert", path, out),
        )


@case
def strings() -> Iterator[Row]:
    words = np.array([f"tökén{i * 7919}" for i in range(1_000_000)], object)
    path = cached("strings.npy", lambda path: np.save(path, words.astype(str)))
    peer = "np.load + astype", best(lambda: np.load(path).astype(object))
    yield Row("npy: load 1M strings", "Python", best(lambda: tenslate.load(path)), *peer)
    out = scratch("out.npy")
    peer = "astype + np.save", best(lambda: np.save(out, words.astype(str)))
    yield Row(
        "npy: save 1M strings", "Python", best(lambda: tenslate.save(out, {"a": words})), *peer
    )


@case
def npz_load() -> Iterator[Row]:
    for job, path in {
        "256 MiB deflated": cached("deflated.npz", lambda p: np.savez_compressed(p, **parts())),
        "10,000 arrays": cached("many.npz", lambda path: np.savez(path, **small_arrays())),
    }.items():
        peer = "np.load", best(lambda path=path: load_archive(path))
        yield Row(f"npz: load {job}", "Python", best(lambda path=path: tenslate.load(path)), *peer)
        yield Row(f"npz: load {job}", "C", native("load", path), *peer)


@case
def npz_save() -> Iterator[Row]:
    out = scratch("out.npz")
    arrays = small_arrays()
    ours, peer = best(lambda: tenslate.save(out, arrays)), best(lambda: np.savez(out, **arrays))
    yield Row("npz: save 10,000 arrays", "Python", ours, "np.savez", peer)


@case
def streaming() -> Iterator[Row]:
    path = large_safetensors()
    floor = plain_copy(path)
    for job, arguments in {
        "to npz": ("convert", path, scratch("out.npz")),
        "to 5 shards": ("convert", path, scratch("out.safetensors"), "--shard-size", "250MB"),
        "edit metadata": ("edit", path, scratch("out.safetensors"), "--set-meta", "k=v"),
    }.items():
        ours = best(command(*arguments))
        yield Row(
            f"safetensors: 1 GiB {job}", "command", ours, *floor, FLOOR, True, peak_mib(*arguments)
        )


@case
def start() -> Iterator[Row]:
    path = cached("tiny.safetensors", lambda p: safetensors.numpy.save_file({"w": np.ones(64)}, p))
    listing = "import safetensors, sys; print(safetensors.safe_open(sys.argv[1], 'np').keys())"
    peer = best(lambda: subprocess.check_output([sys.executable, "-c", listing, path]))
    ours = best(command("ls", path), loops=20)
    yield Row("ls a small file, whole process", "command", ours, "Python + safetensors", peer)


@case
def folder() -> Iterator[Row]:
    source = large_safetensors().parent
    out = scratch("new")
    job = ("convert", source, f"{out}/", "--dtype", "float16", "--shard-size", "200MB")

    def by_hand() -> None:
        out.mkdir()
        arrays = safetensors.numpy.load_file(large_safetensors())
        halves = {name: array.astype(np.float16) for name, array in arrays.items()}
        split = huggingface_hub.split_state_dict_into_shards_factory(
            halves,
            get_storage_size=lambda array: array.nbytes,
            filename_pattern="model{suffix}.safetensors",
            max_shard_size="200MB",
        )
        for shard, names in split.filename_to_tensors.items():
            safetensors.numpy.save_file({name: halves[name] for name in names}, out / shard)

    yield Row(
        "folder: 1 GiB to float16 shards",
        "command",
        best(command(*job)),
        "safetensors + huggingface_hub",
        best(by_hand),
        peak_mib=peak_mib(*job),
    )
