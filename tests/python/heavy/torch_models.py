"""PyTorch models whose exports the tests match with their checkpoints."""

import copy
import warnings

import torch
from exports import GPT2, tokens
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


class Block(nn.Module):
    def __init__(self, before, after):
        super().__init__()
        stride = after // before
        self.conv1 = nn.Conv2d(before, after, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(after)
        self.conv2 = nn.Conv2d(after, after, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(after)
        shrink = nn.Conv2d(before, after, 1, stride, bias=False), nn.BatchNorm2d(after)
        self.downsample = nn.Sequential(*shrink if stride > 1 else ())

    def forward(self, x):
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


class ResNet18(nn.Module):
    """With the names of torchvision and timm."""

    def __init__(self):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        for i, width in enumerate([64, 128, 256, 512]):
            layer = nn.Sequential(Block(max(width // 2, 64), width), Block(width, width))
            self.add_module(f"layer{i + 1}", layer)
        self.fc = nn.Linear(512, 1000)

    def forward(self, x):
        x = nn.functional.max_pool2d(self.bn1(self.conv1(x)).relu(), 3, 2, 1)
        return self.fc(self.layer4(self.layer3(self.layer2(self.layer1(x)))).mean((2, 3)))


class Untrained(nn.Module):
    """Nested Sequentials, attention and an LSTM. Many of its weights are equal, or all zero."""

    def __init__(self):
        super().__init__()
        blocks = [nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8), nn.GELU()) for _ in range(2)]
        self.blocks = nn.Sequential(*blocks)
        self.attention = nn.MultiheadAttention(8, 2, batch_first=True)
        self.lstm = nn.LSTM(8, 6, 2, batch_first=True, bidirectional=True)
        self.head = nn.Linear(12, 3)

    def forward(self, x):
        x = self.blocks(x)
        return self.head(self.lstm(x + self.attention(x, x, x)[0])[0][:, -1])


class FirstOutput(nn.Module):
    """A model of transformers with one tensor as its result."""

    def __init__(self, model, **settings):
        super().__init__()
        self.model, self.settings = model, settings

    def forward(self, input_ids, attention_mask):
        return self.model(input_ids, attention_mask=attention_mask, **self.settings)[0]


def export(model, inputs, path, dynamo):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(model.eval(), inputs, path, dynamo=dynamo, verbose=False)


def real(name):
    """The module to export, the one that has the checkpoint's names, and inputs."""
    torch.manual_seed(0)
    if name == "untrained":
        return (model := Untrained()), model, (torch.randn(2, 5, 8),)
    if name == "resnet18":
        model = ResNet18()
        weights = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
        model.load_state_dict(load_file(weights))
        return model, model, (torch.randn(1, 3, 64, 64),)
    import transformers

    inputs = tuple(map(torch.from_numpy, tokens(2, 9, 0).values()))
    kind = transformers.AutoModel if name == "minilm" else transformers.AutoModelForCausalLM
    model = kind.from_pretrained(MINILM if name == "minilm" else GPT2, attn_implementation="eager")
    return FirstOutput(model, use_cache=False), model, inputs


def perturb(model, chosen=lambda name: True):
    """Each tensor once, however many names it has."""
    tensors = {t.data_ptr(): t for name, t in model.state_dict().items() if chosen(name)}
    for tensor in tensors.values():
        if tensor.is_floating_point():
            tensor.mul_(1 + torch.rand_like(tensor) / 20).add_(torch.rand_like(tensor) / 500)


class Formula(nn.Module):
    """A function of an input of the shape (2, 4, 4), and of these parameters or modules."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, nn.Parameter(part) if torch.is_tensor(part) else part)

    def forward(self, x):
        return self.function(self, x)


def random_layer(rng):
    def start(*shape):
        return rng.choice([torch.zeros, torch.ones, torch.randn])(*shape)

    def linear():
        made = nn.Linear(4, 4, bias=rng.random() < 0.7)
        rng.choice([nn.init.eye_, nn.init.zeros_, *[nn.init.normal_] * 4])(made.weight)
        return made

    def normalised(kind):
        norm = nn.BatchNorm1d(4, eps=rng.choice([1e-5, 1e-3, 3e-2]), affine=rng.random() < 0.8)
        return nn.Sequential(kind(4, 4, 3, padding=1, bias=rng.random() < 0.5), norm)

    def recurrent(kind):
        both = rng.random() < 0.5
        part = kind(4, 2 if both else 4, rng.randint(1, 2), batch_first=True, bidirectional=both)
        return Formula(lambda self, x: self.part(x)[0], part=part)

    def twins(tie):
        first = linear()
        second = copy.deepcopy(first)
        if tie:
            second.weight = first.weight
        return nn.Sequential(first, nn.Tanh(), second)

    attention = nn.MultiheadAttention(4, 2, batch_first=True)
    dense = nn.Sequential(nn.Linear(16, 16), nn.BatchNorm1d(16))
    return rng.choice(
        [
            linear,
            lambda: nn.LayerNorm(4),
            lambda: nn.LayerNorm(4, elementwise_affine=False),
            lambda: nn.GroupNorm(rng.choice([2, 4]), 4),
            lambda: nn.BatchNorm1d(4),
            lambda: nn.PReLU(rng.choice([1, 4])),
            lambda: normalised(nn.Conv1d),
            lambda: normalised(nn.ConvTranspose1d),
            lambda: recurrent(rng.choice([nn.LSTM, nn.GRU, nn.RNN])),
            lambda: twins(tie=rng.random() < 0.5),
            lambda: nn.Sequential(random_layer(rng), random_layer(rng)),
            lambda: Formula(lambda self, x: self.part(self.part(x)), part=random_layer(rng)),
            lambda: Formula(lambda self, x: self.part(x, x, x)[0], part=attention),
            lambda: Formula(lambda self, x: self.part(x, x.sin(), x.cos())[0], part=attention),
            lambda: Formula(lambda self, x: self.part(x.flatten(1)).view(2, 4, 4), part=dense),
            lambda: Formula(lambda self, x: x * self.gain.exp(), gain=start(4)),
            lambda: Formula(lambda self, x: x * self.gain + self.gain.exp(), gain=start(4)),
            lambda: Formula(lambda self, x: x * (1 + self.gain), gain=start(4)),
            lambda: Formula(lambda self, x: x * self.gain + 1, gain=start(())),
            lambda: Formula(lambda self, x: x @ self.matrix, matrix=start(4, 4)),
            lambda: Formula(lambda self, x: x + self.places[:, :4], places=start(1, 9, 4)),
        ]
    )()


def random_model(rng):
    """Small, and full of what makes weights hard to tell apart: zeros, ones, copies and ties."""
    layers = [Formula(lambda self, x: x + self.f(x).tanh(), f=random_layer(rng)) for _ in range(4)]
    return nn.Sequential(*layers[: rng.randint(1, 4)], nn.Linear(4, 3))
