"""Casts, bit packing, diff and statistics."""

import hashlib
import mmap
import os
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (it gives NumPy the names of the small types)
import numpy as np
import onnx
import tenslate
from harness import Row, best, cached, case, command, fastest, native, peak_mib
from inputs import large_onnx
from onnx import numpy_helper

COUNT = 2**26


def import_torch() -> Any:
    os.environ["THP_MEM_ALLOC_ENABLE"] = "1"  # huge pages, without which it is 4 times slower
    import torch

    return torch


def weights() -> np.ndarray:
    return np.resize(np.random.default_rng(0).standard_normal(2**20, np.float32), COUNT)


def rows_in_memory(
    job: str,
    types: tuple[str, str],
    work: Callable[[], object],
    peer: tuple[str, float],
    target: float,
) -> Iterator[Row]:
    yield Row(job, "C", native("cast", *types, COUNT), *peer, target)
    yield Row(job, "Python", best(work, budget=0.3), *peer, target)


def cast_rows(small: str, target: float) -> Iterator[Row]:
    torch = import_torch()
    wide = weights()
    torch_wide = torch.from_numpy(wide)
    torch_narrow = torch_wide.to(getattr(torch, small))
    narrow = torch_narrow.view(torch.uint8).numpy().view(small)
    yield from rows_in_memory(
        f"Cast 64Mi float32 to {small}",
        ("float32", small),
        lambda: tenslate.tensor(wide).astype(small).numpy(),
        fastest({"PyTorch, huge pages": lambda: torch_wide.to(torch_narrow.dtype)}),
        target,
    )
    peers = {"PyTorch, huge pages": torch_narrow.float}
    if narrow.itemsize == 1:
        table = np.arange(256, dtype=np.uint8).view(small).astype(np.float32)
        peers["NumPy table lookup"] = lambda: table[narrow.view(np.uint8)]
    yield from rows_in_memory(
        f"Cast 64Mi {small} to float32",
        (small, "float32"),
        lambda: tenslate.tensor(narrow).astype("float32").numpy(),
        fastest(peers),
        target,
    )


@case
def cast_float16() -> Iterator[Row]:
    return cast_rows("float16", 1)


@case
def cast_bfloat16() -> Iterator[Row]:
    return cast_rows("bfloat16", 1)


@case
def cast_float8() -> Iterator[Row]:
    return cast_rows("float8_e4m3fn", 2)


@case
def int4() -> Iterator[Row]:
    torch = import_torch()
    loose = np.random.default_rng(0).integers(0, 16, COUNT, np.uint8)

    def pack_pairs() -> np.ndarray:
        pairs = loose.view(np.uint16)
        return (pairs | pairs >> 4).astype(np.uint8)

    def unpack_pairs() -> np.ndarray:
        pairs = packed.astype(np.uint16)
        return ((pairs | pairs << 4) & 0x0F0F).view(np.uint8)

    packed = pack_pairs()
    torch_loose, torch_packed = torch.from_numpy(loose), torch.from_numpy(packed)
    packers = {"NumPy": pack_pairs, "PyTorch": lambda: torch_loose[::2] | torch_loose[1::2] << 4}
    unpackers = {
        "NumPy": unpack_pairs,
        "PyTorch": lambda: torch.stack([torch_packed & 15, torch_packed >> 4], -1),
    }
    yield Row("Pack 64Mi int4", "C", native("cast", "bytes", "int4", COUNT), *fastest(packers), 4)
    yield Row(
        "Unpack 64Mi int4", "C", native("cast", "int4", "bytes", COUNT), *fastest(unpackers), 4
    )


def arrays_of(path: Path) -> Iterator[np.ndarray]:
    return map(numpy_helper.to_array, onnx.load(path).graph.initializer)


def copy_of_large_onnx() -> Path:
    return cached("large-copy.onnx", lambda path: shutil.copy(large_onnx(), path))


def tuned_onnx() -> Path:
    """Every value differs from that of the large model."""

    def make(path: Path) -> None:
        model = onnx.load(large_onnx())
        for tensor in model.graph.initializer:
            tensor.raw_data = (numpy_helper.to_array(tensor) * np.float32(1.001)).tobytes()
        onnx.save(model, path)

    return cached("large-tuned.onnx", make)


def diff_rows(job: str, other: Path, status: int) -> Iterator[Row]:
    def with_numpy() -> list[tuple[int, float]]:
        found = []
        for a, b in zip(arrays_of(large_onnx()), arrays_of(other), strict=True):
            if count := np.count_nonzero(a != b):
                found.append((count, np.abs(a - b).max()))
        return found

    arguments = ["diff", large_onnx(), other]
    seconds, peak = best(command(*arguments, status=status)), peak_mib(*arguments)
    peer = fastest({"onnx with NumPy": with_numpy})
    yield Row(job, "command", seconds, *peer, 10, peak_mib=peak)


@case
def diff_equal() -> Iterator[Row]:
    return diff_rows("Diff two equal 1 GiB models", copy_of_large_onnx(), 0)


@case
def diff_tuned() -> Iterator[Row]:
    return diff_rows("Diff two 1 GiB models, all values changed", tuned_onnx(), 1)


@case
def statistics() -> Iterator[Row]:
    path, threads = large_onnx(), len(os.sched_getaffinity(0))

    def read() -> list[np.uint64]:
        with path.open("rb") as file, ThreadPoolExecutor(threads) as pool:
            mapping = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
            words = np.frombuffer(mapping, np.uint64, len(mapping) // 8)
            return list(pool.map(np.bitwise_or.reduce, np.array_split(words, threads)))

    def with_numpy() -> list[tuple[Any, ...]]:
        return [(a.min(), a.max(), a.mean(), a.std(), np.count_nonzero(a)) for a in arrays_of(path)]

    job, arguments = "Statistics of a 1 GiB model", ["ls", path, "--stats"]
    seconds, peak = best(command(*arguments)), peak_mib(*arguments)
    yield Row(job, "command", seconds, "map and read", best(read), 1 / 2, True, peak)
    yield Row(job, "command", seconds, *fastest({"onnx with NumPy": with_numpy}), 10, peak_mib=peak)


@case
def hashes() -> Iterator[Row]:
    path = large_onnx()

    def with_hashlib() -> list[str]:
        return [hashlib.sha256(array).hexdigest() for array in arrays_of(path)]

    arguments = ["ls", path, "--hash"]
    seconds, peak = best(command(*arguments)), peak_mib(*arguments)
    peer = fastest({"onnx with hashlib": with_hashlib})
    yield Row("Hash the tensors of a 1 GiB model", "command", seconds, *peer, 2, peak_mib=peak)
