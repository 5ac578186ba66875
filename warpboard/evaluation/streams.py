"""Holding and joining all of a process's streams, also those that a candidate makes itself."""

import torch

from warpboard.evaluation import driver

# About a millisecond. The call's launches queue up meanwhile and then run back to back, so the
# host's launch delay, which exceeds many kernels, is not measured.
_HOLD_CYCLES = 2_000_000
HOLD_KERNEL = "spin_kernel"


class Streams:
    """Where the driver is older than CUDA 12.5, only the default stream is reached."""

    def __init__(self) -> None:
        self._event = torch.cuda.Event()
        self._event.record()  # torch creates an event when it is first recorded
        try:
            driver.make_context_wait(self._event.cuda_event)
            self.all_reached = True
        except (AttributeError, RuntimeError):  # the bindings or the driver lack the call
            self.all_reached = False

    def hold(self, released: torch.cuda.Event | None = None) -> None:
        """Make all work from now on wait for a kernel that spins. `released` marks its end."""
        event = released or self._event
        with torch.cuda.stream(torch.cuda.default_stream()):
            torch.cuda._sleep(_HOLD_CYCLES)
            event.record()
        if self.all_reached:
            driver.make_context_wait(event.cuda_event)

    def join(self) -> None:
        """Make the default stream wait for all work so far."""
        if self.all_reached:
            driver.record_context(self._event.cuda_event)
            self._event.wait(torch.cuda.default_stream())
        else:
            torch.cuda.synchronize()
