import torch
from torch import nn

LEVEL = 1
FAMILY = "activation"
VARIANTS = {
    "tiny": (256, 1024),
    "standard": (4096, 8192),
    "large": (16384, 16384),
    "awkward": (4099, 8191),
}
rows, cols = VARIANTS["standard"]


class Model(nn.Module):
    """The rectifier: max(x, 0)."""

    def forward(self, x):
        return torch.relu(x)


def get_init_inputs():
    return []


def get_inputs():
    return [torch.randn(rows, cols)]


def get_cost(x):
    return x.numel(), 2 * x.nbytes
