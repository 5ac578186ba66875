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
    """The maximum of each feature over a node's neighbours in a CSR graph; zero if it has none."""

    def forward(self, row_ptr, col_idx, x):
        peaks = torch.segment_reduce(x[col_idx], "max", offsets=row_ptr, unsafe=True)
        return torch.where(row_ptr.diff()[:, None] > 0, peaks, 0)


class ModelVectorised(Model):
    def forward(self, row_ptr, col_idx, x):
        return F.embedding_bag(col_idx, x, row_ptr, mode="max", include_last_offset=True)


def get_init_inputs():
    return []


def get_inputs():
    # Power-law degrees, and a tenth of the rows empty.
    rows = torch.randperm(nodes)[(0.9 * nodes * torch.rand(edges) ** 2).long()]
    row_ptr = torch.searchsorted(rows.sort().values, torch.arange(nodes + 1), out_int32=True)
    col_idx = torch.randint(nodes, (edges,), dtype=torch.int32)
    return [row_ptr, col_idx, torch.randn(nodes, features)]


def get_cost(row_ptr, col_idx, x):
    return (edges - nodes) * features, col_idx.nbytes + 2 * x.nbytes
