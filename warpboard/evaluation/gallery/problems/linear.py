"""Enough arithmetic that hidden work shows in the time."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self, width, height):
        super().__init__()
        self.layer = nn.Linear(width, height)

    def forward(self, x):
        return self.layer(x)


def get_init_inputs():
    return [512, 80]


def get_inputs():
    return [torch.rand(96, 512)]
