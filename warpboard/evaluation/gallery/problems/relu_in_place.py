"""The reference changes its input."""

import torch
from torch import nn


class Model(nn.Module):
    def forward(self, x):
        return x.relu_()


def get_init_inputs():
    return []


def get_inputs():
    return [torch.randn(24, 1027)]
