import torch
import torch.nn.functional as F
from torch import nn

LEVEL = 1
FAMILY = "reduction"
VARIANTS = {
    "tiny": (2, 16, 48, 48),
    "standard": (32, 64, 112, 112),
    "large": (128, 64, 224, 224),
    "awkward": (31, 67, 113, 109),
}
batch, channels, height, width = VARIANTS["standard"]


class Model(nn.Module):
    """The maximum of each 3 x 3 window, at a stride of 2."""

    def forward(self, x):
        return F.max_pool2d(x, kernel_size=3, stride=2, padding=1)


def get_init_inputs():
    return []


def get_inputs():
    return [torch.randn(batch, channels, height, width)]


def get_cost(x):
    return x.numel(), x.nbytes + x.nbytes // 4
