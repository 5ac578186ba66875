"""The reference's answer in float64."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from warpboard.evaluation.judge.correctness.memory import has_room
from warpboard.evaluation.judge.correctness.ties import Alternatives, Lookout, alternatives_of
from warpboard.evaluation.judge.correctness.tolerance import Swing
from warpboard.evaluation.tensors import nested
from warpboard.evaluation.tensors.precision import computable, float64_throughout
from warpboard.problems.call import Arguments

_FEW = 16  # fewer numbers than this do not show their own typical size
_NUDGE, _NUDGES = 1e-8, 3
_ONE_SIDED = 16  # a sum of n terms of one sign is √n times what random nudges move it by


@dataclass(frozen=True)
class Truth:
    outputs: dict[str, Tensor]
    changes: dict[str, Tensor]
    """The inputs that the reference changed in place."""
    swings: dict[str, Swing]
    """For outputs of few numbers."""
    alternatives: list[tuple[str, Alternatives]]
    """Each with the name of its output."""

    def fits(self, outputs: dict[str, Tensor]) -> bool:
        """False where shapes depend on values, and float64 tipped one the other way."""
        return _shapes(self.outputs) == _shapes(outputs)


def float64_twin(model: nn.Module) -> nn.Module | None:
    """A copy of a model with its weights widened, or None if it cannot be copied."""
    try:
        twin = copy.deepcopy(model).double()
    except (RuntimeError, TypeError):
        return None
    for module in twin.modules():
        for name, value in vars(module).items():
            if isinstance(value, Tensor) and value.is_floating_point():
                vars(module)[name] = value.double()
    return twin


def truth_of(
    call: Callable[[Arguments], dict[str, Tensor]],
    inputs: Arguments,
    device: torch.device,
    rounding: float,
) -> Truth | None:
    """None where float64 does not fit in memory, or the reference has no float64 form.

    `rounding` is the relative error that a value may have when it is cast to fp8.
    """
    before = nested.tensors_in(inputs)
    if not has_room(2 * 8 * sum(tensor.numel() for tensor in before.values()), device):
        return None
    try:
        wide = inputs.map(_widen)
        with float64_throughout(), Lookout(nested.tensors_in(wide).values()) as seen:
            outputs = call(wide)
        changes = {
            name: _narrow(tensor)
            for name, tensor in nested.tensors_in(wide).items()
            if not _equal(tensor, before[name])
        }
        del wide
        few = {name: t for name, t in outputs.items() if t.is_floating_point()}
        swings = _swings(call, inputs, {n: t for n, t in few.items() if 0 < t.numel() < _FEW})
        outputs = {name: _narrow(t) for name, t in outputs.items()}
        alternatives = _alternatives(call, inputs, seen, outputs | changes, rounding)
        return Truth(outputs, changes, swings, alternatives)
    except Exception:  # if the reference is broken, its run at the task's precision will say so
        return None


def _alternatives(
    call: Callable[[Arguments], dict[str, Tensor]],
    inputs: Arguments,
    seen: Lookout,
    outputs: dict[str, Tensor],
    rounding: float,
) -> list[tuple[str, Alternatives]]:
    def rerun(**options: Any) -> tuple[dict[str, Tensor], Lookout]:
        wide = inputs.map(_widen)
        given = nested.tensors_in(wide)
        with float64_throughout(), Lookout(given.values(), rounding=rounding, **options) as lookout:
            again = call(wide) | {name: t for name, t in given.items() if name in outputs}
        return {name: _narrow(t) for name, t in again.items()}, lookout

    try:
        return alternatives_of(seen, rerun, outputs)
    except (RuntimeError, IndexError):  # out of memory, or a shifted value became a bad index
        return []


def _swings(
    call: Callable[[Arguments], dict[str, Tensor]], inputs: Arguments, outputs: dict[str, Tensor]
) -> dict[str, Swing]:
    """A sum that cancels by chance is small, but its rounding error is as large as ever."""
    moves: dict[str, list[Tensor]] = {name: [] for name in outputs}
    for nudge in [_tilt, *[_nudge] * _NUDGES] if outputs else []:
        with float64_throughout():
            nudged = call(inputs.map(nudge))
        for name, output in outputs.items():
            moves[name].append((nudged[name] - output).nan_to_num(0, 0, 0) / _NUDGE)
    swings = {}
    for name, (tilted, *scattered) in moves.items():
        drift, noise, size = map(_rms, (tilted, torch.stack(scattered), outputs[name]))
        # A jump, as from a flipped comparison, says nothing about rounding.
        if max(drift, noise) < 1e4 * float(outputs[name].abs().max()):
            swings[name] = Swing(max(drift, noise), _ONE_SIDED * noise < max(size, drift))
    return swings


def _rms(tensor: Tensor) -> float:
    return float(tensor.square().mean().sqrt())


def _tilt(tensor: Tensor) -> Tensor:
    """Shows a running sum that grows large and comes back, as under a trend."""
    if not tensor.is_floating_point():
        return tensor.clone()
    ends = 1 - _NUDGE, 1 + _NUDGE
    ramp = torch.linspace(*ends, tensor.numel(), dtype=torch.float64, device=tensor.device)
    return _widen(tensor).mul_(ramp.view(tensor.shape))


def _nudge(tensor: Tensor) -> Tensor:
    if not tensor.is_floating_point():
        return tensor.clone()
    return torch.empty_like(tensor, dtype=torch.float64).normal_(1, _NUDGE).mul_(_widen(tensor))


def _widen(tensor: Tensor) -> Tensor:
    return tensor.to(torch.float64 if tensor.is_floating_point() else tensor.dtype, copy=True)


def _narrow(tensor: Tensor) -> Tensor:
    """Rounding the finished answer to fp32 is far below every tolerance, and halves its size."""
    return (tensor.float() if tensor.is_floating_point() else tensor).contiguous()


def _equal(wide: Tensor, original: Tensor) -> bool:
    return torch.equal(wide, computable(original))


def _shapes(tensors: dict[str, Tensor]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in tensors.items()}
