import torch
from torch import nn

LEVEL = 1
FAMILY = "reduction"
VARIANTS = {
    "tiny": (1024, 384),
    "standard": (32768, 1024),
    "large": (131072, 4096),
    "awkward": (32771, 1021),
}
rows, cols = VARIANTS["standard"]


class Model(nn.Module):
    """The sum of each column, as in a bias's gradient."""

    def forward(self, x):
        return x.sum(dim=0)


def get_init_inputs():
    return []


def get_inputs():
    return [torch.randn(rows, cols)]


def get_cost(x):
    return (rows - 1) * cols, x.nbytes
