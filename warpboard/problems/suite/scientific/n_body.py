import torch
from torch import nn

LEVEL = 1
FAMILY = "scientific"
VARIANTS = {
    "tiny": 256,
    "standard": 8192,
    "large": 16384,
    "awkward": 8191,
}
bodies = VARIANTS["standard"]


class Model(nn.Module):
    """The gravitational acceleration of each body by all the others, with softening."""

    def forward(self, position, mass):
        wide = position.to(torch.promote_types(position.dtype, torch.float32))
        apart = wide[None] - wide[:, None]
        pull = mass * (apart.square().sum(dim=-1) + 0.01) ** -1.5
        return (apart * pull[..., None]).sum(dim=1).to(position.dtype)


def get_init_inputs():
    return []


def get_inputs():
    return [torch.randn(bodies, 3), torch.empty(bodies).uniform_(0.05, 2)]


def get_cost(position, mass):
    # Each pair once, since its two forces are opposite.
    return 10 * bodies * (bodies - 1), 2 * position.nbytes + mass.nbytes
