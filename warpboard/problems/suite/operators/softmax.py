import torch
from torch import nn

LEVEL = 1
FAMILY = "softmax"
VARIANTS = {
    "tiny": (128, 1024),
    "standard": (4096, 8192),
    "large": (4096, 65536),
    "awkward": (4099, 5003),
}
rows, cols = VARIANTS["standard"]


class Model(nn.Module):
    """Softmax along each row."""

    def forward(self, x):
        return torch.softmax(x, dim=-1)


def get_init_inputs():
    return []


def get_inputs():
    return [torch.randn(rows, cols)]


def get_cost(x):
    return 3 * x.numel(), 2 * x.nbytes
