"""Real ONNX models, downloaded or exported once and kept under build/bench-data."""

import fcntl
import os
import warnings
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

ROOT = Path(__file__).resolve().parents[3]
DATA = Path(os.environ.get("TENSLATE_BENCH_DATA", ROOT / "build" / "bench-data"))
GPT2 = "distilbert/distilgpt2"


def cached(name, make):
    """NAME/model.onnx, with any data file beside it. `make` writes it on first use."""
    folder = DATA / name
    DATA.mkdir(parents=True, exist_ok=True)
    with open(DATA / f"{name}.lock", "w") as lock, warnings.catch_warnings():
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            partial = DATA / f"{name}.{os.getpid()}"
            partial.mkdir()
            warnings.simplefilter("ignore")
            make(partial / "model.onnx")
            partial.rename(folder)
    return folder / "model.onnx"


def minilm():
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def piper():
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    return Path(hf_hub_download("rhasspy/piper-voices", voice))


def export_language_model(path, dynamo):
    """The weights are named as in the checkpoint, after the prefix `model.`."""
    import torch
    import transformers

    class Logits(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = transformers.AutoModelForCausalLM.from_pretrained(
                GPT2, attn_implementation="eager"
            )

        def forward(self, input_ids, attention_mask):
            return self.model(input_ids, attention_mask=attention_mask, use_cache=False).logits

    feeds = {name: torch.from_numpy(array) for name, array in tokens(2, 9, 0).items()}
    axes = {0: "batch", 1: "sequence"}
    if dynamo:
        options = {"opset_version": 20, "dynamic_shapes": dict.fromkeys(feeds, axes)}
    else:
        options = {"opset_version": 17, "dynamic_axes": dict.fromkeys([*feeds, "logits"], axes)}
    torch.onnx.export(
        Logits().eval(),
        tuple(feeds.values()),
        path,
        input_names=list(feeds),
        output_names=["logits"],
        dynamo=dynamo,
        verbose=False,
        **options,
    )


def gpt2_dynamo():
    """distilgpt2 from torch.export, with its weights in a data file."""
    return cached("distilgpt2-dynamo", lambda path: export_language_model(path, dynamo=True))


def gpt2_traced():
    return cached("distilgpt2-traced", lambda path: export_language_model(path, dynamo=False))


MODELS = {"minilm": minilm, "gpt2_dynamo": gpt2_dynamo, "gpt2_traced": gpt2_traced, "piper": piper}


def tokens(batch, length, padding):
    """Random tokens. The last row starts with `padding` masked ones."""
    ids = np.random.default_rng(length).integers(1000, 20_000, (batch, length))
    mask = np.ones_like(ids)
    mask[-1, :padding] = 0
    return {"input_ids": ids, "attention_mask": mask}


def feeds(name, batch=1, length=12, padding=0):
    """Inputs for one of MODELS. Piper gets no noise, so that its runs can be compared."""
    if name == "piper":
        return {
            "input": np.random.default_rng(length).integers(1, 60, (batch, length)),
            "input_lengths": np.array([length] * (batch - 1) + [length - padding]),
            "scales": np.array([0, 1, 0], np.float32),
        }
    given = tokens(batch, length, padding)
    if name == "minilm":
        given["token_type_ids"] = given["input_ids"] * 0
    return given
