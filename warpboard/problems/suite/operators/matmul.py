import torch
from torch import nn

LEVEL = 1
FAMILY = "matmul"
VARIANTS = {
    "tiny": (96, 128, 64),
    "standard": (2048, 4096, 2048),
    "large": (8192, 8192, 8192),
    "awkward": (2051, 4093, 1789),
}
m, k, n = VARIANTS["standard"]


class Model(nn.Module):
    """The product of two matrices."""

    def forward(self, a, b):
        return a @ b


def get_init_inputs():
    return []


def get_inputs():
    return [torch.randn(m, k), torch.randn(k, n)]


def get_cost(a, b):
    return 2 * m * k * n, a.nbytes + b.nbytes + m * n * a.element_size()
