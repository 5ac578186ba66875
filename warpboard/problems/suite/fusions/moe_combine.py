import torch
from torch import nn

LEVEL = 2
FAMILY = "moe"
VARIANTS = {
    "tiny": (512, 128, 2),
    "standard": (8192, 2048, 4),
    "large": (16384, 4096, 8),
    "awkward": (8191, 2043, 3),
}
tokens, width, k = VARIANTS["standard"]


class Model(nn.Module):
    """For each token, the gated sum of its k rows of the experts' output."""

    def forward(self, rows, slots, gates):
        return (rows[slots] * gates[..., None]).sum(dim=1)


def get_init_inputs():
    return []


def get_inputs():
    slots = torch.randperm(tokens * k, dtype=torch.int32).view(tokens, k)
    return [torch.randn(tokens * k, width), slots, torch.randn(tokens, k).softmax(dim=-1)]


def get_cost(rows, slots, gates):
    return (2 * k - 1) * tokens * width, rows.nbytes * (k + 1) // k + slots.nbytes
