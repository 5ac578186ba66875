"""The random source that `get_inputs` sees: seeded draw by draw, and varied where that is safe.

Each draw is followed through the operations that use it. One that ends up as a mask or an index
is never varied, and one that decides a size follows the shape seed. Learning either about a draw
that was made the other way starts `get_inputs` again.
"""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from warpboard.problems.seeding import seed_torch

_UNIFORM = {"rand", "rand_like", "uniform_"}
_NORMAL = {"randn", "randn_like", "normal", "normal_"}
_TAKE_PROBABILITIES = {"bernoulli", "bernoulli_", "multinomial", "poisson"}
_RANDOM = {
    *_UNIFORM,
    *_NORMAL,
    *_TAKE_PROBABILITIES,
    *("randint", "randint_like", "randperm", "random_"),
    *("exponential_", "geometric_", "log_normal_", "cauchy_"),
}
# These give valid integers or booleans whatever the values are.
_INDIFFERENT = {
    *("sort", "argsort", "topk", "max", "min", "argmax", "argmin"),
    *("isfinite", "isnan", "isinf", "zeros_like", "ones_like", "empty_like", "full_like"),
    "randint_like",
}
_SIZED_BY_ARGUMENTS = {"rand", "randn", "randint", "randperm", "zeros", "ones", "empty", "arange"}
_SIZED_BY_VALUES = {
    *("nonzero", "argwhere", "masked_select", "unique", "unique_consecutive", "repeat_interleave"),
    *("to_sparse", "to_sparse_csr", "coalesce"),
}
_TO_PYTHON = {"item", "tolist", "__int__", "__index__"}
_OF_THE_SHAPE = -1  # stands for every draw that follows the shape seed


@dataclass
class Roles:
    """What is known of the draws, by their position in `get_inputs`."""

    discrete: set[int] = field(default_factory=set)
    structural: set[int] = field(default_factory=set)


class Restart(BaseException):
    """A draw was made in the wrong role. The roles have been put right."""


class RandomSource(TorchFunctionMode):
    def __init__(
        self,
        shape_seed: int,
        value_seed: int,
        vary: Callable[[Tensor, int], object] | None,
        device: torch.device,
        roles: Roles,
    ) -> None:
        super().__init__()
        self._shape_seed, self._value_seed = shape_seed, value_seed
        self._vary, self._device, self._roles = vary, device, roles
        self._count = 0
        self._varied: set[int] = set()
        self._origins = WeakIdKeyDictionary()

    def made(self, tensor: Tensor) -> bool:
        """Whether any draw went into a tensor."""
        return bool(self._origins.get(tensor))

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        tensors = _tensors((args, kwargs))
        # The `_like` functions take only a shape from their argument.
        origins = set() if name.endswith("_like") else self._origins_of(tensors)
        self._settle(self._origins_of(_sizing(name, args, tensors)), self._roles.structural)
        if name in _TAKE_PROBABILITIES:
            self._settle(origins & self._varied, self._roles.discrete)
        if name in _RANDOM:
            return self._draw(name, func, args, kwargs, origins)
        result = func(*args, **kwargs)
        outputs = _tensors(args[0] if name == "__setitem__" else result)
        if name not in _INDIFFERENT and not all(map(_continuous, outputs)):
            sources = self._origins_of(filter(_continuous, tensors))
            self._settle(sources & self._varied, self._roles.discrete)
        self._mark(outputs, origins)
        return result

    def _draw(
        self, name: str, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any], origins: set[int]
    ) -> Tensor:
        index = self._count
        self._count += 1
        kwargs = {key: value for key, value in kwargs.items() if key != "generator"}

        def draw(seed: int) -> Tensor:
            digest = hashlib.blake2b(f"{seed} {index}".encode(), digest_size=8).digest()
            seed_torch(int.from_bytes(digest), self._device)
            drawn: Tensor = func(*args, **kwargs)
            return drawn

        result = draw(self._value_seed)
        if index in self._roles.structural or result.numel() == 1:
            result = draw(self._shape_seed)
            self._mark([result], {_OF_THE_SHAPE})
            return result
        if self._vary and index not in self._roles.discrete and _can_vary(name, args, kwargs):
            with torch._C.DisableTorchFunction():  # the other modes would triple its time
                values, turn = result.detach(), len(self._varied)
                self._vary(values.mul_(2).sub_(1) if name in _UNIFORM else values, turn)
            self._varied.add(index)
        self._mark([result], origins | {index})
        return result

    def _settle(self, draws: set[int], role: set[int]) -> None:
        if not draws - {_OF_THE_SHAPE} <= role:
            role |= draws
            raise Restart

    def _origins_of(self, tensors: Iterable[Tensor]) -> set[int]:
        return {index for tensor in tensors for index in self._origins.get(tensor, ())}

    def _mark(self, tensors: list[Tensor], origins: set[int]) -> None:
        for tensor in tensors:
            for holder in (tensor, tensor._base):  # writing to a view changes its base
                if holder is not None:
                    self._origins[holder] = origins | self._origins.get(holder, set())


def _sizing(name: str, args: tuple[Any, ...], tensors: list[Tensor]) -> list[Tensor]:
    """The arguments whose values decide a size."""
    whole = [tensor for tensor in tensors if not _continuous(tensor)]
    if name in _SIZED_BY_ARGUMENTS or name in _TO_PYTHON:
        return tensors if name == "__int__" else whole
    if name == "repeat_interleave":
        return whole[-1:] if len(tensors) > 1 or len(args) == 1 else []
    if name in _SIZED_BY_VALUES or (name == "where" and len(args) == 1):
        return whole or tensors
    if name == "__getitem__":
        return [index for index in _tensors(args[1]) if index.dtype == torch.bool]
    return []


def _can_vary(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    if name == "uniform_":  # a range that the author spelled out is kept
        bounds = (
            *args[1:],
            *(value for value in kwargs.values() if isinstance(value, int | float)),
        )
        return bounds in ((), (0, 1))
    return name in _UNIFORM or name in _NORMAL


def _continuous(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def _tensors(tree: object) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]
