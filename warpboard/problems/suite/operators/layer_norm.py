import torch
import torch.nn.functional as F
from torch import nn

LEVEL = 1
FAMILY = "norm"
VARIANTS = {
    "tiny": (256, 512),
    "standard": (8192, 4096),
    "large": (32768, 8192),
    "awkward": (8191, 3001),
}
rows, cols = VARIANTS["standard"]


class Model(nn.Module):
    """Layer normalisation of each row, with a learned scale and shift."""

    def __init__(self, cols):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(cols))
        self.bias = nn.Parameter(torch.zeros(cols))

    def forward(self, x):
        return F.layer_norm(x, x.shape[-1:], self.weight, self.bias, eps=1e-5)


def get_init_inputs():
    return [cols]


def get_inputs():
    return [torch.randn(rows, cols)]


def get_cost(x):
    return 5 * x.numel(), 2 * x.nbytes
