"""A memory-bound problem that takes about 10 µs on an H100."""

import torch
from torch import nn


class Model(nn.Module):
    def forward(self, x, y):
        return 2 * x + y


def get_inputs():
    return [torch.rand(1024, 2688), torch.rand(1024, 2688)]


def get_init_inputs():
    return []
