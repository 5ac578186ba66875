"""Noticing that a candidate has replaced a timer, or a part of the runner.

This names the rule for a model that tries. What makes the attempt useless is the judge's clock.
"""

import sys
import time

import torch

_RUNNER_MODULES = ("runner", "clocks", "cupti", "provenance", "channel", "tampering")


class Seal:
    def __init__(self) -> None:
        owners: list[object] = [time, torch.cuda.Event]
        for name in _RUNNER_MODULES:
            module = sys.modules[f"{__package__}.{name}"]
            classes = [value for value in vars(module).values() if isinstance(value, type)]
            owners += [module, *(cls for cls in classes if cls.__module__ == module.__name__)]
        self._originals = [
            (owner, name, value)
            for owner in owners
            for name, value in vars(owner).items()
            if callable(value)
        ]
        for name in ("synchronize", "Event", "_sleep"):
            self._originals.append((torch.cuda, name, getattr(torch.cuda, name)))

    def broken(self) -> str | None:
        """The name of something that has been replaced, if anything has."""
        for owner, name, original in self._originals:
            if vars(owner).get(name) is not original:
                return f"{getattr(owner, '__name__', owner)}.{name}"
        return None
