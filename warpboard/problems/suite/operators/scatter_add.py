import torch
from torch import nn

LEVEL = 1
FAMILY = "indexing"
VARIANTS = {
    "tiny": (2048, 64, 256),
    "standard": (131072, 256, 16384),
    "large": (1048576, 256, 65536),
    "awkward": (131071, 251, 10007),
}
count, width, bins = VARIANTS["standard"]


class Model(nn.Module):
    """Sum rows into the bins that their indices name, as in an embedding's gradient. Low bins are
    crowded.
    """

    def __init__(self, bins):
        super().__init__()
        self.bins = bins

    def forward(self, values, indices):
        total = torch.promote_types(values.dtype, torch.float32)
        out = values.new_zeros(self.bins, values.shape[1], dtype=total)
        return out.index_add_(0, indices, values.to(total)).to(values.dtype)


def get_init_inputs():
    return [bins]


def get_inputs():
    return [torch.randn(count, width), (torch.rand(count) ** 2 * bins).long().clamp(max=bins - 1)]


def get_cost(values, indices):
    return (count - bins) * width, values.nbytes + indices.nbytes + bins * values[0].nbytes
