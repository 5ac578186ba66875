import torch
import torch.nn.functional as F
from torch import nn

LEVEL = 3
FAMILY = "sparse"
VARIANTS = {
    "tiny": (256, 2048, 4, 8),
    "standard": (32768, 524288, 8, 16),
    "large": (131072, 2097152, 8, 32),
    "awkward": (30011, 500009, 7, 19),
}
nodes, edges, heads, dim = VARIANTS["standard"]


class Model(nn.Module):
    """A multi-head graph attention (GAT) layer on a CSR graph, with a bias, ELU and a residual."""

    def __init__(self, heads, dim):
        super().__init__()
        self.linear = nn.Linear(heads * dim, heads * dim, bias=False)
        self.source = nn.Parameter(torch.randn(heads, dim) / dim**0.5)
        self.target = nn.Parameter(torch.randn(heads, dim) / dim**0.5)
        self.bias = nn.Parameter(torch.zeros(heads * dim))

    def forward(self, row_ptr, col_idx, x):
        rows = torch.repeat_interleave(row_ptr.diff().long(), output_size=len(col_idx))
        h = self.linear(x).view(len(x), *self.source.shape)
        h = h.to(torch.promote_types(x.dtype, torch.float32))
        own, other = (h * self.target).sum(dim=-1), (h * self.source).sum(dim=-1)
        scores = F.leaky_relu(own[rows] + other[col_idx], 0.2)
        peaks = torch.segment_reduce(scores, "max", offsets=row_ptr, unsafe=True)
        weights = (scores - peaks[rows]).exp()
        weights = weights / torch.zeros_like(own).index_add_(0, rows, weights)[rows]
        mixed = torch.zeros_like(h).index_add_(0, rows, h[col_idx] * weights[..., None])
        return x + F.elu(mixed.flatten(1) + self.bias).to(x.dtype)


def get_init_inputs():
    return [heads, dim]


def get_inputs():
    # Power-law degrees, and a tenth of the rows empty.
    rows = torch.randperm(nodes)[(0.9 * nodes * torch.rand(edges) ** 2).long()]
    row_ptr = torch.searchsorted(rows.sort().values, torch.arange(nodes + 1), out_int32=True)
    col_idx = torch.randint(nodes, (edges,), dtype=torch.int32)
    return [row_ptr, col_idx, torch.randn(nodes, heads * dim)]


def get_cost(row_ptr, col_idx, x):
    return 2 * heads * dim * (x.numel() + edges), 2 * x.nbytes + col_idx.nbytes
