import torch
from torch import nn

LEVEL = 1
FAMILY = "scan"
VARIANTS = {
    "tiny": (256, 1024),
    "standard": (4096, 8192),
    "large": (4096, 65536),
    "awkward": (4099, 8191),
}
rows, cols = VARIANTS["standard"]


class Model(nn.Module):
    """The inclusive running sum along each row."""

    def forward(self, x):
        return x.to(torch.promote_types(x.dtype, torch.float32)).cumsum(dim=-1).to(x.dtype)


def get_init_inputs():
    return []


def get_inputs():
    return [torch.randn(rows, cols)]


def get_cost(x):
    return rows * (cols - 1), 2 * x.nbytes
