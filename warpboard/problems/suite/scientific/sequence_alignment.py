import torch
import torch.nn.functional as F
from torch import nn

LEVEL = 1
FAMILY = "scientific"
VARIANTS = {
    "tiny": (64, 16, 48),
    "standard": (8192, 64, 384),
    "large": (32768, 128, 1024),
    "awkward": (8191, 61, 379),
}
pairs, query_length, target_length = VARIANTS["standard"]


class Model(nn.Module):
    """The Smith-Waterman score of each pair of DNA sequences: the best of H[i, j] = max(0, H[i-1,
    j-1] + s, H[i-1, j] - 2, H[i, j-1] - 2), where s is 3 for a match and -3 for a mismatch.
    """

    def forward(self, query, target):
        m, n = query.shape[1], target.shape[1]
        i = torch.arange(m, device=query.device)
        # The last two anti-diagonals of H, indexed by i + 1.
        older = old = best = query.new_zeros(len(query), m + 1, dtype=torch.int32)
        for diagonal in range(m + n - 1):
            j = diagonal - i
            s = torch.where(query == target[:, j.clamp(0, n - 1)], 3, -3).int()
            h = torch.maximum(older[:, :-1] + s, torch.maximum(old[:, :-1], old[:, 1:]) - 2)
            older, old = old, F.pad(h.clamp(min=0) * ((j >= 0) & (j < n)), (1, 0))
            best = torch.maximum(best, old)
        return best.amax(dim=1)


class ModelVectorised(Model):
    def forward(self, query, target):
        gaps = 2 * torch.arange(target.shape[1], dtype=torch.int32, device=target.device)
        row = best = torch.zeros_like(target, dtype=torch.int32)
        for base in query.t()[..., None]:
            s = (target == base).int() * 6 - 3
            row = torch.maximum(F.pad(row, (1, -1)) + s, row - 2).clamp(min=0)
            row = (row + gaps).cummax(
                dim=1
            ).values - gaps  # every run of gaps along the row at once
            best = torch.maximum(best, row)
        return best.amax(dim=1)


def get_init_inputs():
    return []


def get_inputs():
    query = torch.randint(4, (pairs, query_length), dtype=torch.uint8)
    return [query, torch.randint(4, (pairs, target_length), dtype=torch.uint8)]


def get_cost(query, target):
    return query.numel() * target_length, query.nbytes + target.nbytes
