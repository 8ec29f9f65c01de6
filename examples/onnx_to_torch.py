"""Loads the weights of an ONNX model into PyTorch: python onnx_to_torch.py model.onnx"""

import sys

import tenslate
import torch


def state_dict(path: str) -> dict[str, torch.Tensor]:
    """Tensors for `Module.load_state_dict`. Writing to them never changes the file."""
    with tenslate.open(path) as file:
        return {
            name: torch.from_dlpack(tensor.to_layout("dense"))
            for name, tensor in file.items()
            if tensor.role == "weight"
        }


if __name__ == "__main__":
    for name, weight in state_dict(sys.argv[1]).items():
        print(ascii(name), weight.dtype, list(weight.shape))
