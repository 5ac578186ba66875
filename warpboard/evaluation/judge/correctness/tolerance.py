"""How far from the truth an honest answer may be.

The error of an element is `|got - truth| / (|truth| + scale)`, where `scale` is the output's
typical size. Its largest value and its root mean square each have a limit: a floor that depends
on the precision, or a multiple of the reference's own error where that is more.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from warpboard.evaluation.judge.correctness.ties import Alternatives
from warpboard.evaluation.tensors.precision import computable, is_fp8
from warpboard.problems.sampling import thinned

_CHUNK = 2**25  # elements at a time, so that judging a 6 GB output needs little more memory
_TINY = 1e-30
# A limit never grows so wide that zeros, whose error is about a half, would pass.
_WIDEST_RMS, WIDEST_PEAK = 0.05, 0.25
_OVER_MEDIAN = 32  # a root mean square further above the median is that of a few huge values
_MOST_JUMPS = 0.01  # the share of elements on which a sound reference may leave the truth


@dataclass(frozen=True)
class Grade:
    """The limits for one precision."""

    rms: float
    peak: float
    room: float  # how many times the reference's own error is allowed
    jump: float  # an error this large is a discontinuity, such as a flipped top-k, not rounding


# fp32: rounding to fp16 or TF32 gives an rms of 5e-5 to 2e-4 and peaks above 3e-4, while fast
# intrinsics and another order of summation stay under 1e-5. The halves get their own epsilon.
FP32 = Grade(rms=2e-5, peak=1e-4, room=32, jump=2e-3)
TF32 = Grade(rms=1e-3, peak=8e-3, room=4, jump=0.1)
FP16 = Grade(rms=2**-10, peak=2**-7, room=4, jump=0.1)
BF16 = Grade(rms=2**-7, peak=2**-4, room=4, jump=0.25)
# Only where there is no float64 to tell which values lie on an edge: one step, on a few of them.
FP8 = Grade(rms=2**-6, peak=2**-3, room=1, jump=0.25)


@dataclass(frozen=True)
class Swing:
    """What a few numbers cannot show by themselves, found by nudging the inputs."""

    size: float = 0.0  # what they would be without cancellation
    one_sided: bool = False  # their terms pile up, and so do the roundings of a running sum


@dataclass(frozen=True)
class SmallRows:
    """The flat places of elements that have a smaller scale than the output's, and those scales."""

    where: Tensor
    scales: Tensor


@dataclass(frozen=True)
class Expected:
    """One output of one trial: its truth, what the reference gave, and the limits."""

    name: str
    truth: Tensor
    reference: Tensor
    scale: float = 1.0
    rms_limit: float = 0.0
    peak_limit: float = 0.0
    spare: int = 0  # elements that may exceed the limit, because the reference has jumps too
    ill_conditioned: bool = False
    alternatives: tuple[Alternatives, ...] = ()
    small_rows: SmallRows | None = None

    @property
    def limits(self) -> "Limits":
        return self.scale, self.rms_limit, self.peak_limit, self.spare, self.ill_conditioned


Limits = tuple[float, float, float, int, bool]
"""What calibrating an output finds, in the order of the fields of `Expected`."""


def coarsest(types: Collection[torch.dtype], tf32: bool) -> Grade:
    """The grade of arithmetic on values of these types. fp8 is summed about as well as bf16."""
    if torch.bfloat16 in types or any(map(is_fp8, types)):
        return BF16
    if torch.float16 in types:
        return FP16
    return TF32 if tf32 else FP32


def grade_of(
    truth: Tensor, reference: Tensor, given: Collection[torch.dtype], task: torch.dtype, tf32: bool
) -> Grade:
    """The grade of one output. `given` are the types of the float inputs and weights.

    Where those are all the task's, no output needs more than that. Otherwise each is held to its
    own type, unless the reference shows that a coarser one went into it.
    """
    if is_fp8(reference.dtype):
        return FP8 if truth is reference else coarsest(given, tf32)
    if set(given) <= {task}:
        return coarsest({task, reference.dtype}, tf32)
    own, loosest = coarsest({reference.dtype}, tf32), coarsest({*given, reference.dtype}, tf32)
    if own is loosest or truth is reference or not reference.is_floating_point():
        return loosest
    wanted, answered = (thinned(t).double().nan_to_num(0, 0, 0) for t in (truth, reference))
    return loosest if (wanted - answered).norm() > own.rms * wanted.norm() else own


def expect(
    name: str,
    truth: Tensor,
    reference: Tensor,
    grade: Grade,
    terms: int = 1,
    swing: Swing | None = None,
    alternatives: tuple[Alternatives, ...] = (),
) -> Expected:
    """Calibrate the limits of one output. `terms` is the longest sum behind an element."""
    truth, answer = computable(truth), computable(reference)
    if is_fp8(reference.dtype):  # a value that fell the other way is no error, and earns no room
        answer = settled(answer, truth, alternatives, grade.rms, scale=0)
    strict = _calibrate(name, truth, answer, grade, terms, swing or Swing())
    strict = replace(strict, reference=reference)
    if not alternatives:
        return strict
    return replace(strict, alternatives=alternatives, rms_limit=strict.rms_limit or grade.rms)


def with_drift(expected: Expected, terms: int) -> Expected:
    """Equal terms all round the same way, so a running sum errs with n, and not with √n."""
    if not expected.reference.is_floating_point():
        return expected
    drift = min(1e-8 * terms, 2e-3)
    rms, peak = max(expected.rms_limit, drift), max(expected.peak_limit, 5 * drift)
    return replace(expected, rms_limit=rms, peak_limit=peak)


def with_widest_limits(expected: Expected) -> Expected:
    if not expected.reference.is_floating_point():
        return expected
    spare = max(expected.spare, int(_MOST_JUMPS * expected.truth.numel()))
    return replace(expected, rms_limit=_WIDEST_RMS, peak_limit=WIDEST_PEAK, spare=spare)


def settled(
    got: Tensor,
    truth: Tensor,
    alternatives: tuple[Alternatives, ...],
    tolerance: float,
    scale: float,
) -> Tensor:
    """The answer, with the truth in place of each element that is just as right."""
    result = got
    for each in alternatives:
        result = torch.where(each.accepts(got, tolerance, scale), truth, result)
    return result


def _calibrate(
    name: str, truth: Tensor, reference: Tensor, grade: Grade, terms: int, swing: Swing
) -> Expected:
    if not reference.is_floating_point() or reference.numel() == 0:
        truth = truth.to(reference.dtype)
        differing = int((truth != reference).sum())
        return Expected(name, truth, reference, ill_conditioned=_too_many(differing, truth))
    scale = max(_typical_size(truth, reference, grade), swing.size)
    totals = []
    for wanted, given in chunks(truth, reference):
        error = distance(given, wanted).div_(yardstick(wanted, scale))
        totals.append(split_at(error, grade.jump))
    jumps, squares, peaks = zip(*totals, strict=True)
    # Adding n numbers one after another in fp32 errs by about 6e-9 √n; this is five times that.
    summing = min(3e-8 * math.sqrt(terms), 1e-4)
    if swing.one_sided:  # small terms are rounded away: 1e-4 of half a million squares, measured
        summing = max(summing, min(4e-10 * terms, 2e-4))
    rms = max(grade.rms, summing, grade.room * math.sqrt(sum(squares) / truth.numel()))
    peak = max(grade.peak, 5 * summing, grade.room * max(peaks))
    spare = int(2 * min(sum(jumps), _MOST_JUMPS * truth.numel()))
    limits = min(rms, _WIDEST_RMS), min(peak, WIDEST_PEAK)
    return Expected(name, truth, reference, scale, *limits, spare, _too_many(sum(jumps), truth))


def chunks(*tensors: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Matching flat pieces of tensors of one shape. Floats are widened to at least fp32."""
    wide = torch.float64 if tensors[0].dtype == torch.float64 else torch.float32
    for pieces in zip(*(tensor.reshape(-1).split(_CHUNK) for tensor in tensors), strict=True):
        yield tuple(piece.to(wide) if piece.is_floating_point() else piece for piece in pieces)


def distance(got: Tensor, wanted: Tensor) -> Tensor:
    """`|got - wanted|`: zero where both are the same NaN or infinity, infinite where one is."""
    difference = (got - wanted).abs_()
    if math.isfinite(difference.max()):
        return difference
    agree = (got == wanted) | (got.isnan() & wanted.isnan())
    return difference.nan_to_num_(math.inf, math.inf).masked_fill_(agree, 0)


def yardstick(truth: Tensor, scale: float) -> Tensor:
    return truth.abs().nan_to_num_(0, 0).add_(scale)


def split_at(error: Tensor, limit: float) -> tuple[int, float, float]:
    """How many errors exceed a limit; and of the others, the sum of squares and the largest."""
    over, peak = 0, float(error.max())
    if peak > limit:
        beyond = error > limit
        error = error.masked_fill(beyond, 0)
        over, peak = int(beyond.sum()), float(error.max())
    return over, float(torch.linalg.vector_norm(error)) ** 2, peak


def _too_many(count: float, among: Tensor) -> bool:
    return count > _MOST_JUMPS * among.numel()


def _typical_size(truth: Tensor, reference: Tensor, grade: Grade) -> float:
    """The root mean square of the finite values, leaving out fill values such as a mask's -1e9."""
    wanted, given = (thinned(tensor).double() for tensor in (truth, reference))
    finite = wanted.isfinite() & given.isfinite()
    wanted, given = wanted[finite], given[finite]
    sizes = wanted.abs().sort().values
    gaps = ((sizes[1:] > 100 * sizes[:-1]) & (sizes[1:] > 1e3) & (sizes[:-1] > 0)).nonzero()
    if len(gaps):
        below, above = sizes.tensor_split([int(gaps[-1]) + 1])
        if len(sizes) > 64 or (len(above) > 1 and above[0] == above[-1]):
            sizes = below
    if not len(sizes):
        return _TINY
    size, noise = (float(v.square().mean().sqrt()) for v in (sizes, given - wanted))
    epsilon = torch.finfo(reference.dtype).eps
    if size < epsilon * noise * 1e3 and len(sizes) == len(wanted):
        return noise / epsilon  # the truth is zero, and the reference shows only its rounding
    if size > 1 and (bulk := max(_OVER_MEDIAN * float(sizes[sizes > 0].median()), 1)) < size:
        errors = (given - wanted).abs() / (wanted.abs() + bulk)
        if grade.room * float(errors.max()) <= grade.peak:  # the huge values harm no others
            return bulk
    return max(size, torch.finfo(reference.dtype).tiny, _TINY)
