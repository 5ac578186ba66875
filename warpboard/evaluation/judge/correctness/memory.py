"""How much memory the judge can still use. Each trial asks, so the usual answer must be quick."""

import functools

import psutil
import torch

from warpboard.evaluation.errors import InfraError

# Asking the driver takes a millisecond, and far longer while another process makes a context.
_SURELY_FREE = 0.05
_OWN_CONTEXTS_BYTES = 3 * 2**30  # the judge's, and those of its spare runners
_LEFT_TO_OTHERS = 1 / 8  # a display, or one of our tools that is starting


def has_room(size_bytes: int, device: torch.device) -> bool:
    if device.type == "cpu":
        return size_bytes <= psutil.virtual_memory().available
    if size_bytes <= _SURELY_FREE * _device_bytes():  # if not, the allocation fails and says so
        return True
    return size_bytes <= torch.cuda.mem_get_info()[0] + _cached_bytes()


def release_spare() -> None:
    """Leave the runner what the judge's allocator holds and no longer uses."""
    cached = _cached_bytes()
    if cached > 2 * _SURELY_FREE * _device_bytes() and cached > torch.cuda.mem_get_info()[0] // 2:
        torch.cuda.empty_cache()


def require_device_to_ourselves() -> None:
    """Running out of memory is nobody's fault while other processes hold much of it."""
    free, whole = torch.cuda.mem_get_info()
    others = whole - free - torch.cuda.memory_reserved() - _OWN_CONTEXTS_BYTES
    if others > _LEFT_TO_OTHERS * whole:
        raise InfraError(
            f"The GPU ran out of memory while other processes held about {others / 2**30:.0f} of "
            f"its {whole / 2**30:.0f} GiB. Stop them, or choose another GPU."
        )


def _cached_bytes() -> int:
    counts = torch.cuda.memory_stats_as_nested_dict()  # `memory_reserved` flattens all of this
    return int(
        counts["reserved_bytes"]["all"]["current"] - counts["allocated_bytes"]["all"]["current"]
    )


@functools.cache
def _device_bytes() -> int:
    return int(torch.cuda.get_device_properties(0).total_memory)
