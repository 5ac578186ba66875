import torch
from torch import nn

LEVEL = 1
FAMILY = "sparse"
VARIANTS = {
    "tiny": (512, 8192, 4),
    "standard": (131072, 2097152, 8),
    "large": (1048576, 16777216, 8),
    "awkward": (130003, 2000003, 7),
}
nodes, edges, heads = VARIANTS["standard"]


class Model(nn.Module):
    """Softmax over the edges of each row of a CSR graph, for each head by itself."""

    def forward(self, row_ptr, scores):
        rows = torch.repeat_interleave(row_ptr.diff(), output_size=len(scores))
        wide = scores.to(torch.promote_types(scores.dtype, torch.float32))
        powers = (
            wide - torch.segment_reduce(wide, "max", offsets=row_ptr, unsafe=True)[rows]
        ).exp()
        totals = torch.segment_reduce(powers, "sum", offsets=row_ptr, unsafe=True)
        return (powers / totals[rows]).to(scores.dtype)


def get_init_inputs():
    return []


def get_inputs():
    # Power-law degrees, and a tenth of the rows empty.
    rows = torch.randperm(nodes)[(0.9 * nodes * torch.rand(edges) ** 2).long()]
    row_ptr = torch.searchsorted(rows.sort().values, torch.arange(nodes + 1), out_int32=True)
    return [row_ptr, torch.randn(edges, heads)]


def get_cost(row_ptr, scores):
    return 3 * scores.numel(), 2 * scores.nbytes
