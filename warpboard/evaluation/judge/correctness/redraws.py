"""More samples of the reference's own error, where one may have been small by luck.

A softmax or a tanh of large sums saturates, and only a few elements show any rounding at all. The
reference is nearly exact on those in one draw of a hundred, and its limits would then fail an
honest kernel. The same inputs, a few last bits larger, round in another way.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch

from warpboard.evaluation.judge.correctness.compare import Comparison
from warpboard.evaluation.judge.correctness.tolerance import WIDEST_PEAK, Expected
from warpboard.evaluation.tensors import nested
from warpboard.problems.call import Arguments

# One factor for all elements, so that equal values stay equal and zeros stay zero.
_FACTORS = 1 + 5 * 2**-23, 1 + 11 * 2**-23


def is_near_miss(found: Sequence[Comparison]) -> bool:
    """Whether there is a fault, and wider limits could excuse every one."""
    errors = [each.max_rel for each in found if each.fault]
    return bool(errors) and all(0 < error < WIDEST_PEAK for error in errors)


def redrawn(inputs: Arguments) -> Iterator[Arguments]:
    """None for half precision, where the next value up makes another problem."""
    if any(t.dtype == torch.float32 for t in nested.tensors_in(inputs).values()):
        for factor in _FACTORS:
            yield inputs.map(lambda t: t * factor if t.dtype == torch.float32 else t)  # noqa: B023


def widest(expected: Sequence[Expected], others: Sequence[Expected]) -> list[Expected]:
    """Each output with the wider of its own limits and those of a redrawn trial."""
    sound = {each.name: each for each in others if not each.ill_conditioned}
    return [_wider(each, sound.get(each.name, each)) for each in expected]


def _wider(own: Expected, other: Expected) -> Expected:
    return replace(
        own,
        rms_limit=max(own.rms_limit, other.rms_limit),
        peak_limit=max(own.peak_limit, other.peak_limit),
    )
