"""As written, it is random and changes with every call."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.BatchNorm1d(width)
        self.dropout = nn.Dropout(0.3)

    def forward(self, x):
        return self.dropout(self.norm(x))


def get_init_inputs():
    return [48]


def get_inputs():
    return [torch.rand(128, 48)]
