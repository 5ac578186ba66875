import torch
import torch.nn.functional as F
from torch import nn

LEVEL = 1
FAMILY = "scientific"
VARIANTS = {
    "tiny": (32, 48, 64),
    "standard": (256, 256, 384),
    "large": (512, 512, 1024),
    "awkward": (251, 263, 379),
}
depth, height, width = VARIANTS["standard"]


class Model(nn.Module):
    """Two steps of the heat equation on a 3-D grid by the 7-point stencil. Outside it, u is 0."""

    def forward(self, u):
        for _ in range(2):
            p = F.pad(u, (1, 1, 1, 1, 1, 1))
            around = p[:-2, 1:-1, 1:-1] + p[2:, 1:-1, 1:-1]
            around = around + p[1:-1, :-2, 1:-1] + p[1:-1, 2:, 1:-1]
            around = around + p[1:-1, 1:-1, :-2] + p[1:-1, 1:-1, 2:]
            u = u + 0.125 * (around - 6 * u)
        return u


def get_init_inputs():
    return []


def get_inputs():
    return [torch.randn(depth, height, width)]


def get_cost(u):
    return 12 * u.numel(), 2 * u.nbytes
