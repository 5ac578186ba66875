"""What outlasts a trial that is not kept. It saves a third of the time of the next drawing."""

from collections.abc import Iterable
from typing import NamedTuple, Self

from torch import Tensor

from warpboard.evaluation.judge.correctness.tolerance import Expected, Limits
from warpboard.evaluation.tensors.precision import bits_of
from warpboard.problems.call import Arguments, leaves
from warpboard.problems.sampling import thinned

_GLIMPSED = 64


class Calibration(NamedTuple):
    limits: dict[str, Limits]
    """Those of the float outputs, by name."""
    glimpse: list[object]
    """Some values of the inputs."""

    @classmethod
    def of(cls, inputs: Arguments, outputs: Iterable[Expected]) -> Self:
        limits = {it.name: it.limits for it in outputs if it.truth.is_floating_point()}
        return cls(limits, _glimpse(inputs))

    def holds_for(self, inputs: Arguments) -> bool:
        """A problem with a generator of its own gives other inputs for the same seeds."""
        return _glimpse(inputs) == self.glimpse


def _glimpse(inputs: Arguments) -> list[object]:
    return [_values(it) if isinstance(it, Tensor) else repr(it) for _, it in leaves(inputs, "")]


def _values(tensor: Tensor) -> object:
    return tensor.shape, thinned(bits_of(tensor), _GLIMPSED).tolist()
