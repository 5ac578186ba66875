import torch
from torch import nn

LEVEL = 2
FAMILY = "matmul"
VARIANTS = {
    "tiny": (64, 128, 8, 4),
    "standard": (1024, 4096, 16, 64),
    "large": (2048, 8192, 32, 128),
    "awkward": (1021, 3001, 11, 61),
}
tokens, width, rank, adapters = VARIANTS["standard"]


class Model(nn.Module):
    """Add to each token the low-rank update of its own adapter, as when many are served at once."""

    def __init__(self, width, rank, adapters):
        super().__init__()
        self.down = nn.Parameter(torch.randn(adapters, rank, width) / width**0.5)
        self.up = nn.Parameter(torch.randn(adapters, rank, width) / rank**0.5)

    def forward(self, x, adapter):
        low = torch.einsum("tw,trw->tr", x, self.down[adapter])
        return x + torch.einsum("tr,trw->tw", low, self.up[adapter])


def get_init_inputs():
    return [width, rank, adapters]


def get_inputs():
    return [torch.randn(tokens, width), torch.randint(adapters, (tokens,), dtype=torch.int32)]


def get_cost(x, adapter):
    return 4 * rank * x.numel(), 2 * x.nbytes + 2 * len(adapter.unique()) * rank * x[0].nbytes
