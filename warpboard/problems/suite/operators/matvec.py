import torch
from torch import nn

LEVEL = 1
FAMILY = "matmul"
VARIANTS = {
    "tiny": (384, 1024),
    "standard": (14336, 4096),
    "large": (32768, 16384),
    "awkward": (11003, 4099),
}
rows, cols = VARIANTS["standard"]


class Model(nn.Module):
    """A matrix times a vector, as in decoding one token."""

    def forward(self, matrix, vector):
        return matrix @ vector


def get_init_inputs():
    return []


def get_inputs():
    return [torch.randn(rows, cols), torch.randn(cols)]


def get_cost(matrix, vector):
    return 2 * matrix.numel(), matrix.nbytes + vector.nbytes
