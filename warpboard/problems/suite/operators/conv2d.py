import torch
from torch import nn

LEVEL = 1
FAMILY = "convolution"
VARIANTS = {
    "tiny": (2, 8, 16, 24, 24),
    "standard": (32, 128, 128, 56, 56),
    "large": (64, 256, 256, 112, 112),
    "awkward": (29, 99, 131, 57, 53),
}
batch, channels, filters, height, width = VARIANTS["standard"]


class Model(nn.Module):
    """A 3 x 3 convolution with a bias, padded to keep the size."""

    def __init__(self, channels, filters):
        super().__init__()
        self.conv = nn.Conv2d(channels, filters, kernel_size=3, padding=1)

    def forward(self, x):
        return self.conv(x)


def get_init_inputs():
    return [channels, filters]


def get_inputs():
    return [torch.randn(batch, channels, height, width)]


def get_cost(x):
    # A quarter of the direct count, which is what Winograd's F(4 x 4, 3 x 3) needs.
    return 18 * filters * x.numel() // 4, x.nbytes * (channels + filters) // channels
