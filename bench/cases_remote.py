"""URLs and the Hub, from a loopback server that adds 50 ms to each answer."""

import contextlib
import multiprocessing
import os
import subprocess
import sys
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
import tenslate
from harness import ROOT, SCRATCH, Row, best, cached, case, command, peak_mib, scratch

sys.path.append(str(ROOT / "tests" / "python"))
from web import Hub

DELAY = 0.05
COMMIT = "0" * 40
MODEL = "hf://owner/model"


def make_repository(root: Path) -> None:
    """1 GiB in 300 tensors, whole and in 30 shards."""
    block = np.random.default_rng(0).standard_normal((874, 1024), np.float32)
    weights = {f"model.layers.{i}.weight": block for i in range(300)}
    (root / COMMIT / "whole").mkdir(parents=True)
    tenslate.save(root / COMMIT / "whole/model.safetensors", weights)
    index = root / COMMIT / "model.safetensors.index.json"
    tenslate.save(index, weights, shard_size=10 * block.nbytes)


def serve(root: Path, parent: Connection) -> None:
    with Hub(root) as hub:
        hub.refs["main"] = COMMIT
        hub.delay = hub.cdn.delay = DELAY
        parent.send(hub.url)
        parent.recv()


@contextlib.contextmanager
def imitated_hub() -> Iterator[str]:
    """It has a process of its own, so that it takes no time from a peer in Python."""
    ours, its = multiprocessing.Pipe()
    server = multiprocessing.Process(target=serve, args=(cached("hub", make_repository), its))
    server.start()
    url = ours.recv()
    os.environ.update(HF_ENDPOINT=url, HF_HOME=str(SCRATCH / "home"), no_proxy="127.0.0.1")
    os.environ.update(HF_HUB_DISABLE_IMPLICIT_TOKEN="1", HF_HUB_DISABLE_PROGRESS_BARS="1")
    try:
        yield url
    finally:
        ours.send(None)
        server.join()


@case
def listing() -> Iterator[Row]:
    with imitated_hub() as url:
        from huggingface_hub import HfApi

        api = HfApi(endpoint=url, token=False)
        assert len(api.get_safetensors_metadata("owner/model").weight_map) == len(
            tenslate.open(MODEL)
        )
        peer = "get_safetensors_metadata", best(lambda: api.get_safetensors_metadata("owner/model"))
        job = "List 30 shards on the Hub, 50 ms away"
        yield Row(job, "command", best(command("ls", MODEL)), *peer, peak_mib=peak_mib("ls", MODEL))
        yield Row(job, "Python", best(lambda: tenslate.open(MODEL)), *peer)


@case
def conversion() -> Iterator[Row]:
    with imitated_hub() as url:
        path = "whole/model.safetensors"
        fetch = [
            "curl",
            "-fsSL",
            "-o",
            scratch("fetched"),
            f"{url}/owner/model/resolve/main/{path}",
        ]
        seconds = best(lambda: subprocess.run(fetch, check=True))
        for out, options in {"out.npz": [], "out.safetensors": ["--dtype", "bfloat16"]}.items():
            line = ["convert", f"{MODEL}/{path}", scratch(out), *options]
            job = f"1 GiB on the Hub, 50 ms away, to {options[-1] if options else 'npz'}"
            yield Row(
                job, "command", best(command(*line)), "curl", seconds, 1, peak_mib=peak_mib(*line)
            )
