import torch
import torch.nn.functional as F
from torch import nn

LEVEL = 2
FAMILY = "convolution"
VARIANTS = {
    "tiny": (4, 64, 256, 4),
    "standard": (8, 2048, 2048, 4),
    "large": (8, 4096, 8192, 4),
    "awkward": (7, 2053, 2039, 3),
}
batch, channels, length, taps = VARIANTS["standard"]


class Model(nn.Module):
    """Mamba's short convolution: each channel by itself, over the past only, then SiLU."""

    def __init__(self, channels, taps):
        super().__init__()
        self.conv = nn.Conv1d(channels, channels, taps, padding=taps - 1, groups=channels)

    def forward(self, x):
        return F.silu(self.conv(x)[..., : x.shape[-1]])


def get_init_inputs():
    return [channels, taps]


def get_inputs():
    return [torch.randn(batch, channels, length)]


def get_cost(x):
    return taps * x.numel(), 2 * x.nbytes
