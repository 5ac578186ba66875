import torch
import torch.nn.functional as F
from torch import nn

LEVEL = 2
FAMILY = "attention"
VARIANTS = {
    "tiny": (2, 8, 2, 48, 32),
    "standard": (2, 32, 8, 1024, 128),
    "large": (1, 32, 8, 4096, 128),
    "awkward": (3, 21, 3, 1021, 88),
}
batch, heads, kv_heads, length, dim = VARIANTS["standard"]


class Model(nn.Module):
    """Grouped-query attention: consecutive query heads share one head of keys and values."""

    def forward(self, q, k, v):
        group = q.shape[1] // k.shape[1]
        k, v = k.repeat_interleave(group, dim=1), v.repeat_interleave(group, dim=1)
        return F.scaled_dot_product_attention(q, k, v)


class ModelVectorised(Model):
    def forward(self, q, k, v):
        folded = q.view(*k.shape[:2], -1, q.shape[-1])
        return F.scaled_dot_product_attention(folded, k, v).reshape(q.shape)


def get_init_inputs():
    return []


def get_inputs():
    k, v = (torch.randn(batch, kv_heads, length, dim) for _ in range(2))
    return [torch.randn(batch, heads, length, dim), k, v]


def get_cost(q, k, v):
    return 4 * length * q.numel(), 2 * q.nbytes + k.nbytes + v.nbytes
