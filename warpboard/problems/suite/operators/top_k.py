import torch
from torch import nn

LEVEL = 1
FAMILY = "selection"
VARIANTS = {
    "tiny": (128, 1024, 8),
    "standard": (1024, 32000, 32),
    "large": (2048, 128256, 64),
    "awkward": (769, 50257, 50),
}
rows, cols, k = VARIANTS["standard"]


class Model(nn.Module):
    """The k largest values of each row, largest first."""

    def __init__(self, k):
        super().__init__()
        self.k = k

    def forward(self, x):
        return x.topk(self.k, dim=-1).values


def get_init_inputs():
    return [k]


def get_inputs():
    return [torch.randn(rows, cols)]


def get_cost(x):
    return rows * (cols - 1), x.nbytes
