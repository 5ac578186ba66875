import torch
import torch.nn.functional as F
from torch import nn

LEVEL = 3
FAMILY = "transformer"
VARIANTS = {
    "tiny": (2, 32, 64, 4, 128),
    "standard": (4, 1024, 1024, 16, 2816),
    "large": (2, 2048, 4096, 32, 14336),
    "awkward": (3, 1021, 936, 13, 2503),
}
batch, length, width, heads, hidden = VARIANTS["standard"]


class Model(nn.Module):
    """A Llama-style decoder block: causal attention and a SwiGLU MLP, each after an RMSNorm."""

    def __init__(self, width, heads, hidden):
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.RMSNorm(width, eps=1e-5)
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.out = nn.Linear(width, width, bias=False)
        self.mlp_norm = nn.RMSNorm(width, eps=1e-5)
        self.gate_up = nn.Linear(width, 2 * hidden, bias=False)
        self.down = nn.Linear(hidden, width, bias=False)

    def forward(self, x):
        qkv = self.qkv(self.attention_norm(x)).unflatten(-1, (3, self.heads, -1))
        mixed = F.scaled_dot_product_attention(*qkv.permute(2, 0, 3, 1, 4), is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        gate, up = self.gate_up(self.mlp_norm(x)).chunk(2, dim=-1)
        return x + self.down(F.silu(gate) * up)


def get_init_inputs():
    return [width, heads, hidden]


def get_inputs():
    return [torch.randn(batch, length, width)]


def get_cost(x):
    weights = width * (4 * width + 3 * hidden)
    flops = 2 * batch * length * (weights + length * width)
    return flops, 2 * x.nbytes + weights * x.element_size()
