import torch
import torch.nn.functional as F
from torch import nn

LEVEL = 2
FAMILY = "scan"
VARIANTS = {
    "tiny": (2, 32, 32, 8),
    "standard": (4, 512, 1536, 16),
    "large": (4, 2048, 2048, 16),
    "awkward": (3, 509, 1531, 13),
}
batch, length, channels, states = VARIANTS["standard"]


class Model(nn.Module):
    """Mamba's recurrence: h = exp(dt * a) * h + dt * x * b, and y = h . c + d * x, from h = 0."""

    def forward(self, x, dt, a, b, c, d):
        h = torch.zeros_like(a, dtype=torch.promote_types(x.dtype, torch.float32))
        ys = []
        for t in range(x.shape[1]):
            step = dt[:, t, :, None].to(h.dtype)
            h = torch.exp(step * a) * h + step * x[:, t, :, None] * b[:, t, None]
            ys.append((h * c[:, t, None]).sum(dim=-1))
        return (torch.stack(ys, dim=1) + d * x).to(x.dtype)


class ModelVectorised(Model):
    def forward(self, x, dt, a, b, c, d):
        step = dt[..., None].to(torch.promote_types(x.dtype, torch.float32))
        h, decay = step * x[..., None] * b[:, :, None], torch.exp(step * a)
        reach = 1
        while reach < h.shape[1]:  # each step doubles how far back every position has summed
            earlier = (0, 0, 0, 0, reach, -reach)
            h, decay = h + decay * F.pad(h, earlier), decay * F.pad(decay, earlier)
            reach *= 2
        return ((h * c[:, :, None]).sum(dim=-1) + d * x).to(x.dtype)


def get_init_inputs():
    return []


def get_inputs():
    x = torch.randn(batch, length, channels)
    dt = torch.empty_like(x).uniform_(0.001, 0.2)
    a = torch.empty(channels, states).uniform_(-4, -0.05)
    b, c = (torch.randn(batch, length, states) for _ in range(2))
    return [x, dt, a, b, c, torch.randn(channels)]


def get_cost(x, dt, a, b, c, d):
    return 5 * states * x.numel(), 3 * x.nbytes + b.nbytes + c.nbytes
