"""The weights start as ones and zeros."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm(width)

    def forward(self, x):
        return self.norm(x)


def get_init_inputs():
    return [384]


def get_inputs():
    return [torch.rand(32, 384)]
