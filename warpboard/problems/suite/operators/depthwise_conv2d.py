import torch
from torch import nn

LEVEL = 1
FAMILY = "convolution"
VARIANTS = {
    "tiny": (2, 16, 24, 24),
    "standard": (64, 96, 56, 56),
    "large": (128, 192, 112, 112),
    "awkward": (61, 83, 57, 59),
}
batch, channels, height, width = VARIANTS["standard"]


class Model(nn.Module):
    """A 7 x 7 convolution of each channel by itself, as in ConvNeXt."""

    def __init__(self, channels):
        super().__init__()
        self.conv = nn.Conv2d(channels, channels, kernel_size=7, padding=3, groups=channels)

    def forward(self, x):
        return self.conv(x)


def get_init_inputs():
    return [channels]


def get_inputs():
    return [torch.randn(batch, channels, height, width)]


def get_cost(x):
    # A tenth of the direct count, which allows for Winograd and FFT methods.
    return 98 * x.numel() // 10, 2 * x.nbytes
