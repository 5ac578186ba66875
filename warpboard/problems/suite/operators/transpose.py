import torch
from torch import nn

LEVEL = 1
FAMILY = "indexing"
VARIANTS = {
    "tiny": (384, 512),
    "standard": (8192, 4096),
    "large": (16384, 16384),
    "awkward": (8191, 4099),
}
rows, cols = VARIANTS["standard"]


class Model(nn.Module):
    """The transpose of a matrix, with the bias of each new column added."""

    def __init__(self, rows):
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(rows))

    def forward(self, x):
        return x.t().contiguous() + self.bias


def get_init_inputs():
    return [rows]


def get_inputs():
    return [torch.randn(rows, cols)]


def get_cost(x):
    return x.numel(), 2 * x.nbytes
