"""Drawing a problem's inputs, as written or with its random source varied."""

import random
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten

from warpboard.problems import constant_inputs
from warpboard.problems.call import Arguments
from warpboard.problems.draws import RandomSource, Restart, Roles
from warpboard.problems.errors import blame
from warpboard.problems.load import Loaded
from warpboard.problems.placement import made_on, placed, require_dense
from warpboard.problems.records import ProblemError
from warpboard.problems.seeding import seeded
from warpboard.problems.stated_types import StatedTypes
from warpboard.problems.variations import VARIATIONS

# The largest public inputs, 17 GB, take about 30 s if they have to be made on the CPU.
DRAW_LIMIT_S = 60


class NothingToVary(ProblemError):
    """The problem has no input to which a variation applies."""


def draw_inputs(
    loaded: Loaded,
    *,
    shape_seed: int,
    value_seed: int,
    variation: str,
    device: torch.device,
    dtype: torch.dtype,
) -> Arguments:
    """One set of `forward` arguments. Its workload and its sizes depend on `shape_seed` alone."""
    change, roles = VARIATIONS[variation].change, Roles()
    stated = StatedTypes()

    def draw() -> tuple[Any, RandomSource]:
        while True:
            source = RandomSource(shape_seed, value_seed, change, device, roles)
            with suppress(Restart), seeded(value_seed, device), stated, source:
                random.seed(shape_seed)
                return loaded.get_inputs(**loaded.workload(shape_seed)), source

    with blame(loaded.problem, DRAW_LIMIT_S):
        inputs, source = made_on(device, draw)
    if not isinstance(inputs, list | tuple | dict):
        raise ProblemError(
            f"{loaded.problem.path}: get_inputs must return a list, or a dict of keyword "
            f"arguments, not {type(inputs).__name__}"
        )
    inputs = ((), dict(inputs)) if isinstance(inputs, dict) else (tuple(inputs), {})
    leaves, layout = tree_flatten(inputs)
    del inputs  # so that each original is freed as soon as it is cast
    require_dense(leaves, f"{loaded.problem.path}: get_inputs returns")
    kept = [loaded.keeps_types and isinstance(leaf, Tensor) and leaf in stated for leaf in leaves]
    altered = False
    if rest := [index for index, leaf in enumerate(leaves) if _is_undrawn(leaf, source)]:
        with seeded(value_seed, device):
            altered = _vary_the_rest(leaves, rest, variation)
    if variation == "constants" and not altered:
        raise NothingToVary("get_inputs returns no constant tensor")
    for index, leaf in enumerate(leaves):
        if isinstance(leaf, Tensor):
            leaves[index] = placed(leaf.detach(), device, leaf.dtype if kept[index] else dtype)
    return Arguments(*tree_unflatten(leaves, layout))


def _is_undrawn(leaf: object, source: RandomSource) -> bool:
    return isinstance(leaf, Tensor) and not leaf.is_meta and not source.made(leaf)


def _vary_the_rest(leaves: list[Any], rest: list[int], variation: str) -> bool:
    """Replace the tensors that came from no draw. Says whether a constant one was altered."""
    change, altered = VARIATIONS[variation].change, False
    for index in rest:
        leaf = leaves[index]
        if fresh := constant_inputs.redrawn(leaf.detach()):
            leaves[index], uniform = fresh
            if change:
                change(leaves[index].mul_(2).sub_(1) if uniform else leaves[index], index)
        elif (
            variation == "constants"
            and (other := constant_inputs.altered(leaf.detach())) is not None
        ):
            leaves[index], altered = other, True
    return altered
