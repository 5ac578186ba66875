"""The mean of uniform values hardly moves, and the shape changes from draw to draw."""

import torch
from torch import nn


class Model(nn.Module):
    def forward(self, x):
        return x.mean(dim=1)


def get_init_inputs():
    return []


def get_inputs():
    width = 2 * int(torch.randint(1500, 2500, ())) + 1
    return [torch.rand(16, width)]
