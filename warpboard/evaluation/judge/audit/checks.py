"""Whether a problem can tell a good kernel from a bad one, found by running its reference."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass

import psutil
import torch
from torch import Tensor

from warpboard.evaluation.judge.audit import trivial_answers
from warpboard.evaluation.judge.audit.kernelbench import faults_as_written
from warpboard.evaluation.judge.audit.trivial_answers import Shortcut, accepted, rerun
from warpboard.evaluation.judge.correctness.open_choices import AmbiguousReference, RandomReference
from warpboard.evaluation.judge.correctness.reference import (
    Reference,
    Trial,
    UnsoundTrial,
)
from warpboard.evaluation.judge.correctness.trials import TIMING_SHAPE_SEED
from warpboard.evaluation.records import Audit, Finding
from warpboard.evaluation.tensors import nested
from warpboard.problems.backward import NoGradient
from warpboard.problems.call import GRADIENT, Arguments, invoke
from warpboard.problems.inputs import draw_inputs
from warpboard.problems.records import Problem, ProblemError
from warpboard.problems.variations import VARIATIONS

# An empty kernel takes about 2 µs, as does an empty PyTorch call: a fifth of this.
_SHORTEST_US = 10
_LONG_ENOUGH_BYTES = 2**26  # no device reads this much in that time
_BUSY_CYCLES = 2_000_000  # about a millisecond, in which the host queues the timed call
# Where sizes are drawn, a crash on a third of them is then missed once in twenty audits.
_OTHER_SHAPES = 6
_INPUTS_S = 20  # to see whether an input is ignored takes a call, and some problems have a hundred
_COPIES_IN_A_VERDICT = 6  # of the inputs: themselves, in float64, shared, and the answers


@dataclass
class _Suspicions:
    """What no trial has refuted yet."""

    constant: list[Tensor] | None
    answers: list[Shortcut]
    inputs: list[tuple[str, ...]]
    weights: bool

    def __bool__(self) -> bool:
        return bool(self.constant or self.answers or self.inputs or self.weights)


def audit(reference: Reference, problem: Problem) -> Audit:
    findings: list[Finding] = []
    try:
        findings.extend(_unfit(reference))
        if not findings:
            findings.extend(_examine(reference))
    except RandomReference as error:
        findings.append(_fatal("random", str(error)))
    except NoGradient as error:
        findings.append(_fatal("no_gradient", str(error)))
    except AmbiguousReference as error:
        findings.append(_fatal("ambiguous", str(error)))
    except ProblemError as error:
        findings.append(_fatal("problem_error", str(error)))
    return Audit(problem=problem.id, variant=problem.variant, findings=tuple(findings))


def _unfit(reference: Reference) -> Iterator[Finding]:
    if reference.device.type == "cpu":  # a GPU says when it is full; a host kills a process
        try:
            seeds = range(len(reference.problem.workloads) or 1)
            size = max(_input_bytes(reference, TIMING_SHAPE_SEED + seed) for seed in seeds)
        except ProblemError:  # sizes that depend on values cannot be known without making them
            return
        if _COPIES_IN_A_VERDICT * size > psutil.virtual_memory().total:
            text = f"With {size / 1e9:.1f} GB of inputs it does not fit in this machine's memory."
            yield _fatal("too_large", text)


def _examine(reference: Reference) -> Iterator[Finding]:
    trial = reference.trial(TIMING_SHAPE_SEED, 0, "plain")
    reference.require_one_answer(trial)
    if trial.inputs.backward and _is_flat(reference, trial):
        yield _fatal("no_gradient", "Every gradient is zero, whatever the inputs are.")
        return
    _require_every_workload(reference, trial)
    yield from _cautions(reference, trial)
    others = _other_inputs(reference, trial)
    if not (trial.checker or trial.suite_checker):
        yield from faults_as_written(reference, trial, others)
    earlier = rerun(reference, trial, others)
    answers = trivial_answers.trivial_answers(trial, earlier)
    groups = trivial_answers.input_groups(trial, others)
    has_weights = any(weight.is_floating_point() for weight in reference.model.parameters())
    tried = groups[: int(_INPUTS_S / reference.call_s)] if len(groups) > 1 else []
    left = _Suspicions(earlier, answers, tried, has_weights)
    del earlier, answers
    _refute(left, reference, trial, others)
    del trial, others
    # Offsets and trends move nearly every output, so they come first.
    for variation in sorted(VARIATIONS.keys() - {"plain"}, key=lambda v: (v != "trends", v)):
        if left:
            _refute_under(left, reference, variation)
    yield from _confirmed(left)


def _require_every_workload(reference: Reference, trial: Trial) -> None:
    """The lead's inputs can be handed to a candidate, and the reference runs on all the others."""
    problem = reference.problem
    try:
        nested.encode(
            trial.inputs, dict.fromkeys(map(id, nested.tensors_in(trial.inputs).values()))
        )
    except TypeError as error:
        raise ProblemError(f"{problem.path}: get_inputs: {error}") from error
    outputs = [each.reference for each in trial.expected]
    _require_stated_outputs(reference, outputs, TIMING_SHAPE_SEED)
    for seed in range(1, len(problem.workloads)):
        try:
            if trial.checker:
                reference.trial(seed, 0, "plain")
            else:
                outputs = reference.run(reference.draw(seed, 0, "plain"))
                _require_stated_outputs(reference, outputs, seed)
        except ProblemError as error:
            raise type(error)(f"{error} (workload {problem.name_at(seed)})") from error


def _require_stated_outputs(reference: Reference, outputs: list[Tensor], shape_seed: int) -> None:
    """Or every kernel that believes its suite's definition would be `incorrect`."""
    loaded, forward = reference.loaded, reference.settings.direction == "forward"
    contradiction = loaded.stated("suite_contradiction") if forward else None
    if contradiction and (fault := contradiction(outputs, loaded.workload(shape_seed))):
        raise ProblemError(f"{reference.problem.path}: outputs: {fault}")


def _is_flat(reference: Reference, trial: Trial) -> bool:
    """As under `floor` or `sign`. A clamp is flat only on some inputs."""

    def flat(outputs: list[Tensor]) -> bool:
        pairs = zip(trial.expected, outputs, strict=False)
        return not any(got.any() for each, got in pairs if each.name.startswith(GRADIENT))

    others = (reference.draw(TIMING_SHAPE_SEED, 1, it) for it in ("signed", "large", "small"))
    return flat([each.reference for each in trial.expected]) and all(
        flat(reference.run(inputs)) for inputs in others
    )


def _other_inputs(reference: Reference, trial: Trial) -> Arguments:
    """A second draw of the trial's shapes. Where shapes vary, more of them are tried on the way."""
    lap = len(reference.problem.workloads) or 1  # so many seeds on, the workload is the same
    others = reference.draw(TIMING_SHAPE_SEED + lap, 1, "plain")
    if _shapes(others) == _shapes(trial.inputs) and "popcorn_pri" not in reference.problem.source:
        return others
    for step in range(1, _OTHER_SHAPES + 1):
        reference.run(reference.draw(TIMING_SHAPE_SEED + step * lap, 1, "plain"))
    others = reference.draw(TIMING_SHAPE_SEED, 1, "plain")
    if _shapes(others) != _shapes(trial.inputs):
        raise ProblemError(
            f"{reference.problem.path}: get_inputs gives other shapes for one seed, so calls "
            "cannot be timed alike. Draw sizes with torch or random."
        )
    return others


def _refute_under(left: _Suspicions, reference: Reference, variation: str) -> None:
    try:
        trial = reference.trial(TIMING_SHAPE_SEED, 0, variation)
    except (UnsoundTrial, ProblemError):  # a verdict drops this variation too
        return
    others = reference.draw(TIMING_SHAPE_SEED, 1, variation) if left.inputs else trial.inputs
    _refute(left, reference, trial, others)


def _refute(left: _Suspicions, reference: Reference, trial: Trial, others: Arguments) -> None:
    if left.constant and not accepted(left.constant, trial):
        left.constant = None
    left.answers = [each for each in left.answers if accepted(each.answer(trial), trial)]
    left.inputs = [
        group for group in left.inputs if trivial_answers.ignores(reference, trial, others, group)
    ]
    left.weights = left.weights and trivial_answers.ignores_weights(reference, trial)


def _confirmed(left: _Suspicions) -> Iterator[Finding]:
    if left.constant:
        yield _fatal("constant_output", "The output is the same whatever the inputs are.")
    else:
        for group in left.inputs:
            yield _caution("ignores_input", f"The output does not depend on {', '.join(group)}.")
    if left.weights:
        yield _caution("ignores_weights", "The output does not depend on the weights.")
    if left.answers:
        names = " or ".join(each.name for each in left.answers)
        yield _fatal("trivial_answer", f"Returning {names} passes every trial.")


def _cautions(reference: Reference, trial: Trial) -> Iterator[Finding]:
    loaded, source = reference.loaded, reference.problem.source
    may_loop = re.search(r"\b(for|while)\b.*:", source) and not loaded.vectorised_class
    if loaded.weak_baseline or (may_loop and reference.loops_in_python(trial)):
        yield _caution(
            "weak_baseline", "The reference loops in Python, and has no vectorised form."
        )
    if trial.size_bytes < _LONG_ENOUGH_BYTES and _is_too_short(reference, trial):
        yield _caution("too_short", f"A call takes under {_SHORTEST_US} µs: too little to time.")
    if trial.checker:
        return
    if not trial.in_float64:
        text = f"The reference does not run or fit in float64, so {reference.settings.precision} "
        yield _caution("no_float64", text + "is its truth.")
    if any(expected.ill_conditioned for expected in trial.expected):
        yield _caution("ill_conditioned", "The reference is far from its own answer in float64.")


@torch.no_grad()
def _is_too_short(reference: Reference, trial: Trial) -> bool:
    inputs = trial.inputs.map(Tensor.clone)
    for alias in [inputs.aliased() for _ in range(10)]:  # one slow call may be the machine's doing
        took_us = _call_us(reference, alias)
        if not _SHORTEST_US <= took_us < 1000 * _SHORTEST_US:
            break
    return took_us < _SHORTEST_US


def _call_us(reference: Reference, inputs: Arguments) -> float:
    model = reference.model if inputs.backward else reference.model.forward
    if reference.device.type == "cpu":
        began = time.perf_counter()
        invoke(model, inputs)
        return (time.perf_counter() - began) * 1e6
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(_BUSY_CYCLES)
    start.record()
    invoke(model, inputs)
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1e3


def _input_bytes(reference: Reference, shape_seed: int) -> int:
    inputs = draw_inputs(
        reference.loaded,
        shape_seed=shape_seed,
        value_seed=1,
        variation="plain",
        device=torch.device("meta"),
        dtype=reference.dtype,
    )
    return sum(tensor.nbytes for tensor in nested.tensors_in(inputs).values())


def _shapes(inputs: Arguments) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in nested.tensors_in(inputs).items()}


def _fatal(kind: str, message: str) -> Finding:
    return Finding(kind=kind, message=message, fatal=True)


def _caution(kind: str, message: str) -> Finding:
    return Finding(kind=kind, message=message, fatal=False)
