import torch
import torch.nn.functional as F
from torch import nn

LEVEL = 2
FAMILY = "norm"
VARIANTS = {
    "tiny": (256, 512),
    "standard": (4096, 4096),
    "large": (16384, 8192),
    "awkward": (4099, 3001),
}
tokens, width = VARIANTS["standard"]


class Model(nn.Module):
    """Add the residual, then apply RMS normalisation with a learned scale."""

    def __init__(self, width):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, x, residual):
        h = x + residual
        return F.rms_norm(h, h.shape[-1:], self.weight, eps=1e-5)


def get_init_inputs():
    return [width]


def get_inputs():
    return [torch.randn(tokens, width), torch.randn(tokens, width)]


def get_cost(x, residual):
    return 5 * x.numel(), 3 * x.nbytes
