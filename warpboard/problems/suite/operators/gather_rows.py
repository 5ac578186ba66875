import torch
import torch.nn.functional as F
from torch import nn

LEVEL = 1
FAMILY = "indexing"
VARIANTS = {
    "tiny": (1000, 128, 2048),
    "standard": (32000, 1024, 32768),
    "large": (128256, 2048, 131072),
    "awkward": (50257, 771, 30011),
}
rows, width, count = VARIANTS["standard"]


class Model(nn.Module):
    """An embedding look-up: the row of the table for each index."""

    def forward(self, table, indices):
        return F.embedding(indices, table)


def get_init_inputs():
    return []


def get_inputs():
    return [torch.randn(rows, width), torch.randint(rows, (count,))]


def get_cost(table, indices):
    return 0, indices.nbytes + (len(indices.unique()) + count) * table[0].nbytes
