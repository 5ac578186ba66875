"""The ways in which a problem's random inputs are varied, and which references call for each."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

Trait = Literal[
    "shrinks",
    "sums",
    "selects",
    "ranks",
    "first_wins",
    "exponentiates",
    "saturates",
    "normalises",
    "allocates",
    "weighs",
    "spreads",
    "rounds",
]
"""Something that a reference was seen to do."""

# Large enough that `exp` of a normal value overflows float32 unless the maximum is taken off;
# its inverse is small enough that a layer's bias shows.
_SCALE = 32
_UNDERFLOW = 128  # `exp` of anything below -104 is zero in float32
_VAST = 256  # the product of two such values is past the range of fp16
_OUTLIERS = 1 / 16  # a run of 2 to 50 values then often has exactly one
_STEP, _JITTER = 0.5, 0.2  # between the levels of a pattern, and within one: they never overlap
_PER_BIT = 1.2  # those with one bit of their index set are 9% above the mean


@dataclass(frozen=True)
class Variation:
    description: str
    """What the inputs are like, for messages."""
    change: Callable[[Tensor, int], object] | None
    """Alters the nth draw in place. A uniform draw has been spread over (-1, 1) by then."""
    only: Trait | None = None
    unless: tuple[Trait, ...] = ()
    contrived: bool = False
    """Aimed at one shortcut."""
    flat: bool = False
    """On such inputs a bias or an `exp` makes the terms of a sum all alike."""
    gross: bool = False
    """Rounding shows on such inputs, in the reference too. Only gross errors are looked for."""

    @property
    def needs_accuracy(self) -> bool:
        """Whether it counts only where the reference is as accurate as ever on it."""
        return self.contrived and not self.gross

    def suits(self, traits: Collection[Trait]) -> bool:
        wanted = self.only is None or self.only in traits
        return wanted and not any(trait in traits for trait in self.unless)


def _add_offsets_and_trends(values: Tensor, _: int) -> None:
    """Make every row, and every part of a row, differ in its mean, so that none can be skipped."""
    rows = values.shape[:-1]

    def ramp(length: int) -> Tensor:
        return torch.linspace(-1, 1, length, device=values.device).to(values.dtype)

    def noise(*shape: int) -> Tensor:
        return torch.randn(shape, device=values.device, dtype=values.dtype)

    drift = ramp(rows.numel()).view(*rows, 1) * noise() + noise() / 2
    values.add_(noise(*rows, 1).add_(drift))
    values.addcmul_(noise(*rows, 1).add_(noise()), ramp(values.shape[-1]))


def _end_in_a_spike(values: Tensor, turn: int) -> None:
    """A few terms hardly move a sum of a million squares, unless one of them is most of it."""
    values.div_(_SCALE)
    if values.numel():  # signs take turns, so that the difference of two inputs is large too
        values[(-1,) * values.dim()].uniform_(_SCALE / 2, _SCALE).mul_((-1) ** turn)


def _keep_three(values: Tensor, turn: int) -> None:
    """Whether or not a sample holds the largest term, its sum is a third or more out."""
    values.zero_()
    inside = tuple(size * 5 // 8 for size in values.shape)
    places = {(0,) * values.dim(): 0.25, (-1,) * values.dim(): 0.25, inside: 1.0}
    for place, share in places.items() if values.numel() else ():
        values[place].uniform_(0.8, 1).mul_(_SCALE * share * _unequal(turn))


def _comb(values: Tensor, turn: int) -> None:
    """Every other element, row, vector or tile differs in size from those between."""
    (values[..., ::2, ::2] if values.dim() > 1 else values[::2]).add_(2 * _unequal(turn))
    for places in _places(values):
        bits = (len(places) - 1).bit_length()
        ones = sum((places >> bit & 1 for bit in range(bits)), torch.zeros_like(places))
        values.mul_(_PER_BIT ** (ones - bits / 2))


def _best_at_one_stride(values: Tensor, _: int) -> None:
    """For every k, the k best lie at the longest stride that is a power of two."""
    _best_at_divisors(values, lambda length: 2 ** max(length - 1, 1).bit_length(), _STEP)


def _best_at_even_parts(values: Tensor, _: int) -> None:
    """The same at a half, a third or a fifth of the length, or else at strides such as 384."""
    _best_at_divisors(values, lambda n: math.lcm(n, 2) if n & (n - 1) else 3 * n, 2 * _STEP)


def _best_at_divisors(values: Tensor, whole: Callable[[int], int], step: float) -> None:
    """A place is as good as its common divisor with `whole(length)` is large, the next as bad."""
    values.uniform_(-_JITTER, _JITTER)
    for places in _places(values):
        levels = (places & -2).gcd(places.new_tensor(whole(len(places)))).log2()
        values.add_(step * levels * (1 - 2 * (places & 1)))


def _slope(sign: int) -> Callable[[Tensor, int], None]:
    def change(values: Tensor, _: int) -> None:
        """The best crowd at one end and the worst at the other, and all are of one sign."""
        values.uniform_(-_JITTER, _JITTER).add_(sign * _STEP)
        for places in _places(values):
            levels = ((places + 1) / (len(places) - places)).log2() + math.log2(len(places) or 1)
            values.add_(sign * _STEP * levels)

    return change


def _one_outlier_a_row(values: Tensor, turn: int) -> None:
    """`exp` overflows unless the maximum that is taken off has seen every term."""
    if values.dim() and values.numel():
        rows, width = values.shape[:-1], values.shape[-1]
        places = torch.randint(width, (rows.numel(),), device=values.device)
        if len(places) > 2:  # the ends are missed most often, and a few rows would not meet them
            places[turn % 2], places[1 - turn % 2] = 0, width - 1  # two inputs differ there
        values.scatter_(-1, places.view(*rows, 1), _UNDERFLOW)


def _scatter_outliers(values: Tensor, _: int) -> None:
    """The same for a softmax along another dimension, or over short runs of a row."""
    values.add_(torch.rand_like(values) < _OUTLIERS, alpha=_UNDERFLOW)


def _scatter_extremes(values: Tensor, _: int) -> None:
    """A uniform draw ends at 1, so `large` takes it nowhere near an overflow of `exp`."""
    values.add_(values.sign() * (torch.rand_like(values) < _OUTLIERS), alpha=_UNDERFLOW)


def _heavy_tails(values: Tensor, _: int) -> None:
    """A few terms outweigh the rest of a sum, so their roundings do not average out."""
    values.mul_(torch.randn_like(values).mul_(2).exp_().clamp_(max=_SCALE**2 / 2))


def _tie(values: Tensor, _: int) -> None:
    """Adding zero leaves no -0.0, which a radix sort would put before 0.0."""
    values.round_().clamp_(-1, 1).add_(0.0)


def _places(values: Tensor) -> list[Tensor]:
    """The indices of each dimension, in shapes that broadcast."""
    return [
        torch.arange(size, device=values.device).view(size, *[1] * (values.dim() - 1 - dim))
        for dim, size in enumerate(values.shape)
    ]


def _unequal(turn: int) -> float:
    """Neither the sum nor the difference of two inputs cancels."""
    return -0.4 if turn % 2 else 1.0


def _for(
    only: Trait,
    description: str,
    change: Callable[[Tensor, int], object],
    *unless: Trait,
    flat: bool = False,
    gross: bool = False,
) -> Variation:
    return Variation(description, change, only, unless, contrived=True, flat=flat, gross=gross)


# Where a reference ranks, equal values would give it several right answers. Where it normalises,
# an offset would fail the usual one-pass variance.
VARIATIONS = {
    "plain": Variation("the problem's own inputs", None),
    "signed": Variation("signed values", lambda x, _: None),
    "trends": Variation("an offset and a trend in each row", _add_offsets_and_trends),
    "large": Variation(f"signed values {_SCALE} times larger", lambda x, _: x.mul_(_SCALE)),
    "small": Variation(
        f"signed values {_SCALE} times smaller", lambda x, _: x.div_(_SCALE), flat=True
    ),
    "spike": Variation("small signed values with a large last one", _end_in_a_spike, "shrinks"),
    "constants": Variation("inputs with other values in their constant tensors", None),
    "sparse": _for("shrinks", "zeros with three large values", _keep_three, "ranks", flat=True),
    "comb": _for("sums", "values whose size follows the bits of their index", _comb),
    "strided": _for("selects", "values whose best lie at one stride", _best_at_one_stride),
    "divided": _for("selects", "values whose best divide the length evenly", _best_at_even_parts),
    "falling": _for("selects", "negative values with the largest first", _slope(-1), "normalises"),
    "rising": _for("selects", "positive values with the largest last", _slope(1), "normalises"),
    "ties": _for("first_wins", "many equal values", _tie, "ranks"),
    "negative": _for(
        "exponentiates",
        f"values near -{_UNDERFLOW}",
        lambda x, _: x.sub_(_UNDERFLOW),
        "ranks",
        "normalises",
    ),
    "outlier": _for(
        "exponentiates", f"one value of {_UNDERFLOW} in each row", _one_outlier_a_row, "ranks"
    ),
    "outliers": _for(
        "exponentiates", f"scattered values near {_UNDERFLOW}", _scatter_outliers, "ranks"
    ),
    "vast": _for(
        "weighs",
        f"signed values {_VAST} times larger",
        lambda x, _: x.mul_(_VAST),
        "ranks",
        "rounds",
        "spreads",
        gross=True,
    ),
    "extremes": _for(
        "saturates", f"scattered values near ±{_UNDERFLOW}", _scatter_extremes, "ranks"
    ),
    "faint": _for(
        "normalises",
        f"signed values {_SCALE**2} times smaller",
        lambda x, _: x.div_(_SCALE**2),
        flat=True,
    ),
    "heavy": _for("normalises", "signed values with a few far larger ones", _heavy_tails),
}
