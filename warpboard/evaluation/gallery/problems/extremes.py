"""Two outputs, one of them of integers."""

import torch
from torch import nn


class Model(nn.Module):
    def forward(self, x):
        values, places = x.max(dim=1)
        return values, places


def get_init_inputs():
    return []


def get_inputs():
    return [torch.rand(40, 301)]
