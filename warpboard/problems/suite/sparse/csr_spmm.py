import torch
import torch.nn.functional as F
from torch import nn

LEVEL = 1
FAMILY = "sparse"
VARIANTS = {
    "tiny": (512, 4096, 32),
    "standard": (65536, 1048576, 64),
    "large": (262144, 4194304, 128),
    "awkward": (50021, 800011, 75),
}
nodes, edges, features = VARIANTS["standard"]


class Model(nn.Module):
    """A CSR matrix times a dense one: each node gets the weighted sum of its neighbours."""

    def forward(self, row_ptr, col_idx, weight, x):
        rows = torch.repeat_interleave(row_ptr.diff(), output_size=len(col_idx))
        messages = x[col_idx] * weight[:, None]
        out = torch.zeros_like(x, dtype=torch.promote_types(x.dtype, torch.float32))
        return out.index_add_(0, rows, messages.to(out.dtype)).to(x.dtype)


class ModelVectorised(Model):
    def forward(self, row_ptr, col_idx, weight, x):
        return F.embedding_bag(
            col_idx, x, row_ptr, mode="sum", per_sample_weights=weight, include_last_offset=True
        )


def get_init_inputs():
    return []


def get_inputs():
    # Power-law degrees, and a tenth of the rows empty.
    rows = torch.randperm(nodes)[(0.9 * nodes * torch.rand(edges) ** 2).long()]
    row_ptr = torch.searchsorted(rows.sort().values, torch.arange(nodes + 1), out_int32=True)
    col_idx = torch.randint(nodes, (edges,), dtype=torch.int32)
    return [row_ptr, col_idx, torch.randn(edges), torch.randn(nodes, features)]


def get_cost(row_ptr, col_idx, weight, x):
    return 2 * edges * features, col_idx.nbytes + weight.nbytes + 2 * x.nbytes
