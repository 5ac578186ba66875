import torch
from torch import nn

LEVEL = 2
FAMILY = "attention"
VARIANTS = {
    "tiny": (2, 64, 8, 64),
    "standard": (4, 2048, 32, 128),
    "large": (8, 8192, 32, 128),
    "awkward": (3, 2053, 29, 102),
}
batch, length, heads, dim = VARIANTS["standard"]


class Model(nn.Module):
    """Rotary position embedding: turn each pair (x[i], x[i + dim / 2]) by its angle."""

    def forward(self, x, cos, sin):
        first, second = x.chunk(2, dim=-1)
        cos, sin = cos[:, None], sin[:, None]
        return torch.cat([first * cos - second * sin, second * cos + first * sin], dim=-1)


def get_init_inputs():
    return []


def get_inputs():
    positions = torch.randperm(4 * length)[:length]
    angles = positions[:, None] * 10000 ** -(torch.arange(0, dim, 2) / dim)
    return [torch.randn(batch, length, heads, dim), angles.cos(), angles.sin()]


def get_cost(x, cos, sin):
    return 3 * x.numel(), 2 * x.nbytes + cos.nbytes + sin.nbytes
