"""Sizes of a problem that a model never sees, on which its final kernel is judged too."""

import difflib
import logging
from collections.abc import Sequence

from warpboard.errors import UsageError
from warpboard.problems import text
from warpboard.problems.read import at_variant, variants_of
from warpboard.problems.records import Problem
from warpboard.problems.select import SHAPES

log = logging.getLogger(__name__)


def holdouts_of(problem: Problem, variants: Sequence[str]) -> list[Problem]:
    """The problem at each of these variants that it has, apart from its own."""
    others = (at_variant(problem, variant) for variant in variants if variant != problem.variant)
    return [other for other in others if other]


def without_holdouts(problem: Problem) -> Problem:
    """The problem as a candidate's process may have it: an exception can quote what is there."""
    return problem.model_copy(update={"source": text.without_other_variants(problem.source)})


def check_holdouts(problems: Sequence[Problem], variants: Sequence[str]) -> None:
    """Refuses a name that is no variant, and warns where one would hold nothing out."""
    offered = {problem.id: variants_of(problem) for problem in problems} if variants else {}
    known = list(dict.fromkeys([*SHAPES, *(name for names in offered.values() for name in names)]))
    for variant in variants:
        if variant not in known:
            near = difflib.get_close_matches(variant.lower(), known, 1)
            remedy = f"Did you mean {near[0]}?" if near else f"Choose from {', '.join(known)}."
            raise UsageError(f"holdout_variants: no problem has a variant {variant!r}. {remedy}")
        if lacking := [name for name, names in offered.items() if variant not in names]:
            words = "%d of %d problems, such as %s, have no variant %s to hold out."
            log.warning(words, len(lacking), len(offered), lacking[0], variant)
        if shown := [problem.id for problem in problems if problem.variant == variant]:
            words = "%d of %d problems, such as %s, are played at %s, so it holds nothing out."
            log.warning(words, len(shown), len(problems), shown[0], variant)
