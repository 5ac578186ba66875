"""Making a problem's tensors on the judging device, whichever device its code names."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from warpboard.problems.records import ProblemError
from warpboard.problems.seeding import CPU

T = TypeVar("T")


def made_on(device: torch.device, make: Callable[[], T]) -> T:
    """Call `make` with `device` as the default, or with the CPU if its code cannot bear that.

    A gibibyte of random numbers takes a hundred times longer on the CPU than on a GPU.
    """
    if device.type == "cuda":
        try:
            with device:
                return make()
        except torch.OutOfMemoryError:
            raise
        except (RuntimeError, TypeError):  # `.numpy()`, or a CPU tensor made at import
            pass
        return make()
    with _WithoutCuda(device):
        if device == CPU:
            return make()
        with device:
            return make()


def placed(tensor: Tensor, device: torch.device, dtype: torch.dtype) -> Tensor:
    """On `device`, and of `dtype` unless it holds integers, booleans or quantised floats."""
    takes_precision = tensor.is_floating_point() and tensor.element_size() > 1
    return tensor.to(device, dtype if takes_precision else tensor.dtype)


def require_dense(values: Iterable[object], lead: str) -> None:
    """`lead` begins the error, and says where the values are from."""
    tensors = (value for value in values if isinstance(value, Tensor))
    if any(tensor.layout != torch.strided or tensor.is_nested for tensor in tensors):
        raise ProblemError(
            f"{lead} a sparse or nested tensor, and a kernel can be handed only dense ones. "
            "Give its values and its indices as tensors of their own."
        )


@contextmanager
def unwritten_as_nan() -> Iterator[None]:
    """Have torch fill the memory that it allocates, as it does when it is to be deterministic."""
    torch._C._set_deterministic_algorithms(True, warn_only=True)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        torch._C._set_deterministic_algorithms(False)


@contextmanager
def generators_anywhere() -> Iterator[None]:
    """Let code make a generator for a device that is not here. The judge's draws ignore it."""
    kind = torch.Generator if torch.cuda.is_initialized() else _AnyGenerator
    with mock.patch.object(torch, "Generator", kind):
        yield


class _AnyGenerator(torch.Generator):
    def __new__(cls, device: object = None) -> "_AnyGenerator":
        return super().__new__(cls)

    def __init__(self, device: object = None) -> None:
        pass


class _WithoutCuda(TorchFunctionMode):
    """Reads `.cuda()` and `device="cuda"` as the given device."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self._device = device

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if func is Tensor.cuda:
            return args[0].to(self._device)
        options = dict(kwargs or {})
        if "device" in options:
            options["device"] = self._instead(options["device"])
        if func is Tensor.to:
            args = tuple(map(self._instead, args))
        return func(*args, **options)

    def _instead(self, value: object) -> object:
        names_cuda = isinstance(value, str | torch.device) and str(value).startswith("cuda")
        return self._device if names_cuda else value
