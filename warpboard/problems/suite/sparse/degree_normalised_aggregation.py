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
    """A GCN's aggregation on a CSR graph: the sum of x[j] / sqrt(degree[i] * degree[j]) over the
    neighbours j of each node i.
    """

    def forward(self, row_ptr, col_idx, x, degree):
        rows = torch.repeat_interleave(row_ptr.diff(), output_size=len(col_idx))
        scale = degree.to(torch.promote_types(x.dtype, torch.float32)).rsqrt()[:, None]
        messages = x[col_idx] * scale[col_idx]
        return (messages.new_zeros(x.shape).index_add_(0, rows, messages) * scale).to(x.dtype)


class ModelVectorised(Model):
    def forward(self, row_ptr, col_idx, x, degree):
        scale = degree.rsqrt()[:, None]
        sums = F.embedding_bag(col_idx, x * scale, row_ptr, mode="sum", include_last_offset=True)
        return sums * scale


def get_init_inputs():
    return []


def get_inputs():
    # Power-law degrees, and a tenth of the rows empty.
    rows = torch.randperm(nodes)[(0.9 * nodes * torch.rand(edges) ** 2).long()]
    row_ptr = torch.searchsorted(rows.sort().values, torch.arange(nodes + 1), out_int32=True)
    col_idx = torch.randint(nodes, (edges,), dtype=torch.int32)
    return [row_ptr, col_idx, torch.randn(nodes, features), row_ptr.diff() + 1.0]


def get_cost(row_ptr, col_idx, x, degree):
    return edges * features, col_idx.nbytes + 2 * x.nbytes
