"""Noticing that a candidate has replaced a timer, or a part of the runner that reports times.

Code in the same process can get round any such check. The judge's own clock bounds what it gains.
"""

import builtins
import json
import socket
import sys
import time
from collections.abc import Iterable, Iterator

import torch

# Every module of ours that runs between a call and its report: these, and all below them.
_SEALED = (
    *("warpboard.evaluation.runner", "warpboard.evaluation.tensors"),
    *("warpboard.evaluation.processes.channel", "warpboard.evaluation.processes.runner_messages"),
    *("warpboard.evaluation.processes.ledger", "warpboard.problems.call"),
)
_BORROWED: dict[object, tuple[str, ...]] = {
    time: tuple(name for name in dir(time) if name[0] != "_" and callable(getattr(time, name))),
    builtins: ("max", "sum", "sorted", "len", "next", "getattr"),
    json: ("dumps",),
    json.JSONEncoder: ("encode", "iterencode"),
    socket.socket: ("sendall",),
    torch.cuda: ("synchronize", "Event", "_sleep"),
    torch.cuda.Event: ("record", "wait", "synchronize", "elapsed_time"),
    torch._C: ("_cuda_synchronize", "_cuda_sleep"),
    torch.Tensor: ("copy_", "set_"),
}


class Seal:
    def __init__(self, instances: Iterable[object]) -> None:
        """`instances` are the runner's objects, whose methods and parts must stay as they are."""
        instances = list(instances)
        names = [(owner, name) for owner, borrowed in _BORROWED.items() for name in borrowed]
        names += _our_names()
        for instance in instances:
            names += [(instance, name) for name in _callables(type(instance))]
            parts = vars(instance).items()
            names += [(instance, n) for n, part in parts if any(part is i for i in instances)]
        self._originals = [(owner, name, _identity(owner, name)) for owner, name in names]

    def broken(self) -> str | None:
        """The name of something that has been replaced, if anything has."""
        if sys.gettrace() or sys.getprofile():
            return "the interpreter's tracing hooks"
        for owner, name, (value, code) in self._originals:
            now = vars(owner).get(name)  # not by `_identity`: this runs for every name and call
            if now is not value or getattr(now, "__code__", None) is not code:
                return f"{getattr(owner, '__name__', type(owner).__name__)}.{name}"
        return None


def _our_names() -> Iterator[tuple[object, str]]:
    for module in [module for name, module in sys.modules.items() if name.startswith(_SEALED)]:
        classes = [value for value in vars(module).values() if isinstance(value, type)]
        for owner in (module, *(cls for cls in classes if cls.__module__ == module.__name__)):
            yield from ((owner, attribute) for attribute in _callables(owner))


def _callables(owner: object) -> list[str]:
    return [name for name, value in vars(owner).items() if callable(value)]


def _identity(owner: object, name: str) -> tuple[object, object]:
    """What the owner itself holds under a name, so that shadowing an inherited one shows too."""
    value = vars(owner).get(name)
    return value, getattr(value, "__code__", None)
