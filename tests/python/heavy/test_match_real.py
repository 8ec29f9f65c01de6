"""match and edit --weights on what PyTorch's two exporters really write."""

import copy
import random

import numpy as np
import onnxruntime
import pytest
import tenslate
import torch
from command import refusal, run
from exports import MODELS, cached
from huggingface_hub import hf_hub_download
from torch import nn
from torch_models import MINILM, Formula, export, perturb, random_model, real

pytestmark = pytest.mark.filterwarnings("ignore")
both_exporters = pytest.mark.parametrize("dynamo", [False, True], ids=["traced", "dynamo"])


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_runs_as(path, model, inputs):
    session = onnxruntime.InferenceSession(path)
    names = [each.name for each in session.get_inputs()]
    [ours] = session.run(None, {n: x.numpy() for n, x in zip(names, inputs, strict=True)})
    with torch.no_grad():
        expected = model.eval()(*inputs).numpy()
    np.testing.assert_allclose(ours, expected, rtol=0, atol=2e-5 * max(abs(expected).max(), 1))


@both_exporters
@pytest.mark.parametrize("name", ["minilm", "distilgpt2", "resnet18", "untrained"])
def test_real_models(name, dynamo):
    outer, inner, inputs = real(name)
    kind = "dynamo" if dynamo else "traced"
    if name == "distilgpt2":
        path = MODELS[f"gpt2_{kind}"]()
    else:
        path = cached(f"match-{name}-{kind}", lambda path: export(outer, inputs, path, dynamo))
    old = copy.deepcopy(inner.state_dict())
    torch.save(old, "old.pt")
    run("match", path, "old.pt")
    used = [key for key in old if old[key].is_floating_point() and "pooler" not in key]
    for key in used if name == "untrained" else random.Random(0).sample(used, 4):
        changed = old[key].clone()
        changed.view(-1)[changed.abs().argmax()] += 0.01 * (1 + changed.abs().max())
        assert not tenslate.match(path, old | {key: changed}), key

    perturb(inner)
    torch.save(inner.state_dict(), "new.pt")
    edit = ["edit", path, "new.onnx", "--weights", "new.pt", "--force"]
    if name == "minilm":
        assert "pooler.dense.weight" in refusal(*edit, "--base", "old.pt")
        edit += ["--exclude", "pooler.*"]
    if name == "untrained" and dynamo:
        assert "attention.out_proj.bias" in refusal(*edit, "--base", "old.pt")
        edit += ["--exclude", "attention.out_proj.bias"]
        inner.attention.out_proj.bias.data.zero_()
    run(*edit, "--base", "old.pt")
    assert_runs_as("new.onnx", outer, inputs)

    if name in ("resnet18", "untrained"):
        assert "--base" in refusal(*edit)
    else:
        run(*edit)
        assert_runs_as("new.onnx", outer, inputs)


def test_a_downloaded_export_matches_its_folder():
    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    folder = hf_hub_download(MINILM, "model.safetensors").removesuffix("model.safetensors")
    found = tenslate.match(model, folder)
    assert found.ok
    assert {name.split(".")[0] for name in found.unused} <= {"pooler", "embeddings"}


def try_edits(seed, dynamo):
    """Gives how many edits were done, each of which must be right."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    model, inputs = random_model(rng), (torch.randn(2, 4, 4),)
    if rng.random() < 0.4:
        perturb(model)
    export(model, inputs, "m.onnx", dynamo)
    old, done = model.state_dict(), 0
    assert tenslate.match("m.onnx", old)
    tied = {name: tensor.data_ptr() for name, tensor in old.items()}
    for share in [1, 0.5, 0.2, 0.2, 0.1, 0.1, 0.1, 0.1]:
        places = {place for place in dict.fromkeys(tied.values()) if rng.random() < share}
        chosen = [name for name in old if tied[name] in places] or list(old)
        tuned, all_tuned = copy.deepcopy(model), copy.deepcopy(model)
        perturb(tuned, chosen.__contains__)
        perturb(all_tuned)
        new = tuned.state_dict()
        part = {name: new[name] for name in chosen}
        ways = [{"weights": new}, {"weights": part}]
        ways.append({"weights": all_tuned.state_dict() | part, "only": chosen})
        for way in [*ways, *(way | {"base": old} for way in ways)]:
            try:
                tenslate.edit("m.onnx", "e.onnx", force=True, **way)
            except tenslate.Error as error:
                assert error.code == "refused", error
                continue
            print(seed, chosen, list(way), len(way["weights"]))
            assert_runs_as("e.onnx", tuned, inputs)
            done += 1
    return done


@both_exporters
def test_no_edit_of_a_random_model_ends_well_and_wrong(dynamo):
    seeds = range(10 if dynamo else 20)
    assert sum(try_edits(seed, dynamo) for seed in seeds) > 10 * len(seeds)


@both_exporters
def test_layers_that_were_copied_are_parted(dynamo):
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    model, inputs = nn.TransformerEncoder(layer, 3), (torch.randn(2, 5, 8),)
    for bias in (each.self_attn.out_proj.bias for each in model.layers):
        bias.data.fill_(0.5)
    export(model, inputs, "m.onnx", dynamo)
    old = copy.deepcopy(model.state_dict())
    perturb(model)
    tenslate.edit("m.onnx", "e.onnx", weights=model.state_dict(), base=old)
    assert_runs_as("e.onnx", model, inputs)


@both_exporters
@pytest.mark.parametrize(
    "formula",
    [
        lambda self, x: nn.functional.linear(x, self.weight.to(x.dtype).clone()),
        lambda self, x: x @ self.weight.t(),
        lambda self, x: x @ self.weight.T,
        lambda self, x: x @ self.weight.transpose(0, 1),
        lambda self, x: nn.functional.linear(x, 2 * self.weight),
        lambda self, x: nn.functional.linear(x, self.weight * self.gain),
        lambda self, x: x @ (self.weight + 1),
    ],
    ids=["plain_copy", "plain_t", "plain_T", "plain_transpose", "twice", "gain", "shifted"],
)
def test_a_formula_is_told_from_a_transpose(formula, dynamo, request):
    torch.manual_seed(0)
    is_plain = "plain" in request.node.name
    parts = {"gain": torch.randn(24)} if "gain" in request.node.name else {}
    model = nn.Sequential(Formula(formula, weight=torch.randn(24, 24), **parts))
    export(model, inputs := (torch.randn(2, 3, 24),), "m.onnx", dynamo)
    perturb(model)
    torch.save(model.state_dict(), "new.pt")
    edit = "edit", "m.onnx", "e.onnx", "--weights", "new.pt", "--only", "0.weight"
    if is_plain:
        run(*edit)
        assert_runs_as("e.onnx", model, inputs)
    else:
        assert "folded" in refusal(*edit)
