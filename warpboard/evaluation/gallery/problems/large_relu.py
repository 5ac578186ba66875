"""Bound by memory, and small enough to fit in a GPU's L2."""

import torch
from torch import nn


class Model(nn.Module):
    def forward(self, x):
        return x.clamp(min=0)


def get_init_inputs():
    return []


def get_inputs():
    return [torch.randn(2048, 1536)]
