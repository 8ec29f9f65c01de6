"""Folders and replaced models, judged by the loaders that they are for."""

import json
import os
from pathlib import Path

import diffusers
import pytest
import tenslate
import torch
import transformers
from command import findings, run
from huggingface_hub import snapshot_download

PROMPT = "The capital of France is"


def logits(folder, **options):
    """Also proves that the tokenizer has come along, and that no weight is missing."""
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, output_loading_info=True, **options
    )
    assert not report["missing_keys"]
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(PROMPT, return_tensors="pt")
    with torch.no_grad():
        return model(**tokens).logits


@pytest.fixture(scope="module")
def snapshot():
    patterns = ["*.json", "*.txt", "model.safetensors"]
    return snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=patterns)


@pytest.fixture(scope="module")
def expected(snapshot):
    return logits(snapshot, dtype=torch.float32)


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_cast_and_resharded_model_gives_the_same_logits(snapshot, expected):
    run("convert", snapshot, "new/", "--dtype", "float32", "--shard-size", "200MB")
    assert len(list(Path("new").glob("model-*-of-00003.safetensors"))) == 3
    assert findings("new", status=0) == []
    # Without a type, transformers takes that of config.json.
    assert torch.equal(logits("new"), expected)


def test_to_pytorch_model_bin_and_back(snapshot, expected):
    run("convert", snapshot, "bin/", "--to", "torch", "--shard-size", "150MB")
    assert not list(Path("bin").glob("*.safetensors*"))
    assert torch.equal(logits("bin", dtype=torch.float32), expected)
    run("convert", "bin", "back/", "--shard-size", "2GB")
    run("diff", snapshot, "back")


def tiny_llama(seed):
    torch.manual_seed(seed)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "vocab_size": 64}
    config = transformers.LlamaConfig(
        num_hidden_layers=2, num_attention_heads=2, tie_word_embeddings=True, **sizes
    )
    return transformers.LlamaForCausalLM(config)


def assert_loads_as(folder, model, **options):
    loaded = type(model).from_pretrained(folder, **options).state_dict()
    torch.testing.assert_close(loaded, model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("before", ["5KB", "1GB"])
@pytest.mark.parametrize("after", [["--shard-size", "5KB"], ["--shard-size", "12KB"], []])
@pytest.mark.parametrize("out", ["m/model.safetensors", "m/"])
def test_the_new_weights_load_after_a_replacement(before, after, out):
    tiny_llama(1).save_pretrained("m", max_shard_size=before)
    (new := tiny_llama(2)).save_pretrained("new")
    run("convert", "new", out, "--force", *after)
    assert_loads_as("m", new)
    run("convert", "m", out, "--force", "--shard-size", "8KB")
    assert_loads_as("m", new)
    index = json.loads(Path("m/model.safetensors.index.json").read_text())
    assert {path.name for path in Path("m").glob("*.safetensors")} == {
        *index["weight_map"].values()
    }


def test_a_folder_that_torch_saved_becomes_safetensors_in_place():
    model = tiny_llama(1)
    model.config.save_pretrained("m")
    torch.save(torch.nn.DataParallel(model).state_dict(), "m/pytorch_model.bin")
    run("convert", "m", "m/", "--force", "--strip-prefix", "module.")
    assert sorted(os.listdir("m")) == ["config.json", "model.safetensors"]
    assert_loads_as("m", model)


def test_a_variant_that_transformers_saved():
    tiny_llama(1).save_pretrained("m")
    (half := tiny_llama(2).half()).save_pretrained("m", variant="fp16", max_shard_size="3KB")
    run("convert", "m", "new/", "--variant", "fp16")
    assert_loads_as("new", half)
    run("convert", "m", "m/", "--variant", "fp16", "--shard-size", "6KB", "--force")
    assert_loads_as("m", half, variant="fp16")


@pytest.mark.parametrize("safe", [True, False])
def test_a_diffusers_pipeline(safe):
    unet = diffusers.UNet2DModel(
        sample_size=8,
        block_out_channels=(8, 8),
        norm_num_groups=4,
        down_block_types=("DownBlock2D",) * 2,
        up_block_types=("UpBlock2D",) * 2,
    )
    diffusers.DDPMPipeline(unet, diffusers.DDPMScheduler()).save_pretrained("p", safe)
    assert set(tenslate.open("p")) == {f"unet.{name}" for name in unet.state_dict()}
    run("convert", "p", "new/", "--dtype", "float16", "--shard-size", "20KB")
    assert Path("new/unet/diffusion_pytorch_model.safetensors.index.json").exists()
    loaded = diffusers.DDPMPipeline.from_pretrained("new", dtype=torch.float16)
    torch.testing.assert_close(loaded.unet.state_dict(), unet.half().state_dict(), rtol=0, atol=0)
