"""The reference is a Python loop, which any kernel beats by far."""

import torch
from torch import nn


class Model(nn.Module):
    def forward(self, x):
        return torch.stack([row.mean() for row in x])


def get_init_inputs():
    return []


def get_inputs():
    return [torch.rand(600, 33)]
