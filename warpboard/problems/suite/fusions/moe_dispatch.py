import torch
from torch import nn

LEVEL = 2
FAMILY = "moe"
VARIANTS = {
    "tiny": (512, 128, 8, 2),
    "standard": (8192, 2048, 64, 4),
    "large": (16384, 4096, 256, 8),
    "awkward": (8191, 2043, 61, 3),
}
tokens, width, experts, k = VARIANTS["standard"]


class Model(nn.Module):
    """Copy each token once for each of its experts, ordered by expert and then by token. Also give
    where each expert's rows start, and where the last end.
    """

    def __init__(self, experts):
        super().__init__()
        self.experts = experts

    def forward(self, x, chosen):
        owners, order = chosen.flatten().sort(stable=True)
        numbers = torch.arange(self.experts + 1, dtype=owners.dtype, device=x.device)
        return x[order // chosen.shape[1]], torch.searchsorted(owners, numbers, out_int32=True)


def get_init_inputs():
    return [experts]


def get_inputs():
    popularity = (1 / torch.arange(1, experts + 1))[torch.randperm(experts)]
    chosen = torch.multinomial(popularity.expand(tokens, -1), k)
    return [torch.randn(tokens, width), chosen.int()]


def get_cost(x, chosen):
    return 0, (1 + k) * x.nbytes + chosen.nbytes
