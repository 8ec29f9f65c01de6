"""PyTorch checkpoints, beside a PyTorch that is already imported. tenslate checks the CRCs."""

from collections.abc import Iterator
from pathlib import Path

import safetensors.torch
import tenslate
import torch
import ztensor
from harness import Row, best, cached, case, command, peak_mib, scratch
from inputs import large_weights

from jobs import listing, loading, three_ways


def large_state() -> dict[str, torch.Tensor]:
    return {name: torch.from_numpy(array) for name, array in large_weights().items()}


def large_checkpoint() -> Path:
    return cached("large.pt", lambda path: torch.save(large_state(), path))


@case
def opening() -> Iterator[Row]:
    path, title = large_checkpoint(), "torch: open 1 GiB"
    ours = best(command("ls", path), loops=20)
    yield Row(title, "command", ours, "5 ms", 0.005, target=1, peak_mib=peak_mib("ls", path))
    peer = "ztensor", best(lambda: ztensor.open(str(path)), loops=20)
    yield Row(title, "Python", best(lambda: tenslate.open(path), loops=20), *peer)


@case
def small_tensors() -> Iterator[Row]:
    def make(path: Path) -> None:
        torch.save({f"layer{i}.w": torch.full((4, 1 + i % 32), i / 2) for i in range(20_000)}, path)

    path, title = cached("many.pt", make), "torch: open 20,000 tensors"
    peer = "torch.load(mmap=True)", best(lambda: torch.load(path, mmap=True))
    yield Row(title, "Python", best(lambda: listing(path)), *peer, target=20)
    yield Row(title, "command", best(command("ls", path)), *peer, target=20)
    yield from loading("torch: load 20,000 tensors", peer, path)


@case
def load() -> Iterator[Row]:
    path = large_checkpoint()
    yield from loading("torch: load 1 GiB", ("torch.load", best(lambda: torch.load(path))), path)


@case
def to_safetensors() -> Iterator[Row]:
    path, out = large_checkpoint(), scratch("out.safetensors")
    seconds = best(lambda: safetensors.torch.save_file(torch.load(path, mmap=True), out))
    peer = "torch.load(mmap=True) + save_file", seconds
    yield from three_ways("torch: 1 GiB to safetensors", peer, "convert", path, out)


@case
def save() -> Iterator[Row]:
    state, out = torch.load(large_checkpoint()), scratch("out.pt")
    ours, peer = best(lambda: tenslate.save(out, state)), best(lambda: torch.save(state, out))
    yield Row("torch: save 1 GiB", "Python", ours, "torch.save", peer, target=2.5)
