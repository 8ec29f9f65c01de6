"""What a reader must find in a PyTorch object or file. torch_cases.py describes the form."""

import argparse
import hashlib
import pickletools
import zipfile

import numpy as np
import torch
from torch import nn

MODULE_LEVELS = ("_parameters", "_buffers", "_modules")


class Settings:
    def __init__(self, class_weights):
        self.class_weights = class_weights
        self.itself = self


class Wrapper(torch.Tensor):
    """Has no storage of its own, like the tensors of quantisation libraries."""

    def __new__(cls, codes, scale):
        self = torch.Tensor._make_wrapper_subclass(cls, codes.shape, dtype=scale.dtype)
        self.codes, self.scale = codes, scale
        return self

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        raise NotImplementedError(func)


def digest(tensor):
    plain = torch.empty(tensor.shape, dtype=tensor.dtype)
    plain.copy_(tensor.resolve_conj().resolve_neg())
    return hashlib.sha256(plain.reshape(-1).view(torch.uint8).numpy()).hexdigest()


def describe(tensor):
    """One entry of "tensors", without its name."""
    tensor = tensor.detach()
    if type(tensor) is not torch.Tensor:
        tensor = tensor.as_subclass(torch.Tensor)
    shape, extra = list(tensor.shape), {}
    if tensor.is_quantized:
        if tensor.qscheme() == torch.per_tensor_affine:
            extra["quantization"] = {"scale": tensor.q_scale(), "zero_point": tensor.q_zero_point()}
        else:
            extra["quantization"] = {
                "scale": tensor.q_per_channel_scales().tolist(),
                "zero_point": tensor.q_per_channel_zero_points().tolist(),
                "axis": tensor.q_per_channel_axis(),
            }
        tensor = tensor.int_repr()
    if tensor.layout != torch.strided:
        extra = {"layout": str(tensor.layout).removeprefix("torch.sparse_"), "nnz": tensor._nnz()}
        tensor = tensor.to_dense()
    dtype = str(tensor.dtype).removeprefix("torch.")
    if dtype == "float4_e2m1fn_x2":  # Two elements in each byte, the first in the low half.
        dtype, tensor = "float4_e2m1fn", tensor.view(torch.uint8)
        shape[-1] *= 2
    return {
        "dtype": dtype,
        "shape": shape,
        "sha256": None if tensor.is_meta else digest(tensor),
        **extra,
    }


def walk(value, path=(), parents=()):
    """Yield (path, tensor or array) for everything reachable, skipping cycles."""
    if any(value is parent for parent in parents):
        return
    if isinstance(value, Wrapper):
        children = vars(value).items()
    elif isinstance(value, (torch.Tensor, np.ndarray)):
        yield path, value
        return
    elif isinstance(value, dict):
        children = value.items()
    elif isinstance(value, (list, tuple)):
        children = enumerate(value)
    elif isinstance(value, nn.Module):
        children = []
        for key, child in vars(value).items():
            children += child.items() if key in MODULE_LEVELS else [(key, child)]
    elif isinstance(value, (argparse.Namespace, Settings)):
        children = vars(value).items()
    else:
        return
    for key, child in children:
        yield from walk(child, (*path, str(key)), (*parents, value))


def tensors_of(value, stem):
    entries, first_name = [], {}
    for path, item in walk(value):
        name = ".".join(path) or stem
        if isinstance(item, np.ndarray):
            data = item.astype(item.dtype.newbyteorder("<")).tobytes(order="C")
            entry = {"dtype": item.dtype.name, "shape": list(item.shape)}
            entry |= {"sha256": hashlib.sha256(data).hexdigest(), "source": "numpy"}
        else:
            entry = describe(item)
            if item.layout == torch.strided and not item.is_meta and item.numel():
                view = (
                    item.data_ptr(),
                    item.dtype,
                    item.shape,
                    item.stride(),
                    item.is_conj(),
                    item.is_neg(),
                )
                if first_name.setdefault(view, name) != name:
                    entry["same_as"] = first_name[view]
        entries.append({"name": name, **entry})
    return entries


def globals_in(stream):
    """The globals of one well-behaved pickle. Good for these files; not a scanner."""
    found, pushed, memo = set(), [], {}
    for op, arg, _ in pickletools.genops(stream):
        if op.name == "GLOBAL":
            found.add(arg.replace(" ", "."))
        elif op.name == "STACK_GLOBAL":
            found.add(".".join(pushed[-2:]))
        if op.name == "MEMOIZE":
            memo[len(memo)] = pushed[-1]
        elif op.name in ("BINGET", "LONG_BINGET"):
            pushed.append(memo.get(arg))
        elif op.name != "FRAME":
            pushed.append(arg)
    return found


def globals_of(path, container):
    if container == "legacy":
        with path.open("rb") as stream:
            return sorted(set().union(*(globals_in(stream) for _ in range(5))))
    if container in ("pickle", "dcp"):
        return sorted(globals_in((path / ".metadata" if container == "dcp" else path).read_bytes()))
    with zipfile.ZipFile(path) as archive:
        found = set()
        for info in archive.infolist():
            if info.filename.split("/", 1)[1] in ("data.pkl", "constants.pkl"):
                info.CRC = None  # Do not check: one case has no checksums.
                found |= globals_in(archive.read(info))
        return sorted(found)


def loads_weights_only(path):
    try:
        torch.load(path, map_location="cpu", weights_only=True)
    except Exception:
        return False
    return True


def load_trusted(path):
    return torch.load(path, map_location="cpu", weights_only=False)
