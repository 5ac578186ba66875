"""The output is one number."""

import torch
from torch import nn


class Model(nn.Module):
    def forward(self, x):
        return x.square().mean()


def get_init_inputs():
    return []


def get_inputs():
    return [torch.rand(96, 257)]
