"""Takes indices and a mask, and gives infinities."""

import torch
from torch import nn


class Model(nn.Module):
    def forward(self, table, rows, kept):
        return table[rows].masked_fill(~kept[:, None], -torch.inf)


def get_init_inputs():
    return []


def get_inputs():
    return [torch.rand(3001, 24), torch.randint(0, 3001, (200,)), torch.rand(200) > 0.25]
