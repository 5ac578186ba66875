import torch
import torch.nn.functional as F
from torch import nn

LEVEL = 2
FAMILY = "attention"
VARIANTS = {
    "tiny": (2, 4, 64, 32),
    "standard": (4, 16, 1024, 64),
    "large": (1, 32, 4096, 128),
    "awkward": (3, 13, 1021, 72),
}
batch, heads, length, dim = VARIANTS["standard"]


class Model(nn.Module):
    """Scaled dot-product attention in which no token sees a later one."""

    def forward(self, q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def get_init_inputs():
    return []


def get_inputs():
    return [torch.randn(batch, heads, length, dim) for _ in range(3)]


def get_cost(q, k, v):
    return 2 * length * q.numel(), 4 * q.nbytes
