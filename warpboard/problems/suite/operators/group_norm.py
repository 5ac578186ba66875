import torch
from torch import nn

LEVEL = 1
FAMILY = "norm"
VARIANTS = {
    "tiny": (4, 32, 8, 24, 24),
    "standard": (16, 320, 32, 64, 64),
    "large": (32, 512, 32, 128, 128),
    "awkward": (15, 279, 31, 67, 61),
}
batch, channels, groups, height, width = VARIANTS["standard"]


class Model(nn.Module):
    """Group normalisation, with a learned scale and shift for each channel."""

    def __init__(self, groups, channels):
        super().__init__()
        self.norm = nn.GroupNorm(groups, channels, eps=1e-5)

    def forward(self, x):
        return self.norm(x)


def get_init_inputs():
    return [groups, channels]


def get_inputs():
    return [torch.randn(batch, channels, height, width)]


def get_cost(x):
    return 4 * x.numel(), 2 * x.nbytes
