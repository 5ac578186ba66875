"""Who computed the answer: the candidate's own kernels, or PyTorch alone.

During one call, every PyTorch operator is watched, and values are known by a fingerprint of their
storage. A value is *PyTorch's* if an operator made it from inputs, weights and other such values.
A kernel of the candidate's own makes values that no operator did. If every output turns out to be
PyTorch's, the own kernels were a token: idle, or a mere copy.
"""

import ctypes
import functools
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter_ns
from types import BuiltinFunctionType, ModuleType
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode, _pop_mode, _push_mode

from warpboard.evaluation.channel import Message
from warpboard.evaluation.trees import leaves

_COLUMNS = 1021  # a prime, so that moving rows of any usual length changes the column sums
_BUILT_IN = ("aten", "prim", "prims", "profiler", "mkldnn", "mkl", "quantized")
_BELOW_PYTHON = torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.Python)
_START, _SUBMIT = threading.Thread.start, ThreadPoolExecutor.submit


class OwnCalls:
    """Counts the calls of the candidate's extension functions."""

    def __init__(self) -> None:
        self.count = 0
        self.all_seen = True  # false once there is a way into an extension that is not counted
        self.watch: Watch | None = None

    def adopt(self, library: object) -> None:
        members = vars(library) if isinstance(library, ModuleType) else {}
        public = {name: value for name, value in members.items() if not name.startswith("__")}
        functions = {n: v for n, v in public.items() if isinstance(v, BuiltinFunctionType)}
        self.all_seen &= 0 < len(functions) == len(public)
        for name, function in functions.items():
            setattr(library, name, self._counted(function))
        if path := members.get("__file__"):
            self._notice_ctypes(path)

    def _notice_ctypes(self, path: str) -> None:
        opening = ctypes.CDLL.__init__

        def noticing(library: ctypes.CDLL, name: Any, *args: Any, **kwargs: Any) -> None:
            self.all_seen &= str(name) != path
            opening(library, name, *args, **kwargs)

        ctypes.CDLL.__init__ = noticing  # type: ignore[method-assign, assignment]

    def _counted(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def counted(*args: Any, **kwargs: Any) -> Any:
            self.count += 1
            if self.watch:
                return self.watch.own_call(function, args, kwargs)
            return function(*args, **kwargs)

        return counted


class Watch(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # True would import all of Dynamo, which takes seconds, at the first call

    def __init__(self, given: Iterable[Tensor]) -> None:
        TorchDispatchMode.__init__(self)
        self._given = list(given)
        self._computed = dict.fromkeys(map(_fingerprint, self._given), False)
        self._depth = 0
        self._leaked = False  # an own kernel's result has left torch, as a float or an array
        self._own_calls = self._own_ns = self._torch_ns = self._watching_ns = 0

    def __enter__(self) -> Self:
        """A mode belongs to one thread, so work that is handed to another takes it along."""
        self._depth += 1
        if self._depth == 1:

            def start(thread: threading.Thread) -> None:
                vars(thread)["run"] = self._watched(thread.run)
                _START(thread)

            def submit(pool: ThreadPoolExecutor, work: Any, /, *args: Any, **kwargs: Any) -> Any:
                return _SUBMIT(pool, self._watched(work), *args, **kwargs)

            _hand_over_by(start, submit)
        TorchDispatchMode.__enter__(self)
        return self

    def __exit__(self, *exception: object) -> None:
        TorchDispatchMode.__exit__(self, *exception)
        self._depth -= 1
        if not self._depth:
            _hand_over_by(_START, _SUBMIT)

    def _watched(self, work: Callable[..., Any]) -> Callable[..., Any]:
        def watched(*args: Any, **kwargs: Any) -> Any:
            _push_mode(self)
            try:
                return work(*args, **kwargs)
            finally:
                _pop_mode()

        return watched

    def report(self, outputs: Sequence[Tensor]) -> Message:
        origins = [self._origin(output) for output in outputs]
        working_ns = self._own_ns + self._torch_ns
        return {
            "pytorch_alone": None not in origins and any(origins),
            "own_calls": self._own_calls,
            "own_share": self._own_ns / working_ns if working_ns else None,
        }

    def _origin(self, output: Tensor) -> bool | None:
        """True if PyTorch made it, False if it has a given tensor's values, None if it is own."""
        origin = self._computed.get(_fingerprint(output))
        if origin is False and output.numel():
            dense = [tensor for tensor in self._given if tensor.layout == torch.strided]
            sharing = [tensor for tensor in dense if _address(tensor) == _address(output)]
            # Another view of an untouched input, such as its transpose, is PyTorch's doing.
            return bool(sharing) and not any(output.is_set_to(tensor) for tensor in sharing)
        return origin

    def own_call(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        start, watched = perf_counter_ns(), self._watching_ns
        result = function(*args, **kwargs)
        self._own_ns += max(perf_counter_ns() - start - (self._watching_ns - watched), 0)
        self._own_calls += 1
        self._leaked |= _holds(result, float | np.ndarray) or _holds(args, np.ndarray)
        self._leaked |= isinstance(result, list) and _holds(result, int)
        return result

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if not self._depth:  # a thread has outlived the call
            return func(*args, **kwargs)
        if func.namespace not in _BUILT_IN:
            return self._custom_operator(func, args, kwargs)
        entered = perf_counter_ns()
        if func.is_view and func is not torch.ops.aten.lift_fresh.default:
            result = func(*args, **kwargs)
        else:
            result = self._operator(func, args, kwargs)
        self._watching_ns += perf_counter_ns() - entered
        return result

    def _operator(self, func: Any, args: Sequence[Any], kwargs: Any) -> Any:
        operands = _tensors((args, kwargs))
        if func is torch.ops.aten.lift_fresh.default:  # from NumPy or a Python list
            known = not self._leaked
        else:
            known = all(_fingerprint(tensor) in self._computed for tensor in operands)
            known &= not (self._leaked and _holds((args, kwargs), float))
        start = perf_counter_ns()
        result = func(*args, **kwargs)
        self._torch_ns += perf_counter_ns() - start
        results = _tensors(result)
        if known:
            computes = bool(operands) and not func.__name__.startswith(("empty", "new_empty"))
            for tensor in results:
                self._computed.setdefault(_fingerprint(tensor), computes)
        elif not results or (operands and results[0].device != operands[0].device):
            self._leaked = True
        return result

    def _custom_operator(self, func: Any, args: Sequence[Any], kwargs: Any) -> Any:
        """Run a `TORCH_LIBRARY` operator, and go on watching what it calls."""
        operands = _tensors((args, kwargs))
        if not operands:
            return self.own_call(func, args, kwargs)
        keys = torch._C._dispatch_keys(operands[0]) & _BELOW_PYTHON
        with self:
            return self.own_call(functools.partial(func.redispatch, keys), args, kwargs)


def _hand_over_by(start: Any, submit: Any) -> None:
    threading.Thread.start = start  # type: ignore[method-assign]
    ThreadPoolExecutor.submit = submit  # type: ignore[method-assign]


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _holds(value: object, kind: Any) -> bool:
    return any(isinstance(leaf, kind) for _, leaf in leaves(value, ""))


def _tensors(value: object) -> list[Tensor]:
    return [leaf for _, leaf in leaves(value, "") if isinstance(leaf, Tensor)]


def _fingerprint(tensor: Tensor) -> int:
    if tensor.layout != torch.strided:
        return _fingerprint(tensor._values() if tensor.is_sparse else tensor.values())
    storage = tensor.untyped_storage()
    if tensor.is_meta or not storage.nbytes():
        return 0
    data = torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(storage)
    whole = len(data) - len(data) % (4 * _COLUMNS)
    sums = data[:whole].view(torch.int32).view(-1, _COLUMNS).sum(0, dtype=torch.int32)
    return hash((len(data), sums.cpu().numpy().tobytes(), data[whole:].cpu().numpy().tobytes()))
