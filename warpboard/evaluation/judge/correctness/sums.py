"""How long the sums behind an output may be, as far as shapes can tell."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from torch import Tensor

MANY_TERMS = 2048  # one term of fewer moves their sum by more than the tolerance


def shrinkage(inputs: Iterable[Tensor], outputs: Iterable[Tensor]) -> int:
    """How many times the largest float input exceeds the smallest output."""
    sizes = [tensor.numel() for tensor in inputs if tensor.is_floating_point()]
    return max(sizes, default=0) // max(min(output.numel() for output in outputs), 1)


def longest_sum(inputs: Iterable[Tensor], output: Tensor) -> int:
    floats = [tensor for tensor in inputs if tensor.is_floating_point()]
    # A long dimension that the output keeps is mostly elementwise, and at worst a running sum.
    lengths = [
        min(size, 2**16) if size in output.shape else size for t in floats for size in t.shape
    ]
    return max([1, shrinkage(floats, [output]), *lengths])


def terms_of(operator: str, args: Sequence[Any], result: object) -> int:
    """How many terms an operator that sums has behind each of its sums."""
    match operator, args, result:
        case "group_norm", [Tensor() as values, int(groups), *_], _:
            return math.prod(values.shape[1:]) // groups
        case "instance_norm", [Tensor() as values, *_], _:
            return math.prod(values.shape[2:])
        case "layer_norm" | "rms_norm", [Tensor(), [*shape], *_], _:
            return math.prod(shape)
        case _, [Tensor() as values, *_], Tensor() as sums:
            return shrinkage([values], [sums])
    return 1


def without_last(tensor: Tensor) -> Tensor:
    """A copy of an input, as a kernel that skips its tail would see it."""
    copy = tensor.clone()
    if copy.is_floating_point() and copy.numel() >= MANY_TERMS:
        copy[(-1,) * copy.dim()] = 0
    return copy
