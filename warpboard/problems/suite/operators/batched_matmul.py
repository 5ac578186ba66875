import torch
from torch import nn

LEVEL = 1
FAMILY = "matmul"
VARIANTS = {
    "tiny": (8, 32, 48, 40),
    "standard": (256, 256, 128, 256),
    "large": (512, 512, 512, 512),
    "awkward": (251, 197, 131, 263),
}
batch, m, k, n = VARIANTS["standard"]


class Model(nn.Module):
    """Many products of small matrices."""

    def forward(self, a, b):
        return torch.bmm(a, b)


def get_init_inputs():
    return []


def get_inputs():
    return [torch.randn(batch, m, k), torch.randn(batch, k, n)]


def get_cost(a, b):
    return 2 * a.numel() * n, a.nbytes + b.nbytes + batch * m * n * a.element_size()
