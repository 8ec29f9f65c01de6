"""Files that others wrote, listed and read from a loopback server."""

from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import tenslate
import torch
from command import ls, run
from web import Server


@pytest.fixture(scope="module")
def minilm():
    return Path(huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def test_minilm_is_listed_without_its_weights(minilm, no_outside_settings, tmp_path):
    with Server(minilm.parent) as server:
        url = f"{server.url}/{minilm.name}"
        assert ls(url)["tensors"] == ls(minilm)["tensors"]
        assert server.sent < 0.05 * minilm.stat().st_size
        for name, place in {"remote.onnx": url, "local.onnx": minilm}.items():
            run("convert", place, tmp_path / name, "--dtype", "float16")
    assert (tmp_path / "remote.onnx").read_bytes() == (tmp_path / "local.onnx").read_bytes()


def test_a_checkpoint_of_torch_save(no_outside_settings, tmp_path):
    state = torch.nn.Sequential(*(torch.nn.Linear(500, 500) for _ in range(101))).state_dict()
    torch.save(state, tmp_path / "m.pt")
    size = (tmp_path / "m.pt").stat().st_size
    with Server(tmp_path) as server:
        assert len(ls(f"{server.url}/m.pt")["tensors"]) == len(state)
        assert server.sent < size / 100
        found = tenslate.load(f"{server.url}/m.pt")
        assert server.sent < 1.05 * size
    assert all(np.array_equal(found[name], state[name]) for name in state)
