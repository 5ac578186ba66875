import torch
import torch.nn.functional as F
from torch import nn

LEVEL = 2
FAMILY = "matmul"
VARIANTS = {
    "tiny": (96, 64, 192),
    "standard": (4096, 1024, 4096),
    "large": (16384, 4096, 16384),
    "awkward": (4099, 1021, 3001),
}
tokens, width, hidden = VARIANTS["standard"]


class Model(nn.Module):
    """A linear layer with its bias, followed by GELU in the tanh form."""

    def __init__(self, width, hidden):
        super().__init__()
        self.linear = nn.Linear(width, hidden)

    def forward(self, x):
        return F.gelu(self.linear(x), approximate="tanh")


def get_init_inputs():
    return [width, hidden]


def get_inputs():
    return [torch.randn(tokens, width)]


def get_cost(x):
    return 2 * x.numel() * hidden, x.nbytes + (tokens + width) * hidden * x.element_size()
