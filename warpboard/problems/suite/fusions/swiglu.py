import torch
import torch.nn.functional as F
from torch import nn

LEVEL = 2
FAMILY = "activation"
VARIANTS = {
    "tiny": (128, 1024),
    "standard": (2048, 11008),
    "large": (8192, 14336),
    "awkward": (2053, 11003),
}
tokens, width = VARIANTS["standard"]


class Model(nn.Module):
    """The SwiGLU activation: silu(gate) * up."""

    def forward(self, gate, up):
        return F.silu(gate) * up


def get_init_inputs():
    return []


def get_inputs():
    return [torch.randn(tokens, width), torch.randn(tokens, width)]


def get_cost(gate, up):
    return 3 * gate.numel(), 3 * gate.nbytes
