import torch
from torch import nn

LEVEL = 1
FAMILY = "sparse"
VARIANTS = {
    "tiny": (256, 2048, 4, 16),
    "standard": (32768, 524288, 8, 32),
    "large": (131072, 2097152, 8, 32),
    "awkward": (30011, 500009, 7, 27),
}
nodes, edges, heads, dim = VARIANTS["standard"]


class Model(nn.Module):
    """The weighted sum of each node's neighbours in a CSR graph, with a weight for each head."""

    def forward(self, row_ptr, col_idx, weight, x):
        rows = torch.repeat_interleave(row_ptr.diff(), output_size=len(col_idx))
        messages = x[col_idx] * weight[..., None].to(torch.promote_types(x.dtype, torch.float32))
        return messages.new_zeros(x.shape).index_add_(0, rows, messages).to(x.dtype)


def get_init_inputs():
    return []


def get_inputs():
    # Power-law degrees, and a tenth of the rows empty.
    rows = torch.randperm(nodes)[(0.9 * nodes * torch.rand(edges) ** 2).long()]
    row_ptr = torch.searchsorted(rows.sort().values, torch.arange(nodes + 1), out_int32=True)
    col_idx = torch.randint(nodes, (edges,), dtype=torch.int32)
    return [row_ptr, col_idx, torch.randn(edges, heads), torch.randn(nodes, heads, dim)]


def get_cost(row_ptr, col_idx, weight, x):
    return 2 * dim * weight.numel(), col_idx.nbytes + weight.nbytes + 2 * x.nbytes
