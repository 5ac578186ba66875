"""What PopcornBench's problems import as `kernelbench.distributed_collectives`, for one rank."""

import sys
from types import ModuleType

import torch


def install() -> None:
    package = sys.modules.setdefault("kernelbench", ModuleType("kernelbench"))
    vars(package)["distributed_collectives"] = sys.modules[__name__]
    sys.modules["kernelbench.distributed_collectives"] = sys.modules[__name__]


def is_distributed_run() -> bool:
    return False


def maybe_init_process_group() -> None:
    """One rank needs no group."""


def get_rank() -> int:
    return 0


def get_world_size() -> int:
    return 1


def default_device() -> torch.device:
    return torch.get_default_device()
