"""Half of the right answer is NaN."""

import torch
from torch import nn


class Model(nn.Module):
    def forward(self, x):
        return torch.log(x)


def get_init_inputs():
    return []


def get_inputs():
    return [torch.randn(24, 515)]
