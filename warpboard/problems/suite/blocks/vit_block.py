import torch
import torch.nn.functional as F
from torch import nn

LEVEL = 3
FAMILY = "transformer"
VARIANTS = {
    "tiny": (2, 32, 8, 64, 4),
    "standard": (32, 224, 16, 768, 12),
    "large": (64, 336, 14, 1024, 16),
    "awkward": (29, 195, 13, 616, 11),
}
batch, size, patch, width, heads = VARIANTS["standard"]


class Model(nn.Module):
    """The start of a vision transformer: patch embedding, positions and one encoder block."""

    def __init__(self, size, patch, width, heads):
        super().__init__()
        self.heads = heads
        self.embed = nn.Conv2d(3, width, patch, stride=patch)
        self.position = nn.Parameter(torch.zeros((size // patch) ** 2, width))
        self.norm1 = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.project = nn.Linear(width, width)
        self.norm2 = nn.LayerNorm(width)
        self.expand = nn.Linear(width, 4 * width)
        self.shrink = nn.Linear(4 * width, width)

    def forward(self, images):
        x = self.embed(images).flatten(2).transpose(1, 2) + self.position
        q, k, v = self.qkv(self.norm1(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.project(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        return x + self.shrink(F.gelu(self.expand(self.norm2(x))))


def get_init_inputs():
    return [size, patch, width, heads]


def get_inputs():
    return [torch.randn(batch, 3, size, size)]


def get_cost(images):
    tokens, weights = (size // patch) ** 2, width * (12 * width + 3 * patch**2)
    flops = 2 * batch * tokens * (weights + 2 * tokens * width)
    return flops, images.nbytes + (weights + batch * tokens * width) * images.element_size()
