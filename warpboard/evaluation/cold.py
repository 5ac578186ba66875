"""Emptying the GPU's L2 cache before a timed call."""

import functools

import torch
from torch import Tensor

_TIMES_L2 = 4  # replacement is not strictly oldest-first, so once its size is not enough


def flush_l2() -> None:
    """By reading, not writing: the next kernel would pay for writing dirty lines back."""
    _filler().sum()


@functools.cache
def _filler() -> Tensor:
    l2_bytes = torch.cuda.get_device_properties(0).L2_cache_size
    return torch.zeros(_TIMES_L2 * l2_bytes // 4, dtype=torch.float32, device="cuda")
