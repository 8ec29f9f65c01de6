"""The worked tasks print what their page says, and their results work where users take them."""

import contextlib
import os
import re
import subprocess
import sys

import exports
import numpy as np
import onnxruntime
import pytest
import safetensors.torch
import torch
from command import BUILD, ROOT
from huggingface_hub import hf_hub_download
from test_manual import blocks
from torch_models import MINILM
from transformers import AutoConfig, AutoModel

TASKS = "docs/tasks.md"


def shell(line, folder):
    """hf:// reads the Hub's cache, so the command itself makes no request."""
    settings = {
        "PATH": f"{BUILD}:{os.path.dirname(sys.executable)}:{os.environ['PATH']}",
        "PYTHONPATH": str(BUILD / "python"),
        "HF_HUB_OFFLINE": "1",
    }
    return subprocess.run(
        ["sh", "-ec", line],
        cwd=folder,
        env=os.environ | settings,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def follow(page, folder):
    """Runs each `$ ` line of a page. It must succeed, unless `echo $?` shows another status."""
    step = r"^\$ (.*)\n((?:(?!\$ ).*\n)*)(?:\$ echo \$\?\n(\d+)\n)?"
    steps = [each for block in blocks(page, "console") for each in re.findall(step, block, re.M)]
    assert len(steps) == len(re.findall(r"^\$ (?!echo)", (ROOT / page).read_text(), re.M)) > 0
    for line, shown, status in steps:
        done = shell(line, folder)
        assert done.returncode == int(status or 0), f"{line}\n{done.stdout}"
        printed = done.stdout
        if shown.endswith("...\n"):
            shown = shown.removesuffix("...\n")
            printed = printed[: len(shown)]
        assert printed == shown, line


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    """A folder in which the tasks were done, and the variables of the page's Python."""
    folder, variables = tmp_path_factory.mktemp("tasks"), {}
    exports.minilm()
    hf_hub_download(MINILM, "model.safetensors")
    with contextlib.chdir(folder):
        exec(*blocks(TASKS, "python"), variables)
    follow(TASKS, folder)
    return folder, variables


def hidden_states(path):
    return onnxruntime.InferenceSession(path).run(None, exports.feeds("minilm"))[0]


def test_the_readme_on_the_real_model(tmp_path):
    exports.minilm()
    follow("README.md", tmp_path)
    (tmp_path / "example.py").write_text(*blocks("README.md", "python"))
    for line in *blocks("README.md", "sh"), "python example.py":
        done = shell(line, tmp_path)
        assert done.returncode == 0, done.stdout


def test_the_converted_checkpoint_and_the_swapped_weights(tasks):
    folder, variables = tasks
    model = AutoModel.from_config(AutoConfig.from_pretrained(MINILM)).eval()
    model.load_state_dict(safetensors.torch.load_file(folder / "tuned.safetensors"))
    torch.testing.assert_close(model.state_dict(), variables["model"].state_dict(), rtol=0, atol=0)
    feeds = {name: torch.from_numpy(array) for name, array in exports.feeds("minilm").items()}
    expected = model(**feeds).last_hidden_state.detach().numpy()
    assert abs(hidden_states(folder / "tuned.onnx") - expected).max() < 1e-4
    assert abs(hidden_states(folder / "model.onnx") - expected).max() > 1e-2


@pytest.mark.parametrize(
    ("name", "share", "least"), [("half.onnx", 0.51, 0.9999), ("small.onnx", 0.28, 0.995)]
)
def test_the_shrunk_models_run(tasks, name, share, least):
    folder, _ = tasks
    exact, shrunk = (hidden_states(folder / each).ravel() for each in ("model.onnx", name))
    assert exact @ shrunk / np.linalg.norm(exact) / np.linalg.norm(shrunk) > least
    assert (folder / name).stat().st_size < share * (folder / "model.onnx").stat().st_size


def test_the_embeddings(tasks):
    folder, variables = tasks
    base = safetensors.torch.load_file(hf_hub_download(MINILM, "model.safetensors"))
    assert np.array_equal(np.load(folder / "words.npy"), base["embeddings.word_embeddings.weight"])
    assert np.array_equal(np.load(folder / "vectors.npy"), variables["vectors"])
