"""GGUF on SmolLM2-135M, beside the gguf package and llama.cpp."""

import ctypes
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import gguf
import numpy as np
import safetensors.numpy
import tenslate
from harness import ROOT, Row, Work, best, cached, case, cases, clear_scratch, scratch
from inputs import plain_copy

from jobs import loading, three_ways

sys.path.append(str(ROOT / "tests" / "python"))
import llama_tools

QUANTIZE_TARGETS = {"q4_k_m": 10, "q6_k": 10, "q8_0": 3}


def once(work: Work) -> float:
    """For a peer that takes seconds."""
    clear_scratch()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def aiming_at(target: float, rows: Iterator[Row]) -> Iterator[Row]:
    return (replace(row, target=target) for row in rows)


def has_llama() -> bool:
    if not llama_tools.LLAMA.exists():
        print("rows that need llama.cpp are left out: see `make build/llama`", file=sys.stderr)
    return llama_tools.LLAMA.exists()


@cases(QUANTIZE_TARGETS)
def quantize(scheme: str) -> Iterator[Row]:
    if not has_llama():
        return
    path, out = llama_tools.long_rows(), scratch("out.gguf")
    peer = "llama-quantize", once(lambda: llama_tools.llama("quantize", path, out, scheme))
    rows = three_ways(f"SmolLM2: to {scheme}", peer, "convert", path, out, quantize=scheme)
    yield from aiming_at(QUANTIZE_TARGETS[scheme], rows)


def write_vocabulary(path: Path) -> None:
    """As many tokens and merges as Llama 3 has, made of SmolLM2's."""
    words = tenslate.open(llama_tools.model()).metadata_values["tokenizer.ggml.tokens"]
    random = np.random.default_rng(0)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_token_list([words[i] for i in random.integers(len(words), size=128256)])
    writer.add_token_types([1] * 128256)
    pairs = random.integers(5000, size=(280147, 2))
    writer.add_token_merges([f"{words[a]} {words[b]}" for a, b in pairs])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()


def open_with_ggml(path: Path) -> Work:
    class Parameters(ctypes.Structure):
        _fields_ = (("no_alloc", ctypes.c_bool), ("context", ctypes.c_void_p))

    library = llama_tools.ggml()
    library.gguf_init_from_file.restype = ctypes.c_void_p

    def work() -> None:
        context = library.gguf_init_from_file(bytes(path), Parameters(True, None))
        assert context
        library.gguf_free(ctypes.c_void_p(context))

    return work


@case
def vocabulary() -> Iterator[Row]:
    path, title = cached("vocabulary.gguf", write_vocabulary), "GGUF of 128,256 tokens: list"
    peer = "gguf", once(lambda: gguf.GGUFReader(path))
    yield from aiming_at(200, three_ways(title, peer, "ls", path))
    if has_llama():
        yield from three_ways(title, ("ggml", best(open_with_ggml(path))), "ls", path)


@case
def edit() -> Iterator[Row]:
    path, out, change = llama_tools.model(), scratch("out.gguf"), {"general.name": "x"}
    rows = three_ways("SmolLM2: set a key", plain_copy(path), "edit", path, out, set_meta=change)
    yield from aiming_at(1 / 1.2, (row.beside_floor() for row in rows))


@case
def decode() -> Iterator[Row]:
    make = partial(tenslate.convert, llama_tools.long_rows(), quantize="q4_k_m")
    path, out = cached("SmolLM2-q4_k_m.gguf", make), scratch("out.safetensors")
    # The peer's slow opening is left out of its time.
    tensors = gguf.GGUFReader(path).tensors

    def arrays() -> dict[str, np.ndarray]:
        return {t.name: gguf.dequantize(t.data, t.tensor_type) for t in tensors}

    yield from aiming_at(5, loading("SmolLM2 q4_k_m: decode", ("gguf", best(arrays)), path))
    peer = "gguf + safetensors", best(lambda: safetensors.numpy.save_file(arrays(), out))
    yield from three_ways(
        "SmolLM2 q4_k_m: to safetensors", peer, "convert", path, out, dtype="float32"
    )
