"""The reference crashes on its own inputs."""

import torch
from torch import nn


class Model(nn.Module):
    def forward(self, x):
        return x @ x


def get_init_inputs():
    return []


def get_inputs():
    return [torch.rand(3, 5)]
