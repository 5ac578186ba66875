import torch
from torch import nn

LEVEL = 2
FAMILY = "matmul"
VARIANTS = {
    "tiny": (8, 256, 192, 64),
    "standard": (16, 8192, 8192, 128),
    "large": (256, 8192, 28672, 128),
    "awkward": (13, 8064, 8191, 96),
}
m, k, n, group = VARIANTS["standard"]


class Model(nn.Module):
    """x times the transpose of a 4-bit matrix. A byte holds two weights, the low half first, each
    with 8 added. Each group of consecutive weights in a row has a scale.
    """

    def forward(self, x, packed, scales):
        weights = torch.stack([packed & 15, packed >> 4], dim=-1).to(x.dtype) - 8
        weights = weights.view(*scales.shape, -1) * scales[..., None]
        return x @ weights.flatten(1).t()


def get_init_inputs():
    return []


def get_inputs():
    packed = torch.randint(256, (n, k // 2), dtype=torch.uint8)
    return [torch.randn(m, k), packed, torch.empty(n, k // group).uniform_(0.005, 0.02)]


def get_cost(x, packed, scales):
    # Half the direct count, as a kernel may look sums up or use integer arithmetic.
    return m * k * n, x.nbytes + packed.nbytes + scales.nbytes
