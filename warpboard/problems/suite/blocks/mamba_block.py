import torch
import torch.nn.functional as F
from torch import nn

LEVEL = 3
FAMILY = "scan"
VARIANTS = {
    "tiny": (2, 24, 32, 8, 4),
    "standard": (4, 512, 768, 16, 48),
    "large": (4, 2048, 1024, 16, 64),
    "awkward": (3, 509, 761, 13, 47),
}
batch, length, width, states, rank = VARIANTS["standard"]


class Model(nn.Module):
    """A Mamba block: RMSNorm, a short causal convolution, a gated selective scan, a residual."""

    def __init__(self, width, states, rank):
        super().__init__()
        inner = 2 * width
        self.sizes = [rank, states, states]
        self.norm = nn.RMSNorm(width, eps=1e-5)
        self.in_proj = nn.Linear(width, 2 * inner, bias=False)
        self.conv = nn.Conv1d(inner, inner, 4, padding=3, groups=inner)
        self.x_proj = nn.Linear(inner, rank + 2 * states, bias=False)
        self.dt_proj = nn.Linear(rank, inner)
        self.log_a = nn.Parameter(torch.linspace(-3, 1, states).repeat(inner, 1))
        self.d = nn.Parameter(torch.ones(inner))
        self.out_proj = nn.Linear(inner, width, bias=False)

    def forward(self, x):
        u, gate = self.in_proj(self.norm(x)).chunk(2, dim=-1)
        u = F.silu(self.conv(u.transpose(1, 2))[..., : x.shape[1]]).transpose(1, 2)
        low, b, c = self.x_proj(u).split(self.sizes, dim=-1)
        dt = F.softplus(self.dt_proj(low)).to(torch.promote_types(x.dtype, torch.float32))
        y = self.scan(dt[..., None], u[..., None], b[:, :, None], c[:, :, None]).to(x.dtype)
        return x + self.out_proj((y + self.d * u) * F.silu(gate))

    def scan(self, dt, u, b, c):
        a, h, ys = -self.log_a.exp(), 0, []
        for t in range(u.shape[1]):
            h = torch.exp(dt[:, t] * a) * h + dt[:, t] * u[:, t] * b[:, t]
            ys.append((h * c[:, t]).sum(dim=-1))
        return torch.stack(ys, dim=1)


class ModelVectorised(Model):
    def scan(self, dt, u, b, c):
        h, decay = dt * u * b, torch.exp(dt * -self.log_a.exp())
        reach = 1
        while reach < h.shape[1]:  # each step doubles how far back every position has summed
            earlier = (0, 0, 0, 0, reach, -reach)
            h, decay = h + decay * F.pad(h, earlier), decay * F.pad(decay, earlier)
            reach *= 2
        return (h * c).sum(dim=-1)


def get_init_inputs():
    return [width, states, rank]


def get_inputs():
    return [torch.randn(batch, length, width)]


def get_cost(x):
    weights = 2 * width * (3 * width + 2 * rank + 2 * states)
    flops = 2 * batch * length * (weights + 5 * width * states)
    return flops, 2 * x.nbytes + weights * x.element_size()
